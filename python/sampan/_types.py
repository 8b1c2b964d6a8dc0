"""Dtypes, layouts and sizes. The extension reads them from here as it loads."""

from __future__ import annotations

import builtins
import collections
import functools
import math
from typing import Any, SupportsIndex, overload

__all__ = [
    "Size",
    "bfloat16",
    "bits1x8",
    "bits2x4",
    "bits4x2",
    "bits8",
    "bits16",
    "bool",
    "cdouble",
    "cfloat",
    "channels_last",
    "channels_last_3d",
    "complex64",
    "complex128",
    "contiguous_format",
    "double",
    "dtype",
    "e",
    "finfo",
    "float",
    "float16",
    "float32",
    "float64",
    "half",
    "iinfo",
    "inf",
    "int",
    "int8",
    "int16",
    "int32",
    "int64",
    "layout",
    "long",
    "memory_format",
    "nan",
    "pi",
    "preserve_format",
    "short",
    "sparse_coo",
    "strided",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]


class _Constant:
    """An object that exists once, under its name in the package."""

    __module__ = "sampan"
    # The name that printing uses. It is "torch" once a program has imported Sampan as that.
    _package = "sampan"

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"{self._package}.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class dtype(_Constant):
    """The type of a tensor's elements."""

    __module__ = "sampan"

    # Set where the top exponent is not kept for infinities.
    _largest: builtins.float | None = None

    def __init__(self, name: str, itemsize: builtins.int, fraction_bits: builtins.int = 0) -> None:
        super().__init__(name)
        self.itemsize = itemsize
        self.is_complex = name.startswith("complex")
        self.is_floating_point = fraction_bits > 0 and not self.is_complex
        self.is_signed = name.startswith("int") or fraction_bits > 0
        self._is_bits = name.startswith("bits")
        self._fraction_bits = fraction_bits

    def to_real(self) -> dtype:
        """The dtype of a complex dtype's parts; any other is its own."""
        return {complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> dtype:
        """The smallest complex dtype that holds this one."""
        return complex128 if self.to_real() is float64 else complex64


class memory_format(_Constant):
    """An order of dimensions in memory."""

    __module__ = "sampan"


class layout(_Constant):
    """How a tensor is stored. Every `Tensor` is `strided`."""

    __module__ = "sampan"


class Size(tuple[builtins.int, ...]):
    """A shape."""

    __module__ = "sampan"
    __slots__ = ()

    def numel(self) -> builtins.int:
        """The product of the sizes."""
        return math.prod(self)

    def __repr__(self) -> str:
        return f"{_Constant._package}.Size({list(self)})"

    @overload
    def __getitem__(self, index: SupportsIndex) -> builtins.int: ...
    @overload
    def __getitem__(self, index: slice) -> Size: ...
    def __getitem__(self, index: SupportsIndex | slice) -> builtins.int | Size:
        item = tuple.__getitem__(self, index)
        return Size(item) if isinstance(item, tuple) else item

    def __add__(self, other: tuple[Any, ...]) -> Size:
        return Size(tuple.__add__(self, other))

    def __mul__(self, count: SupportsIndex) -> Size:
        return Size(tuple.__mul__(self, count))

    __rmul__ = __mul__


class finfo:
    """The limits of a floating-point dtype; by default, of the default one."""

    def __init__(self, type: dtype | builtins.type[builtins.float] | None = None) -> None:
        from sampan._C import get_default_dtype

        type = get_default_dtype() if type is None else type
        type = float64 if type is builtins.float else type
        if not isinstance(type, dtype) or not (type := type.to_real()).is_floating_point:
            raise TypeError(f"finfo: expected a floating-point dtype, but got {type}; see iinfo")
        self.dtype = type._name
        self.bits = 8 * type.itemsize
        top_exponent = (1 << (self.bits - type._fraction_bits - 2)) - 1
        self.eps = math.ldexp(1, -type._fraction_bits)
        self.max = type._largest or math.ldexp(2 - self.eps, top_exponent)
        self.min = -self.max
        self.tiny = self.smallest_normal = math.ldexp(1, 1 - top_exponent)
        self.resolution = 10.0 ** -math.floor(-math.log10(self.eps))

    def __repr__(self) -> str:
        names = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        limits = ", ".join(f"{name}={getattr(self, name):g}" for name in names)
        return f"finfo({limits}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: dtype) -> None:
        if not isinstance(type, dtype) or "int" not in type._name:
            raise TypeError(f"iinfo: expected an integer dtype, but got {type}; see finfo")
        self.dtype = type._name
        self.bits = 8 * type.itemsize
        self.min = -(1 << (self.bits - 1)) if type.is_signed else 0
        self.max = self.min + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"


@functools.cache
def _results_class(name: str, fields: str) -> Any:
    def reduce(results: tuple[object, ...]) -> tuple[object, ...]:
        return _named_results, (name, fields, tuple(results))

    def describe(results: Any) -> str:
        lines = ",\n".join(f"{field}={value!r}" for field, value in results._asdict().items())
        return f"{_Constant._package}.return_types.{name}(\n{lines})"

    members = {"__slots__": (), "__reduce__": reduce, "__repr__": describe, "__module__": "sampan"}
    base = collections.namedtuple(name, fields)  # type: ignore[misc]
    return type(name, (base,), members)


def _named_results(name: str, fields: str, values: tuple[object, ...]) -> object:
    """The results of the operation `name`, as a named tuple."""
    return _results_class(name, fields)._make(values)


bool: dtype = dtype("bool", 1)
uint8 = dtype("uint8", 1)
int8 = dtype("int8", 1)
int16 = short = dtype("int16", 2)
int32 = int = dtype("int32", 4)
int64 = long = dtype("int64", 8)
float16 = half = dtype("float16", 2, fraction_bits=10)
bfloat16 = dtype("bfloat16", 2, fraction_bits=7)
float32 = float = dtype("float32", 4, fraction_bits=23)
float64 = double = dtype("float64", 8, fraction_bits=52)
complex64 = cfloat = dtype("complex64", 8, fraction_bits=23)
complex128 = cdouble = dtype("complex128", 16, fraction_bits=52)
bits1x8 = dtype("bits1x8", 1)
bits2x4 = dtype("bits2x4", 1)
bits4x2 = dtype("bits4x2", 1)
bits8 = dtype("bits8", 1)
bits16 = dtype("bits16", 2)
uint16 = dtype("uint16", 2)
uint32 = dtype("uint32", 4)
uint64 = dtype("uint64", 8)

preserve_format = memory_format("preserve_format")
contiguous_format = memory_format("contiguous_format")
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")
strided = layout("strided")
sparse_coo = layout("sparse_coo")

e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
