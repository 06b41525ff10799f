"""A short cut for the commonest models, whose trace would otherwise take longer than a small fit.

A model that only does arithmetic on scalar parameters, numbers and whole curves writes its steps as it runs, with no
`Expr` and no lowering. At anything else the short cut is given up, and the function is traced in full.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .steps import ModelSteps
from .ufuncs import ARITHMETIC


class NotDirect(BaseException):
    """No `except Exception` of the function's may catch this."""


class DirectSteps(ModelSteps):
    gave_up = False

    def give_up(self) -> NoReturn:
        self.gave_up = True
        raise NotDirect

    def element(self, name: str, at: int) -> Direct:
        return Direct(self, self.add(self.root, "get", (self.inputs[name], self.integer(at))))

    def operand(self, value: Any) -> int:
        kind = type(value)
        if kind is Direct and value.steps is self:
            return value.step  # type: ignore[no-any-return]
        if kind in (float, int, np.float64):
            return self.number(float(value))
        if kind is not np.ndarray or value.shape != self.points or value.dtype.kind != "f" or self.point is None:
            self.give_up()
        # The function may change its array later.
        return self.varying(self.root, value.flatten(), self.point.axes)


def _operators(name: str) -> tuple[Callable[..., Direct], Callable[..., Direct]]:
    def forward(self: Direct, other: Any) -> Direct:
        steps = self.steps
        return Direct(steps, steps.add(steps.root, name, (self.step, steps.operand(other))))

    def reflected(self: Direct, other: Any) -> Direct:
        steps = self.steps
        return Direct(steps, steps.add(steps.root, name, (steps.operand(other), self.step)))

    return forward, reflected


class Direct:
    """A float, or one for each point."""

    __slots__ = ("step", "steps")
    __pandas_priority__ = 5000

    def __init__(self, steps: DirectSteps, step: int) -> None:
        self.steps = steps
        self.step = step

    __add__, __radd__ = _operators("+")
    __sub__, __rsub__ = _operators("-")
    __mul__, __rmul__ = _operators("*")
    __truediv__, __rtruediv__ = _operators("/")
    __pow__, __rpow__ = _operators("power")

    def __neg__(self) -> Direct:
        return Direct(self.steps, self.steps.add(self.steps.root, "negative", (self.step,)))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Direct:
        steps, name = self.steps, ARITHMETIC.get(ufunc.__name__)
        if name is None or options or method != "__call__":
            steps.give_up()
        return Direct(steps, steps.add(steps.root, name, tuple(map(steps.operand, inputs))))

    def _give_up(self, *args: Any, **options: Any) -> NoReturn:
        self.steps.give_up()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self.steps.give_up()


for _name in """array array_function bool int float complex index hash round len iter getitem setitem eq ne lt le gt ge
    iadd isub imul itruediv ipow reduce_ex""".split():
    setattr(Direct, f"__{_name}__", Direct._give_up)
