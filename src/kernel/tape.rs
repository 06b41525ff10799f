//! What reverse mode stores.

use std::collections::BTreeMap;

use super::{Kernel, Of, Options, Result};
use crate::ad::Mode;
use crate::ir::{Inst, Storage};

/// The memory that a gradient in reverse mode keeps for its backward sweep.
#[derive(Clone, Debug, PartialEq)]
pub struct Tape {
    /// `None` if the data decides. It then grows as the square root of the loops' trips.
    pub bytes_per_evaluation: Option<u64>,
    /// The lines whose values are stored, in order.
    pub lines: Vec<TapeLine>,
}

/// One source line's share of a [`Tape`].
#[derive(Clone, Debug, PartialEq)]
pub struct TapeLine {
    /// Counted from 1.
    pub line: u32,
    /// Its text, if the kernel has any.
    pub source: String,
    /// `None` if the data decides.
    pub bytes: Option<u64>,
}

impl Kernel {
    /// What reverse mode stores for the gradient by the options' `wrt`, in their precision.
    pub fn tape(&self, options: &Options) -> Result<Tape> {
        let compiled = self.compiled(Of::Grad, &Options { mode: Mode::Reverse, ..options.clone() })?;
        let program = &compiled.job.program;
        let mut lines: BTreeMap<u32, Option<u64>> = BTreeMap::new();
        program.body.walk(&mut |inst| {
            if let Inst::Alloc(array) = *inst
                && program[array].storage == Storage::Tape
            {
                let bytes =
                    program.number(program[array].len).map(|len| u64::from(len) * program.precision.bytes() as u64);
                let total = lines.entry(program[array].span.line).or_insert(Some(0));
                *total = total.zip(bytes).map(|(total, bytes)| total + bytes);
            }
        });
        let source = |line| self.definition().text.line(line).unwrap_or_default().trim().to_string();
        Ok(Tape {
            bytes_per_evaluation: lines.values().copied().sum(),
            lines: lines.into_iter().map(|(line, bytes)| TapeLine { line, source: source(line), bytes }).collect(),
        })
    }
}
