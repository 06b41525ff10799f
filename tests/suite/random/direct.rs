//! Runs a generated source as it stands, through wgpu alone. No part of manygrad has a say in these values.

use std::sync::LazyLock;

use pollster::block_on;
use wgpu::BufferUsages;
use wgpu::util::{BufferInitDescriptor, DeviceExt};

const ENTRY: &str = "
@group(0) @binding(1) var<storage, read_write> rows: array<array<f32, 6>>;
@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = rows[id.x];
    let value = vec3f(f(vec3f(row[0], row[1], row[2]), array(row[3], row[4]), i32(row[5])));
    for (var i = 0; i < 3; i++) { rows[id.x][i] = value[i]; }
}";

static DEVICE: LazyLock<(wgpu::Device, wgpu::Queue)> = LazyLock::new(|| {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let adapter = block_on(instance.request_adapter(&Default::default())).expect("the tests need a GPU driver");
    block_on(adapter.request_device(&Default::default())).unwrap()
});

/// For each row of `x`, `y` and `n`, a row that starts with the value.
pub fn run(source: &str, data: &[f32], rows: &[[f32; 6]]) -> Vec<[f32; 6]> {
    let (device, queue) = &*DEVICE;
    let source = wgpu::ShaderSource::Wgsl(format!("{source}{ENTRY}").into());
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let buffer = |contents, usage| device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage });
    let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
    let bound = [buffer(bytemuck::cast_slice(data), usage), buffer(bytemuck::cast_slice(rows), usage)];
    let back = buffer(bytemuck::cast_slice(rows), BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let entries = [0, 1].map(|at| wgpu::BindGroupEntry { binding: at as u32, resource: bound[at].as_entire_binding() });
    let layout = &pipeline.get_bind_group_layout(0);
    let group = device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries: &entries });

    let mut encoder = device.create_command_encoder(&Default::default());
    let mut pass = encoder.begin_compute_pass(&Default::default());
    pass.set_pipeline(&pipeline);
    pass.set_bind_group(0, &group, &[]);
    pass.dispatch_workgroups(rows.len() as u32, 1, 1);
    drop(pass);
    encoder.copy_buffer_to_buffer(&bound[1], 0, &back, 0, None);
    queue.submit([encoder.finish()]);
    back.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    bytemuck::pod_collect_to_vec(&back.get_mapped_range(..).unwrap())
}
