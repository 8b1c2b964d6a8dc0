"""Operations from outside, as `sampan.ops.LIBRARY.OPERATION`. `sampan.library` adds to them."""

import os
import types
from collections.abc import Callable
from typing import Any

from sampan import _C

__all__ = ["load_library"]

_libraries: dict[str, types.SimpleNamespace] = {}


def load_library(path: str | os.PathLike[str]) -> None:
    """Open a shared library that was built against Sampan, and register its operations."""
    _C._load_library(os.fsencode(path))
    _add_native()


def _add(library: str, name: str, operation: Callable[..., Any]) -> None:
    setattr(_libraries.setdefault(library, types.SimpleNamespace()), name, operation)


def _add_native() -> None:
    for full_name in _C._defined_operation_names():
        library, name = full_name.split(".")
        if not hasattr(_libraries.get(library), name):
            _add(library, name, _C._defined_operation(full_name))


def __getattr__(name: str) -> Any:
    _add_native()  # an extension module may have defined some as it was imported
    if name not in _libraries:
        raise AttributeError(f"sampan.ops has no library {name!r}; load it with load_library")
    return _libraries[name]
