"""Rewrites the table of docs/api.md: which of the names that it lists the package has."""

import pkgutil
import re
from collections import defaultdict
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
HEADER = "| Namespace | Present | Missing |\n| --- | --- | --- |\n"


def refreshed(page: str) -> str:
    """The page, with each name of its last table in the right column."""
    introduction, _, table = page.partition(HEADER)
    lines = []
    for row in table.splitlines():
        namespace, *names = re.findall(r"`([\w.]+)`", row)
        owner = pkgutil.resolve_name(namespace)
        columns = defaultdict(list)
        for name in sorted(names, key=str.lower):
            columns[hasattr(owner, name)].append(f"`{name}`")
        title = f"`{namespace}`: {len(columns[True])} of {len(names)}"
        lines.append(f"| {title} | {' '.join(columns[True])} | {' '.join(columns[False])} |\n")
    return introduction + HEADER + "".join(lines)


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))
