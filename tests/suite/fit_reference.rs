//! Fits against certified values, and against SciPy's on real data.

use manygrad::{Device, Fit, Kernel, Options, Parameter, Precision, Status};

use crate::common::{gpu_has_f64, json_array, numbers, read_json, repository};

/// Calls `check` with each NIST run's name, results, and certified values and standard deviations.
fn nist(options: &Options, every: usize, check: impl Fn(&str, &[f64], &[f64], &[f64], &[f64])) {
    let problems = read_json(&repository("tests/data/nist/problems.json"));
    for problem in problems.as_array().unwrap().iter().step_by(every) {
        let list = |key: &str| json_array(&problem[key]).into_iter().collect::<Vec<_>>();
        let names = |key: &str| problem[key].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let starts = list("start1").into_iter().zip(list("start2"));
        let parameters = names("params").zip(starts).map(|(name, (a, b))| Parameter::new(name, [a, b])).collect();
        let fit = Fit::new(list("y"), parameters, names("variables").map(|name| (name, list(name).into())).collect());
        let results = Kernel::formula(problem["model"].as_str().unwrap()).unwrap().fit(&fit, options).unwrap();
        for start in 0..2 {
            let name = format!("{} from start {}", problem["name"], start + 1);
            assert_eq!(results.status[start], Status::Converged, "{name}");
            let found = |kind| names("params").map(|it| numbers(&results, &format!("{kind}.{it}"))[start]).collect();
            let [params, stderr]: [Vec<f64>; 2] = ["params", "stderr"].map(found);
            check(&name, &params, &stderr, &list("certified"), &list("certified_sd"));
        }
    }
}

fn six_digits(name: &str, params: &[f64], stderr: &[f64], certified: &[f64], deviations: &[f64]) {
    for j in 0..params.len() {
        assert!((params[j] / certified[j] - 1.0).abs() < 1e-6, "{name}: {params:?} for {certified:?}");
        // The residuals of Lanczos1 are rounding errors.
        let close = (stderr[j] / deviations[j] - 1.0).abs() < if name.contains("Lanczos1") { 0.05 } else { 1e-4 };
        assert!(close, "{name}: {stderr:?} for {deviations:?}");
    }
}

fn within_a_hundredth(name: &str, params: &[f64], _: &[f64], certified: &[f64], deviations: &[f64]) {
    for j in 0..params.len() {
        let allowed = (0.01 * deviations[j]).max(1e-9 * certified[j].abs());
        assert!((params[j] - certified[j]).abs() < allowed, "{name}: {params:?} for {certified:?}");
    }
}

#[test]
fn nist_on_the_cpu() {
    nist(&Options::on(Device::Cpu).precision(Precision::F64), 1, six_digits);
    nist(&Options::on(Device::Cpu), 1, within_a_hundredth);
}

/// A software driver takes seconds to compile each model, so all of them run only with `MANYGRAD_THOROUGH` set.
#[test]
fn nist_on_the_gpu() {
    let every = if std::env::var_os("MANYGRAD_THOROUGH").is_some() { 1 } else { 7 };
    if gpu_has_f64() {
        nist(&Options::on(Device::Gpu).precision(Precision::F64), every, six_digits);
    }
    nist(&Options::on(Device::Gpu), every, within_a_hundredth);
}

#[cfg(feature = "io")]
#[test]
fn lifetimes_agree_with_scipy() {
    use manygrad::io::{Pages, read_value};
    use manygrad::ndarray::Axis;

    let load = |name: &str| {
        let path = repository(&format!("examples/data/flim/{name}.npy"));
        read_value(path.to_str().unwrap(), Pages::Last).unwrap().view().to_f64()
    };
    let [data, time, start, cost, stderr] = ["y", "x", "start", "cost", "stderr"].map(load);
    let names = ["a1", "tau1", "a2", "tau2", "c"];
    let bounds = [(0.0, f64::INFINITY), (0.05, 1.0), (0.0, f64::INFINITY), (1.0, 10.0), (1e-6, f64::INFINITY)];
    let last = Axis(start.ndim() - 1);
    let parameter = |j: usize| Parameter::new(names[j], start.index_axis(last, j)).within(bounds[j].0, bounds[j].1);
    let mut fit = Fit::new(&data, (0..5).map(parameter).collect(), vec![("t", (&time).into())]);
    fit.loss = manygrad::Loss::Poisson;
    let kernel = Kernel::formula("a1*exp(-t/tau1) + a2*exp(-t/tau2) + c").unwrap();

    for device in [Device::Cpu, Device::Gpu] {
        let results = kernel.fit(&fit, &Options::on(device)).unwrap();
        let reached = numbers(&results, "cost").iter().zip(&cost).filter(|(a, b)| **a <= **b * (1.0 + 1e-5)).count();
        assert!(reached * 100 >= cost.len() * 99, "{reached} reached the reference cost");
        let converged = results.status.iter().filter(|&&it| it == Status::Converged).count();
        assert!(converged * 100 >= cost.len() * 99, "{:?}", results.status_counts());
        for (j, name) in names.iter().enumerate() {
            let pairs = numbers(&results, &format!("stderr.{name}")).into_iter().zip(stderr.index_axis(last, j));
            let mut errors: Vec<f64> = pairs.map(|(a, b)| (a / b - 1.0).abs()).filter(|it| !it.is_nan()).collect();
            errors.sort_by(f64::total_cmp);
            assert!(errors.len() > 3400 && errors[errors.len() / 2] < 1e-3, "{name}: {}", errors[errors.len() / 2]);
        }
    }
}
