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

/// `x - y * whole(x / y)`: WGSL's remainder if `whole` is `Trunc`, and NumPy's if it is `Floor`.
pub fn remainder(b: &mut Builder, x: Value, y: Value, whole: Op) -> Value {
    let quotient = b.div(x, y);
    let times = b.op(whole, &[quotient]);
    let taken = b.mul(y, times);
    b.sub(x, taken)
}

/// A driver may take `x != x` for false, so this asks only of a value that is not finite whether it is large.
pub fn is_nan(b: &mut Builder, x: Value) -> Value {
    let (finite, size, one) = (b.op(Op::IsFinite, &[x]), b.op(Op::Abs, &[x]), b.float(1.0));
    let large = b.lt(one, size);
    let number = b.or(finite, large);
    b.not(number)
}
