//! The minimize command.

use manygrad::io::Pages;
use manygrad::{Array, Interval, Kernel, Minimize, Status};

use crate::args::{self, Assignment};
use crate::columns::Wanted;
use crate::inputs::{Sources, Value, open_kernel, read_range};
use crate::output::{Outputs, Report};
use crate::progress::watch;
use crate::{Outcome, Result, plot, summary, tell};

const ADVICE: &[(Status, &str)] = &[
    (
        Status::MaxIterations,
        "raise --max-iterations, try another --method, or give --bounds if the value may fall without end",
    ),
    (Status::Stalled, "look for a kink, a start on a plateau or a value with no lower bound, or raise --tolerance"),
    (Status::NotFinite, "the kernel has no finite value or slope there; change the start, or give --bounds"),
];

type Ranges<'a> = Vec<(&'a str, [Option<Value>; 2])>;

fn read_ranges<'a>(sources: &Sources, words: &'a [Assignment]) -> Result<Ranges<'a>> {
    let read = |(name, text): &'a Assignment| {
        Ok((&name[..], read_range(name, text, |side| sources.read(name, side, Pages::Last))?))
    };
    words.iter().map(read).collect()
}

fn intervals<'a>(ranges: &'a Ranges) -> Vec<Interval<'a>> {
    let side = |side: &'a Option<Value>, open: f64| side.as_ref().map_or(Array::from(open), |side| side.view());
    let interval = |(name, [low, high]): &'a (&str, [Option<Value>; 2])| {
        Interval::new(name, side(low, f64::NEG_INFINITY), side(high, f64::INFINITY))
    };
    ranges.iter().map(interval).collect()
}

fn open_sources<'a>(kernel: &'a Kernel, args: &'a args::Minimize) -> Result<Sources<'a>> {
    let wanted = Wanted {
        expressions: args.sample.iter().chain(&args.bounds).flat_map(|word| word.1.split(':')).collect(),
        unknowns: args
            .sample
            .iter()
            .chain(args.bounds.iter().filter(|_| args.starts.is_some()))
            .map(|word| &word.0[..])
            .collect(),
        ..Wanted::default()
    };
    Sources::open(kernel, &args.job, wanted)
}

pub fn run(args: &args::Minimize) -> Result<Outcome> {
    let (kernel, outputs) = (open_kernel(&args.job)?, Outputs::new(&args.output, args.job.files())?);
    let (values, sample, bounds) = watch("reading", || -> Result<_> {
        let sources = open_sources(&kernel, args)?;
        Ok((sources.inputs(Pages::Last)?, read_ranges(&sources, &args.sample)?, read_ranges(&sources, &args.bounds)?))
    })?;
    let problems = Minimize {
        sample: intervals(&sample),
        starts: args.starts,
        seed: args.seed,
        bounds: intervals(&bounds),
        method: args.method,
        max_iterations: args.max_iterations,
        tolerance: args.tolerance,
        learning_rate: args.learning_rate,
        ..Minimize::new(values.views())
    };
    let results = watch("minimizing", || kernel.minimize(&problems, &args.job.options()))?;
    let report = Report::new(&results, false);
    tell(report.summary("start"));
    let is_unknown = |name: &&str| results.get(&format!("params.{name}")).is_some();
    if let Some(name) = problems.inputs.iter().map(|input| input.0).find(is_unknown)
        && args.job.wrt.is_empty()
        && report.starts_drawn().is_some()
    {
        tell(format_args!("`{name}` is an unknown too; to hold it fixed, name the others in --wrt"));
    }
    summary::advise(&results, ADVICE);
    let figure = || Ok(plot::minima(&args.job.kernel, &report, &problems.inputs));
    outputs.deliver(&report, |out| summary::minima(out, &report), figure)
}
