//! Scalar functions that every front end builds from simpler operations, and whose derivative rules follow from that.

use crate::ir::{Builder, Op, Scalar, Ty, Value};

/// At or beyond a bound, the result is that bound, and so is the slope.
pub fn clamp(b: &mut Builder, x: Value, low: Value, high: Value) -> Value {
    if b[x].ty != Ty::Float {
        let raised = b.max(x, low);
        return b.min(raised, high);
    }
    let below = b.le(x, low);
    let raised = b.select(below, low, x);
    let above = b.le(high, raised);
    b.select(above, high, raised)
}

pub fn sign(b: &mut Builder, x: Value) -> Value {
    let ty = b[x].ty;
    let [zero, one, minus] = [0.0, 1.0, -1.0].map(|number| b.scalar(Scalar::of(ty, number)));
    let (positive, negative) = (b.lt(zero, x), b.lt(x, zero));
    let zero_or_nan = if ty == Ty::Float { b.op(Op::Detach, &[x]) } else { zero };
    let rest = b.select(negative, minus, zero_or_nan);
    b.select(positive, one, rest)
}

fn whole_times(b: &mut Builder, x: Value, y: Value) -> Value {
    let quotient = b.div(x, y);
    b.op(Op::Trunc, &[quotient])
}

/// WGSL's remainder, `x - y * trunc(x / y)`.
pub fn remainder(b: &mut Builder, x: Value, y: Value) -> Value {
    let times = whole_times(b, x, y);
    let taken = b.mul(y, times);
    b.sub(x, taken)
}

/// NumPy's remainders, which have the sign of `like`: `x` for `fmod`, and `y` for `mod`. They are exact where
/// multiply-adds are fused and the quotient has at most twice a float's digits, so `1 % 0.1` is just under 0.1.
pub fn exact_remainder(b: &mut Builder, x: Value, y: Value, like: Value) -> Value {
    let minus_y = b.op(Op::Neg, &[y]);
    let left = (0..2).fold(x, |left, _| {
        let times = whole_times(b, left, y);
        let (none, less) = (b.with(Op::Eq, times, 0.0), b.op(Op::Fma, &[times, minus_y, left]));
        b.select(none, left, less)
    });
    let (wanted, size) = (sign(b, like), b.op(Op::Abs, &[y]));
    let (agreement, step) = (b.mul(wanted, left), b.mul(wanted, size));
    let (overshot, back) = (b.with(Op::Lt, agreement, 0.0), b.add(left, step));
    b.select(overshot, back, left)
}

/// A driver may take `x != x` for false, so this asks only of a value that is not finite whether it is large.
pub fn is_nan(b: &mut Builder, x: Value) -> Value {
    let (finite, size, one) = (b.op(Op::IsFinite, &[x]), b.op(Op::Abs, &[x]), b.float(1.0));
    let large = b.lt(one, size);
    let number = b.or(finite, large);
    b.not(number)
}
