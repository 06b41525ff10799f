"""The ufuncs of NumPy and `scipy.special`, by name, in terms of the kernel's scalar functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from .expr import Expr, apply, number

_SAME_NAME = """negative sqrt exp exp2 expm1 log log2 log10 log1p power hypot sin cos tan arcsin arccos arctan arctan2
    sinh cosh tanh arcsinh arccosh arctanh floor ceil rint trunc sign square absolute fabs fmin fmax fmod remainder
    minimum maximum radians degrees deg2rad rad2deg erf erfc gammaln clip""".split()
# The scalar function of each ufunc that is one, and that makes floats of floats.
ARITHMETIC = {
    **{name: name for name in _SAME_NAME},
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "float_power": "power",
    "positive": "float",
    "conjugate": "float",
}
_PREDICATES = {
    "isnan": "isnan",
    "isfinite": "isfinite",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
    "logical_and": "and",
    "logical_or": "or",
    "logical_not": "not",
}


def _f(name: str, *args: Expr | float) -> Expr:
    return apply(name, *(arg if isinstance(arg, Expr) else number(arg) for arg in args))


def _or_logical(name: str, logical: str) -> Callable[[Expr, Expr], Expr]:
    return lambda x, y: apply(logical if x.is_bool and y.is_bool else name, x, y)


def _of_bools(name: str) -> Callable[..., Expr]:
    def bitwise(*args: Expr) -> Expr:
        if not all(arg.is_bool for arg in args):
            raise TypeError("bitwise operators are traced only for bools; put each comparison in parentheses")
        return apply(name, *args)

    return bitwise


def _logaddexp(x: Expr | float, y: Expr | float) -> Expr:
    first = _f(">", x, y)
    high, low = _f("where", first, x, y), _f("where", first, y, x)
    total = _f("+", high, _f("log1p", _f("exp", _f("-", low, high))))
    return _f("where", _f("and", _f("==", low, high), _f("not", _f("isfinite", high))), high, total)


def _expit(x: Expr) -> Expr:
    negative = _f("<", x, 0)
    small = _f("exp", _f("where", negative, x, _f("negative", x)))
    return _f("/", _f("where", negative, small, 1), _f("+", 1, small))


def _gamma(x: Expr) -> Expr:
    size = _f("exp", _f("lgamma", x))
    is_negative = _f("and", _f("<", x, 0), _f("==", _f("mod", _f("floor", x), 2), 1))
    is_pole = _f("and", _f("<", x, 0), _f("==", _f("floor", x), x))
    return _f("where", is_pole, math.nan, _f("where", is_negative, _f("negative", size), size))


def _erfcx(x: Expr) -> Expr:
    # Beyond 5, erfc is on its way to underflow, and Laplace's continued fraction is exact to rounding.
    is_far = _f(">", x, 5)
    near, far = _f("where", is_far, 0, x), _f("where", is_far, x, 5)
    fraction = far
    for term in range(20, 0, -1):
        fraction = _f("+", far, _f("/", term / 2, fraction))
    direct = _f("*", _f("exp", _f("square", near)), _f("erfc", near))
    return _f("where", is_far, _f("/", 1 / math.sqrt(math.pi), fraction), direct)


def _times_log(log: str) -> Callable[[Expr, Expr], Expr]:
    def product(x: Expr, y: Expr) -> Expr:
        logarithm = _f(log, y)
        is_regular = _f("or", _f("isfinite", logarithm), _f("isnan", y))
        return _f("where", _f("or", _f("!=", x, 0), is_regular), _f("*", x, logarithm), 0)

    return product


def _copysign(x: Expr, y: Expr) -> Expr:
    return _f("where", _f("<", y, 0), _f("negative", _f("abs", x)), _f("abs", x))


def _cbrt(x: Expr) -> Expr:
    # A step of Newton's method makes the roots of whole cubes whole.
    root = _copysign(_f("pow", _f("abs", x), 1 / 3), x)
    step = _f("/", _f("-", root, _f("/", x, _f("*", root, root))), 3)
    return _f("-", root, _f("stop_gradient", _f("where", _f("isfinite", step), step, 0)))


def _floor_divide(x: Expr, y: Expr) -> Expr:
    # 1 / 0.1 rounds up to 10, and 1 // 0.1 is 9.
    left = _f("fmod", x, y)
    is_over = _f("<", _f("*", _f("sign", left), _f("sign", y)), 0)
    return _f("where", _f("==", y, 0), _f("/", x, y), _f("-", _f("rint", _f("/", _f("-", x, left), y)), is_over))


UFUNCS: dict[str, Callable[..., Expr]] = {
    **{name: partial(apply, scalar) for name, scalar in (ARITHMETIC | _PREDICATES).items()},
    "add": _or_logical("+", "or"),
    "multiply": _or_logical("*", "and"),
    "minimum": _or_logical("minimum", "and"),
    "maximum": _or_logical("maximum", "or"),
    "bitwise_and": _of_bools("and"),
    "bitwise_or": _of_bools("or"),
    "bitwise_xor": _of_bools("!="),
    "invert": _of_bools("not"),
    "logical_xor": lambda x, y: _f("!=", _f("not", x), _f("not", y)),
    "floor_divide": _floor_divide,
    "reciprocal": lambda x: _f("/", 1, x),
    "isinf": lambda x: _f("==", _f("abs", x), math.inf),
    "cbrt": _cbrt,
    "copysign": _copysign,
    "heaviside": lambda x, at_zero: _f("where", _f("==", x, 0), at_zero, _f("maximum", _f("sign", x), 0)),
    "logaddexp": _logaddexp,
    "exp10": lambda x: _f("pow", 10, x),
    "expit": _expit,
    "log_expit": lambda x: _f("negative", _logaddexp(0, _f("negative", x))),
    "logit": lambda x: _f("-", _f("log", x), _f("log1p", _f("negative", x))),
    "ndtr": lambda x: _f("*", 0.5, _f("erfc", _f("*", x, -math.sqrt(0.5)))),
    "erfcx": _erfcx,
    "gamma": _gamma,
    "xlogy": _times_log("log"),
    "xlog1py": _times_log("log1p"),
}

# For each ufunc that can reduce: its scalar function, and what it makes of no elements.
REDUCTIONS: dict[str, tuple[str, float]] = {
    "add": ("+", 0.0),
    "multiply": ("*", 1.0),
    "minimum": ("minimum", math.inf),
    "maximum": ("maximum", -math.inf),
    "logical_and": ("and", 1.0),
    "logical_or": ("or", 0.0),
}
