//! The conformance suite: every scalar operation, on every back end, in both precisions.
//!
//! The reference interpreter is the truth for values. `docs/math.md` has the table that these tests print.

use std::f64::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, LN_2, LN_10};

use manygrad::{Device, Inputs, Kernel, Math, Options, Precision};

use crate::common::{gpu_has_f64, numbers};

/// The promise of accurate math.
const ULPS: f64 = 4.0;

/// The floats of one precision, held in `f64`.
#[derive(Clone, Copy)]
struct Format {
    precision: Precision,
    digits: i32,
    /// `2^top` overflows.
    top: i32,
}

const F32: Format = Format { precision: Precision::F32, digits: 24, top: 128 };
const F64: Format = Format { precision: Precision::F64, digits: 53, top: 1024 };

impl Format {
    fn round(self, x: f64) -> f64 {
        if self.precision == Precision::F32 { f64::from(x as f32) } else { x }
    }

    fn epsilon(self) -> f64 {
        libm::ldexp(1.0, 1 - self.digits)
    }

    fn least(self) -> f64 {
        libm::ldexp(1.0, 2 - self.top)
    }

    fn greatest(self) -> f64 {
        libm::ldexp(2.0 - self.epsilon(), self.top - 1)
    }

    /// The error in units in the last place. Infinity follows the greatest number, and a subnormal may flush.
    fn ulps(self, got: f64, want: f64) -> f64 {
        if got.is_nan() || want.is_nan() {
            return if got.is_nan() == want.is_nan() { 0.0 } else { f64::INFINITY };
        }
        if got == 0.0 && want.abs() <= self.least() * (1.0 + ULPS * self.epsilon()) {
            return 0.0;
        }
        let [near_got, near_want] = [got, want].map(|x| x.clamp(-self.greatest(), self.greatest()));
        let unit = libm::ldexp(1.0, libm::frexp(near_want.abs().max(self.least())).1 - self.digits);
        (near_got - near_want).abs() / unit + f64::from(got.is_finite() != self.round(want).is_finite())
    }

    fn special(self) -> Vec<f64> {
        let (top, epsilon) = (f64::from(self.top), self.epsilon());
        let plain = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 10.0, 1e-30, 1e30, 1.0 + epsilon, 1.0 - epsilon / 2.0];
        let large = [2_f64.powi(24) + 2.0, 3e7 + 0.75, 1.0 / epsilon - 0.5, 1.0 / epsilon + 1.0, top - 2.0, top];
        let limits = [top * LN_2, self.least(), self.greatest(), f64::INFINITY, f64::NAN];
        // Adding zero clears a zero's sign, which the optimizer does not keep.
        [&plain[..], &large, &limits].concat().into_iter().flat_map(|x| [x, -x + 0.0]).collect()
    }

    /// Every pair of special values, then seeded pairs at every scale and where some function is at its hardest.
    fn samples(self) -> [Vec<f64>; 2] {
        let count = std::env::var("MATH_SAMPLES").map_or(1000, |text| text.parse().expect("MATH_SAMPLES is a count"));
        let (special, top, digits) = (self.special(), f64::from(self.top), f64::from(self.digits));
        let mut pairs: Vec<_> = special.iter().flat_map(|&x| special.iter().map(move |&y| (x, y))).collect();
        let mut random = fastrand::Rng::with_seed(3);
        let mut between = |low: f64, high: f64| low + (high - low) * random.f64();
        for _ in 0..count {
            let [wide, other] = [(); 2].map(|()| between(2.0 - top, top).exp2().copysign(between(-1.0, 1.0)));
            let near_one = 1.0 + between(-digits, 0.0).exp2().copysign(between(-1.0, 1.0));
            pairs.extend([(wide, other), (wide, wide * between(-2.0, 2.0))]);
            for x in [wide.abs(), near_one, between(0.5, 2.0)] {
                pairs.push((x, between(-top, top) / self.round(x).log2()));
            }
            for reach in [1.0, 4.0, 28.0, top] {
                pairs.push((between(-reach, reach), between(-reach, reach)));
            }
            for turns in [between(0.0, 8e3), between(0.0, 34.0).exp2()] {
                pairs.push((turns.round() * FRAC_PI_2, between(-2.0, 2.0)));
            }
            pairs.push((between(-12.0, 12.0).exp2().copysign(other), between(-20.0, 20.0).round() + 0.0));
        }
        let normal = |x: f64| if x.abs() < self.least() { 0.0 } else { self.round(x) };
        <[_; 2]>::from(pairs.into_iter().map(|(x, y)| (normal(x), normal(y))).unzip())
    }

    fn on(self, device: Device) -> Options {
        Options::on(device).precision(self.precision)
    }

    /// The CPU, and the GPU if it has this precision.
    fn back_ends(self) -> Vec<Options> {
        let gpu = (self.precision == Precision::F32 || gpu_has_f64()).then_some(Device::Gpu);
        [Device::Cpu].into_iter().chain(gpu).map(|device| self.on(device)).collect()
    }

    fn with_reference(self) -> Vec<Options> {
        [vec![self.on(Device::Reference)], self.back_ends()].concat()
    }
}

fn kernel(expression: &str) -> Kernel {
    Kernel::wgsl(&format!("fn f(x: f32, y: f32) -> f32 {{ return {expression}; }}")).unwrap()
}

fn values(kernel: &Kernel, inputs: &Inputs, options: &Options) -> Vec<f64> {
    numbers(&kernel.eval(inputs, options).unwrap(), "value")
}

fn label(options: &Options) -> String {
    format!("{:?} {:?}", options.device, options.precision.unwrap())
}

/// The greatest of `errors`, and its position.
fn worst(errors: impl Iterator<Item = f64>) -> (usize, f64) {
    errors.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
}

fn assert_none(wrong: &[String]) {
    assert!(wrong.is_empty(), "{} wrong:\n{}", wrong.len(), wrong[..wrong.len().min(60)].join("\n"));
}

type Slope = fn(f64, f64) -> f64;

/// Each function, with its slope by `x` written so that it neither overflows nor cancels.
const FUNCTIONS: &[(&str, Option<Slope>)] = &[
    ("exp(x)", Some(|x, _| x.exp())),
    ("exp2(x)", Some(|x, _| x.exp2() * LN_2)),
    ("expm1(x)", Some(|x, _| x.exp())),
    ("log(x)", Some(|x, _| 1.0 / x)),
    ("log2(x)", Some(|x, _| 1.0 / x / LN_2)),
    ("log10(x)", Some(|x, _| 1.0 / x / LN_10)),
    ("log1p(x)", Some(|x, _| 1.0 / (1.0 + x))),
    ("pow(x, y)", Some(|x, y| x.powf(y) * (y / x))),
    ("pow(y, x)", Some(|x, y| y.powf(x) * y.ln())),
    ("pow(x, 2.5)", Some(|x, _| 2.5 * x.powf(1.5))),
    ("pow(x, 4.0)", Some(|x, _| 4.0 * x.powi(3))),
    ("pow(x, -7.0)", Some(|x, _| -7.0 * x.powf(-7.0) / x)),
    ("pow(10.0, x)", Some(|x, _| 10_f64.powf(x) * LN_10)),
    ("sqrt(x)", Some(|x, _| 0.5 / x.sqrt())),
    ("inverseSqrt(x)", Some(|x, _| -0.5 / x / x.sqrt())),
    ("hypot(x, y)", Some(|x, y| x / x.hypot(y))),
    ("sin(x)", Some(|x, _| x.cos())),
    ("cos(x)", Some(|x, _| -x.sin())),
    ("tan(x)", Some(|x, _| x.cos().powi(-2))),
    ("asin(x)", Some(|x, _| 1.0 / ((1.0 - x) * (1.0 + x)).sqrt())),
    ("acos(x)", Some(|x, _| -1.0 / ((1.0 - x) * (1.0 + x)).sqrt())),
    ("atan(x)", Some(|x, _| x.hypot(1.0).recip().powi(2))),
    ("atan2(x, y)", Some(|x, y| y / x.hypot(y) / x.hypot(y))),
    ("atan2(y, x)", Some(|x, y| -y / x.hypot(y) / x.hypot(y))),
    ("sinh(x)", Some(|x, _| x.cosh())),
    ("cosh(x)", Some(|x, _| x.sinh())),
    ("tanh(x)", Some(|x, _| x.cosh().recip().powi(2))),
    ("asinh(x)", Some(|x, _| 1.0 / x.hypot(1.0))),
    ("acosh(x)", Some(|x, _| 1.0 / (x - 1.0).sqrt() / (x + 1.0).sqrt())),
    ("atanh(x)", Some(|x, _| 1.0 / ((1.0 - x) * (1.0 + x)))),
    ("erf(x)", Some(|x, _| FRAC_2_SQRT_PI * (-x * x).exp())),
    ("erfc(x)", Some(|x, _| -FRAC_2_SQRT_PI * (-x * x).exp())),
    // Negative arguments and slopes have tests of their own.
    ("lgamma(abs(x))", None),
];

/// The worst error of each function under each of `runs`, printed as a table, and a line for each that is over `limit`.
fn measure(format: Format, runs: &[Options], [xs, ys]: &[Vec<f64>; 2], limit: f64) -> Vec<String> {
    let inputs = [("x", xs.into()), ("y", ys.into())];
    let mut table = format!("\n| | {} |", runs.iter().map(label).collect::<Vec<_>>().join(" | "));
    let mut wrong = Vec::new();
    for (function, _) in FUNCTIONS {
        let kernel = kernel(function);
        let want = values(&kernel, &inputs, &F64.on(Device::Reference));
        table += &format!("\n| `{function}` |");
        for options in runs {
            let got = values(&kernel, &inputs, options);
            let (at, error) = worst(got.iter().zip(&want).map(|(&got, &want)| format.ulps(got, want)));
            table += &format!(" {error:.1} |");
            if error > limit {
                let (run, x, y, got, want) = (label(options), xs[at], ys[at], got[at], want[at]);
                wrong.push(format!("{run}: {function} at {x:e}, {y:e} is {got:e}, not {want:e}"));
            }
        }
    }
    println!("{table}");
    wrong
}

#[test]
fn functions_are_within_four_ulp() {
    assert_none(&[F32, F64].map(|format| measure(format, &format.back_ends(), &format.samples(), ULPS)).concat());
}

#[test]
fn fast_math_is_roughly_right_on_easy_arguments() {
    let mut random = fastrand::Rng::with_seed(3);
    let samples = [(); 2].map(|()| (0..1000).map(|_| F32.round(0.1 + 0.8 * random.f64())).collect());
    let runs: Vec<_> = F32.back_ends().into_iter().map(|options| Options { math: Math::Fast, ..options }).collect();
    assert_none(&measure(F32, &runs, &samples, 1e5));
}

#[test]
fn slopes_match_their_closed_forms() {
    let mut wrong = Vec::new();
    for format in [F32, F64] {
        let ([xs, ys], runs) = (format.samples(), format.with_reference());
        let inputs = [("x", (&xs).into()), ("y", (&ys).into())];
        for (function, slope) in FUNCTIONS.iter().filter_map(|&(function, slope)| Some((function, slope?))) {
            let kernel = kernel(function);
            let value = values(&kernel, &inputs, &F64.on(Device::Reference));
            for options in &runs {
                let got = numbers(&kernel.grad(&inputs, &options.clone().wrt(["x"])).unwrap(), "grad.x");
                // A slope may err by what a rounding of an argument would change, as in the exp(-x²) of erf.
                let (at, excess) = worst((0..xs.len()).map(|at| {
                    let (x, y, nudge) = (xs[at], ys[at], 1.0 + format.epsilon());
                    let want = slope(x, y);
                    let inside = |it: f64| (format.least() * 16.0..format.greatest() / 4.0).contains(&it.abs());
                    let mut change = format.ulps(slope(x * nudge, y), want) + format.ulps(slope(x, y * nudge), want);
                    // A power's slope has the argument y - 1.
                    change += if function == "pow(x, y)" { (x.abs().ln() * (y - 1.0)).abs() } else { 0.0 };
                    let loses_parity = function == "pow(x, y)" && x < 0.0 && y.abs() * format.epsilon() >= 2.0;
                    let judged = [x, y, value[at], want].into_iter().all(inside) && !loses_parity;
                    if judged { format.ulps(got[at], want) - change.min(f64::from(2 * format.top)) } else { 0.0 }
                }));
                if excess > 3.0 * ULPS {
                    let (run, x, y, got, want) = (label(options), xs[at], ys[at], got[at], slope(xs[at], ys[at]));
                    wrong.push(format!("{run}: the slope of {function} at {x:e}, {y:e} is {got:e}, not {want:e}"));
                }
            }
        }
    }
    assert_none(&wrong);
}

#[test]
fn results_that_users_expect_to_be_exact_are() {
    let whole = |range: std::ops::RangeInclusive<i32>| range.map(f64::from);
    for format in [F32, F64] {
        let twos = || (2 - format.top..format.top).map(|n| (f64::from(n), libm::ldexp(1.0, n)));
        let powers = whole(-40..=40).flat_map(|x| whole(0..=21).map(move |y| [x, y, x.powi(y as i32)]));
        let one_at_zero = || vec![[0.0, 0.0, 1.0]];
        let cases: [(&str, Vec<[f64; 3]>); _] = [
            ("exp(x)", one_at_zero()),
            ("cos(x)", one_at_zero()),
            ("cosh(x)", one_at_zero()),
            ("erfc(x)", one_at_zero()),
            ("log(x)", vec![[1.0, 0.0, 0.0]]),
            ("lgamma(x)", vec![[1.0, 0.0, 0.0], [2.0, 0.0, 0.0]]),
            ("tanh(x)", vec![[50.0, 0.0, 1.0], [-1e30, 0.0, -1.0]]),
            ("erf(x)", vec![[7.0, 0.0, 1.0], [-1e30, 0.0, -1.0]]),
            ("exp2(x)", twos().map(|(n, power)| [n, 0.0, power]).collect()),
            ("log2(x)", twos().map(|(n, power)| [power, 0.0, n]).collect()),
            ("log10(x)", whole(0..=22).map(|n| [10_f64.powi(n as i32), 0.0, n]).collect()),
            ("pow(x, y)", twos().map(|(n, power)| [2.0, n, power]).collect()),
            ("pow(x, y)", powers.filter(|case| case[2].abs() < libm::ldexp(1.0, format.digits - 3)).collect()),
        ];
        for options in format.back_ends() {
            for (function, rows) in &cases {
                let [xs, ys, want] = [0, 1, 2].map(|at| rows.iter().map(|row| row[at]).collect::<Vec<_>>());
                let got = values(&kernel(function), &[("x", xs.into()), ("y", ys.into())], &options);
                assert_eq!(got, want, "{}: {function}", label(&options));
            }
        }
    }
}

#[test]
fn negative_lgamma_has_a_small_absolute_error() {
    for format in [F32, F64] {
        let xs: Vec<f64> = format.samples()[0].iter().copied().filter(|&x| x < 0.0).collect();
        let (kernel, inputs) = (kernel("lgamma(x)"), [("x", (&xs).into()), ("y", 0.0.into())]);
        let want = values(&kernel, &inputs, &F64.on(Device::Reference));
        for options in format.back_ends() {
            let got = values(&kernel, &inputs, &options);
            // The reflection formula subtracts lgamma(-x), and can be no better than a rounding of that.
            let (at, error) = worst((0..xs.len()).map(|at| {
                let scale = want[at].abs().max(libm::lgamma(-xs[at])).max(1.0);
                if got[at] == want[at] { 0.0 } else { (got[at] - want[at]).abs() / (scale * format.epsilon()) }
            }));
            assert!(error <= ULPS, "{}: lgamma({:e}) is {:e}, not {:e}", label(&options), xs[at], got[at], want[at]);
        }
    }
}

/// Arguments, and the first, second, third and sixth derivatives of lgamma there, from mpmath.
const POLYGAMMAS: &[(f64, [f64; 4])] = &[
    (0.0009765625, [-1024.5756104293407, 1048577.6425893921, -2147483650.3977838, 1.3835058055282164e20]),
    (0.75, [-1.0858608797864722, 2.5418796476716063, -5.3026332163376395, 678.7533428745797]),
    (1.4609375, [-0.0006724023902428804, 0.9682877462855093, -0.8866046813306347, 12.975055707349911]),
    (2.5, [0.7031566406452432, 0.49035775610023485, -0.2362040516417274, 0.5785691785671835]),
    (3.25, [1.016990911068179, 0.3597982903095799, -0.12815694713911513, 0.13160608578097313]),
    (40.0, [3.676327374034843, 0.02531510384129103, -0.0006408202718352986, 2.4938943509996704e-07]),
    (1000000.0, [13.815510057964191, 1.0000005000001667e-06, -1.0000010000005e-12, 2.400006000006e-29]),
    (-0.125, [7.195982928452304, 66.00574095792491, 1020.541052766333, 31457550.40616232]),
    (-20.875, [-4.522162415663901, 67.34709930362982, -1022.2965783960203, 31457611.065759603]),
];

#[test]
fn derivatives_of_lgamma_match_known_values() {
    let xs: Vec<f64> = POLYGAMMAS.iter().map(|case| case.0).collect();
    let (kernel, inputs) = (kernel("lgamma(x)"), [("x", xs.into()), ("y", 0.0.into())]);
    let mut wrong = Vec::new();
    for format in [F32, F64] {
        for options in format.back_ends() {
            let got = numbers(&kernel.taylor(&inputs, &[("x", 1.0.into())], 6, &options).unwrap(), "derivatives");
            for (got, (x, want)) in got.chunks(7).zip(POLYGAMMAS) {
                for (order, &want) in [1, 2, 3, 6].into_iter().zip(want) {
                    if format.ulps(got[order], want) > ULPS.max(2.0 * order as f64) {
                        wrong.push(format!(
                            "{}: order {order} at {x} is {:e}, not {want:e}",
                            label(&options),
                            got[order]
                        ));
                    }
                }
            }
        }
    }
    assert_none(&wrong);
}

/// A line for each expression in `x` and `y` on which a back end differs from the reference, over all pairs of operands.
/// Each expression is bound to `r`, and `shown` makes two floats of that.
fn disagreements(format: Format, ty: &str, operands: &[f64], expressions: &[&str], shown: &str) -> Vec<String> {
    let body =
        expressions.iter().enumerate().map(|(at, it)| format!("{{ let r = {it}; all[{at}] = vec2f({shown}); }}\n"));
    let (all, body) = (format!("array<vec2f, {}>", expressions.len()), body.collect::<String>());
    let source = format!("fn f(x: {ty}, y: {ty}) -> {all} {{ var all: {all};\n{body}return all; }}");
    let kernel = Kernel::wgsl(&source).unwrap_or_else(|error| panic!("{error}"));
    let (xs, ys): (Vec<_>, Vec<_>) = operands.iter().flat_map(|&x| operands.iter().map(move |&y| (x, y))).unzip();
    let inputs = [("x", (&xs).into()), ("y", (&ys).into())];
    let want = values(&kernel, &inputs, &format.on(Device::Reference));
    let mut wrong = Vec::new();
    for options in format.back_ends() {
        let got = values(&kernel, &inputs, &options);
        for (column, expression) in expressions.iter().enumerate() {
            // WGSL lets a division be 2.5 ulp out.
            let allowed = if *expression == "x / y" && ty == "f32" { 2.5 } else { 0.0 };
            let mut places = (0..got.len()).filter(|at| at / 2 % expressions.len() == column);
            if let Some(at) = places.find(|&at| format.ulps(got[at], want[at]) > allowed) {
                let (run, row) = (label(&options), at / 2 / expressions.len());
                let (x, y, got, want) = (xs[row], ys[row], got[at], want[at]);
                wrong.push(format!("{run}: {expression} at {x:e}, {y:e} in {ty} gives {got:e}, not {want:e}"));
            }
        }
    }
    wrong
}

/// The halves of an integer, which a float holds exactly.
const HALVES: &str = "f32(u32(r) >> 16u), f32(u32(r) & 0xffffu)";

#[test]
fn float_operations_match_the_reference() {
    #[rustfmt::skip]
    let to_float = [
        "-x", "abs(x)", "x + y", "x - y", "x * y", "x / y", "min(x, y)", "max(x, y)", "sign(x)", "step(x, y)",
        "floor(x)", "ceil(x)", "round(x)", "trunc(x)", "fract(x)", "modf(x).whole", "saturate(x)", "clamp(x, y, 3.0)",
        "select(x, y, x < 1.0)", "stop_gradient(x)", "fma(clamp(x, -3.0, 3.0), 2.0, y)",
        "ldexp(x, select(0, i32(clamp(y, -3000.0, 3000.0)), y == y))", "select(0.0, frexp(x).fract, abs(x) < 1e38)",
    ];
    #[rustfmt::skip]
    let to_integer = [
        "x == y", "x != y", "x < y", "x <= y", "x > y", "x >= y", "!(x < y)", "x != x", "x < y || x > 1.0",
        "i32(x)", "u32(x)", "select(0, frexp(x).exp, abs(x) < 1e38)",
        "select(0u, bitcast<u32>(x), abs(x) > 1e-37)",
    ];
    let each = |format: Format| {
        let edges = [2_f64.powi(31), -2_f64.powi(31), 2_f64.powi(32), 0.5 - format.epsilon() / 4.0];
        let operands: Vec<f64> = format.special().into_iter().chain(edges).map(|x| format.round(x)).collect();
        let floats = disagreements(format, "f32", &operands, &to_float, "r");
        [floats, disagreements(format, "f32", &operands, &to_integer, HALVES)].concat()
    };
    assert_none(&[F32, F64].map(each).concat());
}

#[test]
fn integer_operations_match_the_reference() {
    #[rustfmt::skip]
    let expressions = [
        "x + y", "x - y", "x * y", "x / y", "x % y", "x / 7", "x % 7", "abs(x)", "min(x, y)", "max(x, y)", "clamp(x, y, 9)",
        "~x", "x & y", "x | y", "x ^ y", "x << u32(y)", "x >> u32(y)", "x == y", "x != y", "x < y", "x <= y",
        "(x < 2) == (y < 2)", "(x < 2) & (y < 2)", "(x < 2) | !(y < 2)", "select(x, y, x > 2)", "i32(x)", "bool(x)",
        "countOneBits(x)", "countLeadingZeros(x)", "countTrailingZeros(x)", "reverseBits(x)", "firstLeadingBit(x)",
        "firstTrailingBit(x)", "extractBits(x, u32(y), 5u)", "insertBits(x, y, 30u, u32(y))", "bitcast<u32>(f32(x))",
        "bitcast<u32>(2.0 * bitcast<f32>((x & 0x3fffffff) | 0x1000000))",
    ];
    let words = [0, 1, 2, 7, 31, 32, 33, 0x0100_0001, 0x1234_5678, i32::MAX, i32::MIN, -1, -2, -7, -33];
    let each = |format: Format| {
        let signed = disagreements(
            format,
            "i32",
            &words.map(f64::from),
            &[&expressions[..], &["-x", "sign(x)"]].concat(),
            HALVES,
        );
        [signed, disagreements(format, "u32", &words.map(|word| f64::from(word as u32)), &expressions, HALVES)].concat()
    };
    assert_none(&[F32, F64].map(each).concat());
}

#[test]
fn an_operand_that_only_the_driver_knows_is_constant_loses_no_digits() {
    type Function = fn(f64) -> f64;
    let functions: [(&str, Function); 5] = [
        ("exp2(c)", f64::exp2),
        ("exp(c)", f64::exp),
        ("sin(c)", f64::sin),
        ("pow(3.0, c)", |c| 3_f64.powf(c)),
        ("tanh(c)", f64::tanh),
    ];
    for (call, function) in functions {
        // The computed index keeps the array in memory.
        let source = format!(
            "fn f(x: f32, n: u32) -> f32 {{ var a = array(x, x, 2.375); let other = a[n % 3]; let c = a[2]; return other * {call}; }}"
        );
        let inputs = [("x", 1.0.into()), ("n", 0_u32.into())];
        let results = Kernel::wgsl(&source).unwrap().eval(&inputs, &Options::on(Device::Gpu)).unwrap();
        approx::assert_relative_eq!(numbers(&results, "value")[0], function(2.375), max_relative = 5e-7);
    }
}
