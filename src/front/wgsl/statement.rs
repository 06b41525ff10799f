//! Function bodies and statements.
//!
//! The IR has no jumps. A `break`, `continue` or `return` clears the frame's `live` flag, and the statements after one
//! that may jump run under `if live`. The construct that the jump leaves sets the flag again.

use naga::{Block, Expression, Function, Handle, Statement, SwitchCase, SwitchValue};

use super::data::{Data, Part};
use super::translate::Translator;
use crate::front::Result;
use crate::ir::{Array, Op, Port, Scalar, Ty, Value};

/// One call in progress.
pub struct Frame<'a> {
    pub function: &'a Function,
    pub info: &'a naga::valid::FunctionInfo,
    pub args: Vec<Data>,
    pub locals: Vec<Data>,
    pub values: Vec<Option<Data>>,
    /// The builder's depth at the call. Memory lasts as long as that block.
    pub depth: usize,
    /// The `let`s evaluated so far.
    pub named: Vec<Handle<Expression>>,
    result: Data,
    live: Array,
    returned: Array,
    /// The flag that `break` sets, for each loop or switch around the current statement.
    broke: Vec<Array>,
}

/// The jumps that may leave a statement, as a set of bits.
type Jumps = u8;
const RETURN: Jumps = 1;
const BREAK: Jumps = 2;
const CONTINUE: Jumps = 4;

type Statements<'a> = [(&'a Statement, &'a naga::Span)];

/// One `else if`: the statements that compute its condition, that condition, and its block.
type Link<'a> = (Vec<(&'a Statement, &'a naga::Span)>, Handle<Expression>, &'a Block);

/// A chain of more `else if`s than this does not nest.
const NESTED_LINKS: usize = 8;

fn statements(block: &Block) -> Vec<(&Statement, &naga::Span)> {
    block.span_iter().collect()
}

fn jumps(statement: &Statement) -> Jumps {
    match statement {
        Statement::Return { .. } => RETURN,
        Statement::Break => BREAK,
        Statement::Continue => CONTINUE,
        Statement::Block(block) => block_jumps(block),
        Statement::If { accept, reject, .. } => block_jumps(accept) | block_jumps(reject),
        Statement::Switch { cases, .. } => cases.iter().fold(0, |all, case| all | block_jumps(&case.body)) & !BREAK,
        Statement::Loop { body, .. } => block_jumps(body) & RETURN,
        _ => 0,
    }
}

fn block_jumps(block: &Block) -> Jumps {
    block.iter().fold(0, |all, statement| all | jumps(statement))
}

impl<'a> Translator<'a, '_> {
    pub fn frame(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("statements are inside functions")
    }

    /// The depth at which memory lasts through the current function.
    pub fn frame_depth(&self) -> usize {
        self.frames.last().map_or(0, |frame| frame.depth)
    }

    /// Inlines a function whose result has the given fields.
    pub fn run(&mut self, handle: Handle<Function>, args: Vec<Data>, fields: &[Port]) -> Result<Data> {
        let function = &self.parsed.module.functions[handle];
        let body = statements(&function.body);
        let (depth, callers_depth) = (self.b.depth(), self.frame_depth());
        // The usual function has one `return`, at its end, and needs no variable for its result.
        let (body, tail) = match body.split_last() {
            Some(((Statement::Return { value: Some(value) }, _), rest)) if rest.iter().all(|it| jumps(it.0) == 0) => {
                (rest, Some(*value))
            }
            _ => (&body[..], None),
        };
        let result = if tail.is_some() { Vec::new() } else { self.variable(fields, callers_depth) };
        let (live, returned) = (self.flag(true), self.flag(false));
        let (info, values) = (&self.parsed.info[handle], vec![None; function.expressions.len()]);
        let (locals, named, broke) = Default::default();
        self.frames.push(Frame { function, info, args, locals, values, depth, named, result, live, returned, broke });

        for (handle, local) in function.local_variables.iter() {
            self.at(function.local_variables.get_span(handle))?;
            let pointer = self.variable(&self.fields_of(local.ty, "")?, depth);
            if let Some(init) = local.init {
                let value = self.value(init)?;
                self.assign(&pointer, &value);
            }
            self.frame().locals.push(pointer);
        }
        self.sequence(body)?;
        let result = tail.map_or(Ok(self.frame().result.clone()), |value| self.value(value))?;
        self.frames.pop();
        // The result must outlive the callee's memory.
        let keep = |part: &Part| match part {
            Part::Values(_) => part.clone(),
            Part::Memory(_, len) if tail.is_none() && *len > 1 => part.clone(),
            Part::Memory(..) => part.load(&mut self.b, callers_depth),
        };
        Ok(result.iter().map(keep).collect())
    }

    fn flag(&mut self, initially: bool) -> Array {
        let one = self.b.uint(1);
        let flag = self.b.alloc(Ty::Bool, one);
        self.set(flag, initially);
        flag
    }

    fn set(&mut self, flag: Array, truth: bool) {
        let truth = self.b.bool(truth);
        self.b.store_at(flag, 0, truth);
    }

    /// [`crate::ir::Build::branch`], for arms that can fail.
    fn choose(
        &mut self,
        cond: Value,
        mut arm: impl FnMut(&mut Self, usize) -> Result<Vec<Value>>,
    ) -> Result<Vec<Value>> {
        if let Some(truth) = self.b.constant(cond) {
            return arm(self, usize::from(truth == Scalar::Bool(false)));
        }
        let mut build = |side| {
            self.b.open();
            arm(self, side).map(|results| self.b.close(results))
        };
        let arms = [build(0)?, build(1)?];
        Ok(self.b.join(cond, arms))
    }

    fn block(&mut self, block: &'a Block) -> Result<()> {
        self.sequence(&statements(block))
    }

    fn sequence(&mut self, all: &Statements<'a>) -> Result<()> {
        for (index, run) in all.split_inclusive(|(statement, _)| jumps(statement) != 0).enumerate() {
            if index == 0 { self.straight(run)? } else { self.if_live(run)? }
        }
        Ok(())
    }

    fn straight(&mut self, run: &Statements<'a>) -> Result<()> {
        run.iter().try_for_each(|&(statement, &span)| self.at(span).and_then(|()| self.statement(statement)))
    }

    /// Runs statements unless a jump is under way. The `If` yields their `let`s, which later statements may use.
    fn if_live(&mut self, run: &Statements<'a>) -> Result<()> {
        let (flag, first) = (self.frame().live, self.frame().named.len());
        let live = self.b.load_at(flag, 0);
        let mut inside: Vec<Value> = Vec::new();
        let outside = self.choose(live, |this, side| {
            if side == 1 {
                return Ok(inside.iter().map(|&value| this.b.zero(this.b[value].ty)).collect());
            }
            this.set(flag, true);
            this.straight(run)?;
            let frame = this.frames.last_mut().expect("statements are inside functions");
            for handle in &frame.named[first..] {
                let parts = frame.values[handle.index()].iter_mut().flatten();
                inside.extend(parts.flat_map(|part| part.values_mut().to_vec()));
            }
            inside.retain(|&value| this.b.in_scope(value) && this.b.constant(value).is_none());
            Ok(inside.clone())
        })?;
        let moved: rustc_hash::FxHashMap<Value, Value> = inside.into_iter().zip(outside).collect();
        let frame = self.frame();
        for handle in &frame.named[first..] {
            for value in frame.values[handle.index()].iter_mut().flatten().flat_map(Part::values_mut) {
                *value = moved.get(value).copied().unwrap_or(*value);
            }
        }
        Ok(())
    }

    fn statement(&mut self, statement: &'a Statement) -> Result<()> {
        let Frame { live, returned, .. } = *self.frame();
        match statement {
            Statement::Emit(range) => range.clone().try_for_each(|handle| self.emit(handle))?,
            Statement::Block(block) => self.block(block)?,
            Statement::If { condition, accept, reject } => {
                let (links, otherwise) = self.else_ifs(reject);
                if links.len() > NESTED_LINKS {
                    return self.chain(std::iter::once((Vec::new(), *condition, accept)).chain(links), otherwise);
                }
                let cond = self.scalar(*condition)?;
                self.choose(cond, |this, side| this.block([accept, reject][side]).map(|()| Vec::new()))?;
            }
            Statement::Switch { selector, cases } => self.switch(*selector, cases)?,
            Statement::Loop { body, continuing, break_if } => self.repetition(body, continuing, *break_if)?,
            Statement::Continue => self.set(live, false),
            Statement::Break => {
                let broke = *self.frame().broke.last().expect("naga checks that `break` is in a loop or switch");
                self.set(broke, true);
                self.set(live, false);
            }
            Statement::Return { value } => {
                if let Some(value) = value {
                    let (value, result) = (self.value(*value)?, self.frame().result.clone());
                    self.assign(&result, &value);
                }
                self.set(returned, true);
                self.set(live, false);
            }
            Statement::Store { pointer, value } => {
                let (span, pointer, value) = (self.b.span, self.value(*pointer)?, self.value(*value)?);
                self.b.span = span;
                if pointer.iter().any(|part| self.b[part.place().array].is_read_only()) {
                    return Err(self.error("a kernel cannot write to shared data; return its results instead"));
                }
                self.assign(&pointer, &value);
            }
            Statement::Call { function, arguments, result } => {
                let args = arguments.iter().map(|&arg| self.value(arg)).collect::<Result<_>>()?;
                let value = self.call(*function, args)?;
                if let Some(result) = *result {
                    self.define(result, value);
                }
            }
            other => {
                let what = match other {
                    Statement::Kill => "`discard`",
                    Statement::ControlBarrier(_) | Statement::MemoryBarrier(_) => "a barrier",
                    Statement::Atomic { .. } | Statement::ImageAtomic { .. } => "an atomic operation",
                    Statement::ImageStore { .. } => "a texture store",
                    _ => "an operation that involves other threads",
                };
                return Err(
                    self.error(format!("{what} is not supported: a kernel is a pure function of one evaluation"))
                );
            }
        }
        Ok(())
    }

    /// Whether statements can run in a block of their own: they do not jump, and have no `let` for later ones to use.
    fn only_computes(&mut self, run: &Statements<'a>) -> bool {
        let named = &self.frame().function.named_expressions;
        run.iter().all(|(statement, _)| match statement {
            Statement::Emit(range) => !range.clone().any(|it| named.contains_key(&it)),
            Statement::Call { result, .. } => !result.is_some_and(|it| named.contains_key(&it)),
            Statement::Loop { .. } | Statement::Block(_) => false,
            other => jumps(other) == 0,
        })
    }

    /// The `else if`s that an `else` block consists of, and the last `else` block.
    fn else_ifs(&mut self, mut block: &'a Block) -> (Vec<Link<'a>>, &'a Block) {
        let mut links = Vec::new();
        while let [before @ .., (Statement::If { condition, accept, reject }, _)] = &statements(block)[..]
            && self.only_computes(before)
        {
            links.push((before.to_vec(), *condition, accept));
            block = reject;
        }
        (links, block)
    }

    fn only_if(&mut self, cond: Value, block: &'a Block) -> Result<()> {
        self.choose(cond, |this, side| if side == 0 { this.block(block) } else { Ok(()) }.map(|()| Vec::new()))
            .map(drop)
    }

    /// Each link is tested only if none before it was taken.
    fn chain(&mut self, links: impl Iterator<Item = Link<'a>>, otherwise: &'a Block) -> Result<()> {
        let mut pending = self.b.bool(true);
        for (before, condition, block) in links {
            let taken = self.choose(pending, |this, side| match side {
                0 => this.straight(&before).and_then(|()| Ok(vec![this.scalar(condition)?])),
                _ => Ok(vec![this.b.bool(false)]),
            })?[0];
            self.only_if(taken, block)?;
            let passed = self.b.not(taken);
            pending = self.b.and(pending, passed);
        }
        self.only_if(pending, otherwise)
    }

    /// Each group of cases is an `If` of its own, so that a long switch does not nest.
    fn switch(&mut self, selector: Handle<Expression>, cases: &'a [SwitchCase]) -> Result<()> {
        let selector = self.scalar(selector)?;
        let mut matches = |value: SwitchValue| match value {
            SwitchValue::I32(value) => self.b.with(Op::Eq, selector, value.into()),
            SwitchValue::U32(value) => self.b.with(Op::Eq, selector, value.into()),
            SwitchValue::Default => self.b.bool(false),
        };
        let tests: Vec<Value> = cases.iter().map(|case| matches(case.value)).collect();
        let never = self.b.bool(false);
        let any = tests.iter().fold(never, |any, &test| self.b.or(any, test));
        let default = self.b.not(any);

        let broke = self.flag(false);
        self.frame().broke.push(broke);
        let mut taken = never;
        for (case, test) in cases.iter().zip(tests) {
            taken = self.b.or(taken, if case.value == SwitchValue::Default { default } else { test });
            // In WGSL, only the empty cases of a list such as `case 0, 3` fall through.
            if !case.fall_through {
                self.only_if(taken, &case.body)?;
                taken = never;
            }
        }
        self.frame().broke.pop();
        let live = self.frame().live;
        let (left, stayed) = (self.b.load_at(broke, 0), self.b.load_at(live, 0));
        let goes_on = self.b.or(left, stayed);
        self.b.store_at(live, 0, goes_on);
        Ok(())
    }

    /// If a loop's body starts as that of a `for` or `while` does: the position of the `If` that may break, its
    /// condition, and the value of that with which the loop goes on.
    fn leading_test(&mut self, body: &Statements<'a>) -> Option<(usize, Handle<Expression>, bool)> {
        let at = body.iter().position(|(statement, _)| jumps(statement) != 0)?;
        let Statement::If { condition, accept, reject } = body[at].0 else { return None };
        let declares = !self.only_computes(&body[..at]);
        let only_breaks = matches!((&accept[..], &reject[..]), ([], [Statement::Break]) | ([Statement::Break], []));
        (only_breaks && !declares).then_some((at, *condition, accept.is_empty()))
    }

    /// A leading test runs once before the loop and again at the end of each trip, which is where the IR has it.
    fn repetition(
        &mut self,
        body: &'a Block,
        continuing: &'a Block,
        break_if: Option<Handle<Expression>>,
    ) -> Result<()> {
        let (all, span) = (statements(body), self.b.span);
        let split = self.leading_test(&all);
        let body = &all[split.map_or(0, |(at, ..)| at + 1)..];
        let test = |this: &mut Self| match split {
            Some((at, condition, goes_on)) => {
                this.straight(&all[..at])?;
                this.scalar(condition).map(|truth| if goes_on { truth } else { this.b.not(truth) })
            }
            None => Ok(this.b.bool(true)),
        };
        let leaves = body.iter().fold(0, |all, (statement, _)| all | jumps(statement));
        let Frame { live, returned, .. } = *self.frame();

        let mut head = self.b.head(None, Vec::new());
        head.enter = test(self)?;
        self.b.span = span;
        let trip = self.b.open_loop(&head);
        let broke = self.flag(false);
        self.set(live, true);
        self.set(returned, false);
        self.frame().broke.push(broke);
        self.sequence(body)?;
        self.frame().broke.pop();

        let mut stop = self.b.bool(false);
        for (jump, flag) in [(BREAK, broke), (RETURN, returned)] {
            if leaves & jump != 0 {
                let taken = self.b.load_at(flag, 0);
                stop = self.b.or(stop, taken);
            }
        }
        self.set(live, true);
        let again = self.choose(stop, |this, side| {
            let no = this.b.bool(false);
            if side == 0 {
                return Ok(vec![no]);
            }
            this.block(continuing)?;
            let done = break_if.map_or(Ok(no), |condition| this.scalar(condition))?;
            this.choose(done, |this, side| Ok(vec![if side == 0 { no } else { test(this)? }]))
        })?;
        self.b.close_loop(head, trip, Vec::new(), again[0]);

        let goes_on = if leaves & RETURN != 0 { self.b.load_at(returned, 0) } else { self.b.bool(false) };
        let goes_on = self.b.not(goes_on);
        self.b.store_at(live, 0, goes_on);
        Ok(())
    }
}
