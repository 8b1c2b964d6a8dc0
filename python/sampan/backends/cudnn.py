"""Switches of cuDNN. Its algorithms are always deterministic, and are never benchmarked."""

import contextlib
import sys
import types
from collections.abc import Iterator

from sampan import _C

__all__ = [
    "allow_tf32",
    "benchmark",
    "deterministic",
    "enabled",
    "flags",
    "is_available",
    "version",
]

# Whether float32 convolutions may round their operands to TF32, for the tensor cores.
allow_tf32 = True
benchmark = False
deterministic = False
enabled = True


class _Module(types.ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        _C._set_cudnn_switches(bool(enabled), bool(allow_tf32))


_module = sys.modules[__name__]
_module.__class__ = _Module


def is_available() -> bool:
    """Whether there is an NVIDIA GPU, and cuDNN for it."""
    return version() is not None


def version() -> int | None:
    """That of cuDNN, such as 90102 for 9.1.2, if it is available."""
    return _C._cudnn_version() or None


@contextlib.contextmanager
def flags(
    enabled: bool = False,
    benchmark: bool = False,
    *,
    deterministic: bool = False,
    allow_tf32: bool = True,
) -> Iterator[None]:
    """Within it, the switches have these values."""

    def swap(values: dict[str, bool]) -> dict[str, bool]:
        before = {name: getattr(_module, name) for name in values}
        for name, value in values.items():
            setattr(_module, name, value)
        return before

    names = ("enabled", "benchmark", "deterministic", "allow_tf32")
    before = swap(dict(zip(names, (enabled, benchmark, deterministic, allow_tf32), strict=True)))
    try:
        yield
    finally:
        swap(before)
