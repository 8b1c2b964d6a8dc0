"""Operations that shared libraries define, as `sampan.ops.LIBRARY.OPERATION`."""

import functools
import os
from collections.abc import Callable
from typing import Any

from sampan import _C

__all__ = ["load_library"]


def load_library(path: str | os.PathLike[str]) -> None:
    """Open a shared library that was built against Sampan, and register its operations."""
    _C._load_library(os.fsencode(path))


@functools.cache
class _Library:
    def __init__(self, name: str) -> None:
        self._name = name

    def __dir__(self) -> list[str]:
        parts = (name.split(".") for name in _C._defined_operation_names())
        return [operation for library, operation in parts if library == self._name]

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or name not in dir(self):
            raise AttributeError(f"no operation {self._name}.{name} has been defined")
        operation = _C._defined_operation(f"{self._name}.{name}")
        setattr(self, name, operation)
        return operation


def __getattr__(name: str) -> Any:
    if not any(each.startswith(f"{name}.") for each in _C._defined_operation_names()):
        raise AttributeError(f"sampan.ops has no library {name!r}; load it with load_library")
    return _Library(name)
