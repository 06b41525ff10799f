//! The commands that run a kernel or look inside it.

use std::io::{Read, Write};
use std::process::Stdio;

use serde_json::json;

use crate::command::Shell;

const FLIM: &str = "~/examples/data/flim";
const PICK: &str = "fn pick(a: array<f32, 2>, i: i32) -> f32 {\n    return a[i];\n}";

#[test]
fn the_decay_kernel_gives_the_reference_costs_on_real_pixels() {
    let shell = Shell::new();
    let decay = format!("grad ~/tests/kernels/workloads/decay.wgsl counts={FLIM}/y.npy time={FLIM}/x.npy --wrt p");
    shell.exits(0, &format!("{decay} p={FLIM}/params.npy --device gpu -o out.npz --plot out.png"));
    let cost = shell.array(&format!("{FLIM}/cost.npy"));
    approx::assert_relative_eq!(
        shell.array("out.npz:value").as_slice().unwrap(),
        cost.as_slice().unwrap(),
        max_relative = 2e-4
    );
    assert_eq!(shell.array("out.npz:grad.p").shape(), [64, 64, 5]);
    assert_eq!(shell.array("out.npz:status").sum(), 0.0);
    assert!(shell.bytes("out.png").starts_with(b"\x89PNG"));
    let (table, _) = shell.exits(0, &format!("{decay} p={FLIM}/start.npy"));
    assert!(table.lines().count() < 15 && table.contains("grad.p[4]") && table.contains("[63, 63]"), "{table}");
}

#[test]
fn options_and_minus_signs_go_anywhere() {
    let shell = Shell::new();
    let expected = json!({"value": [2.0, -4.0], "grad.x": [-2.0, -2.0], "status": ["ok", "ok"], "device": "cpu", "finished_on_cpu": 0});
    assert_eq!(shell.json("grad -x*y x=[-1,2] --wrt x y=2"), expected);
    assert_eq!(shell.json("grad --wrt=x --device cpu -x*y y=2 --precision f64 x=[-1,2]"), expected);
    assert_eq!(shell.json("eval -h*o h=-2 o=1")["value"], 2.0);
    assert_eq!(shell.json("eval x x=-pi/2 --precision f64")["value"], -std::f64::consts::FRAC_PI_2);
    assert_eq!(shell.json("grad x^2 x=[1,2,3] --sum")["grad.x"], 12.0);
    assert_eq!(shell.json("eval log(x) x=[-1,0]")["value"], json!([null, null]));
    assert_eq!(
        shell.exits(0, "hessian x^3 x=2").0,
        "value         8\ngrad.x       12\nhessian.x.x  12\nstatus       ok\n"
    );
}

#[test]
fn taylor_takes_its_directions_in_any_arrangement() {
    for words in ["x=1 y=2 --along x=1 --along y=3", "x=1 y=2 --along x=1 y=3", "--along x=1 x=1 --along y=3 y=2"] {
        assert_eq!(
            Shell::new().json(&format!("taylor x*y {words} --order 3"))["derivatives"],
            json!([2.0, 5.0, 6.0, 0.0])
        );
    }
}

#[test]
fn products_with_vectors_run_and_are_timed() {
    let shell = Shell::new();
    assert_eq!(shell.json("jvp x*y^2 x=2 y=3 --along x=1 y=10")["jvp"], 129.0);
    assert_eq!(shell.json("vjp x*y^2 x=2 y=3 --cotangent -2")["grad.y"], -24.0);
    let hvp = shell.json("hvp x*y^2 x=2 y=3 --along y=1");
    assert_eq!([&hvp["hvp.x"], &hvp["hvp.y"]], [6.0, 4.0]);
    for of in ["hessian", "taylor --order 3 --along x=1", "jvp --along x=1", "hvp --along x=1", "vjp --cotangent 1"] {
        assert!(shell.json(&format!("bench x*y x=2 y=3 --batch 99 --of {of}"))["host_per_s"].as_f64().unwrap() > 0.0);
    }
    shell.refuses("bench x*y x=2 y=3 --of hvp", "--along");
    shell.refuses("bench x*y x=2 y=3 --along x=1", "only taylor");
}

#[test]
fn emit_writes_each_language() {
    let shell = Shell::new();
    for (to, words) in [("wgsl", "@compute"), ("msl", "metal"), ("hlsl", "numthreads"), ("ir", "hessian.x.x")] {
        assert!(shell.exits(0, &format!("emit -x^3 --of hessian --to {to}")).0.contains(words), "{to}");
    }
    shell.exits(0, "emit x^3 --of taylor --order 2 --to spirv -o out.spv");
    assert!(shell.bytes("out.spv").starts_with(&0x0723_0203_u32.to_le_bytes()));
    let (functions, _) = shell.exits(0, "emit x^3 --functions-only");
    assert!(functions.contains("fn formula_grad(") && !functions.contains("@compute"), "{functions}");
    shell.refuses("emit x^3 --functions-only --to msl -o out.metal", "--to wgsl");
    shell.refuses("emit x^3 x=2", "leave it out");
}

#[test]
fn a_table_binds_columns_by_name() {
    let shell = Shell::new().with("pick.wgsl", PICK).with("in.csv", "Run 7\nnote;A[0];a[1];n\nx;0,5;1;0\ny;2;3,5;1\n");
    shell.exits(0, "grad pick.wgsl --table in.csv i=n -o out.csv");
    assert_eq!(shell.text("out.csv"), "value,grad.a[0],grad.a[1],status\n0.5,1.0,0.0,ok\n3.5,0.0,1.0,ok\n");
    assert_eq!(shell.json("eval pick.wgsl --table in.csv i=1-n")["value"], json!([1.0, 2.0]));
    shell.refuses("eval pick.wgsl --table in.csv i=m", "no column `m`; its header has `note`");
    shell.refuses("eval pick.wgsl --table in.csv", "`n`. Give i=COLUMN");
    shell.refuses("eval pick.wgsl --table in.csv i=n -o ./in.csv", "would replace the input");
}

#[test]
#[cfg(unix)]
fn a_piped_table_loses_no_row() {
    let shell = Shell::new();
    let mut command = shell.command("eval x --table /dev/stdin --sum -o out.csv");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(format!("x,y\n{}", "1,2\n".repeat(500_000)).as_bytes()).unwrap();
    assert!(child.wait().unwrap().success());
    assert!(shell.text("out.csv").starts_with("value,status\n500000.0,"));
}

#[test]
fn a_fault_writes_results_and_names_its_line() {
    let shell = Shell::new().with("pick.wgsl", PICK);
    let (_, stderr) = shell.exits(1, "eval pick.wgsl a=[5,6] i=[1,2] -o out.csv");
    assert!(stderr.contains("pick.wgsl:2"), "{stderr}");
    assert_eq!(shell.text("out.csv"), "value,status\n6.0,ok\nNaN,index_out_of_range\n");
    shell.exits(1, "trace pick.wgsl a=[5,6] i=2");
}

#[test]
fn bad_input_names_its_cause_and_writes_nothing() {
    let shell = Shell::new().with("bad.wgsl", "fn f(x: f32) -> f32 {\n    return x +;\n}").with("out.npz", "old");
    for (line, words) in [
        ("bad.wgsl x=1", "bad.wgsl:2"),
        ("absent.wgsl", "absent.wgsl"),
        ("out.npz", "not a kernel"),
        ("x*y x=1", "`y` is missing"),
        ("speed sped=1", "did you mean `speed`"),
        ("x*y x=[1,2] y=[1,2,3]", "do not broadcast"),
        ("x x=absent.npy", "x: absent.npy"),
        ("x x=one", "not a number"),
        ("x x", "NAME=VALUE"),
        ("--jsn x x=1", "no such option"),
        ("x x=1 --define N=2", "for .wgsl files"),
        ("x x=1 --device abacus", "abacus"),
        ("x x=1 --plot out.jpg", ".png or .svg"),
        ("x x=1 --plot absent/out.png", "cannot write"),
    ] {
        shell.refuses(&format!("grad {line} -o out.npz"), words);
    }
    assert_eq!(shell.text("out.npz"), "old");
}

#[test]
fn check_reports_a_wrong_rule() {
    let rule = |slope| {
        format!(
            "fn f(x: f32) -> f32 {{ return x * x; }}\n/// @derivative(f)\nfn df(x: f32) -> f32 {{ return {slope} * x; }}"
        )
    };
    let shell = Shell::new().with("right.wgsl", &rule("2.0")).with("wrong.wgsl", &rule("3.0"));
    assert_eq!(shell.json("check right.wgsl --fn f x=[1,2] --device gpu")["passed"], true);
    assert!(shell.exits(1, "check wrong.wgsl --fn f x=[1,2]").0.contains("FAILED  the interpreter against finite"));
}

#[test]
fn trace_tape_bench_and_devices_have_their_json() {
    let source = "fn relu(x: f32) -> f32 { return max(x, 0.0); }\nfn f(x: f32) -> f32 {\n if x > 0.0 { return x + 1.0; }\n return relu(x);\n}";
    let shell = Shell::new().with("f.wgsl", source);
    let trace = shell.json("trace f.wgsl x=3");
    assert_eq!((&trace["value"], trace["children"].as_array().unwrap().len()), (&json!(4.0), 2));
    assert_eq!((&trace["children"][1]["args"], &trace["children"][1]["line"]), (&json!([3.0, 1.0]), &json!(3)));
    assert!(shell.exits(0, "trace sqrt(x-2)+1 x=1").0.contains("sqrt(-1) = NaN   <- the first NaN"));
    assert_eq!(shell.json("tape f.wgsl"), json!({"bytes_per_evaluation": 0, "lines": []}));
    let bench = shell.json("bench f.wgsl x=[1,2] --of eval --batch 1e3");
    assert!(["resident_per_s", "host_per_s", "compile_s"].iter().all(|key| bench[key].as_f64().unwrap() > 0.0));
    let devices = shell.json("devices");
    assert_eq!(devices[0]["name"], "cpu");
    assert_eq!(shell.json("eval x x=1 --device gpu")["device"], devices[1]["name"]);
}

#[test]
fn every_shape_of_run_is_drawn() {
    let shell = Shell::new();
    for (line, label) in [
        ("grad x<y x=[[1],[2]] y=[1,2,3]", "x<y"),
        ("hessian sin(t) t=[0,1,2]", "hessian.t.t"),
        ("grad x*y x=[1e308,-1e308] y=[1,null] --precision f64", "evaluation"),
        ("taylor exp(x) x=0 --along x=2 --order 4", "order"),
        ("grad x x=[1,2] --sum", "grad"),
        ("eval x x=[]", "value"),
        ("eval x x=nan", "value"),
    ] {
        shell.exits(0, &format!("{line} --plot out.png"));
        shell.exits(0, &format!("{line} --plot out.svg"));
        assert!(shell.svg_text("out.svg").contains(&label.to_owned()), "{line}");
    }
}

#[test]
fn every_help_has_an_example_and_completions_name_every_command() {
    let shell = Shell::new();
    let (help, script) = (shell.exits(0, "--help").0, shell.exits(0, "completions bash").0);
    let listed =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let commands: Vec<&str> = listed.filter(|&command| command != "help").collect();
    assert!(commands.len() >= 10);
    for command in commands {
        let help = shell.exits(0, &format!("{command} --help")).0;
        assert!(
            help.split("Example").nth(1).unwrap().contains(&format!("manygrad {command}")) && script.contains(command)
        );
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let shell = Shell::new();
    let mut command = shell.command(&format!("eval y y={FLIM}/y.npy --json -o out.npz"));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && !String::from_utf8_lossy(&output.stderr).contains("error"));
    assert_eq!(shell.array("out.npz:value").shape(), [64, 64, 214]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_leaves_only_the_old_file() {
    for name in ["out.csv", "out.npz"] {
        let shell = Shell::new().with(name, "old");
        let inner = shell.command(&format!("eval y y={FLIM}/y.npy -o {name}"));
        // With the signal ignored, a write past the limit fails as one to a full disk does.
        let mut limited = std::process::Command::new("sh");
        limited.args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$@\"", "sh"]).arg(inner.get_program());
        let output = limited.args(inner.get_args()).current_dir(inner.get_current_dir().unwrap()).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("{name}: cannot write")));
        assert_eq!((shell.text(name), shell.files()), ("old".into(), 1));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn long_work_reports_progress_and_stops_at_ctrl_c() {
    use std::io::{BufRead, BufReader};

    let source = "fn spin(x: f32) -> f32 { var y = x; while y < 2.0 { y = sin(y); } return y; }";
    let shell = Shell::new().with("spin.wgsl", source);
    let mut command = shell.command(&format!("eval spin.wgsl x={FLIM}/y.npy --max-steps 4e9 -o out.npz"));
    let mut child = command.env("RAYON_NUM_THREADS", "1").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let progress = lines.find(|line| line.contains(" of "));
    send("-INT", &child);
    assert!(progress.unwrap().starts_with("running: ") && lines.any(|line| line.contains("interrupted")));
    assert_eq!((child.wait().unwrap().code(), shell.files()), (Some(130), 1));
}

#[cfg(target_os = "linux")]
fn send(signal: &str, child: &std::process::Child) {
    let kill = format!("kill {signal} {}", child.id());
    assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_leaves_only_the_old_file() {
    for (signal, code) in [("-INT", Some(130)), ("-KILL", None)] {
        let shell = Shell::new().with("out.csv", "old");
        let mut command = shell.command(&format!("eval y y={FLIM}/y.npy --json -o out.csv"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        // The new file is now on disk but has no name, and the command waits for the pipe to be read.
        let mut stdout = child.stdout.take().unwrap();
        stdout.read_exact(&mut [0; 10]).unwrap();
        send(signal, &child);
        std::io::copy(&mut stdout, &mut std::io::sink()).unwrap();
        assert_eq!(child.wait().unwrap().code(), code);
        assert_eq!((shell.text("out.csv"), shell.files()), ("old".into(), 1));
    }
}
