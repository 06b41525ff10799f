//! Front ends: WGSL, formulas and traced Rust, each to the same IR.

pub mod compose;
pub mod formula;
pub mod math;
mod math_source;
pub mod trace;
pub mod wgsl;

use crate::ir::{Program, Span};

/// The deepest that branches, loops and calls may nest.
const MAX_NESTING: usize = 100;

/// The longest source, in bytes.
const MAX_SOURCE: usize = 2 << 20;

/// Something wrong with a kernel's source. It converts to an [`Error`](crate::Error) that gives the line.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct SourceError {
    pub(crate) message: String,
    pub(crate) span: Span,
}

impl SourceError {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        Self { message: message.into(), span }
    }
}

type Result<T> = std::result::Result<T, SourceError>;

/// What an input is when the caller does not supply it.
#[derive(Clone, Debug, PartialEq)]
pub enum Fallback {
    Value(f64),
    /// Never the caller's to supply: it says whether the named input was.
    Given(String),
}

/// A kernel as a front end gives it.
#[derive(Clone, Debug)]
pub struct Lowered {
    pub program: Program,
    /// By input name.
    pub fallbacks: Vec<(String, Fallback)>,
}

/// Turns byte offsets into lines and columns.
struct Lines {
    starts: Vec<usize>,
    /// The offsets of bytes that continue a character.
    continuations: Vec<usize>,
}

impl Lines {
    fn new(text: &str) -> Result<Self> {
        if text.len() > MAX_SOURCE {
            let message = format!("the source is over the limit of {MAX_SOURCE} bytes; pass large tables as inputs");
            return Err(SourceError::new(Span::default(), message));
        }
        Ok(Self {
            starts: std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect(),
            continuations: (0..text.len()).filter(|&at| !text.is_char_boundary(at)).collect(),
        })
    }

    fn span(&self, offset: usize) -> Span {
        let line = self.starts.partition_point(|&start| start <= offset);
        let chars = |end: usize| end - self.continuations.partition_point(|&at| at < end);
        Span { line: line as u32, column: (chars(offset) - chars(self.starts[line - 1]) + 1) as u32 }
    }
}
