"""Running a function on traced values, and comparing what comes of it with the function itself."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .array import expr_of
from .expr import RECORDING, Expr, Recording, TraceError, is_users, located

# Loops that take more trips than this are too slow to run in Python, for comparison.
_MOST_PLAIN_TRIPS = 2000


def code_of(function: Any) -> Any:
    """The code that a callable starts in, or its type if that is not Python."""
    while isinstance(function, partial):
        function = function.func
    function = inspect.unwrap(function) if hasattr(function, "__wrapped__") else function
    return getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", type(function))


def file_of(function: Any) -> str:
    return getattr(code_of(function), "co_filename", "function")


def record(recording: Recording, run: Callable[[], Any], finish: Callable[[Expr], Expr] = lambda it: it) -> Expr:
    """What `run` returns, with `finish` applied."""
    token = RECORDING.set(recording)
    try:
        value = run()
        if value is None:
            raise TraceError("the function returned None")
        result = finish(expr_of(value))
    except Exception as error:
        if recording.refusal is None or recording.refusal is error:
            raise
    finally:
        RECORDING.reset(token)
        for array, saved in reversed(recording.overwritten):
            array[...] = saved
    if recording.refusal is not None:
        raise recording.refusal
    return result


def fail(error: Exception, run_plainly: Callable[[], Any]) -> NoReturn:
    """Raises for a trace that failed. A function that fails on plain numbers too raises its own error."""
    if isinstance(error, TraceError):
        raise error from None
    try:
        with np.errstate(all="ignore"):
            run_plainly()
    except Exception as own:
        raise own from None
    message = f"this cannot be traced ({type(error).__name__}: {error})"
    places = [place for place in traceback.walk_tb(error.__traceback__) if is_users(place[0])]
    raise (
        located(places[-1][0].f_code.co_filename, places[-1][1], message) if places else TraceError(message)
    ) from error


def nudged(values: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """Floats near the given ones, but with no zero, tie or round number among them."""
    random = np.random.default_rng(0)
    moves = {name: random.uniform(1e-3, 2e-3, np.shape(value)) for name, value in values.items()}
    return {name: np.where(value == 0, moves[name], value * (1 + moves[name])) for name, value in values.items()}


def compare(
    state: Recording, kernel: _native.Kernel, inputs: dict[str, NDArray[Any]], plain: Callable[[float], Any]
) -> None:
    """Refuses a kernel that differs from its function. `plain(factor)` calls that, on `inputs` with floats scaled.

    This catches what no traced value can see: a test of types, hidden state, a change through another name.
    """
    options = {"device": "cpu", "precision": "f64", "max_steps": _MOST_PLAIN_TRIPS if state.has_loops else None}
    results = kernel.run("eval", inputs, {}, 0, options, None)[0]
    if (results["status"] == _native.STATUSES.index("step_limit")).any():
        return
    with np.errstate(all="ignore"):
        try:
            expected, again, moved = (np.array(plain(factor), np.float64) for factor in (1.0, 1.0, 1.0 + 1e-12))
        except Exception:
            # The function need not be defined here, nor for anything but traced values.
            return
        finite = np.isfinite(expected)
        slack = 1e-6 * np.max(abs(expected), where=finite, initial=0) + 1e-12
        # Rounding counts for more where the function is sensitive to it.
        sway = 1e3 * np.max(abs(moved - expected), where=finite & np.isfinite(moved), initial=0)
        for other, found, allowed in (("a second call", again, slack), ("its trace", results["value"], slack + sway)):
            wrong = finite & ~(abs(found - expected) <= allowed)
            if wrong.any():
                first, second = (np.broadcast_to(it, wrong.shape)[wrong][0] for it in (expected, found))
                raise TraceError(
                    f"{state.file}: the function gives {first} where {other} gives {second}. It must depend on its "
                    "arguments alone: no random numbers, no tests of their types, and no change to a NumPy array that "
                    "is read by another name"
                )
