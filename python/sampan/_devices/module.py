"""The functions that every type of accelerator has."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Iterable
from typing import TypeVar

from sampan import _C, Tensor, _types
from sampan._devices import DeviceLike, current_type, graphs, runtime_of, streams
from sampan.random import Generator, _generator_of

_T = TypeVar("_T")


class DeviceModule:
    """What `sampan.cuda` has, for one type of device, or for the current accelerator's.

    A `device` argument is a device, an index, or None for the current device.
    """

    graph = staticmethod(graphs.graph)
    graph_pool_handle = staticmethod(graphs.graph_pool_handle)
    set_stream = staticmethod(streams.set_stream)
    stream = staticmethod(streams.stream)

    def __init__(self, kind: str | None) -> None:
        self._kind = kind
        self.Stream = self._own(streams.Stream)
        self.Event = self._own(streams.Event)
        self.Graph = self.CUDAGraph = self._own(graphs.Graph)

    def __repr__(self) -> str:
        return f"<the module of {self._kind} devices>"

    def _own(self, base: type[_T]) -> type[_T]:
        return type(base.__name__, (base,), {"_kind": self._kind, "__doc__": base.__doc__})

    def _runtime(self, device: DeviceLike) -> _C._Runtime:
        return runtime_of(device, self._kind)

    def _opened(self) -> list[_C._Runtime]:
        return [r for r in _C._open_runtimes() if self._kind in (None, r.device.type)]

    def device_count(self) -> int:
        """The number of devices; 0 without a driver."""
        kind = self._kind or current_type()
        return _C._device_count(_C.device(kind)) if kind else 0

    def is_available(self) -> bool:
        """Whether there is a device."""
        return self.device_count() > 0

    def is_initialized(self) -> bool:
        """Whether a device has been used."""
        return bool(self._opened())

    def current_device(self) -> int:
        """The index of this thread's current device."""
        return self._runtime(None).device.index or 0

    def set_device(self, device: DeviceLike) -> None:
        """Choose this thread's current device. A negative index changes nothing."""
        if not (isinstance(device, int) and device < 0):
            _C._set_device(self._runtime(device).device)

    def device(self, device: DeviceLike) -> contextlib.AbstractContextManager[None]:
        """Within it, `device` is the current one. None or a negative index changes nothing."""
        if device is None or (isinstance(device, int) and device < 0):
            return contextlib.nullcontext()
        return streams.on_device(self._runtime(device).device)

    def synchronize(self, device: DeviceLike = None) -> None:
        """Wait for all of a device's work, and raise for any bad value that a kernel met."""
        self._runtime(device).synchronize()

    def get_device_properties(self, device: DeviceLike = None) -> types.SimpleNamespace:
        """The device's name, memory, lanes, dtypes and so on, as attributes."""
        return types.SimpleNamespace(**self._runtime(device).properties())

    def get_device_name(self, device: DeviceLike = None) -> str:
        """The name that the driver gives the device."""
        return str(self.get_device_properties(device).name)

    def get_device_capability(self, device: DeviceLike = None) -> tuple[int, int]:
        """The major and minor version of the device's architecture."""
        properties = self.get_device_properties(device)
        return properties.major, properties.minor

    def is_bf16_supported(self, including_emulation: bool = True) -> bool:
        """Whether there is a device that takes bfloat16; without emulation, in its tensor cores."""
        if not self.is_available():
            return False
        properties = self.get_device_properties()
        return _types.bfloat16 in properties.dtypes and (
            including_emulation or properties.major >= 8
        )

    def current_stream(self, device: DeviceLike = None) -> streams.Stream:
        """The stream that this thread's operations on a device use."""
        return self.Stream._wrap(self._runtime(device).current_stream())

    def default_stream(self, device: DeviceLike = None) -> streams.Stream:
        """The stream that every thread starts with."""
        return self.get_stream(0, device)

    def stream_count(self, device: DeviceLike = None) -> int:
        """The number of streams that have scratch of their own, which the environment sets."""
        return self._runtime(device).stream_count()

    def get_stream(self, index: int, device: DeviceLike = None) -> streams.Stream:
        """One of the streams that have scratch of their own."""
        return self.Stream._wrap(self._runtime(device).stream(index))

    def is_current_stream_capturing(self) -> bool:
        """Whether operations are being captured in a graph."""
        return self.is_initialized() and self._runtime(None).current_stream().is_capturing()

    def memory_stats(self, device: DeviceLike = None) -> dict[str, int]:
        """The allocator's counters; none before a device has been used."""
        return self._runtime(device).memory_stats() if self.is_initialized() else {}

    def memory_allocated(self, device: DeviceLike = None) -> int:
        """The bytes that tensors hold."""
        return self.memory_stats(device).get("allocated_bytes.all.current", 0)

    def max_memory_allocated(self, device: DeviceLike = None) -> int:
        """The most bytes that tensors have held."""
        return self.memory_stats(device).get("allocated_bytes.all.peak", 0)

    def memory_reserved(self, device: DeviceLike = None) -> int:
        """The bytes that the allocator has from the driver."""
        return self.memory_stats(device).get("reserved_bytes.all.current", 0)

    def max_memory_reserved(self, device: DeviceLike = None) -> int:
        """The most bytes that the allocator has had from the driver."""
        return self.memory_stats(device).get("reserved_bytes.all.peak", 0)

    def memory_summary(self, device: DeviceLike = None, abbreviated: bool = False) -> str:
        """The allocator's counters, a line each; if `abbreviated`, only those of bytes."""
        stats = self.memory_stats(device)
        names = [name for name in sorted(stats) if "bytes" in name or not abbreviated]
        return "\n".join(f"{name:32}{stats[name]:>16,}" for name in names)

    def reset_peak_memory_stats(self, device: DeviceLike = None) -> None:
        """Start the peaks again from what is held now."""
        self._runtime(device).reset_peaks()

    def mem_get_info(self, device: DeviceLike = None) -> tuple[int, int]:
        """The free and total bytes. If the driver cannot tell, only this process's use counts."""
        total, free = (
            self.get_device_properties(device).total_memory,
            self._runtime(device).free_memory(),
        )
        return total - self.memory_reserved(device) if free is None else free, total

    def empty_cache(self) -> None:
        """Give the memory that no tensor or graph holds back to the driver."""
        for runtime in self._opened():
            runtime.empty_cache()

    def _generator(self, device: DeviceLike = None) -> Generator:
        return _generator_of(self._runtime(device).device)

    def manual_seed(self, seed: int) -> None:
        """Seed the current device's generator, if there is a device."""
        if self.is_available():
            self._generator().manual_seed(seed)

    def manual_seed_all(self, seed: int) -> None:
        """Seed every device's generator."""
        only = _C.device(self._kind) if self._kind else None
        _C._seed_accelerators(Generator().manual_seed(seed).initial_seed(), only)

    def initial_seed(self) -> int:
        """The seed of the current device's generator."""
        return self._generator().initial_seed()

    def get_rng_state(self, device: DeviceLike = None) -> Tensor:
        """The state of a device's generator."""
        return self._generator(device).get_state()

    def set_rng_state(self, new_state: Tensor, device: DeviceLike = None) -> None:
        """Put a device's generator back to what `get_rng_state` returned."""
        self._generator(device).set_state(new_state)

    def get_rng_state_all(self) -> list[Tensor]:
        """The state of each device's generator."""
        return [self.get_rng_state(index) for index in range(self.device_count())]

    def set_rng_state_all(self, new_states: Iterable[Tensor]) -> None:
        """Put the generators back to what `get_rng_state_all` returned."""
        for index, state in enumerate(new_states):
            self.set_rng_state(state, index)

    def seed(self) -> None:
        """Seed the current device's generator at random, if there is a device."""
        self.manual_seed(Generator().seed())

    def seed_all(self) -> None:
        """Give every device's generator the same random seed."""
        self.manual_seed_all(Generator().seed())


module_of = functools.cache(DeviceModule)


def get_device_module(device: _C.device | str | None = None) -> DeviceModule:
    """What `sampan.cuda` has, for the type of `device` or of the current accelerator."""
    kind = current_type() if device is None else _C.device(device).type
    if kind not in _C._accelerator_types():
        raise RuntimeError(f"get_device_module: {device or 'no device'} is not an accelerator")
    return module_of(kind)
