"""Timing contenders side by side, and checking that they computed the same thing."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from .workloads import Array

#: Runs once, and gives the seconds that count.
Timer = Callable[[], float]

#: A turn is long enough for the threads of the contender before it to have gone to sleep.
TURN_SECONDS = 0.04
TURNS = 3
#: A contender that has spent this long takes no more turns.
PATIENCE_SECONDS = 0.5


@dataclass(frozen=True)
class Contender:
    """One way to do a job that is warmed up, and its answer: a row for each evaluation."""

    timer: Timer
    answer: Array


#: The ways in which a peer can do a job, which are compiled only when they are called.
Forms = dict[str, Callable[[], Contender]]


class Disagreement(Exception):
    """Two contenders gave different answers, so their times say nothing."""


def stopwatch(work: Callable[[], object]) -> Timer:
    def timer() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return timer


def queued(launch: Callable[[], object], wait: Callable[[object], object]) -> Timer:
    """For work on a GPU. A short launch is repeated before one wait, so that waiting does not count."""

    def seconds_each(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            last = launch()
        wait(last)
        return (time.perf_counter() - start) / repeats

    return partial(seconds_each, min(math.ceil(0.02 / seconds_each(1)), 200))


def race(timers: Mapping[str, Timer]) -> dict[str, float]:
    """The least time of each. They take turns, so that a busy moment does not fall on one alone."""
    best, spent = dict.fromkeys(timers, np.inf), dict.fromkeys(timers, 0.0)
    for _ in range(TURNS):
        for name, timer in timers.items():
            start = time.perf_counter()
            while spent[name] < PATIENCE_SECONDS and time.perf_counter() < start + TURN_SECONDS:
                best[name] = min(best[name], timer())
            spent[name] += time.perf_counter() - start
    return best


def check(what: str, answers: Mapping[str, Array], tolerance: float = 1e-3, share: float = 0.9) -> None:
    """Raises unless `share` of the rows of each answer are close to those of the first, which may have more rows.

    An error is relative to the largest number in its row. The other rows are allowed for ties and chaos, where
    rounding decides the answer.
    """
    (first, whole), *others = answers.items()
    for name, answer in others:
        expected = np.asarray(whole[: len(answer)], np.float64).reshape(len(answer), -1)
        errors = np.abs(answer.reshape(expected.shape) - expected).max(1)
        close = np.mean(errors <= tolerance * np.abs(expected).max(1))
        if not close >= share:
            raise Disagreement(f"{what}: only {close:.1%} of the answers of {name} agree with those of {first}")


def rates(what: str, contenders: Mapping[str, Contender], tolerance: float = 1e-3) -> dict[str, float]:
    """The rows a second of each contender, once their answers are found to agree."""
    check(what, {name: it.answer for name, it in contenders.items()}, tolerance)
    seconds = race({name: it.timer for name, it in contenders.items()})
    return {name: len(it.answer) / seconds[name] for name, it in contenders.items()}


def best_of(measured: Mapping[str, float], peer: str) -> float | None:
    """The highest rate among a peer's forms, whose names start with its own."""
    return max((rate for name, rate in measured.items() if name.startswith(peer)), default=None)
