"""Tensors over the memory of other libraries' arrays, and the reverse."""

from __future__ import annotations

from typing import Any

from sampan import _C, _types
from sampan._functions import _is_array, tensor
from sampan._tensor import Tensor

__all__ = ["asarray", "from_dlpack", "frombuffer", "to_dlpack"]


def to_dlpack(tensor: Tensor) -> Any:
    """An unversioned DLPack capsule that shares the tensor's memory. It can be used once."""
    return _C._to_dlpack(tensor, False, False)


def _converted(
    name: str, source: Tensor, copied: bool, copy: bool | None, device: Any, dtype: Any = None
) -> Tensor:
    result = source.to(device, dtype, copy=bool(copy) and not copied)
    if copy is False and (copied or result is not source):
        raise ValueError(f"{name}: copy is False, but the memory cannot be shared")
    return result


def _import(source: Any) -> tuple[Tensor, bool]:
    if hasattr(source, "__dlpack__"):
        try:
            source = source.__dlpack__(max_version=(1, 0))
        except TypeError:  # the producer is older than versions are
            source = source.__dlpack__()
    return _C._from_dlpack(source)


def from_dlpack(
    ext_tensor: Any, *, device: _C.device | str | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor that shares an array's or a capsule's memory, unless read-only or reversed."""
    return _converted("from_dlpack", *_import(ext_tensor), copy, device)


def frombuffer(
    buffer: Any,
    *,
    dtype: _types.dtype,
    count: int = -1,
    offset: int = 0,
    requires_grad: bool = False,
) -> Tensor:
    """A vector that shares a buffer's bytes from `offset` on, unless read-only or misaligned."""
    view = memoryview(buffer).cast("B")
    size = len(view) - offset if count < 0 else count * dtype.itemsize
    if not 0 <= offset <= offset + size <= len(view) or size % dtype.itemsize:
        raise ValueError(
            f"frombuffer: {len(view)} bytes do not hold {'whole' if count < 0 else count} "
            f"{dtype} elements from offset {offset}"
        )
    raw = _C._from_buffer(view[offset : offset + size], False)
    if not view.readonly and raw.data_ptr() % dtype.itemsize:
        raw = raw.clone()
    return raw.view(dtype).detach().requires_grad_(requires_grad)


def _source(obj: Any, dtype: _types.dtype | None) -> tuple[Tensor, bool]:
    """`obj` as a tensor, and whether that is a copy."""
    if isinstance(obj, Tensor):
        return obj, False
    if _is_array(obj):
        result = _C._from_buffer(obj, True)
        return result, result.numel() > 0 and result.data_ptr() != obj.ctypes.data
    if hasattr(obj, "__dlpack__") or type(obj).__name__ == "PyCapsule":
        return _import(obj)
    if isinstance(obj, bytes | bytearray | memoryview):
        return frombuffer(obj, dtype=dtype or _C.get_default_dtype()), memoryview(obj).readonly
    return tensor(obj, dtype=dtype, device="cpu"), True


def asarray(
    obj: Any,
    *,
    dtype: _types.dtype | None = None,
    device: _C.device | str | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """A tensor, array, capsule, buffer or sequence as a tensor, sharing memory where it can."""
    device = _C._default_device() if device is None else device
    result = _converted("asarray", *_source(obj, dtype), copy, device, dtype)
    if requires_grad in (None, result.requires_grad):
        return result
    return result.detach().requires_grad_(bool(requires_grad))
