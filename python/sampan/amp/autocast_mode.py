"""Choosing a half type for the operations that are safe in one."""

from __future__ import annotations

import contextlib
import copy
import functools
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

from sampan import _C, _pytree, _types
from sampan._tensor import Tensor

__all__ = ["autocast", "custom_bwd", "custom_fwd", "get_autocast_dtype", "is_autocast_enabled"]


def _is_available(caller: str, device_type: str, enabled: bool) -> bool:
    """Whether there is such a device. Asking for mixed precision on an absent one warns."""
    if not isinstance(device_type, str):
        raise ValueError(f"{caller}: expected a device type such as 'cpu', but got {device_type!r}")
    device = _C.device(device_type)
    available = device.type == "cpu" or _C._device_count(device) > 0
    if enabled and not available:
        warnings.warn(f"{caller}: there is no {device_type} device, so it is off", stacklevel=3)
    return available


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on for this thread and type of device."""
    return (
        _is_available("is_autocast_enabled", device_type, False) and _C._get_autocast() is not None
    )


def get_autocast_dtype(device_type: str) -> _types.dtype:
    """The half type that autocast uses, or would by default."""
    if not _is_available("get_autocast_dtype", device_type, False):
        return _types.float16
    return _C._get_autocast() or (_types.bfloat16 if device_type == "cpu" else _types.float16)


class autocast(contextlib.ContextDecorator):
    """Within it, matrix products, convolutions and attention run in `dtype`, and losses in float32.

    float64 tensors are left alone. `dtype` is bfloat16 on the CPU and
    float16 elsewhere by default. `cache_enabled` cannot change
    a result, and does nothing.
    """

    def __init__(
        self,
        device_type: str,
        dtype: _types.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self._applies = _is_available("autocast", device_type, enabled)
        if enabled and self._applies and dtype not in (None, _types.bfloat16, _types.float16):
            warnings.warn(f"autocast: {dtype} is not a half type, so it is off", stacklevel=2)
            enabled = False
        self._device_type, self._dtype, self._enabled = device_type, dtype, enabled
        self._outer: tuple[_types.dtype | None, ...] = ()

    def _recreate_cm(self) -> Self:
        return copy.copy(self)  # a decorated function may run on several threads at once

    def __enter__(self) -> Self:
        self._outer += (_C._get_autocast(),)
        if self._applies:
            dtype = self._dtype or get_autocast_dtype(self._device_type)
            _C._set_autocast(dtype if self._enabled else None)
        return self

    def __exit__(self, *exception: object) -> None:
        _C._set_autocast(self._outer[-1])
        self._outer = self._outer[:-1]


@contextlib.contextmanager
def _autocasting_to(dtype: _types.dtype | None) -> Iterator[None]:
    outer = _C._get_autocast()
    _C._set_autocast(dtype)
    try:
        yield
    finally:
        _C._set_autocast(outer)


def custom_fwd(
    fwd: Callable[..., Any] | None = None,
    *,
    device_type: str,
    cast_inputs: _types.dtype | None = None,
) -> Any:
    """Decorates a Function's `forward`. Under autocast, `cast_inputs` fixes its dtype instead."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    def cast(x: object) -> object:
        eligible = isinstance(x, Tensor) and x.is_floating_point() and x.dtype != _types.float64
        return x.to(cast_inputs) if isinstance(x, Tensor) and eligible else x

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        ctx._autocast = _C._get_autocast()
        if cast_inputs is not None and is_autocast_enabled(device_type):
            ctx._autocast, (args, kwargs) = None, _pytree.tree_map(cast, (args, kwargs))
        with _autocasting_to(ctx._autocast):
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorates a Function's `backward`, to run with the autocast that `custom_fwd` did."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any) -> Any:
        with _autocasting_to(ctx._autocast):
            return bwd(ctx, *args)

    return backward
