// The negative log-likelihood of a track under a Kalman filter of position and speed, by the logarithms of its noises.
const SAMPLES = 100;
const MOTION = mat2x2f(1.0, 0.0, 1.0, 1.0);

fn kalman(log_noise: vec3f, track: array<f32, SAMPLES>) -> f32 {
    let noise = exp(log_noise);
    var state = vec2f(0.0);
    var spread = mat2x2f(1.0, 0.0, 0.0, 1.0);
    var total = 0.0;
    for (var i = 0; i < SAMPLES; i++) {
        state = MOTION * state;
        spread = MOTION * spread * transpose(MOTION) + mat2x2f(noise.x, 0.0, 0.0, noise.y);
        let surprise = track[i] - state.x;
        let variance = spread[0][0] + noise.z;
        let gain = spread[0] / variance;
        state += gain * surprise;
        spread -= mat2x2f(gain * spread[0][0], gain * spread[1][0]);
        total += 0.5 * (log(variance) + surprise * surprise / variance);
    }
    return total + 0.05 * dot(log_noise, log_noise);
}
