//! Spells out the corners of [`Op::eval`] that shader languages leave undefined or define otherwise.
//!
//! Doing this in the IR lets the builder drop each guard that ranges or constants prove needless.

use crate::ir::*;

/// Where a driver needs help.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    /// `min` and `max` of a NaN and a number may give the NaN.
    pub loose_min_max: bool,
    /// It ends long loops early, after which an index can be anything, whatever the program has proved about it.
    pub cuts_loops: bool,
    /// It compiles the shader again for each dispatch if a uniform bounds a loop.
    pub inlines_uniforms: bool,
    /// It can take minutes to compile many loops whose counts it knows, or many computed indices into variables.
    pub compiles_slowly: bool,
    /// The workgroup memory for rows to pass through, if it is slow for neighbouring threads to touch distant words.
    pub tile_bytes: usize,
    /// It divides by multiplying with a reciprocal, which for the largest divisors is flushed to zero.
    pub short_division: bool,
    /// It is told to round each operation as it is written, and so fuses none by itself.
    pub strict: bool,
}

impl Quirks {
    /// For a driver that has not been tested.
    pub const ALL: Self = Self {
        loose_min_max: true,
        cuts_loops: true,
        inlines_uniforms: false,
        compiles_slowly: false,
        tile_bytes: 0,
        short_division: true,
        strict: false,
    };
}

/// The operations in `called` are left as they are on floats.
pub fn legalize(program: &Program, mut quirks: Quirks, called: &[Op]) -> Program {
    quirks.cuts_loops &= program.has(|inst| matches!(inst, Inst::Loop(_)));
    program.rewrite(|cx| Legalize { cx, quirks, called, uses: program.uses() }.block(&program.body))
}

struct Legalize<'a> {
    cx: Copier<'a>,
    quirks: Quirks,
    called: &'a [Op],
    uses: Vec<u32>,
}

replays!(Legalize<'a>);

impl<'a> Rewrite<'a> for Legalize<'a> {
    fn inst(&mut self, inst: &'a Inst) {
        let from = self.cx.from;
        match *inst {
            Inst::Def(old) => {
                let new = match &from[old].def {
                    Def::Op(op, args) if let Some(fused) = self.fused(*op, args) => fused,
                    Def::Op(op, args) => {
                        let args = self.cx.get_all(args);
                        self.op(*op, &args)
                    }
                    Def::Load(array, index) => self.load(*array, *index),
                    _ => return self.copy(inst),
                };
                self.cx.set(old, new);
            }
            Inst::Store { array, index, value } => {
                let ((array, index), value) = (self.element(array, index), self.cx.get(value));
                self.cx.b.store(array, index, value);
            }
            _ => self.copy(inst),
        }
    }
}

impl Legalize<'_> {
    /// A sum with a product in it, as one operation. An `f64` is left to round as on the CPU, whose bits it then has.
    fn fused(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        let from = self.cx.from;
        let is_f32 = from.precision == Precision::F32 && from[args[0]].ty == Ty::Float;
        if !(self.quirks.strict && is_f32 && matches!(op, Op::Add | Op::Sub)) {
            return None;
        }
        let products = [0, 1].map(|side| match &from[args[side]].def {
            Def::Op(Op::Mul, factors) => Some(factors),
            _ => None,
        });
        // All who use a product must see the same number, and equal products must cancel.
        if op == Op::Sub && products.iter().all(Option::is_some) {
            return None;
        }
        let private = |side: usize| Some((side, products[side].filter(|_| self.uses[args[side].index()] == 1)?));
        let (side, factors) = private(1).or(private(0))?;
        let mut operands = [factors[0], factors[1], args[1 - side]].map(|it| self.cx.get(it));
        if op == Op::Sub {
            let negated = &mut operands[[2, 0][side]];
            *negated = self.cx.b.neg(*negated);
        }
        Some(self.cx.b.op(Op::Fma, &operands))
    }

    fn op(&mut self, op: Op, args: &[Value]) -> Value {
        let b = &mut *self.cx.b;
        let (x, y) = (args[0], args[args.len() - 1]);
        let wide = b.precision == Precision::F64;
        match (op, b[x].ty) {
            (_, Ty::Float) if self.called.contains(&op) => b.op(op, args),
            // naga guards other divisors, and refuses this one.
            (Op::Div, Ty::I32 | Ty::U32) if b.is_zero(y) => x,
            (Op::Rem, _) if b.is_zero(y) => y,
            // lavapipe 22 takes a division by a constant zero for undefined.
            (Op::Div, _) if b.is_zero(y) => {
                let one = b.float(1.0);
                let infinity = b.div(one, y);
                b.mul(x, infinity)
            }
            (Op::Div, Ty::Float) if self.quirks.short_division && !wide => divide(b, x, y, self.quirks.strict),
            (Op::Opaque, _) if self.quirks.strict => x,
            (Op::Neg, Ty::U32) => {
                let zero = b.uint(0);
                b.sub(zero, x)
            }
            (Op::Abs, Ty::U32) => x,
            (Op::Xor, Ty::Bool) => b.op(Op::Ne, args),
            (Op::Shl | Op::Shr, _) if b.range(y).1 > 31 => {
                let count = b.with(Op::And, y, 31.0);
                b.op(op, &[x, count])
            }
            (Op::Eq, Ty::Float) => equal(b, x, y),
            // naga makes `!=` an ordered comparison, which NaN fails.
            (Op::Ne, Ty::Float) => {
                let same = equal(b, x, y);
                b.not(same)
            }
            (Op::Min | Op::Max, Ty::Float) if self.quirks.loose_min_max => {
                let mut chosen = b.op(op, args);
                for (operand, other) in [(x, y), (y, x)] {
                    let is_number = equal(b, operand, operand);
                    chosen = b.select(is_number, chosen, other);
                }
                chosen
            }
            (Op::IsFinite, _) if wide => {
                let size = b.op(Op::Abs, args);
                b.with(Op::Le, size, f64::MAX)
            }
            (Op::IsFinite, _) => magnitude_is(b, Op::Lt, x),
            (Op::InverseSqrt, _) if wide => {
                let (one, root) = (b.float(1.0), b.op(Op::Sqrt, args));
                b.div(one, root)
            }
            (Op::Round, _) if wide => round(b, x),
            // Without AVX-512, lavapipe takes every `f64` over 2²⁴ to be whole already.
            (Op::Trunc, _) if wide => {
                let (is_negative, up, down) = (b.with(Op::Lt, x, 0.0), b.op(Op::Ceil, args), b.op(Op::Floor, args));
                b.select(is_negative, up, down)
            }
            (Op::Ldexp, _) => ldexp(b, x, y),
            // WGSL saturates at the last integer that an `f32` can hold, short of the type's greatest.
            (Op::ToI32 | Op::ToU32, Ty::Float) if !wide => {
                let near = b.op(op, args);
                let greatest = Scalar::of(b[near].ty, f64::INFINITY);
                let (limit, greatest) = (b.float(greatest.to_f64()), b.scalar(greatest));
                let beyond = b.le(limit, x);
                let (saturated, is_number, zero) =
                    (b.select(beyond, greatest, near), equal(b, x, x), b.zero(b[near].ty));
                b.select(is_number, saturated, zero)
            }
            (Op::ToI32 | Op::ToU32, Ty::Float) => {
                let (near, is_number) = (b.op(op, args), b.with(Op::Le, x, f64::INFINITY));
                let zero = b.zero(b[near].ty);
                b.select(is_number, near, zero)
            }
            _ => b.op(op, args),
        }
    }

    /// No literal is infinite or NaN, so a table holds 1, -1 or 0 for those, and a second says which to multiply out.
    fn load(&mut self, array: Array, index: Value) -> Value {
        let is_odd = |item: &Scalar| !item.to_f64().is_finite();
        if let Storage::Table(items) = &self.cx.from[array].storage
            && items.iter().any(is_odd)
        {
            let stand_in = |item: &Scalar| match item.to_f64() {
                x if x.is_nan() => Scalar::Float(0.0),
                x if x.is_infinite() => Scalar::Float(x.signum()),
                _ => *item,
            };
            let (index, b) = (self.cx.get(index), &mut *self.cx.b);
            let finite = b.table(&items.iter().map(stand_in).collect::<Vec<_>>());
            let marks = b.table(&items.iter().map(|item| Scalar::Bool(is_odd(item))).collect::<Vec<_>>());
            let (item, marked) = (b.load(finite, index), b.load(marks, index));
            let odd = b.with(Op::Mul, item, f64::INFINITY);
            return b.select(marked, odd, item);
        }
        let (array, index) = self.element(array, index);
        self.cx.b.load(array, index)
    }

    /// Keeps a thread that was cut short out of other threads' memory. Drivers that cut loops check inputs themselves.
    fn element(&mut self, array: Array, index: Value) -> (Array, Value) {
        let ((array, index), b) = (self.cx.element(array, index), &mut *self.cx.b);
        if !self.quirks.cuts_loops || b[array].is_read_only() || b.number(index) == Some(0) {
            return (array, index);
        }
        let len = b.with(Op::Max, b[array].len, 1.0);
        let last = b.with(Op::Sub, len, 1.0);
        (array, b.min(index, last))
    }
}

/// Both sides are quartered where the divisor's reciprocal is subnormal, unless the quotient is then so too.
fn divide(b: &mut Builder, x: Value, y: Value, strict: bool) -> Value {
    const LIMIT: f64 = 1.0 / f32::MIN_POSITIVE as f64;
    let is_within = |value, limit: f64| b.constant(value).is_some_and(|it| it.to_f64().abs() <= limit);
    if is_within(x, 1.0) || is_within(y, LIMIT) {
        return b.div(x, y);
    }
    let (size, limit) = (b.op(Op::Abs, &[y]), b.float(LIMIT));
    let (is_huge, quarter, one) = (b.lt(limit, size), b.float(0.25), b.float(1.0));
    let factor = b.select(is_huge, quarter, one);
    let (x, y) = (b.mul(x, factor), b.mul(y, factor));
    // A driver would cancel the factor.
    let y = if strict { y } else { b.op(Op::Opaque, &[y]) };
    b.div(x, y)
}

/// Drivers fold `x == x` to true, so an `f32` is tested by its bits. An `f64` has none to read.
fn equal(b: &mut Builder, x: Value, y: Value) -> Value {
    if x == y && b.precision == Precision::F32 { magnitude_is(b, Op::Le, x) } else { b.eq(x, y) }
}

/// Compares the bits of an `f32`, less its sign, with those of infinity.
fn magnitude_is(b: &mut Builder, compare: Op, x: Value) -> Value {
    let bits = b.op(Op::ToBits, &[x]);
    let magnitude = b.with(Op::And, bits, i32::MAX.into());
    b.with(compare, magnitude, f32::INFINITY.to_bits().into())
}

/// lavapipe's own rounding of an `f64` takes 3.5 to 3.
fn round(b: &mut Builder, x: Value) -> Value {
    let (down, half) = (b.op(Op::Floor, &[x]), b.float(0.5));
    let (excess, halved) = (b.sub(x, down), b.mul(down, half));
    let pairs = b.op(Op::Floor, &[halved]);
    let (is_odd, is_tie, is_nearer_up) = (b.lt(pairs, halved), b.eq(excess, half), b.lt(half, excess));
    let breaks_up = b.and(is_tie, is_odd);
    let (goes_up, up) = (b.or(is_nearer_up, breaks_up), b.with(Op::Add, down, 1.0));
    b.select(goes_up, up, down)
}

/// The built-in is defined only where `2^n` is a normal number. Three such steps reach any result.
fn ldexp(b: &mut Builder, mut x: Value, mut n: Value) -> Value {
    let wide = b.precision == Precision::F64;
    let bias: i32 = if wide { f64::MAX_EXP - 1 } else { f32::MAX_EXP - 1 };
    let (low, high) = b.range(n);
    let reaches = |steps: i64| steps * i64::from(1 - bias) <= low && high <= steps * i64::from(bias);
    if wide && low == high && !reaches(1) {
        // An opaque `f64` is a product, which does not keep constant factors apart. This makes them vary.
        let (is_zero, none) = (b.with(Op::Eq, x, 0.0), b.zero(Ty::I32));
        n = b.select(is_zero, none, n);
    }
    for taken in 0..(1..3).find(|&steps| reaches(steps)).unwrap_or(3) {
        if taken > 0 {
            // A driver may merge the factors into one that is out of range.
            x = b.op(Op::Opaque, &[x]);
        }
        let floored = b.with(Op::Max, n, (1 - bias).into());
        let step = b.with(Op::Min, floored, bias.into());
        n = b.sub(n, step);
        x = if wide {
            b.op(Op::Ldexp, &[x, step])
        } else {
            let (biased, place) = (b.with(Op::Add, step, bias.into()), b.uint(23));
            let biased = b.convert(biased, Ty::U32);
            let bits = b.op(Op::Shl, &[biased, place]);
            let power = b.op(Op::FromBits, &[bits]);
            b.mul(x, power)
        };
    }
    x
}
