//! Numbers and short tables for people.

use std::io::{self, Write};

use manygrad::io::{Named, element_names, unravel};

use crate::output::Report;

/// A batch of more rows than this shows only its ends.
pub const MOST_ROWS: usize = 12;
/// Columns beyond this many letters are left out.
const WIDTH: usize = 120;
/// The most elements of one array that a single evaluation shows.
const MOST_ELEMENTS: usize = 72;
pub const HINT: &str = "--json, -o FILE.csv or -o FILE.npz gives every result";

/// A number to 7 significant digits, with no trailing zeros.
pub fn number(value: f64) -> String {
    rounded(value, 7)
}

pub fn rounded(value: f64, digits: usize) -> String {
    let value: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    if value == 0.0 || (1e-4..1e7).contains(&value.abs()) { format!("{}", value + 0.0) } else { format!("{value:e}") }
}

pub fn count(count: usize) -> String {
    indicatif::HumanCount(count as u64).to_string()
}

pub fn counted(how_many: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(how_many), if how_many == 1 { "" } else { "s" })
}

/// A scalar, or a list whose end is left out if it is long.
pub fn list(items: &[f64], most: usize) -> String {
    let shown = items.iter().take(most).map(|&item| number(item)).chain((items.len() > most).then(|| "…".into()));
    let text = shown.collect::<Vec<_>>().join(", ");
    if items.len() == 1 { text } else { format!("[{text}]") }
}

/// Prints rows in columns: the first to the left, and the others to the right unless `flush_left`.
pub fn columns(out: &mut dyn Write, rows: &[Vec<String>], flush_left: bool) -> io::Result<()> {
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    for row in rows {
        let pad = |(column, (cell, &width)): (usize, (&String, &usize))| {
            if column == 0 || flush_left { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
        };
        writeln!(out, "{}", row.iter().zip(&widths).enumerate().map(pad).collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}

/// The shape of one row of an array.
pub fn row_shape<'a>(named: &'a Named) -> &'a [usize] {
    &named.array.shape()[named.row_axes..]
}

pub fn cell(named: &Named, place: usize) -> String {
    let value = named.array.at(place);
    named.cells.text(value).map_or_else(|| number(value), |text| text.replace(char::is_control, " "))
}

/// A line for each result of one evaluation, or a row for each of a batch's first and last few.
pub fn results(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let single = || report.arrays.iter().filter(|named| named.row_axes == 0);
    let cut = if single().count() == 0 {
        batch(out, report.batch(), report.batched().flat_map(Column::all))?
    } else {
        lines(out, single(), 0)?
    };
    if cut { writeln!(out, "({HINT})") } else { Ok(()) }
}

/// One row of each array. Gives whether anything was left out.
pub fn lines<'a>(out: &mut dyn Write, arrays: impl Iterator<Item = &'a Named<'a>>, row: usize) -> io::Result<bool> {
    let (mut rows, mut cut) = (Vec::new(), false);
    for named in arrays {
        let shape = row_shape(named);
        let all: usize = shape.iter().product();
        let across = shape.last().map_or(1, |&length| length.max(1));
        let cells: Vec<String> = (0..all.min(MOST_ELEMENTS)).map(|place| cell(named, row * all + place)).collect();
        for (index, run) in cells.chunks(across).flat_map(|row| row.chunks(6)).enumerate() {
            rows.push([&[if index == 0 { named.name.clone() } else { String::new() }], run].concat());
        }
        if all > MOST_ELEMENTS {
            rows.push(vec![String::new(), "…".into()]);
            cut = true;
        }
    }
    columns(out, &rows, false).map(|()| cut)
}

/// A column of a table that has a row for each place in a batch.
pub struct Column<'a> {
    pub title: String,
    pub cell: Box<dyn Fn(usize) -> String + 'a>,
}

impl<'a> Column<'a> {
    /// One for each element of an array's rows, as far as they could be shown.
    pub fn all(named: &'a Named<'a>) -> impl Iterator<Item = Self> {
        let width: usize = row_shape(named).iter().product();
        let of = move |(element, title)| Self { title, cell: Box::new(move |row| cell(named, row * width + element)) };
        element_names(&named.name, row_shape(named)).take(WIDTH).enumerate().map(of)
    }
}

/// The columns that there is room for, and the status. Gives whether anything was left out.
pub fn batch<'a>(out: &mut dyn Write, shape: &[usize], all: impl Iterator<Item = Column<'a>>) -> io::Result<bool> {
    let total = shape.iter().product();
    let shown: Vec<Option<usize>> = match total {
        0..=MOST_ROWS => (0..total).map(Some).collect(),
        _ => (0..5).map(Some).chain([None]).chain((total - 3..total).map(Some)).collect(),
    };
    let index = Column { title: String::new(), cell: Box::new(|row| format!("{:?}", unravel(row, shape))) };
    let mut rows = vec![Vec::new(); 1 + shown.len()];
    let (mut room, mut cut) = (WIDTH - "  converged".len(), total > MOST_ROWS);
    let mut add = |Column { title, cell }: Column| {
        let cells: Vec<String> =
            [title].into_iter().chain(shown.iter().map(|row| row.map_or("…".into(), &cell))).collect();
        let needed = 2 + cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        if needed > room && cells[0] != "status" {
            (room, cut) = (0, true);
        } else {
            room = room.saturating_sub(needed);
            rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
        }
    };
    add(index);
    all.for_each(add);
    columns(out, &rows, false).map(|()| cut)
}
