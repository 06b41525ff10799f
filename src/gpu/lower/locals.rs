//! Where local arrays of fixed length live: in function variables while those stay small, otherwise in scratch memory.
//! Arrays whose uses do not overlap share space in either.

use std::ops::Range;

use crate::ir::*;

/// More words of scratch than any thread is given. Lengths saturate here, so that sums of them cannot wrap.
pub const TOO_MANY_WORDS: u32 = 1 << 28;

#[derive(Clone, Copy)]
pub enum Room {
    /// The numbered one of [`Locals::variables`].
    Variable(usize),
    /// The numbered one of [`Locals::offsets`].
    Scratch(usize),
}

/// How many bytes function variables may take.
#[derive(Clone, Copy)]
pub struct Budget {
    pub each: u64,
    /// In place of `each`, for a tape.
    pub tape: u64,
    pub total: u64,
}

pub struct Locals {
    /// By array. One with a computed length has none.
    pub rooms: Vec<Option<Room>>,
    /// The type and length of each function variable.
    pub variables: Vec<(Ty, u32)>,
    /// Where each room in a thread's scratch starts.
    pub offsets: Vec<u32>,
    /// The words of scratch that those rooms take. Arrays with computed lengths follow them.
    pub fixed: u32,
    /// Whether there are such arrays.
    pub grows: bool,
}

/// Space that arrays take turns in.
struct Tenancy {
    ty: Ty,
    len: u32,
    until: usize,
}

impl Locals {
    pub fn plan(program: &Program, budget: Budget) -> Self {
        let mut lives = Lives::of(program);
        lives.sort_by_key(|(_, life)| life.start);
        let (mut variables, mut scratch) = (Vec::new(), Vec::new());
        let (mut rooms, mut spent) = (vec![None; program.arrays().len()], 0);
        for (array, life) in lives {
            let Some(len) = program.number(program[array].len) else { continue };
            let ty = program[array].ty;
            let bytes = |len: u32| u64::from(len) * if ty == Ty::Float { program.precision.bytes() as u64 } else { 4 };
            let vacant = vacancy(&variables, ty, len, life.start);
            let extra = bytes(len.saturating_sub(vacant.map_or(0, |at| variables[at].len)));
            let most = if program[array].storage == Storage::Tape { budget.tape } else { budget.each };
            rooms[array.index()] = Some(if bytes(len) <= most && spent + extra <= budget.total {
                spent += extra;
                Room::Variable(move_in(&mut variables, vacant, Tenancy { ty, len, until: life.end }))
            } else {
                // A word of scratch holds any type.
                let vacant = vacancy(&scratch, Ty::U32, len, life.start);
                Room::Scratch(move_in(&mut scratch, vacant, Tenancy { ty: Ty::U32, len, until: life.end }))
            });
        }
        let mut fixed = 0u32;
        let mut take = |len| {
            let end = fixed.saturating_add(len).min(TOO_MANY_WORDS);
            std::mem::replace(&mut fixed, end)
        };
        let offsets = scratch.iter().map(|room| take(room.len)).collect();
        let grows = program.has(|inst| matches!(inst, Inst::Alloc(it) if program.number(program[*it].len).is_none()));
        Self { rooms, variables: variables.iter().map(|room| (room.ty, room.len)).collect(), offsets, fixed, grows }
    }
}

/// The places where a local array is read or written at a computed index.
pub fn computed_accesses(program: &Program, longest: u32) -> usize {
    let mut count = 0;
    program.body.walk(&mut |inst| {
        let computed = program.accessed(inst).filter(|it| program[it.0].is_local() && program.number(it.1).is_none());
        // A driver's time for one grows with the length of a variable.
        let len = |array: Array| program.number(program[array].len).filter(|&len| len <= longest).unwrap_or(0) as usize;
        count += computed.map_or(0, |it| (len(it.0) / 32).pow(2).max(1));
    });
    count
}

/// The free room that is nearest to the right size.
fn vacancy(rooms: &[Tenancy], ty: Ty, len: u32, from: usize) -> Option<usize> {
    (0..rooms.len())
        .filter(|&at| rooms[at].ty == ty && rooms[at].until <= from)
        .min_by_key(|&at| rooms[at].len.abs_diff(len))
}

fn move_in(rooms: &mut Vec<Tenancy>, vacant: Option<usize>, tenant: Tenancy) -> usize {
    match vacant {
        Some(at) => rooms[at] = Tenancy { len: tenant.len.max(rooms[at].len), ..tenant },
        None => rooms.push(tenant),
    }
    vacant.unwrap_or(rooms.len() - 1)
}

/// An array lives from the first to the last instruction of its own block that uses it at any depth. So one that a
/// loop uses lives through the whole loop.
struct Lives<'a> {
    program: &'a Program,
    clock: usize,
    /// By array, how deep its block is.
    depths: Vec<usize>,
    /// By depth, the arrays of that block that its current instruction uses.
    used: Vec<Vec<Array>>,
    lives: Vec<Option<Range<usize>>>,
}

impl<'a> Lives<'a> {
    fn of(program: &'a Program) -> Vec<(Array, Range<usize>)> {
        let count = program.arrays().len();
        let mut walk = Self { program, clock: 0, depths: vec![0; count], used: Vec::new(), lives: vec![None; count] };
        walk.block(&program.body);
        program.arrays().zip(walk.lives).filter_map(|(array, life)| Some((array, life?))).collect()
    }

    fn block(&mut self, block: &Block) {
        let depth = self.used.len();
        self.used.push(Vec::new());
        for inst in &block.insts {
            let start = self.clock;
            self.clock += 1;
            let mut touched = self.program.loaded(inst);
            match *inst {
                Inst::Alloc(array) => self.depths[array.index()] = depth,
                Inst::Store { array, .. } => touched = Some(array),
                _ => inst.blocks().iter().for_each(|inner| self.block(inner)),
            }
            if let Some(array) = touched.filter(|&array| self.program[array].is_local()) {
                self.used[self.depths[array.index()]].push(array);
            }
            for array in self.used[depth].drain(..) {
                self.lives[array.index()].get_or_insert(start..start).end = self.clock;
            }
        }
        self.used.pop();
    }
}
