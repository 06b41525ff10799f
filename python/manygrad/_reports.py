"""What `check`, `trace`, `tape`, `bench` and `devices` give."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from . import _native
from ._results import Results


@dataclass(frozen=True)
class Adapter:
    """A GPU, or a driver that acts as one on the CPU. Part of its name is a `device`."""

    name: str
    backend: str
    driver: str
    software: bool
    f64: bool


def devices() -> list[Adapter]:
    """The adapters that can be opened. The device `cpu` needs none."""
    return [Adapter(**adapter) for adapter in _native.adapters()]


@dataclass(frozen=True)
class Difference:
    """The worst of a set of comparisons. `evaluation` and `element` are row-major positions."""

    passed: bool
    error: float
    tolerance: float
    result: str
    evaluation: int
    element: int
    found: float
    expected: float


@dataclass(frozen=True)
class Check:
    """A device's gradients against the `f64` interpreter, and those against finite differences."""

    results: Results = field(repr=False)
    compared: int
    device: Difference
    finite_differences: Difference

    @property
    def passed(self) -> bool:
        """Whether both comparisons pass."""
        return self.device.passed and self.finite_differences.passed


@dataclass(frozen=True)
class Call:
    """A call, an operation, a `loop` or a `trip` of one. `omitted` counts the children that were left out."""

    call: str
    line: int
    args: list[list[float]]
    value: list[float]
    children: list[Call]
    omitted: int
    first_nan: bool


def call_of(fields: dict[str, Any]) -> Call:
    return Call(**{**fields, "children": [call_of(child) for child in fields["children"]]})


def _lines(call: Call, indent: str) -> Iterator[str]:
    def shown(numbers: list[float]) -> str:
        text = ", ".join(f"{it:.6g}" for it in numbers)
        return text if len(numbers) == 1 else f"[{text}]"

    nan = "  <- first NaN" if call.first_nan and not any(child.first_nan for child in call.children) else ""
    yield f"{indent}{call.call}({', '.join(map(shown, call.args))}) = {shown(call.value)}  line {call.line}{nan}"
    for child in call.children:
        yield from _lines(child, indent + "  ")
    if call.omitted:
        yield f"{indent}  ... {call.omitted} more"


@dataclass(frozen=True)
class Trace:
    """One evaluation, as the tree of the calls that ran."""

    root: Call
    status: str
    messages: list[str]

    def __repr__(self) -> str:
        return "\n".join([*_lines(self.root, ""), f"status: {self.status}", *self.messages])


@dataclass(frozen=True)
class TapeLine:
    """One source line's share of a `Tape`."""

    line: int
    source: str
    bytes: int | None


@dataclass(frozen=True)
class Tape:
    """What reverse mode stores. A number of bytes is `None` if the data decides it."""

    bytes_per_evaluation: int | None
    lines: list[TapeLine]


@dataclass(frozen=True)
class Bench:
    """Evaluations a second with the data staying on the device, and from host array to host array."""

    resident_per_s: float
    host_per_s: float
    compile_s: float
    device: str
