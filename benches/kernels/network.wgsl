// The energy of a point under a neural network with two hidden layers, whose weights the batch shares.
const INPUTS = 8;
const HIDDEN = 24;

var<storage> first: array<array<f32, INPUTS>, HIDDEN>;
var<storage> second: array<array<f32, HIDDEN>, HIDDEN>;
var<storage> last: array<f32, HIDDEN>;

fn network(x: array<f32, INPUTS>) -> f32 {
    var hidden: array<f32, HIDDEN>;
    for (var i = 0; i < HIDDEN; i++) {
        var sum = 0.0;
        for (var j = 0; j < INPUTS; j++) { sum += first[i][j] * x[j]; }
        hidden[i] = tanh(sum);
    }
    var energy = 0.0;
    for (var i = 0; i < HIDDEN; i++) {
        var sum = 0.0;
        for (var j = 0; j < HIDDEN; j++) { sum += second[i][j] * hidden[j]; }
        energy += last[i] * tanh(sum);
    }
    for (var j = 0; j < INPUTS; j++) { energy += 0.5 * x[j] * x[j]; }
    return energy;
}
