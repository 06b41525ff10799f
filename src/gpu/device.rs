//! Finding and opening adapters, and turning whatever goes wrong on one into a [`GpuError`].

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use pollster::block_on;
use wgpu::{DeviceType, ErrorFilter};

#[cfg(test)]
use super::fault::{self, Fault};
use super::legalize::Quirks;
use super::transfer::Workspace;
use super::{GpuError, self_test, strict};

/// An adapter that wgpu can open.
#[derive(Clone, Debug)]
pub struct AdapterInfo {
    /// The name that its driver gives it.
    pub name: String,
    /// `vulkan`, `metal` or `dx12`.
    pub backend: String,
    /// The driver's name and version.
    pub driver: String,
    /// Whether it runs on the CPU.
    pub software: bool,
    /// Whether its shaders have 64-bit floats.
    pub f64: bool,
}

fn raw_info(adapter: &wgpu::Adapter) -> wgpu::AdapterInfo {
    let info = adapter.get_info();
    #[cfg(test)]
    let info = fault::disguise(info);
    info
}

impl AdapterInfo {
    fn of(adapter: &wgpu::Adapter) -> Self {
        let info = raw_info(adapter);
        Self {
            name: info.name,
            backend: info.backend.to_string(),
            driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
            software: info.device_type == DeviceType::Cpu,
            f64: adapter.features().contains(wgpu::Features::SHADER_F64),
        }
    }
}

/// Every adapter, best first. `WGPU_BACKEND` limits the back ends.
pub fn adapters() -> Vec<AdapterInfo> {
    if is_fork() { Vec::new() } else { ranked().iter().map(AdapterInfo::of).collect() }
}

/// The process that first used a driver.
static OWNER: OnceLock<u32> = OnceLock::new();

/// A fork has a driver's locks but none of its threads, so any call may hang.
fn is_fork() -> bool {
    OWNER.get().is_some_and(|&owner| owner != std::process::id())
}

fn ranked() -> Vec<wgpu::Adapter> {
    static INSTANCE: LazyLock<wgpu::Instance> =
        LazyLock::new(|| wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env()));
    OWNER.get_or_init(std::process::id);
    let mut adapters = block_on(INSTANCE.enumerate_adapters(wgpu::Backends::all()));
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu => 2,
        DeviceType::Other => 3,
        DeviceType::Cpu => 4,
    });
    adapters
}

/// Which adapter to open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    /// The best real GPU that passes the self-test.
    Hardware,
    /// The best adapter, software ones included.
    Best,
    /// The best adapter with this in its name, in any letter case.
    Named(String),
}

impl Choice {
    fn admits(&self, adapter: &AdapterInfo) -> bool {
        match self {
            Self::Hardware => !adapter.software,
            Self::Best => true,
            Self::Named(part) => adapter.name.to_lowercase().contains(&part.to_lowercase()),
        }
    }
}

/// What came of each choice so far.
pub(super) type Opened = Mutex<Vec<(Choice, Result<Arc<Gpu>, GpuError>)>>;

fn opened() -> &'static Opened {
    static OPENED: Opened = Mutex::new(Vec::new());
    #[cfg(test)]
    if let Some(own) = fault::opened() {
        return own;
    }
    &OPENED
}

/// The mutexes here guard lists that are whole at every step, so a panic elsewhere cannot spoil them.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An open device.
pub struct Gpu {
    pub(super) device: wgpu::Device,
    // wgpu's own `poll` panics on a lost device. That of the layer beneath returns the error.
    core: Arc<wgpu::wgc::device::Device>,
    queue: Arc<wgpu::wgc::device::queue::Queue>,
    info: AdapterInfo,
    /// Whether it is a card of its own.
    pub(super) discrete: bool,
    /// None until the self-test, which must see the driver as it is, has found them.
    pub(super) quirks: Quirks,
    /// Whether a program in `f64` gives the bits that it does on a CPU with fused multiply-adds.
    pub exact_f64: bool,
    /// The buffers of finished runs, for the next ones.
    pub(super) idle: Mutex<Vec<Workspace>>,
}

impl Gpu {
    /// The chosen device. Each choice is tried once in a process, and again after its device is lost.
    pub fn open(choice: &Choice) -> Result<Arc<Self>, GpuError> {
        if is_fork() {
            return Err(GpuError::Forked);
        }
        let mut opened = lock(opened());
        opened.retain(|(_, gpu)| !gpu.as_ref().is_ok_and(|gpu| gpu.is_lost()));
        if let Some((_, gpu)) = opened.iter().find(|(known, _)| known == choice) {
            return gpu.clone();
        }
        let gpu = Self::find(choice);
        opened.push((choice.clone(), gpu.clone()));
        gpu
    }

    /// Whether [`Gpu::open`] would give a device at no cost.
    pub fn is_open(choice: &Choice) -> bool {
        !is_fork()
            && lock(opened()).iter().any(|(known, gpu)| known == choice && gpu.as_ref().is_ok_and(|gpu| !gpu.is_lost()))
    }

    pub fn info(&self) -> &AdapterInfo {
        &self.info
    }

    /// Whether its driver ends long loops early.
    pub fn cuts_loops(&self) -> bool {
        self.quirks.cuts_loops
    }

    /// Whether the device is gone, and with it every pipeline that was built on it.
    pub fn is_lost(&self) -> bool {
        !self.core.is_valid()
    }

    fn find(choice: &Choice) -> Result<Arc<Self>, GpuError> {
        let mut failure = None;
        for adapter in ranked().iter().filter(|adapter| choice.admits(&AdapterInfo::of(adapter))) {
            match Self::start(adapter, *choice == Choice::Hardware) {
                Ok(gpu) => return Ok(gpu),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.unwrap_or_else(|| match choice {
            Choice::Named(name) => {
                GpuError::NoSuchAdapter { name: name.clone(), found: adapters().into_iter().map(|a| a.name).collect() }
            }
            _ => GpuError::NoAdapter,
        }))
    }

    fn start(adapter: &wgpu::Adapter, must_be_sound: bool) -> Result<Arc<Self>, GpuError> {
        let (info, mut wanted) = (AdapterInfo::of(adapter), wgpu::Features::SHADER_F64);
        // Software drivers keep NaNs anyway, and so test the shaders that Metal, DX12 and users' own devices get.
        wanted.set(wgpu::Features::PASSTHROUGH_SHADERS, !info.software && strict::is_supported(adapter));
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wanted,
            required_limits: adapter.limits(),
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        #[cfg(test)]
        let descriptor = fault::restrict(descriptor);
        let (device, queue) =
            block_on(adapter.request_device(&descriptor)).map_err(|error| GpuError::Open(error.to_string()))?;
        let (core, queue) = device.as_core().zip(queue.as_core()).expect("every enabled back end is wgpu-core's");
        let discrete = raw_info(adapter).device_type == DeviceType::DiscreteGpu;
        let strict = device.features().contains(wgpu::Features::PASSTHROUGH_SHADERS);
        let (quirks, idle) = (Quirks { strict, ..Default::default() }, Default::default());
        let mut gpu = Arc::new(Self { device, core, queue, info, discrete, quirks, exact_f64: false, idle });

        let report = self_test::run(&gpu)?;
        if must_be_sound && !report.sound {
            return Err(GpuError::Unreliable(gpu.info.name.clone()));
        }
        let tested = Arc::get_mut(&mut gpu).expect("the self-test keeps no pipeline");
        (tested.quirks, tested.info.f64, tested.exact_f64) = (report.quirks, report.f64, report.exact_f64);
        Ok(gpu)
    }

    /// Like [`guarded`], and blames a lost device for any failure on one.
    pub(super) fn guarded<T>(&self, work: impl FnOnce() -> Result<T, GpuError>) -> Result<T, GpuError> {
        let result = guarded(&self.device, work);
        if matches!(result, Err(GpuError::OutOfMemory)) {
            lock(&self.idle).clear();
        }
        if self.is_lost() { Err(GpuError::Lost) } else { result }
    }

    /// Gives the number to wait for.
    pub(super) fn submit(&self, encoder: wgpu::CommandEncoder) -> Result<u64, GpuError> {
        #[cfg(test)]
        if fault::strikes(Fault::LostDevice) {
            self.device.destroy();
        }
        #[cfg(test)]
        let encoder = if fault::strikes(Fault::Discarded) {
            self.device.create_command_encoder(&Default::default())
        } else {
            encoder
        };
        let commands = encoder.finish().as_core().expect("every enabled back end is wgpu-core's");
        self.queue.submit(&[commands]).ok_or_else(|| GpuError::Refused("a submission failed".into()))
    }

    pub(super) fn wait(&self, submission: u64) -> Result<(), GpuError> {
        let wait = wgpu::wgt::PollType::Wait { submission_index: Some(submission), timeout: None };
        match self.core.poll(wait) {
            _ if self.is_lost() => Err(GpuError::Lost),
            Ok(_) => Ok(()),
            Err(error) => Err(GpuError::Refused(error.to_string())),
        }
    }
}

/// Does work on a device, and returns the errors that wgpu would otherwise panic with.
pub(super) fn guarded<T>(device: &wgpu::Device, work: impl FnOnce() -> Result<T, GpuError>) -> Result<T, GpuError> {
    let validation = device.push_error_scope(ErrorFilter::Validation);
    let internal = device.push_error_scope(ErrorFilter::Internal);
    let memory = device.push_error_scope(ErrorFilter::OutOfMemory);
    let result = work();
    // A failed allocation makes later commands invalid, so it is the cause where there are several errors.
    match [memory, internal, validation].map(|scope| block_on(scope.pop())).into_iter().flatten().next() {
        Some(wgpu::Error::OutOfMemory { .. }) => Err(GpuError::OutOfMemory),
        Some(error) => Err(GpuError::Refused(error.to_string().split_whitespace().collect::<Vec<_>>().join(" "))),
        None => result,
    }
}
