//! How many rows go in a chunk: enough to keep a device busy, and too few to wake its watchdog.

use std::time::Instant;

use super::{Gpu, transfer};
use crate::ir::SUM_GROUP;

/// How long a chunk should take.
const CHUNK_SECONDS: f64 = 0.1;

/// How long it may take for the sake of filling the device. Windows resets a GPU after 2 s.
const LONGEST_SECONDS: f64 = 0.5;

/// How much larger than the last a chunk may be. Later rows can cost more than the ones that were timed.
const GROWTH: f64 = 16.0;

/// Sizes that depend on the kind of device.
pub struct Tuning {
    /// The bytes of inputs and outputs in a chunk. The host holds twice that in staging buffers.
    pub chunk_bytes: u64,
    /// The same when measuring, which must not fit a cache.
    pub resident_bytes: u64,
    pub scratch_bytes: u64,
    /// The rows that keep the device busy, so that fewer would take no less time.
    least_rows: usize,
    /// The most rows in a chunk with loops, which may all take far longer than the rows before them.
    pub looping_rows: usize,
}

impl Tuning {
    pub fn of(gpu: &Gpu) -> Self {
        let (mebibytes, least_rows, looping_rows) = match (gpu.info().software, gpu.discrete) {
            (true, _) => ([16, 96, 128], SUM_GROUP, usize::MAX),
            (_, false) => ([32, 192, 256], 4 << 10, 256 << 10),
            (_, true) => ([64, 192, 256], 16 << 10, 1 << 20),
        };
        let [chunk_bytes, resident_bytes, scratch_bytes] =
            mebibytes.map(|size: u64| transfer::binding_bytes(gpu).min(size << 20));
        Self { chunk_bytes, resident_bytes, scratch_bytes, least_rows, looping_rows }
    }
}

/// Chooses each chunk's rows from how long the last one took.
pub struct Pace {
    pub rows: usize,
    least: usize,
    most: usize,
    last_finish: Instant,
}

impl Pace {
    /// `operations` bounds the work of a row, if anything does, and at most `wave` rows run side by side.
    pub fn new(tuning: &Tuning, operations: Option<usize>, wave: u32, most: usize) -> Self {
        /// What each of the least rows can do in the time of a chunk.
        const OPERATIONS: usize = 1 << 20;
        let least = tuning.least_rows.min(wave as usize);
        let times = operations.map_or(1, |operations| (OPERATIONS / operations.max(1)).clamp(1, 256));
        Self { rows: whole(least * times, most), least, most, last_finish: Instant::now() }
    }

    pub fn observe(&mut self, rows: usize, started: Instant) {
        let now = Instant::now();
        self.took(rows, (now - started.max(self.last_finish)).as_secs_f64());
        self.last_finish = now;
    }

    fn took(&mut self, rows: usize, seconds: f64) {
        let rows_in = |time: f64| (rows as f64 * (time / seconds).min(GROWTH)) as usize;
        self.rows = whole(rows_in(CHUNK_SECONDS).max(rows_in(LONGEST_SECONDS).min(self.least)), self.most);
    }
}

/// Whole groups, so that a sum does not depend on timing.
fn whole(rows: usize, most: usize) -> usize {
    ((rows / SUM_GROUP).max(1) * SUM_GROUP).min(most)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CARD: Tuning =
        Tuning { chunk_bytes: 0, resident_bytes: 0, scratch_bytes: 0, least_rows: 16 << 10, looping_rows: 0 };

    /// The rows and seconds of the tenth chunk, on a device that does so many rows at once in so many seconds.
    fn settled(at_once: usize, seconds: f64) -> (usize, f64) {
        let (mut pace, time) =
            (Pace::new(&CARD, None, u32::MAX, 1 << 22), |rows: usize| rows.div_ceil(at_once) as f64 * seconds);
        (0..10).for_each(|_| pace.took(pace.rows, time(pace.rows)));
        (pace.rows, time(pace.rows))
    }

    #[test]
    fn chunks_fill_a_device_unless_that_takes_too_long() {
        assert_eq!(settled(100_000, 1e-5).0, 1 << 22);
        assert!((0.09..0.11).contains(&settled(2000, 1e-3).1));
        assert_eq!(settled(100_000, 0.3).0, CARD.least_rows);
        assert!(settled(1024, 0.1).1 <= LONGEST_SECONDS);
    }

    #[test]
    fn the_first_chunk_is_small_where_rows_may_be_slow() {
        let first = |operations, wave| Pace::new(&CARD, operations, wave, 1 << 22).rows;
        assert_eq!(first(Some(100), u32::MAX), 1 << 22);
        assert_eq!(first(Some(1_000_000), u32::MAX), CARD.least_rows);
        assert_eq!(first(None, 640), 512);
    }
}
