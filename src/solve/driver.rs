//! Running a solver's program over a set of problems until all have ended.
//!
//! The program takes the problems' own inputs first, which its linker declared. After them come settings, by name, and
//! a struct `state` with the floats `status` and `iterations`. Its result has the next `state` as a member.

use std::time::Instant;

use super::sheet::Sheet;
use crate::Array;
use crate::ir::{Precision, Progress, Scalar, Source, Word};
use crate::kernel::effort::is_open_ended;
use crate::kernel::job::Job;
use crate::kernel::placement::{Backend, Placement, cpu_has_fma};
use crate::kernel::rows::{Dense, Feed};
use crate::kernel::run::fault_messages;
use crate::kernel::{Kernel, Options, Result, Results, Status};

/// The `state.status` of a problem that goes on.
pub const RUNNING: f64 = 0.0;

/// The operations that one GPU thread may run in a round.
const ROUND_OPERATIONS: f64 = 1e7;
/// The trips of its passes, where a driver caps them. Reading and writing the state takes more.
const ROUND_TRIPS: f64 = 3e4;
/// How long a round should take where operations cannot be counted.
const ROUND_SECONDS: f64 = 0.1;
/// The problems for each CPU thread that it runs as quickly as a GPU runs any number.
const STRAGGLERS: usize = 64;

/// The inputs of a batch of problems, in either precision.
pub trait Problems {
    /// Calls `run` with the inputs of some of the problems.
    fn feeding<W: Word, T>(&self, rows: &[usize], run: impl FnOnce(&Feed<W>) -> T) -> T;
}

/// The positions that faulted, and how.
type Faults = Vec<(usize, Status)>;

/// The named arrays of a whole batch, and its statuses.
pub type Solved = (Vec<(String, Array<'static>)>, ndarray::ArrayD<Status>);

/// Where a batch is being solved, and what has happened to it.
pub struct Driver {
    placement: Placement,
    progress: Progress,
    /// Whether the data decides how long the kernel takes.
    open_ended: bool,
    /// Whether the current round is the CPU's, whatever the placement.
    relieved: bool,
    /// The problems that a GPU handed over, perhaps more than once each.
    handed_over: Vec<usize>,
    /// The problems whose kernel faulted, and their status words.
    faults: Vec<(usize, u32)>,
}

pub struct Appetite {
    /// Of state, in all the slabs that are being solved at once.
    pub words: usize,
    /// The most that may take slabs.
    pub threads: usize,
    /// The problems that a slab should have.
    pub rows: usize,
}

/// The status in a `state.status`.
pub fn status<W: Word>(word: W) -> Status {
    Status::ALL[word.into() as usize]
}

/// The rows of a sheet whose status passes a test, and the problems that they are.
pub fn having<W: Word>(
    sheet: &Sheet<W>,
    rows: &[usize],
    test: impl Fn(usize, Status) -> bool,
) -> (Vec<usize>, Vec<usize>) {
    let statuses = sheet.column("state.status");
    (0..rows.len()).filter(|&at| test(at, status(statuses[at]))).map(|at| (at, rows[at])).unzip()
}

/// The state of problems that have not begun, for a job. `values` fills some of its columns.
pub fn fresh_state<W: Word>(job: &Job, rows: usize, values: &[(&str, &[f64])]) -> Sheet<W> {
    let mut state = Sheet::zeros(job.program.inputs.iter().filter(|it| it.name.starts_with("state.")), "", rows);
    for (name, values) in values {
        state.column_mut(name).iter_mut().zip(*values).for_each(|(word, &value)| *word = W::from_f64(value));
    }
    state
}

impl Driver {
    pub fn new(placement: Placement, kernel: &Job, options: &Options) -> Self {
        let open_ended = is_open_ended(&kernel.program);
        Self {
            placement,
            progress: options.progress.quiet(),
            open_ended,
            relieved: false,
            handed_over: Vec::new(),
            faults: Vec::new(),
        }
    }

    /// One for a part of the batch, on another thread.
    pub fn fork(&self) -> Self {
        let placement = Placement { messages: Vec::new(), ..self.placement.clone() };
        Self { placement, progress: self.progress.quiet(), handed_over: Vec::new(), faults: Vec::new(), ..*self }
    }

    /// Takes over what happened to a fork.
    pub fn join(&mut self, fork: Self) {
        self.handed_over.extend(fork.handed_over);
        self.faults.extend(fork.faults);
        // The first to find that the device has failed speaks for all.
        if self.placement.messages.is_empty() {
            self.placement = fork.placement;
        }
    }

    /// How slabs keep the device busy. A real GPU runs the rounds of all slabs in turn, each for as long as its slowest
    /// problem takes, and so wants slabs of `gpu_rows` or more.
    pub fn appetite(&self, gpu_rows: usize) -> Appetite {
        let (words, threads, rows) = match &self.placement.backend {
            Backend::Gpu(gpu) if gpu.info().software => (4 << 20, 1, 1),
            Backend::Gpu(_) => (8 << 20, 16, gpu_rows.clamp(4 << 10, 64 << 10)),
            _ => (4 << 20, usize::MAX, 2 << 10),
        };
        Appetite { words, threads: threads.min(rayon::current_num_threads()), rows }
    }

    /// Whether a precision runs on a GPU. An adapter with no `f64` leaves that to the CPU.
    pub fn on_gpu(&self, precision: Precision) -> bool {
        matches!(&self.placement.backend, Backend::Gpu(gpu) if precision == Precision::F32 || gpu.info().f64)
    }

    /// Whether problems go to a real GPU, and their time there can be foreseen.
    pub fn on_steady_hardware(&self) -> bool {
        matches!(&self.placement.backend, Backend::Gpu(gpu) if !gpu.info().software) && !self.open_ended
    }

    /// Whether so few problems are left that the CPU would finish them sooner, and with the very same bits.
    fn are_stragglers(&self, precision: Precision, count: usize) -> bool {
        matches!(&self.placement.backend, Backend::Gpu(gpu) if gpu.exact_f64 && cpu_has_fma())
            && precision == Precision::F64
            && count <= STRAGGLERS * rayon::current_num_threads()
    }

    /// The most passes for a round on a GPU, by the operations and the loops' trips in one. `None` on the CPU.
    pub fn longest_round(&self, precision: Precision, operations: f64, trips: f64) -> Option<f64> {
        let is_capped = matches!(&self.placement.backend, Backend::Gpu(gpu) if gpu.cuts_loops());
        let by_trips = if is_capped { ROUND_TRIPS / trips } else { f64::INFINITY };
        self.on_gpu(precision).then(|| (ROUND_OPERATIONS / operations).min(by_trips).max(1.0))
    }

    /// Runs a job once, an evaluation for each of `rows`, which number the problems in messages. Its inputs after those
    /// of `feed` are columns of `sheets` or `settings`. Gives its result's members.
    pub fn once<W: Word>(
        &mut self,
        job: &Job,
        rows: &[usize],
        feed: &Feed<W>,
        sheets: &[&Sheet<W>],
        settings: &[(&str, f64)],
    ) -> Result<(Sheet<W>, Faults)> {
        let ports = &job.program.inputs[feed.sources.len()..];
        let setting = |port: &crate::Port| {
            let value = settings.iter().find(|it| it.0 == port.name).map(|it| it.1);
            let value = value.or((!port.shared).then_some(0.0)).expect("each of the solver's settings is given");
            Dense { words: [W::encode(Scalar::of(port.ty, value))], width: 1 }
        };
        let settings: Vec<_> = ports.iter().map(setting).collect();
        let named = ports.iter().zip(&settings).map(|(port, setting)| match port.shared {
            true => (setting as &dyn Source<W>, true),
            false => {
                (sheets.iter().find_map(|it| it.source(&port.name)).expect("the solver's state is given") as _, false)
            }
        });
        let feed = Feed::new(feed.sources.iter().copied().zip(feed.shared.iter().copied()).chain(named));

        let (mut results, mut words) = (Sheet::zeros(job.outputs(), "value.", rows.len()), vec![0; rows.len()]);
        let lacks = matches!(self.placement.backend, Backend::Gpu(_)) && !self.on_gpu(W::PRECISION);
        let placement = if lacks || self.relieved { &mut Placement::cpu() } else { &mut self.placement };
        let handed_over = job.run(placement, &feed, results.sink(), &mut words, &self.progress)?;
        self.handed_over.extend(handed_over.into_iter().map(|at| rows[at]));
        let faults: Vec<_> =
            (0..rows.len()).map(|at| (at, Status::of_word(words[at]))).filter(|it| it.1.is_fault()).collect();
        self.faults.extend(faults.iter().map(|&(at, _)| (rows[at], words[at])));
        Ok((results, faults))
    }

    /// Runs one round from `state`. A problem whose kernel faults ends with that status.
    pub fn round<W: Word>(
        &mut self,
        job: &Job,
        problems: &impl Problems,
        rows: &[usize],
        state: &Sheet<W>,
        settings: &[(&str, f64)],
    ) -> Result<Sheet<W>> {
        let (mut results, faults) = problems.feeding(rows, |feed| self.once(job, rows, feed, &[state], settings))?;
        let statuses = results.column_mut("state.status");
        faults.into_iter().for_each(|(at, fault)| statuses[at] = W::from_f64(f64::from(fault as u8)));
        Ok(results)
    }

    /// Runs rounds from `state` until each of `rows` has ended, and gives each one's last results. `budget` gives the
    /// setting of that name, the iterations, from the round's number and how many problems have ended.
    pub fn rounds<W: Word>(
        &mut self,
        job: &Job,
        problems: &impl Problems,
        rows: &[usize],
        mut state: Sheet<W>,
        settings: &[(&str, f64)],
        budget: impl Fn(u32, usize) -> f64,
    ) -> Result<Sheet<W>> {
        let mut all = Sheet::default();
        let mut running: Vec<usize> = (0..rows.len()).collect();
        // Results do not depend on where rounds end, so a clock may end them.
        let mut paced = if self.open_ended && self.on_gpu(W::PRECISION) { 1.0 } else { f64::INFINITY };
        for round in 0.. {
            let (passes, began) = (budget(round, rows.len() - running.len()).min(paced), Instant::now());
            let settings = [settings, &[("budget", passes)]].concat();
            let rows: Vec<usize> = running.iter().map(|&at| rows[at]).collect();
            self.relieved = round > 0 && self.are_stragglers(W::PRECISION, rows.len());
            let outcome = self.round(job, problems, &rows, &state, &settings);
            self.relieved = false;
            let results = outcome?;
            if paced.is_finite() {
                paced = (passes * (ROUND_SECONDS / began.elapsed().as_secs_f64()).min(4.0)).max(1.0);
            }
            let statuses = results.column("state.status");
            let (going, ended): (Vec<usize>, Vec<usize>) =
                (0..rows.len()).partition(|&at| statuses[at].into() == RUNNING);
            state = results.pick(&going, "state.", "state.");
            if round == 0 {
                all = results
            } else {
                all.put(&ended.iter().map(|&at| running[at]).collect::<Vec<_>>(), &results.pick(&ended, "", ""))
            }
            running = going.into_iter().map(|at| running[at]).collect();
            if running.is_empty() {
                break;
            }
        }
        Ok(all)
    }

    /// The results of the whole batch.
    pub fn finish(mut self, kernel: &Kernel, options: &Options, (arrays, status): Solved) -> Results {
        self.handed_over.sort_unstable();
        self.handed_over.dedup();
        // A fault in a search that was then done again is not the problem's.
        self.faults.retain(|&(row, word)| status.as_slice().is_some_and(|all| all[row] == Status::of_word(word)));
        self.faults.sort_unstable();
        self.faults.dedup_by_key(|fault| fault.0);
        let faults = fault_messages(&kernel.definition().text, options.max_steps, self.faults.into_iter());
        self.placement.results(arrays, status, self.handed_over.len(), faults)
    }
}
