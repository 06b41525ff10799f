"""The points of `curve_fit`'s curves: which are refused, and which are left out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._trace.model import PerCurve


def refuse_not_finite(name: str, array: NDArray[Any], allow_infinity: bool) -> None:
    if array.dtype.kind != "f" or (array.size < 4096 and np.count_nonzero(np.isfinite(array)) == array.size):
        return
    # A sum finds NaN and infinity with no second array, and the rare one that overflows is looked at again.
    with np.errstate(all="ignore"):
        if np.isfinite(array.sum()):
            return
    if np.isnan(array).any() or (not allow_infinity and np.isinf(array).any()):
        raise ValueError(f"`{name}`: array must not contain infs or NaNs; nan_policy='omit' leaves out the NaNs")


def _gaps_in(x: NDArray[Any], batch_axes: int = 0) -> Any:
    return np.isnan(x).any(tuple(range(batch_axes, x.ndim - 1)))


def without_shared_gaps(x: NDArray[Any], y: NDArray[Any], sigma: Any, is_covariance: bool) -> tuple[Any, Any, Any]:
    """The same arrays, less the points that every curve lacks."""
    kept = ~(_gaps_in(x) | (np.isnan(y) if y.ndim == 1 else False))
    if kept.all():
        return x, y, sigma
    sigma = sigma[..., kept] if np.shape(sigma)[-1:] == kept.shape else sigma
    return x[..., kept], y[..., kept], sigma[kept] if is_covariance else sigma


def refuse_unlike_gaps(f: Callable[..., Any], x: NDArray[Any] | PerCurve, y: NDArray[Any], p0: NDArray[Any]) -> None:
    """SciPy calls `f` on a curve's remaining points. A batch keeps x whole, so it must not matter."""
    values, batch_axes = x if isinstance(x, PerCurve) else (x, 0)
    if not y.size or values.shape[-1:] != y.shape[-1:]:
        return
    curves = (values[at].astype(float) for at in np.ndindex(values.shape[:batch_axes]))
    sample = next((it[..., kept] for it in curves if np.count_nonzero(kept := ~_gaps_in(it)) > 1), None)
    if sample is None or _is_pointwise(f, sample, p0[(0,) * (p0.ndim - 1)] * (1 + 1e-3) + 1e-9):
        return
    gaps = np.isnan(y) | _gaps_in(values, batch_axes)
    if (gaps.any(-1) & ~gaps.all(-1)).any():
        raise ValueError(
            "the model's value at a point depends on x at others, as with x[0] or x.max(), so curves with missing "
            "points would each need their own x; fit those one by one, or use manygrad.fit, which keeps x whole"
        )


def _is_pointwise(f: Callable[..., Any], x: NDArray[Any], parameters: NDArray[Any]) -> bool:
    """Whether the odd and the even points give what they do together."""
    try:
        with np.errstate(all="ignore"):
            whole = np.broadcast_to(f(x.copy(), *parameters), x.shape[-1:])
            pairs = [(f(x[..., at::2].copy(), *parameters), whole[at::2]) for at in range(2)]
            slack = 1e-9 * np.max(abs(whole), where=np.isfinite(whole), initial=0)
            return all(np.allclose(*pair, 0, slack, equal_nan=True) for pair in pairs)
    except Exception:
        # It takes only a whole x, so that is what it means.
        return True
