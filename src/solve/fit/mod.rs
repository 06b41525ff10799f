//! Fitting a model to each curve of a batch.

mod curves;
mod long;
mod program;
mod reduce;
mod report;
mod residuals;
mod stages;
mod starts;

use std::str::FromStr;

use super::Parameter;
use super::driver::Driver;
use crate::ir::Precision;
use crate::kernel::error::refuse;
use crate::kernel::placement::{Placement, Work};
use crate::{Array, Error, Kernel, Options, Result, Results};
use curves::Curves;
use stages::Stages;

/// What a fit makes least. `r` is a residual over its sigma.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Loss {
    /// The sum of `r²`.
    #[default]
    Squares,
    /// The deviance of counts, which makes the fit one of maximum likelihood.
    Poisson,
    /// `r²` up to this scale, and linear beyond it.
    Huber(f64),
    /// `scale² log(1 + (r / scale)²)`.
    Cauchy(f64),
}

impl FromStr for Loss {
    type Err = Error;

    /// `squares`, `poisson`, `huber:SCALE` or `cauchy:SCALE`.
    fn from_str(text: &str) -> Result<Self> {
        let (name, scale) =
            text.split_once(':').map_or((text, None), |(name, scale)| (name, Some(scale.trim().parse())));
        match (&name.trim().to_lowercase()[..], scale) {
            ("squares", None) => Ok(Self::Squares),
            ("poisson", None) => Ok(Self::Poisson),
            ("huber", Some(Ok(scale))) => Ok(Self::Huber(scale)),
            ("cauchy", Some(Ok(scale))) => Ok(Self::Cauchy(scale)),
            _ => refuse!("the loss `{text}` is not one of squares, poisson, huber:SCALE and cauchy:SCALE"),
        }
    }
}

/// A batch of curves, and how to fit them. Start from [`Fit::new`].
#[derive(Clone, Debug)]
pub struct Fit<'a> {
    /// The last axis runs over a curve's points, and the axes before it are the batch. A NaN is a missing point.
    pub data: Array<'a>,
    /// The model's inputs to solve for. Results are in this order.
    pub parameters: Vec<Parameter<'a>>,
    /// The model's other inputs, broadcast against the data: `(points,)` for a shared x, `(curves, 1)` for a constant
    /// of each curve.
    pub inputs: Vec<(&'a str, Array<'a>)>,
    /// Each point's standard deviation, broadcast against the data.
    pub sigma: Option<Array<'a>>,
    /// `1 / sigma²`, in place of `sigma`. A point of weight 0 is left out.
    pub weights: Option<Array<'a>>,
    /// Which curves to fit, broadcast against the batch.
    pub mask: Option<Array<'a>>,
    /// How many of the data's last axes run over points: 2 for image patches.
    pub point_axes: usize,
    /// For curves of different lengths: the points of each. The data is then a list of all the points, curve after
    /// curve, and so is each input that differs from point to point. A constant of each curve is still `(curves, 1)`.
    pub lengths: Option<Vec<usize>>,
    /// What to make least.
    pub loss: Loss,
    /// Whether the sigmas are the true noise, so that standard errors are not scaled by the residuals.
    pub absolute_sigma: bool,
    /// The most steps that one fit may try.
    pub max_iterations: u32,
    /// The step still to go at which a fit has converged, in standard errors. By default it is 1e-6 in `f64` and 1e-3 in
    /// `f32`, and a search in `f32` is accepted if a pass in `f64` finds it within 2e-3.
    pub tolerance: Option<f64>,
    /// How many more starts to try around the given one. The best fit is kept.
    pub restarts: u32,
    /// Whether to give `covariance`.
    pub covariance: bool,
    /// Whether to give `residuals`: the data less the model.
    pub residuals: bool,
}

impl<'a> Fit<'a> {
    /// A least-squares fit with the default settings.
    pub fn new(data: impl Into<Array<'a>>, parameters: Vec<Parameter<'a>>, inputs: Vec<(&'a str, Array<'a>)>) -> Self {
        Self {
            data: data.into(),
            parameters,
            inputs,
            sigma: None,
            weights: None,
            mask: None,
            point_axes: 1,
            lengths: None,
            loss: Loss::Squares,
            absolute_sigma: false,
            max_iterations: 1000,
            tolerance: None,
            restarts: 0,
            covariance: false,
            residuals: false,
        }
    }

    fn check(&self) -> Result<()> {
        let positive = |number: f64| number > 0.0 && number.is_finite();
        match self.loss {
            _ if self.sigma.is_some() && self.weights.is_some() => {
                refuse!("give sigma or weights (1/sigma²), not both")
            }
            _ if self.tolerance.is_some_and(|it| !positive(it)) => refuse!("the tolerance must be a positive number"),
            Loss::Poisson if self.sigma.is_some() => {
                refuse!("the Poisson loss takes no sigma: counts set their own noise")
            }
            Loss::Huber(scale) | Loss::Cauchy(scale) if !positive(scale) => {
                refuse!("the loss's scale is {scale}, and must be a positive number")
            }
            _ => Ok(()),
        }
    }
}

impl Kernel {
    /// Fits this kernel, which predicts one point, to each curve.
    ///
    /// The results are `params.NAME`, `stderr.NAME`, `at_bound.NAME`, `cost`, `dof` and `iterations`, and on request
    /// `covariance` and `residuals`. With no precision in the options, each curve is searched in `f32` and then checked,
    /// and if need be solved, in `f64`.
    ///
    /// ```
    /// use manygrad::{Fit, Kernel, Options, Parameter, Status};
    ///
    /// let (t, y) = ([0.0, 1.0, 2.0, 3.0], [8.1, 3.9, 2.0, 1.0]);
    /// let parameters = vec![Parameter::from_formula("a", "max(data)"), Parameter::new("tau", 1.0).within(0.0, 10.0)];
    /// let fit = Fit::new(y, parameters, vec![("t", t.into())]);
    /// let results = Kernel::formula("a*exp(-t/tau)")?.fit(&fit, &Options::default())?;
    /// assert_eq!(results.status_counts(), [(Status::Converged, 1)]);
    /// assert!((results["params.tau"].to_f64().sum() - 1.41).abs() < 0.01);
    /// # Ok::<(), manygrad::Error>(())
    /// ```
    pub fn fit(&self, fit: &Fit, options: &Options) -> Result<Results> {
        fit.check()?;
        if !matches!(self.outputs(), [only] if only.shape.is_empty()) {
            refuse!("a model predicts one point, so `{}` must return a single float", self.name());
        } else if options.sum || !options.wrt.is_empty() {
            refuse!("a fit solves each curve for the inputs that have a start, so it takes neither sum nor wrt");
        }
        let precision = options.precision.unwrap_or(Precision::F32);
        let model = self.compiled(crate::Of::Eval, &options.clone().precision(precision))?;
        let curves = Curves::bind(&model.job.program.inputs, &model.fallbacks, fit)?;

        let (points, unknowns) = (curves.total_points() as f64, curves.design.unknowns.len() as f64);
        let passes = 8.0 * f64::from(fit.restarts.saturating_add(1));
        let pass = points * (2.0 * model.job.operations + unknowns * unknowns);
        let work = Work {
            operations: passes * pass,
            // Each pass over a long curve sends it again.
            bytes: 12.0 * points * if points > (long::LEAST_POINTS * curves.count()) as f64 { passes } else { 1.0 },
            setup: 0.2 * unknowns,
        };
        let placement = Placement::choose(&options.device, precision, work, Some(&model.job.savings))?;
        let mut driver = Driver::new(placement, &model.job, options);
        let stages = Stages::new(self, fit, &curves, options)?;
        options.progress.begin(curves.count());
        let solved = match options.precision {
            Some(Precision::F32) => report::solve::<f32>(&stages, &mut driver, pass / curves.count().max(1) as f64)?,
            _ => report::solve::<f64>(&stages, &mut driver, pass / curves.count().max(1) as f64)?,
        };
        Ok(driver.finish(self, options, solved))
    }
}
