// What the methods of minimizing share: a whole search in one thread, with one evaluation in each pass so that the
// threads keep in step. The cost is twice the objective.
//
// A method supplies `Sums`, `sums_total`, `Memory`, `judge`, `learn`, `propose`, `way_down` and `PATIENCE`.
//
// A small projected gradient alone is no minimum: x³ has one near 0. So the search then looks beyond its next step, and has
// converged only if the objective rises there.

// The passes of this round.
override budget: u32;
override max_iterations: f32;
override tolerance: f32;
// Whether a search in f64 follows, and so makes the last checks.
override searching: bool;

// A placeholder that linking replaces.
fn evaluate(x: Vector, sums: ptr<function, Sums>) {}

// What a trial is for.
const START = 0.0;
const STEP = 1.0;
// To leave a start on a ridge, along the unknowns whose slopes are exactly zero.
const ASIDE = 2.0;
// To see that the objective rises again, where the gradient is small.
const BEYOND = 3.0;
// To see that the gradient is down to rounding, where no step helps.
const PROOF = 4.0;

struct State {
    x: Vector,
    sums: Sums,
    trial: Vector,
    memory: Memory,
    phase: f32,
    // The largest projected gradient so far.
    steepest: f32,
    // The least cost and gradient that counted as progress, and the passes since either did.
    record_cost: f32,
    record_slope: f32,
    idle: f32,
    iterations: f32,
    evaluations: f32,
    status: f32,
}

struct Outcome {
    state: State,
}

fn largest(v: Vector) -> f32 {
    var most = 0.0;
    for (var j = 0; j < N; j++) { most = select(most, abs(v[j]), most < abs(v[j])); }
    return most;
}

fn projected(x: Vector, downhill: Vector) -> Vector {
    var result: Vector;
    for (var j = 0; j < N; j++) { result[j] = select(0.0, downhill[j], is_free(j, x[j], downhill[j])); }
    return result;
}

fn moved(x: Vector, direction: Vector, times: f32) -> Vector {
    var result: Vector;
    for (var j = 0; j < N; j++) { result[j] = bounded(j, x[j] + times * direction[j]); }
    return result;
}

// The length of a first step.
fn first_length(x: Vector) -> f32 {
    return max(1.0, 1e-4 * largest(x));
}

// The rounding in the cost, which may be a small difference of terms.
fn cost_noise(s: ptr<function, State>) -> f32 {
    return 64.0 * epsilon() * (abs((*s).sums.cost) + min((*s).steepest, 1.0));
}

// Steps aside along the free unknowns that have no slope. After a `failed` try, only along those that led down.
fn step_aside(s: ptr<function, State>, tried: ptr<function, Sums>, step: Vector, failed: bool) -> bool {
    var any = false;
    var trial: Vector;
    for (var j = 0; j < N; j++) {
        let x = (*s).x[j];
        let nudge = (1e-2 + 3e-3 * f32(j % 3)) * max(abs(x), 1e-1);
        let wanted = select((*s).sums.downhill[j] == 0.0, step[j] * (*tried).downhill[j] > 0.0, failed);
        trial[j] = select(x, bounded(j, select(x - nudge, x + nudge, reaches_lower(j, x))), wanted);
        any |= trial[j] != x;
    }
    if any { (*s).trial = trial; }
    return any;
}

// Whether a slope is within the tolerance. Far from 0 it must be smaller, or -log(x) would pass on its way to infinity.
fn is_flat(s: ptr<function, State>, slope: f32, x: f32) -> bool {
    return abs(slope) * max(1.0, 0.01 * abs(x)) <= tolerance * min((*s).steepest, 1.0);
}

// Sets a trial that will show whether a search with a small gradient, or a `stuck` one, is at a minimum.
fn probe(s: ptr<function, State>, downhill: Vector, stuck: bool) {
    let size = select(largest((*s).x), 1.0, largest((*s).x) == 0.0);
    let nearby = sqrt(sqrt(epsilon()));
    var direction = way_down(s);
    var length = nearby * size;
    (*s).phase = BEYOND;
    if !(largest(direction) > 0.0) {
        direction = difference((*s).trial, (*s).x);
        length = max(32.0 * largest(direction), sqrt(epsilon()) * size);
        if !(largest(direction) > 0.0) { direction = downhill; }
        if stuck {
            for (var j = 0; j < N; j++) { direction[j] = sign(downhill[j]) * max(abs((*s).x[j]), 1e-6 * size); }
            length = nearby * largest(direction);
            (*s).phase = PROOF;
        }
    }
    let most = largest(direction);
    for (var j = 0; j < N; j++) { direction[j] /= most; }
    (*s).trial = moved((*s).x, direction, length);
    if most == 0.0 { (*s).status = CONVERGED; }
}

// Whether each slope is small, or tiny beside that at a trial nearby. At a kink or a wall the two are much the same.
fn is_rounding(s: ptr<function, State>, tried: ptr<function, Sums>) -> bool {
    let downhill = projected((*s).x, (*s).sums.downhill);
    var all = true;
    for (var j = 0; j < N; j++) {
        let tiny = abs(downhill[j]) <= 4.0 * sqrt(sqrt(epsilon())) * abs((*tried).downhill[j]);
        all &= tiny | is_flat(s, downhill[j], (*s).x[j]);
    }
    return all;
}

// Takes the sums at `trial`, and ends the search or sets the next trial.
fn consume(s: ptr<function, State>, tried: ptr<function, Sums>) {
    let phase = (*s).phase;
    let step = difference((*s).trial, (*s).x);
    let finite = is_finite(sums_total(tried));
    // The quick form has no guards for zero times infinity. A search can leave a step that needs them to the next stage.
    _ = rare(!finite & ((phase == START) | (is_finite((*tried).cost) & !searching)));
    let fall = (*s).sums.cost - (*tried).cost;
    let noise = cost_noise(s);
    let moves = largest(step) > 0.0;

    var better = phase == START;
    if phase == STEP {
        better = judge(s, tried, step, finite);
    } else if phase != START {
        let descends = inner((*tried).downhill, step) > 0.0;
        better = finite & select(fall > noise, descends & (fall > -noise), phase == BEYOND) & (phase != PROOF);
        if finite & !better & (phase == BEYOND) { (*s).status = CONVERGED; }
        // Nothing has had any slope, so this may as well be a plateau far above the minimum.
        if (phase == ASIDE) & ((*s).steepest == 0.0) & (fall == 0.0) & (largest((*tried).downhill) == 0.0) { (*s).status = STALLED; }
        if phase == PROOF { (*s).status = select(STALLED, CONVERGED, finite & (fall <= noise) & is_rounding(s, tried)); }
    }
    learn(s, tried, step, better & (phase != START));
    if better {
        (*s).x = (*s).trial;
        (*s).sums = *tried;
    }
    (*s).evaluations += 1.0;
    (*s).iterations = min((*s).iterations + f32(better & (phase != START)), max_iterations);

    let downhill = projected((*s).x, (*s).sums.downhill);
    let slope = largest(downhill);
    let lower_cost = (phase == START) | ((*s).sums.cost < (*s).record_cost - noise);
    let lower_slope = lower_cost | (slope < 0.9 * (*s).record_slope);
    (*s).record_cost = select((*s).record_cost, (*s).sums.cost, lower_cost);
    (*s).record_slope = select((*s).record_slope, slope, lower_slope);
    (*s).idle = select((*s).idle + select(PATIENCE / 3.0, 1.0, moves), 0.0, lower_slope);
    (*s).steepest = max((*s).steepest, slope);

    (*s).trial = propose(s, downhill);
    var aside = false;
    if ((phase == START) & ((*s).iterations == 0.0)) | ((phase == ASIDE) & !better & ((*s).idle < 2.0)) {
        aside = step_aside(s, tried, step, phase == ASIDE);
    }
    (*s).phase = select(STEP, ASIDE, aside);

    // A look beyond that was not finite is tried again after a step.
    var small = ((phase != BEYOND) | better | (slope == 0.0)) & is_flat(s, slope, 0.0);
    if small {
        for (var j = 0; j < N; j++) { small &= is_flat(s, downhill[j], (*s).x[j]); }
    }
    let stuck = (*s).idle >= PATIENCE;
    if (*s).status == RUNNING {
        if (phase == START) & !finite {
            (*s).status = NOT_FINITE;
        } else if !is_finite(inner((*s).x, (*s).x)) & (phase != START) {
            (*s).status = STALLED;
        } else if (small | stuck) & !aside {
            if searching {
                (*s).status = select(STALLED, CONVERGED, small);
            } else if (*s).idle >= 2.0 * PATIENCE {
                (*s).status = STALLED;
            } else {
                probe(s, downhill, stuck);
            }
        }
    }
    let last_look = ((*s).phase > ASIDE) & (phase <= ASIDE);
    if ((*s).status == RUNNING) & ((*s).iterations >= max_iterations) & !last_look {
        (*s).status = MAX_ITERATIONS;
    }
}

// A round of a search.
fn minimize(state: State) -> Outcome {
    var s = state;
    if s.phase == START {
        for (var j = 0; j < N; j++) { s.x[j] = inside(j, s.x[j], s.evaluations > 0.0); }
        s.trial = s.x;
    }
    for (var passes = 0u; (passes < budget) & (s.status == RUNNING); passes++) {
        var tried: Sums;
        evaluate(s.trial, &tried);
        consume(&s, &tried);
    }
    return Outcome(s);
}

// The little of a state that a search starts from and that is wanted at its end. The rest need never leave the thread.
struct Gist {
    x: Vector,
    sums: Cost,
    steepest: f32,
    iterations: f32,
    evaluations: f32,
    status: f32,
}

struct Cost { cost: f32 }
struct BriefOutcome { state: Gist }

// A first round that cannot be resumed.
fn minimize_briefly(state: Gist) -> BriefOutcome {
    var s: State;
    s.x = state.x;
    s.steepest = state.steepest;
    s.iterations = state.iterations;
    s.evaluations = state.evaluations;
    s = minimize(s).state;
    return BriefOutcome(Gist(s.x, Cost(s.sums.cost), s.steepest, s.iterations, s.evaluations, s.status));
}
