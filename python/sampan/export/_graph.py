"""A read-only view of a program's graph and signature."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple

from sampan import _C, _types


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. A dynamic size prints as an expression of the Dims."""

    name: str
    dtype: _types.dtype
    shape: _types.Size
    device: _C.device


@dataclass(frozen=True, eq=False)
class Node:
    """A call of an operation of the schema.

    `inputs` are Values, numbers, or None where absent. `outputs` has None for those not used.
    """

    op: str
    inputs: tuple[Any, ...]
    attributes: dict[str, Any]
    outputs: tuple[Value | None, ...]


@dataclass(frozen=True, eq=False)
class Graph:
    """`inputs` and `outputs` are in the order of the signature. An output may be a size."""

    inputs: tuple[Value, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Any, ...]
    _text: str

    def __repr__(self) -> str:
        return self._text


InputKind = enum.Enum("InputKind", ["PARAMETER", "BUFFER", "CONSTANT_TENSOR", "USER_INPUT"])
OutputKind = enum.Enum("OutputKind", ["BUFFER_MUTATION", "USER_INPUT_MUTATION", "USER_OUTPUT"])


class InputSpec(NamedTuple):
    kind: InputKind
    arg: Value
    target: str
    persistent: bool | None


class OutputSpec(NamedTuple):
    kind: OutputKind
    arg: Any
    target: str | None


class GraphSignature(NamedTuple):
    input_specs: tuple[InputSpec, ...]
    output_specs: tuple[OutputSpec, ...]


class Range(NamedTuple):
    lower: int
    upper: int | None


def describe(program: _C._Program) -> tuple[Graph, GraphSignature]:
    parts = program.parts()
    values = [Value(f"%{i}", *value) for i, value in enumerate(parts["values"])]

    def resolve(uses: list[Any]) -> tuple[Any, ...]:
        return tuple(values[use] if isinstance(use, int) else use and use[0] for use in uses)

    inputs = [
        InputSpec(
            InputKind[kind],
            values[i],
            names[0],
            names[0] not in unsaved if kind == "BUFFER" else None,
        )
        for kind, names, unsaved, i in program.inputs()
    ]
    outputs = []
    for index, value in parts["mutations"]:
        kind = OutputKind[f"{inputs[index].kind.name}_MUTATION"]
        outputs.append(OutputSpec(kind, values[value], inputs[index].target))
    outputs += [OutputSpec(OutputKind.USER_OUTPUT, use, None) for use in resolve(parts["outputs"])]
    nodes = tuple(
        Node(op, resolve(uses), attributes, resolve(results))
        for op, uses, attributes, results in parts["nodes"]
    )
    graph = Graph(tuple(s.arg for s in inputs), nodes, tuple(s.arg for s in outputs), str(program))
    return graph, GraphSignature(tuple(inputs), tuple(outputs))
