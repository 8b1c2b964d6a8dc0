"""Rules for matrix products, convolution and pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from sampan.onnx._builder import FLOAT, INT64, Inexpressible, Step, Wire, rule, same
from sampan.onnx._reductions import arg_extreme

_Ints = Sequence[int]


@rule("_matmul")
def _matmul(
    step: Step,
    left: Wire,
    right: Wire,
    addend: Wire | None,
    transpose_left: bool,
    transpose_right: bool,
) -> Wire:
    def prepared(x: Wire, transposed: bool) -> Wire:
        order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        return x.widened().permute(order) if transposed else x.widened()

    if same(left.shape[-2 if transpose_left else -1], 0):
        product = step.operand(0).expand(step.shape)
    else:
        product = prepared(left, transpose_left).op("MatMul", prepared(right, transpose_right))
    return product + addend if addend else product


def _extents(kernel: Sequence[Any], dilation: _Ints) -> list[Any]:
    return [(taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation, strict=True)]


def _fits(x: Wire, extents: _Ints, stride: _Ints, before: _Ints, after: _Ints, size: Any) -> bool:
    """Whether ONNX finds `size` windows with this padding, rounding down."""
    axes = zip(x.shape[2:], extents, stride, before, after, strict=True)
    return same([(n + p + q - extent) // s + 1 for n, extent, s, p, q in axes], list(size))


def _pad(x: Wire, before: Sequence[Any], after: Sequence[Any], value: float) -> Wire:
    """Pads the spatial axes. A negative amount counts as none."""
    return x.op("Pad", x.builder.sizes([0, 0, *before, 0, 0, *after]).max(0), x.like(value))


def _pad_for(
    x: Wire, extents: _Ints, stride: _Ints, before: _Ints, size: Any, value: float
) -> Wire:
    """Pads so that at least `size` windows fit."""
    axes = zip(x.shape[2:], extents, stride, before, size, strict=True)
    return _pad(x, before, [(m - 1) * s + extent - n - p for n, extent, s, p, m in axes], value)


def _crop(x: Wire, starts: _Ints, size: Any) -> Wire:
    ends = [start + length for start, length in zip(starts, size, strict=True)]
    return x.slice(range(2, 2 + len(size)), starts, ends)


def _with_bias(step: Step, x: Wire, bias: Wire | None) -> Wire:
    return x + bias.reshape([*bias.shape, *[1] * (len(step.shape) - 2)]) if bias else x


def _only_bias(step: Step, bias: Wire | None) -> Wire:
    return _with_bias(step, step.operand(0).expand(step.shape), bias)


@rule("_convolution")
def _convolution(
    step: Step,
    x: Wire,
    weight: Wire,
    bias: Wire | None,
    *,
    stride: _Ints,
    padding: _Ints,
    dilation: _Ints,
    groups: int,
    size: Any,
    format: Any,
) -> Wire:
    if same(math.prod(x.shape), 0):
        return _only_bias(step, bias)
    x, extents = x.widened(), _extents(weight.shape[2:], dilation)
    others = x.like(weight), bias and x.like(bias)
    options = {"strides": stride, "dilations": dilation, "group": groups}
    if _fits(x, extents, stride, padding, padding, size):
        return x.op("Conv", *others, pads=[*padding, *padding], **options)
    padded = _pad_for(x, extents, stride, padding, size, 0)
    return _crop(padded.op("Conv", *others, **options), [0] * len(size), size)


@rule("_transposed_convolution")
def _transposed_convolution(
    step: Step,
    x: Wire,
    weight: Wire,
    bias: Wire | None,
    *,
    stride: _Ints,
    padding: _Ints,
    dilation: _Ints,
    groups: int,
    size: Any,
    format: Any,
) -> Wire:
    if same(math.prod(x.shape), 0):
        return _only_bias(step, bias)
    x = x.widened()
    options = {"strides": stride, "dilations": dilation, "group": groups}
    axes = zip(
        x.shape[2:], _extents(weight.shape[2:], dilation), stride, padding, size, strict=True
    )
    spare = [(n - 1) * s + extent - p - m for n, extent, s, p, m in axes]
    if all(isinstance(n, int) and n >= 0 for n in spare):
        others = x.like(weight), bias and x.like(bias)
        return x.op("ConvTranspose", *others, pads=[*padding, *spare], **options)
    whole = x.op("ConvTranspose", x.like(weight), **options)
    padded = _pad(whole, [0] * len(size), [-n for n in spare], 0)
    return _with_bias(step, _crop(padded, padding, size), bias)


class _Windows:
    """The windows along one axis, with a row for each and a column for each tap.

    places: where the taps lie. One outside the input is moved onto one inside, if there is any.
    inside: whether it lay inside.
    padded: whether it lay inside or on the padding, as ceil mode's overhang does not.
    """

    def __init__(self, x: Wire, axis: int, count: Any, sliding: Sequence[int] | None) -> None:
        builder, length = x.builder, x.shape[axis]
        number = builder.count(count).reshape([count, 1])
        if sliding:
            taps, stride, padding, dilation = sliding
            places = number * stride - padding + builder.count(taps) * dilation
            self.inside = (places >= 0) & (places < length)
            self.padded = places < length + padding
        else:
            taps = (length + count - 1) // count + 1
            places = number * length / count + builder.count(taps)
            self.inside = self.padded = places < ((number + 1) * length + (count - 1)) / count
        first = self.inside.choose(places, length - 1).reduce("ReduceMin", [1], True)
        self.places = self.inside.choose(places, first)
        self.shape = [count, taps, *[1] * (x.rank - axis - 1)]


def _windows(x: Wire, size: Any, *sliding: _Ints) -> list[tuple[int, _Windows]]:
    """For each spatial axis, from the last."""
    along = list(zip(*sliding, strict=True)) if sliding[0] else [None] * len(size)
    return [(i + 2, _Windows(x, i + 2, size[i], along[i])) for i in reversed(range(len(size)))]


@rule("_max_pool")
def _max_pool(
    step: Step,
    x: Wire,
    *,
    kernel_size: _Ints,
    stride: _Ints,
    padding: _Ints,
    dilation: _Ints,
    size: Any,
    with_indices: bool,
) -> list[Wire]:
    x = x.widened()
    if kernel_size and x.is_floating and not step.used[1]:
        extents = _extents(kernel_size, dilation)
        options = {"kernel_shape": kernel_size, "strides": stride, "dilations": dilation}
        if _fits(x, extents, stride, padding, padding, size) and set(dilation) == {1}:
            return [x.op("MaxPool", pads=[*padding, *padding], **options)]
        # ONNX's own ceil mode may keep a window that starts beyond the input.
        if set(dilation) == {1}:
            padded = _pad_for(x, extents, stride, padding, size, -math.inf)
            return [_crop(padded.op("MaxPool", **options), [0] * len(size), size)]

    # One axis at a time, from the last, which finds the first of equal maxima.
    values = x
    places = x.builder.count(math.prod(x.shape[2:])).reshape(x.shape[2:]).expand(x.shape)
    empty = x.builder.operand(0, INT64) > 0
    for axis, windows in _windows(x, size, kernel_size, stride, padding, dilation):
        taps = [each.op("Gather", windows.places, axis=axis) for each in (values, places)]
        best = arg_extreme(taps[0], axis + 1, True, True)
        values, places = (
            each.op("GatherElements", best, axis=axis + 1).op(
                "Squeeze", x.builder.sizes([axis + 1])
            )
            for each in taps
        )
        inside = windows.inside.cast(INT64).reshape(windows.shape).reduce("ReduceMax", [1], False)
        empty = empty | inside.equals(0)
    return [
        empty.choose(-math.inf if x.is_floating else -(2**63), values),
        empty.choose(-1, places),
    ]


@rule("_avg_pool")
def _avg_pool(
    step: Step,
    x: Wire,
    *,
    kernel_size: _Ints,
    stride: _Ints,
    padding: _Ints,
    size: Any,
    count_include_pad: bool,
    divisor_override: int | None,
    transposed: bool,
) -> Wire:
    if transposed:
        raise Inexpressible("the gradient of average pooling")
    x = x.widened()
    plain = kernel_size and divisor_override is None and x.type == FLOAT
    if plain and _fits(x, kernel_size, stride, padding, padding, size):
        return x.op(
            "AveragePool",
            kernel_shape=kernel_size,
            strides=stride,
            pads=[*padding, *padding],
            count_include_pad=int(count_include_pad),
        )
    sums, area = x, x.like(1)
    for axis, windows in _windows(x, size, kernel_size, stride, padding, [1] * len(kernel_size)):
        taps = sums.op("Gather", windows.places, axis=axis)
        sums = windows.inside.reshape(windows.shape).choose(taps, 0)
        sums = sums.reduce("ReduceSum", [axis + 1], False)
        counted = x.like(windows.padded if count_include_pad else windows.inside)
        area = area * counted.reshape(windows.shape).reduce("ReduceSum", [1], False)
    return sums / (area if divisor_override is None else divisor_override)
