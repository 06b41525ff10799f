//! Taking a batch of fits a slab at a time, and gathering their results.

use ndarray::ArrayD;

use super::Fit;
use super::curves::Curves;
use super::long;
use super::stages::Stages;
use crate::ir::{Ty, Word};
use crate::kernel::rows::Strided;
use crate::kernel::run::{shaped, zeros};
use crate::solve::driver::{Driver, status};
use crate::solve::sheet::{SLAB_WORDS, Sheet, scatter};
use crate::{Array, Element, Result, Status};

/// The most points in a slab.
const SLAB_POINTS: usize = 32 << 20;

pub struct Report<'s, W> {
    fit: &'s Fit<'s>,
    curves: &'s Curves<'s>,
    /// For each parameter.
    params: Vec<Vec<W>>,
    stderr: Vec<Vec<W>>,
    at_bound: Vec<Vec<bool>>,
    cost: Vec<W>,
    dof: Vec<i32>,
    iterations: Vec<u32>,
    covariance: Vec<W>,
    residuals: Vec<W>,
    status: Vec<Status>,
}

fn nans<W: Word>(rows: usize, width: usize, masked: bool) -> Result<Vec<W>> {
    let mut words = zeros(rows, width)?;
    if masked {
        words.fill(W::from_f64(f64::NAN));
    }
    Ok(words)
}

impl<'s, W: Word + Element> Report<'s, W> {
    pub fn new(fit: &'s Fit, curves: &'s Curves) -> Result<Self> {
        let (count, masked, unknowns) = (curves.count(), fit.mask.is_some(), &curves.design.unknowns);
        let each = || unknowns.ports().map(|(_, port)| nans(count, port.width(), masked)).collect::<Result<_>>();
        Ok(Self {
            fit,
            curves,
            params: each()?,
            stderr: each()?,
            at_bound: unknowns.ports().map(|(_, port)| zeros(count, port.width())).collect::<Result<_>>()?,
            cost: nans(count, 1, masked)?,
            dof: zeros(count, 1)?,
            iterations: zeros(count, 1)?,
            covariance: nans(count, if fit.covariance { unknowns.len().pow(2) } else { 0 }, masked)?,
            residuals: nans(curves.total_points(), fit.residuals.into(), masked)?,
            status: vec![Status::Masked; count],
        })
    }

    /// Fits every curve, and gives the results' arrays and statuses.
    #[expect(clippy::type_complexity)]
    pub fn solve(
        mut self,
        stages: &Stages,
        driver: &mut Driver,
    ) -> Result<(Vec<(String, Array<'static>)>, ArrayD<Status>)> {
        let (curves, batch) = (self.curves, &self.curves.batch);
        let mask = self.fit.mask.as_ref().and_then(|mask| Strided::new(mask.view(), batch, batch.len(), Ty::Float));
        let unknowns = curves.design.unknowns.len();
        let state = 16 + 6 * unknowns + if self.fit.covariance { unknowns * unknowns } else { 0 };
        let most = SLAB_WORDS / state;

        for first in (0..curves.count()).step_by(most) {
            let mut wanted = vec![1.0; most.min(curves.count() - first)];
            mask.iter().for_each(|mask| mask.read::<f64>(first, &mut wanted));
            let mut rows: Vec<usize> =
                (first..).zip(&wanted).filter(|(_, wanted)| wanted.abs() > 0.0).map(|it| it.0).collect();
            stages.options.progress.advance(wanted.len() - rows.len());

            // Curves that run together are padded to the longest, so those of like length go together.
            let class = |&curve: &usize| curves.points(curve).len().next_power_of_two();
            rows.sort_by_key(class);
            for alike in rows.chunk_by(|a, b| class(a) == class(b)) {
                // Each piece of a long curve has sums of its own.
                let points = class(&alike[0])
                    * if class(&alike[0]) > long::LEAST_POINTS { 1 + unknowns * unknowns / 16 } else { 1 };
                for slab in alike.chunks((SLAB_POINTS / points).max(1)) {
                    let outcomes = stages.solve::<W>(driver, slab)?;
                    self.record(slab, &outcomes);
                    if self.fit.residuals {
                        self.subtract(stages, slab, outcomes.column("state.x"))?;
                    }
                    stages.options.progress.advance(slab.len());
                }
            }
        }
        Ok(self.into_arrays())
    }

    fn record(&mut self, rows: &[usize], outcomes: &Sheet<W>) {
        for (at, (offset, port)) in self.curves.design.unknowns.ports().enumerate() {
            let part = (offset, port.width());
            scatter(&mut self.params[at], rows, outcomes.column("state.x"), part, |it| it);
            scatter(&mut self.stderr[at], rows, outcomes.column("stderr"), part, |it| it);
            scatter(&mut self.at_bound[at], rows, outcomes.column("at_bound"), part, |it| it.into() == 1.0);
        }
        scatter(&mut self.cost, rows, outcomes.column("cost"), (0, 1), |it| it);
        scatter(&mut self.dof, rows, outcomes.column("dof"), (0, 1), |it| it.into() as i32);
        scatter(&mut self.iterations, rows, outcomes.column("state.iterations"), (0, 1), |it| it.into() as u32);
        scatter(&mut self.status, rows, outcomes.column("state.status"), (0, 1), status);
        if self.fit.covariance {
            scatter(
                &mut self.covariance,
                rows,
                outcomes.column("covariance"),
                (0, self.curves.design.unknowns.len().pow(2)),
                |it| it,
            );
        }
    }

    /// Sets the residuals of some curves, from their fitted vectors.
    fn subtract(&mut self, stages: &Stages, rows: &[usize], vectors: &[W]) -> Result<()> {
        let width = self.curves.design.unknowns.len();
        let pieces = rows
            .iter()
            .zip(vectors.chunks(width))
            .flat_map(|(&curve, vector)| long::cut(self.curves, curve).map(move |it| (it, vector)));
        for pieces in pieces.collect::<Vec<_>>().chunks(1024) {
            let differences = super::residuals::of(stages, pieces)?;
            let mut differences = differences.into_iter();
            for (piece, _) in pieces {
                let first = self.curves.points(piece.curve).start;
                self.residuals[first..][piece.points.clone()]
                    .iter_mut()
                    .zip(&mut differences)
                    .for_each(|(to, it)| *to = W::from_f64(it));
            }
        }
        Ok(())
    }

    fn into_arrays(self) -> (Vec<(String, Array<'static>)>, ArrayD<Status>) {
        let (batch, unknowns) = (&self.curves.batch[..], &self.curves.design.unknowns);
        let mut arrays = unknowns.arrays("params", batch, self.params);
        arrays.extend(unknowns.arrays("stderr", batch, self.stderr));
        arrays.extend(unknowns.arrays("at_bound", batch, self.at_bound));
        arrays.push(("cost".into(), shaped(&[batch], self.cost).into()));
        arrays.push(("dof".into(), shaped(&[batch], self.dof).into()));
        arrays.push(("iterations".into(), shaped(&[batch], self.iterations).into()));
        if self.fit.covariance {
            arrays.push(("covariance".into(), shaped(&[batch, &[unknowns.len(); 2]], self.covariance).into()));
        }
        if self.fit.residuals {
            let batch = if self.curves.is_ragged() { &[] } else { batch };
            arrays.push(("residuals".into(), shaped(&[batch, &self.curves.point_shape], self.residuals).into()));
        }
        (arrays, shaped(&[batch], self.status))
    }
}
