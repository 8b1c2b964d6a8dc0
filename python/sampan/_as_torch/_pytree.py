"""`torch.utils._pytree`, which is private to PyTorch but which libraries use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sampan import _pytree
from sampan._pytree import leaves as tree_leaves
from sampan._pytree import tree_map

__all__ = ["register_pytree_node", "tree_leaves", "tree_map", "tree_map_only"]

Context = Any


def register_pytree_node(
    cls: type,
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Context]],
    unflatten_fn: Callable[[list[Any], Context], Any],
    *,
    serialized_type_name: str | None = None,
    flatten_with_keys_fn: Callable[[Any], Any] | None = None,
) -> None:
    """Make a class a container. The keywords serve saved structures, which hold no such class."""
    _pytree.CONTAINERS[cls] = (flatten_fn, unflatten_fn)


def _dict_flatten_with_keys(mapping: Mapping[Any, Any]) -> tuple[list[tuple[Any, Any]], Context]:
    return list(mapping.items()), list(mapping)


def tree_map_only(kinds: type | tuple[type, ...], func: Callable[[Any], Any], tree: Any) -> Any:
    """Like `tree_map`, leaving leaves of other types as they are."""
    return tree_map(lambda leaf: func(leaf) if isinstance(leaf, kinds) else leaf, tree)
