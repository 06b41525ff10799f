"""Gradients and fits in JAX. A gradient has each form that is fastest somewhere, and its batch on the last axis."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import models
from .problems import Curves
from .timing import Contender, Forms, queued, stopwatch
from .workloads import ALL, SAMPLES, Array

Function = Callable[..., Any]


def devices() -> dict[str, Any]:
    """What stands for manygrad's `cpu`, and for its `gpu` if JAX has one."""
    return {"gpu" if it.platform != "cpu" else "cpu": it for it in [jax.devices()[0], jax.devices("cpu")[0]]}


def reverse(f: Function) -> Function:
    return jax.value_and_grad(f)


def forward(f: Function) -> Function:
    return lambda *inputs: jax.jacfwd(lambda *it: (f(*it),) * 2, has_aux=True)(*inputs)[::-1]


def scalars(f: Function) -> Function:
    return lambda p, *rest: f(jnp.unstack(p), *rest)


def kepler(p: Any) -> Any:
    def step(state: Any) -> Any:
        return models.kepler_step(jnp, state[0], p[0], p[1])

    anomaly, _ = jax.lax.while_loop(lambda state: abs(state[1]) > 1e-5, step, (p[0], jnp.float32(1)))
    return 1 - p[1] * jnp.cos(anomaly)


def pendulum(unroll: int) -> Function:
    def kernel(p: Any) -> Any:
        def step(_: Any, state: Any) -> Any:
            return models.pendulum_step(jnp, state[0], state[1], p[2], p[3])

        last = jax.lax.fori_loop(0, models.PENDULUM_STEPS, step, (p[0], p[1]), unroll=unroll)
        return models.dot(last, last)

    return kernel


def steer(replay: bool) -> Function:
    def knot(state: Any, torque: Any) -> Any:
        return models.steer_knot(jnp, state, torque)

    body = jax.checkpoint(knot, prevent_cse=False) if replay else knot
    return lambda p: jax.lax.scan(body, (jnp.float32(0), jnp.float32(0)), p)[1].sum()


def epidemic(p: Any, fixed: Any) -> Any:
    h = fixed[0] / 48

    def slope(state: Any) -> Any:
        infections = p[0] * state[0] * state[1]
        return -infections, infections - p[1] * state[1]

    def step(_: Any, state: Any) -> Any:
        k = [slope(state)]
        for reach in [0.5, 0.5, 1.0]:
            k.append(slope([state[i] + reach * h * k[-1][i] for i in range(2)]))
        return tuple(state[i] + h / 6 * (k[0][i] + 2 * (k[1][i] + k[2][i]) + k[3][i]) for i in range(2))

    return jax.lax.fori_loop(0, 48, step, (1 - p[2], p[2]))[1]


def arm(angle: Any, goal: Any) -> Any:
    x = y = z = 0.0
    for joint in reversed(range(7)):
        x, z, c, s = x + 0.05, z + 0.3, jnp.cos(angle[joint]), jnp.sin(angle[joint])
        x, y, z = (c * x - s * y, s * x + c * y, z) if joint % 2 == 0 else (c * x + s * z, y, c * z - s * x)
    miss = [x - goal[0], y - goal[1], z - goal[2]]
    return models.dot(miss, miss) + 0.01 * models.dot(angle, angle)


def american(p: Any, fixed: Any) -> Any:
    spot, volatility, rate = p
    dt = fixed[1] / 32
    move = volatility * jnp.sqrt(dt)
    up, growth = jnp.exp(move), jnp.exp(rate * dt)
    rise = (growth - 1 / up) / (up - 1 / up)
    price = spot * jnp.exp(move * jnp.arange(-32, 33, 2))

    def level(_: Any, state: Any) -> Any:
        worth, price = state[0], state[1] * up
        return jnp.maximum((worth + rise * (jnp.roll(worth, -1) - worth)) / growth, fixed[0] - price), price

    return jax.lax.fori_loop(0, 32, level, (jnp.maximum(fixed[0] - price, 0), price))[0][0]


def march(p: Any, pixel: Any) -> Any:
    def length(*v: Any) -> Any:
        return jnp.sqrt(models.dot(v, v))

    def smooth_min(a: Any, b: Any) -> Any:
        h = jnp.clip(0.5 + 2 * (b - a), 0, 1)
        return b + (a - b) * h - 0.25 * h * (1 - h)

    def step(state: Any) -> Any:
        along = state[1] / length(pixel[0], pixel[1], 2.0)
        x, y, z = along * pixel[0], along * pixel[1], 3 - 2 * along
        ball, ring = length(x - p[0], y - p[1], z - p[2]) - p[3], length(length(x, y) - p[4], z) - p[5]
        clearance = smooth_min(smooth_min(ball, ring), z + 0.5)
        return state[0] + 1, state[1] + clearance, clearance

    # The first step is taken apart: on the axis, where rays start, the ring's distance has an infinite slope.
    to_ball, to_ring = length(p[0], p[1], 3 - p[2]) - p[3], length(p[4], 3.0) - p[5]
    first = smooth_min(smooth_min(to_ball, to_ring), 3.5)
    return jax.lax.while_loop(lambda state: (state[0] < 64) & (state[2] >= 1e-4), step, (1, first, first))[1]


def network(x: Any) -> Any:
    weights = ALL["network"].shared
    return weights["last"] @ jnp.tanh(weights["second"] @ jnp.tanh(weights["first"] @ x)) + 0.5 * (x * x).sum()


def kalman(log_noise: Any, track: Any) -> Any:
    noise = jnp.exp(log_noise)

    def step(state: Any, seen: Any) -> Any:
        x, v, xx, xv, vv, total = state
        x, xx, xv, vv = x + v, xx + 2 * xv + vv + noise[0], xv + vv, vv + noise[1]
        surprise, variance = seen - x, xx + noise[2]
        a, b = xx / variance, xv / variance
        total += 0.5 * (jnp.log(variance) + surprise * surprise / variance)
        return (x + a * surprise, v + b * surprise, xx - a * xx, xv - a * xv, vv - b * xv, total), None

    start = tuple(map(jnp.float32, (0, 0, 1, 0, 1, 0)))
    return jax.lax.scan(step, start, track)[0][-1] + 0.05 * (log_noise * log_noise).sum()


def both_modes(f: Function) -> dict[str, Function]:
    return {"forward": forward(f), "reverse": reverse(f)}


#: Functions of an evaluation's varied scalars, and its fixed ones if it has any, to its value and gradient.
FORMS: dict[str, dict[str, Function]] = {
    "reproject": {
        "indexed": reverse(lambda p: models.reproject(jnp, p)),
        "scalars": reverse(scalars(lambda p: models.reproject(jnp, p))),
    },
    "rosenbrock": {"arrays": reverse(models.rosenbrock_of_array), "scalars": reverse(scalars(models.rosenbrock))},
    "cluster": {"arrays": reverse(models.cluster_of_array), "scalars": reverse(scalars(models.cluster))},
    "kepler": {"forward": forward(kepler)},
    "pendulum": both_modes(pendulum(1)) | {"reverse unrolled": reverse(pendulum(16))},
    "steer": {"taped": reverse(steer(replay=False)), "replayed": reverse(steer(replay=True))},
    "mixture": {"reverse": reverse(lambda p: -jnp.log(models.density(jnp, p, SAMPLES)).sum())},
    "epidemic": both_modes(epidemic),
    "arm": {"scalars": reverse(scalars(arm))},
    "american": both_modes(american),
    "march": {"forward": forward(march)},
    "network": {"reverse": reverse(network)},
    "kalman": both_modes(kalman),
}


def batched(form: Function) -> Function:
    return jax.jit(jax.vmap(form, in_axes=1, out_axes=(0, 1)))


def contender(form: Function, columns: list[Array], device: str) -> Contender:
    """A function that gives a value and a vector. Its inputs and results stay on the device."""
    compiled, inputs = batched(form), jax.device_put(columns, devices()[device])
    answer = jax.device_get(jnp.vstack(compiled(*inputs))).T
    if device == "gpu":
        return Contender(queued(lambda: compiled(*inputs), jax.block_until_ready), answer)
    return Contender(stopwatch(lambda: jax.block_until_ready(compiled(*inputs))), answer)


def gradients(name: str, columns: list[Array], device: str) -> Forms:
    forms = FORMS[name] if device in devices() else {}
    return {label: partial(contender, form, columns, device) for label, form in forms.items()}


def on_host(compiled: Function, inputs: list[Array]) -> Callable[[], list[Array]]:
    """A call from NumPy arrays to NumPy arrays."""
    return lambda: [np.asarray(it) for it in compiled(*inputs)]


def from_host(name: str, columns: list[Array]) -> tuple[dict[str, float], dict[str, Contender]]:
    """The seconds of each form's first call, and each form from host to host."""
    jax.jit(jnp.sin)(1.0)
    jax.clear_caches()
    calls = {label: on_host(batched(form), columns) for label, form in FORMS[name].items()}
    first_calls = {label: stopwatch(call)() for label, call in calls.items()}
    return first_calls, {label: Contender(stopwatch(call), np.vstack(call()).T) for label, call in calls.items()}


def solver(solve: Function, inputs: list[Array], device: str) -> Contender | None:
    """A function of one problem, from host to host. The answer is its first result."""
    if device not in devices():
        return None
    compiled = jax.jit(jax.vmap(solve))
    call = on_host(lambda *given: compiled(*jax.device_put(given, devices()[device])), inputs)
    return Contender(stopwatch(call), call()[0])


def fit(curves: Curves, rows: int, device: str) -> Contender | None:
    """Levenberg-Marquardt, which holds the parameters that press on a bound. The answer is each curve's cost."""
    lower, upper = curves.bounds.astype(np.float32)

    def solve(start: Any, data: Any) -> Any:
        def residuals(p: Any) -> Any:
            return curves.residuals(jnp, p, data.astype(jnp.float32))

        def step(state: Any) -> Any:
            p, cost, damping, _, steps = state
            slopes = jax.jacfwd(residuals)(p)
            gradient = (slopes * residuals(p)[:, None]).sum(0)
            free = ~(((p <= lower) & (gradient > 0)) | ((p >= upper) & (gradient < 0)))
            curvature = (slopes[:, :, None] * slopes[:, None, :]).sum(0)
            damped = curvature * jnp.outer(free, free) + jnp.diag(damping * jnp.diag(curvature))
            trial = jnp.clip(p - jax.scipy.linalg.solve(damped, gradient * free, assume_a="pos"), lower, upper)
            tried = (residuals(trial) ** 2).sum()
            better, done = tried < cost, abs(tried - cost) < 1e-4 * tried
            damping *= jnp.where(better, 0.1, 10.0)
            return jnp.where(better, trial, p), jnp.where(better, tried, cost), damping, done, steps + 1

        state = start, (residuals(start) ** 2).sum(), jnp.float32(1e-3), False, 0
        return jax.lax.while_loop(lambda state: ~state[3] & (state[4] < 20), step, state)[1::-1]

    return solver(solve, [np.clip(curves.starts[:rows], lower, upper), curves.data[:rows]], device)
