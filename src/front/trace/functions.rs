//! The scalar functions of formulas and traced kernels, by their names in WGSL and in NumPy.

use std::f64::consts::PI;

use crate::front::compose::{self, is_nan};
use crate::ir::{Builder, Op, Ty, Value};

/// What a function's arguments are converted to.
#[derive(Clone, Copy)]
enum Takes {
    Floats,
    /// Floats if any is a float, and otherwise integers.
    Numbers,
    Bools,
}

enum Body {
    Op(Op),
    Code(fn(&mut Builder, &[Value]) -> Value),
}

fn lookup(name: &str) -> Option<(usize, Takes, Body)> {
    use Takes::*;
    let op = |count, takes, op| Some((count, takes, Body::Op(op)));
    let code = |count, takes, code| Some((count, takes, Body::Code(code)));
    match name {
        "+" => op(2, Numbers, Op::Add),
        "-" => op(2, Numbers, Op::Sub),
        "*" => op(2, Numbers, Op::Mul),
        "/" => op(2, Numbers, Op::Div),
        "negative" => op(1, Numbers, Op::Neg),
        "<" => op(2, Numbers, Op::Lt),
        "<=" => op(2, Numbers, Op::Le),
        ">" => code(2, Numbers, |b, it| b.lt(it[1], it[0])),
        ">=" => code(2, Numbers, |b, it| b.le(it[1], it[0])),
        "==" => op(2, Numbers, Op::Eq),
        "!=" => op(2, Numbers, Op::Ne),
        "and" | "logical_and" => op(2, Bools, Op::And),
        "or" | "logical_or" => op(2, Bools, Op::Or),
        "not" | "logical_not" => op(1, Bools, Op::Not),
        "abs" | "absolute" | "fabs" => op(1, Numbers, Op::Abs),
        "min" | "fmin" => op(2, Numbers, Op::Min),
        "max" | "fmax" => op(2, Numbers, Op::Max),
        "minimum" => code(2, Numbers, |b, it| keeping_nan(b, Op::Min, it)),
        "maximum" => code(2, Numbers, |b, it| keeping_nan(b, Op::Max, it)),
        "clamp" => code(3, Numbers, |b, it| compose::clamp(b, it[0], it[1], it[2])),
        "clip" => code(3, Numbers, |b, it| {
            let clamped = compose::clamp(b, it[0], it[1], it[2]);
            or_nan_of(b, clamped, &it[1..])
        }),
        "sign" => code(1, Numbers, |b, it| compose::sign(b, it[0])),
        "%" | "fmod" => code(2, Numbers, |b, it| match b[it[0]].ty {
            Ty::Float => compose::exact_remainder(b, it[0], it[1], it[0]),
            _ => b.op(Op::Rem, it),
        }),
        "mod" | "remainder" => code(2, Floats, |b, it| compose::exact_remainder(b, it[0], it[1], it[1])),
        "square" => code(1, Numbers, |b, it| b.mul(it[0], it[0])),
        "radians" | "deg2rad" => code(1, Floats, |b, it| b.with(Op::Mul, it[0], PI / 180.0)),
        "degrees" | "rad2deg" => code(1, Floats, |b, it| b.with(Op::Mul, it[0], 180.0 / PI)),
        "float" => code(1, Floats, |_, it| it[0]),
        "int" => code(1, Numbers, |b, it| b.convert(it[0], Ty::I32)),
        "isfinite" => op(1, Floats, Op::IsFinite),
        "isnan" => code(1, Floats, |b, it| is_nan(b, it[0])),
        "floor" => op(1, Floats, Op::Floor),
        "ceil" => op(1, Floats, Op::Ceil),
        "round" | "rint" => op(1, Floats, Op::Round),
        "trunc" => op(1, Floats, Op::Trunc),
        "sqrt" => op(1, Floats, Op::Sqrt),
        "stop_gradient" => op(1, Floats, Op::Detach),
        "power" | "^" => lookup("pow"),
        "ln" => lookup("log"),
        "gammaln" => lookup("lgamma"),
        _ => {
            let name = name.strip_prefix("arc").map_or(name.to_string(), |rest| format!("a{rest}"));
            let found = *Op::ALL.iter().find(|op| op.is_library() && **op != Op::Polygamma && op.name() == name)?;
            op(if found.result(&[Ty::Float]).is_some() { 1 } else { 2 }, Floats, found)
        }
    }
}

/// NumPy's `minimum` and `maximum`, which give NaN if either argument is.
fn keeping_nan(b: &mut Builder, op: Op, args: &[Value]) -> Value {
    let plain = b.op(op, args);
    or_nan_of(b, plain, args)
}

fn or_nan_of(b: &mut Builder, plain: Value, args: &[Value]) -> Value {
    args.iter().fold(plain, |result, &arg| {
        let nan = if b[arg].ty == Ty::Float { is_nan(b, arg) } else { b.bool(false) };
        b.select(nan, arg, result)
    })
}

fn converted(b: &mut Builder, takes: Takes, args: &[Value]) -> Vec<Value> {
    let ty = match takes {
        Takes::Bools => Ty::Bool,
        Takes::Numbers if args.iter().all(|&arg| b[arg].ty != Ty::Float) => Ty::I32,
        _ => Ty::Float,
    };
    args.iter().map(|&arg| b.convert(arg, ty)).collect()
}

/// Builds a call to the named function or operator, or says why not.
pub fn apply(b: &mut Builder, name: &str, args: &[Value]) -> Result<Value, String> {
    let (count, takes, body) = match name {
        "where" => (3, Takes::Numbers, Body::Op(Op::Select)),
        _ => lookup(name).ok_or_else(|| format!("there is no function `{name}`"))?,
    };
    if args.len() != count {
        return Err(format!(
            "`{name}` takes {count} argument{}, not {}",
            if count == 1 { "" } else { "s" },
            args.len()
        ));
    }
    let args = match body {
        Body::Op(Op::Select) if b[args[1]].ty == b[args[2]].ty => vec![b.convert(args[0], Ty::Bool), args[1], args[2]],
        Body::Op(Op::Div) if args.iter().any(|&arg| b[arg].ty == Ty::Bool) => converted(b, Takes::Floats, args),
        Body::Op(Op::Select) => [converted(b, Takes::Bools, &args[..1]), converted(b, takes, &args[1..])].concat(),
        _ => converted(b, takes, args),
    };
    Ok(match body {
        Body::Op(op) => b.op(op, &args),
        Body::Code(code) => code(b, &args),
    })
}
