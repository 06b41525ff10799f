"""Derives the constants and polynomials of the math library: writes f32/fitted.wgsl and f64/fitted.wgsl.

Run `python shaders/math/fit.py`; it needs NumPy and mpmath. Each polynomial gets the lowest degree that keeps its share
of the function's relative error under a tolerance, counted in roundings (2^-24 or 2^-53).
"""

from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.prec = 160
HALF = mp.mpf(1) / 2


def rounded(x, bits):
    with mp.workprec(bits):
        return +mp.mpf(x)


def pieces(x, widths):
    """Numbers of these many bits whose sum is close to x."""
    parts = []
    for bits in widths:
        parts.append(rounded(x - sum(parts), bits))
    return parts


def minimax(basis, target):
    """Lawson's iteration: least squares, reweighted toward the points that err most."""
    share, norms = np.ones(len(target)), np.linalg.norm(basis, axis=0)
    for _ in range(20):
        root = np.sqrt(share / share.sum())
        solution = np.linalg.lstsq(basis / norms * root[:, None], target * root, rcond=1e-15)[0] / norms
        share = root**2 * (abs(basis @ solution - target) + 1e-60)
    return solution


def fit(function, weight, low, high, tolerance, bits):
    """Coefficients from the constant up. Each is rounded in turn, and the later ones make up for it."""
    xs = [low + (high - low) * (1 + mp.cospi((i + HALF) / 160)) / 2 for i in range(160)]
    weights = [abs(weight(x)) * 2**bits for x in xs]
    values = [function(x) for x in xs]

    def errors(coefficients):
        return np.array(
            [
                float((y - mp.polyval(coefficients, x, asc=True)) * w)
                for x, y, w in zip(xs, values, weights, strict=True)
            ]
        )

    def improve(coefficients, first):
        basis = np.vander(np.array(xs, float), len(coefficients), increasing=True) * np.array(weights, float)[:, None]
        steps = minimax(basis[:, first:], errors(coefficients))
        coefficients[first:] = [c + mp.mpf(step) for c, step in zip(coefficients[first:], steps, strict=True)]

    coefficients = [mp.mpf(0)]
    while abs(errors(coefficients)).max() > tolerance:
        coefficients.append(mp.mpf(0))
        improve(coefficients, 0)
    for at in range(len(coefficients)):
        improve(coefficients, at)
        coefficients[at] = rounded(coefficients[at], bits)
    return coefficients


def polynomials(bits):
    """Name, what it is a part of, the function, its weight in the result, the interval and the tolerance."""
    single = bits == 24
    eighth_turn = (mp.pi / 4 * 1.002) ** 2
    root = mp.findroot(mp.digamma, 1.46)

    def odd(name, f, top, tolerance=0.3):
        def part(z):
            return (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

        return name, f"{name}(x) = x + x³ p(x²)", part, lambda z: z / (1 + z * part(z)), 0, top, tolerance

    def growth(name, rate):
        # The top third of the interval serves only the last binade before overflow, so it may err more.
        def weight(r):
            return r * mp.exp(-r * rate) * (1 if r * rate < 0.36 else 0.3)

        return name, f"{name}(x) = 1 + x p(x)", lambda r: mp.expm1(r * rate) / r, weight, -0.35 / rate, 0.7 / rate, 0.45

    def atanh_part(z):
        return 2 / mp.ln2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z

    def erfc_part(q):
        x = 2 * (1 + q) / (1 - q)
        return mp.log(mp.erfc(x) * (2 * x + 0.75)) + x * x

    def lgamma_part(t):
        return mp.loggamma(t + 2) / (t * (t + 1))

    def stirling_part(y):
        x = 1 / mp.sqrt(y)
        return x * (mp.loggamma(x) - (x - HALF) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)

    def digamma_part(t):
        return mp.digamma(t + 2) / (t + 2 - root)

    def digamma_tail(y):
        return (mp.digamma(1 / mp.sqrt(y)) + mp.log(y) / 2 + mp.sqrt(y) / 2) / y

    return [
        growth("exp", 1),
        growth("exp2", mp.ln2),
        ("expm1", "expm1(x) = x + x² p(x)", lambda r: (mp.expm1(r) - r) / r**2,
         lambda r: r * r / mp.expm1(r) * (1 if r < 0.36 else 0.2), -0.35, 0.7, 0.3),
        ("log", "log(1 + x) = x + x² p(x)", lambda f: (mp.log1p(f) - f) / f**2,
         lambda f: f * f / mp.log1p(f), -0.293, 0.4143, 0.6),
        ("atanh", "log2((1 + x) / (1 - x)) = 2x / ln 2 + x³ p(x²)", atanh_part,
         lambda z: z * (32 if single else 256), 0, 0.0076 if single else 0.0019, 0.2),
        odd("sin", mp.sin, eighth_turn),
        ("cos", "cos(x) = 1 + x² p(x²)", lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
         lambda z: z / mp.cos(mp.sqrt(z)), 0, eighth_turn, 0.3),
        odd("tan", mp.tan, eighth_turn, 0.2),
        odd("asin", mp.asin, 0.25, 0.15),
        odd("atan", mp.atan, 1),
        odd("sinh", mp.sinh, 1),
        ("erf", "erf(x) = x p(x²)", lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z), lambda z: 1, 0, 1, 0.3),
        ("erf_tail", "erf(1 + x) = 1 - exp2(p(x))", lambda u: mp.log(mp.erfc(1 + u), 2),
         lambda u: mp.erfc(1 + u) + mp.mpf(2) ** -bits, 0, 3 if single else 5, 0.3),
        ("erfc", "erfc(x) = exp(p((x - 2) / (x + 2)) - x²) / (2x + 0.75)", erfc_part,
         lambda q: 1, -0.6, 0.65 if single else 0.86, 0.15),
        ("lgamma", "lgamma(x) = (x - 1) (x - 2) p(x - 2)", lgamma_part, lambda t: 1 / lgamma_part(t), -1, 1, 0.15),
        ("stirling", "lgamma(x) = (x - 1/2) log(x) - x + log(2π) / 2 + p(1/x²) / x", stirling_part,
         lambda y: 4 * y, 0, 1 / 9, 0.2),
        ("digamma", "digamma(x) = (x - DIGAMMA_ROOT) p(x - 2)", digamma_part,
         lambda t: 1 / digamma_part(t), -1, 1, 0.2),
        ("digamma_tail", "digamma(x) = log(x) - 1/(2x) + p(1/x²) / x²", digamma_tail, lambda y: y, 0, 1 / 9, 0.2),
    ]  # fmt: skip


def source(bits):
    single = bits == 24

    def text(x):
        return str((np.float32 if single else np.float64)(rounded(x, bits))) + ("f" if single else "lf")

    def constant(name, parts):
        listed = ", ".join(map(text, parts))
        return f"const {name} = {listed};" if len(parts) == 1 else f"const {name} = array({listed});"

    lines = [
        "// Written by fit.py. An array is a sum of pieces, all but the last short enough to multiply exactly.",
        "",
    ]
    halves = [bits // 2, bits]
    for name, value, widths in [
        ("LN2", mp.ln2, halves),
        ("LOG10_2", mp.log10(2), halves),
        ("TWO_LOG2_E", 2 / mp.ln2, halves),
        ("DIGAMMA_ROOT", mp.findroot(mp.digamma, 1.46), [bits, bits]),
        ("QUARTER_TURN", mp.pi / 2, [8, 11, 11, bits] if single else [23, 23, 23, 23, bits]),
    ]:
        lines.append(constant(name, pieces(value, widths)))

    for k in [2] if single else [1, 2, 3]:
        node = rounded(2 ** (mp.mpf(k if single else -k) / 4), bits)
        power = mp.nint(4 * mp.log(node, 2)) / 4
        parts = ", ".join(map(text, [node, power, mp.log(node, 2) - power]))
        lines.append(f"const NODE{'' if single else k} = vec3({parts}); // log2(x) = y + z")

    width, count, zeros = (32, 7, 1) if single else (24, 49, 3)
    with mp.workprec(width * count + 64):
        digits = [0] * zeros + [int(2 / mp.pi * 2 ** (width * (i + 1))) % 2**width for i in range(count)]
    lines += ["", f"// 2/π in base 2^{width}, after {zeros * width} zero bits.", "const TWO_OVER_PI = array("]
    lines += ["    " + " ".join(f"{d:#x}u," for d in digits[i : i + 9]) for i in range(0, len(digits), 9)] + [");"]

    for name, meaning, function, weight, low, high, tolerance in polynomials(bits):
        top, *rest = map(text, reversed(fit(function, weight, low, high, tolerance, bits)))
        lines += ["", f"// {meaning}", f"fn {name}_poly(x: real) -> real {{"]
        step = 4 if single else 3
        for at in range(0, len(rest), step):
            chain = "p" if at else top
            for coefficient in rest[at : at + step]:
                chain = f"fma({chain}, x, {coefficient})"
            start = "return" if at + step >= len(rest) else "p =" if at else "var p ="
            lines.append(f"    {start} {chain};")
        lines.append("}")
        print(f"{bits} bits, {name}: degree {len(rest)}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for folder, bits in [("f32", 24), ("f64", 53)]:
        (Path(__file__).parent / folder / "fitted.wgsl").write_text(source(bits))
