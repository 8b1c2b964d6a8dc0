"""What a caller says about the sizes of a compiled function's arguments."""

from __future__ import annotations

from collections.abc import Sequence

from sampan import _pytree
from sampan._tensor import Tensor

_BOUNDS = "_size_bounds"
# Until a bound exists, no call looks for one.
any_bounds = False


def _dims(caller: str, tensor: Tensor, index: int | Sequence[int]) -> list[int]:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{caller}: expected a Tensor, but got {type(tensor).__name__}")
    dims = [index] if isinstance(index, int) else list(index)
    for dim in dims:
        if not -tensor.ndim <= dim < tensor.ndim:
            raise IndexError(
                f"{caller}: dimension {dim} is out of range for shape {list(tensor.shape)}"
            )
    return [dim % tensor.ndim for dim in dims]


def mark_dynamic(
    t: Tensor, index: int | Sequence[int], *, min: int | None = None, max: int | None = None
) -> None:
    """Says that a size varies. A compiled function given `t` raises if it is outside the bounds."""
    global any_bounds
    dims = _dims("mark_dynamic", t, index)
    if not isinstance(min, int | None) or not isinstance(max, int | None):
        raise TypeError(f"mark_dynamic: min and max must be integers, not {min!r} and {max!r}")
    if min is not None and max is not None and min > max:
        raise ValueError(f"mark_dynamic: min {min} is greater than max {max}")
    vars(t).setdefault(_BOUNDS, {}).update(dict.fromkeys(dims, (min, max)))
    any_bounds = any_bounds or min is not None or max is not None


def mark_static(t: Tensor, index: int | Sequence[int] | None = None) -> None:
    """Says that a size, or every size, is fixed, and drops its bounds."""
    for dim in _dims("mark_static", t, range(getattr(t, "ndim", 0)) if index is None else index):
        vars(t).get(_BOUNDS, {}).pop(dim, None)


def check_bounds(arguments: object) -> None:
    for tensor in _pytree.leaves(arguments):
        if not isinstance(tensor, Tensor):
            continue
        for dim, (low, high) in vars(tensor).get(_BOUNDS, {}).items():
            size = tensor.shape[dim]
            if (low is not None and size < low) or (high is not None and size > high):
                raise RuntimeError(
                    f"compile: dimension {dim} of an argument of shape {list(tensor.shape)} is "
                    f"outside the bounds of mark_dynamic (min={low}, max={high})"
                )
