//! Automatic differentiation: passes from a program to a program with more outputs.
//!
//! [`rules`] is the one table of derivatives. [`forward`] and [`reverse`] each replay a program with its slopes, and
//! [`transforms`] gives those the ports of a Jacobian, a product or a Taylor series.

mod forward;
mod jets;
mod reverse;
mod rules;
mod transforms;

pub use transforms::{Mode, Request, jacobian, jvp, mark_singular, modes, taylor, vjp};
