//! Where searches start: at given values, or at points of an Owen-scrambled Sobol sequence.

use super::{Interval, Minimize};
use crate::ir::{Port, Source};
use crate::kernel::bind::broadcast;
use crate::kernel::error::{Result, refuse};
use crate::kernel::rows::Strided;
use crate::solve::unknowns::{rows_for, spread};

const DEFAULT_STARTS: usize = 256;
/// The points and the groups of four dimensions in one sequence. Past them comes a sequence that is scrambled anew.
const POINTS: usize = 1 << 16;
const GROUPS: usize = sobol_burley::NUM_DIMENSION_SETS_4D as usize;

impl<'a> Minimize<'a> {
    /// The range that an unknown's starts are drawn from.
    pub(super) fn range(&self, name: &str) -> Option<&Interval<'a>> {
        let bare = self.starts.is_some() && self.inputs.iter().all(|it| it.0 != name);
        self.sample.iter().chain(self.bounds.iter().filter(|_| bare)).find(|it| it.name == name)
    }
}

/// The start of one unknown.
struct Origin<'a> {
    offset: usize,
    /// Its values, or the lower end of its range.
    values: (Strided<'a>, bool),
    upper: Option<(Strided<'a>, bool)>,
}

pub struct Starts<'a> {
    origins: Vec<Origin<'a>>,
    width: usize,
    seed: u64,
    /// How many are drawn for each problem.
    pub draws: Option<usize>,
}

impl<'a> Starts<'a> {
    /// `unknowns` has each one's offset in the vector, port, and values if it has no range.
    pub fn new(
        unknowns: impl Iterator<Item = (usize, &'a Port, &'a crate::Array<'a>)>,
        minimize: &'a Minimize,
        batch: &[usize],
    ) -> Result<Self> {
        let (mut origins, mut width) = (Vec::new(), 0);
        for (offset, port, values) in unknowns {
            let range = minimize.range(&port.name);
            range.map(check).transpose()?;
            let upper = range.map(|it| rows_for(port, &it.upper, batch));
            origins.push(Origin { offset, values: rows_for(port, values, batch), upper });
            width += port.width();
        }
        let draws = match (origins.iter().any(|it| it.upper.is_some()), minimize.starts) {
            (false, Some(count)) => refuse!("there are {count} starts to draw, and no unknown has a range to sample"),
            (drawn, count) => drawn.then(|| count.unwrap_or(DEFAULT_STARTS)),
        };
        Ok(Self { origins, width, seed: minimize.seed, draws })
    }

    /// The vectors of some searches, end to end.
    pub fn read(&self, rows: &[usize]) -> Vec<f64> {
        let draws = self.draws.unwrap_or(1);
        let problems: Vec<usize> = rows.iter().map(|row| row / draws).collect();
        let (mut starts, mut uppers) = (vec![0.0; rows.len() * self.width], vec![0.0; rows.len() * self.width]);
        let mut drawn = Vec::new();
        for Origin { offset, values, upper } in &self.origins {
            spread(values, &problems, &mut starts, self.width, *offset);
            if let Some(upper) = upper {
                spread(upper, &problems, &mut uppers, self.width, *offset);
                drawn.extend(*offset..offset + Source::<f64>::width(&upper.0));
            }
        }
        for ((row, start), upper) in rows.iter().zip(starts.chunks_mut(self.width)).zip(uppers.chunks(self.width)) {
            for (group, elements) in drawn.chunks(4).enumerate() {
                for (&at, part) in elements.iter().zip(self.point(row % draws, group)) {
                    start[at] = start[at] * (1.0 - f64::from(part)) + upper[at] * f64::from(part);
                }
            }
        }
        starts
    }

    /// Four coordinates of a point in the unit cube.
    fn point(&self, index: usize, group: usize) -> [f32; 4] {
        let sequence = ((index / POINTS) << 8 | (group / GROUPS)) as u64;
        let seed = (self.seed ^ sequence << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        sobol_burley::sample_4d((index % POINTS) as u32, (group % GROUPS) as u32, seed as u32)
    }
}

fn check(Interval { name, lower, upper }: &Interval) -> Result<()> {
    let (lower, upper) = (lower.to_f64(), upper.to_f64());
    let shape = broadcast(lower.shape(), upper.shape()).unwrap_or_default();
    let pairs =
        || lower.broadcast(&shape[..]).into_iter().flatten().zip(upper.broadcast(&shape[..]).into_iter().flatten());
    // Some elements may be held at one value, but not all.
    let point = pairs().next().filter(|_| pairs().all(|(low, high)| low == high));
    if let Some((low, high)) = pairs().find(|(low, high)| !low.is_finite() || !high.is_finite()) {
        refuse!("`{name}` cannot be sampled from {low} to {high}: give a range with two finite ends");
    } else if let Some((low, high)) = pairs().find(|(low, high)| low > high).or(point) {
        refuse!("the range to sample `{name}` from, {low} to {high}, is empty: its lower end must be below its upper");
    }
    Ok(())
}
