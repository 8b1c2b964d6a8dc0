"""Modules that hold other modules or parameters."""

from __future__ import annotations

import itertools
import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from sampan import Tensor
from sampan.nn.modules.module import Module
from sampan.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


def _position(container: Any, index: int) -> int:
    position, size = operator.index(index), len(container)
    if not -size <= position < size:
        raise IndexError(f"index {index} is out of range for {type(container).__name__} of {size}")
    return position % size


class _ModuleSequence(Module):
    """The list operations of Sequential and ModuleList."""

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._from_items(list(self._modules.items())[index])
        return list(self._modules.values())[_position(self, index)]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(list(self._modules)[_position(self, index)], module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def __add__(self, modules: Iterable[Module]) -> Any:
        return self._from_items([]).extend([*self, *modules])

    def _from_items(self, items: list[tuple[str, Module]]) -> _ModuleSequence:
        raise NotImplementedError

    def _renumber(self, modules: list[Module]) -> None:
        self._modules = {str(i): module for i, module in enumerate(modules)}

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        # A slice keeps its names, so the name that the length gives may be taken.
        names = map(str, itertools.count(len(self)))
        self.add_module(next(name for name in names if name not in self._modules), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before position `index`."""
        modules = list(self)
        modules.insert(index, module)
        self.append(module)._renumber(modules)
        return self

    def pop(self, key: int | slice = -1) -> Any:
        """Remove and return the module at `key`."""
        module = self[key]
        del self[key]
        return module


class Sequential(_ModuleSequence):
    """Runs modules one after another. Takes the modules, or one mapping of names to modules."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            self.extend(args)

    def _from_items(self, items: list[tuple[str, Module]]) -> Sequential:
        return Sequential(dict(items))

    def __mul__(self, count: int) -> Sequential:
        if count <= 0:
            raise ValueError(f"a Sequential can be repeated 1 or more times, not {count}")
        return Sequential(*list(self) * count)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            input = module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list whose modules are registered."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def _from_items(self, items: list[tuple[str, Module]]) -> ModuleList:
        return ModuleList(module for _, module in items)

    def _child_reprs(self) -> list[str]:
        lines, first = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            label = f"({first}-{first + count - 1}): {count} x" if count > 1 else f"({first}):"
            lines.append(f"{label} {text}")
            first += count
        return lines


class _ModuleMapping(Module):
    """The dict operations of ModuleDict and ParameterDict, over the table `_entries()`."""

    def _entries(self) -> dict[str, Any]:
        raise NotImplementedError

    def __setitem__(self, key: str, value: Any) -> None:
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __delitem__(self, key: str) -> None:
        del self._entries()[key]

    def __len__(self) -> int:
        return len(self._entries())

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __contains__(self, key: str) -> bool:
        return key in self._entries()

    def keys(self) -> KeysView[str]:
        """The names, in the order of insertion."""
        return self._entries().keys()

    def values(self) -> ValuesView[Any]:
        """The entries."""
        return self._entries().values()

    def items(self) -> ItemsView[str, Any]:
        """Pairs of name and entry."""
        return self._entries().items()

    def pop(self, key: str) -> Any:
        """Remove and return an entry."""
        return self._entries().pop(key)

    def clear(self) -> None:
        """Remove every entry."""
        self._entries().clear()

    def update(self, entries: Any) -> None:
        """Add the entries of a mapping, or of an iterable of pairs."""
        for key, value in dict(entries).items():
            self[key] = value


class ModuleDict(_ModuleMapping):
    """A dict whose modules are registered."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def _entries(self) -> dict[str, Any]:
        return self._modules

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)


def _as_parameter(value: Any) -> Any:
    plain = isinstance(value, Tensor) and not isinstance(value, Parameter)
    return Parameter(value) if plain else value


def _describe_parameters(module: Module) -> str:
    return "\n".join(
        f"({name}): Parameter containing: [{p.dtype} of size {'x'.join(map(str, p.shape))}]"
        for name, p in module.named_parameters(recurse=False, remove_duplicate=False)
    )


class ParameterDict(_ModuleMapping):
    """A dict of parameters; plain tensors become parameters."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(() if parameters is None else parameters)

    def _entries(self) -> dict[str, Any]:
        return self._parameters

    def __setitem__(self, key: str, value: Tensor | None) -> None:
        self.register_parameter(key, _as_parameter(value))

    def get(self, key: str, default: Any = None) -> Any:
        """The entry at `key`, or `default`."""
        return self._parameters.get(key, default)

    def update(self, entries: Any) -> None:
        """Add entries; a plain dict's go in by sorted key, which is PyTorch's parameter order."""
        if type(entries) is dict:
            entries = [(key, entries[key]) for key in sorted(entries)]
        super().update(entries)

    def extra_repr(self) -> str:
        return _describe_parameters(self)


class ParameterList(Module):
    """A list of parameters; plain tensors become parameters."""

    def __init__(self, values: Iterable[Tensor | None] | None = None) -> None:
        super().__init__()
        if values is not None:
            self.extend(values)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._parameters.values())

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return ParameterList(list(self)[index])
        return self._parameters[str(_position(self, index))]

    def __setitem__(self, index: int, value: Tensor | None) -> None:
        self.register_parameter(str(_position(self, index)), _as_parameter(value))

    def __iadd__(self, values: Iterable[Tensor | None]) -> Self:
        return self.extend(values)

    def append(self, value: Tensor | None) -> Self:
        """Add a parameter at the end."""
        self.register_parameter(str(len(self)), _as_parameter(value))
        return self

    def extend(self, values: Iterable[Tensor | None]) -> Self:
        """Add parameters at the end."""
        if isinstance(values, Tensor):
            raise TypeError("ParameterList takes an iterable of tensors, not one Tensor")
        for value in list(values):
            self.append(value)
        return self

    def extra_repr(self) -> str:
        return _describe_parameters(self)
