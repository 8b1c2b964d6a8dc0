"""Building a module without filling it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from sampan.nn.modules.module import Module

__all__ = ["skip_init"]

_M = TypeVar("_M", bound=Module)


def skip_init(module_cls: Callable[..., _M], *args: Any, **kwargs: Any) -> _M:
    """A module whose tensors are not initialised. Its class must take the argument `device`."""
    device = kwargs.pop("device", None) or "cpu"
    return module_cls(*args, device="meta", **kwargs).to_empty(device=device)
