// Circular functions and their inverses, in the width `real`.

const PI = 3.141592653589793;

// (head + tail) * π/2, with most of it exact.
fn radians_of(head: real, tail: real) -> real {
    return fma(head, real(2), opaque(fma(head, real(-0.4292036732051034), tail * (PI / 2.0))));
}

fn angle_of(x: real) -> Angle {
    var angle = near_angle(x);
    if rare(abs(x) > TURN_LIMIT) {
        angle = far_angle(abs(x));
        if x < 0.0 {
            angle = opposite(angle);
        }
        angle.rest = select(nan(), angle.rest, is_finite(x));
    }
    return angle;
}

fn sine_and_cosine(angle: Angle) -> vec2<real> {
    let r = angle.rest;
    let z = r * r;
    return turned(fma(sin_poly(z), z * r, r), fma(cos_poly(z), z, real(1)), angle.turns);
}

fn mg_sin(x: real) -> real {
    return sine_and_cosine(angle_of(x)).x;
}

fn mg_cos(x: real) -> real {
    return sine_and_cosine(angle_of(x)).y;
}

fn mg_tan(x: real) -> real {
    let angle = angle_of(x);
    let r = angle.rest;
    let sides = turned(fma(tan_poly(r * r), r * r * r, r), 1.0, angle.turns);
    return sides.x / sides.y;
}

// asin(|x|) up to 1/2, and acos(|x|) / 2 beyond.
fn small_arc(x: real) -> real {
    let beyond = abs(x) > 0.5;
    let z = select(x * x, fma(abs(x), real(-0.5), real(0.5)), beyond);
    let s = select(abs(x), sqrt(z), beyond);
    return opaque(fma(asin_poly(z), z * s, s));
}

fn mg_asin(x: real) -> real {
    let arc = small_arc(x);
    return with_sign_of(x, select(arc, fma(arc, real(-2), real(PI / 2.0)), abs(x) > 0.5));
}

fn mg_acos(x: real) -> real {
    let arc = with_sign_of(x, small_arc(x));
    return select(PI / 2.0 - arc, fma(arc, real(2), select(real(0), real(PI), x < 0.0)), abs(x) > 0.5);
}

fn mg_atan2(y: real, x: real) -> real {
    let steep = abs(y) > abs(x);
    let q = select(abs(y), abs(x), steep) / select(abs(x), abs(y), steep);
    var arc = fma(atan_poly(q * q), q * q * q, q);
    // Two zeros or two infinities have no quotient.
    arc = select(arc, select(real(PI / 4.0), real(0), x == 0.0), abs(x) == abs(y));
    arc = select(arc, PI / 2.0 - arc, steep);
    return with_sign_of(y, select(arc, PI - arc, x < 0.0));
}

fn mg_atan(x: real) -> real {
    return mg_atan2(x, 1.0);
}
