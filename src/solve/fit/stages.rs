//! The stages that a curve goes through: a search in `f32`, a check or a solve in `f64`, and for the few whose normal
//! equations are too badly conditioned, a solve by rotations.

use super::curves::Curves;
use super::program::{Design, Entry, Solver, Weighting};
use super::starts::Starts;
use super::{Fit, Loss, long};
use crate::ir::{Precision, Word};
use crate::kernel::effort::OPEN_TRIPS;
use crate::solve::driver::{Driver, fresh_state, having, status};
use crate::solve::sheet::Sheet;
use crate::{Kernel, Options, Result, Status};

/// Default tolerances, in standard errors.
const TOLERANCE_F32: f64 = 1e-3;
const TOLERANCE_F64: f64 = 1e-6;
/// A search in `f32` stands if a pass in `f64` finds it this close.
const CERTIFIED: f64 = 2e-3;
/// One that is not goes on to this.
const RESUMED: f64 = 1e-4;
const SEARCH_ITERATIONS: f64 = 50.0;
/// A GPU keeps a curve of up to this many points in registers, and so reads it once and not in every pass.
const UNROLLED_POINTS: usize = 64;

pub struct Stages<'s> {
    pub kernel: &'s Kernel,
    pub fit: &'s Fit<'s>,
    pub curves: &'s Curves<'s>,
    pub options: &'s Options,
    starts: Starts<'s>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Search,
    /// From the result of a search, which most curves need only one pass to confirm.
    Certify,
    Solve,
    Rotate,
}

fn is_minimum(status: Status) -> bool {
    matches!(status, Status::Converged | Status::Undetermined)
}

impl<'s> Stages<'s> {
    pub fn new(kernel: &'s Kernel, fit: &'s Fit, curves: &'s Curves, options: &'s Options) -> Result<Self> {
        Ok(Self { kernel, fit, curves, options, starts: Starts::new(kernel, fit, curves)? })
    }

    /// Fits curves of about the same length, and gives the members of each one's `Outcome`. `W` is `f32` only if that
    /// precision was asked for.
    pub fn solve<W: Word>(&self, driver: &mut Driver, rows: &[usize]) -> Result<Sheet<W>> {
        let given = self.starts.read(rows, self.options)?;
        let mut best = self.from::<W>(driver, rows, &given)?;
        for restart in 0..self.fit.restarts {
            let tried = self.from::<W>(driver, rows, &self.starts.around(&given, restart))?;
            let costs = [&best, &tried].map(|sheet| sheet.column("cost"));
            let (better, _) = having(&tried, rows, |at, new| {
                let (old, before, after) =
                    (status(best.column("state.status")[at]), costs[0][at].into(), costs[1][at].into());
                // Costs this close are one minimum, of which the first is kept unless only the second is known to be one.
                let margin = if is_minimum(new) && !is_minimum(old) { 1e-6 } else { -1e-6 };
                after < before * (1.0 + margin) || (f64::is_nan(before) && f64::is_finite(after))
            });
            best.put(&better, &tried.pick(&better, "", ""));
        }
        Ok(best)
    }

    fn from<W: Word>(&self, driver: &mut Driver, rows: &[usize], starts: &[f64]) -> Result<Sheet<W>> {
        let width = self.curves.design.unknowns.len();
        let starts_at =
            |picked: &[usize]| picked.iter().flat_map(|at| &starts[at * width..][..width]).copied().collect::<Vec<_>>();
        match self.options.precision {
            Some(Precision::F64) => self.in_f64(driver, Stage::Solve, rows, starts, &[]),
            Some(Precision::F32) => {
                let mut results = self.stage::<W>(driver, Stage::Solve, rows, starts, &[])?;
                // Numbers or squares that f32 cannot hold are no reason to give up.
                let weighted = self.curves.design.weighting != Weighting::None;
                let lost = |_, status| status == Status::NotFinite || (weighted && status == Status::TooFewPoints);
                let (picked, rows) = having(&results, rows, lost);
                if !rows.is_empty() {
                    results.put(&picked, &self.in_f64::<f64>(driver, Stage::Solve, &rows, &starts_at(&picked), &[])?);
                }
                Ok(results)
            }
            None => {
                let found = self.stage::<f32>(driver, Stage::Search, rows, starts, &[])?;
                let (mut starts, mut iterations) = (starts.to_vec(), vec![0.0; rows.len()]);
                let (x, taken) = (found.column("state.x"), found.column("state.iterations"));
                for at in having(&found, rows, |_, status| status == Status::Converged).0 {
                    (at * width..(at + 1) * width).for_each(|element| starts[element] = x[element].into());
                    iterations[at] = taken[at].into();
                }
                self.in_f64(driver, Stage::Certify, rows, &starts, &iterations)
            }
        }
    }

    /// `W` is `f64`.
    fn in_f64<W: Word>(
        &self,
        driver: &mut Driver,
        stage: Stage,
        rows: &[usize],
        starts: &[f64],
        iterations: &[f64],
    ) -> Result<Sheet<W>> {
        let mut results = self.stage::<W>(driver, stage, rows, starts, iterations)?;
        let fragile = results.column("fragile");
        let doubtful =
            |at: usize, status| (is_minimum(status) || status == Status::Stalled) && fragile[at].into() == 1.0;
        let (picked, rows) = having(&results, rows, doubtful);
        if !rows.is_empty() {
            let reached = results.pick(&picked, "state.", "");
            let [starts, iterations] =
                ["x", "iterations"].map(|name| reached.column(name).iter().map(|&it| it.into()).collect::<Vec<f64>>());
            results.put(&picked, &self.stage::<W>(driver, Stage::Rotate, &rows, &starts, &iterations)?);
        }
        Ok(results)
    }

    fn stage<W: Word>(
        &self,
        driver: &mut Driver,
        stage: Stage,
        rows: &[usize],
        starts: &[f64],
        iterations: &[f64],
    ) -> Result<Sheet<W>> {
        let (fit, curves) = (self.fit, self.curves);
        let measured = if curves.is_ragged() { rows } else { &rows[..1] };
        let points = measured.iter().map(|&curve| curves.points(curve).len()).max().unwrap_or(0);
        let is_short = W::PRECISION == Precision::F32 && points <= UNROLLED_POINTS && !curves.is_ragged();
        let unrolled =
            (is_short && driver.on_gpu(W::PRECISION)).then(|| Design { points: Some(points), ..curves.design.clone() });
        let design = unrolled.as_ref().unwrap_or(&curves.design);
        let solver = Solver::of(self.kernel, design, &self.options.clone().precision(W::PRECISION))?;
        let in_pieces = points > long::LEAST_POINTS_IN_PIECES && !driver.on_gpu(W::PRECISION);
        let entry = match stage {
            Stage::Rotate => Entry::Rotated,
            _ if points > long::LEAST_POINTS || (in_pieces && curves.count() == 1) => Entry::BeginLong,
            _ if in_pieces => Entry::InPieces,
            _ => Entry::Fit,
        };
        let job = solver.job(entry)?;

        let near: Vec<f64> = iterations.iter().map(|taken| 2.0 * taken.min(1.0)).collect();
        let state = fresh_state(
            job,
            rows.len(),
            &[("state.x", starts), ("state.iterations", iterations), ("state.near", &near)],
        );

        let most = f64::from(fit.max_iterations.min(1 << 24));
        let tolerance = match (stage, W::PRECISION) {
            (Stage::Search, _) => fit.tolerance.map_or(TOLERANCE_F32, |it| it.max(1e-4)),
            (Stage::Certify, _) => fit.tolerance.unwrap_or(RESUMED),
            (_, Precision::F32) => fit.tolerance.unwrap_or(TOLERANCE_F32),
            (_, Precision::F64) => fit.tolerance.unwrap_or(TOLERANCE_F64),
        };
        let settings = [
            ("max_iterations", if stage == Stage::Search { most.min(SEARCH_ITERATIONS) } else { most }),
            ("tolerance", tolerance),
            ("start_tolerance", if stage == Stage::Certify { fit.tolerance.unwrap_or(CERTIFIED) } else { 0.0 }),
            ("searching", (stage == Stage::Search).into()),
            ("absolute_sigma", fit.absolute_sigma.into()),
            ("loss_scale", if let Loss::Huber(scale) | Loss::Cauchy(scale) = fit.loss { scale } else { 1.0 }),
        ];
        if matches!(entry, Entry::BeginLong) {
            return long::solve(driver, &solver, curves, rows, state, &settings);
        }

        // A job's count of operations guesses at its passes, and at 256 points unless they are compiled in.
        let count = curves.design.unknowns.len() as f64;
        let trips = (points as f64 + 4.0 * count + 20.0) * if count > 8.0 { count * count } else { 1.0 };
        let pass = job.operations / OPEN_TRIPS * design.points.map_or((points as f64 / 256.0).max(0.1), |_| 1.0);
        let longest = driver.longest_round(W::PRECISION, pass, trips);
        // A round starts with a pass of its own, and on a GPU with an upload. But lanes idle until the slowest is done.
        let budget = |round: u32, _| match (stage, round.min(20) as i32, longest) {
            (Stage::Certify, 0, _) => 0.0,
            (_, round, Some(longest)) => (8.0 * 2_f64.powi(round)).min(longest),
            (_, _, None) if rows.len() == 1 => 256.0,
            (_, round, None) => (4.0 * 1.5_f64.powi(round)).clamp(6.0, 256.0),
        };
        driver.rounds(job, curves, rows, state, &settings, budget)
    }
}
