"""Tables of hooks, and the handles that take a hook out again."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, Self

_ids = itertools.count()


class RemovableHandle:
    """Removes a hook on `remove()`, or at the end of a `with` block."""

    def __init__(self, remove: Callable[[], object]) -> None:
        self._remove = remove

    def remove(self) -> None:
        """Remove the hook; a second call does nothing."""
        self._remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def _discard(hooks: dict[int, Any], key: int) -> None:
    hooks.pop(key, None)


def add_hook(hooks: dict[int, Any], hook: object, prepend: bool = False) -> RemovableHandle:
    """Put `hook` last in `hooks`, or first."""
    # An unpickled table holds keys that another process counted.
    key = next(key for key in _ids if key not in hooks)
    later = dict(hooks) if prepend else {}
    if later:
        hooks.clear()
    hooks[key] = hook
    hooks.update(later)
    return RemovableHandle(functools.partial(_discard, hooks, key))
