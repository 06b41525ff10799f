"""What a section found: Markdown tables, and its targets."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

Cell = str | int | float | None


def show(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 999.5 else f"{cell:.3g}"
    return "" if cell is None else f"{cell:,}" if isinstance(cell, int) else cell


def markdown(rows: list[dict[str, Cell]]) -> str:
    """A table, less the columns that are empty."""
    names = dict.fromkeys(name for row in rows for name in row)
    header = [name for name in names if any(row.get(name) is not None for row in rows)]
    rule = ["---" if any(isinstance(row.get(name), str) for row in rows) else "--:" for name in header]
    lines = [header, rule, *([show(row.get(name)) for name in header] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def over(a: float | None, b: float | None) -> float | None:
    return None if a is None or b is None else a / b


@dataclass(frozen=True)
class Target:
    what: str
    #: `None` where the machine cannot measure it.
    measured: float | None
    goal: float
    at_most: bool

    @property
    def margin(self) -> float | None:
        """1 on the target, and more where it is beaten."""
        return over(self.goal, self.measured) if self.at_most else over(self.measured, self.goal)

    def row(self) -> dict[str, Cell]:
        verdict = "unmeasured" if self.margin is None else "met" if self.margin >= 1 else "**missed**"
        goal = f"{'≤' if self.at_most else '≥'} {self.goal:g}"
        return {"Ratio": self.what, "Target": goal, "Measured": self.measured, "Verdict": verdict}


@dataclass
class Report:
    section: str
    hardware: str
    #: Why it stopped early, if it did.
    failure: str = ""
    tables: list[str] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)

    def table(self, title: str, caption: str, rows: list[dict[str, Cell]]) -> None:
        if rows:
            self.tables.append(f"### {title}\n\nSection `{self.section}`. {caption}\n\n{markdown(rows)}")

    def at_least(self, goal: float, what: str, *measured: float | None) -> None:
        """A target for the least of some ratios."""
        least = min((it for it in measured if it is not None), default=None)
        self.targets.append(Target(what, least, goal, at_most=False))

    def at_most(self, goal: float, what: str, *measured: float | None) -> None:
        """A target for the greatest of some ratios."""
        most = max((it for it in measured if it is not None), default=None)
        self.targets.append(Target(what, most, goal, at_most=True))

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> "Report":
        fields = json.loads(path.read_text(encoding="utf-8"))
        return cls(**fields | {"targets": [Target(**it) for it in fields["targets"]]})
