//! How a back end is handed a batch of evaluations: the contract that the CPU and the GPU both keep.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::{Scalar, Ty};

/// The width of floats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// About 7 digits. Every adapter has it.
    #[default]
    F32,
    /// About 16 digits. The CPU and some Vulkan adapters have it.
    F64,
}

impl Precision {
    /// The bytes in one float.
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

/// The unit in which a batch travels: a float of the program's precision.
///
/// Other types ride in a word too. An `f32` word holds their bits, and an `f64` word their value, since a shader cannot
/// read the bits of an `f64`. `true` is the integer 1.
pub trait Word: bytemuck::Pod + Default + PartialOrd + Into<f64> + std::fmt::Debug + Send + Sync {
    const PRECISION: Precision;

    /// The nearest float.
    fn from_f64(number: f64) -> Self;
    fn encode(scalar: Scalar) -> Self;
    fn decode(self, ty: Ty) -> Scalar;
}

impl Word for f32 {
    const PRECISION: Precision = Precision::F32;

    fn from_f64(number: f64) -> Self {
        number as f32
    }

    fn encode(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Float(x) => x as f32,
            other => f32::from_bits(other.to_f64() as i64 as u32),
        }
    }

    fn decode(self, ty: Ty) -> Scalar {
        match ty {
            Ty::Float => Scalar::Float(self.into()),
            Ty::I32 => Scalar::I32(self.to_bits() as i32),
            _ => Scalar::of(ty, self.to_bits().into()),
        }
    }
}

impl Word for f64 {
    const PRECISION: Precision = Precision::F64;

    fn from_f64(number: f64) -> Self {
        number
    }

    fn encode(scalar: Scalar) -> Self {
        scalar.to_f64()
    }

    fn decode(self, ty: Ty) -> Scalar {
        Scalar::of(ty, self)
    }
}

/// A type that takes fewer bytes than a word, in which floats may travel to a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Narrow {
    U8,
    U16,
    F32,
}

impl Narrow {
    pub fn bytes(self) -> usize {
        1 << self as usize
    }
}

/// The rows of one input port, converted on demand so that a batch is never copied whole. A shared port has only row 0.
pub trait Source<W>: Sync {
    /// The words in a row.
    fn width(&self) -> usize;

    /// Writes the rows one after another into `out`, which is exactly that long.
    fn fill(&self, rows: Range<usize>, out: &mut [W]);

    /// The rows, if they already lie in memory as [`Source::fill`] would write them.
    fn borrow(&self, _rows: Range<usize>) -> Option<&[W]> {
        None
    }

    /// The type that its rows have in memory, if that is narrow.
    fn narrow(&self) -> Option<Narrow> {
        None
    }

    /// Shows the bytes of some rows of a narrow source, a run at a time.
    fn stored(&self, _rows: Range<usize>, _show: &mut dyn FnMut(&[u8])) {
        unreachable!("the source is not narrow")
    }
}

/// Rows are summed in groups of this many, counted from row 0, so that a sum does not depend on how work was divided.
pub const SUM_GROUP: usize = 256;

/// The status word of an evaluation that a driver cut short. Programs yield words under 2³⁰.
pub const UNFINISHED: u32 = 1 << 30;

/// Where the outputs go, a slice for each output port.
pub enum Sink<'a, W> {
    /// Every row, one after another.
    Rows(Vec<&'a mut [W]>),
    /// One row, to which the evaluations with status word 0 are added, with the same bits on each run.
    Sum(Vec<&'a mut [f64]>),
}

/// The evaluations of one run.
pub struct Batch<'a, W> {
    /// One for each input port.
    pub inputs: &'a [&'a dyn Source<W>],
    pub outputs: Sink<'a, W>,
    /// Takes each evaluation's status word. Its length is the number of evaluations.
    pub status: &'a mut [u32],
    /// Is advanced by one for each evaluation, and may cancel the run.
    pub progress: &'a Progress,
}

/// A run's progress, which another thread may watch, and the means to cancel it.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicU64,
    total: AtomicU64,
    cancelled: std::sync::Arc<AtomicBool>,
    deadline: Option<Instant>,
}

/// The run was cancelled through its [`Progress`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the run was cancelled")]
pub struct Cancelled;

impl Progress {
    /// One that cancels its run at a deadline, with no other thread to watch it.
    pub fn until(deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..Self::default() }
    }

    /// How many evaluations or problems are finished, and how many there are.
    pub fn counts(&self) -> (u64, u64) {
        (self.done.load(Relaxed), self.total.load(Relaxed))
    }

    /// Makes the run stop soon with an error.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    pub(crate) fn begin(&self, total: usize) {
        self.done.store(0, Relaxed);
        self.total.store(total as u64, Relaxed);
    }

    pub(crate) fn advance(&self, count: usize) {
        self.done.fetch_add(count as u64, Relaxed);
    }

    pub(crate) fn check(&self) -> Result<(), Cancelled> {
        let late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        if late || self.cancelled.load(Relaxed) { Err(Cancelled) } else { Ok(()) }
    }

    /// One for inner work: it is cancelled with this one, and its counts go nowhere.
    pub(crate) fn quiet(&self) -> Self {
        Self { cancelled: self.cancelled.clone(), deadline: self.deadline, ..Self::default() }
    }
}
