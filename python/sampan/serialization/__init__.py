"""Checkpoints in PyTorch's zip format. Loading one runs no code from the file."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any

__all__ = [
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "load",
    "safe_globals",
    "save",
]

_trusted: list[Any] = []
# The other classes that this process has saved, as only `torch.save` does.
_saved: dict[int, Any] = {}


def save(
    obj: object,
    f: str | os.PathLike[str] | IO[bytes],
    pickle_module: Any = None,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
    *,
    _strict: bool = True,
) -> None:
    """Write tensors, containers and plain values to a path or a binary file.

    A path is replaced atomically. What `load` could not rebuild is refused before any writing.
    """
    from sampan.serialization import _writer

    _check_pickle_module("save", pickle_module)
    if pickle_protocol not in (2, 3, 4, 5, -1) or not _use_new_zipfile_serialization:
        raise ValueError("save: only the zip format with pickle protocol 2 to 5 can be written")
    others = _writer.write(obj, f, pickle_protocol, _trusted, _strict)
    _saved.update((id(entry), entry) for entry in others)


def load(
    f: str | os.PathLike[str] | IO[bytes],
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read what `save`, or PyTorch's, wrote.

    `map_location` is a device, a dict from saved to wanted device names, or a function of the
    storage's bytes and its saved device name. Only tensors, containers, plain values and the
    classes given to `add_safe_globals` are built. `weights_only=False` adds just the classes that
    this process has itself written with `torch.save`, under `sampan run`.

    With `mmap`, pages of the file are read when first used, and copied when first written, so the
    checksums of large tensors go unverified. While the tensors live, the file may be deleted or
    replaced, as `save` does to a path, but not overwritten or truncated.
    """
    from sampan.serialization import _reader

    _check_pickle_module("load", pickle_module)
    trusted = [*_trusted, *_saved.values()] if weights_only is False else _trusted
    return _reader.read(f, map_location, encoding, trusted, bool(mmap))


def _check_pickle_module(operation: str, module: Any) -> None:
    if module is not None and getattr(module, "__name__", None) != "pickle":
        raise ValueError(f"{operation}: pickle_module must be pickle, got {module!r}")


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let checkpoints hold these classes and functions, which a file may then call."""
    trusted = list(safe_globals)
    for entry in trusted:
        if not hasattr(entry, "__qualname__"):
            raise TypeError(f"add_safe_globals: expected a class or a function, got {entry!r}")
    _trusted.extend(trusted)


def get_safe_globals() -> list[Any]:
    """What `add_safe_globals` has allowed."""
    return list(dict.fromkeys(_trusted))


def clear_safe_globals() -> None:
    """Forget what `add_safe_globals` has allowed."""
    _trusted.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """Like `add_safe_globals`, for the length of a `with` block."""
    trusted = list(safe_globals)
    add_safe_globals(trusted)
    try:
        yield
    finally:
        for entry in trusted:
            with contextlib.suppress(ValueError):
                _trusted.remove(entry)
