"""Times manygrad beside the peers that this machine has, checks that their answers agree, and prints Markdown.

Install the Python package from this checkout first. The command and the rig are built here, with cargo.
"""

import argparse
import os
import sys
import time
import traceback
from functools import partial
from pathlib import Path

# JAX would otherwise take most of a GPU's memory for itself.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

from harness import choices, fitting, gradients, latency, machine, minimizing, native, page, shaders, wide
from harness.report import Report
from harness.workloads import ROOT

SECTIONS = {
    "gpu-gradients": gradients.on_gpu,
    "gpu-fit": partial(fitting.against_peers, device="gpu"),
    "gpu-minimize": partial(minimizing.run, device="gpu"),
    "gpu-shaders": shaders.run,
    "gpu-fused": fitting.against_shader,
    "gpu-choices": choices.run,
    "cpu-gradients": gradients.classic,
    "cpu-fit": partial(fitting.against_peers, device="cpu"),
    "cpu-minimize": partial(minimizing.run, device="cpu"),
    "cpu-curves": fitting.few_curves,
    "cpu-latency": latency.run,
    "cpu-modes": choices.choice_of_mode,
    "wide": wide.run,
}


def measure(section: str) -> Report:
    """A section that fails keeps what it had measured, and does not stop the others."""
    report, start = Report(section, machine.describe()), time.perf_counter()
    try:
        SECTIONS[section](report)
    except Exception as error:
        traceback.print_exc()
        report.failure = str(error)
    native.clear_scratch()
    print(f"{section}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return report


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"gpu, cpu, or any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--out", type=Path, default=ROOT / "out", help="the folder for speed.md and speed.svg")
    parser.add_argument("--keep", action="store_true", help="take the other sections from earlier runs in that folder")
    parser.add_argument("--docs", action="store_true", help="also put the results in docs/performance.md")
    parser.add_argument("--programs", type=Path, help="a folder with `manygrad` and `rig`, if they are built already")
    arguments = parser.parse_args()
    native.BUILT = arguments.programs
    if unknown := set(arguments.sections) - {*SECTIONS, "gpu", "cpu"}:
        parser.error(f"there is no section {', '.join(unknown)}; choose from {', '.join(SECTIONS)}")
    if arguments.docs and arguments.sections and not arguments.keep:
        parser.error("--docs replaces every section; run them all, or add --keep")
    arguments.out.mkdir(parents=True, exist_ok=True)

    reports = []
    for section in SECTIONS:
        saved = arguments.out / f"{section}.json"
        if not arguments.sections or {section, section.split("-")[0]} & set(arguments.sections):
            reports.append(measure(section))
            reports[-1].save(saved)
        elif arguments.keep and saved.exists():
            reports.append(Report.load(saved))

    print(page.text(reports))
    page.write(reports, arguments.out / "speed.md")
    failed = [it.section for it in reports if it.failure]
    if arguments.docs and not failed:
        page.write(reports, ROOT / "docs/performance.md")
    return len(failed)


if __name__ == "__main__":
    sys.exit(main())
