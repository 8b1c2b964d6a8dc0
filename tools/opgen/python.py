"""Writes the table that the extension module binds, and the stubs that describe it."""

import json
import keyword
import re
from collections import defaultdict
from collections.abc import Iterator

from opgen.schema import Op, Param

Families = dict[str, list[Op]]
PRELUDE = """from builtins import complex as _Number
from collections.abc import Sequence
from typing import overload
from sampan import Generator, Tensor
from sampan._C import _returns, device as _device
from sampan._types import dtype as _dtype, layout as _layout, memory_format as _memory_format
"""
ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
OPERATORS = [
    "lt",
    "le",
    "gt",
    "ge",
    *(side + op for op in ARITHMETIC.split() for side in ("", "r")),
]
CONSTANTS = {"Preserve": "preserve_format", "Contiguous": "contiguous_format", "Int64": "int64"}


def entries(families: Families) -> Iterator[tuple[str, str, bool, Op]]:
    """Each (namespace, name, is in place, operation) that Python sees."""
    for op in (op for ops in families.values() for op in ops):
        for name in [op.python_name, *op.aliases]:
            yield from ((space, name, False, op) for space in op.python)
            if op.inplace:
                yield "Tensor" if "Tensor" in op.python else "private", f"{name}_", True, op


def takes_out(space: str, op: Op) -> bool:
    name_is_free = all(p.name != "out" for p in op.params)
    is_function = space not in ("Tensor", "functional", "private")
    return is_function and op.kind != "view" and bool(op.results) and name_is_free


def module_of(space: str) -> str:
    return "_ops" if space == "sampan" else f"_{space}"


def default_of(p: Param) -> str:
    return "" if p.default is None else "=" + CONSTANTS.get(p.default, p.default)


def docstring(space: str, name: str, inplace: bool, op: Op) -> str:
    params = op.params[space == "Tensor" :]
    words = [p.name + default_of(p) for p in params]
    if any(p.keyword_only for p in params):
        words.insert(next(i for i, p in enumerate(params) if p.keyword_only), "*")
    return f"{name}({', '.join(words)})\n\n{'In place. ' * inplace}{op.doc.strip()}"


def binding_table(families: Families) -> str:
    rows = []
    for space, name, inplace, op in entries(families):
        doc = json.dumps(docstring(space, name, inplace, op))
        results = " ".join(op.results) if op.returns.startswith("(") else op.returns
        flags = json.dumps([inplace, op.factory, takes_out(space, op)]).strip("[]")
        rows.append(f'{{"{space}", "{name}", &op::{op.struct}::op, "{results}", {flags}, {doc}}}')
    includes = "".join(f'#include "schema/{family}.h"\n' for family in families)
    table = ",\n".join(rows)
    return f"""#include "operations.h"
{includes}namespace sampan::python {{
static const Entry kEntries[] = {{
{table}}};
Span<Entry> schema_entries() {{ return kEntries; }}
}}
"""


def signatures(space: str, op: Op) -> Iterator[str]:
    def annotate(p: Param) -> str:
        name = p.name + "_" * keyword.iskeyword(p.name)
        return f"{name}: {p.type.python}{' | None' * p.optional}{' = ...' * bool(p.default)}"

    params = op.params[space == "Tensor" :]
    positional = [p for p in params if not p.keyword_only]
    named = [annotate(p) for p in params if p.keyword_only]
    if op.factory:
        named += ["layout: _layout | None = ...", "requires_grad: bool = ..."]
        named += ["pin_memory: bool = ..."]
    if takes_out(space, op):
        named += [f"out: {'Tensor' if op.returns == 'Tensor' else 'Sequence[Tensor]'} | None = ..."]
    result = {"Tensor": "Tensor", "Tensor[]": "tuple[Tensor, ...]", "()": "None"}.get(op.returns)
    first = ["self"] * (space == "Tensor")
    forms = [[*first, *map(annotate, positional), *["*"] * bool(named), *named]]
    if len(positional) == 1 and positional[0].type.tag == "Ints":
        forms.append([*first, f"*{positional[0].name}: int", *named])
    return (f"({', '.join(f)}) -> {result or '_returns.' + '_'.join(op.results)}" for f in forms)


def stubs(families: Families, core: str) -> dict[str, str]:
    forms: dict[tuple[str, str], list[str]] = defaultdict(list)
    tuples = set()
    for space, name, inplace, op in entries(families):
        doc = f'    """{"In place. " * inplace}{op.doc.strip()}"""'
        forms[space, name] += [f"def {name}{form}:\n{doc}\n" for form in signatures(space, op)]
        tuples |= {tuple(op.results)} if op.returns.startswith("(T") else set()
    text: dict[str, str] = defaultdict(str)
    for (space, _), definitions in forms.items():
        text[space] += "".join("@overload\n" * (len(definitions) > 1) + d for d in definitions)

    for name in OPERATORS:
        text["Tensor"] += f"def __{name}__(self, other: _Operand) -> Tensor: ...\n"

    methods = re.sub(r"(?m)^(?=.)", "    ", text.pop("Tensor"))
    files = {f"stubs/{module_of(space)}.pyi": PRELUDE + body for space, body in text.items()}
    files["stubs/__init__.pyi"] = core.replace("    # The schema's methods go here.\n", methods)
    files["stubs/_returns.pyi"] = (
        "from typing import NamedTuple\nfrom sampan import Tensor\n"
        + "".join(
            f"class {'_'.join(names)}(NamedTuple):\n" + "".join(f"    {n}: Tensor\n" for n in names)
            for names in sorted(tuples)
        )
    )
    return files
