"""The accelerator, whichever kind it is: a GPU if there is one, or else a plug-in's device."""

from __future__ import annotations

import contextlib as _contextlib
from collections.abc import Iterator as _Iterator

from sampan import _C, _devices
from sampan._devices.module import module_of as _module_of
from sampan._devices.plugins import load_plugin as load_plugin

_module = _module_of(None)

current_device_index = _module.current_device
current_stream = _module.current_stream
device_count = _module.device_count
device_index = _module.device
empty_cache = _module.empty_cache
is_available = _module.is_available
max_memory_allocated = _module.max_memory_allocated
max_memory_reserved = _module.max_memory_reserved
memory_allocated = _module.memory_allocated
memory_reserved = _module.memory_reserved
memory_stats = _module.memory_stats
reset_peak_memory_stats = _module.reset_peak_memory_stats
set_device_index = _module.set_device
set_stream = _module.set_stream
synchronize = _module.synchronize


def current_accelerator(check_available: bool = False) -> _C.device | None:
    """The accelerator's type of device, or None without one."""
    kind = _devices.current_type()
    return _C.device(kind) if kind and (not check_available or is_available()) else None


def fallback_counts() -> dict[str, int]:
    """How often each operation has run on the CPU because a device had no kernel for it."""
    return _C._fallback_counts()


def reset_fallback_counts() -> None:
    """Forget the counts, and which operations have warned."""
    _C._reset_fallback_counts()


@_contextlib.contextmanager
def forbid_fallback() -> _Iterator[None]:
    """Within it, on every thread, an operation that would fall back to the CPU raises instead."""
    allowed = _C._allow_fallback(False)
    try:
        yield
    finally:
        _C._allow_fallback(allowed)
