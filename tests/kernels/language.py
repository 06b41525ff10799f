"""Writes language.json: WGSL's built-ins and constructs, differentiated by mpmath through twins written in Python."""

import json
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as m

m.mp.dps = 60
POINT = (0.375, 1.25, -0.8125)
DIRECTION = (1.0, -0.5, 0.25)
ORDER = 4
D = m.mpf
Twin = Callable[[Any, Any, Any], Any]


def vec(*items: Any) -> Any:
    return m.matrix(items)


def mat(*columns: Any) -> Any:
    return m.matrix(columns).T


def weigh(items: Any) -> Any:
    return sum((at + 1) * item for at, item in enumerate(items))


def unit(v: Any) -> Any:
    return v / m.norm(v)


def refract(incident: Any, normal: Any, ratio: Any) -> Any:
    cosine = m.fdot(incident, normal)
    return ratio * incident - (ratio * cosine + m.sqrt(1 - ratio**2 * (1 - cosine**2))) * normal


def single(number: float) -> Any:
    return D(struct.unpack("f", struct.pack("f", number))[0])


def hermite(t: Any) -> Any:
    return 3 * t**2 - 2 * t**3


# What every expression may use. `n` is 5 and `u` is 0xf0a05u, computed so that nothing folds.
PRELUDE = """let p = vec3f(x, y, z); let q = vec3f(y * z, x, x + y); let w = vec3f(1, 2, 3); let w4 = vec4f(1, 2, 3, 4);
    let n = i32(y * 4.0 + 0.5); let u = 0xf0a00u + u32(n);"""


def q(x: Any, y: Any, z: Any) -> Any:
    return vec(y * z, x, x + y)


SAME = "sin cos tan asin acos atan sinh cosh tanh asinh atanh exp log sqrt erf erfc log1p expm1 log10 radians degrees"
EXPRESSIONS: dict[str, Twin] = {
    **{f"{f}(x * y)": lambda x, y, z, f=f: getattr(m, f)(x * y) for f in SAME.split()},  # type: ignore[misc]
    "acosh(x + y)": lambda x, y, z: m.acosh(x + y),
    "exp2(x * z) + log2(y)": lambda x, y, z: 2 ** (x * z) + m.log(y, 2),
    "inverseSqrt(x * y)": lambda x, y, z: 1 / m.sqrt(x * y),
    "lgamma(x * y) + lgamma(z)": lambda x, y, z: m.loggamma(x * y) + m.log(abs(m.gamma(z))),
    "pow(y, z) + pow(z, 3.0) + pow(2, x) + pow(z, -7.0)": lambda x, y, z: y**z + z**3 + 2**x + z**-7,
    "hypot(x, z) + hypot(3, y)": lambda x, y, z: m.hypot(x, z) + m.hypot(3, y),
    "dot(w, hypot(p, q) + erf(p))": lambda x, y, z: weigh(
        m.hypot(a, b) + m.erf(a) for a, b in zip((x, y, z), q(x, y, z), strict=True)
    ),
    "atan2(x, z) + atan2(z, y)": lambda x, y, z: m.atan2(x, z) + m.atan2(z, y),
    "abs(z) * min(x, y) / max(y, z)": lambda x, y, z: -z * x / y,
    "clamp(y, z, x) * clamp(x, z, y) + clamp(z, x, y)": lambda x, y, z: x * x + x,
    "dot(w, saturate(p) * p)": lambda x, y, z: x * x + 2 * y,
    "x * (floor(z) + 2 * ceil(y) + 4 * round(z) + 8 * trunc(y) + 16 * sign(z))": lambda x, y, z: -9 * x,
    "x * round(f32(n) * 0.5) + y * step(x, y) + z * step(y, x)": lambda x, y, z: 2 * x + y,
    "fract(z) * fract(y)": lambda x, y, z: (z + 1) * (y - 1),
    "(y % x) * (z % x)": lambda x, y, z: (y - 3 * x) * (z + 2 * x),
    "modf(3.0 * z).fract * modf(p).whole.y * y": lambda x, y, z: (3 * z + 2) * y,
    "frexp(5.0 * y).fract * f32(frexp(p).exp.x) * z": lambda x, y, z: -5 * y / 8 * z,
    "ldexp(x * y, n) + ldexp(p, vec3(-n)).z": lambda x, y, z: 32 * x * y + z / 32,
    "fma(x, y, z) * fma(p, p, q).z": lambda x, y, z: (x * y + z) * (z * z + x + y),
    "mix(y, z, x) + dot(w, mix(p, q, x))": lambda x, y, z: (
        y + (z - y) * x + weigh(vec(x, y, z) * (1 - x) + q(x, y, z) * x)
    ),
    "smoothstep(z, y, x) + smoothstep(z, x, y)": lambda x, y, z: hermite((x - z) / (y - z)) + 1,
    "dot(w, select(p, q, p < q)) * select(x, y, all(p < vec3(2.0)) && !any(p > w))": lambda x, y, z: (
        (x + 2 * y + 3 * (x + y)) * y
    ),
    "length(p) * length(z) + distance(p, q) * distance(x, y)": lambda x, y, z: (
        -m.norm(vec(x, y, z)) * z + m.norm(vec(x, y, z) - q(x, y, z)) * (y - x)
    ),
    "dot(w, normalize(p))": lambda x, y, z: weigh(unit(vec(x, y, z))),
    "dot(w, cross(p, q))": lambda x, y, z: m.det(mat([1, 2, 3], [x, y, z], list(q(x, y, z)))),
    "dot(w, reflect(p, q))": lambda x, y, z: weigh(vec(x, y, z) - 2 * m.fdot((x, y, z), q(x, y, z)) * q(x, y, z)),
    "dot(w, refract(normalize(p), normalize(q), x))": lambda x, y, z: weigh(
        refract(unit(vec(x, y, z)), unit(q(x, y, z)), x)
    ),
    "x + dot(w, refract(normalize(p), vec3f(1, 0, 0), 4.0 * y))": lambda x, y, z: x,
    "dot(w, faceForward(p, p, q) + 2.0 * faceForward(q, p, p))": lambda x, y, z: weigh(vec(x, y, z) - 2 * q(x, y, z)),
    "determinant(mat2x2f(p.xy, q.zx)) + determinant(mat3x3f(p, q, p.zxy))": lambda x, y, z: (
        x * y * z - y * (x + y) + m.det(mat([x, y, z], list(q(x, y, z)), [z, x, y]))
    ),
    "determinant(mat4x4f(p.xyzx, w4, p.zzyx, vec4f(p.yx, 1, z)))": lambda x, y, z: m.det(
        mat([x, y, z, x], [1, 2, 3, 4], [z, z, y, x], [y, x, 1, z])
    ),
    "dot(w, mat2x3f(p, q) * p.zx)": lambda x, y, z: weigh(vec(x, y, z) * z + q(x, y, z) * x),
    "dot(w.xy, p * mat2x3f(w, q))": lambda x, y, z: weigh((x, y, z)) + 2 * m.fdot((x, y, z), q(x, y, z)),
    "(transpose(mat2x3f(p, q)) * mat3x3f(w, p, q))[2][0]": lambda x, y, z: m.fdot((x, y, z), q(x, y, z)),
    "(x * mat2x3f(p, q) - mat2x3f(q, p) * y + mat2x3f())[n - 4][n - 3]": lambda x, y, z: x * (x + y) - z * y,
    "p[n % 3] * array(x, y, z, x * y, y * z, z * x)[n]": lambda x, y, z: z * z * x,
    "x * bitcast<f32>(0x3dcccccdu)": lambda x, y, z: x * single(0.1),
    "x * bitcast<f32>(bitcast<i32>(f32(n)) + (1 << 23u))": lambda x, y, z: 10 * x,
    "x * quantizeToF16(f32(n) / 7.0)": lambda x, y, z: x * struct.unpack("e", struct.pack("e", 5 / 7))[0],
    "x * unpack2x16float(pack2x16float(vec2f(1.0, f32(n) * -1e-6))).y": lambda x, y, z: -84 * x / 2**24,
    "x * dot(w4, unpack4x8unorm(u))": lambda x, y, z: x * weigh((5, 10, 15)) / 255,
    "x * dot(w4, unpack4x8snorm(~u))": lambda x, y, z: -x * weigh((6, 11, 16, 1)) / 127,
    "x * unpack2x16unorm(u).x + y * unpack2x16snorm(~u).y": lambda x, y, z: x * 0xA05 / 65535 - 16 * y / 32767,
    "x * 0x1.8p1 + y * 1e-1f + .1 * z + 2. * x + 3f * y": lambda x, y, z: 5 * x + D("3.1") * y + z / 10,
    "x * 16777217 + y * 299792458 - z * 1000000007": lambda x, y, z: x * 16777217 + y * 299792458 - z * 1000000007,
    "x * radians(1) + y * exp(1) + z * ldexp(1.0, -3) + vec2(1, 2).x / 3.0": lambda x, y, z: (
        x * m.pi / 180 + y * m.e + z / 8 + D(1) / 3
    ),
}

INTEGERS = {
    "-7 / (n - 3) + 10 * (-7 % (n - 2)) + 100 * (n / (n - 5)) + 1000 * (n % (n - 5))": 487,
    "(n * 0x7fffffff) - 0x7ffffff0 + ((-2147483643 - n) / (4 - n) >> 30u)": 9,
    "i32(-3.0 * y) + 10 * i32(u32(z)) + 100 * i32(bool(x)) + 1000 * i32(u32(-n) >> 30u)": 3097,
    "abs(-n) + 10 * sign(-n) + 100 * clamp(n, 0, 3) + 1000 * max(min(n, 9), 2)": 5295,
    "dot(vec3(n), vec3(1, -2, 4)) + (vec2(n) << vec2(1u, 2u)).y": 35,
    "((u & 0xffu) | 0x100u) ^ (1u << (u32(n) + 32u))": 0x125,
    "countOneBits(u) + 100u * countLeadingZeros(u) + 10000u * countTrailingZeros(u - 5u)": 91208,
    "firstLeadingBit(u) + 100u * firstTrailingBit(u - 1u)": 219,
    "firstLeadingBit(-n) + 10 * firstLeadingBit(4 - n) + 100 * firstTrailingBit(n - 5)": -108,
    "reverseBits(u) >> 16u": 0xA050,
    "extractBits(u, 8u, 12u) + extractBits(u, u32(n) * 8u, 4u)": 0xF0A,
    "extractBits(i32(u), 9u, 3u)": -3,
    "insertBits(u, 0xffu, 4u, u32(n))": 0xF0BF5,
    "dot4U8Packed(u, 0x01020304u)": 80,
    "dot4I8Packed(u, 0x01ff0304u)": 35,
    "pack4x8unorm(vec4f(x, y, z, 0.0))": 0xFF60,
    "pack4x8snorm(vec4f(x, y, z, 0.0))": 0x997F30,
    "pack2x16unorm(vec2f(x, z)) + (pack2x16snorm(vec2f(x, z)) >> 16u)": 24576 + 65536 - 26623,
    "pack4xI8(vec4(-n, 257, n, 0)) + pack4xU8(vec4(0u, 0u, u, 0u))": 0x0A01FB,
    "pack4xI8Clamp(vec4(-100 * n, 257, 0, 0)) + pack4xU8Clamp(vec4(0u, 0u, u, 0u))": 0xFF7F80,
    "unpack4xI8(~u).y + i32(unpack4xU8(u).z)": 4,
}

SOURCES: dict[str, Twin] = {
    """const C = 299792458; const HALF: f32 = 1; alias Real = f32; alias Pair = vec2<Real>;
    fn f(x: f32, y: f32, z: f32) -> f32 {
        const TENTH = HALF / 10;
        var big: Real = 123456789;
        return x * C + y * TENTH * big + z * 1e8 * (Real(1) / Real(3) + (Pair(1, 2) / 7).y);
    }""": lambda x, y, z: x * 299792458 + y * D("12345678.9") + z * 10**8 * 13 / 21,
    """fn mix(a: f32, b: f32, t: f32) -> f32 { return a; }
    fn erfc(a: f32) -> f32 { return 2.0 * a; }
    fn f(x: f32, y: f32, z: f32) -> f32 {
        let dpdx = erf(x); let mat_xy = y; let ptr = z;
        return hypot(mix(x, y, z), y) * dpdx + erfc(z) + f32(mat_xy < 1.3 && ptr > -0.9) * x;
    }""": lambda x, y, z: m.hypot(x, y) * m.erf(x) + 2 * z + x,
    """const K = sin(0.5); const L = log2(3) * K;
    override scale = length(vec2(3.0, 0.1)); override twice = 2 * scale;
    var<private> state = vec2(0.1, L);
    fn bump(by: f32) -> f32 { state = state.yx * by; return state.x; }
    fn f(x: f32, y: f32, z: f32) -> f32 {
        const M = exp(0.25);
        return bump(x) - twice * bump(y) + M * z;
    }""": lambda x, y, z: m.log(3, 2) * m.sin(0.5) * x - 2 * m.hypot(3, D("0.1")) * x * y / 10 + m.exp(0.25) * z,
    """const A = 0.1;
    fn scaled(A: f32) -> f32 { return A * B; }
    const B = A * 3.0;
    struct S { A: f32 }
    fn f(x: f32, y: f32, z: f32) -> f32 {
        var total = S(A).A * x;
        { let A = y * A; total += A; { const A = 0.7; total += A * z; } total += A; }
        for (var A = 0; A < 2; A++) { total += f32(A) * x * y; }
        return total + scaled(z) * A; /* 1.0 /* nested */ */
    }""": lambda x, y, z: x / 10 + y / 5 + z * D("0.73") + x * y,
    """struct Inner { weights: array<vec2f, 3>, count: i32, on: bool }
    struct Outer { items: array<Inner, 5>, turn: mat2x2f }
    fn fill(item: ptr<function, Inner>, v: vec2f) { (*item).weights[(*item).count] = v; item.count++; }
    fn made(v: vec2f, k: i32) -> Outer {
        var o: Outer;
        for (var i = 0; i < k; i++) { fill(&o.items[i % 2], v * f32(i + 1)); }
        if k > 9 { return Outer(); }
        o.turn[1] = v;
        return o;
    }
    fn f(x: f32, y: f32, z: f32) -> f32 {
        let k = i32(y * 4.0 + 0.5);
        var o = made(vec2(x, z), k);
        let before = o;
        o.items[0] = o.items[k - 4];
        let column = &o.turn[k - 4];
        (*column).x *= y;
        return before.items[k - 5].weights[2].x * o.items[0].weights[1].y + o.turn[1].x + f32(o.items[0].count);
    }""": lambda x, y, z: 20 * x * z + x * y + 2,
    """var<private> calls: i32;
    fn next() -> i32 { calls++; return calls; }
    fn f(x: f32, y: f32, z: f32) -> f32 {
        var a: array<f32, 8>;
        a[next()] += x;
        if x > 1.0 && next() > 0 { a[0] = 1.0; }
        if x < 1.0 || next() > 0 { a[next()] = y; }
        while next() < 5 { a[calls] = a[calls - 1] * z; }
        _ = next();
        return a[1] * a[4] * f32(calls);
    }""": lambda x, y, z: 6 * x * y * z * z,
    """fn f(x: f32, y: f32, z: f32) -> f32 {
        var v = x; var i = 0u;
        loop {
            let old = v;
            switch i {
                case 0u, 4u: { v *= y; }
                case 1u: { if z < 0.0 { break; } v = 0.0; }
                case 2u, default: { v += z; continue; }
                case 5u { for (;;) { v *= v; break; } }
            }
            v += 1.0;
            continuing { v += old; i += 1u; break if i > 5u; }
        }
        return v;
    }""": lambda x, y, z: (lambda v: v * v + 1 + v)((y + 1) * (4 * (2 * (x * y + 1 + x) + 1) + 3 * z) + 1),
    """enable f16;
    diagnostic(off, derivative_uniformity);
    const_assert 1.5 < 2.0;
    @group(0) @binding(0) var image: texture_2d<f32>;
    var<workgroup> tile: array<atomic<u32>, 4>;
    @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {
        atomicAdd(&tile[i], u32(f(1.0, 2.0, 3.0)));
    }
    @must_use fn f(x: f32, y: f32, z: f32,) -> f32 { let θ = x * 0.1; return θ * y * z; }""": lambda x, y, z: (
        x * y * z / 10
    ),
}


def case(source: str, twin: Twin) -> dict[str, Any]:
    def partial(*by: int) -> float:
        return float(m.chop(m.diff(twin, POINT, [by.count(axis) for axis in range(3)]), 1e-30))

    def along(t: Any) -> Any:
        return twin(*(at + t * step for at, step in zip(POINT, DIRECTION, strict=True)))

    return {
        "source": source,
        "grad": [partial(i) for i in range(3)],
        "hessian": [partial(i, j) for i in range(3) for j in range(3)],
        "derivatives": [float(m.chop(it, 1e-30)) for it in m.diffs(along, 0, ORDER)],
    }


def main() -> None:
    counts: dict[str, Twin] = {f"x * f32({it})": lambda x, y, z, n=n: x * n for it, n in INTEGERS.items()}  # type: ignore[misc]
    cases = [case(f"return {it};", twin) for it, twin in (EXPRESSIONS | counts).items()]
    cases += [case(it, twin) for it, twin in SOURCES.items()]
    head = json.dumps({"point": POINT, "direction": DIRECTION, "prelude": PRELUDE})
    lines = ",\n".join(json.dumps(it) for it in cases)
    Path(__file__).with_suffix(".json").write_text(f'{head[:-1]}, "cases": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
