//! The formula front end: `a*exp(-t/tau) + c`. Every free name is a float input.

mod parse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Result;
use super::trace::{Graph, Memory, Node};
use crate::ir::{Port, Program, Ty};
use parse::{Step, Term};

pub struct Formula {
    steps: Vec<Step>,
}

/// Which inputs of a summary hold a curve's points.
pub struct Points<'a> {
    pub names: &'a [&'a str],
    /// The points where any of these is not finite are left out.
    pub required: &'a [&'a str],
    /// The points where this is not positive are left out.
    pub weight: Option<&'a str>,
}

impl Formula {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self { steps: parse::parse(text)? })
    }

    /// The free names, in order of first appearance.
    pub fn names(&self) -> Vec<&str> {
        let mut seen = FxHashSet::default();
        let names =
            self.steps.iter().filter_map(|step| if let Term::Name(name) = &step.term { Some(&name[..]) } else { None });
        names.filter(|&name| seen.insert(name)).collect()
    }

    pub fn lower(&self) -> Result<Program> {
        self.build(None)
    }

    /// The formula as a summary of a curve. The inputs that hold points are open ports, and one-argument `min`, `max`,
    /// `mean` and `sum` reduce over them.
    pub fn summary(&self, points: &Points) -> Result<Program> {
        self.build(Some(points))
    }

    fn build(&self, points: Option<&Points>) -> Result<Program> {
        let mut graph = Graph::default();
        let mut inputs = FxHashMap::default();
        let filters = points.into_iter().flat_map(|it| it.required.iter().copied().chain(it.weight));
        for name in self.names().into_iter().chain(filters) {
            if !inputs.contains_key(name) {
                let open = points.is_some_and(|it| it.names.contains(&name));
                inputs.insert(name, (graph.port(Port { open, ..Port::new(name, Ty::Float, &[]) })?, open));
            }
        }
        let mut writer = Writer { steps: &self.steps, graph, inputs, reduced: FxHashMap::default() };
        for (at, step) in self.steps.iter().enumerate() {
            if let (Some(points), Term::Call(name, 1)) = (points, &step.term)
                && matches!(&name[..], "min" | "max" | "mean" | "sum")
            {
                let total = writer.reduce(name, at, points)?;
                writer.reduced.insert(step.first, (at, total));
            }
        }
        let value = writer.evaluate(self.steps.len() - 1, None)?;
        writer.graph.finish(&[], &[value])
    }
}

struct Writer<'a> {
    steps: &'a [Step],
    graph: Graph,
    /// Each input, and whether it holds points.
    inputs: FxHashMap<&'a str, (Memory, bool)>,
    /// By its first step, the last step and the value of the widest reduction done so far.
    reduced: FxHashMap<usize, (usize, Node)>,
}

impl Writer<'_> {
    fn read(&mut self, name: &str, point: Option<Node>) -> Result<Node> {
        let (memory, open) = self.inputs[name];
        let index = if open { point } else { Some(self.graph.constant(Ty::I32, 0.0)) };
        let message = || format!("`{name}` differs from point to point; reduce it with min, max, mean or sum");
        self.graph.get(memory, index.ok_or_else(|| self.graph.error(message()))?)
    }

    /// The value of the step at `last`.
    fn evaluate(&mut self, last: usize, point: Option<Node>) -> Result<Node> {
        let (mut stack, mut at) = (Vec::new(), self.steps[last].first);
        while at <= last {
            let Step { term, span, .. } = &self.steps[at];
            self.graph.at(span.line, span.column);
            let value = match (self.reduced.get(&at), term) {
                (Some(&(end, total)), _) => {
                    at = end;
                    total
                }
                (_, Term::Literal(number)) => self.graph.literal(*number),
                (_, Term::Constant(number)) => self.graph.constant(Ty::Float, *number),
                (_, Term::Name(name)) => self.read(name, point)?,
                (_, Term::Call(name, count)) => {
                    let result = self.graph.apply(name, &stack.split_off(stack.len() - count))?;
                    // A sum of comparisons is a float like any other number here.
                    if self.graph.ty(result)? == Ty::I32 { self.graph.apply("float", &[result])? } else { result }
                }
            };
            stack.push(value);
            at += 1;
        }
        Ok(stack[0])
    }

    fn reduce(&mut self, name: &str, at: usize, points: &Points) -> Result<Node> {
        // `min` and `max` pass over a NaN, which is therefore where they start.
        let (operator, start) = if matches!(name, "min" | "max") { (name, f64::NAN) } else { ("+", 0.0) };
        let g = &mut self.graph;
        let [zero, one] = [0.0, 1.0].map(|number| g.constant(Ty::I32, number));
        let (state, start) = (g.variable(Ty::Float, 2)?, g.constant(Ty::Float, start));
        g.set(state, zero, start)?;
        let count = g.len(self.inputs[points.required[0]].0)?;
        let point = g.begin_loop(Some(count), None)?;

        let mut counts = self.graph.constant(Ty::Bool, 1.0);
        let tests = points.required.iter().map(|&name| (name, "isfinite")).chain(points.weight.map(|name| (name, ">")));
        for (name, test) in tests {
            let args = [self.read(name, Some(point))?, zero];
            let passes = self.graph.apply(test, &args[..if test == ">" { 2 } else { 1 }])?;
            counts = self.graph.apply("and", &[counts, passes])?;
        }
        self.graph.begin_if(counts)?;
        let term = self.evaluate(at - 1, Some(point))?;
        let g = &mut self.graph;
        for (slot, operator, term) in [(zero, operator, term), (one, "+", one)] {
            let before = g.get(state, slot)?;
            let after = g.apply(operator, &[before, term])?;
            g.set(state, slot, after)?;
        }
        g.end(None)?;
        g.end(None)?;

        let (total, count) = (g.get(state, zero)?, g.get(state, one)?);
        if name == "mean" { g.apply("/", &[total, count]) } else { Ok(total) }
    }
}
