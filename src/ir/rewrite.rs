//! Replaying a program into a builder: the frame of every pass, and of inlining.

use super::*;

/// A position in an array.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub array: Array,
    pub offset: Value,
}

/// A source program, the builder that it is replayed into, and what each of its values and arrays has become.
pub struct Copier<'a> {
    pub from: &'a Program,
    pub b: &'a mut Builder,
    /// Whether new instructions take their spans from `from`. Otherwise they take the builder's current one.
    pub keep_spans: bool,
    values: Vec<Option<Value>>,
    arrays: Vec<Option<Place>>,
}

impl<'a> Copier<'a> {
    /// Ports of `from` are read from `inputs` and written to `outputs`. Ports that it never uses may be left off the end.
    pub fn new(from: &'a Program, b: &'a mut Builder, inputs: &[Place], outputs: &[Place]) -> Self {
        let place = |array: Array| match from[array].storage {
            Storage::Input(port) => inputs.get(port).copied(),
            Storage::Output(port) => outputs.get(port).copied(),
            _ => None,
        };
        let arrays = from.arrays().map(place).collect();
        Self { from, b, keep_spans: true, values: vec![None; from.values.len()], arrays }
    }

    /// Gives an empty builder the ports, parameters and customs of `from`.
    pub fn same_interface(from: &'a Program, b: &'a mut Builder) -> Self {
        let (inputs, outputs) = (b.inputs_like(&from.inputs), b.outputs_like(&from.outputs));
        b.set_customs(from.customs.clone());
        let params: Vec<Value> = from.params.iter().map(|&param| b.param(from[param].ty)).collect();
        let mut copier = Self::new(from, b, &inputs, &outputs);
        copier.set_all(&from.params, &params);
        copier
    }

    pub fn get(&mut self, old: Value) -> Value {
        if let Some(new) = self.values[old.index()] {
            return new;
        }
        let new = match self.from[old].def {
            Def::Const(scalar) => self.b.scalar(scalar),
            Def::Len(array) => {
                let array = self.place(array).array;
                self.b[array].len
            }
            _ => panic!("{old:?} is used before it is replayed"),
        };
        self.set(old, new);
        new
    }

    pub fn get_all(&mut self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&value| self.get(value)).collect()
    }

    pub fn set(&mut self, old: Value, new: Value) {
        self.values[old.index()] = Some(new);
    }

    pub fn set_all(&mut self, old: &[Value], new: &[Value]) {
        old.iter().zip(new).for_each(|(&old, &new)| self.set(old, new));
    }

    pub fn place(&mut self, old: Array) -> Place {
        if let (None, Storage::Table(items)) = (self.arrays[old.index()], &self.from[old].storage) {
            let table = self.b.table(items);
            self.arrays[old.index()] = Some(self.b.start(table));
        }
        self.arrays[old.index()].expect("an array is used before it is replayed")
    }

    pub fn set_place(&mut self, old: Array, new: Place) {
        self.arrays[old.index()] = Some(new);
    }

    /// The new array and index of an old element.
    pub fn element(&mut self, array: Array, index: Value) -> (Array, Value) {
        let (place, index) = (self.place(array), self.get(index));
        (place.array, self.b.add(place.offset, index))
    }

    pub fn at(&mut self, span: Span) {
        if self.keep_spans {
            self.b.span = span;
        }
    }

    /// The new head of an old loop. New instructions take the loop's span.
    pub fn head(&mut self, it: &Loop) -> Head {
        self.at(it.span);
        Head { count: self.get(it.count), enter: self.get(it.enter), inits: self.get_all(&it.inits) }
    }
}

impl Builder {
    /// Declares inputs, and gives their places.
    pub fn inputs_like(&mut self, ports: &[Port]) -> Vec<Place> {
        let arrays: Vec<Array> = ports.iter().map(|port| self.input(port.clone())).collect();
        arrays.into_iter().map(|array| self.start(array)).collect()
    }

    /// Declares outputs, and gives their places.
    pub fn outputs_like(&mut self, ports: &[Port]) -> Vec<Place> {
        let arrays: Vec<Array> = ports.iter().map(|port| self.output(port.clone())).collect();
        arrays.into_iter().map(|array| self.start(array)).collect()
    }

    /// Adds the body of a kernel, with its ports at the given places.
    pub fn inline(&mut self, kernel: &Program, inputs: &[Place], outputs: &[Place]) {
        let span = self.span;
        Copier::new(kernel, self, inputs, outputs).block(&kernel.body);
        self.span = span;
    }

    /// Adds the body of a function of scalars, at the current span, and gives its results.
    pub fn apply(&mut self, function: &Program, inputs: &[Place], args: &[Value]) -> Vec<Value> {
        let mut copier = Copier::new(function, self, inputs, &[]);
        copier.keep_spans = false;
        copier.set_all(&function.params, args);
        copier.block(&function.body)
    }
}

impl Program {
    /// A program with the same interface, whose body `pass` builds and whose results it gives.
    pub fn rewrite(&self, pass: impl FnOnce(Copier) -> Vec<Value>) -> Program {
        let mut b = Builder::new(self.precision);
        let results = pass(Copier::same_interface(self, &mut b));
        b.finish(results)
    }
}

/// Something that holds a [`Copier`].
pub trait Replay<'a>: Build {
    fn cx(&mut self) -> &mut Copier<'a>;
}

/// A pass. It overrides [`Rewrite::inst`] for the instructions that it changes, and copies the rest.
pub trait Rewrite<'a>: Replay<'a> {
    fn inst(&mut self, inst: &'a Inst) {
        self.copy(inst);
    }

    /// Replays a block into the current one, and gives its results.
    fn block(&mut self, block: &'a Block) -> Vec<Value> {
        block.insts.iter().for_each(|inst| self.inst(inst));
        self.cx().get_all(&block.results)
    }

    /// Replays an instruction unchanged, and those inside it through [`Rewrite::inst`].
    fn copy(&mut self, inst: &'a Inst) {
        let cx = self.cx();
        let from = cx.from;
        match inst {
            Inst::Def(old) => {
                cx.at(from[*old].span);
                let new = match &from[*old].def {
                    Def::Op(op, args) => {
                        let args: Args = args.iter().map(|&arg| cx.get(arg)).collect();
                        cx.b.op(*op, &args)
                    }
                    Def::Load(array, index) => {
                        let (array, index) = cx.element(*array, *index);
                        cx.b.load(array, index)
                    }
                    def => unreachable!("{def:?} needs no instruction"),
                };
                cx.set(*old, new);
            }
            Inst::Alloc(old) => {
                let info = &from[*old];
                cx.at(info.span);
                let len = cx.get(info.len);
                let array = cx.b.alloc_at(cx.b.depth(), info.ty, len, info.storage.clone());
                let place = cx.b.start(array);
                cx.set_place(*old, place);
            }
            Inst::Store { array, index, value } => {
                let ((array, index), value) = (cx.element(*array, *index), cx.get(*value));
                cx.b.store(array, index, value);
            }
            Inst::If(it) => {
                let cond = cx.get(it.cond);
                let outs = self.branch(cond, |this, side| this.block(&it.arms[side]));
                self.cx().set_all(&it.outs, &outs);
            }
            Inst::Loop(it) => {
                let head = cx.head(it);
                self.copy_loop(it, head, |this, _| (this.block(&it.body), this.cx().get(it.again)));
            }
            Inst::Call(call) => {
                let (args, types): (_, Vec<Ty>) =
                    (cx.get_all(&call.args), call.outs.iter().map(|&out| from[out].ty).collect());
                let outs = cx.b.call(call.custom, args, &types);
                cx.set_all(&call.outs, &outs);
            }
            Inst::Fault { when, fault, span } => {
                cx.at(*span);
                let when = cx.get(*when);
                cx.b.fault(when, *fault);
            }
            Inst::Note(note) => {
                cx.at(note.span);
                let values = note.values.iter().map(|values| cx.get_all(values)).collect();
                cx.b.note(note.name.clone(), values);
            }
        }
    }

    /// Replays a loop under a new head, which may carry more values after the loop's own. `body` takes those extra
    /// ones, and gives all the next values and whether to go on. The result is the last extra values.
    fn copy_loop(
        &mut self,
        it: &'a Loop,
        head: Head,
        body: impl FnOnce(&mut Self, &[Value]) -> (Vec<Value>, Value),
    ) -> Vec<Value> {
        let own = it.params.len();
        let (outs, trips) = self.repeat(head, |this, index, params| {
            this.cx().set(it.index, index);
            this.cx().set_all(&it.params, params);
            body(this, &params[own..])
        });
        self.cx().set_all(&it.outs, &outs);
        self.cx().set(it.trips, trips);
        outs[own..].to_vec()
    }
}

/// Implements [`Build`] and [`Replay`] for a pass whose field `cx` is its [`Copier`].
macro_rules! replays {
    ($pass:ty) => {
        impl<'a> $crate::ir::Build for $pass {
            fn b(&mut self) -> &mut $crate::ir::Builder {
                self.cx.b
            }
        }

        impl<'a> $crate::ir::Replay<'a> for $pass {
            fn cx(&mut self) -> &mut $crate::ir::Copier<'a> {
                &mut self.cx
            }
        }
    };
}
pub(crate) use replays;

impl Build for Copier<'_> {
    fn b(&mut self) -> &mut Builder {
        self.b
    }
}

impl<'a> Replay<'a> for Copier<'a> {
    fn cx(&mut self) -> &mut Copier<'a> {
        self
    }
}

impl<'a> Rewrite<'a> for Copier<'a> {}
