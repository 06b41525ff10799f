"""Hand-derived shaders: what a perfect compiler could emit.

Each has the bindings `inp`, `out`, `data` and `tape`, and computes evaluation `t` of `N`. Memory is laid out as
manygrad's is: a row-major block for each input, and in `out` the values and then a block for each input's gradient.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from . import models

HEADER = """
@group(0) @binding(0) var<storage, read> inp: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<storage, read> data: array<f32>;
@group(0) @binding(3) var<storage, read_write> tape: array<f32>;
@compute @workgroup_size(128) fn main(@builtin(global_invocation_id) id: vec3u) { let t = id.x;
"""
SIDE = 7


@dataclass(frozen=True)
class Shader:
    body: str
    #: The words of tape for each evaluation.
    tape: int = 0

    def source(self, rows: int) -> str:
        return f"const N = {rows}u;{HEADER}{self.body}}}"


def cells(*widths: int) -> list[str]:
    """The index of each scalar of inputs with these widths."""
    return [f"{sum(widths[:k])}u * N + t * {width}u + {i}u" for k, width in enumerate(widths) for i in range(width)]


def each(text: str, numbers: Iterable[object]) -> str:
    """Copies of a text, with a number for each `#`."""
    return "".join(text.replace("#", str(number)) for number in numbers)


def results(value: object, gradient: Iterable[object], places: list[str]) -> str:
    return f"out[t] = {value};" + "".join(f"out[N + {at}] = {it};" for at, it in zip(places, gradient, strict=True))


class Term:
    """A value of straight-line code that can be swept backward, for the one kernel too long to derive on paper."""

    def __init__(self, made: list["Term"], text: str, *slopes: tuple[object, object]) -> None:
        self.made, self.name, self.text, self.slopes = made, f"v{len(made)}", text, slopes
        made.append(self)

    def __str__(self) -> str:
        return self.name

    def __add__(self, b: object) -> "Term":
        return Term(self.made, f"{self} + {b}", (self, 1.0), (b, 1.0))

    def __sub__(self, b: object) -> "Term":
        return Term(self.made, f"{self} - {b}", (self, 1.0), (b, -1.0))

    def __rsub__(self, b: float) -> "Term":
        return Term(self.made, f"{b} - {self}", (self, -1.0))

    def __mul__(self, b: object) -> "Term":
        return Term(self.made, f"{self} * {b}", (self, b), (b, self))

    def __rtruediv__(self, b: float) -> "Term":
        return Term(self.made, f"{b} / {self}", (self, f"-{b} / ({self} * {self})"))

    def __radd__(self, b: float) -> "Term":
        return self + b

    def sin(self) -> "Term":
        return Term(self.made, f"sin({self})", (self, f"cos({self})"))

    def cos(self) -> "Term":
        return Term(self.made, f"cos({self})", (self, f"-sin({self})"))

    def sqrt(self) -> "Term":
        return Term(self.made, f"sqrt({self})", (self, f"0.5 / sqrt({self})"))


def reproject() -> dict[str, Shader]:
    made: list[Term] = []
    places = cells(3, 3, 1, 2, 2, 3, 2)
    inputs = [Term(made, f"inp[{at}]") for at in places]
    value = models.reproject(Term, inputs)
    body = "".join(f"let {it} = {it.text}; var d{it} = {float(it is value)};" for it in made)
    for it in reversed(made):
        body += "".join(f"d{by} += d{it} * ({slope});" for by, slope in it.slopes if isinstance(by, Term))
    return {"reverse": Shader(body + results(value, (f"d{it}" for it in inputs), places))}


def summed(width: int, terms: str) -> Shader:
    """Terms that add to the value `s` and the gradient `g` of one array `x`."""
    body = f"var x: array<f32, {width}>; var g: array<f32, {width}>; var s = 0.0;"
    body += "".join(f"x[{i}] = inp[{at}];" for i, at in enumerate(cells(width)))
    return Shader(body + terms + results("s", (f"g[{i}]" for i in range(width)), cells(width)))


def rosenbrock() -> dict[str, Shader]:
    term = """{ let a = 1.0 - x[#]; let b = x[# + 1] - x[#] * x[#]; s += a * a + 100.0 * b * b;
        g[#] += -2.0 * a - 400.0 * b * x[#]; g[# + 1] += 200.0 * b; }"""
    return {"unrolled": summed(32, each(term, range(31)))}


def cluster() -> dict[str, Shader]:
    pair = "{" + each("let d# = x[3 * I + #] - x[3 * J + #];", range(3))
    pair += """let q = 1.0 / (d0 * d0 + d1 * d1 + d2 * d2); let w = q * q * q;
        s += 4.0 * w * (w - 1.0); let f = (24.0 - 48.0 * w) * w * q;"""
    pair += each("g[3 * I + #] += f * d#; g[3 * J + #] -= f * d#;", range(3)) + "}"
    unrolled = "".join(pair.replace("I", str(i)).replace("J", str(j)) for i in range(13) for j in range(i))
    rolled = f"for (var I = 1; I < 13; I++) {{ for (var J = 0; J < I; J++) {pair} }}"
    return {"unrolled": summed(39, unrolled), "rolled": summed(39, rolled)}


def kepler() -> dict[str, Shader]:
    body = """let m = inp[t]; let e = inp[N + t]; var a = m; var am = 1.0; var ae = 0.0; var delta = 1.0;
        while abs(delta) > 0.00001 {
            let s = sin(a); let c = cos(a); let r = 1.0 / (1.0 - e * c); delta = (a - e * s - m) * r;
            let dm = ((1.0 - e * c) * am - 1.0 - delta * e * s * am) * r;
            let de = ((1.0 - e * c) * ae - s - delta * (e * s * ae - c)) * r;
            a -= delta; am -= dm; ae -= de;
        }"""
    gradient = ["e * sin(a) * am", "e * sin(a) * ae - cos(a)"]
    return {"forward": Shader(body + results("1.0 - e * cos(a)", gradient, cells(1, 1)))}


def pendulum() -> dict[str, Shader]:
    steps, span, places = models.PENDULUM_STEPS, 8, cells(1, 1, 1, 1)
    head = "var th = inp[t]; var om = inp[N + t]; let k = inp[2u * N + t]; let c = inp[3u * N + t];"
    step = "om += 0.01 * (-k * sin(th) - c * om); th += 0.01 * om;"

    forward = head + each("var p# = f32(# == 0); var q# = f32(# == 1);", range(4))
    forward += f"for (var i = 0u; i < {steps}u; i++) {{ let sn = sin(th); let kc = k * cos(th);"
    for i, direct in enumerate(["", "", "- sn", "- om"]):
        forward += f"q{i} += 0.01 * (-kc * p{i} - c * q{i} {direct}); p{i} += 0.01 * q{i};"
    forward += step + "}" + results("th * th + om * om", (f"2.0 * (th * p{i} + om * q{i})" for i in range(4)), places)

    # Every eighth state is on the tape, and the rest are replayed into registers.
    back = """{ dom += 0.01 * dth; let e = 0.01 * dom;
        dk -= e * sin(a#); dc -= e * b#; dth -= e * k * cos(a#); dom -= e * c; }"""
    reverse = f"""{head} for (var i = 0u; i < {steps // span}u; i++) {{
            tape[2u * i * N + t] = th; tape[(2u * i + 1u) * N + t] = om; {step * span}
        }}
        let s = th * th + om * om; var dth = 2.0 * th; var dom = 2.0 * om; var dk = 0.0; var dc = 0.0;
        for (var j = {steps // span}u; j > 0u; j--) {{
            th = tape[(2u * j - 2u) * N + t]; om = tape[(2u * j - 1u) * N + t];
            {each("let a# = th; let b# = om;" + step, range(span))} {each(back, reversed(range(span)))}
        }}"""
    reverse += results("s", ["dth", "dom", "dk", "dc"], places)
    return {"forward": Shader(forward), "reverse": Shader(reverse, 2 * steps // span)}


def steer() -> dict[str, Shader]:
    """The state at each knot is on the tape, and its substeps are replayed into registers."""
    substeps = range(models.SUBSTEPS)
    step = "om += 0.004 * (u - 9.81 * sin(th) - 0.5 * om); th += 0.004 * om;"
    back = "dom += 0.004 * dth; du += 0.004 * dom; dth -= 0.03924 * dom * cos(a#); dom *= 0.998;"
    body = f"""var th = 0.0; var om = 0.0; var s = 0.0;
        for (var k = 0u; k < 64u; k++) {{
            let u = inp[t * 64u + k]; tape[2u * k * N + t] = th; tape[(2u * k + 1u) * N + t] = om;
            {each(step, substeps)} s += (th - 1.0) * (th - 1.0) + 0.001 * u * u;
        }}
        out[t] = s; var dth = 0.0; var dom = 0.0;
        for (var j = 64u; j > 0u; j--) {{
            let k = j - 1u; let u = inp[t * 64u + k]; th = tape[2u * k * N + t]; om = tape[(2u * k + 1u) * N + t];
            {each("let a# = th;" + step, substeps)} dth += 2.0 * (th - 1.0); var du = 0.002 * u;
            {each(back, reversed(substeps))} out[N + t * 64u + k] = du;
        }}"""
    return {"reverse": Shader(body, 128)}


def mixture() -> dict[str, Shader]:
    three = range(3)
    start = """let w# = inp[t * 3u + #]; let m# = inp[3u * N + t * 3u + #]; let r# = 1.0 / inp[6u * N + t * 3u + #];
        let h# = w# * r#; var A# = 0.0; var B# = 0.0; var C# = 0.0;"""
    body = f"""{each(start, three)} var s = 0.0;
        for (var i = 0u; i < 1024u; i++) {{
            let x = data[i]; {each("let z# = (x - m#) * r#; let p# = h# * exp(-0.5 * z# * z#);", three)}
            let p = p0 + p1 + p2; s -= log(p); let q = 1.0 / p;
            {each("let u# = p# * q; A# += u#; B# += u# * z#; C# += u# * z# * z#;", three)}
        }}"""
    gradient = [each(slope, [k]) for slope in ["-A# / w#", "-B# * r#", "(A# - C#) * r#"] for k in three]
    return {"fused": Shader(body + results("s", gradient, cells(3, 3, 3)))}


def spot_fit() -> Shader:
    """Levenberg-Marquardt on a Gaussian spot. `inp` has the patches and then a block for each start: amplitude, x, y,
    width and offset. `out` has the cost and then a block for each parameter."""
    five, points = range(5), SIDE * SIDE
    pairs = [(i, j) for i in five for j in range(i + 1)]
    lower = [f"{i}{j}" for i, j in pairs]
    solve = ""
    for i, j in pairs:
        rest = each(f" - L{i}# * L{j}#", range(j))
        diagonal = f"let D{i} = inverseSqrt(H{i}{i} * (1.0 + lam){rest});"
        solve += diagonal if i == j else f"let L{i}{j} = (H{i}{j}{rest}) * D{j};"
    solve += "".join(f"let y{i} = (g{i}{each(f' - L{i}# * y#', range(i))}) * D{i};" for i in five)
    solve += "".join(f"let z{i} = (y{i}{each(f' - L#{i} * z#', range(i + 1, 5))}) * D{i};" for i in reversed(five))
    return Shader(f"""
        {each(f"var p# = inp[({points}u + #) * N + t]; var q# = p#; var g# = 0.0;", five)}
        {each("var H# = 0.0;", lower)}
        var best = 3e38; var lam = 0.01;
        for (var it = 0u; it <= 20u; it++) {{
            var chi = 0.0; let w = 1.0 / (q3 * q3); {each("var n# = 0.0;", five)} {each("var K# = 0.0;", lower)}
            for (var iy = 0u; iy < {SIDE}u; iy++) {{ for (var ix = 0u; ix < {SIDE}u; ix++) {{
                let dx = f32(ix) - q1; let dy = f32(iy) - q2; let d = (dx * dx + dy * dy) * w;
                let J0 = exp(-0.5 * d); let a = q0 * J0; let r = inp[t * {points}u + iy * {SIDE}u + ix] - a - q4;
                let J1 = a * dx * w; let J2 = a * dy * w; let J3 = a * d * w * q3; let J4 = 1.0; chi += r * r;
                {each("n# += J# * r;", five)} {"".join(f"K{i}{j} += J{i} * J{j};" for i, j in pairs)}
            }} }}
            let done = abs(chi - best) < 0.0001 * chi;
            if chi < best {{
                best = chi; lam *= 0.1; {each("p# = q#; g# = n#;", five)} {each("H# = K#;", lower)}
            }} else {{ lam *= 10.0; }}
            if done {{ break; }}
            {solve} {each("q# = p# + z#;", five)}
        }}
        out[t] = best; {each("out[(# + 1u) * N + t] = p#;", five)}""")


GRADIENTS: dict[str, Callable[[], dict[str, Shader]]] = {
    derive.__name__: derive for derive in [reproject, rosenbrock, cluster, kepler, pendulum, steer, mixture]
}
