"""The top-level names of PyTorch's kernels, for the programs that call them directly."""

from __future__ import annotations

from collections.abc import Sequence

import sampan
from sampan import Tensor
from sampan.nn import functional as F

__all__ = [
    "grid_sampler",
    "grid_sampler_2d",
    "grid_sampler_3d",
    "native_batch_norm",
    "native_group_norm",
    "native_layer_norm",
]

_MODES = ("bilinear", "nearest", "bicubic")
_PADDINGS = ("zeros", "border", "reflection")


def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`nn.functional.grid_sample`, with its modes numbered from 0."""
    if interpolation_mode not in range(3) or padding_mode not in range(3):
        raise ValueError(
            f"grid_sampler: {interpolation_mode=} and {padding_mode=} must be positions in "
            f"{_MODES} and {_PADDINGS}"
        )
    mode, padding = _MODES[interpolation_mode], _PADDINGS[padding_mode]
    return F.grid_sample(input, grid, mode, padding, align_corners)


grid_sampler_2d = grid_sampler_3d = grid_sampler


def _statistics(rows: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """The mean and the reciprocal standard deviation along the last dimension."""
    wide = rows.to(sampan.promote_types(rows.dtype, sampan.float32))
    variance, mean = sampan.var_mean(wide, -1, correction=0)
    return mean.to(rows.dtype), (variance + eps).rsqrt().to(rows.dtype)


def native_layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """`layer_norm`, with the mean and the reciprocal standard deviation that it used."""
    output, count = F.layer_norm(input, normalized_shape, weight, bias, eps), len(normalized_shape)
    mean, scale = _statistics(input.detach().flatten(-count), eps)
    shape = (*mean.shape, *[1] * count)
    return output, mean.reshape(shape), scale.reshape(shape)


def native_group_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """`group_norm` of (N, C, HxW), with each group's mean and reciprocal standard deviation."""
    output = F.group_norm(input.reshape(N, C, HxW), group, weight, bias, eps).reshape(input.shape)
    return output, *_statistics(input.reshape(N, group, C // group * HxW), eps)


def native_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """`batch_norm`, with the batch's mean and reciprocal standard deviation if it is training."""
    output = F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
    if not training:
        return output, input.new_empty(0), input.new_empty(0)
    return output, *_statistics(input.detach().transpose(0, 1).flatten(1), eps)
