//! The fit command: from its words to a batch of curves, and from their fits to results.

use manygrad::io::{self, Pages};
use manygrad::{Array, Fit, Kernel, Options, Parameter, Results, Start, Status};
use ndarray::Array2;

use crate::args;
use crate::columns::Wanted;
use crate::inputs::{Sources, Value, Values, evaluate, open_kernel, pages_for, port, read_range, read_value, value};
use crate::output::{Outputs, Report};
use crate::progress::watch;
use crate::{Outcome, Result, plot, show, summary, tell};

/// Padding the residuals of short curves may add this many elements.
const MOST_PADDING: usize = 1 << 26;

const ADVICE: &[(Status, &str)] = &[
    (Status::MaxIterations, "try better starts, --restarts, or a higher --max-iterations"),
    (Status::Stalled, "no step lowers the cost, though this is no minimum; try better starts or --restarts"),
    (Status::Undetermined, "the data cannot fix every parameter there; check the starts, or hold one fixed"),
    (
        Status::NotFinite,
        "look for an infinity or a negative count in the data, or a start where the model has no value",
    ),
    (Status::TooFewPoints, "a curve needs a point for each parameter, not counting missing ones"),
];

/// Everything that is given for each point.
struct Curves<'a> {
    sources: Sources<'a>,
    data: Value,
    inputs: Values,
    sigma: Option<Value>,
    weights: Option<Value>,
    point_axes: usize,
}

impl<'a> Curves<'a> {
    fn read(kernel: &'a Kernel, args: &'a args::Fit) -> Result<Self> {
        let summaries = args.start.iter().map(|word| &word.1[..]).chain(args.mask.as_deref());
        let summaries = summaries.chain(args.bounds.iter().flat_map(|word| word.1.split(':')));
        let mut named: Vec<String> = summaries.filter(|it| !io::is_value(it)).flat_map(names_in).collect();
        let is_known = |name: &String| port(kernel, name).is_some() || name == "data";
        named.retain(|name| !is_known(name));
        let group: Vec<String> = args.group.iter().map(|name| name.trim().to_owned()).collect();
        let wanted = Wanted {
            columns: [&args.data].into_iter().chain(&named).map(String::as_str).collect(),
            expressions: args.of_points().collect(),
            unknowns: args.start.iter().map(|word| &word.0[..]).collect(),
            group: &group,
        };
        let sources = Sources::open(kernel, &args.job, wanted)?;

        let pages = if args.point_axes == 1 { Pages::Last } else { Pages::First };
        // A column's name may look like a number, as a wavelength's does.
        let column = sources.columns.as_ref().and_then(|columns| columns.get(&args.data)).cloned();
        let data = column.map_or_else(|| sources.read("--data", &args.data, pages), Ok)?;
        let inputs = sources.inputs(pages)?;
        let mut curves = Self { sources, data, inputs, sigma: None, weights: None, point_axes: args.point_axes };
        let read = |option, text: &Option<String>| text.as_ref().map(|it| curves.for_each_point(option, it, pages));
        (curves.sigma, curves.weights) =
            (read("--sigma", &args.sigma).transpose()?, read("--weights", &args.weights).transpose()?);
        Ok(curves)
    }

    /// A value for each point: one that is given, or a formula of `data`, the model's inputs and columns.
    fn for_each_point(&self, option: &str, text: &str, pages: Pages) -> Result<Value> {
        let column = |name: &str| self.sources.columns.as_ref()?.get(name);
        let find = |name: &str| column(name).or((name == "data").then_some(&self.data)).or(self.inputs.get(name));
        let formula = Kernel::formula(text).ok().filter(|_| !io::is_value(text) && column(text).is_none());
        let inputs = formula.as_ref().and_then(|formula| {
            formula.inputs().map(|port| Some((&port.name[..], find(&port.name)?.view()))).collect::<Option<Vec<_>>>()
        });
        match formula.as_ref().zip(inputs) {
            Some((formula, inputs)) => evaluate(formula, &inputs).map(value),
            None => self.sources.read(option, text, pages),
        }
    }

    fn fit<'s>(&'s self, parameters: Vec<Parameter<'s>>, inputs: Vec<(&'s str, Array<'s>)>) -> Fit<'s> {
        Fit {
            sigma: self.sigma.as_ref().map(|sigma| sigma.view()),
            weights: self.weights.as_ref().map(|weights| weights.view()),
            point_axes: self.point_axes,
            lengths: self.sources.columns.as_ref().and_then(|columns| columns.groups.ragged()).map(<[_]>::to_vec),
            ..Fit::new(self.data.view(), parameters, inputs)
        }
    }

    /// A column that a formula may name, and that the model does not take.
    fn spare_column(&self, name: &str) -> Option<&Value> {
        let columns = self.sources.columns.as_ref().filter(|_| name != "data" && self.inputs.get(name).is_none());
        columns?.get(name)
    }

    /// A value for each curve: one that is given, or a formula that reduces over the curve's points.
    fn for_each_curve(&self, name: &str, text: &str) -> Result<Value> {
        let names = if io::is_value(text) { Vec::new() } else { names_in(text) };
        if names.is_empty() {
            return read_value(name, text, pages_for(self.sources.kernel, name, Pages::Last));
        }
        let spare = names.iter().filter_map(|name| Some((&name[..], self.spare_column(name)?.view())));
        let curves = self.fit(Vec::new(), self.inputs.views().into_iter().chain(spare).collect());
        Ok(value(curves.reduce(text, &Options::default())?))
    }
}

fn names_in(formula: &str) -> Vec<String> {
    Kernel::formula_names(formula).unwrap_or_default()
}

/// A parameter's words, read. It has no start here if the library is to work that out.
struct Given<'a> {
    word: &'a args::Assignment,
    start: Option<Value>,
    bounds: [Option<Value>; 2],
}

impl<'a> Given<'a> {
    fn read(curves: &Curves, word: &'a args::Assignment, bounds: &[args::Assignment]) -> Result<Self> {
        let (name, text) = word;
        let is_ours = io::is_value(text) || names_in(text).iter().any(|name| curves.spare_column(name).is_some());
        let start = is_ours.then(|| curves.for_each_curve(name, text)).transpose()?;
        let bounds = match bounds.iter().filter(|word| word.0 == *name).collect::<Vec<_>>()[..] {
            [] => [None, None],
            [(_, range)] => {
                read_range(name, range, |side| Ok((curves.for_each_curve(name, side)?, io::is_value(side))))?
            }
            _ => return Err(format!("`{name}` has two --bounds; give one, as {name}=LOW:HIGH").into()),
        };
        let [lower, upper] = bounds;
        Ok(Self {
            word,
            start,
            bounds: [open_where_unknown(lower, f64::NEG_INFINITY), open_where_unknown(upper, f64::INFINITY)],
        })
    }

    fn parameter(&self) -> Parameter<'_> {
        let (name, text) = self.word.clone();
        let [lower, upper] = self.bounds.each_ref().map(|side| side.as_ref().map(|side| side.view()));
        let start = self.start.as_ref().map_or(Start::Formula(text), |start| Start::Values(start.view()));
        Parameter { name, start, lower, upper }
    }
}

/// Opens a bound where its formula has no value. An empty curve has no `max(data)`, which must not stop the others.
fn open_where_unknown(side: Option<(Value, bool)>, open: f64) -> Option<Value> {
    side.map(|(side, is_given)| {
        if is_given {
            side
        } else {
            value(side.view().to_f64().mapv_into(|end| if end.is_finite() { end } else { open }))
        }
    })
}

/// The formulas of `--derive`, which may name the scalar parameters.
fn derived_formulas(kernel: &Kernel, args: &args::Fit) -> Result<Vec<(String, Kernel)>> {
    let is_scalar = |name: &str| port(kernel, name).is_some_and(|port| port.shape.is_empty());
    let is_usable = |name: &str| is_scalar(name) && args.start.iter().any(|word| word.0 == name);
    let mut formulas: Vec<(String, Kernel)> = Vec::new();
    for (name, text) in &args.derive {
        let (formula, result) = (Kernel::formula(text)?, format!("derived.{name}"));
        let (first, mut strays) = (formula.inputs().next(), formula.inputs().filter(|port| !is_usable(&port.name)));
        if first.is_none() || strays.next().is_some() {
            return Err(
                format!("--derive {name}={text}: write a formula of scalar parameters that have a --start").into()
            );
        } else if formulas.iter().any(|it| it.0 == result) {
            return Err(format!("`{name}` has two --derive formulas; rename one").into());
        }
        drop(strays);
        formulas.push((result, formula));
    }
    Ok(formulas)
}

/// Puts the derived results after the parameters.
fn derive(results: &mut Results, formulas: &[(String, Kernel)]) -> Result<()> {
    let after = results.arrays.iter().take_while(|it| it.0.starts_with("params.")).count();
    for (name, formula) in formulas.iter().rev() {
        let fitted = formula.inputs().map(|port| (&port.name[..], results[&format!("params.{}", port.name)].view()));
        let array = evaluate(formula, &fitted.collect::<Vec<_>>())?;
        results.arrays.insert(after, (name.clone(), array));
    }
    Ok(())
}

/// Gives the residuals of ragged curves a row each, which ends in NaN if the curve is short.
fn pad_residuals(results: &mut Results, lengths: &[usize]) {
    let Some((_, residuals)) = results.arrays.iter_mut().find(|it| it.0 == "residuals") else { return };
    let mut padded = Array2::from_elem((lengths.len(), longest(lengths)), f64::NAN);
    let mut place = 0..;
    for (mut row, &length) in padded.rows_mut().into_iter().zip(lengths) {
        row.iter_mut().take(length).zip(&mut place).for_each(|(to, place)| *to = residuals.at(place));
    }
    *residuals = padded.into();
}

fn longest(lengths: &[usize]) -> usize {
    lengths.iter().copied().max().unwrap_or(0)
}

pub fn run(args: &args::Fit) -> Result<Outcome> {
    let files = args.job.files().chain(args.of_points().filter_map(io::file_of));
    let (kernel, outputs) = (open_kernel(&args.job)?, Outputs::new(&args.output, files)?);
    if let Some((name, _)) = args.bounds.iter().find(|word| args.start.iter().all(|it| it.0 != word.0)) {
        return Err(format!("`{name}` has --bounds and no --start; give it a start, or mend the name").into());
    }
    let formulas = derived_formulas(&kernel, args)?;
    let (curves, given, mask) = watch("reading", || -> Result<_> {
        let curves = Curves::read(&kernel, args)?;
        let given =
            args.start.iter().map(|word| Given::read(&curves, word, &args.bounds)).collect::<Result<Vec<_>>>()?;
        let mask = args.mask.as_ref().map(|text| curves.for_each_curve("--mask", text)).transpose()?;
        Ok((curves, given, mask))
    })?;

    let fit = Fit {
        mask: mask.as_ref().map(|mask| mask.view()),
        loss: args.loss,
        absolute_sigma: args.absolute_sigma,
        max_iterations: args.max_iterations,
        tolerance: args.tolerance,
        restarts: args.restarts,
        covariance: args.covariance,
        residuals: args.residuals,
        ..curves.fit(given.iter().map(Given::parameter).collect(), curves.inputs.views())
    };
    let lengths = fit.lengths.as_deref().filter(|_| fit.residuals);
    if lengths.is_some_and(|it| it.len().saturating_mul(longest(it)) > MOST_PADDING + it.iter().sum::<usize>()) {
        return Err("the curves differ too much in length for one array of --residuals; fit the long ones apart".into());
    }
    let mut results = watch("fitting", || kernel.fit(&fit, &args.job.options()))?;
    derive(&mut results, &formulas)?;
    lengths.into_iter().for_each(|lengths| pad_residuals(&mut results, lengths));

    let mut report = Report::new(&results, false);
    report.arrays.splice(..0, curves.sources.columns.iter().flat_map(|columns| columns.groups.results()));
    tell(report.summary("curve"));
    let is_number = |input: &&(&str, Array)| input.1.shape().is_empty();
    let held = fit.inputs.iter().filter(is_number).map(|(name, array)| format!("{name}={}", show::number(array.at(0))));
    if let held @ [_, ..] = &held.collect::<Vec<_>>()[..] {
        tell(format_args!("held fixed: {}", held.join(", ")));
    }
    summary::advise(&results, ADVICE);
    outputs.deliver(&report, |out| summary::fits(out, &report), || plot::fits(&args.job.kernel, &kernel, &fit, &report))
}
