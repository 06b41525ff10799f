//! Unrolls short counted loops, so that their arrays become registers and reverse mode needs no tape for them.

use crate::ir::{Array, Block, Build, Copier, Def, Inst, Loop, Program, Rewrite, Ty, replays};

/// The most trips and the most operations of a loop that is unrolled.
pub type Limit = (u64, u64);

/// For a loop that indexes small arrays, which unrolling may then do away with.
pub const INDEXING: Limit = (64, 6000);
/// In its place where that is known to succeed.
pub const THOROUGH: Limit = (SMALL as u64, 40_000);
/// In its place where that costs too much: enough for the built-in vectors and matrices.
pub const SPARING: Limit = (4, 600);
/// For any other loop.
const PLAIN: Limit = (16, 600);
/// The most scalars in a small array.
const SMALL: u32 = 256;
/// Unrolling stops when the program has this many values.
const BUDGET: usize = 100_000;

/// `None` if no loop qualifies.
pub fn unroll(program: &Program, indexing: Limit) -> Option<Program> {
    let qualifies =
        |inst: &Inst| matches!(inst, Inst::Loop(it) if is_short(program, it, program.number(it.count), indexing));
    program.has(qualifies).then(|| program.rewrite(|cx| Unroller { cx, indexing }.block(&program.body)))
}

pub fn is_small(program: &Program, array: Array) -> bool {
    program.number(program[array].len).is_some_and(|len| len <= SMALL)
}

fn is_short(program: &Program, it: &Loop, count: Option<u32>, indexing: Limit) -> bool {
    let Some(count) = count.map(u64::from).filter(|&count| count <= THOROUGH.0 && program.is_counted(it)) else {
        return false;
    };
    let mut indexes = false;
    it.body.walk(&mut |inst| {
        indexes |= program.accessed(inst).is_some_and(|it| program.number(it.1).is_none() && is_small(program, it.0));
    });
    let (trips, operations) = if indexes { indexing } else { PLAIN };
    count <= trips && count.saturating_mul(size(program, &it.body)) <= operations
}

/// Roughly the operations left in a block once it is unrolled, where index arithmetic folds away.
fn size(program: &Program, block: &Block) -> u64 {
    let one = |inst: &Inst| match inst {
        Inst::Def(value) => match program[*value].def {
            Def::Op(op, _) if op.is_library() => 12,
            Def::Op(..) => u64::from(matches!(program[*value].ty, Ty::Float | Ty::Bool)),
            _ => 0,
        },
        Inst::Loop(it) => match program.range(it.count).1 as u64 {
            most if most <= INDEXING.0 && program.is_counted(it) => most.saturating_mul(size(program, &it.body)),
            // Copies of a loop that stays gain little, and each costs a driver much time to compile.
            _ => size(program, &it.body).saturating_mul(4).saturating_add(400),
        },
        Inst::If(it) => size(program, &it.arms[0]).saturating_add(size(program, &it.arms[1])).saturating_add(4),
        _ => 1,
    };
    block.insts.iter().map(one).fold(1, u64::saturating_add)
}

struct Unroller<'a> {
    cx: Copier<'a>,
    indexing: Limit,
}

replays!(Unroller<'a>);

impl<'a> Rewrite<'a> for Unroller<'a> {
    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Loop(it) = inst else { return self.copy(inst) };
        let head = self.cx.head(it);
        let count = self.cx.b.number(head.count).filter(|_| self.cx.b.values().len() < BUDGET);
        if !is_short(self.cx.from, it, count, self.indexing) {
            return self.copy(inst);
        }
        let outs = (0..count.unwrap_or(0)).fold(head.inits, |carried, index| {
            let index = self.b().uint(index as usize);
            self.cx.set(it.index, index);
            self.cx.set_all(&it.params, &carried);
            self.block(&it.body)
        });
        self.cx.set_all(&it.outs, &outs);
    }
}
