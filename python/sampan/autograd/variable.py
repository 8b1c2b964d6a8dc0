"""The wrapper that older programs put around tensors."""

from __future__ import annotations

import warnings

from sampan._tensor import Tensor

__all__ = ["Variable"]


class _AnyTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)

    def __call__(cls, data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Tensor:
        if volatile:
            warnings.warn("Variable: volatile has no effect; use no_grad()", stacklevel=2)
        return data.detach().requires_grad_(requires_grad)


class Variable(metaclass=_AnyTensor):
    """`Variable(data, requires_grad)` gives a leaf tensor that shares the memory of `data`."""
