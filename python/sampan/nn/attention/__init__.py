"""Choosing how `scaled_dot_product_attention` runs."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator, Sequence

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(enum.Enum):
    """PyTorch's kernels. All compute the same function, as Sampan's one does."""

    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3


@contextlib.contextmanager
def sdpa_kernel(
    backends: SDPBackend | Sequence[SDPBackend], set_priority: bool = False
) -> Iterator[None]:
    """Allows these kernels. Sampan's serves for each: any input, and every derivative."""
    listed = backends if isinstance(backends, Sequence) else [backends]
    if not listed or not all(isinstance(backend, SDPBackend) for backend in listed):
        raise ValueError(f"sdpa_kernel: expected one SDPBackend or more, but got {backends!r}")
    yield
