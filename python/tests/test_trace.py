"""Traced functions give what NumPy gives, or are refused."""

import itertools
import math

import numpy as np
import pytest
import scipy.special as sp
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import manygrad as mg
from manygrad._trace.ufuncs import UFUNCS

EDGES = np.array([-np.inf, -40, -7.5, -3, -1, -0.3, 0, 1e-9, 0.1, 0.5, 1, 2, 2.5, 7, 30, 1e17, np.inf, np.nan])
W = np.arange(1.0, 13.0).reshape(3, 4) / 7


@pytest.mark.parametrize("name", sorted(UFUNCS.keys() - {"clip", "invert"} - {it for it in UFUNCS if "bitwise" in it}))
def test_ufuncs_agree_at_ordinary_and_special_values(name):
    ufunc = getattr(np, name, None) or getattr(sp, name)
    # SciPy's gammaln(-inf) is -inf, unlike C's.
    grid = np.meshgrid(*[EDGES[name == "gammaln" :]] * ufunc.nin)
    with np.errstate(all="ignore"):
        expected = ufunc(*grid).astype(float)
    assert_allclose(mg.Kernel(ufunc).eval(*grid).value, expected, 1e-12, 1e-15)


def assigned(v):
    out = np.zeros_like(v)
    out[1:] = v[:-1]
    view = out[::2]
    view += 1
    out[v > 1] *= 3
    return out


def accumulated(v):
    total = np.zeros(4)
    for k in range(3):
        total += v**k
    return total


def aliased(v):
    a = v * 2
    b, c = a, a.copy()
    a *= v
    return b + c


def stored(v):
    out, p = np.zeros((2, 3)), np.asarray(v, dtype=float)
    out[0, 1] = helper(p[0], p[1])
    out[1] = np.full(3, p[2]) * np.max([p[:3], p[1:]], axis=0)
    row = np.array([1.0, 2.0, 3.0])
    row[0] = max(p[3], 1.2, p[0])
    return out * row


def helper(a, b):
    return math.exp(a) * math.atan2(a, b) / math.sqrt(2 * math.pi)


def newton_root(v):
    return mg.while_loop(lambda y: abs(y * y - v[0]) > 1e-13, lambda y: (y + v[0] / y) / 2, 1.0)


def oscillator(v):
    step = lambda i, s: {"x": s["x"] + 0.01 * s["u"], "u": s["u"] - 0.01 * v[0] * np.sin(s["x"] + i)}
    return mg.for_loop(300, step, {"x": v[1:], "u": 0.0})["x"]


OF_A_VECTOR = {
    "unpack": lambda v: (lambda a, b, c, d: a * b - c / d)(*v),
    "rosenbrock": lambda v: np.sum(100 * (v[1:] - v[:-1] ** 2) ** 2 + (1 - v[:-1]) ** 2),
    "builtin sum": lambda v: sum(it**k for k, it in enumerate(v)),
    "list": lambda v: [v[0] * v[1], 2.0, np.sin(v[-1])],
    "array": lambda v: np.array([[np.cos(v[0]), -v[1]], [v[2], 1]]) @ v[:2],
    "objects": lambda v: np.exp(np.array([v[0], v[1] * 2])),
    "asarray": lambda v: np.sum(np.asarray(v) ** 2),
    "matrices": lambda v: np.tanh(W @ v) @ W,
    "einsum": lambda v: np.einsum("ij,j,k->ik", W, v, v),
    "norms": lambda v: np.linalg.norm(v) + np.linalg.norm(v, 1) + np.linalg.norm(np.outer(v, v), axis=0),
    "cross": lambda v: np.cross(v[:3], v[1:]),
    "statistics": lambda v: v.mean() + v.std(ddof=1) + np.ptp(v) + v.max() * v.prod(),
    "axes": lambda v: (W * v).sum(0) + np.min(W * v, axis=1, keepdims=True),
    "where": lambda v: np.where((v > 1) & ~(v > 1.5), np.sqrt(v), -v),
    "count": lambda v: np.sum(v > 1) * v + (v > 1).mean() + np.any(v > 1.9),
    "clip": lambda v: np.clip(v, 0.8, v[0] + 0.3) + v.clip(max=1.1),
    "select": lambda v: np.select([v < 0.9, v < 1.4], [v, v**2], 7),
    "piecewise": lambda v: np.piecewise(v, [v < 1], [np.sin, lambda it: it**2]),
    "joins": lambda v: np.concatenate([v[::-1], [1.0], np.stack([v, v * v], 1).ravel()]),
    "moves": lambda v: np.roll(np.tile(v, 2), 3).reshape(2, 4).T[[0, 2]],
    "scans": lambda v: np.cumsum(v)[1:] * np.diff(v) + np.cumprod(v)[:3] + np.trapezoid(v, v**2),
    "convolve": lambda v: np.convolve(v, [1, 2, 4], "same") + np.convolve(W.ravel(), v)[3:7],
    "interp": lambda v: np.interp(v, [0.7, 1, 1.8], [3, -1, 2]) + np.interp(1.5, [0, 1, 2, 3], v),
    "polyval": lambda v: np.polyval(v, 0.7) + np.polyval([1, 2, 3], v) + np.sinc(v),
    "weights": lambda v: (
        np.average(v, weights=v * v) + np.average(W * v, 0, [1, 2, 4]) + np.nansum(v * [1, np.nan, 1, 1])
    ),
    "ends": lambda v: np.diff(v, prepend=0) * np.diff(v, append=v[:1]) + math.log(v[0], 3),
    "traced index": lambda v: v[np.floor(v[0] * 2).astype(int) - 1],
    "long sum": lambda v: np.sum(np.cos(np.linspace(0, 9, 500) * v[0]) * v[1]),
    "long products": lambda v: np.sin(np.ones((2, 40)) @ np.tanh(np.cos(np.arange(160.0)).reshape(40, 4) @ v)),
    "special": lambda v: sp.erf(v) * sp.expit(v) + sp.gammaln(v),
    "branch": lambda v: mg.if_else(v[0] > 1, lambda: v * v[1], lambda: np.ones(4)),
    "counted loop": lambda v: mg.for_loop(np.floor(v[0] * 4), lambda i, s: s * v[1] + i, 1.0),
    **{it.__name__: it for it in (assigned, accumulated, stored, aliased, newton_root, oscillator)},
}


# These would take a scalar too.
ELEMENTWISE = {"where", "select", "piecewise", "moves", "special", "aliased"}


@pytest.mark.parametrize("name", OF_A_VECTOR)
def test_values_and_slopes_are_numpys(name, random):
    function, batch = OF_A_VECTOR[name], random.uniform(0.5, 2, (6, 4))
    r = mg.Kernel(function, shapes={"v": 4} if name in ELEMENTWISE else None).grad(batch)
    plain = lambda v: np.array(function(v.copy()), float)
    assert_allclose(r.value, [plain(v) for v in batch], 1e-11, 1e-13)
    slopes = [np.stack([plain(v + h) - plain(v - h) for h in 1e-6 * np.eye(4)], -1) / 2e-6 for v in batch]
    assert_allclose(r.grad["v"], slopes, 1e-5, 1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.interp(x, [0, 1, 2, 2], [0, 1, 2, 5]),
        lambda x: np.interp(x, [1], [4]),
        lambda x: np.nan_to_num(x * np.inf),
        lambda x: np.round(x * 100, -5),
        lambda x: np.clip(x, np.nan, 1),
    ],
)
def test_edges_are_numpys(function, dtype):
    x = np.array([-1, 2, 27, 64, 1000], dtype)
    assert_array_equal(mg.Kernel(function).eval(x).value, function(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_cubes_have_whole_roots(dtype):
    roots = np.arange(-20, 21, dtype=dtype)
    assert_array_equal(mg.Kernel(np.cbrt).eval(roots**3).value, roots)


def test_sinc_has_its_derivatives_near_zero():
    x = np.float32([1e-5, 3.3e-4, 1e-2])
    r = mg.Kernel(np.sinc).hessian(x)
    assert_allclose(r.grad["x"], -(np.pi**2) * x / 3, 1e-3)
    assert_allclose(r.hessian["x", "x"], -(np.pi**2) / 3, 1e-3)


def test_a_traced_loop_runs_on_a_gpu(random):
    batch = random.uniform(0.5, 2, (6, 4))
    on_gpu, on_cpu = (mg.Kernel(oscillator).grad(batch, device=it, precision="f32") for it in ("gpu", "cpu"))
    assert_allclose(on_gpu.grad["v"], on_cpu.grad["v"], 1e-3, 1e-5)


def test_precision_is_that_of_the_inputs():
    kernel = mg.Kernel(lambda x, y: x * y)
    single, double = np.ones(2, np.float32), np.ones(2)
    for x, y in [(single, 2.0), (single, double), (1, 2.0), (single, np.ones(2, "u1")), (single, np.float64(2))]:
        assert kernel.eval(x, y).value.dtype == np.result_type(x, y)
    assert kernel.eval(double, 1, precision=np.float32).value.dtype == np.float32


def test_inputs_have_the_axes_that_the_function_uses():
    m, v = np.arange(20.0).reshape(5, 2, 2), np.ones((5, 2))
    assert_allclose(mg.Kernel(lambda m: m[0, 1] * m[1, 0]).eval(m).value, m[:, 0, 1] * m[:, 1, 0])
    assert mg.Kernel(lambda m: np.sum(m)).eval(m).value.shape == (5, 2)
    assert mg.Kernel(lambda m: np.sum(m), shapes={"m": (2, 2)}).eval(m).value.shape == (5,)
    assert_allclose(mg.Kernel(lambda v, k: np.sum(k * v)).eval(v, np.arange(5)).value, 2 * np.arange(5))


def test_defaults_are_constants_unless_given():
    kernel = mg.Kernel(lambda x, k=3.0: k * x)
    assert dict(kernel.grad(2.0).grad) == {"x": 3}
    assert dict(kernel.grad(2.0, k=5).grad) == {"x": 5, "k": 2}


OFFSET = 1.0


def test_changed_closures_globals_and_arrays_are_seen(monkeypatch):
    scale, table = 2.0, np.array([1.0, 2.0])
    kernel = mg.Kernel(lambda x: scale * x + OFFSET + np.sum(table * x), shapes={"x": ()})
    assert kernel.eval(1.0).value == 6
    scale = 3.0
    assert kernel.eval(1.0).value == 7
    monkeypatch.setitem(globals(), "OFFSET", 2.0)
    assert kernel.eval(1.0).value == 8
    table[0] = 2
    assert kernel.eval(1.0).value == 9


def test_stop_gradient():
    assert mg.Kernel(lambda x: x * mg.stop_gradient(x)).grad(3.0).grad["x"] == 3


def test_an_if_names_its_line_and_suggests_where():
    def kink(x):
        if x > 0:
            return x
        return -x

    line = kink.__code__.co_firstlineno + 1
    with pytest.raises(mg.TraceError, match=rf"(?s)test_trace.py:{line}: .*np\.where.*if x > 0"):
        mg.Kernel(kink).eval(1.0)


def swallowed(x):
    try:
        return float(x)
    except Exception:
        return 0.0


def changed_behind_a_name(x):
    total = np.zeros(2)
    other = total
    total += x
    return other


def counted_outside(x):
    counts = itertools.count()
    return mg.for_loop(3, lambda i, s: s + next(counts), x)


def leaked(x):
    kept = []
    mg.for_loop(3, lambda i, s: kept.append(s * x) or s, x)
    return kept[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: math.floor(x),
        lambda x: float(x) * x,
        lambda x: sorted([x, 0])[0],
        lambda x: x and 1,
        lambda x: sum(range(x)),
        lambda x: sp.j0(x),
        lambda x: np.exp(1j * x).real,
        lambda x: np.sort(np.stack([x, -x]))[0],
        lambda x: np.fromiter([x, x], float).sum(),
        lambda x: scipy.stats.norm.pdf(x),
        lambda x: x if isinstance(x, float) else 0 * x,
        lambda x: x + np.random.normal(),
        lambda x: {2.0: 1.0}.get(x, 0.0) + x,
        lambda x: np.ma.array([1, 2], mask=[0, 1]) * x,
        lambda x: None,
        counted_outside,
        swallowed,
        changed_behind_a_name,
        leaked,
    ],
)
def test_what_cannot_be_traced_is_refused(function):
    with pytest.raises(mg.TraceError):
        mg.Kernel(function).eval(2)


def test_a_functions_own_error_comes_through():
    with pytest.raises(NameError):
        mg.Kernel(lambda x: x + eval("undefined")).eval(1.0)


def test_an_index_out_of_range_names_its_line():
    with pytest.warns(RuntimeWarning, match="test_trace.py"):
        r = mg.Kernel(lambda v, i: v[i], shapes={"v": 2}).eval([5, 6], [-1, 2])
    assert (r.value[0], r.status[1]) == (6, "index_out_of_range")
