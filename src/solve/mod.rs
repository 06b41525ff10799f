//! Solvers: WGSL from `shaders/solve`, linked to a kernel in the IR and driven in rounds.
//!
//! A whole optimization runs in one thread or lane. After a round of iterations the unfinished problems are packed
//! together, so a slow one does not hold up a batch and no dispatch runs long.

mod driver;
mod fit;
mod link;
mod minimize;
mod sheet;
mod slabs;
#[cfg(test)]
mod tests;
mod unknowns;

pub use fit::{Fit, Loss};
pub use minimize::{Interval, Method, Minimize};
pub use unknowns::{Parameter, Start};
