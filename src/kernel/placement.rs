//! Choosing where a job runs, and keeping account of what happened there.

use std::sync::Arc;

use super::error::{Error, Result};
use super::options::Device;
pub use crate::cpu::together;
use crate::gpu::{Choice, Gpu};
use crate::ir::{Block, Def, Inst, Loop, Precision, Program, Storage};

#[derive(Clone)]
pub enum Backend {
    Reference,
    Cpu,
    Gpu(Arc<Gpu>),
}

/// A back end for one job.
#[derive(Clone)]
pub struct Placement {
    pub backend: Backend,
    /// Whether the CPU may take over from a GPU that fails.
    pub may_fall_back: bool,
    pub messages: Vec<String>,
}

/// The size of a job.
#[derive(Clone, Copy)]
pub struct Work {
    pub operations: f64,
    /// Read from the host and written back to it.
    pub bytes: f64,
}

impl Work {
    /// Whether a GPU would save more than `overhead` seconds. This goes by rough rates and not by a clock, so that a
    /// job does not change places with the machine's load.
    fn repays(self, overhead: f64) -> bool {
        let cpu = (self.operations / 1e10 + self.bytes / 4e9) / rayon::current_num_threads() as f64;
        cpu - self.operations / 1e12 - self.bytes / 6e9 > overhead
    }
}

/// Roughly the operations in one evaluation. A loop whose count the data decides is guessed at.
pub fn operations(program: &Program, block: &Block) -> f64 {
    weight(program, block, &|it| likely_trips(program, it))
}

/// Roughly the trips of all the loops in one evaluation, with the same guesses.
pub fn trips(program: &Program, block: &Block) -> f64 {
    let one = |inst: &Inst| {
        let inside: f64 = inst.blocks().iter().map(|block| trips(program, block)).sum();
        if let Inst::Loop(it) = inst { likely_trips(program, it) * (1.0 + inside) } else { inside }
    };
    block.insts.iter().map(one).sum()
}

/// What [`operations`] takes for the trips of a loop that ends when it is done.
pub const OPEN_TRIPS: f64 = 16.0;

fn likely_trips(program: &Program, it: &Loop) -> f64 {
    let most = || program.range(it.count).1 as f64;
    if program.is_counted(it) { program.number(it.count).map_or(most().min(256.0), f64::from) } else { OPEN_TRIPS }
}

/// Whether the data decides how long some loop runs, so that [`operations`] may be far off.
pub fn is_open_ended(program: &Program) -> bool {
    program.has(|inst| matches!(inst, Inst::Loop(it) if program.range(it.count).1 > 256 && program.number(it.count).is_none_or(|_| !program.is_counted(it))))
}

/// The trips of the source's loops that a thread of a real GPU can take, in each of so many `calls`, in about the time of a
/// dispatch.
pub fn trips_for_a_thread(program: &Program, calls: f64) -> u32 {
    const OPERATIONS: f64 = 2e7;
    const LEAST_TRIPS: u32 = 4096;
    /// Reverse mode counts, runs, replays and reverses a loop.
    const COPIES: f64 = 4.0;
    let (mut total, mut largest) = (0.0, 0.0_f64);
    program.body.walk(&mut |inst| {
        if let Inst::Loop(it) = inst {
            let trip = 8.0 + weight(program, &it.body, &|inner| program.filled(inner).map_or(0.0, f64::from));
            (total, largest) = (total + trip, largest.max(trip));
        }
    });
    ((OPERATIONS / calls / (COPIES * largest).min(total)) as u32).max(LEAST_TRIPS)
}

fn weight(program: &Program, block: &Block, trips: &dyn Fn(&Loop) -> f64) -> f64 {
    let one = |inst: &Inst| {
        let inside: f64 = inst.blocks().iter().map(|block| weight(program, block, trips)).sum();
        match inst {
            Inst::Loop(it) => inside * trips(it),
            Inst::Def(value) if matches!(program[*value].def, Def::Op(op, _) if op.is_library()) => 20.0,
            _ if program.accessed(inst).is_some_and(|it| program[it.0].storage == Storage::Tape) => 4.0,
            _ => inside + 1.0,
        }
    };
    block.insts.iter().map(one).sum()
}

impl Placement {
    pub fn cpu() -> Self {
        Self { backend: Backend::Cpu, may_fall_back: false, messages: Vec::new() }
    }

    /// `repeatable` jobs are placed without regard to what ran before them.
    pub fn choose(device: &Device, precision: Precision, work: Work, repeatable: bool) -> Result<Self> {
        let suits = |gpu: &Arc<Gpu>| precision == Precision::F32 || gpu.info().f64;
        let backend = match device {
            Device::Cpu => Backend::Cpu,
            Device::Reference => Backend::Reference,
            Device::Auto => {
                let overhead = if !repeatable && Gpu::is_open(&Choice::Hardware) { 0.002 } else { 0.4 };
                let gpu = work.repays(overhead).then(|| Gpu::open(&Choice::Hardware).ok()).flatten();
                gpu.filter(suits).map_or(Backend::Cpu, Backend::Gpu)
            }
            Device::Gpu | Device::Named(_) => {
                let gpu = Gpu::open(&if let Device::Named(name) = device {
                    Choice::Named(name.clone())
                } else {
                    Choice::Best
                })?;
                if !suits(&gpu) {
                    let name = &gpu.info().name;
                    return Err(Error::Device(format!("the adapter {name} has no f64; use the device cpu, or f32")));
                }
                Backend::Gpu(gpu)
            }
        };
        Ok(Self { backend, may_fall_back: *device == Device::Auto, messages: Vec::new() })
    }

    /// `cpu`, or the adapter's name.
    pub fn name(&self) -> String {
        match &self.backend {
            Backend::Gpu(gpu) => gpu.info().name.clone(),
            _ => "cpu".into(),
        }
    }
}
