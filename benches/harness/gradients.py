"""Gradients against JAX, Dr.Jit and torch.compile."""

from statistics import geometric_mean

import numpy as np

from . import by_hand, machine, shaders
from .calls import Call
from .native import Rig
from .report import Cell, Report, over
from .timing import Contender, best_of, race, rates
from .workloads import CLASSIC, Array, Workload, side_by_side

PEERS = ["jax", "drjit", "torch"]
#: Batches on the CPU, of short kernels and of long ones.
SIZES = {False: [2048, 16_384, 262_144], True: [256, 2048, 8192]}
STRAIGHT = ["reproject", "rosenbrock", "cluster"]


def columns(workload: Workload, rows: int) -> list[Array]:
    """The varied inputs, and any fixed ones, in the layout that suits the peers: a column for each evaluation."""
    inputs, groups = workload.inputs(rows), filter(None, [workload.varied, workload.fixed])
    return [np.ascontiguousarray(side_by_side([inputs[name] for name in group]).T) for group in groups]


def measure(workload: Workload, rows: int, device: str, losers: set[str]) -> dict[str, float | None]:
    """The best rate of manygrad and of each peer. Forms far behind their peer's best join the `losers`."""
    call, given = Call.of("grad", workload, rows).using(device=device), columns(workload, rows)
    contenders: dict[str, Contender] = {"manygrad": call.in_python(workload.table)}
    for package in filter(machine.peer, PEERS):
        forms = machine.peer(package).gradients(workload.name, given, device)
        contenders |= {name: make() for form, make in forms.items() if (name := f"{package} {form}") not in losers}
    found = rates(workload.name, contenders)
    losers.update(name for name, rate in found.items() if 3 * rate < (best_of(found, name.split()[0]) or 0))
    ours = call.bench(rows)["resident_per_s"] if device == "gpu" else found["manygrad"]
    return {"manygrad": ours} | {machine.PEERS[package]: best_of(found, package) for package in PEERS}


def row(workload: Workload, rows: int, found: dict[str, float | None]) -> dict[str, Cell]:
    cells: dict[str, Cell] = {"Kernel": workload.name, "Batch": rows}
    cells |= {name: over(rate, 1e6) for name, rate in found.items()}
    return cells | {f"Over {name}": over(found["manygrad"], rate) for name, rate in list(found.items())[1:]}


def on_cpu(report: Report, workloads: list[Workload], sizes: slice, which: str) -> None:
    """Reports the table of some kernels at some of their sizes, and its targets."""
    table, ratios = [], []
    for workload in workloads:
        losers: set[str] = set()
        for rows in SIZES[workload.long][sizes]:
            found = measure(workload, rows, "cpu", losers)
            table.append(row(workload, rows, found))
            ratios += filter(None, [over(found["manygrad"], found["JAX"])])
    caption = "Millions a second. manygrad is called from Python and returns new arrays. Dr.Jit's is kernel time alone."
    report.table(f"{which} on the CPU", caption, table)
    report.at_least(2, f"{which} on the CPU over JAX, geometric mean", geometric_mean(ratios) if ratios else None)
    report.at_least(1, f"{which} on the CPU over JAX, worst", *ratios)


def copy_rate(workload: Workload, rows: int) -> float:
    """The evaluations a second whose inputs and results the device could copy."""
    words = len(columns(workload, rows)[0])
    shader = by_hand.Shader(by_hand.each("out[#u * N + t] = inp[#u * N + t];", range(words)))
    with Rig() as rig:
        copy = shaders.contender(rig, shader, [np.ones((rows, words), np.float32)], [words])
        return rows / race({"copy": copy.timer})["copy"]


def on_gpu(report: Report) -> None:
    table, loops, straight = [], [], []
    for workload in CLASSIC.values() if machine.has_hardware_gpu() else []:
        rows = 1 << (18 if workload.long else 22 if workload.name == "kepler" else 20)
        found = measure(workload, rows, "gpu", set())
        ours, *peers = found.values()
        ratio = over(ours, max(filter(None, peers), default=None))
        share = over(ours, copy_rate(workload, rows)) if workload.name in STRAIGHT else None
        fast = Call.of("grad", workload, rows).using(device="gpu", math="fast").bench(rows)["resident_per_s"]
        table.append(row(workload, rows, found) | {"Share of copy bandwidth": share, "`--math fast`": fast / 1e6})
        if share is None:
            loops.append(ratio)
        else:
            straight.append(max((ratio or 0) / 2, share / 0.85))
    report.table("Gradients on the GPU", "Millions a second, with inputs and results staying on the device.", table)
    report.at_least(2, "GPU gradients through loops over the fastest peer, worst", *loops)
    report.at_least(1, "GPU straight-line gradients over twice the peers or 0.85 of a copy, worst", *straight)


def classic(report: Report) -> None:
    on_cpu(report, list(CLASSIC.values()), slice(None), "Gradients")
