//! Linking an objective to the shader of a method.

use std::sync::Arc;

use super::Method;
use crate::front::wgsl::{Linker, Part};
use crate::ir::{Array, Build, Builder, Op, Place, Port, Program, Value};
use crate::kernel::compile::{Derivative, Form};
use crate::kernel::job::Job;
use crate::solve::link;
use crate::solve::unknowns::{Bounds, Unknowns};
use crate::{Kernel, Of, Options, Result};

const MINIMIZE: &str = include_str!("../../../shaders/solve/minimize.wgsl");
const GRADIENT: &str = include_str!("../../../shaders/solve/gradient.wgsl");

/// The job that runs a round of searches, in the options' precision. A `brief` one takes and gives only a state's gist.
pub fn job(kernel: &Kernel, unknowns: &Unknowns, method: Method, brief: bool, options: &Options) -> Result<Arc<Job>> {
    let form = Form::quick(options);
    kernel.linked((unknowns, method, brief, form, options.math, options.mode, &options.wrt), || {
        let (of, shared, own) = match method {
            Method::Lbfgs => (Of::Grad, GRADIENT, include_str!("../../../shaders/solve/lbfgs.wgsl")),
            Method::Adam => (Of::Grad, GRADIENT, include_str!("../../../shaders/solve/adam.wgsl")),
            Method::Newton => (Of::Hessian, link::TRUST, include_str!("../../../shaders/solve/newton.wgsl")),
        };
        let library = link::library(&[MINIMIZE, shared, own], &[("N", unknowns.len())], form);
        let (definition, derivative, unknowns) =
            (kernel.definition().clone(), Derivative::new(of, options), unknowns.clone());
        link::job(
            Arc::new(library),
            if brief { "minimize_briefly" } else { "minimize" },
            form,
            options.math,
            move |form| {
                let model = link::model(&definition, &derivative, form)?;
                Ok(Objective { model, unknowns: unknowns.clone(), data: Vec::new(), bounds: Bounds::default() })
            },
        )
    })
}

struct Objective {
    model: Program,
    unknowns: Unknowns,
    /// For each of the model's inputs that is not an unknown.
    data: Vec<Option<Array>>,
    bounds: Bounds,
}

impl Objective {
    /// Sets the `Sums` at a point: the model's value, gradient and any Hessian.
    fn evaluate(&self, b: &mut Builder, point: &Part, sums: &[Part]) {
        let vector = point.in_memory(b, b.depth()).place();
        let mut place = |(input, data): (usize, &Option<Array>)| {
            data.map(|array| b.start(array)).or_else(|| self.unknowns.place(b, input, vector))
        };
        let inputs: Vec<Place> = self.data.iter().enumerate().filter_map(&mut place).collect();
        let outputs = link::outputs_of(b, &self.model);
        b.inline(&self.model, &inputs, &outputs);
        let output =
            |name: &str| outputs[self.model.outputs.iter().position(|it| it.name == name).expect("it was derived")];
        let copy = |b: &mut Builder, to: &Part, start: Value, from: Place, len: usize, factor: f64| {
            let (to, len) = (to.place(), b.uint(len));
            let offset = b.add(to.offset, start);
            b.fill(Place { offset, ..to }, len, |b, at| {
                let index = b.add(from.offset, at);
                let element = b.load(from.array, index);
                b.with(Op::Mul, element, factor)
            });
        };
        let zero = b.uint(0);
        copy(b, &sums[0], zero, output("value"), 1, 2.0);
        for (first, port) in self.unknowns.ports() {
            let start = b.uint(first);
            copy(b, &sums[1], start, output(&format!("grad.{}", port.name)), port.width(), -1.0);
            let Some(curvature) = sums.get(2) else { continue };
            for (column, other) in self.unknowns.ports().take_while(|&(column, _)| column <= first) {
                let (block, rows) = (output(&format!("hessian.{}.{}", port.name, other.name)), b.uint(port.width()));
                b.each(rows, |b, row| {
                    let (start, offset) =
                        (b.with(Op::Mul, row, self.unknowns.len() as f64), b.with(Op::Mul, row, other.width() as f64));
                    let start = b.with(Op::Add, start, (first * self.unknowns.len() + column) as f64);
                    copy(b, curvature, start, Place { offset, ..block }, other.width(), 1.0);
                });
            }
        }
    }
}

impl Linker for Objective {
    fn begin(&mut self, b: &mut Builder) {
        for (input, port) in self.model.inputs.iter().enumerate() {
            let known = self.unknowns.inputs.iter().all(|it| it.0 != input);
            self.data
                .push(known.then(|| b.input(Port { name: format!("the objective's {}", port.name), ..port.clone() })));
        }
        self.bounds = self.unknowns.declare_bounds(b);
    }

    fn call(&mut self, b: &mut Builder, name: &str, args: &[Vec<Part>]) -> Option<Vec<Value>> {
        if name != "evaluate" {
            return self.bounds.call(b, name, args);
        }
        self.evaluate(b, &args[0][0], &args[1]);
        Some(Vec::new())
    }
}
