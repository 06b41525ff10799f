"""Loops and branches that a trace can follow. Outside a trace they run as plain Python."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from .array import Traced, expr_of, is_concrete
from .expr import RECORDING, Expr, Region, Scope, apply, broadcast, pair_axes, recording, refusal

State = TypeVar("State")


def _leaves(state: Any) -> list[Any]:
    if isinstance(state, (tuple, list, dict)):
        return [leaf for part in (state.values() if isinstance(state, dict) else state) for leaf in _leaves(part)]
    return [state]


def _rebuilt(state: Any, leaves: Iterator[Any]) -> Any:
    if isinstance(state, dict):
        return {key: _rebuilt(part, leaves) for key, part in state.items()}
    if isinstance(state, (tuple, list)):
        return getattr(state, "_make", type(state))([_rebuilt(part, leaves) for part in state])
    return next(leaves)


def _matched(state: Any, like: Any) -> list[Any]:
    """The leaves of `state`, in the order of those of `like`."""
    if isinstance(like, dict) and isinstance(state, dict) and like.keys() == state.keys():
        return [leaf for key in like for leaf in _matched(state[key], like[key])]
    if isinstance(like, (tuple, list)) and isinstance(state, (tuple, list)) and len(like) == len(state):
        return [leaf for pair in zip(state, like, strict=True) for leaf in _matched(*pair)]
    if state is None or isinstance(like, (tuple, list, dict)) or isinstance(state, (tuple, dict)):
        raise refusal("a loop's body must return a state like the one that it takes, and both branches like values")
    return [state]


@contextmanager
def _inside(scope: Scope | None = None) -> Iterator[Scope]:
    current = recording()
    outer, current.scope = current.scope, scope or Scope()
    try:
        yield current.scope
    finally:
        current.scope = outer


def _slots(kind: str, region: Region, values: Sequence[Expr], state: Any) -> Any:
    exprs = [Expr(kind, it.shape, (), (region, at), it.is_bool, it.loose) for at, it in enumerate(values)]
    for expr in exprs:
        expr.scope = recording().scope
    return _rebuilt(state, map(Traced, exprs))


def _common(first: Expr, second: Expr) -> Expr:
    """The first, with the shape and type that hold both."""
    shape = np.broadcast_shapes(first.shape, second.shape)
    pair_axes((first, second), shape)
    return broadcast(apply("float", first) if first.is_bool and not second.is_bool else first, shape)


def _loop(count: Any, condition: Any, body: Callable[[Any, Any], Any], state: Any) -> Any:
    recording().has_loops = True
    inits = [expr_of(leaf) for leaf in _leaves(state)]
    # A scalar start may become an array in the first trip. The body is then traced again.
    for _ in range(len(inits) + 2):
        region = Region()
        region.inits = inits
        if condition is None:
            region.count = expr_of(count)
        else:
            region.enter = expr_of(condition(_rebuilt(state, map(Traced, inits))))
        with _inside() as scope:
            counter = Expr("counter", (), (), region)
            counter.scope = scope
            after = _matched(body(Traced(counter), _slots("carried", region, inits, state)), state)
            nexts = [_common(expr_of(leaf), init) for leaf, init in zip(after, inits, strict=True)]
            if condition is not None:
                region.again = expr_of(condition(_rebuilt(state, map(Traced, nexts))))
                nexts = [_common(it, region.again) for it in nexts]
        region.arms = [(scope, nexts)]
        inits = [_common(init, it) for init, it in zip(inits, nexts, strict=True)]
        if inits == region.inits:
            return _slots("result", region, nexts, state)
    raise refusal("the shape of a loop's state keeps growing")


def for_loop(count: Any, body: Callable[[Any, State], State], state: State) -> State:
    """Runs `state = body(i, state)` for each `i` below `count`, which may be traced, and gives the last state.

    The state is a number, an array, or tuples, lists and dicts of those. Unlike a Python loop, this is compiled once
    however many trips it takes.
    """
    if np.ndim(count):
        raise ValueError(f"the count of a loop is one number, and this has shape {np.shape(count)}")
    if RECORDING.get() is not None:
        return _loop(count, None, body, state)  # type: ignore[no-any-return]
    for index in range(int(count)):
        state = body(index, state)
    return state


def while_loop(condition: Callable[[State], Any], body: Callable[[State], State], state: State) -> State:
    """Runs `state = body(state)` as long as `condition(state)` holds, and gives the last state.

    In the model of a fit, the condition may have an element for each point, and each point then stops on its own.
    """
    if RECORDING.get() is not None:
        return _loop(None, condition, lambda _, state: body(state), state)  # type: ignore[no-any-return]
    while np.any(going := condition(state)):
        after = body(_rebuilt(state, map(np.copy, _leaves(state))) if np.ndim(going) else state)
        state = _chosen(going, after, state) if np.ndim(going) else after
    return state


def _chosen(condition: Any, yes: State, no: State) -> State:
    leaves = (np.where(condition, *pair) for pair in zip(_leaves(yes), _matched(no, yes), strict=True))
    return _rebuilt(yes, leaves)  # type: ignore[no-any-return]


def if_else(condition: Any, then: Callable[[], State], otherwise: Callable[[], State]) -> State:
    """`then()` where the condition holds, and `otherwise()` elsewhere.

    For a scalar condition only one of them runs in each evaluation. For an array this is `np.where`.
    """
    if np.ndim(condition):
        return _chosen(condition, then(), otherwise())
    if is_concrete(condition):
        return then() if condition else otherwise()
    region = Region()
    region.enter = expr_of(condition)
    with _inside() as first:
        state = then()
        yes = [expr_of(leaf) for leaf in _leaves(state)]
    with _inside() as second:
        no = [_common(expr_of(leaf), it) for leaf, it in zip(_matched(otherwise(), state), yes, strict=True)]
    with _inside(first):
        yes = [_common(*pair) for pair in zip(yes, no, strict=True)]
    region.arms = [(first, yes), (second, no)]
    return _slots("result", region, yes, state)  # type: ignore[no-any-return]


def stop_gradient(value: State) -> State:
    """The same value, with no slope."""
    return value if is_concrete(value) else Traced(apply("stop_gradient", expr_of(value)))  # type: ignore[return-value]
