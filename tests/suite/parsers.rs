//! Seeded fuzzing of the parsers that are our own. `MANYGRAD_FUZZ` multiplies the number of cases.

use fastrand::Rng;
use manygrad::{Device, Kernel, Options, Precision, WgslOptions};

use crate::common::*;

/// Runs `case` on that many seeds, and names the seed of a panic. It says whether its text was accepted, and a fair
/// share must be.
fn fuzz(count: u64, case: impl Fn(&mut Rng) -> bool + std::panic::RefUnwindSafe) {
    let count = count * std::env::var("MANYGRAD_FUZZ").map_or(1, |times| times.parse().unwrap());
    let run = |&seed: &u64| {
        std::panic::catch_unwind(|| case(&mut Rng::with_seed(seed))).unwrap_or_else(|_| panic!("seed {seed} fails"))
    };
    let accepted = (0..count).filter(run).count() as u64;
    println!("{accepted} of {count} accepted");
    assert!(accepted * 50 > count);
}

fn pick<'a>(rng: &mut Rng, words: &'a str) -> &'a str {
    rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap()
}

/// The text after a few slips: a stretch is cut, repeated or replaced, or one of `words` is put in.
fn mutated(rng: &mut Rng, text: &str, words: &str) -> String {
    let mut chars: Vec<char> = text.chars().collect();
    for _ in 0..rng.u8(1..=3) {
        let start = rng.usize(..=chars.len());
        let end = (start + rng.usize(..8)).min(chars.len());
        let (old, new) = match rng.u8(..5) {
            0 => (start..end, Vec::new()),
            1 => (start..start, chars[start..end].to_vec()),
            2 => (start..end, pick(rng, words).chars().collect()),
            3 => (start..start, pick(rng, words).chars().collect()),
            _ => (start..start, format!(" {} ", pick(rng, words)).chars().collect()),
        };
        chars.splice(old, new);
    }
    chars.into_iter().collect()
}

const X: f64 = 0.75;

/// A formula with no more brackets than it needs, its precedence, and its value at [`X`].
fn formula(rng: &mut Rng, depth: u32) -> (String, u8, f64) {
    let operand = |rng: &mut Rng, least: u8| match formula(rng, depth - 1) {
        (text, level, value) if level < least => (format!("({text})"), value),
        (text, _, value) => (text, value),
    };
    let (sign, level, apply): (_, _, fn(f64, f64) -> f64) = match if depth == 0 { 0 } else { rng.u8(..10) } {
        0 => {
            let text = pick(rng, "x x 2 3. .5 1e-1 2.5E+0");
            return (text.into(), 5, text.parse().unwrap_or(X));
        }
        1 => {
            let (text, value) = operand(rng, 3);
            return (format!("-{text}"), 3, -value);
        }
        2 => {
            let (text, value) = operand(rng, 0);
            return (format!("{}({text})", pick(rng, "abs np.abs fabs")), 5, value.abs());
        }
        3 => {
            let ((base, value), exponent) = (operand(rng, 5), pick(rng, "2 +2 --2 2^1 2**1**3"));
            return (format!("{base}{}{exponent}", pick(rng, "^ **")), 4, value * value);
        }
        4 => ("<", 0, |a, b| f64::from(a < b)),
        5 | 6 => ("-", 1, |a, b| a - b),
        7 => ("+", 1, |a, b| a + b),
        8 => ("*", 2, |a, b| a * b),
        _ => ("/", 2, |a, b| a / b),
    };
    let ((left, a), (right, b), space) = (operand(rng, level.max(1)), operand(rng, level + 1), rng.usize(..2));
    // The sign of a zero may change, and so may that of the infinity that it leads to.
    let b = if sign == "/" && b == 0.0 { return (left, level.max(1), a) } else { b };
    (format!("{left}{0:space$}{sign}{0:space$}{right}", ""), level, apply(a, b))
}

fn reference() -> Options {
    Options::on(Device::Reference).precision(Precision::F64)
}

#[test]
fn formulas_keep_their_precedence() {
    fuzz(500, |rng| {
        let (text, _, expected) = formula(rng, 4);
        let kernel = Kernel::formula(&text).unwrap();
        let inputs: Vec<_> = kernel.inputs().map(|_| ("x", X)).collect();
        assert_eq!(numbers(&kernel.eval(&scalars(&inputs), &reference()).unwrap(), "value"), [expected], "{text}");
        true
    });
}

#[test]
fn a_damaged_formula_runs_or_is_refused() {
    let words = "( ) , ^ ** - ~ ! not and | % <= == e . 1e 1e999 0x np. where(x,1,2) min(x) pi π ² é \n \0 int( nan";
    fuzz(3000, |rng| {
        let whole = formula(rng, 3).0;
        let text = mutated(rng, &whole, words);
        let kernel = Kernel::formula(&text).inspect_err(|error| assert!(error.to_string().starts_with("formula:")));
        let Ok(kernel) = kernel else { return false };
        let inputs: Vec<_> = kernel.inputs().map(|port| (&port.name[..], X)).collect();
        kernel.grad(&scalars(&inputs), &reference()).is_ok()
    });
}

#[cfg(feature = "io")]
#[test]
fn a_damaged_value_is_read_or_refused() {
    use manygrad::io::{Pages, is_value, read_value};
    let path = repository("examples/data/flim/x.npy").display().to_string();
    let words = "[ ] , : :: ... None - -1 0 9223372036854775807 -9223372036854775808 1e999 null true [] .npz: é \" {";
    fuzz(5000, |rng| {
        let text = match rng.bool() {
            true => ["", pick(rng, "-2.5e3 [1,2] [[1,null],[3,4]] [[],[]] true")],
            false => [&path[..], pick(rng, "[0] [1:5:2] [...,None] [::-1][-1] [None,:,None][0,2:]")],
        };
        let text = format!("{}{}", text[0], mutated(rng, text[1], words));
        read_value(&text, Pages::Last).inspect(|_| assert!(is_value(&text), "{text}")).is_ok()
    });
}

/// The rewrite that lifts literals serves `f64`, and the source as it stands serves `f32`, so the two must agree.
#[test]
fn damaged_wgsl_means_the_same_in_both_precisions_or_is_refused() {
    let file = read_json(&repository("tests/kernels/language.json"));
    let whole = |case: &serde_json::Value| match case["source"].as_str().unwrap() {
        body if body.starts_with("return") => {
            format!("fn f(x: f32, y: f32, z: f32) -> f32 {{ {} {body} }}", file["prelude"].as_str().unwrap())
        }
        source => source.to_string(),
    };
    let sources: Vec<String> = file["cases"].as_array().unwrap().iter().map(whole).collect();
    let words = "( ) { } [ ] < > >> ; , . = : - * && /* */ // /// \n é 0 2 1.5 1e 2f 3u 0x1p1 1.5* +0.25 -(2/3) const let \
        var for fn f32 vec2 array erf( hypot( sqrt(2)* f32(1)/3* A x alias override @derivative(f) case";
    let inputs = scalars(&[("x", 0.375), ("y", 1.25), ("z", -0.8125)]);
    fuzz(2000, |rng| {
        // The last few sources are whole modules, and get half of the cases.
        let first = if rng.bool() { sources.len() - 8 } else { 0 };
        let source = &sources[rng.usize(first..sources.len())];
        let text = mutated(rng, source, words);
        let defines = (rng.u8(..10) == 0).then(|| ("A".to_string(), mutated(rng, "2", words))).into_iter().collect();
        let Ok(kernel) = Kernel::wgsl_with("f", &text, &WgslOptions { defines, function: None }) else { return false };
        let run = |precision| kernel.eval(&inputs, &Options { max_steps: 1000, ..reference().precision(precision) });
        let Ok(single) = run(Precision::F32) else { return false };
        let double = match run(Precision::F64) {
            Err(error) if error.to_string().contains("write its numbers with a decimal point") => return false,
            double => double.unwrap_or_else(|error| panic!("{error}\n{text}")),
        };
        let [a, b] = [single, double].map(|results| numbers(&results, "value")[0]);
        let close = approx::relative_eq!(a, b, epsilon = 1e-3, max_relative = 1e-3);
        assert!(close || !a.is_finite(), "{a} in f32, {b} in f64\n{text}");
        true
    });
}

/// A constant float expression of WGSL, and its value.
fn constant(rng: &mut Rng, depth: u32) -> (String, f64) {
    if depth == 0 {
        let forms = [("0.1", 0.1), ("3.", 3.0), ("7e-1f", 0.7), ("0x1.8p-1", 0.75), ("f32(7)", 7.0), ("Real(3)", 3.0)];
        let named =
            [("THIRD", 1.0 / 3.0), ("WHOLE", 11.0), ("PAIR.y", 0.3), ("LIST[1]", 1.1), ("sqrt(2)", 2_f64.sqrt())];
        return rng.choice([&forms[..], &named].concat()).map(|(text, value)| (text.into(), value)).unwrap();
    }
    let [(a, x), (b, y)] = [depth - 1, rng.u32(..depth)].map(|depth| constant(rng, depth));
    let (pattern, value) = match rng.u8(..12) {
        0 => ("(@ + #)", x + y),
        1 => ("@*#", x * y),
        2 => ("(@/(#))", x / y),
        3 => ("(@/3+1)", x / 3.0 + 1.0),
        4 => ("(7/(@))", 7.0 / x),
        5 => ("atan(@)", x.atan()),
        6 => ("max(@, #)", x.max(y)),
        7 => ("(vec2f(1, 2)/3*@).y", 2.0 / 3.0 * x),
        8 => ("dot(vec2(@, 1), vec2<f32>(3, #))", 3.0 * x + y),
        9 => ("array(@, #)[1]", y),
        10 => ("select(@, #, 2.0 < 1.5)", x),
        _ => ("(mat2x2f(@, 1, 2, #) * vec2(0.1, 1))[1]", 0.1 + y),
    };
    (pattern.replace('@', &a).replace('#', &b), value)
}

#[test]
fn constants_keep_all_their_digits_wherever_they_stand() {
    let globals = "alias Real = f32; const THIRD = 1.0 / 3; const WHOLE: f32 = 11; const PAIR = vec2(1, 0.3);
        const LIST = array<f32, 2>(2, 1.1);";
    fuzz(500, |rng| {
        let (text, expected) = constant(rng, 3);
        let places = [
            ("", "let k = @;"),
            ("", "var k: f32; k += @;"),
            ("", "const k = @;"),
            ("", "const j: Real = @; let k = j;"),
            ("const k = j; const j = @;", ""),
            ("var<private> k: f32 = @;", ""),
            ("override k = @;", ""),
            ("struct S { k: f32 } const s = S(@);", "let k = s.k;"),
        ];
        let (global, local) = rng.choice(places).unwrap();
        let source = format!("{global} fn f(x: f32) -> f32 {{ {local} return k * x; }} {globals}").replace('@', &text);
        let kernel = Kernel::wgsl(&source).unwrap();
        let found = numbers(&kernel.eval(&scalars(&[("x", 1.0)]), &reference()).unwrap(), "value")[0];
        assert!(approx::relative_eq!(found, expected, max_relative = 1e-14), "{found}, not {expected}: {source}");
        true
    });
}
