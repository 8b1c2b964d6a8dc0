"""Generators of random numbers. The default one is seeded from the system unless you seed it."""

from __future__ import annotations

import contextlib
import operator
import os
import struct
from collections.abc import Iterable, Iterator
from typing import Any, Self

from sampan import _C, _types
from sampan._functions import tensor
from sampan._tensor import Tensor

__all__ = [
    "Generator",
    "default_generator",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]

_STATE = struct.Struct("<QQ")  # Philox's key, and the number of operations that have drawn from it
_UNSEEDED = 67280421310721  # what a new generator starts from in PyTorch too


class Generator(_C.GeneratorBase):
    """A stream of random numbers of its own, for the `generator` argument of an operation."""

    __module__ = "sampan"
    device = _C.device("cpu")

    def __init__(self, device: _C.device | str = "cpu") -> None:
        if (place := _C.device(device)).type != "cpu":
            self.device = _C._runtime(place).device
        super().__init__(_UNSEEDED)

    def manual_seed(self, seed: int) -> Self:
        """Restart from `seed`. Returns this generator."""
        seed = operator.index(seed)
        if not -(2**63) <= seed < 2**64:
            raise RuntimeError(f"manual_seed: seed {seed} does not fit in 64 bits")
        self._state = (seed % 2**64, 0)
        return self

    def seed(self) -> int:
        """Restart from a seed that the system picks, and return that."""
        return self.manual_seed(int.from_bytes(os.urandom(8)) >> 1).initial_seed()

    def initial_seed(self) -> int:
        """The seed."""
        return self._state[0]

    def get_state(self) -> Tensor:
        """The state, as a uint8 tensor."""
        return tensor(list(_STATE.pack(*self._state)), dtype=_types.uint8, device="cpu")

    def set_state(self, new_state: Tensor) -> Self:
        """Go back to what `get_state` returned. Returns this generator."""
        if not isinstance(new_state, Tensor) or new_state.dtype is not _types.uint8:
            raise TypeError("set_state: expected the uint8 tensor that get_state() returns")
        if new_state.shape != (_STATE.size,):
            raise RuntimeError(
                f"set_state: expected {_STATE.size} bytes, but the shape is "
                f"{list(new_state.shape)}; "
                "another framework's state cannot be used"
            )
        self._state = _STATE.unpack(bytes(new_state.tolist()))
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (str(self.device),), self._state

    def __setstate__(self, state: tuple[int, int]) -> None:
        self._state = state


def _generator_of(device: _C.device) -> Generator:
    """The one that operations on `device` use when they are given none."""
    generator = Generator.__new__(Generator)
    _C.GeneratorBase.__init__(generator, device)
    generator.device = device
    return generator


default_generator = _generator_of(_C.device("cpu"))


def manual_seed(seed: int) -> Generator:
    """Seed the default generator of every device, and return the CPU's."""
    _C._seed_accelerators(default_generator.manual_seed(int(seed)).initial_seed(), None)
    return default_generator


def seed() -> int:
    """Seed the default generator of every device with what the system picks, and return that."""
    return manual_seed(default_generator.seed()).initial_seed()


initial_seed = default_generator.initial_seed
get_rng_state = default_generator.get_state


def set_rng_state(new_state: Tensor) -> None:
    """Put the default generator back to what `get_rng_state` returned."""
    default_generator.set_state(new_state)


@contextlib.contextmanager
def fork_rng(
    devices: Iterable[int | str | _C.device] | None = None,
    enabled: bool = True,
    device_type: str = "cuda",
) -> Iterator[None]:
    """After the block, put back the default generators of the CPU and of these devices, or all."""
    generators = [default_generator] if enabled else []
    if enabled and device_type not in ("cpu", "meta"):
        for each in range(_C._device_count(_C.device(device_type))) if devices is None else devices:
            place = _C.device(device_type, each) if isinstance(each, int) else _C.device(each)
            generators.append(_generator_of(place))
    states = [generator._state for generator in generators]
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator._state = state
