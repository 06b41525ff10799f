//! The slopes that forward mode carries beside each value, derived on demand from the program being built.
//!
//! Slopes are keyed by the *new* value, which the builder has numbered, so equal expressions share theirs. That is what
//! keeps a Taylor series polynomial in its order: the coefficient of `sin` is `cos`, whose own is the `sin` again.

use rustc_hash::FxHashMap;

use super::rules;
use crate::ir::{Builder, Def, Op, Ty, Value};

/// What the numbered slots of a value mean.
#[derive(Clone, Copy, PartialEq)]
pub enum Algebra {
    /// Slot `k` is the derivative along direction `k`.
    Directions,
    /// Slot `k` is derivative `k + 1` along one direction.
    Orders,
    /// The one slot is a mark: 0 where the value does not vary, a [`rules::Steep`] where it varies through an infinite
    /// slope, and otherwise 1.
    Singularity,
}

pub struct Jets {
    pub algebra: Algebra,
    /// `None` is a zero that is known at compile time.
    slots: FxHashMap<(Value, usize), Option<Value>>,
}

/// `sum + term`, where `None` is zero.
pub fn plus(b: &mut Builder, sum: Option<Value>, term: Value) -> Option<Value> {
    if b.is_zero(term) { sum } else { Some(sum.map_or(term, |sum| b.add(sum, term))) }
}

impl Jets {
    pub fn new(algebra: Algebra) -> Self {
        Self { algebra, slots: FxHashMap::default() }
    }

    /// Gives a slot to a load or a bound value. One that turns out to be an earlier value keeps the slot that it has.
    pub fn seed(&mut self, b: &Builder, value: Value, slot: usize, slope: Option<Value>) {
        if matches!(b[value].def, Def::Load(..) | Def::Bound) {
            let known = self.slots.entry((value, slot)).or_insert(None);
            if known.is_none_or(|known| !b.in_scope(known)) {
                *known = slope.filter(|&slope| !b.is_zero(slope));
            }
        }
    }

    pub fn get(&mut self, b: &mut Builder, value: Value, slot: usize) -> Option<Value> {
        if let Some(&known) = self.slots.get(&(value, slot)).filter(|known| known.is_none_or(|it| b.in_scope(it))) {
            return known;
        }
        let Def::Op(op, args) = b[value].def.clone() else { return None };
        if b[value].ty != Ty::Float || !op.has_slope() || b.is_full() {
            return None;
        }
        let slope = if op == Op::Select {
            let sides = [args[1], args[2]].map(|side| self.get(b, side, slot));
            let [yes, no] = sides.map(|side| side.unwrap_or(b.float(0.0)));
            let chosen = b.select(args[0], yes, no);
            plus(b, None, chosen)
        } else {
            let floats =
                args.iter().copied().enumerate().filter(|&(_, arg)| b[arg].ty == Ty::Float).collect::<Vec<_>>();
            match self.algebra {
                Algebra::Singularity => self.mark(b, op, &args, value),
                _ => self.chain(b, &floats, slot, |b, at| rules::partial(b, op, &args, value, at)),
            }
        };
        self.slots.insert((value, slot), slope);
        slope
    }

    /// The greatest mark that an operand passes on. The loser of a `min` or `max` passes on none.
    fn mark(&mut self, b: &mut Builder, op: Op, args: &[Value], out: Value) -> Option<Value> {
        let mut greatest = None;
        for (at, &arg) in args.iter().enumerate() {
            let Some(mut mark) = self.get(b, arg, 0) else { continue };
            let zero = b.float(0.0);
            if matches!(op, Op::Min | Op::Max) {
                let wins = b.eq(out, arg);
                mark = b.select(wins, mark, zero);
            } else if let Some((singular, steep)) = rules::is_singular(b, op, args, out, at) {
                let (varies, raised) = (b.lt(zero, mark), b.with(Op::Max, mark, f64::from(steep as u8)));
                let through = b.and(singular, varies);
                mark = b.select(through, raised, mark);
            }
            greatest = Some(greatest.map_or(mark, |other| b.max(other, mark)));
        }
        greatest
    }

    pub fn or_zero(&mut self, b: &mut Builder, value: Value, slot: usize) -> Value {
        self.get(b, value, slot).unwrap_or_else(|| b.float(0.0))
    }

    /// The chain rule: a slot of a function of the numbered `args`, whose partial derivatives `partial` builds.
    pub fn chain(
        &mut self,
        b: &mut Builder,
        args: &[(usize, Value)],
        slot: usize,
        mut partial: impl FnMut(&mut Builder, usize) -> Value,
    ) -> Option<Value> {
        let mut sum = None;
        for &(at, arg) in args {
            // By Leibniz's rule on y' = c x', derivative k + 1 of y is the sum of C(k, j) x^(j+1) c^(k-j).
            let mut binomial = 1.0;
            for inner in if self.algebra == Algebra::Orders { 0..=slot } else { slot..=slot } {
                let weight = binomial;
                binomial = binomial * (slot - inner) as f64 / (inner + 1) as f64;
                let Some(slope) = self.get(b, arg, inner) else { continue };
                if self.algebra == Algebra::Singularity {
                    sum = Some(sum.map_or(slope, |mark| b.max(mark, slope)));
                    continue;
                }
                let coefficient = partial(b, at);
                let coefficient =
                    if inner == slot { Some(coefficient) } else { self.get(b, coefficient, slot - inner - 1) };
                if let Some(coefficient) = coefficient {
                    let product = b.scale(coefficient, slope);
                    let term = b.with(Op::Mul, product, weight);
                    sum = plus(b, sum, term);
                }
            }
        }
        sum
    }
}
