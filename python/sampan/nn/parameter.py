"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn, Self, SupportsIndex

import sampan
from sampan import Tensor

__all__ = ["Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "is_lazy"]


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


class _Uninitialized(Tensor):
    """Has a dtype and a device, and no elements until it is materialized."""

    cls_to_become: ClassVar[type[Tensor]]

    def __new__(
        cls,
        requires_grad: bool | None = None,
        device: sampan.device | str | None = None,
        dtype: sampan.dtype | None = None,
    ) -> Self:
        wanted = issubclass(cls, Parameter) if requires_grad is None else requires_grad
        return Tensor._make_subclass(cls, sampan.empty(0, device=device, dtype=dtype), wanted)

    def __init__(self, *args: object, **kwargs: object) -> None:
        """The tensor is complete after `__new__`."""

    def materialize(
        self,
        shape: Sequence[int],
        device: sampan.device | str | None = None,
        dtype: sampan.dtype | None = None,
    ) -> None:
        """Become an ordinary tensor of `shape`, whose elements are not initialised."""
        self.data = sampan.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]

    def _refuse(self, *args: object) -> NoReturn:
        raise ValueError(
            f"an {type(self).__name__} has no shape or values; call its module once first"
        )

    numel = nelement = size = _refuse  # type: ignore[assignment]
    shape = property(_refuse)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return type(self), (self.requires_grad, self.device, self.dtype)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return type(self)(self.requires_grad, self.device, self.dtype)


class UninitializedParameter(_Uninitialized, Parameter):
    """A parameter whose shape is not known yet."""

    cls_to_become = Parameter


class UninitializedBuffer(_Uninitialized):
    """A buffer whose shape is not known yet."""

    cls_to_become = Tensor


def is_lazy(param: object) -> bool:
    """Whether this is a parameter or a buffer that is yet to be materialized."""
    return isinstance(param, _Uninitialized)
