// Error and gamma functions, in the width `real`.

fn mg_erf(x: real) -> real {
    let t = erf_tail_poly(min(abs(x), real(ERF_LIMIT)) - 1.0);
    return select(erf_poly(x * x) * x, with_sign_of(x, 1.0 - exp2_of_sum(t, t, 0.0)), abs(x) > 1.0);
}

fn mg_erfc(x: real) -> real {
    var result: real;
    if x > 0.5 {
        // exp would magnify the rounding of x², so the square is kept in two parts.
        let hi = high(x);
        let small = opaque(fma(opaque(hi - x), hi + x, erfc_poly((x - 2.0) / (x + 2.0))));
        let power = nearest_power(small - hi * hi, LOG2_E, 0.0);
        let r = opaque(fma(power.k, -LN2[0], -hi * hi)) + fma(power.k, -LN2[1], small);
        result = select(near_exp(r) * power.scale / fma(x, real(2), real(0.75)), real(0), x > ERFC_LIMIT);
    } else {
        result = 1.0 - opaque(mg_erf(x));
    }
    return result;
}

// Both zeros are factors, so the relative error stays small beside them. Below 1 it uses Γ(x) = Γ(x + 1) / x.
fn positive_lgamma(x: real) -> real {
    let log = times(wide_log2(x), LN2[0], LN2[1]);
    let below = x < 1.0;
    let less_one = opaque(x - 1.0);
    let t = select(x - 2.0, less_one, below);
    let middle = less_one * select(t, x, below) * lgamma_poly(t);
    let near = select(middle, opaque(middle - log.lo) - log.hi, below);
    let w = 1.0 / x;
    let rest = opaque(fma(stirling_poly(w * w), w, real(0.4189385332046727)));
    let far = fma(x - 0.5, opaque(log.hi - 1.0) + log.lo, rest);
    return select(x + infinity(), select(far, near, x < 3.0), is_positive(x) & (x < infinity()));
}

fn mg_lgamma(x: real) -> real {
    var result = positive_lgamma(abs(x));
    if rare(is_positive(-x)) {
        let sine = sine_and_cosine(near_angle(PI * opaque(x - round(x)))).x;
        result = select(-mg_log(abs(sine) / PI) - (mg_log(-x) + result), infinity(), floor(x) == x);
    }
    return result;
}

fn positive_digamma(x: real) -> real {
    let w = 1.0 / x;
    let below = x < 1.0;
    let root = select(DIGAMMA_ROOT[0], DIGAMMA_ROOT[0] - 1.0, below);
    let middle = (opaque(x - root) - DIGAMMA_ROOT[1]) * digamma_poly(x - select(real(2), real(1), below));
    let far = fma(fma(digamma_tail_poly(w * w), w, real(-0.5)), w, mg_log(x));
    return select(far, select(middle, middle - w, below), x < 3.0);
}

// n! / x^(n + 1), in an order that cannot overflow or underflow before the result does.
fn pole(n: i32, x: real) -> real {
    let w = 1.0 / x;
    var factorial = real(1);
    for (var i = 1; i <= n; i++) {
        factorial *= real(i);
    }
    var result = factorial * w;
    for (var i = 0; i < n; i++) {
        result *= w;
    }
    return result;
}

// How C(n + k - 1, k), which weighs the Bernoulli number B(k) in the series, grows from k to k + 2.
fn rise(n: real, k: real) -> real {
    return (n + k) * (n + k + 1.0) / ((k + 1.0) * (k + 2.0));
}

// Sums the first poles, and the rest by the asymptotic series.
fn positive_polygamma(n: real, x: real) -> real {
    if n == 0.0 {
        return positive_digamma(x);
    }
    let z = x + real(POLYGAMMA_SHIFT);
    let w = 1.0 / z;
    let y = w * w;
    var series = fma(y * rise(n, 12.0), real(7.0 / 6.0), real(-691.0 / 2730.0));
    series = fma(y * rise(n, 10.0), series, real(5.0 / 66.0));
    series = fma(y * rise(n, 8.0), series, real(-1.0 / 30.0));
    series = fma(y * rise(n, 6.0), series, real(1.0 / 42.0));
    series = fma(y * rise(n, 4.0), series, real(-1.0 / 30.0));
    series = fma(y * rise(n, 2.0), series, real(1.0 / 6.0));
    let first = pole(i32(n) - 1, z);
    var sum = fma(first, fma(y * rise(n, 0.0), series, 0.5 * n * w), first);
    for (var i = 1; i <= POLYGAMMA_SHIFT; i++) {
        sum += pole(i32(n), x + real(POLYGAMMA_SHIFT - i));
    }
    return -alternating(n) * sum;
}

// (-1)^n.
fn alternating(n: real) -> real {
    return real(1 - 2 * (i32(n) & 1));
}

// `n` is a whole constant, so every loop has a constant count.
fn mg_polygamma(n: real, x: real) -> real {
    var result = positive_polygamma(n, select(abs(x), 1.0 - x, x < 0.0));
    if rare(x < 0.0) {
        // The reflection formula's cotangent term has period 1, so the same formula gives it near zero.
        let r = opaque(x - round(x));
        let others = positive_polygamma(n, 1.0 + r) - alternating(n) * positive_polygamma(n, 1.0 - r);
        result = alternating(n) * (result - pole(i32(n), r)) + others;
    }
    return result;
}
