// Exponentials, logarithms and powers, in the width `real`. Nothing in this library relies on `fma` being fused.

const LN_2 = 0.6931471805599453;
const LOG2_E = 1.4426950408889634;

// `nearest_power(x, rate, less)` gives the whole k nearest to x * rate, and 2^(k - less). It holds k down so that the
// power is finite; the remainder then grows, and its polynomial overflows when the result should.
struct Power { k: real, scale: real }
// m * 2^e.
struct Binade { m: real, e: real }
// m times a power of two, where m is close to `node`, and `node` times that power is 2^(e + excess).
struct Node { m: real, node: real, e: real, excess: real }
// hi + lo, where hi has half the bits.
struct Wide { hi: real, lo: real }

fn with_sign_of(x: real, magnitude: real) -> real {
    return select(magnitude, -magnitude, x < 0.0);
}

// Moves an argument whose result would be subnormal to where the result is zero. Unlike `max`, it keeps a NaN.
fn flushed(x: real, unit: real) -> real {
    return select(x, ZERO_EXPONENT * unit, x < MIN_EXPONENT * unit);
}

// x - k * (first + second), where k * first is exact. A driver would otherwise add the two pieces up.
fn less_multiple(x: real, k: real, first: real, second: real) -> real {
    return fma(k, -second, opaque(fma(k, -first, x)));
}

fn near_exp(r: real) -> real {
    return fma(exp_poly(r), r, real(1));
}

fn near_exp2(r: real) -> real {
    return fma(exp2_poly(r), r, real(1));
}

// exp(x) / 2^less, for an x that does not underflow.
fn scaled_exp(x: real, less: real) -> real {
    let power = nearest_power(x, LOG2_E, less);
    return near_exp(less_multiple(x, power.k, LN2[0], LN2[1])) * power.scale;
}

// exp2(x + small), where `sum` is about x + small and does not underflow.
fn exp2_of_sum(sum: real, x: real, small: real) -> real {
    let power = nearest_power(sum, 1.0, 0.0);
    return near_exp2(opaque(x - power.k) + small) * power.scale;
}

fn mg_exp(x: real) -> real {
    return scaled_exp(flushed(x, LN_2), 0.0);
}

fn mg_exp2(x: real) -> real {
    let t = flushed(x, 1.0);
    return exp2_of_sum(t, t, 0.0);
}

fn mg_expm1(x: real) -> real {
    let t = flushed(x, LN_2);
    let power = nearest_power(t, LOG2_E, 0.0);
    let r = less_multiple(t, power.k, LN2[0], LN2[1]);
    return fma(fma(expm1_poly(r), r * r, r), power.scale, opaque(power.scale - 1.0));
}

fn mg_sinh(x: real) -> real {
    let half = scaled_exp(abs(x), 1.0);
    return select(with_sign_of(x, half - 0.25 / half), fma(sinh_poly(x * x), x * x * x, x), abs(x) < 1.0);
}

fn mg_cosh(x: real) -> real {
    let half = scaled_exp(abs(x), 1.0);
    return half + 0.25 / half;
}

fn mg_tanh(x: real) -> real {
    let e = opaque(mg_expm1(abs(x) * -2.0));
    return with_sign_of(x, e / (-2.0 - e));
}

// The logarithm of an x that is not negative, given its value for a positive finite one.
fn log_or_limit(x: real, value: real) -> real {
    return select(x, select(-infinity(), value, is_positive(x)), x < infinity());
}

fn log_or_nan(x: real, value: real) -> real {
    return select(log_or_limit(x, value), nan(), x < 0.0);
}

fn near_log(m: real) -> real {
    let f = opaque(m - 1.0);
    return fma(log_poly(f), f * f, f);
}

fn mg_log(x: real) -> real {
    let b = around_one(x);
    return log_or_nan(x, fma(b.e, real(LN_2), near_log(b.m)));
}

fn mg_log2(x: real) -> real {
    let b = around_one(x);
    return log_or_nan(x, fma(near_log(b.m), real(LOG2_E), b.e));
}

fn mg_log1p(x: real) -> real {
    let sum = opaque(1.0 + x);
    let lost = (x - opaque(sum - 1.0)) / sum;
    return mg_log(sum) + select(real(0), lost, is_finite(lost));
}

// log2 of a positive finite x with bits to spare, by the series of atanh in s = (m - node) / (m + node).
fn wide_log2(x: real) -> Wide {
    let n = nearest_node(x);
    let over = opaque(n.m - n.node);
    let under = n.m + n.node;
    let inverse = 1.0 / under;
    let s = over * inverse;
    let s_hi = high(s);
    let under_hi = high(under);
    let s_lo = (opaque(over - s_hi * under_hi) - s_hi * (opaque(n.node - under_hi) + n.m)) * inverse;
    let series = fma(atanh_poly(s * s), s * s, TWO_LOG2_E[1]);
    let small = fma(s, series, fma(s_lo, TWO_LOG2_E[0], n.excess));
    let hi = high(fma(s_hi, TWO_LOG2_E[0], n.e) + small);
    return Wide(hi, opaque(fma(s_hi, TWO_LOG2_E[0], opaque(n.e - hi))) + small);
}

// A wide number times a constant in two pieces. The product's `hi` is exact and has all the bits.
fn times(x: Wide, first: real, second: real) -> Wide {
    return Wide(x.hi * first, opaque(fma(x.lo, first + second, x.hi * second)));
}

// The spare bits make it exact at powers of ten.
fn mg_log10(x: real) -> real {
    let product = times(wide_log2(x), LOG10_2[0], LOG10_2[1]);
    return log_or_nan(x, product.hi + product.lo);
}

fn mg_pow(x: real, y: real) -> real {
    let base = abs(x);
    let log = wide_log2(base);
    let t = y * log_or_limit(base, log.hi + log.lo);
    let y_hi = high(y);
    var result = exp2_of_sum(t, y_hi * log.hi, fma(y, log.lo, (y - y_hi) * log.hi));
    result = select(t + infinity(), result, t < MAX_EXPONENT + 2.0);
    result = select(result, real(0), t < MIN_EXPONENT - 0.25);
    result = select(result, real(1), (base == 1.0) | (y == 0.0));
    let whole = floor(y) == y;
    if whole | (x < 0.0) {
        // Rounding makes a power of whole numbers exact, until the error reaches a half.
        result = select(result, round(result), whole & (y > 0.0) & (floor(x) == x));
        result = select(result, with_sign_of(x, result), whole & (floor(y * 0.5) < y * 0.5));
        result = select(nan(), result, whole | (base == infinity()));
    }
    return result;
}

fn mg_hypot(x: real, y: real) -> real {
    let most = max(abs(x), abs(y));
    var scale = select(vec2<real>(1), vec2(HYPOT_SCALE, 1.0 / HYPOT_SCALE), most < 1.0 / HYPOT_LIMIT);
    scale = select(scale, vec2(1.0 / HYPOT_SCALE, HYPOT_SCALE), most > HYPOT_LIMIT);
    let a = x * scale.x;
    let b = y * scale.x;
    return select(sqrt(fma(a, a, b * b)) * scale.y, infinity(), (abs(x) == infinity()) | (abs(y) == infinity()));
}

// log1p(near), or log(2x) where x is so large that `near` may have overflowed.
fn area(x: real, near: real) -> real {
    let large = x > 1e18;
    return mg_log1p(select(near, x, large)) + select(real(0), real(LN_2), large);
}

fn mg_asinh(x: real) -> real {
    return with_sign_of(x, area(abs(x), abs(x) + x * x / (1.0 + sqrt(fma(x, x, real(1))))));
}

fn mg_acosh(x: real) -> real {
    let t = opaque(x - 1.0);
    return select(area(x, t + sqrt(fma(t, t, t + t))), nan(), x < 1.0);
}

fn mg_atanh(x: real) -> real {
    return with_sign_of(x, 0.5 * mg_log1p(2.0 * abs(x) / (1.0 - abs(x))));
}
