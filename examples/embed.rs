//! Gradient descent that never leaves the GPU: a manygrad kernel and a shader of our own take turns in one encoder.
//!
//!     cargo run --example embed

use manygrad::wgpu::util::{BufferInitDescriptor, DeviceExt, DownloadBuffer};
use manygrad::wgpu::{self, BufferUsages};
use manygrad::{Kernel, Of, Options};

const POINTS: u32 = 4096;
const STEPS: usize = 200;

/// Himmelblau's function, which is 0 at each of its four minima.
const ENERGY: &str = "
fn energy(p: vec2f) -> f32 {
    let a = p.x * p.x + p.y - 11.0;
    let b = p.x + p.y * p.y - 7.0;
    return a * a + b * b;
}";

const STEP: &str = "
@group(0) @binding(0) var<storage, read_write> points: array<vec2f>;
@group(0) @binding(1) var<storage> slopes: array<vec2f>;
@group(0) @binding(2) var<storage> status: array<u32>;

@compute @workgroup_size(64)
fn descend(@builtin(global_invocation_id) id: vec3u) {
    if status[id.x] == 0u {
        points[id.x] -= 0.01 * slopes[id.x];
    }
}";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;

    let buffer = |floats: &[f32]| {
        let (contents, usage) = (bytemuck::cast_slice(floats), BufferUsages::STORAGE | BufferUsages::COPY_SRC);
        device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
    };
    let grid: Vec<f32> = (0..POINTS).flat_map(|at| [at % 64, at / 64]).map(|step| step as f32 / 8.0 - 4.0).collect();
    let (points, slopes) = (buffer(&grid), buffer(&[0.0; 2 * POINTS as usize]));
    let (values, status) = (buffer(&[0.0; POINTS as usize]), buffer(&[0.0; POINTS as usize]));

    let mut gradient = Kernel::wgsl(ENERGY)?.embed(&device, Of::Grad, &Options::default())?;
    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl(STEP.into()),
    });
    let step = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &module,
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let entry = |(binding, buffer)| wgpu::BindGroupEntry { binding, resource: wgpu::Buffer::as_entire_binding(buffer) };
    let (layout, entries) = (&step.get_bind_group_layout(0), &[(0, &points), (1, &slopes), (2, &status)].map(entry));
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });

    let mut encoder = device.create_command_encoder(&Default::default());
    for _ in 0..STEPS {
        let outputs = [("value", values.slice(..)), ("grad.p", slopes.slice(..))];
        gradient.record(&mut encoder, POINTS, &[("p", points.slice(..))], &outputs, status.slice(..))?;

        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&step);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(POINTS / 64, 1, 1);
    }
    queue.submit([encoder.finish()]);

    DownloadBuffer::read_buffer(&device, &queue, &values.slice(..), |download| {
        let values: Vec<f32> = bytemuck::pod_collect_to_vec(&download.expect("the values can be read"));
        let settled = values.iter().filter(|&&value| value < 1e-6).count();
        println!("{settled} of {POINTS} points reached a minimum in {STEPS} steps");
    });
    device.poll(wgpu::PollType::wait_indefinitely())?;
    Ok(())
}
