//! NumPy arrays in and out, neither way with a copy.

use manygrad::ndarray::ArrayD;
use manygrad::{Array, Results};
use numpy::{
    IntoPyArray, PyArrayDescrMethods, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

/// The most axes that the `numpy` crate takes.
const MOST_AXES: usize = 32;

macro_rules! elements {
    ($($variant:ident $ty:ident $kind:literal,)*) => {
        /// A NumPy array of numbers, aligned and in the machine's byte order, that is being read.
        pub enum Held<'py> {
            $($variant(PyReadonlyArrayDyn<'py, $ty>),)*
        }

        impl<'py> Held<'py> {
            fn new(array: &Bound<'py, PyUntypedArray>) -> PyResult<Self> {
                let dtype = array.dtype();
                match (dtype.kind(), dtype.itemsize()) {
                    _ if array.ndim() > MOST_AXES => Err(PyValueError::new_err(format!("an array has over {MOST_AXES} axes"))),
                    _ if !array.is_aligned() => Self::new(array.call_method0("copy")?.cast()?),
                    // NumPy's bools may hold any byte, and Rust's may not.
                    (b'b', _) => Self::new(array.call_method1("view", ("u1",))?.cast()?),
                    $(($kind, size) if size == size_of::<$ty>() => {
                        Ok(Self::$variant(array.cast::<numpy::PyArrayDyn<$ty>>()?.try_readonly()?))
                    })*
                    _ => Err(PyTypeError::new_err(format!("an array of {dtype} cannot be read"))),
                }
            }

            pub fn view(&self) -> Array<'_> {
                match self { $(Self::$variant(array) => array.as_array().into(),)* }
            }
        }

        fn to_numpy<'py>(py: Python<'py>, array: Array<'static>) -> PyResult<Bound<'py, PyAny>> {
            match array {
                Array::Bool(array) => owned(py, array.into_owned()),
                $(Array::$variant(array) => owned(py, array.into_owned()),)*
            }
        }
    };
}

elements! {
    F64 f64 b'f', F32 f32 b'f', I8 i8 b'i', I16 i16 b'i', I32 i32 b'i', I64 i64 b'i',
    U8 u8 b'u', U16 u16 b'u', U32 u32 b'u', U64 u64 b'u',
}

impl<'py> FromPyObject<'_, 'py> for Held<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Self::new(&*object.cast::<PyUntypedArray>()?)
    }
}

fn owned<T: numpy::Element>(py: Python<'_>, array: ArrayD<T>) -> PyResult<Bound<'_, PyAny>> {
    if array.ndim() > MOST_AXES {
        return Err(PyValueError::new_err(format!("a result would have over {MOST_AXES} axes")));
    }
    Ok(array.into_pyarray(py).into_any())
}

/// A dict of arrays.
pub struct Named<'py>(Vec<(String, Held<'py>)>);

impl<'py> FromPyObject<'_, 'py> for Named<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let items = object.cast::<PyDict>()?.iter().map(|(name, array)| Ok((name.extract()?, array.extract()?)));
        items.collect::<PyResult<_>>().map(Self)
    }
}

impl Named<'_> {
    pub fn views(&self) -> Vec<(&str, Array<'_>)> {
        self.0.iter().map(|(name, array)| (&name[..], array.view())).collect()
    }
}

/// The elements in all the arrays.
pub fn size<'a>(arrays: impl IntoIterator<Item = &'a Array<'a>>) -> usize {
    arrays.into_iter().fold(0, |sum, array| sum.saturating_add(array.shape().iter().product()))
}

/// The arrays by name, with the statuses' codes as `status`; the device; `finished_on_cpu`; the messages.
pub type Outcome<'py> = (Bound<'py, PyDict>, String, usize, Vec<String>);

pub fn outcome(py: Python<'_>, results: Results) -> PyResult<Outcome<'_>> {
    let arrays = PyDict::new(py);
    for (name, array) in results.arrays {
        arrays.set_item(name, to_numpy(py, array)?)?;
    }
    // Collecting reuses the statuses' memory.
    let (shape, (statuses, _)) = (results.status.raw_dim(), results.status.into_raw_vec_and_offset());
    let codes = ArrayD::from_shape_vec(shape, statuses.into_iter().map(|status| status as u8).collect());
    arrays.set_item("status", owned(py, codes.expect("the statuses fill their shape"))?)?;
    Ok((arrays, results.device, results.finished_on_cpu, results.messages))
}
