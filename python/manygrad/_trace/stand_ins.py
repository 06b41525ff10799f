"""A copy of a function in which `np.zeros`, `math.exp` and the like can take traced values.

Those never ask their arguments what to do, so the copy finds stand-ins for them among its globals. Nothing that other
code can see is changed. It is tried only after the function itself could not be traced.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from .array import Traced, expr_of, is_concrete, wrap
from .expr import broadcast
from .ufuncs import UFUNCS

_MATH = {
    **{name: name for name in "exp expm1 log log2 log10 log1p sqrt fabs hypot erf erfc gamma radians degrees".split()},
    **{name: name for name in "sin cos tan sinh cosh tanh".split()},
    **{f"a{name}": f"arc{name}" for name in "sin cos tan tan2 sinh cosh tanh".split()},
    "pow": "power",
    "lgamma": "gammaln",
}


def _are_traced_scalars(values: Any) -> bool:
    return any(isinstance(it, Traced) for it in values) and not any(map(np.ndim, values))


def _of_math(name: str, *args: Any) -> Any:
    if name == "log" and len(args) == 2 and _are_traced_scalars(args):
        return _of_math(name, args[0]) / _of_math(name, args[1])
    if not _are_traced_scalars(args) or len(args) != 1 + (name in ("pow", "atan2", "hypot")):
        return getattr(math, name)(*args)
    return Traced(UFUNCS[_MATH[name]](*map(expr_of, args)))


def _extreme(builtin: Any, ufunc: Any, *args: Any, **options: Any) -> Any:
    return (
        reduce(ufunc, args)
        if len(args) > 1 and not options and _are_traced_scalars(args)
        else builtin(*args, **options)
    )


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if is_concrete(fill_value):
        return wrap(np.full(shape, fill_value, dtype))
    return Traced(broadcast(expr_of(fill_value), np.broadcast_shapes(shape))).astype(dtype or float)


def _array(original: Any, value: Any, dtype: Any = None, **options: Any) -> Any:
    if original is np.asarray and isinstance(value, Traced) and (dtype is None or value.dtype == dtype):
        return value
    if options or is_concrete(value):
        array = original(value, dtype, **options)
        # Only a new array can be replaced: a change to any other would have to show in the old one.
        return wrap(array) if type(array) is np.ndarray and array.flags.owndata and array is not value else array
    return Traced(expr_of(value)) if dtype is None else Traced(expr_of(value)).astype(dtype)


def _of_list(original: Any, value: Any, *args: Any, **options: Any) -> Any:
    return original(value if is_concrete(value) else Traced(expr_of(value)), *args, **options)


def _maker(original: Any, *args: Any, **options: Any) -> Any:
    return wrap(original(*args, **options))


class _Module:
    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._module, name)
        return _STAND_INS.get(id(found), found)


_STAND_INS: dict[int, Any] = {
    **{id(it): _Module(it) for it in (np, math)},
    **{id(getattr(math, name)): partial(_of_math, name) for name in _MATH},
    **{id(it): partial(_maker, it) for it in (np.zeros, np.ones, np.eye)},
    **{id(it): partial(_array, it) for it in (np.array, np.asarray)},
    **{id(it): partial(_of_list, it) for it in (np.min, np.max, np.amin, np.amax)},
    id(np.empty): partial(_maker, np.zeros),
    id(np.full): _full,
}
_BUILTINS = {"min": partial(_extreme, min, np.minimum), "max": partial(_extreme, max, np.maximum)}


def with_stand_ins(function: Callable[..., Any]) -> Callable[..., Any]:
    """The copy, which calls like copies of the other functions of its module."""
    if isinstance(function, partial):
        return partial(with_stand_ins(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(with_stand_ins(function.__func__), function.__self__)
    if not isinstance(function, FunctionType):
        return function
    module, copied = function.__globals__, dict(_BUILTINS)

    def stand_in(value: Any) -> Any:
        if type(value) is not FunctionType or value.__globals__ is not module:
            return _STAND_INS.get(id(value), value)
        copy = FunctionType(value.__code__, copied, value.__name__, value.__defaults__, value.__closure__)
        copy.__kwdefaults__, copy.__dict__ = value.__kwdefaults__, value.__dict__
        return copy

    copied.update({name: stand_in(value) for name, value in module.copy().items()})
    return stand_in(function)  # type: ignore[no-any-return]
