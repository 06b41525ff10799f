// The steps of the math library that depend on the format, for f32. They work on the bits.

alias real = f32;

const MIN_EXPONENT = -126.0;
const MAX_EXPONENT = 127.0;
// A power of two that is far enough down for `nearest_power` to give zero, and no further than it can go.
const ZERO_EXPONENT = -127.0;
const HYPOT_LIMIT = 0x1p40f;
const HYPOT_SCALE = 0x1p80f;
const ERF_LIMIT = 4.0;
const ERFC_LIMIT = 9.2;
const POLYGAMMA_SHIFT = 4;
// Up to here the count of quarter turns times a piece of QUARTER_TURN is exact.
const TURN_LIMIT = 12800.0;
// Adding this rounds to a whole number and leaves it in the low bits.
const ROUNDER = 0x1.8p23f;

// Subnormal numbers count as zero.
fn is_positive(x: f32) -> bool {
    return x >= 0x1p-126f;
}

// The leading half of the bits: the product of two such is exact.
fn high(x: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(x) & 0xfffff000u);
}

fn nearest_power(x: f32, rate: f32, less: f32) -> Power {
    let bias = ROUNDER + 127.0 - less;
    let biased = min(fma(x, rate, bias), ROUNDER + 254.0);
    return Power(opaque(biased) - bias, bitcast<f32>(bitcast<u32>(biased) << 23u));
}

// A positive x as m * 2^e, with m from `least` to twice that.
fn binade(x: f32, least: u32) -> Binade {
    let above = bitcast<u32>(x) - least;
    return Binade(bitcast<f32>((above & 0x7fffffu) + least), f32(bitcast<i32>(above) >> 23u));
}

fn around_one(x: f32) -> Binade {
    return binade(x, 0x3f3504f3u); // 2^(-1/2)
}

fn nearest_node(x: f32) -> Node {
    let b = binade(x, 0x3f5744fdu); // 2^(-1/4)
    let node = select(vec3(1f, 0f, 0f), NODE, b.m > 1.1892071);
    return Node(b.m, node.x, b.e + node.y, node.z);
}

// `rest` radians past a count of quarter turns, which is in the top two bits of `turns`.
struct Angle { rest: f32, turns: u32 }

fn near_angle(x: f32) -> Angle {
    let biased = fma(x, 2.0 / PI, ROUNDER);
    let k = opaque(biased) - ROUNDER;
    let exact = opaque(less_multiple(x, k, QUARTER_TURN[0], QUARTER_TURN[1]));
    return Angle(less_multiple(exact, k, QUARTER_TURN[2], QUARTER_TURN[3]), bitcast<u32>(biased) << 30u);
}

// The top word of a product of 24 and 32 bits.
fn carry_of(m: u32, word: u32) -> u32 {
    let middle = (m >> 16u) * (word & 0xffffu) + (((m & 0xffffu) * (word & 0xffffu)) >> 16u);
    let cross = (m & 0xffffu) * (word >> 16u) + middle;
    return (m >> 16u) * (word >> 16u) + (cross >> 16u) + select(0u, 0x10000u, cross < middle);
}

fn window(word: u32, shift: u32) -> u32 {
    return (TWO_OVER_PI[word] << shift) | ((TWO_OVER_PI[word + 1u] >> 1u) >> (31u - shift));
}

// Payne and Hanek's reduction of a large positive x: only 96 bits of 2/π, chosen by the exponent, affect the result.
fn far_angle(x: f32) -> Angle {
    let m = (bitcast<u32>(x) & 0x7fffffu) | 0x800000u;
    let start = clamp(bitcast<u32>(x) >> 23u, 120u, 255u) - 120u;
    let word = start >> 5u;
    let middle = window(word + 1u, start & 31u);
    let low = m * middle + carry_of(m, window(word + 2u, start & 31u));
    // The top bit of `low` is carried too, so that both words are signed and do not cancel.
    let top = m * window(word, start & 31u) + carry_of(m, middle) + u32(low < m * middle) + (low >> 31u);
    let turns = (top + 0x20000000u) & 0xc0000000u;
    let whole = bitcast<i32>(top - turns);
    let head = f32(whole);
    let tail = fma(f32(bitcast<i32>(low)), 0x1p-32f, f32(whole - i32(head)));
    return Angle(radians_of(head, tail) * 0x1p-30f, turns);
}

// From a sine and cosine to those of the angle `turns` quarter turns further on.
fn turned(sine: f32, cosine: f32, turns: u32) -> vec2<f32> {
    let half_turn = turns & 0x80000000u;
    let swapped = select(vec2(cosine, -sine), vec2(sine, cosine), turns == half_turn);
    return bitcast<vec2<f32>>(bitcast<vec2<u32>>(swapped) ^ vec2(half_turn));
}

fn opposite(angle: Angle) -> Angle {
    return Angle(-angle.rest, 0u - angle.turns);
}
