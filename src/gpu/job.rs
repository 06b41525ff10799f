//! One run of a pipeline: the commands for each chunk, and the scratch that its threads turn out to need.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::lower::{Binding, NEEDS_SCRATCH};
use super::pace::Tuning;
use super::shader::{Launch, Shader};
use super::transfer::{Flight, Role, Upload, Workspace, binding_bytes};
use super::{GpuError, Pipeline};
use crate::ir::*;

pub struct Job<'a, W> {
    pipeline: &'a Pipeline,
    inputs: &'a [&'a dyn Source<W>],
    /// The shader that adds up each chunk's outputs, if they are not wanted one by one.
    pub sum: Option<&'a Shader>,
    workspace: Workspace,
    /// The words of scratch for each thread, and the most bytes for all of them.
    capacity: u32,
    scratch_bytes: u64,
    chunks: usize,
}

/// Rows in flight.
pub struct Chunk {
    pub rows: Range<usize>,
    pub started: Instant,
    flight: Flight,
    capacity: u32,
}

impl<'a, W: Word> Job<'a, W> {
    pub fn new(pipeline: &'a Pipeline, inputs: &'a [&'a dyn Source<W>]) -> Self {
        // The shader checks nothing, so a row of another length would let it out of its buffers.
        let fits = |(port, source): (&Port, &&dyn Source<W>)| port.open || port.width() == source.width();
        assert!(inputs.len() == pipeline.inputs.len() && pipeline.inputs.iter().zip(inputs).all(fits));
        assert_eq!(W::PRECISION, pipeline.shader.precision);
        let (workspace, capacity) = (Workspace::take(&pipeline.gpu), pipeline.capacity.load(Relaxed));
        let scratch_bytes = Tuning::of(&pipeline.gpu).scratch_bytes;
        Self { pipeline, inputs, sum: None, workspace, capacity, scratch_bytes, chunks: 0 }
    }

    /// Ends a job that has nothing in flight.
    pub fn end(self) -> Result<(), GpuError> {
        self.workspace.give_back(&self.pipeline.gpu);
        Ok(())
    }

    // Sizes

    fn sources(&self, shared: bool) -> impl Iterator<Item = &'a dyn Source<W>> + use<'a, W> {
        self.pipeline.inputs.iter().zip(self.inputs).filter(move |(port, _)| port.shared == shared).map(|(_, &it)| it)
    }

    pub fn output_width(&self) -> usize {
        self.pipeline.outputs.iter().map(Port::width).sum()
    }

    /// The most rows that run side by side.
    pub fn wave(&self) -> u32 {
        self.pipeline.shader.wave(self.capacity, self.scratch_bytes)
    }

    /// The most rows in a chunk of about this size: whole groups if one fits, and 0 if not even a row fits the device.
    pub fn most_rows(&self, bytes: u64) -> usize {
        let width = |shared| self.sources(shared).map(|source| source.width()).sum::<usize>();
        let row = ((width(false) + self.output_width()) * size_of::<W>() + size_of::<u32>()) as u64;
        let shared = ((width(true) + self.pipeline.shader.tables.len()) * size_of::<W>()) as u64;
        // A staging buffer holds the shared inputs and the uniform blocks beside a chunk.
        let staging = self.pipeline.gpu.device.limits().max_buffer_size.saturating_sub(shared + (1 << 20));
        if row.max(shared) > binding_bytes(&self.pipeline.gpu) || row > staging || self.wave() == 0 {
            return 0;
        }
        let rows = (bytes.min(staging) / row).max(1) as usize;
        if rows < SUM_GROUP { rows } else { rows / SUM_GROUP * SUM_GROUP }
    }

    /// As many of these rows as keep a chunk's waves few.
    pub fn fit(&self, rows: usize) -> usize {
        rows.min(self.wave() as usize * SUM_GROUP)
    }

    fn launch(&self, rows: usize) -> Launch {
        let ports = self.pipeline.inputs.iter().zip(self.inputs);
        let lens: Vec<u32> = ports.filter(|(port, _)| port.open).map(|(_, source)| source.width() as u32).collect();
        self.pipeline.shader.launch(rows as u32, &lens, self.capacity, self.wave())
    }

    // Chunks

    /// Sends rows off. At most one other chunk may be in flight, the one started last.
    pub fn start(&mut self, rows: Range<usize>) -> Result<Chunk, GpuError> {
        self.start_on(self.chunks % 2, rows)
    }

    /// Sends rows off while no others are in flight, which needs half the staging memory.
    pub fn start_alone(&mut self, rows: Range<usize>) -> Result<Chunk, GpuError> {
        self.start_on(0, rows)
    }

    fn start_on(&mut self, side: usize, rows: Range<usize>) -> Result<Chunk, GpuError> {
        let (gpu, count) = (&*self.pipeline.gpu, rows.len());
        let launch = self.launch(count);
        let partials = count.div_ceil(SUM_GROUP) * self.output_width();
        let summing = self.sum.map(|sum| (sum, sum.launch(partials as u32, &[0, count as u32], 0, sum.wave(0, 0))));

        let (mut words, mut narrow) = (Vec::new(), Vec::new());
        for (port, &source) in self.pipeline.inputs.iter().zip(self.inputs).filter(|(port, _)| !port.shared) {
            let Some(kind) = port.narrow else {
                words.push(Upload::Rows(source, rows.clone()));
                continue;
            };
            let spare = (count * source.width() * kind.bytes()).wrapping_neg() % size_of::<u32>();
            narrow.extend([Upload::Stored(source, rows.clone(), kind), Upload::Bytes(&[0; size_of::<u32>()][..spare])]);
        }
        let mut uploads =
            vec![(Role::Params, vec![Upload::Bytes(bytemuck::cast_slice(&launch.params))]), (Role::Inputs, words)];
        uploads.extend((!narrow.is_empty()).then_some((Role::Narrow, narrow)));
        let tables: Vec<W>;
        if self.chunks == 0 {
            tables = self.pipeline.shader.tables.iter().map(|&item| W::encode(item)).collect();
            let ports = self.sources(true).map(|source| Upload::Rows(source, 0..1));
            uploads.push((
                Role::Shared,
                [Upload::Bytes(bytemuck::cast_slice(&tables))].into_iter().chain(ports).collect(),
            ));
        }
        if let Some((_, launch)) = &summing {
            uploads.push((Role::SumParams, vec![Upload::Bytes(bytemuck::cast_slice(&launch.params))]));
        }
        self.chunks += 1;
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        self.workspace.upload(gpu, side, &mut encoder, &uploads)?;

        let status = (Role::Status, count * size_of::<u32>());
        let outputs = (Role::Outputs, count * self.output_width() * size_of::<W>());
        self.workspace.reserve(gpu, Role::Scratch, launch.scratch_bytes)?;
        self.prepare(&mut encoder, status, outputs)?;
        self.record(&mut encoder, &launch, 1);
        let mut downloads = vec![status, outputs];
        if let Some((sum, launch)) = &summing {
            let marks = (Role::SumStatus, partials * size_of::<u32>());
            downloads = vec![status, (Role::Partials, partials * size_of::<W>()), marks];
            self.prepare(&mut encoder, marks, downloads[1])?;
            let group = sum.bind(&gpu.device, launch, |binding| {
                self.whole(match binding {
                    Binding::Params => Role::SumParams,
                    Binding::Status => Role::SumStatus,
                    Binding::Input(0) => Role::Outputs,
                    Binding::Input(_) => Role::Status,
                    _ => Role::Partials,
                })
            });
            sum.dispatch(&mut encoder, launch, &group);
        }
        let started = Instant::now();
        let flight = self.workspace.submit(gpu, side, encoder, &downloads)?;
        Ok(Chunk { rows, started, flight, capacity: self.capacity })
    }

    /// Makes room for a shader's status words and outputs. The words are cleared, to tell which threads finish.
    fn prepare(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        status: (Role, usize),
        outputs: (Role, usize),
    ) -> Result<(), GpuError> {
        let gpu = &*self.pipeline.gpu;
        self.workspace.reserve(gpu, outputs.0, outputs.1 as u64)?;
        encoder.clear_buffer(self.workspace.reserve(gpu, status.0, status.1 as u64)?, 0, Some(status.1 as u64));
        Ok(())
    }

    fn whole(&self, role: Role) -> wgpu::BufferBinding<'_> {
        self.workspace.buffer(role).as_entire_buffer_binding()
    }

    fn record(&self, encoder: &mut wgpu::CommandEncoder, launch: &Launch, times: usize) {
        let group = self.pipeline.shader.bind(&self.pipeline.gpu.device, launch, |binding| {
            self.whole(match binding {
                Binding::Params => Role::Params,
                Binding::Status => Role::Status,
                Binding::Scratch => Role::Scratch,
                Binding::Inputs | Binding::Input(_) => Role::Inputs,
                Binding::Narrow => Role::Narrow,
                Binding::Shared => Role::Shared,
                Binding::Outputs | Binding::Output(_) => Role::Outputs,
            })
        });
        self.pipeline.shader.repeat(encoder, launch, &group, times);
    }

    /// Waits for a chunk, writes its status words and shows them and its outputs to `deliver`. If instead some thread
    /// needs more scratch and can have it, this gives false, and the chunk must be started again.
    pub fn finish(
        &mut self,
        chunk: Chunk,
        status: &mut [u32],
        deliver: impl FnOnce(&[u32], &[W]),
    ) -> Result<bool, GpuError> {
        let limit = (self.scratch_bytes / size_of::<W>() as u64) as u32;
        let read = |parts: &[&[u8]]| {
            let mut seen = 0;
            for (word, stored) in status.iter_mut().zip(bytemuck::cast_slice::<_, u32>(parts[0])) {
                *word = stored ^ UNFINISHED;
                seen |= *word;
            }
            if seen & NEEDS_SCRATCH != 0 {
                let requests = status.iter_mut().filter(|word| **word & NEEDS_SCRATCH != 0);
                let needs = requests.map(|word| std::mem::replace(word, UNFINISHED) & !NEEDS_SCRATCH);
                if let Some(need) = needs.filter(|&need| chunk.capacity < need && need <= limit).max() {
                    return Ok(Some(need));
                }
            }
            if parts.get(2).is_some_and(|marks| bytemuck::cast_slice::<_, u32>(marks).iter().any(|&mark| mark != 1)) {
                return Err(GpuError::Unfinished);
            }
            deliver(status, bytemuck::cast_slice(parts[1]));
            Ok(None)
        };
        let Some(need) = self.workspace.land(&self.pipeline.gpu, chunk.flight, read)?? else { return Ok(true) };
        // A thread tells only of the first array that did not fit, and later rows may need a little more.
        self.capacity = (need + need / 4).max(2 * chunk.capacity).min(limit);
        self.pipeline.remember(self.capacity, self.scratch_bytes);
        Ok(false)
    }

    pub fn discard(&self, chunk: Chunk) -> Result<(), GpuError> {
        self.workspace.land(&self.pipeline.gpu, chunk.flight, |_| ())
    }

    /// The seconds that it takes to run the last chunk, of this many rows, so many times more.
    pub fn time(&self, rows: usize, repeats: usize) -> Result<f64, GpuError> {
        let (gpu, launch) = (&self.pipeline.gpu, self.launch(rows));
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        self.record(&mut encoder, &launch, repeats);
        let started = Instant::now();
        gpu.wait(gpu.submit(encoder)?)?;
        Ok(started.elapsed().as_secs_f64())
    }
}
