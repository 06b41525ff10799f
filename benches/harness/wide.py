"""Kernels from other fields: each kind of job, through each of the three ways in, on small and large batches."""

from collections.abc import Iterator

import numpy as np

from . import gradients
from .calls import Call
from .native import Rig, clear_scratch
from .report import Cell, Report
from .timing import rates
from .workloads import WIDE, Array, Arrays, Workload

SMALL = 16
#: For each kernel that predicts a point: the input that runs over a curve's points, and the unknowns.
CURVES = {
    "epidemic": ("day", np.linspace(4, 60, 24), ["contact", "recovery"]),
    "american": ("strike", np.linspace(85, 115, 8), ["volatility"]),
}
MINIMIZED = ["arm", "network", "kalman"]


def fit(workload: Workload, rows: int) -> Call:
    """Curves that the kernel makes, with noise, and starts that are 20% off."""
    axis, points, unknowns = CURVES[workload.name]
    inputs = {name: it[:, None] for name, it in workload.inputs(rows).items()} | {axis: points.astype(np.float32)}
    clean = Call("eval", workload.path, inputs).in_python(lambda results: results["value"]).answer
    data = clean + np.random.default_rng(0).normal(0, 0.01 * clean.mean(), clean.shape).astype(np.float32)
    start = {name: 1.2 * inputs.pop(name)[:, 0] for name in unknowns}
    return Call("fit", workload.path, inputs, data=data, start=start)


def calls(workload: Workload, rows: int) -> Iterator[tuple[int, Call]]:
    """Each job at a small batch and a large one. Solvers take many evaluations, so their large one is smaller."""
    for kind in ["eval", "grad", "hessian", "taylor"]:
        yield from ((size, Call.of(kind, workload, size)) for size in [SMALL, rows])
    if workload.name in CURVES:
        yield from ((size, fit(workload, size)) for size in [SMALL, rows // 16])
    if workload.name in MINIMIZED:
        yield from ((size, Call.of("minimize", workload, size)) for size in [SMALL, rows // 16])


def answer(results: Arrays) -> Array:
    """The last of the results that tell most."""
    names = [name for name in results if name.split(".")[0] in ("value", "grad", "hessian", "derivatives", "cost")]
    return results[names[-1]]


def run(report: Report) -> None:
    gradients.on_cpu(report, list(WIDE.values()), slice(1, None), "Gradients of other kernels")
    table: dict[tuple[str, str], dict[str, Cell]] = {}
    for name, workload in WIDE.items():
        with Rig() as rig:
            for rows, call in calls(workload, 65_536):
                ways = {"Rust": call.in_rust(rig, answer), "Python": call.in_python(answer)}
                found = rates(f"{call.kind} of {name}", ways | {"Command": call.by_command(answer)})
                row = table.setdefault((name, call.kind), {"Kernel": name, "Job": f"`{call.kind}`"})
                row |= {} if rows == SMALL else {"Large": rows}
                row |= {f"{way}, {rows if rows == SMALL else 'large'}": rows / it * 1e3 for way, it in found.items()}
        clear_scratch()
    caption = f"""Milliseconds for a batch of {SMALL} and for a large one, with default options. `taylor` is of
order 4. The command's time includes starting, compiling, reading .npy files and writing an .npz file."""
    report.table("Other kernels", caption, list(table.values()))
