// The infected share of a population on a given day: the SIR equations, by classic Runge-Kutta steps.
const STEPS = 48;

fn slope(state: vec2f, contact: f32, recovery: f32) -> vec2f {
    let infections = contact * state.x * state.y;
    return vec2f(-infections, infections - recovery * state.y);
}

fn epidemic(contact: f32, recovery: f32, seed: f32, day: f32) -> f32 {
    let h = day / STEPS;
    var state = vec2f(1.0 - seed, seed);
    for (var i = 0; i < STEPS; i++) {
        let k1 = slope(state, contact, recovery);
        let k2 = slope(state + 0.5 * h * k1, contact, recovery);
        let k3 = slope(state + 0.5 * h * k2, contact, recovery);
        let k4 = slope(state + h * k3, contact, recovery);
        state += h / 6.0 * (k1 + 2.0 * (k2 + k3) + k4);
    }
    return state.y;
}
