//! Which values and arrays a float's slope can reach, as a graph that ignores the order of instructions.

use super::*;

/// A value, or all the elements of an array.
#[derive(Clone, Copy, Debug)]
pub enum Node {
    Value(Value),
    Array(Array),
}

/// The paths that slopes take through one program.
pub struct Flow {
    values: usize,
    nodes: usize,
    /// Pairs of (from, to).
    edges: Vec<(u32, u32)>,
}

impl Op {
    /// Whether the result is a float that changes smoothly with a float operand.
    pub fn has_slope(self) -> bool {
        !matches!(self, Op::Floor | Op::Ceil | Op::Round | Op::Trunc | Op::Detach)
    }
}

impl Flow {
    pub fn of(program: &Program) -> Self {
        let values = program.values.len();
        let mut flow = Self { values, nodes: values + program.arrays.len(), edges: Vec::new() };
        program.body.walk(&mut |inst| {
            let mut pass = |from: &[Value], to: &[Value]| {
                for (&from, &to) in from.iter().zip(to) {
                    flow.link(program, Node::Value(from), Node::Value(to));
                }
            };
            match inst {
                Inst::Def(value) => match &program[*value].def {
                    Def::Op(op, args) if op.has_slope() => pass(args, &[*value; 3]),
                    Def::Load(array, _) => flow.link(program, Node::Array(*array), Node::Value(*value)),
                    _ => {}
                },
                Inst::Store { array, value, .. } => flow.link(program, Node::Value(*value), Node::Array(*array)),
                Inst::If(it) => it.arms.iter().for_each(|arm| pass(&arm.results, &it.outs)),
                Inst::Loop(it) => {
                    pass(&it.inits, &it.params);
                    pass(&it.body.results, &it.params);
                    pass(&it.params, &it.outs);
                }
                Inst::Call(call) => call.outs.iter().for_each(|&out| pass(&call.args, &vec![out; call.args.len()])),
                Inst::Alloc(_) | Inst::Fault { .. } | Inst::Note(_) => {}
            }
        });
        flow
    }

    fn link(&mut self, program: &Program, from: Node, to: Node) {
        let is_float = |node| match node {
            Node::Value(value) => program[value].ty == Ty::Float,
            Node::Array(array) => program[array].ty == Ty::Float,
        };
        if is_float(from) && is_float(to) {
            self.edges.push((self.index(from) as u32, self.index(to) as u32));
        }
    }

    /// The node's position in the tables that [`Flow::spread`] gives.
    pub fn index(&self, node: Node) -> usize {
        match node {
            Node::Value(value) => value.index(),
            Node::Array(array) => self.values + array.index(),
        }
    }

    /// For each node, the union of the bits of the seeds that reach it; with `backward`, of those that it reaches.
    pub fn spread(&self, seeds: impl IntoIterator<Item = (Node, u64)>, backward: bool) -> Vec<u64> {
        let mut edges: Vec<(u32, u32)> =
            self.edges.iter().map(|&(a, b)| if backward { (b, a) } else { (a, b) }).collect();
        edges.sort_unstable();
        let mut bits = vec![0; self.nodes];
        let mut work = Vec::new();
        for (node, seed) in seeds {
            bits[self.index(node)] |= seed;
            work.push(self.index(node) as u32);
        }
        while let Some(node) = work.pop() {
            let first = edges.partition_point(|edge| edge.0 < node);
            for &(_, to) in edges[first..].iter().take_while(|edge| edge.0 == node) {
                if bits[node as usize] & !bits[to as usize] != 0 {
                    bits[to as usize] |= bits[node as usize];
                    work.push(to);
                }
            }
        }
        bits
    }
}
