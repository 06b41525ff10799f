//! Recovers counted loops from those that step a counter toward a fixed bound, and stops carrying what never changes.
//!
//! Such a loop that can also end early keeps its condition, and gains its most trips. It then needs no step limit or
//! checkpoints if those are few, and its counter is the same in every lane.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Build, Builder, Copier, Def, Inst, Loop, Op, Program, Rewrite, Scalar, Ty, Value, replays};

/// `None` if there is nothing to do.
pub fn recover(program: &Program) -> Option<Program> {
    let is_constant = |it: &Loop| (0..it.params.len()).any(|at| never_changes(it, at));
    let useful =
        |inst: &Inst| matches!(inst, Inst::Loop(it) if is_constant(it) || Counter::of(program, inst, it).is_some());
    program.has(useful).then(|| program.rewrite(|cx| Recovery { cx }.block(&program.body)))
}

fn never_changes(it: &Loop, at: usize) -> bool {
    it.body.results[at] == it.params[at] || it.body.results[at] == it.inits[at]
}

/// What is known of a trip that is not the last.
#[derive(Default)]
struct Going {
    /// Conditions that hold.
    truths: Vec<Value>,
    /// The outs of branches that can have gone only one way, and what they are then.
    outs: FxHashMap<Value, Value>,
}

impl Going {
    fn of(program: &Program, it: &Loop) -> Self {
        let mut branches = FxHashMap::default();
        it.body.walk(&mut |inst| {
            if let Inst::If(branch) = inst {
                branches.extend(branch.outs.iter().enumerate().map(|(at, &out)| (out, (branch, at))));
            }
        });
        let (mut going, mut next) = (Self::default(), vec![it.again]);
        let mut seen = FxHashSet::default();
        while let Some(truth) = next.pop() {
            if !seen.insert(truth) {
                continue;
            }
            going.truths.push(truth);
            if let Def::Op(Op::And, both) = &program[truth].def {
                next.extend(both);
            } else if let Some(&(branch, at)) = branches.get(&truth)
                && let Some(ended) =
                    branch.arms.iter().position(|arm| program.constant(arm.results[at]) == Some(Scalar::Bool(false)))
            {
                let results = &branch.arms[1 - ended].results;
                going.outs.extend(branch.outs.iter().copied().zip(results.iter().copied()));
                next.push(results[at]);
                next.extend((ended == 1).then_some(branch.cond));
            }
        }
        going
    }

    fn value(&self, value: Value) -> Value {
        std::iter::successors(Some(value), |it| self.outs.get(it).copied()).last().unwrap_or(value)
    }
}

/// A carried integer that moves by a constant, and must pass a comparison with an unchanging bound for the loop to go on.
struct Counter {
    position: usize,
    step: i64,
    bound: Value,
    test: Op,
    /// Whether the counter is the test's first operand.
    first: bool,
    /// Whether nothing else ends the loop.
    alone: bool,
}

impl Counter {
    fn of(program: &Program, inst: &Inst, it: &Loop) -> Option<Self> {
        if program.is_counted(it) {
            return None;
        }
        let going = Going::of(program, it);
        going.truths.iter().find_map(|&truth| Self::tested_by(truth, &going, program, inst, it))
    }

    fn tested_by(truth: Value, going: &Going, program: &Program, inst: &Inst, it: &Loop) -> Option<Self> {
        let Def::Op(test @ (Op::Lt | Op::Le | Op::Ne), sides) = &program[truth].def else { return None };
        [true, false].into_iter().find_map(|first| {
            let (next, bound) = if first { (sides[0], sides[1]) } else { (sides[1], sides[0]) };
            let Def::Op(op @ (Op::Add | Op::Sub), terms) = &program[next].def else { return None };
            let position = it.params.iter().position(|&param| param == terms[0])?;
            let step = program.constant(terms[1])?.to_f64() as i64 * if *op == Op::Add { 1 } else { -1 };
            let approaches = if *test == Op::Ne { step.abs() == 1 } else { (step > 0) == first && step != 0 };
            let sound = program[next].ty != Ty::Float && going.value(it.body.results[position]) == next && approaches;
            let counter = Self { position, step, bound, test: *test, first, alone: truth == it.again };
            // One that wraps past its bound never stops if it steps by a power of two, and otherwise not in 16 million trips.
            let is_endless = step.abs() <= 256 || step.abs().count_ones() == 1;
            let ends_in_step = || !counter.may_wrap(program, bound) || (counter.alone && is_endless);
            (sound && ends_in_step() && !inst.inner_values().contains(&bound)).then_some(counter)
        })
    }

    fn may_wrap(&self, program: &Program, bound: Value) -> bool {
        let (least, most): (i64, i64) =
            if program[bound].ty == Ty::I32 { (i32::MIN.into(), i32::MAX.into()) } else { (0, u32::MAX.into()) };
        let room = if self.step > 0 { most - program.range(bound).1 } else { program.range(bound).0 - least };
        room < self.step.abs() - i64::from(self.test != Op::Le)
    }

    fn holds(&self, b: &mut Builder, counter: Value, bound: Value) -> Value {
        b.op(self.test, &if self.first { [counter, bound] } else { [bound, counter] })
    }

    /// The counter after that many trips.
    fn after(&self, b: &mut Builder, start: Value, trips: Value) -> Value {
        let trips = b.convert(trips, b[start].ty);
        let moved = b.with(Op::Mul, trips, self.step.abs() as f64);
        if self.step > 0 { b.add(start, moved) } else { b.sub(start, moved) }
    }

    fn count(&self, b: &mut Builder, start: Value, bound: Value) -> Value {
        let (low, high) = if self.step > 0 { (start, bound) } else { (bound, start) };
        let high = if self.test == Op::Ne { high } else { b.max(high, low) };
        let distance = b.sub(high, low);
        let distance = b.convert(distance, Ty::U32);
        let (stride, strict) = (self.step.abs(), i64::from(self.test != Op::Le));
        if stride == 1 && strict == 1 {
            return distance;
        }
        let (enter, reach) = (self.holds(b, start, bound), b.with(Op::Sub, distance, strict as f64));
        let later = b.with(Op::Div, reach, stride as f64);
        let (count, none) = (b.with(Op::Add, later, 1.0), b.uint(0));
        let count = b.select(enter, count, none);

        if !self.may_wrap(b, bound) {
            return count;
        }
        // The step limit reports a counter that wraps.
        let last = self.after(b, start, count);
        let (endless, forever) = (self.holds(b, last, bound), b.uint(usize::MAX));
        b.select(endless, forever, count)
    }
}

struct Recovery<'a> {
    cx: Copier<'a>,
}

replays!(Recovery<'a>);

impl<'a> Rewrite<'a> for Recovery<'a> {
    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Loop(it) = inst else { return self.copy(inst) };
        let mut head = self.cx.head(it);
        let inits = head.inits.clone();
        let counter = Counter::of(self.cx.from, inst, it).and_then(|counter| {
            let (start, bound) = (inits[counter.position], self.cx.get(counter.bound));
            let unbounded = self.b().number(head.count) == Some(u32::MAX);
            let holds = counter.holds(self.cx.b, start, bound);
            let is_tested = holds == head.enter || (!counter.alone && holds == self.b().bool(true));
            (unbounded && is_tested).then_some((counter, start, bound))
        });
        if let Some((counter, start, bound)) = &counter {
            head.count = counter.count(self.cx.b, *start, *bound);
            if counter.alone {
                head.enter = self.b().bool(true);
            }
        }
        let (count, constants) = (head.count, (0..inits.len()).filter(|&at| never_changes(it, at)).collect::<Vec<_>>());

        self.copy_loop(it, head, |this, _| {
            constants.iter().for_each(|&at| this.cx.set(it.params[at], inits[at]));
            let Some((counter, start, bound)) = &counter else { return (this.block(&it.body), this.cx.get(it.again)) };
            let index = this.cx.get(it.index);
            let b = this.b();
            let now = counter.after(b, *start, index);
            // Unless it can wrap, the counter lies between its start and its bound.
            if b.range(count).1 < u32::MAX.into()
                && counter.test != Op::Ne
                && b.constant(now).is_none()
                && now != *start
            {
                let strict = i64::from(counter.test == Op::Lt);
                let (from, to) = (b.range(*start), b.range(*bound));
                let (low, high) = if counter.step > 0 { (from.0, to.1 - strict) } else { (to.0 + strict, from.1) };
                b.assume(now, low, high);
            }
            this.cx.set(it.params[counter.position], now);
            (this.block(&it.body), if counter.alone { this.b().bool(true) } else { this.cx.get(it.again) })
        });
        constants.iter().for_each(|&at| self.cx.set(it.outs[at], inits[at]));
        if let Some((counter @ Counter { alone: true, .. }, start, _)) = counter {
            let last = counter.after(self.cx.b, start, count);
            self.cx.set(it.outs[counter.position], last);
        }
    }
}
