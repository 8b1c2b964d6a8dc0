"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

from typing import Self

import sampan
from sampan import Tensor

__all__ = ["Buffer", "Parameter"]


def _tensor_or_empty(owner: type, data: object) -> Tensor:
    if data is None:
        return sampan.empty(0)
    if not isinstance(data, Tensor):
        raise TypeError(f"{owner.__name__}: data must be a Tensor, not {type(data).__name__}")
    return data


class Parameter(Tensor):
    """A trainable tensor. It shares the memory of `data`."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return Tensor._make_subclass(cls, _tensor_or_empty(cls, data), requires_grad)

    def __init__(self, *args: object, **kwargs: object) -> None:
        """The tensor is complete after `__new__`."""

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()


class Buffer(Tensor):
    """Module state that is not trained; it is in `state_dict()` if `persistent`."""

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        data = _tensor_or_empty(cls, data)
        buffer = Tensor._make_subclass(cls, data, data.requires_grad)
        buffer.persistent = persistent
        return buffer

    def __init__(self, *args: object, **kwargs: object) -> None:
        """The tensor is complete after `__new__`."""
