//! Streams a batch through a shader in chunks, each short enough for a watchdog and small enough for memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::job::{Chunk, Job};
use super::lower::Form;
use super::pace::{Pace, Tuning};
use super::shader::Shader;
use super::transfer::copy;
use super::{Gpu, GpuError, sum};
use crate::ir::*;

/// A program that is ready to run on a device, from any number of threads at once.
pub struct Pipeline {
    pub(super) gpu: Arc<Gpu>,
    pub(super) shader: Shader,
    pub(super) inputs: Vec<Port>,
    pub(super) outputs: Vec<Port>,
    /// The words of scratch for each thread that a run starts with.
    pub(super) capacity: AtomicU32,
    /// The most operations in an evaluation, where no loop can make them more.
    operations: Option<usize>,
    sum: OnceLock<Shader>,
}

impl Pipeline {
    /// Compiles an executable program.
    pub fn new(gpu: &Arc<Gpu>, program: &Program) -> Result<Self, GpuError> {
        let shader = gpu.guarded(|| Shader::new(&gpu.device, program, Form::Runtime, gpu.quirks))?;
        let (inputs, outputs, capacity) = (program.inputs.clone(), program.outputs.clone(), shader.scratch.into());
        let operations = (!shader.has_loops).then(|| program.values().len());
        Ok(Self { gpu: gpu.clone(), shader, inputs, outputs, capacity, operations, sum: OnceLock::new() })
    }

    /// Runs a batch. An evaluation that the device cut short, or that does not fit it, gets the status [`UNFINISHED`]
    /// and outputs that mean nothing. After an error none of the outputs mean anything.
    pub fn run<W: Word>(&self, batch: Batch<W>) -> Result<(), GpuError> {
        let Batch { inputs, mut outputs, status, progress } = batch;
        progress.check()?;
        self.gpu.guarded(|| {
            let tuning = Tuning::of(&self.gpu);
            let mut job = Job::new(self, inputs);
            let most = job.most_rows(tuning.chunk_bytes);
            if most == 0 || status.is_empty() {
                status.fill(UNFINISHED);
                progress.advance(status.len());
                return job.end();
            }
            // Where rows are so wide that a group does not fit, the host adds them one by one.
            if matches!(outputs, Sink::Sum(_)) && most >= SUM_GROUP && job.output_width() > 0 {
                job.sum = Some(self.sum()?);
            }

            let most = if self.shader.has_loops { most.min(tuning.looping_rows) } else { most };
            let mut pace = Pace::new(&tuning, self.operations, job.wave(), most);
            let (mut next, mut chunks) = (0, VecDeque::<Chunk>::new());
            loop {
                while chunks.len() < 2 && next < status.len() {
                    let rows = next..status.len().min(next + job.fit(pace.rows));
                    next = rows.end;
                    chunks.push_back(job.start(rows)?);
                }
                let Some(chunk) = chunks.pop_front() else { return job.end() };
                let (rows, started, summed) = (chunk.rows.clone(), chunk.started, job.sum.is_some());
                let status = &mut status[rows.clone()];
                let delivered = job.finish(chunk, status, |status, words| {
                    pace.observe(rows.len(), started);
                    self.deliver(&mut outputs, rows.clone(), status, words, summed);
                })?;
                if delivered {
                    progress.advance(rows.len());
                } else {
                    // Sums are made in order, so the chunk behind must wait for this one's second try.
                    chunks.drain(..).try_for_each(|later| job.discard(later))?;
                    next = rows.start;
                    // Longer tapes mean longer loops, so earlier times no longer hold.
                    pace = Pace::new(&tuning, self.operations, job.wave(), most);
                }
                progress.check()?;
            }
        })
    }

    /// Evaluations a second while inputs and results stay on the device. Of a batch that is too large or too slow for
    /// one chunk, the first rows are measured.
    pub fn resident_rate<W: Word>(&self, inputs: &[&dyn Source<W>], rows: usize) -> Result<f64, GpuError> {
        const SAMPLES: usize = 5;
        const SAMPLE_SECONDS: f64 = 0.02;
        const MOST_REPEATS: f64 = 200.0;
        if rows == 0 {
            return Ok(0.0);
        }
        self.gpu.guarded(|| {
            let tuning = Tuning::of(&self.gpu);
            let mut job = Job::new(self, inputs);
            let mut pace = Pace::new(&tuning, self.operations, job.wave(), job.most_rows(tuning.resident_bytes));
            let mut status = Vec::new();
            while status.len() < rows.min(job.fit(pace.rows)) {
                status = vec![0; rows.min(job.fit(pace.rows))];
                let chunk = job.start_alone(0..status.len())?;
                let started = chunk.started;
                if !job.finish(chunk, &mut status, |status, _| pace.observe(status.len(), started))? {
                    status.clear();
                }
            }
            if status.is_empty() || status.contains(&UNFINISHED) {
                return Err(GpuError::Unfinished);
            }
            let repeats = (SAMPLE_SECONDS / job.time(status.len(), 1)?).ceil().min(MOST_REPEATS);
            let mut best = f64::INFINITY;
            for _ in 0..SAMPLES {
                best = best.min(job.time(status.len(), repeats as usize)?);
            }
            job.end()?;
            Ok(status.len() as f64 * repeats / best)
        })
    }

    fn sum(&self) -> Result<&Shader, GpuError> {
        if let Some(shader) = self.sum.get() {
            return Ok(shader);
        }
        let program = sum::program(&self.outputs, self.shader.precision);
        let shader = Shader::new(&self.gpu.device, &program, Form::Separate, Default::default())?;
        Ok(self.sum.get_or_init(|| shader))
    }

    /// `words` has the packed outputs of the rows, or if they were `summed` a row of sums for each group.
    fn deliver<W: Word>(&self, sink: &mut Sink<W>, rows: Range<usize>, status: &[u32], mut words: &[W], summed: bool) {
        let mut take = |count: usize| words.split_off(..count);
        let add = |sums: &mut [f64], words: &[W], ty: Ty| {
            sums.iter_mut().zip(words).for_each(|(sum, word)| *sum += word.decode(ty).to_f64());
        };
        let short = "a chunk has all its outputs";
        match sink {
            Sink::Rows(ports) => {
                for (to, width) in ports.iter_mut().zip(self.outputs.iter().map(Port::width)) {
                    copy(&mut to[rows.start * width..rows.end * width], take(rows.len() * width).expect(short));
                }
            }
            Sink::Sum(ports) if summed => {
                for _ in 0..rows.len().div_ceil(SUM_GROUP) {
                    ports.iter_mut().for_each(|sums| add(sums, take(sums.len()).expect(short), Ty::Float));
                }
            }
            Sink::Sum(ports) => {
                for (sums, port) in ports.iter_mut().zip(&self.outputs) {
                    for (row, &status) in
                        std::iter::repeat_with(|| take(port.width()).expect(short)).take(status.len()).zip(status)
                    {
                        if status == 0 {
                            add(sums, row, port.ty);
                        }
                    }
                }
            }
        }
    }

    /// Remembers a capacity for later runs, up to where one long tape would leave those too few threads.
    pub(super) fn remember(&self, capacity: u32, scratch_bytes: u64) {
        const THREADS: u64 = 4096;
        let roomy = scratch_bytes / THREADS / self.shader.precision.bytes() as u64;
        self.capacity.fetch_max(capacity.min(roomy as u32), Relaxed);
    }
}
