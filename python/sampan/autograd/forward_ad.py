"""Forward mode by dual tensors, which carry a tangent through the operations of a `with` block."""

from __future__ import annotations

import contextlib
import threading
from typing import NamedTuple

from sampan import _C
from sampan._tensor import Tensor

__all__ = [
    "UnpackedDualTensor",
    "dual_level",
    "enter_dual_level",
    "exit_dual_level",
    "make_dual",
    "unpack_dual",
]


class _Thread(threading.local):
    level: _C._DualLevel | None = None


_thread = _Thread()


class UnpackedDualTensor(NamedTuple):
    """A value, and its tangent if it has one."""

    primal: Tensor
    tangent: Tensor | None


def _current(caller: str, level: int | None) -> _C._DualLevel:
    if _thread.level is None or level not in (None, 0):
        which = "no" if level is None else f"no {level} as a"
        raise RuntimeError(f"{caller}: there is {which} dual level; use `with dual_level():`")
    return _thread.level


def enter_dual_level() -> int:
    """Start carrying tangents on this thread. Levels do not nest, so the result is always 0."""
    if _thread.level is not None:
        raise RuntimeError("dual levels do not nest; func.jvp does")
    _thread.level = _C._DualLevel()
    _thread.level.enter()
    return 0


def exit_dual_level(*, level: int | None = None) -> None:
    """Stop carrying tangents. Dual tensors become their primals."""
    _current("exit_dual_level", level).leave()
    _thread.level = None


class dual_level(contextlib.ContextDecorator):
    """The block in which dual tensors are made and unpacked."""

    def __enter__(self) -> int:
        return enter_dual_level()

    def __exit__(self, *exception: object) -> None:
        exit_dual_level()


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """`tensor`, moving in the direction of `tangent`."""
    return _current("make_dual", level).make_dual(tensor, tangent)


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """The primal and the tangent."""
    if _thread.level is None:
        return UnpackedDualTensor(tensor, None)
    return UnpackedDualTensor(*_current("unpack_dual", level).unpack(tensor))
