//! Running one program over a batch until every evaluation has its final answer.
//!
//! All evaluations run in the program's quick form. Those that it marks run again in the careful form, and those that a
//! GPU could not finish run again on the CPU. Each form is compiled when it is first needed.

use std::hash::Hash;
use std::sync::{Arc, Mutex, OnceLock};

use rustc_hash::FxHashMap;

use super::compile::{self, Form, Functions, deep};
use super::error::{Error, Result};
use super::options::Math;
use super::placement::{self, Backend, Placement};
use super::rows::Feed;
use crate::cpu::{self, Lanes};
use crate::gpu::Pipeline;
use crate::ir::{Batch, Port, Program, Progress, Sink, Ty, UNFINISHED, Word};
use crate::opt::Code;

/// Makes each value once, without holding up those who want another. It forgets everything when it grows large.
pub struct Cache<K, V>(Mutex<FxHashMap<K, Arc<OnceLock<Result<Arc<V>>>>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> Cache<K, V> {
    pub fn get(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        let mut slots = self.0.lock().expect("nothing panics under this lock");
        // A device that failed may work next time.
        let failed = slots.get(&key).is_some_and(|slot| matches!(slot.get(), Some(Err(Error::Device(_)))));
        if failed || slots.len() > 256 {
            slots.clear();
        }
        let slot = slots.entry(key).or_default().clone();
        drop(slots);
        slot.get_or_init(|| deep(make).map(Arc::new)).clone()
    }
}

pub enum Executable {
    Reference(Program),
    Lanes(Lanes),
    /// With the device, whose address is part of the key that this is kept under.
    Pipeline(Pipeline, #[expect(dead_code)] Backend),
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
    programs: Cache<Form, Program>,
    executables: Cache<(bool, usize, Vec<bool>), Executable>,
}

/// The most words of outputs in one batch of second runs.
const RERUN_WORDS: usize = 4 << 20;

impl Job {
    /// `program` is what `recipe` gives for `form`, which is quick.
    pub fn new(program: Program, form: Form, math: Math, recipe: Recipe) -> Self {
        let operations = placement::operations(&program, &program.body);
        Self {
            recipe,
            form,
            math,
            program: Arc::new(program),
            operations,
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
                placement::trips_for_a_thread(&self.program).min(self.form.max_steps)
            }
            _ => self.form.max_steps,
        }
    }

    /// The program that a back end runs, with the given inputs shared.
    pub fn lowered(&self, careful: bool, max_steps: u32, functions: Functions, shared: &[bool]) -> Result<Program> {
        let form = Form { careful, max_steps, ..self.form };
        let program =
            if form == self.form { self.program.clone() } else { self.programs.get(form, || (self.recipe)(form))? };
        let mut program = deep(|| compile::executable(&program, careful, functions, self.math == Math::Fast))?;
        program.inputs.iter_mut().zip(shared).for_each(|(port, &shared)| port.shared = shared);
        Ok(program)
    }

    /// How a GPU computes this job's math functions.
    pub fn gpu_functions(&self) -> Functions {
        if self.math == Math::Fast { Functions::Builtins } else { Functions::Library }
    }

    pub fn executable(&self, backend: &Backend, careful: bool, shared: &[bool]) -> Result<Arc<Executable>> {
        let (id, functions) = match backend {
            Backend::Reference => (0, Functions::Reference),
            Backend::Cpu => (1, Functions::Library),
            Backend::Gpu(gpu) => (Arc::as_ptr(gpu) as usize, self.gpu_functions()),
        };
        self.executables.get((careful, id, shared.to_vec()), || {
            let program = self.lowered(careful, self.max_steps(backend), functions, shared)?;
            Ok(match backend {
                Backend::Reference => Executable::Reference(program),
                Backend::Cpu => Executable::Lanes(Lanes::new(&program)),
                Backend::Gpu(gpu) => Executable::Pipeline(Pipeline::new(gpu, &program)?, backend.clone()),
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
        match &*self.executable(backend, careful, &feed.shared)? {
            Executable::Reference(program) => cpu::reference::run(program, batch)?,
            Executable::Lanes(lanes) => lanes.run(batch)?,
            Executable::Pipeline(pipeline, _) => pipeline.run(batch)?,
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
