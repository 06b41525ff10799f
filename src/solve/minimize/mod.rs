//! Finding a local minimum from each start of a batch.

mod minima;
mod problems;
mod program;
mod report;
mod sample;
mod stages;

use std::str::FromStr;

use super::driver::Driver;
use crate::ir::Precision;
use crate::kernel::error::refuse;
use crate::kernel::placement::{Placement, Work};
use crate::{Array, Error, Kernel, Of, Options, Result, Results};
use problems::Objectives;
use stages::Stages;

/// How a search takes its steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Quasi-Newton steps from the latest gradients. It suits most objectives.
    #[default]
    Lbfgs,
    /// Steps from the exact Hessian, in a trust region. It takes the fewest, and suits few or badly scaled unknowns.
    Newton,
    /// Steps of about the learning rate, which may go uphill. It suits rough objectives.
    Adam,
}

impl FromStr for Method {
    type Err = Error;

    /// `lbfgs`, `newton` or `adam`.
    fn from_str(text: &str) -> Result<Self> {
        match &text.trim().to_lowercase()[..] {
            "lbfgs" => Ok(Self::Lbfgs),
            "newton" => Ok(Self::Newton),
            "adam" => Ok(Self::Adam),
            _ => refuse!("the method `{text}` is not one of lbfgs, newton and adam"),
        }
    }
}

/// A range for an unknown. Its ends broadcast against the batch and the unknown's shape.
#[derive(Clone, Debug)]
pub struct Interval<'a> {
    /// The input's name.
    pub name: &'a str,
    /// A bound may be infinite.
    pub lower: Array<'a>,
    /// A bound may be infinite.
    pub upper: Array<'a>,
}

impl<'a> Interval<'a> {
    /// The range of `name` from `lower` to `upper`.
    pub fn new(name: &'a str, lower: impl Into<Array<'a>>, upper: impl Into<Array<'a>>) -> Self {
        Self { name, lower: lower.into(), upper: upper.into() }
    }
}

/// A batch of problems, and how to minimize them. Start from [`Minimize::new`].
#[derive(Clone, Debug)]
pub struct Minimize<'a> {
    /// The starts of the unknowns and the data of the other inputs, broadcast as for [`Kernel::run`].
    pub inputs: Vec<(&'a str, Array<'a>)>,
    /// The unknowns whose starts are drawn, each from its range.
    pub sample: Vec<Interval<'a>>,
    /// How many starts to draw for each problem, by default 256. They make the batch's last axis. Where this is given, an
    /// unknown with neither a start nor a range is drawn from between its bounds.
    pub starts: Option<usize>,
    /// Which starts are drawn. A seed gives the same ones on every device.
    pub seed: u64,
    /// A start outside its bounds is moved to the nearer one.
    pub bounds: Vec<Interval<'a>>,
    /// How to step.
    pub method: Method,
    /// The most steps of one search.
    pub max_iterations: u32,
    /// The largest element of the projected gradient at a minimum: by default 1e-6, or 1e-4 in `f32`. If the gradient was
    /// never as large as 1, this is relative to the largest that it was.
    pub tolerance: Option<f64>,
    /// The size of Adam's first steps, by default 0.05.
    pub learning_rate: Option<f64>,
}

impl<'a> Minimize<'a> {
    /// L-BFGS from given starts, with the default settings.
    pub fn new(inputs: Vec<(&'a str, Array<'a>)>) -> Self {
        Self {
            inputs,
            sample: Vec::new(),
            starts: None,
            seed: 0,
            bounds: Vec::new(),
            method: Method::Lbfgs,
            max_iterations: 10_000,
            tolerance: None,
            learning_rate: None,
        }
    }

    fn check(&self) -> Result<()> {
        for (name, number) in [("tolerance", self.tolerance), ("learning rate", self.learning_rate)] {
            if let Some(number) = number.filter(|it| !(*it > 0.0 && it.is_finite())) {
                refuse!("the {name} is {number}, and must be a positive number");
            }
        }
        if self.learning_rate.is_some() && self.method != Method::Adam {
            refuse!("only the method adam has a learning rate");
        } else if self.starts == Some(0) {
            refuse!("the number of starts is 0, and must be at least 1");
        }
        Ok(())
    }
}

impl Kernel {
    /// Finds a local minimum of this kernel from each start. The unknowns are the options' `wrt`.
    ///
    /// The results are `params.NAME`, `value`, `iterations` and `evaluations`; `start.NAME` for what was drawn; and
    /// `minima.value` with `minima.count`, the distinct values of the searches that converged, lowest first. With no
    /// precision in the options, a search runs in `f32` and is finished in `f64`.
    ///
    /// ```
    /// use manygrad::{Interval, Kernel, Minimize, Options};
    ///
    /// let wells = Kernel::formula("(x^2 - 1)^2 + 0.1*x")?;
    /// let problems = Minimize { sample: vec![Interval::new("x", -2.0, 2.0)], starts: Some(100), ..Minimize::new(vec![]) };
    /// let results = wells.minimize(&problems, &Options::default())?;
    /// assert_eq!(results["minima.count"].shape(), [2]);
    /// # Ok::<(), manygrad::Error>(())
    /// ```
    pub fn minimize(&self, minimize: &Minimize, options: &Options) -> Result<Results> {
        minimize.check()?;
        if !matches!(self.outputs(), [only] if only.shape.is_empty()) {
            refuse!("only a scalar has a minimum, so `{}` must return a single float; add its parts up", self.name());
        } else if options.sum {
            refuse!("each problem is minimized apart, so their results cannot be summed");
        }
        let precision = options.precision.unwrap_or(Precision::F32);
        let model = self.compiled(Of::Grad, &options.clone().precision(precision))?;
        let chosen = self.definition().chosen(&model.job.program, &options.wrt)?;
        let parameters = problems::parameters(&model, &chosen, minimize)?;
        let problems = Objectives::bind(&model, &parameters, minimize)?;

        let (count, unknowns) = (problems.count() as f64, problems.unknowns.len() as f64);
        let work = Work {
            operations: count * 100.0 * (model.job.operations + 64.0 * unknowns),
            bytes: count * 40.0 * unknowns,
            setup: 0.1 * unknowns,
        };
        let placement = Placement::choose(&options.device, precision, work, Some(&model.job.savings))?;
        let mut driver = Driver::new(placement, &model.job, options);
        let mut stages = Stages { kernel: self, minimize, problems: &problems, options, brief: false };
        stages.brief = stages.can_be_brief(&driver)?;
        options.progress.begin(problems.count());
        let solved = match options.precision {
            Some(Precision::F32) => report::solve::<f32>(&stages, &mut driver)?,
            _ => report::solve::<f64>(&stages, &mut driver)?,
        };
        Ok(driver.finish(self, options, solved))
    }
}
