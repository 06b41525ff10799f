//! Searches for the lowest arrangement of a Lennard-Jones cluster, from 4,096 starts at once.
//!
//!     cargo run --release --example cluster -- 13

use manygrad::{Interval, Kernel, Minimize, Options, WgslOptions};

fn main() -> manygrad::Result<()> {
    let atoms = std::env::args().nth(1).unwrap_or("13".into());
    let options = WgslOptions { defines: vec![("ATOMS".into(), atoms)], ..Default::default() };
    let energy = Kernel::wgsl_with("cluster.wgsl", include_str!("../tests/kernels/workloads/cluster.wgsl"), &options)?;

    let sample = vec![Interval::new("position", -1.2, 1.2)];
    let search = Minimize { sample, starts: Some(4096), seed: 1, ..Minimize::new(Vec::new()) };
    let results = energy.minimize(&search, &Options::default())?;

    println!("{:?} on {}", results.status_counts(), results.device);
    for (value, count) in results["minima.value"].to_f64().iter().zip(&results["minima.count"].to_f64()).take(5) {
        println!("{value:.6} from {count} starts");
    }
    Ok(())
}
