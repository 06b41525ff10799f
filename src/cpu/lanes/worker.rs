//! One thread's part in a run: its memory, moving blocks in and out, and the instructions that the machine stops at.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use smallvec::SmallVec;

use super::code::{ABSENT, Code, Executable, Home, Instruction, Preset};
use super::machine::{Engine, Exit, Extent, Frame};
use super::transpose::Layout;
use super::vector::Slot;
use crate::cpu::rows::Rows;
use crate::ir::{Cancelled, Port, Progress, Scalar, Source, Ty, Word};

/// What the threads of a run have in common.
pub struct Job<'a, W: Word> {
    pub executable: &'a Executable,
    pub outputs: &'a [Port],
    pub sources: &'a [&'a dyn Source<W>],
    /// For each array that the whole batch shares, its slots, of which there is at least one.
    pub shared: Vec<Option<Cow<'a, [W]>>>,
    /// From the widest to use down to one of a single lane.
    pub engines: &'a [Engine],
    /// The bytes that a block of several lanes may take.
    pub budget: usize,
    pub progress: &'a Progress,
}

/// Why a block was given up.
enum Halt {
    Cancelled,
    OverBudget,
}

/// The unit of a block's memory, which aligns it for any vector.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

// SAFETY: it is bytes with no padding.
unsafe impl bytemuck::Zeroable for CacheLine {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for CacheLine {}

thread_local! {
    /// The memory of this thread's last run, which saves the next one from faulting pages in.
    static SPARE: Cell<Vec<CacheLine>> = const { Cell::new(Vec::new()) };
}

/// The most bytes that a thread keeps between runs.
const SPARE_LIMIT: usize = 4 << 20;

pub struct Worker<'a, W: Word> {
    job: &'a Job<'a, W>,
    /// The first is in use.
    engines: &'a [Engine],
    /// Rows of a word for each lane: ports of fixed width, registers, open inputs, then a stack of local arrays.
    memory: Vec<CacheLine>,
    uniforms: Vec<W>,
    /// One for each array, and one that ends where the stack starts. All lie within `memory`, which never shrinks.
    extents: Vec<Extent>,
    /// The rows of an input that cannot be read in place.
    staged: Vec<W>,
}

impl<W: Word> Drop for Worker<'_, W> {
    fn drop(&mut self) {
        if size_of_val(&self.memory[..]) <= SPARE_LIMIT {
            SPARE.set(std::mem::take(&mut self.memory));
        }
    }
}

impl<'a, W: Word> Worker<'a, W> {
    pub fn new(job: &'a Job<'a, W>) -> Self {
        let executable = job.executable;
        let mut uniforms = vec![W::default(); executable.uniforms as usize];
        for &(at, preset) in &executable.presets {
            uniforms[at as usize] = match preset {
                Preset::Constant(scalar) => W::of_scalar(scalar),
                Preset::Len(port) => W::of_uint(job.sources[port].width() as u32),
            };
        }
        let extent = |start, len: usize| Extent { start, last: (len - 1) as u32, shared: std::ptr::null() };
        let mut top = executable.rows as usize;
        let extents = executable.homes.iter().zip(&job.shared).map(|(home, shared)| match (home, shared) {
            (_, Some(slots)) => Extent { shared: slots.as_ptr().cast(), ..extent(0, slots.len()) },
            (&Home::Rows { start, len }, _) => extent(start as usize, len as usize),
            (&Home::Open(port), _) => {
                let len = job.sources[port].width().max(1);
                top += len;
                extent(top - len, len)
            }
            _ => extent(0, 1),
        });
        let mut extents: Vec<Extent> = extents.collect();
        extents.push(extent(top - 1, 1));
        let mut worker =
            Self { job, engines: job.engines, memory: SPARE.take(), uniforms, extents, staged: Vec::new() };
        while worker.reserve(top).is_err() {
            worker.engines = &worker.engines[1..];
        }
        // The work that all blocks share has no loops and no local arrays, so nothing halts it.
        _ = worker.execute(0);
        worker
    }

    pub fn run(&mut self, mut rows: Rows<W>) -> Result<(), Cancelled> {
        let (job, whole) = (self.job, rows.range.clone());
        let lend = |input: &(Port, usize, usize)| job.sources[input.1].borrow(whole.clone());
        let lent: SmallVec<_, 8> = job.executable.inputs.iter().map(lend).collect();
        let mut done = 0;
        while done < whole.len() {
            let block = done..whole.len().min(done + self.lanes());
            self.read(&lent, whole.start, block.clone());
            match self.execute(job.executable.entry) {
                Ok(()) => {
                    done = block.end;
                    self.write(&mut rows, block);
                }
                Err(Halt::OverBudget) => self.engines = &self.engines[1..],
                Err(Halt::Cancelled) => return Err(Cancelled),
            }
        }
        Ok(())
    }

    fn lanes(&self) -> usize {
        self.engines[0].lanes
    }

    fn slots(&mut self) -> &mut [W] {
        bytemuck::cast_slice_mut(&mut self.memory)
    }

    fn reserve(&mut self, rows: usize) -> Result<(), Halt> {
        let bytes = rows * self.lanes() * size_of::<W>();
        if bytes > self.job.budget && self.engines.len() > 1 {
            return Err(Halt::OverBudget);
        }
        let lines = bytes.div_ceil(size_of::<CacheLine>());
        if lines > self.memory.len() {
            self.memory.reserve_exact(lines + lines / 8 - self.memory.len());
            self.memory.resize(self.memory.capacity(), CacheLine([0; 64]));
        }
        Ok(())
    }

    /// Reads the inputs of a block, whose rows count from `first`, where those that are `lent` start. Spare lanes repeat
    /// the last row, so they take no branch and no trip of their own.
    fn read(&mut self, lent: &[Option<&[W]>], first: usize, block: Range<usize>) {
        let (engine, rows, range) = (self.engines[0], block.len(), first + block.start..first + block.end);
        for ((port, position, array), lent) in self.job.executable.inputs.iter().zip(lent) {
            let source = self.job.sources[*position];
            let width = source.width();
            let slots: &mut [W] = bytemuck::cast_slice_mut(&mut self.memory);
            let slots = &mut slots[self.extents[*array].start * engine.lanes..][..width * engine.lanes];
            if engine.lanes == 1 {
                source.fill(range.clone(), slots);
            } else {
                let lent = lent.map(|words| &words[block.start * width..]);
                let words = lent.or_else(|| source.borrow(range.clone())).unwrap_or_else(|| {
                    self.staged.resize(self.staged.len().max(rows * width), W::default());
                    source.fill(range.clone(), &mut self.staged[..rows * width]);
                    &self.staged
                });
                engine.transpose(
                    words,
                    slots,
                    Layout { rows, columns: width, from_stride: width, to_stride: engine.lanes },
                );
            }
            if rows < engine.lanes {
                for row in slots.chunks_mut(engine.lanes) {
                    let last = row[rows - 1];
                    row[rows..].fill(last);
                }
            }
            to_slots(port.ty, slots);
        }
    }

    fn write(&mut self, rows: &mut Rows<W>, block: Range<usize>) {
        let (job, engine, count) = (self.job, self.engines[0], block.len());
        for ((port, &array), words) in job.outputs.iter().zip(&job.executable.outputs).zip(&mut rows.outputs) {
            let (start, width) = (self.extents[array].start, port.width());
            let words = &mut words[block.start * width..block.end * width];
            let layout = Layout { rows: width, columns: count, from_stride: engine.lanes, to_stride: width };
            engine.transpose(&self.slots()[start * engine.lanes..], words, layout);
            if port.ty != Ty::Float {
                words.iter_mut().for_each(|word| *word = W::encode(word.scalar(port.ty)));
            }
        }
        let slots = &self.slots()[job.executable.status as usize * engine.lanes..];
        rows.status[block].iter_mut().zip(slots).for_each(|(status, slot)| *status = slot.uint());
    }

    /// Runs from an instruction to the next [`Code::Stop`].
    fn execute(&mut self, mut next: usize) -> Result<(), Halt> {
        let instructions = &self.job.executable.instructions;
        loop {
            let frame = Frame {
                instructions: instructions.as_ptr(),
                rows: self.memory.as_mut_ptr().cast(),
                uniforms: self.uniforms.as_mut_ptr().cast(),
                extents: self.extents.as_ptr(),
            };
            // SAFETY: `new` sized the memory and the uniforms for the executable, `alloc` makes room for an array
            // before it records it, and a narrower engine needs less than the one before.
            next = match unsafe { (self.engines[0].execute)(&frame, next) } {
                Exit::Paused(at) => self.job.progress.check().map(|()| at).map_err(|_| Halt::Cancelled)?,
                Exit::Stopped(at) => {
                    let it = &instructions[at];
                    match it.code {
                        Code::Stop => return Ok(()),
                        Code::Alloc => self.alloc(it)?,
                        Code::Gather => self.gather(it),
                        Code::Scatter => self.scatter(it),
                        Code::Rare => self.rare(it),
                        _ => unreachable!("the machine lacks {it:?}"),
                    }
                    at + 1
                }
            };
        }
    }

    /// The slots that an instruction's operands lie in, and a function from an operand to its lanes. Cells let the
    /// result share a register with an operand.
    fn operands<'s>(&'s mut self, it: &Instruction) -> (&'s [Cell<W>], impl Fn(u32) -> &'s [Cell<W>] + use<'s, W>) {
        let lanes = if it.is_uniform() { 1 } else { self.lanes() };
        let slots = if it.is_uniform() { &mut self.uniforms } else { self.slots() };
        let slots = Cell::from_mut(slots).as_slice_of_cells();
        (slots, move |operand| if operand == ABSENT { &[] } else { &slots[operand as usize * lanes..][..lanes] })
    }

    fn alloc(&mut self, it: &Instruction) -> Result<(), Halt> {
        let len = {
            let (_, row) = self.operands(it);
            let (lens, mask) = (row(it.a).iter().enumerate(), row(it.b));
            lens.filter(|&(lane, _)| runs(mask, lane)).fold(1, |most, (_, len)| len.get().uint().max(most))
        };
        let below = self.extents[it.offset as usize];
        let start = below.start + below.last as usize + 1;
        self.reserve(start + len as usize)?;
        self.extents[it.array as usize] = Extent { start, last: len - 1, ..below };
        Ok(())
    }

    fn gather(&mut self, it: &Instruction) {
        let (Extent { start, last, .. }, job) = (self.extents[it.array as usize], self.job);
        let (slots, row) = self.operands(it);
        let (to, lanes) = (row(it.to), row(it.to).len());
        let (indices, clamped) = (row(it.a), |index: &Cell<W>| index.get().uint().min(last) as usize);
        let pairs = to.iter().zip(indices.iter().map(clamped));
        let differences = indices.iter().fold(0, |bits, index| bits | (index.get().uint() ^ indices[0].get().uint()));
        match &job.shared[it.array as usize] {
            None if differences == 0 => {
                let from = &slots[(start + clamped(&indices[0])) * lanes..][..lanes];
                to.iter().zip(from).for_each(|(to, from)| to.set(from.get()));
            }
            Some(shared) => pairs.for_each(|(to, index)| to.set(shared[index])),
            None => {
                pairs.enumerate().for_each(|(lane, (to, index))| to.set(slots[(start + index) * lanes + lane].get()))
            }
        }
    }

    fn scatter(&mut self, it: &Instruction) {
        let Extent { start, last, .. } = self.extents[it.array as usize];
        let (slots, row) = self.operands(it);
        let (values, mask) = (row(it.a), row(it.c));
        for (lane, (value, index)) in values.iter().zip(row(it.b)).enumerate().filter(|&(lane, _)| runs(mask, lane)) {
            slots[(start + index.get().uint().min(last) as usize) * values.len() + lane].set(value.get());
        }
    }

    fn rare(&mut self, it: &Instruction) {
        let (op, types) = &self.job.executable.rare[it.offset as usize];
        let (_, row) = self.operands(it);
        let (rows, mut args) = ([it.a, it.b, it.c].map(&row), [Scalar::U32(0); 3]);
        for (lane, to) in row(it.to).iter().enumerate() {
            types.iter().enumerate().for_each(|(at, &ty)| args[at] = rows[at][lane].get().scalar(ty));
            to.set(W::of_scalar(op.eval(&args[..types.len()], W::PRECISION)));
        }
    }
}

/// Whether a lane is in a mask, which is empty if all are.
fn runs<W: Word>(mask: &[Cell<W>], lane: usize) -> bool {
    mask.get(lane).is_none_or(|slot| slot.get().holds())
}

/// Turns words as a batch has them into slots.
pub fn to_slots<W: Word>(ty: Ty, words: &mut [W]) {
    if ty != Ty::Float {
        words.iter_mut().for_each(|word| *word = W::of_scalar(word.decode(ty)));
    }
}
