//! The problems of a batch: their unknowns, starts, bounds and data.

use super::sample::Starts;
use super::{Interval, Minimize};
use crate::ir::{Port, Source, Word};
use crate::kernel::Compiled;
use crate::kernel::bind::{Bound, batch_axes, check_names, supply};
use crate::kernel::error::{Result, refuse};
use crate::kernel::rows::{Feed, Strided};
use crate::solve::driver::Problems;
use crate::solve::unknowns::Unknowns;
use crate::{Array, Parameter, Start};

pub struct Objectives<'a> {
    pub unknowns: Unknowns,
    pub starts: Starts<'a>,
    /// Of the searches: that of the problems, and then the starts that are drawn for each.
    pub batch: Vec<usize>,
    /// The inputs that are not unknowns, then the bounds, and whether each is the same for all problems.
    columns: Vec<(Strided<'a>, bool)>,
}

/// The `chosen` inputs as parameters. The start of one that is drawn is the lower end of its range.
pub fn parameters<'a>(model: &Compiled, chosen: &[usize], minimize: &'a Minimize) -> Result<Vec<Parameter<'a>>> {
    let ports = &model.job.program.inputs;
    check_names(ports, minimize.inputs.iter().map(|it| it.0))?;
    for (intervals, kind) in [(&minimize.sample, "a range to sample"), (&minimize.bounds, "bounds")] {
        check_names(ports, intervals.iter().map(|it| it.name))?;
        if let Some(Interval { name, .. }) =
            intervals.iter().find(|it| chosen.iter().all(|&at| ports[at].name != it.name))
        {
            refuse!("`{name}` has {kind}, and is not an unknown; name it in wrt");
        }
    }
    let parameter = |port: &Port| {
        let name = &port.name;
        let given = minimize.inputs.iter().any(|it| it.0 == name);
        let start = match minimize.range(name) {
            Some(_) if given => refuse!("`{name}` has both a start and a range to sample; give only one"),
            Some(range) => range.lower.view(),
            None if !given && model.fallbacks.iter().all(|it| it.0 != *name) => {
                refuse!("the unknown `{name}` has neither a start nor a range; give it a value, or a range to sample")
            }
            None => supply(port, &model.fallbacks, &minimize.inputs)?,
        };
        // One number starts every element. Anything else has the unknown's shape, as for any input.
        if given && !start.shape().is_empty() {
            batch_axes(&Port { shared: false, ..port.clone() }, start.shape())?;
        }
        let bounds = minimize.bounds.iter().find(|it| it.name == name);
        let closed = |side: &'a Array, open: f64| (side.to_f64().iter().any(|&it| it != open)).then(|| side.view());
        let lower = bounds.and_then(|it| closed(&it.lower, f64::NEG_INFINITY));
        let upper = bounds.and_then(|it| closed(&it.upper, f64::INFINITY));
        Ok(Parameter { name: name.clone(), start: Start::Values(start), lower, upper })
    };
    chosen.iter().map(|&at| parameter(&ports[at])).collect()
}

impl<'a> Objectives<'a> {
    pub fn bind(model: &'a Compiled, parameters: &'a [Parameter], minimize: &'a Minimize) -> Result<Self> {
        let ports = &model.job.program.inputs;
        let unknowns = Unknowns::new(ports, parameters)?;
        let ranges: Vec<Parameter> = parameters
            .iter()
            .map(|it| Parameter::new(&it.name, minimize.range(&it.name).map_or(0.0.into(), |it| it.upper.view())))
            .collect();
        let batches = [unknowns.batches(parameters)?, unknowns.batches(&ranges)?].concat();
        let data = ports.iter().filter(|port| parameters.iter().all(|it| it.name != port.name));
        let Bound { mut batch, ports: mut columns } =
            Bound::beside(data, &model.fallbacks, &minimize.inputs, &batches)?;
        columns.extend(unknowns.bind_bounds(parameters, &batch)?);

        let origins =
            unknowns.inputs.iter().zip(unknowns.ports()).zip(parameters).filter_map(|((input, (offset, _)), it)| {
                if let Start::Values(values) = &it.start { Some((offset, &ports[input.0], values)) } else { None }
            });
        let starts = Starts::new(origins, minimize, &batch)?;
        batch.extend(starts.draws);
        crate::kernel::bind::broadcast_all([("starts", &batch[..])])?;
        Ok(Self { unknowns, starts, batch, columns })
    }

    pub fn count(&self) -> usize {
        self.batch.iter().product()
    }
}

impl Problems for Objectives<'_> {
    fn feeding<W: Word, T>(&self, rows: &[usize], run: impl FnOnce(&Feed<W>) -> T) -> T {
        let problems: Vec<usize> = rows.iter().map(|row| row / self.starts.draws.unwrap_or(1)).collect();
        Feed::new(self.columns.iter().map(|(rows, shared)| (rows as &dyn Source<W>, *shared))).picking(&problems, run)
    }
}
