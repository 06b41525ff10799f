// The steps of the math library that depend on the format, for f64. WGSL cannot reach its bits.

alias real = f64;

const MIN_EXPONENT = -1022.0;
const MAX_EXPONENT = 1023.0;
// A power of two that is far enough down for `nearest_power` to give zero.
const ZERO_EXPONENT = -1100.0;
const HYPOT_LIMIT = 1e120lf;
const HYPOT_SCALE = 5.260135901548374e210lf; // 2^700
const ERF_LIMIT = 6.0;
const ERFC_LIMIT = 26.55;
const POLYGAMMA_SHIFT = 12;
// Up to here the count of quarter turns times a piece of QUARTER_TURN is exact.
const TURN_LIMIT = 1.6e9;
// Adding this rounds to a whole number.
const ROUNDER = 6755399441055744.0lf; // 1.5 * 2^52
const DIGIT = 16777216.0lf; // 2^24

fn is_positive(x: f64) -> bool {
    return x > 0.0;
}

// The leading half of the bits: the product of two such is exact.
fn high(x: f64) -> f64 {
    return fma(x, -134217728.0lf, opaque(fma(x, 134217728.0lf, x)));
}

// The whole number nearest to x * rate, up to 2^51.
fn nearest(x: f64, rate: f64) -> f64 {
    return opaque(fma(x, rate, ROUNDER)) - ROUNDER;
}

fn nearest_power(x: f64, rate: f64, less: f64) -> Power {
    let k = min(nearest(x, rate), MAX_EXPONENT + less);
    return Power(k, ldexp(1.0lf, i32(k - less)));
}

// A positive x as m * 2^e, with m from 1/2 to 1.
fn binade(x: f64) -> Binade {
    var normal = x;
    var shift = 0.0lf;
    if rare(is_positive(x) & (x < 2.2250738585072014e-308lf)) {
        normal = x * 18014398509481984.0lf;
        shift = 54.0lf;
    }
    let parts = frexp(normal);
    return Binade(parts.fract, f64(parts.exp) - shift);
}

fn around_one(x: f64) -> Binade {
    let b = binade(x);
    let doubled = select(0.0lf, 1.0lf, b.m < 0.7071);
    return Binade(fma(b.m, doubled, b.m), b.e - doubled);
}

fn nearest_node(x: f64) -> Node {
    let b = binade(x);
    var node = select(vec3(1.0lf, 0.0lf, 0.0lf), NODE1, b.m < 0.917);
    node = select(node, NODE2, b.m < 0.7711);
    node = select(node, NODE3, b.m < 0.6484);
    node = select(node, vec3(0.5lf, -1.0lf, 0.0lf), b.m < 0.5453);
    return Node(b.m, node.x, b.e + node.y, node.z);
}

// `rest` radians past a whole count of quarter turns.
struct Angle { rest: f64, turns: f64 }

fn near_angle(x: f64) -> Angle {
    let k = nearest(x, 2.0 / PI);
    let exact = opaque(less_multiple(x, k, QUARTER_TURN[0], QUARTER_TURN[1]));
    let close = opaque(less_multiple(exact, k, QUARTER_TURN[2], QUARTER_TURN[3]));
    return Angle(fma(k, -QUARTER_TURN[4], close), k);
}

// The nearest whole number, and what is left, in units of the next digit.
fn next_digit(x: f64) -> vec2<f64> {
    let whole = nearest(x, 1.0);
    return vec2(whole, opaque(x - whole) * DIGIT);
}

// One column of a long multiplication by 2/π, in base 2^24: the carry out and the signed digit.
fn column(x: vec4<f64>, at: u32, carry: f64) -> vec2<f64> {
    let digits = vec4(TWO_OVER_PI[at + 3u], TWO_OVER_PI[at + 2u], TWO_OVER_PI[at + 1u], TWO_OVER_PI[at]);
    return next_digit((dot(x, vec4<f64>(digits)) + carry) / DIGIT);
}

// Payne and Hanek's reduction of a large positive x: only ten digits of 2/π, chosen by the exponent, affect the result.
fn far_angle(x: f64) -> Angle {
    let place = u32(clamp(i32(frexp(x).exp) - 1, 24, 1023)) / 24u;
    let x0 = next_digit(x * ldexp(1.0lf, -24 * i32(place)));
    let x1 = next_digit(x0.y);
    let x2 = next_digit(x1.y);
    let digits = vec4(x0.x, x1.x, x2.x, x2.y);
    let c6 = column(digits, place + 5u, 0.0lf);
    let c5 = column(digits, place + 4u, c6.x);
    let c4 = column(digits, place + 3u, c5.x);
    let c3 = column(digits, place + 2u, c4.x);
    let c2 = column(digits, place + 1u, c3.x);
    let c1 = column(digits, place, c2.x);
    let tail = (((c6.y / DIGIT + c5.y) / DIGIT + c4.y) / DIGIT + c3.y) / DIGIT;
    return Angle(radians_of(fma(c1.y, DIGIT, c2.y), tail) / (DIGIT * DIGIT), column(digits, place - 1u, c1.x).y);
}

// From a sine and cosine to those of the angle `turns` quarter turns further on. The rotation's entries are 0 or ±1.
fn turned(sine: f64, cosine: f64, turns: f64) -> vec2<f64> {
    let k = fma(nearest(turns, 0.25), -4.0lf, turns);
    let along = 1.0 - abs(k);
    let across = fma(k, along, k);
    return vec2(fma(sine, along, cosine * across), cosine * along - sine * across);
}

fn opposite(angle: Angle) -> Angle {
    return Angle(-angle.rest, -angle.turns);
}
