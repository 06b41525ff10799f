// The price of an American put, by a binomial tree whose levels overwrite one array.
const LEVELS = 32;

fn american(spot: f32, strike: f32, volatility: f32, rate: f32, years: f32) -> f32 {
    let dt = years / LEVELS;
    let up = exp(volatility * sqrt(dt));
    let growth = exp(rate * dt);
    let rise = (growth - 1.0 / up) / (up - 1.0 / up);
    var worth: array<f32, LEVELS + 2>;
    for (var level = LEVELS; level >= 0; level--) {
        var price = spot * exp(-volatility * sqrt(dt) * f32(level));
        for (var node = 0; node <= level; node++) {
            let held = mix(worth[node], worth[node + 1], rise) / growth;
            worth[node] = max(held, strike - price);
            price *= up * up;
        }
    }
    return worth[0];
}
