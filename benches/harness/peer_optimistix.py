"""L-BFGS in optimistix, vmapped."""

from typing import Any

import optimistix

from . import peer_jax
from .problems import Landscape
from .timing import Contender
from .workloads import Array


def minimize(landscape: Landscape, starts: Array, device: str) -> Contender | None:
    """A batch waits for its slowest problem, so the steps are capped where nearly all have converged."""

    def solve(start: Any) -> Any:
        solver = optimistix.LBFGS(rtol=1e-5, atol=1e-5)
        x = optimistix.minimise(lambda x, _: landscape.value(x), solver, start, max_steps=400, throw=False).value
        return landscape.value(x), x

    return peer_jax.solver(solve, [starts], device)
