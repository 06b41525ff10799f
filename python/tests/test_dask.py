"""Fits of Dask arrays equal those of NumPy's."""

import os
import signal
import sys
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, as_completed, futures_of
from numpy.testing import assert_allclose, assert_array_equal

import manygrad as mg

START = {"a": "max(data)", "tau": 1, "c": 0}
decay = lambda t, a, tau, c: a * np.exp(-t / tau) + c


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("model", ["a*exp(-t/tau) + c", decay], ids=["formula", "traced"])
def test_fit_on_two_workers(model, client, decays):
    t, y = decays[0], decays[1].reshape(5, 8, 30)
    options = {"start": {**START, "tau": np.linspace(1, 2, 8)}, "mask": y[..., 0] > 7, "sigma": np.sqrt(y), "t": t}
    lazy = mg.fit(model, da.from_array(y, (2, 3, 10)), **options, covariance=True)
    assert isinstance(lazy.params["tau"], da.Array) and lazy.covariance.shape == (5, 8, 3, 3)
    found, expected = lazy.compute(scheduler=client), mg.fit(model, y, **options, covariance=True)
    assert list(found) == list(expected)
    for name in expected:
        assert_array_equal(found[name], expected[name], name)


def test_curve_fit_with_an_x_for_each_curve(client, decays):
    t, y = decays[0] * np.linspace(1, 2, 40)[:, None], decays[1]
    lazy = mg.curve_fit(decay, da.from_array(t, 7), da.from_array(y, (9, -1)), bounds=(0, 20))
    for found, expected in zip(client.compute(lazy, sync=True), mg.curve_fit(decay, t, y, bounds=(0, 20)), strict=True):
        assert_array_equal(found, expected)


def test_a_worker_is_killed_midway(client, decays):
    t, y = decays
    slowly = lambda block: time.sleep(0.1) or block
    popt, _ = mg.curve_fit(decay, t, da.from_array(y, (1, -1)).map_blocks(slowly, meta=y[:0]))
    pids = client.run(os.getpid)
    popt = client.persist(popt)
    chunks = futures_of(popt)
    done = next(as_completed(chunks, loop=client.loop))
    os.kill(pids[client.who_has([done])[done.key][0]], signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)
    assert not all(chunk.done() for chunk in chunks)
    assert_array_equal(client.compute(popt, sync=True), mg.curve_fit(decay, t, y)[0])


def test_nothing_is_read_until_it_is_computed_but_errors_come_at_once(decays):
    unreadable = da.from_delayed(dask.delayed(lambda: 1 / 0)(), (10**9, 30), float)
    assert mg.curve_fit(decay, decays[0], unreadable)[1].shape == (10**9, 3, 3)
    with pytest.raises(ValueError, match="`t`"):
        mg.fit(decay, unreadable, start=START)


def test_a_closure_is_read_at_the_call():
    x, y, lazy = np.arange(1.0, 5), da.ones((2, 4)), []
    for k in (1.0, 2.0):
        lazy.append(mg.curve_fit(lambda x, a: k * a + 0 * x, x, y)[0])  # noqa: B023
    assert_allclose(np.array(dask.compute(*lazy))[:, 0, 0], [1, 0.5])


def test_a_module_that_differs_where_it_is_computed_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "a_model.py").write_text("K = 7.0\ndef line(x, a): return K * a * x\n")
    monkeypatch.syspath_prepend(tmp_path)
    module, x = __import__("a_model"), np.arange(1.0, 5)
    popt, _ = mg.curve_fit(module.line, x, da.from_array(np.array([14 * x])))
    assert_allclose(popt.compute(), 2)
    module.K = 9.0
    with pytest.raises(mg.TraceError, match="global"):
        popt.compute()
