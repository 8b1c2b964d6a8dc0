"""Writes one family's C++: public functions, argument structs, and the Op of each entry."""

import json
import textwrap

from opgen.schema import TYPES, Op, Param

INFER = {
    "promote": "infer_promoted",
    "number": "infer_number",
    "float": "infer_float",
    "compare": "infer_comparison",
    "bitwise": "infer_bitwise",
}


def cpp_type(p: Param) -> str:
    return f"std::optional<{p.type.cpp}>" if p.is_wrapped else p.type.cpp


def literal(p: Param) -> str:
    value = str(p.default)
    if p.type.tag == "Ints" and value != "None":
        return "{" + value.strip("[]") + "}"
    if p.type.tag in ("DType", "MemoryFormat") and value != "None":
        return f"{p.type.tag}::{value}"
    return {"None": "{}", "True": "true", "False": "false"}.get(value, value.replace("'", '"'))


def return_type(op: Op) -> str:
    simple = {"Tensor": "Tensor", "Tensor[]": "Tensors", "()": "void"}
    return simple.get(op.returns, f"std::array<Tensor, {len(op.results)}>")


def prototype(op: Op, *, inplace: bool = False, defaults: bool = False) -> str:
    required = max((i + 1 for i, p in enumerate(op.params) if p.default is None), default=0)
    params = [
        f"{'const Tensor&' if inplace and i == 0 else cpp_type(p)} {p.name}"
        + (f" = {literal(p)}" if defaults and i >= required else "")
        for i, p in enumerate(op.params)
    ]
    return f"{return_type(op)} {op.name}{'_' * inplace}({', '.join(params)})"


def declarations(ops: list[Op]) -> str:
    lines = []
    for op in ops:
        lines += [f"/// {line}" for line in textwrap.wrap(op.doc, 96)]
        lines += [
            prototype(op, inplace=i, defaults=True) + ";" for i in [False, True][: 1 + op.inplace]
        ]
    return "\n".join(lines)


def public_header(ops: list[Op]) -> str:
    return f"""#pragma once
#include <array>
#include <optional>
#include <string_view>
#include "sampan/generator.h"
#include "sampan/tensor.h"
namespace sampan {{
{declarations([op for op in ops if not op.is_private])}
}}
"""


def struct(op: Op) -> str:
    members, values = [], []
    for p in op.params:
        if p.is_tensor:
            index, is_list = op.tensors.index(p), p.type.tag == "Tensors"
            members.append(f"{p.type.cpp if is_list else 'const Tensor&'} {p.name};")
            values.append(f"c.inputs.drop_first({index})" if is_list else f"c.inputs[{index}]")
        else:
            held = p.type.held
            members.append(f"{cpp_type(p) if p.is_wrapped else held} {p.name};")
            values.append(f"c.attrs[{op.attrs.index(p)}].as{'_optional' * p.is_wrapped}<{held}>()")
    if op.kind != "composite" and op.pointwise not in INFER:
        members.append("Layouts infer() const;")
    if op.kind in ("composite", "fused"):
        members.append(f"{return_type(op)} composite() const;")
    if op.grad:
        members.append("Grads derivative(const Backward& b) const;")
    if op.batch == "custom":
        members.append("Tensors batched(const Batch& batch) const;")
    members.append("static Op op;")
    members.append(
        f"static {op.struct} unpack(const Call& c) {{ return {{{', '.join(values)}}}; }}"
    )
    return f"struct {op.struct} {{\n  " + "\n  ".join(members) + "\n};"


def schema_header(family: str, ops: list[Op]) -> str:
    structs = "\n".join(map(struct, ops))
    return f"""#pragma once
#include "sampan/op.h"
#include "sampan/ops/{family}.h"
namespace sampan {{
{declarations([op for op in ops if op.is_private])}
namespace op {{
{structs}
}}
}}
"""


def default_maker(p: Param) -> str:
    if p.default is None:
        return "nullptr"
    if p.is_tensor or (p.is_wrapped and p.default == "None"):
        value = "{}"
    elif p.type.tag in ("Ints", "Generator"):
        value = p.type.held + literal(p)
    else:
        value = f"{p.type.held}({literal(p)})"
    return f"[]() -> Attr {{ return {value}; }}"


def param_entry(op: Op, p: Param) -> str:
    def mask(names: list[str], wanted: list[str]) -> int:
        return sum(1 << i for i, name in enumerate(names) if name in wanted)

    tensors, reads = [t.name for t in op.tensors], op.grad.get(p.name, [])
    fields = [p.optional, p.keyword_only, default_maker(p), p.name in op.mutates, p.name in op.grad]
    fields += [
        mask(tensors, reads),
        mask(op.results, reads),
        mask([f"{t}?" for t in tensors], reads),
    ]
    text = ", ".join(str(f).lower() if isinstance(f, bool) else str(f) for f in fields)
    return f'{{"{p.name}", Param::Type::{p.type.tag}, {text}}}'


def op_definition(op: Op) -> str:
    unpacked = f"op::{op.struct}::unpack(c)"
    fields = {"name": json.dumps(op.name), "params": f"k{op.struct}"}
    if op.pointwise in INFER:
        fields["infer"] = INFER[op.pointwise]
    elif op.kind != "composite":
        fields["infer"] = f"[](const Call& c) {{ return {unpacked}.infer(); }}"
    if op.kind in ("composite", "fused"):
        run = f"{unpacked}.composite()"
        body = f"{run}; return Tensors();" if op.returns == "()" else f"return as_list({run});"
        fields["composite"] = f"[](const Call& c) {{ {body} }}"
    if op.grad:
        fields["derivative"] = (
            f"[](const Call& c, const Backward& b) {{ return {unpacked}.derivative(b); }}"
        )
    if op.batch == "custom":
        fields["batched"] = f"[](const Call& c, const Batch& b) {{ return {unpacked}.batched(b); }}"
    elif op.batch or op.pointwise:
        fields["batched"] = f"batch_{op.batch or 'broadcast'}"
    flags = {
        "is_view": op.kind == "view",
        "is_pointwise": op.pointwise,
        "updates_first": op.updates_first,
        "mutates": op.mutates,
        "first_order": op.first_order,
        "checks_values": op.checks_values,
        "takes_bits": op.takes_bits,
        "takes_lazy": op.takes_lazy,
    }
    fields |= {flag: "true" for flag, on in flags.items() if on}
    fields["complex"] = f"ComplexRule::{op.complex.capitalize()}"
    fields["autocast"] = f"Precision::{op.autocast.capitalize()}"
    fields["differentiable_outputs"] = str(op.differentiable_outputs)
    params = ",\n  ".join(param_entry(op, p) for p in op.params)
    values = ",\n  ".join(f".{key} = {value}" for key, value in fields.items())
    return (
        f"constexpr Param k{op.struct}[] = {{\n  {params}}};\n"
        f"constinit Op op::{op.struct}::op = {{\n  {values}}};"
    )


def function(op: Op, *, inplace: bool) -> str:
    it = f"op::{op.struct}::op"
    single = [p for p in op.tensors if p.type.tag != "Tensors"]
    lines = [f'require({it}, "{p.name}", {p.name});' for p in op.tensors if not p.optional]
    inputs, attrs = "inputs_", "attrs_"
    if len(op.tensors) <= 1:
        inputs = op.tensors[0].name if op.tensors else "{}"
    elif single == op.tensors:
        lines.append(f"const Tensor inputs_[] = {{{', '.join(p.name for p in single)}}};")
    else:
        lines.append(f"Tensors inputs_ = {{{', '.join(p.name for p in single)}}};")
        lines.append(f"inputs_.append({op.tensors[-1].name});")
    if op.attrs:
        lines.append(f"const Attr attrs_[] = {{{', '.join(p.name for p in op.attrs)}}};")
    else:
        attrs = "{}"
    if inplace:
        lines.append(f"return call_into({op.params[0].name}, {it}, {inputs}, {attrs});")
    else:
        lines.append(f"return from_list<{return_type(op)}>(call({{{it}, {inputs}, {attrs}}}));")
    return f"{prototype(op, inplace=inplace)} {{\n  " + "\n  ".join(lines) + "\n}"


def source(family: str, ops: list[Op]) -> str:
    parts = [op_definition(op) for op in ops]
    parts += [function(op, inplace=i) for op in ops for i in [False, True][: 1 + op.inplace]]
    body = "\n".join(parts)
    return f"""#include "schema/{family}.h"
#include "ops/generated.h"
namespace sampan {{
{body}
}}
"""


def registry(families: dict[str, list[Op]]) -> str:
    def entry(op: Op) -> str:
        plain = sum(1 << i for i, p in enumerate(op.params) if p.type == TYPES["int[]"])
        name = f"{op.name}.{op.overload}".rstrip(".")
        return f'{{"{name}", &op::{op.struct}::op, {plain}}}'

    includes = "\n".join(f'#include "schema/{family}.h"' for family in families)
    entries = ",\n  ".join(entry(op) for ops in families.values() for op in ops)
    return f"""#include "core/registry.h"
{includes}
namespace sampan {{
constexpr SchemaEntry kEntries[] = {{
  {entries}}};
Span<SchemaEntry> all_operations() {{ return kEntries; }}
}}
"""
