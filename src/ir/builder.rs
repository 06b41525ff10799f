//! The builder, which optimizes each instruction as it is added: check, fold, simplify, reuse, hoist, create.

use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::range::{self, Range};
use super::*;

/// Makes a [`Program`], and reads as the part of it that is made so far.
///
/// It trusts its callers about types and scopes, and panics or fails verification if they are wrong. Code that builds
/// on a user's behalf asks [`Op::result`] and [`Builder::in_scope`] first.
pub struct Builder {
    program: Program,
    /// The place in the source that new instructions get.
    pub span: Span,
    /// Whether an operation may leave an `If` on its way out of a loop. This is off until differentiation is over, so
    /// that an operation in an untaken branch has no part in a derivative.
    pub speculate: bool,
    /// The blocks being built, outermost first.
    open: Vec<Scope>,
    scopes_made: u32,
    homes: Vec<Home>,
    /// Pure values by their definition. An entry whose scope has closed is stale.
    known: FxHashMap<Def, Value>,
    tables: FxHashMap<Arc<[Scalar]>, Array>,
    input_names: FxHashSet<String>,
}

struct Scope {
    id: u32,
    insts: Vec<Inst>,
    /// The index and count, in a loop's body.
    counter: Option<(Value, Value)>,
}

/// The block that defines a value.
#[derive(Clone, Copy)]
struct Home {
    depth: u32,
    scope: u32,
}

/// What a [`Loop`] needs before its first trip.
#[derive(Clone)]
pub struct Head {
    pub count: Value,
    pub enter: Value,
    pub inits: Vec<Value>,
}

/// What a loop's body starts from.
pub struct Trip {
    pub index: Value,
    pub params: Vec<Value>,
    span: Span,
}

impl Deref for Builder {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

macro_rules! shorthands {
    ($($name:ident($($arg:ident),*) = $op:ident;)*) => {$(
        pub fn $name(&mut self, $($arg: Value),*) -> Value {
            self.op(Op::$op, &[$($arg),*])
        }
    )*};
}

impl Builder {
    pub fn new(precision: Precision) -> Self {
        let program = Program {
            precision,
            inputs: Vec::new(),
            outputs: Vec::new(),
            params: Vec::new(),
            body: Block::default(),
            customs: Arc::default(),
            values: Vec::new(),
            arrays: Vec::new(),
        };
        Self {
            program,
            span: Span::default(),
            speculate: false,
            open: vec![Scope { id: 0, insts: Vec::new(), counter: None }],
            scopes_made: 1,
            homes: Vec::new(),
            known: FxHashMap::default(),
            tables: FxHashMap::default(),
            input_names: FxHashSet::default(),
        }
    }

    /// Ends the program, which yields `results`. Builds with debug assertions verify it.
    pub fn finish(mut self, results: Vec<Value>) -> Program {
        self.program.body = self.close(results);
        debug_assert!(self.open.is_empty(), "a region was left open");
        if cfg!(debug_assertions)
            && let Err(fault) = self.program.verify()
        {
            panic!("invalid IR: {fault}\n{}", self.program);
        }
        self.program
    }

    /// Whether the program has outgrown [`Program::MAX_VALUES`]. Whatever multiplies code stops when it has.
    pub fn is_full(&self) -> bool {
        self.values.len() > Program::MAX_VALUES
    }

    pub fn set_customs(&mut self, customs: Arc<[Custom]>) {
        self.program.customs = customs;
    }

    // Scopes and ranges

    /// How many regions are open.
    pub fn depth(&self) -> usize {
        self.open.len() - 1
    }

    pub fn in_scope(&self, value: Value) -> bool {
        let Home { depth, scope } = self.homes[value.index()];
        self.open.get(depth as usize).is_some_and(|open| open.id == scope)
    }

    /// Records that an integer lies within `low..=high` wherever it is in scope.
    pub fn assume(&mut self, value: Value, low: i64, high: i64) {
        let range = &mut self.program.values[value.index()].range;
        let narrowed = (range.0.max(low), range.1.min(high));
        if narrowed.0 <= narrowed.1 {
            *range = narrowed;
        }
    }

    pub(super) fn is_index_below(&self, index: Value, count: Value) -> bool {
        self.open[self.homes[index.index()].depth as usize].counter == Some((index, count))
    }

    fn value(&mut self, ty: Ty, def: Def, depth: usize, range: Range) -> Value {
        self.program.values.push(ValueInfo { ty, def, span: self.span, range });
        self.homes.push(Home { depth: depth as u32, scope: self.open[depth].id });
        Value(self.homes.len() as u32 - 1)
    }

    fn bound(&mut self, ty: Ty) -> Value {
        self.value(ty, Def::Bound, self.depth(), range::whole(ty))
    }

    fn push(&mut self, inst: Inst) {
        self.open.last_mut().expect("the program's own block is open").insts.push(inst);
    }

    // Constants

    pub fn scalar(&mut self, scalar: Scalar) -> Value {
        let scalar = scalar.rounded(self.precision);
        if let Some(&value) = self.known.get(&Def::Const(scalar)) {
            return value;
        }
        let exactly = scalar.to_f64() as i64;
        let value = self.value(scalar.ty(), Def::Const(scalar), 0, (exactly, exactly));
        self.known.insert(Def::Const(scalar), value);
        value
    }

    pub fn float(&mut self, number: f64) -> Value {
        self.scalar(Scalar::Float(number))
    }

    /// A `u32`: a count, length or index.
    pub fn uint(&mut self, number: usize) -> Value {
        self.scalar(Scalar::U32(u32::try_from(number).unwrap_or(u32::MAX)))
    }

    pub fn bool(&mut self, truth: bool) -> Value {
        self.scalar(Scalar::Bool(truth))
    }

    pub fn zero(&mut self, ty: Ty) -> Value {
        self.scalar(Scalar::of(ty, 0.0))
    }

    pub fn is_zero(&self, value: Value) -> bool {
        self.constant(value).is_some_and(|scalar| scalar.to_f64() == 0.0)
    }

    // Operations

    pub fn op(&mut self, op: Op, args: &[Value]) -> Value {
        let types: smallvec::SmallVec<Ty, 3> = args.iter().map(|&arg| self[arg].ty).collect();
        let ty = op.result(&types).unwrap_or_else(|| panic!("{op:?} does not take {types:?}"));
        let mut args = Args::from(args);
        if op == Op::Literal {
            return self.create(ty, Def::Op(op, args), self.depth(), range::whole(ty));
        }
        if let Some(known) = args.iter().map(|&arg| self.constant(arg)).collect::<Option<smallvec::SmallVec<_, 3>>>() {
            return self.scalar(op.eval(&known, self.precision));
        }
        if op.is_commutative() {
            args.sort_by_key(|&arg| (self.constant(arg).is_some(), arg));
        }
        if let Some(simpler) = self.simplify(op, &args, ty) {
            return simpler;
        }
        let range = if ty == Ty::Float || ty == Ty::Bool || types.contains(&Ty::Float) {
            range::whole(ty)
        } else {
            range::of(op, &args.iter().map(|&arg| self.range(arg)).collect::<smallvec::SmallVec<_, 3>>(), ty)
        };
        let depth = self.outermost(&args, self.speculate);
        self.pure(ty, Def::Op(op, args), depth, range)
    }

    shorthands! {
        neg(x) = Neg;
        add(x, y) = Add;
        sub(x, y) = Sub;
        mul(x, y) = Mul;
        div(x, y) = Div;
        min(x, y) = Min;
        max(x, y) = Max;
        scale(x, y) = Scale;
        eq(x, y) = Eq;
        lt(x, y) = Lt;
        le(x, y) = Le;
        not(x) = Not;
        and(x, y) = And;
        or(x, y) = Or;
        select(cond, yes, no) = Select;
    }

    /// `op` of `x` and a constant of the same type.
    pub fn with(&mut self, op: Op, x: Value, constant: f64) -> Value {
        let constant = self.scalar(Scalar::of(self[x].ty, constant));
        self.op(op, &[x, constant])
    }

    /// Converts between any two types, as WGSL does.
    pub fn convert(&mut self, value: Value, to: Ty) -> Value {
        match (self[value].ty, to) {
            (from, to) if from == to => value,
            (Ty::Bool, _) => {
                let (one, zero) = (self.scalar(Scalar::of(to, 1.0)), self.zero(to));
                self.select(value, one, zero)
            }
            (_, Ty::Bool) => self.with(Op::Ne, value, 0.0),
            (_, Ty::Float) => self.op(Op::ToFloat, &[value]),
            (_, Ty::I32) => self.op(Op::ToI32, &[value]),
            (_, Ty::U32) => self.op(Op::ToU32, &[value]),
        }
    }

    /// The depth of the block just outside the outermost loop in which `args` do not change.
    fn outermost(&self, args: &[Value], leave_ifs: bool) -> usize {
        let floor = args.iter().map(|arg| self.homes[arg.index()].depth as usize).max().unwrap_or(0);
        let mut best = self.depth();
        for depth in (floor + 1..=self.depth()).rev() {
            match self.open[depth].counter {
                Some(_) => best = depth - 1,
                None if leave_ifs => {}
                None => break,
            }
        }
        best
    }

    fn pure(&mut self, ty: Ty, def: Def, depth: usize, range: Range) -> Value {
        if let Some(&value) = self.known.get(&def).filter(|&&value| self.in_scope(value)) {
            return value;
        }
        let value = self.create(ty, def.clone(), depth, range);
        self.known.insert(def, value);
        value
    }

    fn create(&mut self, ty: Ty, def: Def, depth: usize, range: Range) -> Value {
        let value = self.value(ty, def, depth, range);
        self.open[depth].insts.push(Inst::Def(value));
        value
    }

    // Ports and memory

    pub fn param(&mut self, ty: Ty) -> Value {
        let value = self.value(ty, Def::Bound, 0, range::whole(ty));
        self.program.params.push(value);
        value
    }

    fn array(&mut self, ty: Ty, len: Value, storage: Storage) -> Array {
        self.program.arrays.push(ArrayInfo { ty, len, storage, span: self.span });
        Array(self.arrays.len() as u32 - 1)
    }

    pub fn has_input(&self, name: &str) -> bool {
        self.input_names.contains(name)
    }

    pub fn input(&mut self, port: Port) -> Array {
        self.input_names.insert(port.name.clone());
        let len = match port.open {
            true => self.value(Ty::U32, Def::Len(Array(self.arrays.len() as u32)), 0, (0, i32::MAX.into())),
            false => self.uint(port.width()),
        };
        let array = self.array(port.ty, len, Storage::Input(self.inputs.len()));
        self.program.inputs.push(port);
        array
    }

    pub fn output(&mut self, port: Port) -> Array {
        let len = self.uint(port.width());
        let array = self.array(port.ty, len, Storage::Output(self.outputs.len()));
        self.program.outputs.push(port);
        array
    }

    /// An array of constants, of which there is at least one.
    pub fn table(&mut self, items: &[Scalar]) -> Array {
        let items: Arc<[Scalar]> = items.iter().map(|item| item.rounded(self.precision)).collect();
        if let Some(&array) = self.tables.get(&items) {
            return array;
        }
        let len = self.uint(items.len());
        let array = self.array(items[0].ty(), len, Storage::Table(items.clone()));
        self.tables.insert(items, array);
        array
    }

    /// Local memory that lasts to the end of the open block at `depth`.
    pub fn alloc_at(&mut self, depth: usize, ty: Ty, len: Value, storage: Storage) -> Array {
        let array = self.array(ty, len, storage);
        self.open[depth].insts.push(Inst::Alloc(array));
        array
    }

    /// Local memory that lasts to the end of the current block.
    pub fn alloc(&mut self, ty: Ty, len: Value) -> Array {
        self.alloc_at(self.depth(), ty, len, Storage::Local)
    }

    pub fn load(&mut self, array: Array, index: Value) -> Value {
        let info = &self[array];
        let (ty, def) = (info.ty, Def::Load(array, index));
        if let (Storage::Table(items), Some(at)) = (&info.storage, self.number(index)) {
            return self.scalar(items[(at as usize).min(items.len() - 1)]);
        }
        if info.is_read_only() {
            // The condition of an `If` may be all that keeps the index in range.
            let depth = self.outermost(&[index], false);
            return self.pure(ty, def, depth, range::whole(ty));
        }
        self.create(ty, def, self.depth(), range::whole(ty))
    }

    pub fn load_at(&mut self, array: Array, index: usize) -> Value {
        let index = self.uint(index);
        self.load(array, index)
    }

    pub fn store(&mut self, array: Array, index: Value, value: Value) {
        self.push(Inst::Store { array, index, value });
    }

    pub fn store_at(&mut self, array: Array, index: usize, value: Value) {
        let index = self.uint(index);
        self.store(array, index, value);
    }

    /// Sets `len` elements from `to` onward, each to what `element` makes of its position among them.
    pub fn fill(&mut self, to: Place, len: Value, mut element: impl FnMut(&mut Self, Value) -> Value) {
        let mut one = |b: &mut Self, position| {
            let (value, index) = (element(b, position), b.add(to.offset, position));
            b.store(to.array, index, value);
        };
        match self.number(len) {
            Some(len @ ..=16) => (0..len as usize).for_each(|position| {
                let position = self.uint(position);
                one(self, position);
            }),
            _ => {
                let span = std::mem::take(&mut self.span);
                self.each(len, one);
                self.span = span;
            }
        }
    }

    pub fn clear(&mut self, array: Array) {
        let (whole, zero) = (self.start(array), self.zero(self[array].ty));
        self.fill(whole, self[array].len, |_, _| zero);
    }

    pub fn copy(&mut self, to: Place, from: Place, len: Value) {
        self.fill(to, len, |b, position| {
            let index = b.add(from.offset, position);
            b.load(from.array, index)
        });
    }

    /// The place of an array's first element.
    pub fn start(&mut self, array: Array) -> Place {
        Place { array, offset: self.uint(0) }
    }

    /// An integer as an index below `len`. One that is out of range faults, and gives 0.
    pub fn checked(&mut self, index: Value, len: Value) -> Value {
        let index = self.convert(index, Ty::U32);
        let (inside, zero) = (self.lt(index, len), self.uint(0));
        let outside = self.not(inside);
        self.fault(outside, Fault::IndexOutOfRange);
        self.select(inside, index, zero)
    }

    // Effects

    pub fn fault(&mut self, when: Value, fault: Fault) {
        if !self.is_zero(when) {
            self.push(Inst::Fault { when, fault, span: self.span });
        }
    }

    pub fn note(&mut self, name: Option<Arc<str>>, values: Vec<Vec<Value>>) {
        self.push(Inst::Note(Box::new(Note { name, values, span: self.span })));
    }

    pub fn call(&mut self, custom: usize, args: Vec<Value>, results: &[Ty]) -> Vec<Value> {
        let outs: Vec<Value> = results.iter().map(|&ty| self.bound(ty)).collect();
        self.push(Inst::Call(Box::new(Call { custom, args, outs: outs.clone() })));
        outs
    }

    // Regions. `Build` has the same in the form of closures.

    /// Starts an arm of an `If`.
    pub fn open(&mut self) {
        self.open.push(Scope { id: self.scopes_made, insts: Vec::new(), counter: None });
        self.scopes_made += 1;
    }

    /// Ends the innermost block.
    pub fn close(&mut self, results: Vec<Value>) -> Block {
        Block { insts: self.open.pop().expect("a block is open").insts, results }
    }

    /// Adds an `If` of two closed arms. A result that neither arm computes becomes a `Select`.
    pub fn join(&mut self, cond: Value, mut arms: [Block; 2]) -> Vec<Value> {
        let [yes, no] = [0, 1].map(|arm| std::mem::take(&mut arms[arm].results));
        let mut outs = Vec::new();
        let mut merge = |(yes, no): (Value, Value)| {
            if self.in_scope(yes) && self.in_scope(no) {
                return self.select(cond, yes, no);
            }
            let (out, a, b) = (self.bound(self[yes].ty), self.range(yes), self.range(no));
            self.assume(out, a.0.min(b.0), a.1.max(b.1));
            arms[0].results.push(yes);
            arms[1].results.push(no);
            outs.push(out);
            out
        };
        let merged = yes.into_iter().zip(no).map(&mut merge).collect();
        if arms.iter().any(|arm| !arm.insts.is_empty()) {
            self.push(Inst::If(Box::new(If { cond, arms, outs })));
        }
        merged
    }

    /// The head of a loop of `count` trips, or of one with no bound.
    pub fn head(&mut self, count: Option<Value>, inits: Vec<Value>) -> Head {
        Head { count: count.unwrap_or_else(|| self.uint(usize::MAX)), enter: self.bool(true), inits }
    }

    /// Starts a loop's body.
    pub fn open_loop(&mut self, head: &Head) -> Trip {
        self.open();
        let index = self.bound(Ty::U32);
        self.assume(index, 0, (self.range(head.count).1 - 1).max(0));
        self.open.last_mut().expect("it was just opened").counter = Some((index, head.count));
        Trip { index, params: head.inits.iter().map(|&init| self.bound(self[init].ty)).collect(), span: self.span }
    }

    /// Ends a loop's body and adds the loop. Gives the last carried values and the number of trips.
    pub fn close_loop(&mut self, head: Head, trip: Trip, next: Vec<Value>, again: Value) -> (Vec<Value>, Value) {
        let body = self.close(next);
        let (Head { mut count, mut enter, inits }, Trip { index, params, span }) = (head, trip);
        let counted = self.constant(again) == Some(Scalar::Bool(true));
        if counted {
            let none = self.uint(0);
            (count, enter) = (self.select(enter, count, none), again);
        }
        let outs: Vec<Value> = inits.iter().map(|&init| self.bound(self[init].ty)).collect();
        let trips = self.bound(Ty::U32);
        self.assume(trips, 0, self.range(count).1);
        let it = Loop { count, enter, inits, index, params, body, again, outs: outs.clone(), trips, span };
        self.push(Inst::Loop(Box::new(it)));
        (outs, if counted { count } else { trips })
    }
}

/// Regions in the form of closures, for anything that holds a builder.
pub trait Build: Sized {
    fn b(&mut self) -> &mut Builder;

    /// An `If`. `arm` builds each side that can be taken: 0 for true, then 1 for false.
    fn branch(&mut self, cond: Value, mut arm: impl FnMut(&mut Self, usize) -> Vec<Value>) -> Vec<Value> {
        if let Some(truth) = self.b().constant(cond) {
            return arm(self, usize::from(truth == Scalar::Bool(false)));
        }
        let arms = [0, 1].map(|side| {
            self.b().open();
            let results = arm(self, side);
            self.b().close(results)
        });
        self.b().join(cond, arms)
    }

    /// An `If` with one arm and no results.
    fn when(&mut self, cond: Value, mut body: impl FnMut(&mut Self)) {
        self.branch(cond, |this, side| {
            if side == 0 {
                body(this);
            }
            Vec::new()
        });
    }

    /// A loop. `body` takes the index and the carried values, and gives the next ones and whether to go on. The
    /// results are the last carried values and the number of trips. A loop of at most one trip is no loop.
    fn repeat(
        &mut self,
        head: Head,
        body: impl FnOnce(&mut Self, Value, &[Value]) -> (Vec<Value>, Value),
    ) -> (Vec<Value>, Value) {
        let b = self.b();
        let zero = b.uint(0);
        if b.is_zero(head.count) || b.is_zero(head.enter) {
            return (head.inits, zero);
        }
        if b.number(head.count) == Some(1) && b.constant(head.enter).is_some() {
            return (body(self, zero, &head.inits).0, head.count);
        }
        let trip = b.open_loop(&head);
        let (next, again) = body(self, trip.index, &trip.params);
        self.b().close_loop(head, trip, next, again)
    }

    /// A counted loop.
    fn fold(
        &mut self,
        count: Value,
        inits: Vec<Value>,
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let head = self.b().head(Some(count), inits);
        self.repeat(head, |this, index, params| (body(this, index, params), this.b().bool(true))).0
    }

    /// A counted loop that carries nothing.
    fn each(&mut self, count: Value, body: impl FnOnce(&mut Self, Value)) {
        self.fold(count, Vec::new(), |this, index, _| {
            body(this, index);
            Vec::new()
        });
    }
}

impl Build for Builder {
    fn b(&mut self) -> &mut Builder {
        self
    }
}
