"""Helpers for writing distributions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import sampan
from sampan import Tensor

__all__ = ["broadcast_all", "clamp_probs", "lazy_property", "logits_to_probs", "probs_to_logits"]

_T = TypeVar("_T")


class lazy_property(Generic[_T]):
    """A property that is computed once, with gradients enabled since later uses may need them."""

    def __init__(self, wrapped: Callable[[Any], _T]) -> None:
        self.wrapped = wrapped
        self.__doc__ = wrapped.__doc__

    def __get__(self, instance: object, owner: object = None) -> _T:
        if instance is None:
            return self  # type: ignore[return-value]
        with sampan.enable_grad():
            value = vars(instance)[self.wrapped.__name__] = self.wrapped(instance)
        return value


def broadcast_all(*values: Tensor | float) -> list[Tensor]:
    """Tensors of one shape. Numbers take the dtype and the device of the first tensor."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    device = tensors[0].device if tensors else None
    dtype = next((t.dtype for t in tensors if t.is_floating_point()), sampan.get_default_dtype())
    every = [
        v if isinstance(v, Tensor) else sampan.tensor(v, dtype=dtype, device=device) for v in values
    ]
    shape = sampan.broadcast_shapes(*(each.shape for each in every))
    return [each if each.shape == shape else each.expand(shape) for each in every]


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities kept an epsilon away from 0 and 1."""
    eps = sampan.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Finite log-probabilities, or log-odds if `is_binary`."""
    inside = clamp_probs(probs)
    return inside.log() - (-inside).log1p() if is_binary else inside.log()


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """The softmax over the last dimension, or the sigmoid if `is_binary`."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(list(range(-dim, 0))) if dim else value
