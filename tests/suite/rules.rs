//! The documented rules and statuses, at the points where a derivative is a matter of convention or of care.

use manygrad::ndarray::Array2;
use manygrad::{Device, Kernel, Options, Precision, Status};

use crate::common::*;

fn of_x_y(expression: &str) -> Kernel {
    Kernel::wgsl(&format!("fn f(x: f32, y: f32) -> f32 {{ return {expression}; }}")).unwrap()
}

#[test]
fn slopes_and_statuses_are_the_same_in_both_modes() {
    use Status::{NotFinite, Ok, Singular};
    const INF: f64 = f64::INFINITY;
    let mut faults = String::new();
    for (expression, [x, y], slopes, status) in [
        ("select(sqrt(x), x * y, x <= 0.0)", [0.0, 3.0], [3.0, 0.0], Ok),
        ("select(log(x), y, x < 0.0)", [-1.0, 3.0], [0.0, 1.0], Ok),
        ("floor(x) * sign(y) + f32(i32(x)) + f32(y > x)", [1.5, 0.0], [0.0, 0.0], Ok),
        ("min(x, y) + 4.0 * max(x, 2.0)", [2.0, 2.0], [2.5, 0.5], Ok),
        ("abs(x) + length(y)", [0.0, 0.0], [0.0, 0.0], Ok),
        ("clamp(x, y, 5.0)", [2.0, 2.0], [0.0, 1.0], Ok),
        ("clamp(x, 0.0, y)", [2.0, 2.0], [0.0, 1.0], Ok),
        ("pow(x, 3.0) + pow(y, 0.0)", [-2.0, 0.0], [12.0, 0.0], Ok),
        ("pow(x, y)", [0.0, 2.0], [0.0, 0.0], Ok),
        ("pow(0.0, y) + x", [1.0, 0.5], [1.0, 0.0], Ok),
        ("sqrt(select(x, 0.0, x < 0.0)) + y", [-1.0, 1.0], [0.0, 1.0], Ok),
        ("sqrt(max(x, 0.0)) + y", [-1.0, 1.0], [0.0, 1.0], Ok),
        ("acos(clamp(x, -1.0, 1.0)) + y", [1.5, 1.0], [0.0, 1.0], Ok),
        ("min(sqrt(x), y)", [0.0, -1.0], [0.0, 1.0], Ok),
        ("1.0 / (1.0 + exp(-x)) + y", [-1000.0, 1.0], [0.0, 1.0], Ok),
        ("y * stop_gradient(sqrt(x) + y)", [0.0, 3.0], [0.0, 3.0], Ok),
        ("length(vec2(x, y)) * length(vec2(x, y))", [0.0, 0.0], [0.0, 0.0], Singular),
        ("cos(sqrt(x)) + y", [0.0, 1.0], [0.0, 1.0], Singular),
        ("sqrt(x) + y", [0.0, 1.0], [INF, 1.0], Singular),
        ("cos(pow(x, 0.25)) + y", [0.0, 1.0], [0.0, 1.0], Singular),
        ("hypot(x, y)", [0.0, 0.0], [0.0, 0.0], Singular),
        ("cos(acos(x)) + y", [1.0, 1.0], [0.0, 1.0], Singular),
        ("cosh(acosh(x)) + y", [1.0, 1.0], [0.0, 1.0], Singular),
        ("exp(log(x)) + y", [0.0, 1.0], [0.0, 1.0], Singular),
        ("atan(y / x)", [0.0, 1.0], [0.0, 0.0], Singular),
        ("log(x) + y", [0.0, 1.0], [INF, 1.0], NotFinite),
        ("y / x", [0.0, 1.0], [-INF, INF], NotFinite),
        ("y / x", [1e-25, 1e-25], [-1e25, 1e25], Ok),
        ("log(1.0 / (1.0 + exp(-x))) + y", [-60.0, 1.0], [1.0, 1.0], Ok),
        ("log(inverseSqrt(exp(x))) + y", [80.0, 1.0], [-0.5, 1.0], Ok),
        ("atan2(y, x)", [3e25, 4e25], [-1.6e-26, 1.2e-26], Ok),
        ("length(vec2(x, y))", [3e-25, 4e-25], [0.6, 0.8], Ok),
        ("length(vec2(x, y))", [3e25, 4e25], [0.6, 0.8], Ok),
        ("normalize(vec2(x, y)).x", [3e25, 4e25], [1.28e-26, -0.96e-26], Ok),
        ("tanh(x) + asinh(y)", [30.0, 1e30], [3.502604305e-26, 1e-30], Ok),
        ("expm1(x) + erfc(y)", [-60.0, 8.0], [8.756510763e-27, -1.809706797e-28], Ok),
    ] {
        for (mode, device) in MODES.into_iter().flat_map(|mode| [(mode, Device::Cpu), (mode, Device::Reference)]) {
            let options = Options { mode, ..Options::on(device) };
            let results = of_x_y(expression).grad(&scalars(&[("x", x), ("y", y)]), &options).unwrap();
            let found = ["grad.x", "grad.y"].map(|name| numbers(&results, name)[0]);
            let close = |at: usize| approx::relative_eq!(found[at], slopes[at], max_relative = 2e-6, epsilon = 0.0);
            if !(close(0) && close(1) && results.status[[]] == status) {
                faults += &format!("{expression} at {x:e}, {y:e}, {mode:?}: {found:?}, {}\n", results.status);
            }
        }
    }
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn values_at_the_edges_are_right() {
    let value = |kernel: Kernel, x, y| {
        numbers(&kernel.eval(&scalars(&[("x", x), ("y", y)]), &Options::default()).unwrap(), "value")[0]
    };
    assert_close(&[value(of_x_y("length(vec2(x, y))"), 3e-25, 4e-25)], &[5e-25], 1e-6);
    assert_eq!(value(Kernel::formula("(x > 0)/(y > 0)").unwrap(), 1.0, 0.0), f64::INFINITY);
}

#[test]
fn a_loop_ends_only_if_its_source_does() {
    let run = |body: &str, n: f64| {
        let kernel = Kernel::wgsl(&format!("fn f(x: f32, n: u32) -> f32 {{ var v = x; {body} return v; }}")).unwrap();
        let results = kernel.grad(&scalars(&[("x", 1.0), ("n", n)]), &Options { max_steps: 1000, ..exact() }).unwrap();
        (results.status[[]] != Status::StepLimit).then(|| numbers(&results, "grad.x")[0])
    };
    assert_eq!(run("for (var h = 0u; h < n; h += 0x9e3779b9u) { v += x; }", 4e9), Some(9.0));
    assert_eq!(run("for (var i = n - 1u; i < n; i += 0xffffffffu) { v += x; }", 5.0), Some(6.0));
    assert_eq!(run("while v > 0.0 { v *= 1.0; }", 0.0), None);
    assert_eq!(run("var unused = x; while unused > 0.0 { unused += 1.0; }", 0.0), None);
    assert_eq!(run("var unused = x; while unused > 0.0 { unused -= 1.0; }", 0.0), Some(1.0));
}

#[test]
fn a_copy_of_an_array_keeps_its_values_when_the_original_changes() {
    let source = "alias Row = array<f32, 300>;
        fn at(row: Row, k: u32) -> f32 { return row[k]; }
        fn f(x: f32, k: u32) -> array<f32, 6> {
            var m: array<Row, 2>;
            m[1][k] = x;
            let first = m[k % 2u];
            let second = first;
            let early = at(m[1], k);
            m[1][k] = 2.0 * x;
            var changed = m[1];
            changed[k] += 1.0;
            let before_loop = m[1];
            var sum = 0.0;
            for (var i = 0u; i < k; i++) { sum += before_loop[k] + at(m[1], k); m[1][k] += 10.0; }
            return array(early, second[k], changed[k], before_loop[k], sum, at(m[1], k));
        }";
    for device in [Device::Cpu, Device::Gpu] {
        let results = Kernel::wgsl(source).unwrap().eval(&scalars(&[("x", 1.0), ("k", 3.0)]), &Options::on(device));
        assert_eq!(numbers(&results.unwrap(), "value"), [1.0, 1.0, 3.0, 2.0, 42.0, 32.0]);
    }
}

#[test]
fn a_zero_slope_does_not_hide_curvature() {
    for mode in MODES {
        let options = Options { mode, ..exact() };
        let at_zero = |expression| of_x_y(expression).hessian(&scalars(&[("x", 0.0), ("y", 0.0)]), &options).unwrap();
        let results = at_zero("exp(x * y) + pow(x, 2.0) + pow(y, 6.0)");
        assert_eq!(["x.x", "x.y", "y.y"].map(|it| numbers(&results, &format!("hessian.{it}"))[0]), [2.0, 1.0, 0.0]);
        assert_eq!(at_zero("pow(x, 1.5) + y").status[[]], Status::Singular);
        assert_eq!(at_zero("select(exp(sqrt(x)), x * y, x <= 0.0)").status[[]], Status::Ok);
    }
}

#[test]
fn a_power_is_singular_from_the_order_at_which_it_is_infinite() {
    let series = |formula, x, order, precision| {
        let options = Options::on(Device::Cpu).precision(precision);
        Kernel::formula(formula)
            .unwrap()
            .taylor(&scalars(&[("x", x)]), &scalars(&[("x", 1.0)]), order, &options)
            .unwrap()
    };
    let statuses = [2, 3].map(|order| series("(x*x)^2.5", 0.0, order, Precision::F64).status[[]]);
    assert_eq!(statuses, [Status::Ok, Status::Singular]);
    let whole = series("x^7", 0.0, 8, Precision::F64);
    assert_eq!((&numbers(&whole, "derivatives")[6..], whole.status[[]]), (&[0.0, 5040.0, 0.0][..], Status::Ok));
    let tail = numbers(&series("log(1/(1 + exp(-x)))", -60.0, 3, Precision::F32), "derivatives");
    assert_close(&tail[1..], &[1.0, 0.0, 0.0], 1e-5);
}

#[test]
fn an_infinite_slope_in_a_rule_is_singular() {
    let source = "fn root(x: f32) -> f32 { return sqrt(x); }
        /// @derivative(root)
        fn slope(x: f32) -> f32 { return 0.5 / root(x); }
        fn f(x: f32) -> f32 { return cos(root(x)); }";
    let results = Kernel::wgsl(source).unwrap().grad(&[("x", [0.0, 1.0].into())], &exact()).unwrap();
    assert_eq!(results.status.as_slice().unwrap(), [Status::Singular, Status::Ok]);
}

#[test]
fn a_fault_marks_one_evaluation_and_names_its_line() {
    let source = "fn f(x: f32, at: i32, until: f32) -> f32 {
        var a = array(1.0, 2.0, 3.0);
        a[at] *= x;
        var v = x;
        while v < until { v *= 2.0; }
        return a[1] * v;
    }";
    let inputs = [("x", [3.0, 3.0, 3.0, 0.0, 3.0].into()), ("at", [1, 3, -1, 1, 0].into()), ("until", 10.0.into())];
    for (mode, device) in MODES.into_iter().flat_map(|mode| [(mode, Device::Cpu), (mode, Device::Gpu)]) {
        let options = Options { mode, max_steps: 1000, ..Options::on(device) };
        let results = Kernel::wgsl(source).unwrap().grad(&inputs, &options).unwrap();
        let names: Vec<_> = results.status.iter().map(|status| status.name()).collect();
        assert_eq!(names, ["ok", "index_out_of_range", "index_out_of_range", "step_limit", "ok"]);
        assert_eq!(format!("{:?}", numbers(&results, "grad.x")), "[48.0, NaN, NaN, NaN, 8.0]");
        assert!(results.messages[0].contains("wgsl:3:") && results.messages[1].contains("wgsl:5:"));
    }
}

#[test]
fn the_step_limit_counts_every_trip_once() {
    let source = "fn f(x: f32, n: i32) -> f32 {
        var v = x;
        for (var i = 0; i < n; i++) { var j = 0.0; while j < f32(i) { v = sin(v); j += 1.0; } }
        for (var i = 0; i < 3; i++) { v = cos(v); }
        return v;
    }";
    for mode in MODES {
        let status = |max_steps| {
            let options = Options { mode, max_steps, ..exact() };
            Kernel::wgsl(source).unwrap().grad(&scalars(&[("x", 1.0), ("n", 10.0)]), &options).unwrap().status[[]]
        };
        assert_eq!([status(57), status(58)], [Status::StepLimit, Status::Ok]);
    }
}

#[test]
fn the_step_limit_counts_a_custom_function_and_no_copies() {
    let source = "fn halved(x: f32, n: i32) -> f32 { var v = x; for (var i = 0; i < n; i++) { v *= 0.5; } return v; }
        /// @derivative(halved)
        fn slope(x: f32, n: i32) -> f32 { return halved(1.0, n); }
        fn f(x: f32, n: i32) -> f32 {
            var v = x;
            for (var i = 0; i < n; i++) { var a: array<f32, 100>; a[i] = v; let b = a; v = halved(b[i] * v, n - 1); }
            return v;
        }";
    for mode in MODES {
        let run = |max_steps| {
            let options = Options { mode, max_steps, ..exact() };
            Kernel::wgsl(source).unwrap().hessian(&scalars(&[("x", 4.0), ("n", 3.0)]), &options).unwrap()
        };
        assert_eq!([run(8).status[[]], run(9).status[[]]], [Status::StepLimit, Status::Ok]);
        assert_eq!([numbers(&run(9), "grad.x"), numbers(&run(9), "hessian.x.x")], [[8.0], [14.0]]);
    }
}

#[test]
fn an_endless_loop_around_an_endless_custom_function_ends() {
    let source = "fn g(x: f32) -> f32 { var v = x; while v < 1.0 { v *= 2.0; } return v; }
        /// @derivative(g)
        fn slope(x: f32) -> f32 { return 1.0; }
        fn f(x: f32) -> f32 { var v = x; while v < 1.0 { v = g(v); } return v; }";
    for mode in MODES {
        let options = Options { mode, max_steps: 1_000_000, ..exact() };
        let results = Kernel::wgsl(source).unwrap().grad(&[("x", [0.0, 0.5].into())], &options).unwrap();
        assert_eq!(results.status.as_slice().unwrap(), [Status::StepLimit, Status::Ok]);
    }
}

#[test]
fn any_element_of_empty_data_is_out_of_range() {
    let kernel =
        Kernel::wgsl("var<storage> a: array<vec3f>; fn f(x: f32, i: u32) -> f32 { return x * a[i].z; }").unwrap();
    let inputs = [("a", Array2::<f32>::zeros((0, 3)).into()), ("x", 1.0.into()), ("i", 0.into())];
    for device in [Device::Reference, Device::Cpu, Device::Gpu] {
        assert_eq!(kernel.grad(&inputs, &Options::on(device)).unwrap().status[[]], Status::IndexOutOfRange);
    }
}

/// `root` solves `r³ + r = x` by bisection, which has no slope of its own.
const IMPLICIT: &str = "
    fn root(x: f32) -> f32 {
        var low = -4.0; var high = 4.0;
        for (var i = 0; i < 60; i++) {
            let middle = (low + high) / 2.0;
            if middle * middle * middle + middle < x { low = middle; } else { high = middle; }
        }
        return low;
    }
    /// @derivative(root)
    fn root_slope(x: f32) -> f32 { let r = root(x); return 1.0 / (3.0 * r * r + 1.0); }
    fn f(x: f32) -> f32 { return 1.0 * root(x); }";

#[test]
fn a_custom_rule_serves_every_mode_and_order() {
    let (kernel, x) = (Kernel::wgsl(IMPLICIT).unwrap(), scalars(&[("x", 2.0)]));
    let series = kernel.taylor(&x, &scalars(&[("x", 1.0)]), 3, &exact()).unwrap();
    assert_close(&numbers(&series, "derivatives"), &[1.0, 0.25, -3.0 / 32.0, 21.0 / 256.0], 1e-12);
    let wrapped = kernel.wrap_literals(|t, literal| t.constant(literal.value)).unwrap();
    for (mode, kernel) in MODES.into_iter().flat_map(|mode| [(mode, &kernel), (mode, &wrapped)]) {
        for (precision, device) in [(Precision::F64, Device::Cpu), (Precision::F32, Device::Gpu)] {
            let results = kernel.hessian(&x, &Options { mode, ..Options::on(device).precision(precision) }).unwrap();
            let found = [numbers(&results, "grad.x"), numbers(&results, "hessian.x.x")].concat();
            assert_close(&found, &[0.25, -3.0 / 32.0], 1e-5);
        }
    }
}

#[test]
fn a_rule_of_a_vector_function_gives_a_row_for_each_result() {
    let source = "
        fn g(v: vec2f, n: i32, s: f32) -> vec2f { return vec2f(0.0); }
        /// @derivative(g)
        fn g_rule(v: vec2f, n: i32, s: f32) -> array<vec3f, 2> { return array(vec3f(1, 2, 3), vec3f(4, 5, f32(n))); }
        fn f(x: vec3f) -> vec2f { var sum = vec2f(); for (var i = 0; i < 100; i++) { sum += g(x.xy, i, x.z); } return sum; }";
    for mode in MODES {
        let results = Kernel::wgsl(source).unwrap().grad(&[("x", [0.0; 3].into())], &Options { mode, ..exact() });
        assert_eq!(numbers(&results.unwrap(), "grad.x"), [100.0, 200.0, 300.0, 400.0, 500.0, 4950.0]);
    }
}

#[test]
fn a_rule_that_cannot_be_right_is_refused() {
    let with = |rule: &str| {
        let kernel = Kernel::wgsl(&format!(
            "override k = 2.0; var<private> state: f32;
            fn g(x: f32) -> f32 {{ return x; }}
            {rule}
            fn f(x: f32) -> f32 {{ state = x; return k * g(x); }}"
        ))?;
        kernel.hessian(&scalars(&[("x", 1.0)]), &exact().wrt(["x", "k"]))
    };
    for (rule, cause) in [
        ("/// @derivative(h)\nfn d(x: f32) -> f32 { return x; }", "names no function"),
        ("/// @derivative(g)\nfn d(x: f32, y: f32) -> f32 { return x; }", "same parameters"),
        ("/// @derivative(g)\nfn d(x: f32) -> vec2f { return vec2(x); }", "must return 1 floats"),
        ("/// @derivative(g)\nconst A = 1;", "just before a function"),
        ("/// @derivative(g)\nfn d(x: f32) -> f32 { return state; }", "variables that change"),
        ("/// @derivative(g)\nfn d(x: f32) -> f32 { return k; }", "no slope by `k`"),
    ] {
        assert_refused(with(rule), &[cause]);
    }
}
