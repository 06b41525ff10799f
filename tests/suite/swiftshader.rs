//! Other tests again, on a driver with no f64 and loose built-ins, which stands in for Metal and DX12.

use crate::process::{run_tests, swiftshader};

#[test]
fn known_answers_math_and_solvers_hold() {
    let tests = [
        "known::cases::gpu",
        "math::functions_are_within_four_ulp",
        "math::float_operations_match_the_reference",
        "math::integer_operations_match_the_reference",
        "fit::a_curve_does_not_depend_on_its_neighbours",
        "fit_reference::nist_on_the_gpu",
        "minimize::every_method_converges_and_respects_bounds",
    ];
    run_tests(&tests, &swiftshader());
}
