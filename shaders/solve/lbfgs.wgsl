// L-BFGS. A step must lower the cost enough (Armijo's rule) or is shortened by interpolation, and one that leaves the slope
// nearly as steep (Wolfe's rule) makes the next longer. Unknowns at or about to reach a bound go straight downhill, and the
// rest take the quasi-Newton step (Bertsekas's two-metric projection).

const PAIRS = 8u;
const PATIENCE = 30.0 + f32(N);

// A ring of the latest steps and of the changes in gradient that they made. Each pass of a round takes the next slot, even
// if it has no pair to leave there, so that all threads index alike.
struct Memory {
    steps: array<Vector, PAIRS>,
    changes: array<Vector, PAIRS>,
    // 1 / (step · change), or 0 for an empty slot.
    inverses: array<f32, PAIRS>,
    oldest: f32,
    // The inverse Hessian before any pair is this multiple of the identity. It is 0 until there is a pair.
    gamma: f32,
    // The longest step to try, or 0 before the first.
    limit: f32,
    // How many quasi-Newton steps to take at once, less one.
    stretch: f32,
}

// Turns the ring so that the oldest slot is the first.
fn resume(s: ptr<function, State>, state: State) {
    for (var k = 0u; k < PAIRS; k++) {
        let slot = (k + u32(state.memory.oldest)) % PAIRS;
        for (var j = 0; j < N; j++) {
            (*s).memory.steps[k][j] = state.memory.steps[slot][j];
            (*s).memory.changes[k][j] = state.memory.changes[slot][j];
        }
        (*s).memory.inverses[k] = state.memory.inverses[slot];
    }
}

fn suspend(s: ptr<function, State>, turns: u32) {
    (*s).memory.oldest = f32(turns % PAIRS);
}

// The part of a poor step to try next: the least of the cubic through the costs and slopes at its two ends.
fn cubic_least(descents: vec2f, gained: f32, finite: bool) -> f32 {
    let middle = 1.5 * gained - descents.x - descents.y;
    let root = sqrt(middle * middle - descents.x * descents.y);
    let part = 1.0 - (root - middle - descents.y) / (descents.x - descents.y + 2.0 * root);
    return select(shrinkage(descents.x, gained, finite), clamp(part, 0.01, 0.66), finite & is_finite(part));
}

fn judge(s: ptr<function, State>, tried: ptr<function, Sums>, step: Vector, finite: bool) -> bool {
    let descents = vec2f(inner((*s).sums.downhill, step), inner((*tried).downhill, step));
    let gained = gain_of((*s).sums.cost - (*tried).cost, descents.x, descents, cost_noise(s));
    let better = finite & (descents.x > 0.0) & (gained > 2e-4 * descents.x);
    let size = largest(step);
    let steep = better & (descents.y > 0.9 * descents.x);
    (*s).memory.stretch = select(0.0, min(4.0 * (*s).memory.stretch + 3.0, 1e12), steep);
    (*s).memory.limit = select(cubic_least(descents, gained, finite) * size, max((*s).memory.limit, 4.0 * size), better);
    // The pairs led nowhere, so the search starts afresh.
    if !(descents.x > 0.0) | ((*s).idle == 10.0 + f32(N / 2)) {
        for (var k = 0u; k < PAIRS; k++) { (*s).memory.inverses[k] = 0.0; }
        (*s).memory.gamma = 0.0;
        (*s).memory.limit = max(size, sqrt(epsilon()) * largest((*s).x));
    }
    return better;
}

fn learn(s: ptr<function, State>, tried: ptr<function, Sums>, step: Vector, taken: bool, turn: u32) {
    var change: Vector;
    for (var j = 0; j < N; j++) {
        let held = (step[j] == 0.0) & (reaches_lower(j, (*s).x[j]) | reaches_upper(j, (*s).x[j]));
        change[j] = select((*s).sums.downhill[j] - (*tried).downhill[j], 0.0, held);
    }
    let product = inner(step, change);
    let gamma = product / inner(change, change);
    let inverse = 1.0 / product;
    let usable = taken & (gamma > 0.0) & is_finite(gamma + inverse);
    let slot = turn % PAIRS;
    for (var j = 0; j < N; j++) {
        (*s).memory.steps[slot][j] = select(0.0, step[j], usable);
        (*s).memory.changes[slot][j] = select(0.0, change[j], usable);
    }
    (*s).memory.inverses[slot] = select(0.0, inverse, usable);
    (*s).memory.gamma = select((*s).memory.gamma, gamma, usable);
}

fn propose(s: ptr<function, State>, downhill: Vector, turn: u32) -> Vector {
    let gamma = (*s).memory.gamma;
    var straight: Flags;
    var direction: Vector;
    for (var j = 0; j < N; j++) {
        straight[j] = !is_free(j, (*s).x[j] + gamma * downhill[j], (*s).sums.downhill[j]);
        direction[j] = select(downhill[j], 0.0, straight[j]);
    }

    var parts: array<f32, PAIRS>;
    for (var age = 0u; age < PAIRS; age++) {
        let slot = (turn + PAIRS - age) % PAIRS;
        var along = 0.0;
        for (var j = 0; j < N; j++) { along += (*s).memory.steps[slot][j] * direction[j]; }
        parts[age] = (*s).memory.inverses[slot] * along;
        for (var j = 0; j < N; j++) { direction[j] -= parts[age] * (*s).memory.changes[slot][j]; }
    }
    for (var j = 0; j < N; j++) { direction[j] *= select(gamma, 1.0, gamma == 0.0); }
    for (var k = 1u; k <= PAIRS; k++) {
        let slot = (turn + k) % PAIRS;
        var along = 0.0;
        for (var j = 0; j < N; j++) { along += (*s).memory.changes[slot][j] * direction[j]; }
        let part = parts[PAIRS - k] - (*s).memory.inverses[slot] * along;
        for (var j = 0; j < N; j++) { direction[j] += part * (*s).memory.steps[slot][j]; }
    }
    for (var j = 0; j < N; j++) { direction[j] = select(direction[j], gamma * downhill[j], straight[j]); }

    if (*s).memory.limit == 0.0 { (*s).memory.limit = first_length((*s).x); }
    let most = (*s).memory.limit / largest(direction);
    let wanted = (*s).memory.stretch + 1.0;
    return moved((*s).x, direction, select(wanted, most, ((most < wanted) | (gamma == 0.0)) & is_finite(most)));
}
