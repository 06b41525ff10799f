//! Bounds the trips that one evaluation may take, so that no kernel can hang a device.
//!
//! A variable holds the trips that are left. Loops are charged for as a whole where possible, so that counted loops stay
//! counted, short ones can still be unrolled, and innermost loops do no more work in each trip.

use crate::ir::{Array, Block, Build, Copier, Fault, Inst, Loop, Op, Program, Rewrite, Value, replays};

/// A nest of at most this many trips is charged for, but runs even when the trips are spent.
const UNGUARDED: u64 = 64;

pub fn limit_steps(program: Program, limit: u32) -> Program {
    let limit = limit.min(u32::MAX - 1);
    if most_trips(&program, &program.body) <= limit.into() {
        return program;
    }
    program.rewrite(|cx| {
        let (one, all) = (cx.b.uint(1), cx.b.uint(limit as usize));
        let left = cx.b.alloc(crate::ir::Ty::U32, one);
        cx.b.store_at(left, 0, all);
        Limiter { cx, left, limit: limit.into(), depth: 0 }.block(&program.body)
    })
}

fn most_trips(program: &Program, block: &Block) -> u64 {
    let one = |inst: &Inst| {
        let inside = inst.blocks().iter().map(|block| most_trips(program, block)).max().unwrap_or(0);
        match inst {
            Inst::Loop(it) => (program.range(it.count).1 as u64).saturating_mul(inside.saturating_add(1)),
            _ => inside,
        }
    };
    block.insts.iter().map(one).fold(0, u64::saturating_add)
}

/// The trips that the block takes, if they are always the same.
fn exact_trips(program: &Program, block: &Block) -> Option<u64> {
    block.insts.iter().try_fold(0_u64, |sum, inst| {
        let trips = match inst {
            Inst::Loop(it) if program.is_counted(it) => {
                u64::from(program.number(it.count)?).saturating_mul(exact_trips(program, &it.body)?.saturating_add(1))
            }
            Inst::Loop(_) => return None,
            _ => inst.blocks().iter().all(|block| most_trips(program, block) == 0).then_some(0)?,
        };
        Some(sum.saturating_add(trips))
    })
}

struct Limiter<'a> {
    cx: Copier<'a>,
    left: Array,
    limit: u64,
    /// How many loops are around the current instruction.
    depth: usize,
}

replays!(Limiter<'a>);

impl<'a> Limiter<'a> {
    /// How many trips that cost `each` can still be paid for.
    fn affordable(&mut self, each: u64) -> Value {
        let left = self.cx.b.load_at(self.left, 0);
        self.b().with(Op::Div, left, each as f64)
    }

    /// Pays for `trips` that cost `each`. Faults if that is too much, and gives whether it is.
    fn charge(&mut self, trips: Value, each: u64) -> Value {
        let affordable = self.affordable(each);
        let b = &mut *self.cx.b;
        let (over, left, cost) =
            (b.lt(affordable, trips), b.load_at(self.left, 0), b.with(Op::Mul, trips, each as f64));
        b.fault(over, Fault::StepLimit);
        let (rest, none) = (b.sub(left, cost), b.uint(0));
        let rest = b.select(over, none, rest);
        b.store_at(self.left, 0, rest);
        over
    }

    fn limited(&mut self, it: &'a Loop) {
        let (from, mut head) = (self.cx.from, self.cx.head(it));
        let inside = exact_trips(from, &it.body);
        let each = inside.unwrap_or(0).saturating_add(1).min(self.limit + 1);
        let counted = from.is_counted(it);
        if counted {
            let over = self.charge(head.count, each);
            let total = self.b().number(head.count).map(|count| u64::from(count).saturating_mul(each));
            let unguarded = if self.depth == 0 { self.limit } else { UNGUARDED.min(self.limit) };
            if total.is_none_or(|total| total > unguarded) {
                let none = self.b().uint(0);
                head.count = self.b().select(over, none, head.count);
            }
        } else {
            // One trip too many tells a loop that was stopped from one that ended just in time.
            let affordable = self.affordable(each);
            let most = self.b().with(Op::Add, affordable, 1.0);
            head.count = self.b().min(head.count, most);
            if each > self.limit {
                self.b().fault(head.enter, Fault::StepLimit);
                head.enter = self.b().bool(false);
            }
        }

        self.depth += 1;
        self.copy_loop(it, head, |this, _| {
            if inside.is_some() {
                return (this.cx.block(&it.body), this.cx.get(it.again));
            }
            let (next, mut again) = (this.block(&it.body), this.cx.get(it.again));
            if !counted {
                this.cx.at(it.span);
                let one = this.b().uint(1);
                let over = this.charge(one, 1);
                let within = this.b().not(over);
                again = this.b().and(again, within);
            }
            (next, again)
        });
        self.depth -= 1;
        if !counted && inside.is_some() {
            self.cx.at(it.span);
            let trips = self.cx.get(it.trips);
            self.charge(trips, each);
        }
    }
}

impl<'a> Rewrite<'a> for Limiter<'a> {
    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            Inst::Loop(it) => self.limited(it),
            _ => self.copy(inst),
        }
    }
}
