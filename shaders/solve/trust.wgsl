// Steps within a trust region and bounds, for a solver that supplies `Sums`, `curvature_times` and `factor`. That gives
// false if the curvature needs more damping to be positive.

// A step is inside if `scale` times it is no longer than `radius`.
struct Region {
    scale: Vector,
    radius: f32,
}

struct Verdict {
    better: bool,
    radius: f32,
}

// Judges a step by how well the quadratic model foresaw it.
fn judge_step(sums: ptr<function, Sums>, tried: ptr<function, Sums>, region: Region, step: Vector, noise: f32, finite: bool) -> Verdict {
    let descents = vec2f(inner((*sums).downhill, step), inner((*tried).downhill, step));
    let foreseen = 2.0 * descents.x - inner(step, curvature_times(sums, step));
    let gained = gain_of((*sums).cost - (*tried).cost, foreseen, descents, noise);
    let ratio = select(-1.0, gained / foreseen, finite & (foreseen > 0.0));

    let size = norm(scaled(region.scale, step));
    let shorter = shrinkage(descents.x, gained, finite) * select(region.radius, size, size < region.radius);
    let longer = select(region.radius, max(region.radius, 2.0 * size), ratio > 0.75);
    return Verdict(ratio > 1e-4, select(shorter, longer, ratio > 0.25));
}

// How much more damping shortens `step`, which `f` gave, to `radius` in the norm of `scale`. This is Newton's method on
// the reciprocal of the length, which is nearly linear and is approached from one side (Moré, 1978).
fn more_damping(f: ptr<function, Factor>, scale: Vector, step: Vector, radius: f32) -> f32 {
    var direction = scaled(scale, step);
    let size = norm(direction);
    for (var j = 0; j < N; j++) { direction[j] *= scale[j] / size; }
    return (size / radius - 1.0) / inverse_form(f, direction);
}

// The quadratic model's least within the region. `newton` is its undamped step, if it is `positive`. An unknown whose step
// would cross a bound is pinned to it, and the rest are solved for again.
fn trust_trial(sums: ptr<function, Sums>, region: Region, x: Vector, free: Flags, newton: Vector, positive: bool) -> Vector {
    let scale = region.scale;
    var trial: Vector;
    var done = positive & (norm(scaled(scale, newton)) <= 1.1 * region.radius);
    for (var j = 0; j < N; j++) {
        trial[j] = x[j] + newton[j];
        done &= bounded(j, trial[j]) == trial[j];
    }

    var moving = free;
    var pinned: Vector;
    var pull = (*sums).downhill;
    var room = region.radius;
    var damping = 0.0;
    var f: Factor;
    for (var turn = 0; !done; turn++) {
        var diagonal: Vector;
        for (var j = 0; j < N; j++) { diagonal[j] = damping * scale[j] * scale[j]; }
        let enough = factor(&f, sums, diagonal, moving);
        let step = solve(&f, pull);
        let size = norm(scaled(scale, step));
        let last = turn >= 40 + 4 * N;
        if !enough & !last {
            var steepest = 0.0;
            for (var j = 0; j < N; j++) { steepest = max(steepest, select(0.0, abs(pull[j]) / scale[j], moving[j])); }
            damping = max(4.0 * damping, 0.25 * steepest / room);
        } else if (size > 1.1 * room) & !last {
            damping += more_damping(&f, scale, step, room);
        } else {
            done = true;
            for (var j = 0; j < N; j++) {
                let wanted = x[j] + step[j] * select(1.0, room / size, size > 1.1 * room);
                let crosses = moving[j] & (reaches_lower(j, wanted) | reaches_upper(j, wanted)) & (bounded(j, wanted) != wanted);
                trial[j] = select(trial[j], bounded(j, wanted), moving[j]);
                pinned[j] = select(pinned[j], trial[j] - x[j], crosses);
                moving[j] &= !crosses;
                done &= !crosses | last;
            }
            if !done {
                pull = difference((*sums).downhill, curvature_times(sums, pinned));
                let used = norm(scaled(scale, pinned)) / region.radius;
                room = region.radius * sqrt(max(1.0 - used * used, 0.01));
                damping = 0.0;
            }
        }
    }
    return trial;
}
