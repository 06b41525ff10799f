//! Minimizing: known minima, honest statuses, bounds, starts and batches.

use manygrad::ndarray::{Array1, Array2, array, s};
use manygrad::{Array, Device, Interval, Kernel, Method, Minimize, Options, Precision, Results, Status, WgslOptions};

use crate::common::{assert_close, exact, gpu_has_f64, json_array, numbers, read_json, repository};

const METHODS: [Method; 3] = [Method::Lbfgs, Method::Newton, Method::Adam];
const ROSENBROCK: &str = "100*(y - x^2)^2 + (1 - x)^2";

fn from(starts: &[(&'static str, f64)], method: Method) -> Minimize<'static> {
    Minimize { method, ..Minimize::new(starts.iter().map(|&(name, start)| (name, start.into())).collect()) }
}

fn run(formula: &str, minimize: &Minimize, options: &Options) -> Results {
    Kernel::formula(formula).unwrap().minimize(minimize, options).unwrap()
}

fn precisions() -> [Options; 3] {
    [Options::on(Device::Cpu), exact(), Options::on(Device::Cpu).precision(Precision::F32)]
}

fn status(results: &Results) -> Status {
    *results.status.first().unwrap()
}

fn number(results: &Results, name: &str) -> f64 {
    numbers(results, name)[0]
}

fn workload(name: &str, define: (&str, usize)) -> Kernel {
    let options = WgslOptions { defines: vec![(define.0.into(), define.1.to_string())], ..Default::default() };
    Kernel::open(repository(&format!("tests/kernels/workloads/{name}.wgsl")), &options).unwrap()
}

fn classics(device: Device, every: usize) {
    for problem in read_json(&repository("tests/data/minima/problems.json")).as_array().unwrap().iter().step_by(every) {
        let squares = problem["residuals"].as_array().unwrap().iter().map(|it| format!("({})^2", it.as_str().unwrap()));
        let kernel = Kernel::formula(&squares.collect::<Vec<_>>().join(" + ")).unwrap();
        let starts: Vec<_> = ["x1", "x2", "x3", "x4"].into_iter().zip(json_array(&problem["start"])).collect();
        for method in [Method::Lbfgs, Method::Newton] {
            for precision in [None, (device == Device::Cpu || gpu_has_f64()).then_some(Precision::F64)] {
                let options = Options { precision, ..Options::on(device.clone()) };
                let results = kernel.minimize(&from(&starts, method), &options).unwrap();
                let (value, evaluations) = (number(&results, "value"), number(&results, "evaluations"));
                let name = format!("{} by {method:?} in {precision:?}: {value} after {evaluations}", problem["name"]);
                assert_eq!(status(&results), Status::Converged, "{name}");
                assert!(json_array(&problem["minima"]).iter().any(|it| (value - it).abs() < 1e-8), "{name}");
                assert!(
                    precision.is_none() || evaluations <= 1.5 * problem["scipy_evaluations"].as_f64().unwrap(),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn classic_functions_on_the_cpu() {
    classics(Device::Cpu, 1);
}

#[test]
fn classic_functions_on_the_gpu() {
    classics(Device::Gpu, if std::env::var_os("MANYGRAD_THOROUGH").is_some() { 1 } else { 4 });
}

#[test]
fn clusters_reach_their_published_energies() {
    for (atoms, energy, starts, device) in
        [(3, -3.0, 64, Device::Gpu), (7, -16.505384, 512, Device::Cpu), (13, -44.326801, 512, Device::Cpu)]
    {
        let sample = vec![Interval::new("position", -1.2, 1.2)];
        let problems = Minimize { sample, starts: Some(starts), ..Minimize::new(Vec::new()) };
        let results = workload("cluster", ("ATOMS", atoms)).minimize(&problems, &Options::on(device)).unwrap();
        assert!((number(&results, "minima.value") - energy).abs() < 1e-6, "{:?}", results["minima.value"]);
        assert_eq!(results.status_counts(), [(Status::Converged, starts)]);
        assert_eq!(numbers(&results, "minima.count").iter().sum::<f64>(), starts as f64);
        assert_eq!(results.finished_on_cpu, 0);
        if atoms == 7 {
            assert_close(&numbers(&results, "minima.value")[..4], &[energy, -15.935043, -15.593211, -15.533060], 1e-7);
        }
    }
}

#[test]
fn every_method_converges_and_respects_bounds() {
    for (method, device) in METHODS.into_iter().flat_map(|it| [(it, Device::Cpu), (it, Device::Gpu)]) {
        let mut problems = from(&[("x", -1.2), ("y", 1.0)], method);
        problems.bounds = vec![Interval::new("x", -2.0, [2.0, 0.3, -1.5])];
        let results = run(ROSENBROCK, &problems, &Options::on(device));
        assert_eq!(results.status_counts(), [(Status::Converged, 3)], "{method:?}");
        assert_eq!(numbers(&results, "params.x")[1..], [0.3, -1.5]);
        assert_close(&numbers(&results, "params.y"), &[1.0, 0.09, 2.25], 1e-5);
    }
}

#[test]
fn many_active_bounds_meet_the_conditions_for_a_minimum() {
    let kernel = workload("rosenbrock", ("N", 12));
    let upper = Array1::linspace(0.2, 1.6, 12);
    for method in [Method::Lbfgs, Method::Newton] {
        let bounds = vec![Interval::new("x", 0.1, &upper)];
        let results = kernel.minimize(&Minimize { bounds, starts: Some(50), ..from(&[], method) }, &exact()).unwrap();
        assert_eq!(results.status_counts(), [(Status::Converged, 50)]);
        let slopes = numbers(&kernel.grad(&[("x", results["params.x"].view())], &exact()).unwrap(), "grad.x");
        for ((x, slope), upper) in numbers(&results, "params.x").into_iter().zip(slopes).zip(upper.iter().cycle()) {
            assert!(((x - slope).clamp(0.1, *upper) - x).abs() <= 1e-6, "{method:?}: {x} has slope {slope}");
        }
    }
}

#[test]
fn an_objective_with_no_floor_does_not_converge() {
    let formulas = [
        "x + 0*y",
        "-x^2 + y^2",
        "x^3 + y^2",
        "-log(x) + y^2",
        "log(x) + y^2",
        "-sqrt(x) + y^2",
        "x^2 - (y - 1)^2",
        "-exp(x) + y^2",
    ];
    for (formula, method) in formulas.into_iter().flat_map(|it| METHODS.map(|method| (it, method))) {
        let kernel = Kernel::formula(formula).unwrap();
        for options in precisions() {
            let results = kernel.minimize(&from(&[("x", 1.0), ("y", 1.0)], method), &options).unwrap();
            assert_ne!(status(&results), Status::Converged, "{formula} by {method:?} in {:?}", options.precision);
            assert!(numbers(&results, "minima.value").is_empty());
        }
    }
}

#[test]
fn a_start_on_a_ridge_leaves_it() {
    for method in METHODS {
        let results = run("(x^2 - 1)^2 + y^2", &from(&[("x", 0.0), ("y", 0.0)], method), &Options::default());
        assert!(status(&results) == Status::Converged && number(&results, "value") < 1e-10, "{method:?}");
        let results = run(ROSENBROCK, &from(&[("x", 1.0), ("y", 1.0)], method), &Options::default());
        assert_eq!((status(&results), number(&results, "value")), (Status::Converged, 0.0));
    }
    // The saddle at 0 is reached along the diagonal, and only the Hessian shows the way off it.
    let results = run("x^4 + y^4 + 4*x*y", &from(&[("x", 1.0), ("y", 1.0)], Method::Newton), &Options::default());
    assert_close(&numbers(&results, "value"), &[-2.0], 1e-12);
}

#[test]
fn a_step_into_nan_is_shortened_and_a_start_there_is_reported() {
    for method in METHODS {
        let problems = Minimize { method, ..Minimize::new(vec![("x", [0.5, 30.0, -1.0].into())]) };
        let results = run("100*x - log(x)", &problems, &Options::default());
        assert_eq!(
            results.status.as_slice().unwrap(),
            [Status::Converged, Status::Converged, Status::NotFinite],
            "{method:?}"
        );
        assert_close(&numbers(&results, "params.x")[..2], &[0.01; 2], 1e-6);
    }
}

#[test]
fn the_scale_and_offset_of_an_objective_do_not_matter() {
    let kernel = Kernel::formula("offset + size*(100*(y - x^2)^2 + (0.7 - x)^2)").unwrap();
    for method in [Method::Lbfgs, Method::Newton] {
        let mut problems = from(&[("x", -1.2), ("y", 1.0)], method);
        problems.inputs.push(("size", [1e-60, 1e-30, 1e-9, 1e9, 1e30, 1e60, 1.0].into()));
        problems.inputs.push(("offset", [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1e9].into()));
        let results = kernel.minimize(&problems, &Options::default().wrt(["x", "y"])).unwrap();
        assert_eq!(results.status_counts(), [(Status::Converged, 7)], "{method:?}");
        assert_close(&numbers(&results, "params.x"), &[0.7; 7], 1e-3);

        let far = run(
            "(x - 1700000000.25)^2 + (1e6*y - 1)^2",
            &from(&[("x", 1.7e9 + 3.0), ("y", 0.0)], method),
            &Options::default(),
        );
        assert!(status(&far) == Status::Converged && number(&far, "value") < 1e-10, "{method:?}: {far:?}");
    }
}

#[test]
fn limits_kinks_and_faults_have_their_statuses() {
    let problems = Minimize { max_iterations: 5, ..from(&[("x", -1.2), ("y", 1.0)], Method::Lbfgs) };
    for options in precisions() {
        let results = run(ROSENBROCK, &problems, &options);
        assert_eq!((status(&results), number(&results, "iterations")), (Status::MaxIterations, 5.0));
    }
    let step = run("where(x < 0.3, 5, x)", &from(&[("x", 1.0)], Method::Lbfgs), &Options::default());
    assert_eq!(status(&step), Status::Stalled);
    for method in METHODS {
        let ends =
            [0.0, 50.0].map(|x| status(&run("-exp(-(x - 50)^2)", &from(&[("x", x)], method), &Options::default())));
        assert_eq!(ends, [Status::Stalled, Status::Converged], "{method:?}");
    }

    let kernel = Kernel::wgsl("fn pick(x: array<f32, 2>, k: i32) -> f32 {\n return x[k] * x[k]; }").unwrap();
    let results =
        kernel.minimize(&Minimize::new(vec![("x", [1.0, 2.0].into()), ("k", [1, 2].into())]), &exact()).unwrap();
    assert_eq!(results.status.as_slice().unwrap(), [Status::Converged, Status::IndexOutOfRange]);
    assert!(results.messages[0].contains(":2") && numbers(&results, "value")[1].is_nan(), "{:?}", results.messages);
}

#[test]
fn a_search_does_not_depend_on_its_neighbours() {
    let kernel = workload("rosenbrock", ("N", 3));
    let mut random = fastrand::Rng::with_seed(1);
    let mut starts = Array2::from_shape_fn((300, 3), |_| 4.0 * random.f64() - 2.0);
    starts[[7, 0]] = f64::NAN;
    for device in [Device::Cpu, Device::Gpu] {
        let solve =
            |starts: Array| kernel.minimize(&Minimize::new(vec![("x", starts)]), &Options::on(device.clone())).unwrap();
        let (all, some) = (solve((&starts).into()), solve(starts.slice(s![10..;-29, ..]).into()));
        for name in ["value", "evaluations"] {
            assert_eq!(numbers(&some, name), Array1::from(numbers(&all, name)).slice(s![10..;-29]).to_vec());
            assert_eq!(number(&solve(starts.row(20).into()), name), numbers(&all, name)[20]);
        }
    }
}

#[test]
fn two_hundred_and_fifty_six_unknowns() {
    let source = "fn chain(x: array<f32, 256>) -> f32 {
        var sum = 0.0;
        for (var k = 0; k < 256; k++) {
            let gap = x[k] - x[(k + 1) % 256];
            sum += gap * gap + cosh(x[k] - 0.5);
        }
        return sum;
    }";
    let kernel = Kernel::wgsl(source).unwrap();
    for (method, device) in METHODS.map(|it| (it, Device::Cpu)).into_iter().chain([(Method::Lbfgs, Device::Gpu)]) {
        let problems = Minimize { sample: vec![Interval::new("x", -1.0, 1.0)], starts: Some(2), ..from(&[], method) };
        let results = kernel.minimize(&problems, &Options::on(device)).unwrap();
        assert_eq!((results.status_counts(), results.finished_on_cpu), (vec![(Status::Converged, 2)], 0), "{method:?}");
        assert_close(&numbers(&results, "params.x"), &[0.5; 512], 1e-5);
    }
}

#[test]
fn drawn_starts_are_even_seeded_and_the_last_axis() {
    let draw = |seed, device| {
        let sample = vec![Interval::new("x", -2.0, 2.0)];
        let problems =
            Minimize { sample, starts: Some(64), seed, ..Minimize::new(vec![("a", [1.0, 4.0, 9.0].into())]) };
        run("(x^2 - a)^2 + x", &problems, &Options::on(device).wrt(["x"]))
    };
    let results = draw(1, Device::Cpu);
    assert_eq!(results["params.x"].shape(), [3, 64]);
    let mut cells: Vec<_> = numbers(&results, "start.x")[..64].iter().map(|x| ((x + 2.0) * 16.0) as usize).collect();
    cells.sort_unstable();
    assert!(cells.into_iter().eq(0..64));
    assert_eq!(numbers(&results, "start.x"), numbers(&draw(1, Device::Gpu), "start.x"));
    assert_ne!(numbers(&results, "start.x"), numbers(&draw(2, Device::Cpu), "start.x"));
    assert_eq!(results["minima.value"].shape(), [6]);
    assert!(numbers(&results, "minima.value").is_sorted());
}

#[test]
fn unknowns_of_several_shapes_beside_shared_data() {
    let source = "override pull: f32 = 1.0;
    var<storage> points: array<vec2f>;
    fn place(centre: vec2f, weight: f32, size: array<f32, 3>) -> f32 {
        var sum = (pull - 3.0) * (pull - 3.0);
        for (var k = 0u; k < arrayLength(&points); k++) { sum += weight * dot(points[k] - centre, points[k] - centre); }
        for (var k = 0; k < 3; k++) { sum += (size[k] - f32(k) * centre.y) * (size[k] - f32(k) * centre.y); }
        return sum;
    }";
    let points = array![[1.0, 2.0], [3.0, 6.0]];
    let inputs = vec![
        ("centre", [0.0, 0.0].into()),
        ("size", 1.0.into()),
        ("weight", [1.0, 2.0].into()),
        ("points", points.into()),
    ];
    let problems = Minimize { method: Method::Newton, ..Minimize::new(inputs) };
    let results = Kernel::wgsl(source).unwrap().minimize(&problems, &exact().wrt(["size", "pull", "centre"])).unwrap();
    assert_close(&numbers(&results, "params.size"), &[0.0, 4.0, 8.0, 0.0, 4.0, 8.0], 1e-9);
    assert_close(&numbers(&results, "params.pull"), &[3.0; 2], 1e-9);
    assert!(number(&results, "iterations") <= 5.0);
}

#[test]
fn bad_requests_name_their_cause() {
    let refused = |kernel: &Kernel, minimize: Minimize, cause: &str| {
        let message = kernel.minimize(&minimize, &Options::default()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    };
    let (kernel, given) = (Kernel::formula(ROSENBROCK).unwrap(), || from(&[("x", 0.0)], Method::Lbfgs));
    let sampling = |name, low: f64, high: f64| Minimize { sample: vec![Interval::new(name, low, high)], ..given() };
    refused(&kernel, given(), "`y` has neither a start nor a range");
    refused(&kernel, sampling("y", 1.0, 1.0), "is empty");
    refused(&kernel, sampling("y", 2.0, 1.0), "is empty");
    refused(&kernel, sampling("y", 0.0, f64::INFINITY), "two finite ends");
    refused(&kernel, sampling("z", 0.0, 1.0), "no input `z`");
    refused(&kernel, Minimize { starts: Some(0), ..sampling("y", 0.0, 1.0) }, "at least 1");
    refused(
        &kernel,
        Minimize { bounds: vec![Interval::new("x", 1.0, 0.0)], ..sampling("y", 0.0, 1.0) },
        "above its upper",
    );
    refused(&kernel, Minimize { learning_rate: Some(0.1), ..sampling("y", 0.0, 1.0) }, "only the method adam");
    let single = Kernel::formula("x^2").unwrap();
    refused(&single, sampling("x", 0.0, 1.0), "both a start and a range");
    refused(&single, Minimize { starts: Some(9), ..given() }, "no unknown has a range");
    refused(&Kernel::wgsl("fn f(x: f32) -> vec2f { return vec2f(x); }").unwrap(), given(), "a single float");
}
