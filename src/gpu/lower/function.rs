//! A program as a plain function, with a parameter for each input and a struct of the outputs as its result.

use naga::{BinaryOperator as Bin, TypeInner, VectorSize};

use super::body::{self, Frame, Home, Path};
use super::code::{Code, Expr, Type};
use super::locals::{Budget, Locals};
use crate::gpu::legalize::{Quirks, legalize};
use crate::ir::*;

/// Without a sentinel nothing could report a loop that was cut short, and without buffers it harms no one else.
const QUIRKS: Quirks = Quirks { cuts_loops: false, short_division: false, ..Quirks::ALL };

const UNLIMITED: Budget = Budget { each: u64::MAX, tape: u64::MAX, total: u64::MAX };

/// A module with no bindings, all of whose names start with `name`. Every array of the program has a fixed length.
/// Each of the `helpers` becomes a function, which is called for that operation on floats.
pub fn function(program: &Program, name: &str, helpers: &[(Op, Program)]) -> naga::Module {
    let program = &legalize(program, QUIRKS, &Vec::from_iter(helpers.iter().map(|it| it.0)));
    let locals = Locals::plan(program, UNLIMITED);
    let mut module = naga::Module::default();
    let define = |(op, body): &(Op, Program)| (*op, helper(&mut module, body, &format!("{name}_{}", op.name())));
    let helpers = helpers.iter().map(define).collect();
    let mut code = Code::new(&mut module, name, program.precision);
    code.helpers = helpers;

    let argument = |port: &Port| {
        let ty = natural(&mut code, port.ty, &port.shape);
        code.argument(&port.name, ty, None)
    };
    let arguments = program.inputs.iter().map(argument).collect();
    let member = |port: &Port| (port.name.clone(), natural(&mut code, port.ty, &port.shape));
    let mut members: Vec<_> = program.outputs.iter().map(member).collect();
    members.push(("status".into(), code.scalar_type(Ty::U32)));
    let ty = code.struct_type(&format!("{name}_result"), members);
    let result = code.variable("result", ty);

    let mut frame = Signature { program, name, arguments, result: Some(result) };
    let status = body::build(&mut code, &mut frame, program, &locals, &[]);
    let pointer = code.member(result, program.outputs.len() as u32);
    code.store(pointer, status);
    let value = code.load(result);
    code.give(value, ty);
    module
}

/// The function for a program that has parameters and one result in place of ports.
fn helper(module: &mut naga::Module, program: &Program, name: &str) -> naga::Handle<naga::Function> {
    let program = &legalize(program, QUIRKS, &[]);
    let mut code = Code::new(module, name, program.precision);
    let argument = |&param: &Value| {
        let ty = code.scalar_type(program[param].ty);
        // naga keeps parameters' names apart across a module, so an `x` here would rename the user's own.
        code.argument("operand", ty, None)
    };
    let arguments: Vec<Expr> = program.params.iter().map(argument).collect();
    let mut frame = Signature { program, name, arguments: arguments.clone(), result: None };
    let value = body::build(&mut code, &mut frame, program, &Locals::plan(program, UNLIMITED), &arguments);
    let ty = code.scalar_type(program[program.body.results[0]].ty);
    code.give(value, ty)
}

/// The type that a shader's author would give this shape: short last axes make a vector or matrix, and the rest arrays.
fn natural(code: &mut Code, ty: Ty, shape: &[usize]) -> Type {
    let size =
        |extent| [VectorSize::Bi, VectorSize::Tri, VectorSize::Quad].into_iter().find(|&it| it as usize == extent);
    let scalar = code.scalar(ty);
    match *shape {
        [] => code.scalar_type(ty),
        [extent] if let Some(size) = size(extent) => code.ty(TypeInner::Vector { size, scalar }),
        [columns, rows] if let (Some(columns), Some(rows), Ty::Float) = (size(columns), size(rows), ty) => {
            code.ty(TypeInner::Matrix { columns, rows, scalar })
        }
        [extent, ..] => {
            let base = natural(code, ty, &shape[1..]);
            code.array_type(base, Some(extent as u32))
        }
    }
}

struct Signature<'a> {
    program: &'a Program,
    name: &'a str,
    arguments: Vec<Expr>,
    result: Option<Expr>,
}

impl Frame for Signature<'_> {
    fn home(&mut self, code: &mut Code, array: Array) -> Home {
        let program = self.program;
        let nested = |port: &Port, is_value| Path::Nested { shape: port.shape.clone(), is_value };
        let (root, path) = match &program[array].storage {
            &Storage::Input(at) => {
                let is_computed =
                    |def: &Def| matches!(*def, Def::Load(from, at) if from == array && program.number(at).is_none());
                let (port, argument) = (&program.inputs[at], self.arguments[at]);
                if program.values().any(|value| is_computed(&program[value].def)) {
                    // A computed index into a value makes naga copy the whole value each time.
                    let copy = code.variable(&port.name, code.function.arguments[at].ty);
                    code.store(copy, argument);
                    (copy, nested(port, false))
                } else {
                    (argument, nested(port, true))
                }
            }
            &Storage::Output(at) => (
                code.member(self.result.expect("a helper has no ports"), at as u32),
                nested(&program.outputs[at], false),
            ),
            Storage::Table(items) => {
                (code.table(&format!("{}_table", self.name), items), Path::Flat { offset: code.uint(0) })
            }
            Storage::Local | Storage::Tape => unreachable!("local arrays have rooms"),
        };
        Home { root, cell: program[array].ty, path }
    }

    fn scratch(&mut self, _: &mut Code, _: Expr) -> Home {
        unreachable!("every local array is a variable")
    }

    fn capacity(&mut self, _: &mut Code) -> Expr {
        unreachable!("every local array is a variable")
    }

    fn len(&mut self, _: &mut Code, _: usize) -> Expr {
        unreachable!("no input is open")
    }

    /// An odd square is 1 modulo 8, so no square has both bit 0 and bit 2 set, which compilers do not know. The number
    /// that is squared takes in every argument, so that it stays unknown while any of them is.
    fn zero(&mut self, code: &mut Code) -> Expr {
        let program = self.program;
        let ports = program.inputs.iter().map(|port| (port.ty, port.shape.len()));
        let kinds = ports.chain(program.params.iter().map(|&param| (program[param].ty, 0)));
        let mut mixed = code.uint(0);
        for ((ty, rank), &argument) in kinds.zip(&self.arguments) {
            let first = (0..rank).fold(argument, |whole, _| code.member(whole, 0));
            let bits = if ty == Ty::Float { code.bits_of(first) } else { code.recode(first, ty, Ty::U32) };
            mixed = code.index(Bin::Add, mixed, bits);
        }
        let square = code.binary(Bin::Multiply, mixed, mixed);
        let shifted = code.with(Bin::ShiftRight, square, 2);
        let both = code.binary(Bin::And, square, shifted);
        let zero = code.with(Bin::And, both, 1);
        code.name(zero, "unknown_zero")
    }
}
