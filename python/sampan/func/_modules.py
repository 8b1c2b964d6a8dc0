"""Modules as functions of their state."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from sampan._C import _ops
from sampan._tensor import Tensor
from sampan.nn.modules.module import Module

_State = Mapping[str, Tensor]


def _merge(states: _State | Sequence[_State]) -> dict[str, Tensor]:
    merged: dict[str, Tensor] = {}
    for state in [states] if isinstance(states, Mapping) else states:
        if repeated := sorted(merged.keys() & state.keys()):
            raise ValueError(f"functional_call: {repeated} appear in several dictionaries")
        merged.update(state)
    for name, value in merged.items():
        if value is not None and not isinstance(value, Tensor):
            raise TypeError(f"functional_call: {name!r} is a {type(value).__name__}, not a Tensor")
    return merged


def _tie(given: dict[str, Tensor], own: dict[str, Tensor]) -> None:
    """Extend `given` to every name of each tensor that it replaces."""
    names: dict[int, list[str]] = {}
    for name, tensor in own.items():
        names.setdefault(id(tensor), []).append(name)
    for tied in names.values():
        values = {id(given[name]): given[name] for name in tied if name in given}
        if len(values) > 1:
            raise ValueError(
                f"functional_call: {tied} are tied, but got different tensors; see tie_weights"
            )
        given.update({name: value for value in values.values() for name in tied})


def _home(module: Module, path: str) -> tuple[dict[str, Any], str]:
    """The table that holds the attribute at a dotted path, and its key there."""
    prefix, _, name = path.rpartition(".")
    owner = module.get_submodule(prefix)
    return next((t for t in (owner._parameters, owner._buffers) if name in t), owner.__dict__), name


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: _State | Sequence[_State],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call `module` with the given tensors in place of its parameters and buffers of those names.

    With `tie_weights`, a tensor that has several names is replaced under all of them. With
    `strict`, the names must be exactly the module's.
    """
    given = _merge(parameter_and_buffer_dicts)
    own: dict[str, Tensor] = dict(module.named_parameters(remove_duplicate=False))
    own.update(module.named_buffers(remove_duplicate=False))
    if tie_weights:
        _tie(given, own)
    if strict and given.keys() != own.keys():
        raise RuntimeError(
            f"functional_call: missing keys {sorted(own.keys() - given.keys())}, "
            f"unexpected keys {sorted(given.keys() - own.keys())}"
        )
    args = () if args is None else args if isinstance(args, tuple) else (args,)
    absent = object()
    homes = [_home(module, path) for path in given]
    originals = [table.get(name, absent) for table, name in homes]
    try:
        for (table, name), value in zip(homes, given.values(), strict=True):
            table[name] = value
        return module(*args, **(kwargs or {}))
    finally:
        for (table, name), original in zip(homes, originals, strict=True):
            if original is absent:
                table.pop(name, None)
            else:
                table[name] = original


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like modules, each stacked into a new leaf, for `vmap`."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError("stack_module_state: expected one or more modules of one class and mode")

    def stack(states: list[dict[str, Any]]) -> dict[str, Tensor]:
        return {
            name: _ops.stack([state[name].detach() for state in states]).requires_grad_(
                first.requires_grad
            )
            for name, first in states[0].items()
        }

    parameters = stack([dict(model.named_parameters()) for model in models])
    return parameters, stack([dict(model.named_buffers()) for model in models])
