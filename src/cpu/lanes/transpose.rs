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

/// Transposes the words in some bytes into others. The processor must have any features that it needs.
pub type Transposer = unsafe fn(&[u8], &mut [u8], Layout);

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
    macro_rules! of_widths {
        ($($width:literal)*) => {
            match ((columns, from_stride), (rows, to_stride)) {
                ((1, 1), _) | (_, (1, 1)) => return to[..rows * columns].copy_from_slice(&from[..rows * columns]),
                $((($width, $width), _) if rows >= columns => return unzip::<W, $width>(from, to, layout),
                (_, ($width, $width)) if columns >= rows => return zip::<W, $width>(from, to, layout),)*
                _ => {}
            }
        };
    }
    of_widths!(2 3 4 5 6 7);
    if rows < columns {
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

/// From packed rows of a constant width, which lets the compiler use shuffles.
#[inline(always)]
fn unzip<W: Word, const WIDTH: usize>(from: &[W], to: &mut [W], layout: Layout) {
    let rows = &from.as_chunks::<WIDTH>().0[..layout.rows];
    assert!((WIDTH - 1) * layout.to_stride + rows.len() <= to.len());
    for (at, row) in rows.iter().enumerate() {
        for (column, &word) in row.iter().enumerate() {
            // SAFETY: the last of these indices was checked.
            unsafe { *to.get_unchecked_mut(column * layout.to_stride + at) = word };
        }
    }
}

/// To packed rows of a constant width.
#[inline(always)]
fn zip<W: Word, const WIDTH: usize>(from: &[W], to: &mut [W], layout: Layout) {
    let rows = &mut to.as_chunks_mut::<WIDTH>().0[..layout.columns];
    assert!((WIDTH - 1) * layout.from_stride + rows.len() <= from.len());
    for (at, row) in rows.iter_mut().enumerate() {
        for (column, word) in row.iter_mut().enumerate() {
            // SAFETY: the last of these indices was checked.
            *word = unsafe { *from.get_unchecked(column * layout.from_stride + at) };
        }
    }
}
