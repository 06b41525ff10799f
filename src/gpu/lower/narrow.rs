//! Inputs that reach the device as the caller holds them, and are widened as they are read.

use naga::BinaryOperator as Bin;

use super::code::{Code, Expr};
use crate::ir::{Narrow, Scalar, Ty};

/// The elements in a `u32`.
pub fn per_cell(kind: Narrow) -> u32 {
    (size_of::<u32>() / kind.bytes()) as u32
}

/// The float that is element `at` of a buffer of `u32`s.
pub fn read(code: &mut Code, buffer: Expr, kind: Narrow, at: Expr) -> Expr {
    let index = code.with(Bin::Divide, at, per_cell(kind));
    let pointer = code.element(buffer, index);
    let cell = code.load(pointer);
    let (shift, mask) = match kind {
        Narrow::F32 => (code.uint(0), (1 << (f32::MANTISSA_DIGITS - 1)) - 1),
        _ => {
            let (place, bits) = (code.with(Bin::Modulo, at, per_cell(kind)), 8 * kind.bytes() as u32);
            (code.with(Bin::Multiply, place, bits), (1 << bits) - 1)
        }
    };
    let shifted = code.binary(Bin::ShiftRight, cell, shift);
    let digits = code.with(Bin::And, shifted, mask);
    let whole = code.cast(digits, code.scalar(Ty::Float));
    if kind != Narrow::F32 {
        return whole;
    }
    // A device may take a subnormal `f32` for zero, so that is put together from its digits.
    let [up, down] = [1, 1 << 31 | 1].map(|bits| code.literal(Scalar::Float(f32::from_bits(bits).into())));
    let (is_positive, exponent) = (code.with(Bin::Less, cell, 1 << 31), code.with(Bin::And, cell, 0xff << 23));
    let (unit, is_subnormal) = (code.select(is_positive, up, down), code.with(Bin::Equal, exponent, 0));
    let (subnormal, normal) = (code.binary(Bin::Multiply, whole, unit), code.float_of(cell));
    code.select(is_subnormal, subnormal, normal)
}
