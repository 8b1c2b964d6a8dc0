"""The tensor types that name a dtype, such as `FloatTensor`, and their way of constructing."""

from __future__ import annotations

from typing import Any

from sampan import _C, _types
from sampan._tensor import _TYPE_NAMES, Tensor, _construct

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
    "set_default_tensor_type",
]


class _TensorType(type):
    """Calling one makes a plain CPU tensor of its dtype, and any such tensor is an instance."""

    dtype: _types.dtype
    is_cuda = False

    def __call__(cls, *args: Any, device: _C.device | str | None = None) -> Tensor:
        return _construct(args, cls.dtype).to(device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and value.dtype == cls.dtype and value.is_cpu


def _type_of(dtype: _types.dtype) -> Any:
    return _TensorType(f"{_TYPE_NAMES[dtype]}Tensor", (), {"dtype": dtype, "__module__": "sampan"})


def set_default_tensor_type(t: Any) -> None:
    """The older `set_default_dtype`, which takes a tensor type or its name."""
    _C.set_default_dtype(Tensor().type(t).dtype)


BFloat16Tensor = _type_of(_types.bfloat16)
BoolTensor = _type_of(_types.bool)
ByteTensor = _type_of(_types.uint8)
CharTensor = _type_of(_types.int8)
DoubleTensor = _type_of(_types.float64)
FloatTensor = _type_of(_types.float32)
HalfTensor = _type_of(_types.float16)
IntTensor = _type_of(_types.int32)
LongTensor = _type_of(_types.int64)
ShortTensor = _type_of(_types.int16)
