//! WGSL's numeric built-ins, in terms of scalar operations.

use naga::{MathFunction, TypeInner};

use super::bits;
use crate::front::compose::{clamp, sign};
use crate::ir::{Builder, Fault, Op, Precision, Ty, Value};

/// The built-in's spelling in WGSL.
pub fn name(function: MathFunction) -> String {
    let name = format!("{function:?}").replace("SmoothStep", "smoothstep");
    name[..1].to_lowercase() + &name[1..]
}

/// Applies `f` to each component of vector arguments. A scalar argument serves every component.
pub fn broadcast(
    b: &mut Builder,
    args: &[Vec<Value>],
    mut f: impl FnMut(&mut Builder, &[Value]) -> Value,
) -> Vec<Value> {
    let len = args.iter().map(Vec::len).max().unwrap_or(0);
    (0..len).map(|at| f(b, &args.iter().map(|arg| arg[at % arg.len()]).collect::<Vec<_>>())).collect()
}

fn each(b: &mut Builder, op: Op, x: &[Value], y: &[Value]) -> Vec<Value> {
    broadcast(b, &[x.to_vec(), y.to_vec()], |b, args| b.op(op, args))
}

pub fn dot(b: &mut Builder, x: &[Value], y: &[Value]) -> Value {
    each(b, Op::Mul, x, y).into_iter().reduce(|sum, term| b.add(sum, term)).expect("vectors are not empty")
}

/// A power of two, and the vector times that, whose squared length is well inside the range of floats. The quick form
/// leaves it to the careful one to scale.
fn in_range(b: &mut Builder, x: &[Value], careful: bool) -> (Value, Vec<Value>) {
    let (limit, power) = if b.precision == Precision::F32 { (1e30, 80) } else { (1e270, 600) };
    let (square, [zero, one, most]) = (dot(b, x, x), [0.0, 1.0, limit].map(|it| b.float(it)));
    let (small, large) = (b.with(Op::Lt, square, 1.0 / limit), b.lt(most, square));
    if !careful {
        let sizes: Vec<Value> = x.iter().map(|&it| b.op(Op::Abs, &[it])).collect();
        let size = sizes.into_iter().fold(zero, |sum, it| b.add(sum, it));
        let positive = b.lt(zero, size);
        let tiny = b.and(small, positive);
        let outside = b.or(tiny, large);
        b.fault(outside, Fault::Redo);
        return (one, x.to_vec());
    }
    let [up, down] = [power, -power].map(|it| b.float(2_f64.powi(it)));
    let lowered = b.select(large, down, one);
    let scale = b.select(small, up, lowered);
    (scale, each(b, Op::Mul, x, &[scale]))
}

fn norm(b: &mut Builder, x: &[Value]) -> Value {
    let square = dot(b, x, x);
    b.op(Op::Sqrt, &[square])
}

fn length(b: &mut Builder, x: &[Value], careful: bool) -> Value {
    if let [x] = *x {
        return b.op(Op::Abs, &[x]);
    }
    let (scale, scaled) = in_range(b, x, careful);
    let norm = norm(b, &scaled);
    b.div(norm, scale)
}

/// By minors along the first column.
fn determinant(b: &mut Builder, columns: &[Vec<Value>]) -> Value {
    let Some((first, rest)) = columns.split_first() else { return b.float(1.0) };
    (0..first.len()).fold(b.float(0.0), |sum, row| {
        let minor: Vec<_> = rest.iter().map(|column| [&column[..row], &column[row + 1..]].concat()).collect();
        let minor = determinant(b, &minor);
        let term = b.mul(first[row], minor);
        b.op(if row % 2 == 0 { Op::Add } else { Op::Sub }, &[sum, term])
    })
}

fn refract(b: &mut Builder, incident: &[Value], normal: &[Value], ratio: Value) -> Vec<Value> {
    let (zero, one, cosine) = (b.float(0.0), b.float(1.0), dot(b, normal, incident));
    let (cosine2, ratio2) = (b.mul(cosine, cosine), b.mul(ratio, ratio));
    let sine2 = b.sub(one, cosine2);
    let bent2 = b.mul(ratio2, sine2);
    let k = b.sub(one, bent2);
    let (reflects, root, scaled) = (b.lt(k, zero), b.op(Op::Sqrt, &[k]), b.mul(ratio, cosine));
    let depth = b.add(scaled, root);
    let (along, across) = (each(b, Op::Mul, incident, &[ratio]), each(b, Op::Mul, normal, &[depth]));
    each(b, Op::Sub, &along, &across).into_iter().map(|it| b.select(reflects, zero, it)).collect()
}

/// The scalars of each field of the built-in's result. `first` is the type of its first argument.
pub fn call(
    b: &mut Builder,
    function: MathFunction,
    args: &[Vec<Value>],
    first: &TypeInner,
    careful: bool,
) -> Result<Vec<Vec<Value>>, String> {
    use MathFunction::*;
    let (x, y) = (&args[0][..], &args[args.len().min(2) - 1][..]);
    let unary = |b: &mut Builder, op: Op| broadcast(b, args, |b, args| b.op(op, args));
    let height = if let TypeInner::Matrix { rows, .. } = *first { rows as usize } else { 1 };
    Ok(vec![match function {
        Modf => {
            let whole = unary(b, Op::Trunc);
            return Ok(vec![each(b, Op::Sub, x, &whole), whole]);
        }
        Frexp => return Ok(vec![unary(b, Op::Mantissa), unary(b, Op::Exponent)]),
        Dot => vec![dot(b, x, y)],
        Length => vec![length(b, x, careful)],
        Distance => {
            let apart = each(b, Op::Sub, x, y);
            vec![length(b, &apart, careful)]
        }
        Normalize => {
            let (_, scaled) = in_range(b, x, careful);
            let norm = norm(b, &scaled);
            each(b, Op::Div, &scaled, &[norm])
        }
        Cross => {
            let turned = |v: &[Value], by: usize| [v[by], v[(by + 1) % 3], v[(by + 2) % 3]];
            let [plus, minus] = [1, 2].map(|by| each(b, Op::Mul, &turned(x, by), &turned(y, 3 - by)));
            each(b, Op::Sub, &plus, &minus)
        }
        FaceForward => {
            let facing = dot(b, y, &args[2]);
            let (keep, flipped) = (b.with(Op::Lt, facing, 0.0), broadcast(b, &args[..1], |b, it| b.neg(it[0])));
            x.iter().zip(flipped).map(|(&kept, flipped)| b.select(keep, kept, flipped)).collect()
        }
        Reflect => {
            let along = dot(b, y, x);
            let twice = b.with(Op::Mul, along, 2.0);
            let change = each(b, Op::Mul, y, &[twice]);
            each(b, Op::Sub, x, &change)
        }
        Refract => refract(b, x, y, args[2][0]),
        Transpose => (0..height).flat_map(|row| x.iter().copied().skip(row).step_by(height)).collect(),
        Determinant => vec![determinant(b, &x.chunks(height).map(<[_]>::to_vec).collect::<Vec<_>>())],
        _ if componentwise(function).is_some() => broadcast(b, args, componentwise(function).expect("just checked")),
        _ => match primitive(function) {
            Some(op) => unary(b, op),
            None => bits::call(b, function, args).ok_or_else(|| format!("`{}` is not supported", name(function)))?,
        },
    }])
}

/// The built-ins that are one operation on each component.
fn primitive(function: MathFunction) -> Option<Op> {
    macro_rules! same_name {
        ($($name:ident)*) => {
            match function {
                $(MathFunction::$name => Some(Op::$name),)*
                MathFunction::CountOneBits => Some(Op::CountOnes),
                MathFunction::CountLeadingZeros => Some(Op::LeadingZeros),
                _ => None,
            }
        };
    }
    same_name!(
        Abs Min Max Cos Cosh Sin Sinh Tan Tanh Acos Asin Atan Atan2 Asinh Acosh Atanh Ceil Floor Round Trunc Ldexp
        Exp Exp2 Log Log2 Pow Fma Sqrt InverseSqrt ReverseBits
    )
}

fn saturate(b: &mut Builder, x: Value) -> Value {
    let (zero, one) = (b.float(0.0), b.float(1.0));
    clamp(b, x, zero, one)
}

/// The built-ins that are a few operations on each component.
fn componentwise(function: MathFunction) -> Option<fn(&mut Builder, &[Value]) -> Value> {
    use MathFunction::*;
    Some(match function {
        Clamp => |b, it| clamp(b, it[0], it[1], it[2]),
        Saturate => |b, it| saturate(b, it[0]),
        Sign => |b, it| sign(b, it[0]),
        Radians => |b, it| b.with(Op::Mul, it[0], 1_f64.to_radians()),
        Degrees => |b, it| b.with(Op::Mul, it[0], 1_f64.to_degrees()),
        Fract => |b, it| {
            let whole = b.op(Op::Floor, it);
            b.sub(it[0], whole)
        },
        Step => |b, it| {
            let reached = b.le(it[0], it[1]);
            b.convert(reached, Ty::Float)
        },
        Mix => |b, it| {
            let one = b.float(1.0);
            let rest = b.sub(one, it[2]);
            dot(b, &it[..2], &[rest, it[2]])
        },
        SmoothStep => |b, it| {
            let (along, width) = (b.sub(it[2], it[0]), b.sub(it[1], it[0]));
            let ratio = b.div(along, width);
            let t = saturate(b, ratio);
            let (square, falling) = (b.mul(t, t), b.with(Op::Mul, t, -2.0));
            let factor = b.with(Op::Add, falling, 3.0);
            b.mul(square, factor)
        },
        _ => return None,
    })
}
