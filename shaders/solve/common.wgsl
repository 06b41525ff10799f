// What the solvers share: statuses, bounds, and linear algebra on N unknowns. Written with f32 for both widths.
//
// A solver lowers a `cost`. `downhill` is minus half its gradient, and `curvature` half its Hessian.

const N = 1; // Set when a solver is linked.

alias Vector = array<f32, N>;
// Symmetric, with only the lower triangle kept.
alias Matrix = array<Vector, N>;
alias Flags = array<bool, N>;

// The codes of `Status`.
const RUNNING = 0.0;
const NOT_FINITE = 2.0;
const CONVERGED = 5.0;
const MAX_ITERATIONS = 6.0;
const STALLED = 7.0;
const UNDETERMINED = 8.0;
const TOO_FEW_POINTS = 9.0;

// Placeholders that linking replaces. A missing bound is infinite.
fn lower(j: i32) -> f32 { return 0.0; }
fn upper(j: i32) -> f32 { return 0.0; }

// These cost nothing where there is no bound.
fn reaches_lower(j: i32, x: f32) -> bool { return is_finite(lower(j)) & (x <= lower(j)); }
fn reaches_upper(j: i32, x: f32) -> bool { return is_finite(upper(j)) & (x >= upper(j)); }
fn bounded(j: i32, x: f32) -> f32 { return select(select(x, upper(j), reaches_upper(j, x)), lower(j), reaches_lower(j, x)); }

// A start, moved inside its bounds. With `snap`, one that an f32 search left on a rounded bound goes to the bound itself.
fn inside(j: i32, start: f32, snap: bool) -> f32 {
    let reach = select(0.0, 6e-8 * abs(start), snap);
    return select(select(start, upper(j), reaches_upper(j, start + reach)), lower(j), reaches_lower(j, start - reach));
}

// Whether an unknown is not on a bound that a move in the direction `downhill` would cross.
fn is_free(j: i32, x: f32, downhill: f32) -> bool {
    return !(reaches_lower(j, x) & (downhill <= 0.0)) & !(reaches_upper(j, x) & (downhill >= 0.0));
}

// How much a step lowered the cost. A gain that the cost's `noise` hides still shows in `descents`: the step times the
// `downhill` at its two ends.
fn gain_of(fall: f32, foreseen: f32, descents: vec2f, noise: f32) -> f32 {
    return select(fall, descents.x + descents.y, (foreseen < noise) & (abs(fall) < noise));
}

// The part of a poor step to try next: the least of the parabola through the two costs and the first slope.
fn shrinkage(descent: f32, gained: f32, finite: bool) -> f32 {
    return select(0.1, clamp(descent / (2.0 * descent - min(gained, 0.0)), 0.1, 0.5), finite & (descent > 0.0));
}

fn difference(a: Vector, b: Vector) -> Vector {
    var result: Vector;
    for (var j = 0; j < N; j++) { result[j] = a[j] - b[j]; }
    return result;
}

fn inner(a: Vector, b: Vector) -> f32 {
    var sum = a[0] * b[0];
    for (var j = 1; j < N; j++) { sum += a[j] * b[j]; }
    return sum;
}

fn scaled(scale: Vector, v: Vector) -> Vector {
    var product: Vector;
    for (var j = 0; j < N; j++) { product[j] = scale[j] * v[j]; }
    return product;
}

fn norm(v: Vector) -> f32 {
    return sqrt(inner(v, v));
}

fn symmetric_times(a: ptr<function, Matrix>, v: Vector) -> Vector {
    var product: Vector;
    for (var i = 0; i < N; i++) {
        var sum = (*a)[i][i] * v[i];
        for (var j = 0; j < i; j++) {
            sum += (*a)[i][j] * v[j];
            product[j] += (*a)[i][j] * v[i];
        }
        product[i] = sum;
    }
    return product;
}

// A matrix as L D L'. An unknown that is held, or that depends on those before it, is dropped: its `inverse` is 0, and so
// is its part of every solution.
struct Factor {
    // Below the diagonal; the diagonal is ones.
    l: Matrix,
    // Of D.
    inverse: Vector,
}

// Factors `a` with `damping` added to its diagonal. A pivot under `least` times its diagonal element is dropped.
fn cholesky(f: ptr<function, Factor>, a: ptr<function, Matrix>, damping: Vector, free: Flags, least: f32) {
    var row: Vector;
    for (var i = 0; i < N; i++) {
        let diagonal = (*a)[i][i] + damping[i];
        var pivot = diagonal;
        for (var j = 0; j < i; j++) {
            var rest = (*a)[i][j];
            for (var k = 0; k < j; k++) { rest -= row[k] * (*f).l[j][k]; }
            let multiple = rest * (*f).inverse[j];
            row[j] = rest;
            (*f).l[i][j] = multiple;
            pivot -= rest * multiple;
        }
        (*f).inverse[i] = inverse_pivot(pivot, free[i] & (pivot > least * abs(diagonal)));
    }
}

fn inverse_pivot(pivot: f32, kept: bool) -> f32 {
    let inverse = 1.0 / pivot;
    return select(0.0, inverse, kept & is_finite(inverse));
}

// inverse(L) b.
fn forward_substitute(f: ptr<function, Factor>, b: Vector) -> Vector {
    var y: Vector;
    for (var i = 0; i < N; i++) {
        var rest = b[i];
        for (var j = 0; j < i; j++) { rest -= (*f).l[i][j] * y[j]; }
        y[i] = rest;
    }
    return y;
}

// inverse(L') y.
fn back_substitute(f: ptr<function, Factor>, y: Vector) -> Vector {
    var x = y;
    for (var i = N - 1; i > 0; i--) {
        for (var j = 0; j < i; j++) { x[j] -= (*f).l[i][j] * x[i]; }
    }
    return x;
}

fn solve(f: ptr<function, Factor>, b: Vector) -> Vector {
    return back_substitute(f, scaled((*f).inverse, forward_substitute(f, b)));
}

// b' inverse(L D L') b, as a sum of squares.
fn inverse_form(f: ptr<function, Factor>, b: Vector) -> f32 {
    let y = forward_substitute(f, b);
    return inner(y, scaled((*f).inverse, y));
}
