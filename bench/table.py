"""A table of measurements, its ratios against their targets, and its Markdown."""

import math
import platform
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

UNITS = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "MB": 1e6, "": 1.0}


@dataclass
class Ratio:
    """In each row, the least of the columns `over` divided by the column `under`."""

    title: str
    over: Sequence[str]
    under: str
    mean: float | None = None  # targets: the geometric mean, and the bounds on any row
    least: float | None = None
    most: float | None = None

    def of(self, row: dict[str, float]) -> float | None:
        over = [row[column] for column in self.over if column in row]
        return min(over) / row[self.under] if over and row.get(self.under) else None

    def values(self, rows: dict[str, dict[str, float]]) -> dict[str, float]:
        return {name: value for name, row in rows.items() if (value := self.of(row))}

    def verdicts(self, rows: dict[str, dict[str, float]]) -> tuple[str, ...]:
        """The geometric mean and the worst row, each beside its target; () without a value."""
        values = self.values(rows)
        if not values:
            return ()
        mean = statistics.geometric_mean(values.values())
        word, bound, sign = ("most", self.most, -1) if self.most else ("least", self.least, 1)
        name = min(values, key=lambda name: sign * values[name])
        worst = f"{word} {figure(values[name])} on {name}{_verdict(values[name], bound, sign)}"
        return figure(mean) + _verdict(mean, self.mean, 1), worst

    def summary(self, rows: dict[str, dict[str, float]]) -> str | None:
        verdicts = self.verdicts(rows)
        return f"{self.title}: geometric mean {'; '.join(verdicts)}" if verdicts else None


def _verdict(value: float, target: float | None, sign: int) -> str:
    if target is None:
        return ""
    return f" (target {target:g}: {'met' if sign * value >= sign * target else '**missed**'})"


@dataclass
class Table:
    name: str  # its key in the results file and in a page's markers
    title: str
    machine: str  # the CPU and threads, or the card
    ratios: list[Ratio] = field(default_factory=list)
    unit: str = "ms"  # how values are shown; they are kept in seconds or bytes
    rows: dict[str, dict[str, float]] = field(default_factory=dict)  # a cell may be absent
    notes: list[str] = field(default_factory=list)
    summarised: bool = True  # False where the rows are a selection, whose mean would mislead

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows.values() for column in row))
        ratios = [ratio for ratio in self.ratios if ratio.summary(self.rows)]
        cells = [["", *columns, *(ratio.title for ratio in ratios)]]
        for name, row in self.rows.items():
            values = [figure(row[c] / UNITS[self.unit]) if c in row else "" for c in columns]
            times = [f"{figure(value)}x" if (value := ratio.of(row)) else "" for ratio in ratios]
            cells.append([name, *values, *times])
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
        grid = [
            f"| {' | '.join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])} |"
            for name, *rest in cells
        ]
        remarks = [*(ratio.summary(self.rows) for ratio in ratios if self.summarised), *self.notes]
        heading = f"**{self.title}**{self.unit and ', in ' + self.unit}. {self.machine}."
        parts = [heading, "\n".join(grid), "\n".join(f"- {remark}" for remark in remarks)]
        return "\n\n".join(filter(None, parts))


def figure(value: float) -> str:
    """Three significant digits, never with an exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(abs(value))))}f}" if value else "0"


def cpu_name(threads: int) -> str:
    """The CPU as Linux names it. Cloud machines hide the model, so the family is given too."""
    facts = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = facts.get("model name", platform.machine())
    if "cpu family" in facts:
        name += f" (family {facts['cpu family']}, model {facts['model']})"
    return f"{name}, {threads} thread{'s' * (threads > 1)}"
