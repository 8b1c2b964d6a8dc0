"""The base class of optimizers: parameter groups and state."""

from __future__ import annotations

import copy
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import sampan
from sampan import Tensor
from sampan._handles import RemovableHandle, add_hook

__all__ = ["Optimizer", "register_optimizer_step_post_hook", "register_optimizer_step_pre_hook"]

_Params: TypeAlias = Iterable[Tensor] | Iterable[dict[str, Any]] | Iterable[tuple[str, Tensor]]
_Hook: TypeAlias = Callable[..., Any]

# The default of an option that every parameter group must give.
required = type("Required", (), {"__repr__": lambda self: "<required parameter>"})()

_global_hooks: dict[str, dict[int, _Hook]] = {"step_pre": {}, "step_post": {}}


def register_optimizer_step_pre_hook(hook: _Hook) -> RemovableHandle:
    """Like `Optimizer.register_step_pre_hook`, for every optimizer."""
    return add_hook(_global_hooks["step_pre"], hook)


def register_optimizer_step_post_hook(hook: _Hook) -> RemovableHandle:
    """Like `Optimizer.register_step_post_hook`, for every optimizer."""
    return add_hook(_global_hooks["step_post"], hook)


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked(self: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
        watched = "_hooks" in vars(self) or any(_global_hooks.values())
        # A subclass's step may call this one, and its hooks have run.
        if not watched or type(self).step is not hooked:
            return step(self, *args, **kwargs)
        args = self, *args
        for hook in [*_global_hooks["step_pre"].values(), *self._hooks_for("step_pre")]:
            if (replaced := hook(self, args, kwargs)) is not None:
                args, kwargs = replaced
        result = step(*args, **kwargs)
        for hook in [*self._hooks_for("step_post"), *_global_hooks["step_post"].values()]:
            hook(self, args, kwargs)
        return result

    return hooked


class Optimizer:
    """Holds `param_groups`, each a dict of "params" and options, and a `state` per parameter."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "step" in vars(cls):
            cls.step = _with_hooks(vars(cls)["step"])  # type: ignore[method-assign]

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
            if param_group.setdefault(name, default) is required:
                raise ValueError(f"a parameter group lacks the required option {name!r}")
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

    def _add_hook(self, event: str, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        return add_hook(vars(self).setdefault("_hooks", {}).setdefault(event, {}), hook, prepend)

    def _hooks_for(self, event: str) -> list[_Hook]:
        return list(vars(self).get("_hooks", {}).get(event, {}).values())

    def _edited_by_hooks(self, event: str, state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in self._hooks_for(event):
            if (replaced := hook(self, state_dict)) is not None:
                state_dict = replaced
        return state_dict

    def register_step_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before `step`; a result replaces the last two."""
        return self._add_hook("step_pre", hook)

    def register_step_post_hook(self, hook: _Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after `step`."""
        return self._add_hook("step_post", hook)

    def register_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before `state_dict`."""
        return self._add_hook("save_pre", hook, prepend)

    def register_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` after `state_dict`; a result replaces that."""
        return self._add_hook("save_post", hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` before loading; a result is loaded instead."""
        return self._add_hook("load_pre", hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: _Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer)` after loading."""
        return self._add_hook("load_post", hook, prepend)

    def state_dict(self) -> dict[str, Any]:
        """The options and the state, with parameters replaced by their positions."""
        for hook in self._hooks_for("save_pre"):
            hook(self)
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
        return self._edited_by_hooks("save_post", {"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take a copy of the options and state that `state_dict()` gave."""
        state_dict = self._edited_by_hooks("load_pre", dict(state_dict))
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
        for hook in self._hooks_for("load_post"):
            hook(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_hooks"}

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

    # The options that may be negative.
    _signed: tuple[str, ...] = ("dampening",)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters with options of their own; the rest come from the defaults."""
        if isinstance(param_group, dict):
            self._check_options(self.defaults | param_group)
        super().add_param_group(param_group)

    def _check_options(self, options: dict[str, Any]) -> None:
        name = type(self).__name__
        if options.get("differentiable"):
            raise NotImplementedError(f"{name}: differentiable=True is not supported")
        for key, default in self.defaults.items():
            is_number = isinstance(default, int | float | Tensor) and key not in self._signed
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
