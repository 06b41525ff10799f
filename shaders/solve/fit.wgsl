// Levenberg-Marquardt with Moré's trust region and bounds, a whole fit in one thread.
//
// A fit has converged when the Gauss-Newton step that is still to go is shorter than `tolerance` standard errors. That
// does not depend on the scale of any parameter, and a fit that cannot move does not pass it.

// N * N if the covariance is wanted. Set when the solver is linked.
const COVARIANCE = 1;

// The iterations of this round.
override budget: u32;
override max_iterations: f32;
override tolerance: f32;
// The tolerance for the start itself, when that is the result of a search in f32. Otherwise 0.
override start_tolerance: f32;
// Whether the result only feeds a check, and so may take its last step unseen.
override searching: bool;
override absolute_sigma: bool;

// What a fit resumes from.
struct State {
    x: Vector,
    // The largest that each parameter's slopes have been, which shapes the trust region.
    scale: Vector,
    // 0 before the first pass.
    radius: f32,
    iterations: f32,
    status: f32,
    // 1 once a robust loss is within a standard error of its minimum, and 2 once `x` was reached by a pass that knew so.
    near: f32,
}

struct Solver {
    state: State,
    // At `state.x`, once `started`.
    sums: Sums,
    started: bool,
    // Where the next pass is wanted.
    trial: Vector,
    // Whether that is along a kink. A round cannot end there, since the state does not say so.
    sliding: bool,
}

struct Outcome {
    state: State,
    cost: f32,
    dof: f32,
    stderr: Vector,
    at_bound: Vector,
    covariance: array<f32, COVARIANCE>,
    // 1 if the curvature is too badly conditioned for its plain form to be trusted.
    fragile: f32,
}

// The sum of squares of the data, and of all that the model adds up to predict them. Rounding is in proportion.
fn squared_sizes(s: ptr<function, Solver>) -> vec2f {
    let size = (*s).sums.size;
    let data = select(size * size / (*s).sums.count, size, loss() == POISSON);
    return vec2f(data, data + inner(scaled((*s).state.x, (*s).state.x), curvature_diagonal(&(*s).sums)));
}

// Sets the radius, and gives whether the trial is better.
fn judge(s: ptr<function, Solver>, tried: ptr<function, Sums>, finite: bool) -> bool {
    let cost = (*s).sums.cost;
    let noise = 4.0 * epsilon() * (sqrt(abs(cost)) * sqrt(squared_sizes(s).y) + sqrt((*s).sums.count) * cost);
    let region = Region((*s).state.scale, (*s).state.radius);
    let verdict = judge_step(&(*s).sums, tried, region, difference((*s).trial, (*s).state.x), noise, finite);
    (*s).state.radius = verdict.radius;
    (*s).state.iterations += 1.0;
    return verdict.better;
}

// A trial that failed may have crossed a kink, where the slopes jump from those at `x` to those `beyond`. The shortest blend
// of the two leads along the kink, and is zero at a minimum on it. This turns `newton` that way if it helps, and gives the
// square of the way still to go.
fn follow_kink(s: ptr<function, Solver>, f: ptr<function, Factor>, beyond: Vector, newton: ptr<function, Vector>, variance: f32) -> f32 {
    let step = difference((*s).trial, (*s).state.x);
    let reach = inner(step, curvature_times(&(*s).sums, step));
    let jump = difference((*s).sums.downhill, beyond);
    let leap = inverse_form(f, jump);
    if !((leap > 100.0 * reach) & (reach < 1e-3 * variance)) { return infinity(); }

    let share = clamp(inner(*newton, jump) / leap, 0.0, 1.0);
    var blend: Vector;
    for (var j = 0; j < N; j++) { blend[j] = (*s).sums.downhill[j] - share * jump[j]; }
    let rest = inverse_form(f, blend);
    // Rounding keeps a fit from following a kink any closer than this.
    let is_level = (rest < 1e-5 * variance) & (leap > 1e-4 * variance);
    (*s).sliding = (rest > reach) & !is_level;
    if (*s).sliding {
        *newton = solve(f, blend);
        (*s).state.radius *= 4.0;
        let part = min((*s).state.radius / norm(scaled((*s).state.scale, *newton)), 1.0);
        for (var j = 0; j < N; j++) { (*newton)[j] *= part; }
    }
    return select(max(rest, reach), 0.0, is_level & (reach < 1e-8 * variance));
}

// Ends the fit, or proposes its next trial. If the last one `failed`, it had the slopes `beyond`.
fn examine(s: ptr<function, Solver>, is_start: bool, was_near: bool, failed: bool, beyond: Vector) {
    let x = (*s).state.x;
    let cost = abs((*s).sums.cost);
    let diagonal = curvature_diagonal(&(*s).sums);
    var free: Flags;
    for (var j = 0; j < N; j++) {
        free[j] = is_free(j, x[j], (*s).sums.downhill[j]);
        (*s).state.scale[j] = max((*s).state.scale[j], sqrt(diagonal[j]));
    }
    if (*s).state.radius == 0.0 {
        let size = norm(scaled((*s).state.scale, x));
        (*s).state.radius = select(max(size, 1e-3 * sqrt(cost)), sqrt(cost), size == 0.0);
    }

    var f: Factor;
    _ = factor(&f, &(*s).sums, Vector(), free);
    let gain = inverse_form(&f, (*s).sums.downhill);
    var variance = cost / max((*s).sums.count - N, 1.0);
    if absolute_sigma | (loss() == POISSON) { variance = min(variance, 1.0); }
    let sizes = squared_sizes(s);
    let rounding = epsilon() * epsilon() * sizes.y;
    let wanted = select(tolerance, max(tolerance, start_tolerance), is_start);
    var newton = solve(&f, (*s).sums.downhill);
    var left = gain;
    let was_sliding = (*s).sliding;
    (*s).sliding = false;
    if failed & !was_sliding { left = min(gain, follow_kink(s, &f, beyond, &newton, variance)); }
    let arrived = (left <= wanted * wanted * variance) & was_near;
    if left <= variance { (*s).state.near = max((*s).state.near, 1.0); }

    let region = Region((*s).state.scale, (*s).state.radius);
    (*s).trial = trust_trial(&(*s).sums, region, x, free, newton, true);
    var moves = false;
    var dropped = false;
    var unseen = false;
    for (var j = 0; j < N; j++) {
        moves |= (*s).trial[j] != x[j];
        dropped |= free[j] & (f.inverse[j] == 0.0);
        unseen |= free[j] & (diagonal[j] == 0.0);
    }
    let spent = !((*s).state.radius > epsilon() * sqrt(gain));
    let stuck = (!moves | spent | (gain <= rounding)) & (was_near | (gain > variance));

    if arrived | stuck {
        let exact = cost <= min(256.0 * rounding, 1e-10 * sizes.x) + select(0.0, 2.0 * LEAST_MEAN * (*s).sums.count, loss() == POISSON);
        // Where the model does not depend on a parameter at the very start, the start may as well be a saddle.
        let blind = unseen & ((*s).state.iterations == 0.0) & !exact;
        let least = (arrived | exact | (gain <= 1e-4 * variance)) & !blind & ((*s).sums.negative <= 1e-6);
        (*s).state.status = select(STALLED, select(CONVERGED, UNDETERMINED, dropped), least);
        if searching & arrived { (*s).state.x = (*s).trial; }
    } else if (*s).state.iterations >= max_iterations {
        (*s).state.status = MAX_ITERATIONS;
    }
}

// For the next pass. The first of a round repeats the one that reached `x`.
fn is_near(s: ptr<function, Solver>) -> bool {
    return ((*s).state.near > f32(!(*s).started)) | (loss() == SQUARES) | (loss() == POISSON);
}

// Takes the sums at `trial`.
fn consume(s: ptr<function, Solver>, tried: ptr<function, Sums>) {
    let diagonal = curvature_diagonal(tried);
    // With the sizes that rounding is judged by.
    var total = (*tried).cost + (*tried).size * (*tried).size + inner(scaled((*s).trial, (*s).trial), diagonal);
    for (var j = 0; j < N; j++) { total += diagonal[j]; }
    let finite = is_finite(total);
    // The quick form has no guards for zero times infinity, and may not be looking for missing points.
    _ = rare(!finite & (!(*s).started | is_finite((*tried).cost)));

    let is_start = !(*s).started & ((*s).state.radius == 0.0);
    let was_near = is_near(s);
    var better = true;
    if (*s).started {
        better = judge(s, tried, finite);
        // Slopes at negative predictions are those of the barrier, and no guide to what follows.
        if better & ((*s).sums.negative > 1e-6) & ((*tried).negative <= 1e-6) {
            (*s).state.scale = Vector();
            (*s).state.radius = 0.0;
        }
    }
    if better {
        (*s).state.x = (*s).trial;
        (*s).sums = *tried;
        if was_near { (*s).state.near = 2.0; }
    }

    // Squares of data this small would be lost to underflow.
    let tiny = epsilon() * epsilon();
    let faint = ((*tried).size > 0.0) & ((*tried).size < select(tiny * tiny * tiny * tiny, 100.0 * tiny, epsilon() > 1e-10));
    if (*tried).count < N {
        (*s).state.status = TOO_FEW_POINTS;
    } else if (!finite | faint) & !(*s).started {
        (*s).state.status = NOT_FINITE;
    } else {
        examine(s, is_start, was_near, finite & !better, (*tried).downhill);
    }
    (*s).started = true;
}

fn begin(state: State) -> Solver {
    var s: Solver;
    s.state = state;
    for (var j = 0; j < N; j++) { s.trial[j] = inside(j, state.x[j], (state.radius == 0.0) & (start_tolerance > 0.0)); }
    return s;
}

fn report(s: ptr<function, Solver>) -> Outcome {
    var out: Outcome;
    out.state = (*s).state;
    out.dof = (*s).sums.count - N;
    let usable = (out.state.status != TOO_FEW_POINTS) & (out.state.status != NOT_FINITE);
    out.cost = select(nan(), max((*s).sums.cost, 0.0), usable);
    var variance = select(nan(), out.cost / out.dof, out.dof > 0.0);
    if absolute_sigma | (loss() == POISSON) { variance = 1.0; }

    var free: Flags;
    for (var j = 0; j < N; j++) {
        free[j] = (out.state.x[j] > lower(j)) & (out.state.x[j] < upper(j));
        out.at_bound[j] = f32(!free[j] & usable & is_finite(out.state.x[j]));
    }
    var f: Factor;
    _ = factor(&f, &(*s).sums, Vector(), free);
    let diagonal = curvature_diagonal(&(*s).sums);

    // The inverse of the curvature is the sum of the squared columns of inverse(L'), each over its pivot. The column of
    // a dropped parameter is a direction that the data do not see, and whatever has a part in it is unknown.
    var inverse: Vector;
    var unknown: Flags;
    for (var k = 0; k < N; k++) {
        var unit: Vector;
        unit[k] = 1.0;
        let column = back_substitute(&f, unit);
        let dropped = free[k] & (f.inverse[k] == 0.0);
        out.fragile = max(out.fragile, f32(dropped & (diagonal[k] > 0.0)));
        for (var i = 0; i <= k; i++) {
            let share = column[i] * f.inverse[k];
            inverse[i] += share * column[i];
            unknown[i] |= dropped & ((i == k) | (column[i] * column[i] * diagonal[i] > 1e-8 * diagonal[k]));
            if COVARIANCE > 1 {
                for (var j = 0; j <= k; j++) { out.covariance[(i * N + j) % COVARIANCE] += share * column[j]; }
            }
        }
    }
    var doubt: Vector;
    for (var j = 0; j < N; j++) {
        doubt[j] = select(nan(), select(0.0, infinity(), unknown[j]), free[j] & usable);
        out.stderr[j] = sqrt(variance * inverse[j]) + doubt[j];
        out.fragile = max(out.fragile, f32(inverse[j] * diagonal[j] > 1e9));
        out.state.x[j] = select(nan(), out.state.x[j], usable);
    }
    for (var at = 0; at < COVARIANCE; at++) {
        let element = select(out.covariance[at], inverse[0], COVARIANCE == 1);
        out.covariance[at] = variance * element + doubt[at / N] + doubt[at % N];
    }
    return out;
}

// A round of a fit.
fn fit(state: State) -> Outcome {
    var s = begin(state);
    var tried: Sums;
    for (var passes = 0u; ((passes <= budget) | s.sliding) & (s.state.status == RUNNING); passes++) {
        add_up(&tried, s.trial, is_near(&s));
        consume(&s, &tried);
    }
    return report(&s);
}

// The same in parts, for a curve so long that many threads share each pass.

fn begin_long(state: State) -> Solver {
    return begin(state);
}

fn add_up_piece(trial: Vector, near: f32) -> Sums {
    var sums: Sums;
    add_up(&sums, trial, near > 0.0);
    return sums;
}

struct Advanced {
    solver: Solver,
    outcome: Outcome,
}

fn advance_long(solver: Solver, sums: Sums) -> Advanced {
    var s = solver;
    var tried = sums;
    consume(&s, &tried);
    return Advanced(s, report(&s));
}
