//! From the words of a command to a kernel and its named arrays.

use std::path::Path;

use manygrad::io::{self, Loaded, Pages, Table};
use manygrad::{Array, Device, Kernel, Options, Port, Precision, WgslOptions};
use ndarray::ArrayD;

use crate::Result;
use crate::args::{Assignment, Job};

pub fn open_kernel(job: &Job) -> Result<Kernel> {
    let path = Path::new(&job.kernel);
    if io::extension(path) == "wgsl" {
        return Ok(Kernel::open(path, &WgslOptions { function: job.function.clone(), defines: job.define.clone() })?);
    }
    if job.function.is_some() || !job.define.is_empty() {
        return Err("--fn and --define are for .wgsl files; give a formula's inputs as NAME=VALUE".into());
    }
    if path.extension().is_some() && path.is_file() {
        return Err(format!("{} is not a kernel; give a .wgsl file or a formula first", path.display()).into());
    }
    Ok(Kernel::formula(&job.kernel)?)
}

/// Arrays by name.
#[derive(Default)]
pub struct Values(pub Vec<(String, Loaded)>);

impl Values {
    /// Reads the values of a kernel's inputs. One with several axes of its own takes each page of a TIFF stack whole.
    pub fn read<'a>(kernel: &Kernel, words: impl IntoIterator<Item = &'a Assignment>) -> Result<Self> {
        let read = |(name, text): &Assignment| {
            let is_patch = kernel.inputs().any(|port| port.name == *name && port.shape.len() >= 2);
            Ok((name.clone(), read_value(name, text, if is_patch { Pages::First } else { Pages::Last })?))
        };
        words.into_iter().map(read).collect::<Result<_>>().map(Self)
    }

    /// A job's inputs, with one evaluation for each row of its table if it has one.
    pub fn of_job(kernel: &Kernel, job: &Job) -> Result<Self> {
        let Some(path) = &job.table else { return Self::read(kernel, &job.inputs) };
        let (given, computed): (Vec<_>, Vec<_>) = job.inputs.iter().partition(|word| io::is_value(&word.1));
        let unbound: Vec<&Port> =
            kernel.inputs().filter(|port| job.inputs.iter().all(|word| word.0 != port.name)).collect();
        let mut columns = Columns::read(path, computed.iter().map(|word| &word.1[..]), &unbound, &[])?;
        let mut values = Self::read(kernel, given)?;
        for (name, text) in computed {
            values.0.push((name.clone(), columns.compute(text)?));
        }
        values.0.extend(columns.take_inputs(&unbound)?);
        Ok(values)
    }

    pub fn views(&self) -> Vec<(&str, Array<'_>)> {
        self.0.iter().map(|(name, loaded)| (&name[..], loaded.view())).collect()
    }
}

/// Reads a value, naming what it is for if that fails.
pub fn read_value(name: &str, text: &str, pages: Pages) -> Result<Loaded> {
    Ok(io::read_value(text, pages).map_err(|error| format!("{name}: {error}"))?)
}

/// The columns of a `--table` that a job needs.
pub struct Columns<'a> {
    path: &'a Path,
    pub table: Table,
}

impl<'a> Columns<'a> {
    /// Reads the columns that the expressions name, those named after the ports, and the labels.
    pub fn read<'e>(
        path: &'a Path,
        expressions: impl Iterator<Item = &'e str>,
        ports: &[&Port],
        labels: &[String],
    ) -> Result<Self> {
        let mut names: Vec<String> = ports.iter().flat_map(|port| io::element_names(&port.name, &port.shape)).collect();
        for text in expressions {
            names.push(text.to_owned());
            names.extend(Kernel::formula(text).iter().flat_map(Kernel::inputs).map(|port| port.name.clone()));
        }
        names.sort_unstable();
        names.dedup();
        let columns = Self { path, table: Table::read(path, &names, labels)? };
        let Table { numbers, labels: found, rows, .. } = &columns.table;
        let missing = labels.iter().find(|label| !found.contains_key(*label));
        match missing.or(names.first().filter(|_| numbers.is_empty())) {
            Some(name) => Err(columns.lacks(name)),
            None if numbers.is_empty() => {
                Err(format!("no input is left to take from {}; leave out --table", path.display()).into())
            }
            None if *rows == 0 => Err(format!("{} has no rows under its header", path.display()).into()),
            None => Ok(columns),
        }
    }

    fn lacks(&self, name: &str) -> Box<dyn std::error::Error> {
        let header = &self.table.header;
        let shown = header[..header.len().min(30)].join("`, `");
        format!("{} has no column `{name}`; its header has `{shown}`", self.path.display()).into()
    }

    fn column(&self, name: &str) -> Result<&Vec<f64>> {
        self.table.numbers.get(name).ok_or_else(|| self.lacks(name))
    }

    /// A column, or a formula of columns.
    pub fn compute(&self, text: &str) -> Result<Loaded> {
        if let Some(column) = self.table.numbers.get(text) {
            return Ok(Array::from(column.clone()).into());
        }
        let formula =
            Kernel::formula(text).map_err(|error| format!("{}\nand it is no formula: {error}", self.lacks(text)))?;
        let inputs = formula.inputs().map(|port| Ok((&port.name[..], self.column(&port.name)?.into())));
        let options = Options::on(Device::Reference).precision(Precision::F64);
        let mut results = formula.eval(&inputs.collect::<Result<Vec<_>>>()?, &options)?;
        Ok(results.arrays.swap_remove(0).1.into())
    }

    /// Moves out the inputs that have columns: `x` for a scalar, and `p[0]`, `p[1]` and so on for an array.
    pub fn take_inputs(&mut self, ports: &[&Port]) -> Result<Vec<(String, Loaded)>> {
        let mut inputs = Vec::new();
        for port in ports {
            let names: Vec<String> = io::element_names(&port.name, &port.shape).collect();
            // The kernel says whether an input may be left out.
            if !names.iter().any(|name| self.table.numbers.contains_key(name)) {
                continue;
            }
            let mut items = Vec::new();
            for name in &names {
                items.extend(self.table.numbers.remove(name).ok_or_else(|| self.lacks(name))?);
            }
            let by_column = ArrayD::from_shape_vec([&port.shape[..], &[self.table.rows]].concat(), items)?;
            let rows_first: Vec<usize> = [port.shape.len()].into_iter().chain(0..port.shape.len()).collect();
            inputs.push((port.name.clone(), Array::from(by_column.permuted_axes(rows_first)).into()));
        }
        Ok(inputs)
    }
}
