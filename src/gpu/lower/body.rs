//! A program's instructions as the statements of a naga function.

use naga::{BinaryOperator as Bin, MathFunction, Statement};

use super::code::{Code, Expr};
use super::entry::NEEDS_SCRATCH;
use super::locals::{Locals, Room, TOO_MANY_WORDS};
use crate::ir::*;

/// Text back ends write an expression that is used once inside its user. This many deep, it gets a line of its own.
const NESTING: u8 = 4;

/// Where an array's elements are.
#[derive(Clone)]
pub struct Home {
    /// A pointer to the memory, or a function's argument.
    pub root: Expr,
    /// The type of the memory's cells, which may hold other types as words.
    pub cell: Ty,
    pub path: Path,
}

#[derive(Clone)]
pub enum Path {
    /// Element `i` is `root[offset + i]`.
    Flat { offset: Expr },
    /// Element `i` is `root[(offset + i) * threads + thread]`, so that neighbouring threads touch neighbouring cells.
    Interleaved { offset: Expr, threads: Expr, thread: Expr },
    /// Element `i` is number `offset + i` of the narrow ones that are packed into `root`. It is only read.
    Narrow { offset: Expr, kind: Narrow },
    /// `root` has an index for each axis of this shape. It is a value, or else a pointer.
    Nested { shape: Vec<usize>, is_value: bool },
}

/// What surrounds the function. Each request comes once for each thing, and is built in the function's prelude.
pub trait Frame {
    /// The home of a port or table.
    fn home(&mut self, code: &mut Code, array: Array) -> Home;
    /// The home of scratch words that start at `offset`. This request alone may be repeated, and builds nothing new.
    fn scratch(&mut self, code: &mut Code, offset: Expr) -> Home;
    /// How many words of scratch a thread has.
    fn capacity(&mut self, code: &mut Code) -> Expr;
    /// The scalars in a row of an open input.
    fn len(&mut self, code: &mut Code, port: usize) -> Expr;
    /// A loop's constant count, as the driver should see it.
    fn count(&mut self, _: &mut Code, count: Expr) -> Expr {
        count
    }
    /// A `u32` 0 that no compiler can know.
    fn zero(&mut self, code: &mut Code) -> Expr;
}

/// Builds the program, whose parameters are `args`, and gives its first result: the status word, if it has ports.
pub fn build(code: &mut Code, frame: &mut dyn Frame, program: &Program, locals: &Locals, args: &[Expr]) -> Expr {
    let variable = |&(ty, len): &(Ty, u32)| {
        let base = code.scalar_type(ty);
        let ty = code.array_type(base, Some(len));
        code.variable("local", ty)
    };
    let variables = locals.variables.iter().map(variable).collect();
    let (values, homes) = (vec![None; program.values().len()], vec![None; program.arrays().len()]);
    let (top, nesting) = (code.uint(locals.fixed), vec![0; values.len()]);
    let mut body = Body { code, frame, program, locals, variables, values, nesting, homes, top, zero: None };
    body.bind(&program.params, args);
    body.block(&program.body)[0]
}

struct Body<'a, 'm> {
    code: &'a mut Code<'m>,
    frame: &'a mut dyn Frame,
    program: &'a Program,
    locals: &'a Locals,
    variables: Vec<Expr>,
    values: Vec<Option<Expr>>,
    nesting: Vec<u8>,
    homes: Vec<Option<Home>>,
    /// The first free word of this thread's scratch.
    top: Expr,
    zero: Option<Expr>,
}

impl Body<'_, '_> {
    // Values

    fn bind(&mut self, values: &[Value], exprs: &[Expr]) {
        values.iter().zip(exprs).for_each(|(value, &expr)| self.values[value.index()] = Some(expr));
    }

    fn get(&mut self, value: Value) -> Expr {
        if let Some(expr) = self.values[value.index()] {
            return expr;
        }
        let expr = match self.program[value].def {
            // No literal may be infinite or NaN, and WGSL extends that to anything it can fold.
            Def::Const(Scalar::Float(x)) if !x.is_finite() => {
                let zero = self.zero();
                self.code.in_prelude(|code| {
                    let bits = code.with(Bin::InclusiveOr, zero, (x as f32).to_bits());
                    let float = code.float_of(bits);
                    code.name(float, if x.is_nan() { "not_a_number" } else { "infinite" })
                })
            }
            Def::Const(scalar) => self.code.literal(scalar),
            Def::Len(array) => match self.program[array].storage {
                Storage::Input(port) => self.code.in_prelude(|code| self.frame.len(code, port)),
                _ => unreachable!("only inputs are open"),
            },
            _ => unreachable!("{value:?} is used before it is defined"),
        };
        self.bind(&[value], &[expr]);
        expr
    }

    fn get_all(&mut self, values: &[Value]) -> Vec<Expr> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    fn zero(&mut self) -> Expr {
        *self.zero.get_or_insert_with(|| self.code.in_prelude(|code| self.frame.zero(code)))
    }

    /// Mesa 26 regroups products even around a factor that it does not know, so an `f32` goes through its bits. An
    /// `f64` has none to read, and is multiplied by an unknown 1.
    fn opaque(&mut self, x: Expr) -> Expr {
        let (zero, code) = (self.zero(), &mut *self.code);
        if code.precision == Precision::F32 {
            let bits = code.bits_of(x);
            let same = code.binary(Bin::ExclusiveOr, bits, zero);
            return code.float_of(same);
        }
        let one = code.with(Bin::Add, zero, 1);
        let one = code.cast(one, naga::Scalar::F64);
        code.binary(Bin::Multiply, x, one)
    }

    fn define(&mut self, value: Value) {
        let info = &self.program[value];
        let expr = match &info.def {
            Def::Op(Op::Opaque, args) => {
                let operand = self.get(args[0]);
                self.opaque(operand)
            }
            Def::Op(op, args) => {
                let is_float = self.program[args[0]].ty == Ty::Float;
                let args = self.get_all(args);
                match self.code.helpers.iter().find(|helper| helper.0 == *op && is_float) {
                    Some(&(_, function)) => self.code.call(function, args),
                    None => self.code.op(*op, &args, info.ty),
                }
            }
            Def::Load(array, index)
                if let Home { root, path: Path::Narrow { offset, kind }, .. } = self.home(*array) =>
            {
                let index = self.get(*index);
                let at = self.code.index(Bin::Add, offset, index);
                super::narrow::read(self.code, root, kind, at)
            }
            Def::Load(array, index) => {
                let (place, cell) = self.element(*array, *index);
                let is_value = matches!(self.home(*array).path, Path::Nested { is_value: true, .. });
                let word = if is_value { place } else { self.code.load(place) };
                self.code.recode(word, cell, info.ty)
            }
            def => unreachable!("{def:?} needs no instruction"),
        };
        let mut nesting = 0;
        self.program.operands(&Inst::Def(value), |operand| nesting = nesting.max(self.nesting[operand.index()] + 1));
        if nesting == NESTING {
            self.code.name(expr, "v");
        }
        self.nesting[value.index()] = nesting % NESTING;
        self.bind(&[value], &[expr]);
    }

    // Memory

    fn home(&mut self, array: Array) -> Home {
        let make = || {
            self.code.in_prelude(|code| match self.locals.rooms[array.index()] {
                Some(Room::Variable(at)) => Home {
                    root: self.variables[at],
                    cell: self.program[array].ty,
                    path: Path::Flat { offset: code.uint(0) },
                },
                Some(Room::Scratch(at)) => {
                    let offset = code.uint(self.locals.offsets[at]);
                    self.frame.scratch(code, offset)
                }
                None => self.frame.home(code, array),
            })
        };
        self.homes[array.index()].get_or_insert_with(make).clone()
    }

    /// An element's place, and the type of the cell there.
    fn element(&mut self, array: Array, index: Value) -> (Expr, Ty) {
        let (Home { root, cell, path }, index) = (self.home(array), self.get(index));
        let code = &mut *self.code;
        let at = match path {
            Path::Flat { offset } => code.index(Bin::Add, offset, index),
            Path::Interleaved { offset, threads, thread } => {
                let slot = code.index(Bin::Add, offset, index);
                code.mul_add(slot, threads, thread)
            }
            Path::Narrow { .. } => unreachable!("a narrow element has no place of its own"),
            Path::Nested { shape, .. } => {
                let step = |whole, axis: usize| {
                    let along = code.with(Bin::Divide, index, shape[axis + 1..].iter().product::<usize>() as u32);
                    let along = if axis == 0 { along } else { code.with(Bin::Modulo, along, shape[axis] as u32) };
                    code.element(whole, along)
                };
                return ((0..shape.len()).fold(root, step), cell);
            }
        };
        (code.element(root, at), cell)
    }

    /// Takes an array with a computed length from the top of the scratch, or stops the thread with what it needs.
    fn allocate(&mut self, array: Array) {
        let (len, offset) = (self.get(self.program[array].len), self.top);
        let code = &mut *self.code;
        let (home, capacity) = code.in_prelude(|code| (self.frame.scratch(code, offset), self.frame.capacity(code)));
        self.homes[array.index()] = Some(home);
        let most = code.uint(TOO_MANY_WORDS);
        let len = code.math(MathFunction::Min, &[len, most]);
        self.top = code.index(Bin::Add, offset, len);
        let (overflows, request) =
            (code.binary(Bin::Greater, self.top, capacity), code.with(Bin::InclusiveOr, self.top, NEEDS_SCRATCH));
        code.when(overflows, Statement::Return { value: Some(request) });
    }

    // Control flow

    fn block(&mut self, block: &Block) -> Vec<Expr> {
        let top = self.top;
        for inst in &block.insts {
            match inst {
                Inst::Def(value) => self.define(*value),
                Inst::Alloc(array) if self.program.number(self.program[*array].len).is_some() => {}
                Inst::Alloc(array) => self.allocate(*array),
                Inst::Store { array, index, value } => {
                    let ((pointer, cell), expr) = (self.element(*array, *index), self.get(*value));
                    let word = self.code.recode(expr, self.program[*value].ty, cell);
                    self.code.store(pointer, word);
                }
                Inst::If(it) => self.branch(it),
                Inst::Loop(it) => self.repeat(it),
                Inst::Call(_) | Inst::Fault { .. } | Inst::Note(_) => unreachable!("the program is not executable"),
            }
        }
        self.top = top;
        self.get_all(&block.results)
    }

    fn variables(&mut self, name: &str, values: &[Value]) -> Vec<Expr> {
        let variable = |&value: &Value| {
            let ty = self.code.scalar_type(self.program[value].ty);
            self.code.variable(name, ty)
        };
        values.iter().map(variable).collect()
    }

    fn write(&mut self, variables: &[Expr], exprs: &[Expr]) {
        variables.iter().zip(exprs).for_each(|(&variable, &expr)| self.code.store(variable, expr));
    }

    fn read(&mut self, values: &[Value], variables: &[Expr]) {
        let loaded: Vec<Expr> = variables.iter().map(|&variable| self.code.load(variable)).collect();
        self.bind(values, &loaded);
    }

    fn branch(&mut self, it: &If) {
        let (condition, merged) = (self.get(it.cond), self.variables("merged", &it.outs));
        let [accept, reject] = it.arms.each_ref().map(|arm| {
            self.code.open();
            let results = self.block(arm);
            self.write(&merged, &results);
            self.code.close()
        });
        self.code.push(Statement::If { condition, accept, reject });
        self.read(&it.outs, &merged);
    }

    /// The test is at the top, so that only carried values outlive the loop: SwiftShader lets later trips of a thread's
    /// neighbours overwrite any other. All carried values are read before any is written, so they can trade places.
    fn repeat(&mut self, it: &Loop) {
        let counted = self.program.is_counted(it);
        let (counter, carried) = (self.variables("trip", &[it.index]), self.variables("carried", &it.params));
        let go = if counted { Vec::new() } else { self.variables("go", &[it.enter]) };
        let (zero, enter, inits) = (self.code.uint(0), self.get(it.enter), self.get_all(&it.inits));
        self.write(&counter, &[zero]);
        self.write(&go, &[enter]);
        self.write(&carried, &inits);

        self.code.open();
        self.read(&[it.index], &counter);
        let (index, mut count) = (self.get(it.index), self.get(it.count));
        if counted && self.program.number(it.count).is_some() {
            count = self.code.in_prelude(|code| self.frame.count(code, count));
        }
        let mut tests: Vec<Expr> = go.iter().map(|&go| self.code.load(go)).collect();
        if counted || self.program.number(it.count) != Some(u32::MAX) {
            tests.push(self.code.binary(Bin::Less, index, count));
        }
        let test = tests.into_iter().reduce(|a, b| self.code.binary(Bin::And, a, b));
        self.code.break_unless(test.expect("a loop has a count or a condition"));
        self.read(&it.params, &carried);
        let results = self.block(&it.body);
        let (again, next) = (self.get(it.again), self.code.with(Bin::Add, index, 1));
        self.write(&carried, &results);
        self.write(&go, &[again]);
        self.write(&counter, &[next]);
        self.code.close_loop();

        self.read(&it.outs, &carried);
        if !counted {
            self.read(&[it.trips], &counter);
        }
    }
}
