//! The data less the fitted model, in `f64` on the CPU.

use super::curves::{Column, Piece};
use super::program::{Role, Weighting};
use super::stages::Stages;
use crate::ir::{Precision, Sink, Source, Word};
use crate::kernel::placement::Placement;
use crate::kernel::rows::{Dense, Feed};
use crate::{Of, Result};

/// Writes an input for each point of a piece, given the fitted vector.
type Rows<'a, W> = &'a dyn Fn(&Piece, &[W], &mut [f64]);

/// The residuals at the points of each piece in turn, given the fitted vector of its curve.
pub fn of<W: Word>(stages: &Stages, pieces: &[(Piece, &[W])]) -> Result<Vec<f64>> {
    let (curves, design) = (stages.curves, &stages.curves.design);
    let model = stages.kernel.compiled(Of::Eval, &stages.options.clone().precision(Precision::F64))?;
    // Each point is an evaluation of the model, so what a curve has one of is repeated for each.
    let per_point = |width: usize, row: Rows<W>| {
        let mut words = Vec::new();
        for (piece, vector) in pieces {
            let start = words.len();
            words.resize(start + piece.points.len() * width, 0.0);
            row(piece, vector, &mut words[start..]);
        }
        (Dense { words, width }, false)
    };
    let of_column = |column: &Column| {
        let width = Source::<f64>::width(&column.rows);
        match column.per_point {
            Some(words) => per_point(words, &|piece, _, out| curves.read(column, piece, out)),
            None if column.shared => {
                (Dense { words: Feed::new([(&column.rows as _, true)]).row(0).concat(), width }, true)
            }
            None => per_point(width, &|piece, _, out| {
                out.chunks_mut(width).for_each(|it| column.rows.read(piece.curve * width, it))
            }),
        }
    };

    let mut columns = curves.columns.iter().skip(1 + usize::from(design.weighting != Weighting::None));
    let inputs = model.job.program.inputs.iter().zip(&design.roles).filter_map(|(port, role)| {
        if *role != Role::Unknown {
            return columns.next().map(of_column);
        }
        let (offset, _) = design.unknowns.ports().find(|it| it.1.name == port.name)?;
        let repeat = |_: &Piece, vector: &[W], out: &mut [f64]| {
            out.iter_mut().zip(vector[offset..][..port.width()].iter().cycle()).for_each(|(to, &it)| *to = it.into());
        };
        Some(per_point(port.width(), &repeat))
    });
    let inputs: Vec<_> = inputs.collect();
    let data = of_column(&curves.columns[0]).0.words;
    let (feed, mut predicted) = (Feed::new(inputs.iter().map(|it| (&it.0 as _, it.1))), vec![0.0; data.len()]);
    let progress = stages.options.progress.quiet();
    model.job.run(
        &mut Placement::cpu(),
        &feed,
        Sink::Rows(vec![&mut predicted]),
        &mut vec![0; data.len()],
        &progress,
    )?;
    Ok(data.into_iter().zip(predicted).map(|(y, model)| y - model).collect())
}
