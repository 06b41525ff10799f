//! Large kernels work, and those past a stated limit are refused by name.

use manygrad::{Device, Kernel, Options, Ty};

use crate::common::*;

fn repeated(count: usize, between: &str, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect::<Vec<_>>().join(between)
}

fn of_x(globals: &str, body: &str) -> manygrad::Result<Kernel> {
    Kernel::wgsl(&format!("{globals}\nfn f(x: f32) -> f32 {{ {body} }}"))
}

#[track_caller]
fn assert_slopes(kernel: &Kernel, device: Device, x: &[f64], expected: &[f64]) {
    for mode in MODES {
        let results = kernel.grad(&[("x", x.into())], &Options { mode, ..Options::on(device.clone()) }).unwrap();
        assert_eq!(numbers(&results, "grad.x"), expected);
    }
}

#[test]
fn a_sum_of_five_thousand_terms() {
    let sum = repeated(5000, " + ", |i| format!("{i}.0 * x"));
    for kernel in [Kernel::formula(&sum), of_x("", &format!("return {sum};"))] {
        assert_slopes(&kernel.unwrap(), Device::Cpu, &[1.0], &[12_497_500.0]);
    }
    let names: Vec<String> = (0..5000).map(|i| format!("x{i}")).collect();
    let inputs: Vec<_> = names.iter().zip(0..).map(|(name, i)| (&name[..], f64::from(i))).collect();
    let squares = Kernel::formula(&repeated(5000, " + ", |i| format!("x{i}^2"))).unwrap();
    assert_eq!(numbers(&squares.grad(&scalars(&inputs), &exact()).unwrap(), "grad.x4321"), [8642.0]);
}

#[test]
fn a_long_chain_of_else_ifs_does_not_count_as_nesting() {
    let chain = repeated(150, " else ", |i| format!("if x > -1.0 && x < {i}.0 {{ return {i}.0 * x; }}"));
    let kernel = of_x("", &format!("{chain} else if x > 500.0 {{}} else {{ return -x; }} return x * x;")).unwrap();
    for device in [Device::Cpu, Device::Gpu] {
        assert_slopes(&kernel, device, &[0.5, 140.5, 200.0, 600.0], &[1.0, 141.0, -1.0, 1200.0]);
    }
}

#[test]
fn branches_nest_as_deep_as_stated() {
    let nest = |depth| {
        let ifs = repeated(depth, "", |i| format!("if x > {i}.0 {{ v += x * x; "));
        of_x("", &format!("var v = 0.0; {ifs} {} return v;", "}".repeat(depth)))
    };
    assert_slopes(&nest(100).unwrap(), Device::Cpu, &[2.0, 90.0, 200.0], &[8.0, 16_200.0, 40_000.0]);
    assert_slopes(&nest(64).unwrap(), Device::Gpu, &[2.0, 62.0, 200.0], &[8.0, 7688.0, 25_600.0]);
    assert_refused(nest(90).unwrap().eval(&scalars(&[("x", 1.0)]), &Options::on(Device::Gpu)), &["over 64", "`cpu`"]);
    assert_refused(nest(101), &["wgsl:2:", "nest over 100 deep"]);
}

#[test]
fn a_loop_may_have_many_accumulators_and_still_no_tape() {
    let [declared, added, read] = ["var v# = 0.0;", "v# += x * (f32(i) + #.0);", "+ v#"]
        .map(|pattern| repeated(200, " ", |i| pattern.replace('#', &i.to_string())));
    let kernel = of_x("", &format!("{declared} for (var i = 0; i < 100; i++) {{ {added} }} return x {read};")).unwrap();
    assert_slopes(&kernel, Device::Cpu, &[1.0], &[2_980_001.0]);
    assert_eq!(kernel.tape(&Options::default()).unwrap().bytes_per_evaluation, Some(0));
}

#[test]
fn wgsl_past_a_limit_is_refused() {
    let doubling = |first: &str, next: &str| {
        let level = |i: usize| next.replace('#', &(i + 1).to_string()).replace('@', &i.to_string());
        format!("{first} {}", repeated(25, " ", level))
    };
    let calls = doubling("fn g0(x: f32) -> f32 { return x; }", "fn g#(x: f32) -> f32 { return g@(x) * g@(-x); }");
    let arrays = doubling("const A0 = 1.0;", "const A# = array(A@, A@);");
    let structs = doubling("struct S0 { a: f32 }", "struct S# { a: S@, b: S@ }");
    let rule = "alias A = array<f32, 40000>; fn g(a: A) -> f32 { return a[0]; }
        /// @derivative(g)
        fn d(a: A) -> A { return a; }";
    let table = format!("const T = array({});", "1.0,".repeat(2048));
    for (globals, body, cause) in [
        (&*" ".repeat(2 << 20), "return x;", "2097152 bytes"),
        ("", &*format!("return x{};", "+x".repeat(40_001)), "40000 operators"),
        ("", &*format!("return {}x{};", "(".repeat(257), ")".repeat(257)), "256 deep"),
        ("", "var a: array<f32, 16777217>; return x;", "16777216 scalars"),
        (&*calls, "return g25(x);", "1000000 operations"),
        (&*arrays, "return x;", "4000000 elements"),
        (&*structs, "var s: S25; return x;", "4096 members"),
        (rule, "var a: A; return g(a);", "65536 scalars"),
        (&*table, "return x;", "2047 elements"),
    ] {
        assert_refused(of_x(globals, body), &[cause]);
    }
}

#[test]
fn formulas_traces_and_derivatives_past_a_limit_are_refused() {
    let brackets = |depth| Kernel::formula(&format!("{}x{}", "1 + 2*-(".repeat(depth), ")".repeat(depth)));
    assert_slopes(&brackets(98).unwrap(), Device::Cpu, &[0.0], &[2_f64.powi(98)]);
    assert_refused(brackets(10_000), &["nests"]);
    assert_refused(Kernel::formula(&"x+".repeat(2 << 20)), &["2097152 bytes"]);
    assert_refused(Kernel::from_fn(|t| t.result(t.array(Ty::Float, (1 << 24) + 1).get(0))), &["16777216"]);
    let unrolled = Kernel::from_fn(|t| t.result((0..2_000_001).fold(t.input("x"), |x, _| x.sin())));
    assert_refused(unrolled, &["too large"]);

    let named = Kernel::formula(&repeated(257, "*", |i| format!("x{i}"))).unwrap();
    assert_refused(named.derivative(manygrad::Of::Hessian, &exact()), &["66049 named results"]);
    let wide = Kernel::wgsl("fn f(x: array<f32, 20000>) -> f32 { return x[0] * x[1]; }").unwrap();
    assert_refused(wide.hessian(&[("x", [0.0; 20_000].into())], &exact()), &["400000000 elements"]);
}
