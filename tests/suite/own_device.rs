//! A wgpu device of the tests' own, with WebGPU's default limits and no optional features.

use manygrad::wgpu::util::{BufferInitDescriptor, DeviceExt, DownloadBuffer};
use manygrad::wgpu::{self, Buffer, BufferUsages as Usage, CommandEncoder};

pub struct OwnDevice {
    pub device: wgpu::Device,
    queue: wgpu::Queue,
}

impl OwnDevice {
    pub fn open() -> Self {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
        let adapter =
            pollster::block_on(instance.request_adapter(&Default::default())).expect("GPU tests need an adapter");
        let (device, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
        Self { device, queue }
    }

    pub fn buffer<T: bytemuck::Pod>(&self, items: &[T]) -> Buffer {
        let (contents, usage) = (bytemuck::cast_slice(items), Usage::STORAGE | Usage::UNIFORM | Usage::COPY_SRC);
        self.device.create_buffer_init(&BufferInitDescriptor { label: None, contents, usage })
    }

    /// A buffer of this many words, none of which is a good result or status.
    pub fn blank(&self, words: usize) -> Buffer {
        self.buffer(&vec![u32::MAX; words])
    }

    pub fn submit<T>(&self, record: impl FnOnce(&mut CommandEncoder) -> T) -> T {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let result = record(&mut encoder);
        self.queue.submit([encoder.finish()]);
        result
    }

    pub fn read<T: bytemuck::Pod + Send>(&self, buffer: &Buffer) -> Vec<T> {
        let (sender, receiver) = std::sync::mpsc::channel();
        DownloadBuffer::read_buffer(&self.device, &self.queue, &buffer.slice(..), move |download| {
            sender.send(bytemuck::pod_collect_to_vec(&download.unwrap())).unwrap();
        });
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        receiver.recv().unwrap()
    }

    /// Runs a WGSL shader that uses exactly these bindings.
    pub fn run(&self, wgsl: &str, bindings: &[(u32, &Buffer)], workgroups: u32) {
        let source = wgpu::ShaderSource::Wgsl(wgsl.into());
        let pipeline = self.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &self.device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: Some("main"),
            compilation_options: Default::default(),
            cache: None,
        });
        let entries =
            bindings.iter().map(|&(binding, it)| wgpu::BindGroupEntry { binding, resource: it.as_entire_binding() });
        let (layout, entries) = (&pipeline.get_bind_group_layout(0), &entries.collect::<Vec<_>>());
        let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
        self.submit(|encoder| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &group, &[]);
            pass.dispatch_workgroups(workgroups, 1, 1);
        });
    }
}
