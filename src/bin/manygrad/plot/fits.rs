//! Pictures of fits: maps of the parameters for an image, and data with the fitted curve.

use manygrad::io::{Cells, unravel};
use manygrad::{Array, Fit, Kernel, Status};
use ndarray::ArrayD;

use super::canvas::Colour;
use super::chart::{BLUE, Chart, GREY, Mark, ORANGE, Series};
use super::figure::{Bar, Figure, MISSING, Panel, Pixel, columns_for};
use super::scale::Scale;
use super::{Image, MOST_PANELS, MOST_POINTS, first_place};
use crate::inputs::{evaluate, port};
use crate::output::Report;
use crate::quantity::spread;
use crate::{Result, show};

/// A batch with a shorter side than this is not taken for an image.
const LEAST_SIDE: usize = 4;
/// The points of a smooth curve.
const SMOOTH: usize = 400;

/// The colour of a pixel that has no trusted fit. None is near a colour of the bar.
fn flag(status: Status) -> Option<Colour> {
    match status {
        Status::Converged => None,
        Status::Masked => Some(MISSING),
        Status::TooFewPoints => Some([150, 150, 150, 255]),
        Status::Undetermined => Some([247, 164, 205, 255]),
        Status::MaxIterations => Some([255, 127, 14, 255]),
        Status::Stalled => Some([214, 39, 40, 255]),
        _ => Some([0, 0, 0, 255]),
    }
}

pub fn fits(title: &str, model: &Kernel, fit: &Fit, report: &Report) -> Result<Figure> {
    let (count, curves) = (report.results.status.len(), Curves { model, fit, report });
    let mut figure = Figure { title: title.into(), subtitle: report.summary("curve"), ..Figure::default() };
    let quantities = report.quantities("derived").chain(report.quantities("params")).take(MOST_PANELS - 2);
    if let Some(image) = Image::of(report.batch()).filter(|image| image.rows.min(image.columns) >= LEAST_SIDE) {
        let flag_of = |row| flag(report.status(row));
        figure.subtitle += &image.note();
        figure.panels.extend(quantities.chain([report.reduced_cost()]).map(|it| image.map_of(&it, flag_of)));
        let flags = report.results.status_counts().into_iter();
        figure.legend.extend(flags.filter_map(|(status, _)| Some((flag(status)?, status.to_string()))));
    } else if count * curves.panels_each() <= MOST_PANELS {
        for curve in 0..count {
            figure.panels.extend(curves.panels(curve, "")?);
        }
        return Ok(figure);
    } else {
        let converged = report.rows_with(|status| status == Status::Converged);
        let quantities = quantities.take(MOST_PANELS - 4).chain([report.reduced_cost()]);
        figure.panels.extend(quantities.map(|it| Chart::histogram(&it.name, &it.sorted(&converged)).into()));
    }

    // Examples fill the grid's last row.
    let (mut fitted, cost) = (report.rows_with(|status| status != Status::Masked), report.reduced_cost());
    let (has_cost, by_cost) =
        (|row: &usize| cost.at(*row).is_finite(), |a: &usize, b: &usize| cost.at(*a).total_cmp(&cost.at(*b)));
    // Those rows may be a sample, which lacks the extremes.
    fitted.extend(
        (0..count).filter(has_cost).min_by(by_cost).into_iter().chain((0..count).filter(has_cost).max_by(by_cost)),
    );
    fitted.retain(has_cost);
    fitted.sort_by(by_cost);
    fitted.dedup();
    let least = figure.panels.len() + if figure.panels.iter().any(Panel::is_map) { 1 } else { 3 };
    let room = least.next_multiple_of(columns_for(least)) - figure.panels.len();
    let examples = [(0.5, "median cost"), (1.0, "highest cost"), (0.0, "lowest cost"), (0.25, ""), (0.75, "")];
    for (share, remark) in examples.into_iter().take(fitted.len().min(room / curves.panels_each())) {
        figure.panels.extend(curves.panels(fitted[(share * (fitted.len() - 1) as f64) as usize], remark)?);
    }
    Ok(figure)
}

struct Curves<'a> {
    model: &'a Kernel,
    fit: &'a Fit<'a>,
    report: &'a Report<'a>,
}

impl Curves<'_> {
    /// The shape of a curve's points, if they are a picture.
    fn patch(&self) -> Option<Image> {
        let shape = self.fit.data.shape();
        Image::of(&shape[shape.len() - self.fit.point_axes..])
    }

    fn panels_each(&self) -> usize {
        if self.patch().is_some() { 3 } else { 1 }
    }

    /// One curve's part of an array that has `point_axes` and then `own_axes` after those of the batch.
    fn part(&self, array: &Array, point_axes: usize, own_axes: usize, curve: usize) -> ArrayD<f64> {
        let mut shape = array.shape().to_vec();
        let (leading, batch) = (shape.len() - own_axes, self.report.batch());
        let first = match &self.fit.lengths {
            Some(lengths) if point_axes == 1 && shape[..leading] == *self.fit.data.shape() => {
                shape[0] = lengths[curve];
                lengths[..curve].iter().sum::<usize>() * shape[1..].iter().product::<usize>()
            }
            _ => first_place(array, shape.drain(..leading.saturating_sub(point_axes)).count(), batch, curve),
        };
        let items = (first..first + shape.iter().product::<usize>()).map(|place| array.at(place)).collect();
        ArrayD::from_shape_vec(shape, items).expect("the items fill the shape")
    }

    /// The model's inputs for one curve, with its fitted parameters.
    fn inputs(&self, curve: usize) -> Vec<(&str, ArrayD<f64>)> {
        let part = |name: &str, array: &Array, point_axes| {
            let port = port(self.model, name).expect("the fit took this input");
            let own_axes = if port.shared { array.shape().len() } else { port.shape.len() };
            self.part(array, point_axes, own_axes, curve)
        };
        let given = self.fit.inputs.iter().map(|(name, array)| (*name, part(name, array, self.fit.point_axes)));
        let names = self.fit.parameters.iter().map(|parameter| &parameter.name[..]);
        let fitted = names.map(|name| {
            let array = &self.report.results[&format!("params.{name}")];
            (name, self.part(array, 0, array.shape().len() - self.report.batch().len(), curve))
        });
        given.chain(fitted).collect()
    }

    fn predict(&self, inputs: &[(&str, ArrayD<f64>)], shape: &[usize]) -> Result<ArrayD<f64>> {
        let inputs: Vec<_> = inputs.iter().map(|(name, array)| (*name, Array::from(array))).collect();
        let predicted = evaluate(self.model, &inputs)?.to_f64();
        Ok(predicted.broadcast(shape).ok_or("the model's values do not have the curve's shape")?.to_owned())
    }

    /// As in `plate 1 A7: stalled`.
    fn title(&self, curve: usize, remark: &str) -> String {
        let labels = self.report.arrays.iter().filter(|named| matches!(named.cells, Cells::Labels(_)));
        let name = match labels.map(|named| show::cell(named, curve)).collect::<Vec<_>>() {
            labels if !labels.is_empty() => labels.join(" "),
            _ if self.report.batch().is_empty() => "data and fit".into(),
            _ => format!("{:?}", unravel(curve, self.report.batch())),
        };
        match self.report.status(curve) {
            Status::Converged if remark.is_empty() => name,
            Status::Converged => format!("{name}: {remark}"),
            status => format!("{name}: {status}"),
        }
    }

    /// The data, the model and the residuals.
    fn panels(&self, curve: usize, remark: &str) -> Result<Vec<Panel>> {
        let (title, mut inputs) = (self.title(curve, remark), self.inputs(curve));
        let data = self.part(&self.fit.data, self.fit.point_axes, 0, curve);
        let predicted = self.predict(&inputs, data.shape())?;
        let [data_at, model_at] = [&data, &predicted].map(|array| array.iter().copied().collect::<Vec<_>>());
        if let Some(patch) = self.patch() {
            let both = Bar::Over(Scale::covering(data_at.iter().chain(&model_at).copied()));
            return Ok(vec![
                patch.map(&title, both, |point| Pixel::Number(data_at[point])),
                patch.map("model", both, |point| Pixel::Number(model_at[point])),
                patch.map("residual", Bar::Signed, |point| Pixel::Number(data_at[point] - model_at[point])),
            ]);
        }

        // The one input that differs from point to point is x. Several leave only the points' order.
        let is_varying = |(name, array): &(&str, ArrayD<f64>)| {
            let is_scalar = port(self.model, name).is_some_and(|port| port.shape.is_empty() && !port.shared);
            is_scalar && array.shape() == data.shape() && array.iter().any(|it| Some(it) != array.first())
        };
        let varying: Vec<usize> = (0..inputs.len()).filter(|&at| is_varying(&inputs[at])).collect();
        let only = if let [only] = varying[..] { Some(only) } else { None };
        let across: Vec<f64> = match only {
            Some(at) => inputs[at].1.iter().copied().collect(),
            None => (0..data.len()).map(|point| point as f64).collect(),
        };
        let points = || spread(data.len(), MOST_POINTS);
        let mut line: Vec<_> = points().map(|point| (across[point], model_at[point])).collect();
        line.sort_by(|a, b| a.0.total_cmp(&b.0));
        let range = Scale::covering(across.iter().copied());
        if let Some(at) = only.filter(|_| data.len() < SMOOTH) {
            let grid: Vec<f64> = (0..=SMOOTH).map(|step| range.at(step as f64 / SMOOTH as f64)).collect();
            inputs[at].1 = ndarray::Array::from(grid.clone()).into_dyn();
            // An input that is the same at each point is given once. One that is a whole number or a vector for each
            // point has no values in between, and then the line joins the points.
            for (_, array) in inputs.iter_mut().filter(|it| it.1.len() > 1 && it.1.shape() == data.shape()) {
                if array.iter().all(|it| Some(it) == array.first()) {
                    array.slice_each_axis_inplace(|_| (..1).into());
                }
            }
            if let Ok(smooth) = self.predict(&inputs, &[grid.len()]) {
                line = grid.into_iter().zip(smooth).collect();
            }
        }

        let dots = Series::new(Mark::Dots, BLUE, points().map(|point| (across[point], data_at[point])));
        let left = points().map(|point| (across[point], data_at[point] - model_at[point]));
        let zero = Series::new(Mark::Line, GREY, [(range.low, 0.0), (range.high, 0.0)]);
        let x_label = only.map_or("point", |at| inputs[at].0);
        let chart = Chart::new(&title, x_label, "data", [dots, Series::new(Mark::Line, ORANGE, line)]);
        let strip = Chart::new("", "", "residual", [zero, Series::new(Mark::Dots, BLUE, left)]);
        Ok(vec![Panel::Chart(chart, Some(strip))])
    }
}
