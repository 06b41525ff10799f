//! Each kind of derivative, and how inputs and results are shaped.

use manygrad::ndarray::{Array2, Array3, array};
use manygrad::{Device, Kernel, Of, Options, Status};

use crate::common::*;

/// `(a x₀² x₁, x₀ + sin x₁, a)`, by way of a loop that reverse mode must tape.
fn vector_function() -> Kernel {
    let source = "override n = 2;
        fn f(x: vec2f, a: f32) -> vec3f {
            var product = a * x.y;
            for (var i = 0; i < n; i++) { product *= x.x; }
            return vec3f(product, x.x + sin(x.y), a);
        }";
    Kernel::wgsl(source).unwrap()
}

fn point() -> [(&'static str, manygrad::Array<'static>); 2] {
    [("x", [3.0, 2.0].into()), ("a", 0.5.into())]
}

#[test]
fn jacobians_and_hessians_are_shaped_result_then_input() {
    for (mode, device) in MODES.into_iter().flat_map(|mode| [(mode, Device::Cpu), (mode, Device::Gpu)]) {
        let results = vector_function().hessian(&point(), &Options { mode, ..Options::on(device) }).unwrap();
        assert_eq!(results["grad.x"].shape(), [3, 2]);
        assert_eq!(results["hessian.x.a"].shape(), [3, 2]);
        assert_close(&numbers(&results, "grad.x"), &[6.0, 4.5, 1.0, 2_f64.cos(), 0.0, 0.0], 1e-6);
        assert_eq!(numbers(&results, "grad.a"), [18.0, 0.0, 1.0]);
        let curvature = [2.0, 3.0, 3.0, 0.0, 0.0, 0.0, 0.0, -2_f64.sin(), 0.0, 0.0, 0.0, 0.0];
        assert_close(&numbers(&results, "hessian.x.x"), &curvature, 1e-6);
        assert_eq!(numbers(&results, "hessian.a.x"), [12.0, 9.0, 0.0, 0.0, 0.0, 0.0]);
    }
}

#[test]
fn products_with_vectors() {
    let (kernel, along) = (vector_function(), [("x", [1.0, 10.0].into())]);
    let jvp = kernel.jvp(&point(), &along, &exact()).unwrap();
    assert_close(&numbers(&jvp, "jvp"), &[51.0, 1.0 + 10.0 * 2_f64.cos(), 0.0], 1e-15);
    let vjp = kernel.vjp(&point(), &[("value", [1.0, 10.0, 100.0].into())], &exact()).unwrap();
    assert_close(&numbers(&vjp, "grad.x"), &[16.0, 4.5 + 10.0 * 2_f64.cos()], 1e-15);
    assert_eq!(numbers(&vjp, "grad.a"), [118.0]);
    for mode in MODES {
        let hvp = kernel.hvp(&point(), &along, &Options { mode, ..exact() }).unwrap();
        assert_close(&numbers(&hvp, "hvp.x"), &[32.0, 3.0, 0.0, -10.0 * 2_f64.sin(), 0.0, 0.0], 1e-15);
        assert_eq!(numbers(&hvp, "hvp.a"), [102.0, 0.0, 0.0]);
    }
    assert_refused(kernel.jvp(&point(), &[], &exact()), &["no direction"]);
    assert_refused(kernel.jvp(&point(), &scalars(&[("n", 1.0)]), &exact()), &["only floats"]);
    assert_refused(kernel.vjp(&point(), &[], &exact()), &["cotangent", "missing"]);
}

#[test]
fn a_pullback_takes_any_number_of_cotangents() {
    let inputs = [("x", array![[3.0, 2.0], [1.0, 0.0]].into()), ("a", 0.5.into())];
    let pullback = vector_function().pullback(&inputs, &exact()).unwrap();
    assert_eq!(numbers(&pullback.apply(&[("value", [1.0, 10.0, 100.0].into())]).unwrap(), "grad.a"), [118.0, 100.0]);
    let rows = pullback.apply(&[("value", array![[[2.0, 0.0, 0.0]], [[0.0, 1.0, 0.0]]].into())]).unwrap();
    assert_eq!(rows["grad.x"].shape(), [2, 2, 2]);
    assert_close(&numbers(&rows, "grad.x"), &[12.0, 9.0, 0.0, 1.0, 1.0, 2_f64.cos(), 1.0, 1.0], 1e-15);

    let roots = Kernel::formula("cos(sqrt(x))").unwrap().pullback(&[("x", [0.0, 1.0].into())], &exact()).unwrap();
    let status = roots.apply(&scalars(&[("value", 1.0)])).unwrap().status;
    assert_eq!(status.as_slice().unwrap(), [Status::Singular, Status::Ok]);
}

#[test]
fn the_derivative_of_a_kernel_is_a_kernel() {
    let source =
        "fn f(x: f32, n: i32) -> f32 { var v = 1.0; var k = 0.0; while k < f32(n) { v *= x; k += 1.0; } return v; }";
    let (x, n) = (1.001_f64, 500.0);
    for modes in 0..8 {
        let third = (0..3).fold(Kernel::wgsl(source).unwrap(), |kernel, order| {
            kernel.derivative(Of::Grad, &Options { mode: MODES[modes >> order & 1], ..exact() }).unwrap()
        });
        let results = third.eval(&scalars(&[("x", x), ("n", n)]), &exact()).unwrap();
        assert_close(&numbers(&results, "value"), &[n * (n - 1.0) * (n - 2.0) * x.powf(n - 3.0)], 1e-12);
    }
    let slopes = vector_function().derivative(Of::Grad, &exact()).unwrap();
    assert_eq!(numbers(&slopes.grad(&point(), &exact()).unwrap(), "grad.a.x")[..2], [12.0, 9.0]);
}

#[test]
fn order_ten_through_a_loop_with_a_branch() {
    let source = "fn f(x: f32) -> f32 {
        var v = x;
        for (var i = 0; i < 20; i++) {
            if v > 0.6 { v = sin(v) * x + 0.3; } else { v = exp(v * 0.5) / (1.0 + x * x) + sqrt(v) * 0.1; }
        }
        return v;
    }";
    // From mpmath, at 60 digits.
    let expected = [
        0.7078754936938526,
        0.8957616951149995,
        -0.28416654690163984,
        -0.6211045330504815,
        1.89726619154047,
        2.593053171669027,
        -15.600266181973597,
        -232.65285219568153,
        1665.3437292658589,
        16640.525343687445,
        -349197.07540453825,
    ];
    for device in [Device::Cpu, Device::Gpu].into_iter().filter(|it| *it == Device::Cpu || gpu_has_f64()) {
        let (x, along) = (scalars(&[("x", 0.4375)]), scalars(&[("x", 1.0)]));
        let results = Kernel::wgsl(source).unwrap().taylor(&x, &along, 10, &Options { device, ..exact() }).unwrap();
        let found = numbers(&results, "derivatives");
        assert_eq!(found.len(), expected.len());
        found.iter().zip(expected).for_each(|(&found, expected)| assert_close(&[found], &[expected], 1e-11));
    }
}

#[test]
fn orders_run_from_zero_to_the_limit() {
    let kernel = Kernel::formula("exp(2*x)").unwrap();
    let series = |order| kernel.taylor(&scalars(&[("x", 0.0)]), &scalars(&[("x", 1.0)]), order, &exact());
    assert_eq!(numbers(&series(0).unwrap(), "derivatives"), [1.0]);
    assert_close(&numbers(&series(64).unwrap(), "derivatives")[64..], &[2_f64.powi(64)], 1e-12);
    assert_refused(series(65), &["at most 64"]);
}

#[test]
fn literals_are_differentiated_by_their_places() {
    let source = "const K = 0.5;\nfn f(x: f32) -> f32 {\n    var v = x;\n    for (var i = 0; i < 2; i++) { v = K * v + 3.0; }\n    return v * K;\n}";
    for mode in MODES {
        let options = Options { mode, ..exact().wrt(["literals", "x"]) };
        let results = Kernel::wgsl(source).unwrap().grad(&scalars(&[("x", 4.0)]), &options).unwrap();
        let found: Vec<_> = results.arrays.iter().map(|(name, array)| (&name[..], array.to_f64().sum())).collect();
        assert_eq!(
            found,
            [("value", 2.75), ("grad.literal.1:11", 9.0), ("grad.literal.4:47", 0.75), ("grad.x", 0.125)]
        );
    }
    let slopes = |formula| Kernel::formula(formula)?.grad(&scalars(&[("x", -3.0)]), &exact().wrt(["literals"]));
    assert_eq!(numbers(&slopes("2*x^2 + 1").unwrap(), "grad.literal.1:1"), [9.0]);
    assert_refused(slopes("x"), &["no float literals"]);
}

#[test]
fn literals_that_a_rule_hides_are_left_out() {
    let source = "const K = 3.0; override gain = 2.0; var<uniform> shift: f32;
        fn g(x: f32) -> f32 { return K * x + shift; }
        /// @derivative(g)
        fn slope(x: f32) -> f32 { return K; }
        fn f(x: f32) -> f32 { return K * gain * g(0.5 * x); }";
    let inputs = scalars(&[("x", 4.0), ("shift", 10.0)]);
    let results = Kernel::wgsl(source).unwrap().grad(&inputs, &exact().wrt(["literals"])).unwrap();
    let found: Vec<_> = results.arrays.iter().map(|(name, array)| (&name[..], array.to_f64().sum())).collect();
    assert_eq!(found, [("value", 96.0), ("grad.literal.1:32", 48.0), ("grad.literal.5:51", 72.0)]);
}

#[test]
fn literals_at_one_place_in_rust_are_kept_apart() {
    let kernel = Kernel::from_fn(|t| t.result(t.input("x") * 2.0 + 0.5)).unwrap();
    let results = kernel.grad(&scalars(&[("x", 4.0)]), &exact().wrt(["literals"])).unwrap();
    assert_eq!(results.arrays.iter().map(|it| it.1.to_f64().sum()).collect::<Vec<_>>(), [8.5, 4.0, 1.0]);
}

#[test]
fn a_literal_can_become_an_input() {
    let kernel = Kernel::wgsl("fn f(x: f32) -> f32 { let a = 0.1; var v = x; while v < 1.0 { v += a; } return v; }");
    let wrapped = kernel.unwrap().wrap_literals(|t, literal| match literal.value {
        0.1 => t.input("step"),
        other => t.constant(other),
    });
    let results = wrapped.unwrap().grad(&scalars(&[("x", 0.0), ("step", 0.375)]), &exact()).unwrap();
    assert_eq!([numbers(&results, "value"), numbers(&results, "grad.step")], [[1.125], [3.0]]);

    let twice = Kernel::wgsl("fn g() -> f32 { return 2.0; } fn f(x: f32) -> f32 { return g() * g() * x; }").unwrap();
    let wrapped = twice.wrap_literals(|t, literal| t.input(&format!("at{}", literal.column))).unwrap();
    assert_eq!(numbers(&wrapped.grad(&scalars(&[("x", 1.0), ("at24", 3.0)]), &exact()).unwrap(), "grad.at24"), [6.0]);
}

#[test]
fn structs_overrides_and_shared_data() {
    let source = "struct Camera { focal: f32, turn: mat2x3f, on: bool } struct Out { u: f32, v: array<f32, 2> }
        struct Sample { at: f32, weight: vec2f }
        override gain = 2.0; override offset = gain + 1.0;
        @group(0) @binding(0) var<uniform> centre: vec2f; var<storage> samples: array<Sample>;
        fn f(camera: Camera) -> Out {
            var sum = 0.0;
            for (var i = 0u; i < arrayLength(&samples); i++) { sum += samples[i].at * samples[i].weight.y; }
            return Out(gain * camera.focal * camera.turn[1][2], array(offset * sum, f32(camera.on) * centre.y));
        }";
    let kernel = Kernel::wgsl(source).unwrap();
    let mut inputs = vec![
        ("camera.focal", 3.0.into()),
        ("camera.turn", array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]].into()),
        ("camera.on", true.into()),
        ("centre", [7.0, 8.0].into()),
        ("samples.at", [1.0, 2.0].into()),
        ("samples.weight", array![[0.0, 10.0], [0.0, 100.0]].into()),
    ];
    for mode in MODES {
        let options = Options { mode, ..exact().wrt(["camera", "gain", "offset", "centre"]) };
        let results = kernel.grad(&inputs, &options).unwrap();
        assert_eq!(numbers(&results, "value.v"), [630.0, 8.0]);
        assert_eq!(numbers(&results, "grad.u.camera.turn"), [0.0, 0.0, 0.0, 0.0, 0.0, 6.0]);
        assert_eq!([numbers(&results, "grad.v.gain"), numbers(&results, "grad.v.offset")], [[210.0, 0.0]; 2]);
        assert_eq!(numbers(&results, "grad.v.centre"), [0.0, 0.0, 0.0, 1.0]);
    }
    inputs.push(("offset", 1.0.into()));
    assert_eq!(numbers(&kernel.grad(&inputs, &exact().wrt(["gain"])).unwrap(), "grad.v.gain"), [0.0, 0.0]);
    assert_refused(kernel.grad(&inputs, &exact().wrt(["samples"])), &["fixed length"]);
    inputs[4].1 = [1.0].into();
    assert_refused(kernel.eval(&inputs, &exact()), &["differ in length"]);
}

#[test]
fn batches_broadcast_as_in_numpy() {
    let (kernel, x) = (vector_function(), Array3::from_shape_fn((2, 1, 2), |(i, _, j)| (1 + 2 * i + j) as u8));
    let none = Array2::<f32>::zeros((0, 2));
    for device in [Device::Reference, Device::Cpu, Device::Gpu] {
        let options = Options::on(device);
        let inputs = [("x", (&x).into()), ("a", [1.0, 10.0, 100.0].into())];
        let results = kernel.grad(&inputs, &options).unwrap();
        assert_eq!((results["grad.x"].shape(), results.status.shape()), (&[2, 3, 3, 2][..], &[2, 3][..]));
        let products: Vec<f64> = numbers(&results, "value").into_iter().step_by(3).collect();
        assert_eq!(products, [2.0, 20.0, 200.0, 36.0, 360.0, 3600.0]);
        let sum = Options { sum: true, ..options.clone() };
        assert_eq!(numbers(&kernel.grad(&inputs, &sum).unwrap(), "grad.a"), [114.0, 0.0, 6.0]);

        let empty = [("x", (&none).into()), ("a", 1.0.into())];
        assert_eq!(kernel.hessian(&empty, &options).unwrap()["hessian.x.a"].shape(), [0, 3, 2]);
        assert_eq!(numbers(&kernel.grad(&empty, &sum).unwrap(), "grad.a"), [0.0; 3]);
        assert!(kernel.check(&empty, &options).is_ok_and(|check| check.compared == 0));
    }
}

#[test]
fn unsuitable_inputs_are_named() {
    let (kernel, [x, a]) = (vector_function(), point());
    for (inputs, parts) in [
        (vec![x.clone()], ["`a` is missing", "a float"]),
        (vec![x.clone(), ("A", 1.0.into())], ["no input `A`", "did you mean `a`"]),
        (vec![x.clone(), a.clone(), a.clone()], ["`a`", "twice"]),
        (vec![("x", [1.0; 3].into()), a.clone()], ["shape (2,)", "has shape (3,)"]),
        (vec![("x", Array2::<f32>::zeros((4, 2)).into()), ("a", [1.0; 3].into())], ["`x`, (4,)", "`a`, (3,)"]),
        (vec![x.clone(), a.clone(), ("n", 1.5.into())], ["an i32", "1.5"]),
        (vec![x.clone(), a.clone(), ("n", [1, 2].into())], ["`n` is shared", "(2,)"]),
    ] {
        assert_refused(kernel.eval(&inputs, &exact()), &parts);
    }
    assert_refused(kernel.grad(&point(), &exact().wrt(["b"])), &["`b`", "x, a"]);
}
