//! Jobs that drive wgpu directly: the limits that manygrad is measured against.

use std::sync::LazyLock;

use manygrad::{Array, wgpu};
use rayon::prelude::*;
use wgpu::util::{BufferInitDescriptor, DeviceExt};
use wgpu::{Buffer, BufferUsages as Usage, CommandEncoder, MapMode};

use crate::{Job, Request, Result, api, timed};

/// The threads in a workgroup of a hand-derived shader.
const WORKGROUP: u64 = 128;
/// The bytes that one thread copies at a time.
const PIECE: usize = 256 << 10;

struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
}

/// The adapter that the device `gpu` means.
static GPU: LazyLock<Gpu> = LazyLock::new(|| {
    let best = manygrad::adapters().into_iter().next().expect("there is an adapter");
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapters = pollster::block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    let adapter = adapters.iter().find(|it| it.get_info().name == best.name).expect("wgpu lists it again");
    let descriptor = wgpu::DeviceDescriptor { required_limits: adapter.limits(), ..Default::default() };
    let (device, queue) = pollster::block_on(adapter.request_device(&descriptor)).expect("the adapter opens");
    Gpu { device, queue }
});

impl Gpu {
    fn buffer(&self, bytes: u64, usage: Usage) -> Buffer {
        let descriptor = wgpu::BufferDescriptor { label: None, size: bytes.max(16), usage, mapped_at_creation: false };
        self.device.create_buffer(&descriptor)
    }

    /// Records commands, and gives the seconds that they take to run.
    fn run(&self, record: impl FnOnce(&mut CommandEncoder)) -> Result<f64> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        record(&mut encoder);
        let run = || {
            self.queue.submit([encoder.finish()]);
            Ok(self.device.poll(wgpu::PollType::wait_indefinitely())?)
        };
        Ok(timed(run)?.1)
    }

    fn copy(&self, from: &Buffer, to: &Buffer) -> Result<f64> {
        self.run(|encoder| encoder.copy_buffer_to_buffer(from, 0, to, 0, from.size().min(to.size())))
    }

    fn map(&self, buffer: &Buffer, mode: MapMode) -> Result<()> {
        buffer.map_async(mode, .., |mapped| mapped.expect("the buffer maps"));
        Ok(self.device.poll(wgpu::PollType::wait_indefinitely()).map(drop)?)
    }

    /// Copies a buffer into `host`, by way of the staging buffer `down`.
    fn download(&self, from: &Buffer, down: &Buffer, host: &mut [u8]) -> Result<()> {
        self.copy(from, down)?;
        self.map(down, MapMode::Read)?;
        let view = down.get_mapped_range(..host.len() as u64)?;
        host.par_chunks_mut(PIECE).zip(view.par_chunks(PIECE)).for_each(|(to, from)| to.copy_from_slice(from));
        drop(view);
        down.unmap();
        Ok(())
    }
}

/// A shader of `rows` threads, whose bindings are the files `inp`, so many words of `out`, `data`, and so many of `tape`.
/// It runs without wgpu's checks, as manygrad's own do, and its buffers stay on the device.
pub fn by_hand(request: &Request) -> Result<Job> {
    let (gpu, device) = (&*GPU, &GPU.device);
    let source = wgpu::ShaderSource::Wgsl(request.text("source")?.into());
    let (descriptor, checks) =
        (wgpu::ShaderModuleDescriptor { label: None, source }, wgpu::ShaderRuntimeChecks::unchecked());
    // SAFETY: the harness sizes the buffers for its own shaders, whose loops all end.
    let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
    let entry = |binding| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty: wgpu::BufferBindingType::Storage { read_only: binding % 2 == 0 },
            has_dynamic_offset: false,
            min_binding_size: None,
        },
        count: None,
    };
    let entries = &[0, 1, 2, 3].map(entry);
    let bindings = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries });
    let layout = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&bindings)], ..Default::default() };
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: Some(&device.create_pipeline_layout(&layout)),
        module: &module,
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });

    let filled = |key| -> Result<Buffer> {
        let contents = &std::fs::read(request.text(key)?)?;
        Ok(device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage: Usage::STORAGE }))
    };
    let empty = |key| -> Result<Buffer> { Ok(gpu.buffer(4 * request.number(key)?, Usage::STORAGE | Usage::COPY_SRC)) };
    let buffers = [filled("inp")?, empty("out")?, filled("data")?, empty("tape")?];
    let entries = &[0, 1, 2, 3]
        .map(|binding| wgpu::BindGroupEntry { binding, resource: buffers[binding as usize].as_entire_binding() });
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout: &bindings, entries });

    let workgroups = (request.number("rows")? / WORKGROUP) as u32;
    let dispatch = move |repeats: u32| {
        gpu.run(|encoder| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &group, &[]);
            (0..repeats).for_each(|_| pass.dispatch_workgroups(workgroups, 1, 1));
        })
    };
    dispatch(1)?;
    let mut out = vec![0f32; request.number("out")? as usize];
    let down = gpu.buffer(buffers[1].size(), Usage::MAP_READ | Usage::COPY_DST);
    gpu.download(&buffers[1], &down, bytemuck::cast_slice_mut(&mut out))?;
    api::save(request, [("out".to_owned(), Array::from(out))])?;

    // A short dispatch is repeated, so that submitting it does not count.
    let repeats = (0.02 / dispatch(1)?).ceil().min(200.0);
    Ok(Box::new(move || Ok(dispatch(repeats as u32)? / repeats)))
}

/// `up` bytes from the host to the device and `down` bytes back, through reused staging buffers into reused memory.
pub fn transfer(request: &Request) -> Result<Job> {
    let (gpu, up_bytes, down_bytes) = (&*GPU, request.number("up")?, request.number("down")?);
    let [inputs, outputs] =
        [up_bytes, down_bytes].map(|bytes| gpu.buffer(bytes, Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST));
    let up = gpu.buffer(up_bytes, Usage::MAP_WRITE | Usage::COPY_SRC);
    let down = gpu.buffer(down_bytes, Usage::MAP_READ | Usage::COPY_DST);
    let (from, mut to) = (vec![1u8; up_bytes as usize], vec![1u8; down_bytes as usize]);
    let mut trip = move || {
        gpu.map(&up, MapMode::Write)?;
        fill(up.get_mapped_range_mut(..up_bytes)?.slice(..), &from);
        up.unmap();
        gpu.copy(&up, &inputs)?;
        gpu.download(&outputs, &down, &mut to)
    };
    Ok(Box::new(move || Ok(timed(&mut trip)?.1)))
}

fn fill(mut to: wgpu::WriteOnly<[u8]>, from: &[u8]) {
    if from.len() <= PIECE {
        return to.copy_from_slice(from);
    }
    let (to, from) = (to.split_at(from.len() / 2), from.split_at(from.len() / 2));
    rayon::join(|| fill(to.0, from.0), || fill(to.1, from.1));
}
