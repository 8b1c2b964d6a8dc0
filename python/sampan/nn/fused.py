"""The steps between a transformer's matrix products, each in one pass over memory.

Half types compute in float32, and the vectors beside a half tensor may be float32. An absent weight
is 1 and an absent bias 0. A positive `quant_scale` makes the output
`int8(clip(round(quant_max_bound * quant_scale * y), quant_min_bound, quant_max_bound))`, where
`quant_round_type` 0 rounds ties to even and 1 away from zero.
"""

from __future__ import annotations

from sampan._C import _private
from sampan._tensor import Tensor

__all__ = [
    "fused_bias_act",
    "fused_bias_dropout_residual_layer_norm",
    "fused_layer_norm",
    "fused_rms_norm",
]


def fused_layer_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    residual_alpha: float = 1.0,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor | None, Tensor | None, Tensor | None]:
    """Layer norm of `h = x + bias + residual_alpha * residual`, from `begin_norm_axis` on.

    Returns `(out, residual_out, mean, variance)`. `residual_out` is `h`, or None with no residual.
    With neither `norm_weight` nor `norm_bias`, `out` is `h` too and the statistics are None.
    """
    quantizer = quant_scale, quant_round_type, quant_max_bound, quant_min_bound
    return _private.fused_layer_norm(
        x,
        norm_weight,
        norm_bias,
        epsilon,
        residual_alpha,
        begin_norm_axis,
        bias,
        residual,
        *quantizer,
    )[:]


def fused_rms_norm(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor | None,
    epsilon: float,
    begin_norm_axis: int,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor | None, Tensor]:
    """RMS norm of `h = x + bias + residual`, from `begin_norm_axis` on.

    Returns `(out, residual_out, inv_var)`. `residual_out` is `h`, or None with no residual.
    """
    quantizer = quant_scale, quant_round_type, quant_max_bound, quant_min_bound
    return _private.fused_rms_norm(
        x, norm_weight, norm_bias, epsilon, begin_norm_axis, bias, residual, *quantizer
    )[:]


def fused_bias_dropout_residual_layer_norm(
    x: Tensor,
    residual: Tensor,
    bias: Tensor | None = None,
    ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None,
    dropout_rate: float = 0.5,
    ln_epsilon: float = 1e-5,
    training: bool = True,
    mode: str = "upscale_in_train",
    name: str | None = None,
) -> Tensor:
    """Layer norm of `residual + dropout(x + bias)` over the last dimension.

    The mask is the one that `F.dropout` would draw. With `mode="downscale_in_infer"`, training does
    not rescale, and evaluation multiplies by `1 - dropout_rate`. `name` has no effect.
    """
    return _private.fused_bias_dropout_residual_layer_norm(
        x, residual, bias, ln_scale, ln_bias, dropout_rate, ln_epsilon, training, mode
    )


def fused_bias_act(
    x: Tensor,
    bias: Tensor | None = None,
    dequant_scales: Tensor | None = None,
    shift: Tensor | None = None,
    smooth: Tensor | None = None,
    act_method: str = "gelu",
    compute_dtype: str = "default",
    quant_scale: float = -1,
    quant_round_type: int = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> Tensor:
    """`(act(x * dequant_scales + bias) + shift) * smooth`, along the last dimension.

    `act_method` is "relu", "gelu", "fast_gelu", "swiglu" or "geglu". The last two multiply the
    activated first half of a row by its second half. An int32 `x`, and no other, takes float32
    `dequant_scales`, and needs a `compute_dtype` of "fp16", "bf16" or "fp32" for the output.
    """
    quantizer = quant_scale, quant_round_type, quant_max_bound, quant_min_bound
    return _private.fused_bias_act(
        x, bias, dequant_scales, shift, smooth, act_method, compute_dtype, *quantizer
    )
