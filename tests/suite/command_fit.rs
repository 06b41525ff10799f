//! The fit command: how its words and files become curves, and what it gives back.

use approx::assert_relative_eq;
use serde_json::{Value, json};

use crate::command::{Shell, assert_numbers};

const FLIM: &str = "~/examples/data/flim";
const LINE: &str = "fit a*x+b --start a=0 --start b=0";
/// Three interleaved curves: `2x + 1` with a gap, `-x + 5`, and one with too few points.
const LONG: &str = "plate,well,note,x,y,guess
p2,A1,first,0,1,7
p1,=B,,0,5,8
p2,A1,,1,3.5,
p2,A1,dropped,5,,
p1,=B,,1,4,
p1,A1,,0,9,9
p2,A1,,2,4,
p1,=B,,2,3,
p2,A1,,3,7.5,
";

fn long() -> Shell {
    Shell::new().with("long.csv", LONG)
}

fn first_two(list: &Value) -> Value {
    json!(list.as_array().unwrap()[..2])
}

#[test]
fn real_pixels_reach_the_reference_and_are_mapped() {
    let shell = Shell::new();
    let part = "[24:36,20:36]";
    let (summary, stderr) = shell.exits(
        0,
        &format!(
            "fit a1*exp(-t/tau1)+a2*exp(-t/tau2)+c --data {FLIM}/y.npy{part} t={FLIM}/x.npy --loss poisson \
             --start a1=0.7*max(data) --start tau1=0.4 --start a2={FLIM}/start.npy{part}[...,2] --start tau2=2.5 \
             --start c=0.1 --bounds a1=0: --bounds tau1=0.05:1 --bounds a2=0: --bounds tau2=1:10 --bounds c=1e-6: \
             --mask sum(data)>=1000 --derive mean=(a1*tau1+a2*tau2)/(a1+a2) -o out.npz --plot maps.svg"
        ),
    );
    let (mask, cost) = (shell.array(&format!("{FLIM}/mask.npy{part}")), shell.array(&format!("{FLIM}/cost.npy{part}")));
    let [found, status, a1, tau1, a2, tau2, mean] =
        ["cost", "status", "params.a1", "params.tau1", "params.a2", "params.tau2", "derived.mean"]
            .map(|name| shell.array(&format!("out.npz:{name}")));
    assert!(mask.sum() > 50.0 && mask.sum() < mask.len() as f64);
    for (pixel, &wanted) in mask.indexed_iter() {
        assert_eq!(status[&pixel], if wanted == 1.0 { 5.0 } else { 10.0 });
        if wanted == 1.0 {
            assert_relative_eq!(found[&pixel], cost[&pixel], max_relative = 1e-5);
            let [a1, tau1, a2, tau2] = [&a1, &tau1, &a2, &tau2].map(|it| it[&pixel]);
            assert_relative_eq!(mean[&pixel], (a1 * tau1 + a2 * tau2) / (a1 + a2), max_relative = 1e-12);
        }
    }
    assert!(stderr.contains(&format!("192 curves on cpu: {} converged, ", mask.sum())), "{stderr}");
    assert!(summary.contains("median") && summary.contains("\ntau2 "), "{summary}");
    let labels = shell.svg_text("maps.svg");
    assert!(["mean", "tau1", "cost/dof", "masked", "residual"].iter().all(|it| labels.contains(&it.to_string())));
}

#[test]
fn a_single_curve_has_scalar_results() {
    let (shell, line) = (Shell::new(), format!("{LINE} --data [1,3.5,4,7.5] x=[0,1,2,3]"));
    let fit = shell.json(&format!("{line} --covariance --residuals"));
    assert_numbers(&json!([fit["params.a"], fit["params.b"], fit["cost"]]), &[2.0, 1.0, 1.5]);
    assert_numbers(&fit["covariance"], &[0.15, -0.225, -0.225, 0.525]);
    assert_numbers(&fit["residuals"], &[0.0, 0.5, -1.0, 0.5]);
    assert_eq!([&fit["dof"], &fit["status"], &fit["at_bound.a"]], [&json!(2), &json!("converged"), &json!(false)]);
    assert_numbers(&shell.json(&format!("{line} --sigma 2 --absolute-sigma"))["stderr.a"], &[0.8_f64.sqrt()]);
    assert_numbers(&shell.json(&format!("{line} --weights (data<3.7)*(x+1)"))["params.a"], &[2.5]);
    assert_numbers(&shell.json(&format!("{line} --weights [1,1,0,0]"))["params.a"], &[2.5]);
    assert_eq!(shell.json(&format!("{line} --max-iterations 0"))["status"], "max_iterations");
    let (table, _) = shell.exits(0, &format!("{line} --bounds a=:1 --loss huber:9 --restarts 2 --tolerance 1e-7"));
    assert!(table.contains("1  on a bound\n") && table.contains(" 2.5 "), "{table}");
}

#[test]
fn a_side_of_a_bound_is_any_value() {
    let shell = Shell::new();
    shell.exits(0, "grad x^2 x=[1.5,2] -o all.npz");
    let line = format!("{LINE} --data [[0,1,2],[0,9,18]] x=[0,1,2]");
    for (range, expected) in [
        ("all.npz:value:all.npz:grad.x", [2.25, 4.0]),
        ("all.npz:value[0:2]:", [2.25, 9.0]),
        (":all.npz:grad.x[::-1]", [1.0, 3.0]),
        ("[2,3]:inf", [2.0, 9.0]),
        ("-pi:pi", [1.0, std::f64::consts::PI]),
        (":max(data)/4", [0.5, 4.5]),
    ] {
        assert_numbers(&shell.json(&format!("{line} --bounds a={range}"))["params.a"], &expected);
    }
}

#[test]
fn an_empty_curve_has_no_bounds_and_spoils_no_other() {
    let line = "fit a --start a=0 --data [[1,2,6],[null,null,null]] --bounds a=min(data):max(data)/3";
    let fit = Shell::new().json(line);
    assert_eq!((&fit["params.a"][0], &fit["status"]), (&json!(2.0), &json!(["converged", "too_few_points"])));
}

#[test]
fn people_see_errors_beside_values_and_what_to_try() {
    let (table, stderr) =
        long().exits(0, "fit a*x+b --start a=0 b=1 --table long.csv --data y --group plate,well --bounds a=1:");
    assert!(table.contains(" 2 ± 0.19 ") && table.contains(" 1 (bound) "), "{table}");
    assert!(stderr.contains("held fixed: b=1\n"), "{stderr}");
    let (_, stderr) = Shell::new().exits(0, &format!("{LINE} --data [1,2,3] x=[1,1,1]"));
    assert!(stderr.contains("undetermined: the data cannot fix"), "{stderr}");
}

#[test]
fn groups_make_ragged_curves_in_order_of_first_appearance() {
    let (shell, line) = (long(), format!("{LINE} --table long.csv --group plate,well"));
    let fit = shell.json(&format!("{line} --data y --residuals"));
    assert_eq!([&fit["group.plate"], &fit["group.well"]], [&json!(["p2", "p1", "p1"]), &json!(["A1", "=B", "A1"])]);
    assert_eq!(fit["status"], json!(["converged", "converged", "too_few_points"]));
    assert_numbers(&first_two(&fit["params.a"]), &[2.0, -1.0]);
    assert_numbers(&first_two(&fit["dof"]), &[2.0, 1.0]);
    let nan = f64::NAN;
    assert_numbers(&first_two(&fit["residuals"]), &[0.0, 0.5, nan, -1.0, 0.5, 0.0, 0.0, 0.0, nan, nan]);

    for (words, slopes) in [
        ("--data -2*y x=x/2", [-8.0, 4.0]),
        ("--data y --weights x<2", [2.5, -1.0]),
        ("--data y --weights [1,1,1,1,1,1,0,0,0]", [2.5, -1.0]),
        ("--data y --mask min(data)>2", [nan, -1.0]),
    ] {
        assert_numbers(&first_two(&shell.json(&format!("{line} {words}"))["params.a"]), &slopes);
    }
    shell.exits(0, &format!("{line} --data y -o out.csv --plot out.svg"));
    assert!(shell.text("out.csv").starts_with("group.plate,group.well,params.a,params.b,stderr.a"));
    assert!(shell.text("out.csv").contains("\np1,'=B,"));
    assert!(shell.svg_text("out.svg").contains(&"p1 A1: too_few_points".to_owned()));
}

#[test]
fn labels_stay_text_in_every_output() {
    let shell = Shell::new().with("odd.csv", "id,y\n<b>&amp;,1\n@a\u{1b}[0m\u{ffff},2\n\"a,\n\"\"b\",3\n");
    let line = "fit a --start a=0 --table odd.csv --data y --group id";
    let (table, _) = shell.exits(0, &format!("{line} -o out.csv --plot out.svg"));
    assert!(!table.contains('\u{1b}') && table.contains("<b>&amp;"));
    assert!(shell.svg_text("out.svg").iter().any(|text| text.starts_with("<b>&amp;")));
    assert!(shell.text("out.csv").contains("\n'@a") && shell.text("out.csv").contains("\n\"a,\n\"\"b\","));
    assert_eq!(shell.json(line)["group.id"][2], "a,\n\"b");
}

#[test]
fn a_start_may_name_any_column() {
    let line = "fit a*t+b t=x b=0 --table long.csv --group plate,well --data y --max-iterations 0 --precision f64";
    for (start, expected) in [("mean(guess)", [7.0, 8.0]), ("max(y)+max(x)", [10.5, 7.0]), ("min(data+t)", [1.0, 5.0])]
    {
        assert_numbers(&first_two(&long().json(&format!("{line} --start a={start}"))["params.a"]), &expected);
    }
}

#[test]
fn equal_curves_share_an_x_and_no_group_is_one_curve() {
    let shell = Shell::new().with("even.csv", "id;450\n7;1\n8;0\n7;3\n8;-1\n7;5\n8;-2\n");
    let fit = shell.json("fit a*x+b --start a=0 --table even.csv --group id --data 450 x=[0,1,2] b=[[1],[0]]");
    assert_numbers(&fit["params.a"], &[2.0, -1.0]);
    let fit = shell.json("fit a --start a=0 --table even.csv --data 450");
    assert!(fit["params.a"].is_number());
    assert_numbers(&fit["params.a"], &[1.0]);
}

#[test]
fn a_stack_is_a_curve_for_each_pixel_or_a_patch_for_each_page() {
    let (shell, stack) = (Shell::new(), "~/tests/files/stack_imagej.tif");
    let pixels = shell.array(stack);
    shell.exits(0, &format!("fit a --start a=0 --data {stack} -o pixels.npz --plot pixels.png"));
    shell.exits(0, &format!("fit a --start a=0 --data {stack} --point-axes 2 -o pages.npz --plot pages.svg"));
    let pages = pixels.mean_axis(ndarray::Axis(0)).unwrap().mean_axis(ndarray::Axis(0)).unwrap();
    for (file, means) in [("pixels", pixels.mean_axis(ndarray::Axis(2)).unwrap()), ("pages", pages)] {
        let found = shell.array(&format!("{file}.npz:params.a"));
        assert_eq!(found.shape(), means.shape());
        found.iter().zip(&means).for_each(|(found, mean)| assert_relative_eq!(found, mean, max_relative = 1e-3));
    }
    assert!(shell.svg_text("pages.svg").contains(&"model".to_owned()));
}

#[test]
fn every_shape_of_fit_is_drawn() {
    let source = "fn line(p: vec2f, i: i32) -> f32 { return p.x * f32(i) + p.y; }";
    let shell = Shell::new().with("line.wgsl", source);
    for (line, label) in [
        (format!("{LINE} --data [1,3,4] x=[0,1,2]"), "x"),
        (format!("{LINE} --data [null,null] x=[0,1]"), "data and fit: too_few_points"),
        (format!("{LINE} --data {FLIM}/y.npy[30] x={FLIM}/x.npy"), "% of the batch"),
        (format!("{LINE} --data {FLIM}/y.npy[:4,:4] x={FLIM}/x.npy --mask false"), "masked"),
        (format!("{LINE} --data {FLIM}/y.npy[0,:0] x={FLIM}/x.npy"), "a*x+b"),
        ("fit a*x+y --start a=[0,1] --data [1,3,4] x=[0,1,2] y=[1,0,1]".into(), "point"),
        ("fit line.wgsl --start p=0 --data [1,3,4] i=[0,1,2]".into(), "i"),
    ] {
        shell.exits(0, &format!("{line} --plot out.svg"));
        assert!(shell.svg_text("out.svg").contains(&label.to_owned()), "{line}");
    }
}

#[test]
fn a_bad_fit_names_its_cause() {
    let (arrays, table) = ("--data [1,2,3] x=[0,1,2]", "--table long.csv");
    for (line, words) in [
        (format!("{arrays} --bounds a=2:1"), "above its upper bound"),
        (format!("{arrays} --bounds a=2"), "a=LOW:HIGH"),
        (format!("{arrays} --bounds a=0:absent.npz:high"), "absent.npz"),
        (format!("{arrays} --bounds c=0:1"), "no --start"),
        (format!("{arrays} --bounds a=0: --bounds a=:1"), "two --bounds"),
        (format!("{arrays} --start c=1"), "`c`"),
        (format!("{arrays} --loss huber"), "huber:SCALE"),
        (format!("{arrays} --mask sum(dta)>1"), "`sum(dta)>1` uses `dta`"),
        (format!("{arrays} --derive r=a/x"), "parameters"),
        (format!("{arrays} --group well"), "--table"),
        (format!("{arrays} --wrt a"), "have a start"),
        ("--data [1,2,3]".into(), "`x` is missing"),
        ("--data --json x=1".into(), "lacks its value"),
        (format!("{table} --data z"), "no column `z`"),
        (format!("{table} --data log(z)"), "no column `z`"),
        (format!("{table} --data note"), "`first` in column 3 is not a number"),
        (format!("{table} --data y --group dish"), "no column `dish`"),
    ] {
        long().refuses(&format!("{LINE} {line} -o out.npz"), words);
    }
}
