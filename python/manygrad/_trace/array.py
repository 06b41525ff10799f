"""The arrays that a traced function computes with."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from .expr import (
    Expr,
    Shape,
    apply,
    broadcast,
    element,
    gather,
    known,
    number,
    numbering,
    recording,
    refusal,
    same,
    stacked,
)
from .ufuncs import UFUNCS

# NumPy's functions, and the methods of its ufuncs by name. The module `functions` fills this.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}

# The most elements that are handed to NumPy one by one.
_MOST_OBJECTS = 20_000
_METHODS = frozenset(
    """sum prod min max mean std var any all cumsum cumprod dot clip round ravel squeeze swapaxes repeat take trace
    diagonal""".split()
)


def expr_of(value: Any) -> Expr:
    """The record of a traced value, a number, an array, or a list of those."""
    if isinstance(value, Traced):
        return value.expr
    if type(value) in (float, int, np.float64):
        return number(value)
    if isinstance(value, Selected):
        raise refusal("a selection by a traced mask has no fixed length; use np.where, or assign it by the same mask")
    shared = recording().known.get(id(value))
    if shared is not None:
        return shared
    if isinstance(value, (list, tuple)) and any(isinstance(it, (Traced, list, tuple)) for it in value):
        return joined(np.stack, [expr_of(it) for it in value])
    if np.ma.is_masked(value):
        raise refusal("a masked array cannot be traced; fill it first")
    # The function may change its array later.
    array = np.array(value)
    if array.dtype.kind in "biuf":
        return known(array)
    if array.dtype.kind == "O" and all(isinstance(it, (Traced, int, float, np.number, np.bool_)) for it in array.flat):
        items = [expr_of(it) for it in array.flat]
        if not any(it.shape for it in items):
            return stacked(items, array.shape) if array.ndim else items[0]
    raise refusal(
        f"a kernel computes with real numbers, and this is {array.dtype if array.ndim else type(value).__name__}"
    )


def joined(join: Callable[[list[NDArray[np.intp]]], Any], sources: Sequence[Expr]) -> Expr:
    """What `join`, which only copies elements about, makes of a list of the sources."""
    ends = np.cumsum([source.size for source in sources])
    return gather(
        sources, np.asarray(join([numbering(it.shape, end - it.size) for it, end in zip(sources, ends, strict=True)]))
    )


def wrap(value: Any) -> Any:
    """The result of NumPy on concrete values, in a form that traced values can be assigned into."""
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biuf":
        return Traced(known(value))
    return type(value)(map(wrap, value)) if type(value) in (tuple, list) else value


def is_concrete(value: Any) -> bool:
    if isinstance(value, Traced):
        return value.expr.is_concrete
    if isinstance(value, (list, tuple)):
        return all(map(is_concrete, value))
    return not isinstance(value, Selected) and getattr(value, "dtype", None) != np.dtype(object)


def unwrap(value: Any) -> Any:
    """The same arguments with NumPy arrays, of objects where need be, for the traced ones."""
    if isinstance(value, (Traced, Selected)):
        return np.asarray(value)
    return type(value)(map(unwrap, value)) if type(value) in (tuple, list) else value


def call(ufunc: Any, *operands: Any) -> Any:
    args = [expr_of(operand) for operand in operands]
    for arg in args:
        if not arg.is_concrete:
            break
    else:
        return wrap(ufunc(*(arg.concrete() for arg in args)))
    function = UFUNCS.get(ufunc.__name__)
    if function is None:
        raise refusal(f"`{ufunc.__name__}` cannot be traced; write it with the functions that can")
    return Traced(function(*args))


def _operators(ufunc: Any) -> tuple[Callable[..., Any], Callable[..., Any], Callable[..., Any]]:
    def forward(self: Traced, other: Any) -> Any:
        return NotImplemented if type(other) is Selected else call(ufunc, self, other)

    def reflected(self: Traced, other: Any) -> Any:
        return call(ufunc, other, self)

    def in_place(self: Traced, other: Any) -> Any:
        result = call(ufunc, self, other)
        return _store(self, result) if self.expr.shape else result

    return forward, reflected, in_place


def _store(target: Any, result: Any) -> Any:
    """Does what `out=target` does."""
    if isinstance(target, Traced):
        target.assign(broadcast(expr_of(result), target.shape))
        return target
    if target.dtype == object or is_concrete(result):
        target[...] = np.asarray(result)
        return target
    # `y += traced` rebinds y, but any other name for the array would miss the change. It sees NaN until the trace ends.
    if target.dtype.kind != "f":
        raise refusal(f"an array of {target.dtype} cannot hold a traced value")
    recording().overwritten.append((target, target.copy()))
    target[...] = np.nan
    return Traced(broadcast(expr_of(result), target.shape))


class Traced(NDArrayOperatorsMixin):
    """Stands for an array or a number while a function is traced."""

    __slots__ = ("expr", "scope")
    __pandas_priority__ = 5000

    def __init__(self, expr: Expr) -> None:
        self.expr = expr
        self.scope = recording().scope

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)

    def __neg__(self) -> Any:
        return call(np.negative, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if not options and method == "__call__" and ufunc.signature is None:
            return NotImplemented if Selected in map(type, inputs) else call(ufunc, *inputs)
        (target,) = options.pop("out", (None,))
        if method != "__call__":
            result = FUNCTIONS[method](ufunc, *inputs, **options)
        elif ufunc is np.matmul:
            result = FUNCTIONS[ufunc](*inputs, **options)
        else:
            mask, dtype = options.pop("where", True), options.pop("dtype", float)
            if options or np.dtype(dtype).kind != "f" or (target is None and mask is not True):
                raise refusal(f"`{ufunc.__name__}` cannot be traced with these keyword arguments")
            result = call(ufunc, *inputs)
            result = result if mask is True else FUNCTIONS[np.where](mask, result, target)
        return result if target is None else _store(target, result)

    def __array_function__(self, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
        return FUNCTIONS[Any](function, args, options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        expr = self.expr
        if expr.is_concrete:
            array = np.array(expr.concrete(), dtype)
            array.flags.writeable = bool(copy)
            return array
        if dtype is not None and np.dtype(dtype) != object:
            raise refusal(
                f"a traced value cannot become an array of {np.dtype(dtype)}; drop the dtype, "
                "and make arrays to assign into with np.zeros_like"
            )
        if expr.size > _MOST_OBJECTS:
            raise refusal(f"this needs a traced array's {expr.size} elements one by one; use ufuncs and np.stack")
        items = np.empty(expr.size, object)
        for at in range(expr.size):
            items[at] = Traced(element(expr, at))
        return items.reshape(expr.shape)

    @property
    def shape(self) -> Shape:
        return self.expr.shape

    @property
    def ndim(self) -> int:
        return len(self.expr.shape)

    @property
    def size(self) -> int:
        self.expr.need_axis()
        return self.expr.size

    @property
    def dtype(self) -> np.dtype[Any]:
        expr = self.expr
        return expr.data.dtype if expr.is_concrete and expr.shape else np.dtype(bool if expr.is_bool else float)

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def real(self) -> Traced:
        return self

    def __len__(self) -> int:
        self.expr.need_axis()
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        expr, length = self.expr, len(self)
        if len(expr.shape) == 1 and not expr.is_concrete:
            return iter([Traced(element(expr, at)) for at in range(length)])
        return (self[at] for at in range(length))

    def moved(self, move: Callable[[NDArray[np.intp]], Any]) -> Any:
        """What `move`, which only copies elements about, makes of this. It is a view wherever NumPy's result is."""
        whole = numbering(self.shape)
        positions = move(whole)
        if isinstance(positions, np.ndarray) and positions.ndim and np.may_share_memory(whole, positions):
            return _View(self, positions)
        expr = gather([self.expr], np.asarray(positions))
        return expr.concrete() if expr.kind == "number" else Traced(expr)

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        if np.prod(shape) not in (1, -1):
            self.expr.need_axis()
        return self.moved(lambda it: it.reshape(*shape, order=order))

    def transpose(self, *axes: Any) -> Any:
        return self.moved(lambda it: it.transpose(*axes)) if self.shape else self

    def flatten(self, order: Any = "C") -> Any:
        return self.moved(lambda it: it.flatten(order))

    def copy(self, order: Any = None) -> Traced:
        return Traced(self.expr)

    __copy__ = __deepcopy__ = copy

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        kind = np.dtype(dtype).kind
        if self.expr.is_concrete:
            return wrap(self.expr.concrete().astype(dtype))
        if kind not in "bif":
            raise refusal(f"a traced value cannot become {np.dtype(dtype)}")
        return self != 0 if kind == "b" else Traced(apply("float" if kind == "f" else "trunc", self.expr))

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return lambda *args, **options: getattr(np, name)(self, *args, **options)
        # This is how a ufunc reaches the elements of an array of objects.
        if name in UFUNCS and hasattr(np, name):
            return lambda *args: call(getattr(np, name), self, *args)
        if not name.startswith("_") and self.expr.is_concrete:
            return getattr(np.asarray(self), name)
        raise AttributeError(f"a traced array has no attribute `{name}`")

    def __getitem__(self, key: Any) -> Any:
        if _is_mask(key):
            return Selected(self.copy(), self._mask(key))
        parts = key if isinstance(key, tuple) else (key,)
        if any(part is not None and part is not ... for part in parts):
            self.expr.need_axis()
        if type(key) is int and len(self.shape) == 1 and 0 <= key < self.shape[0] and not self.expr.is_concrete:
            return Traced(element(self.expr, key))
        if is_concrete(key):
            return self.moved(lambda it: it[unwrap(key)])
        return Traced(Expr("take", *self._positions(parts), None, self.expr.is_bool))

    def _mask(self, key: Traced) -> Expr:
        if key.shape != self.shape:
            raise refusal(f"a traced mask must have the array's shape {self.shape}, not {key.shape}")
        return key.expr

    def _positions(self, parts: tuple[Any, ...]) -> tuple[Shape, tuple[Expr, Expr]]:
        """The shape of what an index with traced parts picks; the array, and the flat positions in it."""
        traced = [at for at, part in enumerate(parts) if not is_concrete(part)]
        plain = all(isinstance(part, (int, np.integer, slice)) for at, part in enumerate(parts) if at not in traced)
        indices = [expr_of(parts[at]) for at in traced]
        if not plain or any(it.is_bool or (it.shape and self.ndim > 1) for it in indices):
            raise refusal("a traced index can be mixed only with integers and slices")
        whole = numbering(self.shape)
        flat = known(np.asarray(whole[tuple(0 if at in traced else part for at, part in enumerate(parts))]))
        for at, index in zip(traced, indices, strict=True):
            length = self.shape[at]
            if index.kind != "counter":
                index = apply("where", apply("<", index, number(0)), apply("+", index, number(length)), index)
            if self.ndim == 1:
                return index.shape, (self.expr, index)
            offsets = known(np.arange(length) * (whole.strides[at] // whole.itemsize))
            flat = apply("+", flat, Expr("take", (), (offsets, index)))
        return flat.shape, (self.expr, flat)

    def assign(self, expr: Expr) -> None:
        if self.scope is not recording().scope:
            raise refusal("an array from outside a loop or branch is changed inside it; carry it in the state")
        if self.dtype.kind != "f" and not expr.is_bool and not expr.is_concrete:
            raise refusal(f"an array of {self.dtype} cannot hold a traced float")
        self.expr = known(np.asarray(expr.concrete(), self.dtype)) if expr.is_concrete else expr

    def __setitem__(self, key: Any, value: Any) -> None:
        old = self.expr
        if not _is_mask(key):
            old.need_axis()
        if is_concrete(key):
            new, positions = expr_of(value), numbering(old.shape)
            positions[unwrap(key)] = numbering(new.shape, old.size)
            self.assign(gather([old, new], positions))
        elif _is_mask(key):
            fits = same(value.mask, key.expr) if isinstance(value, Selected) else expr_of(value).size == 1
            if not fits:
                raise refusal("what is assigned by a traced mask must be a scalar, or be selected by the same mask")
            new = expr_of(value.whole if isinstance(value, Selected) else value)
            self.assign(apply("where", self._mask(key), new, old))
        else:
            numbers = known(numbering(old.shape))
            shape, (_, flat) = self._positions(key if isinstance(key, tuple) else (key,))
            targets = Expr("take", shape, (numbers, flat))
            new = broadcast(expr_of(value), shape)
            for at in range(new.size):
                old = apply("where", apply("==", numbers, element(targets, at)), element(new, at), old)
            self.assign(old)

    def _scalar(self, message: str) -> Any:
        if not self.expr.is_concrete:
            raise refusal(message)
        return self.expr.concrete()

    def __bool__(self) -> bool:
        return bool(
            self._scalar(
                "a Python `if`, `while`, `and`, `or`, `min` or `max` needs a traced value, which is not known yet; "
                "use np.where, np.minimum, np.maximum, `&`, `|`, manygrad.if_else or manygrad.while_loop"
            )
        )

    def __float__(self) -> float:
        return float(
            self._scalar(
                "a traced value cannot become a Python number; use NumPy's functions in place of other libraries', "
                "drop any float(), and make arrays to assign into with np.zeros_like"
            )
        )

    def __int__(self) -> int:
        return int(self._scalar("a traced value cannot become a Python int; use np.trunc, or manygrad.for_loop"))

    def __index__(self) -> NoReturn:
        raise TypeError("a traced value is not a Python int; for a loop of traced length, use manygrad.for_loop")

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape}>"


def _is_mask(key: Any) -> bool:
    return isinstance(key, Traced) and key.expr.is_bool and not key.expr.is_concrete


class _View(Traced):
    """Some of another array's elements. A change to either shows in both."""

    __slots__ = ("base", "positions", "seen")

    def __init__(self, base: Traced, positions: NDArray[np.intp]) -> None:
        self.base = base
        self.positions = positions
        self.seen = (base.expr, gather([base.expr], positions))

    @property
    def expr(self) -> Expr:  # type: ignore[override]
        if self.seen[0] is not self.base.expr:
            self.seen = (self.base.expr, gather([self.base.expr], self.positions))
            self.seen[1].scope = self.base.expr.scope
        return self.seen[1]

    def assign(self, expr: Expr) -> None:
        old = self.base.expr
        positions = numbering(old.shape)
        positions.flat[self.positions] = numbering(expr.shape, old.size)
        self.base.assign(gather([old, expr], positions))


class Selected(NDArrayOperatorsMixin):
    """`whole[mask]`, for a traced mask. Its length is unknown, so it can only be computed with and assigned back."""

    def __init__(self, whole: Traced, mask: Expr) -> None:
        self.whole = whole
        self.mask = mask

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        def operand(value: Any) -> Any:
            if isinstance(value, Selected) and same(value.mask, self.mask):
                return value.whole
            return value if expr_of(value).size == 1 else expr_of(self)

        if method != "__call__" or options:
            expr_of(self)
        result = Selected(Traced(expr_of(call(ufunc, *map(operand, inputs)))), self.mask)
        if out is None:
            return result
        out[0].whole = result.whole
        return out[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return expr_of(self)

    __bool__ = __array__
