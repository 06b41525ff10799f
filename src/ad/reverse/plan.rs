//! What reverse mode needs to know about a program before it builds anything.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::*;

pub struct Plan<'a> {
    pub program: &'a Program,
    flow: Flow,
    /// For each node of `flow`: whether it lies on a path from a chosen input to a chosen output.
    active: Vec<bool>,
    /// How many instructions read each value.
    pub uses: Vec<u32>,
    /// Each region's position in program order, by its address.
    starts: FxHashMap<*const Inst, usize>,
    /// For each array, the position after which it no longer changes.
    settled: Vec<usize>,
}

/// What a region reads from memory that may have changed by the time the region is run again.
#[derive(Default)]
pub struct Reads {
    /// Loads that run at most once, whose values are kept.
    pub loads: Vec<Value>,
    /// Arrays that a loop inside it reads, which are kept whole.
    pub arrays: Vec<Array>,
}

impl<'a> Plan<'a> {
    pub fn new(program: &'a Program, inputs: &[usize], outputs: &[usize]) -> Self {
        let flow = Flow::of(program);
        let [inputs, outputs] = [inputs, outputs].map(FxHashSet::from_iter);
        let reach = |backward: bool| {
            let chosen = program.arrays().filter(|&array| match program[array].storage {
                Storage::Input(port) => !backward && inputs.contains(&port),
                Storage::Output(port) => backward && outputs.contains(&port),
                _ => false,
            });
            flow.spread(chosen.map(|array| (Node::Array(array), 1)), backward)
        };
        let active = reach(false).into_iter().zip(reach(true)).map(|(varied, useful)| varied & useful == 1).collect();
        let uses = program.uses();
        let (starts, settled) = (FxHashMap::default(), vec![0; program.arrays().len()]);
        let mut plan = Self { program, flow, active, uses, starts, settled };
        plan.number(&program.body, &mut 0);
        plan
    }

    fn number(&mut self, block: &Block, position: &mut usize) {
        for inst in &block.insts {
            *position += 1;
            if let Inst::Store { array, .. } = inst {
                self.settled[array.index()] = *position;
            } else if !inst.blocks().is_empty() {
                self.starts.insert(inst, *position);
                inst.blocks().iter().for_each(|block| self.number(block, position));
            }
            // A store in a loop comes after everything in that loop, on the next trip.
            if let Inst::Loop(_) = inst {
                *position += 1;
                self.written(inst).into_iter().for_each(|array| self.settled[array.index()] = *position);
            }
        }
    }

    pub fn value(&self, value: Value) -> bool {
        self.active[self.flow.index(Node::Value(value))]
    }

    pub fn array(&self, array: Array) -> bool {
        self.active[self.flow.index(Node::Array(array))]
    }

    /// Whether the backward sweep has anything to do for the instruction.
    pub fn matters(&self, inst: &Inst) -> bool {
        let mut matters = false;
        inst.walk(&mut |inst| {
            matters |= matches!(inst, Inst::Store { array, .. } if self.array(*array));
            matters |= inst.outs().iter().any(|&out| self.value(out));
        });
        matters
    }

    /// The active values from outside a region that its blocks use.
    pub fn free(&self, region: &Inst) -> Vec<Value> {
        let mut used: Vec<Value> = region.blocks().iter().flat_map(|block| block.results.clone()).collect();
        let mut note = |inst: &Inst| self.program.operands(inst, |operand| used.push(operand));
        region.blocks().iter().for_each(|block| block.walk(&mut note));
        let inner = region.inner_values();
        sorted(used.into_iter().filter(|value| self.value(*value) && !inner.contains(value)).collect())
    }

    /// The arrays from outside a region that it stores to.
    pub fn written(&self, region: &Inst) -> Vec<Array> {
        outer_arrays(region, |inst| if let Inst::Store { array, .. } = inst { Some(*array) } else { None })
    }

    /// The arrays from outside a region that it loads from.
    pub fn read(&self, region: &Inst) -> Vec<Array> {
        outer_arrays(region, |inst| self.program.loaded(inst))
    }

    /// What one run of a region's block reads that does not stay as it was.
    pub fn reads(&self, region: &Inst) -> Reads {
        let start = self.starts[&std::ptr::from_ref(region)];
        let changes: Vec<Array> = self.read(region).into_iter().filter(|it| self.settled[it.index()] > start).collect();
        let mut reads = Reads::default();
        for block in region.blocks().iter().filter(|_| !changes.is_empty()) {
            block.walk(&mut |inst| match inst {
                Inst::Loop(_) => reads.arrays.extend(self.read(inst).into_iter().filter(|it| changes.contains(it))),
                Inst::Def(value) if self.program.loaded(inst).is_some_and(|it| changes.contains(&it)) => {
                    reads.loads.push(*value)
                }
                _ => {}
            });
        }
        reads.arrays = sorted(reads.arrays);
        reads.loads.retain(|&load| !matches!(self.program[load].def, Def::Load(it, _) if reads.arrays.contains(&it)));
        reads
    }

    /// Whether a loop only adds to its active carried values, so that their adjoints are the same on every trip, and its
    /// trips can be differentiated in their own order with no tape.
    pub fn only_accumulates(&self, inst: &Inst, it: &Loop) -> bool {
        let reads = self.reads(inst);
        reads.loads.is_empty()
            && reads.arrays.is_empty()
            && self.written(inst).into_iter().all(|array| !self.program[array].is_local())
            && self.carries_only_sums(it)
    }

    fn carries_only_sums(&self, it: &Loop) -> bool {
        let own = |&param: &Value| self.value(param).then_some(param);
        let mut sums = it.params.iter().filter_map(|param| Some((*param, own(param)?))).collect();
        self.only_adds(&it.body, &mut sums)
            && it.body.results.iter().map(|next| sums.get(next).copied()).eq(it.params.iter().map(own))
    }

    /// Extends `sums` through a block. It maps each value that is an accumulator plus something else to that
    /// accumulator. False if the block takes a slope from such a value in any other way.
    fn only_adds(&self, block: &Block, sums: &mut FxHashMap<Value, Value>) -> bool {
        let of = |sums: &FxHashMap<Value, Value>, values: &[Value]| -> Vec<Option<Value>> {
            values.iter().map(|value| sums.get(value).copied()).collect()
        };
        block.insts.iter().all(|inst| match inst {
            Inst::Def(value) if let Def::Op(op, args) = &self.program[*value].def => match (op, &of(sums, args)[..]) {
                (Op::Add, &[Some(sum), None] | &[None, Some(sum)])
                | (Op::Sub, &[Some(sum), None])
                | (Op::Fma, &[None, None, Some(sum)]) => sums.insert(*value, sum).is_none(),
                (Op::Select, &[_, Some(sum), Some(same)]) if sum == same => sums.insert(*value, sum).is_none(),
                (_, found) => found.iter().all(Option::is_none) || !self.value(*value),
            },
            Inst::If(it) => {
                it.arms.iter().all(|arm| self.only_adds(arm, sums))
                    && it.outs.iter().enumerate().all(|(at, &out)| {
                        match [0, 1].map(|side| sums.get(&it.arms[side].results[at]).copied()) {
                            [Some(sum), Some(same)] if sum == same => sums.insert(out, sum).is_none(),
                            found => found == [None, None] || !self.value(out),
                        }
                    })
            }
            Inst::Loop(it) => {
                let joined = of(sums, &it.inits);
                for values in [&it.params, &it.outs] {
                    sums.extend(values.iter().zip(&joined).filter_map(|(&value, &sum)| Some((value, sum?))));
                }
                self.only_adds(&it.body, sums) && of(sums, &it.body.results) == joined
            }
            _ => {
                let mut escapes = false;
                self.program.operands(inst, |operand| escapes |= sums.contains_key(&operand));
                !escapes
            }
        })
    }

    /// Whether some loop needs a tape.
    pub fn is_taped(&self) -> bool {
        self.program.has(|inst| match inst {
            Inst::Loop(it) => self.matters(inst) && !self.only_accumulates(inst, it) && self.words(inst, it) > 0,
            _ => false,
        })
    }

    /// Roughly the words of tape that one trip of a loop needs.
    pub fn words(&self, inst: &Inst, it: &Loop) -> u64 {
        let reads = self.reads(inst);
        (it.params.len() + reads.loads.len()) as u64 + self.total_len(&reads.arrays)
    }

    pub fn total_len(&self, arrays: &[Array]) -> u64 {
        arrays.iter().map(|&array| self.program.number(self.program[array].len).map_or(1024, u64::from)).sum()
    }
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}

fn outer_arrays(region: &Inst, pick: impl Fn(&Inst) -> Option<Array>) -> Vec<Array> {
    let (inner, mut arrays) = (region.inner_arrays(), Vec::new());
    region.walk(&mut |inst| arrays.extend(pick(inst).filter(|array| !inner.contains(array))));
    sorted(arrays)
}
