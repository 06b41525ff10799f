//! The derivative of each operation: one coefficient for each operand, which every mode and order uses.
//!
//! Coefficients are ordinary operations, so they can be differentiated again. Each is written to be accurate wherever it
//! is representable.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

use smallvec::SmallVec;

use crate::ir::{Builder, Op, Value};

fn reciprocal(b: &mut Builder, x: Value) -> Value {
    let one = b.float(1.0);
    b.div(one, x)
}

fn choose(b: &mut Builder, cond: Value, yes: f64, no: Value) -> Value {
    let yes = b.float(yes);
    b.select(cond, yes, no)
}

/// `1 - x²`, without cancellation near ±1.
fn one_minus_square(b: &mut Builder, x: Value) -> Value {
    let one = b.float(1.0);
    let (below, above) = (b.sub(one, x), b.add(one, x));
    b.mul(below, above)
}

/// A coefficient as a product. Forward mode applies the factors first to last, and reverse mode last to first.
pub type Factors = SmallVec<Value, 2>;

/// The partial derivative of `out = op(args)` by the float operand `at`. `Select` has none: each mode routes it.
pub fn partial(b: &mut Builder, op: Op, args: &[Value], out: Value, at: usize) -> Factors {
    let (x, y) = (args[0], args[args.len().min(2) - 1]);
    let (zero, one) = (b.float(0.0), b.float(1.0));
    // The operation's coefficient is `factor * value`.
    let (factor, value) = match op {
        Op::Add | Op::Opaque => (1.0, one),
        Op::Neg => (-1.0, one),
        Op::Sub => ([1.0, -1.0][at], one),
        Op::Mul | Op::Scale | Op::Fma => (1.0, [y, x, one][at]),
        Op::Div if at == 0 => (1.0, reciprocal(b, y)),
        // These two coefficients leave the range of floats long before a slope does, as in `log(1 / (1 + exp(50)))`.
        // Between their factors, the slope is that of a logarithm.
        Op::Div => return Factors::from([reciprocal(b, y), b.neg(out)]),
        Op::InverseSqrt => return Factors::from([b.mul(out, out), b.with(Op::Mul, out, -0.5)]),
        Op::Abs => {
            let (positive, negative) = (b.lt(zero, x), b.lt(x, zero));
            let rest = choose(b, negative, -1.0, zero);
            (1.0, choose(b, positive, 1.0, rest))
        }
        Op::Min | Op::Max => {
            let (tie, wins) = (b.eq(x, y), b.eq(out, args[at]));
            let share = choose(b, wins, 1.0, zero);
            (1.0, choose(b, tie, 0.5, share))
        }
        Op::Sqrt => (0.5, reciprocal(b, out)),
        Op::Ldexp => (1.0, b.op(Op::Ldexp, &[one, y])),
        Op::Mantissa => {
            let exponent = b.op(Op::Exponent, &[x]);
            let down = b.neg(exponent);
            (1.0, b.op(Op::Ldexp, &[one, down]))
        }
        Op::Exp => (1.0, out),
        Op::Exp2 => (LN_2, out),
        Op::Expm1 => (1.0, b.op(Op::Exp, &[x])),
        Op::Log => (1.0, reciprocal(b, x)),
        Op::Log2 => (1.0 / LN_2, reciprocal(b, x)),
        Op::Log10 => (1.0 / LN_10, reciprocal(b, x)),
        Op::Log1p => {
            let shifted = b.add(x, one);
            (1.0, reciprocal(b, shifted))
        }
        Op::Pow if at == 0 => {
            let lower = b.sub(y, one);
            let power = b.op(Op::Pow, &[x, lower]);
            (1.0, b.scale(y, power))
        }
        Op::Pow => {
            let log = b.op(Op::Log, &[x]);
            (1.0, b.scale(out, log))
        }
        Op::Hypot => {
            let inverse = reciprocal(b, out);
            (1.0, b.scale(args[at], inverse))
        }
        Op::Sin => (1.0, b.op(Op::Cos, &[x])),
        Op::Cos => (-1.0, b.op(Op::Sin, &[x])),
        Op::Tan => (1.0, b.op(Op::Fma, &[out, out, one])),
        Op::Asin | Op::Acos => {
            let square = one_minus_square(b, x);
            (if op == Op::Asin { 1.0 } else { -1.0 }, b.op(Op::InverseSqrt, &[square]))
        }
        Op::Atan => {
            let square = b.op(Op::Fma, &[x, x, one]);
            (1.0, reciprocal(b, square))
        }
        Op::Atan2 => {
            let radius = b.op(Op::Hypot, &[x, y]);
            let direction = b.div([y, x][at], radius);
            // A driver would divide once, by a square that is out of range.
            let direction = b.op(Op::Opaque, &[direction]);
            ([1.0, -1.0][at], b.div(direction, radius))
        }
        Op::Sinh => (1.0, b.op(Op::Cosh, &[x])),
        Op::Cosh => (1.0, b.op(Op::Sinh, &[x])),
        Op::Tanh => {
            let cosh = b.op(Op::Cosh, &[x]);
            let sech = reciprocal(b, cosh);
            (1.0, b.mul(sech, sech))
        }
        Op::Asinh => {
            let root = b.op(Op::Hypot, &[x, one]);
            (1.0, reciprocal(b, root))
        }
        Op::Acosh => {
            let roots = [b.sub(x, one), b.add(x, one)].map(|it| b.op(Op::InverseSqrt, &[it]));
            (1.0, b.mul(roots[0], roots[1]))
        }
        Op::Atanh => {
            let square = one_minus_square(b, x);
            (1.0, reciprocal(b, square))
        }
        Op::Erf | Op::Erfc => {
            let square = b.mul(x, x);
            let negated = b.neg(square);
            (if op == Op::Erf { FRAC_2_SQRT_PI } else { -FRAC_2_SQRT_PI }, b.op(Op::Exp, &[negated]))
        }
        Op::Lgamma => (1.0, b.op(Op::Polygamma, &[zero, x])),
        Op::Polygamma if at == 0 => (1.0, zero),
        Op::Polygamma => {
            let next = b.add(x, one);
            (1.0, b.op(Op::Polygamma, &[next, y]))
        }
        _ => unreachable!("{op:?} has no slope by a float operand"),
    };
    Factors::from([b.with(Op::Mul, value, factor)])
}

/// Why a slope is infinite. The numbers are marks of [`Algebra::Singularity`](super::jets::Algebra).
#[derive(Clone, Copy)]
pub enum Steep {
    /// A pole or the edge of a domain. It is reported only where the value that it leads to is finite.
    Edge = 2,
    /// A root or a power at zero.
    Root = 3,
}

/// Whether a partial derivative by the operand `at`, of at most that order, is infinite here by more than an overflow.
pub fn is_singular(
    b: &mut Builder,
    op: Op,
    args: &[Value],
    out: Value,
    at: usize,
    order: usize,
) -> Option<(Value, Steep)> {
    let edge = |b: &mut Builder, x: Value, place: f64| Some((b.with(Op::Eq, x, place), Steep::Edge));
    match op {
        Op::Sqrt | Op::Hypot => Some((b.with(Op::Eq, out, 0.0), Steep::Root)),
        Op::Pow if at == 0 => {
            let at_zero = b.with(Op::Eq, args[0], 0.0);
            let (low, size) = (b.with(Op::Lt, args[1], order as f64), b.op(Op::Abs, &args[1..]));
            let natural = b.op(Op::Floor, &[size]);
            let no_polynomial = b.op(Op::Ne, &[args[1], natural]);
            let steep = b.and(low, no_polynomial);
            Some((b.and(at_zero, steep), Steep::Root))
        }
        Op::Div => edge(b, args[1], 0.0),
        Op::InverseSqrt | Op::Log | Op::Log2 | Op::Log10 => edge(b, args[0], 0.0),
        Op::Log1p => edge(b, args[0], -1.0),
        Op::Asin | Op::Acos | Op::Acosh | Op::Atanh | Op::Atan2 => {
            let sizes: Vec<Value> = args.iter().map(|&arg| b.op(Op::Abs, &[arg])).collect();
            let size = b.max(sizes[0], sizes[sizes.len() - 1]);
            edge(b, size, if op == Op::Atan2 { 0.0 } else { 1.0 })
        }
        _ => None,
    }
}
