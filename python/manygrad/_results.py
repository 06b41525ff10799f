"""What a run gives back."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arguments import is_dask
from ._native import STATUSES


class Status:
    """How each evaluation, fit or minimization ended: a byte each, which compares and indexes as its name.

    `status == "converged"` is an array of bools, `status[3]` a string, and `np.asarray(status)` an array of strings.
    """

    names: Sequence[str] = tuple(STATUSES)
    """The name of each code."""

    def __init__(self, codes: Any) -> None:
        self.codes: NDArray[np.uint8] = codes
        """The codes, as in `.npz` files."""

    def _codes_of(self, other: Any) -> Any:
        if isinstance(other, Status):
            return other.codes
        names = np.asarray(other)
        if names.dtype.kind in "iu":
            return names
        distinct, places = np.unique(names, return_inverse=True)
        for name in distinct.tolist():
            if name not in self.names:
                raise ValueError(f"there is no status {name!r}; the statuses are {', '.join(self.names)}")
        return np.array([self.names.index(name) for name in distinct], np.uint8)[places].reshape(names.shape)

    def __eq__(self, other: object) -> Any:
        return self.codes == self._codes_of(other)

    def __ne__(self, other: object) -> Any:
        return self.codes != self._codes_of(other)

    def __hash__(self) -> int:
        if self.shape:
            raise TypeError("the statuses of a batch cannot be hashed")
        return hash(str(self))

    def isin(self, *names: str) -> Any:
        """Where the status is one of these."""
        return np.isin(self.codes, self._codes_of(names))

    def counts(self) -> dict[str, int]:
        """How many there are of each status that occurs."""
        counts = np.bincount(np.ravel(np.asarray(self.codes)))
        return {name: int(count) for name, count in zip(self.names, counts, strict=False) if count}

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the batch."""
        return self.codes.shape

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, key: Any) -> Any:
        codes = self.codes[key]
        return Status(codes) if np.ndim(codes) or is_dask(codes) else self.names[codes]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist()) if len(self.shape) == 1 else (self[at] for at in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        codes = np.asarray(self.codes)
        if dtype is not None and np.dtype(dtype).kind in "iuf":
            return codes.astype(dtype)
        return np.asarray(np.array(self.names)[codes], dtype)

    def ravel(self) -> Status:
        """The statuses on one axis."""
        return Status(self.codes.ravel())

    def tolist(self) -> Any:
        """The names, in nested lists."""
        return np.array(self.names, object)[np.asarray(self.codes), ...].tolist()

    def compute(self, **options: Any) -> Status:
        """The statuses of a fit of Dask arrays."""
        return Status(self.codes.compute(**options))  # type: ignore[attr-defined]

    def __str__(self) -> str:
        if is_dask(self.codes):
            return f"not computed yet, shape {self.shape}"
        if not self.shape:
            return self.names[int(self.codes)]
        return ", ".join(f"{count:,} {name}" for name, count in self.counts().items())

    def __repr__(self) -> str:
        return f"Status({self})"


class Group(Mapping[str, Any]):
    """Named arrays. The start of a dotted name gives the group of all that follow it, and a tuple is a dotted name.

    So `r.hessian["x.y"]`, `r.hessian["x", "y"]` and `r.hessian["x"]["y"]` are the same array.
    """

    def __init__(self, arrays: dict[str, Any]) -> None:
        self._arrays = arrays

    def __getitem__(self, key: str | tuple[str, ...]) -> Any:
        name = ".".join(key) if isinstance(key, tuple) else key
        if name in self._arrays:
            return self._arrays[name]
        members = {
            it.removeprefix(f"{name}."): array for it, array in self._arrays.items() if it.startswith(f"{name}.")
        }
        if not members:
            raise KeyError(f"there is no `{name}` among {', '.join(self._arrays)}")
        return Group(members)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *{name.partition(".")[0] for name in self._arrays}]

    def __repr__(self) -> str:
        width = max(map(len, self._arrays), default=0)
        return "\n".join(f"{name:{width}}  {_summary(array)}" for name, array in self._arrays.items())


def _summary(array: Any) -> str:
    if isinstance(array, Status) or not array.shape:
        return str(array)
    if is_dask(array):
        return f"{array.dtype} {array.shape}, not computed yet"
    first = " ".join(f"{item:.6g}" for item in array.flat[:4].tolist())
    return f"{array.dtype} {array.shape}  {first}{' ...' * (array.size > 4)}"


class Results(Group):
    """The named arrays of a run, each shaped batch + result + input: `r.value`, `r.grad["x"]`, or `r["grad.x"]`."""

    status: Status
    """How each evaluation or problem ended."""

    def __init__(self, arrays: dict[str, Any], device: str, finished_on_cpu: int, messages: list[str]) -> None:
        plain = {name: it[()] if isinstance(it, np.ndarray) and not it.ndim else it for name, it in arrays.items()}
        super().__init__({**plain, "status": Status(arrays["status"])})
        self.device = device
        """`cpu`, or the adapter's name."""
        self.finished_on_cpu = finished_on_cpu
        """How many evaluations or problems a GPU handed over to the CPU."""
        self.messages = messages
        """Faults with their source lines, and work that moved to the CPU. Each was also a `RuntimeWarning`."""

    def compute(self, **options: Any) -> Results:
        """Computes all the Dask arrays of a fit in one pass. The options are those of `dask.compute`."""
        import dask

        (arrays,) = dask.compute({**self._arrays, "status": self.status.codes}, **options)
        return Results(arrays, self.device, self.finished_on_cpu, self.messages)

    def __repr__(self) -> str:
        return "\n".join([f"Results on {self.device}", *super().__repr__().splitlines(), *self.messages]).replace(
            "\n", "\n  "
        )


def warn_of(messages: list[str], stacklevel: int) -> None:
    for message in messages:
        warnings.warn(message, RuntimeWarning, stacklevel=stacklevel + 1)


def reported(outcome: tuple[dict[str, Any], str, int, list[str]], stacklevel: int) -> Results:
    warn_of(outcome[3], stacklevel + 1)
    return Results(*outcome)
