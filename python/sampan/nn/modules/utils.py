"""What the layers share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import sampan
from sampan import Tensor
from sampan.nn import init
from sampan.nn.parameter import Parameter

__all__ = ["consume_prefix_in_state_dict_if_present"]

_Device: TypeAlias = sampan.device | str | None
_DType: TypeAlias = sampan.dtype | None
_Sizes: TypeAlias = int | Sequence[int]


def _expand(value: Any, count: int) -> tuple[int, ...]:
    return tuple(value) if isinstance(value, Iterable) else (value,) * count


def _pair(value: _Sizes) -> tuple[int, ...]:
    return _expand(value, 2)


def _new_parameter(shape: _Sizes, device: _Device, dtype: _DType) -> Parameter:
    return Parameter(sampan.empty(_expand(shape, 1), device=device, dtype=dtype))


def _reset_by_fan_in(weight: Tensor, bias: Tensor | None) -> None:
    """Draw weight and bias uniformly within 1 / sqrt(fan_in)."""
    fan_in = math.prod(weight.shape[1:])
    bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
    init.uniform_(weight, -bound, bound)
    if bias is not None:
        init.uniform_(bias, -bound, bound)


def _changed_settings(layer: object, **defaults: object) -> str:
    """`, name=value` for each attribute that differs from its default."""
    return "".join(
        f", {name}={getattr(layer, name)}"
        for name, default in defaults.items()
        if getattr(layer, name) != default
    )


def _single(value: _Sizes) -> tuple[int, ...]:
    return _expand(value, 1)


def _triple(value: _Sizes) -> tuple[int, ...]:
    return _expand(value, 3)


def _quadruple(value: _Sizes) -> tuple[int, ...]:
    return _expand(value, 4)


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Take `prefix`, such as "module.", off the keys that have it, in place."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    metadata = getattr(state_dict, "_metadata", {})
    for key in [key for key in metadata if f"{key}.".startswith(prefix)]:
        metadata[key[len(prefix) :]] = metadata.pop(key)
