"""Rules for reductions, scans, sorting and norms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from sampan.onnx._builder import BOOL, DOUBLE, FLOAT, INT32, INT64, Step, Wire, rule, same
from sampan.onnx._movement import at_least_1d, in_rank_of


def _axes(x: Wire, dims: Sequence[int]) -> list[int]:
    return [dim % x.rank for dim in dims] if dims and x.rank else list(range(x.rank))


def _converted(step: Step, x: Wire) -> Wire:
    return x.cast(step.type).widened()


@rule("sum")
def _sum(step: Step, x: Wire, dim: Sequence[int], keepdim: bool, dtype: Any) -> Wire:
    terms, axes = _converted(step, x), _axes(x, dim)
    if terms.is_floating or x.type == BOOL:
        return terms.reduce("ReduceSum", axes, keepdim)
    # ONNX Runtime adds integers as float64, so they go in three parts whose sums it holds exactly.
    total = terms.like(0)
    for unit in 2**44, 2**22, 1:
        part = terms / unit
        total, terms = total + part.reduce("ReduceSum", axes, keepdim) * unit, terms - part * unit
    return total


def _mean(x: Wire, axes: list[int], keepdim: bool) -> Wire:
    count = math.prod(x.shape[axis] for axis in axes)
    # What ReduceMean gives for no elements is left to the runtime.
    if isinstance(count, int) and count > 0:
        return x.reduce("ReduceMean", axes, keepdim)
    return x.reduce("ReduceSum", axes, keepdim) / count


rule("mean")(
    lambda step, x, dim, keepdim, dtype: _mean(_converted(step, x), _axes(x, dim), keepdim)
)


@rule("_prod")
def _prod(step: Step, x: Wire, dim: int, keepdim: bool) -> Wire:
    if x.is_floating or not x.rank:
        return x.widened().reduce("ReduceProd", _axes(x, [dim]), keepdim)
    # ReduceProd would multiply integers as float64. A leading 1 serves an empty dimension.
    factors = x.widened()
    ones = factors.like(1).expand(1 if d == dim % x.rank else n for d, n in enumerate(x.shape))
    longer = [n + 1 if d == dim % x.rank else n for d, n in enumerate(x.shape)]
    factors = ones.op("Concat", factors, axis=dim).shaped(longer)
    products: Wire = _scan(step, factors, None, dim, False, 1)
    return products.slice([dim], [-1], [2**62]).reshape(step.shape)


def _has_nan(x: Wire, axes: list[int], keepdim: bool) -> Wire:
    return x.op("IsNaN").cast(INT32).reduce("ReduceMax", axes, keepdim).cast(BOOL)


def _extreme(kind: str, x: Wire, dim: Sequence[int], keepdim: bool) -> Wire:
    x, axes = x.widened(), _axes(x, dim)
    result = x.reduce(kind, axes, keepdim)
    return _has_nan(x, axes, keepdim).choose(math.nan, result) if x.is_floating else result


rule("amax")(lambda step, x, dim, keepdim: _extreme("ReduceMax", x, dim, keepdim))
rule("amin")(lambda step, x, dim, keepdim: _extreme("ReduceMin", x, dim, keepdim))


def arg_extreme(x: Wire, axis: int, keepdim: bool, largest: bool) -> Wire:
    """The position of the first NaN, or else of the first largest or smallest element."""

    def position(kind: str, values: Wire) -> Wire:
        return x.builder.node(kind, [values], [INT64], axis=axis, keepdims=int(keepdim))[0]

    result = position("ArgMax" if largest else "ArgMin", x)
    if not x.is_floating:
        return result
    return _has_nan(x, [axis], keepdim).choose(
        position("ArgMax", x.op("IsNaN").cast(INT32)), result
    )


@rule("_arg_extreme")
def _arg_extreme(step: Step, x: Wire, dim: int, keepdim: bool, largest: bool) -> Wire:
    return arg_extreme(at_least_1d(x).widened(), dim, keepdim and x.rank > 0, largest)


@rule("_rank")
def _rank(step: Step, x: Wire, k: Any, dim: int, descending: bool) -> Wire:
    keys = at_least_1d(x).widened()
    if keys.is_floating:
        # NaN sorts above infinity, which TopK does not promise.
        largest = np.finfo(np.float64 if keys.type == DOUBLE else np.float32).max
        keys = keys.op("IsNaN").choose(math.inf, keys.min(float(largest)))
    inputs = [keys, step.builder.sizes([k if x.rank else 1])]
    found = step.builder.node("TopK", inputs, [keys.type, INT64], axis=dim, largest=int(descending))
    return in_rank_of(found[1], step)


@rule("_scan")
def _scan(
    step: Step, factors: Wire | None, terms: Wire | None, dim: int, reverse: bool, start: int
) -> Wire:
    given = [step.operand(at_least_1d(x)) for x in (factors, terms) if x]
    x = given[0]
    axis = dim % x.rank
    if factors is None:
        sums = x.op("CumSum", step.builder.constant(axis, INT64), reverse=int(reverse))
        return in_rank_of(sums + start if start else sums, step)

    def ports(*names: str) -> list[Any]:
        return [helper.make_tensor_value_info(prefix + name, x.type, None) for name in names]

    def node(kind: str, inputs: list[str], output: str) -> Any:
        return helper.make_node(kind, [prefix + name for name in inputs], [prefix + output])

    prefix, added = f"/scan_{len(step.builder.nodes)}.", ["term"] if terms else []
    nodes = [
        node("Mul", ["last", "factor"], "scaled"),
        node("Add" if terms else "Identity", ["scaled", *added], "next"),
        node("Identity", ["next"], "result"),
    ]
    _, result = step.builder.node(
        "Scan",
        [x.like(start).expand(x.shape[:axis] + x.shape[axis + 1 :]), *given],
        [x.type] * 2,
        body=helper.make_graph(
            nodes, "step", ports("last", "factor", *added), ports("next", "result")
        ),
        num_scan_inputs=len(given),
        scan_input_axes=[axis] * len(given),
        scan_input_directions=[int(reverse)] * len(given),
        scan_output_axes=[axis],
        scan_output_directions=[int(reverse)],
    )
    return result if factors.rank else result.reshape([])


@rule("_softmax")
def _softmax(step: Step, x: Wire, dim: int, logarithm: bool) -> Wire:
    kind = "LogSoftmax" if logarithm else "Softmax"
    return in_rank_of(at_least_1d(x).widened().op(kind, axis=dim), step)


@rule("_row_norm")
def _row_norm(
    step: Step,
    x: Wire,
    weight: Wire | None,
    bias: Wire | None,
    rank: int,
    eps: float,
    centered: bool,
) -> list[Wire]:
    x, axes = x.widened(), list(range(x.rank - rank, x.rank))
    middle = _mean(x, axes, True)
    deviation = (x - middle).shaped(x.shape) if centered else x
    rstd = (
        (_mean((deviation * deviation).shaped(x.shape), axes, True) + eps)
        .op("Sqrt")
        .op("Reciprocal")
    )
    if (
        centered
        and x.type == FLOAT
        and step.builder.opset >= 17
        and not same(math.prod(x.shape), 0)
    ):
        scale = x.like(weight or x.like(1).expand(x.shape[-rank:]))
        output = x.op("LayerNormalization", scale, bias and x.like(bias), axis=-rank, epsilon=eps)
    else:
        output = deviation * rstd * weight if weight else deviation * rstd
        output = output + bias if bias else output
    return [output, middle, rstd]


@rule("_frozen_batch_norm")
def _frozen_batch_norm(
    step: Step,
    x: Wire,
    weight: Wire | None,
    bias: Wire | None,
    mean: Wire,
    variance: Wire,
    eps: float,
) -> Wire:
    x = x.widened()
    if x.type == DOUBLE:
        # An attribute holds only a float32.
        variance, eps = variance + eps, 0.0
    scale = weight or x.like(1).expand(x.shape[1:2])
    shift = bias or x.like(0).expand(x.shape[1:2])
    return x.op("BatchNormalization", *map(x.like, (scale, shift, mean, variance)), epsilon=eps)
