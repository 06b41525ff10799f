//! The instruction set.

use std::sync::Arc;

use crate::ir::{Op, Port, Scalar, Ty};

/// What an instruction does to its operands `a`, `b` and `c`. `a` comes from the accumulator, and the result stays
/// there. Since only `a` is free to read, most operations have a code for each operand that could be it.
///
/// The arithmetic is defined in `machine.rs`. Codes that start with `I` take either kind of integer, or signed ones
/// where there is also a code with `U`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub enum Code {
    Copy, Neg, Abs, Square, Sqrt, InverseSqrt, Floor, Ceil, Round, Trunc, Mantissa, Exponent, IsFinite, Not,
    INeg, IAbs, FromI32, FromU32, ToI32, ToU32,

    Add, Sub, SubFrom, Mul, Scale, Div, DivInto, Min, Max, Lesser, Greater, AbsAdd, AddAbs, Ldexp,
    Eq, Ne, Lt, Le, Gt, Ge, And, AndNot, NotAnd, Or, Xor,
    IAdd, ISub, ISubFrom, IMul, IMin, IMax, UMin, UMax, IEq, INe, ILt, ILe, IGt, IGe, ULt, ULe, UGt, UGe,
    Shl, IShr, UShr,

    Fma, FmaOnto, Select, KeepIf, ReplaceIf,
    MulAdd, MulSub, MulSubFrom, AddProduct, SubProduct, SubFromProduct, MulMul, MulProduct, AddMul, SubMul,
    SubFromMul, MulSum, MulDifference,

    /// [`Code::Fma`], and then again with the uniform `offset` for `c`: two steps of a polynomial.
    FmaTwice,
    /// [`Code::AddProduct`], and then again with `array` for `b` and `offset` for `c`.
    AddProducts,
    /// The uniform `b`, in every lane.
    Splat,
    /// The element of `array` at the uniform `b` plus `offset`.
    Load,
    /// Writes `a` to the element of `array` at the uniform `b` plus `offset`.
    Store,
    /// The same, in the lanes of the mask `c`.
    StoreMasked,
    /// Goes to `offset`.
    Jump,
    /// Goes to `offset` unless `a` holds in some lane.
    Skip,
    /// Adds 1 to the index `b`, and goes to `offset` if that is under the count `c` and `a` holds in some lane.
    Next,

    // The machine stops at the rest, which take all their operands from memory.
    /// The element of `array` at `a`.
    Gather,
    /// Writes `a` to the element of `array` at `b`, in the lanes of the mask `c` if there is one.
    Scatter,
    /// Makes room for `array` above the array `offset`, as long as any `a` in the mask `b`, if there is one.
    Alloc,
    /// Evaluates [`Executable::rare`] number `offset`, lane by lane.
    Rare,
    Stop,
}

impl Code {
    /// Whether the machine leaves it to its driver.
    pub fn stops(self) -> bool {
        self as u16 >= Code::Gather as u16
    }

    /// Whether it is a function of `a`, `b` and `c` alone.
    pub fn is_arithmetic(self) -> bool {
        (self as u16) < Code::FmaTwice as u16
    }

    pub fn jumps(self) -> bool {
        matches!(self, Code::Jump | Code::Skip | Code::Next)
    }

    /// What the machine dispatches on.
    pub const fn key(self, form: u16) -> u16 {
        self as u16 * (form::UNIFORM + 1) + form
    }
}

/// Which operands are uniform. The first four forms combine as bits.
pub mod form {
    pub const VARYING: u16 = 0;
    pub const B: u16 = 1;
    pub const C: u16 = 2;
    pub const BC: u16 = B | C;
    /// All of them, and the result. The accumulator is left alone.
    pub const UNIFORM: u16 = 4;
}

/// An operand that is not there.
pub const ABSENT: u32 = u32::MAX;

/// Where an instruction finds its first operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Accumulator,
    /// The row `a`.
    Row,
    /// The element of `array` at the uniform `a` plus `offset`.
    Element,
}

/// One instruction. Operands are rows of the block's memory, or positions among the uniforms.
#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub key: u16,
    pub start: Start,
    /// Whether the accumulator is afterwards written to `to`.
    pub store: bool,
    pub a: u32,
    pub b: u32,
    pub c: u32,
    pub to: u32,
    pub array: u32,
    pub offset: u32,
    pub code: Code,
}

impl Instruction {
    pub fn form(&self) -> u16 {
        self.key - self.code.key(form::VARYING)
    }

    pub fn is_uniform(&self) -> bool {
        self.form() == form::UNIFORM
    }
}

/// Where an array's elements lie.
#[derive(Clone, Debug)]
pub enum Home {
    /// In the block's memory from this row on: a port of fixed width.
    Rows {
        start: u32,
        len: u32,
    },
    /// In the block's memory above the registers: this input port, which is open.
    Open(usize),
    /// Once for the whole batch: this input port.
    Shared(usize),
    Table(Arc<[Scalar]>),
    /// Wherever [`Code::Alloc`] puts it.
    Local,
}

/// What a uniform holds before anything runs.
#[derive(Clone, Copy, Debug)]
pub enum Preset {
    Constant(Scalar),
    /// The width of this input port.
    Len(usize),
}

/// A compiled program, good for blocks of any width.
#[derive(Debug, Default)]
pub struct Executable {
    /// The work that is the same for the whole batch, then from `entry` on that of a block. Both end in [`Code::Stop`].
    pub instructions: Vec<Instruction>,
    pub entry: usize,
    /// The rows that ports of fixed width and varying registers take.
    pub rows: u32,
    pub uniforms: u32,
    pub presets: Vec<(u32, Preset)>,
    /// One for each array. The position after the last stands for all that lies under the local arrays.
    pub homes: Vec<Home>,
    /// Operations that have no code, and the types of their operands.
    pub rare: Vec<(Op, Vec<Ty>)>,
    /// Each port that a block has rows of, its position among the inputs, and its array.
    pub inputs: Vec<(Port, usize, usize)>,
    /// Each output port's array.
    pub outputs: Vec<usize>,
    /// The row of the status word.
    pub status: u32,
}
