//! Linking a model to the fitting shader.

use std::sync::{Arc, OnceLock};

use super::long::{LEAST_POINTS, SHORT_PIECE};
use crate::front::compose::is_nan;
use crate::front::wgsl::{Library, Linker, Part};
use crate::ir::{Array, Build, Builder, Op, Place, Port, Program, Scalar, Ty, Value};
use crate::kernel::compile::{Definition, Derivative, Form, deep};
use crate::kernel::job::Job;
use crate::solve::link;
use crate::solve::unknowns::{Bounds, Unknowns};
use crate::{Kernel, Math, Of, Options, Result};

const SHADERS: [&str; 3] =
    [include_str!("../../../shaders/solve/sums.wgsl"), link::TRUST, include_str!("../../../shaders/solve/fit.wgsl")];

/// What one of the model's inputs is to a fit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Unknown,
    PerPoint,
    PerCurve,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weighting {
    None,
    Sigma,
    Weights,
}

/// Everything about a fit that its program depends on.
#[derive(Clone, Debug)]
pub struct Design {
    pub unknowns: Unknowns,
    /// For each of the model's inputs.
    pub roles: Vec<Role>,
    pub weighting: Weighting,
    pub weights_per_point: bool,
    /// As `sums.wgsl` numbers them.
    pub loss: i32,
    /// Whether missing points are expected. Otherwise only the careful form looks for them.
    pub gaps: bool,
    pub covariance: bool,
    /// The points of each curve, if they are compiled in.
    pub points: Option<usize>,
}

/// A function of the shader.
#[derive(Clone, Copy, PartialEq)]
pub enum Entry {
    Fit,
    /// `Fit`, with the curvature kept by rotations.
    Rotated,
    /// `Fit`, adding points up in the order that the three below do for a curve of middle length.
    InPieces,
    BeginLong,
    Piece,
    AdvanceLong,
}

/// The jobs of one design in one precision, each built when it is first needed.
pub struct Solver {
    definition: Arc<Definition>,
    derivative: Derivative,
    design: Arc<Design>,
    library: Arc<Library>,
    form: Form,
    math: Math,
    jobs: [OnceLock<Result<Job>>; 6],
}

impl Solver {
    pub fn of(kernel: &Kernel, design: &Design, options: &Options) -> Result<Arc<Self>> {
        let (form, math) = (Form::quick(options), options.math);
        kernel.linked((design, form, math, options.mode), || {
            let count = design.unknowns.len();
            let consts = [("N", count), ("COVARIANCE", if design.covariance { count * count } else { 1 })];
            Ok(Self {
                definition: kernel.definition().clone(),
                derivative: Derivative { of: Of::Grad, wrt: design.unknowns.names(), mode: options.mode },
                design: Arc::new(design.clone()),
                library: Arc::new(link::library(&SHADERS, &consts, form)),
                form,
                math,
                jobs: Default::default(),
            })
        })
    }

    pub fn job(&self, entry: Entry) -> Result<&Job> {
        let function = ["fit", "fit", "fit", "begin_long", "add_up_piece", "advance_long"][entry as usize];
        let (definition, derivative, design) = (self.definition.clone(), self.derivative.clone(), self.design.clone());
        let linker = move |form: Form| {
            Ok(FitLinker {
                model: link::model(&definition, &derivative, form)?,
                design: design.clone(),
                gaps: design.gaps || form.careful || matches!(entry, Entry::Piece),
                entry,
                observed: Vec::new(),
                inputs: Vec::new(),
                bounds: Bounds::default(),
            })
        };
        let build = || deep(|| link::job(self.library.clone(), function, self.form, self.math, linker));
        let build = || {
            build().map(|mut job| {
                job.calls = LEAST_POINTS as f64;
                job
            })
        };
        self.jobs[entry as usize].get_or_init(build).as_ref().map_err(Clone::clone)
    }
}

struct FitLinker {
    model: Program,
    design: Arc<Design>,
    gaps: bool,
    entry: Entry,
    /// The data, and any weights.
    observed: Vec<Array>,
    /// For each of the model's inputs that is not an unknown.
    inputs: Vec<Option<Array>>,
    bounds: Bounds,
}

impl FitLinker {
    /// Where a model's input that is not an unknown lies, for a point.
    fn place(&self, b: &mut Builder, input: usize, point: Value) -> Option<Place> {
        let stride = if self.design.roles[input] == Role::PerPoint { self.model.inputs[input].width() } else { 0 };
        Some(Place { array: self.inputs[input]?, offset: b.with(Op::Mul, point, stride as f64) })
    }

    /// The scalars of an `Observation`.
    fn observe(&self, b: &mut Builder, point: Value) -> Vec<Value> {
        let (y, one) = (b.load(self.observed[0], point), b.float(1.0));
        let index = if self.design.weights_per_point { point } else { b.uint(0) };
        let root_weight = match (self.design.weighting, self.observed.get(1).map(|&it| b.load(it, index))) {
            (Weighting::Sigma, Some(sigma)) => b.div(one, sigma),
            (_, Some(weight)) => b.op(Op::Sqrt, &[weight]),
            (_, None) => one,
        };
        if !self.gaps {
            return vec![y, root_weight, b.bool(true)];
        }
        let mut numbers = vec![y, root_weight];
        for (input, port) in self.model.inputs.iter().enumerate() {
            if let (Role::PerPoint, Ty::Float, Some(place)) =
                (self.design.roles[input], port.ty, self.place(b, input, point))
            {
                numbers.extend(Part::Memory(place, port.width()).read(b));
            }
        }
        let missing = numbers.into_iter().fold(b.with(Op::Eq, root_weight, 0.0), |missing, number| {
            let nan = is_nan(b, number);
            b.or(missing, nan)
        });
        vec![y, root_weight, b.not(missing)]
    }

    /// The scalars of a `Prediction`.
    fn predict(&self, b: &mut Builder, point: Value, vector: &Part) -> Vec<Value> {
        let vector = vector.in_memory(b, b.depth()).place();
        let place = |input| self.place(b, input, point).or_else(|| self.design.unknowns.place(b, input, vector));
        let inputs: Vec<Place> = (0..self.model.inputs.len()).filter_map(place).collect();
        // A model that can fault is not run at a missing point. Any other is, which costs less than a branch.
        let may_fault = self
            .model
            .has(|inst| matches!(inst, crate::ir::Inst::Fault { fault, .. } if *fault != crate::ir::Fault::Singular));
        let runs = if may_fault { self.observe(b, point)[2] } else { b.bool(true) };
        b.branch(runs, |b, side| {
            if side == 1 {
                return vec![b.float(0.0); 1 + self.design.unknowns.len()];
            }
            let outputs = link::outputs_of(b, &self.model);
            b.inline(&self.model, &inputs, &outputs);
            outputs
                .into_iter()
                .zip(&self.model.outputs)
                .flat_map(|(place, port)| Part::Memory(place, port.width()).read(b))
                .collect()
        })
    }
}

impl Linker for FitLinker {
    fn begin(&mut self, b: &mut Builder) {
        let series = |name: &str, per_point| match self.design.points.filter(|_| per_point) {
            Some(points) => Port::new(name, Ty::Float, &[points]),
            None => Port { open: per_point, ..Port::new(name, Ty::Float, &[]) },
        };
        self.observed.push(b.input(series("the data", true)));
        if self.design.weighting != Weighting::None {
            self.observed.push(b.input(series("the weights", self.design.weights_per_point)));
        }
        for (port, role) in self.model.inputs.iter().zip(&self.design.roles) {
            let port = Port {
                name: format!("the model's {}", port.name),
                open: port.open || *role == Role::PerPoint,
                ..port.clone()
            };
            self.inputs.push((*role != Role::Unknown).then(|| b.input(port)));
        }
        self.bounds = self.design.unknowns.declare_bounds(b);
    }

    fn call(&mut self, b: &mut Builder, name: &str, args: &[Vec<Part>]) -> Option<Vec<Value>> {
        let point = |b: &mut Builder| args[0][0].read(b)[0];
        Some(match name {
            "loss" => vec![b.scalar(Scalar::I32(self.design.loss))],
            "is_rotated" => vec![b.bool(self.entry == Entry::Rotated)],
            "piece_points" => vec![b.uint(if self.entry == Entry::InPieces { SHORT_PIECE } else { 0 })],
            "point_count" => vec![b[self.observed[0]].len],
            "observe" => {
                let point = point(b);
                self.observe(b, point)
            }
            "predict" => {
                let point = point(b);
                self.predict(b, point, &args[1][0])
            }
            _ => return self.bounds.call(b, name, args),
        })
    }
}
