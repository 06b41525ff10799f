//! A program compiled for a device, and the commands that run it.

use std::borrow::Cow;

use super::device::guarded;
#[cfg(test)]
use super::fault::{self, Fault};
use super::legalize::Quirks;
use super::lower::{Binding, Form, Lowered, WORKGROUP, lower};
use super::{GpuError, strict};
use crate::ir::{Block, Precision, Program, Scalar};

/// The greatest alignment that a device may ask of a uniform block's offset.
const BLOCK_ALIGNMENT: usize = 256;

/// From about 80 levels on, lavapipe runs branches whatever their conditions. Lowering adds a few to a program's own.
const MAX_NESTING: usize = 64;

fn nesting(block: &Block) -> usize {
    block.insts.iter().flat_map(|inst| inst.blocks()).map(|inner| 1 + nesting(inner)).max().unwrap_or(0)
}

/// Lowering, naga and drivers' compilers all recurse on the nesting of the program.
pub fn on_large_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(32 << 20, 64 << 20, work)
}

pub struct Shader {
    pipeline: wgpu::ComputePipeline,
    layout: wgpu::BindGroupLayout,
    /// Numbered from 0.
    bindings: Vec<Binding>,
    /// What must lie at the start of [`Binding::Shared`].
    pub tables: Vec<Scalar>,
    /// The words of scratch that every thread needs.
    pub scratch: u32,
    /// Whether the data may make a thread need more.
    pub grows: bool,
    pub has_loops: bool,
    pub precision: Precision,
}

/// Rows divided into waves: dispatches that take turns in the scratch buffer, each with its own uniform block.
pub struct Launch {
    /// What [`Binding::Params`] must hold.
    pub params: Vec<u32>,
    /// The size that [`Binding::Scratch`] must have.
    pub scratch_bytes: u64,
    block_bytes: u32,
    waves: Vec<u32>,
}

impl Shader {
    pub fn new(device: &wgpu::Device, program: &Program, form: Form, quirks: Quirks) -> Result<Self, GpuError> {
        if program.precision == Precision::F64 && !device.features().contains(wgpu::Features::SHADER_F64) {
            return Err(GpuError::NoF64(device.adapter_info().name));
        }
        if nesting(&program.body) > MAX_NESTING {
            return Err(GpuError::Build(format!("its branches and loops nest over {MAX_NESTING} deep")));
        }
        #[cfg(test)]
        fault::note(program);
        let mut messages = Vec::new();
        let build = || {
            let (lowered, allowed) =
                (lower(program, form, quirks), device.limits().max_storage_buffers_per_shader_stage);
            let needed = lowered.bindings.iter().filter(|(_, binding)| *binding != Binding::Params).count() as u32;
            if needed > allowed {
                return Err(GpuError::TooManyBuffers { needed, allowed });
            }
            Self::build(device, lowered, program.precision, quirks.strict, &mut messages)
        };
        on_large_stack(|| guarded(device, build)).map_err(|error| match error {
            GpuError::Refused(reason) => GpuError::Build(messages.pop().unwrap_or(reason)),
            other => other,
        })
    }

    /// What naga finds wrong with the module goes to `messages`.
    fn build(
        device: &wgpu::Device,
        lowered: Lowered,
        precision: Precision,
        is_strict: bool,
        messages: &mut Vec<String>,
    ) -> Result<Self, GpuError> {
        let Lowered { mut module, bindings, tables, scratch, grows, has_loops } = lowered;
        for place in module.global_variables.iter_mut().filter_map(|(_, it)| it.binding.as_mut()) {
            place.binding = bindings.partition_point(|it| it.0 < place.binding) as u32;
        }
        let bindings: Vec<Binding> = bindings.into_iter().map(|it| it.1).collect();
        let entry = |(number, &binding): (u32, &Binding)| wgpu::BindGroupLayoutEntry {
            binding: number,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: match binding {
                    Binding::Params => wgpu::BufferBindingType::Uniform,
                    _ => wgpu::BufferBindingType::Storage { read_only: !binding.is_written() },
                },
                has_dynamic_offset: binding == Binding::Params,
                min_binding_size: None,
            },
            count: None,
        };
        let entries: Vec<_> = (0..).zip(&bindings).map(entry).collect();
        let layout =
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries });
        let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&layout)],
            ..Default::default()
        });

        let checks = wgpu::ShaderRuntimeChecks { int_div_checks: true, ..wgpu::ShaderRuntimeChecks::unchecked() };
        // SAFETY: an executable program keeps its indices in range and limits its loops, a thread stops before it
        // outgrows its scratch, and whoever records a launch binds buffers that hold its rows.
        let module = unsafe {
            if is_strict {
                strict::create(device, &module, precision)?
            } else {
                let source = wgpu::ShaderSource::Naga(Cow::Owned(module));
                device.create_shader_module_trusted(wgpu::ShaderModuleDescriptor { label: None, source }, checks)
            }
        };
        messages.extend(pollster::block_on(module.get_compilation_info()).messages.into_iter().map(|it| it.message));
        let entry_point = Some("main");
        #[cfg(test)]
        let entry_point = if fault::strikes(Fault::BuildFails) { Some("missing") } else { entry_point };
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some("manygrad"),
            layout: Some(&pipeline_layout),
            module: &module,
            entry_point,
            // A tile is written before it is read.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Ok(Self { pipeline, layout, bindings, tables, scratch, grows, has_loops, precision })
    }

    /// The most threads in a wave, when each has `capacity` words of a scratch buffer of at most `budget` bytes.
    pub fn wave(&self, capacity: u32, budget: u64) -> u32 {
        const MOST: u32 = u16::MAX as u32 * WORKGROUP;
        let fit = budget.checked_div(u64::from(capacity) * self.precision.bytes() as u64);
        let threads = fit.map_or(MOST, |threads| threads.min(MOST.into()) as u32);
        if threads < WORKGROUP { threads } else { threads / WORKGROUP * WORKGROUP }
    }

    /// `lens` has the row length of each open input, and `wave` is at least 1.
    pub fn launch(&self, rows: u32, lens: &[u32], capacity: u32, wave: u32) -> Launch {
        let block_words = (lens.len() + 5).next_multiple_of(BLOCK_ALIGNMENT / 4);
        let scratch_bytes = u64::from(capacity) * u64::from(wave.min(rows)) * self.precision.bytes() as u64;
        let mut launch =
            Launch { params: Vec::new(), scratch_bytes, block_bytes: block_words as u32 * 4, waves: Vec::new() };
        for first in (0..rows).step_by(wave as usize) {
            let threads = wave.min(rows - first);
            launch.waves.push(threads);
            launch.params.extend([&[rows, capacity, 0], lens, &[first, threads]].concat());
            launch.params.resize(launch.waves.len() * block_words, 0);
        }
        launch
    }

    /// Binds the part of a buffer that `resource` gives for each binding that the shader uses.
    pub fn bind<'a>(
        &self,
        device: &wgpu::Device,
        launch: &Launch,
        resource: impl Fn(Binding) -> wgpu::BufferBinding<'a>,
    ) -> wgpu::BindGroup {
        let entry = |(number, &binding): (u32, &Binding)| {
            let mut part = resource(binding);
            if binding == Binding::Params {
                part.size = wgpu::BufferSize::new(launch.block_bytes.into());
            }
            wgpu::BindGroupEntry { binding: number, resource: wgpu::BindingResource::Buffer(part) }
        };
        let entries: Vec<_> = (0..).zip(&self.bindings).map(entry).collect();
        device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout: &self.layout, entries: &entries })
    }

    pub fn dispatch(&self, encoder: &mut wgpu::CommandEncoder, launch: &Launch, group: &wgpu::BindGroup) {
        self.repeat(encoder, launch, group, 1);
    }

    pub fn repeat(&self, encoder: &mut wgpu::CommandEncoder, launch: &Launch, group: &wgpu::BindGroup, times: usize) {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        for (at, threads) in (0..times).flat_map(|_| (0..).zip(&launch.waves)) {
            let workgroups = threads.div_ceil(WORKGROUP);
            #[cfg(test)]
            let workgroups = if fault::strikes(Fault::EndsEarly) { workgroups / 2 } else { workgroups };
            pass.set_bind_group(0, group, &[at * launch.block_bytes]);
            pass.dispatch_workgroups(workgroups, 1, 1);
        }
    }
}
