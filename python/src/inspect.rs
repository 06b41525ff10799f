//! Reports about kernels and devices, as plain Python data.

use pyo3::prelude::*;

use crate::arrays::{Outcome, outcome};

#[derive(IntoPyObject)]
pub struct Adapter {
    name: String,
    backend: String,
    driver: String,
    software: bool,
    f64: bool,
}

#[pyfunction]
pub fn adapters(py: Python) -> Vec<Adapter> {
    let adapter = |it: manygrad::AdapterInfo| Adapter {
        name: it.name,
        backend: it.backend,
        driver: it.driver,
        software: it.software,
        f64: it.f64,
    };
    py.detach(manygrad::adapters).into_iter().map(adapter).collect()
}

#[derive(IntoPyObject)]
pub struct Call {
    call: String,
    line: u32,
    args: Vec<Vec<f64>>,
    value: Vec<f64>,
    children: Vec<Call>,
    omitted: usize,
    first_nan: bool,
}

impl From<manygrad::Call> for Call {
    fn from(manygrad::Call { call, line, args, value, children, omitted, first_nan }: manygrad::Call) -> Self {
        Self { call, line, args, value, children: children.into_iter().map(Self::from).collect(), omitted, first_nan }
    }
}

/// The kernel's own call, its status, and the messages.
pub type Trace = (Call, &'static str, Vec<String>);

/// The bytes for each evaluation, and the number, text and bytes of each line.
pub type Tape = (Option<u64>, Vec<(u32, String, Option<u64>)>);

/// Whether it passed, and then the fields of [`manygrad::Difference`].
type Difference = (bool, f64, f64, String, usize, usize, f64, f64);

/// The results, how many were compared, and the worst differences of the device and of finite differences.
pub type Check<'py> = (Outcome<'py>, usize, Difference, Difference);

pub fn check(py: Python<'_>, check: manygrad::Check) -> PyResult<Check<'_>> {
    let fields = |it: manygrad::Difference| {
        (it.passed(), it.error, it.tolerance, it.result, it.evaluation, it.element, it.found, it.expected)
    };
    Ok((outcome(py, check.results)?, check.compared, fields(check.device), fields(check.finite_differences)))
}
