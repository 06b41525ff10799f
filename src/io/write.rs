//! Named arrays to .npz, CSV and JSON, streamed with no second copy in memory.

use std::borrow::Cow;
use std::io::{self, Seek, Write};

use ndarray::{ArrayViewD, Dimension};
use ndarray_npy::npy::header::{Header, Layout};
use zip::write::SimpleFileOptions;

use crate::array::typed;
use crate::{Array, Element, Progress};

/// Elements or rows written between two looks at the progress.
const BLOCK: usize = 1 << 14;

/// An array to write.
#[derive(Clone, Debug)]
pub struct Named<'a> {
    /// Its key in a .npz file, and the stem of its columns' names in a CSV file.
    pub name: String,
    /// The elements.
    pub array: Array<'a>,
    /// What the elements stand for.
    pub cells: Cells<'a>,
    /// How many leading axes run down the rows of a CSV file. The others make columns.
    pub row_axes: usize,
}

/// What the elements of a [`Named`] array stand for.
#[derive(Clone, Debug)]
pub enum Cells<'a> {
    /// Themselves.
    Numbers,
    /// Indices into these names, which a .npz file keeps as numbers.
    Codes(Vec<&'a str>),
    /// Indices into these labels, which a .npz file has as text.
    Labels(Vec<&'a str>),
}

impl Named<'_> {
    /// The element at a place in row-major order.
    pub fn at(&self, place: usize) -> f64 {
        typed!(&self.array, array => array[&*unravel(place, array.shape())].to_f64())
    }
}

/// The index of a place in row-major order.
pub fn unravel(mut place: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (index, length) in index.iter_mut().zip(shape).rev() {
        (*index, place) = (place % length, place / length);
    }
    index
}

impl Cells<'_> {
    /// The text that an element stands for, if it is not a number.
    pub fn text(&self, element: f64) -> Option<&str> {
        match self {
            Self::Numbers => None,
            Self::Codes(names) | Self::Labels(names) => names.get(element as usize).copied(),
        }
    }
}

/// The column names of an array's elements in row-major order: `x`, or `x[0]` and so on, or `x[0][0]` and so on.
pub fn element_names(name: &str, shape: &[usize]) -> impl Iterator<Item = String> {
    let name_of = move |index: &[usize]| index.iter().fold(name.to_owned(), |name, i| format!("{name}[{i}]"));
    ndarray::indices(shape).into_iter().map(move |index| name_of(index.slice()))
}

/// An element as files have it.
trait Cell: bytemuck::NoUninit + Element {
    const CODE: &str;
    fn print(self, out: &mut Vec<u8>);
}

macro_rules! cells {
    ($($ty:ident $code:literal)*; $($float:ident $float_code:literal)*) => {
        $(impl Cell for $ty {
            const CODE: &str = $code;
            fn print(self, out: &mut Vec<u8>) {
                write!(out, "{self}").expect("a vector takes any bytes");
            }
        })*
        $(impl Cell for $float {
            const CODE: &str = $float_code;
            fn print(self, out: &mut Vec<u8>) {
                out.extend_from_slice(zmij::Buffer::new().format(self).as_bytes());
            }
        })*
    };
}
cells!(bool "b1" u8 "u1" i8 "i1" u16 "u2" i16 "i2" u32 "u4" i32 "i4" u64 "u8" i64 "i8"; f32 "f4" f64 "f8");

fn advance(progress: &Progress, count: usize) -> io::Result<()> {
    progress.advance(count);
    progress.check().map_err(io::Error::other)
}

/// Writes an uncompressed .npz archive, as `numpy.savez` does.
pub fn write_npz(out: impl Write + Seek, arrays: &[Named], progress: &Progress) -> io::Result<()> {
    progress.begin(arrays.iter().map(|named| named.array.shape().iter().product::<usize>()).sum());
    let mut archive = zip::ZipWriter::new(out);
    let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored).large_file(true);
    let written = arrays.iter().try_for_each(|named| {
        archive.start_file(format!("{}.npy", named.name), options)?;
        typed!(&named.array, array => write_npy(&mut archive, array.view(), &named.cells, progress))
    });
    written.and(archive.finish().map(drop).map_err(io::Error::from))
}

fn write_npy<T: Cell>(out: &mut dyn Write, array: ArrayViewD<T>, cells: &Cells, progress: &Progress) -> io::Result<()> {
    let mut write_header = |code: &str| {
        let order = if cfg!(target_endian = "big") { '>' } else { '<' };
        let type_descriptor = py_literal::Value::String(format!("{order}{code}"));
        let header = Header { type_descriptor, layout: Layout::Standard, shape: array.shape().to_vec() };
        out.write_all(&header.to_bytes().map_err(io::Error::other)?)
    };
    if let Cells::Labels(labels) = cells {
        let width = labels.iter().map(|label| label.chars().count()).max().unwrap_or(0).max(1);
        write_header(&format!("U{width}"))?;
        return array.iter().try_for_each(|code| {
            let letters = cells.text(code.to_f64()).unwrap_or_default().chars().chain(std::iter::repeat('\0'));
            out.write_all(bytemuck::cast_slice(&letters.take(width).collect::<Vec<_>>()))?;
            advance(progress, 1)
        });
    }
    write_header(T::CODE)?;
    let mut write_block = |block: &[T]| out.write_all(bytemuck::cast_slice(block)).and(advance(progress, block.len()));
    if let Some(all) = array.as_slice() {
        return all.chunks(BLOCK).try_for_each(write_block);
    }
    let mut items = array.iter().copied();
    (0..array.len().div_ceil(BLOCK)).try_for_each(|_| write_block(&items.by_ref().take(BLOCK).collect::<Vec<_>>()))
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
fn as_text(text: &str) -> Cow<'_, str> {
    let is_formula = text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !text.parse().is_ok_and(f64::is_finite);
    if is_formula { format!("'{text}").into() } else { text.into() }
}

/// Prints an array's next element, or nothing once they have run out.
type Printer<'a> = Box<dyn FnMut(&mut Vec<u8>) + 'a>;

fn printer<'a, T: Cell>(array: ArrayViewD<'a, T>, cells: &'a Cells) -> Printer<'a> {
    let mut items = array.into_iter();
    Box::new(move |out| {
        if let Some(&item) = items.next() {
            match cells.text(item.to_f64()) {
                Some(text) => out.extend_from_slice(as_text(text).as_bytes()),
                None => item.print(out),
            }
        }
    })
}

/// Writes a table with a row for each place in the batch, and a column for each element of each array there.
///
/// A batch of several axes gets columns `index[0]`, `index[1]` and so on. Shorter arrays end in empty cells.
pub fn write_csv(out: impl Write, arrays: &[Named], progress: &Progress) -> io::Result<()> {
    let row_shapes = arrays.iter().map(|named| &named.array.shape()[..named.row_axes]);
    let batch = row_shapes.max_by_key(|shape| (shape.iter().product::<usize>(), shape.len())).unwrap_or_default();
    let indexed = if batch.len() > 1 { batch.len() } else { 0 };
    let mut header: Vec<String> = element_names("index", &[indexed]).collect();
    let mut printers = Vec::new();
    for named in arrays {
        let before = header.len();
        header.extend(element_names(&as_text(&named.name), &named.array.shape()[named.row_axes..]));
        printers.push((header.len() - before, typed!(&named.array, array => printer(array.view(), &named.cells))));
    }

    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(&header)?;
    let rows = batch.iter().product();
    progress.begin(rows);
    let mut cell = Vec::new();
    for row in 0..rows {
        if indexed > 0 {
            unravel(row, batch).iter().try_for_each(|index| writer.write_field(index.to_string()))?;
        }
        for (columns, print) in &mut printers {
            for _ in 0..*columns {
                cell.clear();
                print(&mut cell);
                writer.write_field(&cell)?;
            }
        }
        writer.write_record(None::<&[u8]>)?;
        advance(progress, 1)?;
    }
    writer.flush()
}

/// Writes one flat JSON object of the arrays and then the `extra` members. NaN and the infinities become `null`.
pub fn write_json(mut out: impl Write, arrays: &[Named], extra: &[(&str, serde_json::Value)]) -> io::Result<()> {
    let mut opening = "{";
    for named in arrays {
        write!(out, "{}{}:", std::mem::replace(&mut opening, ","), serde_json::Value::from(&*named.name))?;
        typed!(&named.array, array => write_nested(&mut out, array.shape(), &mut array.iter().copied(), &named.cells))?;
    }
    for (name, value) in extra {
        write!(out, "{}{}:{value}", std::mem::replace(&mut opening, ","), serde_json::Value::from(*name))?;
    }
    writeln!(out, "{}}}", opening.trim_start_matches(','))?;
    out.flush()
}

fn write_nested<T: Cell + Into<serde_json::Value>>(
    out: &mut dyn Write,
    shape: &[usize],
    items: &mut dyn Iterator<Item = T>,
    cells: &Cells,
) -> io::Result<()> {
    let Some((&length, inner)) = shape.split_first() else {
        let item = items.next().expect("there is an element for each place");
        return match cells.text(item.to_f64()) {
            Some(text) => serde_json::to_writer(out, text),
            None => serde_json::to_writer(out, &item.into()),
        }
        .map_err(io::Error::from);
    };
    out.write_all(b"[")?;
    for index in 0..length {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        write_nested(out, inner, items, cells)?;
    }
    out.write_all(b"]")
}
