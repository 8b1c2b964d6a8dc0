"""Folding a batch norm in evaluation into the layer before it."""

from __future__ import annotations

import copy
from typing import TypeVar

from sampan import Tensor
from sampan.nn.modules.module import Module
from sampan.nn.parameter import Parameter

__all__ = [
    "fuse_conv_bn_eval",
    "fuse_conv_bn_weights",
    "fuse_linear_bn_eval",
    "fuse_linear_bn_weights",
]

_M = TypeVar("_M", bound=Module)


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of the layer followed by the norm of this mean, variance and scale."""
    scale = (bn_rv + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
    weight = conv_w * scale.view(-1, *[1] * (conv_w.ndim - 1 - transpose))
    bias = ((0 if conv_b is None else conv_b) - bn_rm) * scale + (0 if bn_b is None else bn_b)
    trains = conv_w.requires_grad
    return Parameter(weight.type_as(conv_w), trains), Parameter(bias.type_as(conv_w), trains)


def fuse_conv_bn_eval(conv: _M, bn: Module, transpose: bool = False) -> _M:
    """A copy of the layer that also does what `bn` does after it."""
    if conv.training or bn.training or bn.running_mean is None:
        raise ValueError("fusing needs both layers in evaluation, and running statistics")
    fused = copy.deepcopy(conv)
    norm = bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias
    weight, bias = fuse_conv_bn_weights(conv.weight, conv.bias, *norm, transpose)
    fused.register_parameter("weight", weight)
    fused.register_parameter("bias", bias)
    return fused


fuse_linear_bn_weights = fuse_conv_bn_weights
fuse_linear_bn_eval = fuse_conv_bn_eval
