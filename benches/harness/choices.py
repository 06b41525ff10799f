"""What `auto` chooses, what a Hessian-vector product costs, and how time and memory grow with the batch."""

import re
from pathlib import Path

from . import machine
from .calls import Call
from .native import Rig, clear_scratch
from .report import Cell, Report
from .timing import race, rates
from .workloads import ALL, CLASSIC, Workload

LARGEST = 10_000_000


def modes(workload: Workload) -> dict[str, float]:
    """Seconds for each evaluation."""
    rows = 2048 if workload.long else 16_384
    grad, hvp = (Call.of(kind, workload, rows).using(device="cpu") for kind in ["grad", "hvp"])
    calls = {mode: grad.using(mode=mode) for mode in ["auto", "forward", "reverse"]} | {"hvp": hvp}
    found = rates(workload.name, {name: call.in_python(workload.table) for name, call in calls.items()})
    return {name: 1 / rate for name, rate in found.items()}


def choice_of_mode(report: Report) -> None:
    table: list[dict[str, Cell]] = []
    regrets, costs = [], []
    for workload in ALL.values():
        seconds = modes(workload)
        regrets.append(seconds["auto"] / min(seconds["forward"], seconds["reverse"]))
        costs.append(seconds["hvp"] / seconds["auto"])
        table.append({"Kernel": workload.name})
        table[-1] |= {f"`{name}`": it * 1e9 for name, it in seconds.items()}
        table[-1] |= {"`auto` over the best": regrets[-1], "`hvp` in gradients": costs[-1]}
    report.table(
        "Modes", "Nanoseconds on the CPU for a gradient in each mode, and for a Hessian-vector product.", table
    )
    report.at_most(1.5, "Time of `--mode auto` over the best mode, worst", *regrets)
    report.at_most(3, "Time of a Hessian-vector product over a gradient, worst", *costs)


def choice_of_device(report: Report) -> None:
    table: list[dict[str, Cell]] = []
    regrets = []
    devices = ["cpu", "gpu"] if machine.adapter() else ["cpu"]
    heavy = 1_000_000 if machine.has_hardware_gpu() else 10_000
    for name, sizes in [("kepler", [1, 1000, 100_000, LARGEST]), ("pendulum", [1, 100, heavy])]:
        for rows in sizes:
            call = Call.of("grad", CLASSIC[name], rows)
            calls = {it: call.using(device=it).in_python(lambda results: results["value"]) for it in ["auto", *devices]}
            found = rates(name, calls)
            regrets.append(max(found[it] for it in devices) / found["auto"])
            table.append({"Kernel": name, "Batch": rows})
            table[-1] |= {f"`{it}`": rows / rate * 1e3 for it, rate in found.items()}
            table[-1] |= {"`auto` over the best": regrets[-1]}
    report.table("Devices", "Milliseconds for a call of `grad`, once each device is open.", table)
    report.at_most(1.5, "Time of `--device auto` over the best device, worst", *regrets)


def growth(report: Report) -> None:
    """Memory is read from Linux's `/proc`."""
    table: list[dict[str, Cell]] = []
    extra, slowdowns = [], []
    for device in ["cpu", "gpu"] if machine.adapter() else ["cpu"]:
        each = []
        for rows in [LARGEST // 10, LARGEST]:
            call = Call.of("grad", CLASSIC["reproject"], rows).using(device=device)
            with Rig() as rig:
                job, status = call.job(rig), Path(f"/proc/{rig.process.pid}/status")
                each.append(race({"grad": job.timer})["grad"] / rows)
                peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
            arrays = sum(it.nbytes for it in call.inputs.values()) + Path(job.answers_file).stat().st_size
            extra.append((int(peak[1]) * 1024 - arrays) / 2**20 if peak else None)
            table.append({"Device": device, "Batch": rows, "Nanoseconds each": each[-1] * 1e9, "MiB": extra[-1]})
            clear_scratch()
        slowdowns.append(each[1] / each[0])
    caption = "Gradients of `reproject`, and peak resident memory less the input and result arrays."
    report.table("Large batches", caption, table)
    report.at_most(1, "Memory beside the arrays over 512 MiB, worst", *(it and it / 512 for it in extra))
    report.at_most(1.5, "Time for each of ten million over that for each of a million, worst", *slowdowns)


def run(report: Report) -> None:
    choice_of_device(report)
    growth(report)
