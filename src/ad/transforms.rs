//! The derivatives that users ask for, each as a program with the original's ports and some more.

use super::forward::{Ends, Pass, all_slots};
use super::jets::Algebra;
use super::reverse::{self, Plan};
use super::rules::Steep;
use crate::ir::*;

/// How a gradient or Jacobian is computed. The results are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    /// The cheaper of the two, by the numbers of inputs and results or, where that is close, by counting operations.
    #[default]
    Auto,
    /// One pass carries the slopes by every input. It stores nothing.
    Forward,
    /// One pass for each result gives the slopes by every input.
    Reverse,
}

/// What to differentiate, by port number, and what to call the results.
pub struct Request<'a> {
    pub program: &'a Program,
    pub inputs: &'a [usize],
    pub outputs: &'a [usize],
}

impl Request<'_> {
    /// The scalars that are varied, and those that are differentiated.
    fn size(&self) -> (usize, usize) {
        let width = |ports: &[Port], chosen: &[usize]| chosen.iter().map(|&at| ports[at].width()).sum();
        (width(&self.program.inputs, self.inputs), width(&self.program.outputs, self.outputs))
    }
}

/// The modes that may be cheapest for a Jacobian, the likelier first. There are two only where both are quick to build.
pub fn modes(request: &Request, mode: Mode) -> &'static [Mode] {
    let ((directions, results), program) = (request.size(), request.program);
    let is_small = program.values().len() * directions < PASS_SIZE;
    // A reverse pass costs about as much as 1.5 directions, or from 2 to 12 where it stores and replays a loop.
    match mode {
        Mode::Forward => &[Mode::Forward],
        Mode::Reverse => &[Mode::Reverse],
        Mode::Auto if 2 * directions <= 3 * results => &[Mode::Forward],
        Mode::Auto if directions > 12 * results || !Plan::new(program, request.inputs, request.outputs).is_taped() => {
            &[Mode::Reverse]
        }
        Mode::Auto if is_small && directions > 2 * results => &[Mode::Forward, Mode::Reverse],
        Mode::Auto if directions > 6 * results => &[Mode::Reverse],
        Mode::Auto => &[Mode::Forward],
    }
}

/// The operations that one forward pass may have, over all its directions. Past this, passes take turns in a loop.
const PASS_SIZE: usize = 24_000;

/// A builder with the ports of the requested program, and their places.
struct Extended {
    b: Builder,
    inputs: Vec<Place>,
    outputs: Vec<Place>,
}

impl Extended {
    fn new(program: &Program) -> Self {
        let mut b = Builder::new(program.precision);
        b.set_customs(program.customs.clone());
        Self { inputs: b.inputs_like(&program.inputs), outputs: b.outputs_like(&program.outputs), b }
    }

    /// Adds a float input shaped like `like`.
    fn input(&mut self, name: String, like: &Port) -> Array {
        self.b.input(Port::new(name, Ty::Float, &like.shape))
    }

    fn output(&mut self, name: String, shape: &[&[usize]]) -> Array {
        self.b.output(Port::new(name, Ty::Float, &shape.concat()))
    }

    fn forward(mut self, program: &Program, algebra: Algebra, width: usize, ends: &dyn Ends) -> Program {
        Pass { program, inputs: &self.inputs, outputs: Some(&self.outputs), ends }.run(&mut self.b, algebra, width);
        self.b.finish(Vec::new())
    }
}

/// Element `row * width + column`.
fn cell(b: &mut Builder, row: Value, width: usize, column: Value) -> Value {
    let start = b.with(Op::Mul, row, width as f64);
    b.add(start, column)
}

fn indicator(b: &mut Builder, x: Value, y: Value) -> Value {
    let same = b.eq(x, y);
    b.convert(same, Ty::Float)
}

/// Adds the output `name(output, input)` for each pair, shaped as the output and then the input.
pub fn jacobian(request: &Request, mode: Mode, name: impl Fn(&str, &str) -> String) -> Program {
    let &Request { program, inputs, outputs } = request;
    let mut new = Extended::new(program);
    let mut row = |output: &Port| {
        let block = |input: &Port| new.output(name(&output.name, &input.name), &[&output.shape, &input.shape]);
        inputs.iter().map(|&input| &program.inputs[input]).map(block).collect()
    };
    let blocks: Vec<Vec<Array>> = outputs.iter().map(|&output| row(&program.outputs[output])).collect();

    let (directions, results) = request.size();
    if modes(request, mode)[0] == Mode::Reverse {
        reverse_jacobian(request, &mut new, &blocks, results == 1);
    } else {
        forward_jacobian(request, &mut new, &blocks, directions);
    }
    new.b.finish(Vec::new())
}

/// One direction of a forward Jacobian: an element of the input at a position in the request.
#[derive(Clone, Copy)]
struct Direction {
    position: usize,
    element: Value,
    /// The element, where it is a constant.
    known: Option<u32>,
}

struct Columns<'a> {
    request: &'a Request<'a>,
    blocks: &'a [Vec<Array>],
    directions: Vec<Direction>,
}

impl Ends for Columns<'_> {
    fn active(&self, port: usize, element: Option<u32>) -> u64 {
        let may_be = |it: &Direction| {
            self.request.inputs[it.position] == port && it.known.zip(element).is_none_or(|(a, b)| a == b)
        };
        self.directions.iter().enumerate().map(|(slot, it)| u64::from(may_be(it)) << slot).sum()
    }

    fn seed(&self, b: &mut Builder, _: usize, element: Value, slot: usize) -> Value {
        indicator(b, element, self.directions[slot].element)
    }

    fn sink(&self, b: &mut Builder, port: usize, element: Value, _: Value, slots: &[Value]) {
        let Some(row) = self.request.outputs.iter().position(|&output| output == port) else { return };
        for (direction, &slope) in self.directions.iter().zip(slots) {
            let width = self.request.program.inputs[self.request.inputs[direction.position]].width();
            let (inside, index) =
                (b.with(Op::Lt, direction.element, width as f64), cell(b, element, width, direction.element));
            b.when(inside, |b| b.store(self.blocks[row][direction.position], index, slope));
        }
    }
}

fn forward_jacobian(request: &Request, new: &mut Extended, blocks: &[Vec<Array>], directions: usize) {
    let (program, Extended { b, inputs, outputs }) = (request.program, new);
    let mut size = 1;
    program.body.walk(&mut |inst| {
        size += if matches!(inst, Inst::Def(it) if matches!(program[*it].def, Def::Op(op, _) if op.is_library())) {
            2
        } else {
            1
        }
    });
    let most =
        if directions <= 64 && directions * size <= PASS_SIZE { 64 } else { (PASS_SIZE / 4 / size).clamp(1, 16) };
    let run = |b: &mut Builder, directions: Vec<Direction>, outputs: Option<&[Place]>| {
        let width = directions.len();
        Pass { program, inputs, outputs, ends: &Columns { request, blocks, directions } }.run(
            b,
            Algebra::Directions,
            width,
        );
    };

    let widths = request.inputs.iter().map(|&input| program.inputs[input].width()).enumerate();
    let (small, large): (Vec<_>, Vec<_>) = widths.partition(|&(_, width)| width <= most);
    let fixed = small.into_iter().flat_map(|(position, width)| (0..width).map(move |element| (position, element)));
    let fixed: Vec<_> =
        fixed.map(|(position, at)| Direction { position, element: b.uint(at), known: Some(at as u32) }).collect();
    let mut groups = fixed.chunks(most);
    run(b, groups.next().unwrap_or_default().to_vec(), Some(outputs));
    groups.for_each(|group| {
        if !b.is_full() {
            run(b, group.to_vec(), None)
        }
    });

    for (position, width) in large {
        let turns = width.div_ceil(most);
        let (each, count) = (width.div_ceil(turns), b.uint(turns));
        b.each(count, |b, turn| {
            let direction = |slot| {
                let slot = b.uint(slot);
                Direction { position, element: cell(b, turn, each, slot), known: None }
            };
            let directions = (0..each).map(direction).collect();
            run(b, directions, None);
        });
    }
}

/// Calls `build` with the plan of the requested program, reshaped for reverse mode.
fn planned(request: &Request, build: impl FnOnce(&Plan)) {
    let plan = Plan::new(request.program, request.inputs, request.outputs);
    match reverse::reshape(&plan) {
        Some(reshaped) => build(&Plan::new(&reshaped, request.inputs, request.outputs)),
        None => build(&plan),
    }
}

/// Copies the requested inputs' adjoints to row `row` of their blocks.
fn write_row(b: &mut Builder, request: &Request, adjoints: &[Option<Array>], blocks: &[Array], row: Value) {
    for (&input, &array) in request.inputs.iter().zip(blocks) {
        let width = request.program.inputs[input].width();
        let (to, len) = (Place { array, offset: b.with(Op::Mul, row, width as f64) }, b.uint(width));
        b.fill(to, len, |b, element| match adjoints[input] {
            Some(shadow) => b.load(shadow, element),
            None => b.float(0.0),
        });
    }
}

fn reverse_jacobian(request: &Request, new: &mut Extended, blocks: &[Vec<Array>], one_pass: bool) {
    let Extended { b, inputs, outputs } = new;
    if !one_pass {
        b.inline(request.program, inputs, outputs);
    }
    planned(request, |plan| {
        for (&output, blocks) in request.outputs.iter().zip(blocks) {
            let rows = b.uint(request.program.outputs[output].width());
            b.each(rows, |b, row| {
                let seed = |b: &mut Builder, port, element| (port == output).then(|| indicator(b, element, row));
                let adjoints = reverse::pull_back(b, plan, inputs, one_pass.then_some(outputs), &seed);
                write_row(b, request, &adjoints, blocks, row);
            });
        }
    });
}

/// Adds the input `cotangent(output)` for each output, and the output `product(input)` for each input.
pub fn vjp(request: &Request, cotangent: impl Fn(&str) -> String, product: impl Fn(&str) -> String) -> Program {
    let (program, mut new) = (request.program, Extended::new(request.program));
    let outputs = request.outputs.iter().map(|&port| (port, &program.outputs[port]));
    let cotangents: Vec<_> = outputs.map(|(at, port)| (at, new.input(cotangent(&port.name), port))).collect();
    let inputs = request.inputs.iter().map(|&port| &program.inputs[port]);
    let products: Vec<Array> = inputs.map(|port| new.output(product(&port.name), &[&port.shape])).collect();
    planned(request, |plan| {
        let seed = |b: &mut Builder, port, element| find(&cotangents, port).map(|array| b.load(array, element));
        let adjoints = reverse::pull_back(&mut new.b, plan, &new.inputs, Some(&new.outputs), &seed);
        let row = new.b.uint(0);
        write_row(&mut new.b, request, &adjoints, &products, row);
    });
    new.b.finish(Vec::new())
}

fn find(arrays: &[(usize, Array)], port: usize) -> Option<Array> {
    arrays.iter().find(|it| it.0 == port).map(|it| it.1)
}

/// A forward pass along a direction that new inputs give.
struct Along {
    tangents: Vec<(usize, Array)>,
    results: Vec<(usize, Array)>,
    slots: usize,
    /// Whether a result holds the value itself, before its slots.
    with_value: bool,
}

impl Ends for Along {
    fn active(&self, port: usize, _: Option<u32>) -> u64 {
        find(&self.tangents, port).map_or(0, |_| all_slots(self.slots))
    }

    fn seed(&self, b: &mut Builder, port: usize, element: Value, slot: usize) -> Value {
        match find(&self.tangents, port) {
            Some(tangent) if slot == 0 => b.load(tangent, element),
            _ => b.float(0.0),
        }
    }

    fn sink(&self, b: &mut Builder, port: usize, element: Value, value: Value, slots: &[Value]) {
        let Some(result) = find(&self.results, port) else { return };
        let row: Vec<Value> = self.with_value.then_some(value).into_iter().chain(slots.iter().copied()).collect();
        for (at, &item) in row.iter().enumerate() {
            let column = b.uint(at);
            let index = cell(b, element, row.len(), column);
            b.store(result, index, item);
        }
    }
}

fn along(
    request: &Request,
    order: Option<usize>,
    tangent: impl Fn(&str) -> String,
    result: impl Fn(&str) -> String,
) -> Program {
    let (program, mut new) = (request.program, Extended::new(request.program));
    let input = |&at: &usize| (at, new.input(tangent(&program.inputs[at].name), &program.inputs[at]));
    let tangents = request.inputs.iter().map(input).collect();
    let axis = order.map(|order| order + 1);
    let output = |&at: &usize| {
        (at, new.output(result(&program.outputs[at].name), &[&program.outputs[at].shape, axis.as_slice()]))
    };
    let ends = Along {
        tangents,
        results: request.outputs.iter().map(output).collect(),
        slots: order.unwrap_or(1),
        with_value: order.is_some(),
    };
    new.forward(program, Algebra::Orders, ends.slots, &ends)
}

/// Adds the input `tangent(input)` for each input, and the output `product(output)` for each output.
pub fn jvp(request: &Request, tangent: impl Fn(&str) -> String, product: impl Fn(&str) -> String) -> Program {
    along(request, None, tangent, product)
}

/// As [`jvp`], with derivatives 0 to `order`, at most 64, along a new last axis.
pub fn taylor(
    request: &Request,
    order: usize,
    tangent: impl Fn(&str) -> String,
    series: impl Fn(&str) -> String,
) -> Program {
    along(request, Some(order), tangent, series)
}

/// The same program, which also raises [`Fault::Singular`] where differentiating it `order` times meets an infinite
/// slope on the way to an output. This is a pass of its own so that the answer does not depend on the mode.
pub fn mark_singular(request: &Request, order: usize) -> Program {
    Extended::new(request.program).forward(request.program, Algebra::Singularity(order), 1, request)
}

/// The ends of the pass that looks for infinite slopes.
impl Ends for Request<'_> {
    fn active(&self, port: usize, _: Option<u32>) -> u64 {
        self.inputs.contains(&port).into()
    }

    fn seed(&self, b: &mut Builder, _: usize, _: Value, _: usize) -> Value {
        b.float(1.0)
    }

    fn sink(&self, b: &mut Builder, port: usize, _: Value, value: Value, slots: &[Value]) {
        if self.outputs.contains(&port) {
            let [edge, root] = [Steep::Edge, Steep::Root].map(|it| b.with(Op::Eq, slots[0], f64::from(it as u8)));
            let finite = b.op(Op::IsFinite, &[value]);
            let hidden = b.and(edge, finite);
            let singular = b.or(root, hidden);
            b.fault(singular, Fault::Singular);
        }
    }
}
