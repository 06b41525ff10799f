//! Reshapes loops before reverse mode, so that each one with a tape is counted and its tape is small.
//!
//! A loop whose trips the data decides is run once only to count them, and then again as a counted loop. A long counted
//! loop becomes a loop over spans of about the square root of its trips. Reverse mode then tapes each of the two loops
//! as it does any other, which stores one state for each span, and the states of one span at a time.

use super::plan::Plan;
use crate::ir::*;

/// A loop is taped whole if it has at most this many trips, or this many words of tape.
const WHOLE: (u64, u64) = (256, 2048);
const LEAST_SPAN: f64 = 64.0;

/// `None` if no loop needs reshaping.
pub fn reshape(plan: &Plan) -> Option<Program> {
    let program = plan.program;
    plan.is_taped_or_uncounted().then(|| program.rewrite(|cx| Reshaper { cx, plan }.block(&program.body)))
}

impl Plan<'_> {
    fn needs_reversing(&self, inst: &Inst, it: &Loop) -> bool {
        self.matters(inst) && !self.only_accumulates(inst, it)
    }

    fn is_taped_or_uncounted(&self) -> bool {
        self.program.has(|inst| matches!(inst, Inst::Loop(it) if self.needs_reversing(inst, it)))
    }
}

struct Reshaper<'a, 'p> {
    cx: Copier<'a>,
    plan: &'p Plan<'a>,
}

replays!(Reshaper<'a, '_>);

impl<'a> Reshaper<'a, '_> {
    /// Runs the loop on copies of the memory that it changes, and gives its trips. All but what decides them is dead.
    fn count(&mut self, inst: &'a Inst, it: &'a Loop) -> Value {
        let (from, written) = (self.cx.from, self.plan.written(inst));
        let places: Vec<Place> = written.iter().map(|&array| self.cx.place(array)).collect();
        for (&array, &place) in written.iter().zip(&places) {
            let len = self.cx.get(from[array].len);
            let b = &mut *self.cx.b;
            let copy = b.alloc(from[array].ty, len);
            let copy = b.start(copy);
            if from[array].is_local() {
                b.copy(copy, place, len);
            }
            self.cx.set_place(array, copy);
        }
        Rehearsal { cx: &mut self.cx }.inst(inst);
        written.iter().zip(places).for_each(|(&array, place)| self.cx.set_place(array, place));
        self.cx.get(it.trips)
    }

    fn trip(&mut self, it: &'a Loop, index: Value, carried: &[Value]) -> Vec<Value> {
        self.cx.set(it.index, index);
        self.cx.set_all(&it.params, carried);
        self.block(&it.body)
    }

    /// The trips in a span, if the loop is to be split. The tape is least when the two loops' shares are equal.
    fn span(&mut self, inst: &Inst, it: &Loop, count: Value) -> Option<Value> {
        let (words, most) = (self.plan.words(inst, it), self.cx.b.range(count).1 as u64);
        if most <= WHOLE.0 || most.saturating_mul(words) <= WHOLE.1 {
            return None;
        }
        let written = self.plan.written(inst);
        let state: Vec<Array> = self.plan.read(inst).into_iter().filter(|array| written.contains(array)).collect();
        let ratio = (it.params.len() as u64 + self.plan.total_len(&state)).max(words) as f64 / words as f64;
        let b = self.b();
        let trips = b.convert(count, Ty::Float);
        let weighted = b.with(Op::Mul, trips, ratio);
        let root = b.op(Op::Sqrt, &[weighted]);
        let span = b.convert(root, Ty::U32);
        let span = b.with(Op::Max, span, LEAST_SPAN);
        (b.range(span).0 * 2 <= most as i64).then_some(span)
    }
}

impl<'a> Rewrite<'a> for Reshaper<'a, '_> {
    fn inst(&mut self, inst: &'a Inst) {
        let Inst::Loop(it) = inst else { return self.copy(inst) };
        if !self.plan.needs_reversing(inst, it) {
            return self.copy(inst);
        }
        let Head { mut count, inits, .. } = self.cx.head(it);
        if !self.cx.from.is_counted(it) {
            count = self.count(inst, it);
            self.cx.at(it.span);
        }
        let outs = match self.span(inst, it, count) {
            None => self.fold(count, inits, |this, index, carried| this.trip(it, index, carried)),
            Some(span) => {
                let b = self.b();
                let (whole, rest) = (b.div(count, span), b.op(Op::Rem, &[count, span]));
                let partial = b.with(Op::Min, rest, 1.0);
                let spans = b.add(whole, partial);
                self.fold(spans, inits, |this, outer, carried| {
                    let b = this.b();
                    let done = b.mul(outer, span);
                    let left = b.sub(count, done);
                    let trips = b.min(span, left);
                    this.fold(trips, carried.to_vec(), |this, inner, carried| {
                        let index = this.b().add(done, inner);
                        this.trip(it, index, carried)
                    })
                })
            }
        };
        self.cx.set_all(&it.outs, &outs);
        self.cx.set(it.trips, count);
    }
}

/// A copy without faults, which the real run reports.
struct Rehearsal<'a, 'c> {
    cx: &'c mut Copier<'a>,
}

replays!(Rehearsal<'a, '_>);

impl<'a> Rewrite<'a> for Rehearsal<'a, '_> {
    fn inst(&mut self, inst: &'a Inst) {
        if !matches!(inst, Inst::Fault { .. }) {
            self.copy(inst);
        }
    }
}
