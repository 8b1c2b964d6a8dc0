"""Copying a state dict into a tree of modules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import sampan
from sampan import Tensor
from sampan.nn.parameter import Parameter, is_lazy
from sampan.sparse import SparseTensor

if TYPE_CHECKING:
    from sampan.nn.modules.module import Module

_NO_DATA = "the model's tensor is on the meta device and holds no data; pass assign=True"


class IncompatibleKeys(NamedTuple):
    """The keys that a module wanted and did not get, and those it had no use for."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not (self.missing_keys or self.unexpected_keys):
            return "<All keys matched successfully>"
        return (
            f"IncompatibleKeys(missing_keys={self.missing_keys}, "
            f"unexpected_keys={self.unexpected_keys})"
        )


def load_tree(
    root: Module, state: Mapping[str, Any], strict: bool, assign: bool
) -> IncompatibleKeys:
    """Load `state` into `root` and its descendants, and raise once with every problem."""
    if not isinstance(state, Mapping):
        raise TypeError(f"load_state_dict: expected a mapping, got {type(state).__name__}")
    metadata = getattr(state, "_metadata", {})
    keys = IncompatibleKeys([], [])
    errors: list[str] = []

    def visit(module: Module, part: dict[str, Any], prefix: str) -> None:
        local = {**metadata.get(prefix[:-1], {}), "assign_to_params_buffers": assign}
        module._load_from_state_dict(part, prefix, local, True, *keys, errors)
        for name, child in module._modules.items():
            if child is not None:
                inner = f"{prefix}{name}."
                visit(child, {k: v for k, v in part.items() if k.startswith(inner)}, inner)
        for hook in list(module._load_state_dict_post_hooks.values()):
            if hook(module, keys) is not None:
                raise RuntimeError("a hook after load_state_dict must change the keys in place")

    visit(root, dict(state), "")
    if strict:
        for kind, names in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
            if names:
                listed = ", ".join(f'"{name}"' for name in names)
                errors.insert(0, f"{kind} key(s) in state_dict: {listed}.")
    if errors:
        heading = f"Error(s) in loading state_dict for {type(root).__name__}:"
        raise RuntimeError("\n\t".join([heading, *errors]))
    return keys


def load_tensor(module: Module, name: str, value: object, assign: bool) -> str | None:
    """Load one parameter or buffer, or say why that cannot be done."""
    target = getattr(module, name)
    if isinstance(target, SparseTensor):
        if not isinstance(value, SparseTensor) or value.shape != target.shape:
            return f"expected a sparse tensor of shape {list(target.shape)}, got {value!r}"
        if not assign and target.device.type == "meta" and value.device.type != "meta":
            return _NO_DATA
        # The number of values may differ, so there is nothing to copy into.
        copy = value if assign else value.detach().clone().to(target.device, target.dtype)
        module._buffers[name] = copy
        return None
    if not isinstance(value, Tensor):
        return f"expected a Tensor, got {type(value).__name__}"
    if is_lazy(value) and is_lazy(target):
        return None
    if is_lazy(target):
        target.materialize(value.shape)
    if target.ndim == 0 and value.shape == (1,):
        value = value[0]
    if value.shape != target.shape:
        return (
            f"size mismatch: the checkpoint has shape {list(value.shape)}, "
            f"the model {list(target.shape)}"
        )
    if not assign:
        if target.device.type == "meta" and value.device.type != "meta":
            return _NO_DATA
        with sampan.no_grad():
            target.copy_(value)
    elif not isinstance(target, Parameter):
        module._buffers[name] = value
    elif isinstance(value, Parameter):
        setattr(module, name, value.requires_grad_(target.requires_grad))
    else:
        setattr(module, name, Parameter(value, target.requires_grad))
    return None
