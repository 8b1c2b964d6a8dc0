"""The activations, pools and losses that most models use."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from sampan._C import _functional, _ops, _private
from sampan._C._functional import (
    adaptive_max_pool1d_with_indices,
    adaptive_max_pool2d_with_indices,
    adaptive_max_pool3d_with_indices,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    batch_norm,
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
    embedding,
    gelu,
    glu,
    group_norm,
    layer_norm,
    linear,
    logsigmoid,
    max_pool1d_with_indices,
    max_pool2d_with_indices,
    max_pool3d_with_indices,
    normalize,
    one_hot,
    pad,
    rms_norm,
    scaled_dot_product_attention,
    sigmoid,
    softplus,
    tanh,
)
from sampan._tensor import Tensor
from sampan._types import dtype as _dtype

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "glu",
    "group_norm",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
    "mish",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "relu",
    "relu6",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "tanh",
]

_Sizes = int | Sequence[int]
_OpenSizes = int | Sequence[int | None]


def _implicit_dim(name: str, input: Tensor, stacklevel: int) -> int:
    warnings.warn(f"{name}: leaving out dim is deprecated", stacklevel=stacklevel)
    return 0 if input.ndim in (0, 1, 3) else 1


def _fill_sizes(input: Tensor, sizes: Any) -> Any:
    if not isinstance(sizes, tuple | list):
        return sizes
    return [input.size(i - len(sizes)) if size is None else size for i, size in enumerate(sizes)]


def _reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(input, 0)."""
    return (Tensor.relu_ if inplace else _functional.relu)(input)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """input limited to the range from 0 to 6."""
    return (_private.relu6_ if inplace else _functional.relu6)(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """input, times `negative_slope` where it is negative."""
    return (_private.leaky_relu_ if inplace else _functional.leaky_relu)(input, negative_slope)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """input where it is positive, and alpha * (exp(input) - 1) elsewhere."""
    return (_private.elu_ if inplace else _functional.elu)(input, alpha)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """input * sigmoid(input)."""
    return (_private.silu_ if inplace else _functional.silu)(input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """input * tanh(softplus(input))."""
    return (_private.mish_ if inplace else _functional.mish)(input)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """input limited to the range from `min_val` to `max_val`."""
    return (_private.hardtanh_ if inplace else _functional.hardtanh)(input, min_val, max_val)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """relu6(input + 3) / 6."""
    return (_private.hardsigmoid_ if inplace else _functional.hardsigmoid)(input)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """input * hardsigmoid(input)."""
    return (_private.hardswish_ if inplace else _functional.hardswish)(input)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p`, and divide the rest by 1 - p."""
    return (_private.dropout_ if inplace else _functional.dropout)(input, p, training)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Dropout of whole channels."""
    return (_private.dropout2d_ if inplace else _functional.dropout2d)(input, p, training)


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _dtype | None = None
) -> Tensor:
    """exp(input), scaled to sum to 1 along `dim`."""
    return _ops.softmax(
        input, _implicit_dim("softmax", input, _stacklevel) if dim is None else dim, dtype
    )


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: _dtype | None = None
) -> Tensor:
    """The logarithm of softmax, computed stably."""
    return _ops.log_softmax(
        input, _implicit_dim("log_softmax", input, _stacklevel) if dim is None else dim, dtype
    )


def max_pool1d(
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    dilation: _Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each 1-D window; with `return_indices`, its position too."""
    run = _functional.max_pool1d_with_indices if return_indices else _functional.max_pool1d
    return run(input, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool2d(
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    dilation: _Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each 2-D window; with `return_indices`, its position too."""
    run = _functional.max_pool2d_with_indices if return_indices else _functional.max_pool2d
    return run(input, kernel_size, stride, padding, dilation, ceil_mode)


def max_pool3d(
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    dilation: _Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The largest element of each 3-D window; with `return_indices`, its position too."""
    run = _functional.max_pool3d_with_indices if return_indices else _functional.max_pool3d
    return run(input, kernel_size, stride, padding, dilation, ceil_mode)


def _adaptive_max_pool(axes: int, input: Tensor, sizes: _OpenSizes, return_indices: bool) -> Any:
    run = getattr(_functional, f"adaptive_max_pool{axes}d{'_with_indices' * bool(return_indices)}")
    return run(input, _fill_sizes(input, sizes))


def adaptive_max_pool1d(
    input: Tensor, output_size: _OpenSizes, return_indices: bool = False
) -> Any:
    """Max pooling to a given 1-D size, in which None keeps the input's."""
    return _adaptive_max_pool(1, input, output_size, return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: _OpenSizes) -> Tensor:
    """Average pooling to a given 1-D size, in which None keeps the input's."""
    return _functional.adaptive_avg_pool1d(input, _fill_sizes(input, output_size))


def adaptive_max_pool2d(
    input: Tensor, output_size: _OpenSizes, return_indices: bool = False
) -> Any:
    """Max pooling to a given 2-D size, in which None keeps the input's."""
    return _adaptive_max_pool(2, input, output_size, return_indices)


def adaptive_avg_pool2d(input: Tensor, output_size: _OpenSizes) -> Tensor:
    """Average pooling to a given 2-D size, in which None keeps the input's."""
    return _functional.adaptive_avg_pool2d(input, _fill_sizes(input, output_size))


def adaptive_max_pool3d(
    input: Tensor, output_size: _OpenSizes, return_indices: bool = False
) -> Any:
    """Max pooling to a given 3-D size, in which None keeps the input's."""
    return _adaptive_max_pool(3, input, output_size, return_indices)


def adaptive_avg_pool3d(input: Tensor, output_size: _OpenSizes) -> Tensor:
    """Average pooling to a given 3-D size, in which None keeps the input's."""
    return _functional.adaptive_avg_pool3d(input, _fill_sizes(input, output_size))


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The negative log-likelihood of class indices or probabilities under softmax(input, 1)."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.cross_entropy(
        input, target, weight, ignore_index, reduction, label_smoothing
    )


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability in `input` of each target class."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.nll_loss(input, target, weight, ignore_index, reduction)


def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared difference."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.mse_loss(input, target, reduction, weight)


def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute difference."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.l1_loss(input, target, reduction, weight)


def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute difference, made quadratic below `beta`."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.smooth_l1_loss(input, target, reduction, beta)


def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy of probabilities."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.binary_cross_entropy(input, target, weight, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The cross-entropy of sigmoid(input), computed stably."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.binary_cross_entropy_with_logits(
        input, target, weight, reduction, pos_weight
    )
