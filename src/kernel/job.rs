//! Running one program over a batch until every evaluation has its final answer.
//!
//! All evaluations run in the program's quick form. Those that it marks run again in the careful form, and those that a
//! GPU could not finish run again on the CPU. Each form is compiled when it is first needed.

use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::compile::{self, Form, Functions, deep};
use super::effort;
use super::error::{Error, Result};
use super::options::Math;
use super::placement::{Backend, Placement, Savings};
use super::rows::Feed;
use crate::cpu::{self, Lanes};
use crate::gpu::Pipeline;
use crate::ir::{Batch, Narrow, Port, Program, Progress, Sink, Source, Ty, UNFINISHED, Word};
use crate::opt::{self, Code};

/// Makes each value once, without holding up those who want another. It forgets everything when it grows large.
pub struct Cache<K, V>(Mutex<FxHashMap<K, Arc<Slot<V>>>>);

type Slot<V> = OnceLock<Result<Arc<V>>>;

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Cache<K, V> {
    pub fn get(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        let mut slots = self.0.lock().expect("nothing panics under this lock");
        if slots.len() > 256 {
            slots.clear();
        }
        let slot = slots.entry(key).or_default();
        // A device that failed may work next time.
        if matches!(slot.get(), Some(Err(Error::Device(_)))) {
            *slot = Arc::default();
        }
        let slot = slot.clone();
        drop(slots);
        slot.get_or_init(|| deep(make).map(Arc::new)).clone()
    }
}

pub enum Executable {
    Reference(Program),
    Lanes(Lanes),
    Pipeline(Pipeline),
}

/// Builds a form of a program, as far as differentiation and linking.
pub type Recipe = Box<dyn Fn(Form) -> Result<Program> + Send + Sync>;

pub struct Job {
    recipe: Recipe,
    form: Form,
    math: Math,
    /// The quick form.
    pub program: Arc<Program>,
    pub operations: f64,
    /// About how often an evaluation must run the kernel, whose step limit holds for each time apart.
    pub calls: f64,
    pub savings: Savings,
    programs: Cache<Form, Program>,
    executables: Cache<(bool, usize, Vec<Supply>), Executable>,
}

/// Whether an input is shared, and what it travels as.
type Supply = (bool, Option<Narrow>);

/// Shorter rows are not worth a shader of their own for each type of array.
const LEAST_NARROW_WIDTH: usize = 16;

/// The memory accesses that a shader can afford. A software driver's time to compile grows as their square, and
/// NVIDIA's takes many seconds over a solver whose unrolled state outgrows its registers.
const SOFTWARE_ACCESSES: usize = 400;
const HARDWARE_ACCESSES: usize = 1000;

/// The most words of outputs in one batch of second runs.
const RERUN_WORDS: usize = 4 << 20;

impl Job {
    /// `program` is what `recipe` gives for `form`, which is quick.
    pub fn new(program: Program, form: Form, math: Math, recipe: Recipe) -> Self {
        let operations = effort::operations(&program);
        Self {
            recipe,
            form,
            math,
            program: Arc::new(program),
            operations,
            calls: 1.0,
            savings: Savings::default(),
            programs: Cache::default(),
            executables: Cache::default(),
        }
    }

    pub fn outputs(&self) -> &[Port] {
        &self.program.outputs
    }

    /// The trips that an evaluation may take there. A hardware GPU has a watchdog, so its share is what fits a dispatch.
    fn max_steps(&self, backend: &Backend) -> u32 {
        match backend {
            Backend::Gpu(gpu) if !gpu.info().software => {
                effort::trips_for_a_thread(&self.program, self.calls).min(self.form.max_steps)
            }
            _ => self.form.max_steps,
        }
    }

    /// The program that a back end runs, or with none that a shader is exported from.
    pub fn lowered(&self, careful: bool, functions: Functions, backend: Option<&Backend>) -> Result<Program> {
        let max_steps = backend.map_or(self.form.max_steps, |it| self.max_steps(it));
        let form = Form { careful, max_steps, ..self.form };
        let program =
            if form == self.form { self.program.clone() } else { self.programs.get(form, || (self.recipe)(form))? };
        deep(|| {
            let program = compile::executable(&program, careful, functions, self.math == Math::Fast)?;
            Ok(match backend {
                Some(Backend::Cpu | Backend::Reference) => opt::optimize_within(program, usize::MAX),
                Some(Backend::Gpu(gpu)) if gpu.info().software => opt::optimize_within(program, SOFTWARE_ACCESSES),
                _ => opt::optimize_within(program, HARDWARE_ACCESSES),
            })
        })
    }

    /// How a GPU computes this job's math functions.
    pub fn gpu_functions(&self) -> Functions {
        if self.math == Math::Fast { Functions::Builtins } else { Functions::Library }
    }

    pub fn executable<W: Word>(&self, backend: &Backend, careful: bool, feed: &Feed<W>) -> Result<Arc<Executable>> {
        let (id, functions) = match backend {
            Backend::Reference => (0, Functions::Reference),
            Backend::Cpu => (1, Functions::Lanes),
            Backend::Gpu(gpu) => (Arc::as_ptr(gpu) as usize, self.gpu_functions()),
        };
        let supply = |(source, &shared): (&&dyn Source<W>, &bool)| {
            let is_sent = matches!(backend, Backend::Gpu(_)) && !shared && source.width() >= LEAST_NARROW_WIDTH;
            (shared, is_sent.then(|| source.narrow()).flatten())
        };
        let supplies: Vec<Supply> = feed.sources.iter().zip(&feed.shared).map(supply).collect();
        self.executables.get((careful, id, supplies.clone()), || {
            let mut program = self.lowered(careful, functions, Some(backend))?;
            program.inputs.iter_mut().zip(&supplies).for_each(|(port, &it)| (port.shared, port.narrow) = it);
            Ok(match backend {
                Backend::Reference => Executable::Reference(program),
                Backend::Cpu => Executable::Lanes(Lanes::new(&program)),
                Backend::Gpu(gpu) => Executable::Pipeline(Pipeline::new(gpu, &program)?),
            })
        })
    }

    /// One run, with no second ones.
    fn once<W: Word>(
        &self,
        backend: &Backend,
        careful: bool,
        feed: &Feed<W>,
        outputs: Sink<W>,
        status: &mut [u32],
        progress: &Progress,
    ) -> Result<()> {
        let batch = Batch { inputs: &feed.sources, outputs, status, progress };
        match &*self.executable(backend, careful, feed)? {
            Executable::Reference(program) => cpu::reference::run(program, batch)?,
            Executable::Lanes(lanes) => lanes.run(batch)?,
            Executable::Pipeline(pipeline) => pipeline.run(batch)?,
        }
        Ok(())
    }

    /// Runs `status.len()` evaluations. Gives the rows that a GPU handed over to the CPU.
    pub fn run<W: Word>(
        &self,
        placement: &mut Placement,
        feed: &Feed<W>,
        mut outputs: Sink<W>,
        status: &mut [u32],
        progress: &Progress,
    ) -> Result<Vec<usize>> {
        match self.settle(&placement.backend, feed, &mut outputs, status, progress) {
            Err(Error::Device(cause)) if placement.may_fall_back => {
                placement.messages.push(format!("{} failed, so the CPU did the job: {cause}", placement.name()));
                placement.backend = Backend::Cpu;
                if let Sink::Sum(sums) = &mut outputs {
                    sums.iter_mut().for_each(|sum| sum.fill(0.0));
                }
                self.settle(&Backend::Cpu, feed, &mut outputs, status, &progress.quiet())?;
                Ok((0..status.len()).collect())
            }
            done => done,
        }
    }

    fn settle<W: Word>(
        &self,
        backend: &Backend,
        feed: &Feed<W>,
        outputs: &mut Sink<W>,
        status: &mut [u32],
        progress: &Progress,
    ) -> Result<Vec<usize>> {
        let sink = match outputs {
            Sink::Rows(rows) => Sink::Rows(rows.iter_mut().map(|it| &mut **it).collect()),
            Sink::Sum(sums) => Sink::Sum(sums.iter_mut().map(|it| &mut **it).collect()),
        };
        self.once(backend, false, feed, sink, status, progress)?;
        if status.iter().fold(0, |any, word| any | word) == 0 {
            return Ok(Vec::new());
        }

        let progress = &progress.quiet();
        let marked = |status: &[u32], test: &dyn Fn(u32) -> bool| {
            (0..status.len()).filter(|&row| test(status[row])).collect::<Vec<_>>()
        };
        let is_rationed = self.max_steps(backend) < self.form.max_steps;
        let over_budget = |word| is_rationed && Code::of(word).0 == Code::StepLimit;
        let handed_over = |word| word == UNFINISHED || (word != 0 && over_budget(word));
        let redo = marked(status, &|word| Code::of(word).0 == Code::Redo);
        self.rerun(backend, &redo, feed, outputs, status, progress, &handed_over)?;
        let unfinished = marked(status, &handed_over);
        self.rerun(&Backend::Cpu, &unfinished, feed, outputs, status, progress, &|_| false)?;

        let nan = W::from_f64(f64::NAN);
        for row in marked(status, &|word| matches!(Code::of(word).0, Code::IndexOutOfRange | Code::StepLimit)) {
            for (at, port) in self.outputs().iter().enumerate().filter(|(_, port)| port.ty == Ty::Float) {
                match outputs {
                    Sink::Rows(rows) => rows[at][row * port.width()..][..port.width()].fill(nan),
                    Sink::Sum(sums) => sums[at].fill(f64::NAN),
                }
            }
        }
        Ok(unfinished)
    }

    /// Runs some rows in the careful form, and keeps the results of those whose status does not pass `postponed`.
    #[expect(clippy::too_many_arguments)]
    fn rerun<W: Word>(
        &self,
        backend: &Backend,
        rows: &[usize],
        feed: &Feed<W>,
        outputs: &mut Sink<W>,
        status: &mut [u32],
        progress: &Progress,
        postponed: &dyn Fn(u32) -> bool,
    ) -> Result<()> {
        let widths: Vec<usize> = self.outputs().iter().map(Port::width).collect();
        for rows in rows.chunks((RERUN_WORDS / widths.iter().sum::<usize>()).max(1)) {
            let mut fresh: Vec<Vec<W>> = widths.iter().map(|width| vec![W::default(); rows.len() * width]).collect();
            let mut words = vec![0; rows.len()];
            let sink = Sink::Rows(fresh.iter_mut().map(Vec::as_mut_slice).collect());
            feed.picking(rows, |feed| self.once(backend, true, feed, sink, &mut words, progress))?;
            for (at, (&row, word)) in rows.iter().zip(words).enumerate() {
                status[row] = word;
                for (port, &width) in widths.iter().enumerate().filter(|_| !postponed(word)) {
                    let new = &fresh[port][at * width..][..width];
                    match outputs {
                        Sink::Rows(all) => all[port][row * width..][..width].copy_from_slice(new),
                        Sink::Sum(sums) => sums[port].iter_mut().zip(new).for_each(|(sum, &new)| *sum += new.into()),
                    }
                }
            }
        }
        Ok(())
    }
}
