"""From a graph of whole arrays to the scalar steps of one evaluation.

Lowering asks for an element of an `Expr` at an index, and passes that index down to the leaves. An index is a flat
position, or a `Sweep`: a table of positions that differ from point to point of a curve, or from trip to trip of a loop.
So whatever NumPy's shapes and indexing do is done by NumPy, to positions.

The methods are generators that yield the elements they need, so that a long chain of operations needs no deep stack.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .expr import Expr, Recording, Region, Scope, Shape, TraceError, check_terms, located
from .steps import Axis, Block, Steps, Sweep

Index = int | Sweep
_T = TypeVar("_T")
Work = Generator[tuple[Expr, Index], int, _T]

# Reductions and copies of up to this many elements are written out, and longer ones are loops.
_UNROLLED = 32
_LOGICAL = frozenset({"and", "or", "not", "where", "float"})


class Lowering:
    def __init__(self, recording: Recording, steps: Steps) -> None:
        self.file = recording.file
        self.steps = steps
        self.blocks: dict[Scope, Block] = {recording.root: steps.root}
        self.values: dict[tuple[Expr, Index], int] = {}
        self.memories: dict[Expr, int] = {}
        self.sweeps: dict[tuple[Any, ...], Sweep] = {}
        self.regions: dict[Region, list[int]] = {}
        self.counters: dict[Region, int] = {}
        self.filling: set[Expr] = set()

    def value(self, expr: Expr, index: Index) -> int:
        """The step that computes an element."""
        values = self.values
        stack: list[tuple[tuple[Expr, Index], Work[int]]] = []
        wanted = (expr, index)
        while True:
            found: Any = values.get(wanted)
            if found is None:
                expr, index = wanted
                block = self.block(expr, index)
                if expr.kind in _LEAVES:
                    found = values[wanted] = _LEAVES[expr.kind](self, expr, index, block)
                else:
                    stack.append((wanted, _NODES[expr.kind](self, expr, index, block)))
            while stack:
                try:
                    wanted = stack[-1][1].send(found)
                    break
                except StopIteration as done:
                    found = values[stack.pop()[0]] = done.value
            else:
                return found  # type: ignore[no-any-return]

    def block(self, expr: Expr, index: Index = 0) -> Block:
        """The outermost block in which an element can be computed."""
        block = self.blocks.get(expr.scope)
        if block is None:
            raise TraceError("a traced value is used outside the function, loop or branch that made it; return it")
        return block if isinstance(index, int) or index.block.depth <= block.depth else index.block

    # Indices

    def sweep(self, positions: NDArray[np.intp], axes: tuple[Axis, ...]) -> Index:
        """An index, without the axes that it does not change along. Equal sweeps are one object."""
        for at in reversed(range(len(axes))):
            first = np.asarray(positions.take(0, at))
            if (positions == np.expand_dims(first, at)).all():
                positions, axes = first, axes[:at] + axes[at + 1 :]
        if not axes:
            return int(positions)
        point = self.steps.point
        if point is not None and axes == point.axes and np.array_equal(positions, point.positions):
            return point
        return self.sweeps.setdefault((axes, positions.tobytes()), Sweep(positions, axes))

    def operand(self, index: Index, shape: Shape, operand: Shape) -> Index:
        """Where an element of a broadcast result comes from."""
        if math.prod(operand) == 1:
            return 0
        coordinates = np.unravel_index(index if isinstance(index, int) else index.positions, shape)
        positions = np.ravel_multi_index(coordinates[-len(operand) :], operand, mode="clip")
        return self.sweep(positions, () if isinstance(index, int) else index.axes)

    def position(self, index: Index, block: Block) -> int:
        """An index as an integer of the kernel."""
        if isinstance(index, int):
            return self.steps.integer(index)
        if index.axes[0].counter is not None:
            first, counts = int(index.positions.flat[0]), np.ix_(*map(np.arange, index.positions.shape))
            strides = [int(index.positions.take(1, at).flat[0]) - first for at in range(len(counts))]
            if np.array_equal(
                first + sum(it * stride for it, stride in zip(counts, strides, strict=True)), index.positions
            ):
                return self.steps.linear(block, first, index.axes, strides)
        return self.steps.add(block, "int", (self.steps.varying(block, index.positions, index.axes),))

    # Memory

    def memory(self, expr: Expr) -> Work[int]:
        """A whole array, for an index that only the running kernel knows."""
        if expr not in self.memories:
            if expr.kind == "input":
                self.memories[expr] = self.steps.inputs[expr.data]
            elif expr.kind == "known":
                self.memories[expr] = self.steps.table(_flat(expr))
            elif expr.kind in ("carried", "result") and not self.is_per_point(expr):
                self.memories[expr] = (yield from self.slots(expr.data[0], self.block(expr)))[expr.data[1]]
            else:
                variable = self.steps.variable(expr.size)
                self.filling.add(expr)
                yield from self.fill(variable, expr, self.block(expr))
                self.memories[expr] = variable
        return self.memories[expr]

    def fill(self, variable: int, expr: Expr, block: Block) -> Work[None]:
        if self.is_per_point(expr) and expr not in self.filling:
            self.steps.store(block, variable, [(yield expr, self.steps.point or 0)])
        elif expr.size <= _UNROLLED:
            self.steps.store(block, variable, (yield from _each(expr, range(expr.size))))
        else:
            axis = self.steps.begin_loop(block, expr.size)
            value = yield expr, self.sweep(np.arange(expr.size), (axis,))
            self.steps.add(axis.block, "set", (variable, axis.counter, value))
            self.steps.end_loop(block, axis)

    def is_per_point(self, expr: Expr) -> bool:
        """Whether a loop's or branch's value has an element for each point, of which an evaluation keeps its own."""
        return self.steps.point is not None and expr.size == self.steps.point.axes[0].length

    # Loops and branches

    def test(self, region: Region, condition: Expr, block: Block) -> Work[int]:
        if condition.size != 1 and not self.is_per_point(condition):
            raise located(self.file, region.line, "a loop's condition must be one bool; use np.any or np.all")
        value = yield condition, (self.steps.point or 0) if condition.size > 1 else 0
        return self.steps.add(block, "or", (value, value))

    def slots(self, region: Region, block: Block) -> Work[list[int]]:
        """The variables of a region, which is lowered when it is first needed."""
        if region in self.regions:
            return self.regions[region]
        steps = self.steps
        sizes = [1 if self.is_per_point(it) else it.size for it in region.arms[0][1]]
        variables = [steps.variable(size) for size in sizes]
        for variable, init in zip(variables, region.inits, strict=False):
            yield from self.fill(variable, init, block)
        if region.count is not None:
            head = ("for", steps.add(block, "int", ((yield region.count, 0),)))
        elif region.enter is not None:
            head = ("while" if region.again else "if", (yield from self.test(region, region.enter, block)))
        self.regions[region] = variables
        self.counters[region] = steps.reserve()

        arms, again = [Block(block.depth + 1) for _ in region.arms], None
        for arm, (scope, values) in zip(arms, region.arms, strict=True):
            self.blocks[scope] = arm
            if region.again is not None:
                again = yield from self.test(region, region.again, arm)
            # Every next value is computed before the first is stored, since each may read any of the last ones.
            staged = [steps.variable(size) for size in sizes] if region.inits else variables
            for variable, value in zip(staged, values, strict=True):
                yield from self.fill(variable, value, arm)
            for variable, source, size in zip(variables, staged, sizes, strict=True) if region.inits else ():
                steps.copy(arm, variable, source, size, size <= _UNROLLED)
            del self.blocks[scope]
        steps.region(block, self.counters[region], head, arms, again, region.line)
        return variables

    # The kinds of `Expr`

    def number(self, expr: Expr, index: Index, block: Block) -> int:
        return self.steps.number(expr.data)

    def known(self, expr: Expr, index: Index, block: Block) -> int:
        values = _flat(expr)
        if isinstance(index, int):
            return self.steps.varying(block, values[..., index], ())
        return self.steps.varying(
            block, values if index is self.steps.point else values[..., index.positions], index.axes
        )

    def input(self, expr: Expr, index: Index, block: Block) -> int:
        return self.steps.add(block, "get", (self.steps.inputs[expr.data], self.position(index, block)))

    def counter(self, expr: Expr, index: Index, block: Block) -> int:
        return self.steps.add(block, "float", (self.counters[expr.data],))

    def apply(self, expr: Expr, index: Index, block: Block) -> Work[int]:
        operands = []
        for arg in expr.args:
            shape = arg.shape
            value = yield arg, index if shape == expr.shape else self.operand(index, expr.shape, shape) if shape else 0
            if arg.is_bool and expr.data not in _LOGICAL:
                value = self.steps.add(block, "float", (value,))
            operands.append(value)
        return self.steps.add(block, expr.data, tuple(operands), expr.line)

    def gather(self, expr: Expr, index: Index, block: Block) -> Work[int]:
        if isinstance(index, int):
            position = int(expr.data[index])
            for source in expr.args:
                if position < source.size:
                    break
                position -= source.size
            return (yield source, position)
        positions = expr.data[index.positions]
        starts = np.cumsum([0, *(source.size for source in expr.args)])
        owners = np.searchsorted(starts, positions, "right") - 1
        value = which = None
        for owner in np.flatnonzero(np.bincount(owners.ravel())).tolist():
            own = owners == owner
            # Where a source is not wanted, it is read at some place where it is.
            places = np.where(own, positions, positions[own][0]) - starts[owner]
            choice = yield expr.args[owner], self.sweep(places, index.axes)
            if value is not None:
                which = self.steps.varying(block, owners, index.axes) if which is None else which
                is_own = self.steps.add(block, "==", (which, self.steps.integer(owner)))
                choice = self.steps.add(block, "where", (is_own, choice, value))
            value = choice
        return value or 0

    def reduce(self, expr: Expr, index: Index, block: Block) -> Work[int]:
        steps, (source,), (name, empty) = self.steps, expr.args, expr.data
        length = source.shape[-1]
        positions, axes = (np.asarray(index), ()) if isinstance(index, int) else (index.positions, index.axes)

        def combined(block: Block, total: int, value: int) -> int:
            return steps.add(
                block, name, (total, steps.add(block, "float", (value,)) if source.is_bool else value), expr.line
            )

        if length <= _UNROLLED:
            values = yield from _each(source, [self.sweep(positions * length + at, axes) for at in range(length)])
            total = values.pop(0) if values and not (source.is_bool or expr.is_bool) else steps.constant(empty)
            for value in values:
                total = combined(block, total, value)
            return total
        # A long sum that is read in a loop is worked out once, or a chain of products would be loops within loops.
        if axes and axes[0].counter is not None and (expr not in self.filling or expr in self.memories):
            return steps.add(block, "get", ((yield from self.memory(expr)), self.position(index, block)))
        check_terms(length, positions.size)
        variable, zero = steps.variable(1), steps.integer(0)
        steps.store(block, variable, [steps.constant(empty)])
        axis = steps.begin_loop(block, length)
        value = yield source, self.sweep(positions[..., None] * length + np.arange(length), (*axes, axis))
        steps.store(axis.block, variable, [combined(axis.block, steps.add(axis.block, "get", (variable, zero)), value)])
        steps.end_loop(block, axis)
        return steps.add(block, "get", (variable, zero))

    def take(self, expr: Expr, index: Index, block: Block) -> Work[int]:
        source, indices = expr.args
        memory = yield from self.memory(source)
        position = yield indices, index
        position = (
            self.counters[indices.data] if indices.kind == "counter" else self.steps.add(block, "int", (position,))
        )
        return self.steps.add(block, "get", (memory, position), expr.line)

    def slot(self, expr: Expr, index: Index, block: Block) -> Work[int]:
        region, at = expr.data
        if self.is_per_point(expr) and index is not self.steps.point:
            raise located(self.file, region.line, "each point has its own state here, and cannot read another's")
        variables = yield from self.slots(region, self.block(expr))
        return self.steps.add(
            block, "get", (variables[at], self.position(0 if self.is_per_point(expr) else index, block))
        )


def _flat(expr: Expr) -> NDArray[Any]:
    """A known array's elements on one axis, after those of any batch."""
    values: NDArray[Any] = expr.data
    return values.reshape((*values.shape[: values.ndim - len(expr.shape)], expr.size))


def _each(expr: Expr, indices: Any) -> Work[list[int]]:
    values = []
    for index in indices:
        values.append((yield expr, index))
    return values


_LEAVES = {"number": Lowering.number, "known": Lowering.known, "input": Lowering.input, "counter": Lowering.counter}
_NODES = {
    "apply": Lowering.apply,
    "gather": Lowering.gather,
    "reduce": Lowering.reduce,
    "take": Lowering.take,
    "carried": Lowering.slot,
    "result": Lowering.slot,
}
