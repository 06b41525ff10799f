"""Generated shaders against hand-derived ones, the cost of accuracy, and the cost of transfers. Any adapter will do."""

from pathlib import Path

import numpy as np

from . import by_hand, machine
from .calls import Call
from .native import Rig, scratch
from .report import Cell, Report
from .timing import TURNS, Contender, check, race
from .workloads import CLASSIC, SAMPLES, Array, Workload, side_by_side, uniform

SINES = "fn sines(x: f32) -> f32 { var v = x; for (var i = 0; i < 256; i++) { v = 1.5 * sin(v); } return v; }"


def raw(array: Array) -> str:
    path = scratch(".bin")
    array.astype(np.float32).tofile(path)
    return path


def contender(rig: Rig, shader: by_hand.Shader, inputs: list[Array], widths: list[int]) -> Contender:
    """A hand-derived shader whose results are blocks of these widths."""
    rows, given = len(inputs[0]), np.concatenate([it.ravel() for it in inputs])
    sizes = {"rows": rows, "out": rows * sum(widths), "tape": rows * shader.tape}
    job = rig.job("shader", source=shader.source(rows), inp=raw(given), data=raw(SAMPLES), **sizes)
    blocks = np.split(job.answers()["out"], rows * np.cumsum(widths[:-1]))
    return Contender(job.timer, side_by_side([block.reshape(rows, -1) for block in blocks]))


def batch(long: bool) -> int:
    return 1 << ((17 if long else 20) if machine.has_hardware_gpu() else (12 if long else 17))


def measure(workload: Workload) -> dict[str, float]:
    rows = batch(workload.long)
    call = Call.of("grad", workload, rows).using(device="gpu")
    inputs = [call.inputs[name] for name in workload.varied]
    widths = [1, *(it[0].size for it in inputs)]
    with Rig() as rig:
        forms = {form: contender(rig, it, inputs, widths) for form, it in by_hand.GRADIENTS[workload.name]().items()}
        ours = {math: call.using(math=math).in_rust(rig, workload.table) for math in ["accurate", "fast"]}
        check(workload.name, {name: it.answer for name, it in (ours | forms).items()}, tolerance=1e-2)
        bus = rig.job("bus", up=4 * rows * (sum(widths) - 1), down=4 * rows * sum(widths))

        def turn() -> dict[str, float]:
            seconds = race({name: it.timer for name, it in forms.items()} | {"bus": bus.timer})
            fast, accurate = (call.using(math=math).bench(rows) for math in ["fast", "accurate"])
            return {
                "By hand": rows / min(seconds[form] for form in forms),
                "Fast": fast["resident_per_s"],
                "Accurate": accurate["resident_per_s"],
                "Bus": rows / seconds["bus"],
                "Host to host": accurate["host_per_s"],
            }

        turns = [turn() for _ in range(TURNS)]
    return {name: max(it[name] for it in turns) for name in turns[0]}


def cost_of_accurate_sine() -> float:
    path, rows = Path(scratch(".wgsl")), 4 * batch(long=True)
    path.write_text(SINES)
    call = Call.of("eval", Workload(path, {"x": uniform(-3, 3)}), rows).using(device="gpu")
    return call.using(math="fast").bench(rows)["resident_per_s"] / call.bench(rows)["resident_per_s"]


def run(report: Report) -> None:
    table: list[dict[str, Cell]] = []
    lean, moved = [], []
    for workload in CLASSIC.values() if machine.adapter() else []:
        found = measure(workload)
        lean.append(found["Fast"] / found["By hand"])
        moved.append(found["Host to host"] / min(found["Accurate"], found["Bus"]))
        table.append({"Kernel": workload.name, "Batch": batch(workload.long)})
        table[-1] |= {name: rate / 1e6 for name, rate in found.items()}
        table[-1] |= {"Fast over by hand": lean[-1], "Host to host over its limit": moved[-1]}
    caption = """Millions of gradients a second on the adapter. The first three stay on the device; `Fast` is
`--math fast`. `Bus` only moves the same bytes. The limit of `Host to host` is the slower of `Accurate` and `Bus`."""
    report.table("Shaders", caption, table)
    report.at_least(0.9, "Generated shaders, `--math fast`, over hand-derived ones, worst", *lean)
    # Guards cannot be turned off. The hand-derived shaders have none, so the gap to those is the most that they cost.
    report.at_most(1.1, "Time with guards over hand-derived shaders with none, worst", *(1 / it for it in lean))
    report.at_least(0.7, "Host to host over the slower of kernel and bus, worst", *moved)
    sine = cost_of_accurate_sine() if machine.adapter() else None
    report.at_most(3, "Time of accurate `sin` over `--math fast`, where it is all the work", sine)
