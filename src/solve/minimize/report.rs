//! Taking a batch of searches a slab at a time, and gathering their results.

use ndarray::ArrayD;

use super::minima;
use super::stages::Stages;
use crate::ir::{Precision, Word};
use crate::kernel::run::{shaped, zeros};
use crate::solve::driver::{Driver, status};
use crate::solve::sheet::{SLAB_WORDS, scatter};
use crate::{Array, Element, Result, Status};

/// Runs every search, and gives the results' arrays and statuses.
#[expect(clippy::type_complexity)]
pub fn solve<W: Word + Element>(
    stages: &Stages,
    driver: &mut Driver,
) -> Result<(Vec<(String, Array<'static>)>, ArrayD<Status>)> {
    let problems = stages.problems;
    let (unknowns, count, batch) = (&problems.unknowns, problems.count(), &problems.batch[..]);
    let drawn = |name: &str| stages.minimize.range(name).is_some();
    let (mut params, mut starts) = (Vec::<Vec<W>>::new(), Vec::<Vec<f64>>::new());
    for (_, port) in unknowns.ports() {
        params.push(zeros(count, port.width())?);
        starts.push(zeros(if drawn(&port.name) { count } else { 0 }, port.width())?);
    }
    let (mut values, mut statuses) = (zeros::<W>(count, 1)?, vec![Status::Ok; count]);
    let (mut iterations, mut evaluations) = (zeros::<u32>(count, 1)?, zeros::<u32>(count, 1)?);
    let mut reached = Vec::new();
    let epsilon = if W::PRECISION == Precision::F32 { f32::EPSILON.into() } else { f64::EPSILON };

    let most = (SLAB_WORDS / stages.state_words()?).max(1);
    for first in (0..count).step_by(most) {
        let rows: Vec<usize> = (first..count.min(first + most)).collect();
        let given = problems.starts.read(&rows);
        let ended = stages.solve::<W>(driver, &rows, &given)?;
        for (at, (offset, port)) in unknowns.ports().enumerate() {
            scatter(&mut params[at], &rows, ended.column("state.x"), (offset, port.width()), |it| it);
            if drawn(&port.name) {
                scatter(&mut starts[at], &rows, &given, (offset, port.width()), |it| it);
            }
        }
        scatter(&mut values, &rows, ended.column("state.sums.cost"), (0, 1), |it| W::from_f64(0.5 * it.into()));
        scatter(&mut iterations, &rows, ended.column("state.iterations"), (0, 1), |it| it.into() as u32);
        scatter(&mut evaluations, &rows, ended.column("state.evaluations"), (0, 1), |it| it.into() as u32);
        scatter(&mut statuses, &rows, ended.column("state.status"), (0, 1), status);
        for (&row, &steepest) in rows.iter().zip(ended.column("state.steepest")) {
            let value: f64 = values[row].into();
            let margin =
                0.1 * stages.tolerance(W::PRECISION) * f64::min(steepest.into(), 1.0) + 64.0 * epsilon * value.abs();
            reached.extend((statuses[row] == Status::Converged).then_some((value, margin)));
        }
    }

    let mut arrays = unknowns.arrays("params", batch, params);
    arrays.push(("value".into(), shaped(&[batch], values).into()));
    arrays.push(("iterations".into(), shaped(&[batch], iterations).into()));
    arrays.push(("evaluations".into(), shaped(&[batch], evaluations).into()));
    for ((_, port), items) in unknowns.ports().zip(starts).filter(|((_, port), _)| drawn(&port.name)) {
        arrays.push((format!("start.{}", port.name), shaped(&[batch, &port.shape], items).into()));
    }
    let (distinct, counts) = minima::distinct(reached);
    arrays.push(("minima.value".into(), distinct.into_iter().map(W::from_f64).collect::<Vec<_>>().into()));
    arrays.push(("minima.count".into(), counts.into()));
    Ok((arrays, shaped(&[batch], statuses)))
}
