//! The primitives that the machine is written in, their meaning on one lane, and their portable form.

use crate::ir::{Precision, Scalar, Ty, Word};

/// A word as the place of one lane's value. An integer takes its low 32 bits, and the rest is anything. A bool is a
/// mask of all its bits.
pub trait Slot: Word {
    /// The stored bits of a float's fraction.
    const FRACTION: u32 = if size_of::<Self>() == 4 { 23 } else { 52 };
    /// The exponent of the largest floats.
    const BIAS: i32 = if size_of::<Self>() == 4 { 127 } else { 1023 };

    #[inline(always)]
    fn bits(self) -> u64 {
        match Self::PRECISION {
            Precision::F32 => bytemuck::cast::<_, u32>(self).into(),
            Precision::F64 => bytemuck::cast(self),
        }
    }

    #[inline(always)]
    fn of_bits(bits: u64) -> Self {
        match Self::PRECISION {
            Precision::F32 => bytemuck::cast(bits as u32),
            Precision::F64 => bytemuck::cast(bits),
        }
    }

    #[inline(always)]
    fn uint(self) -> u32 {
        self.bits() as u32
    }

    #[inline(always)]
    fn int(self) -> i32 {
        self.bits() as i32
    }

    #[inline(always)]
    fn of_uint(number: u32) -> Self {
        Self::of_bits(number.into())
    }

    #[inline(always)]
    fn of_int(number: i32) -> Self {
        Self::of_uint(number as u32)
    }

    #[inline(always)]
    fn holds(self) -> bool {
        self.bits() != 0
    }

    #[inline(always)]
    fn mask(truth: bool) -> Self {
        Self::of_bits(u64::from(truth).wrapping_neg())
    }

    fn scalar(self, ty: Ty) -> Scalar {
        match ty {
            Ty::Bool => Scalar::Bool(self.holds()),
            Ty::I32 => Scalar::I32(self.int()),
            Ty::U32 => Scalar::U32(self.uint()),
            Ty::Float => Scalar::Float(self.into()),
        }
    }

    fn of_scalar(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool(truth) => Self::mask(truth),
            Scalar::I32(number) => Self::of_int(number),
            Scalar::U32(number) => Self::of_uint(number),
            Scalar::Float(number) => Self::from_f64(number),
        }
    }
}

impl<W: Word> Slot for W {}

/// Sixteen bytes of lanes, worked on one by one for the compiler to vectorize. They travel in the target's own vector
/// type, which keeps them in one register between instructions.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Portable<W>(Carrier, std::marker::PhantomData<W>);

#[cfg(target_arch = "x86_64")]
type Carrier = std::arch::x86_64::__m128;
#[cfg(target_arch = "aarch64")]
type Carrier = std::arch::aarch64::float32x4_t;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type Carrier = [u32; 4];

// SAFETY: it is sixteen bytes with no padding, and all their values are valid.
unsafe impl<W: Word> bytemuck::Zeroable for Portable<W> {}
// SAFETY: as above.
unsafe impl<W: Word> bytemuck::Pod for Portable<W> {}

macro_rules! primitives {
    ($($(#[$doc:meta])* $name:ident($($arg:ident),*) = $meaning:expr;)*) => {
        /// Lanes that one machine register holds. Every implementation gives the bits that a single word does, NaN
        /// payloads aside.
        pub trait Vector: Copy {
            type Word: Word + Vector<Word = Self::Word>;

            fn splat(word: Self::Word) -> Self;
            /// Whether a mask holds in some lane.
            fn any(mask: Self) -> bool;
            $($(#[$doc])* fn $name($($arg: Self),*) -> Self;)*
        }

        primitives!(@ f32, 4, $($name($($arg),*) = $meaning;)*);
        primitives!(@ f64, 2, $($name($($arg),*) = $meaning;)*);
    };
    (@ $word:ty, $lanes:literal, $($name:ident($($arg:ident),*) = $meaning:expr;)*) => {
        impl Vector for $word {
            type Word = $word;

            #[inline(always)]
            fn splat(word: $word) -> Self {
                word
            }

            #[inline(always)]
            fn any(mask: Self) -> bool {
                mask.holds()
            }

            $(#[inline(always)]
            fn $name($($arg: Self),*) -> Self {
                $meaning
            })*
        }

        impl Vector for Portable<$word> {
            type Word = $word;

            #[inline(always)]
            fn splat(word: $word) -> Self {
                bytemuck::cast([word; $lanes])
            }

            #[inline(always)]
            fn any(mask: Self) -> bool {
                bytemuck::cast::<_, u128>(mask) != 0
            }

            $(#[inline]
            fn $name($($arg: Self),*) -> Self {
                $(let $arg: [$word; $lanes] = bytemuck::cast($arg);)*
                bytemuck::cast::<[$word; $lanes], _>(std::array::from_fn(|lane| Vector::$name($($arg[lane]),*)))
            })*
        }
    };
}

primitives! {
    add(a, b) = a + b;
    sub(a, b) = a - b;
    mul(a, b) = a * b;
    div(a, b) = a / b;
    /// Rounded once.
    fma(a, b, c) = a.mul_add(b, c);
    sqrt(a) = a.sqrt();
    floor(a) = a.floor();
    ceil(a) = a.ceil();
    round(a) = a.round_ties_even();
    trunc(a) = a.trunc();
    /// `b` where either is NaN.
    lesser(a, b) = if a < b { a } else { b };
    /// `b` where either is NaN.
    greater(a, b) = if a > b { a } else { b };
    eq(a, b) = Self::mask(a == b);
    lt(a, b) = Self::mask(a < b);
    le(a, b) = Self::mask(a <= b);

    and(a, b) = Self::of_bits(a.bits() & b.bits());
    or(a, b) = Self::of_bits(a.bits() | b.bits());
    xor(a, b) = Self::of_bits(a.bits() ^ b.bits());
    select(mask, yes, no) = if mask.holds() { yes } else { no };

    iadd(a, b) = Self::of_uint(a.uint().wrapping_add(b.uint()));
    isub(a, b) = Self::of_uint(a.uint().wrapping_sub(b.uint()));
    imul(a, b) = Self::of_uint(a.uint().wrapping_mul(b.uint()));
    imin(a, b) = Self::of_int(a.int().min(b.int()));
    imax(a, b) = Self::of_int(a.int().max(b.int()));
    umin(a, b) = Self::of_uint(a.uint().min(b.uint()));
    umax(a, b) = Self::of_uint(a.uint().max(b.uint()));
    ieq(a, b) = Self::mask(a.uint() == b.uint());
    ilt(a, b) = Self::mask(a.int() < b.int());
    /// By a count under 32.
    shl(a, b) = Self::of_uint(a.uint().wrapping_shl(b.uint()));
    /// By a count under 32.
    ishr(a, b) = Self::of_int(a.int().wrapping_shr(b.uint()));
    /// By a count under 32.
    ushr(a, b) = Self::of_uint(a.uint().wrapping_shr(b.uint()));

    from_i32(a) = a.int() as Self;
    /// Truncates and saturates, and NaN gives 0.
    to_i32(a) = Self::of_int(a as i32);
    /// Shifts the whole word left by the bits of a fraction.
    raise(a) = Self::of_bits(a.bits() << Self::FRACTION);
    /// Shifts the whole word right by the bits of a fraction.
    lower(a) = Self::of_bits(a.bits() >> Self::FRACTION);
}

/// The operations that are made of primitives, and so are the same on every kind of vector.
pub trait Derived: Vector {
    #[inline(always)]
    fn float(number: f64) -> Self {
        Self::splat(Word::from_f64(number))
    }

    #[inline(always)]
    fn integer(number: i32) -> Self {
        Self::splat(Slot::of_int(number))
    }

    #[inline(always)]
    fn not(a: Self) -> Self {
        Self::xor(a, Self::splat(Slot::mask(true)))
    }

    #[inline(always)]
    fn abs(a: Self) -> Self {
        Self::and(a, Self::not(Self::float(-0.0)))
    }

    /// `a` where `b` is NaN, and `otherwise` elsewhere.
    #[inline(always)]
    fn unless_nan(a: Self, b: Self, otherwise: Self) -> Self {
        Self::select(Self::eq(b, b), otherwise, a)
    }

    #[inline(always)]
    fn guarded_product(a: Self, b: Self) -> Self {
        let zero = Self::float(0.0);
        Self::select(Self::or(Self::eq(a, zero), Self::eq(b, zero)), zero, Self::mul(a, b))
    }

    #[inline(always)]
    fn ule(a: Self, b: Self) -> Self {
        Self::ieq(Self::umin(a, b), a)
    }

    #[inline(always)]
    fn shift_count(a: Self) -> Self {
        Self::and(a, Self::integer(31))
    }

    #[inline(always)]
    fn from_u32(a: Self) -> Self {
        // Both halves and the product are exact, so only the sum rounds.
        let (high, low) = (Self::ushr(a, Self::integer(16)), Self::and(a, Self::integer(0xffff)));
        Self::add(Self::mul(Self::from_i32(high), Self::float(65536.0)), Self::from_i32(low))
    }

    #[inline(always)]
    fn to_u32(a: Self) -> Self {
        let half = Self::float(2147483648.0);
        let large = Self::le(half, a);
        let rest = Self::greater(Self::sub(a, Self::and(large, half)), Self::float(0.0));
        Self::or(Self::to_i32(rest), Self::and(large, Self::integer(i32::MIN)))
    }

    #[inline(always)]
    fn mantissa(a: Self) -> Self {
        let fraction = Self::or(Self::and(a, Self::not(Self::float(f64::INFINITY))), Self::float(0.5));
        Self::select(Self::eq(a, Self::float(0.0)), a, fraction)
    }

    #[inline(always)]
    fn exponent(a: Self) -> Self {
        let exponent = Self::isub(Self::lower(Self::abs(a)), Self::integer(Self::Word::BIAS - 1));
        Self::and(exponent, Self::not(Self::eq(a, Self::float(0.0))))
    }

    /// `a` times 2 to the nearest power to `n` that a normal float has.
    #[inline(always)]
    fn scale(a: Self, n: Self) -> Self {
        let bias = Self::Word::BIAS;
        let n = Self::imax(Self::imin(n, Self::integer(bias)), Self::integer(1 - bias));
        Self::mul(a, Self::raise(Self::iadd(n, Self::integer(bias))))
    }

    #[inline(always)]
    fn ldexp(mut a: Self, mut n: Self) -> Self {
        let (most, least) = (Self::Word::BIAS, 1 - Self::Word::BIAS);
        for _ in 0..2 {
            let (over, under) = (Self::ilt(Self::integer(most), n), Self::ilt(n, Self::integer(least)));
            if !Self::any(Self::or(over, under)) {
                break;
            }
            // A step down stops a fraction's width short, so that a result which is not 0 rounds only in the last one.
            let down = Self::integer(least + Self::Word::FRACTION as i32 + 1);
            let step = Self::or(Self::and(over, Self::integer(most)), Self::and(under, down));
            (a, n) = (Self::scale(a, step), Self::isub(n, step));
        }
        Self::scale(a, n)
    }
}

impl<V: Vector> Derived for V {}
