"""Writing a checkpoint."""

from __future__ import annotations

import codecs
import collections
import contextlib
import io
import os
import pickle
import struct
import sys
import types
import warnings
import zipfile
from typing import IO, Any

import numpy as np

import sampan
from sampan import Tensor
from sampan.nn.parameter import Buffer, Parameter
from sampan.serialization import _arrays, _format
from sampan.serialization._atomic import replacing

_ALIGNMENT = 64
_LOCAL_HEADER_BYTES = 30
_ZIP64_FIELD_BYTES = 20


class _Pickler(pickle._Pickler):
    """Writes only names that the reader allows. The C pickler would insist on importing them."""

    write: Any
    memoize: Any

    def __init__(self, file: IO[bytes], protocol: int, trusted: list[Any], strict: bool) -> None:
        super().__init__(file, protocol)
        self._strict = strict
        self.untrusted: list[Any] = []
        allowed = _format.allowed_globals(trusted)
        self._names = {id(value): name for name, value in allowed.items()}
        # The reader has checked stand-ins under these names.
        for builtin in (bytes, bytearray, codecs.encode, *_arrays.ORIGINALS):
            self._names[id(builtin)] = (builtin.__module__, builtin.__name__)
        self.storages: dict[object, _format.Storage] = {}
        self._keys: dict[int, str] = {}

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is not _format.Storage:
            return None
        key = self._keys[id(obj)]
        count = obj.data.numel() // obj.dtype.itemsize
        return ("storage", _format.STORAGE_TYPES[obj.dtype], key, str(obj.data.device), count)

    def save_global(self, obj: Any, name: str | None = None) -> None:
        entry = self._names.get(id(obj))
        if entry is None:
            if self._strict:
                raise _refusal(repr(obj))
            self.untrusted.append(obj)
            return super().save_global(obj, name)  # type: ignore[misc, no-any-return]
        self.write(pickle.GLOBAL + "{}\n{}\n".format(*entry).encode())
        self.memoize(obj)

    def reducer_override(self, obj: Any) -> Any:
        if id(obj) in self._names or isinstance(obj, type | types.FunctionType):
            # A string sends the object to save_global.
            return getattr(obj, "__qualname__", "global")
        if isinstance(obj, Tensor):
            return self._reduce_tensor(obj)
        if isinstance(obj, np.ndarray | np.dtype):
            dtype = obj.dtype if isinstance(obj, np.ndarray) else obj
            if self._strict and not _arrays.is_numeric(dtype):
                raise _refusal(f"NumPy's {dtype} elements; convert them with tolist()")
            # Protocol 5 has a form of its own.
            return obj.__reduce__()
        if isinstance(obj, sampan.Size):
            return sampan.Size, (tuple(obj),)
        if isinstance(obj, sampan.device):
            return sampan.device, (str(obj),)
        if self._strict and isinstance(obj, sampan.nn.Module) and id(type(obj)) not in self._names:
            raise _refusal(f"the module {type(obj).__name__}; save its state_dict() instead")
        return NotImplemented

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if isinstance(obj, np.generic) and type(plain := obj.item()) in (bool, int, float, str):
            obj = plain
        super().save(obj, save_persistent_id)  # type: ignore[misc]

    def _reduce_tensor(self, tensor: Tensor) -> tuple[Any, ...]:
        attributes = getattr(tensor, "__dict__", {})
        kind = type(tensor)
        if isinstance(tensor, Parameter):
            args = (tensor.detach(), tensor.requires_grad, _no_hooks())
            if attributes:
                return _format.rebuild_parameter_with_attributes, (*args, attributes)
            return _format.rebuild_parameter, args
        rebuild, plain = self._reduce_plain(tensor)
        if kind is Buffer or (kind is Tensor and not attributes):
            return rebuild, plain
        named = _format.tensor_class if kind is Tensor else kind
        return _format.rebuild_with_attributes, (rebuild, named, plain, attributes)

    def _reduce_plain(self, tensor: Tensor) -> tuple[Any, tuple[Any, ...]]:
        dtype = tensor.dtype
        layout = (tuple(tensor.shape), tuple(tensor.stride()), tensor.requires_grad)
        if tensor.device.type == "meta":
            return _format.rebuild_meta_tensor, (dtype, *layout)
        data = tensor._storage_bytes()
        typed = dtype in _format.STORAGE_TYPES and data.numel() % dtype.itemsize == 0
        listed_as = dtype if typed else sampan.uint8
        # Empty storages share nothing, and PyTorch wants each under its tensor's own dtype.
        identity = tensor._storage_id() if data.numel() else object()
        storage = self.storages.setdefault(identity, _format.Storage(data, listed_as))
        self._keys.setdefault(id(storage), str(len(self._keys)))
        args = (storage, tensor.storage_offset(), *layout, _no_hooks())
        bits = {
            name: True for name, on in (("conj", tensor.is_conj()), ("neg", tensor.is_neg())) if on
        }
        flags = (bits,) if bits else ()
        if storage.dtype == dtype:
            return _format.rebuild_tensor, (*args, *flags)
        return _format.rebuild_tensor_as, (*args, dtype, *flags)


def _no_hooks() -> object:
    """The format has a place for a tensor's hooks, which is always empty."""
    return collections.OrderedDict()


def _refusal(what: str) -> pickle.PicklingError:
    return pickle.PicklingError(
        f"save: cannot store {what}. A checkpoint holds tensors, containers and plain values, and "
        "classes passed to sampan.serialization.add_safe_globals"
    )


def _add_entry(archive: zipfile.ZipFile, name: str, data: bytes | memoryview) -> None:
    """Add an entry whose data is aligned, so that a reader can map it into memory."""
    info = zipfile.ZipInfo(f"archive/{name}")
    info.external_attr = 0o644 << 16
    large = len(data) > zipfile.ZIP64_LIMIT
    start = archive.start_dir + _LOCAL_HEADER_BYTES + len(info.filename) + 4
    padding = -(start + (_ZIP64_FIELD_BYTES if large else 0)) % _ALIGNMENT
    info.extra = struct.pack("<2sH", b"FB", padding) + bytes(padding)
    with archive.open(info, "w", force_zip64=large) as entry:
        entry.write(data)


def _write_archive(file: IO[bytes], description: bytes, storages: list[_format.Storage]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        _add_entry(archive, "data.pkl", description)
        _add_entry(archive, "byteorder", sys.byteorder.encode())
        for key, storage in enumerate(storages):
            data = storage.data.cpu()
            with data._buffer() as view:
                _add_entry(archive, f"data/{key}", view)
        _add_entry(archive, "version", b"3\n")


def write(obj: object, target: Any, protocol: int, trusted: list[Any], strict: bool) -> list[Any]:
    """Write `obj` to a path or a binary file. Unless `strict`, return its untrusted classes."""
    is_path = isinstance(target, str | os.PathLike)
    if not is_path and not hasattr(target, "write"):
        raise TypeError(f"save: expected a path or a binary file, got {type(target).__name__}")
    description = io.BytesIO()
    pickler = _Pickler(description, protocol, trusted, strict)
    pickler.dump(obj)
    if pickler.untrusted:
        names = ", ".join(
            getattr(entry, "__qualname__", repr(entry)) for entry in pickler.untrusted
        )
        warnings.warn(
            f"save: the checkpoint refers to {names}. Another process loads it only once those "
            "have been passed to serialization.add_safe_globals",
            stacklevel=3,
        )
    with replacing(target) if is_path else contextlib.nullcontext(target) as file:
        _write_archive(file, description.getvalue(), list(pickler.storages.values()))
    return [entry for entry in pickler.untrusted if hasattr(entry, "__qualname__")]
