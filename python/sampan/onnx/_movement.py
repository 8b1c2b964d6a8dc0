"""Rules for the operations that make, move and pick elements."""

from __future__ import annotations

import functools
import math
from typing import Any

from sampan.onnx._builder import INT64, Inexpressible, Step, Wire, rule, same

rule("_copy", "_detach", "_in_range", "_transfer")(
    lambda step, x, **_: step.builder.operand(x, step.type)
)
rule("reshape")(lambda step, x, shape: x if same(x.shape, step.shape) else x.reshape(step.shape))
rule("permute")(lambda step, x, dims: x.permute([dim % x.rank for dim in dims]))
rule("_iota")(lambda step, length, device: step.builder.count(length))
rule("_embedding")(lambda step, index, weight, **_: weight.op("Gather", index))


@rule("expand")
def _expand(step: Step, x: Wire, size: Any) -> Wire:
    return x if same(x.shape, step.shape) else x.widened().expand(step.shape)


@rule("_empty", "_full")
def _full(step: Step, like: Wire | None, value: Any = 0, **_: Any) -> Wire:
    return step.builder.operand(value, step.type).widened().expand(step.shape)


@rule("view.dtype")
def _view_dtype(step: Step, x: Wire, dtype: Any) -> Wire:
    if x.type != step.type:
        raise Inexpressible("a view of a tensor's bytes as another dtype")
    return x


@rule("_slice")
def _slice(context: Step, x: Wire, dim: int, start: Any, length: Any, step: Any) -> Wire:
    return x.slice([dim], [start], [start + length * step], [step])


@rule("split_with_sizes")
def _split(step: Step, x: Wire, split_sizes: Any, dim: int) -> list[Wire]:
    inputs = [x, step.builder.sizes(split_sizes)]
    return step.builder.node("Split", inputs, [x.type] * len(split_sizes), axis=dim)


@rule("cat")
def _cat(step: Step, *parts: Wire, dim: int) -> Wire:
    first, *rest = (part.cast(step.type) for part in parts if not same(part.shape, (0,)))
    return first.op("Concat", *rest, axis=dim)


@rule("flip")
def _flip(step: Step, x: Wire, dims: Any) -> Wire:
    count = len(dims) if x.rank else 0
    return x.slice(dims, [-1] * count, [-(2**63)] * count, [-1] * count) if count else x


def _is_whole(vector: Wire, shape: Any, strides: Any, offset: Any) -> bool:
    """Whether a window covers the vector in order."""
    dense = [math.prod(shape[i + 1 :]) for i in range(len(shape))]
    return same([offset, *strides, vector.shape[-1]], [0, *dense, math.prod(shape)])


@rule("_window")
def _window(step: Step, x: Wire, size: Any, stride: Any, offset: Any) -> Wire:
    if _is_whole(x, size, stride, offset):
        return x.reshape(step.shape)
    return x.op("Gather", step.builder.positions(size, stride, offset), axis=-1)


@rule("_window_put")
def _window_put(
    step: Step, x: Wire, source: Wire, stride: Any, offset: Any, accumulate: bool
) -> Wire:
    window = source.shape[x.rank - 1 :]
    count = math.prod(window)
    if same(count, 0):
        return x
    places = step.builder.positions(window, stride, offset).reshape([count])
    flat = [*x.shape[:-1], count]
    return _scatter(
        "ScatterElements", x, places.expand(flat), source.reshape(flat), accumulate, axis=-1
    )


def _scatter(kind: str, x: Wire, index: Wire, values: Wire, adds: bool, **options: Any) -> Wire:
    if adds and x.builder.opset < 16:
        raise Inexpressible("a scatter that adds, before opset 16")
    options |= {"reduction": "add"} if adds else {}
    return x.widened().op(kind, index, values.widened(), **options)


@rule("diagonal")
def _diagonal(step: Step, x: Wire, offset: int, dim1: int, dim2: int) -> Wire:
    pair = [dim1 % x.rank, dim2 % x.rank]
    rows, columns = (x.shape[d] for d in pair)
    flat = x.permute([d for d in range(x.rank) if d not in pair] + pair)
    start = offset if offset >= 0 else -offset * columns
    places = step.builder.positions(step.shape[-1:], [columns + 1], start)
    return flat.reshape([*step.shape[:-1], rows * columns]).op("Gather", places, axis=-1)


@rule("unfold")
def _unfold(context: Step, x: Wire, dimension: int, size: Any, step: Any) -> Wire:
    d = dimension % x.rank
    places = context.builder.positions([context.shape[d], size], [step, 1], 0)
    return x.op("Gather", places, axis=d).permute([*range(d + 1), *range(d + 2, x.rank + 1), d + 1])


def _swap(first: int, second: int, rank: int) -> list[int]:
    """The order that exchanges the leading `first` dimensions with the `second` after them."""
    return [*range(first, first + second), *range(first), *range(first + second, rank)]


def _coordinates(indices: tuple[Wire, ...]) -> Wire:
    first, *rest = (index.cast(INT64).reshape([*index.shape, 1]) for index in indices)
    return first.op("Concat", *rest, axis=-1)


@rule("_index")
def _index(step: Step, x: Wire, *indices: Wire, dim: int, wrap: bool) -> Wire:
    if len(indices) == 1:
        return x.op("Gather", indices[0], axis=dim)
    picked = x.permute(_swap(dim, len(indices), x.rank)).op("GatherND", _coordinates(indices))
    return picked.permute(_swap(indices[0].rank, dim, len(step.shape)))


@rule("_index_put")
def _index_put(
    step: Step, x: Wire, values: Wire, *indices: Wire, dim: int, accumulate: bool, wrap: bool
) -> Wire:
    count, index = len(indices), indices[0]
    if same(math.prod(index.shape), 0):
        return x
    shape = [*x.shape[:dim], *index.shape, *x.shape[dim + count :]]
    updates = step.operand(values).expand(shape).permute(_swap(dim, index.rank, len(shape)))
    front = x.permute(_swap(dim, count, x.rank))
    result = _scatter("ScatterND", front, _coordinates(indices), updates, accumulate)
    return result.permute(_swap(count, dim, x.rank))


def at_least_1d(x: Wire) -> Wire:
    return x if x.rank else x.reshape([1])


def in_rank_of(result: Wire, step: Step) -> Wire:
    """Undoes `at_least_1d`."""
    return result if step.shape else result.reshape([])


@rule("gather")
def _gather(step: Step, x: Wire, index: Wire, dim: int, sparse_grad: bool) -> Wire:
    return in_rank_of(at_least_1d(x).op("GatherElements", at_least_1d(index), axis=dim), step)


def _scatter_along(step: Step, x: Wire, index: Wire, source: Wire, *, dim: int, adds: bool) -> Wire:
    if same(math.prod(index.shape), 0):
        return x
    x, index, source = map(at_least_1d, (x, index, source))
    if not same(source.shape, index.shape):
        source = source.slice(range(index.rank), [0] * index.rank, index.shape)
    return in_rank_of(_scatter("ScatterElements", x, index, source, adds, axis=dim), step)


rule("scatter")(functools.partial(_scatter_along, adds=False))
rule("scatter_add")(functools.partial(_scatter_along, adds=True))
