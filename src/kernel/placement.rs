//! Choosing where a job runs, and keeping account of what happened there.

use std::sync::{Arc, Mutex};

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
    /// The seconds that a driver takes to compile its shaders, where that counts.
    pub setup: f64,
}

/// The seconds that a GPU has saved on a kernel's jobs, or would have.
#[derive(Default)]
pub struct Savings(Mutex<f64>);

impl Work {
    /// Whether a GPU is worth starting. Jobs that are each too small for that add up in `savings`, so a kernel that is
    /// called again and again moves over. This goes by rough rates and not by a clock, so that a job does not change
    /// places with the machine's load.
    fn repays(self, savings: Option<&Savings>) -> bool {
        const CALL: f64 = 0.002;
        const OPENING: f64 = 0.4;
        let cpu = (self.operations / 1e10 + self.bytes / 4e9) / rayon::current_num_threads() as f64;
        let saved = cpu - self.operations / 5e12 - self.bytes / 6e9 - CALL;
        match savings {
            _ if saved <= 0.0 => false,
            None => saved > OPENING + self.setup,
            Some(Savings(total)) => {
                let opening = if Gpu::is_open(&Choice::Hardware) { 0.0 } else { OPENING };
                let mut total = total.lock().expect("nothing panics under this lock");
                *total += saved;
                *total > opening + self.setup
            }
        }
    }
}

impl Placement {
    pub fn cpu() -> Self {
        Self { backend: Backend::Cpu, may_fall_back: false, messages: Vec::new() }
    }

    /// Without `savings`, a job is placed without regard to what ran before it.
    pub fn choose(device: &Device, precision: Precision, work: Work, savings: Option<&Savings>) -> Result<Self> {
        let suits = |gpu: &Arc<Gpu>| precision == Precision::F32 || gpu.info().f64;
        let backend = match device {
            Device::Cpu => Backend::Cpu,
            Device::Reference => Backend::Reference,
            Device::Auto => {
                let gpu = work.repays(savings).then(|| Gpu::open(&Choice::Hardware).ok()).flatten();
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
