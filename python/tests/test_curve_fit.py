"""`curve_fit` against SciPy's."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.special as sp
from numpy.testing import assert_allclose, assert_array_equal

import manygrad as mg

X = np.linspace(0.1, 10, 60)
GRID = np.array(np.meshgrid(np.arange(8.0), np.arange(7.0)))
TIGHT = {"ftol": 1e-14, "xtol": 1e-14}


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


def peaks(x, *params):
    y = np.zeros_like(x)
    for i in range(0, len(params), 3):
        centre, height, width = params[i : i + 3]
        y += height * np.exp(-(((x - centre) / width) ** 2))
    return y


def spot(xy, height, x0, y0, sx, sy, theta, offset):
    x, y = xy
    u = (x - x0) * np.cos(theta) + (y - y0) * np.sin(theta)
    v = (y - y0) * np.cos(theta) - (x - x0) * np.sin(theta)
    return (offset + height * np.exp(-(u**2) / (2 * sx**2) - v**2 / (2 * sy**2))).ravel()


def onset(t, t0, a, k):
    y = np.ones_like(t)
    late = t > t0
    y[late] = 1 + a * (1 - np.exp(-k * (t[late] - t0)))
    return y


def reconvolved(t, a, tau):
    response = np.exp(-((t - 1) ** 2) / 0.1)
    return np.convolve(a * np.exp(-t / tau), response / response.sum())[: len(t)]


def growth(t, rate, most):
    return mg.for_loop(50, lambda i, n: n + t / 50 * rate * n * (1 - n / most), 0.2)


def kepler(t, e, size):
    anomaly = mg.while_loop(lambda u: abs(u - e * np.sin(u) - t) > 1e-13, lambda u: t + e * np.sin(u), t)
    return size * np.cos(anomaly)


def hinge(x, x0, y0, k1, k2):
    return np.piecewise(x, [x < x0], [lambda x: y0 + k1 * (x - x0), lambda x: y0 + k2 * (x - x0)])


def two_phases(t, a, k):
    y = np.empty(len(t))
    y[t < 5] = a * t[t < 5]
    y[t >= 5] = 5 * a * math.exp(5 * k) * np.exp(-k * t[t >= 5])
    return y


def normalized(x, mu, s, area):
    shape = np.exp(-0.5 * ((x - mu) / s) ** 2)
    return area * shape / shape.sum()


def tailed(x, a, mu, s, k):
    return a * k / 2 * np.exp(k / 2 * (2 * mu + k * s**2 - 2 * x)) * sp.erfc((mu + k * s**2 - x) / (np.sqrt(2) * s))


MODELS = {
    "decay": (decay, [3, 2, 0.5]),
    "michaelis": (lambda s, top, km: top * s / (km + s), [4, 1.5]),
    "hill": (lambda x, low, high, ec50, n: low + (high - low) / (1 + (ec50 / x) ** n), [0.5, 4, 3, 2.2]),
    "lorentzian": (lambda x, a, x0, g: a / np.pi * g / ((x - x0) ** 2 + g**2), [9, 4, 0.8]),
    "ringdown": (lambda t, a, k, w, phase: a * np.exp(-k * t) * np.cos(w * t + phase), [3, 0.2, 2, 0.5]),
    "power law": (lambda x, a, b, c: a * np.power(x, b) + c, [2, 0.6, 1]),
    "stretched": (lambda t, a, tau, beta: a * np.exp(-((t / tau) ** beta)), [4, 3, 0.7]),
    "edge": (lambda x, a, x0, s: a * (1 + sp.erf((x - x0) / s)) / 2, [3, 5, 1.2]),
    "sigmoid": (lambda x, a, x0, k: a * sp.expit(k * (x - x0)), [3, 5, 1.2]),
    "gamma": (lambda x, a, k, s: a * x ** (k - 1) * np.exp(-x / s) / (sp.gamma(k) * s**k), [20, 3, 1.1]),
    "polynomial": (lambda x, *p: np.polyval(p, (x - x.mean()) / x.std()), [1, -2, 0.5, 3]),
    "planck": (lambda x, a, t: a * 1e-30 * (x * 1e10) ** 3 / np.expm1(4.8e-11 * x * 1e10 / t), [2, 0.9]),
    "saturating": (lambda x, k, top: np.minimum(k * x, top), [0.8, 4]),
    "constant": (lambda x, c: c, [2]),
    "spot": (spot, [5, 3.2, 2.9, 1, 2, 0.4, 1]),
    **{
        model.__name__: (model, truth)
        for model, truth in [
            (peaks, [3, 2, 0.8, 7, 3, 1.1]),
            (onset, [3.1, 4, 0.7]),
            (reconvolved, [5, 2]),
            (growth, [0.9, 4]),
            (kepler, [0.4, 3]),
            (hinge, [4.2, 2, 1, -0.5]),
            (two_phases, [1.5, 0.4]),
            (normalized, [5, 1.3, 60]),
            (tailed, [12, 3, 0.6, 0.7]),
        ]
    },
}


def assert_agree(ours, scipys, tolerance=1e-3):
    """The parameters agree to a share of a standard error, and the covariances to that share of their scale."""
    error = np.sqrt(np.diag(scipys[1]))
    assert_allclose(ours[0] / error, scipys[0] / error, 0, tolerance)
    assert_allclose(ours[1] / np.outer(error, error), scipys[1] / np.outer(error, error), 0, tolerance)


@pytest.mark.parametrize("name", MODELS)
def test_typical_models_agree_with_scipy(name, random):
    (model, truth), x = MODELS[name], GRID if name == "spot" else X
    y = model(x, *truth) + random.normal(0, 0.05, (3, 56 if name == "spot" else 60))
    p0 = np.multiply(truth, 1.1)
    expected = [scipy.optimize.curve_fit(model, x, curve, p0, **TIGHT) for curve in y]
    assert_agree(mg.curve_fit(model, x, y[0], p0), expected[0])
    for ours, scipys in zip(zip(*mg.curve_fit(model, x, y, p0), strict=True), expected, strict=True):
        assert_agree(ours, scipys, 1e-2)


SIGMA = np.linspace(0.02, 0.2, 30)
CORRELATED = np.outer(SIGMA, SIGMA) * 0.6 ** abs(np.subtract.outer(np.arange(30), np.arange(30)))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sigma": SIGMA},
        {"sigma": 0.3, "absolute_sigma": True},
        {"sigma": CORRELATED},
        {"sigma": CORRELATED, "absolute_sigma": True},
        {"bounds": (0, 20)},
        {"bounds": ([0, 0, 1.1], np.inf), "method": "trf"},
        {"bounds": scipy.optimize.Bounds([0, 0.1, -np.inf], [np.inf, 9, 0.9])},
        {"method": "trf", "loss": "huber", "f_scale": 0.06},
        {"method": "trf", "loss": "cauchy", "f_scale": 0.1},
        {"jac": lambda t, a, tau, c: np.c_[np.exp(-t / tau), a * t / tau**2 * np.exp(-t / tau), t**0], "maxfev": 500},
    ],
    ids=lambda it: " ".join(it),
)
def test_arguments_mean_what_they_do_in_scipy(options, decays):
    t, y = decays
    expected = scipy.optimize.curve_fit(decay, t, y[0], full_output=True, **options, **TIGHT, gtol=1e-14)
    found = mg.curve_fit(decay, t, y[0], full_output=True, **options)
    assert_agree(found, expected)
    assert_allclose(found[2]["fvec"], expected[2]["fvec"], 0, 1e-4)
    assert found[4] == 1
    assert_agree([it[0] for it in mg.curve_fit(decay, t, y[:4], **options)], expected, 1e-2)


@pytest.mark.parametrize("sigma", [None, SIGMA, CORRELATED], ids=["none", "errors", "covariance"])
def test_nan_policy(sigma, decays):
    t, y = decays[0], decays[1][0]
    t[3], y[7] = np.nan, np.nan
    options = {"sigma": sigma, "nan_policy": "omit"}
    expected = scipy.optimize.curve_fit(decay, t, y, **options, **TIGHT)
    assert_agree(mg.curve_fit(decay, t, y, **options), expected)
    assert_agree(mg.curve_fit(decay, pd.Series(t), pd.Series(y), **options), expected)
    assert_agree(mg.curve_fit(decay, np.ma.masked_invalid(t), np.ma.masked_invalid(y), sigma=sigma), expected)
    for policy in (None, "raise", "propagate"):
        with pytest.raises(ValueError, match="nan_policy"):
            mg.curve_fit(decay, t, y, nan_policy=policy)


def test_each_curve_may_have_its_own_x_start_sigma_bounds_and_gaps(decays, random):
    t, y = decays[0] + random.uniform(0, 0.1, (2, 3, 30)), decays[1][:6].reshape(2, 3, 30)
    y[0, 1, 4], t[1, 1, 9] = np.nan, np.nan
    p0, sigma = random.uniform(1, 2, (2, 3, 3)), random.uniform(1, 2, (3, 30))
    upper = random.uniform(6, 9, (2, 3, 3))
    popt, pcov = mg.curve_fit(decay, t, y, p0, sigma, bounds=(0, upper), nan_policy="omit")
    for at in np.ndindex(2, 3):
        own = {"bounds": (0, upper[at]), "nan_policy": "omit", **TIGHT}
        expected = scipy.optimize.curve_fit(decay, t[at], y[at], p0[at], sigma[at[1]], **own)
        assert_agree((popt[at], pcov[at]), expected, 1e-2)


@pytest.mark.parametrize("curves", [2, 3])
def test_rows_of_x_are_predictors_if_the_model_says_so(curves, random):
    x, plane = random.normal(size=(2, 20)), lambda x, a, b: a * x[0] + b * x[1]
    truth = random.normal(size=(curves, 2))
    assert_allclose(mg.curve_fit(plane, x, truth @ x)[0], truth, 1e-6)
    assert_allclose(mg.curve_fit(lambda x, a: a * x, x, x * [[2], [3]])[0], [[2], [3]], 1e-6)


@pytest.mark.parametrize("scale", [lambda t: t - t[0], lambda t: t / t.max()], ids=["first", "greatest"])
def test_gaps_that_would_change_a_models_x_are_refused_in_a_batch(scale, decays):
    (t, y), model = decays, lambda t, a, tau, c: decay(scale(t), a, tau, c)
    y[1] = np.nan
    with pytest.warns(mg.OptimizeWarning, match="1 of 40"):
        mg.curve_fit(model, t, y, nan_policy="omit")
    y[0, [0, -1]] = np.nan
    assert_agree(*(it.curve_fit(model, t, y[0], nan_policy="omit") for it in (mg, scipy.optimize)))
    for x in (t, np.tile(t, (40, 1))):
        with pytest.raises(ValueError, match="depends on x at others"):
            mg.curve_fit(model, x, y, nan_policy="omit")


def test_x_may_be_any_object(decays):
    t, y = decays[0], decays[1][0]
    expected = mg.curve_fit(decay, t, y)
    for x in ({"t": t}, pd.DataFrame({"t": t})):
        assert_agree(mg.curve_fit(lambda x, a, tau, c: decay(x["t"], a, tau, c), x, list(y)), expected)


def test_a_changed_closure_or_x_is_seen(decays):
    t, y = decays[0], decays[1][0]
    model = lambda t, a: a * np.exp(-t / tau) + table
    for tau, table in [(0.7, np.zeros(30)), (0.9, np.zeros(30)), (2.0, t / 9), (2.0, t / 7)]:  # noqa: B007
        t *= 1.01
        assert_agree(mg.curve_fit(model, t, y), scipy.optimize.curve_fit(model, t, y))


@pytest.mark.parametrize("points", [200, 700, 3000])
def test_a_lone_curve_of_any_length(points, random):
    t = np.linspace(0, 5, points)
    y = decay(t, 3, 2, 1) + random.normal(0, 0.05, points)
    assert_agree(mg.curve_fit(decay, t, y), scipy.optimize.curve_fit(decay, t, y, **TIGHT))


def reused_buffer(x, a, b):
    column = x * 1.0
    y = a * column
    column **= 2
    return y + b * column


def aliased(x, a, b):
    y = a * x
    same = y
    y += b
    return same


def guarded(x, a, b):
    try:
        return a * x + float(b)
    except BaseException:
        return a * x


def test_arrays_that_a_model_changes(random):
    y = random.normal(size=60)
    for model in (reused_buffer, aliased):
        assert_agree(mg.curve_fit(model, X, y), scipy.optimize.curve_fit(model, X, y))
    with pytest.raises(mg.TraceError):
        mg.curve_fit(guarded, X, y)


def test_a_single_failure_raises(decays):
    t, y = decays[0], decays[1][0]
    with pytest.raises(RuntimeError, match="Optimal parameters not found.*maxfev"):
        mg.curve_fit(decay, t, y, maxfev=2)
    with pytest.raises(RuntimeError, match="not finite"):
        mg.curve_fit(lambda t, a: np.log(a) * t, t, y, [-1])


def test_failures_in_a_batch_are_nan_and_one_warning(decays):
    t, y = decays
    expected = mg.curve_fit(decay, t, y)[0]
    y[3], y[5, 2:] = np.nan, np.nan
    with pytest.warns(mg.OptimizeWarning, match="2 of 40 fits failed") as caught:
        popt, pcov, info, _, ier = mg.curve_fit(decay, t, y, nan_policy="omit", full_output=True)
    assert [it.filename for it in caught] == [__file__]
    assert np.isnan(popt[[3, 5]]).all() and np.isnan(pcov[[3, 5]]).all()
    assert_array_equal(np.flatnonzero(ier == 0), [3, 5])
    assert info["status"][5] == "too_few_points"
    assert_allclose(popt[ier == 1], expected[ier == 1], 1e-4)


def test_an_unknown_covariance_is_infinite_with_scipys_warning():
    for model, x in [(lambda x, a, b: (a + b) * x, [1, 2, 3]), (lambda x, a, b: a * x + b, [1, 2])]:
        with pytest.warns(scipy.optimize.OptimizeWarning, match="could not be estimated"):
            assert np.isposinf(mg.curve_fit(model, x, [2, 4.1, 6][: len(x)])[1]).all()


def test_no_curves():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [it.shape for it in mg.curve_fit(decay, X, np.empty((0, 60)))] == [(0, 3), (0, 3, 3)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsfcn": 1e-8}, "cannot honour `epsfcn`"),
        ({"x_scale": [1, 2, 3]}, "cannot honour `x_scale`"),
        ({"loss": "soft_l1"}, "cannot honour loss"),
        ({"method": "dogbox"}, "cannot honour method"),
        ({"method": "lm", "bounds": (0, 9)}, "unconstrained"),
        ({"jac": lambda t, a, tau, c: np.ones((30, 3))}, "not the Jacobian"),
        ({"bounds": (2, 1)}, "strictly less"),
        ({"bounds": ([0, 0], 9)}, "Inconsistent shapes"),
        ({"bounds": (0, 1), "p0": [2, 2, 2]}, "outside of provided bounds"),
        ({"p0": [1, 1]}, "missing 1 required"),
        ({"sigma": [1, 2]}, "incorrect shape"),
        ({"sigma": np.zeros(30)}, "sigma is 0"),
        ({"sigma": -np.eye(30)}, "positive definite"),
        ({"xdata": np.arange(29)}, r"shape \(29,\)"),
        ({"ydata": []}, "empty"),
        ({"ydata": np.ones(30) * 1j}, "real numbers"),
        ({"xdata": [1, 2], "ydata": [1, 2]}, "must not exceed"),
    ],
)
def test_what_cannot_be_honoured_is_an_error(options, message, decays):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.curve_fit(**{"f": decay, "xdata": decays[0], "ydata": decays[1][0], **options})


@pytest.mark.parametrize("scan", [np.cumsum, lambda y: np.convolve(y, np.ones(len(y)), "same")])
def test_a_scan_of_a_huge_curve_is_refused(scan):
    x = np.ones(10**6)
    with pytest.raises(mg.TraceError, match="over the limit"):
        mg.curve_fit(lambda x, a: scan(a * x), x, x)


def test_an_if_on_a_parameter_is_refused(decays):
    with pytest.raises(mg.TraceError, match="np.where"):
        mg.curve_fit(lambda t, a: a * t if a > 0 else 0 * t, decays[0], decays[1][0])
