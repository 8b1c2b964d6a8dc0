"""Names for annotations."""

from typing import TypeAlias

from sampan import _C, _types
from sampan._tensor import Tensor as Tensor

__all__ = ["Device", "Number", "Tensor"]

Device: TypeAlias = _C.device | str | int | None
Number: TypeAlias = int | float | bool

_bool, _float, _int = bool, float, int
_device, _dtype = _C.device, _types.dtype
_size: TypeAlias = _types.Size | list[int] | tuple[int, ...]
