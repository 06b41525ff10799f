"""Loops over SciPy, with derivatives written by hand."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import optimize

from .problems import Curves, Landscape
from .timing import Contender, stopwatch
from .workloads import Array

curve_fit = optimize.curve_fit


def loop(solve: Callable[[int], float], rows: int) -> Contender:
    def run() -> list[float]:
        return [solve(row) for row in range(rows)]

    return Contender(stopwatch(run), np.array(run()))


def fit(curves: Curves, rows: int) -> Contender:
    """By MINPACK where there are no bounds, which is much quicker. The answer is each curve's cost."""
    residuals, bounds = partial(curves.residuals, np), curves.bounds
    data, starts = curves.data[:rows].astype(float), np.clip(curves.starts[:rows], *bounds)

    def slopes(p: Array, y: Array) -> Array:
        return curves.slopes(p, y).T

    def solve(row: int) -> float:
        start, y = starts[row], data[row]
        if curves.call.bounds:
            return 2 * float(optimize.least_squares(residuals, start, slopes, bounds, args=(y,)).cost)
        misses = optimize.leastsq(residuals, start, (y,), curves.slopes, full_output=True, col_deriv=True)[2]["fvec"]
        return float(misses @ misses)

    return loop(solve, rows)


def minimize(landscape: Landscape, starts: Array) -> Contender:
    def solve(row: int) -> float:
        return float(optimize.minimize(landscape.with_gradient, starts[row], jac=True, method="L-BFGS-B").fun)

    return loop(solve, len(starts))
