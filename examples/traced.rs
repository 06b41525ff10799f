//! A kernel written in Rust: the cost of steering a pendulum, and its gradient by 64 torques.
//!
//! It is the twin of `tests/kernels/workloads/steer.wgsl`. Run it with `cargo run --release --example traced`.

use manygrad::ndarray::Array2;
use manygrad::{Kernel, Options, Result, Ty};

const KNOTS: usize = 64;
const SUBSTEPS: i32 = 16;
const DT: f64 = 0.004;
const GOAL: f64 = 1.0;

pub fn steer() -> Result<Kernel> {
    Kernel::from_fn(|t| {
        let torques = t.inputs("torque", Ty::Float, &[KNOTS]);
        let [theta, omega, cost] = [0.0; 3].map(|start| t.mutable(start));
        t.for_loop(torques.len(), |knot| {
            let torque = torques.get(knot);
            t.for_loop(SUBSTEPS, |_| {
                omega.set(omega.get() + DT * (torque - 9.81 * theta.get().sin() - 0.5 * omega.get()));
                theta.set(theta.get() + DT * omega.get());
            });
            let miss = theta.get() - GOAL;
            cost.set(cost.get() + (miss * miss + 0.001 * torque * torque));
        });
        t.result(cost.get())
    })
}

fn main() -> Result<()> {
    let torques = Array2::from_shape_fn((5, KNOTS), |(plan, _)| 2.0 * plan as f32);
    let results = steer()?.grad(&[("torque", torques.into())], &Options::default())?;
    for (cost, slopes) in results["value"].to_f64().iter().zip(results["grad.torque"].to_f64().outer_iter()) {
        println!("cost {cost:8.3}, slope by the first torque {:8.4}", slopes[0]);
    }
    Ok(())
}
