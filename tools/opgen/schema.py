"""Reads the operation schema. docs/architecture.md describes its format."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import yaml


class Type(NamedTuple):
    tag: str  # Param::Type
    cpp: str
    python: str

    @property
    def held(self) -> str:
        """The C++ type as a value."""
        return self.cpp.removeprefix("const ").removesuffix("&")


TYPES = {
    "Tensor": Type("Tensor", "const Tensor&", "Tensor"),
    "Operand": Type("Operand", "const Operand&", "Tensor | _Number"),
    "Tensor[]": Type("Tensors", "Span<Tensor>", "Sequence[Tensor]"),
    "bool": Type("Bool", "bool", "bool"),
    "int": Type("Int", "int64_t", "int"),
    "SymInt": Type("Int", "SymInt", "int"),
    "float": Type("Float", "double", "float"),
    "Scalar": Type("Scalar", "Scalar", "_Number"),
    "int[]": Type("Ints", "IntRef", "int | Sequence[int]"),
    "SymInt[]": Type("Ints", "ShapeRef", "int | Sequence[int]"),
    "DType": Type("DType", "DType", "_dtype"),
    "Device": Type("Device", "Device", "_device | str"),
    "MemoryFormat": Type("MemoryFormat", "MemoryFormat", "_memory_format"),
    "str": Type("String", "std::string_view", "str"),
    "Generator": Type("Generator", "const Generator&", "Generator"),
}


@dataclass
class Param:
    name: str
    type: Type
    optional: bool
    keyword_only: bool
    default: str | None  # as Python spells it

    @property
    def is_tensor(self) -> bool:
        return self.type.tag in ("Tensor", "Operand", "Tensors")

    @property
    def is_wrapped(self) -> bool:
        """Whether C++ needs std::optional: the other types have an empty value of their own."""
        return self.optional and not self.is_tensor and self.type.tag not in ("Ints", "Generator")


@dataclass
class Op:
    name: str
    overload: str
    params: list[Param]
    returns: str
    doc: str
    kind: str = "composite"
    pointwise: str = ""
    python: list[str] = field(default_factory=lambda: ["sampan", "Tensor"])
    aliases: list[str] = field(default_factory=list)
    inplace: bool = False
    factory: bool = False
    grad: dict[str, list[str]] = field(default_factory=dict)
    first_order: bool = False
    differentiable_outputs: int = 255
    mutates: list[str] = field(default_factory=list)
    updates_first: bool = False
    checks_values: bool = False
    takes_bits: bool = False
    takes_lazy: bool = False
    batch: str = ""
    complex: str = "refused"
    autocast: str = "keep"

    def __post_init__(self) -> None:
        if self.pointwise:
            self.kind = "fused" if self.kind == "fused" else "primitive"
        if self.is_private:
            self.python = ["private"]
        if self.kind not in ("composite", "primitive", "fused", "view"):
            raise ValueError(f"unknown kind {self.kind!r}")
        names = [p.name for p in self.tensors]
        read = [name.rstrip("?") for reads in self.grad.values() for name in reads]
        unknown = {*self.grad, *self.mutates, *(n for n in read if n not in self.results)}
        if unknown := unknown - set(names):
            raise ValueError(f"no tensor is called {sorted(unknown)}")
        if any(p.type.tag == "Tensors" for p in self.tensors[:-1]):
            raise ValueError("a list of tensors must be the last tensor parameter")

    @property
    def is_private(self) -> bool:
        return self.name.startswith("_")

    @property
    def python_name(self) -> str:
        """`linalg_solve` in the submodule `linalg` is `solve`."""
        prefix, _, rest = self.name.partition("_")
        return rest if prefix in self.python else self.name

    @property
    def struct(self) -> str:
        words = "".join(w.capitalize() for w in f"{self.name}_{self.overload}".split("_"))
        return "Raw" * self.is_private + words + "InPlace" * self.name.endswith("_")

    @property
    def tensors(self) -> list[Param]:
        return [p for p in self.params if p.is_tensor]

    @property
    def attrs(self) -> list[Param]:
        return [p for p in self.params if not p.is_tensor]

    @property
    def results(self) -> list[str]:
        return ["result"] if self.returns == "Tensor" else re.findall(r"Tensor (\w+)", self.returns)


def parse_params(text: str) -> list[Param]:
    params, keyword_only = [], False
    for item in filter(None, re.split(r",\s+(?![^\[]*\d\])", text)):
        if item == "*":
            keyword_only = True
            continue
        match = re.fullmatch(r"([\w\[\]]+)(\??) (\w+)(?:=(.+))?", item)
        if match is None:
            raise ValueError(f"cannot read parameter {item!r}")
        kind, optional, name, default = match.groups()
        params.append(Param(name, TYPES[kind], bool(optional), keyword_only, default))
    return params


def read_family(path: Path) -> list[Op]:
    ops = []
    entries = yaml.safe_load(path.read_text())
    defaults = entries.pop(0)["defaults"] if "defaults" in entries[0] else {}
    for entry in (defaults | own for own in entries):
        signature = " ".join(entry.pop("op").split())
        try:
            match = re.fullmatch(r"(\w+)\.?(\w*)\((.*?)\) -> (.+)", signature)
            if match is None:
                raise ValueError("expected name(parameters) -> results")
            name, overload, params, returns = match.groups()
            ops.append(Op(name, overload, parse_params(params), returns, **entry))
        except (KeyError, TypeError, ValueError) as error:
            raise SystemExit(f"{path}: {signature}: {error!r}") from None
    return ops
