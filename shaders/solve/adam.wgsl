// Adam (Kingma and Ba, 2015). It takes every finite step. The rate halves when a step is not finite, and when the search
// has made no progress for a while, so that it comes to rest.

override learning_rate: f32;

const PLATEAU = 100.0;
const PATIENCE = 12.0 * PLATEAU;
const MEAN_DECAY = 0.9;
const SQUARE_DECAY = 0.999;

struct Memory {
    // Running means of `downhill` and of its square, and of 1 for each, which takes out their bias.
    mean: Vector,
    square: Vector,
    mean_weight: f32,
    square_weight: f32,
    halvings: f32,
}

fn judge(s: ptr<function, State>, tried: ptr<function, Sums>, step: Vector, finite: bool) -> bool {
    (*s).memory.halvings += f32(!finite | ((*s).idle % PLATEAU == PLATEAU - 1.0));
    return finite;
}

fn learn(s: ptr<function, State>, tried: ptr<function, Sums>, step: Vector, taken: bool) {}

fn propose(s: ptr<function, State>, downhill: Vector) -> Vector {
    let mean_weight = mix(1.0, (*s).memory.mean_weight, MEAN_DECAY);
    let square_weight = mix(1.0, (*s).memory.square_weight, SQUARE_DECAY);
    (*s).memory.mean_weight = mean_weight;
    (*s).memory.square_weight = square_weight;
    // A huge gradient of long ago, such as that of two atoms that start close, must not freeze the search.
    let recent = 100.0 * max(max(largest(downhill), largest((*s).memory.mean)), min((*s).steepest, 1.0));
    let most = recent * recent;
    var direction: Vector;
    for (var j = 0; j < N; j++) {
        let pull = clamp(downhill[j], -1e18, 1e18);
        let mean = mix(pull, (*s).memory.mean[j], MEAN_DECAY);
        let square = min(mix(pull * pull, (*s).memory.square[j], SQUARE_DECAY), most * square_weight);
        (*s).memory.mean[j] = mean;
        (*s).memory.square[j] = square;
        direction[j] = select(0.0, mean / mean_weight * inverseSqrt(square / square_weight), square > 0.0);
    }
    return moved((*s).x, direction, learning_rate * exp2(-(*s).memory.halvings));
}
