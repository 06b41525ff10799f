//! Where each curve's fit starts: given values, formulas of the data, and restarts around those.

use std::sync::Arc;

use super::Fit;
use super::curves::Curves;
use super::program::Weighting;
use crate::front::formula::{Formula, Points};
use crate::ir::{Precision, Sink, Ty};
use crate::kernel::compile::Form;
use crate::kernel::error::{Text, refuse, suggest};
use crate::kernel::job::Job;
use crate::kernel::placement::Placement;
use crate::kernel::rows::{Feed, Strided};
use crate::solve::Start;
use crate::solve::driver::Problems;
use crate::solve::unknowns::{rows_for, spread};
use crate::{Kernel, Math, Options, Result, opt};

/// How far restarts stray in turn, as the logarithm of a factor: positions need a little, and rates a lot.
const SPREADS: [f64; 4] = [0.7, 0.1, 2.0, 0.3];

enum Origin<'a> {
    Values((Strided<'a>, bool)),
    Formula(Arc<Job>),
}

pub struct Starts<'a> {
    curves: &'a Curves<'a>,
    origins: Vec<Origin<'a>>,
}

/// The job that computes a formula for each curve. Messages call it `what`.
pub fn summary(curves: &Curves, what: &str, formula: &str) -> Result<Job> {
    let text = Text { name: what.into(), text: formula.into() };
    let formula = Formula::parse(formula).map_err(|error| text.error(error))?;
    let width =
        |column: &&super::curves::Column| column.per_point.unwrap_or(crate::ir::Source::<f64>::width(&column.rows));
    let usable: Vec<_> =
        curves.columns.iter().filter(|it| !it.name.is_empty() && it.ty == Ty::Float && width(it) == 1).collect();
    if let Some(stray) = formula.names().into_iter().find(|name| usable.iter().all(|it| it.name != *name)) {
        let names = usable.iter().map(|it| &it.name[..]);
        refuse!("{what} uses `{stray}`, which is not known for each curve; {}", suggest(stray, "known names", names));
    }
    let names: Vec<&str> = usable.iter().filter(|it| it.per_point.is_some()).map(|it| &it.name[..]).collect();
    let required = if curves.design.gaps { &names[..] } else { &names[..1] };
    let weight = (curves.design.weighting == Weighting::Weights).then(|| &curves.columns[1].name[..]);
    let recorded = formula.summary(&Points { names: &names, required, weight }).map_err(|error| text.error(error))?;
    let program = opt::optimize(opt::wrap_literals(&recorded, Precision::F64, false, &mut |b, it| b.float(it.value)));
    let form = Form::quick(&Options::default().precision(Precision::F64));
    Ok(Job::new(program.clone(), form, Math::Accurate, Box::new(move |_| Ok(program.clone()))))
}

/// The value of a [`summary`] for each of some curves.
pub fn summarize(curves: &Curves, job: &Job, rows: &[usize], options: &Options) -> Result<Vec<f64>> {
    let mut values = vec![0.0; rows.len()];
    curves.feeding(rows, |all: &Feed<f64>| {
        let columns =
            job.program.inputs.iter().filter_map(|port| curves.columns.iter().position(|it| it.name == port.name));
        let feed = Feed::new(columns.map(|at| (all.sources[at], all.shared[at])));
        job.run(
            &mut Placement::cpu(),
            &feed,
            Sink::Rows(vec![&mut values]),
            &mut vec![0; rows.len()],
            &options.progress.quiet(),
        )
    })?;
    Ok(values)
}

impl<'a> Starts<'a> {
    pub fn new(kernel: &Kernel, fit: &'a Fit, curves: &'a Curves) -> Result<Self> {
        let origin = |(parameter, (_, port)): (&'a crate::Parameter, _)| match &parameter.start {
            Start::Values(values) => Ok(Origin::Values(rows_for(port, values, &curves.batch))),
            Start::Formula(formula) => kernel
                .linked((&curves.design, formula), || {
                    summary(curves, &format!("the start of `{}`", parameter.name), formula)
                })
                .map(Origin::Formula),
        };
        Ok(Self {
            curves,
            origins: fit.parameters.iter().zip(curves.design.unknowns.ports()).map(origin).collect::<Result<_>>()?,
        })
    }

    /// The vector of each of the curves.
    pub fn read(&self, rows: &[usize], options: &Options) -> Result<Vec<f64>> {
        let (curves, width) = (self.curves, self.curves.design.unknowns.len());
        let mut starts = vec![0.0; rows.len() * width];
        for (origin, (offset, port)) in self.origins.iter().zip(curves.design.unknowns.ports()) {
            let job = match origin {
                Origin::Values(values) => {
                    spread(values, rows, &mut starts, width, offset);
                    continue;
                }
                Origin::Formula(job) => job,
            };
            starts
                .chunks_mut(width)
                .zip(summarize(curves, job, rows, options)?)
                .for_each(|(vector, value)| vector[offset..][..port.width()].fill(value));
        }
        Ok(starts)
    }

    /// Other starts near the given ones. Every curve gets the same factors, so its results do not depend on the batch.
    pub fn around(&self, given: &[f64], restart: u32) -> Vec<f64> {
        let mut random = fastrand::Rng::with_seed(restart.into());
        let spread = SPREADS[restart as usize % SPREADS.len()];
        let moves: Vec<f64> =
            (0..self.curves.design.unknowns.len()).map(|_| spread * (2.0 * random.f64() - 1.0)).collect();
        given.iter().zip(moves.iter().cycle()).map(|(&x, &by)| if x == 0.0 { by } else { x * by.exp() }).collect()
    }
}
