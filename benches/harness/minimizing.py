"""Minimizing from many starts, against a loop over SciPy and vmapped optimistix."""

import numpy as np

from . import machine, problems
from .calls import Call
from .report import Cell, Report, over
from .timing import check, race


def measure(name: str, landscape: problems.Landscape, rows: int, device: str) -> dict[str, float]:
    call = Call.of("minimize", landscape.workload, rows).using(device=device)
    starts = next(iter(call.inputs.values())).reshape(rows, -1)
    scipy, optimistix = machine.peer("scipy"), machine.peer("optimistix")
    contenders = {
        "manygrad": call.in_python(lambda results: results["value"]),
        "SciPy": scipy.minimize(landscape, starts[:100].astype(float)) if scipy and device == "cpu" else None,
        "optimistix": optimistix and optimistix.minimize(landscape, starts[: 512 if device == "cpu" else rows], device),
    }
    present = {way: it for way, it in contenders.items() if it}
    # Each method goes its own way from a start, so what must agree is the lowest value found, to 1e-3 even if it is 0.
    check(name, {way: np.array([[np.nanmin(it.answer), 1]]) for way, it in present.items()})
    seconds = race({way: it.timer for way, it in present.items()})
    return {way: len(it.answer) / seconds[way] for way, it in present.items()}


def run(report: Report, device: str) -> None:
    table: list[dict[str, Cell]] = []
    ratios: list[float | None] = []
    rows, goal, rival = (4096, 50, "SciPy") if device == "cpu" else (65_536, 5, "optimistix")
    for name, landscape in problems.landscapes().items() if device in machine.devices() else []:
        found = measure(name, landscape, rows, device)
        ahead = {peer: over(found["manygrad"], found.get(peer)) for peer in ["SciPy", "optimistix"]}
        ratios.append(ahead[rival])
        table.append({"Problem": name, "Batch": rows, **found} | {f"Over {peer}": it for peer, it in ahead.items()})
    caption = "Minimizations a second by L-BFGS from random starts, host to host. optimistix works in `f32` alone."
    caption += " SciPy's loop has one core and a hand-derived gradient." if device == "cpu" else ""
    report.table(f"Minimizations on the {device.upper()}", caption, table)
    report.at_least(goal, f"{device.upper()} `minimize` over {rival}, worst", *ratios)
