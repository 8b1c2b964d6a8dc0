"""Choosing Dims for the dimensions that are marked `Dim.AUTO` or `Dim.DYNAMIC`."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Collection
from typing import TypeVar

from sampan.export._dim import Dim, Hint, Resolve

_T = TypeVar("_T")


def most_dynamic(capture: Callable[[Resolve], _T]) -> _T:
    """The first that works out of: all apart, equal sizes tied, and only some sizes dynamic."""
    met: list[tuple[Hint, int]] = []
    serials = itertools.count()

    def apart(hint: Hint, size: int) -> Dim:
        met.append((hint, size))
        return Dim(f"auto{next(serials)}", min=1)

    def tied(sizes: Collection[int]) -> Resolve:
        return lambda _, size: Dim(f"auto{size}", min=1) if size in sizes else None

    try:
        return capture(apart)
    except RuntimeError:
        if not met:
            raise
    dynamic = {size for hint, size in met if hint is Hint.DYNAMIC}
    optional = sorted({size for _, size in met} - dynamic)
    with contextlib.suppress(RuntimeError):
        return capture(tied({*dynamic, *optional}))
    best = capture(tied(dynamic))
    for size in optional:
        with contextlib.suppress(RuntimeError):
            best = capture(tied({*dynamic, size}))
            dynamic.add(size)
    return best
