"""Runs the Python examples of the README and the manual."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import api_table

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def program(page):
    """A page's blocks, each on its own lines of the page so that a traceback points there."""
    text, code = page.read_text(), ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n"))
        code += textwrap.dedent(block[2])
    return code


PAGES = [page for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]) if program(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(program(page))
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True, timeout=120)


def test_the_table_of_names_is_current():
    page = api_table.PAGE.read_text()
    is_current = api_table.refreshed(page) == page
    assert is_current, "run tools/api_table.py"
