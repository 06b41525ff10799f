"""Running a fit on each chunk of Dask arrays."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping
from itertools import count, islice
from operator import getitem
from typing import Any

import numpy as np

from ._arguments import is_dask
from ._trace.expr import TraceError
from ._trace.model import Traces, noting_traces

Run = Callable[[dict[Any, Any]], dict[str, Any]]


class _Task:
    """Fits a chunk with the model as it was at the call, wherever and whenever Dask gets to it."""

    def __init__(self, run: Run, shared: dict[Any, Any], empty: dict[Any, Any]) -> None:
        import cloudpickle

        self._frozen = cloudpickle.dumps((run, shared, empty))
        # A run on no curves gives the types and shapes, and any error in the arguments now and not on a worker.
        self.like, self._traces = _dry_run(run, shared, empty)

    def __call__(self, *chunks: Any) -> dict[str, Any]:
        run, shared, empty = pickle.loads(self._frozen)
        # A function that can be imported travels by name, and its globals are those of the worker's own import.
        if self._traces and _dry_run(run, shared, empty)[1] != self._traces:
            raise TraceError(
                "the model computes something else here than it did at the call: a global of its module has changed, "
                "or differs on this worker; make that value an argument, or wrap it in a closure"
            )
        return run({**shared, **dict(zip(empty, chunks, strict=True))})  # type: ignore[no-any-return]


def _dry_run(run: Run, shared: dict[Any, Any], empty: dict[Any, Any]) -> tuple[dict[str, Any], Traces]:
    with noting_traces() as traces:
        return run({**shared, **empty}), traces


def chunkwise(run: Run, arrays: Mapping[Any, Any], own_axes: Mapping[Any, int]) -> dict[str, Any]:
    """The results of `run(arrays)` as Dask arrays, computed for a chunk of the batch at a time.

    An array's last `own_axes` stay whole, and those before them broadcast against the batch of `arrays["data"]`.
    """
    import dask.array as da

    batch = arrays["data"].shape[: max(arrays["data"].ndim - own_axes["data"], 0)]
    if any(is_dask(array) and np.isnan(array.shape).any() for array in arrays.values()):
        raise ValueError("the sizes of a Dask array's chunks are unknown; call its compute_chunk_sizes() first")
    if not batch:
        whole = run({key: it.compute() if is_dask(it) else it for key, it in arrays.items()})
        return {name: da.from_array(it) for name, it in whole.items()}
    split = {}
    for key, own in own_axes.items():
        leading = np.shape(arrays[key])[: max(np.ndim(arrays[key]) - own, 0)]
        if len(leading) > len(batch) or any(a not in (1, b) for a, b in zip(leading[::-1], batch[::-1], strict=False)):
            raise ValueError(f"{key} has shape {np.shape(arrays[key])}, which does not suit a batch of {batch}")
        if key == "data" or any(length != 1 for length in leading):
            split[key] = len(leading)
    shared = {key: it.compute() if is_dask(it) else it for key, it in arrays.items() if key not in split}

    # The batch is chunked as the first Dask array that spans it is.
    spanning = (it for key, it in arrays.items() if is_dask(it) and it.shape[: split.get(key, 0)] == batch)
    chunks = next((it.chunks[: len(batch)] for it in spanning), tuple((length,) for length in batch))
    pairs: list[Any] = []
    empty = {}
    own_labels = count(len(batch))
    for key, axes in split.items():
        array = arrays[key]
        wanted = [
            (1,) if length == 1 else it for length, it in zip(array.shape, chunks[len(batch) - axes :], strict=False)
        ]
        wanted += [(length,) for length in array.shape[axes:]]
        array = array.rechunk(tuple(wanted)) if is_dask(array) else da.from_array(array, tuple(wanted))
        pairs += [array, (*range(len(batch) - axes, len(batch)), *islice(own_labels, array.ndim - axes))]
        empty[key] = np.ones((0,) * axes + array.shape[axes:], array.dtype)

    task = _Task(run, shared, empty)
    meta = np.empty((0,) * len(batch), object)
    parts = da.blockwise(task, tuple(range(len(batch))), *pairs, concatenate=True, meta=meta, token="manygrad-fit")
    results = {}
    for name, array in task.like.items():
        own = array.shape[len(batch) :]
        results[name] = parts.map_blocks(
            getitem,
            name,
            new_axis=list(range(len(batch), array.ndim)),
            chunks=(*parts.chunks, *((length,) for length in own)),
            meta=np.empty((0,) * array.ndim, array.dtype),
        )
    return results
