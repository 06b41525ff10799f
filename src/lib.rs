//! Write a function once; get its gradient, Hessian, minimum or best fit for a million inputs at once, on any GPU.

mod array;
mod cpu;
mod gpu;
#[cfg(feature = "io")]
pub mod io;
mod ir;

pub use array::{Array, Element};
pub use ir::{Precision, Progress, Ty};
