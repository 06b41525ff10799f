//! The solvers on devices that are not at hand: other shader languages, WebGPU's default limits, and failing drivers.

#[path = "../../tests/suite/spirv.rs"]
mod spirv;

use ndarray::{Array1, Array2};

use crate::gpu::export::{self, Language};
use crate::gpu::fault::{self, Fault};
use crate::gpu::strict;
use crate::{Device, Error, Fit, Kernel, Loss, Method, Minimize, Options, Parameter, Result, Results, Status};

fn fit(points: usize, loss: Loss) -> Result<Results> {
    let t = Array1::linspace(0.0, 4.0, points);
    let data = Array2::from_shape_fn((3, points), |(_, at)| (50.0 * f64::exp(-t[at])).round());
    let parameters = vec![Parameter::new("a", 40.0).within(0.0, 100.0), Parameter::new("rate", 1.2)];
    let fit = Fit { loss, covariance: true, ..Fit::new(data, parameters, vec![("t", t.into())]) };
    Kernel::formula("a*exp(-rate*t)")?.fit(&fit, &Options::on(Device::Gpu))
}

fn minimize(method: Method) -> Result<Results> {
    let problems = Minimize { method, ..Minimize::new(vec![("x", [1.0, 2.0].into()), ("y", 0.5.into())]) };
    Kernel::formula("cosh(x - y) + y^2")?.minimize(&problems, &Options::on(Device::Gpu))
}

#[test]
fn every_solver_is_portable() {
    let programs = fault::with(Fault::DefaultLimits, 0, || {
        let fits = [(10, Loss::Squares), (100, Loss::Poisson), (100, Loss::Huber(1.0)), (2000, Loss::Cauchy(1.0))];
        let searches = [Method::Lbfgs, Method::Newton, Method::Adam].map(minimize);
        for results in fits.map(|(points, loss)| fit(points, loss)).into_iter().chain(searches).map(Result::unwrap) {
            assert!(results.status.iter().all(|&it| it == Status::Converged) && results.finished_on_cpu == 0);
        }
        fault::take_compiled()
    });
    assert!(programs.len() >= 9);
    for program in programs {
        spirv::assert_valid(&export::shader(&program, Language::Spirv, "").unwrap());
        spirv::assert_valid(&strict::bytes(&program));
        for language in [Language::Wgsl, Language::Msl, Language::Hlsl] {
            export::shader(&program, language, "").unwrap();
        }
    }
}

/// More curves than one slab holds, each with the constant and the mask of its row.
fn many_slabs(device: Device) -> Result<Results> {
    let data = Array2::from_shape_fn((300_000, 2), |(row, at)| (row % 1000 + 2 * at) as u16);
    let mask = Array1::from_shape_fn(300_000, |row| row % 7 != 0);
    let fit =
        Fit { mask: Some(mask.into()), residuals: true, ..Fit::new(data, vec![Parameter::new("c", 0.0)], vec![]) };
    Kernel::formula("c")?.fit(&fit, &Options::on(device))
}

#[test]
fn slabs_on_several_threads_fill_every_row() {
    for results in [many_slabs(Device::Cpu), fault::with(Fault::Watchdog, 0, || many_slabs(Device::Gpu))] {
        let results = results.unwrap();
        let (levels, residuals) = (results["params.c"].to_f64(), results["residuals"].to_f64());
        for (row, &status) in results.status.iter().enumerate() {
            assert_eq!(status, if row % 7 == 0 { Status::Masked } else { Status::Converged });
            let errors = [levels[row] - (row % 1000 + 1) as f64, residuals[[row, 1]] - 1.0];
            assert!(errors.iter().all(|it| if row % 7 == 0 { it.is_nan() } else { it.abs() < 1e-2 }), "row {row}");
        }
    }
    let lost = fault::with(Fault::LostDevice, 1, || many_slabs(Device::Gpu));
    std::assert_matches!(lost, Err(Error::Device(_)));
}

#[test]
fn a_round_of_a_kernel_with_long_loops_stays_short() {
    let source =
        "fn f(x: f32, n: u32) -> f32 { var v = x; for (var i = 0u; i < n; i++) { v -= 1e-4 * sin(v); } return v * v; }";
    let problems = Minimize::new(vec![("x", 1.0.into()), ("n", 4000_u32.into())]);
    let results = Kernel::wgsl(source).unwrap().minimize(&problems, &Options::on(Device::Gpu)).unwrap();
    assert_eq!((results.status_counts(), results.finished_on_cpu), (vec![(Status::Converged, 1)], 0));
}

#[test]
fn a_device_that_fails_gives_no_partial_fit() {
    let lost = fault::with(Fault::LostDevice, 1, || fit(100, Loss::Squares));
    std::assert_matches!(lost, Err(Error::Device(_)));
    let cut = fault::with(Fault::EndsEarly, 0, || fit(100, Loss::Squares)).unwrap();
    assert_eq!((cut.status_counts(), cut.finished_on_cpu), (vec![(Status::Converged, 3)], 3));
}

#[test]
fn a_search_that_outlasts_its_brief_round_goes_on_in_full_ones() {
    // Adam's steps are at most its learning rate, so the far starts take more passes than any round has.
    let starts = [0.5, 400.0, -0.5, -300.0];
    let problems = Minimize {
        method: Method::Adam,
        max_iterations: 1 << 20,
        learning_rate: Some(1e-3),
        ..Minimize::new(vec![("x", starts.into())])
    };
    let kernel = Kernel::formula("hypot(x, 1)").unwrap();
    let options = Options::on(Device::Gpu).precision(crate::Precision::F32);
    let results = fault::with(Fault::Watchdog, 0, || kernel.minimize(&problems, &options)).unwrap();
    assert_eq!(results.status_counts(), [(Status::Converged, 4)]);
    assert!(results["params.x"].to_f64().iter().all(|x| x.abs() < 1e-3));
    let evaluations = results["evaluations"].to_f64();
    assert!(evaluations[1] > 300_000.0 && evaluations[0] < 30_000.0, "{evaluations}");
}

#[test]
fn adam_on_a_real_gpu_goes_on_in_f64_from_where_it_was() {
    let evaluations = |device| {
        let problems = Minimize { method: Method::Adam, ..Minimize::new(vec![("x", 0.9.into()), ("y", 0.9.into())]) };
        let results =
            Kernel::formula("(x - 1)^2 + (y - 1)^2").unwrap().minimize(&problems, &Options::on(device)).unwrap();
        results["evaluations"].to_f64().sum()
    };
    let (cpu, gpu) = (evaluations(Device::Cpu), fault::with(Fault::Watchdog, 0, || evaluations(Device::Gpu)));
    assert!(gpu < 1.25 * cpu, "{gpu} evaluations, and {cpu} on the CPU");
}
