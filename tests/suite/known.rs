//! The kernels of `tests/kernels`, against their independently computed answers.

use manygrad::ndarray::Axis;
use manygrad::{Device, Mode, Of, Options, Precision, Status};

use crate::common::{Known, MODES, gpu_has_f64};

fn fault(known: &Known, of: Of, options: &Options) -> Result<(), String> {
    let options = options.clone().wrt(&known.wrt);
    let results = known.kernel.run(of, &known.inputs(), &options).map_err(|error| error.to_string())?;
    if results.status.iter().any(|status| !matches!(status, Status::Ok | Status::Singular)) {
        return Err(format!("statuses are {:?}", results.status));
    }
    let tolerance = if options.precision == Some(Precision::F64) { 1e-9 } else { 2e-4 };
    let kind = |name: &str| name.split('.').next().unwrap().to_string();
    for (name, expected) in known.expect.iter().filter(|it| of == Of::Hessian || kind(&it.0) != "hessian") {
        let found = results.get(name).ok_or(format!("{name} is missing"))?.to_f64();
        assert_eq!(found.shape(), expected.shape(), "{} {name}", known.name);
        for (point, (found, expected)) in found.outer_iter().zip(expected.outer_iter()).enumerate() {
            // A small element is judged against a tenth of the largest of its kind at that point.
            let alike = known.expect.iter().filter(|it| kind(&it.0) == kind(name));
            let floor = 0.1
                * alike.flat_map(|it| it.1.index_axis(Axis(0), point)).fold(0.0, |most: f64, it| most.max(it.abs()));
            let scale = |x: f64| if x.abs().max(floor) > 0.0 { x.abs().max(floor) } else { 1e-3 };
            if !found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= tolerance * scale(*b)) {
                return Err(format!("{name} at point {point} is {found}, should be {expected}"));
            }
        }
    }
    if known.kernel.name() != "f" && results.finished_on_cpu > 0 {
        Err("a workload was handed to the CPU".into())
    } else {
        Ok(())
    }
}

fn all_right(folder: &str, device: Device, precision: Precision) {
    let mut faults = Vec::new();
    let all = Known::all(folder);
    assert!(all.len() >= 8);
    for known in all {
        let second_order = known.expect.iter().any(|it| it.0.starts_with("hessian"));
        let hessians = MODES.map(|mode| (Of::Hessian, mode)).into_iter().filter(|_| second_order);
        for (of, mode) in
            [Mode::Auto, Mode::Forward, Mode::Reverse].map(|mode| (Of::Grad, mode)).into_iter().chain(hessians)
        {
            if let Err(fault) = fault(&known, of, &Options { mode, ..Options::on(device.clone()).precision(precision) })
            {
                faults.push(format!("{} {of:?} {mode:?}: {fault}", known.name));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

macro_rules! on_every_back_end {
    ($($folder:ident)*) => {$(
        mod $folder {
            use super::*;

            #[test]
            fn reference() {
                all_right(stringify!($folder), Device::Reference, Precision::F64);
            }

            #[test]
            fn cpu() {
                all_right(stringify!($folder), Device::Cpu, Precision::F32);
                all_right(stringify!($folder), Device::Cpu, Precision::F64);
            }

            #[test]
            fn gpu() {
                all_right(stringify!($folder), Device::Gpu, Precision::F32);
                if gpu_has_f64() {
                    all_right(stringify!($folder), Device::Gpu, Precision::F64);
                }
            }
        }
    )*};
}

on_every_back_end!(cases workloads);
