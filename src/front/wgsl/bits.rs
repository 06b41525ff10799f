//! WGSL's built-ins for bit fields, packing and half precision. None of them carries a slope.

use naga::MathFunction;

use super::builtin::{broadcast, dot};
use crate::front::compose::clamp;
use crate::ir::{Builder, Op, Scalar, Ty, Value};

pub fn bitcast(b: &mut Builder, x: Value, to: Ty) -> Value {
    if b[x].ty == to {
        return x;
    }
    let bits = if b[x].ty == Ty::Float { b.op(Op::ToBits, &[x]) } else { b.convert(x, Ty::U32) };
    if to == Ty::Float { b.op(Op::FromBits, &[bits]) } else { b.convert(bits, to) }
}

fn shift(b: &mut Builder, op: Op, x: Value, by: usize) -> Value {
    let by = b.uint(by);
    b.op(op, &[x, by])
}

/// `constant - x`.
fn from(b: &mut Builder, constant: f64, x: Value) -> Value {
    let constant = b.scalar(Scalar::of(b[x].ty, constant));
    b.sub(constant, x)
}

/// The position of the highest set bit, or all ones if there is none.
fn highest_bit(b: &mut Builder, x: Value) -> Value {
    let zeros = b.op(Op::LeadingZeros, &[x]);
    from(b, 31.0, zeros)
}

/// A field's offset and count, cut to fit in 32 bits, and whether that leaves it empty.
fn field(b: &mut Builder, offset: Value, count: Value) -> (Value, Value, Value) {
    let offset = b.with(Op::Min, offset, 32.0);
    let room = from(b, 32.0, offset);
    let count = b.min(count, room);
    (offset, count, b.with(Op::Eq, count, 0.0))
}

fn extract(b: &mut Builder, x: Value, offset: Value, count: Value) -> Value {
    let (offset, count, empty) = field(b, offset, count);
    let spare = from(b, 32.0, count);
    let above = b.sub(spare, offset);
    let top = b.op(Op::Shl, &[x, above]);
    let (bits, zero) = (b.op(Op::Shr, &[top, spare]), b.zero(b[x].ty));
    b.select(empty, zero, bits)
}

fn insert(b: &mut Builder, x: Value, new: Value, offset: Value, count: Value) -> Value {
    let (offset, count, empty) = field(b, offset, count);
    let (ones, spare) = (b.uint(usize::MAX), from(b, 32.0, count));
    let low = b.op(Op::Shr, &[ones, spare]);
    let mask = b.op(Op::Shl, &[low, offset]);
    let (mask, placed) = (b.convert(mask, b[x].ty), b.op(Op::Shl, &[new, offset]));
    let difference = b.op(Op::Xor, &[x, placed]);
    let change = b.and(difference, mask);
    let merged = b.op(Op::Xor, &[x, change]);
    b.select(empty, x, merged)
}

/// A `u32` of the low bits of each item, the first lowest.
fn pack(b: &mut Builder, items: &[Value], mut convert: impl FnMut(&mut Builder, Value) -> Value) -> Vec<Value> {
    let width = 32 / items.len();
    let word = items.iter().enumerate().fold(b.uint(0), |word, (at, &item)| {
        let item = convert(b, item);
        let (item, offset, count) = (b.convert(item, Ty::U32), b.uint(at * width), b.uint(width));
        insert(b, word, item, offset, count)
    });
    vec![word]
}

fn unpack(b: &mut Builder, word: Value, count: usize, ty: Ty) -> Vec<Value> {
    let (word, width) = (b.convert(word, ty), b.uint(32 / count));
    let item = |at| {
        let offset = b.uint(at * 32 / count);
        extract(b, word, offset, width)
    };
    (0..count).map(item).collect()
}

fn clamp_to(b: &mut Builder, x: Value, low: f64, high: f64) -> Value {
    let [low, high] = [low, high].map(|bound| b.scalar(Scalar::of(b[x].ty, bound)));
    clamp(b, x, low, high)
}

fn pack_normalized(b: &mut Builder, items: &[Value], low: f64, scale: f64) -> Vec<Value> {
    pack(b, items, |b, x| {
        let inside = clamp_to(b, x, low, 1.0);
        let scaled = b.with(Op::Mul, inside, scale);
        let raised = b.with(Op::Add, scaled, 0.5);
        let whole = b.op(Op::Floor, &[raised]);
        b.convert(whole, Ty::I32)
    })
}

fn unpack_normalized(b: &mut Builder, word: Value, count: usize, ty: Ty, scale: f64) -> Vec<Value> {
    let items = unpack(b, word, count, ty);
    broadcast(b, &[items], |b, it| {
        let number = b.convert(it[0], Ty::Float);
        let scaled = b.with(Op::Div, number, scale);
        b.with(Op::Max, scaled, -1.0)
    })
}

/// The bits of the nearest `f16`.
fn to_half(b: &mut Builder, x: Value) -> Value {
    let size = b.op(Op::Abs, &[x]);
    let size = b.with(Op::Min, size, 65536.0);
    // Subnormals, and zero, share the least exponent.
    let normal = b.with(Op::Max, size, 2_f64.powi(-14));
    let exponent = b.op(Op::Exponent, &[normal]);
    let (up, biased) = (from(b, 11.0, exponent), b.with(Op::Add, exponent, 13.0));
    let scaled = b.op(Op::Ldexp, &[size, up]);
    let digits = b.op(Op::Round, &[scaled]);
    let (digits, high) = (b.convert(digits, Ty::I32), shift(b, Op::Shl, biased, 10));
    let (unsigned, negative) = (b.add(high, digits), b.with(Op::Lt, x, 0.0));
    let signed = b.with(Op::Or, unsigned, 32768.0);
    b.select(negative, signed, unsigned)
}

fn from_half(b: &mut Builder, bits: Value) -> Value {
    let bits = b.convert(bits, Ty::I32);
    let unsigned = b.with(Op::And, bits, 32767.0);
    let biased = shift(b, Op::Shr, unsigned, 10);
    let biased = b.with(Op::Max, biased, 1.0);
    let (lower, down) = (b.with(Op::Sub, biased, 1.0), b.with(Op::Sub, biased, 25.0));
    let high = shift(b, Op::Shl, lower, 10);
    let digits = b.sub(unsigned, high);
    let digits = b.convert(digits, Ty::Float);
    let (finite, size) = (b.with(Op::Lt, unsigned, 31744.0), b.op(Op::Ldexp, &[digits, down]));
    let (infinite, infinity, nan) = (b.with(Op::Eq, unsigned, 31744.0), b.float(f64::INFINITY), b.float(f64::NAN));
    let special = b.select(infinite, infinity, nan);
    let size = b.select(finite, size, special);
    let (positive, negated) = (b.eq(bits, unsigned), b.neg(size));
    b.select(positive, size, negated)
}

/// The scalars of the built-in's result, if it is one of these.
pub fn call(b: &mut Builder, function: MathFunction, args: &[Vec<Value>]) -> Option<Vec<Value>> {
    use MathFunction::*;
    let (items, word) = (&args[0][..], args[0][0]);
    Some(match function {
        CountTrailingZeros => broadcast(b, args, |b, it| {
            let reversed = b.op(Op::ReverseBits, it);
            b.op(Op::LeadingZeros, &[reversed])
        }),
        FirstTrailingBit => broadcast(b, args, |b, it| {
            let negated = b.neg(it[0]);
            let lowest = b.and(it[0], negated);
            highest_bit(b, lowest)
        }),
        FirstLeadingBit => broadcast(b, args, |b, it| {
            let (negative, flipped) = (b.with(Op::Lt, it[0], 0.0), b.not(it[0]));
            let unlike_sign = b.select(negative, flipped, it[0]);
            highest_bit(b, unlike_sign)
        }),
        ExtractBits => broadcast(b, args, |b, it| extract(b, it[0], it[1], it[2])),
        InsertBits => broadcast(b, args, |b, it| insert(b, it[0], it[1], it[2], it[3])),
        Dot4I8Packed | Dot4U8Packed => {
            let ty = if function == Dot4I8Packed { Ty::I32 } else { Ty::U32 };
            let [x, y] = [word, args[1][0]].map(|word| unpack(b, word, 4, ty));
            vec![dot(b, &x, &y)]
        }
        Pack4xI8 | Pack4xU8 => pack(b, items, |_, x| x),
        Pack4xI8Clamp => pack(b, items, |b, x| clamp_to(b, x, -128.0, 127.0)),
        Pack4xU8Clamp => pack(b, items, |b, x| clamp_to(b, x, 0.0, 255.0)),
        Pack4x8snorm => pack_normalized(b, items, -1.0, 127.0),
        Pack4x8unorm => pack_normalized(b, items, 0.0, 255.0),
        Pack2x16snorm => pack_normalized(b, items, -1.0, 32767.0),
        Pack2x16unorm => pack_normalized(b, items, 0.0, 65535.0),
        Pack2x16float => pack(b, items, to_half),
        Unpack4xI8 => unpack(b, word, 4, Ty::I32),
        Unpack4xU8 => unpack(b, word, 4, Ty::U32),
        Unpack4x8snorm => unpack_normalized(b, word, 4, Ty::I32, 127.0),
        Unpack4x8unorm => unpack_normalized(b, word, 4, Ty::U32, 255.0),
        Unpack2x16snorm => unpack_normalized(b, word, 2, Ty::I32, 32767.0),
        Unpack2x16unorm => unpack_normalized(b, word, 2, Ty::U32, 65535.0),
        Unpack2x16float => unpack(b, word, 2, Ty::U32).into_iter().map(|half| from_half(b, half)).collect(),
        QuantizeToF16 => broadcast(b, args, |b, it| {
            let half = to_half(b, it[0]);
            from_half(b, half)
        }),
        _ => return None,
    })
}
