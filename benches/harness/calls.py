"""One piece of work for manygrad, which can be done through Python, Rust or the command."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import manygrad as mg

from .native import Job, Rig, bindings, command, files, saved, scratch
from .timing import Contender, stopwatch
from .workloads import Array, Arrays, Workload

#: Picks the answer that is compared from named results.
Pick = Callable[[Arrays], Array]


@dataclass(frozen=True)
class Call:
    #: A subcommand: `grad`, `fit` and so on.
    kind: str
    #: A WGSL file or a formula.
    kernel: Path | str
    inputs: Arrays
    #: Options that have the same name everywhere.
    options: dict[str, Any] = field(default_factory=dict)
    along: Arrays = field(default_factory=dict)
    #: The rest are a fit's.
    data: Array | None = None
    start: Arrays = field(default_factory=dict)
    bounds: dict[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def of(cls, kind: str, workload: Workload, rows: int) -> "Call":
        inputs = workload.inputs(rows)
        along = {name: inputs[name][::-1].copy() for name in workload.varied if kind in ("hvp", "taylor")}
        options = {"order": 4} if kind == "taylor" else {"wrt": workload.wrt}
        return cls(kind, workload.path, inputs, options, along)

    def using(self, **options: Any) -> "Call":
        return replace(self, options=self.options | options)

    def in_python(self, pick: Pick) -> Contender:
        kernel = mg.Kernel(self.kernel)
        arguments: dict[str, Any] = self.inputs | self.options | ({"along": self.along} if self.along else {})
        if self.kind == "fit":
            call = partial(mg.fit, kernel, self.data, start=self.start, bounds=self.bounds, **arguments)
        elif self.kind == "minimize":
            call = partial(mg.minimize, kernel, **arguments)
        else:
            call = partial(getattr(kernel, self.kind), **arguments)
        return Contender(stopwatch(call), pick(dict(call())))

    def job(self, rig: Rig) -> Job:
        arrays = {name: files(getattr(self, name)) for name in ["inputs", "along", "start"]}
        for side, name in enumerate(["lower", "upper"]):
            arrays[name] = {parameter: saved(bounds[side]) for parameter, bounds in self.bounds.items()}
        data = {} if self.data is None else {"data": saved(self.data)}
        return rig.job(self.kind, kernel=self.kernel, data=data, **arrays, **self.options)

    def in_rust(self, rig: Rig, pick: Pick) -> Contender:
        job = self.job(rig)
        return Contender(job.timer, pick(job.answers()))

    def arguments(self) -> list[object]:
        words: list[object] = [self.kernel, *bindings(files(self.inputs))]
        words += bindings(files(self.along), "--along") + bindings(files(self.start), "--start")
        words += bindings({name: f"{low}:{high}" for name, (low, high) in self.bounds.items()}, "--bounds")
        words += [] if self.data is None else ["--data", saved(self.data)]
        return words + [f"--{name}={','.join(it) if name == 'wrt' else it}" for name, it in self.options.items()]

    def by_command(self, pick: Pick) -> Contender:
        """From .npy files to an .npz file, with the process's start and its compiling counted."""
        output = scratch(".npz")
        words = [self.kind, *self.arguments(), "-o", output]
        command(*words)
        with np.load(output) as results:
            return Contender(stopwatch(lambda: command(*words)), pick(results))

    def bench(self, rows: int) -> dict[str, float]:
        """What `manygrad bench` measures."""
        return dict(json.loads(command("bench", *self.arguments(), "--of", self.kind, "--batch", rows, "--json")))
