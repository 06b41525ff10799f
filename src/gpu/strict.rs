//! Strict floats on Vulkan.
//!
//! WGSL lets a driver assume that there is no NaN and regroup arithmetic, and NVIDIA's does both: `clamp` loses a NaN,
//! and `x / r / r` overflows. SPIR-V can forbid that, but naga has no way to ask. So its output is amended here, and
//! given to the driver directly.

use naga::back::spv;
use spirv::{Capability, Decoration, ExecutionMode, Op};

use super::GpuError;
use super::export::validate;
use super::lower::WORKGROUP;
use crate::ir::Precision;

/// The words before a module's first instruction.
const HEADER: usize = 5;

/// Whether the adapter takes such shaders.
#[cfg(any(target_os = "linux", windows))]
pub fn is_supported(adapter: &wgpu::Adapter) -> bool {
    use ash::vk;

    // SAFETY: the adapter is only asked for its properties.
    let Some(raw) = (unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }) else { return false };
    let instance = raw.shared_instance();
    if instance.instance_api_version().min(raw.physical_device_capabilities().properties().api_version)
        < vk::API_VERSION_1_2
    {
        return false;
    }
    let mut controls = vk::PhysicalDeviceFloatControlsProperties::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut controls);
    // SAFETY: the device is this instance's, and both have the version of Vulkan that knows these structs.
    unsafe { instance.raw_instance().get_physical_device_properties2(raw.raw_physical_device(), &mut properties) };
    let lacks_f64 = !adapter.features().contains(wgpu::Features::SHADER_F64);
    controls.shader_signed_zero_inf_nan_preserve_float32 == vk::TRUE
        && (controls.shader_signed_zero_inf_nan_preserve_float64 == vk::TRUE || lacks_f64)
}

#[cfg(not(any(target_os = "linux", windows)))]
pub fn is_supported(_: &wgpu::Adapter) -> bool {
    false
}

/// # Safety
///
/// The module gets no checks of its indices or loops. Its bindings must be numbered from 0 with no gaps, since wgpu
/// closes those in a layout.
pub unsafe fn create(
    device: &wgpu::Device,
    module: &naga::Module,
    precision: Precision,
) -> Result<wgpu::ShaderModule, GpuError> {
    let entry = wgpu::PassthroughShaderEntryPoint { name: "main".into(), workgroup_size: (WORKGROUP, 1, 1) };
    let descriptor = wgpu::ShaderModuleDescriptorPassthrough {
        entry_points: vec![entry].into(),
        spirv: Some(words(module, precision)?.into()),
        ..Default::default()
    };
    // SAFETY: naga validated the module, and the rest is the caller's promise.
    Ok(unsafe { device.create_shader_module_passthrough(descriptor) })
}

/// The module as SPIR-V in which infinities and NaNs are kept, and each operation is rounded as it is written.
fn words(module: &naga::Module, precision: Precision) -> Result<Vec<u32>, GpuError> {
    let options = spv::Options {
        lang_version: (1, 5),
        flags: spv::WriterFlags::empty(),
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        ..Default::default()
    };
    let failed = |error: &dyn std::error::Error| GpuError::Build(error.to_string());
    let info = validate(module).map_err(|error| failed(&error))?;
    let plain = spv::write_vec(module, &info, &options, None).map_err(|error| failed(&error))?;

    let (header, mut rest) = plain.split_at(HEADER);
    let instructions: Vec<(Option<Op>, &[u32])> = std::iter::from_fn(|| {
        let first = *rest.first()?;
        Some((Op::from_u32(first & 0xffff), rest.split_off(..first as usize >> 16)?))
    })
    .collect();
    let mut words = header.to_vec();
    push(&mut words, Op::Capability, &[Capability::SignedZeroInfNanPreserve as u32]);
    for &(op, instruction) in &instructions {
        words.extend(instruction);
        // With no names for debugging, decorations come right after the one execution mode.
        if op == Some(Op::ExecutionMode) {
            let bits = 8 * precision.bytes() as u32;
            push(
                &mut words,
                Op::ExecutionMode,
                &[instruction[1], ExecutionMode::SignedZeroInfNanPreserve as u32, bits],
            );
            for &(op, instruction) in &instructions {
                if is_arithmetic(op, instruction) {
                    push(&mut words, Op::Decorate, &[instruction[2], Decoration::NoContraction as u32]);
                }
            }
        }
    }
    Ok(words)
}

fn is_arithmetic(op: Option<Op>, instruction: &[u32]) -> bool {
    // naga calls on no set of extended instructions but GLSL's.
    let is_fma = op == Some(Op::ExtInst) && instruction[4] == spirv::GlslStd450Op::Fma as u32;
    is_fma || matches!(op, Some(Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FNegate))
}

fn push(words: &mut Vec<u32>, op: Op, operands: &[u32]) {
    words.push((operands.len() as u32 + 1) << 16 | op as u32);
    words.extend(operands);
}

/// What a device is given for a program.
#[cfg(test)]
pub fn bytes(program: &crate::ir::Program) -> Vec<u8> {
    use super::{legalize::Quirks, lower::Form};

    let lowered = super::lower::lower(program, Form::Runtime, Quirks { strict: true, ..Quirks::ALL });
    bytemuck::cast_slice(&words(&lowered.module, program.precision).unwrap()).to_vec()
}
