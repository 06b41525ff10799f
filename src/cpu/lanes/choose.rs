//! Which codes compute which operations.

use super::code::Code::{self, *};
use crate::ir::{Op, Precision, Ty};

/// The ways to compute one thing: each is a code, and the operands that are its `a`, `b` and `c`. All give the same
/// bits. The first takes the operands in order.
pub type Ways = &'static [(Code, &'static [usize])];

macro_rules! ways {
    ($code:ident) => {
        &[($code, &[0])]
    };
    ($code:ident, _) => {
        &[($code, &[0, 1])]
    };
    ($first:ident, $second:ident) => {
        &[($first, &[0, 1]), ($second, &[1, 0])]
    };
    ($first:ident, $second:ident, $third:ident) => {
        &[($first, &[0, 1, 2]), ($second, &[1, 0, 2]), ($third, &[2, 0, 1])]
    };
}

pub const COPY: Ways = ways!(Copy);
pub const SQUARE: Ways = ways!(Square);
pub const LESSER: Ways = ways!(Lesser, _);
pub const GREATER: Ways = ways!(Greater, _);
pub const ABS_ADD: Ways = ways!(AbsAdd, AddAbs);
pub const NOT: Ways = ways!(Not);
pub const AND: Ways = ways!(And, And);
pub const AND_NOT: Ways = ways!(AndNot, NotAnd);
pub const SELECT: Ways = ways!(Select, KeepIf, ReplaceIf);
pub const IADD: Ways = ways!(IAdd, IAdd);
pub const ISUB: Ways = ways!(ISub, ISubFrom);
pub const ULT: Ways = ways!(ULt, UGt);

/// Whether the operation leaves its operand, of type `ty`, as it lies in its slot.
pub fn is_free(op: Op, ty: Ty, precision: Precision) -> bool {
    match op {
        Op::Opaque => true,
        Op::ToI32 | Op::ToU32 => ty != Ty::Float,
        Op::ToBits | Op::FromBits => precision == Precision::F32,
        Op::Abs => ty == Ty::U32,
        _ => false,
    }
}

/// The ways to compute an operation whose first operand has the type `ty`, unless it is too rare to have a code.
pub fn single(op: Op, ty: Ty) -> Option<Ways> {
    Some(match (op, ty) {
        (Op::Neg, Ty::Float) => ways!(Neg),
        (Op::Abs, Ty::Float) => ways!(Abs),
        (Op::Add, Ty::Float) => ways!(Add, Add),
        (Op::Sub, Ty::Float) => ways!(Sub, SubFrom),
        (Op::Mul, Ty::Float) => ways!(Mul, Mul),
        (Op::Scale, _) => ways!(Scale, Scale),
        (Op::Div, Ty::Float) => ways!(Div, DivInto),
        // Swapping these would change which of two zeros they give.
        (Op::Min, Ty::Float) => ways!(Min, _),
        (Op::Max, Ty::Float) => ways!(Max, _),
        (Op::Eq, Ty::Float) => ways!(Eq, Eq),
        (Op::Ne, Ty::Float) => ways!(Ne, Ne),
        (Op::Lt, Ty::Float) => ways!(Lt, Gt),
        (Op::Le, Ty::Float) => ways!(Le, Ge),
        (Op::Fma, _) => ways!(Fma, Fma, FmaOnto),
        (Op::Floor, _) => ways!(Floor),
        (Op::Ceil, _) => ways!(Ceil),
        (Op::Round, _) => ways!(Round),
        (Op::Trunc, _) => ways!(Trunc),
        (Op::Sqrt, _) => ways!(Sqrt),
        (Op::InverseSqrt, _) => ways!(InverseSqrt),
        (Op::Ldexp, _) => ways!(Ldexp, _),
        (Op::Mantissa, _) => ways!(Mantissa),
        (Op::Exponent, _) => ways!(Exponent),
        (Op::IsFinite, _) => ways!(IsFinite),
        (Op::ToI32, _) => ways!(ToI32),
        (Op::ToU32, _) => ways!(ToU32),

        (Op::Min, Ty::U32) => ways!(UMin, UMin),
        (Op::Max, Ty::U32) => ways!(UMax, UMax),
        (Op::Lt, Ty::U32) => ULT,
        (Op::Le, Ty::U32) => ways!(ULe, UGe),
        (Op::Shr, Ty::U32) => ways!(UShr, _),
        (Op::ToFloat, Ty::U32) => ways!(FromU32),

        (Op::Neg, _) => ways!(INeg),
        (Op::Abs, _) => ways!(IAbs),
        (Op::Add, _) => IADD,
        (Op::Sub, _) => ISUB,
        (Op::Mul, _) => ways!(IMul, IMul),
        (Op::Min, _) => ways!(IMin, IMin),
        (Op::Max, _) => ways!(IMax, IMax),
        (Op::Eq, _) => ways!(IEq, IEq),
        (Op::Ne, _) => ways!(INe, INe),
        (Op::Lt, _) => ways!(ILt, IGt),
        (Op::Le, _) => ways!(ILe, IGe),
        (Op::Shl, _) => ways!(Shl, _),
        (Op::Shr, _) => ways!(IShr, _),
        (Op::ToFloat, _) => ways!(FromI32),

        (Op::Select, _) => SELECT,
        (Op::Not, _) => NOT,
        (Op::And, _) => AND,
        (Op::Or, _) => ways!(Or, Or),
        (Op::Xor, _) => ways!(Xor, Xor),
        _ => return None,
    })
}

/// The ways to compute `outer` of floats in one instruction with `inner`, which is its operand number `side`. The
/// operands are the two of `inner`, then the other one of `outer`. Each operation still rounds on its own.
pub fn fused(outer: Op, side: usize, inner: Op) -> Option<Ways> {
    Some(match (outer, inner) {
        (Op::Add, Op::Mul) => ways!(MulAdd, MulAdd, AddProduct),
        (Op::Sub, Op::Mul) if side == 0 => ways!(MulSub, MulSub, SubFromProduct),
        (Op::Sub, Op::Mul) => ways!(MulSubFrom, MulSubFrom, SubProduct),
        (Op::Mul, Op::Mul) => ways!(MulMul, MulMul, MulProduct),
        (Op::Mul, Op::Add) => ways!(AddMul, AddMul, MulSum),
        (Op::Mul, Op::Sub) => ways!(SubMul, SubFromMul, MulDifference),
        _ => return None,
    })
}
