//! Choosing where a job runs, and keeping account of what happened there.

use std::sync::Arc;

use super::error::{Error, Result};
use super::options::Device;
pub use crate::cpu::{has_fma as cpu_has_fma, together};
use crate::gpu::{Choice, Gpu};
use crate::ir::Precision;

#[derive(Clone)]
pub enum Backend {
    Reference,
    Cpu,
    Gpu(Arc<Gpu>),
}

/// A back end for one job.
#[derive(Clone)]
pub struct Placement {
    pub backend: Backend,
    /// Whether the CPU may take over from a GPU that fails.
    pub may_fall_back: bool,
    pub messages: Vec<String>,
}

/// The size of a job.
#[derive(Clone, Copy)]
pub struct Work {
    pub operations: f64,
    /// Read from the host and written back to it.
    pub bytes: f64,
}

impl Work {
    /// Whether a GPU would save more than `overhead` seconds. This goes by rough rates and not by a clock, so that a
    /// job does not change places with the machine's load.
    fn repays(self, overhead: f64) -> bool {
        let cpu = (self.operations / 1e10 + self.bytes / 4e9) / rayon::current_num_threads() as f64;
        cpu - self.operations / 1e12 - self.bytes / 6e9 > overhead
    }
}

impl Placement {
    pub fn cpu() -> Self {
        Self { backend: Backend::Cpu, may_fall_back: false, messages: Vec::new() }
    }

    /// `repeatable` jobs are placed without regard to what ran before them.
    pub fn choose(device: &Device, precision: Precision, work: Work, repeatable: bool) -> Result<Self> {
        let suits = |gpu: &Arc<Gpu>| precision == Precision::F32 || gpu.info().f64;
        let backend = match device {
            Device::Cpu => Backend::Cpu,
            Device::Reference => Backend::Reference,
            Device::Auto => {
                let overhead = if !repeatable && Gpu::is_open(&Choice::Hardware) { 0.002 } else { 0.4 };
                let gpu = work.repays(overhead).then(|| Gpu::open(&Choice::Hardware).ok()).flatten();
                gpu.filter(suits).map_or(Backend::Cpu, Backend::Gpu)
            }
            Device::Gpu | Device::Named(_) => {
                let gpu = Gpu::open(&if let Device::Named(name) = device {
                    Choice::Named(name.clone())
                } else {
                    Choice::Best
                })?;
                if !suits(&gpu) {
                    let name = &gpu.info().name;
                    return Err(Error::Device(format!("the adapter {name} has no f64; use the device cpu, or f32")));
                }
                Backend::Gpu(gpu)
            }
        };
        Ok(Self { backend, may_fall_back: *device == Device::Auto, messages: Vec::new() })
    }

    /// `cpu`, or the adapter's name.
    pub fn name(&self) -> String {
        match &self.backend {
            Backend::Gpu(gpu) => gpu.info().name.clone(),
            _ => "cpu".into(),
        }
    }
}
