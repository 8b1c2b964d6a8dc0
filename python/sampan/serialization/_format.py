"""The names that a checkpoint's pickle may use, and what each stands for.

A checkpoint is a zip archive with one folder. `data.pkl` in it describes the object, naming
PyTorch's functions for rebuilding tensors, and `data/KEY` holds the bytes of each storage.
"""

from __future__ import annotations

import collections
import pickle
from typing import Any, NamedTuple

import sampan
from sampan import Tensor
from sampan._pickling import view_of_bytes, with_bits
from sampan.nn.parameter import Parameter
from sampan.serialization import _arrays

_STORAGE_NAMES = {
    sampan.float64: "Double",
    sampan.float32: "Float",
    sampan.float16: "Half",
    sampan.bfloat16: "BFloat16",
    sampan.int64: "Long",
    sampan.int32: "Int",
    sampan.int16: "Short",
    sampan.int8: "Char",
    sampan.uint8: "Byte",
    sampan.bool: "Bool",
    sampan.complex64: "ComplexFloat",
    sampan.complex128: "ComplexDouble",
}
# These have no storage class, and are listed as bytes.
_BITS = [sampan.bits1x8, sampan.bits2x4, sampan.bits4x2, sampan.bits8, sampan.bits16]
_BITS += [sampan.uint16, sampan.uint32, sampan.uint64]


class StorageType:
    """Stands for one of PyTorch's storage classes."""

    def __init__(self, dtype: sampan.dtype) -> None:
        self.dtype = dtype


class Storage(NamedTuple):
    """The bytes of a storage, and the element type under which the file lists them."""

    data: Tensor
    dtype: sampan.dtype


STORAGE_TYPES = {dtype: StorageType(dtype) for dtype in _STORAGE_NAMES}


def require(value: Any, kinds: tuple[type, ...], role: str) -> None:
    """Comes before iterating over or printing a file's object, which may be of any length.

    A few bytes can describe an expanded tensor, or lists that share their items.
    """
    if not isinstance(value, kinds):
        raise pickle.UnpicklingError(f"it has a {type(value).__name__} as {role}")


def _check_layout(dtype: Any, sizes: Any, strides: Any, offset: Any) -> None:
    require(dtype, (sampan.dtype,), "a dtype")
    for part in sizes, strides:
        require(part, (tuple, list), "a tensor's sizes or strides")
    numbers = (*sizes, *strides, offset)
    for number in numbers:
        require(number, (int,), "a tensor's size, stride or offset")
    if len(sizes) != len(strides) or not all(0 <= n < 2**63 for n in numbers):
        raise pickle.UnpicklingError(f"a tensor has {sizes=}, {strides=}, {offset=}")


def rebuild_tensor_as(
    storage: Storage,
    offset: int,
    sizes: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool,
    hooks: object,
    dtype: sampan.dtype,
    flags: dict[str, bool] | None = None,
) -> Tensor:
    """A tensor of `dtype` over a storage, which must hold all of its elements."""
    require(storage, (Storage,), "a storage")
    _check_layout(dtype, sizes, strides, offset)
    last = offset + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    if 0 not in sizes and (last + 1) * dtype.itemsize > storage.data.numel():
        raise pickle.UnpicklingError(
            f"a {dtype} tensor with {sizes=}, {strides=}, {offset=} does not fit its storage of "
            f"{storage.data.numel()} bytes"
        )
    tensor = view_of_bytes(storage.data, dtype, sizes, strides, offset)
    if flags:
        if not tensor.is_floating_point() and not tensor.is_complex():
            raise pickle.UnpicklingError(f"a {dtype} tensor has a conj or neg flag")
        tensor = with_bits(tensor, bool(flags.get("conj")), bool(flags.get("neg")))
    return tensor.requires_grad_(requires_grad)


def rebuild_tensor(
    storage: Storage,
    offset: int,
    sizes: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool = False,
    hooks: object = None,
    flags: dict[str, bool] | None = None,
) -> Tensor:
    """A tensor of its storage's own element type."""
    layout = (offset, sizes, strides)
    return rebuild_tensor_as(storage, *layout, requires_grad, hooks, storage.dtype, flags)


def rebuild_meta_tensor(
    dtype: sampan.dtype, sizes: tuple[int, ...], strides: tuple[int, ...], requires_grad: bool
) -> Tensor:
    """A tensor without data."""
    _check_layout(dtype, sizes, strides, 0)
    span = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(sizes, strides, strict=True))
    flat = sampan.empty(span, dtype=dtype, device="meta")
    return flat.as_strided(sizes, strides).detach().requires_grad_(requires_grad)


def set_attributes(target: object, attributes: Any) -> None:
    """Give a tensor or an OrderedDict attributes that hide none of its class's."""
    for name, value in (attributes or {}).items():
        require(name, (str,), "the name of an attribute")
        if hasattr(type(target), name):
            raise pickle.UnpicklingError(f"{type(target).__name__}.{name} cannot be replaced")
        setattr(target, name, value)


def rebuild_parameter(data: Tensor, requires_grad: bool, hooks: object) -> Parameter:
    """A parameter over `data`."""
    return Parameter(data, requires_grad)


def rebuild_parameter_with_attributes(
    data: Tensor, requires_grad: bool, hooks: object, attributes: Any
) -> Parameter:
    """A parameter with Python attributes."""
    parameter = Parameter(data, requires_grad)
    set_attributes(parameter, attributes)
    return parameter


def tensor_class() -> None:
    """Stands for the class Tensor, whose constructor would allocate any size a file asks for."""
    raise pickle.UnpicklingError("a tensor has no storage")


def rebuild_with_attributes(rebuild: Any, kind: Any, args: Any, attributes: Any) -> Tensor:
    """A tensor with Python attributes, or of a subclass that the user trusts."""
    if not any(rebuild is f for f in (rebuild_tensor, rebuild_tensor_as, rebuild_meta_tensor)):
        raise pickle.UnpicklingError("it gives attributes to something that is not a tensor")
    require(args, (tuple,), "the arguments of a call")
    tensor: Tensor = rebuild(*args)
    if kind is not tensor_class:
        if not issubclass(kind, Tensor):
            raise pickle.UnpicklingError(f"{kind.__name__} is not a class of tensors")
        tensor = Tensor._make_subclass(kind, tensor, tensor.requires_grad)
    set_attributes(tensor, attributes)
    return tensor


def _encode(text: str, encoding: str) -> bytes:
    """Protocol 2 has no bytes; it encodes a string. Any other codec would import a module."""
    require(encoding, (str,), "an encoding")
    if encoding != "latin1":
        raise pickle.UnpicklingError(f"bytes have the encoding {encoding!r}")
    return text.encode("latin1")


def _bytes(data: bytes = b"") -> bytes:
    """Unlike `bytes`, takes no length to allocate."""
    require(data, (bytes,), "the source of bytes")
    return data


def _bytearray(data: bytes = b"") -> bytearray:
    return bytearray(_bytes(data))


GLOBALS: dict[tuple[str, str], Any] = {
    ("collections", "OrderedDict"): collections.OrderedDict,
    ("collections", "Counter"): collections.Counter,
    ("builtins", "set"): set,
    ("builtins", "frozenset"): frozenset,
    ("builtins", "complex"): complex,
    ("builtins", "bytes"): _bytes,
    ("builtins", "bytearray"): _bytearray,
    ("_codecs", "encode"): _encode,
    **_arrays.GLOBALS,
    ("torch", "Size"): sampan.Size,
    ("torch", "device"): sampan.device,
    ("torch", "Tensor"): tensor_class,
    ("torch._tensor", "_rebuild_from_type_v2"): rebuild_with_attributes,
    ("torch._utils", "_rebuild_tensor_v2"): rebuild_tensor,
    ("torch._utils", "_rebuild_tensor_v3"): rebuild_tensor_as,
    ("torch._utils", "_rebuild_meta_tensor_no_storage"): rebuild_meta_tensor,
    ("torch._utils", "_rebuild_parameter"): rebuild_parameter,
    ("torch._utils", "_rebuild_parameter_with_state"): rebuild_parameter_with_attributes,
    ("torch.storage", "UntypedStorage"): StorageType(sampan.uint8),
    **{("torch", f"{name}Storage"): STORAGE_TYPES[dtype] for dtype, name in _STORAGE_NAMES.items()},
    **{("torch", str(dtype).rpartition(".")[2]): dtype for dtype in (*_STORAGE_NAMES, *_BITS)},
}


def allowed_globals(trusted: list[Any]) -> dict[tuple[str, str], Any]:
    """The built-in names, and those of the user's own classes and functions."""
    return {(entry.__module__, entry.__qualname__): entry for entry in trusted} | GLOBALS
