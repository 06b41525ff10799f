// Written by fit.py. An array is a sum of pieces, all but the last short enough to multiply exactly.

const LN2 = array(0.69311523f, 3.1946183e-05f);
const LOG10_2 = array(0.3010254f, 4.605039e-06f);
const TWO_LOG2_E = array(2.8857422f, -0.0003521057f);
const DIGAMMA_ROOT = array(1.4616321f, 1.243815e-08f);
const QUARTER_TURN = array(1.5703125f, 0.0004837513f, 7.5495336e-08f, 2.563344e-12f);
const NODE = vec3(1.4142135f, 0.5f, -2.4690674e-08f); // log2(x) = y + z

// 2/π in base 2^32, after 32 zero bits.
const TWO_OVER_PI = array(
    0x0u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u, 0xfe5163abu,
);

// exp(x) = 1 + x p(x)
fn exp_poly(x: real) -> real {
    var p = fma(fma(fma(fma(0.0015926677f, x, 0.008347418f), x, 0.04162594f), x, 0.1666673f), x, 0.5000019f);
    return fma(p, x, 1.0f);
}

// exp2(x) = 1 + x p(x)
fn exp2_poly(x: real) -> real {
    var p = fma(fma(fma(fma(0.00017664033f, x, 0.001335644f), x, 0.009608695f), x, 0.055504303f), x, 0.24022743f);
    return fma(p, x, 0.6931472f);
}

// expm1(x) = x + x² p(x)
fn expm1_poly(x: real) -> real {
    var p = fma(fma(fma(fma(0.00022340764f, x, 0.001390425f), x, 0.008328538f), x, 0.041666776f), x, 0.16666688f);
    return fma(p, x, 0.5f);
}

// log(1 + x) = x + x² p(x)
fn log_poly(x: real) -> real {
    var p = fma(fma(fma(fma(0.08741343f, x, -0.14312194f), x, 0.14917581f), x, -0.16569783f), x, 0.19962052f);
    return fma(fma(fma(p, x, -0.2500179f), x, 0.3333395f), x, -0.4999999f);
}

// log2((1 + x) / (1 - x)) = 2x / ln 2 + x³ p(x²)
fn atanh_poly(x: real) -> real {
    return fma(fma(0.41628215f, x, 0.5770644f), x, 0.9617967f);
}

// sin(x) = x + x³ p(x²)
fn sin_poly(x: real) -> real {
    return fma(fma(-0.00019509038f, x, 0.008332112f), x, -0.16666654f);
}

// cos(x) = 1 + x² p(x²)
fn cos_poly(x: real) -> real {
    return fma(fma(fma(2.4432109e-05f, x, -0.0013887308f), x, 0.041666646f), x, -0.5f);
}

// tan(x) = x + x³ p(x²)
fn tan_poly(x: real) -> real {
    var p = fma(fma(fma(fma(0.004387556f, x, 7.02754e-05f), x, 0.010847483f), x, 0.021279454f), x, 0.054059967f);
    return fma(fma(p, x, 0.1333267f), x, 0.3333335f);
}

// asin(x) = x + x³ p(x²)
fn asin_poly(x: real) -> real {
    return fma(fma(fma(fma(0.042157013f, x, 0.024185503f), x, 0.04546902f), x, 0.0749531f), x, 0.16666752f);
}

// atan(x) = x + x³ p(x²)
fn atan_poly(x: real) -> real {
    var p = fma(fma(fma(fma(0.0029202239f, x, -0.01636605f), x, 0.043208793f), x, -0.075519525f), x, 0.1066588f);
    return fma(fma(fma(p, x, -0.14211023f), x, 0.19993769f), x, -0.33333153f);
}

// sinh(x) = x + x³ p(x²)
fn sinh_poly(x: real) -> real {
    return fma(fma(fma(2.7822132e-06f, x, 0.00019842896f), x, 0.0083333105f), x, 0.16666667f);
}

// erf(x) = x p(x²)
fn erf_poly(x: real) -> real {
    var p = fma(fma(fma(fma(-3.9102677e-05f, x, -0.0004483622f), x, 0.004791886f), x, -0.026648369f), x, 0.112787694f);
    return fma(fma(p, x, -0.37612212f), x, 1.1283791f);
}

// erf(1 + x) = 1 - exp2(p(x))
fn erf_tail_poly(x: real) -> real {
    var p = fma(fma(fma(fma(0.00019553503f, x, -0.0023768663f), x, 0.013946156f), x, -0.0596988f), x, -1.2164017f);
    return fma(fma(p, x, -3.8072214f), x, -2.6684167f);
}

// erfc(x) = exp(p((x - 2) / (x + 2)) - x²) / (2x + 0.75)
fn erfc_poly(x: real) -> real {
    var p = fma(fma(fma(fma(0.0024209851f, x, -0.00398141f), x, 0.002591893f), x, -0.0052253455f), x, 0.012446259f);
    p = fma(fma(fma(fma(p, x, -0.015566958f), x, 0.021159835f), x, -0.06463788f), x, 0.15366542f);
    return fma(fma(fma(p, x, -0.18672968f), x, 0.011567302f), x, 0.19320336f);
}

// lgamma(x) = (x - 1) (x - 2) p(x - 2)
fn lgamma_poly(x: real) -> real {
    var p = fma(fma(fma(fma(1.0955715e-05f, x, -3.5249657e-05f), x, 4.687287e-05f), x, -6.171255e-05f), x, 0.00016370071f);
    p = fma(fma(fma(fma(p, x, -0.0004166511f), x, 0.0009285368f), x, -0.002105747f), x, 0.0049948394f);
    return fma(fma(fma(fma(p, x, -0.012384371f), x, 0.032965392f), x, -0.1003173f), x, 0.42278433f);
}

// lgamma(x) = (x - 1/2) log(x) - x + log(2π) / 2 + p(1/x²) / x
fn stirling_poly(x: real) -> real {
    return fma(fma(0.0006887044f, x, -0.002771496f), x, 0.083333224f);
}

// digamma(x) = (x - DIGAMMA_ROOT) p(x - 2)
fn digamma_poly(x: real) -> real {
    var p = fma(fma(fma(fma(-0.000107612716f, x, 0.00020571724f), x, -6.5345215e-05f), x, 0.00016014682f), x, -0.0007453849f);
    p = fma(fma(fma(fma(p, x, 0.0014667134f), x, -0.002717646f), x, 0.0055238227f), x, -0.011340849f);
    p = fma(fma(fma(fma(p, x, 0.023449155f), x, -0.049551114f), x, 0.10900015f), x, -0.26073894f);
    return fma(p, x, 0.7853075f);
}

// digamma(x) = log(x) - 1/(2x) + p(1/x²) / x²
fn digamma_tail_poly(x: real) -> real {
    return fma(fma(-0.0032649168f, x, 0.008291667f), x, -0.083332606f);
}
