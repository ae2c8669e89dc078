"""Writes the results file into the docs: the tables, the summary of targets and the chart.

A page gets a table between the lines `<!-- table: NAME -->` and `<!-- /table -->`.
"""

import argparse
import re
from pathlib import Path

from bench import chart, results
from bench.table import Table, figure

ROOT = Path(__file__).parents[1]
MARKED = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- /table -->)", re.DOTALL)


def targets(tables: dict[str, Table]) -> str:
    """Every ratio that has a target."""
    lines = [
        "| Table | Ratio | Geometric mean | Worst row | Measured on |",
        "| --- | --- | --- | --- | --- |",
    ]
    for table in tables.values():
        for ratio in table.ratios:
            if (ratio.mean or ratio.least or ratio.most) and (cells := ratio.verdicts(table.rows)):
                cells = (table.title.partition(";")[0], ratio.title, *cells, table.machine)
                lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def losses(tables: dict[str, Table]) -> str:
    """Every row that is on the wrong side of its bound."""
    lines = []
    for table in tables.values():
        for ratio in table.ratios:
            least, most = ratio.least or 0, ratio.most or float("inf")
            rows = [
                f"{name} ({figure(value)})"
                for name, value in ratio.values(table.rows).items()
                if not least <= value <= most
            ]
            if rows:
                bound = f"over {most:g}" if ratio.most else f"under {least:g}"
                title = table.title.partition(";")[0]
                lines.append(f"- **{title}**, {ratio.title} {bound}: {', '.join(rows)}")
    return "\n".join(lines) or "No row is outside its bound."


def fill(page: Path, tables: dict[str, Table]) -> None:
    text = page.read_text(encoding="utf-8")
    shown = {name: tables[name] for _, name, _ in MARKED.findall(text) if name in tables}
    blocks = {name: table.markdown() for name, table in shown.items()}
    blocks |= {"targets": targets(shown), "losses": losses(shown)}

    def block(match: re.Match[str]) -> str:
        if match[2] not in blocks:
            print(f"{page.relative_to(ROOT)}: no results for {match[2]}")
        return f"{match[1]}\n{blocks.get(match[2], 'Not measured.')}\n\n{match[3]}"

    page.write_text(MARKED.sub(block, text), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument(
        "files", nargs="*", type=Path, help="results of other runs, merged in first"
    )
    for path in parser.parse_args().files:
        results.merge(results.PUBLISHED, results.load(path).values())
    tables = results.load(results.PUBLISHED)
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        if page.exists():
            fill(page, tables)
    if "align" in tables:
        chart.draw(tables["align"], ROOT / "docs" / "images" / "speed.svg")


if __name__ == "__main__":
    main()
