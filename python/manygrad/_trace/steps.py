"""The scalar steps of a kernel, in the form that the extension compiles and that kernels are cached by."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .expr import Shape

# Its number, what it does, the numbers of its operands, its line, and any integer or packed floats that it holds.
Step = tuple[int, str, tuple[int, ...], int, int | bytes]

_pack = struct.Struct("=d").pack


class Program(NamedTuple):
    file: str
    # The number, name and shape of each.
    inputs: tuple[tuple[int, str, Shape], ...]
    steps: tuple[Step, ...]
    shape: Shape
    value: tuple[int, ...]


class Compiled(NamedTuple):
    kernel: _native.Kernel
    # The code of the functions whose own results it has been compared with.
    checked: set[object]


@lru_cache(maxsize=128)
def compiled(program: Program) -> Compiled:
    return Compiled(_native.Kernel.traced(*program), set())


class Block:
    __slots__ = ("depth", "steps")

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.steps: list[Step] = []


class Axis:
    """The trips of a loop, or with no counter, the points of a curve."""

    __slots__ = ("block", "counter", "length")

    def __init__(self, block: Block, length: int, counter: Any = None) -> None:
        self.block = block
        self.length = length
        self.counter = counter


class Sweep:
    """Positions in an array, with an axis for each of `axes`. The points come first, and inner loops last."""

    def __init__(self, positions: NDArray[np.intp] | None, axes: tuple[Axis, ...]) -> None:
        if positions is not None:
            self.positions = positions
        self.axes = axes
        self.block = axes[-1].block

    @cached_property
    def positions(self) -> NDArray[np.intp]:
        return np.arange(self.axes[0].length)


class Steps:
    """Writes a kernel, in which known numbers are constants."""

    point: Sweep | None = None

    def __init__(self) -> None:
        self.root = Block(0)
        self.count = 0
        self.ports: list[tuple[int, str, Shape]] = []
        self.inputs: dict[str, int] = {}
        self.integers: dict[int, int] = {}

    def program(self, file: str, shape: Shape, value: Sequence[int]) -> Program:
        return Program(file, tuple(self.ports), tuple(self.root.steps), shape, tuple(value))

    def reserve(self) -> int:
        self.count += 1
        return self.count

    def add(self, block: Block, name: str, args: tuple[int, ...], line: int = 0, data: int | bytes = 0) -> int:
        self.count = number = self.count + 1
        block.steps.append((number, name, args, line, data))
        return number

    def input(self, name: str, shape: Shape) -> int:
        self.inputs[name] = number = self.reserve()
        self.ports.append((number, name, shape))
        return number

    def integer(self, value: int) -> int:
        if value not in self.integers:
            self.integers[value] = self.add(self.root, "integer", (), 0, value)
        return self.integers[value]

    def constant(self, value: float) -> int:
        return self.add(self.root, "constant", (), 0, _pack(value))

    def number(self, value: float) -> int:
        """A number of the function's."""
        return self.constant(value)

    def table(self, values: NDArray[Any]) -> int:
        """An array of the function's, on the last axis."""
        return self.add(self.root, "table", (), 0, values.astype(np.float64).tobytes())

    def varying(self, block: Block, values: NDArray[Any], axes: tuple[Axis, ...]) -> int:
        """One of `values`, whose last axes are `axes`."""
        if values.ndim == 0:
            return self.number(float(values))
        flat = values.reshape((*values.shape[: values.ndim - len(axes)], math.prod(axis.length for axis in axes)))
        return self.add(block, "get", (self.table(flat), self.row_major(block, axes)))

    def linear(self, block: Block, first: int, axes: Sequence[Axis], strides: Sequence[int]) -> int:
        total = self.integer(first)
        for axis, stride in zip(axes, strides, strict=True):
            total = self.add(block, "+", (total, self.add(block, "*", (axis.counter, self.integer(stride)))))
        return total

    def row_major(self, block: Block, axes: Sequence[Axis]) -> int:
        if not axes:
            return self.integer(0)
        return self.linear(block, 0, axes, [math.prod(it.length for it in axes[at + 1 :]) for at in range(len(axes))])

    def variable(self, size: int) -> int:
        return self.add(self.root, "variable", (), 0, size)

    def store(self, block: Block, variable: int, values: Sequence[int]) -> None:
        for at, value in enumerate(values):
            self.add(block, "set", (variable, self.integer(at), value))

    def copy(self, block: Block, to: int, source: int, size: int, unrolled: bool) -> None:
        if unrolled:
            self.store(block, to, [self.add(block, "get", (source, self.integer(at))) for at in range(size)])
            return
        axis = self.begin_loop(block, size)
        self.add(axis.block, "set", (to, axis.counter, self.add(axis.block, "get", (source, axis.counter))))
        self.end_loop(block, axis)

    def begin_loop(self, block: Block, length: int) -> Axis:
        return Axis(Block(block.depth + 1), length, self.reserve())

    def end_loop(self, block: Block, axis: Axis) -> None:
        self.region(block, axis.counter, ("for", self.integer(axis.length)), [axis.block], None, 0)

    def region(
        self, block: Block, counter: int, head: tuple[str, int], arms: Sequence[Block], again: int | None, line: int
    ) -> None:
        block.steps.append((counter, head[0], (head[1],), line, 0))
        block.steps.extend(arms[0].steps)
        for arm in arms[1:]:
            self.add(block, "else", ())
            block.steps.extend(arm.steps)
        self.add(block, "end", () if again is None else (again,), line)


class ModelSteps(Steps):
    """Writes the model of one point of a curve. Known numbers are inputs, so that new ones need no new kernel."""

    def __init__(self, points: Shape) -> None:
        super().__init__()
        self.points = points
        self.ones = (1,) * len(points)
        count = math.prod(points)
        self.point = Sweep(None, (Axis(self.root, count),)) if count > 1 else None
        self.given: dict[str, NDArray[Any]] = {}
        self.numbers: list[float] = []
        self.numbers_port = self.reserve()

    def program(self, file: str, shape: Shape, value: Sequence[int]) -> Program:
        if self.numbers:
            self.ports.append((self.numbers_port, "#numbers", (len(self.numbers),)))
            self.given["#numbers"] = np.array(self.numbers)
        return super().program(file, shape, value)

    def supply(self, values: NDArray[Any], shape: Shape) -> int:
        name = f"#{len(self.given)}"
        self.given[name] = values
        return self.input(name, shape)

    def number(self, value: float) -> int:
        # The compiler has shortcuts for these, as exponents and as factors.
        if not math.isfinite(value) or (-4 <= value <= 4 and value % 0.5 == 0):
            return self.constant(value)
        self.numbers.append(value)
        return self.add(self.root, "get", (self.numbers_port, self.integer(len(self.numbers) - 1)))

    def table(self, values: NDArray[Any]) -> int:
        *batch, length = values.shape
        return self.supply(values.reshape((*batch, *self.ones, length)), (length,))

    def varying(self, block: Block, values: NDArray[Any], axes: tuple[Axis, ...]) -> int:
        if not axes or axes[0].counter is not None:
            return super().varying(block, values, axes)
        batch, loops = values.shape[: values.ndim - len(axes)], axes[1:]
        own = (math.prod(axis.length for axis in loops),) if loops else ()
        values, position = values.reshape(batch + self.points + own), self.row_major(block, loops)
        # A fit leaves out a point whose input is NaN, but this NaN may be in a branch that is not taken.
        if batch or not np.count_nonzero(np.isnan(values)):
            return self.add(block, "get", (self.supply(values, own), position))
        missing = np.isnan(values)
        flag, value = (
            self.add(block, "get", (self.supply(it, own), position)) for it in (missing, np.where(missing, 0, values))
        )
        return self.add(block, "where", (flag, self.constant(math.nan), value))
