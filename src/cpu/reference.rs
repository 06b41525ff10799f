//! The reference interpreter: one evaluation at a time, one instruction at a time, on [`Op::eval`](crate::ir::Op::eval).

use std::borrow::Cow;

use super::rows::{self, Rows, Share};
use crate::ir::{
    Batch, Block, Cancelled, Def, Inst, Loop, Note, Program, Progress, Scalar, Source, Span, Storage, Value, Word,
};

/// What the tracer is told, in the order that it happens.
#[derive(Debug)]
pub enum Event<'a> {
    /// A note, and the scalars that its values have.
    Note(&'a Note, Vec<Vec<Scalar>>),
    LoopStart(Span),
    /// A trip of the innermost loop starts.
    Trip,
    LoopEnd,
}

/// Runs a batch.
pub fn run<W: Word>(program: &Program, batch: Batch<W>) -> Result<(), Cancelled> {
    let (sources, progress) = (batch.inputs, batch.progress);
    let ports = || program.inputs.iter().zip(sources);
    let read = |source: &dyn Source<W>, row: usize, ty| -> Vec<Scalar> {
        let mut words = vec![W::default(); source.width()];
        source.fill(row..row + 1, &mut words);
        words.iter().map(|word| word.decode(ty)).collect()
    };
    let shared: Vec<_> = ports().map(|(port, &source)| port.shared.then(|| read(source, 0, port.ty))).collect();
    let threads = rayon::current_num_threads();
    let share = Share { threads, piece: 1, longest: 64 };
    rows::deal(&program.outputs, batch, share, || {
        |mut rows: Rows<W>| {
            while let Some(row) = rows.take(1, &program.outputs) {
                let inputs = ports().zip(&shared).map(|((port, &source), shared)| match shared {
                    Some(scalars) => Cow::Borrowed(&scalars[..]),
                    None => Cow::Owned(read(source, row.range.start, port.ty)),
                });
                let (outputs, status) = evaluate(program, inputs.collect(), progress, &mut |_| {})?;
                for (words, scalars) in row.outputs.into_iter().zip(outputs) {
                    words.iter_mut().zip(scalars).for_each(|(word, scalar)| *word = W::encode(scalar));
                }
                row.status[0] = status;
            }
            Ok(())
        }
    })
}

/// Runs one evaluation and tells `observer` how it goes. Gives the output rows and the status word.
pub fn observe(program: &Program, inputs: &[Vec<Scalar>], observer: &mut dyn FnMut(Event)) -> (Vec<Vec<Scalar>>, u32) {
    let rounded = |row: &Vec<Scalar>| row.iter().map(|scalar| scalar.rounded(program.precision)).collect();
    let inputs = inputs.iter().map(rounded).collect();
    evaluate(program, inputs, &Progress::default(), observer).expect("nobody else can cancel it")
}

fn evaluate<'a>(
    program: &'a Program,
    mut inputs: Vec<Cow<'a, [Scalar]>>,
    progress: &'a Progress,
    observer: &'a mut dyn FnMut(Event),
) -> Result<(Vec<Vec<Scalar>>, u32), Cancelled> {
    let arrays = program.arrays().map(|array| match &program[array].storage {
        Storage::Input(port) => std::mem::take(&mut inputs[*port]),
        Storage::Output(port) => vec![Scalar::of(program[array].ty, 0.0); program.outputs[*port].width()].into(),
        Storage::Table(items) => Cow::Borrowed(&items[..]),
        Storage::Local | Storage::Tape => Cow::default(),
    });
    let arrays: Vec<_> = arrays.collect();
    let values = program.values().map(|value| match program[value].def {
        Def::Const(scalar) => scalar,
        Def::Len(array) => Scalar::U32(arrays[array.index()].len() as u32),
        _ => Scalar::U32(0),
    });
    let mut state = State { program, values: values.collect(), arrays, progress, observer };
    state.block(&program.body)?;
    let status = state.number(program.body.results[0]);
    let outputs = program.arrays().zip(state.arrays);
    let outputs = outputs.filter(|(array, _)| matches!(program[*array].storage, Storage::Output(_)));
    Ok((outputs.map(|(_, scalars)| scalars.into_owned()).collect(), status))
}

struct State<'a> {
    program: &'a Program,
    values: Vec<Scalar>,
    arrays: Vec<Cow<'a, [Scalar]>>,
    progress: &'a Progress,
    observer: &'a mut dyn FnMut(Event),
}

type Scalars = smallvec::SmallVec<Scalar, 8>;

impl State<'_> {
    fn get(&self, values: &[Value]) -> Scalars {
        values.iter().map(|value| self.values[value.index()]).collect()
    }

    /// Reads all of `from` before it writes any of `to`, since a loop may swap its values.
    fn assign(&mut self, to: &[Value], from: &[Value]) {
        for (value, scalar) in to.iter().zip(self.get(from)) {
            self.values[value.index()] = scalar;
        }
    }

    fn number(&self, value: Value) -> u32 {
        self.values[value.index()].to_f64() as u32
    }

    fn holds(&self, value: Value) -> bool {
        self.values[value.index()] == Scalar::Bool(true)
    }

    fn block(&mut self, block: &Block) -> Result<(), Cancelled> {
        block.insts.iter().try_for_each(|inst| self.inst(inst))
    }

    fn inst(&mut self, inst: &Inst) -> Result<(), Cancelled> {
        let program = self.program;
        match inst {
            Inst::Def(value) => self.values[value.index()] = self.compute(*value),
            Inst::Alloc(array) => {
                // A float that is read before it is written shows as NaN.
                let (info, len) = (&program[*array], self.number(program[*array].len));
                self.arrays[array.index()] = vec![Scalar::of(info.ty, f64::NAN); len as usize].into();
            }
            Inst::Store { array, index, value } => {
                let index = self.number(*index) as usize;
                self.arrays[array.index()].to_mut()[index] = self.values[value.index()];
            }
            Inst::If(it) => {
                let arm = &it.arms[if self.holds(it.cond) { 0 } else { 1 }];
                self.block(arm)?;
                self.assign(&it.outs, &arm.results);
            }
            Inst::Loop(it) => self.repeat(it)?,
            Inst::Note(note) => {
                let scalars = note.values.iter().map(|values| self.get(values).to_vec()).collect();
                (self.observer)(Event::Note(note, scalars));
            }
            Inst::Call(_) | Inst::Fault { .. } => unreachable!("the program is not executable"),
        }
        Ok(())
    }

    fn compute(&self, value: Value) -> Scalar {
        match &self.program[value].def {
            Def::Op(op, args) => op.eval(&self.get(args), self.program.precision),
            Def::Load(array, index) => match (&self.arrays[array.index()][..], self.number(*index)) {
                ([], _) => Scalar::of(self.program[value].ty, 0.0),
                (scalars, index) => scalars[index as usize],
            },
            def => unreachable!("{def:?} has no instruction"),
        }
    }

    fn repeat(&mut self, it: &Loop) -> Result<(), Cancelled> {
        (self.observer)(Event::LoopStart(it.span));
        self.assign(&it.params, &it.inits);
        let (mut index, mut go) = (0, self.holds(it.enter));
        while go && index < self.number(it.count) {
            self.progress.check()?;
            (self.observer)(Event::Trip);
            self.values[it.index.index()] = Scalar::U32(index);
            self.block(&it.body)?;
            go = self.holds(it.again);
            self.assign(&it.params, &it.body.results);
            index += 1;
        }
        self.assign(&it.outs, &it.params);
        self.values[it.trips.index()] = Scalar::U32(index);
        (self.observer)(Event::LoopEnd);
        Ok(())
    }
}
