//! Running every search of a batch, and the arrays of results.

use std::sync::Mutex;

use super::minima;
use super::stages::Stages;
use crate::ir::{Precision, Word};
use crate::kernel::memory::zeros;
use crate::kernel::run::shaped;
use crate::solve::driver::{Driver, Solved, status};
use crate::solve::slabs::{SOUND, Slabs};
use crate::{Element, Result, Status};

/// Runs every search.
pub fn solve<W: Word + Element>(stages: &Stages, driver: &mut Driver) -> Result<Solved> {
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
    let (mut steepest, starts) = (zeros::<W>(count, 1)?, Mutex::new(starts));

    let mut slabs = Slabs::<W>::new(driver.appetite(0), count, stages.state_words()?);
    unknowns.ports().zip(&mut params).for_each(|((offset, _), it)| slabs.gather(it, ("state.x", offset), |it| it));
    slabs.gather(&mut values, ("state.sums.cost", 0), |it| W::from_f64(0.5 * it.into()));
    slabs.gather(&mut steepest, ("state.steepest", 0), |it| it);
    slabs.gather(&mut iterations, ("state.iterations", 0), |it| it.into() as u32);
    slabs.gather(&mut evaluations, ("state.evaluations", 0), |it| it.into() as u32);
    slabs.gather(&mut statuses, ("state.status", 0), status);
    slabs.run(driver, |driver, mut slab| {
        let rows: Vec<usize> = slab.rows.clone().collect();
        let given = problems.starts.read(&rows);
        slab.record(&rows, &stages.solve::<W>(driver, &rows, &given)?);
        for ((offset, port), starts) in unknowns.ports().zip(&mut *starts.lock().expect(SOUND)) {
            let places = starts.chunks_mut(port.width()).skip(slab.rows.start);
            places
                .zip(given.chunks(unknowns.len()))
                .for_each(|(to, from)| to.copy_from_slice(&from[offset..][..to.len()]));
        }
        Ok(())
    })?;

    let epsilon = if W::PRECISION == Precision::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let reached = (0..count).filter(|&row| statuses[row] == Status::Converged).map(|row| {
        let (value, slope): (f64, f64) = (values[row].into(), steepest[row].into());
        (value, 0.1 * stages.tolerance(W::PRECISION) * slope.min(1.0) + 64.0 * epsilon * value.abs())
    });
    let (distinct, counts) = minima::distinct(reached.collect());
    let starts = starts.into_inner().expect(SOUND);

    let mut arrays = unknowns.arrays("params", batch, params);
    arrays.push(("value".into(), shaped(&[batch], values).into()));
    arrays.push(("iterations".into(), shaped(&[batch], iterations).into()));
    arrays.push(("evaluations".into(), shaped(&[batch], evaluations).into()));
    for ((_, port), items) in unknowns.ports().zip(starts).filter(|((_, port), _)| drawn(&port.name)) {
        arrays.push((format!("start.{}", port.name), shaped(&[batch, &port.shape], items).into()));
    }
    arrays.push(("minima.value".into(), distinct.into_iter().map(W::from_f64).collect::<Vec<_>>().into()));
    arrays.push(("minima.count".into(), counts.into()));
    Ok((arrays, shaped(&[batch], statuses)))
}
