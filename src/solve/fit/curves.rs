//! The data of a fit: its inputs broadcast against the curves, and read a curve or a piece of one at a time.

use std::ops::Range;

use super::program::{Design, Role, Weighting};
use super::{Fit, Loss};
use crate::array::typed;
use crate::front::Fallback;
use crate::ir::{Port, Scalar, Source, Ty, Word};
use crate::kernel::bind::{batch_axes, broadcast, broadcast_all, check_names, rows_of, show, supply};
use crate::kernel::error::{Result, refuse};
use crate::kernel::rows::{Feed, Picked, Strided};
use crate::solve::driver::Problems;
use crate::solve::unknowns::Unknowns;
use crate::{Array, Element};

/// The most parameters. A fit's time and memory grow as their square.
const MOST_PARAMETERS: usize = 256;

pub struct Column<'a> {
    /// The model's name for it, or `data`. Bounds have none.
    pub name: String,
    pub rows: Strided<'a>,
    /// Whether all curves have the same row.
    pub shared: bool,
    /// The words for each point, if it differs from point to point.
    pub per_point: Option<usize>,
    pub ty: Ty,
}

/// A run of one curve's points.
#[derive(Clone)]
pub struct Piece {
    pub curve: usize,
    pub points: Range<usize>,
}

pub struct Curves<'a> {
    pub design: Design,
    pub batch: Vec<usize>,
    /// The shape of a curve's points, or of all the points if the curves differ in length.
    pub point_shape: Vec<usize>,
    /// For curves of different lengths: where each starts, and where the last ends.
    offsets: Option<Vec<usize>>,
    /// In the order of the solver's inputs: the data, any weights, the model's inputs, the bounds.
    pub columns: Vec<Column<'a>>,
}

fn find(array: &Array, test: impl Fn(f64) -> bool) -> Option<f64> {
    typed!(array, array => array.iter().map(|item| item.to_f64()).find(|&number| test(number)))
}

impl<'a> Curves<'a> {
    pub fn bind(ports: &[Port], fallbacks: &[(String, Fallback)], fit: &'a Fit) -> Result<Self> {
        let unknowns = Unknowns::new(ports, &fit.parameters)?;
        if unknowns.len() > MOST_PARAMETERS {
            refuse!("there are {} parameters, and a fit can have {MOST_PARAMETERS}", unknowns.len());
        }
        check_names(ports, fit.inputs.iter().map(|it| it.0))?;
        if let Some((name, _)) = fit.inputs.iter().find(|it| fit.parameters.iter().any(|p| p.name == it.0)) {
            refuse!("`{name}` has both a value and a start; give a value to hold it fixed, or a start to fit it");
        }
        let (own_batch, point_shape, offsets) = layout(fit)?;
        let mask = fit.mask.iter().map(|mask| ("mask", mask.shape()));
        let batch = broadcast_all(
            [("data", &own_batch[..])].into_iter().chain(unknowns.batches(&fit.parameters)?).chain(mask),
        )?;
        // One curve may be fitted from many starts. Anything else that widens the batch is a misplaced axis.
        if batch != own_batch && (own_batch.iter().product::<usize>() != 1 || offsets.is_some()) {
            refuse!(
                "starts, bounds and the mask broadcast to {}, and the batch of curves is {}",
                show(&batch),
                show(&own_batch)
            );
        }

        let weighting = match (&fit.sigma, &fit.weights) {
            (Some(sigma), _) if let Some(bad) = find(sigma, |it| it <= 0.0) => {
                refuse!("a sigma is {bad}, and must be positive; to leave a point out, make it NaN or give it weight 0")
            }
            (_, Some(weights)) if let Some(bad) = find(weights, |it| it < 0.0 || it.is_infinite()) => {
                refuse!("a weight is {bad}, and must be finite and not negative")
            }
            (Some(_), _) => Weighting::Sigma,
            (_, Some(_)) => Weighting::Weights,
            _ => Weighting::None,
        };
        let loss = match fit.loss {
            Loss::Squares => 0,
            Loss::Poisson => 1,
            Loss::Huber(_) => 2,
            Loss::Cauchy(_) => 3,
        };
        let gaps = offsets.is_some() || weighting != Weighting::None;
        let design = Design {
            unknowns,
            roles: Vec::new(),
            weighting,
            weights_per_point: false,
            loss,
            gaps,
            covariance: fit.covariance,
            points: None,
        };
        let mut curves = Self { design, batch, point_shape, offsets, columns: Vec::new() };

        // In a formula of the data, a name means the model's input if there is one.
        let is_taken =
            |name: &str| ports.iter().any(|it| it.name == name) && fit.parameters.iter().all(|it| it.name != name);
        let scalar =
            |name: &str| Port::new(if is_taken(name) { format!("the {name}") } else { name.into() }, Ty::Float, &[]);
        curves.add(&scalar("data"), fit.data.view(), &own_batch, true)?;
        if let Some((name, array)) =
            fit.sigma.iter().map(|it| ("sigma", it)).chain(fit.weights.iter().map(|it| ("weights", it))).next()
        {
            curves.design.weights_per_point = curves.add(&scalar(name), array.view(), &own_batch, false)?;
        }
        for port in ports {
            let role = if fit.parameters.iter().any(|it| it.name == port.name) {
                Role::Unknown
            } else if !fit.inputs.iter().any(|it| it.0 == port.name) && !fallbacks.iter().any(|it| it.0 == port.name) {
                refuse!("the model's input `{}` is missing; give it a value, or a start to fit it", port.name);
            } else {
                let array = supply(port, fallbacks, &fit.inputs)?;
                let has_nan = find(&array, f64::is_nan).is_some();
                let per_point = curves.add(port, array, &own_batch, false)?;
                curves.design.gaps |= per_point && has_nan;
                if per_point { Role::PerPoint } else { Role::PerCurve }
            };
            curves.design.roles.push(role);
        }
        let bounds = curves.design.unknowns.bind_bounds(&fit.parameters, &curves.batch)?;
        let column = |(rows, shared)| Column { name: String::new(), rows, shared, per_point: None, ty: Ty::Float };
        curves.columns.extend(bounds.into_iter().map(column));
        Ok(curves)
    }

    /// Adds an input that broadcasts against the data, and gives whether it differs from point to point.
    fn add(&mut self, port: &Port, array: Array<'a>, own_batch: &[usize], always_per_point: bool) -> Result<bool> {
        let shape = array.shape().to_vec();
        let (leading, own) = shape.split_at(batch_axes(port, &shape)?);
        let axes = leading.len().saturating_sub(self.point_shape.len());
        let per_point = always_per_point || leading[axes..].iter().any(|&len| len != 1);
        let ragged = per_point && self.offsets.is_some();
        let whole = [if ragged { &[] } else { own_batch }, &self.point_shape].concat();
        if !port.shared && broadcast(leading, &whole).as_ref() != Some(&whole) {
            let ones = vec![1; self.point_shape.len()];
            let (found, points, constant) =
                (show(leading), show(&self.point_shape), show(&[own_batch, &ones].concat()));
            refuse!(
                "`{}` has shape {found}, which does not broadcast to the data's {}; a value for each point is {points}, \
                 and one for each curve {constant}",
                port.name,
                show(&whole)
            );
        }
        let row = [if per_point { &self.point_shape[..] } else { &leading[axes..] }, own].concat();
        let (rows, shared) = rows_of(array, axes, &self.batch, &row, port.ty);
        let words = per_point.then(|| port.width());
        // The data of a single curve is not shared, so that it needs no program of its own.
        let shared = shared && !ragged && !(always_per_point && self.count() == 1);
        self.columns.push(Column { name: port.name.clone(), rows, shared, per_point: words, ty: port.ty });
        Ok(per_point)
    }

    pub fn count(&self) -> usize {
        self.batch.iter().product()
    }

    pub fn is_ragged(&self) -> bool {
        self.offsets.is_some()
    }

    /// Where a curve's points lie among all of them.
    pub fn points(&self, curve: usize) -> Range<usize> {
        let len: usize = self.point_shape.iter().product();
        self.offsets.as_ref().map_or(curve * len..(curve + 1) * len, |offsets| offsets[curve]..offsets[curve + 1])
    }

    pub fn total_points(&self) -> usize {
        self.count().checked_sub(1).map_or(0, |last| self.points(last).end)
    }

    /// Sorts curves into groups that can run together, padded to the longest. Each comes with a bound on its length.
    pub fn by_length<'r>(&self, rows: &'r mut [usize]) -> Vec<(usize, &'r [usize])> {
        let class = |&curve: &usize| self.points(curve).len().next_power_of_two();
        if !self.is_ragged() {
            return rows.first().map(|first| (class(first), &*rows)).into_iter().collect();
        }
        rows.sort_by_key(class);
        rows.chunk_by(|a, b| class(a) == class(b)).map(|alike| (class(&alike[0]), alike)).collect()
    }

    pub fn whole(&self, curve: usize) -> Piece {
        Piece { curve, points: 0..self.points(curve).len() }
    }

    /// Writes a piece of a column that differs from point to point.
    pub fn read<W: Word>(&self, column: &Column, piece: &Piece, out: &mut [W]) {
        let first = if column.shared { 0 } else { self.points(piece.curve).start };
        column.rows.read((first + piece.points.start) * column.per_point.unwrap_or(0), out);
    }

    /// Calls `run` with the inputs of each piece, as if it were a curve. Shorter pieces are padded with missing points.
    pub fn feeding_pieces<W: Word, T>(&self, pieces: &[Piece], run: impl FnOnce(&Feed<W>) -> T) -> T {
        let longest = pieces.iter().map(|piece| piece.points.len()).max().unwrap_or(0);
        let curves: Vec<usize> = pieces.iter().map(|piece| piece.curve).collect();
        let sources: Vec<Box<dyn Source<W>>> = self
            .columns
            .iter()
            .map(|column| match column.per_point {
                Some(words) => Box::new(Pieces { curves: self, column, pieces, words, longest }) as Box<dyn Source<W>>,
                None => Box::new(Picked { from: &column.rows, rows: if column.shared { &[0] } else { &curves } }),
            })
            .collect();
        run(&Feed::new(
            sources.iter().zip(&self.columns).map(|(it, column)| (&**it, column.shared && column.per_point.is_none())),
        ))
    }
}

/// The data's batch, the shape of its points, and the offsets of ragged curves.
#[expect(clippy::type_complexity)]
fn layout(fit: &Fit) -> Result<(Vec<usize>, Vec<usize>, Option<Vec<usize>>)> {
    let shape = fit.data.shape();
    match &fit.lengths {
        Some(lengths) => {
            let mut offsets = vec![0_usize];
            lengths.iter().for_each(|&len| offsets.push(len.saturating_add(offsets[offsets.len() - 1])));
            if shape != &offsets[lengths.len()..] || fit.point_axes != 1 {
                refuse!(
                    "the curves' lengths add up to {}, and the data has shape {}",
                    offsets[lengths.len()],
                    show(shape)
                );
            }
            Ok((vec![lengths.len()], shape.to_vec(), Some(offsets)))
        }
        None if !(1..=shape.len()).contains(&fit.point_axes) => {
            refuse!("the data has shape {}, so it cannot have {} axes of points", show(shape), fit.point_axes)
        }
        None => {
            let (batch, points) = shape.split_at(shape.len() - fit.point_axes);
            if !(1..=i32::MAX as usize).contains(&points.iter().product()) {
                refuse!("the data has shape {}, and a curve must have from 1 to {} points", show(shape), i32::MAX);
            }
            Ok((batch.to_vec(), points.to_vec(), None))
        }
    }
}

impl Problems for Curves<'_> {
    fn feeding<W: Word, T>(&self, rows: &[usize], run: impl FnOnce(&Feed<W>) -> T) -> T {
        if self.is_ragged() {
            return self.feeding_pieces(&rows.iter().map(|&curve| self.whole(curve)).collect::<Vec<_>>(), run);
        }
        Feed::new(self.columns.iter().map(|column| (&column.rows as &dyn Source<W>, column.shared))).picking(rows, run)
    }
}

struct Pieces<'p, 'a> {
    curves: &'p Curves<'a>,
    column: &'p Column<'a>,
    pieces: &'p [Piece],
    words: usize,
    longest: usize,
}

impl<W: Word> Source<W> for Pieces<'_, '_> {
    fn width(&self) -> usize {
        self.longest.max(1) * self.words
    }

    fn fill(&self, rows: Range<usize>, out: &mut [W]) {
        for (piece, out) in self.pieces[rows].iter().zip(out.chunks_mut(Source::<W>::width(self))) {
            let (points, padding) = out.split_at_mut(piece.points.len() * self.words);
            self.curves.read(self.column, piece, points);
            padding
                .fill(W::encode(Scalar::of(self.column.ty, if self.column.ty == Ty::Float { f64::NAN } else { 0.0 })));
        }
    }
}
