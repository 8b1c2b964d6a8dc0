"""TorchScript's annotations. Code stays Python; `sampan.compile` is what makes it faster."""

from __future__ import annotations

from typing import Any, Final, TypeVar

from sampan.nn import Module as ScriptModule

__all__ = [
    "Final",
    "ScriptModule",
    "annotate",
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "script",
    "script_if_tracing",
    "script_method",
    "unused",
]

_T = TypeVar("_T")


def script(obj: _T, optimize: object = None, example_inputs: object = None) -> _T:
    """`obj` itself."""
    return obj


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
