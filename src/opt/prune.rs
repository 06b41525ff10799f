//! Dead code elimination: marks what outputs, faults and results depend on, and drops the rest in place.

use crate::ir::{Block, Inst, Program, Storage, Value};

/// With `open_loops`, a loop that has no bound stays even if nothing needs it.
pub fn prune(program: &mut Program, open_loops: bool) {
    let root = program.values().len() + program.arrays().len();
    let mut graph = Needs { program, open_loops, edges: Vec::new(), last: vec![NONE; root + 1] };
    graph.block(&program.body, root);
    graph.values(root, &program.body.results);

    let Needs { edges, last, .. } = graph;
    let mut live = vec![false; last.len()];
    let mut work = vec![root as u32];
    while let Some(node) = work.pop() {
        if !std::mem::replace(&mut live[node as usize], true) {
            let edge = |at: u32| edges.get(at as usize);
            work.extend(std::iter::successors(edge(last[node as usize]), |it| edge(it.earlier)).map(|it| it.used));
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
    edges: Vec<Edge>,
    /// The position of each node's last edge.
    last: Vec<u32>,
}

struct Edge {
    used: u32,
    /// The position of the same node's edge before this one.
    earlier: u32,
}

const NONE: u32 = u32::MAX;

impl Needs<'_> {
    fn link(&mut self, user: usize, used: usize) {
        let earlier = std::mem::replace(&mut self.last[user], self.edges.len() as u32);
        self.edges.push(Edge { used: used as u32, earlier });
    }

    fn values(&mut self, user: usize, used: &[Value]) {
        used.iter().for_each(|value| self.link(user, value.index()));
    }

    /// A node for a region inside `parent`, which needs the values that decide whether it runs.
    fn region(&mut self, parent: usize, control: &[Value]) -> usize {
        let node = self.last.len();
        self.last.push(NONE);
        self.link(node, parent);
        self.values(node, control);
        node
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
