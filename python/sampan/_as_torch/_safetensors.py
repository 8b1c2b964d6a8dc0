"""`safetensors.torch`, on Sampan's own reader and writer."""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, module_from_spec
from typing import Any, Self

from sampan import _C, Tensor, safetensors
from sampan.nn import Module
from sampan.safetensors import _Path, save_file

__all__ = ["load", "load_file", "load_model", "safe_open", "save", "save_file", "save_model"]


def save(tensors: Mapping[str, Tensor], metadata: Mapping[str, str] | None = None) -> bytes:
    """The bytes that `save_file` would write."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        save_file(tensors, path := os.path.join(folder, "tensors"), metadata)
        with open(path, "rb") as file:
            return file.read()


def load(data: bytes) -> dict[str, Tensor]:
    """The tensors in the bytes of a file."""
    import tempfile

    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        return safetensors.load_file(file.name)


def _maps(backend: str) -> bool:
    if backend not in ("mmap", "pread"):
        raise ValueError(f"backend must be 'mmap' or 'pread', but it is {backend!r}")
    return backend == "mmap"


def load_file(filename: _Path, device: str = "cpu", *, backend: str = "mmap") -> dict[str, Tensor]:
    """The tensors of a file, which is mapped into memory unless `backend` is "pread"."""
    return safetensors.load_file(filename, device, mmap=_maps(backend))


def storage_ptr(tensor: Tensor) -> int:
    """A number that tensors have in common if they share a storage."""
    return 0 if tensor.is_meta else tensor._storage_id()


def storage_size(tensor: Tensor) -> int:
    """The bytes of the tensor's whole storage."""
    return tensor.untyped_storage().nbytes()


def _tied_names(model: Module) -> list[list[str]]:
    groups: dict[int, list[str]] = {}
    for name, tensor in model.state_dict(keep_vars=True).items():
        groups.setdefault(id(tensor), []).append(name)
    return [sorted(names) for names in groups.values()]


def save_model(
    model: Module,
    filename: _Path,
    metadata: Mapping[str, str] | None = None,
    force_contiguous: bool = True,
) -> None:
    """Saves a model's state, with a tied tensor only under its first name. Any layout is saved."""
    state, groups = model.state_dict(), _tied_names(model)
    dropped = {name: first for first, *others in groups for name in others}
    save_file(
        {first: state[first] for first, *_ in groups}, filename, {**dropped, **(metadata or {})}
    )


def load_model(
    model: Module,
    filename: _Path,
    strict: bool = True,
    device: str = "cpu",
    *,
    backend: str = "mmap",
) -> tuple[list[str], list[str]]:
    """Loads what `save_model` wrote, and returns the missing and the unexpected names."""
    state = load_file(filename, device, backend=backend)
    for names in _tied_names(model):
        if present := [state[name] for name in names if name in state]:
            state = dict.fromkeys(names, present[0]) | state
    missing, unexpected = model.load_state_dict(state, strict)
    return missing, unexpected


class _Slice:
    def __init__(self, reader: _C._SafetensorsReader, name: str, device: str, maps: bool) -> None:
        self._fetch = functools.partial(reader.get, name, maps)
        self._described, self._device = reader.describe(name), device

    def __getitem__(self, index: Any) -> Tensor:
        whole = self._fetch()
        part = whole[index]
        # A view of a part would keep the whole alive, and be saved with it.
        return part.to(self._device, copy=part.numel() < whole.numel())

    def get_shape(self) -> list[int]:
        return list(self._described.shape)

    def get_dtype(self) -> str:
        name = str(self._described.dtype).rpartition(".")[2]
        for kind, code in (
            ("bfloat", "BF"),
            ("float", "F"),
            ("uint", "U"),
            ("int", "I"),
            ("complex", "C"),
        ):
            name = name.replace(kind, code)
        return name.upper()


class _File:
    def __init__(self, filename: _Path, device: str, *, backend: str = "mmap") -> None:
        self._device, self._maps = device, _maps(backend)
        self._opened = [_C._SafetensorsReader(os.fsencode(filename))]

    @property
    def _reader(self) -> _C._SafetensorsReader:
        if not self._opened:
            raise ValueError("safe_open: the file has been closed")
        return self._opened[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._opened.clear()

    def keys(self) -> list[str]:
        return sorted(self._reader.names())

    def offset_keys(self) -> list[str]:
        return self._reader.names()

    def metadata(self) -> dict[str, str] | None:
        return self._reader.metadata() or None

    def get_tensor(self, name: str) -> Tensor:
        return self._reader.get(name, self._maps).to(self._device)

    def get_tensors(self) -> dict[str, Tensor]:
        return {name: self.get_tensor(name) for name in self.offset_keys()}

    def get_slice(self, name: str) -> _Slice:
        return _Slice(self._reader, name, self._device, self._maps)


_library_open: Any = None


def safe_open(filename: _Path, framework: str, device: str = "cpu", **options: Any) -> Any:
    """A file whose tensors are fetched by name. Other frameworks go to the safetensors library."""
    if framework in ("pt", "torch", "pytorch"):
        return _File(filename, device, **options)
    if _library_open is None:
        raise ValueError(f"safe_open: framework {framework!r} needs the safetensors package")
    return _library_open(filename, framework, device, **options)


def install() -> None:
    global _library_open
    if find_spec("safetensors") is None:
        spec = ModuleSpec("safetensors", None, is_package=True)
        sys.modules["safetensors"] = module_from_spec(spec)
    package = vars(importlib.import_module("safetensors"))
    _library_open = package.get("safe_open")
    sys.modules["safetensors.torch"] = sys.modules[__name__]
    package.update(safe_open=safe_open, torch=sys.modules[__name__])
