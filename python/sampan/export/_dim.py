"""Dynamic dimensions, and reading `dynamic_shapes`."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable, Mapping
from typing import Any

from sampan import _C
from sampan._tensor import Tensor

Ranges = dict[str, tuple[int, int | None]]

_LARGEST = 2**62


def merge_ranges(ranges: Ranges, more: Ranges) -> None:
    for name, bounds in more.items():
        if ranges.setdefault(name, bounds) != bounds:
            raise ValueError(
                f"Dim {name!r} has two ranges, {ranges[name]} and {bounds}; use two names"
            )


def _arithmetic(function: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    def apply(self: Dim, other: object) -> Any:
        if not isinstance(other, Dim | int) or isinstance(other, bool):
            return NotImplemented
        ranges = dict(self._ranges)
        if isinstance(other, Dim):
            merge_ranges(ranges, other._ranges)
        operands = self._size, other._size if isinstance(other, Dim) else other
        size = function(*reversed(operands) if reflected else operands)
        if isinstance(size, int):
            return size
        result = object.__new__(Dim)
        result._size, result._ranges = size, ranges
        return result

    return apply


class Hint(enum.Enum):
    """A dimension whose Dim is left to `export`."""

    AUTO = enum.auto()
    DYNAMIC = enum.auto()
    STATIC = enum.auto()


# What a hint stands for, given the size in the example.
Resolve = Callable[[Hint, int], "Dim | None"]


class Dim:
    """A size that may differ from run to run, from `min` to `max` inclusive.

    `+`, `-`, `*` and `//` with integers and other Dims give the sizes that depend on it.
    """

    __module__ = "sampan.export"
    __slots__ = ("_ranges", "_size")

    # In place of a Dim: dynamic if the model allows, dynamic or else an error, and fixed.
    AUTO, DYNAMIC, STATIC = Hint

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None) -> None:
        if not isinstance(name, str) or not name.isidentifier():
            raise ValueError(f"Dim: the name must be an identifier, but it is {name!r}")
        low = 0 if min is None else operator.index(min)
        high = None if max is None or operator.index(max) >= _LARGEST else operator.index(max)
        if not 0 <= low < (_LARGEST if high is None else high):
            raise ValueError(f"Dim {name!r}: expected 0 <= min < max, but they are {min} and {max}")
        self._size = _C._symbol(name, 2)
        self._ranges: Ranges = {name: (low, high)}

    def __repr__(self) -> str:
        name = str(self._size)
        if name not in self._ranges:
            return name
        low, high = self._ranges[name]
        return f"Dim({name!r}{f', min={low}' if low else ''}{f', max={high}' if high else ''})"

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__ = _arithmetic(operator.sub)
    __rsub__ = _arithmetic(operator.sub, reflected=True)
    __floordiv__ = _arithmetic(operator.floordiv)
    __rfloordiv__ = _arithmetic(operator.floordiv, reflected=True)


def _declared_shape(
    name: str, tensor: Tensor, declared: Any, ranges: Ranges, resolve: Resolve
) -> list[Any]:
    shape: list[Any] = list(tensor.shape)
    if isinstance(declared, tuple | list) and len(declared) == tensor.ndim:
        declared = dict(enumerate(declared))
    if not isinstance(declared, Mapping | None):
        raise ValueError(
            f"export: dynamic_shapes for {name!r} must be None, a dict from dimension to Dim, or "
            f"a tuple of {tensor.ndim}, but it is {declared!r}"
        )
    for axis, size in (declared or {}).items():
        if not isinstance(axis, int) or not -tensor.ndim <= axis < tensor.ndim:
            raise ValueError(f"export: input {name!r} of shape {shape} has no dimension {axis!r}")
        if isinstance(size, Hint):
            fixed = size is Hint.STATIC or (size is Hint.AUTO and tensor.shape[axis] < 2)
            size = None if fixed else resolve(size, tensor.shape[axis])
        if isinstance(size, Dim):
            merge_ranges(ranges, size._ranges)
            shape[axis] = size._size
        elif isinstance(size, int):
            shape[axis] = size
        elif size is not None:
            raise ValueError(
                f"export: dimension {axis} of {name!r} must be a Dim, an int or None, not {size!r}"
            )
    return shape


def declared_shapes(
    name: str, value: Any, declared: Any, ranges: Ranges, resolve: Resolve
) -> list[list[Any]]:
    """The shape of each tensor in `value`, depth first. Adds the Dims that it meets to `ranges`."""
    if isinstance(value, Tensor):
        return [_declared_shape(name, value, declared, ranges, resolve)]
    if isinstance(value, dict) and (declared is None or isinstance(declared, Mapping)):
        if unknown := [key for key in declared or () if key not in value]:
            raise ValueError(
                f"export: dynamic_shapes names {unknown}, but {name} has {list(value)}"
            )
        parts = [(key, child, (declared or {}).get(key)) for key, child in value.items()]
    elif isinstance(value, tuple | list) and (
        declared is None or (isinstance(declared, tuple | list) and len(declared) == len(value))
    ):
        parts = [(i, child, declared[i] if declared else None) for i, child in enumerate(value)]
    elif declared is None or declared is value:
        return []
    else:
        raise ValueError(
            f"export: dynamic_shapes for {name} must be nested as that {type(value).__name__} is, "
            f"and only tensors have dynamic sizes, but it is {declared!r}"
        )
    return [
        shape
        for key, child, inner in parts
        for shape in declared_shapes(f"{name}.{key}", child, inner, ranges, resolve)
    ]
