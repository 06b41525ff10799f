"""What a traced function computed, as a graph of whole arrays."""

from __future__ import annotations

import linecache
import math
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import FrameType
from typing import Any

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]

_PREDICATES = frozenset({"<", "<=", ">", ">=", "==", "!=", "and", "or", "not", "isnan", "isfinite"})
_MOST_TERMS = 1 << 24
_LIBRARIES = frozenset({"manygrad", "numpy", "scipy", "pandas"})


class TraceError(TypeError):
    """A Python function does something that cannot become a kernel. The message gives the line."""


class NeedsAxis(BaseException):
    """Inputs that were taken for scalars are used as arrays. No `except Exception` of the function's may catch this."""

    def __init__(self, inputs: int) -> None:
        self.inputs = inputs


class Scope:
    """A function's body, or that of one of its loops or branches."""

    __slots__ = ()


class Recording:
    """The state of one run of a function.

    `spare` has, for each input of no declared shape, the length of the next axis that it could take from its batch.
    """

    __slots__ = ("every_line", "file", "has_loops", "known", "overwritten", "refusal", "root", "scope", "spare")

    def __init__(self, file: str, spare: Sequence[int] = (), every_line: bool = False) -> None:
        self.file = file
        self.spare = spare
        self.every_line = every_line
        self.root = self.scope = Scope()
        self.known: dict[int, Expr] = {}
        self.overwritten: list[tuple[NDArray[Any], NDArray[Any]]] = []
        self.refusal: TraceError | None = None
        self.has_loops = False

    def line(self) -> int:
        """The line of the function's file that is running."""
        frame: FrameType | None = sys._getframe(2)
        while frame is not None and frame.f_code.co_filename != self.file:
            frame = frame.f_back
        return frame.f_lineno if frame else 0


RECORDING: ContextVar[Recording | None] = ContextVar("manygrad_recording", default=None)


def recording() -> Recording:
    current = RECORDING.get()
    if current is None:
        raise TraceError("a traced value is used after its function has returned")
    return current


def is_users(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES


def located(file: str, line: int, message: str) -> TraceError:
    source = linecache.getline(file, line).strip()
    return TraceError(f"{file}:{line}: {message}" + (f"\n    {source}" if source else ""))


def refusal(message: str) -> TraceError:
    """An error about the user's line that is running. It ends the trace even if the function catches it."""
    frame = sys._getframe(1)
    while not is_users(frame) and frame.f_back is not None:
        frame = frame.f_back
    error = located(frame.f_code.co_filename, frame.f_lineno, message)
    current = RECORDING.get()
    if current is not None and current.refusal is None:
        current.refusal = error
    return error


def check_terms(terms: int, places: int) -> None:
    """Refuses a sum whose table of positions would not fit in memory."""
    if places > 1 and terms * places > _MOST_TERMS:
        raise refusal(
            f"a sum of {terms:,} terms at each of {places:,} places is over the limit of {_MOST_TERMS:,} terms"
        )


class Expr:
    """An immutable array. Its elements are floats or bools; integers are floats too.

    ======= =============== ==========================================================================
    kind    args            data
    ======= =============== ==========================================================================
    number                  the float
    known                   an array, whose axes before `shape` are those of a batch of curves
    input                   its name
    apply   operands        the name of a scalar function
    gather  sources         for each element, its position in the sources laid end to end
    reduce  source          the name of the scalar function that folds the last axis
    take    source, indices
    counter                 the `Region`
    carried                 the `Region` and a slot: a value as a trip of the loop starts
    result                  the `Region` and a slot: a value after the loop or branch
    ======= =============== ==========================================================================

    `loose` has a bit for each input of no declared shape that reaches this value element by element.
    """

    __slots__ = ("args", "data", "is_bool", "kind", "line", "loose", "scope", "shape")

    def __init__(
        self,
        kind: str,
        shape: Shape,
        args: Sequence[Expr] = (),
        data: Any = None,
        is_bool: bool = False,
        loose: int = 0,
    ) -> None:
        current = recording()
        self.kind = kind
        self.shape = shape
        self.args = args
        self.data = data
        self.is_bool = is_bool
        self.loose = loose
        self.scope = current.scope if args else current.root
        self.line = current.line() if current.every_line or kind == "take" else 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_concrete(self) -> bool:
        """Whether NumPy can compute with it now."""
        return self.kind == "number" or (self.kind == "known" and self.data.ndim == len(self.shape))

    def concrete(self) -> Any:
        return self.data if self.kind == "known" else (np.bool_ if self.is_bool else np.float64)(self.data)

    def need_axis(self) -> None:
        """Starts the trace again, if an input was wrongly taken for a scalar."""
        if self.loose and not self.shape:
            raise NeedsAxis(self.loose)


class Region:
    """A loop or a branch. Each of its `arms` is a scope and the values that it gives, one for each slot.

    A loop has one arm, `inits`, and either a `count` or the conditions `enter` and `again`. A branch has `enter`.
    """

    def __init__(self) -> None:
        self.line = recording().line()
        self.arms: list[tuple[Scope, list[Expr]]] = []
        self.inits: list[Expr] = []
        self.count: Expr | None = None
        self.enter: Expr | None = None
        self.again: Expr | None = None


def number(value: float) -> Expr:
    return Expr("number", (), (), float(value))


def known(value: NDArray[Any], batch_axes: int = 0) -> Expr:
    """An array that nothing will change."""
    if value.ndim == 0:
        return Expr("number", (), (), float(value), value.dtype.kind == "b")
    return Expr("known", value.shape[batch_axes:], (), value, value.dtype.kind == "b")


def apply(name: str, *args: Expr) -> Expr:
    """A scalar function of broadcast operands."""
    shape: Shape = ()
    loose = 0
    for arg in args:
        loose |= arg.loose
        if arg.shape != shape and arg.shape:
            shape = np.broadcast_shapes(shape, arg.shape) if shape else arg.shape
    if loose and shape:
        pair_axes(args, shape)
    is_bool = args[1].is_bool and args[2].is_bool if name == "where" else name in _PREDICATES
    return Expr("apply", shape, args, name, is_bool, loose)


def pair_axes(args: Sequence[Expr], shape: Shape) -> None:
    """Gives an input another axis where NumPy would pair that axis with one of `shape`."""
    spare = recording().spare
    for arg in args:
        if arg.loose and len(arg.shape) < len(shape):
            length = shape[-1 - len(arg.shape)]
            paired = sum(1 << at for at, it in enumerate(spare) if arg.loose >> at & 1 and it == length > 1)
            if paired:
                raise NeedsAxis(paired)


def gather(sources: Sequence[Expr], positions: NDArray[np.intp]) -> Expr:
    if all(source.is_concrete for source in sources):
        return known(np.concatenate([np.ravel(source.concrete()) for source in sources])[positions])
    return Expr("gather", positions.shape, sources, positions.ravel(), all(source.is_bool for source in sources))


def element(source: Expr, position: int) -> Expr:
    return Expr("gather", (), (source,), (position,), source.is_bool) if source.shape else source


def numbering(shape: Shape, first: int = 0) -> NDArray[np.intp]:
    return np.arange(first, first + math.prod(shape)).reshape(shape)


def rearranged(source: Expr, move: Callable[[NDArray[np.intp]], Any]) -> Expr:
    """What `move`, which only copies elements about, makes of the source."""
    return gather([source], np.asarray(move(numbering(source.shape))))


def broadcast(source: Expr, shape: Shape) -> Expr:
    return source if source.shape == shape else rearranged(source, lambda it: np.broadcast_to(it, shape))


def stacked(items: Sequence[Expr], shape: Shape) -> Expr:
    """An array of scalars. Where they are all computed alike, that computation is recorded once, on arrays."""
    made: dict[tuple[Expr, ...], Expr] = {}

    def merge(items: tuple[Expr, ...], depth: int) -> Expr:
        first = items[0]
        if items not in made:
            if depth and all(it is first for it in items):
                made[items] = first
            elif depth < 100 and all(it.kind == "apply" and it.data == first.data for it in items):
                columns = [merge(column, depth + 1) for column in zip(*(it.args for it in items), strict=True)]
                made[items] = broadcast(apply(first.data, *columns), shape)
            else:
                made[items] = _side_by_side(items, shape)
        return made[items]

    if len(items) <= 16 or any(it.loose for it in items):
        return _side_by_side(items, shape)
    return merge(tuple(items), 0)


def _side_by_side(items: Sequence[Expr], shape: Shape) -> Expr:
    offsets: dict[Expr, int] = {}
    positions, end = [], 0
    for item in items:
        source, position = (item.args[0], item.data[0]) if item.kind == "gather" and len(item.args) == 1 else (item, 0)
        if source not in offsets:
            offsets[source] = end
            end += source.size
        positions.append(offsets[source] + position)
    return gather(list(offsets), np.array(positions, np.intp).reshape(shape))


def same(first: Expr, second: Expr) -> bool:
    """Whether two arrays are computed in the same way from the same values."""
    pending, seen = [(first, second)], set()
    while pending:
        a, b = pair = pending.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if (a.kind, a.shape, len(a.args)) != (b.kind, b.shape, len(b.args)):
            return False
        if not (np.array_equal(a.data, b.data) if isinstance(a.data, np.ndarray) else a.data == b.data):
            return False
        pending.extend(zip(a.args, b.args, strict=True))
    return True
