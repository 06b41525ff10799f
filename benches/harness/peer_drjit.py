"""Gradients in Dr.Jit. Only its kernels are timed, and not the tracing that each call repeats."""

from collections.abc import Callable
from functools import partial
from typing import Any

import drjit as dr
import numpy as np

from . import models
from .models import Scalars
from .timing import Contender, Forms
from .workloads import SAMPLES, Array

BACKENDS = {"cpu": ("llvm", dr.JitBackend.LLVM), "gpu": ("cuda", dr.JitBackend.CUDA)}

#: Takes the module of array types, and the scalars.
Function = Callable[[Any, Scalars], Any]


def kepler(types: Any, p: Scalars) -> Any:
    def step(anomaly: Any, _: Any, mean: Any, eccentricity: Any) -> Any:
        return *models.kepler_step(dr, anomaly, mean, eccentricity), mean, eccentricity

    start = tuple(map(types.Float, (p[0], 1, *p)))
    return 1 - p[1] * dr.cos(dr.while_loop(start, lambda _, change, *rest: abs(change) > 1e-5, step)[0])


def pendulum(bound: int | None) -> Function:
    def step(i: Any, theta: Any, omega: Any, *constants: Any) -> Any:
        return i + 1, *models.pendulum_step(dr, theta, omega, *constants), *constants

    def kernel(types: Any, p: Scalars) -> Any:
        start = (types.UInt(0), *map(types.Float, p))
        last = dr.while_loop(start, lambda i, *_: i < models.PENDULUM_STEPS, step, max_iterations=bound)[1:3]
        return models.dot(last, last)

    return kernel


def steer(types: Any, p: Scalars) -> Any:
    state, total = (types.Float(0), types.Float(0)), 0
    for torque in p:
        state, cost = models.steer_knot(dr, state, torque)
        total = total + cost
    return total


def mixture(types: Any, p: Scalars) -> Any:
    samples = types.Float(SAMPLES)

    def step(i: Any, total: Any, p: Scalars) -> Any:
        return i + 1, total - dr.log(models.density(dr, p, dr.gather(types.Float, samples, i))), p

    start = (types.UInt(0), types.Float(0), list(map(types.Float, p)))
    return dr.while_loop(start, lambda i, *_: i < len(SAMPLES), step, max_iterations=-1)[1]


FORMS: dict[str, dict[str, Function]] = {
    "reproject": {"reverse": lambda _, p: models.reproject(dr, p)},
    "rosenbrock": {"reverse": lambda _, p: models.rosenbrock(p)},
    "cluster": {"reverse": lambda _, p: models.cluster(p)},
    "kepler": {"forward": kepler},
    "pendulum": {"forward": pendulum(None), "reverse": pendulum(models.PENDULUM_STEPS)},
    "steer": {"reverse": steer},
    "mixture": {"reverse": mixture},
}


def contender(types: Any, mode: str, f: Function, columns: Array) -> Contender:
    given = [types.Float(column) for column in columns]

    def run() -> list[Any]:
        slopes = []
        for seed in range(len(given)) if mode == "forward" else [None]:
            p = [types.Float(it) for it in given]
            dr.enable_grad(p if seed is None else p[seed])
            value = f(types, p)
            if seed is None:
                dr.backward(value)
                slopes += dr.grad(p)
            else:
                dr.forward(p[seed])
                slopes.append(dr.grad(value))
        results = [dr.detach(value), *slopes]
        dr.eval(results)
        return results

    def timer() -> float:
        with dr.scoped_set_flag(dr.JitFlag.KernelHistory):
            run()
            dr.sync_thread()
            return float(sum(kernel["execution_time"] for kernel in dr.kernel_history())) / 1e3

    return Contender(timer, np.stack([it.numpy() for it in run()], 1))


def gradients(name: str, columns: list[Array], device: str) -> Forms:
    module, backend = BACKENDS[device]
    forms = FORMS.get(name, {}) if dr.has_backend(backend) else {}
    return {mode: partial(contender, getattr(dr, module).ad, mode, f, columns[0]) for mode, f in forms.items()}
