"""What SciPy's arguments to `curve_fit` mean, with batch axes in front."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arguments import is_dask, numeric, sort

_OWN = frozenset({"device", "precision", "math", "restarts", "max_steps", "progress"})
_TOLERANCES = ("ftol", "xtol", "gtol")
_KNOWN = _OWN | {"maxfev", "max_nfev", "loss", "f_scale", "x_scale", *_TOLERANCES}
# The solver's own tolerance in f64, in standard errors.
_TOLERANCE = 1e-6
# An x of up to this many rows may be a list of predictors.
_MOST_PREDICTORS = 256


def _array(value: Any, name: str) -> Any:
    is_kept = type(value) is not np.ndarray and (is_dask(value) or (hasattr(value, "mask") and np.ma.isMA(value)))
    return value if is_kept else numeric(value, name)


def arrays_of(
    f: Callable[..., Any], x: Any, y: Any, count: int | None, p0: Any, sigma: Any, bounds: Any
) -> tuple[dict[str, Any], dict[str, int], bool]:
    """The arrays by name; how many axes of each are not batch axes; and whether `sigma` is a covariance matrix."""
    y = _array(y, "ydata")
    y = y if y.ndim else y.reshape(1)
    if not y.shape[-1]:
        raise ValueError("`ydata` must not be empty!")
    if count is None:
        p0 = _array(p0, "p0")
        # SciPy flattens p0, so its other axes mean something only where the data has a batch.
        p0 = p0 if p0.ndim == 1 or (p0.ndim and y.ndim > 1) else p0.reshape(-1)
    arrays = _bounds(bounds, p0.shape[-1] if count is None else count)
    arrays["p0"] = p0 if count is None else _feasible(count, **arrays)
    own_axes = dict.fromkeys(["data", *arrays], 1)
    arrays["data"] = y

    # Predictors, of which some differ from curve to curve. Grids that ravel to the points are not that.
    if (
        isinstance(x, tuple)
        and any(np.ndim(it) == y.ndim > 1 and np.shape(it)[0] == len(y) for it in x)
        and all(np.shape(it)[-1:] in ((), (1,), y.shape[-1:]) for it in x)
    ):
        x = np.stack(np.broadcast_arrays(*(_array(it, "xdata") for it in x)), -2)
    if isinstance(x, (list, tuple, np.ndarray)) or is_dask(x):
        x = _array(x, "xdata")
        if y.ndim > 1 and _is_per_curve(f, x, y, arrays["p0"]):
            own_axes["x"] = x.ndim - y.ndim + 1
    arrays["x"] = x

    is_covariance = False
    if sigma is not None:
        arrays["sigma"] = sigma = _array(sigma, "sigma")
        is_covariance = _is_covariance(sigma, y)
        if sigma.size == 1:
            arrays["sigma"] = sigma.reshape(())
        elif not is_covariance:
            own_axes["sigma"] = 1
    return arrays, own_axes, is_covariance


def _bounds(bounds: Any, count: int) -> dict[str, Any]:
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if len(pair) != 2:
        raise ValueError("`bounds` must contain 2 elements.")
    if type(pair[0]) is type(pair[1]) is float and (-pair[0], pair[1]) == (math.inf, math.inf):
        return {}
    lower, upper = (numeric(side, "bounds").astype(np.float64) for side in pair)
    if any(side.shape[-1:] not in ((), (1,), (count,)) for side in (lower, upper)):
        raise ValueError("Inconsistent shapes between bounds and `x0`.")
    if not (lower < upper).all():
        raise ValueError("Each lower bound must be strictly less than each upper bound.")
    if lower.max() == -math.inf and upper.min() == math.inf:
        return {}
    return {"lower": lower, "upper": upper}


def _feasible(count: int, lower: Any = -math.inf, upper: Any = math.inf) -> NDArray[np.float64]:
    """SciPy's start: the middle of two bounds, 1 inside a single one, or 1."""
    has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
    low, high = np.where(has_lower, lower, 0.0), np.where(has_upper, upper, 2.0)
    start = np.where(has_lower & has_upper, (low + high) / 2, np.where(has_lower, low + 1, high - 1))
    return start * np.ones(count)


def _suits(shape: tuple[int, ...], whole: tuple[int, ...]) -> bool:
    return len(shape) <= len(whole) and all(a in (1, b) for a, b in zip(shape[::-1], whole[::-1], strict=False))


def _is_per_curve(f: Callable[..., Any], x: Any, y: Any, p0: Any) -> bool:
    """Whether x starts with the batch's axes. One that the model turns into a single curve is a list of predictors."""
    if x.ndim < y.ndim or not _suits(x.shape[: y.ndim - 1], y.shape[:-1]):
        return False
    if x.size > _MOST_PREDICTORS * y.shape[-1]:
        return True
    try:
        with np.errstate(all="ignore"):
            predicted = f(np.array(x, float), *np.array(p0[(0,) * (p0.ndim - 1)], float))
            return bool(np.shape(predicted) != y.shape[-1:])
    except Exception:
        return True


def _is_covariance(sigma: Any, y: Any) -> bool:
    is_square, is_pointwise = sigma.shape == y.shape[-1:] * 2, _suits(sigma.shape, y.shape) or sigma.size == 1
    if not (is_square or is_pointwise):
        raise ValueError(f"`sigma` has incorrect shape: {sigma.shape}, for data of shape {y.shape}.")
    if is_square and is_pointwise and sigma.size > 1 and np.allclose(sigma, sigma.T, atol=0):
        values = np.linalg.eigvalsh(np.asarray(sigma))
        if values[0] > 1e-12 * values[-1]:
            raise ValueError(
                "with as many curves as points, `sigma` may be a covariance or each point's error; "
                "use ydata[:, None], and for errors sigma[:, None] too"
            )
    return is_square and not is_pointwise


def options_of(
    kwargs: dict[str, Any], method: str | None, jac: Any, is_bounded: bool, is_single: bool
) -> dict[str, Any]:
    """The options of `fit`. A named `jac` asks for an estimate of the slopes, and gets the exact ones."""
    if method not in (None, "lm", "trf"):
        raise ValueError(f"curve_fit cannot honour method={method!r}; its one solver stands for 'lm' and 'trf'")
    if method == "lm" and is_bounded:
        raise ValueError("Method 'lm' only works for unconstrained problems. Use 'trf' instead.")
    if not (jac is None or callable(jac) or jac in ("2-point", "3-point", "cs")):
        raise ValueError("`jac` must be '2-point', '3-point', 'cs' or callable.")
    # A search in f32 pays only when many curves share the lanes.
    options: dict[str, Any] = {"precision": "f64"} if is_single else {}
    if not kwargs:
        return options
    if "args" in kwargs:
        raise ValueError("'args' is not a supported keyword argument.")
    for name in kwargs.keys() - _KNOWN:
        raise TypeError(f"curve_fit cannot honour `{name}`; its keywords are {', '.join(sorted(_KNOWN))}")
    if not (isinstance(scale := kwargs.get("x_scale", "jac"), str) and scale == "jac"):
        raise TypeError("curve_fit cannot honour `x_scale`: parameters are always scaled by the Jacobian")

    options["max_iterations"] = int(kwargs.get("max_nfev") or kwargs.get("maxfev") or 0) or None
    tolerances = [kwargs[name] for name in _TOLERANCES if kwargs.get(name) is not None]
    if tolerances:
        options.update(tolerance=min(max(min(tolerances), 1e-15), _TOLERANCE), precision="f64")
    loss = kwargs.get("loss", "linear")
    if loss not in ("linear", "huber", "cauchy"):
        raise ValueError(f"curve_fit cannot honour loss={loss!r}; it has 'linear', 'huber' and 'cauchy'")
    if loss != "linear":
        options["loss"] = f"{loss}:{float(kwargs.get('f_scale', 1.0))}"
    return options | sort((), (), {name: kwargs[name] for name in _OWN & kwargs.keys()}, _OWN)[1]
