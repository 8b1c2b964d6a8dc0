"""Multi-head attention, with its projections and masks."""

from __future__ import annotations

import math

from sampan._C import _ops
from sampan._C._functional import linear, pad, scaled_dot_product_attention
from sampan._tensor import Tensor
from sampan._types import bool as _bool
from sampan.nn.functional._common import dropout

__all__ = ["multi_head_attention_forward"]


def _additive(mask: Tensor, like: Tensor, name: str, *shapes: tuple[int, ...]) -> Tensor:
    """A mask as numbers to add to the scores. In a bool one, True hides a key."""
    if mask.shape not in shapes:
        expected = " or ".join(str(list(shape)) for shape in shapes)
        raise RuntimeError(f"attention: {name} has shape {list(mask.shape)}, not {expected}")
    if mask.dtype == _bool:
        return like.new_zeros(mask.shape).masked_fill(mask, -math.inf)
    if not mask.is_floating_point():
        raise AssertionError(f"attention: {name} must be bool or floating, not {mask.dtype}")
    return mask.to(like.dtype)


def _joined_mask(
    q: Tensor, keys: int, attn_mask: Tensor | None, key_padding_mask: Tensor | None
) -> Tensor | None:
    batch, heads, length, _ = q.shape
    mask = None
    if attn_mask is not None:
        mask = _additive(attn_mask, q, "attn_mask", (length, keys), (batch * heads, length, keys))
        mask = mask if mask.ndim == 2 else mask.unflatten(0, (batch, heads))
    if key_padding_mask is not None:
        padding = _additive(key_padding_mask, q, "key_padding_mask", (batch, keys))[:, None, None]
        mask = padding if mask is None else mask + padding
    return mask


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, on (length, [batch,] features).

    `is_causal` promises that `attn_mask` is the causal mask.
    """
    inputs = query, key, value
    if (
        not query.ndim == key.ndim == value.ndim in (2, 3)
        or query.shape[-1] != embed_dim_to_check
        or key.shape[:-1] != value.shape[:-1]
        or key.shape[1:-1] != query.shape[1:-1]
    ):
        raise AssertionError(
            f"attention: shapes {[list(x.shape) for x in inputs]} are not a query, key and value "
            f"of (length, [batch,] features) with {embed_dim_to_check} features in the query"
        )
    if is_causal and attn_mask is None:
        raise RuntimeError("attention: is_causal describes attn_mask, which is missing")
    if (bias_k is None) != (bias_v is None):
        raise AssertionError("attention: bias_k and bias_v go together")
    batched = query.ndim == 3
    if not batched and key_padding_mask is not None:
        key_padding_mask = key_padding_mask.unsqueeze(0)

    packed = None if use_separate_proj_weight else in_proj_weight
    if packed is not None and query is key is value:
        projected = list(_project(query, packed, in_proj_bias).chunk(3, -1))
    else:
        weights = (
            (q_proj_weight, k_proj_weight, v_proj_weight) if packed is None else packed.chunk(3)
        )
        biases = [None] * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
        projected = [_project(*each) for each in zip(inputs, weights, biases, strict=True)]
    q, k, v = (_heads(x if batched else x.unsqueeze(1), num_heads) for x in projected)
    k, v = (
        own if static is None else static.unflatten(0, q.shape[:2])
        for own, static in ((k, static_k), (v, static_v))
    )

    keys = k.shape[2]
    if bias_k is not None and bias_v is not None:
        k, v = (
            _ops.cat(
                [x, _heads(bias.reshape(1, 1, -1), num_heads).expand(x.shape[0], -1, -1, -1)], 2
            )
            for x, bias in ((k, bias_k), (v, bias_v))
        )
    if add_zero_attn:
        k, v = pad(k, (0, 0, 0, 1)), pad(v, (0, 0, 0, 1))
    added = k.shape[2] - keys
    causal = is_causal and key_padding_mask is None and not need_weights and added == 0
    mask = None if causal else _joined_mask(q, keys, attn_mask, key_padding_mask)
    if mask is not None and added != 0:
        mask = pad(mask, (0, added))

    chances = None
    if need_weights:
        scores = (q / math.sqrt(embed_dim_to_check // num_heads)) @ k.transpose(2, 3)
        chances = dropout(
            (scores if mask is None else scores + mask).softmax(-1), dropout_p, training
        )
        mixed = chances @ v
        chances = chances.mean(1) if average_attn_weights else chances
    else:
        mixed = scaled_dot_product_attention(q, k, v, mask, dropout_p if training else 0.0, causal)
    output = linear(mixed.permute(2, 0, 1, 3).flatten(2), out_proj_weight, out_proj_bias)
    if batched:
        return output, chances
    return output.squeeze(1), None if chances is None else chances.squeeze(0)


def _project(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is None:
        raise AssertionError("attention: a projection has no weight")
    if x.ndim == 3 and not x.is_contiguous():
        # The input was batch first, and its rows are in order that way round.
        return linear(x.transpose(0, 1), weight, bias).transpose(0, 1)
    return linear(x, weight, bias)


def _heads(x: Tensor, count: int) -> Tensor:
    """(length, batch, features) as (batch, heads, length, features of a head)."""
    return x.unflatten(2, (count, x.shape[2] // count)).permute(1, 2, 0, 3)
