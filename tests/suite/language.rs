//! WGSL's built-ins and constructs against mpmath's answers, and what is refused.

use manygrad::{Device, Kernel, Options, Precision, Results, WgslOptions};

use crate::common::*;

fn joined(results: &Results, kind: &str) -> Vec<f64> {
    results.arrays.iter().filter(|it| it.0.starts_with(kind)).flat_map(|it| it.1.to_f64()).collect()
}

#[test]
fn built_ins_and_constructs_match_mpmath() {
    let file = read_json(&repository("tests/kernels/language.json"));
    let list = |value: &serde_json::Value| json_array(value).into_iter().collect::<Vec<_>>();
    let named = |key: &str| scalars(&["x", "y", "z"].into_iter().zip(list(&file[key])).collect::<Vec<_>>());
    let (point, direction) = (named("point"), named("direction"));
    let try_case = |case: &serde_json::Value, source: &str| -> Result<(), Box<dyn std::error::Error>> {
        let prelude = file["prelude"].as_str().unwrap();
        let body = format!("fn f(x: f32, y: f32, z: f32) -> f32 {{ {prelude} {source} }}");
        let kernel = Kernel::wgsl(if source.starts_with("return") { &body } else { source })?;
        let order = list(&case["derivatives"]).len() - 1;
        for (device, precision, tolerance) in
            [(Device::Reference, Precision::F64, 1e-13), (Device::Cpu, Precision::F32, 1e-5)]
        {
            let options = Options::on(device).precision(precision);
            let mut runs = vec![("derivatives", kernel.taylor(&point, &direction, order, &options)?)];
            for mode in MODES {
                let results = kernel.hessian(&point, &Options { mode, ..options.clone() })?;
                runs.extend([("grad", results.clone()), ("hessian", results)]);
            }
            for (kind, results) in runs {
                let (found, expected) = (joined(&results, kind), list(&case[kind]));
                let size = expected.iter().fold(1e-3, |most: f64, it| most.max(it.abs()));
                if found.len() != expected.len()
                    || !found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= tolerance * size)
                {
                    return Err(format!("{kind} in {precision:?} is {found:?}, should be {expected:?}").into());
                }
            }
        }
        Ok(())
    };
    let cases = file["cases"].as_array().unwrap();
    let fault = |case: &serde_json::Value| {
        let source = case["source"].as_str().unwrap();
        try_case(case, source).err().map(|fault| format!("{source}\n    {fault}\n"))
    };
    assert!(cases.len() > 80);
    let faults: String = cases.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn what_a_pure_function_cannot_do_is_refused_at_its_line() {
    for (global, statement, cause) in [
        ("var t: texture_2d<f32>;", "let c = textureLoad(t, vec2(0), 0);", "textures"),
        ("var<storage, read_write> a: atomic<u32>;", "atomicAdd(&a, 1u);", "atomic"),
        ("var<storage, read_write> out: f32;", "out = x;", "cannot write"),
        ("var<workgroup> tile: f32;", "let c = tile;", "var<storage>"),
        ("", "workgroupBarrier();", "barrier"),
        ("", "if x > 1.0 { discard; }", "discard"),
        ("", "let c = dpdx(x);", "neighbours"),
        ("", "let c = fwidthCoarse(x);", "neighbours"),
        ("", "let c = subgroupAdd(x);", "other threads"),
        ("enable f16;", "let c = f16(x);", "16-bit"),
        ("", "let c = x + nothing;", "nothing"),
        ("", "let c = x + 1u;", ""),
        ("", "let c = erf(x, x);", ""),
        ("", "const c = erf(1.0);", "use `let`"),
        ("", "let c = (x;", "expected"),
    ] {
        let source = format!("{global}\nfn f(x: f32) -> f32 {{\n    {statement}\n    return x;\n}}");
        assert_refused(Kernel::wgsl(&source), &["wgsl:3:", statement, cause]);
    }
    for (source, cause) in [
        ("fn f(x: f32) -> i32 { return 1; }", "must return floats"),
        ("fn f(x: f32) {}", "must return floats"),
        ("fn f(x: ptr<function, f32>) -> f32 { return *x; }", "pointer"),
        ("fn f(x: f32) -> f32 { return f(x); }", "recursive"),
        ("fn f(x: f32) -> f32 { if x > 0.0 { return x; } }", "without returning"),
        ("fn f(x: f32) -> f32 { loop { if x > 0.0 { break; } return x; } }", "without returning"),
        ("fn f(x: f32) -> f32 { switch i32(x) { case 0: { break; } default: { return x; } } }", "without returning"),
        ("fn f(x: f32) -> f32 { return; }", "wgsl:1:"),
        ("fn f(x: f32) -> f32 { return x; } fn g(x: f32) -> f32 { return x; }", "any of f, g"),
        ("override x: f32; fn f(x: f32) -> f32 { return x; }", "two inputs"),
        ("const A = 1.0;", "no plain function"),
        ("", "no plain function"),
    ] {
        assert_refused(Kernel::wgsl(source), &[cause]);
    }
}

#[test]
fn what_naga_alone_would_refuse_still_runs() {
    for (body, slope) in [
        ("var v = x; loop { v *= 2.0; if v > 10.0 { return v; } }", 8.0),
        (
            "if x > 0.0 { for (;;) { switch i32(x) { case 2: { return x * x; } default: { break; } } } } else { return x; }",
            4.0,
        ),
        ("{ return 3.0 * x; } let unreached = x + 1.0;", 3.0),
        ("var least = 1e300; return min(least, x * 1e100) * 1e-100;", 1.0),
        ("const K = -2.0; return x * (pow(K, 3.0) + pow(0.0, 0.0));", -7.0),
    ] {
        let kernel = Kernel::wgsl(&format!("fn f(x: f32) -> f32 {{ {body} }}")).unwrap();
        for mode in MODES {
            let results = kernel.grad(&scalars(&[("x", 2.0)]), &Options { mode, ..exact() }).unwrap();
            assert_close(&numbers(&results, "grad.x"), &[slope], 1e-15);
        }
    }
}

#[test]
fn the_function_is_chosen_by_name_then_by_file() {
    let source = "\u{feff}fn a(x: f32) -> f32 {\r\n return x;\r\n}\r\nfn b(x: f32) -> f32 { return a(x); }";
    let name = |file: &str, function: Option<&str>| {
        let options = WgslOptions { function: function.map(Into::into), ..WgslOptions::default() };
        Kernel::wgsl_with(file, source, &options).map(|kernel| kernel.name().to_string())
    };
    assert_eq!(name("other.wgsl", None).unwrap(), "b");
    assert_eq!(name("folder/a.wgsl", None).unwrap(), "a");
    assert_eq!(name("a.wgsl", Some("b")).unwrap(), "b");
    assert_refused(name("a.wgsl", Some("c")), &["no function `c`", "a, b"]);
}

#[test]
fn a_define_keeps_the_type_of_its_const() {
    let source = "const N = 2u; const H = 0.5; const DT = H; override k = 1.0;
        fn f(x: f32) -> f32 { var a: array<f32, N>; a[N - 1u] = x; return a[1] + f32(N) + k * (1 / H + 10 / DT); }";
    let value = |name: &str, value: &str| {
        let options = WgslOptions { defines: vec![(name.into(), value.into())], ..WgslOptions::default() };
        let results = Kernel::wgsl_with("f", source, &options)?.eval(&scalars(&[("x", 100.0)]), &exact())?;
        Ok(numbers(&results, "value")[0])
    };
    assert_eq!(value("N", "5").unwrap(), 27.0);
    assert_eq!(value("H", "4").unwrap(), 104.75);
    assert_eq!(value("DT", "4").unwrap(), 106.5);
    assert_refused(value("k", "4"), &["override"]);
    assert_refused(value("M", "4"), &["N, H, DT"]);
    assert_refused(value("N", "1; const M = 2"), &["one WGSL expression"]);
}

#[test]
fn formulas_read_as_in_numpy() {
    use std::f64::consts::{E, PI};
    let (x, y) = (0.75_f64, -2.5_f64);
    for (formula, expected) in [
        ("-x^2 + y", -x * x + y),
        ("2**3^2*x/y/2", 256.0 * x / y),
        ("x^-y*2 - -y", 2.0 * x.powf(-y) + y),
        ("y^3 + 1e-1*x + .5 + 2.E+1", y * y * y + 0.1 * x + 20.5),
        ("np.exp(x) * power(y, 2) + arctan2(x, y) + pi + math.e", x.exp() * y * y + x.atan2(y) + PI + E),
        ("where(x > 0 and not y >= 0, x, sqrt(y))", x),
        ("(x < 1) + (y < 1) - (x == y) * 7 + (x != y) / ((x > y) + (x > 0))", 2.5),
        ("y % x + fmod(y, x)", 0.25),
        ("clip(y, -1, x) * maximum(x, y) + sign(y) + abs(y) + round(y)", -x - 0.5),
        ("ln(x) + log10(y*y) + arcsinh(x) + deg2rad(y)", x.ln() + (y * y).log10() + x.asinh() + y.to_radians()),
    ] {
        let results = Kernel::formula(formula).unwrap().eval(&scalars(&[("x", x), ("y", y)]), &exact()).unwrap();
        let found = numbers(&results, "value")[0];
        assert!(approx::relative_eq!(found, expected, max_relative = 1e-14), "{formula} is {found}, not {expected}");
    }
    for (formula, parts) in [
        ("2x", ["1:2", "operator is missing"]),
        ("a * (b + c", ["1:11", "`)`"]),
        ("1 + expp(x)", ["1:5", "no function `expp`"]),
        ("log(x, 10)", ["1:1", "takes 1 argument"]),
        ("0 < x < 1", ["1:7", "do not chain"]),
        ("x +", ["1:4", "ends"]),
        ("x²", ["1:2", "not expected"]),
        ("1.2.3", ["1:1", "not a number"]),
    ] {
        assert_refused(Kernel::formula(formula), &parts);
    }
}
