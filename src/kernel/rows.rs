//! The sources that back ends read rows from.

use std::ops::Range;

use ndarray::IxDyn;

use crate::array::typed;
use crate::ir::{Narrow, Scalar, Source, Ty, Word};
use crate::{Array, Element, Precision};

/// An array broadcast to a shape, and read in row-major order as words.
pub struct Strided<'a> {
    array: Array<'a>,
    /// The length and stride of each axis, with neighbours merged where they can be. There is at least one.
    axes: Vec<(usize, isize)>,
    ty: Ty,
    width: usize,
}

impl<'a> Strided<'a> {
    /// A row is the axes of `shape` after the first `batch_axes`. `None` if the array does not broadcast to the shape.
    pub fn new(array: Array<'a>, shape: &[usize], batch_axes: usize, ty: Ty) -> Option<Self> {
        let strides = typed!(&array, array => array.broadcast(IxDyn(shape))?.strides().to_vec());
        let mut axes: Vec<(usize, isize)> = Vec::new();
        for (&len, stride) in shape.iter().zip(strides).filter(|(len, _)| **len != 1) {
            match axes.last_mut() {
                Some(outer) if outer.1 == stride * len as isize => *outer = (outer.0 * len, stride),
                _ => axes.push((len, stride)),
            }
        }
        if axes.is_empty() {
            axes.push((1, 1));
        }
        Some(Self { array, axes, ty, width: shape[batch_axes..].iter().product() })
    }

    fn len(&self) -> usize {
        self.axes.iter().map(|axis| axis.0).product()
    }

    /// The elements, if they are narrow and lie in order.
    fn bytes(&self) -> Option<(Narrow, &[u8])> {
        match (&self.array, self.ty, &self.axes[..]) {
            (Array::U8(array), Ty::Float, [(_, 1)]) => Some((Narrow::U8, array.as_slice()?)),
            (Array::U16(array), Ty::Float, [(_, 1)]) => Some((Narrow::U16, bytemuck::cast_slice(array.as_slice()?))),
            (Array::F32(array), Ty::Float, [(_, 1)]) => Some((Narrow::F32, bytemuck::cast_slice(array.as_slice()?))),
            _ => None,
        }
    }

    /// Writes the elements from position `start` on.
    pub fn read<W: Word>(&self, start: usize, out: &mut [W]) {
        assert!(start + out.len() <= self.len(), "rows are read within the batch");
        match self.ty {
            Ty::Float => typed!(&self.array, array => self.convert(array.as_ptr(), start, out, W::from_f64)),
            ty => {
                typed!(&self.array, array => self.convert(array.as_ptr(), start, out, |x| W::encode(Scalar::of(ty, x))))
            }
        }
    }

    fn convert<T: Element, W>(&self, first: *const T, mut start: usize, mut out: &mut [W], word: impl Fn(f64) -> W) {
        let (len, stride) = self.axes[self.axes.len() - 1];
        while !out.is_empty() {
            let (mut rest, mut offset) = (start, 0);
            for &(len, stride) in self.axes.iter().rev() {
                (rest, offset) = (rest / len, offset + (rest % len) as isize * stride);
            }
            let (run, later) = out.split_at_mut(out.len().min(len - start % len));
            // SAFETY: `axes` describes a view of `array`, and `read` checked that these positions are inside it.
            unsafe {
                let from = first.offset(offset);
                if stride == 1 {
                    run.iter_mut()
                        .zip(std::slice::from_raw_parts(from, len.min(len - start % len)))
                        .for_each(|(to, from)| *to = word(from.to_f64()));
                } else {
                    run.iter_mut()
                        .enumerate()
                        .for_each(|(at, to)| *to = word((*from.offset(at as isize * stride)).to_f64()));
                }
            }
            (start, out) = (start + run.len(), later);
        }
    }
}

impl<W: Word> Source<W> for Strided<'_> {
    fn width(&self) -> usize {
        self.width
    }

    fn fill(&self, rows: Range<usize>, out: &mut [W]) {
        match self.borrow(rows.clone()) {
            Some(words) => out.copy_from_slice(words),
            None => self.read(rows.start * self.width, out),
        }
    }

    fn borrow(&self, rows: Range<usize>) -> Option<&[W]> {
        let all: &[W] = match (&self.array, W::PRECISION, &self.axes[..]) {
            _ if self.ty != Ty::Float => return None,
            (Array::F32(array), Precision::F32, [(_, 1)]) => bytemuck::cast_slice(array.as_slice()?),
            (Array::F64(array), Precision::F64, [(_, 1)]) => bytemuck::cast_slice(array.as_slice()?),
            _ => return None,
        };
        all.get(rows.start * self.width..rows.end * self.width)
    }

    fn narrow(&self) -> Option<Narrow> {
        self.bytes().map(|it| it.0).filter(|kind| kind.bytes() < size_of::<W>())
    }

    fn stored(&self, rows: Range<usize>, show: &mut dyn FnMut(&[u8])) {
        let (kind, bytes) = self.bytes().expect("the source is narrow");
        show(&bytes[rows.start * self.width * kind.bytes()..rows.end * self.width * kind.bytes()]);
    }
}

/// Rows of words that lie one after another.
#[derive(Clone)]
pub struct Dense<S> {
    pub words: S,
    pub width: usize,
}

impl<W: Word, S: AsRef<[W]> + Sync> Source<W> for Dense<S> {
    fn width(&self) -> usize {
        self.width
    }

    fn fill(&self, rows: Range<usize>, out: &mut [W]) {
        out.copy_from_slice(&self.words.as_ref()[rows.start * self.width..rows.end * self.width]);
    }

    fn borrow(&self, rows: Range<usize>) -> Option<&[W]> {
        self.words.as_ref().get(rows.start * self.width..rows.end * self.width)
    }
}

/// Some of another source's rows.
pub struct Picked<'a, W> {
    pub from: &'a dyn Source<W>,
    pub rows: &'a [usize],
}

impl<W: Word> Source<W> for Picked<'_, W> {
    fn width(&self) -> usize {
        self.from.width()
    }

    fn fill(&self, rows: Range<usize>, mut out: &mut [W]) {
        for run in self.rows[rows].chunk_by(|a, b| a + 1 == *b) {
            let (now, later) = out.split_at_mut(run.len() * self.width());
            self.from.fill(run[0]..run[0] + run.len(), now);
            out = later;
        }
    }

    fn borrow(&self, rows: Range<usize>) -> Option<&[W]> {
        let picked = &self.rows[rows];
        let first = *picked.first()?;
        picked.iter().copied().eq(first..first + picked.len()).then(|| self.from.borrow(first..first + picked.len()))?
    }

    fn narrow(&self) -> Option<Narrow> {
        self.from.narrow()
    }

    fn stored(&self, rows: Range<usize>, show: &mut dyn FnMut(&[u8])) {
        self.rows[rows].chunk_by(|a, b| a + 1 == *b).for_each(|run| self.from.stored(run[0]..run[0] + run.len(), show));
    }
}

/// The inputs of a run: a source for each port, and whether it has one row that every evaluation shares.
pub struct Feed<'a, W> {
    pub sources: Vec<&'a dyn Source<W>>,
    pub shared: Vec<bool>,
}

impl<'a, W: Word> Feed<'a, W> {
    pub fn new(inputs: impl IntoIterator<Item = (&'a dyn Source<W>, bool)>) -> Self {
        let (sources, shared) = inputs.into_iter().unzip();
        Self { sources, shared }
    }

    /// Calls `run` with the feed of some of the evaluations.
    pub fn picking<T>(&self, rows: &[usize], run: impl FnOnce(&Feed<W>) -> T) -> T {
        let picked: Vec<Picked<W>> = self.sources.iter().map(|&from| Picked { from, rows }).collect();
        run(&Feed::new(
            picked.iter().zip(&self.shared).map(|(it, &shared)| (if shared { it.from } else { it as _ }, shared)),
        ))
    }

    /// One evaluation's row of each input.
    pub fn row(&self, row: usize) -> Vec<Vec<W>> {
        let read = |(source, &shared): (&&dyn Source<W>, &bool)| {
            let (mut words, row) = (vec![W::default(); source.width()], if shared { 0 } else { row });
            source.fill(row..row + 1, &mut words);
            words
        };
        self.sources.iter().zip(&self.shared).map(read).collect()
    }
}
