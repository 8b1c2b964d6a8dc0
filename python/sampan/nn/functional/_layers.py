"""Resizing, and the less common activations, dropouts and pools."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from sampan._C import _functional, _ops, _private
from sampan._C._functional import (
    affine_grid,
    bilinear,
    channel_shuffle,
    embedding_bag,
    grid_sample,
    hardshrink,
    instance_norm,
    local_response_norm,
    pixel_shuffle,
    pixel_unshuffle,
    prelu,
    softshrink,
    softsign,
    tanhshrink,
)
from sampan._C._private import col2im as fold
from sampan._C._private import elu_, hardtanh_, leaky_relu_
from sampan._C._private import im2col as unfold
from sampan._older import conv_tbc
from sampan._tensor import Tensor
from sampan._types import dtype as _dtype
from sampan._types import finfo
from sampan.nn.functional._common import (
    _Sizes,
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    dropout,
    dropout2d,
    leaky_relu,
    softmax,
)

__all__ = [
    "affine_grid",
    "alpha_dropout",
    "bilinear",
    "celu",
    "celu_",
    "channel_shuffle",
    "conv_tbc",
    "dropout1d",
    "dropout3d",
    "elu_",
    "embedding_bag",
    "feature_alpha_dropout",
    "fold",
    "fractional_max_pool2d",
    "fractional_max_pool2d_with_indices",
    "fractional_max_pool3d",
    "fractional_max_pool3d_with_indices",
    "grid_sample",
    "gumbel_softmax",
    "hardshrink",
    "hardtanh_",
    "instance_norm",
    "interpolate",
    "leaky_relu_",
    "local_response_norm",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
    "pixel_shuffle",
    "pixel_unshuffle",
    "prelu",
    "relu_",
    "rrelu",
    "rrelu_",
    "selu",
    "selu_",
    "softmin",
    "softshrink",
    "softsign",
    "tanhshrink",
    "threshold",
    "threshold_",
    "unfold",
    "upsample",
    "upsample_bilinear",
    "upsample_nearest",
]

_Factors: TypeAlias = float | Sequence[float] | None

# For each mode of `interpolate`, the filter and the number of axes that the name implies.
_FILTERS = {
    "linear": ("linear", 1),
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
}
# The value that SELU tends to far below zero.
_SELU_FLOOR = -1.7580993408473766


def _each(value: Any, axes: int) -> list[Any]:
    return list(value) if isinstance(value, Sequence) else [value] * axes


def _result(input: Tensor, result: Tensor, inplace: bool) -> Tensor:
    return input.copy_(result) if inplace else result


def _source(input: Tensor, inplace: bool) -> Tensor:
    """`input`, or a copy for the gradient to read once it has been overwritten."""
    return input.clone() if inplace and input.requires_grad else input


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """elu, with the constants that keep a mean of 0 and a variance of 1."""
    return _result(input, _functional.selu(_source(input, inplace)), inplace)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """input where it is positive, and alpha * (exp(input / alpha) - 1) elsewhere."""
    return _result(input, _functional.celu(input, alpha), inplace)


def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """input where it exceeds `threshold`, and `value` elsewhere."""
    return _result(input, _functional.threshold(input, threshold, value), inplace)


relu_ = Tensor.relu_
selu_ = partial(selu, inplace=True)
celu_ = partial(celu, inplace=True)
threshold_ = partial(threshold, inplace=True)


def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """leaky_relu with slopes drawn from `lower` to `upper` in training, else with their mean."""
    if lower > upper:
        raise RuntimeError(f"rrelu: lower is {lower}, which is above upper, {upper}")
    if not training:
        return leaky_relu(input, (lower + upper) / 2, inplace)
    slopes = _ops.empty_like(input).uniform_(lower, upper).masked_fill(input > 0, 1)
    return _result(input, input * slopes, inplace)


rrelu_ = partial(rrelu, inplace=True)


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _dtype | None = None
) -> Tensor:
    """The softmax of -input."""
    return softmax(-input, dim, _stacklevel + 1, dtype)


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A relaxed one-hot draw. `hard` rounds it, but keeps the gradient. `eps` is deprecated."""
    if eps != 1e-10:
        raise ValueError("gumbel_softmax: eps has no effect, so it cannot be set")
    noise = _ops.empty_like(logits).exponential_().clamp(min=finfo(logits.dtype).tiny).log()
    soft = ((logits - noise) / tau).softmax(dim)
    if not hard:
        return soft
    return _ops.zeros_like(soft).scatter(dim, soft.argmax(dim, True), 1) + (soft - soft.detach())


def _channel_dropout(input: Tensor, axes: int, p: float, training: bool, inplace: bool) -> Tensor:
    if input.ndim == axes + 2:
        return dropout2d(input, p, training, inplace)
    if input.ndim != axes + 1:
        raise RuntimeError(
            f"dropout{axes}d: needs {axes + 1}D or {axes + 2}D input, got {list(input.shape)}"
        )
    result = dropout2d(input.unsqueeze(0), p, training, inplace)
    return input if inplace else result.squeeze(0)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of ([batch,] channels, length)."""
    return _channel_dropout(input, 1, p, training, inplace)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels of ([batch,] channels, depth, height, width)."""
    return _channel_dropout(input, 3, p, training, inplace)


def _alpha_dropout(
    drop: Callable[..., Tensor], input: Tensor, p: float, training: bool, inplace: bool
) -> Tensor:
    if not training or not 0 < p < 1:
        return drop(input, p, training, inplace)
    gain = math.sqrt((1 - p) / (1 + p * _SELU_FLOOR**2))
    return _result(input, (drop(input - _SELU_FLOOR, p) + _SELU_FLOOR) * gain, inplace)


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Dropout to SELU's lowest value, rescaled to keep a mean of 0 and a variance of 1."""
    return _alpha_dropout(dropout, input, p, training, inplace)


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """alpha_dropout of whole channels."""
    return _alpha_dropout(dropout2d, input, p, training, inplace)


def interpolate(
    input: Tensor,
    size: _Sizes | None = None,
    scale_factor: _Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """(batch, channels, axes...) resized to `size`, or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear" or "bicubic".
    """
    axes = input.ndim - 2
    kernel, expected = _FILTERS.get(mode, (mode, axes))
    if axes != expected or not 1 <= axes <= 3 or mode == "cubic":
        raise NotImplementedError(f"interpolate: no mode {mode!r} for shape {list(input.shape)}")
    if mode not in _FILTERS and (align_corners is not None or antialias):
        raise ValueError(f"interpolate: mode {mode!r} takes neither align_corners nor antialias")
    if (size is None) == (scale_factor is None) or (size is not None and recompute_scale_factor):
        raise ValueError("interpolate: give either size, or scale_factor and its options")
    given = _each(scale_factor if size is None else size, axes)
    if len(given) != axes:
        raise ValueError(
            f"interpolate: {given} does not fit the {axes} axes of {list(input.shape)}"
        )
    sizes, scales = given, []
    if size is None:
        sizes = [
            n * int(f) if f == int(f) else math.floor(int(n) * f)
            for n, f in zip(input.shape[2:], given, strict=True)
        ]
        scales = [] if recompute_scale_factor else given
    if mode == "area":
        pools = adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d
        return pools[axes - 1](input, sizes)
    return _private.resize_spatial(input, sizes, kernel, bool(align_corners), antialias, *scales)


def upsample(
    input: Tensor,
    size: _Sizes | None = None,
    scale_factor: _Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


upsample_nearest = partial(interpolate, mode="nearest")
upsample_bilinear = partial(interpolate, mode="bilinear", align_corners=True)


def _max_unpool(
    input: Tensor, indices: Tensor, axes: int, window: Sequence[Any], size: Sequence[int] | None
) -> Tensor:
    kernel, stride, padding = window
    steps = _each(kernel if stride is None else stride, axes)
    parts = input.shape[-axes:], steps, _each(kernel, axes), _each(padding, axes)
    natural = [(n - 1) * s + k - 2 * p for n, s, k, p in zip(*parts, strict=True)]
    wanted = natural if size is None else list(size)[-axes:]
    if any(abs(a - b) >= s for a, b, s in zip(wanted, natural, steps, strict=True)):
        raise ValueError(f"max_unpool{axes}d: output_size {size} is too far from {natural}")
    return _private.max_unpool(input, indices, wanted)


def _lp_pool(
    pool: Callable[..., Tensor],
    input: Tensor,
    p: float,
    kernel: Sequence[int],
    stride: _Sizes | None,
    ceil_mode: bool,
) -> Tensor:
    if not 0 < p < math.inf:
        raise ValueError(f"lp_pool: norm_type must be positive and finite, got {p}")
    total = pool(input**p, kernel, stride, 0, ceil_mode) * math.prod(kernel)
    # Through relu, the infinite slope of the root at zero gives no gradient.
    return (total.sign() * total.abs().relu()) ** (1 / p)


def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts the results of max_pool1d back where they were, among zeros."""
    return _max_unpool(input, indices, 1, (kernel_size, stride, padding), output_size)


def lp_pool1d(
    input: Tensor,
    norm_type: float,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The p-th root of the sum of the p-th powers in each 1-D window."""
    return _lp_pool(
        _functional.avg_pool1d, input, norm_type, _each(kernel_size, 1), stride, ceil_mode
    )


def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts the results of max_pool2d back where they were, among zeros."""
    return _max_unpool(input, indices, 2, (kernel_size, stride, padding), output_size)


def lp_pool2d(
    input: Tensor,
    norm_type: float,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The p-th root of the sum of the p-th powers in each 2-D window."""
    return _lp_pool(
        _functional.avg_pool2d, input, norm_type, _each(kernel_size, 2), stride, ceil_mode
    )


def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Puts the results of max_pool3d back where they were, among zeros."""
    return _max_unpool(input, indices, 3, (kernel_size, stride, padding), output_size)


def lp_pool3d(
    input: Tensor,
    norm_type: float,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """The p-th root of the sum of the p-th powers in each 3-D window."""
    return _lp_pool(
        _functional.avg_pool3d, input, norm_type, _each(kernel_size, 3), stride, ceil_mode
    )


def _fractional_max_pool(
    axes: int, input: Tensor, kernel: _Sizes, size: Any, ratio: _Factors, samples: Tensor | None
) -> tuple[Tensor, Tensor]:
    if size is None and ratio is None:
        raise ValueError(f"fractional_max_pool{axes}d: give output_size or output_ratio")
    if size is None:
        size = [int(n * f) for n, f in zip(input.shape[-axes:], _each(ratio, axes), strict=True)]
    if samples is None:
        batch = len(input) if input.ndim > axes + 1 else 1
        samples = _ops.rand(batch, input.size(-axes - 1), axes, device=input.device)
    elif axes == 2:
        samples = samples.flip(-1)  # PyTorch has the width's first, but only here
    values, indices = _private.fractional_max_pool(input, kernel, _each(size, axes), samples)
    return values, indices


def fractional_max_pool2d(
    input: Tensor,
    kernel_size: _Sizes,
    output_size: _Sizes | None = None,
    output_ratio: _Factors = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Max pooling of 2-D windows at uneven random steps, to a size or a ratio of the input's."""
    results = _fractional_max_pool(
        2, input, kernel_size, output_size, output_ratio, _random_samples
    )
    return results if return_indices else results[0]


def fractional_max_pool3d(
    input: Tensor,
    kernel_size: _Sizes,
    output_size: _Sizes | None = None,
    output_ratio: _Factors = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Max pooling of 3-D windows at uneven random steps, to a size or a ratio of the input's."""
    results = _fractional_max_pool(
        3, input, kernel_size, output_size, output_ratio, _random_samples
    )
    return results if return_indices else results[0]


fractional_max_pool2d_with_indices = partial(fractional_max_pool2d, return_indices=True)
fractional_max_pool3d_with_indices = partial(fractional_max_pool3d, return_indices=True)
