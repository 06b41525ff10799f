"""The time to a first result, and that of one small call."""

from . import machine
from .calls import Call
from .gradients import columns
from .native import Rig, command
from .report import Cell, Report, over
from .timing import check, race, stopwatch
from .workloads import CLASSIC, Workload

ROWS = 1024
#: A cold start is timed this many times, each in a new process.
STARTS = 3


def first_result(call: Call) -> float:
    with Rig() as rig:
        return call.using(device="cpu").job(rig).first_seconds


def measure(workload: Workload) -> dict[str, float | None]:
    call, jax = Call.of("grad", workload, ROWS), machine.peer("jax")
    emit = stopwatch(lambda: command("emit", workload.path, "--of", "grad", "--to", "wgsl"))
    first_calls, contenders = jax.from_host(workload.name, columns(workload, ROWS)) if jax else ({}, {})
    contenders["manygrad"] = call.in_python(workload.table)
    check(workload.name, {name: it.answer for name, it in contenders.items()})
    seconds = race({name: it.timer for name, it in contenders.items()})
    return {
        "First result": min(first_result(call) for _ in range(STARTS)),
        "To WGSL": min(emit() for _ in range(STARTS)),
        "JAX's first call": min(first_calls.values(), default=None),
        "One call": seconds.pop("manygrad"),
        "JAX's call": min(seconds.values(), default=None),
    }


def run(report: Report) -> None:
    found = {name: measure(workload) for name, workload in CLASSIC.items()}
    table: list[dict[str, Cell]] = [{"Kernel": name} for name in found]
    for row, times in zip(table, found.values(), strict=True):
        row |= {name: over(seconds, 1e-3) for name, seconds in times.items()}
    caption = f"""Milliseconds for {ROWS:,} gradients. `First result` is from source, in a new process.
`To WGSL` is the whole of `manygrad emit`. JAX's first call is that of its quickest form, in a process that has
compiled before. Calls are from NumPy to NumPy, with `--device auto`."""
    report.table("Latency", caption, table)
    for goal, what, ours, theirs in [
        (0.1, "Source to first result over JAX's first call, worst", "First result", "JAX's first call"),
        (0.1, "Source to WGSL over JAX's first call, worst", "To WGSL", "JAX's first call"),
        (1, f"Time of one call on {ROWS:,} over JAX's, worst", "One call", "JAX's call"),
    ]:
        report.at_most(goal, what, *(over(times[ours], times[theirs]) for times in found.values()))
