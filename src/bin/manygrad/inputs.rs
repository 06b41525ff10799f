//! From the words of a command to a kernel and its named arrays.

use std::path::Path;
use std::rc::Rc;

use manygrad::io::{self, Loaded, Pages};
use manygrad::{Array, Device, Inputs, Kernel, Options, Port, Precision, WgslOptions};

use crate::Result;
use crate::args::{Assignment, Job};
use crate::columns::{Columns, Wanted};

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

/// An array that several names may stand for.
pub type Value = Rc<Loaded>;

pub fn value(array: impl Into<Array<'static>>) -> Value {
    Rc::new(array.into().into())
}

/// A formula's value, in `f64` on the CPU.
pub fn evaluate(formula: &Kernel, inputs: &Inputs) -> Result<Array<'static>> {
    Ok(formula.eval(inputs, &Options::on(Device::Cpu).precision(Precision::F64))?.arrays.swap_remove(0).1)
}

/// Reads a value or works out a constant such as `pi/2`, naming what it is for if that fails.
pub fn read_value(name: &str, text: &str, pages: Pages) -> Result<Value> {
    let formula = if io::is_value(text) { None } else { Kernel::formula(text).ok() };
    if let Some(constant) = formula.filter(|formula| formula.inputs().next().is_none()) {
        return evaluate(&constant, &[]).map(value);
    }
    Ok(Rc::new(io::read_value(text, pages).map_err(|error| format!("{name}: {error}"))?))
}

/// An input with several axes of its own takes each page of a TIFF stack whole.
pub fn pages_for(kernel: &Kernel, name: &str, otherwise: Pages) -> Pages {
    if port(kernel, name).is_some_and(|port| port.shape.len() >= 2) { Pages::First } else { otherwise }
}

pub fn port<'k>(kernel: &'k Kernel, name: &str) -> Option<&'k Port> {
    kernel.inputs().find(|port| port.name == name)
}

/// The two sides of `LOW:HIGH`, of which an open one is `None`.
pub fn read_range<T>(name: &str, text: &str, read: impl Fn(&str) -> Result<T>) -> Result<[Option<T>; 2]> {
    let side = |text: &str| Some(text.trim()).filter(|text| !text.is_empty()).map(&read).transpose();
    let mut failure = None;
    // A side may have colons of its own, as in `all.npz:low`, so each is tried.
    for (colon, _) in text.match_indices(':') {
        let sides = [&text[..colon], &text[colon + 1..]];
        match side(sides[0]).and_then(|low| Ok([low, side(sides[1])?])) {
            Ok(range) => return Ok(range),
            Err(error) if failure.is_none() || sides.iter().all(|it| it.is_empty() || io::is_value(it)) => {
                failure = Some(error);
            }
            Err(_) => {}
        }
    }
    Err(failure.unwrap_or_else(|| format!("{name}={text} is not a range; write {name}=LOW:HIGH").into()))
}

/// Where a job's arrays come from: its words, and its table if it has one.
pub struct Sources<'a> {
    pub kernel: &'a Kernel,
    job: &'a Job,
    /// The inputs that no word gives.
    unbound: Vec<&'a Port>,
    pub columns: Option<Columns<'a>>,
}

impl<'a> Sources<'a> {
    /// Reads the table's columns that the job's inputs need, and those that are `wanted` besides.
    pub fn open<'w>(kernel: &'a Kernel, job: &'a Job, mut wanted: Wanted<'w>) -> Result<Self>
    where
        'a: 'w,
    {
        let is_given = |name: &str| job.inputs.iter().any(|word| word.0 == name) || wanted.unknowns.contains(&name);
        let unbound: Vec<&Port> = kernel.inputs().filter(|port| !port.open && !is_given(&port.name)).collect();
        wanted.expressions.extend(job.inputs.iter().map(|word| &word.1[..]));
        let columns = job.table.as_ref().map(|path| Columns::read(path, &unbound, &wanted)).transpose()?;
        Ok(Self { kernel, job, unbound, columns })
    }

    /// A value, or with a table a column or a formula of columns. It is for `name`, which may be an input's.
    pub fn read(&self, name: &str, text: &str, pages: Pages) -> Result<Value> {
        let pages = pages_for(self.kernel, name, pages);
        match &self.columns {
            None => read_value(name, text, pages),
            Some(columns) if io::is_value(text) => {
                Ok(columns.arrange(read_value(name, text, pages)?, port(self.kernel, name)))
            }
            Some(columns) => columns.compute(text),
        }
    }

    pub fn read_all(&self, words: &[Assignment], pages: Pages) -> Result<Values> {
        let read = |(name, text): &Assignment| Ok((name.clone(), self.read(name, text, pages)?));
        words.iter().map(read).collect::<Result<_>>().map(Values)
    }

    /// The job's inputs.
    pub fn inputs(&self, pages: Pages) -> Result<Values> {
        let mut values = self.read_all(&self.job.inputs, pages)?;
        for (columns, port) in self.columns.iter().flat_map(|it| self.unbound.iter().map(move |port| (it, port))) {
            let name = &port.name;
            match columns.input(port)? {
                Some(value) => values.0.push((name.clone(), value)),
                // An override may have a default.
                None if port.shared => {}
                None => return Err(format!("{}. Give {name}=COLUMN or {name}=VALUE", columns.lacks(name)).into()),
            }
        }
        Ok(values)
    }
}

/// Arrays by name.
pub struct Values(pub Vec<(String, Value)>);

impl Values {
    /// A job's inputs, with one evaluation for each row of its table if it has one.
    pub fn of_job(kernel: &Kernel, job: &Job) -> Result<Self> {
        Sources::open(kernel, job, Wanted::default())?.inputs(Pages::Last)
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|it| it.0 == name).map(|it| &it.1)
    }

    pub fn views(&self) -> Vec<(&str, Array<'_>)> {
        self.0.iter().map(|(name, value)| (&name[..], value.view())).collect()
    }
}
