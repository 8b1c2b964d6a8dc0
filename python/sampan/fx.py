"""The marks that programs leave for PyTorch's symbolic tracer. `sampan.export` needs none."""

from typing import TypeVar

__all__ = ["wrap"]

_T = TypeVar("_T")


def wrap(fn_or_name: _T) -> _T:
    """Its argument."""
    return fn_or_name
