//! Operations as naga expressions, for the operands that [`legalize`](crate::gpu::legalize) leaves them.

use naga::{BinaryOperator as Bin, Expression as E, MathFunction as Math, UnaryOperator};

use super::code::{Code, Expr};
use crate::ir::{Op, Ty};

/// Whether WGSL has a built-in function for the operation. Those of the library exist for `f32` only.
pub fn has_builtin(op: Op) -> bool {
    builtin(op).is_some()
}

fn builtin(op: Op) -> Option<Math> {
    macro_rules! same_name {
        ($($name:ident)*) => {
            match op {
                $(Op::$name => Some(Math::$name),)*
                Op::CountOnes => Some(Math::CountOneBits),
                Op::LeadingZeros => Some(Math::CountLeadingZeros),
                _ => None,
            }
        };
    }
    same_name!(
        Abs Min Max Fma Floor Ceil Round Trunc Sqrt InverseSqrt Ldexp ReverseBits
        Exp Exp2 Log Log2 Pow Sin Cos Tan Asin Acos Atan Atan2 Sinh Cosh Tanh Asinh Acosh Atanh
    )
}

fn operator(op: Op) -> Option<Bin> {
    Some(match op {
        Op::Add => Bin::Add,
        Op::Sub => Bin::Subtract,
        Op::Mul => Bin::Multiply,
        Op::Div => Bin::Divide,
        Op::Rem => Bin::Modulo,
        Op::Eq => Bin::Equal,
        Op::Ne => Bin::NotEqual,
        Op::Lt => Bin::Less,
        Op::Le => Bin::LessEqual,
        Op::And => Bin::And,
        Op::Or => Bin::InclusiveOr,
        Op::Xor => Bin::ExclusiveOr,
        Op::Shl => Bin::ShiftLeft,
        Op::Shr => Bin::ShiftRight,
        _ => return None,
    })
}

impl Code<'_> {
    /// The operation, whose result is a `ty`.
    pub fn op(&mut self, op: Op, args: &[Expr], ty: Ty) -> Expr {
        if let Some(function) = builtin(op) {
            return self.math(function, args);
        }
        if let Some(operator) = operator(op) {
            return self.binary(operator, args[0], args[1]);
        }
        let expr = args[0];
        match op {
            Op::Neg => self.expr(E::Unary { op: UnaryOperator::Negate, expr }),
            Op::Not if ty == Ty::Bool => self.expr(E::Unary { op: UnaryOperator::LogicalNot, expr }),
            Op::Not => self.expr(E::Unary { op: UnaryOperator::BitwiseNot, expr }),
            Op::Select => self.select(expr, args[1], args[2]),
            Op::ToFloat | Op::ToI32 | Op::ToU32 => self.cast(expr, self.scalar(ty)),
            Op::ToBits => self.bits_of(expr),
            Op::FromBits => self.float_of(expr),
            Op::Mantissa => self.frexp(expr, 0),
            Op::Exponent => {
                // naga's WGSL parser, which may read this back, makes the exponent as wide as the float.
                let exponent = self.frexp(expr, 1);
                self.cast(exponent, naga::Scalar::I32)
            }
            _ => unreachable!("{op:?} must be expanded before it reaches a shader"),
        }
    }

    /// naga's own type for the result has an `i64` exponent in `f64`, which SPIR-V does not allow.
    fn frexp(&mut self, x: Expr, member: u32) -> Expr {
        let key = naga::PredeclaredType::FrexpResult { size: None, scalar: self.scalar(Ty::Float) };
        if !self.module.special_types.predeclared_types.contains_key(&key) {
            let members =
                [("fract", Ty::Float), ("exp", Ty::I32)].map(|(name, ty)| (name.into(), self.scalar_type(ty)));
            let ty = self.struct_type(&key.struct_name(), members.into());
            self.module.special_types.predeclared_types.insert(key, ty);
        }
        let parts = self.math(Math::Frexp, &[x]);
        self.member(parts, member)
    }
}
