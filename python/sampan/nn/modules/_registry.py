"""The tables in which a module keeps its parameters, buffers and children."""

from __future__ import annotations

import weakref
from typing import Any, Self


class Registry(dict[str, Any]):
    """A dict whose entries are also plain attributes of its owner.

    `self.weight` is then an ordinary look-up and needs no `__getattr__`, while programs that write
    to `module._modules` or `module._parameters` directly still see the attribute follow.
    """

    __slots__ = ("_owner",)

    def __init__(self, owner: object, entries: Any = ()) -> None:
        # Weak, so that dropping a model frees its weights without waiting for the collector.
        self._owner = weakref.ref(owner)
        self.update(entries)

    def _attributes(self) -> dict[str, Any]:
        return getattr(self._owner(), "__dict__", {})

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, value)
        self._attributes()[name] = value

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._attributes().pop(name, None)

    def __ior__(self, other: Any) -> Self:  # type: ignore[override,misc]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())

    def update(self, *args: Any, **kwargs: Any) -> None:
        for name, value in dict(*args, **kwargs).items():
            self[name] = value

    def setdefault(self, name: str, default: Any = None) -> Any:
        if name not in self:
            self[name] = default
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            self._attributes().pop(name, None)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, Any]:
        name, value = super().popitem()
        self._attributes().pop(name, None)
        return name, value

    def clear(self) -> None:
        while self:
            self.popitem()
