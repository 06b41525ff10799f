//! Kernels written by running host code: [`Graph`] records steps one by one, and [`Tracer`] puts Rust's operators on it.

mod functions;
mod graph;
mod operators;
mod tracer;

pub use graph::{Graph, Memory, Node};
pub use tracer::{Expr, Immutable, Mutable, Operand, Slots, Traced, Tracer};
