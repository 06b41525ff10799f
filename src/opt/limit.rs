//! Bounds the trips that one evaluation may take, so that no kernel can hang a device.
//!
//! A variable holds the trips that are left. Loops are charged for as a whole where possible, so that counted loops stay
//! counted, short ones can still be unrolled, and innermost loops do no more work in each trip.
//!
//! A custom function that loops takes the trips that are left as one more parameter, and gives them back as one more
//! result. Its rule takes them too, and what that spends is not charged.

use crate::ir::{Array, Block, Build, Copier, Custom, Fault, Inst, Loop, Op, Program, Rewrite, Ty, Value, replays};

/// A nest of at most this many trips is charged for, but runs even when the trips are spent.
const UNGUARDED: u64 = 64;

pub fn limit_steps(program: Program, limit: u32) -> Program {
    let (limit, calls) = (u64::from(limit.min(u32::MAX - 1)), &call_trips(&program.customs)[..]);
    let rules = program.customs.iter().map(|it| &it.rule);
    if rules.chain([&program]).all(|it| most_trips(it, calls, &it.body) <= limit) {
        return program;
    }
    let limited = |part: &Program, is_called: bool, gives_back: bool| {
        part.rewrite(|cx| {
            let (one, all) = (cx.b.uint(1), if is_called { cx.b.param(Ty::U32) } else { cx.b.uint(limit as usize) });
            let left = cx.b.alloc(Ty::U32, one);
            cx.b.store_at(left, 0, all);
            let mut limiter = Limiter { cx, calls, left, limit, depth: is_called.into() };
            let mut results = limiter.block(&part.body);
            results.extend(gives_back.then(|| limiter.b().load_at(left, 0)));
            results
        })
    };
    let custom = |(it, &trips): (&Custom, &u64)| match trips {
        0 => it.clone(),
        _ => Custom { function: limited(&it.function, true, true), rule: limited(&it.rule, true, false), ..it.clone() },
    };
    let mut new = limited(&program, false, false);
    new.customs = program.customs.iter().zip(calls).map(custom).collect();
    new
}

/// The most trips of a call to each custom function. It is 0 only if the rule has no loop either.
fn call_trips(customs: &[Custom]) -> Vec<u64> {
    let mut calls = vec![0; customs.len()];
    loop {
        let most = |it: &Program| most_trips(it, &calls, &it.body);
        let next: Vec<u64> = customs.iter().map(|it| most(&it.function).max(most(&it.rule).min(1))).collect();
        if next == calls {
            return calls;
        }
        calls = next;
    }
}

fn most_trips(program: &Program, calls: &[u64], block: &Block) -> u64 {
    let one = |inst: &Inst| {
        let inside = inst.blocks().iter().map(|block| most_trips(program, calls, block)).max().unwrap_or(0);
        match inst {
            Inst::Loop(it) if program.filled(it).is_some() => 0,
            Inst::Loop(it) => (program.range(it.count).1 as u64).saturating_mul(inside.saturating_add(1)),
            Inst::Call(call) => calls[call.custom],
            _ => inside,
        }
    };
    block.insts.iter().map(one).fold(0, u64::saturating_add)
}

/// The trips that the block takes, if they are always the same.
fn exact_trips(program: &Program, calls: &[u64], block: &Block) -> Option<u64> {
    block.insts.iter().try_fold(0_u64, |sum, inst| {
        let trips = match inst {
            Inst::Loop(it) if program.filled(it).is_some() => 0,
            Inst::Loop(it) if program.is_counted(it) => {
                let each = exact_trips(program, calls, &it.body)?.saturating_add(1);
                u64::from(program.number(it.count)?).saturating_mul(each)
            }
            Inst::Loop(_) => return None,
            Inst::Call(call) => (calls[call.custom] == 0).then_some(0)?,
            _ => inst.blocks().iter().all(|block| most_trips(program, calls, block) == 0).then_some(0)?,
        };
        Some(sum.saturating_add(trips))
    })
}

struct Limiter<'a, 'c> {
    cx: Copier<'a>,
    calls: &'c [u64],
    left: Array,
    limit: u64,
    /// How many loops and calls are around the current instruction.
    depth: usize,
}

replays!(Limiter<'a, '_>);

impl<'a> Limiter<'a, '_> {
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
        let inside = exact_trips(from, self.calls, &it.body);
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

impl<'a> Rewrite<'a> for Limiter<'a, '_> {
    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            Inst::Loop(it) if self.cx.from.filled(it).is_none() => self.limited(it),
            Inst::Call(call) if self.calls[call.custom] > 0 => {
                let args = [self.cx.get_all(&call.args), vec![self.cx.b.load_at(self.left, 0)]].concat();
                let types: Vec<Ty> = call.outs.iter().map(|&out| self.cx.from[out].ty).chain([Ty::U32]).collect();
                let outs = self.cx.b.call(call.custom, args, &types);
                self.cx.set_all(&call.outs, &outs);
                self.cx.b.store_at(self.left, 0, outs[call.outs.len()]);
            }
            _ => self.copy(inst),
        }
    }
}
