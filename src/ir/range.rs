//! Intervals of integer values, which decide comparisons early and so remove most bounds checks.

use super::{Op, Ty};

/// The least and greatest values, inclusive.
pub type Range = (i64, i64);

pub fn whole(ty: Ty) -> Range {
    match ty {
        Ty::Bool => (0, 1),
        Ty::I32 => (i32::MIN.into(), i32::MAX.into()),
        Ty::U32 | Ty::Float => (0, u32::MAX.into()),
    }
}

/// What an operation on integers in `args` can give.
pub fn of(op: Op, args: &[Range], ty: Ty) -> Range {
    let (a, b) = (args[0], args[args.len().min(2) - 1]);
    let corners = |f: fn(i64, i64) -> i64| {
        [f(a.0, b.0), f(a.0, b.1), f(a.1, b.0), f(a.1, b.1)]
            .into_iter()
            .fold((i64::MAX, i64::MIN), |(lo, hi), x| (lo.min(x), hi.max(x)))
    };
    let all = whole(ty);
    let exact = match op {
        Op::Add => corners(|x, y| x + y),
        Op::Sub => corners(|x, y| x - y),
        Op::Mul => corners(i64::saturating_mul),
        Op::Min => corners(i64::min),
        Op::Max => corners(i64::max),
        Op::Neg => (-a.1, -a.0),
        Op::Div if b.0 > 0 => corners(|x, y| x / y),
        Op::Rem if b.0 > 0 => (a.0.clamp(1 - b.1, 0), a.1.clamp(0, b.1 - 1)),
        Op::And if b.0 >= 0 => (0, if a.0 >= 0 { a.1.min(b.1) } else { b.1 }),
        Op::Shr if b.1 < 32 => corners(|x, y| x >> y),
        Op::Select => (b.0.min(args[2].0), b.1.max(args[2].1)),
        Op::ToI32 | Op::ToU32 => a,
        _ => all,
    };
    // A result that can wrap can be anything.
    if all.0 <= exact.0 && exact.1 <= all.1 { exact } else { all }
}

/// The result of a comparison, if the ranges decide it.
pub fn decide(op: Op, a: Range, b: Range) -> Option<bool> {
    match op {
        Op::Lt => (a.1 < b.0 || a.0 >= b.1).then_some(a.1 < b.0),
        Op::Le => (a.1 <= b.0 || a.0 > b.1).then_some(a.1 <= b.0),
        Op::Eq | Op::Ne => (a.1 < b.0 || b.1 < a.0).then_some(op == Op::Ne),
        _ => None,
    }
}
