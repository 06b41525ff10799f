// What the methods that use only gradients share.

struct Sums {
    cost: f32,
    downhill: Vector,
}

// Finite if all the sums are.
fn sums_total(sums: ptr<function, Sums>) -> f32 {
    var total = (*sums).cost;
    for (var j = 0; j < N; j++) { total += (*sums).downhill[j]; }
    return total;
}

// Gradients show no direction of negative curvature.
fn way_down(s: ptr<function, State>) -> Vector {
    return Vector();
}
