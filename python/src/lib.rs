//! `manygrad._native`: the library as Python sees it. The package around it traces functions and shapes arguments.

mod arrays;
mod inspect;
mod kernel;
mod options;
mod running;
mod solve;
mod steps;

use pyo3::create_exception;
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

create_exception!(
    manygrad,
    SourceError,
    PyValueError,
    "A kernel's WGSL or formula is wrong. The message shows the line."
);
create_exception!(manygrad, DeviceError, PyRuntimeError, "There is no such device, or it failed.");

fn raised(error: manygrad::Error) -> PyErr {
    match error {
        manygrad::Error::Source(message) => SourceError::new_err(message),
        manygrad::Error::Input(message) => PyValueError::new_err(message),
        manygrad::Error::Device(message) => DeviceError::new_err(message),
        manygrad::Error::Cancelled => PyKeyboardInterrupt::new_err(()),
    }
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{DeviceError, SourceError, inspect::adapters, kernel::Kernel, kernel::Pullback};

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        std::sync::LazyLock::force(&super::running::FIRST_PROCESS);
        module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
        module.add("STATUSES", manygrad::Status::ALL.iter().map(|it| it.name()).collect::<Vec<_>>())
    }
}
