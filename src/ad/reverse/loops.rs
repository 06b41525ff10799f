//! Reversing loops: with a tape, or without one where a loop only accumulates.

use rustc_hash::FxHashMap;

use super::memory::Kept;
use super::{Reverse, Trail};
use crate::ir::*;

/// A tape for at most this many trips has a fixed length, which lets a GPU keep it in thread memory.
const FIXED: i64 = 256;

/// The adjoints that an accumulating loop gives the values from outside it.
pub struct Sums {
    sums: Vec<Value>,
    /// The old out whose adjoint they must still be multiplied by, if it was not known in time.
    times: Option<Value>,
}

impl<'a> Reverse<'a, '_> {
    /// The adjoints that are known before a block is swept: those of values that only reach its results and outputs, by
    /// sums and constant factors. A loop whose results are among them is differentiated as it runs.
    pub(super) fn foresee(&mut self, block: &'a Block, seeds: &[Option<Value>]) -> FxHashMap<Value, Value> {
        let mut known = FxHashMap::default();
        if !block.insts.iter().any(|inst| matches!(inst, Inst::Loop(_))) {
            return known;
        }
        let (from, plan, b) = (self.cx.from, self.plan, &mut *self.cx.b);
        let mut partial: FxHashMap<Value, (u32, Value)> = FxHashMap::default();
        let mut add = |b: &mut Builder, known: &mut FxHashMap<Value, Value>, old: Value, term: Option<Value>| {
            let zero = b.float(0.0);
            let (seen, sum) = partial.entry(old).or_insert((0, zero));
            (*seen, *sum) = (*seen + 1, b.add(*sum, term.unwrap_or(zero)));
            if *seen == plan.uses[old.index()] {
                known.insert(old, *sum);
            }
        };
        block.results.iter().zip(seeds).for_each(|(&result, &seed)| add(b, &mut known, result, seed));
        for inst in block.insts.iter().rev() {
            match *inst {
                Inst::Store { array, index, value } => {
                    if let (Storage::Output(port), Some(index)) = (&from[array].storage, from.constant(index)) {
                        let index = b.scalar(index);
                        let seed = if plan.array(array) { (self.seed)(b, *port, index) } else { None };
                        add(b, &mut known, value, seed);
                    }
                }
                Inst::Def(value) if let (Def::Op(op, args), Some(&adjoint)) = (&from[value].def, known.get(&value)) => {
                    let factors = match (op, args.get(1).and_then(|&arg| from.constant(arg))) {
                        _ if !plan.value(value) => vec![],
                        (Op::Add, _) => vec![1.0, 1.0],
                        (Op::Sub, _) => vec![1.0, -1.0],
                        (Op::Neg, _) => vec![-1.0],
                        (Op::Mul, Some(factor)) => vec![factor.to_f64()],
                        _ => vec![],
                    };
                    for (&arg, factor) in args.iter().zip(factors) {
                        let term = b.with(Op::Scale, adjoint, factor);
                        add(b, &mut known, arg, Some(term));
                    }
                }
                Inst::Loop(ref it) if plan.only_accumulates(inst, it) => {
                    for (&init, out) in it.inits.iter().zip(&it.outs).filter(|it| plan.value(*it.1)) {
                        known.get(out).copied().into_iter().for_each(|adjoint| add(b, &mut known, init, Some(adjoint)));
                    }
                }
                _ => {}
            }
        }
        known
    }

    pub(super) fn sweep_loop(&mut self, inst: &'a Inst, it: &'a Loop, foreseen: &FxHashMap<Value, Value>) -> Trail {
        if !self.plan.only_accumulates(inst, it) {
            return self.sweep_taped(inst, it);
        }
        let (from, plan) = (self.cx.from, self.plan);
        let outs: Vec<Value> = it.outs.iter().copied().filter(|&out| plan.value(out)).collect();
        let arrays: Vec<Array> =
            [plan.read(inst), plan.written(inst)].concat().into_iter().filter(|&it| plan.array(it)).collect();
        // A local array's adjoints cannot be added to yet: the walk back has not reached this point of its history.
        if outs.iter().all(|out| foreseen.contains_key(out)) && arrays.iter().all(|&array| !from[array].is_local()) {
            let seeds: Vec<_> =
                it.outs.iter().map(|out| foreseen.get(out).copied().filter(|_| plan.value(*out))).collect();
            Trail::Summed(Sums { sums: self.accumulating(inst, it, &seeds), times: None })
        } else if let ([only], []) = (&outs[..], &arrays[..]) {
            let one = self.b().float(1.0);
            let seeds: Vec<_> = it.outs.iter().map(|out| (out == only).then_some(one)).collect();
            Trail::Summed(Sums { sums: self.accumulating(inst, it, &seeds), times: Some(*only) })
        } else {
            self.copy(inst);
            Trail::Deferred
        }
    }

    /// Runs an accumulating loop, reversing each trip at once. Gives the sums of the free values' adjoints.
    fn accumulating(&mut self, inst: &'a Inst, it: &'a Loop, seeds: &[Option<Value>]) -> Vec<Value> {
        let (free, mut head) = (self.plan.free(inst), self.cx.head(it));
        let earlier = self.take_or_zero(&free);
        head.inits.extend(free.iter().map(|_| self.cx.b.float(0.0)));
        let sums = self.copy_loop(it, head, |this, sums| {
            this.give(&free, sums);
            let next = this.reverse(&it.body, seeds);
            this.take(&it.params);
            ([next, this.take_or_zero(&free)].concat(), this.cx.get(it.again))
        });
        self.give(&free, &earlier);
        sums
    }

    pub(super) fn back_accumulating(&mut self, inst: &'a Inst, it: &'a Loop, done: Option<Sums>) {
        let zero = self.b().float(0.0);
        let times =
            done.as_ref().and_then(|done| done.times).map(|out| self.adjoints.get(&out).copied().unwrap_or(zero));
        let seeds = self.take(&it.outs);
        let sums = done.map_or_else(|| self.accumulating(inst, it, &seeds), |done| done.sums);
        let sums: Vec<Value> =
            sums.into_iter().map(|sum| times.map_or(sum, |times| self.b().scale(times, sum))).collect();
        self.give(&self.plan.free(inst), &sums);
        self.give(&it.inits, &seeds.into_iter().map(|seed| seed.unwrap_or(zero)).collect::<Vec<_>>());
    }

    fn sweep_taped(&mut self, inst: &'a Inst, it: &'a Loop) -> Trail {
        let (from, head) = (self.cx.from, self.cx.head(it));
        debug_assert!(from.is_counted(it), "`reshape` counts the loops that need tapes");
        let most = self.b().range(head.count).1;
        let runs = if most <= FIXED { self.b().uint(most as usize) } else { head.count };
        let kept = self.prepare(inst, runs, Storage::Tape);
        let tape = |(&param, &next): (&Value, &Value)| {
            // A tape belongs to the line that computes the value, where there is just one.
            self.cx.at(if matches!(from[next].def, Def::Op(..)) { from[next].span } else { it.span });
            self.cx.b.alloc_at(self.cx.b.depth(), from[param].ty, runs, Storage::Tape)
        };
        let tapes: Vec<Array> = it.params.iter().zip(&it.body.results).map(tape).collect();
        self.cx.at(it.span);
        self.copy_loop(it, head, |this, _| {
            let (index, params) = (this.cx.get(it.index), this.cx.get_all(&it.params));
            tapes.iter().zip(params).for_each(|(&tape, param)| this.b().store(tape, index, param));
            (this.keeping(&kept, index, |this| this.block(&it.body)), this.cx.get(it.again))
        });
        Trail::Taped(kept, tapes)
    }

    pub(super) fn back_taped(&mut self, inst: &'a Inst, it: &'a Loop, kept: &Kept, tapes: &[Array]) {
        let (plan, count) = (self.plan, self.cx.head(it).count);
        let active = |values: &[Value]| {
            values.iter().zip(&it.params).filter(|(_, param)| plan.value(**param)).map(|it| *it.0).collect::<Vec<_>>()
        };
        let (params, free) = (active(&it.params), plan.free(inst));
        let inits = self.take_or_zero(&[active(&it.outs), free.clone()].concat());
        let last = self.b().with(Op::Sub, count, 1.0);
        let outs = self.fold(count, inits, |this, step, carried| {
            let index = this.b().sub(last, step);
            this.cx.set(it.index, index);
            for (&param, &tape) in it.params.iter().zip(tapes) {
                let value = this.b().load(tape, index);
                this.cx.set(param, value);
            }
            let mut adjoints = carried.iter().copied();
            let seeds: Vec<_> =
                it.params.iter().map(|&it| if plan.value(it) { adjoints.next() } else { None }).collect();
            this.give(&free, &carried[params.len()..]);
            this.recalling(inst, kept, index, |this| drop(this.reverse(&it.body, &seeds)));
            this.take_or_zero(&[&params[..], &free].concat())
        });
        self.give(&[active(&it.inits), free].concat(), &outs);
    }
}
