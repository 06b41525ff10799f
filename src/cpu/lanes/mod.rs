//! The lane interpreter, which runs each instruction over a *block* of evaluations, one in each SIMD lane.
//!
//! # An accumulator machine
//!
//! An interpreter that reads its operands from memory and writes its result back is bound by those stores, and needs
//! blocks of hundreds of lanes to pay for its dispatch, which outgrow the L1 cache. Here the last result stays in eight
//! SIMD registers. An instruction takes one operand from there, and its result is stored only if a later one reads it
//! from memory. A block is thus 64 lanes of `f32` under AVX2, and 128 under AVX-512: about a hundred
//! registers fit in L1, and a loop that the data ends waits for the slowest of only that many evaluations.
//!
//! Values on which the lanes agree are *uniform*: they are computed once, as scalars, and those that the whole batch has
//! in common once for each thread. A uniform index moves a whole row, and a uniform condition is a plain jump.
//!
//! The same instructions run on several engines: the wide one, narrower ones for small batches, and one of a single
//! lane for a batch of one. A block whose arrays outgrow its share of memory starts again on the next narrower.
//!
//! # The same bits
//!
//! An evaluation's result does not depend on the engine, its place in the batch, or which ports are shared. Fused
//! instructions round each operation separately, and uniform arithmetic is the vector arithmetic on one lane. Only
//! [`Op::Fma`](crate::ir::Op::Fma) differs between processors: it rounds twice where there is no FMA unit.
//!
//! # Stages
//!
//! | File | Job |
//! |---|---|
//! | `facts` | which values are uniform, and what a program is likely to cost |
//! | `compile`, `regions`, `choose` | program to `listing`: order, masks and the choice of `code` |
//! | `allocate` | listing to executable: liveness, coalescing and registers |
//! | `pair` | neighbouring instructions to one |
//! | `worker`, `transpose` | one thread's memory, its blocks' ports, and rare instructions |
//! | `machine`, `vector`, `x86` | the inner loop and its primitives |

mod allocate;
mod choose;
mod code;
mod compile;
mod facts;
mod listing;
mod machine;
mod pair;
mod regions;
#[cfg(test)]
mod tests;
mod transpose;
mod vector;
mod worker;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::borrow::Cow;

use self::code::{Executable, Home};
use self::facts::Cost;
use self::machine::Engine;
use self::vector::Slot;
use self::worker::{Job, Worker};
use super::rows::{self, Share};
use crate::ir::{Batch, Cancelled, Port, Precision, Program, Source, Ty, Word};

/// The bytes that the blocks of all threads may take together.
const MEMORY: usize = 128 << 20;
/// The instructions that pay for waking a thread: some tens of microseconds.
const WORTH_A_THREAD: f64 = 20_000.0;
/// The instructions in the shortest piece, for taking it to cost nothing, and in the longest, for progress to show.
const PIECES: (f64, f64) = (4e3, 4e6);

/// Whether [`Op::Fma`](crate::ir::Op::Fma) rounds once on this processor.
pub fn has_fma() -> bool {
    cfg_select! {
        target_arch = "x86_64" => machine::PORTABLE_FMA || !x86::engines(Precision::F64).is_empty(),
        _ => machine::PORTABLE_FMA,
    }
}

/// An executable program, compiled for the lane interpreter.
#[derive(Debug)]
pub struct Lanes {
    executable: Executable,
    precision: Precision,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    cost: Cost,
}

impl Lanes {
    pub fn new(program: &Program) -> Self {
        Self {
            executable: compile::compile(program),
            precision: program.precision,
            inputs: program.inputs.clone(),
            outputs: program.outputs.clone(),
            cost: Cost::of(program, &program.body),
        }
    }

    /// Runs a batch, whose words have the program's precision.
    pub fn run<W: Word>(&self, batch: Batch<W>) -> Result<(), Cancelled> {
        let (engines, count) = (Engine::best(self.precision), batch.status.len());
        let open = || self.inputs.iter().zip(batch.inputs).filter(|(port, _)| port.open);
        let cost = self.cost.at(open().map(|(_, source)| source.width()).max().unwrap_or(0));
        let open_rows: usize = open().filter(|(port, _)| !port.shared).map(|(_, source)| source.width()).sum();
        let lane_bytes = (self.executable.rows as usize + open_rows) * size_of::<W>();

        let time_on = |engine: &Engine, rows: usize| rows.div_ceil(engine.lanes) as f64 * engine.time * cost;
        let quickest = |engines: &[Engine], rows: usize| {
            let times = engines.iter().map(|engine| time_on(engine, rows)).enumerate().rev();
            times.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is an engine of one lane")
        };
        let deserved = (quickest(&engines, count).1 / WORTH_A_THREAD) as usize;
        let threads = match deserved.min(count).min(MEMORY / lane_bytes) {
            0 | 1 => 1,
            threads => threads.min(rayon::current_num_threads()),
        };
        let fits = |engine: &Engine| engine.lanes == 1 || engine.lanes * lane_bytes <= MEMORY / threads;
        let engines = &engines[engines.partition_point(|engine| !fits(engine))..];
        let engines = &engines[quickest(engines, count.div_ceil(threads)).0..];

        let rows_in = |time: f64| engines[0].lanes * ((time / time_on(&engines[0], 1)) as usize).max(1);
        let share = Share { threads, piece: rows_in(PIECES.0), longest: rows_in(PIECES.1) };
        self.run_on(engines, share, MEMORY / threads, batch)
    }

    fn run_on<W: Word>(
        &self,
        engines: &[Engine],
        share: Share,
        budget: usize,
        batch: Batch<W>,
    ) -> Result<(), Cancelled> {
        assert_eq!(W::PRECISION, self.precision, "the batch has another precision than the program");
        let (sources, progress) = (batch.inputs, batch.progress);
        let shared = self.executable.homes.iter().map(|home| match home {
            Home::Shared(port) => Some(shared_row(self.inputs[*port].ty, sources[*port])),
            Home::Table(items) => Some(items.iter().map(|&item| W::of_scalar(item)).collect()),
            _ => None,
        });
        let (executable, outputs) = (&self.executable, &self.outputs[..]);
        let job = Job { executable, outputs, sources, shared: shared.collect(), engines, budget, progress };
        rows::deal(outputs, batch, share, || {
            let mut worker = Worker::new(&job);
            move |rows| worker.run(rows)
        })
    }
}

/// The slots of a shared port, of which there is at least one.
fn shared_row<W: Word>(ty: Ty, source: &dyn Source<W>) -> Cow<'_, [W]> {
    if let Some(words @ [_, ..]) = source.borrow(0..1).filter(|_| ty == Ty::Float) {
        return words.into();
    }
    let mut words = vec![W::default(); source.width().max(1)];
    source.fill(0..1, &mut words[..source.width()]);
    worker::to_slots(ty, &mut words);
    words.into()
}
