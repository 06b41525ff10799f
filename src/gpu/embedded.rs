//! A program on someone else's device, recorded into their commands and working in their buffers.

use wgpu::BufferSlice;
use wgpu::util::DeviceExt;

use super::GpuError;
use super::device::guarded;
use super::legalize::Quirks;
use super::lower::{Binding, Form};
use super::shader::Shader;
use crate::ir::{Port, Program, Ty};

/// The most scratch that is allocated. Rows take turns in it.
const SCRATCH_BYTES: u64 = 128 << 20;

/// The words that a thread starts with for arrays whose length the data decides.
const SPARE_WORDS: u32 = 1024;

/// Why a kernel could not be recorded. Nothing was added to the encoder.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RecordError {
    /// A buffer does not suit its input or result.
    #[error("the buffer for `{name}` {problem}")]
    Buffer {
        /// The input or result.
        name: String,
        /// What is wrong, and what would be right.
        problem: String,
    },
    /// One evaluation needs more scratch memory than may be allocated.
    #[error("an evaluation needs {0} words of scratch, more than fit a buffer; run this kernel on the CPU")]
    Scratch(u32),
    /// wgpu refused.
    #[error(transparent)]
    Gpu(#[from] GpuError),
}

pub struct Recorder {
    device: wgpu::Device,
    shader: Shader,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    capacity: u32,
    scratch: Option<wgpu::Buffer>,
}

impl Recorder {
    pub fn new(device: &wgpu::Device, program: &Program) -> Result<Self, GpuError> {
        let shader = Shader::new(device, program, Form::Separate, Quirks::ALL)?;
        let capacity = shader.scratch + if shader.grows { SPARE_WORDS } else { 0 };
        let (inputs, outputs) = (program.inputs.clone(), program.outputs.clone());
        Ok(Self { device: device.clone(), shader, inputs, outputs, capacity, scratch: None })
    }

    /// Gives each evaluation at least this many words of scratch from now on.
    pub fn reserve(&mut self, words: u32) {
        self.capacity = self.capacity.max(words);
    }

    /// There is a slice for each port, in order.
    pub fn record(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        rows: u32,
        inputs: &[BufferSlice],
        outputs: &[BufferSlice],
        status: BufferSlice,
    ) -> Result<(), RecordError> {
        if rows == 0 {
            return Ok(());
        }
        // The shader checks no bounds, so these checks are what keeps it inside the buffers.
        let status_port = Port::new("status", Ty::U32, &[]);
        let read: Vec<_> = self.inputs.iter().zip(inputs).collect();
        let written: Vec<_> = self.outputs.iter().zip(outputs).chain([(&status_port, &status)]).collect();
        assert_eq!((read.len(), written.len()), (self.inputs.len(), self.outputs.len() + 1));
        let mut lens = Vec::new();
        for &(port, slice) in read.iter().chain(&written) {
            let len = self.row_length(port, slice, rows).map_err(|problem| blame(port, problem))?;
            lens.extend(port.open.then_some(len));
        }
        check_apart(&read, &written)?;

        let limits = self.device.limits();
        let budget = SCRATCH_BYTES.min(limits.max_storage_buffer_binding_size).min(limits.max_buffer_size);
        let wave = self.shader.wave(self.capacity, budget);
        if wave == 0 {
            return Err(RecordError::Scratch(self.capacity));
        }
        let launch = self.shader.launch(rows, &lens, self.capacity, wave);
        let (device, bytes) = (&self.device, launch.scratch_bytes.max(8));
        let (group, scratch) = guarded(device, || {
            let (label, contents) = (Some("manygrad"), bytemuck::cast_slice(&launch.params));
            let params = device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
                label,
                contents,
                usage: wgpu::BufferUsages::UNIFORM,
            });
            let scratch = self.scratch.take().filter(|buffer| buffer.size() >= bytes).unwrap_or_else(|| {
                let usage = wgpu::BufferUsages::STORAGE;
                device.create_buffer(&wgpu::BufferDescriptor { label, size: bytes, usage, mapped_at_creation: false })
            });
            let group = self.shader.bind(device, &launch, |binding| match binding {
                Binding::Params => params.as_entire_buffer_binding(),
                Binding::Scratch => scratch.as_entire_buffer_binding(),
                Binding::Status => part(&status),
                Binding::Input(port) => part(&inputs[port]),
                Binding::Output(port) => part(&outputs[port]),
                Binding::Inputs | Binding::Narrow | Binding::Shared | Binding::Outputs => {
                    unreachable!("the ports are separate")
                }
            });
            Ok((group, scratch))
        })?;
        self.scratch = Some(scratch);
        self.shader.dispatch(encoder, &launch, &group);
        Ok(())
    }

    /// The scalars in a row, or what is wrong with the slice.
    fn row_length(&self, port: &Port, slice: &BufferSlice, rows: u32) -> Result<u32, String> {
        let limits = self.device.limits();
        let alignment = u64::from(limits.min_storage_buffer_offset_alignment);
        let most = limits.max_storage_buffer_binding_size.min(i32::MAX as u64);
        let scalar = if port.ty == Ty::Float { self.shader.precision.bytes() as u64 } else { 4 };
        let rows = if port.shared { 1 } else { u64::from(rows) };
        let (size, step) = (slice.size(), (rows * scalar).saturating_mul(port.width() as u64).max(scalar));
        if !slice.buffer().usage().contains(wgpu::BufferUsages::STORAGE) {
            Err("must be created with the usage `STORAGE`".into())
        } else if !slice.offset().is_multiple_of(alignment) {
            Err(format!("starts at byte {}, and must start at a multiple of {alignment}", slice.offset()))
        } else if size > most {
            Err(format!("has {size} bytes, over the {most} of one binding; record fewer rows at a time"))
        } else if size < step {
            Err(format!("has {size} bytes, and needs {step}"))
        } else if port.open && !size.is_multiple_of(step) {
            Err(format!("has {size} bytes, and must have a multiple of {step}, since its size gives its length"))
        } else {
            Ok((size / rows / scalar) as u32)
        }
    }
}

fn blame(port: &Port, problem: String) -> RecordError {
    RecordError::Buffer { name: port.name.clone(), problem }
}

fn part<'a>(slice: &BufferSlice<'a>) -> wgpu::BufferBinding<'a> {
    wgpu::BufferBinding { buffer: slice.buffer(), offset: slice.offset(), size: wgpu::BufferSize::new(slice.size()) }
}

/// wgpu lets no dispatch both read and write one buffer, and would say so only by spoiling the whole encoder.
fn check_apart(read: &[(&Port, &BufferSlice)], written: &[(&Port, &BufferSlice)]) -> Result<(), RecordError> {
    let end = |slice: &BufferSlice| slice.offset() + slice.size();
    for (at, &(port, slice)) in written.iter().enumerate() {
        if let Some((input, _)) = read.iter().find(|(_, other)| other.buffer() == slice.buffer()) {
            return Err(blame(port, format!("also holds the input `{}`; put results in another buffer", input.name)));
        }
        let overlaps = |other: &BufferSlice| {
            other.buffer() == slice.buffer() && other.offset() < end(slice) && slice.offset() < end(other)
        };
        if let Some((other, _)) = written[..at].iter().find(|(_, other)| overlaps(other)) {
            return Err(blame(port, format!("overlaps that for `{}`; give each its own bytes", other.name)));
        }
    }
    Ok(())
}
