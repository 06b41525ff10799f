//! `trace`, `tape` and `check`.

use manygrad::{Call, Device, Kernel, Options, Status, TraceOptions};

use crate::common::*;

fn trace(source: &str, x: f64, keep: TraceOptions) -> Call {
    Kernel::wgsl(source).unwrap().trace(&scalars(&[("x", x)]), keep, &exact()).unwrap().root
}

fn names(call: &Call) -> Vec<&str> {
    call.children.iter().map(|child| &child.call[..]).collect()
}

const LOOP: &str = "fn step(v: f32) -> f32 { return sqrt(v) - 0.5; }
    fn f(x: f32) -> array<f32, 20> {
        var all: array<f32, 20>;
        all[0] = x;
        for (var i = 1; i < 20; i++) { all[i] = step(all[i - 1]); }
        return all;
    }";

#[test]
fn a_trace_has_only_what_ran() {
    let source = "fn relu(x: f32) -> f32 { return max(x, 0.0); }\nfn f(x: f32) -> f32 {\nif x > 0.0 {\nreturn x + 1.0; }\nreturn relu(x); }";
    let root = trace(source, 3.0, TraceOptions::default());
    assert_eq!((&root.call[..], &root.args[..], &root.value[..]), ("f", &[vec![3.0]][..], &[4.0][..]));
    assert_eq!(names(&root), [">", "+"]);
    assert_eq!((root.children[1].line, &root.children[1].args[..]), (4, &[vec![3.0], vec![1.0]][..]));
    let root = trace(source, -3.0, TraceOptions::default());
    assert_eq!((names(&root), names(&root.children[1])), (vec![">", "relu"], vec!["max"]));

    let formula = Kernel::formula("2*exp(x)").unwrap();
    let root = formula.trace(&scalars(&[("x", 0.0)]), TraceOptions::default(), &exact()).unwrap().root;
    assert_eq!((names(&root), &root.value[..]), (vec!["exp", "*"], &[2.0][..]));
    assert_refused(formula.trace(&[("x", [0.0, 1.0].into())], TraceOptions::default(), &exact()), &["one evaluation"]);
}

#[test]
fn a_trace_folds_loops_and_stops_at_its_depth() {
    let source = &LOOP.replace("- 0.5", "+ 0.5");
    let root = trace(source, 9.0, TraceOptions { depth: 8, trips: 2 });
    assert_eq!(names(&root), ["<", "loop"]);
    let looped = &root.children[1];
    assert_eq!((looped.line, &looped.value[..], looped.children.len(), looped.omitted), (5, &[19.0][..], 2, 17));
    for (depth, trips) in [(1, 3), (8, 0)] {
        let root = trace(source, 9.0, TraceOptions { depth, trips });
        assert_eq!((&root.call[..], names(&root), root.children[1].omitted), ("f", vec!["<", "loop"], 19));
    }
    let root = trace(source, 9.0, TraceOptions { depth: 0, trips: 3 });
    assert_eq!((&root.call[..], root.children.len(), root.omitted, root.value.len()), ("f", 0, 2, 20));
}

#[test]
fn a_trace_leads_to_the_first_nan_however_much_is_folded() {
    let root = trace(LOOP, 9.0, TraceOptions { depth: 1, trips: 1 });
    let path: Vec<_> = std::iter::successors(Some(&root), |it| it.children.iter().find(|it| it.first_nan)).collect();
    assert_eq!(path.iter().map(|it| &it.call[..]).collect::<Vec<_>>(), ["f", "loop", "trip", "step", "sqrt"]);
    assert_eq!(path[2].args, [[5.0]]);
    assert!(path[4].args[0][0] < 0.0);
}

#[test]
fn a_trace_of_an_endless_loop_ends() {
    let kernel = Kernel::wgsl("fn f(x: f32) -> f32 { var v = x;\nwhile v < 1.0 { v *= 2.0; } return v; }").unwrap();
    let trace = kernel.trace(&scalars(&[("x", 0.0)]), TraceOptions::default(), &Options { max_steps: 99, ..exact() });
    let trace = trace.unwrap();
    assert_eq!((trace.status, &trace.root.call[..]), (Status::StepLimit, "f"));
    assert!(trace.messages[0].contains("wgsl:2:"));
}

#[test]
fn a_tape_holds_only_what_loops_need() {
    let tape = |name| Known::load("workloads", name).kernel.tape(&Options::default()).unwrap();
    assert_eq!((tape("mixture").bytes_per_evaluation, tape("mixture").lines), (Some(0), vec![]));
    assert_eq!(tape("kepler").bytes_per_evaluation, None);
    let steer = tape("steer");
    assert!((1..=1024).contains(&steer.bytes_per_evaluation.unwrap()), "{steer:?}");
    assert!(steer.lines.iter().all(|line| (11..=15).contains(&line.line) && !line.source.is_empty()), "{steer:?}");
}

#[test]
fn check_reports_a_wrong_gradient_and_passes_a_right_one() {
    let check = |slope: &str, device| {
        let source = format!(
            "fn g(x: f32) -> f32 {{ return sin(x); }}
            /// @derivative(g)
            fn d(x: f32) -> f32 {{ return {slope}; }}
            fn f(x: f32, y: f32) -> f32 {{ return g(x) * y + abs(y - 1.0); }}"
        );
        let inputs = [("x", [0.0, 0.5].into()), ("y", [1.0, 2.0].into())];
        Kernel::wgsl(&source).unwrap().check(&inputs, &Options::on(device)).unwrap()
    };
    assert!(check("cos(x)", Device::Cpu).passed() && check("cos(x)", Device::Gpu).passed());
    let wrong = check("cos(x) + 0.002 * x", Device::Cpu);
    assert!(wrong.device.passed() && !wrong.passed());
    assert_eq!((&wrong.finite_differences.result[..], wrong.finite_differences.evaluation), ("grad.x", 1));

    let lossy = Kernel::formula("(x + 1e6) - 1e6").unwrap().check(&scalars(&[("x", 0.1)]), &Options::on(Device::Cpu));
    assert!(!lossy.unwrap().device.passed());
}

#[test]
fn check_passes_every_known_case() {
    for known in Known::all("cases") {
        let check = known.kernel.check(&known.inputs(), &Options::on(Device::Cpu).wrt(&known.wrt)).unwrap();
        assert!(check.passed(), "{}: {:?} {:?}", known.name, check.device, check.finite_differences);
    }
}
