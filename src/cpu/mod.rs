//! Executable programs to numbers, on the CPU.
//!
//! There are two interpreters. [`reference`] is plain enough to audit, and everything else is checked against it.

pub mod reference;
mod rows;
