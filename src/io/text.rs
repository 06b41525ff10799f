//! Named arrays as CSV and JSON. Printing numbers is the slow part, so blocks of them are printed on all cores.

use std::io::{self, Write};
use std::ops::Range;

use ndarray::{CowArray, IxDyn};
use rayon::prelude::*;
use serde_json::Value;

use super::write::{BLOCK, Cell, Cells, Named, advance, element_names};
use crate::Progress;
use crate::array::{typed, unravel};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Csv,
    Json,
}

/// Prints an array's element at a place in row-major order, or nothing if there is none.
type Printer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + Sync + 'a>;

fn printer<'a, T: Cell>(array: &'a CowArray<T, IxDyn>, cells: &Cells, format: Format) -> io::Result<Printer<'a>> {
    let quote = |text: &&str| if format == Format::Csv { csv_line([text]) } else { Ok(serde_json::to_vec(text)?) };
    let texts: Vec<Vec<u8>> = match cells {
        Cells::Numbers => Vec::new(),
        Cells::Codes(texts) | Cells::Labels(texts) => texts.iter().map(quote).collect::<Result<_, _>>()?,
    };
    let (items, len) = (array.as_slice(), array.len());
    Ok(Box::new(move |place, out| {
        if place >= len {
            return;
        }
        let item = items.map_or_else(|| array[&*unravel(place, array.shape())], |items| items[place]);
        let number = item.to_f64();
        match texts.get(number as usize) {
            Some(text) => out.extend_from_slice(text),
            None if format == Format::Csv => item.print(out),
            None if !number.is_finite() => out.extend_from_slice(b"null"),
            // A reader of JSON makes an `f64` of each number, and should get this very one.
            None if T::CODE == f32::CODE => number.print(out),
            None => item.print(out),
        }
    }))
}

/// Writes the text of `0..count` in order, of which `print` makes about [`BLOCK`] numbers at a time.
fn in_blocks(
    out: &mut dyn Write,
    (count, numbers_each): (usize, usize),
    progress: &Progress,
    print: &(dyn Fn(Range<usize>, &mut Vec<u8>) + Sync),
) -> io::Result<()> {
    let block = (BLOCK / numbers_each.max(1)).max(1);
    // One block needs no threads.
    let mut texts = vec![Vec::new(); if count > block { 4 * rayon::current_num_threads() } else { 1 }];
    for first in (0..count).step_by(block * texts.len()) {
        let end = count.min(first + block * texts.len());
        let fill = |(index, text): (usize, &mut Vec<u8>)| {
            text.clear();
            print(first + index * block..end.min(first + (index + 1) * block), text);
        };
        match &mut texts[..] {
            [only] => fill((0, only)),
            texts => texts.par_iter_mut().enumerate().for_each(fill),
        }
        texts.iter().try_for_each(|text| out.write_all(text))?;
        advance(progress, end - first)?;
    }
    Ok(())
}

/// Cells of text with no line break after them. One that a spreadsheet would run as a formula gets an apostrophe.
fn csv_line(cells: impl IntoIterator<Item = impl AsRef<str>>) -> io::Result<Vec<u8>> {
    let as_text = |text: &str| {
        let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !text.parse().is_ok_and(f64::is_finite);
        if is_formula { format!("'{text}") } else { text.to_owned() }
    };
    let mut writer = csv::WriterBuilder::new().buffer_capacity(64).from_writer(Vec::new());
    writer.write_record(cells.into_iter().map(|cell| as_text(cell.as_ref())))?;
    let mut line = writer.into_inner().map_err(csv::IntoInnerError::into_error)?;
    line.pop();
    Ok(line)
}

/// Writes a table with a row for each place in the batch, and a column for each element of each array there.
///
/// A batch of several axes gets columns `index[0]`, `index[1]` and so on. Shorter arrays end in empty cells.
pub fn write_csv(mut out: impl Write, arrays: &[Named], progress: &Progress) -> io::Result<()> {
    let row_shapes = arrays.iter().map(|named| &named.array.shape()[..named.row_axes]);
    let batch = row_shapes.max_by_key(|shape| (shape.iter().product::<usize>(), shape.len())).unwrap_or_default();
    let indexed = if batch.len() > 1 { batch.len() } else { 0 };
    let mut header: Vec<String> = element_names("index", &[indexed]).collect();
    let mut printers = Vec::new();
    for named in arrays {
        let before = header.len();
        header.extend(element_names(&named.name, &named.array.shape()[named.row_axes..]));
        printers.push((header.len() - before, typed!(&named.array, it => printer(it, &named.cells, Format::Csv))?));
    }
    out.write_all(&csv_line(&header)?)?;
    let rows = batch.iter().product();
    progress.begin(rows);
    in_blocks(&mut out, (rows, header.len()), progress, &|rows, text| {
        for row in rows {
            let mut separator = b'\n';
            for index in if indexed > 0 { unravel(row, batch) } else { Vec::new() } {
                text.push(std::mem::replace(&mut separator, b','));
                (index as u64).print(text);
            }
            for (columns, print) in &printers {
                for place in row * columns..(row + 1) * columns {
                    text.push(std::mem::replace(&mut separator, b','));
                    print(place, text);
                }
            }
        }
    })?;
    writeln!(out)?;
    out.flush()
}

/// Writes one flat JSON object of the arrays and then the `extra` members. NaN and the infinities become `null`.
pub fn write_json(mut out: impl Write, arrays: &[Named], extra: &[(&str, Value)]) -> io::Result<()> {
    let mut opening = "{";
    for named in arrays {
        write!(out, "{}{}:", std::mem::replace(&mut opening, ","), Value::from(&*named.name))?;
        write_nested(&mut out, named)?;
    }
    for (name, value) in extra {
        write!(out, "{}{}:{value}", std::mem::replace(&mut opening, ","), Value::from(*name))?;
    }
    writeln!(out, "{}}}", opening.trim_start_matches(','))?;
    out.flush()
}

fn write_nested(out: &mut dyn Write, named: &Named) -> io::Result<()> {
    // An empty array is an array of empty lists, with the axes before its first empty one.
    let whole = named.array.shape();
    let shape = &whole[..whole.iter().position(|&length| length == 0).unwrap_or(whole.len())];
    let print = match shape == whole {
        true => typed!(&named.array, array => printer(array, &named.cells, Format::Json))?,
        false => Box::new(|_, text: &mut Vec<u8>| text.extend_from_slice(b"[]")),
    };
    out.write_all(&b"[".repeat(shape.len()))?;
    in_blocks(out, (shape.iter().product(), 1), &Progress::default(), &|places, text| {
        let mut index = if places.is_empty() { Vec::new() } else { unravel(places.start, shape) };
        for place in places {
            if place > 0 {
                let ended = index.iter().rev().take_while(|&&along| along == 0).count();
                text.extend(std::iter::repeat_n(b']', ended).chain(*b",").chain(std::iter::repeat_n(b'[', ended)));
            }
            print(place, text);
            for (along, &length) in index.iter_mut().zip(shape).rev() {
                *along = if *along + 1 == length { 0 } else { *along + 1 };
                if *along != 0 {
                    break;
                }
            }
        }
    })?;
    out.write_all(&b"]".repeat(shape.len()))
}
