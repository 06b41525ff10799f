"""The native programs: the `manygrad` command, and the rig of `benches/rig`."""

import itertools
import json
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .timing import Timer
from .workloads import ROOT, Array, Arrays

SCRATCH = tempfile.TemporaryDirectory(prefix="manygrad-bench-")
NUMBERS = itertools.count()
#: A folder with both programs, for a machine that has no cargo.
BUILT: Path | None = None


@cache
def programs() -> dict[str, str]:
    """Builds both programs, and gives their paths."""
    if BUILT:
        return {name: str(BUILT.resolve() / name) for name in ["manygrad", "rig"]}
    build = ["cargo", "build", "--release", "-p", "manygrad", "-p", "manygrad-benches", "--message-format=json"]
    lines = subprocess.run(build, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return {it["target"]["name"]: it["executable"] for it in map(json.loads, lines) if it.get("executable")}


def scratch(suffix: str) -> str:
    """A new file name, in a folder that goes when the harness ends."""
    return str(Path(SCRATCH.name, f"{next(NUMBERS)}{suffix}"))


def clear_scratch() -> None:
    for path in Path(SCRATCH.name).iterdir():
        path.unlink()


def saved(array: Array | float) -> str:
    path = scratch(".npy")
    np.save(path, array)
    return path


def files(arrays: Arrays) -> dict[str, str]:
    return {name: saved(array) for name, array in arrays.items()}


def bindings(paths: dict[str, str], flag: str | None = None) -> list[str]:
    """`NAME=FILE` arguments, each after a flag if there is one."""
    return [word for name, path in paths.items() for word in [flag, f"{name}={path}"] if word]


def command(*arguments: object) -> str:
    """What the command prints."""
    done = subprocess.run([programs()["manygrad"], *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"manygrad {arguments[0]} failed: {done.stderr}")
    return done.stdout


@dataclass(frozen=True)
class Job:
    """A job in a rig, which has run once."""

    timer: Timer
    first_seconds: float
    answers_file: str

    def answers(self) -> Arrays:
        with np.load(self.answers_file) as arrays:
            return dict(arrays)


class Rig:
    """A running rig. Its jobs last until the `with` block ends."""

    def __init__(self) -> None:
        self.process = subprocess.Popen([programs()["rig"]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self) -> "Rig":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def ask(self, **request: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request, default=str), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline() or '{"error": "it ended"}')
        if "error" in reply:
            raise RuntimeError(f"the rig failed: {reply['error']}")
        return reply

    def job(self, kind: str, **request: Any) -> Job:
        answers = scratch(".npz")
        reply = self.ask(kind=kind, answers=answers, **request)
        return Job(lambda: float(self.ask(again=reply["job"])["seconds"]), reply["seconds"], answers)
