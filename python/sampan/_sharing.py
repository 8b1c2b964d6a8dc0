"""Tensors in memory that other processes see too."""

from __future__ import annotations

import io
import os
import pickle
from collections.abc import Callable
from multiprocessing import reduction
from typing import Any

from sampan import _C, Tensor
from sampan._pickling import as_class, view_of_bytes, with_bits


def share(tensor: Tensor) -> None:
    """Move a CPU tensor's storage to shared memory, and have `multiprocessing` send it as such."""
    if not tensor._share_storage():
        # Pinned memory and a compiled function's results cannot move, so views stay behind.
        tensor.data = tensor.detach().clone()
        if not tensor._share_storage():
            raise RuntimeError("share_memory_: cannot share a tensor inside compile or export")
    _send_by_descriptor(Tensor)


def _send_by_descriptor(kind: type[Tensor]) -> None:
    reduction.ForkingPickler.register(kind, _reduce_for_child)
    for subclass in kind.__subclasses__():
        _send_by_descriptor(subclass)


def _reduce(tensor: Tensor, handle: Callable[[int], Any]) -> Any:
    if (descriptor := tensor._shared_descriptor()) < 0:
        return tensor.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    layout = tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.storage_offset()
    memory = handle(descriptor), len(tensor._storage_bytes())
    flags = tensor.is_conj(), tensor.is_neg(), tensor.requires_grad
    return _rebuild, (type(tensor), *memory, layout, *flags), vars(tensor) or None


def _rebuild(
    kind: type[Tensor], handle: Any, count: int, layout: Any, conj: bool, neg: bool, grad: bool
) -> Tensor:
    descriptor = os.open(handle, os.O_RDWR) if isinstance(handle, str) else handle.detach()
    try:
        data = _C._map_shared(descriptor, count)
    finally:
        os.close(descriptor)
    _send_by_descriptor(Tensor)
    return as_class(kind, with_bits(view_of_bytes(data, *layout), conj, neg), grad)


def _reduce_for_child(tensor: Tensor) -> Any:
    # Starting a process passes each descriptor once, and its tensors each close their own.
    from multiprocessing.resource_sharer import DupFd

    return _reduce(tensor, DupFd)


class SharingPickler(pickle.Pickler):
    """Names shared tensors by this process's open files, which last as long as the pickler."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._kept: list[Tensor] = []

    def reducer_override(self, obj: object) -> Any:
        if not isinstance(obj, Tensor) or obj._shared_descriptor() < 0:
            return NotImplemented
        self._kept.append(obj.detach())
        return _reduce(obj, f"/proc/{os.getpid()}/fd/{{}}".format)
