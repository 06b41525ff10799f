// Inverse kinematics: how far the hand of a seven-joint arm is from a goal, with a small cost for bending.
const JOINTS = 7;
const LINK = vec3f(0.05, 0.0, 0.3);

// Joints turn about z and y by turns.
fn rotation(joint: i32, angle: f32) -> mat3x3f {
    let c = cos(angle);
    let s = sin(angle);
    if joint % 2 == 0 {
        return mat3x3f(c, s, 0.0, -s, c, 0.0, 0.0, 0.0, 1.0);
    }
    return mat3x3f(c, 0.0, -s, 0.0, 1.0, 0.0, s, 0.0, c);
}

fn arm(angle: array<f32, JOINTS>, goal: vec3f) -> f32 {
    var hand = vec3f(0.0);
    var bending = 0.0;
    for (var joint = JOINTS - 1; joint >= 0; joint--) {
        hand = rotation(joint, angle[joint]) * (hand + LINK);
        bending += angle[joint] * angle[joint];
    }
    return dot(hand - goal, hand - goal) + 0.01 * bending;
}
