"""Reading a checkpoint that may be damaged or hostile."""

from __future__ import annotations

import contextlib
import os
import pickle
import struct
import sys
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import sampan
from sampan import Tensor
from sampan.serialization import _format
from sampan.serialization._unpickler import GuardedUnpickler

_CHUNK_BYTES = 1 << 20
_HEADER = struct.Struct("<26xHH")
_LEGACY_MAGIC = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"


class _Archive:
    """The entries of a checkpoint, which together are no larger than the file."""

    def __init__(self, file: IO[bytes], maps: bool) -> None:
        self._descriptor = file.fileno() if maps else None
        start = file.tell()
        if file.read(len(_LEGACY_MAGIC)) == _LEGACY_MAGIC:
            raise RuntimeError("it has the format of PyTorch before 1.6; save it again there")
        length = file.seek(0, os.SEEK_END) - start
        if length <= 0:
            raise RuntimeError("it is positioned at its end; seek(0)" if start else "it is empty")
        self._zip = zipfile.ZipFile(file)
        entries = self._zip.infolist()
        # A zip archive is read from its end, so of several in one file only the last is found.
        if entries and min(entry.header_offset for entry in entries) != start:
            raise RuntimeError("it is damaged, or holds more than one checkpoint")
        if sum(max(entry.file_size, entry.compress_size) for entry in entries) > length:
            raise RuntimeError(f"its entries claim more than its {length} bytes")
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
            raise RuntimeError("it has compressed entries")
        self._entries = {entry.filename.partition("/")[2]: entry for entry in entries}
        if "constants.pkl" in self._entries:
            raise RuntimeError("it is a TorchScript program")
        if "byteorder" in self._entries and self.read("byteorder") != sys.byteorder.encode():
            raise RuntimeError(f"it is not {sys.byteorder}-endian")

    def _entry(self, name: str) -> zipfile.ZipInfo:
        if name not in self._entries:
            raise RuntimeError(f"it has no entry {name!r}")
        return self._entries[name]

    def read(self, name: str) -> bytes:
        return self._zip.read(self._entry(name))

    def _map(self, entry: zipfile.ZipInfo, dtype: sampan.dtype) -> Tensor | None:
        """None where the entry is better read. A bool may have to be made 0 or 1."""
        if self._descriptor is None or dtype == sampan.bool:
            return None
        # Opening it has zipfile check the entry's own header, which ends in two fields' lengths.
        with self._zip.open(entry):
            header = os.pread(self._descriptor, _HEADER.size, entry.header_offset)
        start = entry.header_offset + _HEADER.size + sum(_HEADER.unpack(header))
        # Bytes may be viewed as any dtype, so they get the widest alignment.
        return sampan._C._map_bytes(self._descriptor, start, entry.file_size, 8)

    def read_storage(self, name: str, count: int, dtype: sampan.dtype) -> Tensor:
        entry, size = self._entry(name), count * dtype.itemsize
        if entry.file_size != size:
            raise RuntimeError(f"entry {name!r} has {entry.file_size} bytes, expected {size}")
        if (mapped := self._map(entry, dtype)) is not None:
            return mapped
        data = sampan.empty(size, dtype=sampan.uint8, device="cpu")
        with self._zip.open(entry) as source, data._buffer() as view:
            # zipfile verifies the checksum when it reaches the end.
            for start in range(0, size, _CHUNK_BYTES):
                chunk = source.read(_CHUNK_BYTES)
                if len(chunk) != min(_CHUNK_BYTES, size - start):
                    raise RuntimeError(f"entry {name!r} ends early")
                view[start : start + len(chunk)] = chunk
        return data


class _Unpickler(GuardedUnpickler):
    """Builds only allowed objects."""

    def __init__(self, archive: _Archive, location: Any, encoding: str, trusted: list[Any]) -> None:
        super().__init__(archive.read("data.pkl"), encoding, trusted)
        self._archive = archive
        self._location = location
        self._allowed = _format.allowed_globals(trusted)
        self._storages: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        key = ("builtins" if module == "__builtin__" else module, name)
        if key not in self._allowed:
            raise pickle.UnpicklingError(
                f"it refers to {module}.{name}, but only tensors, containers and plain values are "
                "loaded. If you trust that class, pass it to sampan.serialization.add_safe_globals"
            )
        return self._allowed[key]

    def persistent_load(self, pid: Any) -> _format.Storage:
        kinds = [str, _format.StorageType, str, str, int]
        if type(pid) is not tuple or list(map(type, pid)) != kinds or pid[0] != "storage":
            raise pickle.UnpicklingError("it has a malformed reference to a storage")
        _, kind, key, location, count = pid
        if key not in self._storages:
            data = self._archive.read_storage(f"data/{key}", count, kind.dtype)
            self._storages[key] = self._place(data, location)
        return _format.Storage(self._storages[key], kind.dtype)

    def _place(self, data: Tensor, saved: str) -> Tensor:
        device = self._location
        if callable(device):
            if (placed := device(data, saved)) is not None:
                return sampan.as_tensor(placed)
            device = None
        elif isinstance(device, Mapping):
            device = device.get(saved)
        try:
            return data.to(saved if device is None else device)
        except (AssertionError, RuntimeError) as error:
            raise RuntimeError(
                f"a tensor saved on {saved!r} cannot be placed ({error}); try map_location='cpu'"
            ) from error


def read(source: Any, location: Any, encoding: str, trusted: list[Any], maps: bool) -> Any:
    """The object in the checkpoint at a path or in a seekable binary file."""
    is_path = isinstance(source, str | os.PathLike)
    if not is_path and not hasattr(source, "seek"):
        raise TypeError(f"load: expected a path or a binary file, got {type(source).__name__}")
    if maps and not is_path:
        raise ValueError(f"load: mmap=True needs a path, not a {type(source).__name__}")
    name = repr(os.fspath(source)) if is_path else "the file"
    with open(source, "rb") if is_path else contextlib.nullcontext(source) as file:
        try:
            return _Unpickler(_Archive(file, maps), location, encoding, trusted).load()
        except (pickle.UnpicklingError, RuntimeError) as error:
            kind = RuntimeError if isinstance(error, RuntimeError) else pickle.UnpicklingError
            raise kind(f"load: cannot read {name}: {error}") from error
        except MemoryError:
            raise
        except Exception as error:
            raise RuntimeError(
                f"load: {name} is truncated, damaged or not a checkpoint: {error!r}"
            ) from error
