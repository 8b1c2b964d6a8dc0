"""What `sampan.cuda` and `sampan.accelerator` are made of."""

from __future__ import annotations

import os

from sampan import _C

DeviceLike = _C.device | str | int | None


def current_type() -> str | None:
    """The type of accelerator that is meant where none is named.

    OpenCL counts only once it is in use, because it often stands for the host's own processor.
    """
    if chosen := os.environ.get("SAMPAN_ACCELERATOR"):
        return _C.device(chosen).type
    if opened := _C._open_runtimes():
        return opened[0].device.type
    names = (name for name in _C._accelerator_types() if name != "opencl")
    return next((name for name in names if _C._device_count(_C.device(name))), None)


def runtime_of(device: DeviceLike, kind: str | None = None) -> _C._Runtime:
    """The device that is meant, which must be of type `kind` if that is given."""
    if device is None or isinstance(device, int):
        if (kind := kind or current_type()) is None:
            raise RuntimeError("no accelerator is available")
        device = _C.device(kind, device)
    place = _C.device(device)
    if kind not in (None, place.type):
        raise ValueError(f"expected a {kind} device, but got '{place}'")
    return _C._runtime(place)
