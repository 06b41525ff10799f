"""Threads, Ctrl-C, progress and forks."""

import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import manygrad as mg

SPIN = mg.Kernel("fn f(x: f32, n: i32) -> f32 { var y = x; for (var i = 0; i < n; i++) { y = cos(y); } return y; }")


@pytest.mark.parametrize("evaluations", [1, 100_000])
def test_ctrl_c_stops_a_run_while_other_threads_go_on(evaluations):
    x = np.ones(evaluations)
    # A quick run first, so that the long one is taken for quick too.
    for _ in range(2):
        SPIN.eval(x=x, n=0, max_steps=2**31)
    # The timer's thread needs the GIL, and the run would take minutes.
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            SPIN.eval(x=x, n=2**31 - 1, max_steps=2**31)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert SPIN.eval(x=0, n=1).value == 1


def test_threads_share_a_kernel():
    kernel = mg.Kernel(lambda x, k: np.sum(k * x**2))

    def work(n):
        return kernel.grad(x=np.ones((500, 2 + n % 3)), k=n).grad["x"].mean()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == list(range(0, 80, 2))


def test_progress_reaches_a_function_or_stderr(capsys):
    seen = []
    SPIN.eval(x=np.ones(500), n=3, progress=lambda *counts: seen.append(counts))
    assert seen[-1] == (500, 500)
    SPIN.eval(x=np.ones(500), n=3)
    assert capsys.readouterr().err == ""
    SPIN.eval(x=np.ones(500), n=3, progress=True)
    assert "500 of 500" in capsys.readouterr().err


def test_an_error_in_the_progress_function_ends_the_run():
    with pytest.raises(ZeroDivisionError):
        SPIN.eval(x=np.ones(100_000), n=9_000_000, progress=lambda *counts: 1 / 0)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_runs_after_its_parent_has():
    x = np.linspace(0, 1, 200_000)
    expected = SPIN.eval(x=x, n=20).value
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=lambda: theirs.send(SPIN.eval(x=x, n=20).value), daemon=True)
    child.start()
    assert ours.poll(60)
    assert_array_equal(ours.recv(), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_is_refused_its_parents_gpu():
    def in_child():
        with pytest.raises(mg.DeviceError, match="spawn"):
            SPIN.eval(x=1.0, n=1, device="gpu")

    SPIN.eval(x=1.0, n=1, device="gpu")
    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
