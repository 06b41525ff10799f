//! From faults to the status word that an executable program yields.

use crate::ir::{Array, Build, Copier, Fault, Inst, Op, Program, Rewrite, Storage, Ty, replays};

/// The low four bits of a status word. The rest are the source line of an index or step fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    Ok = 0,
    Singular = 1,
    NotFinite = 2,
    IndexOutOfRange = 3,
    StepLimit = 4,
    Redo = 15,
}

impl Code {
    /// The code and the line in a status word.
    pub fn of(word: u32) -> (Self, u32) {
        use Code::*;
        (
            [Ok, Singular, NotFinite, IndexOutOfRange, StepLimit].get(word as usize & 15).copied().unwrap_or(Redo),
            word >> 4,
        )
    }
}

fn variable(cx: &mut Copier, ty: Ty) -> Array {
    let one = cx.b.uint(1);
    let array = cx.b.alloc(ty, one);
    cx.b.clear(array);
    array
}

/// Raises a fault where a float output is not finite. The `careful` form raises [`Fault::NotFinite`]. The quick form
/// only adds up the outputs' sizes, and asks for the careful one if the sum is not finite.
pub fn watch_outputs(program: &Program, careful: bool) -> Program {
    program.rewrite(|mut cx| {
        let sum = variable(&mut cx, Ty::Float);
        let mut watcher = Watcher { cx, sum, careful };
        let results = watcher.block(&program.body);
        let b = watcher.b();
        let sum = b.load_at(sum, 0);
        let finite = b.op(Op::IsFinite, &[sum]);
        let spoilt = b.not(finite);
        b.fault(spoilt, Fault::Redo);
        results
    })
}

struct Watcher<'a> {
    cx: Copier<'a>,
    sum: Array,
    careful: bool,
}

replays!(Watcher<'a>);

impl<'a> Rewrite<'a> for Watcher<'a> {
    fn inst(&mut self, inst: &'a Inst) {
        self.copy(inst);
        let Inst::Store { array, value, .. } = *inst else { return };
        if !matches!(self.cx.from[array].storage, Storage::Output(_)) || self.cx.from[array].ty != Ty::Float {
            return;
        }
        let (value, b) = (self.cx.get(value), &mut *self.cx.b);
        if self.careful {
            let finite = b.op(Op::IsFinite, &[value]);
            let spoilt = b.not(finite);
            b.fault(spoilt, Fault::NotFinite);
        } else {
            // Without `abs`, a driver could cancel `x + -x` and lose the NaN.
            let (before, size) = (b.load_at(self.sum, 0), b.op(Op::Abs, &[value]));
            let after = b.add(before, size);
            b.store_at(self.sum, 0, after);
        }
    }
}

/// The flags that a status word reports, from the weakest to the strongest. An index or step fault comes just before
/// the last, since in the quick form it may follow from a wrong number.
const FLAGS: [(Fault, Code); 3] =
    [(Fault::NotFinite, Code::NotFinite), (Fault::Singular, Code::Singular), (Fault::Redo, Code::Redo)];

/// Makes the program yield its status word. With `blank`, an index or step fault also sets the float outputs to NaN.
pub fn lower_faults(program: &Program, blank: bool) -> Program {
    program.rewrite(|mut cx| {
        let (first, flags) = (variable(&mut cx, Ty::U32), FLAGS.map(|_| variable(&mut cx, Ty::Bool)));
        let mut lowering = Lowering { cx, first, flags };
        lowering.block(&program.body);
        let b = lowering.b();
        let first = b.load_at(first, 0);
        let faulted = b.with(Op::Ne, first, 0.0);
        if blank && program.has(|inst| matches!(inst, Inst::Fault { fault, .. } if flag(*fault).is_none())) {
            let outputs = b.arrays().filter(|&it| matches!(b[it].storage, Storage::Output(_)) && b[it].ty == Ty::Float);
            let (outputs, nan) = (outputs.collect::<Vec<_>>(), b.float(f64::NAN));
            b.when(faulted, |b| outputs.iter().for_each(|&it| b.each(b[it].len, |b, index| b.store(it, index, nan))));
        }
        let word = FLAGS.iter().zip(flags).fold(b.uint(0), |mut word, (&(_, code), flag)| {
            if code == Code::Redo {
                word = b.select(faulted, first, word);
            }
            let (raised, code) = (b.load_at(flag, 0), b.uint(code as usize));
            b.select(raised, code, word)
        });
        vec![word]
    })
}

fn flag(fault: Fault) -> Option<usize> {
    FLAGS.iter().position(|flag| flag.0 == fault)
}

struct Lowering<'a> {
    cx: Copier<'a>,
    /// The status word of the first index or step fault.
    first: Array,
    flags: [Array; 3],
}

replays!(Lowering<'a>);

impl<'a> Rewrite<'a> for Lowering<'a> {
    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Fault { when, fault, span } = *inst else { return self.copy(inst) };
        let (when, b) = (self.cx.get(when), &mut *self.cx.b);
        let variable = flag(fault).map_or(self.first, |at| self.flags[at]);
        let before = b.load_at(variable, 0);
        let after = if variable == self.first {
            let code = if fault == Fault::StepLimit { Code::StepLimit } else { Code::IndexOutOfRange };
            let (word, clean) =
                (b.uint(code as usize | (span.line as usize & 0xff_ffff) << 4), b.with(Op::Eq, before, 0.0));
            let is_first = b.and(when, clean);
            b.select(is_first, word, before)
        } else {
            b.or(before, when)
        };
        b.store_at(variable, 0, after);
    }
}
