//! Many threads, many calls and large batches.

use manygrad::ndarray::Array2;
use manygrad::{Array, Device, Kernel, Mode, Options, Precision};

use crate::common::{gpu_has_f64, numbers};

const DEVICES: [Device; 2] = [Device::Cpu, Device::Gpu];

/// `x` to the power `n + 1`, with a tape whose length the data decides.
const POWER: &str = "fn f(x: f32, n: u32) -> f32 { var v = x; for (var i = 0u; i < n; i++) { v *= x; } return v; }";

fn assert_power(kernel: &Kernel, device: &Device, rows: usize, n: usize) {
    let inputs = [("x", vec![-1.0_f32; rows].into()), ("n", (2.0 * n as f64).into())];
    let results = kernel.grad(&inputs, &Options { mode: Mode::Reverse, ..Options::on(device.clone()) }).unwrap();
    assert_eq!(numbers(&results, "grad.x"), vec![2.0 * n as f64 + 1.0; rows]);
    assert_eq!(results.finished_on_cpu, 0);
}

#[test]
fn sixteen_threads_share_a_kernel_from_its_first_call() {
    let (kernel, start) = (Kernel::wgsl(POWER).unwrap(), std::sync::Barrier::new(16));
    std::thread::scope(|scope| {
        for thread in 0..16 {
            let (kernel, start) = (&kernel, &start);
            scope.spawn(move || {
                start.wait();
                for call in 0..20 {
                    assert_power(kernel, &DEVICES[(thread + call) % 2], 2 + 37 * call, 20 * thread + call);
                }
            });
        }
    });
}

#[test]
fn narrow_arrays_reach_a_gpu_unchanged() {
    let source = "fn f(a: array<f32, 17>, s: f32, b: array<f32, 19>, c: array<f32, 21>, k: u32) -> vec4f {
        return vec4(a[k % 17u], b[k % 19u], c[k % 21u], s);
    }";
    let (kernel, rows) = (Kernel::wgsl(source).unwrap(), 1001);
    let bytes = Array2::from_shape_fn((rows, 17), |(row, at)| (row * 7 + at) as u8);
    let shorts = Array2::from_shape_fn((rows, 19), |(row, at)| (row * 131 + at) as u16);
    let floats =
        Array2::from_shape_fn((rows, 21), |(row, at)| (at as f32 - 9.5) * if row % 2 == 0 { 1e-41 } else { 0.1 });
    let picks: Vec<u32> = (0..rows as u32).collect();
    let inputs = [
        ("a", (&bytes).into()),
        ("s", (&picks).into()),
        ("b", (&shorts).into()),
        ("c", (&floats).into()),
        ("k", (&picks).into()),
    ];
    for precision in [Precision::F32, Precision::F64].into_iter().filter(|&it| it == Precision::F32 || gpu_has_f64()) {
        let [found, expected] =
            [Device::Gpu, Device::Cpu].map(|it| kernel.eval(&inputs, &Options::on(it).precision(precision)).unwrap());
        let floor = if precision == Precision::F32 { f32::MIN_POSITIVE.into() } else { 0.0 };
        assert!(numbers(&found, "value").iter().zip(numbers(&expected, "value")).all(|(a, b)| (a - b).abs() <= floor));
    }
}

#[test]
fn a_sum_has_the_same_bits_however_the_work_is_divided() {
    let mut random = fastrand::Rng::with_seed(5);
    let x: Vec<f32> = (0..300_001).map(|_| (random.f32() - 0.5) * 2_f32.powi(random.i32(-8..8))).collect();
    let expected: f64 = x.iter().map(|&x| 3.0 * f64::from(x).powi(2)).sum();
    let inputs: [(&str, Array); 2] = [("x", (&x).into()), ("n", 2.0.into())];
    for device in DEVICES {
        let (kernel, options) = (Kernel::wgsl(POWER).unwrap(), Options { sum: true, ..Options::on(device) });
        let sum_with = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let results = pool.install(|| kernel.grad(&inputs, &options)).unwrap();
            ["value", "grad.x"].map(|name| numbers(&results, name)[0])
        };
        // Runs at once slow each other down, which changes the sizes of their chunks.
        let first = sum_with(1);
        approx::assert_relative_eq!(first[1], expected, max_relative = 1e-6);
        std::thread::scope(|scope| {
            for threads in [2, 3, 7] {
                scope.spawn(move || assert_eq!(sum_with(threads), first));
            }
        });
    }
}

#[cfg(target_os = "linux")]
mod memory {
    use super::*;
    use crate::process::{alone, peak, resident};

    #[test]
    fn stays_flat_over_many_calls() {
        alone("load::memory::stays_flat_over_many_calls", &[], || {
            let calls = std::env::var("LOAD_CALLS").map_or(3000, |text| text.parse().expect("LOAD_CALLS is a count"));
            let kernel = Kernel::wgsl(POWER).unwrap();
            for device in DEVICES {
                let after = |calls: usize| {
                    (0..calls).for_each(|call| assert_power(&kernel, &device, 2 + call % 100, call % 10));
                    resident()
                };
                let (warm, last) = (after(300), after(calls));
                println!("{device:?}: {warm:.2} MiB, then {last:.2} MiB after {calls} calls");
                assert!(last - warm < 0.5);
            }
        });
    }

    #[test]
    fn is_bounded_for_ten_million_evaluations() {
        alone("load::memory::is_bounded_for_ten_million_evaluations", &[], || {
            const ROWS: usize = 10_000_000;
            let x: Vec<f32> = (0..ROWS).map(|row| (row % 100) as f32).collect();
            let options = Options { mode: Mode::Reverse, ..Options::on(Device::Gpu) };
            let results =
                Kernel::wgsl(POWER).unwrap().grad(&[("x", (&x).into()), ("n", 2.0.into())], &options).unwrap();
            // An input, a value and a slope in f32, and a status.
            let beyond = peak() - (13 * ROWS) as f64 / f64::from(1 << 20);
            println!("{beyond:.0} MiB beyond the arrays");
            assert!(beyond < 512.0 && results.finished_on_cpu == 0);
            assert!(results["grad.x"].to_f64().iter().zip(x).all(|(&slope, x)| slope == f64::from(3.0 * x * x)));
        });
    }
}
