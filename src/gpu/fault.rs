//! Device faults on demand, for tests.

use std::cell::Cell;

use super::device::Opened;
use super::{Choice, Gpu};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    LostDevice,
    NoMemory,
    BuildFails,
    /// The driver runs half of each dispatch, and reports success.
    EndsEarly,
    /// The device has WebGPU's default limits and no optional features.
    DefaultLimits,
}

thread_local! {
    static ARMED: Cell<Option<(Fault, &'static Opened)>> = const { Cell::new(None) };
    static SPARED: Cell<usize> = const { Cell::new(0) };
}

/// Runs a test on devices of this thread's own, among which a software adapter counts as hardware. The fault strikes
/// at every chance after the first `spared`, once the devices are open.
pub fn with<T>(fault: Fault, spared: usize, test: impl FnOnce() -> T) -> T {
    let opened: &Opened = Box::leak(Box::default());
    ARMED.set(Some((fault, opened)));
    spare_all();
    for choice in [Choice::Hardware, Choice::Best] {
        Gpu::open(&choice).expect("GPU tests need an adapter");
    }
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

pub(super) fn is_armed() -> bool {
    ARMED.get().is_some()
}

pub(super) fn opened() -> Option<&'static Opened> {
    ARMED.get().map(|(_, opened)| opened)
}

fn is(fault: Fault) -> bool {
    ARMED.get().is_some_and(|(armed, _)| armed == fault)
}

pub(super) fn strikes(fault: Fault) -> bool {
    is(fault) && SPARED.replace(SPARED.get().saturating_sub(1)) == 0
}

pub(super) fn restrict(descriptor: wgpu::DeviceDescriptor) -> wgpu::DeviceDescriptor {
    if is(Fault::DefaultLimits) { wgpu::DeviceDescriptor::default() } else { descriptor }
}
