//! Dots, lines and bars on a pair of axes.

use super::canvas::{Canvas, Colour, Style, shorten, text_width};
use super::figure::{Area, GRID, INK, LABEL};
use super::scale::Scale;

const BINS: usize = 48;

pub const GREY: Colour = [96, 104, 115, 255];
pub const BLUE: Colour = [38, 110, 180, 255];
pub const ORANGE: Colour = [226, 88, 34, 255];

pub struct Chart {
    pub title: String,
    pub x_label: String,
    pub y_label: String,
    pub series: Vec<Series>,
}

pub struct Series {
    pub mark: Mark,
    pub colour: Colour,
    pub points: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    /// Dots that shrink as they grow in number.
    Dots,
    /// Dots so large that they almost cover the chart, if they are many and evenly spread.
    Crowd,
    /// Large dots with a white rim.
    Spots,
    Line,
    /// Bars up from 0, this wide in the units of x but never too thin to see.
    Bars(f64),
}

impl Series {
    pub fn new(mark: Mark, colour: Colour, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { mark, colour, points: points.into_iter().collect() }
    }
}

pub fn draw_charts(canvas: &mut Canvas, chart: &Chart, strip: Option<&Chart>, area: Area) {
    let ticks = [Some(chart), strip].into_iter().flatten().flat_map(|chart| chart.y_scale().ticks(6));
    let indent = ticks.map(|tick| text_width(&tick.1, LABEL.size)).fold(24.0, f32::max) + 22.0;
    let plot = Area { left: area.left + indent, bottom: area.bottom - 38.0, ..area };
    plot.title(canvas, &chart.title);

    let x = chart.x_scale();
    let widest = x.ticks(6).iter().map(|tick| text_width(&tick.1, LABEL.size)).fold(20.0, f32::max);
    for (tick, label) in x.ticks((((plot.right - plot.left) / (widest + 14.0)) as usize).clamp(2, 8)) {
        let (across, bottom) = plot.at(x.fraction(tick), 0.0);
        canvas.line([(across, plot.top), (across, bottom)], GRID, 0.8);
        canvas.text(&label, (across, bottom + 15.0), LABEL);
    }
    let x_label = shorten(&chart.x_label, LABEL.size, plot.right - plot.left);
    canvas.text(&x_label, (plot.at(0.5, 0.0).0, plot.bottom + 31.0), Style { colour: INK, ..LABEL });

    let split = if strip.is_some() { plot.at(0.0, 0.3).1 } else { plot.bottom };
    chart.draw(canvas, Area { bottom: split, ..plot }, x, area.left + 8.0);
    if let Some(strip) = strip {
        strip.draw(canvas, Area { top: split + 10.0, ..plot }, x, area.left + 8.0);
    }
}

impl Chart {
    pub fn new(title: &str, x_label: &str, y_label: &str, series: impl IntoIterator<Item = Series>) -> Self {
        let series = series.into_iter().collect();
        Self { title: title.into(), x_label: x_label.into(), y_label: y_label.into(), series }
    }

    /// How often the numbers occur. The y axis is in percent, because they may be a sample.
    pub fn histogram(title: &str, numbers: &[f64]) -> Self {
        let mut scale = Scale::robust(numbers, 0.01);
        // Whole numbers would fall unevenly into bins of any other width.
        if numbers.iter().all(|number| number.fract() == 0.0 && number.abs() < 1e9) {
            let (low, width) = (scale.low.ceil() - 0.5, ((scale.high - scale.low + 1.0) / BINS as f64).ceil());
            scale = Scale { low, high: low + width * BINS as f64 };
        }
        let share = 100.0 / numbers.len() as f64;
        Self::binned(title, "% of the batch", scale, numbers.iter().map(|&number| (number, share)))
    }

    /// The total weight of the numbers in each part of a range.
    pub fn binned(title: &str, y_label: &str, scale: Scale, weighted: impl Iterator<Item = (f64, f64)>) -> Self {
        let mut totals = [0.0; BINS];
        for (fraction, weight) in weighted.map(|(number, weight)| (scale.fraction(number), weight)) {
            if (0.0..=1.0).contains(&fraction) {
                totals[((fraction * BINS as f64) as usize).min(BINS - 1)] += weight;
            }
        }
        let points = (0..BINS).filter(|&bin| totals[bin] > 0.0);
        let points = points.map(|bin| (scale.at((bin as f64 + 0.5) / BINS as f64), totals[bin]));
        Self::new(title, "", y_label, [Series::new(Mark::Bars((scale.high - scale.low) / BINS as f64), BLUE, points)])
    }

    fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        self.series.iter().flat_map(|series| series.points.iter().copied())
    }

    fn x_scale(&self) -> Scale {
        let ends = self.series.iter().flat_map(|series| {
            let half = if let Mark::Bars(width) = series.mark { width / 2.0 } else { 0.0 };
            series.points.iter().flat_map(move |point| [point.0 - half, point.0 + half])
        });
        Scale::covering(ends).padded()
    }

    fn y_scale(&self) -> Scale {
        let heights = self.points().map(|point| point.1);
        if self.series.iter().any(|series| matches!(series.mark, Mark::Bars(_))) {
            let scale = Scale::covering(heights.chain([0.0]));
            return Scale { high: scale.padded().high, ..scale };
        }
        Scale::covering(heights).padded()
    }

    fn draw(&self, canvas: &mut Canvas, plot: Area, x: Scale, label_at: f32) {
        let y = self.y_scale();
        for (tick, label) in y.ticks((((plot.bottom - plot.top) / 26.0) as usize).clamp(3, 6)) {
            let (left, height) = plot.at(0.0, y.fraction(tick));
            canvas.line([(left, height), (plot.right, height)], GRID, 0.8);
            canvas.text(&label, (left - 5.0, height + 4.0), Style { anchor: 1.0, ..LABEL });
        }
        let y_label = shorten(&self.y_label, LABEL.size, plot.bottom - plot.top + 10.0);
        canvas.text(&y_label, (label_at, plot.at(0.0, 0.5).1), Style { upright: true, colour: INK, ..LABEL });

        let place = |&(across, up): &(f64, f64)| plot.at(x.fraction(across), y.fraction(up));
        let count =
            |mark| self.series.iter().filter(|it| it.mark == mark).map(|it| it.points.len()).sum::<usize>() as f32;
        let radius = (7.0 / count(Mark::Dots).powf(0.25)).clamp(1.4, 3.0);
        let spacing = ((plot.right - plot.left) * (plot.bottom - plot.top) / count(Mark::Crowd)).sqrt();
        for Series { mark, colour, points } in &self.series {
            let placed = || points.iter().map(place);
            match *mark {
                Mark::Dots => canvas.dots(placed(), *colour, radius),
                Mark::Crowd => canvas.dots(placed(), *colour, (0.7 * spacing).min(4.0)),
                Mark::Spots => {
                    canvas.dots(placed(), [255; 4], 6.0);
                    canvas.dots(placed(), INK, 4.6);
                    canvas.dots(placed(), *colour, 3.4);
                }
                Mark::Line => canvas.line(placed(), *colour, 1.6),
                Mark::Bars(width) => {
                    let half = (0.46 * (width / (x.high - x.low)) as f32 * (plot.right - plot.left)).max(1.2);
                    let base = place(&(0.0, 0.0)).1;
                    for (middle, top) in placed().filter(|point| point.1 != base) {
                        canvas.rectangle((middle - half, top.min(base - 1.5)), (middle + half, base), *colour);
                    }
                }
            }
        }
        canvas.line([plot.at(0.0, 1.0), plot.at(0.0, 0.0), plot.at(1.0, 0.0)], GREY, 0.8);
    }
}
