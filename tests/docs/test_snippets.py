"""Runs the Python in the README and the docs, and the examples that they point to."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(path):
    return str(path.relative_to(ROOT))


def run_python(*arguments, folder):
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, timeout=1200)


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=name_of)
def test_the_snippets_of_a_page_run_as_one_program(page, tmp_path):
    text = page.read_text()
    program = ""
    for block in BLOCK.finditer(text):
        # Blank lines keep each statement on the line that it has in the page.
        program += "\n" * (text.count("\n", 0, block.start(1)) - program.count("\n")) + block[1]
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(program)
    run_python(script, folder=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("script", "argument"),
    [
        ("examples/demo.py", "demo.png"),
        ("examples/label_regions.py", "labels.png"),
        ("docs/draw_tutorial.py", "."),
    ],
)
def test_a_script_draws_its_picture(script, argument, tmp_path):
    run_python(ROOT / script, argument, folder=tmp_path)
    assert any(path.suffix in (".png", ".svg") for path in tmp_path.iterdir())
