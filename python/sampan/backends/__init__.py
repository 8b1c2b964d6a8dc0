"""Switches for how operations run. Those of the device libraries do not affect the CPU."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from sampan import _C
from sampan.backends import cuda, cudnn, mkldnn, mps

__all__ = ["cuda", "cudnn", "mkldnn", "mps", "primitives_only"]


@contextlib.contextmanager
def primitives_only(enabled: bool = True) -> Iterator[None]:
    """Within a `with` block or a decorated function, this thread uses no fused kernel.

    Every operation, and every gradient, then runs as the primitives that define it.
    """
    outer = _C._set_primitives_only(bool(enabled))
    try:
        yield
    finally:
        _C._set_primitives_only(outer)
