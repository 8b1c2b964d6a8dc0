"""The methods of Tensor that change its shape or its storage in place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import sampan
from sampan import _C, _types
from sampan._C import _ops

if TYPE_CHECKING:
    from sampan import Tensor


def in_place(name: str) -> Callable[..., Tensor]:
    """The method that turns a tensor into the view that the method `name` gives."""

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.requires_grad and self.is_leaf:
            if _C.is_grad_enabled():
                raise RuntimeError(f"{name}_: a leaf that requires grad cannot be changed in place")
            self.data = getattr(self, name)(*args, **kwargs)
        else:
            with sampan.enable_grad():  # it keeps its history even under no_grad
                self._become(getattr(self, name)(*args, **kwargs))
        return self

    method.__name__, method.__doc__ = f"{name}_", f"`{name}`, in place."
    return method


def _refuse_history(name: str, tensor: Tensor) -> None:
    if tensor.requires_grad and (_C.is_grad_enabled() or not tensor.is_leaf):
        raise RuntimeError(f"{name}: the tensor requires grad")


def _point_at(tensor: Tensor, data: Tensor) -> Tensor:
    if tensor.requires_grad:
        tensor.data = data
    else:
        tensor._become(data.detach())
    return tensor


def resize_(
    self: Tensor, *size: Any, memory_format: _types.memory_format = _types.contiguous_format
) -> Tensor:
    """Give the storage's elements a new shape. Growing moves them, so views no longer follow."""
    _refuse_history("resize_", self)
    wanted = _ops.empty(*size, dtype=self.dtype, device="meta", memory_format=memory_format)
    if wanted.shape == self.shape and memory_format is _types.contiguous_format:
        return self
    held = max(len(self._storage_bytes()) // self.itemsize - self.storage_offset(), 0)
    flat = self.detach().as_strided([held], [1])
    if held < wanted.numel():
        flat = _ops.cat([flat, flat.new_empty(wanted.numel() - held)])
    return _point_at(self, flat.as_strided(wanted.shape, wanted.stride()))


def resize_as_(
    self: Tensor, tensor: Tensor, *, memory_format: _types.memory_format = _types.contiguous_format
) -> Tensor:
    """`resize_` to the shape of another tensor."""
    return resize_(self, tensor.shape, memory_format=memory_format)


def set_(
    self: Tensor,
    source: Tensor | sampan.UntypedStorage | sampan.TypedStorage | None = None,
    storage_offset: int = 0,
    size: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
) -> Tensor:
    """Share the memory of `source`, as it lies or as described; with none, become empty."""
    _refuse_history("set_", self)
    source = self.new_empty(0) if source is None else source
    if sampan.is_storage(source):
        dtype = getattr(source, "dtype", self.dtype)
        source = sampan.TypedStorage._over(source._elements, dtype)._elements
    if not sampan.is_tensor(source) or (source.dtype, source.device) != (self.dtype, self.device):
        raise RuntimeError(f"set_: source must be a {self.dtype} tensor on {self.device}")
    if size is None and (storage_offset or stride is not None):
        raise TypeError("set_: storage_offset and stride need a size")
    if size is not None:
        steps = _ops.empty(size, device="meta").stride() if stride is None else stride
        source = source.as_strided(size, steps, source.storage_offset() + storage_offset)
    return _point_at(self, source)


def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    """Whether the two are the same view of the same storage."""
    first, second = (
        (x._storage_id(), x.storage_offset(), x.shape, x.stride()) for x in (self, tensor)
    )
    return first == second
