//! Dead code elimination: marks what outputs, faults and results depend on, and drops the rest in place.

use crate::ir::{Block, Inst, Program, Storage, Value};

/// With `open_loops`, a loop that has no bound stays even if nothing needs it.
pub fn prune(program: &mut Program, open_loops: bool) {
    let mut graph =
        Needs { program, open_loops, edges: Vec::new(), nodes: program.values().len() + program.arrays().len() + 1 };
    let root = graph.nodes - 1;
    graph.block(&program.body, root);
    graph.values(root, &program.body.results);

    let Needs { mut edges, nodes, .. } = graph;
    edges.sort_unstable();
    let mut live = vec![false; nodes];
    let mut work = vec![root as u32];
    while let Some(node) = work.pop() {
        if !std::mem::replace(&mut live[node as usize], true) {
            let first = edges.partition_point(|edge| edge.0 < node);
            work.extend(edges[first..].iter().take_while(|edge| edge.0 == node).map(|edge| edge.1));
        }
    }
    let outputs: Vec<bool> = program.arrays().map(|it| matches!(program[it].storage, Storage::Output(_))).collect();
    let (values, rest) = live.split_at(program.values().len());
    let arrays: Vec<bool> = outputs.iter().zip(rest).map(|(&output, &live)| output || live).collect();
    sweep(&mut program.body, values, &arrays);
}

/// A graph of what needs what. Its nodes are the values, the arrays, the root, and one for each region.
struct Needs<'a> {
    program: &'a Program,
    open_loops: bool,
    edges: Vec<(u32, u32)>,
    nodes: usize,
}

impl Needs<'_> {
    fn link(&mut self, user: usize, used: usize) {
        self.edges.push((user as u32, used as u32));
    }

    fn values(&mut self, user: usize, used: &[Value]) {
        used.iter().for_each(|value| self.link(user, value.index()));
    }

    /// A node for a region inside `parent`, which needs the values that decide whether it runs.
    fn region(&mut self, parent: usize, control: &[Value]) -> usize {
        self.nodes += 1;
        self.link(self.nodes - 1, parent);
        self.values(self.nodes - 1, control);
        self.nodes - 1
    }

    fn block(&mut self, block: &Block, region: usize) {
        let program = self.program;
        let first_array = program.values().len();
        let root = first_array + program.arrays().len();
        for inst in &block.insts {
            let user = match inst {
                Inst::If(it) => {
                    let inner = self.region(region, &[it.cond]);
                    for (at, out) in it.outs.iter().enumerate() {
                        self.link(out.index(), inner);
                        self.values(out.index(), &[it.arms[0].results[at], it.arms[1].results[at]]);
                    }
                    it.arms.iter().for_each(|arm| self.block(arm, inner));
                    continue;
                }
                Inst::Loop(it) => {
                    let inner = self.region(region, &[it.count, it.enter, it.again]);
                    self.link(it.trips.index(), inner);
                    if self.open_loops && program.number(it.count) == Some(u32::MAX) {
                        self.link(root, it.trips.index());
                    }
                    for (at, param) in it.params.iter().enumerate() {
                        self.link(it.outs[at].index(), param.index());
                        self.link(param.index(), inner);
                        self.values(param.index(), &[it.inits[at], it.body.results[at]]);
                    }
                    self.block(&it.body, inner);
                    continue;
                }
                Inst::Def(value) => value.index(),
                Inst::Call(call) => {
                    let node = self.region(region, &[]);
                    call.outs.iter().for_each(|out| self.link(out.index(), node));
                    node
                }
                Inst::Store { array, .. } if matches!(program[*array].storage, Storage::Output(_)) => root,
                Inst::Store { array, .. } | Inst::Alloc(array) => first_array + array.index(),
                Inst::Fault { .. } | Inst::Note(_) => root,
            };
            program.operands(inst, |operand| self.link(user, operand.index()));
            match program.loaded(inst) {
                Some(array) => self.link(user, first_array + array.index()),
                None if matches!(inst, Inst::Def(_) | Inst::Alloc(_)) => {}
                None => self.link(user, region),
            }
        }
    }
}

fn sweep(block: &mut Block, values: &[bool], arrays: &[bool]) {
    let keep = |list: &mut Vec<Value>, by: &[Value]| {
        let mut by = by.iter();
        list.retain(|_| by.next().is_some_and(|value| values[value.index()]));
    };
    block.insts.retain_mut(|inst| match inst {
        Inst::Def(value) => values[value.index()],
        Inst::Alloc(array) | Inst::Store { array, .. } => arrays[array.index()],
        Inst::Call(call) => call.outs.iter().any(|out| values[out.index()]),
        Inst::Fault { .. } | Inst::Note(_) => true,
        Inst::If(it) => {
            let outs = it.outs.clone();
            keep(&mut it.outs, &outs);
            for arm in &mut it.arms {
                keep(&mut arm.results, &outs);
                sweep(arm, values, arrays);
            }
            !it.outs.is_empty() || it.arms.iter().any(|arm| !arm.insts.is_empty())
        }
        Inst::Loop(it) => {
            let params = it.params.clone();
            for list in [&mut it.inits, &mut it.params, &mut it.body.results, &mut it.outs] {
                keep(list, &params);
            }
            sweep(&mut it.body, values, arrays);
            values[it.trips.index()] || !it.params.is_empty() || !it.body.insts.is_empty()
        }
    });
}
