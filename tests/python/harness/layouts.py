"""Places values in memory in the ways that a kernel must cope with."""

import numpy as np

import sampan as torch
from harness import target
from harness.dtypes import COMPLEX, INEXACT, numpy_dtype, rounded

VIEWS = ("transposed", "channels_last", "strided", "offset", "expanded")
# Contiguous, with bits set on the dtypes that can have them.
LAZY = ("conj", "neg", "conj_neg")


def geometry(shape, layout):
    """The strides and the offset, in elements."""
    order = list(range(len(shape)))
    if layout == "transposed":
        order.reverse()
    elif layout == "channels_last":
        order = order[:1] + order[2:] + order[1:2]
    strides, step = [0] * len(shape), 2 if layout == "strided" else 1
    for dim in reversed(order):
        strides[dim] = step
        step = step * max(shape[dim], 1) + (layout == "strided")
    if layout == "expanded" and shape:
        strides[0] = 0
    return strides, 3 if layout in ("offset", "strided") else 0


def representable(values, layout):
    """The nearest thing to values that the layout can hold."""
    repeats = layout == "expanded" and values.ndim
    return np.broadcast_to(values[:1], values.shape).copy() if repeats else values


def memory(values, dtype, layout):
    """The whole storage. What lies between and after the elements spoils a result that reads it."""
    strides, offset = geometry(values.shape, layout)
    positions = np.full(values.shape, offset)
    for index, stride in zip(np.indices(values.shape, sparse=True), strides, strict=True):
        positions += index * stride
    filler = rounded(np.nan if dtype in INEXACT else 77, dtype)
    storage = np.full(positions.max(initial=offset) + 4, filler)
    storage[positions] = values
    return storage


def place(values, dtype, layout="contiguous", device=None):
    """A tensor of values, and the flat tensor over its whole storage."""
    flat = memory(values, dtype, layout).astype(numpy_dtype(dtype))
    conj, neg = "conj" in layout and dtype in COMPLEX, "neg" in layout and dtype in INEXACT
    flat = flat.conj() if conj else flat
    storage = torch.from_numpy(-flat if neg else flat).to(device or target.device, dtype, copy=True)
    storage = storage.conj() if conj else storage
    storage = torch._C._private._negated(storage) if neg else storage
    return storage.as_strided(values.shape, *geometry(values.shape, layout)), storage
