//! Expressions, both in functions and at module scope.

use naga::{ArraySize, BinaryOperator, Expression, Handle, Literal, RelationalFunction, TypeInner, UnaryOperator};

use super::builtin::{self, broadcast, dot};
use super::data::{self, Data, Part};
use super::translate::Translator;
use crate::front::{Result, compose};
use crate::ir::{Builder, Op, Precision, Scalar, Ty, Value};

/// The arena that an expression's operands are in.
#[derive(Clone, Copy, PartialEq)]
enum Scope {
    Module,
    Function,
}

impl<'a> Translator<'a, '_> {
    pub fn define(&mut self, handle: Handle<Expression>, value: Data) {
        let frame = self.frame();
        frame.values[handle.index()] = Some(value);
        if frame.function.named_expressions.contains_key(&handle) {
            frame.named.push(handle);
        }
    }

    /// Evaluates an expression of the current function here.
    pub fn emit(&mut self, handle: Handle<Expression>) -> Result<()> {
        let value = self.evaluate(handle, Scope::Function)?;
        self.define(handle, value);
        Ok(())
    }

    /// The value of an expression that was emitted, or that needs no emitting.
    pub fn value(&mut self, handle: Handle<Expression>) -> Result<Data> {
        match self.frame().values[handle.index()].clone() {
            Some(value) => Ok(value),
            None => self.evaluate(handle, Scope::Function),
        }
    }

    pub fn scalar(&mut self, handle: Handle<Expression>) -> Result<Value> {
        Ok(self.value(handle)?[0].read(&mut self.b)[0])
    }

    pub fn global_expression(&mut self, handle: Handle<Expression>) -> Result<Data> {
        self.evaluate(handle, Scope::Module)
    }

    fn operand(&mut self, handle: Handle<Expression>, scope: Scope) -> Result<Data> {
        let span = self.b.span;
        let value = if scope == Scope::Module { self.global_expression(handle) } else { self.value(handle) };
        self.b.span = span;
        value
    }

    /// The type of an expression, or of what it points to.
    fn type_of(&mut self, handle: Handle<Expression>, scope: Scope) -> &'a TypeInner {
        let parsed = self.parsed;
        let resolution = if scope == Scope::Module { &parsed.info[handle] } else { &self.frame().info[handle].ty };
        match resolution.inner_with(&parsed.module.types) {
            TypeInner::Pointer { base, .. } => &parsed.module.types[*base].inner,
            other => other,
        }
    }

    fn evaluate(&mut self, handle: Handle<Expression>, scope: Scope) -> Result<Data> {
        let module = &self.parsed.module;
        let arena =
            if scope == Scope::Module { &module.global_expressions } else { &self.frame().function.expressions };
        self.at(arena.get_span(handle))?;
        let depth = self.frame_depth();
        let one = |value| vec![Part::Values(vec![value])];
        Ok(match arena[handle] {
            Expression::Literal(literal) => one(self.literal(literal, arena.get_span(handle))?),
            Expression::Constant(constant) => self.global_expression(module.constants[constant].init)?,
            Expression::Override(it) => one(self.override_value(it)?),
            Expression::ZeroValue(ty) => {
                let fields = self.fields_of(ty, "")?;
                match fields.iter().map(|port| port.width()).sum::<usize>() {
                    ..=16 => fields.iter().map(|port| Part::Values(vec![self.b.zero(port.ty); port.width()])).collect(),
                    _ => self.variable(&fields, depth),
                }
            }
            Expression::Compose { ty, ref components } => {
                self.fields_of(ty, "")?;
                let items = components.iter().map(|&it| self.operand(it, scope)).collect::<Result<Vec<_>>>()?;
                let field = |b: &mut Builder, at| {
                    let whole = Part::concat(b, depth, &items.iter().map(|item: &Data| &item[at]).collect::<Vec<_>>());
                    if whole.len() > 16 { whole.in_memory(b, depth) } else { whole }
                };
                match module.types[ty].inner {
                    TypeInner::Struct { .. } => items.concat(),
                    _ => (0..items[0].len()).map(|at| field(&mut self.b, at)).collect(),
                }
            }
            Expression::Access { base, index } => {
                let index = self.operand(index, scope)?[0].read(&mut self.b)[0];
                self.access(base, index, scope)?
            }
            Expression::AccessIndex { base, index } => {
                let index = self.b.uint(index as usize);
                self.access(base, index, scope)?
            }
            Expression::Splat { size, value } => {
                vec![Part::Values(self.operand(value, scope)?[0].read(&mut self.b).repeat(size as usize))]
            }
            Expression::Swizzle { size, vector, pattern } => {
                let lanes = self.operand(vector, scope)?[0].read(&mut self.b);
                vec![Part::Values(pattern[..size as usize].iter().map(|&lane| lanes[lane as usize]).collect())]
            }
            Expression::FunctionArgument(at) => self.frame().args[at as usize].clone(),
            Expression::LocalVariable(local) => self.frame().locals[local.index()].clone(),
            Expression::GlobalVariable(global) => {
                self.fields_of(module.global_variables[global].ty, "")?;
                let message = "only `var<storage>`, `var<uniform>` and `var<private>` are supported at module scope";
                self.globals.get(&global).cloned().ok_or_else(|| self.error(message))?
            }
            Expression::Load { pointer } => {
                self.operand(pointer, scope)?.iter().map(|part| part.load(&mut self.b, depth)).collect()
            }
            Expression::ArrayLength(array) => {
                let pointer = self.operand(array, scope)?;
                one(self.open_length(&pointer))
            }
            ref other => {
                let start = arena.get_span(handle).to_range().map(|range| range.start);
                let predefined = start.and_then(|start| self.parsed.edited.predefined.get(&start)).copied();
                self.operation(other, predefined, scope)?
            }
        })
    }

    fn literal(&mut self, literal: Literal, span: naga::Span) -> Result<Value> {
        let scalar = match literal {
            // Lifting leaves only whole numbers, which naga has rounded if they are large. Anything else it folded.
            Literal::F32(x) if self.parsed.lifted && (x.fract() != 0.0 || x.abs() >= 16_777_216.0) => {
                let exact = span.to_range().and_then(|range| self.parsed.edited.whole_number(range));
                let message = "this constant would be rounded to f32; write its numbers with a decimal point";
                Scalar::Float(exact.filter(|&it| it as f32 == x).ok_or_else(|| self.error(message))?)
            }
            Literal::F64(_) if self.b.precision == Precision::F32 && !self.is_trusted() => {
                return Err(self.error("write kernels with f32; --precision f64 widens them, literals included"));
            }
            Literal::F32(x) => Scalar::Float(x.into()),
            Literal::F64(x) => Scalar::Float(x),
            Literal::I32(x) => Scalar::I32(x),
            Literal::U32(x) => Scalar::U32(x),
            Literal::Bool(x) => Scalar::Bool(x),
            _ => return Err(self.error("only f32, i32, u32 and bool numbers are supported")),
        };
        Ok(self.b.scalar(scalar))
    }

    /// The number of elements in a runtime-sized array.
    fn open_length(&mut self, pointer: &Data) -> Value {
        let b = &mut self.b;
        let lengths: Vec<_> =
            pointer.iter().map(|it| b.with(Op::Div, b[it.place().array].len, it.len() as f64)).collect();
        lengths.into_iter().reduce(|least, length| b.min(least, length)).expect("every type has a field")
    }

    /// A member or element of a value or through a pointer.
    fn access(&mut self, base: Handle<Expression>, index: Value, scope: Scope) -> Result<Data> {
        let whole = self.operand(base, scope)?;
        let count = match *self.type_of(base, scope) {
            TypeInner::Struct { ref members, .. } => {
                let at = self.b.number(index).expect("members have constant positions") as usize;
                let count = |member: &naga::StructMember| data::field_count(&self.parsed.module, member.ty);
                return Ok(whole[members[..at].iter().map(count).sum()..][..count(&members[at])].to_vec());
            }
            TypeInner::Vector { size, .. } | TypeInner::ValuePointer { size: Some(size), .. } => Some(size as usize),
            TypeInner::Matrix { columns, .. } => Some(columns as usize),
            TypeInner::Array { size: ArraySize::Constant(len), .. } => Some(len.get() as usize),
            _ => None,
        };
        let len = match count {
            Some(count) => self.b.uint(count),
            None => self.open_length(&whole),
        };
        let index = if self.is_trusted() { self.b.convert(index, Ty::U32) } else { self.b.checked(index, len) };
        let depth = self.frame_depth();
        Ok(whole.iter().map(|part| part.element(&mut self.b, depth, index, part.len() / count.unwrap_or(1))).collect())
    }

    /// An operator, conversion or built-in function.
    fn operation(&mut self, expression: &Expression, predefined: Option<Op>, scope: Scope) -> Result<Data> {
        let (name, operands) = match (expression, predefined) {
            (&Expression::Derivative { expr, .. }, Some(op)) => (op.name().into(), vec![expr]),
            (&Expression::Math { arg, arg1: Some(arg1), .. }, Some(op)) => (op.name().into(), vec![arg, arg1]),
            (&Expression::Math { fun, arg, arg1, arg2, arg3 }, _) => {
                (builtin::name(fun), [Some(arg), arg1, arg2, arg3].into_iter().flatten().collect())
            }
            (&Expression::Unary { op, expr }, _) => (["-", "!", "~"][op as usize].into(), vec![expr]),
            (&Expression::Binary { op, left, right }, _) => (binary(op).0.into(), vec![left, right]),
            (&Expression::Select { condition, accept, reject }, _) => {
                ("select".into(), vec![reject, accept, condition])
            }
            (&Expression::Relational { fun, argument }, _) => (format!("{fun:?}").to_lowercase(), vec![argument]),
            (&(Expression::As { expr, .. } | Expression::Bitcast { expr, .. }), _) => (String::new(), vec![expr]),
            (Expression::Derivative { .. }, _) => {
                return Err(
                    self.error("`dpdx`, `dpdy` and `fwidth` are not supported: an evaluation has no neighbours")
                );
            }
            _ => return Err(self.error("textures are not supported; pass their data as `var<storage>`")),
        };
        let data = operands.iter().map(|&operand| self.operand(operand, scope)).collect::<Result<Vec<_>>>()?;
        let types: Vec<&TypeInner> = operands.iter().map(|&operand| self.type_of(operand, scope)).collect();
        let compute = |this: &mut Self| {
            let args: Vec<_> = data.iter().map(|arg| data::scalars(&mut this.b, arg)).collect();
            let fields = this.apply(expression, predefined, &args, &types).map_err(|message| this.error(message))?;
            Ok(fields.into_iter().map(Part::Values).collect())
        };
        // Lifting adds products with 1 that the source does not have.
        let is_one = |&operand: &Handle<Expression>| {
            let call =
                self.frames.last().filter(|_| scope == Scope::Function).map(|it| &it.function.expressions[operand]);
            matches!(call, Some(&Expression::CallResult(function)) if self.parsed.name(function) == super::edit::ONE)
        };
        if name.is_empty() || operands.iter().any(is_one) { compute(self) } else { self.noted(&name, &data, compute) }
    }

    /// The scalars of each field of an operation's result.
    fn apply(
        &mut self,
        expression: &Expression,
        predefined: Option<Op>,
        args: &[Vec<Value>],
        types: &[&TypeInner],
    ) -> std::result::Result<Vec<Vec<Value>>, String> {
        let b = &mut self.b;
        let each = |b: &mut Builder, op: Op| broadcast(b, args, |b, args| b.op(op, args));
        Ok(vec![match (expression, predefined) {
            (Expression::Derivative { .. } | Expression::Math { .. }, Some(op)) => each(b, op),
            (&Expression::Math { fun, .. }, _) => return builtin::call(b, fun, args, types[0], self.careful),
            (Expression::Unary { op: UnaryOperator::Negate, .. }, _) => each(b, Op::Neg),
            (Expression::Unary { .. }, _) => each(b, Op::Not),
            (&Expression::Binary { op, .. }, _) => match (op, types) {
                (BinaryOperator::Multiply, &[left, right]) if is_linear(left, right) => product(b, args, left),
                (BinaryOperator::Modulo, _) if b[args[0][0]].ty == Ty::Float => {
                    broadcast(b, args, |b, it| compose::remainder(b, it[0], it[1]))
                }
                (BinaryOperator::Greater | BinaryOperator::GreaterEqual, _) => {
                    broadcast(b, args, |b, it| b.op(binary(op).1, &[it[1], it[0]]))
                }
                _ => each(b, binary(op).1),
            },
            (Expression::Select { .. }, _) => broadcast(b, args, |b, it| b.select(it[2], it[1], it[0])),
            (&Expression::Relational { fun, .. }, _) => {
                let op = if fun == RelationalFunction::All { Op::And } else { Op::Or };
                args[0].iter().copied().reduce(|x, y| b.op(op, &[x, y])).into_iter().collect()
            }
            (&Expression::As { target, .. }, _) => {
                let to = data::scalar_type(target)?;
                broadcast(b, args, |b, it| b.convert(it[0], to))
            }
            (&Expression::Bitcast { ty, .. }, _) => {
                let to = data::fields(&self.parsed.module, &self.parsed.module.types[ty].inner, "")?[0].ty;
                broadcast(b, args, |b, it| super::bits::bitcast(b, it[0], to))
            }
            _ => unreachable!("`operation` refuses the rest"),
        }])
    }
}

/// An operator's spelling and operation; `>` and `>=` swap their operands.
fn binary(op: BinaryOperator) -> (&'static str, Op) {
    use BinaryOperator::*;
    match op {
        Add => ("+", Op::Add),
        Subtract => ("-", Op::Sub),
        Multiply => ("*", Op::Mul),
        Divide => ("/", Op::Div),
        Modulo => ("%", Op::Rem),
        Equal => ("==", Op::Eq),
        NotEqual => ("!=", Op::Ne),
        Less => ("<", Op::Lt),
        LessEqual => ("<=", Op::Le),
        Greater => (">", Op::Lt),
        GreaterEqual => (">=", Op::Le),
        And => ("&", Op::And),
        ExclusiveOr => ("^", Op::Xor),
        InclusiveOr => ("|", Op::Or),
        LogicalAnd => ("&&", Op::And),
        LogicalOr => ("||", Op::Or),
        ShiftLeft => ("<<", Op::Shl),
        ShiftRight => (">>", Op::Shr),
    }
}

/// Whether `*` of these is a matrix product.
fn is_linear(left: &TypeInner, right: &TypeInner) -> bool {
    let is_matrix = |ty: &TypeInner| matches!(ty, TypeInner::Matrix { .. });
    let is_scalar = |ty: &TypeInner| matches!(ty, TypeInner::Scalar(_));
    (is_matrix(left) || is_matrix(right)) && !is_scalar(left) && !is_scalar(right)
}

/// A matrix product. Matrices lie column by column; a vector is a row on the left and a column on the right.
fn product(b: &mut Builder, args: &[Vec<Value>], left: &TypeInner) -> Vec<Value> {
    let height = if let TypeInner::Matrix { rows, .. } = *left { rows as usize } else { 1 };
    let mut result = Vec::new();
    for column in args[1].chunks(args[0].len() / height) {
        for row in 0..height {
            result.push(dot(b, &args[0].iter().copied().skip(row).step_by(height).collect::<Vec<_>>(), column));
        }
    }
    result
}
