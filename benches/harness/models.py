"""The classic kernels for the peers, written once over whichever module `m` supplies the math functions.

A kernel takes the scalars of its inputs as one sequence.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

Scalars = Sequence[Any]

PENDULUM_STEPS = 1024
SUBSTEPS = 16


def dot(a: Scalars, b: Scalars) -> Any:
    first, *rest = (x * y for x, y in zip(a, b, strict=True))
    return sum(rest, first)


def reproject(m: Any, p: Scalars) -> Any:
    rotation, x = p[0:3], [p[11 + i] - p[3 + i] for i in range(3)]
    angle = m.sqrt(dot(rotation, rotation))
    inverse, c, s = 1.0 / angle, m.cos(angle), m.sin(angle)
    axis = [it * inverse for it in rotation]
    along = dot(axis, x) * (1.0 - c)
    seen = [x[i] * c + (axis[i - 2] * x[i - 1] - axis[i - 1] * x[i - 2]) * s + axis[i] * along for i in range(3)]
    depth = 1.0 / seen[2]
    plane = [seen[0] * depth, seen[1] * depth]
    r2 = dot(plane, plane)
    scale = (1.0 + p[9] * r2 + p[10] * r2 * r2) * p[6]
    error = [plane[i] * scale + p[7 + i] - p[14 + i] for i in range(2)]
    return dot(error, error)


def valley(x: Any, after: Any) -> Any:
    """A term of Rosenbrock's sum."""
    along, across = 1 - x, after - x * x
    return along * along + 100 * across * across


def rosenbrock(x: Scalars) -> Any:
    return sum(valley(x[i], x[i + 1]) for i in range(len(x) - 1))


def rosenbrock_of_array(x: Any) -> Any:
    return valley(x[:-1], x[1:]).sum()


def pair_energy(squared_distance: Any) -> Any:
    inverse2 = 1.0 / squared_distance
    inverse6 = inverse2 * inverse2 * inverse2
    return 4 * inverse6 * (inverse6 - 1)


def cluster(x: Scalars) -> Any:
    pairs = zip(*np.tril_indices(len(x) // 3, -1), strict=True)
    apart = ([x[3 * i + k] - x[3 * j + k] for k in range(3)] for i, j in pairs)
    return sum(pair_energy(dot(it, it)) for it in apart)


def cluster_of_array(x: Any) -> Any:
    atoms = x.reshape(-1, 3)
    i, j = np.tril_indices(len(atoms), -1)
    return pair_energy(((atoms[i] - atoms[j]) ** 2).sum(1)).sum()


def density(m: Any, p: Scalars, sample: Any) -> Any:
    """The mixture's, up to a constant."""
    scores = [(sample - p[3 + k]) / p[6 + k] for k in range(3)]
    return sum(p[k] / p[6 + k] * m.exp(-0.5 * z * z) for k, z in enumerate(scores))


def kepler_step(m: Any, anomaly: Any, mean: Any, eccentricity: Any) -> tuple[Any, Any]:
    change = (anomaly - eccentricity * m.sin(anomaly) - mean) / (1 - eccentricity * m.cos(anomaly))
    return anomaly - change, change


def pendulum_step(m: Any, theta: Any, omega: Any, stiffness: Any, damping: Any) -> tuple[Any, Any]:
    omega = omega + 0.01 * (-stiffness * m.sin(theta) - damping * omega)
    return theta + 0.01 * omega, omega


def steer_knot(m: Any, state: tuple[Any, Any], torque: Any) -> tuple[tuple[Any, Any], Any]:
    """The state after one held torque, and its cost."""
    theta, omega = state
    for _ in range(SUBSTEPS):
        omega = omega + 0.004 * (torque - 9.81 * m.sin(theta) - 0.5 * omega)
        theta = theta + 0.004 * omega
    return (theta, omega), (theta - 1) * (theta - 1) + 0.001 * torque * torque
