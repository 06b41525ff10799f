//! Kernels written in Rust.

use manygrad::tracing::{Traced, Tracer};
use manygrad::{Device, Kernel, Options, Status, Ty};

use crate::common::*;

#[path = "../../examples/traced.rs"]
#[expect(dead_code)]
mod example;

#[test]
fn a_traced_workload_equals_its_wgsl_twin() {
    let (twin, traced) = (Known::load("workloads", "steer"), example::steer().unwrap());
    for (options, tolerance) in [(exact(), 1e-13), (Options::on(Device::Gpu), 1e-5)] {
        let [ours, theirs] = [&traced, &twin.kernel].map(|kernel| kernel.grad(&twin.inputs(), &options).unwrap());
        for name in ["value", "grad.torque"] {
            assert_close(&numbers(&ours, name), &numbers(&theirs, name), tolerance);
        }
    }
    let [ours, theirs] = [&traced, &twin.kernel].map(|it| it.tape(&exact()).unwrap().bytes_per_evaluation);
    assert_eq!(ours, theirs);
}

#[test]
fn branches_loops_and_arrays_are_differentiated() {
    let kernel = Kernel::from_fn(|t| {
        let (x, data) = (t.input("x"), t.shared("data", Ty::Float, None));
        let (bins, power, root) = (t.array(Ty::Float, 2), t.mutable(1.0), t.mutable(0.0));
        t.for_loop(data.len(), |i| bins.set(i % 2, bins.get(i % 2) + data.get(i) * x));
        t.while_loop(|| power.get().abs().lt(20), || power.set(power.get() * x));
        t.if_else(x.gt(0) & !x.eq(9), || root.set(x.sqrt()), || root.set(x * 0.1));
        let sum = t.immutable();
        sum.set(bins.get(1) + 7 / t.constant(2));
        t.results(&[3], &[sum.get(), power.get(), root.get()])
    });
    let inputs = [("x", [4.0, -2.0].into()), ("data", [1.0, 10.0, 100.0, 1000.0].into())];
    for mode in MODES {
        let results = kernel.as_ref().unwrap().grad(&inputs, &Options { mode, ..exact() }).unwrap();
        assert_eq!(numbers(&results, "value"), [4043.0, 64.0, 2.0, -2017.0, -32.0, -0.2]);
        assert_eq!(numbers(&results, "grad.x"), [1010.0, 48.0, 0.25, 1010.0, 80.0, 0.1]);
    }
}

#[test]
fn a_fault_names_its_line_of_rust() {
    let (line, kernel) = (line!(), Kernel::from_fn(|t| t.result(t.array(Ty::Float, 2).get(t.input("x").to_int()))));
    let results = kernel.unwrap().eval(&scalars(&[("x", 2.0)]), &exact()).unwrap();
    assert_eq!(results.status[[]], Status::IndexOutOfRange);
    assert!(results.messages[0].contains(&format!("tracing.rs:{line}:")), "{:?}", results.messages);
}

#[test]
fn misuse_is_an_error() {
    let refused = |misuse: fn(&Tracer), cause: &str| {
        let kernel = Kernel::from_fn(|t| {
            misuse(t);
            t.result(t.constant(1.0))
        });
        assert_refused(kernel, &["tracing.rs:", cause]);
    };
    refused(|t| _ = t.input("x") + t.input("x"), "two inputs");
    refused(|t| _ = t.immutable().get(), "before it is set");
    refused(|t| std::iter::repeat_n(&t.immutable(), 2).for_each(|it| it.set(1.0)), "assigned twice");
    refused(|t| t.inputs("x", Ty::Float, &[2]).set(0, 1.0), "read-only");
    refused(|t| _ = t.array(Ty::Float, 2).get(-1), "index -1 is out of range");
    refused(|t| _ = t.array(Ty::Float, 2).get(0.5), "is a float");
    refused(|t| _ = t.array(Ty::Float, 0), "from 1 to");
    refused(|t| _ = t.inputs("x", Ty::Float, &[usize::MAX, 2]), "from 1 to");
    refused(|t| t.mutable(0).set(0.5), "is a float");
    refused(|t| t.when(t.input("x"), || {}), "is a float");
    refused(|t| _ = t.call("sine", &[]), "no function");
    refused(|t| _ = t.call("sin", &[]), "takes 1 argument");
    refused(
        |t| {
            let (x, inner) = (t.input("x"), t.immutable());
            t.when(x.gt(0), || inner.set(x.sin()));
            _ = inner.get() + 1.0;
        },
        "outside the branch or loop",
    );
    refused(
        |t| {
            let x = t.input("x");
            assert_refused(Kernel::from_fn(|other| other.result(x)), &["another kernel"]);
            _ = t.input("x");
        },
        "two inputs",
    );
    let wrong_shape = |t: &Tracer| -> Traced { t.results(&[2], &[t.input("x")]) };
    assert_refused(Kernel::from_fn(wrong_shape), &["cannot have 1 elements"]);
}
