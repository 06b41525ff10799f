//! Named arrays, and how they are streamed to .npz with no second copy in memory.

use core::fmt::NumBuffer;
use std::io::{self, Seek, Write};

use ndarray::{ArrayViewD, Dimension};
use ndarray_npy::npy::header::{Header, Layout};
use zip::write::SimpleFileOptions;

use crate::array::typed;
use crate::{Array, Element, Progress};

/// Elements written between two looks at the progress.
pub(super) const BLOCK: usize = 1 << 14;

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
pub(super) trait Cell: bytemuck::NoUninit + Element {
    const CODE: &str;
    /// With the fewest digits that read back as this type.
    fn print(self, out: &mut Vec<u8>);
}

impl Cell for bool {
    const CODE: &str = "b1";
    fn print(self, out: &mut Vec<u8>) {
        out.extend_from_slice(if self { b"true" } else { b"false" });
    }
}

macro_rules! cells {
    ($buffer:ty, $format:expr; $($ty:ident $code:literal)*) => {
        $(impl Cell for $ty {
            const CODE: &str = $code;
            fn print(self, out: &mut Vec<u8>) {
                out.extend_from_slice($format(self, &mut <$buffer>::new()).as_bytes());
            }
        })*
    };
}
cells!(NumBuffer<Self>, Self::format_into; u8 "u1" i8 "i1" u16 "u2" i16 "i2" u32 "u4" i32 "i4" u64 "u8" i64 "i8");
cells!(zmij::Buffer, shortest; f32 "f4" f64 "f8");

fn shortest(number: impl zmij::Float, buffer: &mut zmij::Buffer) -> &str {
    buffer.format(number)
}

pub(super) fn advance(progress: &Progress, count: usize) -> io::Result<()> {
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
