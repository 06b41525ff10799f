// The depth of one pixel, by marching a ray through a signed distance field: a ball and a ring blended above a floor.
fn smooth_min(a: f32, b: f32) -> f32 {
    let h = clamp(0.5 + 2.0 * (b - a), 0.0, 1.0);
    return mix(b, a, h) - 0.25 * h * (1.0 - h);
}

fn scene(p: vec3f, ball: vec4f, ring: vec2f) -> f32 {
    let to_ring = length(vec2f(length(p.xy) - ring.x, p.z)) - ring.y;
    return smooth_min(smooth_min(length(p - ball.xyz) - ball.w, to_ring), p.z + 0.5);
}

fn march(ball: vec4f, ring: vec2f, pixel: vec2f) -> f32 {
    let direction = normalize(vec3f(pixel, -2.0));
    var depth = 0.0;
    for (var i = 0; i < 64; i++) {
        let clearance = scene(vec3f(0.0, 0.0, 3.0) + depth * direction, ball, ring);
        depth += clearance;
        if clearance < 1e-4 {
            break;
        }
    }
    return depth;
}
