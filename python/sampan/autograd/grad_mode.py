"""Switching the recording of operations on and off, for the current thread."""

from __future__ import annotations

import functools
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from sampan import _C

__all__ = ["enable_grad", "inference_mode", "no_grad", "set_grad_enabled"]

_F = TypeVar("_F", bound=Callable[..., Any])
_CO_GENERATOR = 0x20  # inspect has this too, but is slow to import


def _drive(steps: Generator[Any, Any, Any], enabled: bool) -> Generator[Any, Any, Any]:
    """Run a generator in a mode, which its consumer must not see between the steps."""
    resume: Callable[[Any], Any] = steps.send
    value: Any = None
    while True:
        try:
            with _Mode(enabled):
                item = resume(value)
        except StopIteration as stop:
            return stop.value
        try:
            resume, value = steps.send, (yield item)
        except GeneratorExit:
            with _Mode(enabled):
                steps.close()
            raise
        except BaseException as error:
            resume, value = steps.throw, error


class _Mode:
    """A context manager and a decorator."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(_C.is_grad_enabled())
        _C._set_grad_enabled(self._enabled)

    def __exit__(self, *exception: object) -> None:
        _C._set_grad_enabled(self._outer.pop())

    def __call__(self, function: _F) -> _F:
        enabled = self._enabled

        def run(*args: Any, **kwargs: Any) -> Any:
            outer = _C.is_grad_enabled()
            _C._set_grad_enabled(enabled)
            try:
                return function(*args, **kwargs)
            finally:
                _C._set_grad_enabled(outer)

        def generate(*args: Any, **kwargs: Any) -> Any:
            return (yield from _drive(function(*args, **kwargs), enabled))

        flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
        return cast(_F, functools.wraps(function)(generate if flags & _CO_GENERATOR else run))


class _BareMode(_Mode):
    """A mode that also decorates without parentheses."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls()(args[0]) if args and callable(args[0]) else super().__new__(cls)


class no_grad(_BareMode):
    """Record nothing, within a `with` block or a decorated function."""

    def __init__(self) -> None:
        super().__init__(False)


class enable_grad(_BareMode):
    """Record operations, even inside `no_grad`."""

    def __init__(self) -> None:
        super().__init__(True)


class inference_mode(_BareMode):
    """The same as `no_grad`; with `mode=False`, as `enable_grad`."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__(not mode)


class set_grad_enabled(_Mode):
    """Switch recording at once. As a context manager or decorator, switch it back afterwards."""

    def __init__(self, mode: bool) -> None:
        super().__init__(bool(mode))
        self._before = _C.is_grad_enabled()
        _C._set_grad_enabled(self._enabled)

    def __enter__(self) -> None:
        _C._set_grad_enabled(self._enabled)

    def __exit__(self, *exception: object) -> None:
        _C._set_grad_enabled(self._before)

    def __call__(self, function: _F) -> _F:
        _C._set_grad_enabled(self._before)
        return super().__call__(function)
