// L-BFGS. A step must lower the cost enough (Armijo's rule) or is shortened by interpolation, and one that leaves the slope
// nearly as steep (Wolfe's rule) makes the next longer. Unknowns at or about to reach a bound go straight downhill, and the
// rest take the quasi-Newton step (Bertsekas's two-metric projection).

const PAIRS = 8;
const PATIENCE = 30.0 + f32(N);

// The latest steps and the changes in gradient that they made, oldest first. They are shifted along and not kept in a ring,
// since a computed index would keep them out of registers.
struct Memory {
    steps: array<Vector, PAIRS>,
    changes: array<Vector, PAIRS>,
    // 1 / (step · change), or 0 for no pair.
    inverses: array<f32, PAIRS>,
    // The inverse Hessian before any pair is this multiple of the identity. It is 0 until there is a pair.
    gamma: f32,
    // The longest step to try, or 0 before the first.
    limit: f32,
    // How many quasi-Newton steps to take at once, less one.
    stretch: f32,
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
        for (var k = 0; k < PAIRS; k++) { (*s).memory.inverses[k] = 0.0; }
        (*s).memory.gamma = 0.0;
        (*s).memory.limit = max(size, sqrt(epsilon()) * largest((*s).x));
    }
    return better;
}

fn learn(s: ptr<function, State>, tried: ptr<function, Sums>, step: Vector, taken: bool) {
    var change: Vector;
    for (var j = 0; j < N; j++) {
        let held = (step[j] == 0.0) & (reaches_lower(j, (*s).x[j]) | reaches_upper(j, (*s).x[j]));
        change[j] = select((*s).sums.downhill[j] - (*tried).downhill[j], 0.0, held);
    }
    let product = inner(step, change);
    let gamma = product / inner(change, change);
    let inverse = 1.0 / product;
    if taken & (gamma > 0.0) & is_finite(gamma + inverse) {
        for (var k = 0; k < PAIRS - 1; k++) {
            for (var j = 0; j < N; j++) {
                (*s).memory.steps[k][j] = (*s).memory.steps[k + 1][j];
                (*s).memory.changes[k][j] = (*s).memory.changes[k + 1][j];
            }
            (*s).memory.inverses[k] = (*s).memory.inverses[k + 1];
        }
        (*s).memory.steps[PAIRS - 1] = step;
        (*s).memory.changes[PAIRS - 1] = change;
        (*s).memory.inverses[PAIRS - 1] = inverse;
        (*s).memory.gamma = gamma;
    }
}

fn propose(s: ptr<function, State>, downhill: Vector) -> Vector {
    let gamma = (*s).memory.gamma;
    var straight: Flags;
    var direction: Vector;
    for (var j = 0; j < N; j++) {
        straight[j] = !is_free(j, (*s).x[j] + gamma * downhill[j], (*s).sums.downhill[j]);
        direction[j] = select(downhill[j], 0.0, straight[j]);
    }

    var parts: array<f32, PAIRS>;
    for (var k = PAIRS - 1; k >= 0; k--) {
        parts[k] = (*s).memory.inverses[k] * inner((*s).memory.steps[k], direction);
        for (var j = 0; j < N; j++) { direction[j] -= parts[k] * (*s).memory.changes[k][j]; }
    }
    for (var j = 0; j < N; j++) { direction[j] *= select(gamma, 1.0, gamma == 0.0); }
    for (var k = 0; k < PAIRS; k++) {
        let part = parts[k] - (*s).memory.inverses[k] * inner((*s).memory.changes[k], direction);
        for (var j = 0; j < N; j++) { direction[j] += part * (*s).memory.steps[k][j]; }
    }
    for (var j = 0; j < N; j++) { direction[j] = select(direction[j], gamma * downhill[j], straight[j]); }

    if (*s).memory.limit == 0.0 { (*s).memory.limit = first_length((*s).x); }
    let most = (*s).memory.limit / largest(direction);
    let wanted = (*s).memory.stretch + 1.0;
    return moved((*s).x, direction, select(wanted, most, ((most < wanted) | (gamma == 0.0)) & is_finite(most)));
}
