//! A builder of one naga function, which takes care of when expressions are emitted.

use std::num::NonZeroU32;

use naga::{BinaryOperator as Bin, Expression as E, Handle, Literal, MathFunction, Span, Statement, TypeInner};

use crate::ir::{Op, Precision, Scalar, Ty};

pub type Expr = Handle<E>;
pub type Type = Handle<naga::Type>;

pub struct Code<'m> {
    pub module: &'m mut naga::Module,
    pub function: naga::Function,
    pub precision: Precision,
    /// The functions that stand for operations on floats.
    pub helpers: Vec<(Op, Handle<naga::Function>)>,
    /// The function's prelude, its body, then the blocks that are open inside that.
    blocks: Vec<naga::Block>,
    current: usize,
}

/// naga's writers make any name safe and unique, but would spell out the code point of a dot.
fn identifier(name: &str) -> String {
    name.replace('.', "_")
}

impl<'m> Code<'m> {
    pub fn new(module: &'m mut naga::Module, name: &str, precision: Precision) -> Self {
        let function = naga::Function { name: Some(identifier(name)), ..Default::default() };
        let blocks = vec![naga::Block::new(), naga::Block::new()];
        Self { module, function, precision, helpers: Vec::new(), blocks, current: 1 }
    }

    pub fn finish(&mut self) -> naga::Function {
        self.blocks.drain(..).for_each(|block| self.function.body.extend_block(block));
        std::mem::take(&mut self.function)
    }

    // Types

    pub fn scalar(&self, ty: Ty) -> naga::Scalar {
        match (ty, self.precision) {
            (Ty::Bool, _) => naga::Scalar::BOOL,
            (Ty::I32, _) => naga::Scalar::I32,
            (Ty::U32, _) => naga::Scalar::U32,
            (Ty::Float, Precision::F32) => naga::Scalar::F32,
            (Ty::Float, Precision::F64) => naga::Scalar::F64,
        }
    }

    pub fn ty(&mut self, inner: TypeInner) -> Type {
        self.module.types.insert(naga::Type { name: None, inner }, Span::UNDEFINED)
    }

    pub fn scalar_type(&mut self, ty: Ty) -> Type {
        self.ty(TypeInner::Scalar(self.scalar(ty)))
    }

    /// An array of at least one element, or with `None` one that its buffer sizes.
    pub fn array_type(&mut self, base: Type, len: Option<u32>) -> Type {
        let size = len.map(|len| NonZeroU32::new(len).unwrap_or(NonZeroU32::MIN));
        let size = size.map_or(naga::ArraySize::Dynamic, naga::ArraySize::Constant);
        let stride = self.layouts()[base].to_stride();
        self.ty(TypeInner::Array { base, size, stride })
    }

    pub fn struct_type(&mut self, name: &str, members: Vec<(String, Type)>) -> Type {
        let (layouts, mut end, mut alignment) = (self.layouts(), 0, naga::proc::Alignment::ONE);
        let place = |(name, ty): (String, Type)| {
            let offset = layouts[ty].alignment.round_up(end);
            (end, alignment) = (offset + layouts[ty].size, alignment.max(layouts[ty].alignment));
            naga::StructMember { name: Some(identifier(&name)), ty, binding: None, offset }
        };
        let members = members.into_iter().map(place).collect();
        let inner = TypeInner::Struct { members, span: alignment.round_up(end) };
        self.module.types.insert(naga::Type { name: Some(identifier(name)), inner }, Span::UNDEFINED)
    }

    fn layouts(&self) -> naga::proc::Layouter {
        let mut layouts = naga::proc::Layouter::default();
        layouts.update(self.module.to_ctx()).expect("whatever is long lies in a buffer");
        layouts
    }

    // Statements

    pub fn push(&mut self, statement: Statement) {
        self.blocks[self.current].push(statement, Span::UNDEFINED);
    }

    pub fn store(&mut self, pointer: Expr, value: Expr) {
        self.push(Statement::Store { pointer, value });
    }

    pub fn call(&mut self, function: Handle<naga::Function>, arguments: Vec<Expr>) -> Expr {
        let result = self.expr(E::CallResult(function));
        self.push(Statement::Call { function, arguments, result: Some(result) });
        result
    }

    /// Returns a value, and adds the function to the module.
    pub fn give(mut self, value: Expr, ty: Type) -> Handle<naga::Function> {
        self.push(Statement::Return { value: Some(value) });
        self.function.result = Some(naga::FunctionResult { ty, binding: None });
        let function = self.finish();
        self.module.functions.append(function, Span::UNDEFINED)
    }

    pub fn open(&mut self) {
        self.blocks.push(naga::Block::new());
        self.current += 1;
    }

    pub fn close(&mut self) -> naga::Block {
        self.current -= 1;
        self.blocks.pop().expect("a block is open")
    }

    /// `if condition { statement }`.
    pub fn when(&mut self, condition: Expr, statement: Statement) {
        self.push(Statement::If {
            condition,
            accept: naga::Block::from_vec(vec![statement]),
            reject: naga::Block::new(),
        });
    }

    pub fn break_unless(&mut self, condition: Expr) {
        let is_over = self.expr(E::Unary { op: naga::UnaryOperator::LogicalNot, expr: condition });
        self.when(is_over, Statement::Break);
    }

    /// Closes the open block as the body of a loop.
    pub fn close_loop(&mut self) {
        let body = self.close();
        self.push(Statement::Loop { body, continuing: naga::Block::new(), break_if: None });
    }

    /// Builds at the top of the function, so that the results are in scope everywhere.
    pub fn in_prelude<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let current = std::mem::replace(&mut self.current, 0);
        let result = build(self);
        self.current = current;
        result
    }

    // Variables

    pub fn argument(&mut self, name: &str, ty: Type, binding: Option<naga::Binding>) -> Expr {
        self.function.arguments.push(naga::FunctionArgument { name: Some(identifier(name)), ty, binding });
        self.expr(E::FunctionArgument(self.function.arguments.len() as u32 - 1))
    }

    pub fn variable(&mut self, name: &str, ty: Type) -> Expr {
        let variable = naga::LocalVariable { name: Some(identifier(name)), ty, init: None };
        let variable = self.function.local_variables.append(variable, Span::UNDEFINED);
        self.expr(E::LocalVariable(variable))
    }

    /// A pointer to the module's variable of this name, which is declared if it is new.
    pub fn global(
        &mut self,
        name: &str,
        space: naga::AddressSpace,
        binding: Option<u32>,
        ty: Type,
        init: Option<Expr>,
    ) -> Expr {
        let binding = binding.map(|binding| naga::ResourceBinding { group: 0, binding });
        let memory_decorations = naga::MemoryDecorations::empty();
        let variable =
            naga::GlobalVariable { name: Some(identifier(name)), space, binding, ty, init, memory_decorations };
        let variable = self.module.global_variables.fetch_or_append(variable, Span::UNDEFINED);
        self.expr(E::GlobalVariable(variable))
    }

    /// A private array of finite constants.
    pub fn table(&mut self, name: &str, items: &[Scalar]) -> Expr {
        let base = self.scalar_type(items[0].ty());
        let ty = self.array_type(base, Some(items.len() as u32));
        let literals: Vec<Literal> = items.iter().map(|&item| self.literal_of(item)).collect();
        let mut constant = |expression| self.module.global_expressions.append(expression, Span::UNDEFINED);
        let components = literals.into_iter().map(|literal| constant(E::Literal(literal))).collect();
        let init = constant(E::Compose { ty, components });
        self.global(name, naga::AddressSpace::Private, None, ty, Some(init))
    }

    // Expressions

    pub fn expr(&mut self, expression: E) -> Expr {
        let is_emitted = !expression.needs_pre_emit() && !matches!(expression, E::CallResult(_));
        let expr = self.function.expressions.append(expression, Span::UNDEFINED);
        if is_emitted {
            self.push(Statement::Emit(naga::Range::new_from_bounds(expr, expr)));
        }
        expr
    }

    /// Makes text back ends give the expression a `let`.
    pub fn name(&mut self, expr: Expr, name: &str) -> Expr {
        if !self.function.expressions[expr].needs_pre_emit() {
            self.function.named_expressions.entry(expr).or_insert_with(|| identifier(name));
        }
        expr
    }

    fn literal_of(&self, scalar: Scalar) -> Literal {
        match (scalar, self.precision) {
            (Scalar::Bool(x), _) => Literal::Bool(x),
            (Scalar::I32(x), _) => Literal::I32(x),
            (Scalar::U32(x), _) => Literal::U32(x),
            (Scalar::Float(x), Precision::F32) => Literal::F32(x as f32),
            (Scalar::Float(x), Precision::F64) => Literal::F64(x),
        }
    }

    /// A finite constant.
    pub fn literal(&mut self, scalar: Scalar) -> Expr {
        self.expr(E::Literal(self.literal_of(scalar)))
    }

    pub fn uint(&mut self, number: u32) -> Expr {
        self.literal(Scalar::U32(number))
    }

    fn number(&self, expr: Expr) -> Option<u32> {
        match self.function.expressions[expr] {
            E::Literal(Literal::U32(number)) => Some(number),
            _ => None,
        }
    }

    pub fn load(&mut self, pointer: Expr) -> Expr {
        self.expr(E::Load { pointer })
    }

    pub fn member(&mut self, base: Expr, index: u32) -> Expr {
        self.expr(E::AccessIndex { base, index })
    }

    pub fn element(&mut self, base: Expr, index: Expr) -> Expr {
        match self.number(index) {
            Some(index) => self.member(base, index),
            None => self.expr(E::Access { base, index }),
        }
    }

    pub fn binary(&mut self, op: Bin, left: Expr, right: Expr) -> Expr {
        self.expr(E::Binary { op, left, right })
    }

    /// Arithmetic on addresses, which costs nothing where constants settle it.
    pub fn index(&mut self, op: Bin, left: Expr, right: Expr) -> Expr {
        match (op, self.number(left), self.number(right)) {
            (Bin::Add, Some(a), Some(b)) => self.uint(a.saturating_add(b)),
            (Bin::Multiply, Some(a), Some(b)) => self.uint(a.saturating_mul(b)),
            (Bin::Divide, Some(a), Some(b)) => self.uint(a / b),
            (Bin::Modulo, Some(a), Some(b)) => self.uint(a % b),
            (Bin::Add, _, Some(0)) | (Bin::Multiply | Bin::Divide, _, Some(1)) | (Bin::Multiply, Some(0), _) => left,
            (Bin::Add, Some(0), _) | (Bin::Multiply, Some(1), _) | (Bin::Multiply, _, Some(0)) => right,
            _ => self.binary(op, left, right),
        }
    }

    /// `a * b + c`, on addresses.
    pub fn mul_add(&mut self, a: Expr, b: Expr, c: Expr) -> Expr {
        let product = self.index(Bin::Multiply, a, b);
        self.index(Bin::Add, product, c)
    }

    pub fn with(&mut self, op: Bin, left: Expr, number: u32) -> Expr {
        let right = self.uint(number);
        self.index(op, left, right)
    }

    pub fn select(&mut self, condition: Expr, accept: Expr, reject: Expr) -> Expr {
        self.expr(E::Select { condition, accept, reject })
    }

    pub fn math(&mut self, fun: MathFunction, args: &[Expr]) -> Expr {
        self.expr(E::Math { fun, arg: args[0], arg1: args.get(1).copied(), arg2: args.get(2).copied(), arg3: None })
    }

    pub fn cast(&mut self, expr: Expr, target: naga::Scalar) -> Expr {
        self.expr(E::As { expr, target })
    }

    fn bitcast(&mut self, expr: Expr, target: naga::Scalar) -> Expr {
        let ty = self.ty(TypeInner::Scalar(target));
        self.expr(E::Bitcast { expr, ty })
    }

    /// The bits of the nearest `f32`.
    pub fn bits_of(&mut self, mut float: Expr) -> Expr {
        if self.precision == Precision::F64 {
            float = self.cast(float, naga::Scalar::F32);
        }
        self.bitcast(float, naga::Scalar::U32)
    }

    /// The `f32` with these bits, as a float of the program's precision.
    pub fn float_of(&mut self, bits: Expr) -> Expr {
        let float = self.bitcast(bits, naga::Scalar::F32);
        if self.precision == Precision::F64 { self.cast(float, naga::Scalar::F64) } else { float }
    }

    /// Moves a scalar into or out of a cell of another type, as [`Word`](crate::ir::Word) does.
    pub fn recode(&mut self, expr: Expr, from: Ty, to: Ty) -> Expr {
        if from == to {
            return expr;
        }
        let is_narrow = self.precision == Precision::F32;
        match (from, to) {
            (Ty::Float, Ty::U32) | (Ty::U32, Ty::Float) if is_narrow => match self.function.expressions[expr] {
                // Some shader compilers refuse to fold a bit pattern that might be no number.
                E::Literal(Literal::F32(x)) => self.uint(x.to_bits()),
                _ => self.bitcast(expr, self.scalar(to)),
            },
            _ => self.cast(expr, self.scalar(to)),
        }
    }
}
