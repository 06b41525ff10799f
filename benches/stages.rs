//! Criterion benchmarks of the compiler and the two interpreters: `cargo bench -p manygrad-benches`.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use manygrad::ndarray::ArrayD;
use manygrad::{Array, Device, Kernel, Of, Options, Precision, Target, Ty, WgslOptions};

const WORKLOADS: [&str; 7] = ["reproject", "rosenbrock", "cluster", "kepler", "pendulum", "steer", "mixture"];
/// The length of an input whose length the data decides.
const OPEN: usize = 1024;

fn open(name: &str) -> Kernel {
    let path = format!("{}/../tests/kernels/workloads/{name}.wgsl", env!("CARGO_MANIFEST_DIR"));
    Kernel::open(path, &WgslOptions::default()).expect("the workload compiles")
}

/// Seeded numbers from 0.1 to 0.8 for each input that has no default.
fn inputs(kernel: &Kernel, rows: usize) -> Vec<(&str, Array<'static>)> {
    let mut random = fastrand::Rng::with_seed(0);
    let needed = kernel.inputs().filter(|port| port.ty == Ty::Float && (port.open || !port.shared));
    let drawn = needed.map(|port| {
        let shape = [&[if port.open { OPEN } else { rows }], &port.shape[..]].concat();
        (&port.name[..], ArrayD::from_shape_simple_fn(shape, || 0.1 + 0.7 * random.f32()).into())
    });
    drawn.collect()
}

fn compiler(criterion: &mut Criterion) {
    for name in WORKLOADS {
        let (kernel, options, mut group) = (open(name), Options::on(Device::Cpu), criterion.benchmark_group(name));
        let inputs = inputs(&kernel, 1);
        group.bench_function("parse", |b| b.iter(|| open(name)));
        group.bench_function("first gradient", |b| b.iter(|| open(name).grad(&inputs, &options).expect("it runs")));
        group.bench_function("gradient as WGSL", |b| {
            b.iter(|| open(name).emit(Of::Grad, Target::Wgsl, &options).expect("it lowers"))
        });
    }
}

fn interpreters(criterion: &mut Criterion) {
    let ways = [
        ("lanes", 4096, Options::on(Device::Cpu)),
        ("lanes in f64", 4096, Options::on(Device::Cpu).precision(Precision::F64)),
        ("lanes, one row", 1, Options::on(Device::Cpu)),
        ("reference", 16, Options::on(Device::Reference)),
    ];
    for name in WORKLOADS {
        let (kernel, mut group) = (open(name), criterion.benchmark_group(name));
        for (way, rows, options) in &ways {
            let inputs = inputs(&kernel, *rows);
            group.throughput(Throughput::Elements(*rows as u64));
            group.bench_function(*way, |b| b.iter(|| kernel.grad(black_box(&inputs), options).expect("it runs")));
        }
    }
}

criterion_group! {
    name = stages;
    config = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1));
    targets = compiler, interpreters
}
criterion_main!(stages);
