//! What a solver varies: parameters with starts and bounds, laid end to end in one vector.

use crate::ir::{Builder, Op, Place, Port, Source, Ty, Value, Word};
use crate::kernel::bind::{broadcast, rows_of, show};
use crate::kernel::error::{Result, refuse, suggest};
use crate::kernel::rows::Strided;
use crate::kernel::run::shaped;
use crate::{Array, Element};

/// The most scalars that a solver varies.
const MOST: usize = 4096;

/// An input of the kernel that a solver varies.
#[derive(Clone, Debug)]
pub struct Parameter<'a> {
    /// The input's name.
    pub name: String,
    /// Where the search starts. A start outside the bounds is moved to the nearer one.
    pub start: Start<'a>,
    /// The least that it may be, broadcast against the batch and the input's shape.
    pub lower: Option<Array<'a>>,
    /// The most that it may be.
    pub upper: Option<Array<'a>>,
}

/// Where a [`Parameter`] starts.
#[derive(Clone, Debug)]
pub enum Start<'a> {
    /// Values that broadcast against the batch and the input's shape.
    Values(Array<'a>),
    /// For a fit: a formula of `data` and the model's other inputs, in which one-argument `min`, `max`, `mean` and `sum`
    /// reduce over a curve's points.
    Formula(String),
}

impl<'a> Parameter<'a> {
    /// A parameter with no bounds.
    pub fn new(name: impl Into<String>, start: impl Into<Array<'a>>) -> Self {
        Self { name: name.into(), start: Start::Values(start.into()), lower: None, upper: None }
    }

    /// A parameter of a fit with no bounds, which starts from a [`Start::Formula`].
    pub fn from_formula(name: impl Into<String>, formula: impl Into<String>) -> Self {
        Self { name: name.into(), start: Start::Formula(formula.into()), lower: None, upper: None }
    }

    /// The same parameter between bounds, which may be infinite.
    pub fn within(self, lower: impl Into<Array<'a>>, upper: impl Into<Array<'a>>) -> Self {
        Self { lower: Some(lower.into()), upper: Some(upper.into()), ..self }
    }
}

/// The kernel's inputs that a solver varies. A solver's program depends on this, and not on any values.
#[derive(Clone, Debug)]
pub struct Unknowns {
    /// Each one's number among the kernel's inputs, its port, and whether it has a lower and an upper bound.
    pub inputs: Vec<(usize, Port, [bool; 2])>,
}

impl Unknowns {
    pub fn new(ports: &[Port], parameters: &[Parameter]) -> Result<Self> {
        let mut inputs: Vec<(usize, Port, [bool; 2])> = Vec::new();
        for Parameter { name, lower, upper, .. } in parameters {
            let Some(at) = ports.iter().position(|port| port.name == *name) else {
                let names = ports.iter().map(|port| &port.name[..]);
                refuse!(
                    "there is a start for `{name}`, which the kernel does not have; {}",
                    suggest(name, "inputs", names)
                );
            };
            if ports[at].ty != Ty::Float || ports[at].open {
                refuse!("`{name}` cannot be solved for: only floats of a fixed shape can");
            } else if inputs.iter().any(|it| it.0 == at) {
                refuse!("`{name}` has two starts");
            }
            inputs.push((at, ports[at].clone(), [lower.is_some(), upper.is_some()]));
        }
        let unknowns = Self { inputs };
        match unknowns.len() {
            0 => refuse!("there is nothing to solve for: give a start for at least one input"),
            len if len > MOST => refuse!("there are {len} unknowns, and the limit is {MOST}"),
            _ => Ok(unknowns),
        }
    }

    /// The scalars in the vector.
    pub fn len(&self) -> usize {
        self.ports().map(|(_, port)| port.width()).sum()
    }

    /// Each port, after its offset in the vector.
    pub fn ports(&self) -> impl Iterator<Item = (usize, &Port)> {
        self.inputs.iter().scan(0, |end, (_, port, _)| Some((std::mem::replace(end, *end + port.width()), port)))
    }

    pub fn names(&self) -> Vec<String> {
        self.ports().map(|(_, port)| port.name.clone()).collect()
    }

    /// The results `kind.NAME`, from the row-major items of each port.
    pub fn arrays<T: Element>(&self, kind: &str, batch: &[usize], all: Vec<Vec<T>>) -> Vec<(String, Array<'static>)> {
        let named = |((_, port), items): ((usize, &Port), Vec<T>)| {
            (format!("{kind}.{}", port.name), shaped(&[batch, &port.shape], items).into())
        };
        self.ports().zip(all).map(named).collect()
    }

    /// Where an input of the kernel lies in a vector, if it is an unknown.
    pub fn place(&self, b: &mut Builder, input: usize, vector: Place) -> Option<Place> {
        let (offset, _) = self.ports().nth(self.inputs.iter().position(|it| it.0 == input)?)?;
        Some(Place { offset: b.with(Op::Add, vector.offset, offset as f64), ..vector })
    }

    /// Declares an input for each bound, in the order of [`Unknowns::bind_bounds`].
    pub fn declare_bounds(&self, b: &mut Builder) -> Bounds {
        let mut sides = [Vec::new(), Vec::new()];
        for ((offset, port), (.., given)) in self.ports().zip(&self.inputs) {
            for side in (0..2).filter(|&side| given[side]) {
                let input = b.input(Port::new(format!("bound {side} of {}", port.name), Ty::Float, &port.shape));
                sides[side].push((offset, port.width(), input));
            }
        }
        Bounds { sides }
    }

    /// The batch shape of each start and bound.
    pub fn batches<'p>(&self, parameters: &'p [Parameter]) -> Result<Vec<(&'p str, &'p [usize])>> {
        let mut batches = Vec::new();
        for (parameter, (_, port)) in parameters.iter().zip(self.ports()) {
            let start = if let Start::Values(start) = &parameter.start { Some(start) } else { None };
            for array in [start, parameter.lower.as_ref(), parameter.upper.as_ref()].into_iter().flatten() {
                let (batch, own) = array.shape().split_at(array.shape().len().saturating_sub(port.shape.len()));
                if broadcast(own, &port.shape).as_ref() != Some(&port.shape) {
                    let (name, wanted, found) = (&port.name, show(&port.shape), show(array.shape()));
                    refuse!("a start or bound of `{name}` must end in its shape {wanted}, and has shape {found}");
                }
                batches.push((&parameter.name[..], batch));
            }
        }
        Ok(batches)
    }

    /// The rows of each bound, and whether they are all the same. Refuses bounds that leave no room.
    pub fn bind_bounds<'a>(&self, parameters: &'a [Parameter], batch: &[usize]) -> Result<Vec<(Strided<'a>, bool)>> {
        let mut bounds = Vec::new();
        for (Parameter { name, lower, upper, .. }, (_, port)) in parameters.iter().zip(self.ports()) {
            let number = |side: &Option<Array>, missing: f64| {
                side.as_ref().map_or(ndarray::arr0(missing).into_dyn(), Array::to_f64)
            };
            let (low, high) = (number(lower, f64::NEG_INFINITY), number(upper, f64::INFINITY));
            let shape = broadcast(low.shape(), high.shape()).unwrap_or_default();
            let pairs =
                low.broadcast(&shape[..]).into_iter().flatten().zip(high.broadcast(&shape[..]).into_iter().flatten());
            for (&low, &high) in pairs {
                if low > high {
                    refuse!("the lower bound of `{name}`, {low}, is above its upper bound, {high}");
                } else if !(low < f64::INFINITY && high > f64::NEG_INFINITY) {
                    refuse!("the bounds of `{name}` are {low} and {high}, which leave it no value");
                }
            }
            bounds.extend([lower, upper].into_iter().flatten().map(|bound| rows_for(port, bound, batch)));
        }
        Ok(bounds)
    }
}

/// The rows of a start or bound whose shape [`Unknowns::batches`] accepted, and whether they are all the same.
pub fn rows_for<'a>(port: &Port, array: &'a Array, batch: &[usize]) -> (Strided<'a>, bool) {
    rows_of(array.view(), array.shape().len().saturating_sub(port.shape.len()), batch, &port.shape, Ty::Float)
}

/// Writes a row of `from` for each of `rows` into the vectors of `width` in `to`, at `offset` in each.
pub fn spread<W: Word>(from: &(impl Source<W>, bool), rows: &[usize], to: &mut [W], width: usize, offset: usize) {
    let (from, shared) = (&from.0 as &dyn Source<W>, from.1);
    let count = if shared { 1 } else { rows.len() };
    let mut words = vec![W::default(); count * from.width()];
    crate::kernel::rows::Picked { from, rows: if shared { &[0] } else { rows } }.fill(0..count, &mut words);
    for (vector, row) in to.chunks_mut(width).zip(words.chunks(from.width()).cycle()) {
        vector[offset..][..row.len()].copy_from_slice(row);
    }
}

/// The inputs that hold bounds, in a solver's program.
#[derive(Default)]
pub struct Bounds {
    /// For the lower and the upper side: the offset in the vector, width and input of each bound.
    sides: [Vec<(usize, usize, crate::ir::Array)>; 2],
}

impl Bounds {
    /// The placeholders `lower(j)` and `upper(j)`.
    pub fn call(&self, b: &mut Builder, name: &str, args: &[Vec<crate::front::wgsl::Part>]) -> Option<Vec<Value>> {
        let side = ["lower", "upper"].iter().position(|it| *it == name)?;
        let j = args[0][0].read(b)[0];
        let j = b.convert(j, Ty::U32);
        let none = b.float([f64::NEG_INFINITY, f64::INFINITY][side]);
        let bound = self.sides[side].iter().fold(none, |other, &(offset, width, input)| {
            let element = b.with(Op::Sub, j, offset as f64);
            let (here, element) = (b.with(Op::Lt, element, width as f64), b.with(Op::Min, element, (width - 1) as f64));
            let bound = b.load(input, element);
            b.select(here, bound, other)
        });
        Some(vec![bound])
    }
}
