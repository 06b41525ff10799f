//! Executable programs to numbers, on the CPU.
//!
//! There are two interpreters. [`mod@reference`] is plain enough to audit, and everything else is checked against it.
//! [`Lanes`] is the fast one.

mod crew;
mod lanes;
pub mod reference;
mod rows;

pub use crew::together;
pub use lanes::{Lanes, has_fma};
