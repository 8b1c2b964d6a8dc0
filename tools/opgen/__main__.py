"""Usage: python -m opgen REPOSITORY OUTPUT"""

import sys
from pathlib import Path

from opgen import cpp, python
from opgen.schema import read_family


def main(root: Path, output: Path) -> None:
    families = {path.stem: read_family(path) for path in sorted(root.glob("ops/*.yaml"))}
    includes = "".join(f'#include "sampan/ops/{family}.h"\n' for family in families)
    files = {"sampan/ops.h": "#pragma once\n" + includes}
    for family, ops in families.items():
        files[f"sampan/ops/{family}.h"] = cpp.public_header(ops)
        files[f"schema/{family}.h"] = cpp.schema_header(family, ops)
        files[f"schema/{family}.cpp"] = cpp.source(family, ops)
    files["registry.cpp"] = cpp.registry(families)
    files["bindings/table.cpp"] = python.binding_table(families)
    files |= python.stubs(families, (root / "python/bindings/core.pyi").read_text())
    for name, text in files.items():
        path = output / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # An untouched file keeps its time stamp, so one family's change rebuilds only its users.
        if not path.exists() or path.read_text() != text:
            path.write_text(text)


main(Path(sys.argv[1]), Path(sys.argv[2]))
