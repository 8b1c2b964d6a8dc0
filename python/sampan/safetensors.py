"""Reading and writing the safetensors format."""

import os
from collections.abc import Mapping

from sampan import _C
from sampan._tensor import Tensor

__all__ = ["load_file", "load_metadata", "save_file"]

_Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


def save_file(
    tensors: Mapping[str, Tensor], filename: _Path, metadata: Mapping[str, str] | None = None
) -> None:
    """Saves tensors of any layout. The file is replaced atomically."""
    metadata = {} if metadata is None else metadata
    _check_entries("tensors", tensors, Tensor)
    _check_entries("metadata", metadata, str)
    _C._save_safetensors(os.fsencode(filename), dict(tensors), dict(metadata))


def load_file(
    filename: _Path, device: _C.device | str = "cpu", *, mmap: bool = False
) -> dict[str, Tensor]:
    """The tensors of a file, by name.

    With `mmap`, pages of the file are read when first used, and copied when first written. While
    the tensors live, the file may be deleted or replaced, but not overwritten or truncated.
    """
    reader = _C._SafetensorsReader(os.fsencode(filename))
    return {name: reader.get(name, bool(mmap)).to(device) for name in sorted(reader.names())}


def load_metadata(filename: _Path) -> dict[str, str]:
    """The metadata of a file, without reading its tensors."""
    return _C._SafetensorsReader(os.fsencode(filename)).metadata()


def _check_entries(argument: str, entries: object, kind: type) -> None:
    wanted = f"save_file: {argument} must map str to {kind.__name__}"
    if not isinstance(entries, Mapping):
        raise TypeError(f"{wanted}, but it is a {type(entries).__name__}")
    for name, value in entries.items():
        if not isinstance(name, str) or not isinstance(value, kind):
            raise TypeError(f"{wanted}, but it maps {name!r} to a {type(value).__name__}")
