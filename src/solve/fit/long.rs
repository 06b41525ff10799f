//! Long curves. Each pass is cut into pieces that run side by side, so that even one curve fills a device, and the
//! pieces' sums are added in `f64`.

use super::curves::{Curves, Piece};
use super::program::{Entry, Solver};
use crate::Result;
use crate::ir::Word;
use crate::solve::driver::{Driver, RUNNING};
use crate::solve::sheet::Sheet;

/// Curves with more points than this are long. It does not depend on the batch's size, so neither do a curve's results.
pub const LEAST_POINTS: usize = 1024;
/// On the CPU, a curve with more points than this is added up in short pieces. A lone one spreads those over the SIMD lanes,
/// and has the same results as in a batch. Both limits are powers of two, since curves that run together share the next one.
pub const LEAST_POINTS_IN_PIECES: usize = 128;
pub const SHORT_PIECE: usize = 32;

/// A piece of a long curve has about the square root of its points, within these limits.
const PIECE: (usize, usize) = (64, 512);

/// As [`Driver::rounds`].
pub fn solve<W: Word>(
    driver: &mut Driver,
    solver: &Solver,
    curves: &Curves,
    rows: &[usize],
    state: Sheet<W>,
    settings: &[(&str, f64)],
) -> Result<Sheet<W>> {
    let (add_up, advance) = (solver.job(Entry::Piece)?, solver.job(Entry::AdvanceLong)?);
    let settings = &[settings, &[("budget", 0.0)]].concat()[..];
    // Steps between passes read a curve's bounds and none of its points.
    let step = |driver: &mut Driver, job, rows: &[usize], sheets: &[&Sheet<W>]| {
        let empty: Vec<Piece> = rows.iter().map(|&curve| Piece { curve, points: 0..0 }).collect();
        curves.feeding_pieces(&empty, |feed| driver.once(job, rows, feed, sheets, settings)).map(|done| done.0)
    };
    let mut running: Vec<usize> = (0..rows.len()).collect();
    let mut solvers = step(driver, solver.job(Entry::BeginLong)?, rows, &[&state])?.pick(&running, "", "solver.");
    let mut outcomes = Sheet::<W>::zeros(advance.outputs(), "value.outcome.", rows.len());

    while !running.is_empty() {
        let rows: Vec<usize> = running.iter().map(|&at| rows[at]).collect();
        let (owners, pieces): (Vec<usize>, Vec<Piece>) =
            rows.iter().enumerate().flat_map(|(at, &curve)| cut(curves, curve).map(move |it| (at, it))).unzip();
        let trials =
            [solvers.pick(&owners, "solver.trial", "trial"), solvers.pick(&owners, "solver.state.near", "near")];
        let numbers: Vec<usize> = pieces.iter().map(|piece| piece.curve).collect();
        let (parts, faults) =
            curves.feeding_pieces(&pieces, |feed| driver.once(add_up, &numbers, feed, &trials.each_ref(), settings))?;

        let mut sums = Sheet::<W>::zeros(add_up.outputs(), "value.", rows.len());
        for (name, width, words) in sums.columns_mut() {
            let mut totals = vec![0.0; words.len()];
            for (owner, part) in owners.iter().zip(parts.column(name).chunks(width)) {
                let is_long = curves.points(rows[*owner]).len() > LEAST_POINTS;
                for (total, &word) in totals[owner * width..].iter_mut().zip(part) {
                    *total += word.into();
                    *total = if is_long { *total } else { W::from_f64(*total).into() };
                }
            }
            words.iter_mut().zip(totals).for_each(|(word, total)| *word = W::from_f64(total));
        }
        let all: Vec<usize> = (0..rows.len()).collect();
        let advanced = step(driver, advance, &rows, &[&solvers, &sums.pick(&all, "", "sums.")])?;
        if faults.is_empty() && advanced.column("outcome.state.status").iter().all(|&it| it.into() == RUNNING) {
            solvers = advanced;
            continue;
        }

        let mut latest = advanced.pick(&all, "outcome.", "");
        for (piece, fault) in faults {
            latest
                .columns_mut()
                .for_each(|(_, width, words)| words[owners[piece] * width..][..width].fill(W::from_f64(f64::NAN)));
            latest.column_mut("state.status")[owners[piece]] = W::from_f64(f64::from(fault as u8));
        }
        outcomes.put(&running, &latest);
        let going: Vec<usize> =
            all.into_iter().filter(|&at| latest.column("state.status")[at].into() == RUNNING).collect();
        solvers = advanced.pick(&going, "solver.", "solver.");
        running = going.into_iter().map(|at| running[at]).collect();
    }
    Ok(outcomes)
}

pub fn cut(curves: &Curves, curve: usize) -> impl Iterator<Item = Piece> {
    let len = curves.points(curve).len();
    let each = if len > LEAST_POINTS { len.isqrt().clamp(PIECE.0, PIECE.1) } else { SHORT_PIECE };
    (0..len).step_by(each).map(move |first| Piece { curve, points: first..len.min(first + each) })
}
