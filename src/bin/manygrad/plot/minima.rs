//! Pictures of minimizations: the values that were reached, and which starts led where.

use manygrad::{Inputs, Status};

use super::canvas::Colour;
use super::chart::{BLUE, Chart, GREY, Mark, ORANGE, Series};
use super::figure::{Figure, MISSING};
use super::first_place;
use super::scale::Scale;
use crate::output::Report;
use crate::quantity::{Quantity, spread};
use crate::show::{self, row_shape};

/// More minima than this are drawn as a histogram.
const MOST_BARS: usize = 60;
const MOST_STARTS: usize = 10_007;
/// Ends that are this close, as a share of the starts' range, are one minimum.
const SAME: f64 = 5e-3;
const UNFINISHED: Colour = [0, 0, 0, 255];

type Point = (f64, f64);

pub fn minima(title: &str, report: &Report, inputs: &Inputs) -> Figure {
    let mut figure = Figure { title: title.into(), subtitle: report.summary("start"), ..Figure::default() };
    figure.panels.push(distribution(report).into());
    if let [x, y] = &report.quantities("params").take(3).collect::<Vec<_>>()[..] {
        figure.panels.push(basins(report, inputs, [x, y], &mut figure.legend).into());
    } else {
        let all = report.rows_with(|_| true);
        let iterations = report.quantities("iterations");
        figure.panels.extend(iterations.map(|it| Chart::histogram(&it.name, &it.sorted(&all)).into()));
    }
    figure
}

fn distribution(report: &Report) -> Chart {
    let (values, counts) = (report.results["minima.value"].to_f64(), report.results["minima.count"].to_f64());
    let Some(&lowest) = values.first() else { return Chart::new("no minimum was reached", "value", "starts", []) };
    let title = format!("{}, the lowest {}", show::counted(values.len(), "distinct value"), show::number(lowest));
    let (range, ends) = (Scale::covering(values.iter().copied()), values.iter().copied().zip(counts.iter().copied()));
    let mut chart = if values.len() <= MOST_BARS {
        // The floor keeps a lone bar from filling the chart.
        let floor = Series::new(Mark::Line, GREY, [(range.low, 0.0), (range.high, 0.0)]);
        Chart::new(&title, "", "starts", [floor, Series::new(Mark::Bars((range.high - range.low) / 80.0), BLUE, ends)])
    } else {
        Chart::binned(&title, "starts", range, ends)
    };
    chart.x_label = "value at the minimum".into();
    chart.series.push(Series::new(Mark::Spots, ORANGE, [(lowest, counts[0])]));
    chart
}

/// Where the search in a row began: sampled, or given as an input.
fn start_of(report: &Report, inputs: &Inputs, row: usize) -> Option<Point> {
    let mut start = Vec::new();
    for named in &report.arrays {
        let Some(name) = named.name.strip_prefix("params.") else { continue };
        let given = || inputs.iter().find(|input| input.0 == name).map(|input| &input.1);
        let array = report.results.get(&format!("start.{name}")).or_else(given)?;
        let (axes, width) =
            (array.shape().len().saturating_sub(row_shape(named).len()), row_shape(named).iter().product());
        let (first, own) =
            (first_place(array, axes, report.batch(), row), array.shape()[axes..].iter().product::<usize>());
        start.extend((0..width).map(|element: usize| array.at(first + element % own)));
    }
    Some((start[0], start[1]))
}

/// The starts, coloured by the point at which they ended. Equal values may be at different points.
fn basins(report: &Report, inputs: &Inputs, [x, y]: [&Quantity; 2], legend: &mut Vec<(Colour, String)>) -> Chart {
    // Of several problems, this is the first.
    let rows = spread(
        report.starts_drawn().unwrap_or(report.results.status.len()).min(report.results.status.len()),
        MOST_STARTS,
    );
    let starts: Vec<(usize, Point)> = rows.filter_map(|row| Some((row, start_of(report, inputs, row)?))).collect();
    let ranges = [Scale::covering(starts.iter().map(|it| it.1.0)), Scale::covering(starts.iter().map(|it| it.1.1))];
    let reach = ranges.map(|range| SAME * (range.high - range.low));
    let (mut basins, mut unfinished) = (Vec::<(usize, Vec<Point>)>::new(), Vec::new());
    let mut ends: Vec<Point> = Vec::new();
    for (row, start) in starts {
        let end = (x.at(row), y.at(row));
        let is_same = |other: &Point| (other.0 - end.0).abs() <= reach[0] && (other.1 - end.1).abs() <= reach[1];
        if report.status(row) != Status::Converged {
            unfinished.push(start);
        } else if let Some(known) = ends.iter().position(is_same) {
            basins[known].1.push(start);
        } else {
            ends.push(end);
            basins.push((row, vec![start]));
        }
    }
    let value = |basin: &(usize, _)| report.results["value"].at(basin.0);
    basins.sort_by(|a, b| value(a).total_cmp(&value(b)));
    let higher = basins.split_off(basins.len().min(colorous::TABLEAU10.len() - 1));
    let end = |basin: &(usize, _)| (x.at(basin.0), y.at(basin.0));
    let (mut dots, mut spots) = (Vec::new(), vec![Series::new(Mark::Dots, GREY, higher.iter().map(end))]);
    let higher: Vec<Point> = higher.into_iter().flat_map(|basin| basin.1).collect();
    for (colour, label, starts) in [(MISSING, "to higher minima", higher), (UNFINISHED, "not converged", unfinished)] {
        legend.extend((!starts.is_empty()).then(|| (colour, label.to_owned())));
        dots.push(Series::new(Mark::Crowd, colour, starts));
    }
    for (basin, colour) in basins.into_iter().zip(colorous::TABLEAU10) {
        let colour = [colour.r, colour.g, colour.b, 255];
        spots.push(Series::new(Mark::Spots, colour, [end(&basin)]));
        dots.push(Series::new(Mark::Crowd, colour, basin.1));
    }
    Chart::new("starts, by the minimum that they reach", &x.name, &y.name, dots.into_iter().chain(spots))
}
