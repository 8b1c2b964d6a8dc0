"""An exported program as an ONNX model, and that as files."""

from __future__ import annotations

import contextlib
import functools
import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import onnx
from onnx import TensorProto, helper

import sampan
from sampan._tensor import Tensor
from sampan.export import ExportedProgram, InputKind, Node, OutputKind, Value
from sampan.onnx import _layers, _movement, _pointwise, _reductions  # noqa: F401
from sampan.onnx._builder import INT64, RULES, Builder, Inexpressible, Step, Wire, same, type_of
from sampan.serialization._atomic import replacing

_DEFAULT_OPSET = 18
# The first in which Reshape can be told that 0 means 0.
_LOWEST_OPSET = 14
# A protobuf message must be smaller than this.
_MESSAGE_BYTES = 2**31 - 1
# Smaller tensors stay in the model, where shape inference can read them.
_EXTERNAL_BYTES = 1024
_ALIGNMENT = 4096


class Built(NamedTuple):
    """A model without its initialisers, and those."""

    model: onnx.ModelProto
    weights: dict[str, Tensor]


def _names(argument: str, given: Sequence[str], defaults: list[str]) -> list[str]:
    if isinstance(given, str) or not all(isinstance(name, str) and name for name in given):
        raise TypeError(f"onnx.export: {argument} must be a list of names, but it is {given!r}")
    if len(given) > len(defaults):
        raise ValueError(
            f"onnx.export: {argument} has {len(given)} names, but there are {len(defaults)} tensors"
        )
    return [*given, *defaults[len(given) :]]


def _port(name: str, wire: Wire, labels: dict[int, str]) -> onnx.ValueInfoProto:
    shape = [size if isinstance(size, int) else str(size) for size in wire.shape]
    for axis, label in labels.items():
        if not -wire.rank <= axis < wire.rank:
            raise ValueError(f"onnx.export: {name!r} of shape {shape} has no dimension {axis}")
        shape[axis] = label
    return helper.make_tensor_value_info(name, wire.type, shape)


def _run_rule(builder: Builder, node: Node, wires: dict[Value, Wire]) -> None:
    outputs = {i: value for i, value in enumerate(node.outputs) if value is not None}
    if not outputs:
        return
    if all(any(same(size, 0) for size in value.shape) for value in outputs.values()):
        results = {i: builder.constant(0, INT64).expand(v.shape) for i, v in outputs.items()}
    elif node.op in RULES:
        first = next(iter(outputs.values()))
        used = [value is not None for value in node.outputs]
        step = Step(builder, type_of(first.dtype), tuple(first.shape), used)
        inputs = [wires[x] if isinstance(x, Value) else x for x in node.inputs]
        made = RULES[node.op](step, *inputs, **node.attributes)
        results = dict(enumerate(made if isinstance(made, list) else [made]))
    else:
        raise Inexpressible("it")
    for i, value in outputs.items():
        wires[value] = results[i].cast(type_of(value.dtype)).shaped(value.shape)


def _guarded(builder: Builder, guards: list[tuple[Any, str, Any]], result: Wire) -> Wire:
    """`result`, unless the sizes break a guard. ONNX has no assertion, so an index is wrong."""
    broken = []
    for left, relation, right in guards:
        a, b = builder.operand(left, INT64), builder.operand(right, INT64)
        holds = a.equals(b) if relation in ("==", "!=") else a < b
        broken.append(~holds if relation in ("==", "<") else holds)
    if not broken:
        return result
    index = functools.reduce(operator.or_, broken).cast(INT64)
    shapes = builder.sizes(result.shape).reshape([1, result.rank])
    shape = shapes.op("Gather", index)
    builder.nodes[-1].name = "sizes_are_in_the_exported_ranges"
    return result.op("Reshape", shape, allowzero=1).shaped(result.shape)


def _needed(nodes: list[onnx.NodeProto], names: set[str]) -> list[onnx.NodeProto]:
    """The nodes that lead to `names`, to which it adds all that they read."""
    kept = []
    for node in reversed(nodes):
        if names.intersection(node.output):
            names.update(node.input)
            kept.append(node)
    return kept[::-1]


def translate(
    exported: ExportedProgram,
    opset: int | None,
    input_names: Sequence[str],
    output_names: Sequence[str],
    labels: dict[str, dict[int, str]],
) -> Built:
    opset = _DEFAULT_OPSET if opset is None else opset
    if not _LOWEST_OPSET <= opset <= onnx.defs.onnx_opset_version():
        raise ValueError(
            f"onnx.export: opset_version must be from {_LOWEST_OPSET} to "
            f"{onnx.defs.onnx_opset_version()}, but it is {opset}"
        )
    program = ExportedProgram(exported._current().decompose(list(RULES)))
    inputs, outputs = program.graph_signature
    given = [spec for spec in inputs if spec.kind == InputKind.USER_INPUT]
    results = [spec.arg for spec in outputs if spec.kind == OutputKind.USER_OUTPUT]
    changed = [spec for spec in outputs if spec.kind != OutputKind.USER_OUTPUT]
    if not outputs:
        raise ValueError("onnx.export: the model returns no tensor")
    input_names = _names("input_names", input_names, [spec.target for spec in given])
    output_names = _names(
        "output_names", output_names, [f"output_{i}" for i in range(len(results))]
    )
    ports = [*input_names, *output_names, *(f"{spec.target}.updated" for spec in changed)]
    if len(set(ports)) < len(ports):
        raise ValueError(f"onnx.export: the inputs and outputs {ports} must have different names")

    builder, state, parts = Builder(opset), program._program.state, program._program.parts()
    names = {spec.arg: name for spec, name in zip(given, input_names, strict=True)}
    weights: dict[str, Tensor] = {}
    wires: dict[Value, Wire] = {}
    place = ""
    try:
        for _, value, target, _ in inputs:
            place = f"the input {target!r}"
            if value not in names:
                names[value] = f"{target}.state" if target in ports else target
                weights[names[value]] = state[target]
            wires[value] = Wire(builder, names[value], type_of(value.dtype), tuple(value.shape))
        for (dim, *_), (i, axis, scale, offset) in zip(
            parts["dims"], parts["solutions"], strict=True
        ):
            shape = builder.node("Shape", [wires[given[i].arg]], [INT64])[0]
            size = shape.op("Gather", builder.constant(axis, INT64))
            builder.dims[dim] = size if (scale, offset) == (1, 0) else (size - offset) / scale
        for node in program.graph.nodes:
            place = f"the operation {node.op}"
            _run_rule(builder, node, wires)
    except Inexpressible as lack:
        raise NotImplementedError(f"onnx.export: {place}: ONNX cannot express {lack}") from None

    described = []
    for name, value in zip(ports[len(given) :], results + [s.arg for s in changed], strict=True):
        wire = wires[value] if isinstance(value, Value) else builder.operand(value, INT64)
        wire = _guarded(builder, parts["guards"], wire)
        builder.nodes.append(helper.make_node("Identity", [wire.name], [name]))
        described.append(_port(name, wire, labels.get(name, {})))
    read = {port.name for port in described}
    graph = helper.make_graph(
        _needed(builder.nodes, read),
        "main",
        [_port(names[s.arg], wires[s.arg], labels.get(names[s.arg], {})) for s in given],
        described,
    )
    imports = [helper.make_opsetid("", opset)]
    model = helper.make_model(
        graph,
        opset_imports=imports,
        ir_version=helper.find_min_ir_version_for(imports),
        producer_name="sampan",
        producer_version=sampan.__version__,
    )
    return Built(model, {name: tensor for name, tensor in weights.items() if name in read})


def write(built: Built, f: str | os.PathLike[str] | IO[bytes], external: bool) -> None:
    """A path gets all of the model, or is left as it was."""
    model, weights = built
    # The allowance covers a tensor's shape and field tags.
    total = model.ByteSize() + sum(t.nbytes + len(name) * 4 + 1024 for name, t in weights.items())
    external = external or total > _MESSAGE_BYTES
    with contextlib.ExitStack() as files:
        data = None
        if isinstance(f, str | os.PathLike):
            data_path = Path(f"{os.fspath(f)}.data")
            f = files.enter_context(replacing(f))
            data = files.enter_context(replacing(data_path)) if external else None
        elif external:
            raise ValueError("onnx.export: a model with external data needs a path, not a file")
        for name, tensor in weights.items():
            entry = model.graph.initializer.add(
                name=name, data_type=type_of(tensor.dtype), dims=tensor.shape
            )
            if tensor.numel() == 0:
                continue
            elements = tensor.detach().cpu().resolve_neg().contiguous()
            if data is None or tensor.nbytes < _EXTERNAL_BYTES:
                entry.raw_data = bytes(elements._buffer())
                continue
            data.write(bytes(-data.tell() % _ALIGNMENT))
            entry.data_location = TensorProto.EXTERNAL
            where = {"location": data_path.name, "offset": data.tell(), "length": tensor.nbytes}
            for key, value in where.items():
                entry.external_data.add(key=key, value=str(value))
            data.write(elements._buffer())
        f.write(model.SerializeToString())
        f.flush()
