//! Writing a kernel in Rust: inputs, variables and control flow.

use std::cell::{Cell, RefCell};
use std::panic::Location;

use super::{Graph, Memory, Node};
use crate::front::{Result, SourceError};
use crate::ir::Ty;

/// Records the kernel that a closure passed to [`Kernel::from_fn`](crate::Kernel::from_fn) computes.
///
/// Nothing here panics or returns an error. The first misuse is kept, with its line, and `from_fn` returns it.
pub struct Tracer {
    graph: RefCell<Graph>,
    error: RefCell<Option<SourceError>>,
}

/// A traced scalar: a float, an integer or a bool. Arithmetic that mixes them gives a float.
#[derive(Clone, Copy)]
pub struct Expr<'t> {
    pub(super) tracer: &'t Tracer,
    /// Nothing after a misuse.
    pub(crate) node: Option<Node>,
}

/// A traced scalar, or a Rust number or bool that becomes a constant.
pub trait Operand<'t>: Copy {
    #[doc(hidden)]
    #[track_caller]
    fn expr(self, tracer: &'t Tracer) -> Expr<'t>;
}

/// A traced array, indexed in row-major order: an input, or one made by [`Tracer::array`].
#[derive(Clone, Copy)]
pub struct Slots<'t> {
    tracer: &'t Tracer,
    memory: Option<Memory>,
}

/// The result of a traced kernel, from [`Tracer::result`] or [`Tracer::results`].
pub struct Traced {
    pub(crate) shape: Vec<usize>,
    pub(crate) nodes: Vec<Node>,
}

/// A variable that branches and loops can change.
#[derive(Clone, Copy)]
pub struct Mutable<'t>(Slots<'t>);

/// A variable that is assigned once.
pub struct Immutable<'t> {
    tracer: &'t Tracer,
    value: Cell<Option<Expr<'t>>>,
}

impl Tracer {
    pub(crate) fn new(graph: Graph) -> Self {
        Self { graph: RefCell::new(graph), error: RefCell::default() }
    }

    /// The graph, and the first misuse.
    pub(crate) fn finish(self) -> (Graph, Option<SourceError>) {
        (self.graph.into_inner(), self.error.into_inner())
    }

    /// Runs a step at the caller's place, unless a misuse has been seen. `step` gives `None` for operands left by one.
    #[track_caller]
    fn step<T>(&self, step: impl FnOnce(&mut Graph) -> Option<Result<T>>) -> Option<T> {
        if self.error.borrow().is_some() {
            return None;
        }
        let (mut graph, caller) = (self.graph.borrow_mut(), Location::caller());
        graph.at(caller.line(), caller.column());
        let result = step(&mut graph).unwrap_or_else(|| Err(graph.error("this value comes from a failed kernel")));
        result.map_err(|error| self.error.replace(Some(error))).ok()
    }

    #[track_caller]
    pub(crate) fn expr(&self, step: impl FnOnce(&mut Graph) -> Option<Result<Node>>) -> Expr<'_> {
        Expr { tracer: self, node: self.step(step) }
    }

    /// Calls a function of formulas by its name, such as `"erf"` or `"arctan2"`.
    #[track_caller]
    pub fn call<'t>(&'t self, name: &str, args: &[Expr<'t>]) -> Expr<'t> {
        self.expr(|graph| Some(graph.apply(name, &args.iter().map(|arg| arg.node).collect::<Option<Vec<_>>>()?)))
    }

    /// A constant.
    #[track_caller]
    pub fn constant<'t>(&'t self, value: impl Operand<'t>) -> Expr<'t> {
        value.expr(self)
    }

    /// Declares a float input of each evaluation.
    #[track_caller]
    pub fn input(&self, name: &str) -> Expr<'_> {
        self.inputs(name, Ty::Float, &[]).get(0)
    }

    /// Declares an input of each evaluation, of any type and shape.
    #[track_caller]
    pub fn inputs(&self, name: &str, ty: Ty, shape: &[usize]) -> Slots<'_> {
        Slots { tracer: self, memory: self.step(|graph| Some(graph.input(name, ty, shape))) }
    }

    /// Declares an input that the batch shares, with a fixed shape or as a list of any length.
    #[track_caller]
    pub fn shared(&self, name: &str, ty: Ty, shape: Option<&[usize]>) -> Slots<'_> {
        Slots { tracer: self, memory: self.step(|graph| Some(graph.shared(name, ty, shape))) }
    }

    /// A mutable array of zeros.
    #[track_caller]
    pub fn array(&self, ty: Ty, len: usize) -> Slots<'_> {
        Slots { tracer: self, memory: self.step(|graph| Some(graph.variable(ty, len))) }
    }

    /// A variable with the type of its first value.
    #[track_caller]
    pub fn mutable<'t>(&'t self, first: impl Operand<'t>) -> Mutable<'t> {
        let first = first.expr(self);
        let variable = Mutable(self.array(self.step(|graph| Some(graph.ty(first.node?))).unwrap_or(Ty::Float), 1));
        variable.set(first);
        variable
    }

    /// A variable that has no value yet, and may be given one once.
    pub fn immutable(&self) -> Immutable<'_> {
        Immutable { tracer: self, value: Cell::new(None) }
    }

    /// Ends a kernel whose result is a scalar.
    pub fn result(&self, value: Expr) -> Traced {
        self.results(&[], &[value])
    }

    /// Ends a kernel whose result has a shape, and these elements in row-major order.
    pub fn results(&self, shape: &[usize], elements: &[Expr]) -> Traced {
        Traced { shape: shape.to_vec(), nodes: elements.iter().filter_map(|element| element.node).collect() }
    }

    /// Runs `then` where `condition` holds.
    #[track_caller]
    pub fn when<'t>(&'t self, condition: Expr<'t>, then: impl FnOnce()) {
        self.if_else(condition, then, || {});
    }

    /// Runs one of two closures. Only the one that runs has a part in derivatives.
    #[track_caller]
    pub fn if_else<'t>(&'t self, condition: Expr<'t>, then: impl FnOnce(), otherwise: impl FnOnce()) {
        self.step(|graph| Some(graph.begin_if(condition.node?)));
        then();
        self.step(|graph| Some(graph.begin_else()));
        otherwise();
        self.step(|graph| Some(graph.end(None)));
    }

    /// Runs `body` on each integer from 0 up to `count`, which may be traced.
    #[track_caller]
    pub fn for_loop<'t>(&'t self, count: impl Operand<'t>, body: impl FnOnce(Expr<'t>)) {
        let count = count.expr(self);
        body(self.expr(|graph| Some(graph.begin_loop(Some(count.node?), None))));
        self.step(|graph| Some(graph.end(None)));
    }

    /// Runs `body` as long as `condition` holds.
    #[track_caller]
    pub fn while_loop<'t>(&'t self, condition: impl Fn() -> Expr<'t>, body: impl FnOnce()) {
        let enter = condition();
        self.step(|graph| Some(graph.begin_loop(None, Some(enter.node?))));
        body();
        let again = condition();
        self.step(|graph| Some(graph.end(Some(again.node?))));
    }
}

impl<'t> Slots<'t> {
    /// The number of scalars.
    #[track_caller]
    pub fn len(self) -> Expr<'t> {
        self.tracer.expr(|graph| Some(graph.len(self.memory?)))
    }

    /// Reads an element.
    #[track_caller]
    pub fn get(self, index: impl Operand<'t>) -> Expr<'t> {
        let index = index.expr(self.tracer);
        self.tracer.expr(|graph| Some(graph.get(self.memory?, index.node?)))
    }

    /// Writes an element. Inputs are read-only.
    #[track_caller]
    pub fn set(self, index: impl Operand<'t>, value: impl Operand<'t>) {
        let (index, value) = (index.expr(self.tracer), value.expr(self.tracer));
        self.tracer.step(|graph| Some(graph.set(self.memory?, index.node?, value.node?)));
    }
}

impl<'t> Mutable<'t> {
    /// Its value at this point.
    #[track_caller]
    pub fn get(self) -> Expr<'t> {
        self.0.get(0)
    }

    /// Changes it.
    #[track_caller]
    pub fn set(self, value: impl Operand<'t>) {
        self.0.set(0, value);
    }
}

impl<'t> Immutable<'t> {
    /// Its value.
    #[track_caller]
    pub fn get(&self) -> Expr<'t> {
        match self.value.get() {
            Some(value) => value,
            None => self.tracer.expr(|graph| Some(Err(graph.error("an immutable variable is read before it is set")))),
        }
    }

    /// Gives it its value.
    #[track_caller]
    pub fn set(&self, value: impl Operand<'t>) {
        if self.value.replace(Some(value.expr(self.tracer))).is_some() {
            self.tracer.expr(|graph| Some(Err(graph.error("an immutable variable is assigned twice"))));
        }
    }
}
