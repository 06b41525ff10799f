//! The slopes that forward mode carries beside each value, derived on demand from the program being built.
//!
//! Slopes are keyed by the *new* value, which the builder has numbered, so equal expressions share theirs. That is what
//! keeps a Taylor series polynomial in its order: the coefficient of `sin` is `cos`, whose own is the `sin` again.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::rules::{self, Factors, Steep};
use crate::ir::{Builder, Def, Op, Ty, Value};

/// What the numbered slots of a value mean.
#[derive(Clone, Copy, PartialEq)]
pub enum Algebra {
    /// Slot `k` is the derivative along direction `k`.
    Directions,
    /// Slot `k` is derivative `k + 1` along one direction.
    Orders,
    /// The one slot is a mark: 0 where the value does not vary, a [`Steep`] where it varies through an infinite
    /// derivative of at most this order, and otherwise 1.
    Singularity(usize),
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
                Algebra::Singularity(order) => self.mark(b, op, &args, value, order),
                _ => self.chain(b, &floats, slot, |b, at| rules::partial(b, op, &args, value, at)),
            }
        };
        self.slots.insert((value, slot), slope);
        slope
    }

    /// The greatest mark that an operand passes on. The loser of a `min` or `max` passes on none, and nor does a factor
    /// of the chain rule that meets a fixed zero, which is how an untaken arm of a `select` looks in a gradient.
    fn mark(&mut self, b: &mut Builder, op: Op, args: &[Value], out: Value, order: usize) -> Option<Value> {
        let mut greatest = None;
        for (at, &arg) in args.iter().enumerate() {
            let Some(mut mark) = self.get(b, arg, 0) else { continue };
            let zero = b.float(0.0);
            if matches!(op, Op::Min | Op::Max) {
                let wins = b.eq(out, arg);
                mark = b.select(wins, mark, zero);
            } else if op == Op::Scale {
                let other = self.or_zero(b, args[1 - at], 0);
                let (is_zero, is_fixed) = (b.eq(args[1 - at], zero), b.eq(other, zero));
                let hidden = b.and(is_zero, is_fixed);
                mark = b.select(hidden, zero, mark);
            } else if let Some((singular, steep)) = rules::is_singular(b, op, args, out, at, order) {
                mark = raised(b, mark, singular, steep);
            }
            greatest = Some(greatest.map_or(mark, |other| b.max(other, mark)));
        }
        greatest
    }

    pub fn or_zero(&mut self, b: &mut Builder, value: Value, slot: usize) -> Value {
        self.get(b, value, slot).unwrap_or_else(|| b.float(0.0))
    }

    /// A slot of a function with a rule of its own, from the partial derivative by each of its numbered `args`.
    pub fn custom(
        &mut self,
        b: &mut Builder,
        args: &[(usize, Value)],
        partials: &[Value],
        slot: usize,
    ) -> Option<Value> {
        if !matches!(self.algebra, Algebra::Singularity(_)) {
            return self.chain(b, args, slot, |_, at| Factors::from([partials[at]]));
        }
        args.iter().fold(None, |greatest, &(at, arg)| {
            let Some(mark) = self.get(b, arg, 0) else { return greatest };
            let finite = b.op(Op::IsFinite, &[partials[at]]);
            let singular = b.not(finite);
            let mark = raised(b, mark, singular, Steep::Edge);
            Some(greatest.map_or(mark, |other| b.max(other, mark)))
        })
    }

    /// The chain rule: a slot of a function of the numbered `args`, whose partial derivatives `partial` builds.
    fn chain(
        &mut self,
        b: &mut Builder,
        args: &[(usize, Value)],
        slot: usize,
        mut partial: impl FnMut(&mut Builder, usize) -> Factors,
    ) -> Option<Value> {
        let first = if self.algebra == Algebra::Orders { 0 } else { slot };
        args.iter().fold(None, |sum, &(at, arg)| {
            // Derivative k + 1 of y is derivative k of y' = c x'.
            let mut series: SmallVec<_, 1> = (first..=slot).map(|slot| self.get(b, arg, slot)).collect();
            if series.iter().all(Option::is_none) {
                return sum;
            }
            let factors = partial(b, at);
            let (&last, rest) = factors.split_last().expect("a coefficient has a factor");
            for &factor in rest {
                series = (0..series.len()).map(|order| self.leibniz(b, &series[..=order], factor)).collect();
            }
            self.leibniz(b, &series, last).map_or(sum, |term| plus(b, sum, term))
        })
    }

    /// Derivative k of a product, from derivatives 0 to k of one factor, and the other factor.
    fn leibniz(&mut self, b: &mut Builder, series: &[Option<Value>], factor: Value) -> Option<Value> {
        let (mut sum, mut binomial) = (None, 1.0);
        for (at, &own) in series.iter().enumerate() {
            let order = series.len() - 1 - at;
            if let Some(own) = own
                && let Some(other) = if order == 0 { Some(factor) } else { self.get(b, factor, order - 1) }
            {
                let product = b.scale(other, own);
                let term = b.with(Op::Mul, product, binomial);
                sum = plus(b, sum, term);
            }
            binomial = binomial * order as f64 / (at + 1) as f64;
        }
        sum
    }
}

/// A mark once it has gone through a slope that is infinite where `singular` holds.
fn raised(b: &mut Builder, mark: Value, singular: Value, steep: Steep) -> Value {
    let (varies, higher) = (b.with(Op::Ne, mark, 0.0), b.with(Op::Max, mark, f64::from(steep as u8)));
    let through = b.and(singular, varies);
    b.select(through, higher, mark)
}
