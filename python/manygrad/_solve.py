"""`fit` and `minimize`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import OPTIONS, flattened, is_dask, numeric, numerics, sort
from ._dask import chunkwise
from ._kernel import Kernel
from ._progress import watching
from ._results import Results, reported, warn_of
from ._sources import Live, Source
from ._trace.function import Function
from ._trace.model import Model, PerCurve

KernelLike = str | os.PathLike[str] | Callable[..., Any] | Kernel
Outcome = tuple[dict[str, Any], str, int, list[str]]

_FIT = OPTIONS | {"start", "bounds", "sigma", "weights", "mask", "point_axes", "lengths", "loss", "absolute_sigma"}
_FIT |= {"max_iterations", "tolerance", "restarts", "covariance", "residuals"}
_MINIMIZE = OPTIONS | {"wrt", "sample", "starts", "seed", "bounds", "method", "max_iterations", "tolerance"}
_MINIMIZE |= {"learning_rate"}


def _pairs(option: str, pairs: Any) -> dict[str, tuple[Any, Any]]:
    if not isinstance(pairs, (Mapping, type(None))):
        raise TypeError(f"`{option}` must be a dict, as in {option}={{'x': (lower, upper)}}")
    result = {}
    for name, pair in flattened(pairs or {}).items():
        if not isinstance(pair, (tuple, list, np.ndarray)) or len(pair) != 2:
            raise TypeError(f"`{name}` in `{option}` must be a pair (lower, upper), with None for an open side")
        result[name] = (pair[0], pair[1])
    return result


def fit(model: KernelLike, data: Any, /, *args: Mapping[str, Any], **keywords: Any) -> Results:
    """Fits a model to each curve of a batch.

    The model is a `Kernel`, or anything that makes one. The last axis of `data` runs over a curve's points, and a NaN
    or masked point is left out. The model's inputs that have a `start` are fitted. The others are given by keyword or
    in dicts, and broadcast against the data: `(points,)` for a shared x, `(curves, 1)` for a constant of each curve.

    - `start`: a dict of values, which broadcast against the batch, or of formulas such as `"max(data)"`
    - `bounds`: a dict of `(lower, upper)`, with `None` for an open side
    - `sigma`, or `weights` (1 / sigma²); `absolute_sigma`
    - `loss`: `"squares"`, `"poisson"`, `"huber:SCALE"` or `"cauchy:SCALE"`
    - `mask`: the curves to fit
    - `point_axes`: how many of the data's last axes run over points
    - `lengths`: the points of each curve, if the data is all the points in one list
    - `max_iterations`, `tolerance`, `restarts`
    - `covariance`, `residuals`: whether to give those results
    - `device`, `precision`, `math`, `mode`, `max_steps`, `progress`: as for `Kernel`, but the precision is `"auto"`

    The results are `params["a"]`, `stderr["a"]`, `at_bound["a"]`, `cost`, `dof`, `iterations` and `status`. They are
    Dask arrays if an argument is.

    >>> r = fit("a * exp(-t / tau)", [8.1, 3.9, 2.0, 1.0], start={"a": "max(data)", "tau": 1}, t=[0, 1, 2, 3])
    >>> print(r.status, round(r.params["tau"], 2))
    converged 1.41
    """
    source = Kernel(model)._source
    start = keywords.pop("start", None)
    if not isinstance(start, Mapping):
        raise TypeError("`start` must be a dict of the parameters to fit, as in start={'a': 1.0}")
    if not all(isinstance(arg, Mapping) or hasattr(arg, "columns") for arg in args):
        raise TypeError("give the model's other inputs by name, as in t=t")
    start = flattened(start)
    inputs, options = sort(source.names, args, keywords, _FIT, start)
    arrays: dict[Any, Any] = {"data": data, **{("input", name): it for name, it in flattened(inputs).items()}}
    arrays.update({name: options.pop(name) for name in ("sigma", "weights", "mask") if options.get(name) is not None})
    arrays.update({("start", name): value for name, value in start.items()})
    for name, pair in _pairs("bounds", options.pop("bounds", None)).items():
        if name not in start:
            raise ValueError(f"`{name}` has bounds and no start; the parameters are {', '.join(start)}")
        arrays.update({(side, name): it for side, it in zip(("lower", "upper"), pair, strict=True) if it is not None})

    target = source.function if isinstance(source, Live) else source
    if not any(map(is_dask, arrays.values())):
        return reported(_fit(target, list(start), options, arrays), 2)
    if options.get("lengths") is not None:
        raise TypeError("`lengths` cannot be used with Dask arrays; pad the curves with NaN")
    arrays = {key: it if is_dask(it) or isinstance(it, str) else numeric(it, _label(key)) for key, it in arrays.items()}
    run = partial(_fit_chunk, target, list(start), {**options, "progress": False})
    return Results(chunkwise(run, arrays, _own_axes(target, arrays, options)), "dask", 0, [])


def _label(key: Any) -> str:
    return key if isinstance(key, str) else key[1] if key[0] == "input" else f"{key[0]} of {key[1]}"


def _own_axes(model: Source | Function, arrays: dict[Any, Any], options: dict[str, Any]) -> dict[Any, int]:
    if isinstance(model, Function):
        ranks = {name: len(shape) for name, shape in model.shapes.items()}
    else:
        ranks = {name: len(shape) + is_list for name, _, shape, is_list in model.kernel({}).inputs}
    points = options.get("point_axes") or 1
    own = {key: 0 if key == "mask" else points for key in arrays if isinstance(key, str)}
    named = (key for key, it in arrays.items() if isinstance(key, tuple) and not isinstance(it, str))
    return own | {key: ranks.get(key[1], 0) + points * (key[0] == "input") for key in named}


def _fit_chunk(
    model: Source | Function, names: list[str], options: dict[str, Any], arrays: dict[Any, Any]
) -> dict[str, Any]:
    results, _, _, messages = _fit(model, names, options, arrays)
    warn_of(messages, 1)
    return results


def _fit(model: Source | Function, names: list[str], options: dict[str, Any], given: dict[Any, Any]) -> Outcome:
    formulas = {name: given["start", name] for name in names if isinstance(given["start", name], str)}
    arrays = {key: numeric(it, _label(key)) for key, it in given.items() if key[0] != "start" or key[1] not in formulas}
    inputs = {key[1]: it for key, it in arrays.items() if key[0] == "input"}
    options = {**options, **{name: arrays[name] for name in ("sigma", "weights", "mask") if name in arrays}}
    if isinstance(model, Function):
        starts = {name: arrays.get(("start", name), np.ones(())) for name in names}
        kernel, inputs = _traced(model, arrays["data"], starts, inputs, bool(formulas), options)
    else:
        kernel = model.kernel(inputs)
    parameters = [
        (
            name,
            arrays.get(("start", name)),
            formulas.get(name, ""),
            arrays.get(("lower", name)),
            arrays.get(("upper", name)),
        )
        for name in names
    ]
    return watching(kernel.fit, arrays["data"], parameters, inputs, options=options)


def _traced(
    function: Function,
    data: NDArray[Any],
    starts: dict[str, NDArray[Any]],
    inputs: dict[str, NDArray[Any]],
    has_formulas: bool,
    options: dict[str, Any],
) -> tuple[_native.Kernel, dict[str, NDArray[Any]]]:
    if options.get("lengths") is not None:
        raise TypeError("`lengths` needs a formula or WGSL; for a Python function, pad the curves with NaN")
    function.check_names({**starts, **inputs})
    for name in starts.keys() & inputs.keys():
        raise ValueError(f"`{name}` has both a value and a start; give a value to hold it fixed, or a start to fit it")
    axes = options.get("point_axes", 1)
    if not 1 <= axes <= data.ndim or 0 in data.shape[-axes:]:
        raise ValueError(f"the data has shape {data.shape}, so it cannot have {axes} axes of points")

    def argument(name: str, array: NDArray[Any]) -> Any:
        own = function.shapes.get(name, ())
        batch = array.ndim - len(own) - axes
        if batch <= 0:
            # Counts and the like would wrap around where a parameter's float does not.
            return array.astype(float, copy=False) if array.ndim and array.dtype != bool else array[()]
        is_constant = array.shape[batch : batch + axes] == (1,) * axes
        return PerCurve(array.reshape(array.shape[:batch] + own) if is_constant else array, batch)

    def first_starts() -> dict[str, NDArray[Any]]:
        whole = {name: np.broadcast_arrays(it, np.empty(shapes[name]))[0] for name, it in starts.items()}
        return {name: np.float64(it[(0,) * (it.ndim - len(shapes[name]))]) for name, it in whole.items()}  # type: ignore[misc]

    shapes = {name: function.shapes.get(name, ()) for name in starts}
    arguments = {name: argument(name, array) for name, array in inputs.items()}
    # The solver needs an input under its own name for a start's formula, and to leave out the points where it is NaN.
    named = {
        name: it
        for name, it in inputs.items()
        if name not in function.shapes and it.shape[-1:] in ((), (1,), data.shape[-1:])
        if has_formulas or (it.dtype.kind == "f" and it.size and np.isnan(it.min()))
    }
    return Model(function.function, function.call, shapes, arguments, data.shape[-axes:]).trace(
        first_starts if data.size else None, named
    )


def minimize(kernel: KernelLike, /, *args: Any, **keywords: Any) -> Results:
    """Finds a local minimum of a kernel from each start of a batch.

    Inputs are given as for `Kernel.grad`. Those in `wrt`, by default every float, are the unknowns and hold their
    starts. The rest are each problem's data.

    - `sample`: a dict of `(lower, upper)` for unknowns whose starts are drawn; `starts` says how many, and `seed` which
    - `bounds`: a dict of `(lower, upper)`, with `None` for an open side
    - `method`: `"lbfgs"`, `"newton"` or `"adam"`
    - `max_iterations`, `tolerance`, `learning_rate`
    - `device`, `precision`, `math`, `mode`, `max_steps`, `progress`: as for `Kernel`, but the precision is `"auto"`

    The results are `params["x"]`, `value`, `iterations`, `evaluations` and `status`; `start["x"]` for what was sampled;
    and `minima["value"]` with `minima["count"]`, the distinct values reached, lowest first.
    """
    source = Kernel(kernel)._source
    given, options = sort(source.names, args, keywords, _MINIMIZE)
    inputs = numerics(flattened(given))
    sample, bounds = (
        [
            (name, numeric(-np.inf if low is None else low, name), numeric(np.inf if high is None else high, name))
            for name, (low, high) in _pairs(option, options.pop(option, None)).items()
        ]
        for option in ("sample", "bounds")
    )
    # A Python function is traced for inputs like the starts that will be drawn.
    shapes = source.function.shapes if isinstance(source, Live) else {}
    like = {
        name: np.full(np.broadcast_shapes(low.shape, high.shape, shapes.get(name, ())), 0.5)
        for name, low, high in bounds + sample
    }
    native = source.kernel({**like, **inputs})
    return reported(watching(native.minimize, inputs, sample, bounds, options=options), 2)
