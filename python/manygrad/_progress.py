"""A line that shows how far a long run has come."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")
Watch = Callable[[int, int], object]

# Unless it is asked for, the line appears only after this many seconds.
_PATIENCE = 1.0


class _Line:
    def __init__(self, forced: bool) -> None:
        self.forced = forced
        self.start = time.monotonic()
        self.width = 0

    def __call__(self, done: int, total: int) -> None:
        seconds = time.monotonic() - self.start
        if not (self.forced or seconds > _PATIENCE) or sys.stderr is None or not total:
            return
        if self.forced or sys.stderr.isatty() or "ipykernel" in sys.modules:
            left = f", {seconds * (total - done) / done:.0f} s left" if 0 < done < total else ""
            text = f"manygrad [{'#' * (20 * done // total):20}] {done:,} of {total:,} in {seconds:.0f} s{left}"
            print(f"\r{text:{self.width}}", end="", file=sys.stderr, flush=True)
            self.width = len(text)


def watching(run: Callable[..., _T], *args: Any, options: dict[str, Any]) -> _T:
    """Calls a method of the extension, whose last arguments are the options and a watcher for the option `progress`."""
    progress = options.get("progress")
    if progress is not None:
        options = {**options, "progress": None}
        if callable(progress) or not progress:
            return run(*args, options, progress or None)
    line = _Line(bool(progress))
    try:
        return run(*args, options, line)
    finally:
        if line.width:
            print(file=sys.stderr)
