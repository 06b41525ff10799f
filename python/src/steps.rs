//! Replaying the steps of a traced function into a graph.

use std::collections::HashMap;

use manygrad::tracing::{Graph, Memory, Node};
use manygrad::{Error, Kernel, Result, Ty};
use pyo3::prelude::*;

/// What a step holds besides its operands.
#[derive(FromPyObject)]
pub enum Data {
    Integer(i32),
    /// Floats in the machine's byte order.
    Floats(Vec<u8>),
}

/// Its number, what it does, the numbers of its operands, its line, and its data.
pub type Step = (u32, String, Vec<u32>, u32, Data);

/// The number, name and shape of an input.
pub type Input = (u32, String, Vec<usize>);

#[derive(Default)]
struct Replay {
    graph: Graph,
    nodes: HashMap<u32, Node>,
    memories: HashMap<u32, Memory>,
}

fn find<T: Copy>(made: &HashMap<u32, T>, number: u32) -> Result<T> {
    made.get(&number).copied().ok_or_else(|| Error::Input(format!("the trace has no step {number} of that kind")))
}

fn floats(bytes: &[u8]) -> Vec<f64> {
    bytes.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)).collect()
}

impl Replay {
    fn step(&mut self, (number, name, args, line, data): &Step) -> Result<()> {
        let Self { graph, nodes, memories } = self;
        graph.at(*line, 0);
        let (node, memory) = (|number| find(nodes, number), |number| find(memories, number));
        let made = match (&name[..], &args[..], data) {
            ("table", [], Data::Floats(bytes)) => {
                memories.insert(*number, graph.table(&floats(bytes))?);
                None
            }
            ("variable", [], &Data::Integer(len)) => {
                memories.insert(*number, graph.variable(Ty::Float, len as usize)?);
                None
            }
            ("constant", [], Data::Floats(bytes)) => floats(bytes).first().map(|&it| graph.constant(Ty::Float, it)),
            ("integer", [], &Data::Integer(it)) => Some(graph.constant(Ty::I32, it.into())),
            ("get", &[array, index], _) => Some(graph.get(memory(array)?, node(index)?)?),
            ("set", &[array, index, value], _) => {
                graph.set(memory(array)?, node(index)?, node(value)?).map(|()| None)?
            }
            ("for", &[count], _) => Some(graph.begin_loop(Some(node(count)?), None)?),
            ("while", &[enter], _) => Some(graph.begin_loop(None, Some(node(enter)?))?),
            ("if", &[condition], _) => graph.begin_if(node(condition)?).map(|()| None)?,
            ("else", [], _) => graph.begin_else().map(|()| None)?,
            ("end", again, _) => graph.end(again.first().copied().map(node).transpose()?).map(|()| None)?,
            _ => Some(graph.apply(name, &args.iter().copied().map(node).collect::<Result<Vec<_>>>()?)?),
        };
        nodes.extend(made.map(|made| (*number, made)));
        Ok(())
    }
}

pub fn kernel(file: &str, inputs: &[Input], steps: &[Step], shape: &[usize], value: &[u32]) -> Result<Kernel> {
    let mut replay = Replay::default();
    for (number, name, shape) in inputs {
        replay.memories.insert(*number, replay.graph.input(name, Ty::Float, shape)?);
    }
    steps.iter().try_for_each(|step| replay.step(step))?;
    let value = value.iter().map(|&number| find(&replay.nodes, number)).collect::<Result<Vec<_>>>()?;
    Kernel::from_graph(file, replay.graph, shape, &value)
}
