//! Pictures of runs.

mod canvas;
mod figure;
mod scale;

use canvas::Colour;
pub use figure::Figure;
use figure::{BLUE, Chart, Mark, Panel, Series};
use manygrad::Inputs;
use manygrad::io::{Cells, Named, element_names};

use crate::output::Report;
use crate::show::row_shape;

const MOST_PANELS: usize = 12;
/// The most points in a chart, numbers behind a histogram, and pixels along a map's side.
const MOST_POINTS: usize = 2000;
const MOST_SAMPLES: usize = 100_000;
const MOST_PIXELS: usize = 512;

/// At most `most` places, evenly spread over `0..count`.
fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> + Clone {
    (0..count.min(most)).map(move |index| index * count / count.min(most))
}

/// One number for each place in the batch.
pub struct Quantity<'a> {
    pub name: String,
    pub at: Box<dyn Fn(usize) -> f64 + 'a>,
}

impl<'a> Quantity<'a> {
    /// One for each element of the array's rows.
    pub fn all(named: &'a Named) -> impl Iterator<Item = Self> {
        let width: usize = row_shape(named).iter().product();
        let names = element_names(named.name.trim_start_matches("params."), row_shape(named));
        names
            .enumerate()
            .map(move |(element, name)| Self { name, at: Box::new(move |row| named.at(row * width + element)) })
    }

    /// The values at up to [`MOST_SAMPLES`] places.
    pub fn sample(&self, rows: usize) -> Vec<f64> {
        // A prime count keeps the places from falling into step with an axis of the batch.
        spread(rows, MOST_SAMPLES + 3).map(&self.at).collect()
    }

    fn map(&self, image: Image) -> Panel {
        let (rows, columns) = (spread(image.rows, MOST_PIXELS), spread(image.columns, MOST_PIXELS));
        let pixels = rows.flat_map(|row| columns.clone().map(move |column| row * image.columns + column));
        Panel::Map { title: self.name.clone(), pixels: pixels.map(&self.at).collect(), columns: columns.count() }
    }

    fn histogram(&self, rows: usize) -> Panel {
        Panel::histogram(&self.name, &self.sample(rows))
    }
}

/// The last two axes of a batch that looks like pictures, of which the first is drawn.
#[derive(Clone, Copy)]
struct Image {
    rows: usize,
    columns: usize,
    count: usize,
}

impl Image {
    fn of(batch: &[usize]) -> Option<Self> {
        match batch.iter().copied().filter(|&length| length != 1).collect::<Vec<_>>()[..] {
            [ref others @ .., rows, columns] if !batch.contains(&0) => {
                Some(Self { rows, columns, count: others.iter().product() })
            }
            _ => None,
        }
    }

    fn note(self) -> String {
        if self.count > 1 { format!(". The first of {} images", self.count) } else { String::new() }
    }
}

fn series(mark: Mark, colour: Colour, points: impl IntoIterator<Item = (f64, f64)>) -> Series {
    Series { mark, colour, points: points.into_iter().collect() }
}

fn chart(title: &str, x_label: &str, series: Vec<Series>) -> Chart {
    Chart { title: title.into(), x_label: x_label.into(), y_label: String::new(), series }
}

/// Maps for a batch shaped like an image, curves if one input varies, histograms if several do, bars for no batch.
pub fn evaluations(title: &str, report: &Report, inputs: &Inputs) -> Figure {
    let numeric = || report.arrays.iter().filter(|named| matches!(named.cells, Cells::Numbers));
    let quantities = numeric().flat_map(Quantity::all).take(MOST_PANELS);
    let (rows, mut subtitle) = (report.results.status.len(), report.summary("evaluation"));
    let panels = if rows == 1 || numeric().all(|named| named.row_axes == 0) {
        bars(numeric().collect())
    } else if let Some(image) = Image::of(report.batch()) {
        subtitle += &image.note();
        quantities.map(|quantity| quantity.map(image)).collect()
    } else {
        let mut varying = inputs.iter().filter(|input| input.1.shape().starts_with(report.batch()));
        let only = varying.next().filter(|input| input.1.shape() == report.batch() && varying.next().is_none());
        let x = only.map(|(name, array)| Named {
            name: name.to_string(),
            array: array.view(),
            cells: Cells::Numbers,
            row_axes: 0,
        });
        let curve = |quantity: Quantity| {
            let across = |row| x.as_ref().map_or(row as f64, |x| x.at(row));
            let mut points: Vec<_> = spread(rows, MOST_POINTS).map(|row| (across(row), (quantity.at)(row))).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            let line = x.is_some().then(|| series(Mark::Line, BLUE, points.clone()));
            let dots = (x.is_none() || rows <= 50).then(|| series(Mark::Dots, BLUE, points));
            let x_label = x.as_ref().map_or("evaluation", |x| &x.name);
            Panel::Chart(chart(&quantity.name, x_label, line.into_iter().chain(dots).collect()), None)
        };
        quantities
            .map(|quantity| if x.is_some() || rows <= 100 { curve(quantity) } else { quantity.histogram(rows) })
            .collect()
    };
    Figure { title: title.into(), subtitle, panels }
}

/// The elements of one evaluation's results, with a panel for each kind: `value`, `grad` and so on.
fn bars(arrays: Vec<&Named>) -> Vec<Panel> {
    let kind = |named: &Named| named.name.split('.').next().unwrap_or_default().to_owned();
    let panel = |arrays: &[&Named]| {
        let elements = arrays.iter().flat_map(|named| Quantity::all(named)).take(MOST_POINTS);
        let points = elements.enumerate().map(|(index, quantity)| (index as f64, (quantity.at)(0)));
        let (kind, bars) = (kind(arrays[0]), series(Mark::Bars(0.8), BLUE, points));
        let names: Vec<&str> =
            arrays.iter().filter_map(|named| named.name.split_once('.')).map(|parts| parts.1).collect();
        let x_label = match &kind[..] {
            "derivatives" => "order".into(),
            _ if names.is_empty() => "element".into(),
            _ => format!("elements of {}", names.join(", ")),
        };
        Panel::Chart(chart(&kind, &x_label, vec![bars]), None)
    };
    arrays.chunk_by(|a, b| kind(a) == kind(b)).map(panel).collect()
}
