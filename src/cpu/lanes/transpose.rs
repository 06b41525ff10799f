//! Turning the batch's rows, one for each evaluation, into the block's, one for each element, and back.

use crate::ir::Word;

/// A matrix to transpose: its size, and the words between the starts of its rows before and after.
#[derive(Clone, Copy)]
pub struct Layout {
    pub rows: usize,
    pub columns: usize,
    pub from_stride: usize,
    pub to_stride: usize,
}

/// A square part of a matrix, and where it goes.
pub struct Tile<W> {
    from: *const W,
    to: *mut W,
    layout: Layout,
}

impl<W> Tile<W> {
    #[inline(always)]
    pub fn from(&self, row: usize, column: usize) -> *const W {
        self.from.wrapping_add(row.wrapping_mul(self.layout.from_stride)).wrapping_add(column)
    }

    #[inline(always)]
    pub fn to(&self, row: usize) -> *mut W {
        self.to.wrapping_add(row.wrapping_mul(self.layout.to_stride))
    }
}

/// Transposes the words in `from` into `to`. `transpose` is given tiles of `SIDE` by `SIDE` that lie within both.
#[inline(always)]
pub fn by_tiles<W: Word, const SIDE: usize>(from: &[u8], to: &mut [u8], layout: Layout, transpose: impl Fn(Tile<W>)) {
    let (from, to): (&[W], &mut [W]) = (bytemuck::cast_slice(from), bytemuck::cast_slice_mut(to));
    let Layout { rows, columns, from_stride, to_stride } = layout;
    if rows < SIDE || columns < SIDE {
        return thin(from, to, layout);
    }
    assert!((rows - 1) * from_stride + columns <= from.len() && (columns - 1) * to_stride + rows <= to.len());
    // The last tile of a side overlaps the one before it, so no edge is left over.
    let starts = |len: usize| (0..len.div_ceil(SIDE)).map(move |tile| (tile * SIDE).min(len - SIDE));
    let (from, to) = (from.as_ptr(), to.as_mut_ptr());
    for row in starts(rows) {
        for column in starts(columns) {
            let (from, to) = (from.wrapping_add(row * from_stride + column), to.wrapping_add(column * to_stride + row));
            transpose(Tile { from, to, layout });
        }
    }
}

pub fn portable<W: Word>(from: &[u8], to: &mut [u8], layout: Layout) {
    by_tiles::<W, 4>(from, to, layout, |tile| {
        // SAFETY: a tile has 4 rows of 4 words on both sides.
        let rows: [[W; 4]; 4] = std::array::from_fn(|row| unsafe { *tile.from(row, 0).cast() });
        for column in 0..4 {
            // SAFETY: as above.
            unsafe { *tile.to(column).cast() = rows.map(|row| row[column]) };
        }
    });
}

/// Transposes a matrix that is thinner than a tile, along its long side.
#[inline(always)]
fn thin<W: Word>(from: &[W], to: &mut [W], layout: Layout) {
    let Layout { rows, columns, from_stride, to_stride } = layout;
    if (columns == 1 && from_stride == 1) || (rows == 1 && to_stride == 1) {
        to[..rows * columns].copy_from_slice(&from[..rows * columns]);
    } else if rows < columns {
        for row in 0..rows {
            let from = &from[row * from_stride..][..columns];
            from.iter().enumerate().for_each(|(column, &word)| to[column * to_stride + row] = word);
        }
    } else {
        for column in 0..columns {
            let to = &mut to[column * to_stride..][..rows];
            to.iter_mut().enumerate().for_each(|(row, word)| *word = from[row * from_stride + column]);
        }
    }
}
