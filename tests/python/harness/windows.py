"""NumPy references for convolution and pooling, written tap by tap and window by window."""

import itertools

import numpy as np


def per_axis(value, axes):
    return [int(v) for v in np.broadcast_to(value, axes)]


class Geometry:
    """The input and output pixels that each tap joins. `padding` comes before each axis."""

    def __init__(self, kernel, stride, padding, dilation, groups):
        self.kernel, self.groups = kernel, groups
        self.stride, self.padding, self.dilation = (
            per_axis(value, len(kernel)) for value in (stride, padding, dilation)
        )

    def taps(self, input_size, output_size):
        for tap in np.ndindex(*self.kernel):
            read, written = [], []
            for i, (inputs, outputs) in enumerate(zip(input_size, output_size, strict=True)):
                at = np.arange(outputs) * self.stride[i] + tap[i] * self.dilation[i]
                at -= self.padding[i]
                (inside,) = np.nonzero((at >= 0) & (at < inputs))
                read.append(at[inside])
                written.append(inside)
            yield (..., *tap), (..., *np.ix_(*read)), (..., *np.ix_(*written))

    def grouped(self, x):
        return x.reshape(len(x), self.groups, x.shape[1] // self.groups, *x.shape[2:])

    def filters(self, w):
        return w.reshape(self.groups, len(w) // self.groups, *w.shape[1:])

    def forward(self, x, w, size):
        y = np.zeros((len(x), len(w), *size), x.dtype)
        for tap, read, written in self.taps(x.shape[2:], size):
            part = np.einsum("ngc...,goc->ngo...", self.grouped(x)[read], self.filters(w)[tap])
            self.grouped(y)[written] += part
        return y

    def input_gradient(self, y, w, size):
        x = np.zeros((len(y), w.shape[1] * self.groups, *size), y.dtype)
        for tap, read, written in self.taps(size, y.shape[2:]):
            part = np.einsum("ngo...,goc->ngc...", self.grouped(y)[written], self.filters(w)[tap])
            self.grouped(x)[read] += part
        return x

    def weight_gradient(self, x, y):
        w = np.zeros((y.shape[1], x.shape[1] // self.groups, *self.kernel), x.dtype)
        axes = "dhw"[: len(self.kernel)]
        for tap, read, written in self.taps(x.shape[2:], y.shape[2:]):
            pair = self.grouped(x)[read], self.grouped(y)[written]
            self.filters(w)[tap] = np.einsum(f"ngc{axes},ngo{axes}->goc", *pair)
        return w


def add_bias(y, bias):
    return y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))


def conv(x, w, bias=None, stride=1, padding=0, dilation=1, groups=1):
    if x.ndim < w.ndim:
        return conv(x[None], w, bias, stride, padding, dilation, groups)[0]
    size, reach = np.array(x.shape[2:]), (np.array(w.shape[2:]) - 1) * dilation
    if padding == "same":
        padding = reach // 2
    else:
        padding = np.array(0 if padding == "valid" else padding)
        size = (size + 2 * padding - reach - 1) // stride + 1
    geometry = Geometry(w.shape[2:], stride, padding, dilation, groups)
    return add_bias(geometry.forward(x, w, size), bias)


def conv_transpose(x, w, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1):
    if x.ndim < w.ndim:
        return conv_transpose(x[None], w, bias, stride, padding, output_padding, groups, dilation)[
            0
        ]
    size = (np.array(x.shape[2:]) - 1) * stride + (np.array(w.shape[2:]) - 1) * dilation + 1
    size += output_padding - 2 * np.array(padding)
    geometry = Geometry(w.shape[2:], stride, padding, dilation, groups)
    return add_bias(geometry.input_gradient(x, w, size), bias)


def sliding_windows(size, kernel, stride=None, padding=0, dilation=1, ceil_mode=False):
    """For each axis, each window's positions inside the input and its length with padding."""
    arguments = (per_axis(a, len(size)) for a in (kernel, stride or kernel, padding, dilation))
    axes = []
    for n, k, s, p, d in zip(size, *arguments, strict=True):
        overhang = s - 1 if ceil_mode else 0
        starts = [i for i in range(-p, n + p - (k - 1) * d + overhang, s) if i < n or not ceil_mode]
        spans = [range(start, min(start + k * d, n + p), d) for start in starts]
        axes.append([([i for i in span if 0 <= i < n], len(span)) for span in spans])
    return axes


def adaptive_windows(size, output_size):
    def window(i, n, parts):
        inside = list(range(i * n // parts, -(-(i + 1) * n // parts)))
        return inside, len(inside)

    parts = per_axis(output_size, len(size))
    return [[window(i, n, m) for i in range(m)] for n, m in zip(size, parts, strict=True)]


def flat_windows(x, windows):
    """x with flat planes, the output's shape, and each window's indices and padded area."""
    lead, size = x.shape[: -len(windows)], x.shape[-len(windows) :]
    grid = np.arange(np.prod(size)).reshape(size)
    flat = [
        (grid[np.ix_(*(inside for inside, _ in axes))].ravel(), np.prod([n for _, n in axes]))
        for axes in itertools.product(*windows)
    ]
    return x.reshape(*lead, grid.size), (*lead, *map(len, windows)), flat


def maxima(x, windows):
    planes, shape, flat = flat_windows(x, windows)
    indices = np.stack([at[planes[..., at].argmax(-1)] for at, _ in flat], -1)
    return np.take_along_axis(planes, indices, -1).reshape(shape), indices.reshape(shape)


def means(x, windows, count_include_pad=True, divisor_override=None):
    planes, shape, flat = flat_windows(x, windows)
    values = [
        planes[..., at].sum(-1) / (divisor_override or (area if count_include_pad else len(at)))
        for at, area in flat
    ]
    return np.stack(values, -1).reshape(shape)
