//! From named arrays to named results.

use std::collections::BTreeMap;

use ndarray::ArrayD;

use super::bind::{Bound, Inputs};
use super::error::{Result, Text, refuse};
use super::job::Job;
use super::memory::zeros;
use super::options::{Of, Options};
use super::placement::{Placement, Work};
use super::results::{Results, Status};
use super::{Compiled, Kernel};
use crate::ir::{Precision, Sink, Span, Word};
use crate::opt::Code;
use crate::{Array, Element};

/// Row-major items as an array.
pub fn shaped<T>(shape: &[&[usize]], items: Vec<T>) -> ArrayD<T> {
    ArrayD::from_shape_vec(shape.concat(), items).expect("the items fill the shape")
}

/// A message for each line of the source at which evaluations faulted, from their rows and status words.
pub fn fault_messages(text: &Text, max_steps: u32, words: impl Iterator<Item = (usize, u32)>) -> Vec<String> {
    let mut faults = BTreeMap::new();
    for (row, word) in words.filter(|&(_, word)| word != 0 && Status::of_word(word).is_fault()) {
        faults.entry(word).or_insert((row, 0)).1 += 1;
    }
    let message = |(word, (first, count)): (u32, (usize, usize))| {
        let (code, line) = Code::of(word);
        let what = match code {
            Code::StepLimit => format!("loops took over {max_steps} trips (raise max-steps if that is meant)"),
            _ => "an index is out of range".to_string(),
        };
        text.point(Span { line, column: 0 }, &format!("{what} in {count} of the batch, first at position {first}"))
    };
    faults.into_iter().map(message).collect()
}

impl Placement {
    /// Results with this placement's name and messages.
    pub fn results(
        mut self,
        arrays: Vec<(String, Array<'static>)>,
        status: ArrayD<Status>,
        finished_on_cpu: usize,
        faults: Vec<String>,
    ) -> Results {
        let device = self.name();
        if finished_on_cpu > 0 && self.messages.is_empty() {
            self.messages.push(format!(
                "{finished_on_cpu} of {} ran too long for {device}, and finished on the CPU",
                status.len()
            ));
        }
        Results { arrays, status, device, finished_on_cpu, messages: [faults, self.messages].concat() }
    }
}

/// Where a batch runs under these options.
pub fn place(job: &Job, bound: &Bound, options: &Options) -> Result<Placement> {
    let (rows, precision) = (bound.rows() as f64, job.program.precision);
    let inputs = bound.ports.iter().filter(|port| !port.1).map(|port| crate::ir::Source::<f32>::width(&port.0));
    let words: usize = inputs.chain(job.outputs().iter().map(|port| if options.sum { 0 } else { port.width() })).sum();
    let work = Work { operations: rows * job.operations, bytes: rows * (words * precision.bytes()) as f64, setup: 0.0 };
    Placement::choose(&options.device, precision, work, (!options.sum).then_some(&job.savings))
}

impl Kernel {
    /// Computes `of` for every evaluation of the batch that the inputs broadcast to.
    ///
    /// An input's trailing axes are the shape of its type, and the axes before them are its batch. The first run with
    /// a set of options compiles the kernel, and later ones reuse that.
    pub fn run(&self, of: Of, inputs: &Inputs, options: &Options) -> Result<Results> {
        let Compiled { job, fallbacks } = &*self.compiled(of, options)?;
        let bound = Bound::new(&job.program.inputs, fallbacks, inputs)?;
        match job.program.precision {
            Precision::F32 => self.run_bound::<f32>(job, &bound, options),
            Precision::F64 => self.run_bound::<f64>(job, &bound, options),
        }
    }

    fn run_bound<W: Word + Element>(&self, job: &Job, bound: &Bound, options: &Options) -> Result<Results> {
        let (rows, ports) = (bound.rows(), job.outputs());
        let mut placement = place(job, bound, options)?;
        let mut words = zeros::<u32>(rows, 1)?;
        let mut outputs = ports
            .iter()
            .map(|port| zeros::<W>(if options.sum { 0 } else { rows }, port.width()))
            .collect::<Result<Vec<_>>>()?;
        let mut sums: Vec<Vec<f64>> =
            ports.iter().filter(|_| options.sum).map(|port| vec![0.0; port.width()]).collect();
        let sink = match options.sum {
            true => Sink::Sum(sums.iter_mut().map(Vec::as_mut_slice).collect()),
            false => Sink::Rows(outputs.iter_mut().map(Vec::as_mut_slice).collect()),
        };
        options.progress.begin(rows);
        let handed_over = job.run(&mut placement, &bound.feed(), sink, &mut words, &options.progress)?.len();

        outputs.iter_mut().zip(sums).for_each(|(output, sums)| *output = sums.into_iter().map(W::from_f64).collect());
        let batch = if options.sum { &[][..] } else { &bound.batch };
        let arrays = ports
            .iter()
            .zip(outputs)
            .map(|(port, items)| (port.name.clone(), shaped(&[batch, &port.shape], items).into()));
        let (status, faults) = match words.iter().fold(0, |any, word| any | word) {
            0 => (vec![Status::Ok; rows], Vec::new()),
            _ => (
                words.iter().map(|&word| Status::of_word(word)).collect(),
                fault_messages(&self.definition().text, options.max_steps, words.into_iter().enumerate()),
            ),
        };
        Ok(placement.results(arrays.collect(), shaped(&[&bound.batch], status), handed_over, faults))
    }

    /// `value`.
    pub fn eval(&self, inputs: &Inputs, options: &Options) -> Result<Results> {
        self.run(Of::Eval, inputs, options)
    }

    /// `value` and `grad.x`, which is the Jacobian where the result is not a scalar.
    pub fn grad(&self, inputs: &Inputs, options: &Options) -> Result<Results> {
        self.run(Of::Grad, inputs, options)
    }

    /// `value`, `grad.x` and `hessian.x.y`.
    pub fn hessian(&self, inputs: &Inputs, options: &Options) -> Result<Results> {
        self.run(Of::Hessian, inputs, options)
    }

    /// `value`, and `derivatives`: orders 0 to `order` on a last axis, as the inputs move `along` a direction.
    pub fn taylor(&self, inputs: &Inputs, along: &Inputs, order: usize, options: &Options) -> Result<Results> {
        self.run_with(Of::Taylor(order), inputs, along, options)
    }

    /// `value`, and `jvp`: the Jacobian times the vector `along`.
    pub fn jvp(&self, inputs: &Inputs, along: &Inputs, options: &Options) -> Result<Results> {
        self.run_with(Of::Jvp, inputs, along, options)
    }

    /// `value`, `grad.x`, and `hvp.x`: the Hessian times the vector `along`, which is zero where it is not given.
    pub fn hvp(&self, inputs: &Inputs, along: &Inputs, options: &Options) -> Result<Results> {
        self.run_with(Of::Hvp, inputs, along, options)
    }

    /// `value`, and `grad.x`: `cotangents` times the Jacobian. They are named as the results are: `value`.
    pub fn vjp(&self, inputs: &Inputs, cotangents: &Inputs, options: &Options) -> Result<Results> {
        self.run_with(Of::Vjp, inputs, cotangents, options)
    }

    /// [`Kernel::run`] with the vector that `of` takes: a direction, cotangents, or else nothing.
    pub fn run_with(&self, of: Of, inputs: &Inputs, vector: &Inputs, options: &Options) -> Result<Results> {
        self.with_vector(of, inputs, vector, options, |inputs, options| self.run(of, inputs, options))
    }

    /// Calls `run` with the vector among the inputs, and with options that differentiate by what it moves.
    pub(super) fn with_vector<T>(
        &self,
        of: Of,
        inputs: &Inputs,
        vector: &Inputs,
        options: &Options,
        run: impl FnOnce(&Inputs, &Options) -> Result<T>,
    ) -> Result<T> {
        let mut options = options.clone();
        let names: Vec<String> = match of {
            Of::Eval | Of::Grad | Of::Hessian if vector.is_empty() => Vec::new(),
            Of::Eval | Of::Grad | Of::Hessian => refuse!("only taylor, jvp, hvp and vjp take a direction or cotangent"),
            Of::Vjp => vector.iter().map(|it| it.0.replacen("value", "cotangent", 1)).collect(),
            _ if vector.is_empty() => refuse!("there is no direction: give `along` for at least one input"),
            Of::Taylor(_) | Of::Jvp | Of::Hvp => {
                super::bind::check_names(&self.0.inputs, vector.iter().map(|it| it.0))?;
                if of != Of::Hvp {
                    options.wrt.clear();
                } else if options.wrt.is_empty() {
                    let floats = self.0.inputs.iter().filter(|it| it.ty == crate::Ty::Float && !it.shared);
                    options.wrt.extend(floats.map(|it| it.name.clone()));
                }
                options.wrt.extend(vector.iter().map(|it| it.0.to_string()));
                vector.iter().map(|it| format!("along.{}", it.0)).collect()
            }
        };
        let vector = names.iter().zip(vector).map(|(name, it)| (&name[..], it.1.view()));
        run(&inputs.iter().map(|it| (it.0, it.1.view())).chain(vector).collect::<Vec<_>>(), &options)
    }
}
