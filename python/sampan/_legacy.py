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
    """Calling one makes a plain tensor of its dtype and device, and any such is an instance."""

    dtype: _types.dtype
    is_cuda: bool
    _device: str

    def __call__(cls, *args: Any, device: _C.device | str | None = None) -> Tensor:
        return _construct(args, cls.dtype).to(device or cls._device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, Tensor) and (value.dtype, value.device.type) == (
            cls.dtype,
            cls._device,
        )


def _type_of(dtype: _types.dtype, device: str = "cpu") -> Any:
    members = {"dtype": dtype, "_device": device, "is_cuda": device == "cuda"}
    module = "sampan.cuda" if device == "cuda" else "sampan"
    return _TensorType(f"{_TYPE_NAMES[dtype]}Tensor", (), members | {"__module__": module})


def set_default_tensor_type(t: Any) -> None:
    """The older `set_default_dtype` and `set_default_device`, by a tensor type or its name."""
    example = Tensor().type(t)
    _C.set_default_dtype(example.dtype)
    _C._set_default_device(None if example.is_cpu else example.device)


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
