// Newton's method on the exact Hessian, in a trust region.

const PATIENCE = 30.0;

struct Sums {
    cost: f32,
    downhill: Vector,
    curvature: Matrix,
}

struct Memory {
    // 0 before the first step.
    radius: f32,
}

// Finite if all the sums are.
fn sums_total(sums: ptr<function, Sums>) -> f32 {
    var total = (*sums).cost;
    for (var i = 0; i < N; i++) {
        total += (*sums).downhill[i];
        for (var j = 0; j <= i; j++) { total += (*sums).curvature[i][j]; }
    }
    return total;
}

fn learn(s: ptr<function, State>, tried: ptr<function, Sums>, step: Vector, taken: bool) {}

fn curvature_times(sums: ptr<function, Sums>, v: Vector) -> Vector {
    return symmetric_times(&(*sums).curvature, v);
}

fn factor(f: ptr<function, Factor>, sums: ptr<function, Sums>, damping: Vector, free: Flags) -> bool {
    cholesky(f, &(*sums).curvature, damping, free, 8.0 * epsilon());
    var positive = true;
    var pulled = false;
    for (var j = 0; j < N; j++) {
        positive &= !free[j] | ((*f).inverse[j] > 0.0);
        pulled |= free[j] & ((*sums).downhill[j] != 0.0);
    }
    return positive | !pulled;
}

fn region_of(s: ptr<function, State>) -> Region {
    var region = Region(Vector(), (*s).memory.radius);
    for (var j = 0; j < N; j++) { region.scale[j] = 1.0; }
    return region;
}

fn free_of(s: ptr<function, State>) -> Flags {
    var free: Flags;
    for (var j = 0; j < N; j++) { free[j] = is_free(j, (*s).x[j], (*s).sums.downhill[j]); }
    return free;
}

fn judge(s: ptr<function, State>, tried: ptr<function, Sums>, step: Vector, finite: bool) -> bool {
    let verdict = judge_step(&(*s).sums, tried, region_of(s), step, cost_noise(s), finite);
    (*s).memory.radius = verdict.radius;
    return verdict.better;
}

fn propose(s: ptr<function, State>, downhill: Vector) -> Vector {
    if (*s).memory.radius == 0.0 { (*s).memory.radius = first_length((*s).x); }
    let free = free_of(s);
    var trial = trust_trial(&(*s).sums, region_of(s), (*s).x, free, Vector(), false);
    for (var j = 0; j < N; j++) { trial[j] = select((*s).x[j], trial[j], free[j]); }
    return trial;
}

// A direction of clearly negative curvature that does not lead uphill, or zero.
fn way_down(s: ptr<function, State>) -> Vector {
    let free = free_of(s);
    var most = 0.0;
    for (var i = 0; i < N; i++) {
        for (var j = 0; j <= i; j++) { most = max(most, abs((*s).sums.curvature[i][j])); }
    }
    // Symmetries give curvatures that are zero but for the gradient that is left.
    var margin: Vector;
    for (var j = 0; j < N; j++) { margin[j] = 1e-5 * most; }
    var f: Factor;
    cholesky(&f, &(*s).sums.curvature, margin, free, 0.0);

    var unit: Vector;
    var found = false;
    for (var j = 0; j < N; j++) {
        let negative = free[j] & (f.inverse[j] == 0.0) & (most > 0.0) & !found;
        unit[j] = f32(negative);
        found |= negative;
    }
    var direction = back_substitute(&f, unit);
    let sense = select(1.0, -1.0, inner(direction, (*s).sums.downhill) < 0.0);
    for (var j = 0; j < N; j++) { direction[j] *= sense; }
    return direction;
}
