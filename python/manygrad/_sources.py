"""What a kernel is made from. Each source pickles, and gives the compiled kernel for a set of inputs."""

from __future__ import annotations

import os
import pickle
import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._trace.expr import Shape, TraceError
from ._trace.function import Function
from ._trace.steps import Program, compiled

Arrays = Mapping[str, NDArray[Any]]

_WGSL = re.compile(r"\bfn\s+\w+\s*\(")


class Source(Protocol):
    name: str
    names: Collection[str]
    # Whether it computes in the precision of its inputs.
    is_traced: bool

    def kernel(self, inputs: Arrays) -> _native.Kernel: ...


@lru_cache(maxsize=128)
def _built(how: str, *args: Any) -> _native.Kernel:
    return compiled(*args).kernel if how == "traced" else getattr(_native.Kernel, how)(*args)


class Fixed:
    """WGSL, a formula, or a trace that will not be made again."""

    def __init__(self, *recipe: Any) -> None:
        self._recipe = recipe
        self._kernel = _built(*recipe)
        self.name = self._kernel.name
        self.names: Collection[str] = dict.fromkeys(it[0] for it in self._kernel.inputs)
        self.is_traced = recipe[0] == "traced"

    def kernel(self, inputs: Arrays) -> _native.Kernel:
        return self._kernel

    def __reduce__(self) -> tuple[Any, ...]:
        return Fixed, self._recipe


class Live:
    """A Python function, which is traced again for each run."""

    is_traced = True

    def __init__(self, function: Callable[..., Any], shapes: Mapping[str, int | Shape]) -> None:
        self.function = Function(function, shapes)
        self.name = self.function.name
        self.names: Collection[str] = self.function.parameters
        self._last: Arrays | None = None

    def kernel(self, inputs: Arrays) -> _native.Kernel:
        kernel, _ = self.function.kernel(inputs)
        self._last = {name: np.broadcast_to(np.ones((), it.dtype), it.shape) for name, it in inputs.items()}
        return kernel

    def like(self) -> Arrays:
        """Inputs like those of the last run, or else of the declared shapes."""
        function = self.function
        return self._last or {name: np.ones(function.shapes.get(name, ())) for name in function.required}

    def program(self) -> Program:
        return self.function.kernel(self.like(), strict=self._last is None)[1]

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            pickle.dumps(self.function.function)
        except (pickle.PicklingError, AttributeError, TypeError):
            # A lambda or a closure has no name to be found by, so what it computes now travels in its place.
            return Fixed, ("traced", self.program())
        return Live, (self.function.function, self.function.shapes)


class Derivative:
    """The kernel whose result is a derivative of another's."""

    def __init__(self, source: Source, of: str, options: dict[str, Any]) -> None:
        self._source = source
        self._request = (of, tuple((name, tuple(it) if isinstance(it, list) else it) for name, it in options.items()))
        self.name, self.names, self.is_traced = source.name, source.names, source.is_traced

    def kernel(self, inputs: Arrays) -> _native.Kernel:
        return _derived(self._source.kernel(inputs), *self._request)


@lru_cache(maxsize=128)
def _derived(kernel: _native.Kernel, of: str, options: tuple[tuple[str, Any], ...]) -> _native.Kernel:
    return kernel.derivative(of, dict(options))


def without_inputs(source: Source) -> _native.Kernel:
    """The kernel, for what takes no inputs."""
    if isinstance(source, Derivative):
        return _derived(without_inputs(source._source), *source._request)
    return compiled(source.program()).kernel if isinstance(source, Live) else source.kernel({})


def source_of(source: Any, fn: str | None, define: Mapping[str, Any], shapes: Mapping[str, int | Shape]) -> Source:
    is_text = isinstance(source, str)
    is_path = isinstance(source, os.PathLike) or (is_text and source.endswith(".wgsl") and "\n" not in source)
    is_wgsl = is_path or (is_text and bool(_WGSL.search(source)))
    if not (is_wgsl or is_text or callable(source)):
        raise TypeError(f"a kernel is WGSL, a path, a formula or a function, not {type(source).__name__}")
    if (fn or define) and not is_wgsl:
        raise TypeError("`fn` and `define` are only for WGSL")
    if shapes and (is_wgsl or is_text):
        raise TypeError("`shapes` is only for a Python function")
    if not is_wgsl:
        return Fixed("formula", source) if is_text else Live(source, shapes)
    file, text = (os.fspath(source), Path(source).read_text("utf-8")) if is_path else ("wgsl", source)
    defines = tuple((name, str(it).lower() if isinstance(it, bool) else str(it)) for name, it in define.items())
    return Fixed("wgsl", file, text, fn, defines)


def precision_of(given: Mapping[str, Any], arrays: Arrays) -> str:
    """NumPy's rule: the widest of the arrays, to which Python's own numbers adapt."""
    types = [array.dtype for name, array in arrays.items() if type(given[name]) not in (bool, int, float)]
    return "f32" if any(it.kind == "f" for it in types) and np.result_type(*types) == np.float32 else "f64"


def refuse_literals(options: Mapping[str, Any]) -> None:
    if "literals" in (options.get("wrt") or ()):
        raise TraceError("a Python function has no literals to differentiate; make them arguments with defaults")
