//! The buffers of a run, and moving data through them.

use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

use rayon::prelude::*;
use wgpu::{BufferUsages as Usage, MapMode, WriteOnly};

use super::device::lock;
#[cfg(test)]
use super::fault::{self, Fault};
use super::{Gpu, GpuError};
use crate::ir::{Narrow, Source, Word};

/// Copies are shared among threads in pieces of this many bytes, which also fit a core's cache.
const PIECE: usize = 256 << 10;

/// The most bytes that a device keeps for later runs. Hardware holds most of them in its own memory.
fn idle_bytes(gpu: &Gpu) -> u64 {
    if gpu.info().software { 256 << 20 } else { 1 << 30 }
}

/// What a buffer on the device holds.
#[derive(Clone, Copy)]
pub enum Role {
    Params,
    Status,
    Scratch,
    Inputs,
    Narrow,
    Shared,
    Outputs,
    SumParams,
    SumStatus,
    Partials,
    /// The number of the last submission.
    Stamp,
}

/// A buffer that is replaced by a larger one when it must be.
#[derive(Default)]
struct Growing(Option<wgpu::Buffer>);

impl Growing {
    fn size(&self) -> u64 {
        self.0.as_ref().map_or(0, wgpu::Buffer::size)
    }

    fn get(&self) -> &wgpu::Buffer {
        self.0.as_ref().expect("a buffer is reserved before it is used")
    }

    fn reserve(&mut self, gpu: &Gpu, bytes: u64, usage: Usage) -> Result<&wgpu::Buffer, GpuError> {
        // Element 0 of an empty input at the very end may be read.
        let bytes = bytes + size_of::<f64>() as u64;
        if self.size() < bytes {
            #[cfg(test)]
            if fault::strikes(Fault::NoMemory) {
                return Err(GpuError::OutOfMemory);
            }
            // Rounding up by as much as an eighth keeps a series of ever larger runs from allocating each time.
            let rounded = bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(256));
            let size = if rounded <= binding_bytes(gpu) { rounded } else { bytes.next_multiple_of(8) };
            self.0 = None;
            let mapped_at_creation = usage.contains(Usage::MAP_WRITE);
            let descriptor = wgpu::BufferDescriptor { label: Some("manygrad"), size, usage, mapped_at_creation };
            self.0 = Some(gpu.guarded(|| Ok(gpu.device.create_buffer(&descriptor)))?);
        }
        Ok(self.get())
    }
}

/// The most bytes that may be reserved in one buffer.
pub fn binding_bytes(gpu: &Gpu) -> u64 {
    let limits = gpu.device.limits();
    // Shaders index with 32 bits, and some drivers take those as signed byte offsets.
    limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(i32::MAX as u64) - 16
}

/// Staging buffers for one chunk in flight. Between chunks `up` is mapped and `down` is not.
#[derive(Default)]
struct Staging {
    up: Growing,
    down: Growing,
}

/// The buffers of one run. The queue runs chunks in turn, so they share those on the device. There are two sets of
/// staging buffers, so that the host empties and fills one while the device works from the other.
#[derive(Default)]
pub struct Workspace {
    device: [Growing; Role::Stamp as usize + 1],
    staging: [Staging; 2],
    stamp: u64,
}

/// Data on its way up.
pub enum Upload<'a, W> {
    Bytes(&'a [u8]),
    Rows(&'a dyn Source<W>, Range<usize>),
    /// Rows as a narrow source holds them.
    Stored(&'a dyn Source<W>, Range<usize>, Narrow),
}

impl<W: Word> Upload<'_, W> {
    fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Rows(source, rows) => rows.len() * source.width() * size_of::<W>(),
            Self::Stored(source, rows, kind) => rows.len() * source.width() * kind.bytes(),
        }
    }

    /// Mapped memory may be write-combining, so a source never sees it: rows that must be made are made in the cache.
    fn write(&self, mut to: WriteOnly<[u8]>) {
        let (source, rows) = match self {
            _ if to.is_empty() => return,
            Self::Bytes(bytes) => return to.copy_from_slice(bytes),
            Self::Rows(source, rows) | Self::Stored(source, rows, _) => (source, rows.clone()),
        };
        if to.len() > 2 * PIECE && rows.len() > 1 {
            let middle = rows.start + rows.len() / 2;
            let cut = rows.len() / 2 * (to.len() / rows.len());
            let (first, second) = to.split_at(cut);
            let half = |rows, to| match *self {
                Self::Stored(_, _, kind) => Self::Stored(*source, rows, kind).write(to),
                _ => Self::Rows(*source, rows).write(to),
            };
            rayon::join(|| half(rows.start..middle, first), || half(middle..rows.end, second));
        } else if let Self::Stored(..) = self {
            source.stored(rows, &mut |run| to.split_off(..run.len()).expect("the rows fit").copy_from_slice(run));
        } else if let Some(words) = source.borrow(rows.clone()) {
            to.copy_from_slice(bytemuck::cast_slice(words));
        } else {
            let mut words = vec![W::default(); rows.len() * source.width()];
            source.fill(rows, &mut words);
            to.copy_from_slice(bytemuck::cast_slice(&words));
        }
    }
}

/// Copies on several threads where that pays.
pub fn copy<W: Word>(to: &mut [W], from: &[W]) {
    let piece = PIECE / size_of::<W>();
    if to.len() <= 2 * piece {
        return to.copy_from_slice(from);
    }
    to.par_chunks_mut(piece).zip(from.par_chunks(piece)).for_each(|(to, from)| to.copy_from_slice(from));
}

/// A submission whose results are on their way down.
pub struct Flight {
    side: usize,
    submission: u64,
    stamp: u64,
    /// Hears of the mapping of each staging buffer.
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
    parts: Vec<Range<usize>>,
    bytes: u64,
}

/// Where each of these sizes goes in a staging buffer, aligned for any word, and the end.
fn pack(sizes: impl Iterator<Item = usize>) -> (Vec<Range<usize>>, u64) {
    let mut end = 0usize;
    let place = |size: usize| {
        let part = end..end + size;
        end = part.end.next_multiple_of(size_of::<f64>());
        part
    };
    (sizes.map(place).collect(), end as u64)
}

fn refused(error: impl ToString) -> GpuError {
    GpuError::Refused(error.to_string())
}

impl Workspace {
    pub fn take(gpu: &Gpu) -> Self {
        lock(&gpu.idle).pop().unwrap_or_default()
    }

    /// Keeps the buffers for another run. Nothing may be in flight.
    pub fn give_back(self, gpu: &Gpu) {
        let mut idle = lock(&gpu.idle);
        if idle.iter().chain([&self]).map(Self::bytes).sum::<u64>() <= idle_bytes(gpu) {
            idle.push(self);
        }
    }

    pub fn bytes(&self) -> u64 {
        self.device.iter().chain(self.staging.iter().flat_map(|it| [&it.up, &it.down])).map(Growing::size).sum()
    }

    pub fn buffer(&self, role: Role) -> &wgpu::Buffer {
        self.device[role as usize].get()
    }

    /// Makes a buffer at least this large. It may lose its contents if it was not.
    pub fn reserve(&mut self, gpu: &Gpu, role: Role, bytes: u64) -> Result<&wgpu::Buffer, GpuError> {
        let kind = if matches!(role, Role::Params | Role::SumParams) { Usage::UNIFORM } else { Usage::STORAGE };
        self.device[role as usize].reserve(gpu, bytes, kind | Usage::COPY_SRC | Usage::COPY_DST)
    }

    /// Records the filling of each buffer with its uploads, one after another.
    ///
    /// A driver may drop commands and report success, which would leave an earlier chunk's results to be read. So a new
    /// stamp goes up before the work, and must come down after it.
    pub fn upload<W: Word>(
        &mut self,
        gpu: &Gpu,
        side: usize,
        encoder: &mut wgpu::CommandEncoder,
        uploads: &[(Role, Vec<Upload<W>>)],
    ) -> Result<(), GpuError> {
        self.stamp += 1;
        let stamp = self.stamp.to_ne_bytes();
        let stamp = (Role::Stamp, vec![Upload::Bytes(&stamp)]);
        let uploads = uploads.iter().chain([&stamp]);
        let (parts, bytes) = pack(uploads.clone().map(|(_, pieces)| pieces.iter().map(Upload::len).sum()));
        let up = self.staging[side].up.reserve(gpu, bytes, Usage::MAP_WRITE | Usage::COPY_SRC)?.clone();
        let mut view = up.get_mapped_range_mut(..bytes).map_err(refused)?;
        for ((role, pieces), part) in uploads.zip(parts) {
            let mut at = part.start;
            for piece in pieces {
                piece.write(view.slice(at..at + piece.len()));
                at += piece.len();
            }
            let to = self.reserve(gpu, *role, part.len() as u64)?;
            encoder.copy_buffer_to_buffer(&up, part.start as u64, to, 0, part.len() as u64);
        }
        drop(view);
        up.unmap();
        Ok(())
    }

    /// Submits the commands, then the download of so many bytes of each of these buffers.
    pub fn submit(
        &mut self,
        gpu: &Gpu,
        side: usize,
        mut encoder: wgpu::CommandEncoder,
        downloads: &[(Role, usize)],
    ) -> Result<Flight, GpuError> {
        let downloads = [downloads, &[(Role::Stamp, size_of::<u64>())]].concat();
        let (parts, bytes) = pack(downloads.iter().map(|&(_, bytes)| bytes));
        let down = self.staging[side].down.reserve(gpu, bytes, Usage::MAP_READ | Usage::COPY_DST)?.clone();
        for (&(role, bytes), part) in downloads.iter().zip(&parts) {
            encoder.copy_buffer_to_buffer(self.buffer(role), 0, &down, part.start as u64, bytes as u64);
        }
        let submission = gpu.submit(encoder)?;
        let (sender, mapped) = mpsc::channel();
        let up = self.staging[side].up.get();
        for (part, mode) in [(up.slice(..), MapMode::Write), (down.slice(..bytes), MapMode::Read)] {
            let sender = sender.clone();
            // A run that has failed no longer listens.
            part.map_async(mode, move |result| drop(sender.send(result)));
        }
        Ok(Flight { side, submission, stamp: self.stamp, mapped, parts, bytes })
    }

    /// Waits for a flight, and shows its downloads to `read`.
    pub fn land<T>(&self, gpu: &Gpu, flight: Flight, read: impl FnOnce(&[&[u8]]) -> T) -> Result<T, GpuError> {
        let mut awaited = 2;
        while awaited > 0 {
            // Whichever thread waits on the device runs the callbacks, so ours may be a moment behind.
            gpu.wait(flight.submission)?;
            while awaited > 0
                && let Ok(result) = flight.mapped.recv_timeout(Duration::from_millis(1))
            {
                result.map_err(refused)?;
                awaited -= 1;
            }
        }
        let down = self.staging[flight.side].down.get();
        let view = down.get_mapped_range(..flight.bytes).map_err(refused)?;
        let mut parts: Vec<&[u8]> = flight.parts.into_iter().map(|part| &view[part]).collect();
        if parts.pop() != Some(&flight.stamp.to_ne_bytes()) {
            return Err(GpuError::Unfinished);
        }
        let result = read(&parts);
        drop(view);
        down.unmap();
        Ok(result)
    }
}
