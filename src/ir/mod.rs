//! The intermediate representation: structured SSA over scalars.
//!
//! A [`Program`] computes one evaluation. It reads its input [`Port`]s and writes its output ports as flat arrays of
//! scalars, and its control flow is a tree of [`If`] and [`Loop`] regions that yield values. Programs are made only by
//! the [`Builder`], and every pass is a [`Rewrite`]: a walk that replays one program into a fresh builder.
//!
//! A program is *executable* when no [`Inst::Call`], [`Inst::Fault`], [`Op::Literal`] or [`Op::Detach`] is left,
//! nor on a GPU [`Op::Scale`], and its body yields one `u32`, the evaluation's status word. Back ends take only those.

mod batch;
mod builder;
mod flow;
mod op;
mod print;
mod range;
mod rewrite;
mod simplify;
mod verify;

use std::ops::Index;
use std::sync::Arc;

use rustc_hash::FxHashSet;

pub use batch::{Batch, Cancelled, Narrow, Precision, Progress, SUM_GROUP, Sink, Source, UNFINISHED, Word};
pub use builder::{Build, Builder, Head, Trip};
pub use flow::{Flow, Node};
pub use op::{Op, Scalar, Ty};
pub(crate) use rewrite::replays;
pub use rewrite::{Copier, Place, Replay, Rewrite};

/// The result of an instruction, a constant, or a parameter of a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(u32);

/// A flat run of scalars of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Array(u32);

impl Value {
    /// Its position in side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Array {
    /// Its position in side tables.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A place in the user's source, counted from 1. The default means "nowhere".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub line: u32,
    pub column: u32,
}

/// A named input or output: a row-major array of scalars for each evaluation.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Port {
    /// Members of a struct are named with dots: `camera.focal`.
    pub name: String,
    /// The type of its elements.
    pub ty: Ty,
    /// Empty for a scalar. A matrix is (columns, rows).
    pub shape: Vec<usize>,
    /// One more axis precedes `shape`, and the data decides its length. Inputs only.
    pub open: bool,
    /// The whole batch reads the same row. Inputs only.
    pub shared: bool,
    /// What its rows are sent to a GPU as, in place of words. Inputs only.
    pub(crate) narrow: Option<Narrow>,
}

impl Port {
    /// A port of fixed shape with a row for each evaluation.
    pub(crate) fn new(name: impl Into<String>, ty: Ty, shape: &[usize]) -> Self {
        Self { name: name.into(), ty, shape: shape.to_vec(), open: false, shared: false, narrow: None }
    }

    /// The scalars in a row, or in one step along the open axis.
    pub fn width(&self) -> usize {
        self.shape.iter().product()
    }
}

/// The operands of an operation.
pub type Args = smallvec::SmallVec<Value, 3>;

/// Where a value comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    /// In scope everywhere, with no instruction.
    Const(Scalar),
    /// The scalars in a row of an open input, as a `u32` under 2³¹. In scope everywhere, with no instruction.
    Len(Array),
    /// Computed by an [`Inst::Def`]. Operations are pure and total, so they may run when they are not needed.
    Op(Op, Args),
    /// Read by an [`Inst::Def`] at a `u32` index. Whoever builds a load or store keeps the index in range, except
    /// that the first [`Port::width`] elements of an empty open input may be read, and gives anything.
    Load(Array, Value),
    /// A parameter or result of a region or call.
    Bound,
}

#[derive(Clone, Debug)]
pub struct ValueInfo {
    pub ty: Ty,
    pub def: Def,
    pub span: Span,
    range: range::Range,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Storage {
    /// This evaluation's row of the numbered input port. Read-only.
    Input(usize),
    /// This evaluation's row of the numbered output port. Write-only; before faults are lowered, each element is
    /// written exactly once.
    Output(usize),
    /// Constants. Read-only.
    Table(Arc<[Scalar]>),
    /// Memory of this evaluation, from its [`Inst::Alloc`] to the end of that block. It starts with anything in it.
    Local,
    /// Local memory that reverse mode fills for its backward sweep. Back ends treat it as [`Storage::Local`].
    Tape,
}

#[derive(Clone, Debug)]
pub struct ArrayInfo {
    pub ty: Ty,
    /// A `u32`. For local memory it may be computed, and differ between evaluations.
    pub len: Value,
    pub storage: Storage,
    pub span: Span,
}

impl ArrayInfo {
    pub fn is_read_only(&self) -> bool {
        matches!(self.storage, Storage::Input(_) | Storage::Table(_))
    }

    pub fn is_local(&self) -> bool {
        matches!(self.storage, Storage::Local | Storage::Tape)
    }
}

/// Instructions in order, and the values that they yield to whatever holds the block.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub insts: Vec<Inst>,
    pub results: Vec<Value>,
}

#[derive(Clone, Debug)]
pub enum Inst {
    /// Computes a [`Def::Op`] or [`Def::Load`].
    Def(Value),
    Alloc(Array),
    Store {
        array: Array,
        index: Value,
        value: Value,
    },
    If(Box<If>),
    Loop(Box<Loop>),
    Call(Box<Call>),
    /// Marks the evaluation where `when` holds. It runs on, and the first fault of a kind is the one reported.
    Fault {
        when: Value,
        fault: Fault,
        span: Span,
    },
    /// Tells the tracer about the source. Only the reference interpreter meets these.
    Note(Box<Note>),
}

/// Runs one of two blocks; `outs` take its results.
#[derive(Clone, Debug)]
pub struct If {
    pub cond: Value,
    pub arms: [Block; 2],
    pub outs: Vec<Value>,
}

/// A loop that carries values from trip to trip:
///
/// ```text
/// index = 0; params = inits; go = enter
/// while go && index < count { run body; params = body.results; go = again; index += 1 }
/// outs = params; trips = index
/// ```
///
/// In a *counted* loop, `enter` and `again` are the constant `true`, so the trips are known on entry and nothing
/// reads `trips`. A loop with no bound has the constant `u32::MAX` as its `count`.
#[derive(Clone, Debug)]
pub struct Loop {
    pub count: Value,
    pub enter: Value,
    pub inits: Vec<Value>,
    pub index: Value,
    pub params: Vec<Value>,
    pub body: Block,
    pub again: Value,
    pub outs: Vec<Value>,
    pub trips: Value,
    pub span: Span,
}

/// A call to a function with a derivative rule of its own. All other functions are inlined by the front end.
#[derive(Clone, Debug)]
pub struct Call {
    /// Its position in [`Program::customs`].
    pub custom: usize,
    pub args: Vec<Value>,
    pub outs: Vec<Value>,
}

/// A function and its rule. Both have scalar `params`, and the ports and customs of the program that holds them.
#[derive(Clone, Debug)]
pub struct Custom {
    pub name: String,
    pub span: Span,
    pub function: Program,
    /// Yields, for each result of `function` in turn, its partial derivative by each float parameter.
    pub rule: Program,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    IndexOutOfRange,
    StepLimit,
    /// A result was differentiated through an infinite slope.
    Singular,
    /// A result is infinite or NaN.
    NotFinite,
    /// The quick form of the program does not cover this evaluation; the careful form must run it again.
    Redo,
}

/// The start of a source-level call or operation with its arguments, or (with no name) its end and its result.
#[derive(Clone, Debug)]
pub struct Note {
    pub name: Option<Arc<str>>,
    /// The scalars of each argument. An array too long to show has none.
    pub values: Vec<Vec<Value>>,
    pub span: Span,
}

/// A function of one evaluation.
#[derive(Clone, Debug)]
pub struct Program {
    /// The width of every [`Ty::Float`] in it.
    pub precision: Precision,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// Scalar parameters, for a program that is inlined into others. A kernel has none.
    pub params: Vec<Value>,
    pub body: Block,
    pub customs: Arc<[Custom]>,
    values: Vec<ValueInfo>,
    arrays: Vec<ArrayInfo>,
}

impl Index<Value> for Program {
    type Output = ValueInfo;

    fn index(&self, value: Value) -> &ValueInfo {
        &self.values[value.index()]
    }
}

impl Index<Array> for Program {
    type Output = ArrayInfo;

    fn index(&self, array: Array) -> &ArrayInfo {
        &self.arrays[array.index()]
    }
}

impl Program {
    /// The most values that a program may have at any stage.
    pub const MAX_VALUES: usize = 2_000_000;

    /// Every value ever made, used or not. Operands come before the values that use them.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value> + use<> {
        (0..self.values.len() as u32).map(Value)
    }

    /// Every array ever made, used or not.
    pub fn arrays(&self) -> impl ExactSizeIterator<Item = Array> + use<> {
        (0..self.arrays.len() as u32).map(Array)
    }

    pub fn constant(&self, value: Value) -> Option<Scalar> {
        match self[value].def {
            Def::Const(scalar) => Some(scalar),
            _ => None,
        }
    }

    /// The value of a constant `u32`: a count, length or index.
    pub fn number(&self, value: Value) -> Option<u32> {
        match self.constant(value) {
            Some(Scalar::U32(number)) => Some(number),
            _ => None,
        }
    }

    /// The least and greatest that an integer can be.
    pub fn range(&self, value: Value) -> (i64, i64) {
        self[value].range
    }

    /// Whether the loop's trips are known on entry.
    pub fn is_counted(&self, it: &Loop) -> bool {
        self.constant(it.again) == Some(Scalar::Bool(true))
    }

    /// The trips of a loop that [`Builder::fill`] made to copy or clear an array. It has no place in the source.
    pub fn filled(&self, it: &Loop) -> Option<u32> {
        let is_plain = || it.body.insts.iter().all(|inst| matches!(inst, Inst::Def(_) | Inst::Store { .. }));
        self.number(it.count)
            .filter(|_| it.span == Span::default() && it.params.is_empty() && self.is_counted(it) && is_plain())
    }

    /// Whether any instruction, at any depth, passes the test.
    pub fn has(&self, mut test: impl FnMut(&Inst) -> bool) -> bool {
        let mut found = false;
        self.body.walk(&mut |inst| found = found || test(inst));
        found
    }

    /// Calls `visit` on each value that the instruction itself reads, the results of its blocks included.
    pub fn operands(&self, inst: &Inst, mut visit: impl FnMut(Value)) {
        let mut all = |values: &[Value]| values.iter().copied().for_each(&mut visit);
        match inst {
            Inst::Def(value) => match &self[*value].def {
                Def::Op(_, args) => all(args),
                Def::Load(_, index) => all(&[*index]),
                _ => {}
            },
            Inst::Alloc(array) => all(&[self[*array].len]),
            Inst::Store { index, value, .. } => all(&[*index, *value]),
            Inst::If(it) => {
                all(&[it.cond]);
                it.arms.iter().for_each(|arm| all(&arm.results));
            }
            Inst::Loop(it) => {
                all(&[it.count, it.enter, it.again]);
                all(&it.inits);
                all(&it.body.results);
            }
            Inst::Call(call) => all(&call.args),
            Inst::Fault { when, .. } => all(&[*when]),
            Inst::Note(note) => note.values.iter().for_each(|values| all(values)),
        }
    }

    /// How many instructions read each value.
    pub fn uses(&self) -> Vec<u32> {
        let mut uses = vec![0; self.values().len()];
        self.body.walk(&mut |inst| self.operands(inst, |operand| uses[operand.index()] += 1));
        uses
    }

    /// The array that the instruction loads from or stores to, and the index.
    pub fn accessed(&self, inst: &Inst) -> Option<(Array, Value)> {
        match *inst {
            Inst::Store { array, index, .. } => Some((array, index)),
            Inst::Def(value) if let Def::Load(array, index) = self[value].def => Some((array, index)),
            _ => None,
        }
    }

    /// The array that the instruction loads from.
    pub fn loaded(&self, inst: &Inst) -> Option<Array> {
        match inst {
            Inst::Def(value) => match self[*value].def {
                Def::Load(array, _) => Some(array),
                _ => None,
            },
            _ => None,
        }
    }
}

impl Inst {
    /// The values that it defines inside its blocks, at any depth.
    pub fn inner_values(&self) -> FxHashSet<Value> {
        let mut values = FxHashSet::default();
        self.walk(&mut |inst| {
            values.extend(inst.outs());
            if let Inst::Loop(it) = inst {
                values.extend(it.params.iter().chain([&it.index, &it.trips]));
            }
        });
        values
    }

    /// The arrays that it allocates, at any depth.
    pub fn inner_arrays(&self) -> FxHashSet<Array> {
        let mut arrays = FxHashSet::default();
        self.walk(&mut |inst| {
            if let Inst::Alloc(array) = inst {
                arrays.insert(*array);
            }
        });
        arrays
    }

    /// The blocks directly inside it.
    pub fn blocks(&self) -> &[Block] {
        match self {
            Inst::If(it) => &it.arms,
            Inst::Loop(it) => std::slice::from_ref(&it.body),
            _ => &[],
        }
    }

    /// The values that it makes for the instructions after it, a loop's `trips` aside.
    pub fn outs(&self) -> &[Value] {
        match self {
            Inst::Def(value) => std::slice::from_ref(value),
            Inst::If(it) => &it.outs,
            Inst::Loop(it) => &it.outs,
            Inst::Call(call) => &call.outs,
            _ => &[],
        }
    }

    /// Visits it, then everything inside it, in program order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Inst)) {
        visit(self);
        self.blocks().iter().for_each(|block| block.walk(visit));
    }
}

impl Block {
    /// Visits every instruction at any depth, in program order.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Inst)) {
        self.insts.iter().for_each(|inst| inst.walk(visit));
    }
}
