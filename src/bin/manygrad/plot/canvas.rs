//! A list of shapes that can be saved as SVG or PNG. The font is built in, so a PNG is the same on every machine.

use std::io::{self, Write};
use std::sync::LazyLock;

use base64::Engine;
use svg::Node;
use svg::node::element::{self, path::Data};
use tiny_skia::{FillRule, Paint, Path, PathBuilder, PathSegment, Pixmap, PixmapPaint, Rect, Stroke, Transform};
use ttf_parser::{Face, GlyphId, OutlineBuilder};

/// Pixels of a PNG to a unit of the drawing.
const SCALE: f32 = 1.5;

static FONT: LazyLock<Face> = LazyLock::new(|| Face::parse(dejavu::sans::regular(), 0).expect("the font is valid"));

/// Red, green, blue and opacity.
pub type Colour = [u8; 4];
pub type Point = (f32, f32);

/// How a piece of text is set.
#[derive(Clone, Copy)]
pub struct Style {
    pub size: f32,
    pub colour: Colour,
    /// The part of the text that lies before its position: 0, 0.5 or 1.
    pub anchor: f32,
    /// Whether it reads upward.
    pub upright: bool,
}

enum Shape {
    /// Stroked if it has a width, and otherwise filled.
    Path(Path, Colour, Option<f32>),
    Text(String, Point, Style),
    Image(Pixmap, Rect),
}

pub struct Canvas {
    size: Point,
    shapes: Vec<Shape>,
}

/// Each letter's glyph and advance, in the font's units.
fn glyphs(text: &str) -> impl Iterator<Item = (GlyphId, f32)> {
    let glyphs = text.chars().map(|letter| FONT.glyph_index(letter).unwrap_or_default());
    glyphs.map(|glyph| (glyph, FONT.glyph_hor_advance(glyph).unwrap_or(0).into()))
}

pub fn text_width(text: &str, size: f32) -> f32 {
    glyphs(text).map(|glyph| glyph.1).sum::<f32>() * size / f32::from(FONT.units_per_em())
}

/// The text, cut short with an ellipsis if it is wider than the room.
pub fn shorten(text: &str, size: f32, room: f32) -> String {
    let mut used = 0.0;
    let fits = |letter: &char| {
        used += text_width(&letter.to_string(), size);
        used + size <= room
    };
    if text_width(text, size) <= room {
        text.to_owned()
    } else {
        text.chars().take_while(fits).chain(['…']).collect()
    }
}

impl Canvas {
    pub fn new(width: f32, height: f32) -> Self {
        let mut canvas = Self { size: (width, height), shapes: Vec::new() };
        canvas.rectangle((0.0, 0.0), (width, height), [255; 4]);
        canvas
    }

    fn path(&mut self, builder: PathBuilder, colour: Colour, width: Option<f32>) {
        self.shapes.extend(builder.finish().map(|path| Shape::Path(path, colour, width)));
    }

    pub fn rectangle(&mut self, from: Point, to: Point, colour: Colour) {
        let rectangle = Rect::from_points(&[from.into(), to.into()]);
        self.shapes.extend(rectangle.map(|area| Shape::Path(PathBuilder::from_rect(area), colour, None)));
    }

    /// Joins the points, with a gap at any that is not finite.
    pub fn line(&mut self, points: impl IntoIterator<Item = Point>, colour: Colour, width: f32) {
        let (mut builder, mut drawing) = (PathBuilder::new(), false);
        for (x, y) in points {
            let finite = (x + y).is_finite();
            match (finite, drawing) {
                (true, true) => builder.line_to(x, y),
                (true, false) => builder.move_to(x, y),
                (false, _) => {}
            }
            drawing = finite;
        }
        self.path(builder, colour, Some(width));
    }

    pub fn dots(&mut self, points: impl IntoIterator<Item = Point>, colour: Colour, radius: f32) {
        // A stroke with round ends and almost no length is the shortest way to write a disc.
        let finite = points.into_iter().filter(|(x, y)| (x + y).is_finite());
        self.line(finite.flat_map(|(x, y)| [(x, y), (x + 0.02, y), (f32::NAN, 0.0)]), colour, 2.0 * radius);
    }

    /// Sets text with its baseline through a point.
    pub fn text(&mut self, text: &str, at: Point, style: Style) {
        // XML has no way to write most control characters.
        self.shapes.push(Shape::Text(
            text.replace(|it: char| it.is_control() || matches!(it, '\u{fffe}' | '\u{ffff}'), " "),
            at,
            style,
        ));
    }

    /// Stretches rows of opaque pixels over an area, with no smoothing.
    pub fn image(&mut self, pixels: &[Colour], columns: usize, area: Rect) {
        let size = tiny_skia::IntSize::from_wh(columns as u32, (pixels.len() / columns) as u32);
        let pixmap = size.and_then(|size| Pixmap::from_vec(pixels.concat(), size));
        self.shapes.extend(pixmap.map(|pixmap| Shape::Image(pixmap, area)));
    }

    pub fn write_svg(&self, out: impl Write) -> io::Result<()> {
        let (width, height) = self.size;
        let mut document = svg::Document::new()
            .set("viewBox", (0, 0, width, height))
            .set("width", width)
            .set("height", height)
            .set("font-family", "DejaVu Sans, Verdana, sans-serif")
            .set("stroke-linecap", "round")
            .set("stroke-linejoin", "round");
        let hex = |[red, green, blue, _]: Colour| format!("#{red:02x}{green:02x}{blue:02x}");
        for shape in &self.shapes {
            match shape {
                Shape::Path(path, colour, width) => {
                    let path =
                        element::Path::new().set("d", svg_data(path)).set("opacity", f32::from(colour[3]) / 255.0);
                    document.append(match width {
                        Some(width) => path.set("fill", "none").set("stroke", hex(*colour)).set("stroke-width", *width),
                        None => path.set("fill", hex(*colour)),
                    });
                }
                Shape::Text(text, (x, y), style) => document.append(
                    element::Text::new(text)
                        .set("transform", format!("translate({x} {y}) rotate({})", style.degrees()))
                        .set("text-anchor", ["start", "middle", "end"][(2.0 * style.anchor) as usize])
                        .set("font-size", style.size)
                        .set("fill", hex(style.colour)),
                ),
                Shape::Image(pixmap, area) => {
                    let encoded = base64::engine::general_purpose::STANDARD.encode(pixmap.encode_png()?);
                    let image = element::Image::new().set("x", area.x()).set("y", area.y());
                    document.append(
                        image
                            .set("width", area.width())
                            .set("height", area.height())
                            .set("preserveAspectRatio", "none")
                            .set("style", "image-rendering:pixelated")
                            .set("href", format!("data:image/png;base64,{encoded}")),
                    );
                }
            }
        }
        svg::write(out, &document)
    }

    pub fn write_png(&self, mut out: impl Write) -> io::Result<()> {
        let picture = Pixmap::new((self.size.0 * SCALE) as u32, (self.size.1 * SCALE) as u32);
        let mut picture = picture.ok_or_else(|| io::Error::other("the picture is too large"))?;
        let scale = Transform::from_scale(SCALE, SCALE);
        for shape in &self.shapes {
            match shape {
                Shape::Path(path, colour, None) => {
                    picture.fill_path(path, &paint(*colour), FillRule::Winding, scale, None)
                }
                Shape::Path(path, colour, Some(width)) => {
                    let (line_cap, line_join) = (tiny_skia::LineCap::Round, tiny_skia::LineJoin::Round);
                    let stroke = Stroke { width: *width, line_cap, line_join, ..Stroke::default() };
                    picture.stroke_path(path, &paint(*colour), &stroke, scale, None);
                }
                Shape::Text(text, (x, y), style) => {
                    draw_text(&mut picture, text, *style, scale.pre_translate(*x, *y).pre_rotate(style.degrees()));
                }
                Shape::Image(pixmap, area) => {
                    let stretch = (area.width() / pixmap.width() as f32, area.height() / pixmap.height() as f32);
                    let place = scale.pre_translate(area.x(), area.y()).pre_scale(stretch.0, stretch.1);
                    picture.draw_pixmap(0, 0, pixmap.as_ref(), &PixmapPaint::default(), place, None);
                }
            }
        }
        out.write_all(&picture.encode_png()?)
    }
}

impl Style {
    fn degrees(self) -> f32 {
        if self.upright { -90.0 } else { 0.0 }
    }
}

fn svg_data(path: &Path) -> Data {
    let round = |point: tiny_skia::Point| ((point.x * 100.0).round() / 100.0, (point.y * 100.0).round() / 100.0);
    path.segments().fold(Data::new(), |data, segment| match segment {
        PathSegment::MoveTo(point) => data.move_to(round(point)),
        PathSegment::LineTo(point) => data.line_to(round(point)),
        _ => data.close(),
    })
}

fn paint([red, green, blue, opacity]: Colour) -> Paint<'static> {
    let mut paint = Paint::default();
    paint.set_color_rgba8(red, green, blue, opacity);
    paint
}

fn draw_text(picture: &mut Pixmap, text: &str, style: Style, place: Transform) {
    let unit = style.size / f32::from(FONT.units_per_em());
    let mut pen = place.pre_translate(-style.anchor * text_width(text, style.size), 0.0).pre_scale(unit, -unit);
    for (glyph, advance) in glyphs(text) {
        let mut outline = Outline(PathBuilder::new());
        FONT.outline_glyph(glyph, &mut outline);
        if let Some(path) = outline.0.finish() {
            picture.fill_path(&path, &paint(style.colour), FillRule::Winding, pen, None);
        }
        pen = pen.pre_translate(advance, 0.0);
    }
}

struct Outline(PathBuilder);

impl OutlineBuilder for Outline {
    fn move_to(&mut self, x: f32, y: f32) {
        self.0.move_to(x, y);
    }

    fn line_to(&mut self, x: f32, y: f32) {
        self.0.line_to(x, y);
    }

    fn quad_to(&mut self, x1: f32, y1: f32, x: f32, y: f32) {
        self.0.quad_to(x1, y1, x, y);
    }

    fn curve_to(&mut self, x1: f32, y1: f32, x2: f32, y2: f32, x: f32, y: f32) {
        self.0.cubic_to(x1, y1, x2, y2, x, y);
    }

    fn close(&mut self) {
        self.0.close();
    }
}
