"""The kernel: a function of one evaluation."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from . import _native
from ._arguments import OPTIONS, flattened, numerics, sort
from ._progress import watching
from ._reports import Bench, Check, Difference, Tape, TapeLine, Trace, call_of
from ._results import Results, reported
from ._sources import Derivative, Source, precision_of, refuse_literals, source_of, without_inputs

_RUN = OPTIONS | {"wrt", "sum"}
_COMPILE = frozenset({"precision", "math", "mode", "max_steps", "wrt"})


class Kernel:
    """A function of one evaluation, to run and differentiate over a batch.

    `source` is WGSL, the path of a `.wgsl` file, a formula, or a Python function of NumPy operations. For WGSL, `fn`
    picks the function and `define` replaces constants. For a Python function, `shapes` gives the shapes of inputs that
    are arrays; without it, an input has the trailing axes that the function uses. A function is traced on each run, so
    it always sees the present values of its globals and closure.

    Every run takes inputs by keyword, by position, or in dicts, and broadcasts their batches as NumPy does. A dict also
    holds names that a keyword cannot: `k.grad({"camera.focal": f, "mode": m}, mode="forward")`. The other keywords are:

    - `device`: `"auto"`, `"cpu"`, `"gpu"`, or part of an adapter's name
    - `precision`: `"f32"` or `"f64"`; by default `"f32"`, or for a Python function that of its inputs
    - `math`: `"accurate"` or `"fast"`
    - `mode`: `"auto"`, `"forward"` or `"reverse"`
    - `wrt`: the names to differentiate by
    - `sum`: whether to add up the results over the batch
    - `max_steps`: the trips of loops that one evaluation may take
    - `progress`: `True`, `False`, or a function of `(done, total)`

    Kernels pickle, and threads may share one.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | Callable[..., Any] | Kernel,
        *,
        fn: str | None = None,
        define: Mapping[str, Any] | None = None,
        shapes: Mapping[str, int | tuple[int, ...]] | None = None,
    ) -> None:
        is_kernel = isinstance(source, Kernel) and not (fn or define or shapes)
        self._source: Source = source._source if is_kernel else source_of(source, fn, define or {}, shapes or {})  # type: ignore[union-attr]

    @property
    def name(self) -> str:
        """The function's name."""
        return self._source.name

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of its inputs."""
        return tuple(self._source.names)

    def __repr__(self) -> str:
        return f"<Kernel {self.name}({', '.join(self.inputs)})>"

    def _bind(
        self, args: Sequence[Any], keywords: Mapping[str, Any], option_names: Collection[str] = _RUN
    ) -> tuple[_native.Kernel, dict[str, NDArray[Any]], dict[str, Any]]:
        given, options = sort(self._source.names, args, keywords, option_names)
        given = flattened(given)
        inputs = numerics(given)
        if self._source.is_traced:
            refuse_literals(options)
            options["precision"] = options.get("precision") or precision_of(given, inputs)
        return self._source.kernel(inputs), inputs, options

    def _run(self, of: str, args: Sequence[Any], keywords: Mapping[str, Any], *extras: str) -> Results:
        kernel, inputs, options = self._bind(args, keywords, _RUN.union(extras))
        for name in extras:
            if name not in options:
                raise TypeError(f"`{of}` needs `{name}`")
        more, order = options.pop(extras[0]) if extras else {}, options.pop("order", 0)
        if not isinstance(more, Mapping):
            more = {"value" if of == "vjp" else self._only_input(inputs): more}
        if order < 0:
            raise ValueError(f"the order is {order}, and cannot be negative")
        return reported(watching(kernel.run, of, inputs, numerics(flattened(more)), order, options=options), 3)

    @staticmethod
    def _only_input(inputs: Mapping[str, Any]) -> str:
        if len(inputs) != 1:
            raise TypeError("`along` must be a dict of the inputs that move, as in along={'x': direction}")
        return next(iter(inputs))

    def eval(self, /, *args: Any, **keywords: Any) -> Results:
        """`value`."""
        return self._run("eval", args, keywords)

    def grad(self, /, *args: Any, **keywords: Any) -> Results:
        """`value` and `grad["x"]`, which is the Jacobian where the result is not a scalar."""
        return self._run("grad", args, keywords)

    def hessian(self, /, *args: Any, **keywords: Any) -> Results:
        """`value`, `grad["x"]` and `hessian["x", "y"]`."""
        return self._run("hessian", args, keywords)

    def taylor(self, /, *args: Any, **keywords: Any) -> Results:
        """`value`, and `derivatives` of orders 0 to `order=` on a last axis, `along={"x": direction}`."""
        return self._run("taylor", args, keywords, "along", "order")

    def jvp(self, /, *args: Any, **keywords: Any) -> Results:
        """`value`, and `jvp`: the Jacobian times the vector `along={"x": direction}`."""
        return self._run("jvp", args, keywords, "along")

    def hvp(self, /, *args: Any, **keywords: Any) -> Results:
        """`value`, `grad["x"]`, and `hvp["x"]`: the Hessian times the vector `along={"x": direction}`."""
        return self._run("hvp", args, keywords, "along")

    def vjp(self, /, *args: Any, **keywords: Any) -> Results:
        """`value`, and `grad["x"]`: the array `cotangent=`, shaped like the result, times the Jacobian."""
        return self._run("vjp", args, keywords, "cotangent")

    def pullback(self, /, *args: Any, **keywords: Any) -> Pullback:
        """Runs once, for any number of cotangents to be pulled back through that run."""
        kernel, inputs, options = self._bind(args, keywords)
        native, forward = watching(kernel.pullback, inputs, options=options)
        return Pullback(native, reported(forward, 2))

    def derivative(self, of: str = "grad", **options: Any) -> Kernel:
        """The kernel whose result is this one's `"grad"` or `"hessian"`, by the options `wrt` and `mode`."""
        if of not in ("grad", "hessian"):
            raise ValueError(f"of is `{of}`, and must be one of grad, hessian")
        kernel = Kernel(self)
        kernel._source = Derivative(self._source, of, sort((), (), options, ("wrt", "mode"))[1])
        return kernel

    def check(self, /, *args: Any, **keywords: Any) -> Check:
        """Compares the device's gradients with the `f64` interpreter, and those with finite differences."""
        kernel, inputs, options = self._bind(args, keywords)
        results, compared, device, differences = watching(kernel.check, inputs, options=options)
        return Check(reported(results, 2), compared, Difference(*device), Difference(*differences))

    def trace(self, /, *args: Any, **keywords: Any) -> Trace:
        """One evaluation, as the tree of calls that ran, to `depth=8` levels and `trips=3` of each loop."""
        kernel, inputs, options = self._bind(args, keywords, ("precision", "max_steps", "depth", "trips"))
        root, status, messages = kernel.trace(inputs, options.pop("depth", 8), options.pop("trips", 3), options)
        return Trace(call_of(root), status, messages)

    def bench(self, /, *args: Any, **keywords: Any) -> Bench:
        """Times `of="grad"` on the inputs, repeated or cut to `batch=1_000_000` evaluations."""
        kernel, inputs, options = self._bind(args, keywords, (_RUN - {"progress"}) | {"of", "batch"})
        return Bench(*kernel.bench(options.pop("of", "grad"), inputs, options.pop("batch", 1_000_000), options))

    def tape(self, **options: Any) -> Tape:
        """Which source lines reverse mode stores, and the bytes."""
        size, lines = without_inputs(self._source).tape(sort((), (), options, _COMPILE)[1])
        return Tape(size, [TapeLine(*line) for line in lines])

    def emit(self, of: str = "grad", to: str = "wgsl", *, functions_only: bool = False, **options: Any) -> str | bytes:
        """A shader that computes `of`, as `"wgsl"`, `"msl"`, `"hlsl"` or `"ir"` text, or as `"spirv"` bytes.

        With `functions_only`, it is a WGSL function to paste into another shader.
        """
        kernel, options = without_inputs(self._source), sort((), (), options, _COMPILE)[1]
        if functions_only and to != "wgsl":
            raise ValueError("`functions_only` is only for WGSL")
        if functions_only:
            return kernel.emit_functions(of, options)
        shader = kernel.emit(of, to, options)
        return shader if to == "spirv" else shader.decode()


class Pullback:
    """A kernel linearized at a batch of inputs, from `Kernel.pullback`."""

    def __init__(self, native: _native.Pullback, forward: Results) -> None:
        self._native = native
        self.forward = forward
        """The forward run: `value`, its Jacobian `grad`, and the statuses."""

    def apply(self, cotangent: Any) -> Results:
        """`grad["x"]`: the cotangent times the Jacobian. Further leading axes pull back many at once."""
        named = cotangent if isinstance(cotangent, Mapping) else {"value": cotangent}
        return reported(self._native.apply(numerics(flattened(named))), 2)
