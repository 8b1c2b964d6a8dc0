"""How inputs and outputs are nested, as data that JSON can hold.

A spec is a kind and what it holds: ["tensor"], ["size"], ["constant", value], or a container's
kind, its pairs of a key and a spec, and for a named tuple its name.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator
from typing import Any

from sampan import _C
from sampan._tensor import Tensor
from sampan._types import Size

Spec = list[Any]

_CONSTANTS = (type(None), bool, int, float, str)
_SEQUENCES: dict[str, Any] = {"Size": Size, "tuple": tuple, "list": list}


def flatten(tree: Any, path: str, leaves: dict[str, Any]) -> Spec:
    """Describes `tree`, and adds its tensors and symbolic sizes to `leaves` by their paths."""
    if isinstance(tree, Tensor | _C.SymInt):
        while path in leaves:
            path += "_"
        leaves[path] = tree
        return ["tensor" if isinstance(tree, Tensor) else "size"]
    if isinstance(tree, _CONSTANTS):
        return ["constant", tree]
    name = []
    if isinstance(tree, dict) and all(isinstance(key, str | int) for key in tree):
        kind, items = "dict", list(tree.items())
    elif isinstance(tree, tuple) and hasattr(tree, "_fields"):
        kind, items = "namedtuple", list(zip(tree._fields, tree, strict=True))
        name = [type(tree).__name__]
    elif isinstance(tree, tuple | list):
        kind = next(kind for kind, type_ in _SEQUENCES.items() if isinstance(tree, type_))
        items = list(enumerate(tree))
    else:
        raise TypeError(
            f"export: {path} is a {type(tree).__name__}; use tensors, None, numbers and strings, "
            "in tuples, lists and dicts whose keys are strings or integers"
        )
    return [kind, [[key, flatten(child, f"{path}.{key}", leaves)] for key, child in items], *name]


@functools.lru_cache(maxsize=256)
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return collections.namedtuple(name, fields, rename=True)


def rebuild(spec: Spec, leaves: Iterator[Any]) -> Any:
    """The opposite of `flatten`."""
    match spec:
        case ["tensor" | "size"]:
            for leaf in leaves:
                return leaf
        case ["constant", value] if isinstance(value, _CONSTANTS):
            return value
        case ["dict", items]:
            return {key: rebuild(child, leaves) for key, child in items}
        case ["namedtuple", items, str(name)]:
            values = [rebuild(child, leaves) for _, child in items]
            return _named_tuple(name, tuple(key for key, _ in items))._make(values)
        case [str(kind), items] if kind in _SEQUENCES:
            return _SEQUENCES[kind]([rebuild(child, leaves) for _, child in items])
    raise ValueError("the nesting does not fit the graph")


def match(spec: Spec, tree: Any, path: str, tensors: list[Tensor]) -> None:
    """Checks that an argument is nested as its example was, and appends its tensors."""
    kind = spec[0]
    if kind == "tensor":
        if not isinstance(tree, Tensor):
            raise TypeError(f"input {path!r} must be a Tensor, not {type(tree).__name__}")
        tensors.append(tree)
    elif kind == "constant":
        if not isinstance(tree, _CONSTANTS) or repr(tree) != repr(spec[1]):
            raise RuntimeError(
                f"input {path!r} was exported as the constant {spec[1]!r}, but it is {tree!r}"
            )
    else:
        keys = [key for key, _ in spec[1]]
        if kind == "dict":
            if not isinstance(tree, dict) or tree.keys() != set(keys):
                raise TypeError(f"input {path!r} must be a dict with the keys {keys}")
            tree = [tree[key] for key in keys]
        elif not isinstance(tree, tuple | list) or len(tree) != len(keys):
            raise TypeError(f"input {path!r} must be a {kind} of {len(keys)}")
        for (key, child), value in zip(spec[1], tree, strict=True):
            match(child, value, f"{path}.{key}", tensors)
