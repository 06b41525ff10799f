"""The reports of a run as a Markdown page, with a plot of each target's margin."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from .report import Report, markdown, show

#: The part of a page that the harness writes lies between these.
START, END = "<!-- benches/run.py writes from here -->\n", "<!-- to here -->\n"
PLOT = "speed.svg"


def hardware(reports: list[Report]) -> list[str]:
    """Each machine, after the sections that ran on it."""
    sections: dict[str, list[str]] = {}
    for report in reports:
        sections.setdefault(report.hardware, []).append(f"`{report.section}`")
    return [f"{', '.join(names)}: {machine}" for machine, names in sections.items()]


def text(reports: list[Report]) -> str:
    targets = markdown([it.row() | {"Section": f"`{report.section}`"} for report in reports for it in report.targets])
    failures = [f"**Section `{it.section}` stopped: {it.failure}**\n" for it in reports if it.failure]
    plot = f"![The margin by which each target is met or missed]({PLOT})\n"
    tables = [table for it in reports for table in it.tables]
    machines = "".join(f"- {it}\n" for it in hardware(reports))
    return "\n".join(["## Targets\n", machines, *failures, targets, plot, "## Measurements\n", *tables])


def plot(reports: list[Report], path: Path) -> None:
    targets = [it for report in reports for it in report.targets]
    margins = [it.margin or 1 for it in targets]
    figure = Figure(figsize=(12, 1.8 + 0.3 * len(margins)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a78b5" if margin >= 1 else "#d1495b" for margin in margins]
    bars = axes.barh([it.what.replace("`", "") for it in targets], [it - 1 for it in margins], left=1, color=colours)
    labels = [f"{show(it.measured) or 'unmeasured'} (target {it.row()['Target']})" for it in targets]
    axes.bar_label(bars, labels, padding=4, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    limits = min(margins, default=1) / 4, max(margins, default=1) * 4
    axes.set(xscale="log", xlim=limits, xlabel="times better than the target")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    axes.tick_params(labelsize=9)
    figure.suptitle("\n".join(hardware(reports)).replace("`", ""), fontsize=9, wrap=True)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": PLOT}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def write(reports: list[Report], path: Path) -> None:
    """Keeps whatever else the page says."""
    before, _, rest = (path.read_text(encoding="utf-8") if path.exists() else "").partition(START)
    path.write_text(f"{before}{START}\n{text(reports)}\n{END}{rest.partition(END)[2]}", encoding="utf-8")
    plot(reports, path.with_name(PLOT))
