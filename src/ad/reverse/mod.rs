//! Reverse mode.
//!
//! # How a block is reversed
//!
//! A block is *swept* forward, which brings its values into scope, and then walked *back*, which adds up adjoints.
//! Values computed once are thus used directly. The values inside a branch or loop are out of scope by then, so walking
//! back over a region runs its block again, and reverses that in the same way. What this needs is kept during the sweep:
//!
//! - a loop's carried values, on a tape ([`loops`]), unless the loop only accumulates;
//! - what the region reads from memory that changes later ([`memory`]).
//!
//! Everything is kept and everything is recomputed; dead code elimination then leaves only what the adjoints read.

mod checkpoint;
mod loops;
mod memory;
mod plan;

use rustc_hash::FxHashMap;

pub use checkpoint::reshape;
pub use plan::Plan;

use super::jets::plus;
use super::rules;
use crate::ir::*;
use loops::Sums;
use memory::{Kept, Route};

/// The adjoint of an element of an output port, or `None` for zero.
pub type Seed<'s> = &'s dyn Fn(&mut Builder, usize, Value) -> Option<Value>;

/// Builds one sweep and walk of a program that [`reshape`] has seen. Its outputs and faults are produced only if
/// `outputs` is given. Gives the adjoints of each input, as an array, if it has any.
pub fn pull_back(
    b: &mut Builder,
    plan: &Plan,
    inputs: &[Place],
    outputs: Option<&[Place]>,
    seed: Seed,
) -> Vec<Option<Array>> {
    let program = plan.program;
    let cx = Copier::new(program, b, inputs, outputs.unwrap_or_default());
    let (adjoints, shadows, routes, muted) = Default::default();
    let mut reverse =
        Reverse { cx, plan, inputs, seed, adjoints, shadows, routes, muted, first_run: outputs.is_some() };
    let ports: Vec<Array> = program.arrays().filter(|&it| matches!(program[it].storage, Storage::Input(_))).collect();
    ports.iter().for_each(|&port| reverse.make_shadow(port));
    reverse.reverse(&program.body, &[]);
    ports.iter().map(|port| reverse.shadows.get(port).copied()).collect()
}

struct Reverse<'a, 'p> {
    cx: Copier<'a>,
    plan: &'p Plan<'a>,
    inputs: &'p [Place],
    seed: Seed<'p>,
    /// By old value. A missing one is zero.
    adjoints: FxHashMap<Value, Value>,
    /// The adjoints of each active old array's elements.
    shadows: FxHashMap<Array, Array>,
    /// The old loads that are being kept or recalled.
    routes: FxHashMap<Value, Route>,
    /// The old arrays whose stores are dropped, because the region that makes them is being run again.
    muted: Vec<Array>,
    /// Whether this run of the code is the one that writes outputs and raises faults.
    first_run: bool,
}

replays!(Reverse<'a, '_>);

/// What a region's sweep leaves for the walk back.
enum Trail {
    Nothing,
    Branch(Kept),
    Taped(Kept, Vec<Array>),
    /// An accumulating loop that is differentiated on the way back.
    Deferred,
    /// An accumulating loop that was differentiated during the sweep.
    Summed(Sums),
}

impl<'a> Reverse<'a, '_> {
    /// Sweeps a block and walks back over it, from the adjoints of its results. Gives its results.
    fn reverse(&mut self, block: &'a Block, seeds: &[Option<Value>]) -> Vec<Value> {
        let foreseen = self.foresee(block, seeds);
        let trails: Vec<Trail> = block.insts.iter().map(|inst| self.sweep(inst, &foreseen)).collect();
        let results = self.cx.get_all(&block.results);

        for inst in &block.insts {
            if let Inst::Alloc(array) = *inst {
                self.make_shadow(array);
            }
        }
        for (&result, seed) in block.results.iter().zip(seeds) {
            seed.iter().for_each(|&seed| self.accumulate(result, seed));
        }
        let first_run = std::mem::replace(&mut self.first_run, false);
        for (inst, trail) in block.insts.iter().zip(trails).rev() {
            // Past the size limit the program is refused, so there is no point in growing it.
            if !self.cx.b.is_full() {
                self.back(inst, trail);
            }
        }
        self.first_run = first_run;
        results
    }

    fn sweep(&mut self, inst: &'a Inst, foreseen: &FxHashMap<Value, Value>) -> Trail {
        match inst {
            Inst::If(_) if self.plan.matters(inst) => {
                let (one, zero) = (self.b().uint(1), self.b().uint(0));
                let kept = self.prepare(inst, one, Storage::Local);
                self.keeping(&kept, zero, |this| this.copy(inst));
                Trail::Branch(kept)
            }
            Inst::Loop(it) if self.plan.matters(inst) => self.sweep_loop(inst, it, foreseen),
            _ => {
                self.inst(inst);
                Trail::Nothing
            }
        }
    }

    fn make_shadow(&mut self, array: Array) {
        if self.plan.array(array) {
            let len = self.cx.get(self.cx.from[array].len);
            let shadow = self.b().alloc(Ty::Float, len);
            self.b().clear(shadow);
            self.shadows.insert(array, shadow);
        }
    }

    fn accumulate(&mut self, old: Value, term: Value) {
        if self.plan.value(old)
            && let Some(sum) = plus(self.cx.b, self.adjoints.get(&old).copied(), term)
        {
            self.adjoints.insert(old, sum);
        }
    }

    /// Removes the adjoints of old values.
    fn take(&mut self, old: &[Value]) -> Vec<Option<Value>> {
        old.iter().map(|value| self.adjoints.remove(value)).collect()
    }

    /// Removes the adjoints of old values, for a region to carry.
    fn take_or_zero(&mut self, old: &[Value]) -> Vec<Value> {
        self.take(old).into_iter().map(|adjoint| adjoint.unwrap_or(self.cx.b.float(0.0))).collect()
    }

    fn give(&mut self, old: &[Value], adjoints: &[Value]) {
        old.iter().zip(adjoints).for_each(|(&value, &adjoint)| self.accumulate(value, adjoint));
    }

    fn back(&mut self, inst: &'a Inst, trail: Trail) {
        let from = self.cx.from;
        match (inst, trail) {
            (&Inst::Def(value), _) if let Some(adjoint) = self.adjoints.remove(&value) => {
                self.cx.at(from[value].span);
                match &from[value].def {
                    Def::Op(op, args) => self.back_operation(*op, args, value, adjoint),
                    &Def::Load(array, index) => {
                        let (shadow, index, b) = (self.shadows[&array], self.cx.get(index), self.b());
                        let before = b.load(shadow, index);
                        let after = b.add(before, adjoint);
                        b.store(shadow, index, after);
                    }
                    def => unreachable!("{def:?} needs no instruction"),
                }
            }
            (&Inst::Store { array, index, value }, _) if self.plan.array(array) => {
                let index = self.cx.get(index);
                let adjoint = match from[array].storage {
                    Storage::Output(port) => (self.seed)(self.cx.b, port, index),
                    _ => {
                        // What the element held before this store had no part in anything after it.
                        let (shadow, b) = (self.shadows[&array], self.b());
                        let (adjoint, zero) = (b.load(shadow, index), b.float(0.0));
                        b.store(shadow, index, zero);
                        Some(adjoint)
                    }
                };
                adjoint.into_iter().for_each(|adjoint| self.accumulate(value, adjoint));
            }
            (Inst::Call(call), _) => self.back_call(call),
            (Inst::If(it), Trail::Branch(kept)) => {
                let (seeds, free, cond) = (self.take(&it.outs), self.plan.free(inst), self.cx.get(it.cond));
                let (before, zero) = (self.take_or_zero(&free), self.b().uint(0));
                let after = self.branch(cond, |this, side| {
                    this.give(&free, &before);
                    this.recalling(inst, &kept, zero, |this| drop(this.reverse(&it.arms[side], &seeds)));
                    this.take_or_zero(&free)
                });
                self.give(&free, &after);
            }
            (Inst::Loop(it), Trail::Taped(kept, tapes)) => self.back_taped(inst, it, &kept, &tapes),
            (Inst::Loop(it), Trail::Deferred) => self.back_accumulating(inst, it, None),
            (Inst::Loop(it), Trail::Summed(sums)) => self.back_accumulating(inst, it, Some(sums)),
            _ => {}
        }
    }

    fn back_operation(&mut self, op: Op, old: &[Value], value: Value, adjoint: Value) {
        let (args, out) = (self.cx.get_all(old), self.cx.get(value));
        for (at, &operand) in old.iter().enumerate().filter(|(_, operand)| self.plan.value(**operand)) {
            let b = self.b();
            let zero = b.float(0.0);
            let term = match (op, at) {
                (Op::Select, 1) => b.select(args[0], adjoint, zero),
                (Op::Select, _) => b.select(args[0], zero, adjoint),
                // Both factors of a square at once.
                (Op::Mul, 1) if old[0] == old[1] => continue,
                (Op::Mul, _) if old[0] == old[1] => {
                    let twice = b.with(Op::Mul, adjoint, 2.0);
                    b.scale(twice, args[0])
                }
                _ => {
                    let factors = rules::partial(b, op, &args, out, at);
                    factors.into_iter().rfold(adjoint, |adjoint, factor| b.scale(adjoint, factor))
                }
            };
            self.accumulate(operand, term);
        }
    }

    fn back_call(&mut self, call: &Call) {
        let (from, adjoints) = (self.cx.from, self.take(&call.outs));
        if adjoints.iter().all(Option::is_none) {
            return;
        }
        let args = self.cx.get_all(&call.args);
        let partials = self.cx.b.apply(&from.customs[call.custom].rule, self.inputs, &args);
        let floats: Vec<Value> = call.args.iter().copied().filter(|&arg| from[arg].ty == Ty::Float).collect();
        for (adjoint, row) in adjoints.into_iter().zip(partials.chunks(floats.len())) {
            for (&arg, &partial) in floats.iter().zip(row).filter(|_| adjoint.is_some()) {
                let term = adjoint.map(|adjoint| self.b().scale(adjoint, partial));
                term.into_iter().for_each(|term| self.accumulate(arg, term));
            }
        }
    }
}
