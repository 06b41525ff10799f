"""The kernels that are timed, and seeded inputs for them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]

Array = NDArray[Any]
Arrays = dict[str, Array]
Draw = Callable[[np.random.Generator, int], Array]


def uniform(low: Any, high: Any, *shape: int) -> Draw:
    """Rows of this shape, between bounds that broadcast against it."""
    return lambda rng, rows: rng.uniform(low, high, (rows, *shape))


def normal(seed: int, spread: float, *shape: int) -> Array:
    """Data that a batch shares."""
    return np.random.default_rng(seed).normal(0, spread, shape).astype(np.float32)


@dataclass(frozen=True)
class Workload:
    """A kernel with a row of `varied` and `fixed` inputs for each evaluation. Only the first are differentiated."""

    path: Path
    varied: dict[str, Draw]
    fixed: dict[str, Draw] = field(default_factory=dict)
    shared: Arrays = field(default_factory=dict)
    #: Whether one evaluation takes thousands of operations, so that its batches are smaller.
    long: bool = False

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def wrt(self) -> list[str]:
        return list(self.varied)

    def inputs(self, rows: int) -> Arrays:
        rng = np.random.default_rng(0)
        own = {name: draw(rng, rows).astype(np.float32) for name, draw in (self.varied | self.fixed).items()}
        return own | self.shared

    def table(self, results: Arrays) -> Array:
        """A row for each evaluation: its value, then its gradient."""
        return side_by_side([results["value"], *(results[f"grad.{name}"] for name in self.varied)])


def side_by_side(arrays: list[Array]) -> Array:
    """The rows of several arrays, flattened and joined."""
    return np.hstack([np.reshape(array, (len(array), -1)) for array in arrays])


def by_name(*workloads: Workload) -> dict[str, Workload]:
    return {workload.name: workload for workload in workloads}


SAMPLES = normal(1, 1, 1024)
LATTICE = 1.15 * np.array([[atom % 3, atom // 3 % 3, atom // 9] for atom in range(13)])
CAMERA = {"rotation": [3], "centre": [3], "focal": [], "principal": [2], "radial": [2]}

#: The kernels that the targets name.
CLASSIC = by_name(
    Workload(
        ROOT / "tests/kernels/workloads/reproject.wgsl",
        {f"camera.{name}": uniform(0.1, 0.3, *shape) for name, shape in CAMERA.items()}
        | {"point": uniform([0, 0, 4], [1, 1, 6], 3), "observed": uniform(1, 2, 2)},
    ),
    Workload(ROOT / "tests/kernels/workloads/rosenbrock.wgsl", {"x": uniform(-1, 1, 32)}),
    Workload(
        ROOT / "tests/kernels/workloads/cluster.wgsl", {"position": uniform(LATTICE - 0.05, LATTICE + 0.05, 13, 3)}
    ),
    Workload(
        ROOT / "tests/kernels/workloads/kepler.wgsl", {"mean_anomaly": uniform(0.1, 3), "eccentricity": uniform(0, 0.8)}
    ),
    Workload(
        ROOT / "tests/kernels/workloads/pendulum.wgsl",
        {"angle": uniform(-1, 1), "speed": uniform(-1, 1), "stiffness": uniform(5, 10), "damping": uniform(0.05, 0.3)},
        long=True,
    ),
    Workload(ROOT / "tests/kernels/workloads/steer.wgsl", {"torque": uniform(0, 6, 64)}, long=True),
    Workload(
        ROOT / "tests/kernels/workloads/mixture.wgsl",
        {"weight": uniform(0.2, 0.5, 3), "mean": uniform(-1, 1, 3), "width": uniform(0.7, 1.5, 3)},
        shared={"samples": SAMPLES},
        long=True,
    ),
)


def tracks(rng: np.random.Generator, rows: int) -> Array:
    return rng.normal(0, 0.2, (rows, 100)).cumsum(1).cumsum(1) + rng.normal(0, 1, (rows, 100))


#: Kernels from other fields.
WIDE = by_name(
    Workload(
        ROOT / "benches/kernels/epidemic.wgsl",
        {"contact": uniform(0.3, 0.5), "recovery": uniform(0.08, 0.12), "seed": uniform(0.005, 0.02)},
        {"day": uniform(5, 40)},
        long=True,
    ),
    Workload(ROOT / "benches/kernels/arm.wgsl", {"angle": uniform(-1, 1, 7)}, {"goal": uniform(0.2, 1, 3)}),
    Workload(
        ROOT / "benches/kernels/american.wgsl",
        {"spot": uniform(80, 120), "volatility": uniform(0.15, 0.4), "rate": uniform(0.01, 0.05)},
        {"strike": uniform(90, 110), "years": uniform(0.5, 2)},
        long=True,
    ),
    Workload(
        ROOT / "benches/kernels/march.wgsl",
        {"ball": uniform([-0.2, -0.2, 0, 0.3], [0.2, 0.2, 0.2, 0.5], 4), "ring": uniform([0.8, 0.1], [1, 0.2], 2)},
        {"pixel": uniform(-1, 1, 2)},
        long=True,
    ),
    Workload(
        ROOT / "benches/kernels/network.wgsl",
        {"x": uniform(-1, 1, 8)},
        shared={"first": normal(2, 0.4, 24, 8), "second": normal(3, 0.25, 24, 24), "last": normal(4, 0.3, 24)},
        long=True,
    ),
    Workload(ROOT / "benches/kernels/kalman.wgsl", {"log_noise": uniform(-2, 0, 3)}, {"track": tracks}, long=True),
)

ALL = CLASSIC | WIDE
