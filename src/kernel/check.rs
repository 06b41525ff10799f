//! Checking a device's gradients against the reference interpreter, and those against finite differences.

use super::bind::{Bound, Inputs};
use super::error::Result;
use super::job::Job;
use super::placement::{Backend, Placement};
use super::rows::{Dense, Feed};
use super::{Device, Kernel, Math, Of, Options, Results, Status};
use crate::Element;
use crate::array::typed;
use crate::ir::{Precision, Sink, Source, Ty};

/// The most evaluations that the interpreter repeats, and the most of those that get finite differences.
const COMPARED: usize = 4096;
const DIFFERENCED: usize = 16;
/// The most elements of one input that get finite differences.
const ELEMENTS: usize = 64;
/// Steps, relative to the input. A slope passes if any one of them confirms it.
const STEPS: [f64; 5] = [1e-3, 1e-4, 1e-5, 1e-6, 1e-8];

/// What [`Kernel::check`] found.
#[derive(Clone, Debug)]
pub struct Check {
    /// The device's results for the whole batch.
    pub results: Results,
    /// How many evaluations, evenly spread over the batch, were compared with the interpreter.
    pub compared: usize,
    /// The device's worst disagreement with the `f64` interpreter, in results or statuses.
    pub device: Difference,
    /// The interpreter's worst disagreement with finite differences.
    pub finite_differences: Difference,
}

/// The worst of a set of comparisons.
#[derive(Clone, Debug, Default)]
pub struct Difference {
    /// The difference relative to `expected`, or to a tenth of the evaluation's largest number of that kind.
    pub error: f64,
    /// The largest error that passes.
    pub tolerance: f64,
    /// The result's name.
    pub result: String,
    /// The evaluation's row-major position in the batch.
    pub evaluation: usize,
    /// The element's row-major position in that evaluation's result.
    pub element: usize,
    /// What was computed.
    pub found: f64,
    /// What it was compared with.
    pub expected: f64,
}

impl Check {
    /// Whether both comparisons pass.
    pub fn passed(&self) -> bool {
        self.device.passed() && self.finite_differences.passed()
    }
}

impl Difference {
    /// Whether the error is within the tolerance.
    pub fn passed(&self) -> bool {
        self.error <= self.tolerance
    }

    fn note(&mut self, error: f64, (result, evaluation, element): (&str, usize, usize), found: f64, expected: f64) {
        if error > self.error {
            *self =
                Self { error, tolerance: self.tolerance, result: result.into(), evaluation, element, found, expected };
        }
    }
}

fn relative(found: f64, expected: f64, floor: f64) -> f64 {
    match (found - expected).abs() / expected.abs().max(floor).max(f64::from(f32::MIN_POSITIVE)) {
        _ if found == expected || (found.is_nan() && expected.is_nan()) => 0.0,
        error if error.is_nan() => f64::INFINITY,
        error => error,
    }
}

/// A tenth of the largest finite number.
fn floor<'a>(rows: impl Iterator<Item = &'a Vec<f64>>) -> f64 {
    0.1 * rows.flatten().filter(|it| it.is_finite()).fold(0.0, |most: f64, it| most.max(it.abs()))
}

/// At most `most` positions, evenly spread over `0..len`.
fn spread(len: usize, most: usize) -> impl Iterator<Item = usize> {
    (0..len.min(most)).map(move |at| at * len / len.min(most))
}

/// An evaluation's inputs or outputs: a row for each port.
type Rows = Vec<Vec<f64>>;

/// Each evaluation's outputs and status, by the reference interpreter.
fn interpret(job: &Job, evaluations: &[Rows], options: &Options) -> Result<Vec<(Rows, Status)>> {
    let Some(first) = evaluations.first() else { return Ok(Vec::new()) };
    let column = |port: usize| {
        let shared = evaluations.iter().all(|it| it[port] == first[port]) && job.program.inputs[port].shared;
        let words = evaluations[..if shared { 1 } else { evaluations.len() }].iter().flat_map(|it| it[port].clone());
        (Dense { words: words.collect::<Vec<f64>>(), width: first[port].len() }, shared)
    };
    let columns: Vec<_> = (0..first.len()).map(column).collect();
    let feed = Feed::new(columns.iter().map(|(rows, shared)| (rows as &dyn Source<f64>, *shared)));
    let mut outputs: Rows = job.outputs().iter().map(|port| vec![0.0; port.width() * evaluations.len()]).collect();
    let (sink, mut words) =
        (Sink::Rows(outputs.iter_mut().map(Vec::as_mut_slice).collect()), vec![0; evaluations.len()]);
    let mut placement = Placement { backend: Backend::Reference, ..Placement::cpu() };
    job.run(&mut placement, &feed, sink, &mut words, &options.progress.quiet())?;
    let row = |at: usize| {
        outputs.iter().map(|all| all.chunks(all.len() / words.len()).nth(at).unwrap_or(&[]).to_vec()).collect()
    };
    Ok(words.iter().enumerate().map(|(at, &word)| (row(at), Status::of_word(word))).collect())
}

impl Kernel {
    /// Takes the gradient on the options' device, compares that with the reference interpreter in `f64`, and compares
    /// the interpreter with finite differences. The second finds a wrong custom rule, and reports `stop_gradient` too.
    pub fn check(&self, inputs: &Inputs, options: &Options) -> Result<Check> {
        let options = &Options { sum: false, ..options.clone() };
        let results = self.grad(inputs, options)?;
        let exact =
            Options { device: Device::Reference, math: Math::Accurate, ..options.clone() }.precision(Precision::F64);
        let compiled = self.compiled(Of::Grad, &exact)?;
        let (job, ports) = (&compiled.job, &compiled.job.program.inputs);
        let bound = Bound::new(ports, &compiled.fallbacks, inputs)?;

        // The interpreter gets the inputs as the device saw them.
        let narrow = options.precision != Some(Precision::F64);
        let words: usize = bound.ports.iter().map(|port| Source::<f64>::width(&port.0)).sum();
        let affordable = (2e8 / (job.operations + 10.0 * words as f64)) as usize;
        let rows: Vec<usize> = spread(bound.rows(), affordable.clamp(4, COMPARED)).collect();
        let read = |&row: &usize| {
            let mut inputs = bound.feed::<f64>().row(row);
            let floats = inputs.iter_mut().zip(ports).filter(|(_, port)| narrow && port.ty == Ty::Float);
            floats.flat_map(|it| it.0).for_each(|number| *number = f64::from(*number as f32));
            inputs
        };
        let evaluations: Vec<Rows> = rows.iter().map(read).collect();
        let expected = interpret(job, &evaluations, options)?;

        let values = self.outputs().len();
        let mut device = Difference { tolerance: if narrow { 1e-3 } else { 1e-8 }, ..Difference::default() };
        for (&row, (outputs, status)) in rows.iter().zip(&expected) {
            let floors = [floor(outputs[..values].iter()), floor(outputs[values..].iter())];
            for (at, ((name, array), expected)) in results.arrays.iter().zip(outputs).enumerate() {
                for (element, &expected) in expected.iter().enumerate() {
                    let index = row * outputs[at].len() + element;
                    let found = typed!(array, array => array.as_slice().map_or(f64::NAN, |all| all[index].to_f64()));
                    device.note(
                        relative(found, expected, floors[usize::from(at >= values)]),
                        (name, row, element),
                        found,
                        expected,
                    );
                }
            }
            let found = results.status.as_slice().map_or(Status::Ok, |all| all[row]);
            if found != *status && device.passed() {
                device.note(f64::INFINITY, ("status", row, 0), f64::from(found as u8), f64::from(*status as u8));
            }
        }

        let mut finite_differences = Difference { tolerance: 1e-4, ..Difference::default() };
        let chosen = self.definition().chosen(&job.program, &options.wrt)?;
        for at in
            spread(rows.len(), (affordable / 512).clamp(1, DIFFERENCED)).filter(|&at| expected[at].1 == Status::Ok)
        {
            let point = Point {
                job,
                chosen: &chosen,
                values,
                row: rows[at],
                inputs: &evaluations[at],
                outputs: &expected[at].0,
            };
            point.difference(&mut finite_differences, options)?;
        }
        Ok(Check { results, compared: rows.len(), device, finite_differences })
    }
}

/// One evaluation, with its values and slopes by the interpreter.
struct Point<'a> {
    job: &'a Job,
    chosen: &'a [usize],
    /// How many of the outputs are values.
    values: usize,
    row: usize,
    inputs: &'a Rows,
    outputs: &'a Rows,
}

impl Point<'_> {
    fn difference(&self, worst: &mut Difference, options: &Options) -> Result<()> {
        let floor = floor(self.outputs[self.values..].iter());
        for (position, &port) in self.chosen.iter().enumerate() {
            let width = self.inputs[port].len();
            for element in spread(width, ELEMENTS) {
                let x = self.inputs[port][element];
                let steps: Vec<f64> =
                    [x.abs(), 1.0].iter().filter(|it| **it > 0.0).flat_map(|size| STEPS.map(|it| it * size)).collect();
                let moved = |by: f64| {
                    let mut inputs = self.inputs.clone();
                    inputs[port][element] += by;
                    inputs
                };
                let near = interpret(
                    self.job,
                    &steps.iter().flat_map(|&step| [moved(step), moved(-step)]).collect::<Vec<_>>(),
                    options,
                )?;
                for output in 0..self.values {
                    let block = self.values + output * self.chosen.len() + position;
                    for (at, &centre) in self.outputs[output].iter().enumerate() {
                        let slope = self.outputs[block][at * width + element];
                        let sides = near
                            .chunks(2)
                            .zip(&steps)
                            .map(|(it, &step)| (it[0].0[output][at], it[1].0[output][at], step));
                        if let Some((error, estimate)) = judge(slope, centre, floor, sides) {
                            worst.note(
                                error,
                                (&self.job.outputs()[block].name, self.row, at * width + element),
                                slope,
                                estimate,
                            );
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// The least error of a slope over the steps, and that step's estimate. Each step has the values above and below.
///
/// At a kink or a jump the two one-sided differences stay apart however small the step, and any slope between them is
/// right. So the gap is allowed for, but only that of the step at which it is smallest, rounding included.
fn judge(slope: f64, centre: f64, floor: f64, sides: impl Iterator<Item = (f64, f64, f64)>) -> Option<(f64, f64)> {
    let estimate = |(above, below, step): (f64, f64, f64)| {
        let rounding = 8.0 * f64::EPSILON * centre.abs().max(above.abs()) / step;
        ((above - below) / (2.0 * step), (above - 2.0 * centre + below).abs() / step + rounding)
    };
    let estimates: Vec<(f64, f64)> = sides.map(estimate).filter(|it| it.1.is_finite()).collect();
    let doubt = estimates.iter().map(|it| it.1).reduce(f64::min)?;
    let error = |&(estimate, _): &(f64, f64)| {
        let excess = ((slope - estimate).abs() - doubt).max(0.0);
        (relative(estimate + excess, estimate, floor), estimate)
    };
    estimates.iter().map(error).min_by(|a, b| a.0.total_cmp(&b.0))
}
