//! Scalar types and operations. [`Op::eval`] is the one definition of what each operation means.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::Precision;

/// The type of a scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    /// True or false.
    Bool,
    /// A signed 32-bit integer that wraps.
    I32,
    /// An unsigned 32-bit integer that wraps.
    U32,
    /// A float of the precision that the kernel runs in.
    Float,
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Ty::Bool => "bool",
            Ty::I32 => "i32",
            Ty::U32 => "u32",
            Ty::Float => "float",
        })
    }
}

/// A number of one of the four types. An `f32` is held exactly in an `f64`. Equality compares bits.
#[derive(Clone, Copy, Debug)]
pub enum Scalar {
    Bool(bool),
    I32(i32),
    U32(u32),
    Float(f64),
}

impl Scalar {
    /// The scalar of type `ty` nearest to `number`.
    pub fn of(ty: Ty, number: f64) -> Self {
        match ty {
            Ty::Bool => Self::Bool(number != 0.0),
            Ty::I32 => Self::I32(number as i32),
            Ty::U32 => Self::U32(number as u32),
            Ty::Float => Self::Float(number),
        }
    }

    pub fn ty(self) -> Ty {
        match self {
            Self::Bool(_) => Ty::Bool,
            Self::I32(_) => Ty::I32,
            Self::U32(_) => Ty::U32,
            Self::Float(_) => Ty::Float,
        }
    }

    /// Its value, exactly; `true` is 1.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(x) => f64::from(x),
            Self::I32(x) => f64::from(x),
            Self::U32(x) => f64::from(x),
            Self::Float(x) => x,
        }
    }

    /// A float rounded to `precision`; anything else unchanged.
    pub fn rounded(self, precision: Precision) -> Self {
        match (self, precision) {
            (Self::Float(x), Precision::F32) => Self::Float(f64::from(x as f32)),
            _ => self,
        }
    }

    fn key(self) -> (Ty, u64) {
        (self.ty(), self.to_f64().to_bits())
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // The low bits of round numbers are all zero, and hash tables index by those.
        let (ty, bits) = self.key();
        (ty, bits ^ (bits >> 32)).hash(state);
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(x) => write!(f, "{x}"),
            Self::I32(x) => write!(f, "{x}i"),
            Self::U32(x) => write!(f, "{x}u"),
            Self::Float(x) => write!(f, "{x:?}"),
        }
    }
}

/// Which operand types an operation takes, and what it gives.
#[derive(Clone, Copy)]
enum Shape {
    /// That many floats to a float.
    Floats(usize),
    /// That many floats to a float, by a function in `shaders/`.
    Library(usize),
    /// That many numbers of one type to that type.
    Numbers(usize),
    /// That many integers of one type to that type.
    Integers(usize),
    /// That many integers or bools of one type to that type.
    Bitwise(usize),
    /// Two of one type to a bool.
    Compare,
    /// An integer and a `u32` to the integer's type.
    Shift,
    /// A bool and two of one type to that type.
    Choose,
    /// Any number to this type.
    Convert(Ty),
    Exactly(&'static [Ty], Ty),
}

macro_rules! operations {
    ($($(#[$doc:meta])* $op:ident $name:literal $shape:expr,)*) => {
        /// A pure, total operation on scalars.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op { $($(#[$doc])* $op,)* }

        impl Op {
            pub const ALL: &[Op] = &[$(Op::$op,)*];

            pub fn name(self) -> &'static str {
                match self { $(Op::$op => $name,)* }
            }

            fn shape(self) -> Shape {
                use Shape::*;
                match self { $(Op::$op => $shape,)* }
            }
        }
    };
}

operations! {
    Neg "neg" Numbers(1),
    Abs "abs" Numbers(1),
    Add "add" Numbers(2),
    Sub "sub" Numbers(2),
    Mul "mul" Numbers(2),
    /// Integers round toward zero, and a division by 0 or one that overflows gives the dividend.
    Div "div" Numbers(2),
    /// Gives 0 where the division is by 0 or overflows.
    Rem "rem" Integers(2),
    /// Of a NaN and a number, the number.
    Min "min" Numbers(2),
    /// Of a NaN and a number, the number.
    Max "max" Numbers(2),
    /// `a * b + c`, rounded once or twice as the back end likes.
    Fma "fma" Floats(3),
    /// The chain rule's product: zero if either factor is, even where the other is infinite or NaN.
    Scale "scale" Floats(2),
    Floor "floor" Floats(1),
    Ceil "ceil" Floats(1),
    /// Halves go to the even neighbour.
    Round "round" Floats(1),
    Trunc "trunc" Floats(1),
    Sqrt "sqrt" Floats(1),
    InverseSqrt "inverse_sqrt" Floats(1),
    /// `x * 2^n`.
    Ldexp "ldexp" Exactly(&[Ty::Float, Ty::I32], Ty::Float),
    /// The fraction of `frexp`: of a normal number, in [0.5, 1) and with its sign; 0 of 0; otherwise anything.
    Mantissa "mantissa" Floats(1),
    /// The exponent that goes with [`Op::Mantissa`].
    Exponent "exponent" Exactly(&[Ty::Float], Ty::I32),
    IsFinite "is_finite" Exactly(&[Ty::Float], Ty::Bool),
    /// Its operand, hidden from a driver that would rearrange the arithmetic around it.
    Opaque "opaque" Floats(1),
    /// Its operand, with no slope.
    Detach "stop_gradient" Floats(1),
    /// Its constant operand, as a literal of the source that must not be folded yet.
    Literal "literal" Floats(1),

    Exp "exp" Library(1),
    Exp2 "exp2" Library(1),
    Expm1 "expm1" Library(1),
    Log "log" Library(1),
    Log2 "log2" Library(1),
    Log10 "log10" Library(1),
    Log1p "log1p" Library(1),
    /// As in C.
    Pow "pow" Library(2),
    Hypot "hypot" Library(2),
    Sin "sin" Library(1),
    Cos "cos" Library(1),
    Tan "tan" Library(1),
    Asin "asin" Library(1),
    Acos "acos" Library(1),
    Atan "atan" Library(1),
    Atan2 "atan2" Library(2),
    Sinh "sinh" Library(1),
    Cosh "cosh" Library(1),
    Tanh "tanh" Library(1),
    Asinh "asinh" Library(1),
    Acosh "acosh" Library(1),
    Atanh "atanh" Library(1),
    Erf "erf" Library(1),
    Erfc "erfc" Library(1),
    Lgamma "lgamma" Library(1),
    /// `polygamma(n, x)`: derivative `n + 1` of `lgamma`. `n` is a whole constant.
    Polygamma "polygamma" Library(2),

    Eq "eq" Compare,
    /// True where either operand is NaN.
    Ne "ne" Compare,
    Lt "lt" Compare,
    Le "le" Compare,
    /// `select(condition, if_true, if_false)`.
    Select "select" Choose,
    Not "not" Bitwise(1),
    And "and" Bitwise(2),
    Or "or" Bitwise(2),
    Xor "xor" Bitwise(2),
    /// By the count modulo 32.
    Shl "shl" Shift,
    /// By the count modulo 32; an `i32` keeps its sign.
    Shr "shr" Shift,
    CountOnes "count_ones" Integers(1),
    LeadingZeros "leading_zeros" Integers(1),
    ReverseBits "reverse_bits" Integers(1),

    ToFloat "to_float" Convert(Ty::Float),
    /// A float is truncated and saturates, and NaN gives anything; an integer keeps its bits.
    ToI32 "to_i32" Convert(Ty::I32),
    /// A float is truncated and saturates, and NaN gives anything; an integer keeps its bits.
    ToU32 "to_u32" Convert(Ty::U32),
    /// The bits of the nearest `f32`, in either precision.
    ToBits "to_bits" Exactly(&[Ty::Float], Ty::U32),
    /// The `f32` with these bits, in either precision.
    FromBits "from_bits" Exactly(&[Ty::U32], Ty::Float),
}

impl Op {
    /// Whether a function in `shaders/` implements it.
    pub fn is_library(self) -> bool {
        matches!(self.shape(), Shape::Library(_))
    }

    pub fn is_commutative(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | Scale | Min | Max | Eq | Ne | And | Or | Xor)
    }

    /// The type of its result, or `None` if it does not take such operands.
    pub fn result(self, args: &[Ty]) -> Option<Ty> {
        let first = *args.first()?;
        let alike = |count: usize| args.len() == count && args.iter().all(|&ty| ty == first);
        let integer = matches!(first, Ty::I32 | Ty::U32);
        match self.shape() {
            Shape::Floats(count) | Shape::Library(count) => (alike(count) && first == Ty::Float).then_some(first),
            Shape::Numbers(count) => (alike(count) && first != Ty::Bool).then_some(first),
            Shape::Integers(count) => (alike(count) && integer).then_some(first),
            Shape::Bitwise(count) => (alike(count) && first != Ty::Float).then_some(first),
            Shape::Compare => (alike(2) && (first != Ty::Bool || self.is_commutative())).then_some(Ty::Bool),
            Shape::Shift => (integer && args[1..] == [Ty::U32]).then_some(first),
            Shape::Choose => (first == Ty::Bool && args.len() == 3 && args[1] == args[2]).then(|| args[1]),
            Shape::Convert(to) => (alike(1) && first != Ty::Bool).then_some(to),
            Shape::Exactly(from, to) => (args == from).then_some(to),
        }
    }

    /// The operation's meaning, on operands that [`Op::result`] accepts. An `f32` result is the `f64` one, rounded.
    pub fn eval(self, args: &[Scalar], precision: Precision) -> Scalar {
        let number = |at: usize| args.get(at).map_or(0.0, |arg| arg.to_f64());
        let (a, b, c) = (number(0), number(1), number(2));
        let ty = args[0].ty();
        match self {
            Op::Eq => Scalar::Bool(a == b),
            Op::Ne => Scalar::Bool(a != b),
            Op::Lt => Scalar::Bool(a < b),
            Op::Le => Scalar::Bool(a <= b),
            Op::IsFinite => Scalar::Bool(a.is_finite()),
            Op::Select => args[if a != 0.0 { 1 } else { 2 }],
            Op::Exponent => Scalar::I32(libm::frexp(a).1),
            Op::ToFloat => Scalar::Float(a),
            Op::ToI32 if ty == Ty::Float => Scalar::I32(a as i32),
            Op::ToU32 if ty == Ty::Float => Scalar::U32(a as u32),
            Op::ToI32 => Scalar::I32(a as i64 as i32),
            Op::ToU32 => Scalar::U32(a as i64 as u32),
            Op::ToBits => Scalar::U32((a as f32).to_bits()),
            Op::FromBits => Scalar::Float(f64::from(f32::from_bits(a as u32))),
            _ => match ty {
                Ty::Float => Scalar::Float(self.on_floats(a, b, c)),
                Ty::I32 => Scalar::I32(self.on_integers(a as i64, b as i64) as i32),
                Ty::U32 => Scalar::U32(self.on_integers(a as i64, b as i64) as u32),
                Ty::Bool => Scalar::Bool(self.on_integers(a as i64, b as i64) & 1 == 1),
            },
        }
        .rounded(precision)
    }

    /// The result before it wraps to 32 bits.
    fn on_integers(self, a: i64, b: i64) -> i64 {
        match self {
            Op::Neg => -a,
            Op::Abs => a.abs(),
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Mul => a.wrapping_mul(b),
            Op::Div => a.checked_div(b).unwrap_or(a),
            Op::Rem => a.checked_rem(b).unwrap_or(0),
            Op::Min => a.min(b),
            Op::Max => a.max(b),
            Op::Not => !a,
            Op::And => a & b,
            Op::Or => a | b,
            Op::Xor => a ^ b,
            Op::Shl => a << (b & 31),
            Op::Shr => a >> (b & 31),
            Op::CountOnes => (a as u32).count_ones().into(),
            Op::LeadingZeros => (a as u32).leading_zeros().into(),
            Op::ReverseBits => (a as u32).reverse_bits().into(),
            _ => unreachable!("{self:?} does not take integers"),
        }
    }

    fn on_floats(self, a: f64, b: f64, c: f64) -> f64 {
        match self {
            Op::Opaque | Op::Detach | Op::Literal => a,
            Op::Neg => -a,
            Op::Abs => a.abs(),
            Op::Add => a + b,
            Op::Sub => a - b,
            Op::Scale if a == 0.0 || b == 0.0 => 0.0,
            Op::Mul | Op::Scale => a * b,
            Op::Div => a / b,
            Op::Min => a.min(b),
            Op::Max => a.max(b),
            Op::Fma => libm::fma(a, b, c),
            Op::Floor => a.floor(),
            Op::Ceil => a.ceil(),
            Op::Round => a.round_ties_even(),
            Op::Trunc => a.trunc(),
            Op::Sqrt => a.sqrt(),
            Op::InverseSqrt => 1.0 / a.sqrt(),
            Op::Ldexp => libm::ldexp(a, b as i32),
            Op::Mantissa => libm::frexp(a).0,
            Op::Exp => libm::exp(a),
            Op::Exp2 => libm::exp2(a),
            Op::Expm1 => libm::expm1(a),
            Op::Log => libm::log(a),
            Op::Log2 => libm::log2(a),
            Op::Log10 => libm::log10(a),
            Op::Log1p => libm::log1p(a),
            // libm's is hundreds of ulp out for exponents over 2³¹.
            Op::Pow => a.powf(b),
            Op::Hypot => libm::hypot(a, b),
            Op::Sin => libm::sin(a),
            Op::Cos => libm::cos(a),
            Op::Tan => libm::tan(a),
            Op::Asin => libm::asin(a),
            Op::Acos => libm::acos(a),
            Op::Atan => libm::atan(a),
            Op::Atan2 => libm::atan2(a, b),
            Op::Sinh => libm::sinh(a),
            Op::Cosh => libm::cosh(a),
            Op::Tanh => libm::tanh(a),
            Op::Asinh => libm::asinh(a),
            // libm's gives a number for some negative arguments.
            Op::Acosh if a < 1.0 => f64::NAN,
            Op::Acosh => libm::acosh(a),
            Op::Atanh => libm::atanh(a),
            Op::Erf => libm::erf(a),
            Op::Erfc => libm::erfc(a),
            Op::Lgamma => libm::lgamma(a),
            Op::Polygamma => polygamma(a as i32, b),
            _ => unreachable!("{self:?} does not take floats"),
        }
    }
}

/// libm has no polygamma. Negative arguments are reflected; the rest are shifted up to where the asymptotic series is
/// exact to rounding.
fn polygamma(order: i32, x: f64) -> f64 {
    use std::f64::consts::PI;
    const BERNOULLI: [f64; 7] = [1. / 6., -1. / 30., 1. / 42., -1. / 30., 5. / 66., -691. / 2730., 7. / 6.];
    let sign = if order % 2 == 0 { 1.0 } else { -1.0 };
    if x < 0.0 {
        // Each derivative of cot is a polynomial in cot: P' = -(1 + cot²) dP/dcot.
        let mut poly = vec![0.0, 1.0];
        for _ in 0..order {
            let slope = |power: usize| poly.get(power + 1).map_or(0.0, |c| c * (power + 1) as f64);
            poly = (0..=poly.len()).map(|power| -slope(power) - power.checked_sub(2).map_or(0.0, slope)).collect();
        }
        let cot = 1.0 / libm::tan(PI * (x - x.round()));
        return sign * polygamma(order, 1.0 - x) - PI.powi(order + 1) * poly.iter().rev().fold(0.0, |s, c| s * cot + c);
    }
    let n = f64::from(order);
    let (mut z, mut sum) = (x, 0.0);
    while z < 16.0 + 2.0 * n {
        sum += z.powi(-order - 1);
        z += 1.0;
    }
    sum += 0.5 * z.powi(-order - 1) + if order == 0 { -libm::log(z) } else { z.powi(-order) / n };
    let mut term = z.powi(-order - 2) * (n + 1.0) / 2.0;
    for (bernoulli, k) in BERNOULLI.iter().zip((2..).step_by(2).map(f64::from)) {
        sum += bernoulli * term;
        term *= (n + k) * (n + k + 1.0) / ((k + 1.0) * (k + 2.0) * z * z);
    }
    -sign * (1..=order).map(f64::from).product::<f64>() * sum
}
