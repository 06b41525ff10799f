//! Rust's operators, and methods named as `f64`'s are, on traced scalars.

use std::ops;

use super::{Expr, Operand, Tracer};
use crate::ir::Ty;

impl<'t> Operand<'t> for Expr<'t> {
    fn expr(self, _: &'t Tracer) -> Expr<'t> {
        self
    }
}

impl<'t> Operand<'t> for f64 {
    fn expr(self, tracer: &'t Tracer) -> Expr<'t> {
        tracer.expr(|graph| Some(Ok(graph.literal(self))))
    }
}

impl<'t> Operand<'t> for i32 {
    fn expr(self, tracer: &'t Tracer) -> Expr<'t> {
        tracer.expr(|graph| Some(Ok(graph.constant(Ty::I32, self.into()))))
    }
}

impl<'t> Operand<'t> for bool {
    fn expr(self, tracer: &'t Tracer) -> Expr<'t> {
        tracer.expr(|graph| Some(Ok(graph.constant(Ty::Bool, self.into()))))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $name:literal $(, $number:ty)*;)*) => {$(
        impl<'t, T: Operand<'t>> ops::$operator<T> for Expr<'t> {
            type Output = Expr<'t>;

            #[track_caller]
            fn $method(self, other: T) -> Expr<'t> {
                self.tracer.call($name, &[self, other.expr(self.tracer)])
            }
        }

        $(impl<'t> ops::$operator<Expr<'t>> for $number {
            type Output = Expr<'t>;

            #[track_caller]
            fn $method(self, other: Expr<'t>) -> Expr<'t> {
                other.tracer.call($name, &[self.expr(other.tracer), other])
            }
        })*
    )*};
}

operators! {
    Add add "+", f64, i32;
    Sub sub "-", f64, i32;
    Mul mul "*", f64, i32;
    Div div "/", f64, i32;
    Rem rem "%", f64, i32;
    BitAnd bitand "and";
    BitOr bitor "or";
}

impl ops::Neg for Expr<'_> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.tracer.call("negative", &[self])
    }
}

impl ops::Not for Expr<'_> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.tracer.call("not", &[self])
    }
}

macro_rules! methods {
    ($($method:ident($($arg:ident),*) $name:literal)*) => {
        impl<'t> Expr<'t> {$(
            #[doc = concat!("The function `", $name, "` of formulas, with this as its first argument.")]
            #[track_caller]
            pub fn $method(self $(, $arg: impl Operand<'t>)*) -> Self {
                self.tracer.call($name, &[self $(, $arg.expr(self.tracer))*])
            }
        )*}
    };
}

methods! {
    abs() "abs" signum() "sign" floor() "floor" ceil() "ceil" round() "round" trunc() "trunc" sqrt() "sqrt"
    exp() "exp" exp2() "exp2" exp_m1() "expm1" ln() "log" log2() "log2" log10() "log10" ln_1p() "log1p"
    sin() "sin" cos() "cos" tan() "tan" asin() "asin" acos() "acos" atan() "atan"
    sinh() "sinh" cosh() "cosh" tanh() "tanh" asinh() "asinh" acosh() "acosh" atanh() "atanh"
    erf() "erf" erfc() "erfc" lgamma() "lgamma" stop_gradient() "stop_gradient" to_float() "float" to_int() "int"
    powf(exponent) "pow" atan2(x) "atan2" hypot(other) "hypot" min(other) "min" max(other) "max"
    lt(other) "<" le(other) "<=" gt(other) ">" ge(other) ">=" eq(other) "==" ne(other) "!="
    clamp(low, high) "clamp" select(if_true, if_false) "where"
}
