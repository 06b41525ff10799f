//! Pictures of runs.

mod canvas;
mod chart;
mod evaluations;
mod figure;
mod fits;
mod minima;
mod scale;

pub use evaluations::evaluations;
pub use figure::Figure;
pub use fits::fits;
pub use minima::minima;

use canvas::Colour;
use figure::{Bar, Panel, Pixel};
use manygrad::Array;
use manygrad::io::unravel;

use crate::quantity::{Quantity, spread};

const MOST_PANELS: usize = 12;
/// The most points in a chart, and pixels along a map's side.
const MOST_POINTS: usize = 2000;
const MOST_PIXELS: usize = 512;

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

    fn map(self, title: &str, bar: Bar, pixel: impl Fn(usize) -> Pixel) -> Panel {
        let (rows, columns) = (spread(self.rows, MOST_PIXELS), spread(self.columns, MOST_PIXELS));
        let places = rows.flat_map(|row| columns.clone().map(move |column| row * self.columns + column));
        Panel::Map { title: title.into(), pixels: places.map(pixel).collect(), columns: columns.count(), bar }
    }

    /// A quantity in false colour, but for the rows that `flag` gives a colour of their own.
    fn map_of(self, quantity: &Quantity, flag: impl Fn(usize) -> Option<Colour>) -> Panel {
        self.map(&quantity.name, Bar::Robust, |row| {
            flag(row).map_or_else(|| Pixel::Number(quantity.at(row)), Pixel::Flag)
        })
    }
}

/// Where a row of the batch starts in an array whose first `axes` broadcast against the batch.
fn first_place(array: &Array, axes: usize, batch: &[usize], row: usize) -> usize {
    let (own, index) = (array.shape().split_at(axes), unravel(row, batch));
    let along = |axis: usize| (axis + index.len()).checked_sub(axes).map_or(0, |axis| index[axis]);
    let row = own.0.iter().enumerate().fold(0, |row, (axis, &length)| row * length + along(axis).min(length - 1));
    row * own.1.iter().product::<usize>()
}
