//! The stages that a search goes through: most of the way in `f32`, and the rest in `f64`.

use std::cell::Cell;
use std::sync::Arc;

use super::problems::Objectives;
use super::{Method, Minimize, program};
use crate::ir::{Precision, Word};
use crate::kernel::effort::{OPEN_TRIPS, trips};
use crate::kernel::job::Job;
use crate::solve::driver::{Driver, RUNNING, fresh_state, having};
use crate::solve::sheet::Sheet;
use crate::{Kernel, Options, Result, Status};

const TOLERANCE_F32: f64 = 1e-4;
const TOLERANCE_F64: f64 = 1e-6;
const LEARNING_RATE: f64 = 0.05;
/// The passes in a round. A GPU's rounds are longer, since the state crosses the bus between them.
const CPU_ROUND: f64 = 32.0;
const GPU_ROUND: f64 = 256.0;
/// The passes in which most searches end.
const USUAL_PASSES: f64 = 500.0;

pub struct Stages<'s> {
    pub kernel: &'s Kernel,
    pub minimize: &'s Minimize<'s>,
    pub problems: &'s Objectives<'s>,
    pub options: &'s Options,
    /// Whether the host holds only the gist of each state, which costs a real GPU more to move than a search does.
    pub brief: bool,
}

impl Stages<'_> {
    pub fn tolerance(&self, precision: Precision) -> f64 {
        self.minimize.tolerance.unwrap_or(if precision == Precision::F32 { TOLERANCE_F32 } else { TOLERANCE_F64 })
    }

    fn job(&self, precision: Precision, brief: bool) -> Result<Arc<Job>> {
        let options = self.options.clone().precision(precision);
        program::job(self.kernel, &self.problems.unknowns, self.minimize.method, brief, &options)
    }

    /// Whether searches should be [`Self::brief`].
    pub fn can_be_brief(&self, driver: &Driver) -> Result<bool> {
        // Adam cannot go on in f64 without its memory: it would jump away by its first rate.
        if !driver.on_steady_hardware() || (self.minimize.method == Method::Adam && self.options.precision.is_none()) {
            return Ok(false);
        }
        let job = self.job(self.options.precision.unwrap_or(Precision::F32), true)?;
        Ok(brief_round(driver, &job).is_some_and(|passes| passes >= USUAL_PASSES))
    }

    /// The words that the host holds of one search's state.
    pub fn state_words(&self) -> Result<usize> {
        let precision = self.options.precision.unwrap_or(Precision::F32);
        Ok(words(&*self.job(precision, self.brief)?))
    }

    /// Runs the searches `rows` from their `starts`, and gives each one's last state. `W` is `f32` only if that precision
    /// was asked for.
    pub fn solve<W: Word>(&self, driver: &mut Driver, rows: &[usize], starts: &[f64]) -> Result<Sheet<W>> {
        let shown = Cell::new(0);
        let show = |done: usize| self.options.progress.advance(done - shown.replace(done));
        let width = self.problems.unknowns.len();
        let results = if self.options.precision.is_some() {
            self.stage::<W>(driver, rows, starts, false, |_| (), show)?
        } else {
            let found = self.stage::<f32>(driver, rows, starts, true, |_| (), |done| show(done / 2))?;
            let carry_on = |state: &mut Sheet<W>| carry_over(&found, rows, starts, state);
            let mut results =
                self.stage(driver, rows, starts, false, carry_on, |done| show((rows.len() + done) / 2))?;
            // Rounding may have led the first stage astray.
            let moved = found.column("state.iterations");
            let (picked, rows) = having(&results, rows, |at, status| {
                matches!(status, Status::Stalled | Status::NotFinite) && moved[at] > 0.0
            });
            if !rows.is_empty() {
                let starts: Vec<f64> = picked.iter().flat_map(|at| &starts[at * width..][..width]).copied().collect();
                results.put(&picked, &self.stage::<W>(driver, &rows, &starts, false, |_| (), |_| ())?);
            }
            results
        };
        show(rows.len());
        Ok(results)
    }

    fn stage<W: Word>(
        &self,
        driver: &mut Driver,
        rows: &[usize],
        starts: &[f64],
        searching: bool,
        prepare: impl FnOnce(&mut Sheet<W>),
        ended: impl Fn(usize),
    ) -> Result<Sheet<W>> {
        let Self { minimize, problems, brief, .. } = *self;
        let job = self.job(W::PRECISION, brief)?;
        let mut state = fresh_state(&job, rows.len(), &[("state.x", starts)]);
        prepare(&mut state);
        let most = f64::from(minimize.max_iterations.min(1 << 24));
        let tolerance = self.tolerance(W::PRECISION);
        let settings = [
            ("max_iterations", if searching { (most / 2.0).floor() } else { most }),
            ("tolerance", if searching { tolerance.max(TOLERANCE_F32) } else { tolerance }),
            ("searching", searching.into()),
            ("learning_rate", minimize.learning_rate.unwrap_or(LEARNING_RATE)),
        ];
        let passes = longest_round(driver, &job, 1.0).map_or(CPU_ROUND, |it| it.min(GPU_ROUND));
        let budget = |before: usize| {
            let ended = &ended;
            move |_, done: usize| {
                ended(before + done);
                passes
            }
        };
        if !brief {
            return driver.rounds(&job, problems, rows, state, &settings, budget(0));
        }

        // Each search first tries to end in one round, and starts again with a whole state if it cannot.
        let mut results = match brief_round(driver, &job) {
            Some(passes) => {
                driver.round(&job, problems, rows, &state, &[&settings[..], &[("budget", passes)]].concat())?
            }
            None => state.clone(),
        };
        let statuses = results.column("state.status");
        let left: Vec<usize> = (0..rows.len()).filter(|&at| statuses[at].into() == RUNNING).collect();
        if left.is_empty() {
            return Ok(results);
        }
        let (job, mut done) = (self.job(W::PRECISION, false)?, rows.len() - left.len());
        let appetite = driver.appetite(0);
        for picked in left.chunks((appetite.words / appetite.threads / words(&job)).max(1)) {
            let (mut whole, all) = (fresh_state::<W>(&job, picked.len(), &[]), Vec::from_iter(0..picked.len()));
            whole.put(&all, &state.pick(picked, "", ""));
            let rows: Vec<usize> = picked.iter().map(|&at| rows[at]).collect();
            results.put(picked, &driver.rounds(&job, problems, &rows, whole, &settings, budget(done))?);
            done += picked.len();
        }
        Ok(results)
    }
}

/// The passes that fit so many times the operations of a GPU's round. `None` on the CPU.
fn longest_round(driver: &Driver, job: &Job, times: f64) -> Option<f64> {
    let [operations, trips] = [job.operations / times, trips(&job.program)].map(|it| it / OPEN_TRIPS);
    driver.longest_round(job.program.precision, operations, trips)
}

/// It cannot be resumed, and so is made longer in the precision that every GPU is quick in.
fn brief_round(driver: &Driver, job: &Job) -> Option<f64> {
    longest_round(driver, job, if job.program.precision == Precision::F32 { 4.0 } else { 1.0 })
}

fn words(job: &Job) -> usize {
    job.outputs().iter().map(|port| port.width()).sum()
}

/// Sets `state`, which is fresh, to go on from where searches in `f32` ended.
fn carry_over<W: Word>(found: &Sheet<f32>, rows: &[usize], starts: &[f64], state: &mut Sheet<W>) {
    let sound = having(found, rows, |_, status| matches!(status, Status::Converged | Status::MaxIterations)).0;
    state.put(&sound, &found.pick(&sound, "state.memory.", "state.memory."));
    let begun = having(found, rows, |_, status| status != Status::NotFinite && !status.is_fault()).0;
    for name in ["state.x", "state.steepest", "state.iterations", "state.evaluations"] {
        state.put(&begun, &found.pick(&begun, name, name));
    }
    // An unknown that did not move keeps the digits that f32 dropped.
    for (x, &start) in state.column_mut("state.x").iter_mut().zip(starts) {
        if (*x).into() == f64::from(start as f32) {
            *x = W::from_f64(start);
        }
    }
}
