//! Pictures of values and derivatives.

use manygrad::Inputs;
use manygrad::io::{Cells, Named};

use super::chart::{BLUE, Chart, Mark, Series};
use super::figure::{Figure, Panel};
use super::{Image, MOST_PANELS, MOST_POINTS};
use crate::output::Report;
use crate::quantity::{Quantity, spread};

/// Maps for a batch shaped like an image, curves if one input varies, histograms if several do, bars for no batch.
pub fn evaluations(title: &str, report: &Report, inputs: &Inputs) -> Figure {
    let numeric = || report.arrays.iter().filter(|named| matches!(named.cells, Cells::Numbers));
    let quantities = numeric().flat_map(|named| Quantity::all(named, &named.name)).take(MOST_PANELS);
    let (rows, mut subtitle) = (report.results.status.len(), report.summary("evaluation"));
    let panels = if rows == 1 || numeric().all(|named| named.row_axes == 0) {
        bars(numeric().collect())
    } else if let Some(image) = Image::of(report.batch()) {
        subtitle += &image.note();
        quantities.map(|quantity| image.map_of(&quantity, |_| None)).collect()
    } else {
        let mut varying = inputs.iter().filter(|input| input.1.shape().starts_with(report.batch()));
        let x = varying.next().filter(|input| input.1.shape() == report.batch() && varying.next().is_none());
        let curve = |quantity: Quantity| {
            let across = |row| x.map_or(row as f64, |x| x.1.at(row));
            let mut points: Vec<_> = spread(rows, MOST_POINTS).map(|row| (across(row), quantity.at(row))).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            let line = x.is_some().then(|| Series::new(Mark::Line, BLUE, points.clone()));
            let dots = (x.is_none() || rows <= 50).then(|| Series::new(Mark::Dots, BLUE, points));
            Chart::new(&quantity.name, x.map_or("evaluation", |x| x.0), "", line.into_iter().chain(dots))
        };
        let sample = report.rows_with(|_| true);
        let histogram = |quantity: Quantity| Chart::histogram(&quantity.name, &quantity.sorted(&sample));
        quantities.map(|it| if x.is_some() || rows <= 100 { curve(it) } else { histogram(it) }.into()).collect()
    };
    Figure { title: title.into(), subtitle, panels, legend: Vec::new() }
}

/// The elements of one evaluation's results, with a panel for each kind: `value`, `grad` and so on.
fn bars(arrays: Vec<&Named>) -> Vec<Panel> {
    let kind = |named: &Named| named.name.split('.').next().unwrap_or_default().to_owned();
    let panel = |arrays: &[&Named]| {
        let elements = arrays.iter().flat_map(|named| Quantity::all(named, "")).take(MOST_POINTS);
        let points = elements.enumerate().map(|(index, quantity)| (index as f64, quantity.at(0)));
        let (kind, bars) = (kind(arrays[0]), Series::new(Mark::Bars(0.8), BLUE, points));
        let names: Vec<&str> = arrays.iter().filter_map(|named| Some(named.name.split_once('.')?.1)).collect();
        let x_label = match &kind[..] {
            "derivatives" => "order".into(),
            _ if names.is_empty() => "element".into(),
            _ => format!("elements of {}", names.join(", ")),
        };
        Chart::new(&kind, &x_label, "", [bars]).into()
    };
    arrays.chunk_by(|a, b| kind(a) == kind(b)).map(panel).collect()
}
