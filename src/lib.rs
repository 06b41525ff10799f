//! Write a function once; get its gradient, Hessian, minimum or best fit for a million inputs at once, on any GPU.
//!
//! ```
//! use manygrad::{Kernel, Options};
//!
//! let kernel = Kernel::wgsl("fn area(radius: f32) -> f32 { return 3.0 * radius * radius; }")?;
//! let results = kernel.grad(&[("radius", [1.0, 2.0].into())], &Options::default())?;
//! assert_eq!(results["grad.radius"].to_f64().as_slice(), Some(&[6.0, 12.0][..]));
//! # Ok::<(), manygrad::Error>(())
//! ```
//!
//! Start at [`Kernel`].

#![warn(missing_docs)]

mod ad;
mod array;
mod cpu;
mod front;
mod gpu;
#[cfg(feature = "io")]
pub mod io;
mod ir;
mod kernel;
mod opt;
mod solve;

pub use ad::Mode;
pub use array::{Array, Element};
pub use gpu::{AdapterInfo, adapters};
pub use ir::{Port, Precision, Progress, Ty};
pub use kernel::{
    Bench, Call, Check, Device, Difference, Embedded, Error, Inputs, Kernel, Math, Of, Options, Outcome, Pullback,
    Result, Results, Status, Tape, TapeLine, Target, Trace, TraceOptions, WgslOptions,
};
pub use ndarray;
pub use opt::Literal;
pub use solve::{Fit, Interval, Loss, Method, Minimize, Parameter, Start};
pub use wgpu;

/// Writing kernels in a host language. See [`Kernel::from_fn`].
pub mod tracing {
    pub use crate::front::SourceError;
    pub use crate::front::trace::{Expr, Graph, Immutable, Memory, Mutable, Node, Operand, Slots, Traced, Tracer};
}

/// The manual's Rust examples.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident $path:literal,)*) => { $(#[doc = include_str!($path)] mod $name {})* };
    }

    pages! {
        readme "../README.md",
        embedding "../docs/embedding.md",
        kernels "../docs/kernels.md",
        derivatives "../docs/derivatives.md",
        fitting "../docs/fitting.md",
        minimizing "../docs/minimizing.md",
    }
}
