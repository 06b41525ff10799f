//! What users see when a device fails. These are unit tests because only those can inject a fault.

use super::{Device, Error, Kernel, Options, Result, Results, Status};
use crate::Precision;
use crate::gpu::fault::{self, Fault};

const ROWS: usize = 50_000;
const FAILURES: [(Fault, usize, &str); 7] = [
    (Fault::LostDevice, 0, "lost"),
    (Fault::LostDevice, 2, "lost"),
    (Fault::NoMemory, 0, "out of memory"),
    (Fault::NoMemory, 9, "out of memory"),
    (Fault::Discarded, 0, "did not finish"),
    (Fault::Discarded, 2, "did not finish"),
    (Fault::BuildFails, 0, "could not be built"),
];

/// The gradient of a job that is large enough for `Device::Auto` to prefer an open GPU to one core.
fn run(options: &Options) -> Result<Results> {
    let source = "fn f(x: f32) -> f32 { var v = x; for (var i = 0; i < 500; i++) { v = 0.5 * v + x; } return v * v; }";
    let x = ndarray::Array1::from_iter((0..ROWS).map(|row| (row % 8) as f32));
    Kernel::wgsl(source)?.grad(&[("x", x.into())], options)
}

fn run_with(fault: Fault, spared: usize, options: &Options) -> Result<Results> {
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    one_core.install(|| fault::with(fault, spared, || run(options)))
}

fn assert_whole(results: &Results) {
    let slopes = results["grad.x"].to_f64();
    assert_eq!(slopes.len(), ROWS);
    slopes
        .iter()
        .enumerate()
        .for_each(|(row, &slope)| approx::assert_relative_eq!(slope, 8.0 * (row % 8) as f64, max_relative = 1e-5));
}

#[test]
fn under_auto_the_cpu_does_the_job_and_says_so() {
    for (fault, spared, cause) in FAILURES {
        let results = run_with(fault, spared, &Options::default()).unwrap();
        assert_whole(&results);
        assert_eq!((&results.device[..], results.finished_on_cpu), ("cpu", ROWS));
        assert!(results.messages.iter().any(|it| it.contains("CPU") && it.contains(cause)), "{:?}", results.messages);
    }
}

#[test]
fn under_gpu_a_failure_is_an_error() {
    for (fault, spared, cause) in FAILURES {
        let error = run_with(fault, spared, &Options::on(Device::Gpu)).unwrap_err();
        assert!(
            matches!(&error, Error::Device(message) if message.contains(cause) && message.contains("cpu")),
            "{error}"
        );
    }
}

#[test]
fn evaluations_that_a_dispatch_left_finish_on_the_cpu() {
    for device in [Device::Auto, Device::Gpu] {
        let results = run_with(Fault::EndsEarly, 1, &Options::on(device)).unwrap();
        assert_whole(&results);
        assert!(results.device != "cpu" && (1..ROWS).contains(&results.finished_on_cpu));
        assert!(results.messages.iter().any(|message| message.contains("CPU")));
    }
}

#[test]
fn part_of_a_sum_never_passes_for_the_whole() {
    for fault in [Fault::LostDevice, Fault::EndsEarly, Fault::Discarded] {
        let result = run_with(fault, 2, &Options { sum: true, ..Options::on(Device::Gpu) });
        std::assert_matches!(result, Err(Error::Device(_)), "{fault:?}");
    }
}

#[test]
fn a_kernel_outlives_a_lost_device() {
    let (kernel, options) = (Kernel::formula("x * x").unwrap(), Options::on(Device::Gpu));
    let slope = || Ok::<_, Error>(kernel.grad(&[("x", 3.0.into())], &options)?["grad.x"].to_f64().sum());
    fault::with(Fault::LostDevice, 1, || {
        assert_eq!(slope().unwrap(), 6.0);
        assert!(slope().is_err());
        fault::spare_all();
        assert_eq!(slope().unwrap(), 6.0);
    });
}

#[test]
fn the_runtime_keeps_within_default_limits() {
    let results = run_with(Fault::DefaultLimits, 0, &Options::on(Device::Gpu)).unwrap();
    assert_whole(&results);
    assert_eq!(results.finished_on_cpu, 0);
}

#[test]
fn a_dropped_submission_does_not_show_the_last_calls_results() {
    let (kernel, options) = (Kernel::formula("x * x").unwrap(), Options::on(Device::Gpu));
    fault::with(Fault::Discarded, 1, || {
        kernel.eval(&[("x", 3.0.into())], &options).unwrap();
        std::assert_matches!(kernel.eval(&[("x", 4.0.into())], &options), Err(Error::Device(_)));
    });
}

#[test]
fn loose_f64_counts_as_none() {
    let (kernel, options) = (Kernel::formula("sqrt(x)").unwrap(), Options::on(Device::Gpu).precision(Precision::F64));
    let is_refused = |fault| fault::with(fault, 0, || kernel.eval(&[("x", 2.0.into())], &options).is_err());
    assert!(is_refused(Fault::LooseF64));
    assert_eq!(is_refused(Fault::Watchdog), !crate::adapters()[0].f64);
}

#[test]
fn what_would_outlast_a_watchdog_finishes_on_the_cpu() {
    // The work lies under a branch, and is too much for a thread though the trips are too few for any driver to cut.
    let work = "v = 0.5 * sin(v) + x;".repeat(40);
    let source = format!(
        "fn f(x: f32, n: u32) -> f32 {{ var v = x; for (var i = 0u; i < n; i++) {{ if v < 9.0 {{ {work} }} }} return v; }}"
    );
    let (kernel, inputs) =
        (Kernel::wgsl(&source).unwrap(), [("x", 0.5.into()), ("n", [3.0, 30_000.0, 5.0, 2e7].into())]);
    let results = fault::with(Fault::Watchdog, 0, || kernel.grad(&inputs, &Options::on(Device::Gpu))).unwrap();
    assert_eq!(results.finished_on_cpu, 2);
    assert_eq!(results.status.as_slice().unwrap(), [Status::Ok, Status::Ok, Status::Ok, Status::StepLimit]);
    let slopes = results["grad.x"].to_f64();
    approx::assert_relative_eq!(slopes[1], slopes[0], max_relative = 1e-5);
}

#[test]
fn a_real_gpu_rounds_sums_as_they_are_written() {
    let source =
        "fn f(a: f32, b: f32, c: f32) -> vec4f { return vec4f((a + c) - c, a * b - c, c - a * b, a * b + c); }";
    let (kernel, inputs) = (Kernel::wgsl(source).unwrap(), [("a", 3.0.into()), ("b", 5e6.into()), ("c", 1e8.into())]);
    let results = fault::with(Fault::Watchdog, 0, || kernel.eval(&inputs, &Options::on(Device::Gpu))).unwrap();
    let found = results["value"].to_f64().into_iter().collect::<Vec<_>>();
    assert_eq!(found[1..], [-8.5e7, 8.5e7, 1.15e8]);
    // Only Vulkan can be told not to cancel.
    assert!(found[0] == 0.0 || !cfg!(target_os = "linux"));
}

#[test]
fn auto_moves_a_kernel_to_the_gpu_once_its_calls_have_added_up() {
    use super::placement::{Backend, Placement, Savings, Work};

    let (work, savings) = (Work { operations: 1e9, bytes: 0.0, setup: 0.25 }, Savings::default());
    let on_gpu = |savings| {
        matches!(Placement::choose(&Device::Auto, Precision::F32, work, savings).unwrap().backend, Backend::Gpu(_))
    };
    let calls = || [Some(&savings), Some(&savings), Some(&savings), None, Some(&savings)].map(on_gpu);
    let one_core = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    assert_eq!(one_core.install(|| fault::with(Fault::Watchdog, 0, calls)), [false, false, true, false, true]);
}
