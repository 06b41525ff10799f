// One pass of a fit over a curve's points: the losses, and the curvature matrix in its two forms.

const SQUARES = 0;
const POISSON = 1;
const HUBER = 2;
const CAUCHY = 3;

override loss_scale: f32;

// Placeholders that linking replaces.
fn loss() -> i32 { return 0; }
// Whether the curvature is kept as a factor that rotations update, which does not square its condition number.
fn is_rotated() -> bool { return false; }
// The points that are added up apart before they join the total, or 0 for all.
fn piece_points() -> u32 { return 0u; }
fn point_count() -> u32 { return 0u; }
fn observe(point: u32) -> Observation { return Observation(); }
fn predict(point: u32, p: Vector) -> Prediction { return Prediction(); }

struct Observation {
    y: f32,
    // 1 / sigma.
    root_weight: f32,
    present: bool,
}

struct Prediction {
    value: f32,
    slopes: Vector,
}

// Unless the curvature is rotated, the sums of two parts of a curve add up to those of the whole.
struct Sums {
    cost: f32,
    downhill: Vector,
    // Of Gauss-Newton; if rotated, that matrix's L below the diagonal and D on it.
    curvature: Matrix,
    count: f32,
    // Of the data's sizes, in the units of the residuals.
    size: f32,
    // Of how far Poisson predictions are below zero.
    negative: f32,
}

// One point's part of the cost, and the factors of its slopes in `downhill` and in `curvature`.
struct Term {
    cost: f32,
    pull: f32,
    weight: f32,
}

// Below this prediction the deviance goes on as a parabola, which leads a fit back to positive predictions.
const LEAST_MEAN = 1e-12;

fn poisson(y: f32, predicted: f32) -> Term {
    let mean = select(predicted, LEAST_MEAN, predicted < LEAST_MEAN);
    let weight = 1.0 / mean;
    let excess = y - mean;
    let short = mean - predicted;
    let deviance = 2.0 * (y * log1p(max(excess * weight, epsilon() - 1.0)) - excess);
    return Term(select(deviance + weight * short * (2.0 * excess + short), nan(), y < 0.0), (y - predicted) * weight, weight);
}

// Far from the minimum, a robust loss weights points as reweighted least squares does, which is always safe. `near` it,
// the weights are the loss's own curvature, which converges quickly and gives the standard errors.
fn robust(residual: f32, near: bool) -> Term {
    let ratio = abs(residual) / loss_scale;
    let z = ratio * ratio;
    var rho = log1p(z);
    var slope = 1.0 / (1.0 + z);
    var bend = max(1.0 - z, 0.0) * slope * slope;
    if loss() == HUBER {
        rho = select(2.0 * ratio - 1.0, z, ratio <= 1.0);
        slope = select(1.0 / ratio, 1.0, ratio <= 1.0);
        bend = select(0.0, 1.0, ratio <= 1.0);
    }
    return Term(loss_scale * loss_scale * rho, slope * residual, select(slope, max(bend, 1e-6 * slope), near));
}

// Adds `weight` times the square of `row` to a rotated matrix, without square roots (Gentleman, 1973).
fn rotate_in(m: ptr<function, Matrix>, row: Vector, weight: f32) {
    var x = row;
    var w = weight;
    for (var i = 0; i < N; i++) {
        let pivot = (*m)[i][i] + w * x[i] * x[i];
        let inverse = inverse_pivot(pivot, true);
        let keep = select((*m)[i][i] * inverse, 1.0, inverse == 0.0);
        let take = w * x[i] * inverse;
        w *= keep;
        (*m)[i][i] = pivot;
        for (var k = i + 1; k < N; k++) {
            let before = (*m)[k][i];
            (*m)[k][i] = keep * before + take * x[k];
            x[k] -= x[i] * before;
        }
    }
}

fn add_up(sums: ptr<function, Sums>, p: Vector, near: bool) {
    if piece_points() == 0u {
        add_points(sums, p, near, 0u, point_count());
        return;
    }
    *sums = Sums();
    var piece: Sums;
    for (var first = 0u; first < point_count(); first += max(piece_points(), 1u)) {
        add_points(&piece, p, near, first, min(first + piece_points(), point_count()));
        (*sums).cost += piece.cost;
        (*sums).count += piece.count;
        (*sums).size += piece.size;
        (*sums).negative += piece.negative;
        for (var i = 0; i < N; i++) {
            (*sums).downhill[i] += piece.downhill[i];
            for (var j = 0; j <= i; j++) { (*sums).curvature[i][j] += piece.curvature[i][j]; }
        }
    }
}

fn add_points(sums: ptr<function, Sums>, p: Vector, near: bool, first: u32, end: u32) {
    *sums = Sums();
    for (var point = first; point < end; point++) {
        let seen = observe(point);
        let model = predict(point, p);
        let residual = (seen.y - model.value) * seen.root_weight;
        var term = Term(residual * residual, residual, 1.0);
        var size = abs(seen.y) * seen.root_weight;
        if loss() == POISSON {
            term = poisson(seen.y, model.value);
            term.cost *= seen.root_weight * seen.root_weight;
            term.pull *= seen.root_weight;
            (*sums).negative += select(0.0, max(-model.value, 0.0), seen.present);
        } else if loss() != SQUARES {
            term = robust(residual, near);
        }

        var slopes: Vector;
        for (var j = 0; j < N; j++) { slopes[j] = select(0.0, model.slopes[j] * seen.root_weight, seen.present); }
        let pull = select(0.0, term.pull, seen.present);
        let weight = select(1.0, term.weight, seen.present);
        (*sums).cost += select(0.0, term.cost, seen.present);
        (*sums).count += f32(seen.present);
        (*sums).size += select(0.0, size, seen.present);
        for (var i = 0; i < N; i++) { (*sums).downhill[i] += pull * slopes[i]; }
        if is_rotated() {
            rotate_in(&(*sums).curvature, slopes, weight);
        } else {
            for (var i = 0; i < N; i++) {
                let weighted = weight * slopes[i];
                for (var j = 0; j <= i; j++) { (*sums).curvature[i][j] += weighted * slopes[j]; }
            }
        }
    }
}

fn curvature_diagonal(sums: ptr<function, Sums>) -> Vector {
    var diagonal: Vector;
    for (var i = 0; i < N; i++) {
        diagonal[i] = (*sums).curvature[i][i];
        if is_rotated() {
            for (var k = 0; k < i; k++) {
                diagonal[i] += (*sums).curvature[i][k] * ((*sums).curvature[i][k] * (*sums).curvature[k][k]);
            }
        }
    }
    return diagonal;
}

fn curvature_times(sums: ptr<function, Sums>, v: Vector) -> Vector {
    if !is_rotated() { return symmetric_times(&(*sums).curvature, v); }
    var product: Vector;
    for (var k = 0; k < N; k++) {
        var along = v[k];
        for (var i = k + 1; i < N; i++) { along += (*sums).curvature[i][k] * v[i]; }
        along *= (*sums).curvature[k][k];
        product[k] += along;
        for (var i = k + 1; i < N; i++) { product[i] += (*sums).curvature[i][k] * along; }
    }
    return product;
}

// Factors the curvature of the `free` parameters, with `damping` added to its diagonal. It never needs more.
fn factor(f: ptr<function, Factor>, sums: ptr<function, Sums>, damping: Vector, free: Flags) -> bool {
    let rounding = 8.0 * epsilon() * sqrt((*sums).count);
    if !is_rotated() {
        cholesky(f, &(*sums).curvature, damping, free, rounding);
        return true;
    }
    (*f).l = (*sums).curvature;
    let diagonal = curvature_diagonal(sums);
    // The first N turns add the damping. Each of the others drops a parameter if it must, and hands what its row knew of
    // the later ones on to their rows.
    for (var turn = 0; turn < 2 * N; turn++) {
        let j = turn % N;
        var row: Vector;
        var weight = damping[j];
        if turn < N {
            row[j] = 1.0;
        } else {
            let pivot = (*f).l[j][j];
            (*f).inverse[j] = inverse_pivot(pivot, free[j] & (pivot > 1e3 * rounding * rounding * (diagonal[j] + damping[j])));
            weight = select(0.0, pivot, (*f).inverse[j] == 0.0);
            for (var k = j + 1; k < N; k++) {
                row[k] = (*f).l[k][j];
                (*f).l[k][j] = select(row[k], 0.0, (*f).inverse[j] == 0.0);
            }
        }
        if weight > 0.0 { rotate_in(&(*f).l, row, weight); }
    }
    return true;
}
