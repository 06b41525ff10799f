"""NumPy's functions on traced arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .array import FUNCTIONS, Traced, call, expr_of, is_concrete, joined, unwrap, wrap
from .expr import Expr, TraceError, apply, broadcast, check_terms, known, rearranged, refusal
from .ufuncs import REDUCTIONS

_F = TypeVar("_F", bound=Callable[..., Any])

# Functions that only copy about the elements of their first argument, and those whose first argument is a list.
_MOVES = {np.reshape, np.ravel, np.transpose, np.squeeze, np.expand_dims, np.swapaxes, np.moveaxis, np.broadcast_to}
_MOVES |= {np.flip, np.flipud, np.fliplr, np.roll, np.tile, np.repeat, np.take, np.diagonal, np.delete, np.copy}
_JOINS = {np.stack, np.concatenate, np.vstack, np.hstack, np.column_stack, np.dstack}
# Functions that treat each element of an array of objects as they would a float.
_BY_OBJECTS = {np.einsum, np.tensordot, np.inner, np.kron, np.trace, np.cross, np.diag, np.tril, np.triu, np.append}
_BY_OBJECTS |= {np.cumprod, np.vander, np.meshgrid, np.split, np.broadcast_arrays}
_BY_OBJECTS |= {np.linalg.matrix_power, np.atleast_2d, np.insert}


def _implements(*functions: Any) -> Callable[[_F], _F]:
    def register(implementation: _F) -> _F:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def _traced(value: Any) -> Traced:
    return Traced(expr_of(value))


def _array(value: Any) -> Any:
    """A value that is used as an array, and not element by element."""
    expr = expr_of(value)
    expr.need_axis()
    return Traced(expr)


@_implements(Any)
def _dispatch(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    rest = (args[1:], list(options.values()))
    if function in _MOVES and isinstance(args[0], Traced) and is_concrete(rest):
        if function not in (np.ravel, np.squeeze, np.expand_dims, np.broadcast_to, np.copy, np.tile, np.repeat):
            args[0].expr.need_axis()
        return args[0].moved(lambda it: function(it, *unwrap(args[1:]), **options))
    if function is not np.piecewise and is_concrete((args, rest)):
        return wrap(function(*unwrap(args), **{name: unwrap(value) for name, value in options.items()}))
    if function in _JOINS:
        return Traced(joined(lambda items: function(items, *args[1:], **options), [expr_of(it) for it in args[0]]))
    if function in FUNCTIONS:
        return FUNCTIONS[function](*args, **options)
    if function not in _BY_OBJECTS:
        raise refusal(f"`{function.__module__}.{function.__name__}` cannot be traced; write it with functions that can")
    for arg in args:
        if isinstance(arg, Traced):
            arg.expr.need_axis()
    result = function(*unwrap(args), **{name: unwrap(value) for name, value in options.items()})
    return type(result)(map(_traced, result)) if isinstance(result, (tuple, list)) else _traced(result)


@_implements("reduce")
def _reduce(ufunc: Any, a: Any, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False) -> Any:
    source = _array(a).expr
    if source.is_concrete:
        return wrap(ufunc.reduce(source.concrete(), axis, dtype, keepdims=keepdims))
    if ufunc.__name__ not in REDUCTIONS or np.dtype(dtype).kind != "f":
        raise refusal(f"this reduction by `{ufunc.__name__}` cannot be traced")
    rank = len(source.shape)
    shape = np.broadcast_to(False, source.shape).any(axis, keepdims=keepdims).shape
    axes = sorted(it % rank for it in (range(rank) if axis is None else np.atleast_1d(axis).tolist()) if rank)
    if source.kind == "known":
        batch = source.data.ndim - rank
        values = ufunc.reduce(source.data, tuple(batch + it for it in axes), np.float64, keepdims=keepdims)
        return Traced(known(values, batch))
    length = math.prod(source.shape[it] for it in axes)
    if not length and ufunc.identity is None:
        raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
    check_terms(length, math.prod(shape))
    rows = rearranged(source, lambda it: np.moveaxis(it, axes, range(-len(axes), 0)).reshape((*shape, length)))
    return Traced(Expr("reduce", shape, (rows,), REDUCTIONS[ufunc.__name__], ufunc.__name__.startswith("logical")))


def _reduction(ufunc: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce(ufunc, a, axis, dtype, keepdims=keepdims)


for _functions, _ufunc in (
    ([np.sum], np.add),
    ([np.prod], np.multiply),
    ([np.min, np.amin], np.minimum),
    ([np.max, np.amax], np.maximum),
    ([np.all], np.logical_and),
    ([np.any], np.logical_or),
):
    _implements(*_functions)(partial(_reduction, _ufunc))


@_implements("outer")
def _ufunc_outer(ufunc: Any, a: Any, b: Any) -> Any:
    a, b = _traced(a), _traced(b)
    return call(ufunc, a.reshape(a.shape + (1,) * b.ndim), b)


@_implements("accumulate", "reduceat", "at")
def _other_method(ufunc: Any, *args: Any, **options: Any) -> TraceError:
    raise refusal(f"this method of `{ufunc.__name__}` cannot be traced")


@_implements(np.mean)
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    total = _traced(np.sum(_array(a), axis, dtype, keepdims=keepdims))
    return total / (a.size // total.size)


@_implements(np.var)
def _var(a: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    total = np.sum((a - _mean(a, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return total / (a.size // total.size - ddof)


@_implements(np.matmul)
def _matmul(a: Any, b: Any) -> Any:
    a, b = _array(a), _array(b)
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[-min(2, b.ndim)]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not make a matrix product")
    if b.ndim == 1:
        return np.sum(a * b, -1)
    return np.sum((a[:, None] if a.ndim == 1 else a[..., None]) * (b if a.ndim == 1 else b[..., None, :, :]), -2)


@_implements(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = _array(a), _array(b)
    if b.ndim > 2:
        raise refusal("np.dot of over two axes cannot be traced; use `@` or np.einsum")
    return _matmul(a, b) if a.ndim and b.ndim else a * b


@_implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = _array(x)
    is_vector = x.ndim == 1 or isinstance(axis, int)
    if ord in (None, "fro") or (is_vector and ord == 2):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if not is_vector or not ord > 0:
        raise refusal("this norm cannot be traced")
    if ord == np.inf:
        return np.max(abs(x), axis, keepdims=keepdims)
    return np.sum(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


@_implements(np.where)
def _where(condition: Any, *choices: Any) -> Traced:
    if len(choices) != 2:
        raise refusal("np.where of a traced condition needs both choices")
    return Traced(apply("where", *map(expr_of, (condition, *choices))))


@_implements(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = (min if a_min is None else a_min), (max if a_max is None else a_max)
    limits = (-np.inf if low is None else low, np.inf if high is None else high)
    return Traced(apply("clip", *map(expr_of, (a, *limits))))


@_implements(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


@_implements(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **options: Any) -> Traced:
    x, stack = _traced(x), _traced(condlist)
    conditions = [_traced(it != 0) for it in (stack if stack.ndim > x.ndim else [stack])]
    if len(funclist) == len(conditions) + 1:
        conditions.append(_traced(~np.any(_traced(conditions), 0)))
    result = _full_like(x, 0)
    for condition, piece in zip(conditions, funclist, strict=True):
        if not condition.expr.is_concrete or not x.ndim:
            result = _where(condition, piece(x, *args, **options) if callable(piece) else piece, result)
        elif np.any(condition):
            result[condition] = piece(x[condition], *args, **options) if callable(piece) else piece
    return result


@_implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Traced:
    like = np.zeros(a.shape if shape is None else shape, a.dtype if dtype is None else dtype)
    if is_concrete(fill_value):
        return Traced(known(np.full_like(like, unwrap(fill_value)))) if like.ndim else _loose_like(a, fill_value)
    return Traced(broadcast(expr_of(fill_value), like.shape))


def _loose_like(a: Traced, value: float) -> Traced:
    """A scalar that, like `a`, may turn out to be an array."""
    result = _traced(float(value))
    result.expr.loose = a.expr.loose
    return result


@_implements(np.cumsum)
def _cumsum(a: Any, axis: int | None = None) -> Any:
    a = np.ravel(_array(a)) if axis is None else np.moveaxis(_array(a), axis, -1)
    check_terms(a.shape[-1], a.size)
    sums = np.sum(_where(np.tri(a.shape[-1], dtype=bool), a[..., None, :], 0), -1)
    return np.moveaxis(sums, -1, axis or 0)


@_implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = np.moveaxis(_array(a), axis, -1)

    def end(it: Any) -> list[Any]:
        if it is None:
            return []
        return [np.moveaxis(it, axis, -1) if np.ndim(it) else np.broadcast_to(it, (*a.shape[:-1], 1))]

    if prepend is not None or append is not None:
        a = np.concatenate([*end(prepend), a, *end(append)], -1)
    for _ in range(n):
        a = a[..., 1:] - a[..., :-1]
    return np.moveaxis(a, -1, axis)


@_implements(np.trapezoid)
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    y = _array(y)
    return np.sum((y[..., 1:] + y[..., :-1]) * (dx if x is None else _diff(x)), -1) / 2


@_implements(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    short, long = sorted((_array(a), _array(v)), key=len)
    first = {"full": 0, "same": (len(short) - 1) // 2, "valid": len(short) - 1}[mode]
    count = {"full": len(long) + len(short) - 1, "same": len(long), "valid": len(long) - len(short) + 1}[mode]
    # Shifting the known one keeps the table of shifts to plain numbers, which pays unless it is much the shorter.
    summed, shifted = (long, short) if short.expr.is_concrete and len(long) <= 2 * len(short) else (short, long)
    check_terms(len(summed), count)
    lags = np.arange(first, first + count)[:, None] - np.arange(len(summed))
    inside = (lags >= 0) & (lags < len(shifted))
    return np.sum(_where(inside, shifted[np.clip(lags, 0, len(shifted) - 1)], 0) * summed, -1)


@_implements(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = _traced(x), _array(xp), _array(fp)
    value = fp[-1]
    if len(xp) > 1:
        # The segment is the number of inner knots at or below x.
        at = np.sum(x.reshape((*x.shape, 1)) >= xp[1:-1], -1)
        widths = _traced(_diff(xp))
        slopes = _traced(_diff(fp) / _where(widths == 0, 1, widths))
        value = _where((x == xp[-1]) & (widths[-1] == 0), value, fp[at] + (x - xp[at]) * slopes[at])
    below, above = (fp[0] if left is None else left), (fp[-1] if right is None else right)
    return _where(x < xp[0], below, _where(x > xp[-1], above, value))


@_implements(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    total = _full_like(_traced(x), 0, float)
    for coefficient in p if isinstance(p, (list, tuple)) else _array(p):
        total = total * x + coefficient
    return total


@_implements(np.sinc)
def _sinc(x: Any) -> Any:
    angle = np.pi * x
    # The derivatives of the quotient cancel near 0, where the series is exact to rounding.
    is_small, series = abs(angle) < 1, 1
    near, far = _where(is_small, angle, 0), _where(is_small, 1, angle)
    for k in range(20, 0, -2):
        series = 1 - near * near * series * (1 / (k * (k + 1)))
    return _where(is_small, series, np.sin(far) / far)


@_implements(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Any:
    # The greatest float64 is infinite in a kernel that runs in float32.
    wide = _where(np.isfinite(x), 0, np.finfo(float).max)
    most = _where(np.isfinite(wide), wide, float(np.finfo(np.float32).max))
    ends = _where(x > 0, most if posinf is None else posinf, -most if neginf is None else neginf)
    return _where(np.isfinite(x), x, _where(np.isnan(x), nan, ends))


@_implements(np.round)
def _round(a: Any, decimals: int = 0) -> Any:
    unit = 10.0 ** abs(decimals)
    return np.rint(a * unit) / unit if decimals >= 0 else np.rint(a / unit) * unit


@_implements(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return _mean(a, axis)
    a, weights = _array(a), _array(weights)
    if weights.shape != a.shape:
        if axis is None or weights.shape != (a.shape[axis],):
            raise ValueError("Shape of weights must be consistent with shape of a along specified axis.")
        a, axis = np.moveaxis(a, axis, -1), -1
    return np.sum(a * weights, axis) / np.sum(weights, axis)


FUNCTIONS.update(
    {
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a: a.size,
        np.real: lambda val: val,
        np.iscomplexobj: lambda x: False,
        np.atleast_1d: lambda a: a if _array(a).ndim else a.reshape(1),
        np.zeros_like: lambda a, *args, **options: _full_like(a, 0, *args, **options),
        np.empty_like: lambda a, *args, **options: _full_like(a, 0, *args, **options),
        np.ones_like: lambda a, *args, **options: _full_like(a, 1, *args, **options),
        np.std: lambda *args, **options: np.sqrt(_var(*args, **options)),
        np.ptp: lambda a, axis=None: np.max(a, axis) - np.min(a, axis),
        np.outer: lambda a, b: np.ravel(_array(a))[:, None] * np.ravel(_array(b)),
        np.vdot: lambda a, b: _matmul(np.ravel(_array(a)), np.ravel(_array(b))),
        np.nansum: lambda a, *args, **options: np.sum(_where(np.isnan(_array(a)), 0, a), *args, **options),
    }
)
