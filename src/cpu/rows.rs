//! Dealing a batch's rows out to threads, and summing them, for both interpreters.

use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;
use smallvec::SmallVec;

use super::crew;
use crate::ir::{Batch, Cancelled, Port, Progress, SUM_GROUP, Sink, Ty, Word};

/// Consecutive evaluations, and where their results go.
pub struct Rows<'a, W> {
    pub range: Range<usize>,
    /// The rows of each output port.
    pub outputs: SmallVec<&'a mut [W], 8>,
    pub status: &'a mut [u32],
}

impl<'a, W> Rows<'a, W> {
    /// Takes up to `count` rows off the front, unless none is left.
    pub fn take(&mut self, count: usize, ports: &[Port]) -> Option<Rows<'a, W>> {
        let (first, count) = (self.range.start, count.min(self.range.len()));
        if count == 0 {
            return None;
        }
        self.range.start += count;
        let outputs = self.outputs.iter_mut().zip(ports).map(|(rest, port)| rest.split_off_mut(..count * port.width()));
        let outputs = outputs.map(|rows| rows.expect("an output has a row for each evaluation")).collect();
        Some(Rows { range: first..first + count, outputs, status: self.status.split_off_mut(..count)? })
    }
}

/// How a batch is divided.
#[derive(Clone, Copy)]
pub struct Share {
    /// The most threads that work on it, the caller's included.
    pub threads: usize,
    /// A thread takes a multiple of this many rows at a time.
    pub piece: usize,
    /// The most that it takes, which is such a multiple.
    pub longest: usize,
}

/// Runs a batch. Each thread makes one `worker`, and gives it pieces until none is left.
pub fn deal<W: Word, Worker: FnMut(Rows<W>) -> Result<(), Cancelled>>(
    ports: &[Port],
    batch: Batch<W>,
    share: Share,
    worker: impl Fn() -> Worker + Sync,
) -> Result<(), Cancelled> {
    let Batch { outputs, status, progress, .. } = batch;
    let run = |rows: Rows<W>| spread(ports, rows, share, progress, &worker);
    match outputs {
        Sink::Rows(outputs) => run(Rows { range: 0..status.len(), outputs: outputs.into(), status }),
        Sink::Sum(totals) => sum(ports, totals, status, share, run),
    }
}

/// Threads pull pieces from one queue, which balances rows of unequal cost. Pieces start long, which keeps threads off
/// each other's pages, and grow shorter, so that all end together.
fn spread<W: Word, Worker: FnMut(Rows<W>) -> Result<(), Cancelled>>(
    ports: &[Port],
    rows: Rows<W>,
    share: Share,
    progress: &Progress,
    worker: &(impl Fn() -> Worker + Sync),
) -> Result<(), Cancelled> {
    let threads = share.threads.min(rows.range.len().div_ceil(share.piece));
    let queue = Mutex::new(rows);
    let next = || {
        let mut left = queue.lock().expect("taking rows does not panic");
        let part = (left.range.len() / (3 * threads).max(1)).next_multiple_of(share.piece);
        left.take(part.clamp(share.piece, share.longest), ports)
    };
    crew::together(threads.saturating_sub(1), &|| {
        let mut made = None;
        while let (Ok(()), Some(piece)) = (progress.check(), next()) {
            let count = piece.range.len();
            if made.get_or_insert_with(worker)(piece).is_ok() {
                progress.advance(count);
            }
        }
    });
    progress.check()
}

/// Runs the batch a wave at a time into scratch rows, and adds those up. How rows are computed is thus free of the
/// order of the sum: each group is added row by row, and the groups one after another.
fn sum<W: Word>(
    ports: &[Port],
    mut totals: Vec<&mut [f64]>,
    status: &mut [u32],
    share: Share,
    run: impl Fn(Rows<W>) -> Result<(), Cancelled>,
) -> Result<(), Cancelled> {
    // A wave fits the last-level cache if it can, and grows within a limit until every thread has a few pieces.
    const CACHED: usize = 4 << 20;
    const LIMIT: usize = 64 << 20;
    let count = status.len();
    let row_bytes = ports.iter().map(Port::width).sum::<usize>().max(1) * size_of::<W>();
    let wanted = (CACHED / row_bytes).max((8 * share.threads * share.piece).min(LIMIT / row_bytes));
    // With a power of two, a wave is either whole groups or part of one.
    let wave = 1 << wanted.max(1).ilog2();
    let mut scratch: Vec<Vec<W>> =
        ports.iter().map(|port| vec![W::default(); wave.min(count) * port.width()]).collect();
    let mut groups = vec![Vec::new(); ports.len()];
    for (first, status) in (0..).step_by(wave).zip(status.chunks_mut(wave)) {
        let end = first + status.len();
        run(Rows { range: first..end, outputs: scratch.iter_mut().map(Vec::as_mut_slice).collect(), status })?;
        for (((port, rows), sums), total) in ports.iter().zip(&scratch).zip(&mut groups).zip(&mut totals) {
            let width = port.width().max(1);
            sums.resize(status.len().div_ceil(SUM_GROUP) * width, 0.0);
            let parts = (sums.par_chunks_mut(width), rows.par_chunks(SUM_GROUP * width), status.par_chunks(SUM_GROUP));
            let worth_a_thread = ((1 << 16) / (SUM_GROUP * width)).max(1);
            let parts = parts.into_par_iter().with_min_len(worth_a_thread);
            parts.for_each(|(sum, rows, status)| add_rows(port.ty, sum, rows, status));
            if end % SUM_GROUP == 0 || end == count {
                sums.chunks(width).for_each(|sum| total.iter_mut().zip(sum).for_each(|(total, sum)| *total += sum));
                sums.clear();
            }
        }
    }
    Ok(())
}

fn add_rows<W: Word>(ty: Ty, sum: &mut [f64], rows: &[W], status: &[u32]) {
    for (row, _) in rows.chunks(sum.len()).zip(status).filter(|&(_, &status)| status == 0) {
        let pairs = sum.iter_mut().zip(row);
        match ty {
            Ty::Float => pairs.for_each(|(sum, &word)| *sum += word.into()),
            _ => pairs.for_each(|(sum, word)| *sum += word.decode(ty).to_f64()),
        }
    }
}
