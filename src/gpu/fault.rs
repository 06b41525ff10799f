//! Device faults on demand, for tests.

use std::cell::{Cell, RefCell};

use super::device::Opened;
use super::{Choice, Gpu};
use crate::ir::Program;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    LostDevice,
    NoMemory,
    BuildFails,
    /// The driver runs half of each dispatch, and reports success.
    EndsEarly,
    /// The driver throws a whole submission away, and reports success.
    Discarded,
    /// Square roots in `f64` have only the digits of `f32`.
    LooseF64,
    /// The device has WebGPU's default limits and no optional features.
    DefaultLimits,
    /// Only what any real GPU has: a watchdog.
    Watchdog,
}

thread_local! {
    static ARMED: Cell<Option<(Fault, &'static Opened)>> = const { Cell::new(None) };
    static SPARED: Cell<usize> = const { Cell::new(0) };
    static COMPILED: RefCell<Vec<Program>> = const { RefCell::new(Vec::new()) };
}

/// Runs a test on devices of this thread's own, among which a software adapter counts as hardware. The fault strikes
/// at every chance after the first `spared`, once the devices are open.
pub fn with<T>(fault: Fault, spared: usize, test: impl FnOnce() -> T) -> T {
    let opened: &Opened = Box::leak(Box::default());
    ARMED.set(Some((fault, opened)));
    spare_all();
    // Within default limits a card has no strict floats, and may not be trusted.
    _ = Gpu::open(&Choice::Hardware);
    Gpu::open(&Choice::Best).expect("GPU tests need an adapter");
    SPARED.set(spared);
    let result = test();
    ARMED.set(None);
    super::device::lock(opened).clear();
    result
}

/// Lets the rest of the test run without faults.
pub fn spare_all() {
    SPARED.set(usize::MAX);
}

/// The programs that this thread has compiled within default limits since the last call.
pub fn take_compiled() -> Vec<Program> {
    COMPILED.take()
}

pub(super) fn note(program: &Program) {
    if is(Fault::DefaultLimits) {
        COMPILED.with_borrow_mut(|programs| programs.push(program.clone()));
    }
}

pub(super) fn disguise(info: wgpu::AdapterInfo) -> wgpu::AdapterInfo {
    if ARMED.get().is_some() {
        wgpu::AdapterInfo { device_type: wgpu::DeviceType::IntegratedGpu, ..info }
    } else {
        info
    }
}

pub(super) fn opened() -> Option<&'static Opened> {
    ARMED.get().map(|(_, opened)| opened)
}

pub(super) fn is(fault: Fault) -> bool {
    ARMED.get().is_some_and(|(armed, _)| armed == fault)
}

pub(super) fn strikes(fault: Fault) -> bool {
    is(fault) && SPARED.replace(SPARED.get().saturating_sub(1)) == 0
}

pub(super) fn restrict(descriptor: wgpu::DeviceDescriptor) -> wgpu::DeviceDescriptor {
    if is(Fault::DefaultLimits) { wgpu::DeviceDescriptor::default() } else { descriptor }
}
