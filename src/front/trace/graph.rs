//! A checked, step-by-step way to build a kernel, for front ends whose callers may get it wrong.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::functions;
use crate::front::{MAX_NESTING, Result, SourceError};
use crate::ir::{Array, Block, Builder, Head, Op, Port, Precision, Program, Scalar, Span, Storage, Trip, Ty, Value};

/// The most scalars in one array.
const MAX_LEN: usize = 1 << 24;

/// A scalar of a [`Graph`].
#[derive(Clone, Copy, Debug)]
pub struct Node(u32, Value);

/// A flat array of a [`Graph`]: an input, a table or a variable.
#[derive(Clone, Copy, Debug)]
pub struct Memory(u32, Array);

enum Region {
    Then(Value),
    Else(Value, Block),
    Loop(Head, Trip),
}

/// Records a kernel one call at a time. This is what bindings to other languages trace with; in Rust, use
/// [`Kernel::from_fn`](crate::Kernel::from_fn).
///
/// Values leave a branch or loop through variables. Constants keep `f64` precision until the kernel runs.
pub struct Graph {
    id: u32,
    b: Builder,
    regions: Vec<Region>,
}

impl Default for Graph {
    fn default() -> Self {
        Self::on(Builder::new(Precision::F64))
    }
}

impl Graph {
    pub(crate) fn on(b: Builder) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        Self { id: MADE.fetch_add(1, Relaxed), b, regions: Vec::new() }
    }

    pub(crate) fn into_builder(self) -> Builder {
        self.b
    }

    /// Sets the place in the source that the next steps come from.
    pub fn at(&mut self, line: u32, column: u32) {
        self.b.span = Span { line, column };
    }

    pub(crate) fn error(&self, message: impl Into<String>) -> SourceError {
        SourceError::new(self.b.span, message)
    }

    pub(crate) fn node(&self, value: Value) -> Node {
        Node(self.id, value)
    }

    pub(crate) fn value(&self, Node(id, value): Node) -> Result<Value> {
        match () {
            _ if id != self.id => Err(self.error("this value belongs to another kernel")),
            _ if self.b.is_full() => Err(self.error("the kernel is too large; use its loops, not the host language's")),
            _ if self.b.in_scope(value) => Ok(value),
            _ => Err(self.error("this value is used outside the branch or loop that made it; carry it in a variable")),
        }
    }

    fn array(&self, Memory(id, array): Memory) -> Result<Array> {
        if id == self.id { Ok(array) } else { Err(self.error("this array belongs to another kernel")) }
    }

    fn typed(&mut self, node: Node, ty: Ty) -> Result<Value> {
        let value = self.value(node)?;
        if self.b[value].ty == Ty::Float && ty != Ty::Float {
            return Err(self.error(format!("this is a float, where a {ty} is needed; convert or compare it first")));
        }
        Ok(self.b.convert(value, ty))
    }

    /// The type of a node of this graph.
    pub fn ty(&self, node: Node) -> Result<Ty> {
        Ok(self.b[self.value(node)?].ty)
    }

    fn check_len(&self, shape: &[usize]) -> Result<usize> {
        let len = shape.iter().try_fold(1_usize, |len, &axis| len.checked_mul(axis));
        len.filter(|len| (1..=MAX_LEN).contains(len))
            .ok_or_else(|| self.error(format!("an array must have from 1 to {MAX_LEN} scalars, not shape {shape:?}")))
    }

    pub(crate) fn port(&mut self, port: Port) -> Result<Memory> {
        self.check_len(&port.shape)?;
        if self.b.has_input(&port.name) {
            return Err(self.error(format!("two inputs are named `{}`", port.name)));
        }
        Ok(Memory(self.id, self.b.input(port)))
    }

    /// Declares an input of each evaluation. Its elements are indexed in row-major order.
    pub fn input(&mut self, name: &str, ty: Ty, shape: &[usize]) -> Result<Memory> {
        self.port(Port::new(name, ty, shape))
    }

    /// Declares an input that the batch shares, with a fixed shape or as a list of any length.
    pub fn shared(&mut self, name: &str, ty: Ty, shape: Option<&[usize]>) -> Result<Memory> {
        self.port(Port { shared: true, open: shape.is_none(), ..Port::new(name, ty, shape.unwrap_or_default()) })
    }

    /// An array of constant floats.
    pub fn table(&mut self, items: &[f64]) -> Result<Memory> {
        self.check_len(&[items.len()])?;
        Ok(Memory(self.id, self.b.table(&items.iter().map(|&item| Scalar::Float(item)).collect::<Vec<_>>())))
    }

    /// A mutable array of zeros.
    pub fn variable(&mut self, ty: Ty, len: usize) -> Result<Memory> {
        let len = self.b.uint(self.check_len(&[len])?);
        let array = self.b.alloc_at(0, ty, len, Storage::Local);
        self.b.clear(array);
        Ok(Memory(self.id, array))
    }

    /// The number of scalars in an array.
    pub fn len(&mut self, memory: Memory) -> Result<Node> {
        let len = self.b[self.array(memory)?].len;
        let len = self.b.convert(len, Ty::I32);
        Ok(self.node(len))
    }

    fn element(&mut self, memory: Memory, index: Node) -> Result<(Array, Value)> {
        let (array, index) = (self.array(memory)?, self.typed(index, Ty::U32)?);
        let len = self.b[array].len;
        if let (Some(index), Some(len)) = (self.b.number(index), self.b.number(len))
            && index >= len
        {
            return Err(self.error(format!("index {} is out of range for {len} elements", index as i32)));
        }
        Ok((array, self.b.checked(index, len)))
    }

    /// Reads an element.
    pub fn get(&mut self, memory: Memory, index: Node) -> Result<Node> {
        let (array, index) = self.element(memory, index)?;
        let value = self.b.load(array, index);
        Ok(self.node(value))
    }

    /// Writes an element of a variable.
    pub fn set(&mut self, memory: Memory, index: Node, value: Node) -> Result<()> {
        let (array, index) = self.element(memory, index)?;
        if self.b[array].is_read_only() {
            return Err(self.error("inputs and tables are read-only; copy to a variable first"));
        }
        let value = self.typed(value, self.b[array].ty)?;
        self.b.store(array, index, value);
        Ok(())
    }

    /// A float literal of the source, which `wrt` "literals" differentiates by.
    pub fn literal(&mut self, number: f64) -> Node {
        let constant = self.b.float(number);
        let literal = self.b.op(Op::Literal, &[constant]);
        self.node(literal)
    }

    /// A constant of any type.
    pub fn constant(&mut self, ty: Ty, number: f64) -> Node {
        let constant = self.b.scalar(Scalar::of(ty, number));
        self.node(constant)
    }

    /// Calls a function of formulas (`"exp"`, `"where"`), an operator (`"+"`, `"<="`, `"and"`, `"negative"`), or one of
    /// the conversions `"float"` and `"int"`. Integers mixed with floats become floats; `"/"` of two integers truncates.
    pub fn apply(&mut self, name: &str, args: &[Node]) -> Result<Node> {
        let args = args.iter().map(|&arg| self.value(arg)).collect::<Result<Vec<_>>>()?;
        self.b.note(Some(name.into()), args.iter().map(|&arg| vec![arg]).collect());
        let result = functions::apply(&mut self.b, name, &args);
        self.b.note(None, vec![result.iter().copied().collect()]);
        result.map(|value| self.node(value)).map_err(|message| self.error(message))
    }

    fn nest(&self) -> Result<()> {
        match self.regions.len() < MAX_NESTING {
            true => Ok(()),
            false => Err(self.error(format!("branches and loops nest over {MAX_NESTING} deep"))),
        }
    }

    /// Starts the steps that run where `condition` holds.
    pub fn begin_if(&mut self, condition: Node) -> Result<()> {
        self.nest()?;
        let condition = self.typed(condition, Ty::Bool)?;
        self.b.open();
        self.regions.push(Region::Then(condition));
        Ok(())
    }

    /// Starts the steps that run where the innermost condition does not hold.
    pub fn begin_else(&mut self) -> Result<()> {
        let Some(&Region::Then(condition)) = self.regions.last() else {
            return Err(self.error("an else must follow an if"));
        };
        self.regions.pop();
        self.regions.push(Region::Else(condition, self.b.close(Vec::new())));
        self.b.open();
        Ok(())
    }

    /// Starts a loop of at most `count` trips that is entered if `enter` holds, and gives its index.
    pub fn begin_loop(&mut self, count: Option<Node>, enter: Option<Node>) -> Result<Node> {
        self.nest()?;
        let mut head = self.b.head(None, Vec::new());
        if let Some(count) = count {
            let count = self.typed(count, Ty::I32)?;
            let count = self.b.with(Op::Max, count, 0.0);
            head.count = self.b.convert(count, Ty::U32);
        }
        if let Some(enter) = enter {
            head.enter = self.typed(enter, Ty::Bool)?;
        }
        let trip = self.b.open_loop(&head);
        let index = self.b.convert(trip.index, Ty::I32);
        self.regions.push(Region::Loop(head, trip));
        Ok(self.node(index))
    }

    /// Ends the innermost branch or loop. A loop takes another trip only if `again` holds.
    pub fn end(&mut self, again: Option<Node>) -> Result<()> {
        let again = again.map_or(Ok(self.b.bool(true)), |again| self.typed(again, Ty::Bool))?;
        match self.regions.pop().ok_or_else(|| self.error("there is no branch or loop to end"))? {
            Region::Then(condition) => {
                let arms = [self.b.close(Vec::new()), Block::default()];
                self.b.join(condition, arms);
            }
            Region::Else(condition, then) => {
                let arms = [then, self.b.close(Vec::new())];
                self.b.join(condition, arms);
            }
            Region::Loop(head, trip) => drop(self.b.close_loop(head, trip, Vec::new(), again)),
        }
        Ok(())
    }

    /// Ends the kernel. Its result has the given shape, and its elements are `value` in row-major order.
    pub(crate) fn finish(mut self, shape: &[usize], value: &[Node]) -> Result<Program> {
        if !self.regions.is_empty() {
            return Err(self.error("a branch or loop was not ended"));
        }
        if self.check_len(shape)? != value.len() {
            return Err(self.error(format!("a result of shape {shape:?} cannot have {} elements", value.len())));
        }
        let output = self.b.output(Port::new("value", Ty::Float, shape));
        for (at, &node) in value.iter().enumerate() {
            let element = self.typed(node, Ty::Float)?;
            self.b.store_at(output, at, element);
        }
        Ok(self.b.finish(Vec::new()))
    }
}
