//! A titled grid of maps and charts.

use tiny_skia::Rect;

use super::canvas::{Canvas, Colour, Point, Style, shorten, text_width};
use super::scale::Scale;

const CELL: Point = (350.0, 300.0);
const MARGIN: f32 = 16.0;
const HEADING: f32 = 58.0;
const BINS: usize = 48;
/// The share of a map's pixels beyond each end of its colour bar.
const CLIPPED: f64 = 0.02;

const INK: Colour = [33, 37, 43, 255];
const GRID: Colour = [229, 232, 236, 255];
pub const GREY: Colour = [96, 104, 115, 255];
pub const BLUE: Colour = [38, 110, 180, 255];
pub const ORANGE: Colour = [226, 88, 34, 255];
const LABEL: Style = Style { size: 11.0, colour: GREY, anchor: 0.5, upright: false };
const TITLE: Style = Style { size: 14.0, colour: INK, anchor: 0.0, upright: false };

pub struct Figure {
    pub title: String,
    pub subtitle: String,
    pub panels: Vec<Panel>,
}

pub enum Panel {
    /// An image in false colour, row 0 at the top. What is not finite is grey.
    Map { title: String, pixels: Vec<f64>, columns: usize },
    /// A chart, and perhaps a strip under it with the same x.
    Chart(Chart, Option<Chart>),
}

#[derive(Default)]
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
    /// Large dots with a white rim.
    Spots,
    Line,
    /// Bars up from 0, this wide in the units of x but never too thin to see.
    Bars(f64),
}

impl Panel {
    /// How often the numbers occur. The y axis is in percent, because they may be a sample.
    pub fn histogram(title: &str, numbers: &[f64]) -> Self {
        let scale = Scale::robust(numbers, 0.005);
        let mut shares = [0.0; BINS];
        for fraction in numbers.iter().map(|&number| scale.fraction(number)).filter(|part| (0.0..=1.0).contains(part)) {
            shares[((fraction * BINS as f64) as usize).min(BINS - 1)] += 100.0 / numbers.len() as f64;
        }
        let points = (0..BINS).map(|bin| (scale.at((bin as f64 + 0.5) / BINS as f64), shares[bin])).collect();
        let bars = Series { mark: Mark::Bars((scale.high - scale.low) / BINS as f64), colour: BLUE, points };
        let (title, y_label) = (title.to_owned(), "% of the batch".to_owned());
        Self::Chart(Chart { title, x_label: String::new(), y_label, series: vec![bars] }, None)
    }
}

impl Figure {
    pub fn draw(&self) -> Canvas {
        let count = self.panels.len().max(1);
        let columns = if count == 4 { 2 } else { count.min(3) };
        let zoom = [1.0, 1.8, 1.4].get(columns).copied().unwrap_or(1.0);
        let cell = (CELL.0 * zoom, CELL.1 * zoom.min(1.4));
        let width = 2.0 * MARGIN + cell.0 * columns as f32;
        let mut canvas = Canvas::new(width, HEADING + MARGIN + cell.1 * count.div_ceil(columns) as f32);
        let (left, room) = (MARGIN + 8.0, width - 3.0 * MARGIN);
        canvas.text(&shorten(&self.title, 17.0, room), (left, 30.0), Style { size: 17.0, ..TITLE });
        canvas.text(&shorten(&self.subtitle, 12.0, room), (left, 49.0), Style { size: 12.0, colour: GREY, ..TITLE });
        for (index, panel) in self.panels.iter().enumerate() {
            let (x, y) = (MARGIN + cell.0 * (index % columns) as f32, HEADING + cell.1 * (index / columns) as f32);
            let area = Area { left: x + 8.0, top: y + 32.0, right: x + cell.0 - 10.0, bottom: y + cell.1 };
            match panel {
                Panel::Map { title, pixels, columns } => draw_map(&mut canvas, title, pixels, *columns, area),
                Panel::Chart(chart, strip) => draw_charts(&mut canvas, chart, strip.as_ref(), area),
            }
        }
        canvas
    }
}

#[derive(Clone, Copy)]
struct Area {
    left: f32,
    top: f32,
    right: f32,
    bottom: f32,
}

impl Area {
    /// The point at these fractions of the width and of the height, from the bottom left.
    fn at(self, x: f64, y: f64) -> Point {
        (self.left + x as f32 * (self.right - self.left), self.bottom - y as f32 * (self.bottom - self.top))
    }

    fn title(self, canvas: &mut Canvas, title: &str) {
        canvas.text(&shorten(title, TITLE.size, self.right - self.left), (self.left, self.top - 8.0), TITLE);
    }

    fn paint(self, canvas: &mut Canvas, pixels: &[Colour], columns: usize) {
        if let Some(area) = Rect::from_ltrb(self.left, self.top, self.right, self.bottom) {
            canvas.image(pixels, columns, area);
        }
    }
}

fn false_colour(fraction: f64) -> Colour {
    let colour = colorous::VIRIDIS.eval_continuous(fraction.clamp(0.0, 1.0));
    if fraction.is_finite() { [colour.r, colour.g, colour.b, 255] } else { GRID }
}

fn draw_map(canvas: &mut Canvas, title: &str, pixels: &[f64], columns: usize, area: Area) {
    area.title(canvas, title);
    let scale = Scale::robust(pixels, CLIPPED);
    let aspect = (columns as f32 / (pixels.len() / columns) as f32).clamp(0.25, 4.0);
    let height = (area.bottom - area.top - 6.0).min((area.right - area.left - 74.0) / aspect);
    let image = Area { right: area.left + height * aspect, bottom: area.top + height, ..area };
    image.paint(canvas, &pixels.iter().map(|&pixel| false_colour(scale.fraction(pixel))).collect::<Vec<_>>(), columns);

    let bar = Area { left: image.right + 8.0, right: image.right + 20.0, ..image };
    bar.paint(canvas, &(0..=255).rev().map(|level| false_colour(f64::from(level) / 255.0)).collect::<Vec<_>>(), 1);
    for (tick, label) in scale.ticks((height as usize / 36).max(3)) {
        let (x, y) = bar.at(1.0, scale.fraction(tick));
        canvas.line([(x, y), (x + 3.0, y)], GREY, 0.8);
        canvas.text(&label, (x + 6.0, y + 4.0), Style { anchor: 0.0, ..LABEL });
    }
}

fn draw_charts(canvas: &mut Canvas, chart: &Chart, strip: Option<&Chart>, area: Area) {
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
        let crowd = self.series.iter().filter(|series| series.mark == Mark::Dots).map(|series| series.points.len());
        let radius = (7.0 / (crowd.sum::<usize>() as f32).powf(0.25)).clamp(1.1, 3.0);
        for Series { mark, colour, points } in &self.series {
            let placed = || points.iter().map(place);
            match *mark {
                Mark::Dots => canvas.dots(placed(), *colour, radius),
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
