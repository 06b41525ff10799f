//! Options by their names in the command.

use manygrad::{Math, Mode, Of, Options, Precision};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// The value of a keyword argument, or an error that names it.
pub fn value<'py, T: FromPyObjectOwned<'py>>(name: &str, value: &Bound<'py, PyAny>) -> PyResult<T> {
    value.extract().map_err(|error: T::Error| {
        let error: PyErr = error.into();
        PyValueError::new_err(format!("{name} cannot be {value:?}: {}", error.value(value.py())))
    })
}

/// The choice of that name.
pub fn choice<T: Copy>(option: &str, name: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices.iter().find(|it| it.0 == name).map(|it| it.1).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|it| it.0).collect();
        PyValueError::new_err(format!("{option} is `{name}`, and must be one of {}", names.join(", ")))
    })
}

pub fn of(name: &str) -> PyResult<Of> {
    let choices = [
        ("eval", Of::Eval),
        ("grad", Of::Grad),
        ("hessian", Of::Hessian),
        ("jvp", Of::Jvp),
        ("vjp", Of::Vjp),
        ("hvp", Of::Hvp),
    ];
    choice("of", name, &choices)
}

/// Reads the options of any run. `other` takes the rest, and says whether it knew the name. `None` is a default.
pub fn read_with<'py>(
    given: &Bound<'py, PyDict>,
    mut other: impl FnMut(&str, &Bound<'py, PyAny>) -> PyResult<bool>,
) -> PyResult<Options> {
    const PRECISIONS: [(&str, Option<Precision>); 3] =
        [("auto", None), ("f32", Some(Precision::F32)), ("f64", Some(Precision::F64))];
    const MATHS: [(&str, Math); 2] = [("accurate", Math::Accurate), ("fast", Math::Fast)];
    const MODES: [(&str, Mode); 3] = [("auto", Mode::Auto), ("forward", Mode::Forward), ("reverse", Mode::Reverse)];

    let mut options = Options::default();
    for (name, it) in given.iter().filter(|(_, it)| !it.is_none()) {
        let name: &str = name.extract()?;
        let text = || value::<String>(name, &it);
        match name {
            "device" => options.device = text()?.as_str().into(),
            "precision" => options.precision = choice(name, &text()?, &PRECISIONS)?,
            "math" => options.math = choice(name, &text()?, &MATHS)?,
            "mode" => options.mode = choice(name, &text()?, &MODES)?,
            "wrt" => options.wrt = value(name, &it)?,
            "sum" => options.sum = value(name, &it)?,
            "max_steps" => options.max_steps = value(name, &it)?,
            _ if other(name, &it)? => {}
            _ => return Err(PyTypeError::new_err(format!("there is no option `{name}`"))),
        }
    }
    Ok(options)
}

pub fn read(given: &Bound<PyDict>) -> PyResult<Options> {
    read_with(given, |_, _| Ok(false))
}
