//! Rows that pass through workgroup memory.
//!
//! Users' arrays are row-major, so threads that each read or write their own row touch a cache line apiece, and a store
//! fills only part of a memory transaction. A workgroup's rows are one run of memory, though. Its threads copy that run
//! together, neighbours taking neighbouring words, and each then works on its own row of the copy.

use naga::{AddressSpace, BinaryOperator as Bin, MathFunction, Statement};

use super::body::{Home, Path};
use super::code::{Code, Expr};
use super::entry::{Binding, WORKGROUP};
use crate::ir::{Inst, Port, Program, Ty};

/// Rows of up to this many words are quicker through the cache.
const NARROW: usize = 4;

/// A workgroup's copy of its rows of one port.
#[derive(Clone, Copy)]
pub struct Tile {
    /// [`Binding::Input`] or [`Binding::Output`].
    pub port: Binding,
    width: u32,
}

impl Tile {
    /// The tiles that fit in `bytes`, outputs first. A program with loops has none: it is not bound by memory, and tiles
    /// leave room for fewer workgroups.
    pub fn plan(program: &Program, mut bytes: usize) -> Vec<Self> {
        let outputs = program.outputs.iter().enumerate().map(|(at, port)| (Binding::Output(at), port));
        let inputs = program.inputs.iter().enumerate().map(|(at, port)| (Binding::Input(at), port));
        let tile = |(binding, port): (Binding, &Port)| {
            let row = Some(port.width())
                .filter(|&width| width > NARROW && !port.open && !port.shared && port.narrow.is_none())?;
            // Each variable is rounded up to 16 bytes, which a workgroup's rows always are.
            bytes = bytes.checked_sub((row | 1) * WORKGROUP as usize * program.precision.bytes())?;
            Some(Self { port: binding, width: row as u32 })
        };
        let has_loops = program.has(|inst| matches!(inst, Inst::Loop(_)));
        outputs.chain(inputs).filter(|_| !has_loops).filter_map(tile).collect()
    }

    /// Rows are an odd number of words apart, so that the same element of each is in a different bank.
    fn stride(self) -> u32 {
        self.width | 1
    }

    fn root(self, code: &mut Code, cell: Ty) -> Expr {
        let base = code.scalar_type(cell);
        let ty = code.array_type(base, Some(self.stride() * WORKGROUP));
        code.global(&format!("tile_{:?}", self.port), AddressSpace::WorkGroup, None, ty, None)
    }

    /// A thread's own row.
    pub fn home(self, code: &mut Code, cell: Ty, thread: Expr) -> Home {
        let lane = code.with(Bin::Modulo, thread, WORKGROUP);
        let offset = code.with(Bin::Multiply, lane, self.stride());
        Home { root: self.root(code, cell), cell, path: Path::Flat { offset } }
    }

    /// One thread's part in filling the tile of an input, or emptying that of an output. The workgroup has `rows`, of
    /// which there is at least one, from `start` on in `buffer`.
    pub fn copy(self, code: &mut Code, (buffer, cell, start): (Expr, Ty, Expr), lane: Expr, rows: Expr) {
        let (tile, len) = (self.root(code, cell), code.with(Bin::Multiply, rows, self.width));
        let last = code.with(Bin::Subtract, len, 1);
        for turn in 0..self.width {
            let position = code.with(Bin::Add, lane, turn * WORKGROUP);
            let row = code.with(Bin::Divide, position, self.width);
            let padding = code.with(Bin::Multiply, row, self.stride() - self.width);
            let padded = code.index(Bin::Add, position, padding);
            // With no branch around them, a thread's loads are all in flight at once.
            let inside = code.math(MathFunction::Min, &[position, last]);
            let at = code.index(Bin::Add, start, inside);
            let (near, far) = (code.element(tile, padded), code.element(buffer, at));
            if self.port.is_written() {
                let (value, is_a_row) = (code.load(near), code.binary(Bin::Less, position, len));
                code.when(is_a_row, Statement::Store { pointer: far, value });
            } else {
                let value = code.load(far);
                code.store(near, value);
            }
        }
    }
}
