//! The arguments of the solvers.

use manygrad::{Fit, Minimize, Options, Precision, Results};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{Held, Named, size};
use crate::kernel::{Kernel, Watch};
use crate::options::{read_with, value};
use crate::raised;

/// The name; the start, as values or as a formula; and the lower and upper bounds.
pub type Parameter<'py> = (String, Option<Held<'py>>, String, Option<Held<'py>>, Option<Held<'py>>);

fn parameter<'a>((name, values, formula, lower, upper): &'a Parameter) -> manygrad::Parameter<'a> {
    let view = |array: &'a Option<Held>| array.as_ref().map(Held::view);
    let start = view(values).map_or_else(|| manygrad::Start::Formula(formula.clone()), manygrad::Start::Values);
    manygrad::Parameter { name: name.clone(), start, lower: view(lower), upper: view(upper) }
}

fn for_solving(kernel: &Kernel, options: Options) -> Options {
    Options { precision: options.precision.or(kernel.has_while.then_some(Precision::F64)), ..options }
}

pub fn fit(
    model: &Kernel,
    data: &Held,
    parameters: &[Parameter],
    inputs: &Named,
    options: &Bound<PyDict>,
    watch: Watch,
) -> PyResult<Results> {
    let (mut sigma, mut weights, mut mask) = (None, None, None);
    let mut fit = Fit::new(data.view(), parameters.iter().map(parameter).collect(), inputs.views());
    let common = read_with(options, |name, it| {
        match name {
            "sigma" => sigma = Some(it.extract::<Held>()?),
            "weights" => weights = Some(it.extract::<Held>()?),
            "mask" => mask = Some(it.extract::<Held>()?),
            "point_axes" => fit.point_axes = value(name, it)?,
            "lengths" => fit.lengths = Some(value(name, it)?),
            "loss" => fit.loss = value::<String>(name, it)?.parse().map_err(raised)?,
            "absolute_sigma" => fit.absolute_sigma = it.is_truthy()?,
            "max_iterations" => fit.max_iterations = value(name, it)?,
            "tolerance" => fit.tolerance = Some(value(name, it)?),
            "restarts" => fit.restarts = value(name, it)?,
            "covariance" => fit.covariance = it.is_truthy()?,
            "residuals" => fit.residuals = it.is_truthy()?,
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    let [sigma, weights, mask] = [&sigma, &weights, &mask].map(|array| array.as_ref().map(Held::view));
    let fit = Fit { sigma, weights, mask, ..fit };
    model.pace.run(options.py(), size([&fit.data]), for_solving(model, common), watch, |options| {
        model.kernel.fit(&fit, options)
    })
}

/// The name, and the lower and upper ends.
pub type Interval<'py> = (String, Held<'py>, Held<'py>);

fn intervals<'a>(given: &'a [Interval]) -> Vec<manygrad::Interval<'a>> {
    given.iter().map(|(name, lower, upper)| manygrad::Interval::new(name, lower.view(), upper.view())).collect()
}

pub fn minimize(
    objective: &Kernel,
    inputs: &Named,
    sample: &[Interval],
    bounds: &[Interval],
    options: &Bound<PyDict>,
    watch: Watch,
) -> PyResult<Results> {
    let mut problems =
        Minimize { sample: intervals(sample), bounds: intervals(bounds), ..Minimize::new(inputs.views()) };
    let common = read_with(options, |name, it| {
        match name {
            "starts" => problems.starts = Some(value(name, it)?),
            "seed" => problems.seed = value(name, it)?,
            "method" => problems.method = value::<String>(name, it)?.parse().map_err(raised)?,
            "max_iterations" => problems.max_iterations = value(name, it)?,
            "tolerance" => problems.tolerance = Some(value(name, it)?),
            "learning_rate" => problems.learning_rate = Some(value(name, it)?),
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    let (size, common) = (size(problems.inputs.iter().map(|it| &it.1)), for_solving(objective, common));
    objective.pace.run(options.py(), size, common, watch, |options| objective.kernel.minimize(&problems, options))
}
