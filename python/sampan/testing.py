"""Assertions for tests."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sampan
from sampan import Tensor

__all__ = ["assert_close"]

_RELATIVE = {
    sampan.float16: 1e-3,
    sampan.bfloat16: 1.6e-2,
    sampan.float32: 1.3e-6,
    sampan.float64: 1e-7,
}


def _usual_tolerances(dtype: sampan.dtype) -> tuple[float, float]:
    rtol = _RELATIVE.get(dtype.to_real(), 0)
    return rtol, rtol if rtol < 1e-6 else 1e-5


def _pairs(actual: Any, expected: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    keys: Any
    if isinstance(actual, Mapping) and isinstance(expected, Mapping):
        if actual.keys() != expected.keys():
            raise AssertionError(f"the keys differ{path}: {list(actual)} and {list(expected)}")
        keys = actual
    elif all(isinstance(x, Sequence) and not isinstance(x, str) for x in (actual, expected)):
        if len(actual) != len(expected):
            raise AssertionError(f"the lengths differ{path}: {len(actual)} and {len(expected)}")
        keys = range(len(actual))
    else:
        yield actual, expected, path
        return
    for key in keys:
        yield from _pairs(actual[key], expected[key], f"{path or ' at item '}[{key!r}]")


def _as_tensors(actual: Any, expected: Any, allow_subclasses: bool) -> list[Tensor]:
    pair = actual, expected
    if all(isinstance(x, int | float | complex) for x in pair):
        wide = {bool: sampan.bool, int: sampan.int64, complex: sampan.complex128}
        dtype = sampan.promote_types(*(wide.get(type(x), sampan.float64) for x in pair))
        return [sampan.tensor(x, dtype=dtype) for x in pair]
    related = isinstance(actual, type(expected)) or isinstance(expected, type(actual))
    if not (related if allow_subclasses else type(actual) is type(expected)):
        raise TypeError(f"cannot compare {type(actual).__name__} with {type(expected).__name__}")
    return [sampan.as_tensor(x).detach() for x in pair]


def _mismatch(a: Tensor, b: Tensor, rtol: float, atol: float, equal_nan: bool) -> str | None:
    dtype = sampan.promote_types(a.dtype, b.dtype)
    a, b = a.cpu().to(dtype), b.cpu().to(dtype)
    wrong = ~a.isclose(b, rtol, atol, equal_nan)
    if not wrong.any():
        return None
    wide = sampan.promote_types(dtype, sampan.float64)
    gaps = sampan.where(wrong, (a.to(wide) - b.to(wide)).abs(), -1)
    at = tuple(map(int, sampan.unravel_index(gaps.argmax(), gaps.shape)))
    return (
        f"{int(wrong.sum())} of {wrong.numel()} elements are not close (rtol={rtol}, atol={atol}); "
        f"the worst, at {at}, is {a[at].item()} and not {b[at].item()}"
    )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless |actual - expected| <= atol + rtol * |expected| everywhere.

    They are tensors, arrays or numbers, or sequences or mappings of them. The default tolerances
    are those of the less precise dtype.
    """
    if (rtol is None) != (atol is None):
        raise ValueError("assert_close: give both rtol and atol, or neither")
    checks = {"shape": True, "dtype": check_dtype, "device": check_device, "layout": check_layout}

    def problem_of(a: Tensor, b: Tensor) -> str | None:
        for name, checked in checks.items():
            if checked and getattr(a, name) != getattr(b, name):
                return f"the {name}s differ: {getattr(a, name)} and {getattr(b, name)}"
        if check_stride and a.stride() != b.stride():
            return f"the strides differ: {a.stride()} and {b.stride()}"
        if a.is_meta or b.is_meta:
            return None
        if rtol is None or atol is None:
            return _mismatch(a, b, *max(map(_usual_tolerances, (a.dtype, b.dtype))), equal_nan)
        return _mismatch(a, b, rtol, atol, equal_nan)

    for first, second, path in _pairs(actual, expected, ""):
        if first is None and second is None:
            continue
        if problem := problem_of(*_as_tensors(first, second, allow_subclasses)):
            problem += path
            raise AssertionError(msg(problem) if callable(msg) else msg or problem)
