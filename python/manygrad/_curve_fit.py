"""SciPy's `curve_fit`, for a batch of curves."""

from __future__ import annotations

import inspect
import math
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import is_dask, numeric
from ._curve_arguments import arrays_of, options_of
from ._curve_points import refuse_not_finite, refuse_unlike_gaps, without_shared_gaps
from ._dask import chunkwise
from ._progress import watching
from ._results import Status, warn_of
from ._trace.model import PACKED, Model, PerCurve, first_curve
from ._trace.record import nudged

_CONVERGED, _UNDETERMINED = (_native.STATUSES.index(name) for name in ("converged", "undetermined"))
_FAILURES = {
    "max_iterations": "the number of iterations has reached maxfev",
    "stalled": "no step lowers the cost, at a point that is not a minimum; try another p0",
    "not_finite": "the residuals are not finite at p0",
    "too_few_points": "there are fewer points than parameters",
    "index_out_of_range": "the model indexed outside an array",
    "step_limit": "the model's loops took over max_steps trips",
}


class OptimizeWarning(UserWarning):
    """Some curves of a batch failed, or a covariance could not be estimated."""


@cache
def _also(scipys: type[Warning]) -> type[Warning]:
    return type("OptimizeWarning", (OptimizeWarning, scipys), {"__reduce__": lambda it: (OptimizeWarning, it.args)})


def _warn(message: str) -> None:
    # A program that has imported SciPy's warning may be filtering on it.
    scipys = getattr(sys.modules.get("scipy.optimize"), "OptimizeWarning", None)
    warnings.warn(message, _also(scipys) if scipys else OptimizeWarning, stacklevel=5)


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = (-np.inf, np.inf),
    method: str | None = None,
    jac: Callable[..., Any] | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fits `ydata = f(xdata, *params)` by least squares, as `scipy.optimize.curve_fit` does, to one curve or many.

    The last axis of `ydata` runs over a curve's points, and any axes before it are a batch. `xdata`, `p0`, `sigma` and
    the bounds may have those axes too. `f` is written for one curve, with NumPy's functions.

    Returns `popt` of shape batch + (n,) and `pcov` of shape batch + (n, n); with `full_output`, also `infodict`
    (`nfev`, `fvec`, `status`), `mesg` and `ier`. They are Dask arrays if an argument is. A single fit that fails raises
    `RuntimeError`. In a batch, a curve that fails is NaN, and one `OptimizeWarning` counts them.

    Besides `maxfev`, `max_nfev`, `ftol`, `xtol`, `gtol`, `loss` and `f_scale`, the keywords may be `device`,
    `precision`, `math`, `restarts`, `max_steps` and `progress`, as for `fit`. Any other is an error.

    >>> popt, pcov = curve_fit(lambda t, a, k: a * np.exp(-k * t), [0, 1, 2], [[8, 4, 2.01], [9, 3, 1.01]])
    >>> popt.round(2)
    array([[8.  , 0.69],
           [9.  , 1.1 ]])
    """
    if not callable(f):
        raise TypeError("`f` must be a function; for a formula or a Kernel, use manygrad.fit")
    if check_finite is None:
        check_finite = nan_policy is None
    if nan_policy not in (None, "raise", "omit") and not check_finite:
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}")
    arrays, own_axes, is_covariance = arrays_of(f, xdata, ydata, _count(f) if p0 is None else None, p0, sigma, bounds)
    is_single = arrays["data"].ndim == 1
    options = options_of(kwargs, method, jac, "lower" in arrays, is_single)
    options.update(absolute_sigma=absolute_sigma, residuals=full_output)
    count, points = arrays["p0"].shape[-1], arrays["data"].shape[-1]
    if count > points:
        raise TypeError(f"The number of func parameters={count} must not exceed the number of data points={points}")

    run = _Run(f, jac if callable(jac) else None, own_axes.get("x"), is_covariance, check_finite, nan_policy, options)
    if any(map(is_dask, arrays.values())):
        options["progress"] = False
        results = chunkwise(run, arrays, own_axes)
    else:
        results = run(arrays)
    if not full_output:
        return results["popt"], results["pcov"]
    status = Status(results["status"])
    info = {"nfev": results["nfev"], "fvec": results["fvec"], "status": status}
    ier = status.isin("converged", "undetermined").astype(int)
    if is_single and not is_dask(ier):
        info["nfev"], ier = int(info["nfev"]), int(ier)
    return results["popt"], results["pcov"], info, f"The fit ended with status: {status}", ier


def _count(f: Callable[..., Any]) -> int:
    parameters = inspect.signature(f).parameters.values()
    count = sum(it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD) for it in parameters) - 1
    if count < 1:
        raise ValueError("Unable to determine number of fit parameters.")
    return count


@dataclass
class _Run:
    """Fits the curves of NumPy arrays. `x_axes` is how many axes of x are one curve's, if each has its own."""

    f: Callable[..., Any]
    jac: Callable[..., Any] | None
    x_axes: int | None
    is_covariance: bool
    check_finite: bool
    nan_policy: str | None
    options: dict[str, Any]

    def __call__(self, arrays: Mapping[str, Any]) -> dict[str, Any]:
        p0 = numeric(arrays["p0"], "p0")
        x, y, sigma = self._points(arrays["x"], arrays["data"], arrays.get("sigma"), p0)
        lower, upper = arrays.get("lower"), arrays.get("upper")
        if lower is not None and y.size and ((p0 < lower) | (p0 > upper)).any():
            raise ValueError("Initial guess is outside of provided bounds")
        options = {**self.options, "covariance": True, "sigma": None if self.is_covariance else sigma}
        whiten = _whitener(sigma) if self.is_covariance else None
        if whiten is not None:
            if np.isnan(y).any():
                raise ValueError("in a batch, a covariance matrix as `sigma` cannot be used with missing points")
            y = y @ whiten.T
        kernel, inputs = self._model(x, p0, y.shape[-1:], whiten)

        parameters = [(PACKED, p0, "", lower, upper)]
        results, _, _, messages = watching(kernel.fit, y, parameters, inputs, options=options)
        popt, pcov, status = results[f"params.{PACKED}"], results["covariance"], results["status"]
        if lower is not None and (on_bound := results[f"at_bound.{PACKED}"].any(-1)).any():
            # SciPy's covariance takes no account of bounds.
            again = {
                "mask": np.asarray(on_bound),
                "max_iterations": 0,
                "restarts": 0,
                "precision": "f64",
                "progress": None,
            }
            free = kernel.fit(
                y, [(PACKED, popt, "", None, None)], inputs, {**options, **again, "residuals": False}, None
            )
            pcov[on_bound] = free[0]["covariance"][on_bound]
        warn_of(messages, 3)
        if popt.dtype != np.float64:
            popt, pcov = popt.astype(np.float64), pcov.astype(np.float64)
        if y.ndim > 1 or status.item() != _CONVERGED or not math.isfinite(sum(pcov.ravel().tolist())):
            _judge(popt, pcov, status)

        given = {"popt": popt, "pcov": pcov}
        if self.options["residuals"]:
            fvec = -results["residuals"] / (1 if options["sigma"] is None else sigma)
            given.update(nfev=results["iterations"] + 1, fvec=fvec, status=status)
        return given

    def _points(self, x: Any, y: Any, sigma: Any, p0: NDArray[Any]) -> tuple[Any, NDArray[Any], Any]:
        """The arguments as arrays, checked, and without the points that are left out of every curve."""
        is_array = isinstance(x, np.ndarray)
        for name, array in (("xdata", x), ("ydata", y)) if is_array else (("ydata", y),):
            if self.check_finite or self.nan_policy == "raise":
                refuse_not_finite(name, array, allow_infinity=not self.check_finite)
        has_gaps = not self.check_finite or type(y) is not np.ndarray or (is_array and type(x) is not np.ndarray)
        y, sigma = numeric(y, "ydata"), sigma if sigma is None else numeric(sigma, "sigma")
        if sigma is not None and not self.is_covariance and (sigma < 0).any():
            sigma = abs(sigma)
        if is_array or (has_gaps and hasattr(x, "to_numpy") and x.ndim == 1):
            x = numeric(x, "xdata")
        if self.x_axes is not None:
            x = PerCurve(x, x.ndim - self.x_axes)
        elif isinstance(x, np.ndarray):
            x = x.astype(np.float64, copy=False)
            if has_gaps and x.shape[-1:] == y.shape[-1:]:
                x, y, sigma = without_shared_gaps(x, y, sigma, self.is_covariance)
        if has_gaps and y.ndim > 1 and isinstance(x, (np.ndarray, PerCurve)):
            refuse_unlike_gaps(self.f, x, y, p0)
        if not y.shape[-1]:
            raise ValueError("`ydata` must not be empty!")
        return x, y, sigma

    def _model(
        self, x: Any, p0: NDArray[Any], points: tuple[int, ...], whiten: Any
    ) -> tuple[_native.Kernel, dict[str, Any]]:
        def call(f: Callable[..., Any], values: Mapping[str, Any]) -> Any:
            predicted = f(values["x"], *values[PACKED])
            return predicted if whiten is None else whiten @ (predicted + np.zeros(points))

        def first() -> dict[str, NDArray[Any]]:
            return {PACKED: p0[(0,) * (p0.ndim - 1)].astype(np.float64)}

        model = Model(self.f, call, {PACKED: p0.shape[-1:]}, {"x": x}, points)
        kernel, inputs = model.trace(first if p0.size else None)
        if self.jac is not None and p0.size and all(it.size for it in inputs.values()):
            jac, probe = self.jac, nudged(first())
            given = np.asarray(model._replace(call=lambda _, it: jac(it["x"], *it[PACKED])).plain(probe), np.float64)
            given = given if whiten is None else whiten @ given
            options = {"device": "cpu", "precision": "f64", "wrt": [PACKED]}
            exact = kernel.run("grad", first_curve(kernel, inputs, probe, 1), {}, 0, options, None)[0][f"grad.{PACKED}"]
            if given.shape != (*points, p0.shape[-1]) or (abs(given - exact) > 1e-4 * abs(exact).max(0)).any():
                raise ValueError("`jac` is not the Jacobian of `f`; leave it out, since exact slopes are always used")
        return kernel, inputs


def _whitener(covariance: NDArray[Any]) -> NDArray[Any]:
    try:
        return np.linalg.inv(np.linalg.cholesky(covariance.astype(np.float64)))
    except np.linalg.LinAlgError as error:
        raise ValueError("`sigma` must be positive definite.") from error


def _judge(popt: NDArray[Any], pcov: NDArray[Any], status: NDArray[np.uint8]) -> None:
    """Blanks the curves that failed, and raises or warns."""
    failed = (status != _CONVERGED) & (status != _UNDETERMINED)
    if failed.any() and not status.ndim:
        raise RuntimeError(f"Optimal parameters not found: {_FAILURES[str(Status(status))]}")
    unknown = ~failed & ~np.isfinite(pcov.trace(axis1=-2, axis2=-1))
    popt[failed], pcov[failed], pcov[unknown] = np.nan, np.nan, np.inf
    notes = [f"{failed.sum():,} of {status.size:,} fits failed, and are NaN ({Status(status[failed])})"] * int(
        failed.any()
    )
    if unknown.any():
        among = f" for {unknown.sum():,} of {status.size:,} curves" if status.ndim else ""
        notes.append(f"Covariance of the parameters could not be estimated{among}")
    if notes:
        _warn("; ".join(notes))
