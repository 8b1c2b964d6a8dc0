"""TorchScript's annotations. Code stays Python; `sampan.compile` is what makes it faster."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final, TypeVar

from sampan.nn import Module

__all__ = [
    "Final",
    "ScriptModule",
    "TracerWarning",
    "annotate",
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "script",
    "script_if_tracing",
    "script_method",
    "trace",
    "trace_module",
    "unused",
]

_T = TypeVar("_T")


class ScriptModule(Module):
    """A base class that adds nothing. `script` and `trace` do not make one."""


class TracerWarning(Warning):
    """For programs to filter. It is never issued."""


def script(obj: _T, optimize: object = None, example_inputs: object = None) -> _T:
    """`obj` itself."""
    return obj


def trace(
    func: _T,
    example_inputs: object = None,
    optimize: object = None,
    check_trace: bool = True,
    check_inputs: object = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    example_kwarg_inputs: Mapping[str, Any] | None = None,
) -> _T:
    """`func` itself, after one call on the examples. Its Python still runs at every call."""
    function: Any = func
    if example_kwarg_inputs is not None:
        function(**example_kwarg_inputs)
    elif example_inputs is not None:
        function(*example_inputs if isinstance(example_inputs, tuple | list) else [example_inputs])
    return func


def trace_module(mod: _T, inputs: Mapping[str, object], *args: Any, **kwargs: Any) -> _T:
    """`mod` itself, after `trace` of each named method."""
    for name, examples in inputs.items():
        trace(getattr(mod, name), examples, *args, **kwargs)
    return mod


def unused(fn: _T) -> _T:
    """`fn` itself."""
    return fn


export = script_if_tracing = script_method = unused


def ignore(drop: Any = False, **kwargs: Any) -> Any:
    """A decorator, with or without arguments, that changes nothing."""
    return drop if callable(drop) else unused


def annotate(the_type: object, the_value: _T) -> _T:
    """`the_value` itself."""
    return the_value


def is_scripting() -> bool:
    """Always False."""
    return False


def is_tracing() -> bool:
    """Always False."""
    return False
