//! A titled grid of maps and charts.

use tiny_skia::Rect;

use super::canvas::{Canvas, Colour, Point, Style, shorten, text_width};
use super::chart::{Chart, GREY, draw_charts};
use super::scale::Scale;

const CELL: Point = (350.0, 300.0);
const MARGIN: f32 = 16.0;
const HEADING: f32 = 58.0;
/// The share of a map's pixels beyond each end of its colour bar.
const CLIPPED: f64 = 0.02;

pub const INK: Colour = [33, 37, 43, 255];
pub const GRID: Colour = [229, 232, 236, 255];
pub const MISSING: Colour = [216, 219, 224, 255];
pub const LABEL: Style = Style { size: 11.0, colour: GREY, anchor: 0.5, upright: false };
const TITLE: Style = Style { size: 14.0, colour: INK, anchor: 0.0, upright: false };
const NOTE: Style = Style { size: 12.0, colour: GREY, ..TITLE };

#[derive(Default)]
pub struct Figure {
    pub title: String,
    pub subtitle: String,
    pub panels: Vec<Panel>,
    /// What some colours mean.
    pub legend: Vec<(Colour, String)>,
}

pub enum Panel {
    /// An image, row 0 at the top.
    Map { title: String, pixels: Vec<Pixel>, columns: usize, bar: Bar },
    /// A chart, and perhaps a strip under it with the same x.
    Chart(Chart, Option<Chart>),
}

#[derive(Clone, Copy)]
pub enum Pixel {
    /// In false colour, or grey if it is not finite.
    Number(f64),
    Flag(Colour),
}

/// What a map's colour bar spans.
#[derive(Clone, Copy)]
pub enum Bar {
    /// All but the outliers.
    Robust,
    /// A range that other maps have too.
    Over(Scale),
    /// As much below zero as above, with zero in white.
    Signed,
}

impl Panel {
    pub fn is_map(&self) -> bool {
        matches!(self, Self::Map { .. })
    }
}

impl From<Chart> for Panel {
    fn from(chart: Chart) -> Self {
        Self::Chart(chart, None)
    }
}

/// The columns of a grid of so many panels.
pub fn columns_for(panels: usize) -> usize {
    match panels {
        0..=3 => panels.max(1),
        4 => 2,
        5 | 6 | 9 => 3,
        _ => 4,
    }
}

impl Figure {
    pub fn draw(&self) -> Canvas {
        let columns = columns_for(self.panels.len());
        let zoom = [1.0, 1.8, 1.4].get(columns).copied().unwrap_or(1.0);
        let cell = (CELL.0 * zoom, CELL.1 * zoom.min(1.4));
        let width = 2.0 * MARGIN + cell.0 * columns as f32;
        let bottom = HEADING + cell.1 * self.panels.len().div_ceil(columns) as f32;
        let mut canvas = Canvas::new(width, bottom + if self.legend.is_empty() { MARGIN } else { 2.0 * MARGIN });
        let (left, room) = (MARGIN + 8.0, width - 3.0 * MARGIN);
        canvas.text(&shorten(&self.title, 17.0, room), (left, 30.0), Style { size: 17.0, ..TITLE });
        canvas.text(&shorten(&self.subtitle, NOTE.size, room), (left, 49.0), NOTE);
        for (index, panel) in self.panels.iter().enumerate() {
            let (x, y) = (MARGIN + cell.0 * (index % columns) as f32, HEADING + cell.1 * (index / columns) as f32);
            let area = Area { left: x + 8.0, top: y + 32.0, right: x + cell.0 - 10.0, bottom: y + cell.1 };
            match panel {
                Panel::Map { title, pixels, columns, bar } => {
                    draw_map(&mut canvas, title, pixels, *columns, *bar, area)
                }
                Panel::Chart(chart, strip) => draw_charts(&mut canvas, chart, strip.as_ref(), area),
            }
        }
        let mut x = left;
        for (colour, label) in &self.legend {
            canvas.rectangle((x, bottom + 8.0), (x + 12.0, bottom + 20.0), *colour);
            canvas.text(label, (x + 17.0, bottom + 18.5), NOTE);
            x += text_width(label, NOTE.size) + 37.0;
        }
        canvas
    }
}

#[derive(Clone, Copy)]
pub struct Area {
    pub left: f32,
    pub top: f32,
    pub right: f32,
    pub bottom: f32,
}

impl Area {
    /// The point at these fractions of the width and of the height, from the bottom left.
    pub fn at(self, x: f64, y: f64) -> Point {
        (self.left + x as f32 * (self.right - self.left), self.bottom - y as f32 * (self.bottom - self.top))
    }

    pub fn title(self, canvas: &mut Canvas, title: &str) {
        canvas.text(&shorten(title, TITLE.size, self.right - self.left), (self.left, self.top - 8.0), TITLE);
    }

    fn paint(self, canvas: &mut Canvas, pixels: &[Colour], columns: usize) {
        if let Some(area) = Rect::from_ltrb(self.left, self.top, self.right, self.bottom) {
            canvas.image(pixels, columns, area);
        }
    }
}

fn draw_map(canvas: &mut Canvas, title: &str, pixels: &[Pixel], columns: usize, bar: Bar, area: Area) {
    area.title(canvas, title);
    let numbers =
        pixels.iter().filter_map(|pixel| if let Pixel::Number(number) = *pixel { Some(number) } else { None });
    let scale = match bar {
        Bar::Robust => Scale::robust(&numbers.collect::<Vec<_>>(), CLIPPED),
        Bar::Over(scale) => scale,
        Bar::Signed => Scale::covering(numbers.flat_map(|number| [number, -number])),
    };
    let false_colour = |fraction: f64| {
        let colour = match bar {
            Bar::Signed => colorous::RED_BLUE.eval_continuous(1.0 - fraction.clamp(0.0, 1.0)),
            _ => colorous::VIRIDIS.eval_continuous(fraction.clamp(0.0, 1.0)),
        };
        if fraction.is_finite() { [colour.r, colour.g, colour.b, 255] } else { MISSING }
    };
    let colour = |pixel: &Pixel| match *pixel {
        Pixel::Number(number) => false_colour(scale.fraction(number)),
        Pixel::Flag(colour) => colour,
    };
    let aspect = (columns as f32 / (pixels.len() / columns) as f32).clamp(0.25, 4.0);
    let height = (area.bottom - area.top - 6.0).min((area.right - area.left - 74.0) / aspect);
    let image = Area { right: area.left + height * aspect, bottom: area.top + height, ..area };
    image.paint(canvas, &pixels.iter().map(colour).collect::<Vec<_>>(), columns);

    let bar = Area { left: image.right + 8.0, right: image.right + 20.0, ..image };
    bar.paint(canvas, &(0..=255).rev().map(|level| false_colour(f64::from(level) / 255.0)).collect::<Vec<_>>(), 1);
    for (tick, label) in scale.ticks((height as usize / 36).max(3)) {
        let (x, y) = bar.at(1.0, scale.fraction(tick));
        canvas.line([(x, y), (x + 3.0, y)], GREY, 0.8);
        canvas.text(&label, (x + 6.0, y + 4.0), Style { anchor: 0.0, ..LABEL });
    }
}
