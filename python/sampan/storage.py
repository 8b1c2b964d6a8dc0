"""The memory behind a tensor and its views, as an object of its own."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeGuard

from sampan import _C, _types
from sampan._C import _ops
from sampan._functions import tensor
from sampan._tensor import Tensor

__all__ = ["TypedStorage", "UntypedStorage", "from_file", "is_storage"]


class _Storage:
    """A vector over all of the memory."""

    _elements: Tensor

    @classmethod
    def _over(cls, source: Tensor, dtype: _types.dtype) -> Self:
        storage, data = object.__new__(cls), source._storage_bytes()
        storage._elements = data[: len(data) - len(data) % dtype.itemsize].view(dtype)
        return storage

    @property
    def device(self) -> _C.device:
        """Where the memory is."""
        return self._elements.device

    @property
    def is_cuda(self) -> bool:
        """Whether the memory is a CUDA or HIP device's."""
        return self._elements.is_cuda

    def data_ptr(self) -> int:
        """The address of the first byte."""
        return self._elements.data_ptr()

    def nbytes(self) -> int:
        """The number of bytes."""
        return self._elements.nbytes

    def size(self) -> int:
        """The number of elements."""
        return len(self._elements)

    __len__ = size

    def element_size(self) -> int:
        """The bytes in one element."""
        return self._elements.itemsize

    def tolist(self) -> Any:
        """The elements as Python numbers."""
        return self._elements.tolist()

    def clone(self) -> Self:
        """A copy."""
        return self._over(self._elements.clone(), self._elements.dtype)

    def copy_(self, src: _Storage, non_blocking: bool = False) -> Self:
        """Overwrite the elements with those of a storage of the same size."""
        if len(src) != len(self):
            raise RuntimeError(f"copy_: the storages have {len(self)} and {len(src)} elements")
        self._elements.copy_(src._elements, non_blocking)
        return self

    def fill_(self, value: float) -> Self:
        """Set every element."""
        self._elements.fill_(value)
        return self

    def is_shared(self) -> bool:
        """See `Tensor.is_shared`."""
        return self._elements.is_shared()

    def share_memory_(self) -> Self:
        """See `Tensor.share_memory_`."""
        self._elements.share_memory_()
        return self

    def __getitem__(self, index: int) -> Any:
        return self._elements.select(0, index).item()

    def __setitem__(self, index: int | slice, value: float) -> None:
        self._elements[index] = value

    def __iter__(self) -> Iterator[Any]:
        yield from self.tolist()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} {self._elements.dtype} on {self.device}>"


def _new(data: int | Sequence[float], dtype: _types.dtype, device: Any) -> Tensor:
    if isinstance(data, int):
        return _ops.empty(data, dtype=dtype, device=device)
    return tensor(list(data), dtype=dtype, device=device)


class UntypedStorage(_Storage):
    """Bytes: a number of uninitialised ones, or a copy of a sequence."""

    def __init__(
        self, data: int | Sequence[int] = 0, /, *, device: _C.device | str | None = None
    ) -> None:
        self._elements = _new(data, _types.uint8, device)


class TypedStorage(_Storage):
    """The same memory, counted in elements of a dtype."""

    def __init__(
        self,
        data: int | Sequence[float] = 0,
        /,
        *,
        dtype: _types.dtype | None = None,
        device: _C.device | str | None = None,
    ) -> None:
        self._elements = _new(data, dtype or _C.get_default_dtype(), device)

    @property
    def dtype(self) -> _types.dtype:
        """The type of the elements."""
        return self._elements.dtype

    def untyped(self) -> UntypedStorage:
        """The same memory as bytes."""
        return self._elements.untyped_storage()


def is_storage(obj: object) -> TypeGuard[UntypedStorage | TypedStorage]:
    """Whether `obj` is a storage."""
    return isinstance(obj, _Storage)


def from_file(
    filename: str | os.PathLike[str],
    shared: bool | None = None,
    size: int = 0,
    *,
    dtype: _types.dtype | None = None,
) -> Tensor:
    """A file's first `size` elements. If `shared`, writes reach the file, which grows to fit."""
    dtype = dtype or _C.get_default_dtype()
    if (count := size * dtype.itemsize) < 0:
        raise ValueError(f"from_file: size cannot be negative, but it is {size}")
    if shared:
        with open(filename, "a+b") as target:
            target.truncate(max(os.fstat(target.fileno()).st_size, count))
            return _C._map_shared(target.fileno(), count).view(dtype).detach()
    with open(filename, "rb") as file:
        if (held := os.fstat(file.fileno()).st_size) < count:
            raise RuntimeError(f"from_file: {filename} has {held} bytes, and not {count}")
        result = _ops.empty(size, dtype=dtype, device="cpu")
        with result._buffer() as view:
            file.readinto(view)
        return result
