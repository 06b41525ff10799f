//! Taking a batch a slab at a time, on several threads, and gathering each slab's results.
//!
//! A thread does all of a slab: it prepares the state, runs the rounds and writes the results. So none of that is serial,
//! and one slab crosses the bus while the host works on others.

use std::ops::Range;
use std::sync::Mutex;

use super::driver::{Appetite, Driver};
use super::sheet::Sheet;
use crate::Result;
use crate::ir::Word;
use crate::kernel::placement::together;

/// Why a lock that slabs share is never poisoned.
pub const SOUND: &str = "nothing panics under this lock";

/// Takes a sheet's rows, and the place of each in a slab.
type Writer<'a, W> = Box<dyn FnMut(&[usize], &Sheet<W>) + Send + 'a>;

/// A batch, and the arrays that its results go to.
pub struct Slabs<'a, W> {
    count: usize,
    /// The problems in a slab.
    size: usize,
    /// How many are solved at once.
    pub threads: usize,
    /// For each array, the writer of each slab's part in turn.
    arrays: Vec<Box<dyn Iterator<Item = Writer<'a, W>> + Send + 'a>>,
}

/// A run of problems, and their part of each array.
pub struct Slab<'a, W> {
    pub rows: Range<usize>,
    writers: Vec<Writer<'a, W>>,
}

impl<'a, W: Word> Slabs<'a, W> {
    /// `count` problems, each with a state of so many words.
    pub fn new(appetite: Appetite, count: usize, words: usize) -> Self {
        let at_once = (appetite.words / words).max(1);
        let threads = (at_once / appetite.rows).clamp(1, appetite.threads);
        let size = at_once / threads;
        let slabs = count.div_ceil(size).max(1);
        Self { count, size: count.div_ceil(slabs).max(1), threads: threads.min(slabs), arrays: Vec::new() }
    }

    /// Each problem's row of `items` will be the words from `offset` on in its row of a sheet's `column`.
    pub fn gather<T: Send>(
        &mut self,
        items: &'a mut [T],
        (column, offset): (&'static str, usize),
        convert: impl Fn(W) -> T + Copy + Send + 'a,
    ) {
        let Some(width @ 1..) = items.len().checked_div(self.count) else { return };
        let writer = move |part: &'a mut [T]| -> Writer<'a, W> {
            Box::new(move |places, sheet| {
                let words = sheet.column(column);
                for (place, row) in places.iter().zip(words.chunks_exact(words.len() / places.len())) {
                    part[place * width..][..width]
                        .iter_mut()
                        .zip(&row[offset..])
                        .for_each(|(to, &it)| *to = convert(it));
                }
            })
        };
        self.arrays.push(Box::new(items.chunks_mut(self.size * width).map(writer)));
    }

    /// Calls `solve` for each slab, until one fails.
    pub fn run(self, driver: &mut Driver, solve: impl Fn(&mut Driver, Slab<W>) -> Result<()> + Sync) -> Result<()> {
        let Self { count, size, threads, mut arrays } = self;
        let slabs = (0..count).step_by(size).map(|first| Slab {
            rows: first..count.min(first + size),
            writers: arrays.iter_mut().filter_map(Iterator::next).collect(),
        });
        let shared = Mutex::new((slabs, driver, Ok(())));
        let lock = || shared.lock().expect(SOUND);
        let next = || {
            let (slabs, driver, outcome) = &mut *lock();
            Some((driver.fork(), slabs.next().filter(|_| outcome.is_ok())?))
        };
        together(threads - 1, &|| {
            while let Some((mut own, slab)) = next() {
                let solved = solve(&mut own, slab);
                let (_, driver, outcome) = &mut *lock();
                driver.join(own);
                if outcome.is_ok() {
                    *outcome = solved;
                }
            }
        });
        std::mem::replace(&mut lock().2, Ok(()))
    }
}

impl<W> Slab<'_, W> {
    /// Writes the results of some of its problems, of which there is at least one.
    pub fn record(&mut self, rows: &[usize], outcomes: &Sheet<W>) {
        let places: Vec<usize> = rows.iter().map(|row| row - self.rows.start).collect();
        self.writers.iter_mut().for_each(|write| write(&places, outcomes));
    }
}
