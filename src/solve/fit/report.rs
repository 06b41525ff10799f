//! Fitting every curve of a batch, and the arrays of results.

use std::sync::Mutex;

use super::long;
use super::stages::Stages;
use crate::ir::{Source, Ty, Word};
use crate::kernel::memory::zeros;
use crate::kernel::rows::Strided;
use crate::kernel::run::shaped;
use crate::solve::driver::{Driver, Solved, status};
use crate::solve::slabs::{SOUND, Slab, Slabs};
use crate::{Element, Result, Status};

/// The most points that are being fitted at once.
const POINTS: usize = 48 << 20;
/// The words of inputs for which residuals are worked out together.
const RESIDUAL_WORDS: usize = 256 << 10;

fn nans<W: Word>(rows: usize, width: usize, masked: bool) -> Result<Vec<W>> {
    let mut words = zeros(rows, width)?;
    if masked {
        words.fill(W::from_f64(f64::NAN));
    }
    Ok(words)
}

/// Fits every curve. A `pass` over one takes about so many operations.
pub fn solve<W: Word + Element>(stages: &Stages, driver: &mut Driver, pass: f64) -> Result<Solved> {
    let Stages { fit, curves, .. } = *stages;
    let (count, masked, unknowns, batch) =
        (curves.count(), fit.mask.is_some(), &curves.design.unknowns, &curves.batch[..]);
    let pairs = if fit.covariance { unknowns.len().pow(2) } else { 0 };
    let each = || unknowns.ports().map(|(_, port)| nans(count, port.width(), masked)).collect::<Result<Vec<Vec<W>>>>();
    let (mut params, mut stderr) = (each()?, each()?);
    let mut at_bound = unknowns.ports().map(|(_, port)| zeros(count, port.width())).collect::<Result<Vec<_>>>()?;
    let (mut cost, mut covariance) = (nans::<W>(count, 1, masked)?, nans::<W>(count, pairs, masked)?);
    let (mut dof, mut iterations, mut statuses) = (zeros(count, 1)?, zeros(count, 1)?, vec![Status::Masked; count]);
    let residuals = Mutex::new(nans::<W>(curves.total_points(), fit.residuals.into(), masked)?);

    let mut slabs = Slabs::<W>::new(driver.appetite(3 * pass as usize), count, 16 + 6 * unknowns.len() + pairs);
    for (((offset, _), params), (stderr, at_bound)) in
        unknowns.ports().zip(&mut params).zip(stderr.iter_mut().zip(&mut at_bound))
    {
        slabs.gather(params, ("state.x", offset), |it| it);
        slabs.gather(stderr, ("stderr", offset), |it| it);
        slabs.gather(at_bound, ("at_bound", offset), |it| it.into() == 1.0);
    }
    slabs.gather(&mut cost, ("cost", 0), |it| it);
    slabs.gather(&mut covariance, ("covariance", 0), |it| it);
    slabs.gather(&mut dof, ("dof", 0), |it| it.into() as i32);
    slabs.gather(&mut iterations, ("state.iterations", 0), |it| it.into() as u32);
    slabs.gather(&mut statuses, ("state.status", 0), status);
    let points = POINTS / slabs.threads;
    slabs.run(driver, |driver, slab| solve_slab(stages, driver, slab, points, &residuals))?;

    let mut arrays = unknowns.arrays("params", batch, params);
    arrays.extend(unknowns.arrays("stderr", batch, stderr));
    arrays.extend(unknowns.arrays("at_bound", batch, at_bound));
    arrays.push(("cost".into(), shaped(&[batch], cost).into()));
    arrays.push(("dof".into(), shaped(&[batch], dof).into()));
    arrays.push(("iterations".into(), shaped(&[batch], iterations).into()));
    if fit.covariance {
        arrays.push(("covariance".into(), shaped(&[batch, &[unknowns.len(); 2]], covariance).into()));
    }
    if fit.residuals {
        let (batch, items) = (if curves.is_ragged() { &[] } else { batch }, residuals.into_inner().expect(SOUND));
        arrays.push(("residuals".into(), shaped(&[batch, &curves.point_shape], items).into()));
    }
    Ok((arrays, shaped(&[batch], statuses)))
}

/// Fits a slab's curves that are not masked, about so many `points` at a time.
fn solve_slab<W: Word>(
    stages: &Stages,
    driver: &mut Driver,
    mut slab: Slab<W>,
    points: usize,
    residuals: &Mutex<Vec<W>>,
) -> Result<()> {
    let Stages { fit, curves, options, .. } = *stages;
    let mut rows: Vec<usize> = slab.rows.clone().collect();
    if let Some(mask) = &fit.mask {
        let mask = Strided::new(mask.view(), &curves.batch, curves.batch.len(), Ty::Float).expect("it was bound");
        let mut wanted = vec![0.0; rows.len()];
        mask.read::<f64>(slab.rows.start, &mut wanted);
        rows.retain(|row| wanted[row - slab.rows.start].abs() > 0.0);
    }
    options.progress.advance(slab.rows.len() - rows.len());

    for (length, alike) in curves.by_length(&mut rows) {
        // Each piece of a long curve has sums of its own.
        let words = length * if length > long::LEAST_POINTS { 1 + curves.design.unknowns.len().pow(2) / 16 } else { 1 };
        for rows in alike.chunks((points / words).max(1)) {
            let outcomes = stages.solve::<W>(driver, rows)?;
            slab.record(rows, &outcomes);
            if fit.residuals {
                subtract(stages, rows, outcomes.column("state.x"), residuals)?;
            }
            options.progress.advance(rows.len());
        }
    }
    Ok(())
}

/// Sets the residuals of some curves, from their fitted vectors.
fn subtract<W: Word>(stages: &Stages, rows: &[usize], vectors: &[W], residuals: &Mutex<Vec<W>>) -> Result<()> {
    let (curves, vectors) = (stages.curves, vectors.chunks(stages.curves.design.unknowns.len()));
    let pieces =
        rows.iter().zip(vectors).flat_map(|(&curve, vector)| long::cut(curves, curve).map(move |it| (it, vector)));
    // Each point gets a copy of what its curve has.
    let own =
        curves.columns.iter().filter(|it| !it.shared).map(|it| it.per_point.unwrap_or(Source::<f64>::width(&it.rows)));
    let words = (curves.design.unknowns.len() + own.sum::<usize>())
        * long::cut(curves, rows[0]).next().map_or(1, |it| it.points.len());
    for pieces in pieces.collect::<Vec<_>>().chunks((RESIDUAL_WORDS / words).max(1)) {
        let mut differences = super::residuals::of(stages, pieces)?.into_iter();
        let mut residuals = residuals.lock().expect(SOUND);
        for (piece, _) in pieces {
            let part = &mut residuals[curves.points(piece.curve).start..][piece.points.clone()];
            part.iter_mut().zip(&mut differences).for_each(|(to, it)| *to = W::from_f64(it));
        }
    }
    Ok(())
}
