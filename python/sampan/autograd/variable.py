"""The wrapper that older programs put around tensors."""

from __future__ import annotations

from sampan._tensor import Tensor

__all__ = ["Variable"]


class _AnyTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)

    def __call__(cls, data: Tensor, requires_grad: bool = False) -> Tensor:
        return data.detach().requires_grad_(requires_grad)


class Variable(metaclass=_AnyTensor):
    """`Variable(data, requires_grad)` gives a leaf tensor that shares the memory of `data`."""
