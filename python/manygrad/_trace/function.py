"""A Python function as a kernel of one evaluation."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .array import Traced
from .expr import Expr, NeedsAxis, Recording, Shape, TraceError
from .lower import Lowering
from .record import code_of, compare, fail, file_of, nudged, record
from .stand_ins import with_stand_ins
from .steps import Program, Steps, compiled

_MOST_RESULTS = 100_000
_DECLARE = "give the shapes of inputs that are arrays, as in shapes={'x': 3}"


class Function:
    """A callable whose arguments are given by name."""

    def __init__(self, function: Callable[..., Any], shapes: Mapping[str, int | Shape]) -> None:
        self.function = function
        self.name: str = getattr(function, "__name__", type(function).__name__)
        if isinstance(function, np.ufunc):
            parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in "xyz"[: function.nin]]
        else:
            parameters = list(inspect.signature(function).parameters.values())
        self.parameters = {it.name: it for it in parameters if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)}
        self.required = [name for name, it in self.parameters.items() if it.default is it.empty]
        self.shapes = {name: np.broadcast_shapes(shape) for name, shape in shapes.items()}
        self.check_names({**dict.fromkeys(self.required), **shapes})

    def check_names(self, given: Mapping[str, Any]) -> None:
        for name in given:
            if name not in self.parameters:
                raise ValueError(f"`{self.name}` has no input `{name}`; the inputs are {', '.join(self.parameters)}")
        for name in self.required:
            if name not in given:
                raise ValueError(f"the input `{name}` of `{self.name}` is missing")

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return self.call(self.function, values)

    def call(self, function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
        """Calls the function, or a copy of it."""
        named = dict(values)
        first = [named.pop(name, it.default) for name, it in self.parameters.items() if it.kind is it.POSITIONAL_ONLY]
        return function(*first, **named)

    def kernel(self, inputs: Mapping[str, NDArray[Any]], strict: bool = False) -> tuple[_native.Kernel, Program]:
        """Traces the function as it is now, for inputs like these. If `strict`, all arrays need declared shapes."""
        self.check_names(inputs)
        inputs = {name: inputs[name] for name in self.parameters if name in inputs}
        shapes = {name: self.shapes.get(name, ()) for name in inputs}
        function, is_last_try = self.function, False
        while True:
            batches = {name: it.shape[: max(it.ndim - len(shapes[name]), 0)] for name, it in inputs.items()}
            spare = [0 if name in self.shapes else it[-1] if it else int(strict) for name, it in batches.items()]
            recording = Recording(file_of(self.function), spare, every_line=True)
            try:
                result = record(recording, lambda: self.call(function, self._traced(inputs, shapes, spare)))  # noqa: B023
                break
            except NeedsAxis as need:
                wanting = [name for at, name in enumerate(inputs) if need.inputs >> at & 1]
            except IndexError as error:
                # `m[i, j]` of a vector, or `x.shape[0]` of a scalar.
                wanting = [name for name, length in zip(inputs, spare, strict=True) if length]
                if len(wanting) != 1:
                    raise TraceError(f"{error}; {_DECLARE}") from error
            except Exception as error:
                if is_last_try:
                    fail(error, lambda: self(_first(inputs, shapes)))
                function, is_last_try = with_stand_ins(function), True
                continue
            if strict:
                raise TraceError(f"`{wanting[0]}` is used as an array; run the kernel once, or {_DECLARE}")
            _widen(shapes, batches, wanting)

        if not 0 < result.size <= _MOST_RESULTS:
            raise TraceError(f"`{self.name}` returns shape {result.shape}, and may return 1 to {_MOST_RESULTS} numbers")
        steps = Steps()
        for name, shape in shapes.items():
            steps.input(name, shape)
        lowering = Lowering(recording, steps)
        program = steps.program(recording.file, result.shape, [lowering.value(result, at) for at in range(result.size)])
        kernel, checked = compiled(program)
        fits = all(it.size and it.shape[len(batches[name]) :] == shapes[name] for name, it in inputs.items())
        if fits and code_of(self.function) not in checked:
            self._compare(recording, kernel, _first(inputs, shapes))
            checked.add(code_of(self.function))
        return kernel, program

    @staticmethod
    def _traced(inputs: Mapping[str, NDArray[Any]], shapes: dict[str, Shape], spare: list[int]) -> dict[str, Traced]:
        return {
            name: Traced(Expr("input", shapes[name], (), name, array.dtype == bool, bool(spare[at]) << at))
            for at, (name, array) in enumerate(inputs.items())
        }

    def _compare(self, state: Recording, kernel: _native.Kernel, first: dict[str, Any]) -> None:
        floats = nudged({name: np.float64(value) for name, value in first.items() if value.dtype.kind == "f"})
        # Integers are floats to a kernel, so they neither wrap nor index here.
        others = {name: value if value.dtype == bool else np.float64(value) for name, value in first.items()}
        inputs = {name: np.asarray(it) for name, it in {**others, **floats}.items()}
        compare(
            state, kernel, inputs, lambda by: self({**deepcopy(others), **{k: it * by for k, it in floats.items()}})
        )


def _first(inputs: Mapping[str, NDArray[Any]], shapes: dict[str, Shape]) -> dict[str, Any]:
    """The inputs of the first evaluation."""
    return {name: np.array(it.flat[: math.prod(shapes[name])]).reshape(shapes[name])[()] for name, it in inputs.items()}


def _widen(shapes: dict[str, Shape], batches: dict[str, Shape], wanting: list[str]) -> None:
    """Gives the last axis of their batch to those of the inputs that have the most axes."""
    most = max(len(batches[name]) + len(shapes[name]) for name in wanting)
    chosen = [name for name in wanting if len(batches[name]) + len(shapes[name]) == most]
    for name in chosen:
        for other, batch in batches.items():
            if other not in wanting and batch == batches[name] and len(shapes[other]) > len(shapes[name]):
                raise TraceError(
                    f"the last axis of `{name}` could be its own, or part of the batch of `{other}`; say which, as in "
                    f"shapes={{'{name}': {shapes[name]}}} or shapes={{'{name}': {(batch[-1], *shapes[name])}}}"
                )
    shapes.update({name: (batches[name][-1], *shapes[name]) for name in chosen})
