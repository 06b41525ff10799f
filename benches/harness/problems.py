"""The fits and minimizations that are timed, and what the peers need to solve them.

Functions take whichever module `m` supplies the math, and the unknowns as one vector.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import models
from .by_hand import SIDE
from .calls import Call
from .native import scratch
from .workloads import CLASSIC, ROOT, Array, Workload, uniform


@dataclass(frozen=True)
class Curves:
    call: Call
    #: One curve's residuals, whose squares add up to its cost.
    residuals: Callable[[Any, Any, Any], Any]
    #: Their derivatives in NumPy, a row for each unknown.
    slopes: Callable[[Array, Array], Array]

    @property
    def data(self) -> Array:
        assert self.call.data is not None
        return self.call.data

    @property
    def starts(self) -> Array:
        return np.stack(list(self.call.start.values()), 1)

    @property
    def bounds(self) -> Array:
        """The lower ones, and the upper."""
        return np.array([self.call.bounds.get(name, (-np.inf, np.inf)) for name in self.call.start]).T


def spots(rows: int) -> Curves:
    """Gaussian spots on small patches, with starts that are up to 15% off."""
    rng = np.random.default_rng(0)
    y, x = np.divmod(np.arange(SIDE * SIDE, dtype=np.float32), SIDE)

    def residuals(m: Any, p: Any, data: Any) -> Any:
        return p[0] * m.exp(-0.5 * ((x - p[1]) ** 2 + (y - p[2]) ** 2) / p[3] ** 2) + p[4] - data

    def slopes(p: Array, _: Array) -> Array:
        dx, dy, inverse = x - p[1], y - p[2], 1 / p[3] ** 2
        squared = (dx * dx + dy * dy) * inverse
        bell = np.exp(-0.5 * squared)
        steep = bell * (p[0] * inverse)
        return np.array([bell, steep * dx, steep * dy, steep * squared * p[3], np.ones_like(bell)])

    true = rng.uniform([400, 2.5, 2.5, 1, 8], [600, 3.5, 3.5, 1.4, 12], (rows, 5)).T
    data = residuals(np, true[..., None], rng.normal(0, 5, (rows, SIDE * SIDE))).astype(np.float32)
    starts = np.ascontiguousarray(true * rng.uniform(0.85, 1.15, true.shape), np.float32)
    formula, names = "a*exp(-0.5*((x - x0)^2 + (y - y0)^2)/w^2) + b", ["a", "x0", "y0", "w", "b"]
    call = Call("fit", formula, {"x": x, "y": y}, data=data, start=dict(zip(names, starts, strict=True)))
    return Curves(call, residuals, slopes)


def flim(copies: int) -> Curves:
    """Real photon counts: two lifetimes within bounds, by maximum likelihood."""
    folder = ROOT / "examples/data/flim"
    problem = json.loads((folder / "problem.json").read_text())
    t, data, starts = (np.load(folder / f"{name}.npy") for name in ["x", "y", "start"])
    t, data, starts = t.astype(np.float32), data.reshape(-1, len(t)), starts.reshape(-1, 5).astype(np.float32)
    data, starts = np.tile(data, (copies, 1)), np.tile(starts, (copies, 1))

    def deviation(m: Any, mean: Any, counts: Any) -> Any:
        half = mean - counts + counts * m.log(m.maximum(counts, 1) / mean)
        return m.sign(mean - counts) * m.sqrt(m.maximum(2 * half, 1e-12))

    def residuals(m: Any, p: Any, counts: Any) -> Any:
        return deviation(m, p[0] * m.exp(-t / p[1]) + p[2] * m.exp(-t / p[3]) + p[4], counts)

    def slopes(p: Array, counts: Array) -> Array:
        fast, slow = np.exp(-t / p[1]), np.exp(-t / p[3])
        mean = p[0] * fast + p[2] * slow + p[4]
        of_mean = np.array([fast, fast * t * (p[0] / p[1] ** 2), slow, slow * t * (p[2] / p[3] ** 2), np.ones_like(t)])
        return np.asarray(of_mean * ((1 - counts / mean) / deviation(np, mean, counts)))

    limits = zip(problem["params"], problem["lower"], problem["upper"], strict=True)
    bounds = {name: (lower, np.inf if upper is None else upper) for name, lower, upper in limits}
    start = dict(zip(problem["params"], starts.T.copy(), strict=True))
    call = Call("fit", problem["model"], {"t": t}, {"loss": "poisson"}, data=data, start=start, bounds=bounds)
    return Curves(call, residuals, slopes)


def decay(t: Any, a: Any, tau: Any, c: Any) -> Any:
    return a * np.exp(-t / tau) + c


def decays(rows: int, points: int) -> Call:
    t, rng = np.linspace(0, 8, points, dtype=np.float32), np.random.default_rng(0)
    data = decay(t, 3, 1.5, 0.5) + 0.05 * rng.standard_normal((rows, points), np.float32)
    start = {"a": np.array(2.0), "tau": np.array(1.0), "c": np.array(0.0)}
    return Call("fit", "a*exp(-t/tau) + c", {"t": t}, data=data, start=start)


@dataclass(frozen=True)
class Landscape:
    workload: Workload
    value: Callable[[Any], Any]
    #: The value and gradient, in NumPy.
    with_gradient: Callable[[Array], tuple[float, Array]]


def resized(name: str, line: str, size: int) -> Path:
    """A classic kernel with another number on one of its `const` lines."""
    source, path = CLASSIC[name].path.read_text(), Path(scratch(".wgsl"))
    path.write_text(source.replace(line, f"{line.split('=')[0]}= {size};"))
    return path


def cluster_with_gradient(x: Array) -> tuple[float, Array]:
    atoms = x.reshape(-1, 3)
    apart = atoms[:, None] - atoms
    inverse2 = 1 / (np.einsum("ijk,ijk->ij", apart, apart) + np.diag(np.full(len(atoms), np.inf)))
    inverse6 = inverse2 * inverse2 * inverse2
    gradient = np.einsum("ij,ijk->ik", (24 - 48 * inverse6) * inverse6 * inverse2, apart)
    return 2 * (inverse6 * (inverse6 - 1)).sum(), gradient.ravel()


def rosenbrock_with_gradient(x: Array) -> tuple[float, Array]:
    along, across, gradient = 1 - x[:-1], x[1:] - x[:-1] ** 2, np.zeros_like(x)
    gradient[:-1] = -2 * along - 400 * across * x[:-1]
    gradient[1:] += 200 * across
    return along @ along + 100 * (across @ across), gradient


def landscapes() -> dict[str, Landscape]:
    cluster = Workload(resized("cluster", "const ATOMS = 13;", 7), {"position": uniform(-1.2, 1.2, 7, 3)})
    valley = Workload(resized("rosenbrock", "const N = 32;", 10), {"x": uniform(-2, 2, 10)})
    return {
        "7-atom cluster": Landscape(cluster, models.cluster_of_array, cluster_with_gradient),
        "Rosenbrock in 10": Landscape(valley, models.rosenbrock_of_array, rosenbrock_with_gradient),
    }
