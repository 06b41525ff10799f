//! From a program to a listing: operations and memory. `regions.rs` has the control flow.
//!
//! A varying value is not computed where the program defines it. It *waits* until something needs it, so that it is
//! made just before its first user and reaches it in the accumulator. Waiting keeps the value's operands alive, so it
//! is limited to a short window.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::allocate::allocate;
use super::choose::{self, Ways};
use super::code::{Code, Executable, Home, Preset};
use super::facts::{Facts, is_shared};
use super::listing::{Listing, Reg, Step};
use crate::ir::{Args, Array, Block, Def, Inst, Op, Program, Scalar, Storage, Ty, Value};

/// How many later values a value may wait through.
const WINDOW: usize = 48;

pub struct Compiler<'a> {
    pub program: &'a Program,
    pub facts: Facts,
    pub listing: Listing,
    /// Where each value that has been computed is.
    pub regs: Vec<Option<Reg>>,
    /// The lanes that are running, unless all are.
    pub mask: Option<Reg>,
    /// Each result of a masked branch that holds another value in all the lanes that took neither arm.
    pub passed: FxHashMap<Value, Value>,
    executable: Executable,
    constants: FxHashMap<Scalar, Reg>,
    /// The latest varying values, of which those with no register are waiting.
    recent: VecDeque<Value>,
    /// For each value, the first recent one that uses it.
    users: Vec<Option<Value>>,
    /// For each local array, the mask that it was made under.
    owners: Vec<Option<Reg>>,
    /// The array that the next local one is put above.
    top: u32,
}

pub fn compile(program: &Program) -> Executable {
    let (values, arrays) = (program.values().len(), program.arrays().len());
    let mut compiler = Compiler {
        program,
        facts: Facts::of(program),
        listing: Listing::default(),
        regs: vec![None; values],
        mask: None,
        passed: FxHashMap::default(),
        executable: lay_out(program),
        constants: FxHashMap::default(),
        recent: VecDeque::new(),
        users: vec![None; values],
        owners: vec![None; arrays],
        top: arrays as u32,
    };
    let status = compiler.block(&program.body)[0];
    compiler.listing.copy(Reg::Port(compiler.executable.status), status);
    allocate(compiler.listing, compiler.executable)
}

/// Gives the ports of fixed width the first rows, where an element at a constant index is just another register.
fn lay_out(program: &Program) -> Executable {
    let mut it = Executable { rows: 1, status: 0, ..Executable::default() };
    for array in program.arrays() {
        let mut rows = |width: usize| {
            let (start, len) = (it.rows, width.max(1) as u32);
            it.rows = start.checked_add(len).expect("the ports have under 2³² scalars");
            Home::Rows { start, len }
        };
        let home = match &program[array].storage {
            Storage::Input(at) if program.inputs[*at].shared => Home::Shared(*at),
            Storage::Input(at) => {
                let port = &program.inputs[*at];
                it.inputs.push((port.clone(), *at, array.index()));
                if port.open { Home::Open(*at) } else { rows(port.width()) }
            }
            Storage::Output(at) => {
                it.outputs.push(array.index());
                rows(program.outputs[*at].width())
            }
            Storage::Table(items) => Home::Table(items.clone()),
            Storage::Local | Storage::Tape => Home::Local,
        };
        it.homes.push(home);
    }
    it
}

impl Compiler<'_> {
    /// Compiles a block, and gives its results.
    pub fn block(&mut self, block: &Block) -> Vec<Reg> {
        let top = self.top;
        for inst in &block.insts {
            match inst {
                Inst::Def(value) => self.define(inst, *value),
                Inst::Alloc(array) => self.alloc(*array),
                Inst::Store { array, index, value } => self.store(*array, *index, *value),
                Inst::If(it) => self.branch(it),
                Inst::Loop(it) => self.repeat(it),
                Inst::Note(_) => {}
                Inst::Call(_) | Inst::Fault { .. } => unreachable!("the program is not executable"),
            }
        }
        self.flush(None);
        self.top = top;
        block.results.iter().map(|&value| self.get(value)).collect()
    }

    pub fn constant(&mut self, scalar: Scalar) -> Reg {
        if let Some(&reg) = self.constants.get(&scalar) {
            return reg;
        }
        let reg = self.preset(Preset::Constant(scalar));
        self.constants.insert(scalar, reg);
        reg
    }

    fn preset(&mut self, preset: Preset) -> Reg {
        self.executable.presets.push((self.listing.fixed, preset));
        self.listing.fixed()
    }

    // Waiting

    fn define(&mut self, inst: &Inst, value: Value) {
        let is_a_row = matches!(self.program[value].def, Def::Load(array, index) if self.row(array, index).is_some());
        if !self.facts.varies(value) || is_a_row {
            self.get(value);
            return;
        }
        self.program.operands(inst, |arg| {
            if self.is_waiting(arg) {
                self.users[arg.index()].get_or_insert(value);
            }
        });
        self.recent.push_back(value);
        if self.recent.len() > WINDOW {
            let oldest = self.recent.pop_front().expect("the window is full");
            self.get(self.root(oldest));
        }
    }

    fn is_waiting(&self, value: Value) -> bool {
        self.regs[value.index()].is_none() && self.facts.varies(value)
    }

    /// The last of the waiting values that this one leads to. Computing that computes this one on the way.
    fn root(&self, mut value: Value) -> Value {
        while let Some(user) = self.users[value.index()].filter(|_| self.is_waiting(value)) {
            value = user;
        }
        value
    }

    /// Computes all that is waiting, with `last` as late as it can be.
    pub fn flush(&mut self, last: Option<Value>) {
        while let Some(value) = self.recent.pop_front() {
            let root = self.root(value);
            if Some(root) != last {
                self.get(root);
            }
        }
        last.map(|value| self.get(value));
    }

    /// The value's register. The value is computed now if it has not been.
    pub fn get(&mut self, value: Value) -> Reg {
        if let Some(reg) = self.regs[value.index()] {
            return reg;
        }
        let program = self.program;
        let reg = match &program[value].def {
            Def::Const(scalar) => self.constant(*scalar),
            Def::Len(array) => match program[*array].storage {
                Storage::Input(port) => self.preset(Preset::Len(port)),
                _ => unreachable!("only inputs are open"),
            },
            Def::Op(op, args) => self.operation(*op, args),
            Def::Load(array, index) => self.load(*array, *index),
            Def::Bound => unreachable!("{value:?} is used before its region"),
        };
        self.regs[value.index()] = Some(reg);
        reg
    }

    /// The registers of some operands. One that nothing else uses is computed last, and so need not be stored.
    fn get_all(&mut self, values: &[Value]) -> SmallVec<Reg, 3> {
        let mut order = Args::from(values);
        order.sort_by_key(|&value| (self.facts.uses(value) == 1, value));
        order.into_iter().for_each(|value| _ = self.get(value));
        values.iter().map(|&value| self.get(value)).collect()
    }

    // Operations

    fn operation(&mut self, op: Op, args: &[Value]) -> Reg {
        let ty = self.program[args[0]].ty;
        if choose::is_free(op, ty, self.program.precision) {
            return self.get(args[0]);
        }
        if let Some((ways, args)) = self.fuse(op, args).or_else(|| Some((choose::single(op, ty)?, args.into()))) {
            let regs = self.get_all(&args);
            return self.listing.compute(ways, &regs);
        }
        let mut regs = self.get_all(args);
        let to = self.listing.result(&regs);
        if to.varies() {
            regs.iter_mut().for_each(|reg| *reg = self.listing.spread(*reg));
        }
        let offset = self.executable.rare.len() as u32;
        self.executable.rare.push((op, args.iter().map(|&arg| self.program[arg].ty).collect()));
        self.listing.push(Step { offset, ..Step::new(Code::Rare, &regs, Some(to)) });
        to
    }

    /// One instruction for the operation and an operand that only it uses, and that instruction's operands.
    fn fuse(&self, op: Op, args: &[Value]) -> Option<(Ways, Args)> {
        let is_float = self.program[args[args.len() - 1]].ty == Ty::Float;
        let is_number = |value| self.program.constant(value).is_some_and(|it| !it.to_f64().is_nan());
        let by = |ways: Ways, args: &[Value]| Some((ways, Args::from(args)));
        match (op, args) {
            (Op::Mul, &[x, y]) if is_float && x == y => by(choose::SQUARE, &[x]),
            (Op::Min, &[_, y]) if is_float && is_number(y) => by(choose::LESSER, args),
            (Op::Max, &[_, y]) if is_float && is_number(y) => by(choose::GREATER, args),
            (Op::Select, &[cond, yes, no]) if is_float => match self.private(cond)? {
                (Op::Lt, sides) if *sides == [yes, no] => by(choose::LESSER, &[yes, no]),
                (Op::Lt, sides) if *sides == [no, yes] => by(choose::GREATER, &[yes, no]),
                _ => None,
            },
            (_, &[x, y]) => {
                [(1, y, x), (0, x, y)].into_iter().find_map(|(side, inner, other)| match (op, self.private(inner)?) {
                    (Op::And, (Op::Not, of)) => by(choose::AND_NOT, &[other, of[0]]),
                    (Op::Add, (Op::Abs, of)) if is_float => by(choose::ABS_ADD, &[of[0], other]),
                    (_, (inside, of)) if is_float => by(choose::fused(op, side, inside)?, &[of[0], of[1], other]),
                    _ => None,
                })
            }
            _ => None,
        }
    }

    /// The operation of a value that is waiting for its only user.
    fn private(&self, value: Value) -> Option<(Op, &[Value])> {
        match &self.program[value].def {
            Def::Op(op, args) if self.is_waiting(value) && self.facts.uses(value) == 1 => Some((*op, args)),
            _ => None,
        }
    }

    // Memory

    /// The element as a register, if it is always the same row.
    fn row(&self, array: Array, index: Value) -> Option<Reg> {
        let Home::Rows { start, len } = self.executable.homes[array.index()] else { return None };
        Some(Reg::Port(start + self.program.number(index)?.min(len - 1)))
    }

    /// A step on the element at a uniform index, which takes over the adding of any constant to it.
    fn access(&mut self, code: Code, array: Array, mut index: Value) -> Step {
        let mut offset = 0u32;
        while let Def::Op(op, args) = &self.program[index].def {
            match (op, args.get(1).and_then(|&arg| self.program.constant(arg))) {
                (Op::Add, Some(constant)) => offset = offset.wrapping_add(constant.to_f64() as i64 as u32),
                (Op::ToI32 | Op::ToU32, _) if self.program[args[0]].ty != Ty::Float => {}
                _ => break,
            }
            index = args[0];
        }
        Step { code, args: [None, Some(self.get(index)), None], to: None, array: array.index() as u32, offset }
    }

    fn load(&mut self, array: Array, index: Value) -> Reg {
        if let Some(row) = self.row(array, index) {
            return row;
        }
        let step = match self.facts.varies(index) {
            true => Step { array: array.index() as u32, ..Step::new(Code::Gather, &[self.get(index)], None) },
            false => self.access(Code::Load, array, index),
        };
        let to = match step.regs().next() {
            Some(index) if is_shared(self.program, array) => self.listing.result(&[index]),
            _ => self.listing.reg(true),
        };
        self.listing.push(Step { to: Some(to), ..step });
        to
    }

    fn store(&mut self, array: Array, index: Value, value: Value) {
        let regs = self.get_all(&[index, value]);
        for at in 0..self.recent.len() {
            if matches!(self.program[self.recent[at]].def, Def::Load(from, _) if from == array) {
                self.get(self.recent[at]);
            }
        }
        // Lanes that were not running when the array was made never read it.
        let mask = self.mask.filter(|&mask| self.owners[array.index()] != Some(mask));
        if let (Some(row), None) = (self.row(array, index), mask) {
            return self.listing.copy(row, regs[1]);
        }
        let mut step = match self.facts.varies(index) {
            true => Step { array: array.index() as u32, ..Step::new(Code::Scatter, &[regs[1], regs[0]], None) },
            false => self.access(if mask.is_some() { Code::StoreMasked } else { Code::Store }, array, index),
        };
        (step.args[0], step.args[2]) = (Some(self.listing.spread(regs[1])), mask);
        self.listing.push(step);
    }

    fn alloc(&mut self, array: Array) {
        let len = self.get(self.program[array].len);
        let (args, number) = ([Some(len), self.mask.filter(|_| len.varies()), None], array.index() as u32);
        self.listing.push(Step { code: Code::Alloc, args, to: None, array: number, offset: self.top });
        (self.top, self.owners[array.index()]) = (number, self.mask);
    }
}
