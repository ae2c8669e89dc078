"""The results file: every table that the docs show, by name."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from bench.table import Ratio, Table

PUBLISHED = Path(__file__).with_name("results.json")


def load(path: Path) -> dict[str, Table]:
    return {
        table["name"]: Table(**table | {"ratios": [Ratio(**ratio) for ratio in table["ratios"]]})
        for table in json.loads(path.read_text(encoding="utf-8"))
    }


def merge(path: Path, new: Iterable[Table]) -> None:
    """Replaces whole tables, so that one table never mixes figures from two runs."""
    tables = load(path) if path.exists() else {}
    tables |= {table.name: table for table in new}
    lines = [json.dumps(_rounded(tables[name]), ensure_ascii=False) for name in sorted(tables)]
    path.write_text("[\n" + "\n,\n".join(lines) + "\n]\n", encoding="utf-8")


def _rounded(table: Table) -> dict[str, object]:
    rows = {
        name: {column: float(f"{value:.4g}") for column, value in row.items()}
        for name, row in table.rows.items()
    }
    return asdict(table) | {"rows": rows}
