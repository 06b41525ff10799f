//! Optimal control: the 64 torques that swing a pendulum to its goal, for each of several limits on the motor.

use manygrad::ndarray::{Axis, array};
use manygrad::{Interval, Kernel, Minimize, Options};

fn main() -> manygrad::Result<()> {
    let cost = Kernel::wgsl(include_str!("../tests/kernels/workloads/steer.wgsl"))?;
    // A row for each problem, broadcast against the 64 torques.
    let limits = array![[5.0], [10.0], [20.0], [40.0]];
    let bounds = vec![Interval::new("torque", -&limits, &limits)];
    let problems = Minimize { bounds, ..Minimize::new(vec![("torque", 0.0.into())]) };
    let results = cost.minimize(&problems, &Options::default())?;

    let (values, torques) = (results["value"].to_f64(), results["params.torque"].to_f64());
    for (at, (limit, torque)) in limits.iter().zip(torques.axis_iter(Axis(0))).enumerate() {
        let saturated = torque.iter().filter(|it| it.abs() == *limit).count();
        println!("limit {limit}: cost {:.4}, {saturated} torques at the limit, {}", values[at], results.status[at]);
    }
    Ok(())
}
