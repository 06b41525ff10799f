//! Running a kernel on the caller's own wgpu device, in their buffers and commands.

use wgpu::util::DeviceExt;
use wgpu::{BufferSlice, CommandEncoder};

use super::emit::Standalone;
use super::error::{Error, Result, refuse, suggest};
use super::{Kernel, Of, Options, Status};
use crate::gpu::{NEEDS_SCRATCH, RecordError, Recorder};
use crate::ir::{Port, Precision, Scalar, Ty, UNFINISHED, Word};

/// A kernel compiled for a device of the caller's, made by [`Kernel::embed`].
///
/// Each input and result has a storage buffer, or a slice of one. It holds a row-major array with no padding: a row for
/// each evaluation, or one row if the input is shared. Floats have the kernel's precision, and a bool is a `u32`.
pub struct Embedded {
    recorder: Recorder,
    defaults: Vec<(String, wgpu::Buffer)>,
}

/// What the status word of an embedded or emitted kernel says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The evaluation ran to its end.
    Finished(Status),
    /// The driver cut a loop short, and the results mean nothing.
    CutShort,
    /// The evaluation stopped with no results. Give [`Embedded::reserve`] this many words, or more, and run it again.
    NeedsScratch(u32),
}

impl Outcome {
    /// Reads a status word. The word 0 is `Finished(Status::Ok)`.
    pub fn of(word: u32) -> Self {
        match word {
            NEEDS_SCRATCH.. => Self::NeedsScratch(word - NEEDS_SCRATCH),
            _ if word == UNFINISHED || word & 15 > Status::StepLimit as u32 => Self::CutShort,
            _ => Self::Finished(Status::of_word(word)),
        }
    }
}

impl Kernel {
    /// Compiles `of` for the caller's device. The options' `device` and `progress` play no part.
    pub fn embed(&self, device: &wgpu::Device, of: Of, options: &Options) -> Result<Embedded> {
        let Standalone { program, defaults } = self.standalone(of, options, None)?;
        let buffer = |port: &Port| {
            let &(_, number) = defaults.iter().find(|it| it.0 == port.name)?;
            let contents = &match (port.ty, program.precision) {
                (Ty::Float, Precision::F64) => number.to_ne_bytes().to_vec(),
                (ty, _) => f32::encode(Scalar::of(ty, number)).to_ne_bytes().to_vec(),
            };
            let descriptor =
                wgpu::util::BufferInitDescriptor { label: None, contents, usage: wgpu::BufferUsages::STORAGE };
            Some((port.name.clone(), device.create_buffer_init(&descriptor)))
        };
        let recorder = Recorder::new(device, &program)?;
        Ok(Embedded { recorder, defaults: program.inputs.iter().filter_map(buffer).collect() })
    }
}

impl Embedded {
    /// The inputs that [`Embedded::record`] takes. The size of an open one's slice gives its length.
    pub fn inputs(&self) -> &[Port] {
        &self.recorder.inputs
    }

    /// The results that [`Embedded::record`] writes.
    pub fn outputs(&self) -> &[Port] {
        &self.recorder.outputs
    }

    /// Gives each evaluation at least this many words for tapes whose length the data decides.
    pub fn reserve(&mut self, words: u32) {
        self.recorder.reserve(words);
    }

    /// Adds a compute pass that does `rows` evaluations, and writes a `u32` for each to `status`: see [`Outcome`].
    /// Every input and result needs a slice, but for an override with a constant default. On an error the encoder is
    /// left as it was.
    pub fn record(
        &mut self,
        encoder: &mut CommandEncoder,
        rows: u32,
        inputs: &[(&str, BufferSlice)],
        outputs: &[(&str, BufferSlice)],
        status: BufferSlice,
    ) -> Result<()> {
        let inputs = in_order(&self.recorder.inputs, "inputs", inputs, &self.defaults)?;
        let outputs = in_order(&self.recorder.outputs, "results", outputs, &[])?;
        Ok(self.recorder.record(encoder, rows, &inputs, &outputs, status)?)
    }
}

impl From<RecordError> for Error {
    fn from(error: RecordError) -> Self {
        match error {
            RecordError::Gpu(error) => error.into(),
            other => Self::Input(other.to_string()),
        }
    }
}

fn in_order<'a>(
    ports: &[Port],
    kind: &str,
    given: &[(&str, BufferSlice<'a>)],
    defaults: &'a [(String, wgpu::Buffer)],
) -> Result<Vec<BufferSlice<'a>>> {
    for (at, (name, _)) in given.iter().enumerate() {
        if !ports.iter().any(|port| port.name == *name) {
            refuse!("`{name}` is not among the {kind}; {}", suggest(name, kind, ports.iter().map(|it| &it.name[..])));
        }
        if given[..at].iter().any(|it| it.0 == *name) {
            refuse!("`{name}` has two buffers; give it one");
        }
    }
    let slice = |port: &Port| {
        let default = || defaults.iter().find(|it| it.0 == port.name).map(|it| it.1.slice(..));
        match given.iter().find(|it| it.0 == port.name).map(|it| it.1).or_else(default) {
            Some(slice) => Ok(slice),
            None => refuse!("`{}` has no buffer; add one to the {kind}", port.name),
        }
    };
    ports.iter().map(slice).collect()
}
