//! The columns of a `--table`, bound to inputs by name and sorted into curves.

use std::collections::HashMap;
use std::path::Path;

use manygrad::io::{self, Cells, Labels, Named, Table};
use manygrad::{Array, Kernel, Port};
use ndarray::{ArrayD, Axis};

use crate::Result;
use crate::inputs::{Value, evaluate, value};

/// What a command asks of a table, besides the columns that are named after inputs.
#[derive(Default)]
pub struct Wanted<'a> {
    /// Columns, whatever their names look like.
    pub columns: Vec<&'a str>,
    /// Values, columns and formulas of columns.
    pub expressions: Vec<&'a str>,
    /// Inputs that take no column.
    pub unknowns: Vec<&'a str>,
    /// The columns whose labels make a curve.
    pub group: &'a [String],
}

pub struct Columns<'a> {
    path: &'a Path,
    header: Vec<String>,
    numbers: HashMap<String, Value>,
    pub groups: Groups,
}

impl<'a> Columns<'a> {
    pub fn read(path: &'a Path, ports: &[&Port], wanted: &Wanted) -> Result<Self> {
        let mut names: Vec<String> = wanted.columns.iter().map(|&name| name.to_owned()).collect();
        for &text in wanted.expressions.iter().filter(|text| !io::is_value(text)) {
            names.push(text.to_owned());
            names.extend(Kernel::formula_names(text).unwrap_or_default());
        }
        names.extend(ports.iter().flat_map(|port| io::element_names(&port.name, &port.shape)));
        let Some(first) = names.first().cloned() else {
            return Err(format!("no input is left to take from {}; leave out --table", path.display()).into());
        };
        names.sort_unstable();
        names.dedup();
        let Table { header, rows, numbers, mut labels } = Table::read(path, &names, wanted.group)?;
        let mut columns = Self { path, header, numbers: HashMap::new(), groups: Groups::default() };
        if let Some(name) = wanted.group.iter().find(|name| !labels.contains_key(*name)) {
            return Err(columns.lacks(name).into());
        } else if numbers.is_empty() {
            return Err(columns.lacks(&first).into());
        } else if rows == 0 {
            return Err(format!("{} has no rows under its header", path.display()).into());
        }
        columns.groups = Groups::new(rows, wanted.group.iter().filter_map(|name| labels.remove_entry(name)).collect());
        let sorted = |(name, column)| (name, value(columns.groups.sort(ndarray::Array::from_vec(column).into_dyn())));
        columns.numbers = numbers.into_iter().map(sorted).collect();
        Ok(columns)
    }

    pub fn lacks(&self, name: &str) -> String {
        let shown = self.header[..self.header.len().min(30)].join("`, `");
        format!("{} has no column `{name}`; its header has `{shown}`", self.path.display())
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.numbers.get(name)
    }

    fn column(&self, name: &str) -> Result<&Value> {
        Ok(self.get(name).ok_or_else(|| self.lacks(name))?)
    }

    /// A column, or a formula of columns.
    pub fn compute(&self, text: &str) -> Result<Value> {
        if let Some(column) = self.get(text) {
            return Ok(column.clone());
        }
        let neither = |error| format!("{}\nand it is no formula: {error}", self.lacks(text));
        let formula = Kernel::formula(text).map_err(neither)?;
        let inputs = formula.inputs().map(|port| Ok((&port.name[..], self.column(&port.name)?.view())));
        evaluate(&formula, &inputs.collect::<Result<Vec<_>>>()?).map(value)
    }

    /// An input from its columns, if there are any: `x` for a scalar, and `p[0]`, `p[1]` and so on for an array.
    pub fn input(&self, port: &Port) -> Result<Option<Value>> {
        let names: Vec<String> = io::element_names(&port.name, &port.shape).collect();
        if port.shape.is_empty() || names.iter().all(|name| self.get(name).is_none()) {
            return Ok(self.get(&port.name).cloned());
        }
        let mut items = vec![0.0; self.groups.rows * names.len()];
        for (element, name) in names.iter().enumerate() {
            let column = self.column(name)?.view().to_f64();
            items[element..].iter_mut().step_by(names.len()).zip(column).for_each(|(to, item)| *to = item);
        }
        Ok(Some(value(ArrayD::from_shape_vec([self.groups.shape(), port.shape.clone()].concat(), items)?)))
    }

    /// A value from elsewhere, laid out like the columns if it has an element for each row.
    pub fn arrange(&self, given: Value, port: Option<&Port>) -> Value {
        let (array, own_axes) = (given.view(), port.map_or(0, |port| port.shape.len()));
        let has_rows = array.shape().len() == own_axes + 1 && array.shape()[0] == self.groups.rows;
        let is_sorted = !has_rows || self.groups.labels.is_empty() || port.is_some_and(|port| port.shared);
        if is_sorted { given.clone() } else { value(self.groups.sort(array.to_f64())) }
    }
}

/// Which rows make each curve. With no labels, the rows are one list.
#[derive(Default)]
pub struct Groups {
    rows: usize,
    /// The rows curve after curve, or nothing if they are in that order already.
    order: Vec<usize>,
    /// The rows of each curve, in order of first appearance.
    lengths: Vec<usize>,
    /// Each column's name, and its label for each curve.
    labels: Vec<(String, Labels)>,
}

impl Groups {
    fn new(rows: usize, mut labels: Vec<(String, Labels)>) -> Self {
        let Some((first, others)) = labels.split_first() else { return Self { rows, ..Self::default() } };
        let mut curves = first.1.codes.clone();
        for (_, column) in others {
            let (mut known, mut last) = (HashMap::new(), None);
            for (curve, &code) in curves.iter_mut().zip(&column.codes) {
                let (pair, next) = ((*curve, code), known.len() as u32);
                *curve = match last {
                    Some((before, same)) if before == pair => same,
                    _ => *known.entry(pair).or_insert(next),
                };
                last = Some((pair, *curve));
            }
        }
        let (mut lengths, mut firsts) = (Vec::new(), Vec::new());
        for (row, &curve) in curves.iter().enumerate() {
            if curve as usize == lengths.len() {
                lengths.push(0);
                firsts.push(row);
            }
            lengths[curve as usize] += 1;
        }
        let mut order: Vec<usize> = if curves.is_sorted() { Vec::new() } else { (0..rows).collect() };
        order.sort_by_key(|&row| curves[row]);
        for (_, column) in &mut labels {
            column.codes = firsts.iter().map(|&row| column.codes[row]).collect();
        }
        Self { rows, order, lengths, labels }
    }

    /// The curves' lengths, if they differ.
    pub fn ragged(&self) -> Option<&[usize]> {
        self.lengths.iter().any(|&length| length != self.lengths[0]).then_some(&self.lengths)
    }

    /// A column's shape: (curves, points) if the curves are equally long, and otherwise a list.
    fn shape(&self) -> Vec<usize> {
        match (self.lengths.first(), self.ragged()) {
            (Some(&points), None) => vec![self.lengths.len(), points],
            _ => vec![self.rows],
        }
    }

    /// Lays out a row-major array whose first axis runs over the table's rows.
    fn sort(&self, array: ArrayD<f64>) -> ArrayD<f64> {
        let (shape, width) = ([&self.shape(), &array.shape()[1..]].concat(), array.len() / array.len_of(Axis(0)));
        let mut items = array.into_raw_vec_and_offset().0;
        if !self.order.is_empty() {
            items = self.order.iter().flat_map(|row| &items[row * width..][..width]).copied().collect();
        }
        ArrayD::from_shape_vec(shape, items).expect("the curves have every row")
    }

    /// The results `group.COLUMN`.
    pub fn results(&self) -> impl Iterator<Item = Named<'_>> {
        self.labels.iter().map(|(name, labels)| Named {
            name: format!("group.{name}"),
            array: Array::from(&labels.codes),
            cells: Cells::Labels(labels.names.iter().map(String::as_str).collect()),
            row_axes: 1,
        })
    }
}
