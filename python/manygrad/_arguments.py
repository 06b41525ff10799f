"""Sorting a call's arguments into inputs and options, and making arrays of the inputs."""

from __future__ import annotations

import difflib
import keyword
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The options of every run.
OPTIONS = frozenset({"device", "precision", "math", "mode", "max_steps", "progress"})

_READ_IN_PLACE = frozenset(map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"]))


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def numeric(value: Any, name: str) -> NDArray[Any]:
    """An array that the extension can read: the same memory if possible. What is masked or missing becomes NaN."""
    if type(value) is np.ndarray and value.dtype in _READ_IN_PLACE:
        return value
    try:
        if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
            return np.where(value.mask, np.float32("nan"), numeric(value.data, name))
        array = np.asarray(value)
        if array.dtype.kind == "O" and hasattr(value, "to_numpy"):
            array = value.to_numpy(np.float64, na_value=np.nan)
        if array.dtype.kind not in "biufO" or value is None:
            raise TypeError(f"it is {array.dtype if array.ndim else type(value).__name__}")
        if array.dtype.newbyteorder("=") in _READ_IN_PLACE:
            return array.astype(array.dtype.newbyteorder("="), copy=False)
        return array.astype(np.float32 if array.dtype.itemsize == 2 else np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"`{name}` must be real numbers of one shape: {error}") from error


def numerics(values: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    return {name: numeric(value, name) for name, value in values.items()}


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """With `{"camera": {"focal": 1}}`, or a record array, as `{"camera.focal": 1}`."""
    flat = {}
    for name, value in values.items():
        members = value.dtype.names if isinstance(value, (np.ndarray, np.void)) else None
        if members or isinstance(value, Mapping):
            flat.update(flattened({member: value[member] for member in members or value}, f"{prefix}{name}."))
        else:
            flat[prefix + name] = value
    return flat


def sort(
    names: Collection[str],
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    option_names: Collection[str],
    taken: Collection[str] = (),
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inputs and the options. A keyword that could be either is the input, unless that is `taken` or in `args`."""
    inputs: dict[str, Any] = {}
    in_order = iter(names)
    for arg in args:
        if isinstance(arg, Mapping):
            inputs.update(arg)
        elif hasattr(arg, "columns"):
            inputs.update({name: arg[name] for name in arg.columns if name in names})
        elif (name := next(in_order, None)) is not None:
            inputs[name] = arg
        else:
            raise TypeError(f"there are more arguments than the {len(names)} inputs")
    options = {}
    for name, value in keywords.items():
        if name not in names and name.endswith("_") and keyword.iskeyword(name[:-1]):
            name = name[:-1]
        is_input = name in names or (name not in option_names and any(it.startswith(f"{name}.") for it in names))
        if name in option_names and (not is_input or name in inputs or name in taken):
            options[name] = value
        elif name in inputs:
            raise TypeError(f"the input `{name}` is given twice")
        elif is_input:
            inputs[name] = value
        else:
            close = difflib.get_close_matches(name, [*names, *option_names], 1)
            hint = f"did you mean `{close[0]}`?" if close else f"the inputs are {', '.join(names)}"
            raise TypeError(f"there is no input or option `{name}`; {hint}")
    if isinstance(options.get("wrt"), str):
        options["wrt"] = [name.strip() for name in options["wrt"].split(",")]
    if not isinstance(options.get("precision", ""), (str, type(None))):
        options["precision"] = f"f{8 * np.dtype(options['precision']).itemsize}"
    return inputs, options
