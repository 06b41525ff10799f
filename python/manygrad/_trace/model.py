"""A Python function of a whole curve as the model of one of its points.

The function gets the real x, and traced parameters. So NumPy itself computes whatever depends on x alone, such as
`x.max()`, and each array that meets a parameter becomes an input of the kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .array import Traced
from .direct import DirectSteps, NotDirect
from .expr import RECORDING, Expr, Recording, Shape, broadcast, known, recording
from .lower import Lowering
from .record import code_of, compare, fail, file_of, nudged, record
from .stand_ins import with_stand_ins
from .steps import ModelSteps, compiled


@dataclass(eq=False)
class _Trace:
    """What a model was found to compute. Another machine's NumPy may round its inputs differently."""

    steps: list[Any]
    inputs: dict[str, NDArray[Any]]

    def __eq__(self, other: Any) -> bool:
        return self.steps == other.steps and all(
            mine.shape == theirs.shape and np.allclose(mine, theirs, 1e-9, 0, equal_nan=True)
            for mine, theirs in zip(self.inputs.values(), other.inputs.values(), strict=True)
        )


Traces = list[_Trace]
_NOTED: ContextVar[Traces | None] = ContextVar("manygrad_traces", default=None)


@contextmanager
def noting_traces() -> Iterator[Traces]:
    """A list that the models which are traced meanwhile are added to."""
    traces: Traces = []
    token = _NOTED.set(traces)
    try:
        yield traces
    finally:
        _NOTED.reset(token)


Starts = Callable[[], Mapping[str, NDArray[Any]]] | None

# The name of a parameter that is a list of scalars, which `call` unpacks.
PACKED = "#p"

# The code of the functions for which the short cut has failed.
_NOT_DIRECT: WeakSet[Any] = WeakSet()


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.setflags(write=False)
    return view


class PerCurve(NamedTuple):
    """An argument that differs from curve to curve. The function sees one curve's."""

    values: NDArray[Any]
    batch_axes: int


class Model(NamedTuple):
    """How to call a function on the parameters and the other arguments, each by name."""

    function: Any
    call: Callable[[Any, Mapping[str, Any]], Any]
    parameters: Mapping[str, Shape]
    arguments: Mapping[str, Any]
    points: Shape

    def trace(
        self, starts: Starts, also: Mapping[str, NDArray[Any]] = {}
    ) -> tuple[_native.Kernel, dict[str, NDArray[Any]]]:
        """The kernel and its inputs, among which are `also`. `starts()` gives the first curve's parameters."""
        code, noted = code_of(self.function), _NOTED.get()
        # Traces that are to be compared must be made the same way.
        direct = self._directly(code, also) if noted is None else None
        state, steps, value = direct or self._in_full(starts, also)
        kernel, checked = compiled(steps.program(state.file, (), [value]))
        if noted is not None:
            copies = {name: it.copy() for name, it in steps.given.items()}
            noted.append(_Trace([(name, args, data) for _, name, args, _, data in steps.root.steps], copies))
        if starts and code not in checked and all(it.size for it in steps.given.values()):
            probe = nudged(starts())
            inputs = first_curve(kernel, steps.given, probe, len(self.points))
            compare(state, kernel, inputs, lambda by: self.plain({name: it * by for name, it in probe.items()}))
            checked.add(code)
        return kernel, steps.given

    def _declare(self, steps: ModelSteps, also: Mapping[str, NDArray[Any]]) -> None:
        for name, shape in self.parameters.items():
            steps.input(name, shape)
        for name, values in also.items():
            steps.input(name, ())
            steps.given[name] = values

    def _directly(self, code: Any, also: Mapping[str, NDArray[Any]]) -> tuple[Recording, ModelSteps, int] | None:
        if code in _NOT_DIRECT or PerCurve in map(type, self.arguments.values()):
            return None
        state, steps = Recording(file_of(self.function)), DirectSteps(self.points)
        self._declare(steps, also)
        token = RECORDING.set(state)
        try:
            values = {name: _read_only(it) if isinstance(it, np.ndarray) else it for name, it in self.arguments.items()}
            for name, shape in self.parameters.items():
                if name == PACKED:
                    values[name] = [steps.element(name, at) for at in range(shape[0])]
                else:
                    values[name] = steps.give_up() if shape else steps.element(name, 0)
            value = steps.operand(self.call(self.function, values))
            if not steps.gave_up and state.refusal is None:
                return state, steps, value
        except (Exception, NotDirect):
            pass
        finally:
            RECORDING.reset(token)
        _NOT_DIRECT.add(code)
        return None

    def _in_full(self, starts: Starts, also: Mapping[str, NDArray[Any]]) -> tuple[Recording, ModelSteps, int]:
        try:
            state, result = self._record(wrapped=False)
        except Exception:
            try:
                # An array like x can take a traced value, or a traced index, only if it is traced itself.
                state, result = self._record(wrapped=True)
            except Exception as error:
                fail(error, lambda: starts and self._fitting(self.plain(starts())))
        steps = ModelSteps(self.points)
        self._declare(steps, also)
        return state, steps, Lowering(state, steps).value(result, (steps.point or 0) if result.size > 1 else 0)

    def _record(self, wrapped: bool) -> tuple[Recording, Expr]:
        def argument(value: Any) -> Any:
            if isinstance(value, PerCurve):
                return Traced(known(*value))
            if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
                return value
            view = _read_only(value)
            expr = known(view)
            if value.ndim:
                recording().known[id(view)] = expr
            return Traced(expr) if wrapped else view

        def run() -> Any:
            values = {name: Traced(Expr("input", shape, (), name)) for name, shape in self.parameters.items()}
            for name, value in self.arguments.items():
                values[name] = argument(value)
            return self.call(with_stand_ins(self.function) if wrapped else self.function, values)

        state = Recording(file_of(self.function))
        return state, record(state, run, lambda it: it if it.size == 1 else broadcast(self._fitting(it), self.points))

    def _fitting(self, result: Any) -> Any:
        shape = result.shape if isinstance(result, Expr) else np.shape(result)
        pairs = zip(shape[::-1], self.points[::-1], strict=False)
        if shape != self.points and (len(shape) > len(self.points) or any(it not in (1, own) for it, own in pairs)):
            raise ValueError(f"the model gives shape {shape}, and a curve has shape {self.points}")
        return result

    def plain(self, parameters: Mapping[str, Any]) -> Any:
        """The function's own result for the first curve."""

        def first(value: Any) -> Any:
            value = value.values[(0,) * value.batch_axes].astype(float) if isinstance(value, PerCurve) else value
            return value.copy() if isinstance(value, np.ndarray) else value

        return self.call(self.function, {**{name: first(it) for name, it in self.arguments.items()}, **parameters})


def first_curve(
    kernel: _native.Kernel, given: Mapping[str, Any], parameters: Mapping[str, Any], point_axes: int
) -> dict[str, NDArray[Any]]:
    """The inputs that evaluate a model at the points of the first curve."""
    own = {name: len(shape) for name, _, shape, _ in kernel.inputs}
    inputs = {name: it[(0,) * (it.ndim - point_axes - own[name])] for name, it in given.items()}
    return {name: np.asarray(it) for name, it in {**inputs, **parameters}.items()}
