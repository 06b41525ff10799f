//! Loops that are very long, very uneven or endless.

use manygrad::{Device, Kernel, Mode, Of, Options, Results, Status, Target};

use crate::common::{MODES, numbers};

/// Folds a number in an order that does not repeat. Every value is exact in `f32`, and the slope by `a` depends on the
/// sign of every one, so a single state that is stored or replayed wrongly shows.
const FOLD: &str = "
fn fold(x: f32, a: f32, trips: u32) -> f32 {
    var v = x;
    var seed = 1u;
    var left = f32(trips);
    while left > 0.0 {
        seed = seed * 1664525u + 1013904223u;
        v = abs(v) - a * f32(seed >> 29u);
        left -= 1.0;
    }
    return v;
}";
const X: f64 = 1.0 / 64.0;
const A: f64 = 0.125;
const MILLION: u32 = 1_000_000;

/// The value, and the slopes by `x` and `a`.
fn folded(trips: u32) -> [f64; 3] {
    let (mut seed, mut state) = (1_u32, [X, 1.0, 0.0]);
    for _ in 0..trips {
        seed = seed.wrapping_mul(1664525).wrapping_add(1013904223);
        let ([v, by_x, by_a], step) = (state.map(|it| it * state[0].signum()), f64::from(seed >> 29));
        state = [v - A * step, by_x, by_a - step];
    }
    state
}

fn reverse(device: Device) -> Options {
    Options { mode: Mode::Reverse, ..Options::on(device) }
}

fn assert_folds(kernel: &Kernel, trips: &[u32], options: &Options) -> Results {
    let counts = Vec::from_iter(trips.iter().copied().map(f64::from));
    let results = kernel.grad(&[("x", X.into()), ("a", A.into()), ("trips", counts.into())], options).unwrap();
    let found = ["value", "grad.x", "grad.a"].map(|name| numbers(&results, name));
    for (row, &trips) in trips.iter().enumerate() {
        assert_eq!(found.each_ref().map(|array| array[row]), folded(trips), "row {row} on {}", results.device);
    }
    assert_eq!(results.status_counts(), [(Status::Ok, trips.len())]);
    results
}

/// Mostly short loops, and a few long ones that come after the sizes of chunks and tapes have settled.
fn uneven() -> Vec<u32> {
    let mut trips: Vec<u32> = (0..20_000).map(|row| row % 70).collect();
    (trips[9_000], trips[9_001], trips[15_555], trips[19_999]) = (5_000, 257, 200_000, 30_000);
    trips
}

#[test]
fn a_million_trips_finish_on_the_gpu_or_are_handed_over() {
    let results = assert_folds(&Kernel::wgsl(FOLD).unwrap(), &[MILLION], &reverse(Device::Gpu));
    assert_eq!(results.messages.iter().filter(|it| it.contains("1 of 1")).count(), results.finished_on_cpu);
    if manygrad::adapters()[0].driver.contains("Mesa 22.") {
        assert_eq!(results.finished_on_cpu, 1);
    }
}

#[test]
fn very_uneven_loops_share_a_batch() {
    let kernel = Kernel::wgsl(FOLD).unwrap();
    for device in [Device::Cpu, Device::Gpu] {
        for mode in MODES {
            let results = assert_folds(&kernel, &uneven(), &Options { mode, ..Options::on(device.clone()) });
            assert!(results.finished_on_cpu <= 3 * 64, "only the long loops and their neighbours are handed over");
        }
    }
}

#[test]
fn a_fault_marks_one_evaluation_alone() {
    let source = "fn f(x: f32, goal: f32, at: u32) -> f32 {
        var v = x;
        var gains = array(1.0, 2.0, 3.0);
        while v != goal { v = min(2.0 * v, 64.0); }
        return gains[at] * v;
    }";
    let (kernel, endless, outside) = (Kernel::wgsl(source).unwrap(), 301, 302);
    let (mut goal, mut at) = (vec![8.0; 600], vec![2.0; 600]);
    (goal[endless], at[outside]) = (7.0, 4e9);
    let inputs = [("x", 1.0.into()), ("goal", goal.into()), ("at", at.into())];
    for device in [Device::Cpu, Device::Gpu] {
        for mode in MODES {
            let options = Options { mode, max_steps: 100_000, ..Options::on(device.clone()) };
            let results = kernel.grad(&inputs, &options).unwrap();
            let (values, slopes) = (numbers(&results, "value"), numbers(&results, "grad.x"));
            for (row, &status) in results.status.iter().enumerate() {
                let found = (status, values[row].to_string(), slopes[row].to_string());
                let expected = match row {
                    _ if row == endless => (Status::StepLimit, "NaN"),
                    _ if row == outside => (Status::IndexOutOfRange, "NaN"),
                    _ => (Status::Ok, "24"),
                };
                assert_eq!(found, (expected.0, expected.1.into(), expected.1.into()), "row {row}, {device:?} {mode:?}");
            }
            for line in ["while v != goal", "gains[at]"] {
                assert!(results.messages.iter().any(|it| it.contains(line)), "{:?}", results.messages);
            }
        }
    }
}

#[cfg(target_os = "linux")]
mod memory {
    use manygrad::{Of, Outcome};

    use super::*;
    use crate::own_device::OwnDevice;
    use crate::process::{alone, peak, swiftshader};

    #[test]
    fn a_million_trips_take_little_on_the_cpu() {
        alone("loops::memory::a_million_trips_take_little_on_the_cpu", &[], || {
            let kernel = Kernel::wgsl(FOLD).unwrap();
            assert_folds(&kernel, &[100; 32], &reverse(Device::Cpu));
            let before = peak();
            assert_folds(&kernel, &[MILLION; 32], &reverse(Device::Cpu));
            // Whole tapes would take 244 MiB.
            let growth = peak() - before;
            println!("32 evaluations of a million trips took {growth:.1} MiB");
            assert!(growth < 8.0);
        });
    }

    #[test]
    fn an_uncapped_adapter_needs_the_square_root_of_the_trips() {
        alone("loops::memory::an_uncapped_adapter_needs_the_square_root_of_the_trips", &swiftshader(), || {
            let (kernel, options) = (Kernel::wgsl(FOLD).unwrap(), reverse(Device::Gpu));
            for trips in [vec![MILLION], uneven()] {
                assert_eq!(assert_folds(&kernel, &trips, &options).finished_on_cpu, 0);
            }

            // An embedded kernel says exactly how much it needs.
            let gpu = OwnDevice::open();
            let mut embedded = kernel.embed(&gpu.device, Of::Grad, &options).unwrap();
            let mut words_for = |trips: u32| {
                let (x, a, count) = (gpu.buffer(&[X as f32]), gpu.buffer(&[A as f32]), gpu.buffer(&[trips]));
                let [value, by_x, by_a, status] = [1; 4].map(|words| gpu.blank(words));
                let inputs = [("x", x.slice(..)), ("a", a.slice(..)), ("trips", count.slice(..))];
                let outputs = [("value", value.slice(..)), ("grad.x", by_x.slice(..)), ("grad.a", by_a.slice(..))];
                let mut needed = 0;
                loop {
                    gpu.submit(|encoder| embedded.record(encoder, 1, &inputs, &outputs, status.slice(..))).unwrap();
                    let Outcome::NeedsScratch(words) = Outcome::of(gpu.read(&status)[0]) else { break };
                    embedded.reserve(words);
                    needed = words;
                }
                assert_eq!([&value, &by_x, &by_a].map(|it| f64::from(gpu.read::<f32>(it)[0])), folded(trips));
                f64::from(needed)
            };
            let (fewer, more) = (words_for(MILLION / 4), words_for(MILLION));
            println!("{fewer} words for 250,000 trips, and {more} for a million");
            assert!((1.9..2.1).contains(&(more / fewer)) && more < 10_000.0);
        });
    }
}

/// A loop that halves `v`, the most trips that can be proved of it, and from `x` its halvings and last counter.
type Halving = (&'static str, Option<u32>, fn(u32) -> (u32, u32));

#[test]
fn a_counter_bounds_a_loop_that_may_end_sooner() {
    // `x` is a power of two, which takes `needed` halvings to reach 1.
    let loops: [Halving; 6] = [
        ("for (; i < 9; i++) { v *= 0.5; if v <= 1.0 { break; } }", Some(9), |needed| {
            (needed.min(9), (needed - 1).min(9))
        }),
        ("for (; i < 9; i += 2) { if v <= 1.0 { break; } v *= 0.5; }", Some(5), |needed| {
            (needed.min(5), 2 * needed.min(5))
        }),
        ("while v > 1.0 && i < 9 { v *= 0.5; i++; }", Some(9), |needed| (needed.min(9), needed.min(9))),
        ("while i <= 9 && v > 1.0 { v *= 0.5; i++; }", Some(10), |needed| (needed.min(10), needed.min(10))),
        // The counter does not move on every trip, or does not have to pass its test.
        ("while i < 3 { v *= 0.5; if v <= 1.0 { i++; } }", None, |needed| (needed + 2, 3)),
        ("while i < 3 || v > 1.0 { v *= 0.5; i++; }", None, |needed| (needed.max(3), needed.max(3))),
    ];
    for (body, most, expected) in loops {
        let source = format!("fn f(x: f32) -> vec2f {{ var v = x; var i = 0; {body} return vec2f(v, f32(i)); }}");
        let kernel = Kernel::wgsl(&source).unwrap();
        let ir = kernel.emit(Of::Eval, Target::Ir, &Options::default()).unwrap();
        let ir = String::from_utf8(ir).unwrap();
        assert!(ir.contains(&format!(" < {}u ", most.unwrap_or(10_000_001))), "{body}\n{ir}");

        let needed = [1, 2, 5, 9, 10, 11, 40];
        let x = needed.map(|it| 2_f64.powi(it as i32));
        let slopes = needed.map(|it| [0.5_f64.powi(expected(it).0 as i32), 0.0]);
        let values: Vec<_> = (0..x.len()).map(|at| [x[at] * slopes[at][0], expected(needed[at]).1.into()]).collect();
        for (device, mode) in [Device::Cpu, Device::Gpu].into_iter().flat_map(|it| MODES.map(|mode| (it.clone(), mode)))
        {
            let results = kernel.grad(&[("x", x.into())], &Options { mode, ..Options::on(device) }).unwrap();
            assert_eq!(numbers(&results, "value"), values.as_flattened(), "{body}");
            assert_eq!(numbers(&results, "grad.x"), slopes.as_flattened(), "{body}");
        }
    }
}
