//! The GPU back end: executable IR to a naga module, and a wgpu runtime for it.
//!
//! A program passes through [`legalize`], which spells out what drivers leave undefined, and [`lower`], which builds
//! the module. A [`Shader`] is that module compiled for a device, and a [`Pipeline`] streams batches through one.

mod device;
mod embedded;
pub mod export;
#[cfg(test)]
pub mod fault;
mod job;
mod legalize;
mod lower;
mod pace;
mod pipeline;
mod self_test;
mod shader;
pub mod strict;
mod sum;
#[cfg(test)]
mod tests;
mod transfer;

pub use device::{AdapterInfo, Choice, Gpu, adapters};
pub use embedded::{RecordError, Recorder};
pub use lower::{NEEDS_SCRATCH, has_builtin};
pub use pipeline::Pipeline;

use crate::ir::Cancelled;

/// Why work could not be done on a GPU.
#[derive(Clone, Debug, thiserror::Error)]
pub enum GpuError {
    /// The machine has no adapter of the kind that was asked for.
    #[error("no GPU adapter was found; install a Vulkan, Metal or DX12 driver, or use the device `cpu`")]
    NoAdapter,
    /// No adapter's name has the given text in it.
    #[error("no GPU adapter has `{name}` in its name; choose `auto`, `cpu`, `gpu` or one of {found:?}")]
    NoSuchAdapter {
        /// The text that was looked for.
        name: String,
        /// The adapters that there are.
        found: Vec<String>,
    },
    /// The driver would not open the adapter.
    #[error("the GPU could not be opened ({0}); update its driver, or use the device `cpu`")]
    Open(String),
    /// Drivers do not survive a fork.
    #[error("this process is a fork of one that has used a GPU driver; start it by `spawn`, or use the device `cpu`")]
    Forked,
    /// The named adapter failed the self-test.
    #[error("the driver of {0} mishandles infinity or NaN; use the device `cpu`, or `gpu` to accept that")]
    Unreliable(String),
    /// The named adapter has no 64-bit floats.
    #[error("{0} has no f64; use the precision `f32` or the device `cpu`")]
    NoF64(String),
    /// The shader was refused.
    #[error("the shader could not be built ({0}); use the device `cpu`")]
    Build(String),
    /// The shader has more storage buffers than the device allows.
    #[error(
        "the kernel needs {needed} storage buffers and the device allows {allowed}; request a higher `max_storage_buffers_per_shader_stage`, or gather inputs into arrays"
    )]
    TooManyBuffers {
        /// One for each port, one for status words, and perhaps one for scratch.
        needed: u32,
        /// The device's limit.
        allowed: u32,
    },
    /// The driver reset, or the device was removed.
    #[error("the GPU was lost, as when its driver resets; run again, or use the device `cpu`")]
    Lost,
    /// A buffer could not be allocated.
    #[error("the GPU is out of memory; close other programs that use it, or use the device `cpu`")]
    OutOfMemory,
    /// Work that only the device can do was cut short, or does not fit it.
    #[error("the GPU did not finish its work, which is too long or too large for it; use the device `cpu`")]
    Unfinished,
    /// wgpu or the driver refused a command.
    #[error("the GPU refused a command ({0}); use the device `cpu`")]
    Refused(String),
    /// The run was cancelled through its [`Progress`](crate::Progress).
    #[error("the run was cancelled")]
    Cancelled,
}

impl From<Cancelled> for GpuError {
    fn from(_: Cancelled) -> Self {
        Self::Cancelled
    }
}
