//! Forward mode: replays a program with up to 64 slots of slopes beside each float.
//!
//! [`Jets`] differentiates operations. This walk carries the slots through memory, branches, loops and calls.

use rustc_hash::FxHashMap;

use super::jets::{Algebra, Jets};
use crate::ir::*;

/// Where a forward pass gets its inputs' slopes, and what it does with its outputs'.
pub trait Ends {
    /// The slots that may be nonzero for an element of an input, or for any of them, as bits.
    fn active(&self, port: usize, element: Option<u32>) -> u64;
    fn seed(&self, b: &mut Builder, port: usize, element: Value, slot: usize) -> Value;
    /// Takes an element of an output, and its slots.
    fn sink(&self, b: &mut Builder, port: usize, element: Value, value: Value, slots: &[Value]);
}

pub struct Pass<'p> {
    pub program: &'p Program,
    pub inputs: &'p [Place],
    /// Where the program's own outputs go. Without them its faults are dropped too, as a pass that repeats another needs.
    pub outputs: Option<&'p [Place]>,
    pub ends: &'p dyn Ends,
}

/// The lowest `width` bits.
pub fn all_slots(width: usize) -> u64 {
    u64::MAX.checked_shr(64 - width as u32).unwrap_or(0)
}

impl Pass<'_> {
    pub fn run(&self, b: &mut Builder, algebra: Algebra, width: usize) {
        let program = self.program;
        let mut seeds = Vec::new();
        program.body.walk(&mut |inst| {
            if let Inst::Def(value) = *inst
                && let Def::Load(array, index) = program[value].def
                && let Storage::Input(port) = program[array].storage
            {
                seeds.push((Node::Value(value), self.ends.active(port, program.number(index))));
            }
        });
        let cx = Copier::new(program, b, self.inputs, self.outputs.unwrap_or_default());
        Forward::new(cx, self, &mut Jets::new(algebra), width, seeds).block(&program.body);
    }
}

struct Forward<'a, 'p> {
    cx: Copier<'a>,
    pass: &'p Pass<'p>,
    jets: &'p mut Jets,
    width: usize,
    flow: Flow,
    /// For each node of `flow`, the slots that may be nonzero.
    active: Vec<u64>,
    shadows: FxHashMap<(Array, usize), Array>,
}

replays!(Forward<'a, '_>);

impl<'a, 'p> Forward<'a, 'p> {
    fn new(cx: Copier<'a>, pass: &'p Pass<'p>, jets: &'p mut Jets, width: usize, seeds: Vec<(Node, u64)>) -> Self {
        let flow = Flow::of(cx.from);
        let active = flow.spread(seeds, false);
        Self { cx, pass, jets, width, flow, active, shadows: FxHashMap::default() }
    }

    fn slots(&self, node: Node) -> impl Iterator<Item = usize> + use<> {
        let bits = self.active[self.flow.index(node)];
        (0..self.width).filter(move |slot| bits >> slot & 1 == 1)
    }

    /// Pairs of (position, slot) for the active slots of values that a region binds.
    fn carried(&self, bound: &[Value]) -> Vec<(usize, usize)> {
        bound.iter().enumerate().flat_map(|(at, &it)| self.slots(Node::Value(it)).map(move |slot| (at, slot))).collect()
    }

    /// `values`, followed by their carried slots.
    fn with_slots(&mut self, mut values: Vec<Value>, carried: &[(usize, usize)]) -> Vec<Value> {
        for &(at, slot) in carried {
            values.push(self.jets.or_zero(self.cx.b, values[at], slot));
        }
        values
    }

    fn bind(&mut self, old: &[Value], carried: &[(usize, usize)], slopes: &[Value]) {
        for (&(at, slot), &slope) in carried.iter().zip(slopes) {
            let value = self.cx.get(old[at]);
            self.jets.seed(self.cx.b, value, slot, Some(slope));
        }
    }

    fn definition(&mut self, old: Value) {
        let (from, new) = (self.cx.from, self.cx.get(old));
        let Def::Load(array, index) = from[old].def else {
            // Asking in program order keeps the recursion in `Jets` shallow.
            return (0..self.width).for_each(|slot| _ = self.jets.get(self.cx.b, new, slot));
        };
        let index = self.cx.get(index);
        for slot in self.slots(Node::Value(old)) {
            let slope = match from[array].storage {
                Storage::Input(port) => self.pass.ends.seed(self.cx.b, port, index, slot),
                _ => self.cx.b.load(self.shadows[&(array, slot)], index),
            };
            self.jets.seed(self.cx.b, new, slot, Some(slope));
        }
    }

    fn store(&mut self, inst: &'a Inst, array: Array, index: Value, value: Value) {
        let (index, value) = (self.cx.get(index), self.cx.get(value));
        if let Storage::Output(port) = self.cx.from[array].storage {
            if self.pass.outputs.is_some() {
                self.copy(inst);
            }
            let slots: Vec<Value> = (0..self.width).map(|slot| self.jets.or_zero(self.cx.b, value, slot)).collect();
            return self.pass.ends.sink(self.cx.b, port, index, value, &slots);
        }
        self.copy(inst);
        for slot in self.slots(Node::Array(array)) {
            let slope = self.jets.or_zero(self.cx.b, value, slot);
            self.cx.b.store(self.shadows[&(array, slot)], index, slope);
        }
    }

    /// The call stays, for higher orders to find its rule again. The rule is inlined, and is differentiated in turn.
    fn call(&mut self, call: &Call) {
        let (args, outs) = (self.cx.get_all(&call.args), self.cx.get_all(&call.outs));
        if call.outs.iter().all(|&out| self.slots(Node::Value(out)).next().is_none()) || self.cx.b.is_full() {
            return;
        }
        let rule = &self.pass.program.customs[call.custom].rule;
        let mut cx = Copier::new(rule, self.cx.b, self.pass.inputs, &[]);
        cx.set_all(&rule.params, &args);
        let width = if self.jets.algebra == Algebra::Orders { self.width - 1 } else { 0 };
        let seeds = rule.params.iter().map(|&param| (Node::Value(param), all_slots(width))).collect();
        let partials = Forward::new(cx, self.pass, self.jets, width, seeds).block(&rule.body);

        let b = &mut *self.cx.b;
        let floats: Vec<_> = args.into_iter().filter(|&arg| b[arg].ty == Ty::Float).enumerate().collect();
        for (&out, row) in outs.iter().zip(partials.chunks(floats.len())) {
            for slot in (0..self.width).filter(|_| b[out].ty == Ty::Float).collect::<Vec<_>>() {
                let slope = self.jets.custom(b, &floats, row, slot);
                self.jets.seed(b, out, slot, slope);
            }
        }
    }
}

impl<'a> Rewrite<'a> for Forward<'a, '_> {
    fn inst(&mut self, inst: &'a Inst) {
        match inst {
            Inst::Fault { .. } if self.pass.outputs.is_none() => {}
            Inst::Fault { .. } | Inst::Note(_) => self.copy(inst),
            Inst::Def(value) => {
                self.copy(inst);
                self.definition(*value);
            }
            Inst::Alloc(old) => {
                self.copy(inst);
                let new = self.cx.place(*old).array;
                for slot in self.slots(Node::Array(*old)) {
                    let b = &mut *self.cx.b;
                    self.shadows
                        .insert((*old, slot), b.alloc_at(b.depth(), Ty::Float, b[new].len, b[new].storage.clone()));
                }
            }
            &Inst::Store { array, index, value } => self.store(inst, array, index, value),
            Inst::Call(call) => {
                self.copy(inst);
                self.call(call);
            }
            Inst::If(it) => {
                let (cond, carried) = (self.cx.get(it.cond), self.carried(&it.outs));
                let outs = self.branch(cond, |this, side| {
                    let results = this.block(&it.arms[side]);
                    this.with_slots(results, &carried)
                });
                self.cx.set_all(&it.outs, &outs);
                self.bind(&it.outs, &carried, &outs[it.outs.len()..]);
            }
            Inst::Loop(it) => {
                let (mut head, carried) = (self.cx.head(it), self.carried(&it.params));
                head.inits = self.with_slots(head.inits, &carried);
                let last = self.copy_loop(it, head, |this, slopes| {
                    this.bind(&it.params, &carried, slopes);
                    let next = this.block(&it.body);
                    (this.with_slots(next, &carried), this.cx.get(it.again))
                });
                self.bind(&it.outs, &carried, &last);
            }
        }
    }
}
