//! Executable IR to a naga module.
//!
//! A program becomes one function, whose [`body`] is the same whatever holds the ports. The [`entry`] module wraps it
//! in a compute shader that keeps them in buffers, and [`mod@function`] makes them its parameters and result.

mod body;
mod code;
mod entry;
mod function;
mod locals;
mod narrow;
mod ops;
mod tile;

pub use entry::{Binding, Form, Lowered, NEEDS_SCRATCH, WORKGROUP, lower};
pub use function::function;
pub use ops::has_builtin;
