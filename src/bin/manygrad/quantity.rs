//! Results as numbers over the batch, for summaries and pictures.

use manygrad::Status;
use manygrad::io::{Named, element_names};

use crate::output::Report;
use crate::show::row_shape;

/// The most rows behind a statistic. A prime keeps them from falling into step with an axis of the batch.
const MOST_SAMPLES: usize = 100_003;

/// At most `most` places, evenly spread over `0..count`.
pub fn spread(count: usize, most: usize) -> impl Iterator<Item = usize> + Clone {
    (0..count.min(most)).map(move |index| index * count / count.min(most))
}

/// The number below which a share of the sorted numbers lie.
pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = share * sorted.len().saturating_sub(1) as f64;
    let at = |place: f64| sorted.get(place as usize).copied().unwrap_or(f64::NAN);
    at(place.floor()) * (1.0 - place.fract()) + at(place.ceil()) * place.fract()
}

/// One number for each place in the batch.
pub struct Quantity<'a> {
    pub name: String,
    number: Box<dyn Fn(usize) -> f64 + 'a>,
}

impl<'a> Quantity<'a> {
    /// One for each element of the array's rows.
    pub fn all(named: &'a Named, name: &'a str) -> impl Iterator<Item = Self> {
        let width: usize = row_shape(named).iter().product();
        let of =
            move |(element, name)| Self { name, number: Box::new(move |row| named.array.at(row * width + element)) };
        element_names(name, row_shape(named)).enumerate().map(of)
    }

    pub fn at(&self, row: usize) -> f64 {
        (self.number)(row)
    }

    /// Its finite values in some rows, lowest first.
    pub fn sorted(&self, rows: &[usize]) -> Vec<f64> {
        let mut numbers: Vec<f64> = rows.iter().map(|&row| self.at(row)).filter(|it| it.is_finite()).collect();
        numbers.sort_unstable_by(f64::total_cmp);
        numbers
    }
}

impl Report<'_> {
    /// The elements of the result `kind`, or of the results `kind.NAME`, which then go by their names alone.
    pub fn quantities<'s>(&'s self, kind: &'s str) -> impl Iterator<Item = Quantity<'s>> {
        let of_kind = move |named: &'s Named| match named.name.split_once('.') {
            Some((first, name)) => (first == kind).then(|| Quantity::all(named, name)),
            None => (named.name == kind).then(|| Quantity::all(named, kind)),
        };
        self.arrays.iter().filter_map(of_kind).flatten()
    }

    /// Each fit's cost for a degree of freedom.
    pub fn reduced_cost(&self) -> Quantity<'_> {
        let (cost, dof) = (&self.results["cost"], &self.results["dof"]);
        Quantity { name: "cost/dof".into(), number: Box::new(|row| cost.at(row) / dof.at(row)) }
    }

    /// How many starts were drawn for each problem, if any were. They make the batch's last axis.
    pub fn starts_drawn(&self) -> Option<usize> {
        self.quantities("start").next().and(self.batch().last().copied())
    }

    pub fn status(&self, row: usize) -> Status {
        self.results.status.as_slice().expect("results are row-major")[row]
    }

    /// The rows whose status passes a test, or an even sample of them.
    pub fn rows_with(&self, test: impl Fn(Status) -> bool) -> Vec<usize> {
        let all = || self.results.status.iter().enumerate().filter(|it| test(*it.1)).map(|it| it.0);
        let mut places = spread(all().count(), MOST_SAMPLES).peekable();
        all().enumerate().filter_map(|(place, row)| places.next_if_eq(&place).map(|_| row)).collect()
    }
}
