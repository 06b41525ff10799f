"""`fit` and `minimize`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manygrad as mg

FORMULA = "a*exp(-t/tau) + c"
START = {"a": "max(data)", "tau": 1, "c": 0}


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


def two_decays(t, a1, tau1, a2, tau2, c):
    return a1 * np.exp(-t / tau1) + a2 * np.exp(-t / tau2) + c


@pytest.mark.parametrize("model", ["a1*exp(-t/tau1) + a2*exp(-t/tau2) + c", two_decays], ids=["formula", "traced"])
def test_a_lifetime_image_matches_its_reference(model, root):
    y, t, mask, cost = (np.load(root / f"examples/data/flim/{it}.npy") for it in ("y", "x", "mask", "cost"))
    start = {"a1": "0.7*max(data) + 0.1", "tau1": 0.4, "a2": "0.3*max(data) + 0.1", "tau2": 2.5, "c": 0.1}
    bounds = {"a1": (0, None), "tau1": (0.05, 1), "a2": (0, None), "tau2": (1, 10), "c": (1e-6, None)}
    r = mg.fit(model, y, t=t, start=start, bounds=bounds, loss="poisson", mask=mask)
    assert_array_equal(r.status == "masked", ~mask)
    assert np.mean(r.cost[mask] < cost[mask] * (1 + 1e-6)) > 0.99


@pytest.mark.parametrize("model", [FORMULA, decay], ids=["formula", "traced"])
def test_inputs_broadcast_against_the_data(model, decays):
    t, y = decays
    y[2, 5], t[8] = np.nan, np.nan
    c = np.linspace(0.9, 1.1, 40)[:, None]
    r = mg.fit(model, y, t=t, c=c, start={"a": np.full(40, 5), "tau": 1}, covariance=True, residuals=True)
    popt, pcov = mg.curve_fit(lambda t, a, tau: decay(t, a, tau, 0), t, y - c, [5, 1], nan_policy="omit")
    assert_allclose(np.c_[r.params["a"], r.params["tau"]], popt, 1e-4)
    assert_allclose(r.covariance, pcov, 1e-3)
    assert_allclose(r.stderr["tau"] ** 2, pcov[:, 1, 1], 1e-3)
    assert_allclose(r.residuals, y - decay(t, r.params["a"][:, None], r.params["tau"][:, None], c), 0, 1e-12)
    assert r.dof[:3].tolist() == [27, 27, 26]


def test_a_gpu_finds_the_same_fits(decays):
    t, y = decays
    on_gpu, on_cpu = (mg.fit(decay, y, t=t, start=START, device=it) for it in ("gpu", "cpu"))
    assert on_gpu.device != "cpu" and (on_gpu.status == "converged").all()
    assert (abs(on_gpu.params["tau"] - on_cpu.params["tau"]) < 0.01 * on_cpu.stderr["tau"]).all()


def test_patches_and_vector_parameters():
    y, x = np.ogrid[:5, :6]
    model = mg.Kernel(lambda x, y, at, a: a * np.exp(-((x - at[0]) ** 2 + (y - at[1]) ** 2) / 4), shapes={"at": 2})
    data = [3 * np.exp(-((x - x0) ** 2 + (y - 2) ** 2) / 4) for x0 in (2.5, 3.5)]
    r = mg.fit(model, data, x=x, y=y, start={"at": [3, 2.2], "a": 1}, point_axes=2)
    assert_allclose(r.params["at"], [[2.5, 2], [3.5, 2]], 1e-6)


def test_curves_of_different_lengths():
    r = mg.fit("k * x", [2, 4, 3, 6, 9], x=[1, 2, 1, 2, 3], lengths=[2, 3], start={"k": 1})
    assert_allclose(r.params["k"], [2, 3], 1e-6)


@pytest.mark.parametrize("model", [FORMULA, decay], ids=["formula", "traced"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": None}, "`start` must be a dict"),
        ({"start": {"a": 1, "tau": 1}}, "`c`.* is missing"),
        ({"start": {**START, "tua": 1}}, "`tua`"),
        ({"c": 1}, "both a value and a start"),
        ({"bounds": {"t": (0, 1)}}, "bounds and no start"),
        ({"bounds": {"a": 0}}, "must be a pair"),
        ({"t": np.ones(7)}, r"\(7,\)"),
        ({"loss": "cubes"}, "cubes"),
        ({"max_iteration": 3}, "did you mean `max_iterations`"),
    ],
)
def test_errors_name_their_cause(model, options, message, decays):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.fit(model, decays[1], **{"t": decays[0], "start": START, **options})


def rosenbrock(x, a=1.0):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (a - x[:-1]) ** 2)


@pytest.mark.parametrize("method", ["lbfgs", "newton"])
def test_each_problem_has_its_own_data(method, random):
    a = np.linspace(0.5, 1.5, 7)
    r = mg.minimize(rosenbrock, x=random.uniform(-1, 1, (7, 2)), a=a, wrt="x", method=method)
    assert (r.status == "converged").all()
    assert_allclose(r.params["x"], np.c_[a, a**2], 1e-4)


def test_bounds_and_adam():
    r = mg.minimize("(x - 3)**2 + (y + 3)**2", x=0, y=0, bounds={"x": (None, 1)}, method="adam", learning_rate=0.1)
    assert_allclose([r.params["x"], r.params["y"], r.value], [1, -3, 4], 1e-5)


def test_sampled_starts_find_a_clusters_lowest_energy(root):
    cluster = mg.Kernel(root / "tests/kernels/workloads/cluster.wgsl", define={"ATOMS": 5})
    first, again, other = (mg.minimize(cluster, sample={"position": (-1, 1)}, starts=32, seed=it) for it in (1, 1, 2))
    assert first.start["position"].shape == (32, 5, 3)
    assert first.minima["value"][0] == pytest.approx(-9.103852)
    assert_array_equal(first.start["position"], again.start["position"])
    assert (first.start["position"] != other.start["position"]).all()


def test_a_functions_starts_are_drawn_from_a_range_or_its_bounds():
    by_range = mg.minimize(mg.Kernel(rosenbrock, shapes={"x": 3}), sample={"x": (-1, 1)}, starts=8)
    by_bounds = mg.minimize(rosenbrock, bounds={"x": (np.full(3, -2), 2)}, starts=8)
    assert_allclose([by_range.params["x"], by_bounds.params["x"]], np.ones((2, 8, 3)), 1e-4)


def test_a_while_loop_gets_the_precision_it_was_written_for():
    root_of = lambda x: mg.while_loop(lambda y: abs(y * y - x) > 1e-12, lambda y: (y + x / y) / 2, 1.0)
    r = mg.minimize(lambda x: (root_of(x) - 3) ** 2, x=[2.0, 5.0], max_steps=10**9)
    assert_allclose(r.params["x"], 9, 1e-5)
