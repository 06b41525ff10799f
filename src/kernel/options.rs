//! The choices that a run takes.

use std::sync::Arc;

use crate::ad::Mode;
use crate::ir::{Precision, Progress};

/// Where a kernel runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Device {
    /// A hardware GPU if the job repays opening it, and otherwise the CPU. Never a software adapter.
    #[default]
    Auto,
    /// All the CPU's cores.
    Cpu,
    /// The best wgpu adapter, software ones included.
    Gpu,
    /// The adapter whose name contains this, in any case.
    Named(String),
    /// The slow scalar interpreter that the others are checked against. It takes its math functions from libm.
    Reference,
}

impl From<&str> for Device {
    /// `auto`, `cpu`, `gpu`, `reference`, or part of an adapter's name.
    fn from(name: &str) -> Self {
        match &name.to_lowercase()[..] {
            "auto" => Self::Auto,
            "cpu" => Self::Cpu,
            "gpu" => Self::Gpu,
            "reference" => Self::Reference,
            _ => Self::Named(name.into()),
        }
    }
}

/// How math functions are computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Math {
    /// Within 4 ulp, on every device.
    #[default]
    Accurate,
    /// A GPU's own built-ins in `f32`, however loose they are, and products with reciprocals for divisions.
    Fast,
}

/// What to compute. Each gives `value` too; a struct result adds `.member` to the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Of {
    /// Only `value`.
    Eval,
    /// `grad.x`: the gradient, or the Jacobian of a result that is not a scalar.
    Grad,
    /// `grad.x` and `hessian.x.y`.
    Hessian,
    /// `derivatives`: orders 0 to this along the direction in the inputs `along.x`.
    Taylor(usize),
    /// `jvp`: the Jacobian times the vector in the inputs `along.x`.
    Jvp,
    /// `grad.x`: the input `cotangent` times the Jacobian.
    Vjp,
    /// `grad.x` and `hvp.x`: the Hessian times the vector in the inputs `along.x`.
    Hvp,
}

/// How to run a kernel. Start from [`Options::default`].
#[derive(Clone, Debug)]
pub struct Options {
    /// Where to run.
    pub device: Device,
    /// `None` is `f32` for evaluations, and for fitting and minimizing a search in `f32` that is finished in `f64`.
    pub precision: Option<Precision>,
    /// How math functions are computed.
    pub math: Math,
    /// How gradients are computed.
    pub mode: Mode,
    /// The inputs to differentiate: none means every float parameter. A struct's name stands for its members, and
    /// `literals` for every float literal in the source.
    pub wrt: Vec<String>,
    /// Whether results are added up over the batch, with the same bits on each run.
    pub sum: bool,
    /// The trips of the source's loops that one evaluation may take.
    pub max_steps: u32,
    /// Where the run reports progress, and looks for cancellation.
    pub progress: Arc<Progress>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            device: Device::Auto,
            precision: None,
            math: Math::Accurate,
            mode: Mode::Auto,
            wrt: Vec::new(),
            sum: false,
            max_steps: 10_000_000,
            progress: Arc::default(),
        }
    }
}

impl Options {
    /// The defaults, on a device.
    pub fn on(device: Device) -> Self {
        Self { device, ..Self::default() }
    }

    /// These options, in a precision.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// These options, differentiating the named inputs.
    pub fn wrt<S: Into<String>>(self, names: impl IntoIterator<Item = S>) -> Self {
        Self { wrt: names.into_iter().map(Into::into).collect(), ..self }
    }
}

/// How to read a WGSL source.
#[derive(Clone, Debug, Default)]
pub struct WgslOptions {
    /// The function to compile. By default, the one named like the file, or else the only one that nothing calls.
    pub function: Option<String>,
    /// Names of module-scope `const`s, and the WGSL expressions that replace their values.
    pub defines: Vec<(String, String)>,
}
