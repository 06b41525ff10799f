//! What fit and minimize print for people.

use std::io::{self, Write};
use std::ops::Range;

use manygrad::io::{Named, unravel};
use manygrad::{Results, Status};

use crate::output::Report;
use crate::quantity::{Quantity, quantile};
use crate::show::{self, Column, HINT, MOST_ROWS};
use crate::tell;

/// The most parameters and minima that are listed.
const MOST_PARAMETERS: usize = 40;
const MOST_MINIMA: usize = 8;

fn row<const N: usize>(cells: [&str; N]) -> Vec<String> {
    cells.map(String::from).to_vec()
}

/// Says what to do about each of these statuses that occurs.
pub fn advise(results: &Results, advice: &[(Status, &str)]) {
    for (status, _) in results.status_counts() {
        advice.iter().filter(|it| it.0 == status).for_each(|it| tell(format_args!("  {status}: {}", it.1)));
    }
}

/// One fit's parameters, a row for each of a few fits, or the spread of each parameter over many.
pub fn fits(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let cut = match report.results.status.len() {
        1 => one_fit(out, report)?,
        0..=MOST_ROWS => few_fits(out, report).map(|()| true)?,
        _ => many_fits(out, report).map(|()| true)?,
    };
    if cut { writeln!(out, "({HINT})") } else { Ok(()) }
}

/// Each element of each parameter, with its standard error and whether it is on a bound.
fn parameters<'a>(report: &'a Report) -> impl Iterator<Item = (Quantity<'a>, (Quantity<'a>, Quantity<'a>))> {
    let errors = report.quantities("stderr").zip(report.quantities("at_bound"));
    report.quantities("params").zip(errors).take(MOST_PARAMETERS)
}

/// Gives whether anything was left out.
fn one_fit(out: &mut dyn Write, report: &Report) -> io::Result<bool> {
    let mut rows = vec![row(["", "value", "stderr"])];
    for (value, (stderr, at_bound)) in parameters(report) {
        let stderr = if at_bound.at(0) == 1.0 { "on a bound".into() } else { show::rounded(stderr.at(0), 3) };
        rows.push(vec![value.name.clone(), show::number(value.at(0)), stderr]);
    }
    let others = ["derived", "cost", "dof", "iterations"].into_iter().flat_map(|kind| report.quantities(kind));
    rows.extend(others.map(|quantity| vec![quantity.name.clone(), show::number(quantity.at(0))]));
    rows.extend(report.results.status.iter().map(|status| row(["status", status.name()])));
    show::columns(out, &rows, false)?;
    let is_extra = |kind| report.results.get(kind).is_some();
    Ok(report.quantities("params").count() > MOST_PARAMETERS || is_extra("covariance") || is_extra("residuals"))
}

fn few_fits(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let columns =
        |kind: &'static str| report.batched().filter(move |it| it.name.starts_with(kind)).flat_map(Column::all);
    let fitted = parameters(report).map(|(value, (stderr, at_bound))| Column {
        title: value.name.clone(),
        cell: Box::new(move |row| match (show::rounded(value.at(row), 5), stderr.at(row)) {
            (value, _) if at_bound.at(row) == 1.0 => format!("{value} (bound)"),
            (value, stderr) if stderr.is_nan() => value,
            (value, stderr) => format!("{value} ± {}", show::rounded(stderr, 2)),
        }),
    });
    let rest = ["derived.", "cost", "dof", "status"].into_iter().flat_map(columns);
    show::batch(out, report.batch(), columns("group.").chain(fitted).chain(rest)).map(drop)
}

fn many_fits(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let converged = report.rows_with(|status| status == Status::Converged);
    if converged.is_empty() {
        return few_fits(out, report);
    }
    let spread_of = |quantity: &Quantity| {
        let sorted = quantity.sorted(&converged);
        let figures = [0.5, 0.05, 0.95].map(|share| show::rounded(quantile(&sorted, share), 5));
        [quantity.name.clone()].into_iter().chain(figures).collect::<Vec<_>>()
    };
    let mut rows = vec![row(["converged", "median", "5%", "95%", "median stderr", "on a bound"])];
    for (value, (stderr, at_bound)) in parameters(report) {
        let share = converged.iter().map(|&row| at_bound.at(row)).sum::<f64>() / converged.len() as f64;
        let on_bound = if share > 0.0 { format!("{}%", show::rounded(100.0 * share, 2)) } else { String::new() };
        let stderr = show::rounded(quantile(&stderr.sorted(&converged), 0.5), 3);
        rows.push([spread_of(&value), vec![stderr, on_bound]].concat());
    }
    let others = report.quantities("derived").chain([report.reduced_cost()]).chain(report.quantities("iterations"));
    rows.extend(others.map(|quantity| spread_of(&quantity)));
    show::columns(out, &rows, false)
}

/// The row with the lowest value, or the first if none has a value.
fn lowest(report: &Report, rows: Range<usize>) -> usize {
    let value = |row: &usize| report.results["value"].at(*row);
    rows.clone().filter(|row| !value(row).is_nan()).min_by(|a, b| value(a).total_cmp(&value(b))).unwrap_or(rows.start)
}

/// The results that tell where a search ended.
fn ends<'a>(report: &'a Report) -> impl Iterator<Item = &'a Named<'a>> {
    report
        .batched()
        .filter(|named| named.name.starts_with("params.") || named.name == "value" || named.name == "status")
}

/// The lowest minima of one problem, the lowest of each of several, or else the result of each start.
pub fn minima(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let (starts, distinct) = (report.results.status.len(), report.results["minima.value"].shape()[0]);
    match report.starts_drawn() {
        _ if starts <= 1 => return show::results(out, report),
        Some(each) if each < starts => lowest_of_each(out, report, each)?,
        Some(_) if distinct > 0 => lowest_of_one(out, report)?,
        // Given starts are taken for those of one problem if they share their minima.
        None if starts > MOST_ROWS && (1..starts / 2).contains(&distinct) => lowest_of_one(out, report)?,
        _ => return show::results(out, report),
    }
    writeln!(out, "({HINT})")
}

fn lowest_of_each(out: &mut dyn Write, report: &Report, each: usize) -> io::Result<()> {
    writeln!(out, "The lowest of {} for each problem:", show::counted(each, "start"))?;
    let columns = ends(report).flat_map(Column::all).map(|Column { title, cell }| Column {
        title,
        cell: Box::new(move |problem| cell(lowest(report, problem * each..(problem + 1) * each))),
    });
    show::batch(out, &report.batch()[..report.batch().len() - 1], columns).map(drop)
}

fn lowest_of_one(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let (values, counts) = (report.results["minima.value"].to_f64(), report.results["minima.count"].to_f64());
    let mut rows = vec![row(["minimum", "value", "starts"])];
    for (rank, (&value, &count)) in (1..=MOST_MINIMA).zip(values.iter().zip(&counts)) {
        rows.push(vec![rank.to_string(), show::rounded(value, 9), show::count(count as usize)]);
    }
    if values.len() > MOST_MINIMA {
        let rest = counts.iter().skip(MOST_MINIMA).sum::<f64>() as usize;
        rows.push(vec![format!("{} more", show::count(values.len() - MOST_MINIMA)), "…".into(), show::count(rest)]);
    }
    show::columns(out, &rows, false)?;
    let best = lowest(report, 0..report.results.status.len());
    writeln!(out, "\nThe lowest value is from start {:?}:", unravel(best, report.batch()))?;
    show::lines(out, ends(report), best).map(drop)
}
