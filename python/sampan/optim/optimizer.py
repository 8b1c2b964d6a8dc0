"""The base class of optimizers: parameter groups and state."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import sampan
from sampan import Tensor

__all__ = ["Optimizer"]

_Params: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]


class Optimizer:
    """Holds `param_groups`, each a dict of "params" and options, and a `state` per parameter."""

    def __init__(self, params: _Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or dicts, not one Tensor")
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("optimizer got an empty parameter list")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters with options of their own; the rest come from the defaults."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, not {type(param_group).__name__}")
        given = param_group["params"]
        if isinstance(given, set | frozenset):
            raise TypeError("parameters must come in a fixed order, which a set does not have")
        params = [given] if isinstance(given, Tensor) else list(given)
        if params and all(isinstance(entry, tuple) for entry in params):
            param_group["param_names"] = [name for name, _ in params]
            params = [param for _, param in params]
        seen = {id(param) for group in self.param_groups for param in group["params"]}
        for param in params:
            if not isinstance(param, Tensor):
                raise TypeError(f"only tensors can be optimized, got {type(param).__name__}")
            if not param.is_leaf:
                raise ValueError("cannot optimize a non-leaf Tensor")
            if id(param) in seen:
                raise ValueError("some parameters appear in more than one parameter group")
        if len(set(map(id, params))) < len(params):
            import warnings

            warnings.warn("a parameter listed twice in a group is updated twice", stacklevel=3)
        param_group["params"] = params
        for name, default in self.defaults.items():
            param_group.setdefault(name, default)
        self.param_groups.append(param_group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters. `closure`, if given, computes the loss, which is returned."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or fill them with zeros."""
        for group in self.param_groups:
            for param in group["params"]:
                if set_to_none:
                    param.grad = None
                elif param.grad is not None:
                    param.grad = param.grad.detach().zero_()

    def state_dict(self) -> dict[str, Any]:
        """The options and the state, with parameters replaced by their positions."""
        numbers: dict[int, int] = {}
        groups = [
            {key: value for key, value in group.items() if key != "params"}
            | {"params": [numbers.setdefault(id(param), len(numbers)) for param in group["params"]]}
            for group in self.param_groups
        ]
        state = {
            numbers[id(key)] if isinstance(key, Tensor) else key: value
            for key, value in self.state.items()
        }
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take a copy of the options and state that `state_dict()` gave."""
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        saved_sizes = [len(group["params"]) for group in saved_groups]
        sizes = [len(group["params"]) for group in self.param_groups]
        if saved_sizes != sizes:
            raise ValueError(
                f"load_state_dict: the saved parameter groups have sizes {saved_sizes}, "
                f"the optimizer's {sizes}"
            )
        pairs = list(zip(saved_groups, self.param_groups, strict=True))
        params = {
            number: param
            for saved, group in pairs
            for number, param in zip(saved["params"], group["params"], strict=True)
        }
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, value in state_dict["state"].items():
            if key in params:
                state[params[key]] = _copy_state(value, params[key])
            else:
                state[key] = copy.deepcopy(value)
        for saved, group in pairs:
            saved["params"] = group["params"]
            if "param_names" in group:
                saved.setdefault("param_names", group["param_names"])
            for name, default in self.defaults.items():
                saved.setdefault(name, default)
        self.__setstate__({"state": state, "param_groups": saved_groups})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [*([""] if number else []), f"Parameter Group {number}"]
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


def _copy_state(value: Any, param: Tensor, key: object = None) -> Any:
    """A copy of `value` whose tensors of `param`'s kind, except step counts, match it."""
    if isinstance(value, Tensor):
        follows = key != "step" and (
            value.is_complex() if param.is_complex() else value.is_floating_point()
        )
        return value.detach().to(param.device, param.dtype if follows else value.dtype).clone()
    if isinstance(value, dict):
        return {name: _copy_state(item, param, name) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_copy_state(item, param) for item in value)
    return copy.deepcopy(value)


class _FusedOptimizer(Optimizer):
    """An optimizer whose update is one call into the core for each parameter."""

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters with options of their own; the rest come from the defaults."""
        if isinstance(param_group, dict):
            self._check_options(self.defaults | param_group)
        super().add_param_group(param_group)

    def _check_options(self, options: dict[str, Any]) -> None:
        name = type(self).__name__
        if options["differentiable"]:
            raise NotImplementedError(f"{name}: differentiable=True is not supported")
        for key, default in self.defaults.items():
            is_number = isinstance(default, int | float | Tensor) and key != "dampening"
            if is_number and options[key] is not None and not options[key] >= 0:
                raise ValueError(f"{name}: {key} must not be negative, got {options[key]}")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for param, entry in self.state.items():
            # Older checkpoints count steps in a Python number.
            if isinstance(entry.get("step"), int | float):
                entry["step"] = param.new_tensor(entry["step"], dtype=sampan.float32)

    def _update(self, group: dict[str, Any]) -> None:
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters. `closure`, if given, computes the loss, which is returned."""
        loss = None
        if closure is not None:
            with sampan.enable_grad():
                loss = closure()
        with sampan.no_grad():
            for group in self.param_groups:
                if isinstance(rate := group["lr"], Tensor) and not rate.is_cpu:
                    self._update_at(rate, group)
                else:
                    self._update(group)
        return loss

    def _update_at(self, rate: Tensor, group: dict[str, Any]) -> None:
        """Every update is linear in the rate, so the host need not read one that is on a device."""
        for param in group["params"]:
            if param.grad is not None:
                before = param.clone()
                self._update(group | {"params": [param], "lr": 1.0})
                param.sub_(before).mul_(rate.reshape(())).add_(before)


def _start_state(state: dict[str, Any], param: Tensor, *names: str) -> None:
    """Give `state` a step count and a zero tensor under each name, where it has none."""
    if "step" not in state:
        state["step"] = param.new_zeros((), dtype=sampan.float32)
    for name in names:
        if name not in state:
            state[name] = sampan.zeros_like(param)
