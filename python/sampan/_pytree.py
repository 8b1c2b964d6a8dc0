"""Taking nested tuples, lists and dicts apart, and putting them together again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sampan._types import Size

# Libraries' own containers: what gives one's children and context, and what makes one from those.
CONTAINERS: dict[type, tuple[Callable[..., Any], Callable[..., Any]]] = {}


def _children(tree: object) -> list[Any] | None:
    """None for a leaf."""
    if type(tree) in CONTAINERS:
        return list(CONTAINERS[type(tree)][0](tree)[0])
    if isinstance(tree, dict):
        return list(tree.values())
    return list(tree) if isinstance(tree, tuple | list) and not isinstance(tree, Size) else None


def leaves(tree: object) -> list[Any]:
    """Whatever is not a container, depth first."""
    children = _children(tree)
    return [tree] if children is None else [leaf for child in children for leaf in leaves(child)]


def _refill(tree: Any, values: Iterator[Any]) -> Any:
    children = _children(tree)
    if children is None:
        return next(values)
    filled = [_refill(child, values) for child in children]
    if type(tree) in CONTAINERS:
        flatten, unflatten = CONTAINERS[type(tree)]
        return unflatten(filled, flatten(tree)[1])
    if isinstance(tree, dict):
        copy = tree.copy()
        copy.update(zip(tree, filled, strict=True))
        return copy
    return getattr(tree, "_make", type(tree))(filled)


def refill(tree: object, values: Iterable[Any]) -> Any:
    """The structure of `tree`, with `values` as its leaves."""
    return _refill(tree, iter(values))


def tree_map(function: Callable[[Any], Any], tree: object) -> Any:
    """The structure of `tree`, with `function` applied to each leaf."""
    return refill(tree, map(function, leaves(tree)))


def spread(prefix: Any, tree: Any) -> list[Any] | None:
    """For each leaf of `tree`, the leaf of `prefix` at or above it; None if they do not match."""
    given, children = _children(prefix), _children(tree)
    if given is None:
        return [prefix] * len(leaves(tree))
    if children is None or len(given) != len(children):
        return None
    if isinstance(prefix, dict) or isinstance(tree, dict):
        if not (
            isinstance(prefix, dict) and isinstance(tree, dict) and prefix.keys() == tree.keys()
        ):
            return None
        given = [prefix[key] for key in tree]
    result = []
    for part, child in zip(given, children, strict=True):
        found = spread(part, child)
        if found is None:
            return None
        result += found
    return result
