//! Random WGSL expressions. Every float has a known bound, so each function stays inside its domain.

use super::generate::{Generator, Kind};

/// What no variable exceeds in size.
pub const BOUND: f64 = 2.0;

/// Patterns of floats `A`, `B`, `C`, vectors `U`, `V`, matrices `M`, `N`, bools `P`, `Q`, integers `I`, `J`, a literal
/// `L` and indices `#2` and `#3`, with the bounds of their values.
const FLOATS: &[(&str, f64)] = &[
    ("(A + B)", 4.0),
    ("(A - B)", 4.0),
    ("(A * B)", 4.0),
    ("(A * B + C)", 6.0),
    ("(L - A * L)", 3.0),
    ("(-A)", 2.0),
    ("(A / (3.0 + B))", 2.0),
    ("fma(A, B, C)", 6.0),
    ("sin(A + B)", 1.0),
    ("cos(A * B)", 1.0),
    ("tan(0.5 * A)", 1.6),
    ("tanh(A)", 1.0),
    ("(exp(0.4 * A) - exp2(0.5 * B))", 2.0),
    ("(log(3.0 + A) - log2(3.0 + B))", 2.4),
    ("(sqrt(2.5 + A) * inverseSqrt(3.0 + B))", 2.2),
    ("pow(3.0 + A, 0.3 * B)", 2.7),
    ("pow(2.5 + A, 2.0)", 21.0),
    ("(asin(0.4 * A) + acos(0.4 * B))", 3.5),
    ("(atan(A) + atan2(B, 2.5 + C))", 2.5),
    ("(sinh(0.5 * A) * cosh(0.5 * B))", 1.9),
    ("(asinh(A) + atanh(0.4 * B) - acosh(3.5 + C))", 5.0),
    ("abs(A + L)", 3.0),
    ("min(A, B)", 2.0),
    ("max(A, B)", 2.0),
    ("clamp(A, -0.9 + 0.2 * B, 0.7)", 2.0),
    ("mix(A, B, saturate(C))", 2.0),
    ("smoothstep(-2.5 + A * 0.1, 1.0, B)", 1.0),
    ("(A * step(L, B) + L * sign(C + L))", 3.0),
    ("(fract(A + L) + 0.2 * floor(B + L))", 1.7),
    ("((A + L) % (1.0 + 0.2 * B))", 1.4),
    ("select(A, B, P)", 2.0),
    ("(A * f32(I % 3) + f32(P))", 5.0),
    ("cube(A)", 8.0),
    ("data[u32(I) % arrayLength(&data)]", 2.0),
    ("TABLE[#3]", 2.0),
    ("U[#3]", 2.0),
    ("M[#2][#2]", 2.0),
    ("array(A, B, C, L, 1.5)[u32(I) % 5u]", 2.0),
    ("dot(U, V)", 12.0),
    ("length(U + vec3(3.0, 0.0, L))", 6.2),
    ("determinant(M)", 8.0),
];

const VECTORS: &[(&str, f64)] = &[
    ("vec3f(A, B, C)", 2.0),
    ("vec3f(A)", 2.0),
    ("U.zxy", 2.0),
    ("(U * A + V)", 6.0),
    ("sin(U - V)", 1.0),
    ("cross(U, V)", 8.0),
    ("normalize(U + vec3(0.0, 3.0, L))", 1.0),
    ("reflect(U, 0.25 * V)", 5.0),
    ("select(U, V, U.yzx < V + L)", 2.0),
    ("vec3f(M * U.xy, A)", 8.0),
    ("vec3f(A, U.zy * M)", 8.0),
];

const MATRICES: &[(&str, f64)] = &[("mat2x2f(U.xy, vec2f(A, B))", 2.0), ("transpose(M)", 2.0), ("(M * N + M)", 10.0)];

const BOOLS: &[&str] = &[
    "(A < B + L)",
    "(A >= L)",
    "(A * B > L)",
    "(I < J)",
    "(I % 3 == 1)",
    "((I & 1) != 0)",
    "(P && Q)",
    "(P || !Q)",
    "(P != Q)",
    "any(U > V + 0.7)",
];

const INTEGERS: &[&str] = &[
    "(I + J)",
    "(I - J)",
    "(I * J)",
    "(I / (J | 1))",
    "(I % (J | 1))",
    "((I ^ J) >> 1u)",
    "((I & 7) << (u32(J) & 3u))",
    "min(I, abs(J))",
    "clamp(I, -1, 3)",
    "i32(u32(I) / 3u % 7u)",
    "select(I, J, P)",
    "i32(2.0 * A + L)",
];

impl Generator {
    /// A number in (-1, 1), with enough digits that no comparison is a tie by chance.
    pub fn literal(&mut self) -> String {
        format!("({:.5}f)", (0.1 + 0.9 * self.rng.f64()) * self.pick(&[-1.0, 1.0]))
    }

    /// Replaces each capital that stands alone in a pattern.
    pub fn fill(&mut self, pattern: &str, depth: u32) -> String {
        let (mut text, bytes) = (String::new(), pattern.as_bytes());
        for (at, &byte) in bytes.iter().enumerate() {
            let alone =
                ![at.wrapping_sub(1), at + 1].iter().any(|&at| bytes.get(at).is_some_and(u8::is_ascii_alphabetic));
            text += &match byte {
                b'A'..=b'C' if alone => self.value(Kind::Float, depth),
                b'U' | b'V' if alone => self.value(Kind::Vector, depth),
                b'M' | b'N' if alone => self.value(Kind::Matrix, depth),
                b'P' | b'Q' if alone => self.value(Kind::Bool, depth),
                b'I' | b'J' if alone => self.value(Kind::Int, depth),
                b'L' if alone => self.literal(),
                b'#' => self.index(usize::from(bytes[at + 1] - b'0')),
                _ if at > 0 && bytes[at - 1] == b'#' => String::new(),
                _ => char::from(byte).to_string(),
            };
        }
        text
    }

    pub fn value(&mut self, kind: Kind, depth: u32) -> String {
        if self.rng.u32(..depth + 1) == 0
            && let Some(place) = self.place(kind, false)
        {
            return place;
        }
        if depth > 0
            && self.rng.u8(..4) == 0
            && let Some(call) = self.call(Some(kind))
        {
            return call;
        }
        let (pattern, bound) = match kind {
            Kind::Bool => (self.pick(if depth == 0 { &BOOLS[..6] } else { BOOLS }), 0.0),
            Kind::Int if depth == 0 => return format!("({}i)", self.rng.i32(-2..6)),
            Kind::Float if depth == 0 => ("L", 1.0),
            Kind::Vector if depth == 0 => VECTORS[0],
            Kind::Matrix if depth == 0 => MATRICES[0],
            Kind::Int => (self.pick(INTEGERS), 0.0),
            Kind::Float => {
                let common = if self.rng.bool() { 10 } else { FLOATS.len() };
                self.pick(&FLOATS[..common])
            }
            Kind::Vector => self.pick(VECTORS),
            Kind::Matrix => self.pick(MATRICES),
            Kind::Record => ("Record(A, U, array(A, L, B, C))", 2.0),
            Kind::Array(len @ ..8) => {
                let items: Vec<String> = (0..len).map(|_| self.value(Kind::Float, 0)).collect();
                return format!("{}({})", kind.name(), items.join(", "));
            }
            _ => return self.place(kind, false).unwrap_or(format!("{}()", kind.name())),
        };
        let text = self.fill(pattern, depth.saturating_sub(1));
        if bound > BOUND { format!("({:.4} * {text})", BOUND / bound - 5e-5) } else { text }
    }

    /// An index that is in range, in a way that the compiler may or may not be able to tell.
    pub fn index(&mut self, len: usize) -> String {
        let counters = self.variables.iter().filter(|it| it.below.is_some_and(|below| below <= len));
        let counter = counters.map(|it| it.name.clone()).next_back();
        match (self.rng.u8(..6), counter) {
            (0..3, Some(counter)) => counter,
            (3, Some(counter)) => format!("{} - {counter}", len - 1),
            (0..3, _) => self.rng.usize(..len).to_string(),
            _ => {
                let depth = u32::from(self.rng.u8(..5) == 0);
                format!("u32({}) % {len}u", self.value(Kind::Int, depth))
            }
        }
    }

    /// A variable, or a member or element of one.
    pub fn place(&mut self, kind: Kind, mutable: bool) -> Option<String> {
        let fits = self.variables.iter().filter(|it| (it.mutable || !mutable) && it.kind.holds(kind));
        let fits: Vec<_> = fits.map(|it| (it.name.clone(), it.kind)).collect();
        let (mut text, mut held) = self.rng.choice(fits)?;
        while held != kind {
            let parts: Vec<_> = held.parts().into_iter().filter(|part| part.1.holds(kind)).collect();
            let (member, part) = self.rng.choice(parts)?;
            text += &match held {
                Kind::Array(len) => format!("[{}]", self.index(len)),
                _ => self.fill(member, 0),
            };
            held = part;
        }
        Some(text)
    }
}
