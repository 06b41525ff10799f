"""Fitting against SciPy, JAX and a hand-fused shader, on many small curves, a few long ones and a single one."""

import numpy as np

import manygrad as mg

from . import by_hand, machine, problems, shaders
from .calls import Call
from .native import Rig
from .report import Cell, Report, over
from .timing import Contender, Disagreement, check, race, rates, stopwatch
from .workloads import Array, Arrays, side_by_side


def cost(results: Arrays) -> Array:
    return results["cost"]


def against_peers(report: Report, device: str) -> None:
    table: list[dict[str, Cell]] = []
    measured: list[dict[str, float]] = []
    scipy, jax = machine.peer("scipy"), machine.peer("jax")
    on_gpu = device == "gpu"
    cases = [
        ("7x7 spots", problems.spots(1 << (20 if on_gpu else 16)), 500, 4096),
        ("FLIM", problems.flim(copies=64 if on_gpu else 1), 100, 512),
    ]
    for name, curves, looped, mapped in cases if device in machine.devices() else []:
        call = curves.call.using(device=device)
        with Rig() as rig:
            contenders = {
                "Python": call.in_python(cost),
                "Rust": call.in_rust(rig, cost),
                "`f32`": call.using(precision="f32").in_python(cost),
                "SciPy": scipy.fit(curves, looped) if scipy and not on_gpu else None,
                "JAX": jax and jax.fit(curves, len(curves.data) if on_gpu else mapped, device),
            }
            found = rates(name, {way: it for way, it in contenders.items() if it})
        measured.append(found)
        table.append({"Curves": name, "Batch": len(curves.data)})
        table[-1] |= {way: rate / 1e3 for way, rate in found.items()}
        table[-1] |= {f"Over {peer}": over(found["Python"], found.get(peer)) for peer in ["SciPy", "JAX"]}
    caption = """Thousands of fits a second, host to host. `f32` is `--precision f32`. JAX runs at most 20 steps of a
vmapped Levenberg-Marquardt in `f32`, and gives no standard errors."""
    where, goal, peer = ("GPU", 10, "JAX") if on_gpu else ("CPU", 50, "SciPy")
    caption += "" if on_gpu else " SciPy's loop has one core and derivatives written by hand."
    report.table(f"Fits on the {where}", caption, table)
    report.at_least(goal, f"{where} `fit` over {peer}, worst", *(over(it["Python"], it.get(peer)) for it in measured))
    for goal, what, other in [(2.5, "`auto` over `f32`", "`f32`"), (1.1, "Python over Rust", "Rust")]:
        report.at_most(goal, f"Time of {where} `fit` in {what}, worst", *(it[other] / it["Python"] for it in measured))


def over_shader(report: Report) -> float:
    """manygrad's tolerance is set to the error that the hand-fused shader leaves."""
    rows = shaders.batch(long=False)
    curves = problems.spots(rows)
    call, starts = curves.call.using(device="gpu", precision="f32"), curves.call.start

    def columns(results: Arrays) -> Array:
        return side_by_side([results[f"{kind}.{name}"] for kind in ["params", "stderr"] for name in starts])

    exact, stderr = np.hsplit(call.using(device="cpu", precision="f64").in_python(columns).answer, 2)

    def error(params: Array) -> float:
        return float(np.quantile((np.abs(params[:, : len(starts)] - exact) / stderr).max(1), 0.99))

    with Rig() as rig:
        fused = shaders.contender(rig, by_hand.spot_fit(), [curves.data, *starts.values()], [1] * 6)
        bus = rig.job("bus", up=curves.data.nbytes + curves.starts.nbytes, down=fused.answer.nbytes).timer
        contenders = {"Hand-fused": Contender(lambda: fused.timer() + bus(), fused.answer[:, 1:])}
        level = call.using(tolerance=error(fused.answer[:, 1:]))
        calls = {
            "Equal accuracy": level,
            "The same, `--math fast`": level.using(math="fast"),
            "Default tolerance": call,
        }
        contenders |= {name: it.in_rust(rig, columns) for name, it in calls.items()}
        seconds = race({name: it.timer for name, it in contenders.items()})
    errors = {name: error(it.answer) for name, it in contenders.items()}
    if not max(errors.values()) <= 1.1 * errors["Hand-fused"] < 0.1:
        raise Disagreement(f"the spots' errors are {errors}")
    table: list[dict[str, Cell]] = [
        {"Fit": name, "Thousands a second": rows / it / 1e3, "Error": errors[name]} for name, it in seconds.items()
    ]
    caption = f"""{rows:,} spots in `f32` on the adapter, host to host. The error is the 99th percentile of the
distance from the minimum, in standard errors. Only manygrad also computes standard errors and a status."""
    report.table("Fits against a hand-fused shader", caption, table)
    return seconds["Hand-fused"] / seconds["Equal accuracy"]


def shapes(report: Report, device: str) -> None:
    table: list[dict[str, Cell]] = []
    for rows, points in [(100_000, 100), (100, 100_000), (1, 10_000_000)]:
        fit = problems.decays(rows, points).using(device=device).in_python(lambda results: results["params.tau"])
        check("a decay", {"the truth": np.full(rows, 1.5), "manygrad": fit.answer}, tolerance=0.05)
        table.append({"Curves": rows, "Points in each": points, "Milliseconds": race({"fit": fit.timer})["fit"] * 1e3})
    caption = "An exponential decay fitted to ten million points, cut up in three ways."
    report.table(f"Few long curves on the {device.upper()}", caption, table)


def one_curve(call: Call) -> dict[str, float]:
    assert call.data is not None
    arguments = problems.decay, call.inputs["t"].astype(float), call.data[0].astype(float), [2.0, 1.0, 0.0]
    fitters = {"manygrad": mg.curve_fit, "SciPy": machine.peer("scipy").curve_fit}
    check("curve_fit", {name: fit(*arguments)[0][None] for name, fit in fitters.items()})
    return race({name: stopwatch(lambda fit=fit: fit(*arguments)) for name, fit in fitters.items()})  # type: ignore[misc]


def single_curves(report: Report) -> None:
    found = {it: one_curve(problems.decays(1, it)) for it in ([20, 200, 2000, 20_000] if machine.peer("scipy") else [])}
    table: list[dict[str, Cell]] = [
        {"Points": points, **{name: it * 1e6 for name, it in seconds.items()}} for points, seconds in found.items()
    ]
    report.table("One curve", "Microseconds for a repeated `curve_fit` of the same Python function.", table)
    report.at_most(
        1, "Time of one `curve_fit` over SciPy's, worst", *(it["manygrad"] / it["SciPy"] for it in found.values())
    )


def against_shader(report: Report) -> None:
    ratio = over_shader(report) if machine.adapter() else None
    report.at_least(0.8, "`fit --precision f32` of spots over the hand-fused shader", ratio)
    if machine.adapter():
        shapes(report, "gpu")


def few_curves(report: Report) -> None:
    shapes(report, "cpu")
    single_curves(report)
