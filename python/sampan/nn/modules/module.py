"""The base class of every layer and model."""

from __future__ import annotations

import builtins
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import sampan
from sampan import Tensor
from sampan._handles import RemovableHandle, add_hook
from sampan.nn.modules._hooks import Hook, call_with_hooks, global_hooks
from sampan.nn.modules._registry import Registry
from sampan.nn.modules._state import IncompatibleKeys, load_tensor, load_tree
from sampan.nn.parameter import Buffer, Parameter, is_lazy
from sampan.sparse import SparseTensor

__all__ = [
    "Module",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
]

_REGISTRIES = ("_parameters", "_buffers", "_modules")
_HOOK_TABLES = (
    "_forward_pre_hooks",
    "_forward_hooks",
    "_backward_pre_hooks",
    "_backward_hooks",
    "_state_dict_pre_hooks",
    "_state_dict_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)
_EXTRA_STATE = "_extra_state"


def register_module_forward_pre_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """Like `Module.register_forward_pre_hook`, for every module."""
    return add_hook(global_hooks, Hook("_forward_pre_hooks", hook))


def register_module_forward_hook(
    hook: Callable[..., Any], *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """Like `Module.register_forward_hook`, for every module."""
    return add_hook(global_hooks, Hook("_forward_hooks", hook, with_kwargs, always_call))


def register_module_full_backward_pre_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """Like `Module.register_full_backward_pre_hook`, for every module."""
    return add_hook(global_hooks, Hook("_backward_pre_hooks", hook))


def register_module_full_backward_hook(hook: Callable[..., Any]) -> RemovableHandle:
    """Like `Module.register_full_backward_hook`, for every module."""
    return add_hook(global_hooks, Hook("_backward_hooks", hook))


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Module:
    """A layer or a model. Subclasses call `super().__init__()` and define `forward`.

    Parameters, buffers and modules are registered by assigning them to attributes.
    """

    training: bool
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _has_had_hooks: bool
    _version = 1
    # The attributes that the default `extra_repr` lists.
    _shown: tuple[str, ...] = ()

    def __init__(self) -> None:
        attributes = self.__dict__
        attributes.update(training=True, _has_had_hooks=False, _non_persistent_buffers_set=set())
        attributes.update({name: Registry(self) for name in _REGISTRIES})
        attributes.update({name: {} for name in _HOOK_TABLES})

    if TYPE_CHECKING:
        forward: Callable[..., Any]

        def __getattr__(self, name: str) -> Any: ...

    else:

        def forward(self, *args, **kwargs):
            """The computation. Call the module itself, which also runs its hooks."""
            raise NotImplementedError(f'{type(self).__name__} has no "forward" method')

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._has_had_hooks or global_hooks:
            return call_with_hooks(self, args, kwargs)
        return self.forward(*args, **kwargs)

    def compile(self, **settings: Any) -> None:
        """Compiles `forward` in place, with the settings of `sampan.compile`."""
        vars(self)["forward"] = sampan.compile(self._plain_forward(), **settings)

    def _plain_forward(self) -> Callable[..., Any]:
        forward = self.forward
        if hasattr(vars(self).get("forward"), "_is_compiled"):
            forward = vars(forward)["__wrapped__"]
        return forward

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = self.__dict__
        if isinstance(value, Parameter):
            self.__claim(name, "_parameters")
            self.register_parameter(name, value)
        elif name in attributes.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, Module):
            self.__claim(name, "_modules")
            self._modules[name] = value
        elif name in attributes.get("_modules", ()):
            self.add_module(name, value)
        elif isinstance(value, Buffer):
            self.__claim(name, "_buffers")
            self.register_buffer(name, value, value.persistent)
        elif name in attributes.get("_buffers", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        elif name in _REGISTRIES:
            for old in attributes.get(name, ()):
                attributes.pop(old, None)
            attributes[name] = Registry(self, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        for registry in _REGISTRIES:
            if name in self.__dict__.get(registry, ()):
                del self.__dict__[registry][name]
                self._non_persistent_buffers_set.discard(name)
                return
        super().__delattr__(name)

    def __getstate__(self) -> dict[str, Any]:
        state = self.__dict__ | {name: dict(self.__dict__[name]) for name in _REGISTRIES}
        if hasattr(state.get("forward"), "_is_compiled"):
            # The compiled one is bound to this module, and could not be bound to the copy.
            state["forward"] = self._plain_forward()
            if state["forward"] == type(self).forward.__get__(self):
                del state["forward"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__dict__.update({name: Registry(self, state[name]) for name in _REGISTRIES})

    # Mangled, since subclasses use such names for helpers of their own.
    def __registry(self, registry: str, name: str) -> dict[str, Any]:
        if registry not in self.__dict__:
            raise AttributeError(f"cannot assign {name!r} before the call of Module.__init__()")
        entries: dict[str, Any] = self.__dict__[registry]
        return entries

    def __claim(self, name: str, registry: str) -> None:
        """Free `name` of any use other than as an entry of `registry`."""
        if name not in self.__registry(registry, name) and name in self.__dict__:
            delattr(self, name)

    def __register(self, registry: str, kind: builtins.type, name: str, value: object) -> None:
        entries = self.__registry(registry, name)
        if not isinstance(name, str):
            raise TypeError(f"a {kind.__name__}'s name must be a str, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f'a {kind.__name__}\'s name cannot be empty or contain ".": {name!r}')
        if name not in entries and hasattr(self, name):
            raise KeyError(f"attribute {name!r} already exists")
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"cannot assign {type(value).__name__} to {name!r}: "
                f"expected a {kind.__name__} or None"
            )
        entries[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter; None reserves the name."""
        self.__register("_parameters", Parameter, name, param)

    def register_buffer(
        self, name: str, tensor: Tensor | SparseTensor | None, persistent: bool = True
    ) -> None:
        """Add state that is not trained; it is in `state_dict()` if `persistent`."""
        kind = SparseTensor if isinstance(tensor, SparseTensor) else Tensor
        self.__register("_buffers", kind, name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child module."""
        self.__register("_modules", Module, name, module)

    register_module = add_module

    def __lookup(self, target: str, registry: str) -> Any:
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        if getattr(owner, registry).get(name) is None:
            raise AttributeError(f"{type(owner).__name__} has no {name!r} among its {registry[1:]}")
        return getattr(owner, name)

    def get_submodule(self, target: str) -> Module:
        """The descendant at a dotted path."""
        return self.__lookup(target, "_modules") if target else self

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Put `module` at a dotted path; with `strict`, only in place of another."""
        path, _, name = target.rpartition(".")
        if strict:
            self.__lookup(target, "_modules")
        self.get_submodule(path).add_module(name, module)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path."""
        parameter: Parameter = self.__lookup(target, "_parameters")
        return parameter

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path."""
        buffer: Tensor = self.__lookup(target, "_buffers")
        return buffer

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """Each direct child once, with its name."""
        return self._named_members("_modules", "", False, True)

    def children(self) -> Iterator[Module]:
        """Each direct child once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and its descendants, parents first, with their dotted paths."""
        memo = set() if memo is None else memo
        if self in memo:
            return
        if remove_duplicate:
            memo.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def modules(self, remove_duplicate: bool = True) -> Iterator[Module]:
        """This module and its descendants, parents first."""
        return (module for _, module in self.named_modules(remove_duplicate=remove_duplicate))

    def _named_members(
        self, registry: str, prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = set()
        owners = self.named_modules(None, prefix, remove_duplicate) if recurse else [(prefix, self)]
        for path, owner in owners:
            for name, member in getattr(owner, registry).items():
                if member is not None and id(member) not in seen:
                    if remove_duplicate:
                        seen.add(id(member))
                    yield _join(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted paths: a module's own, then its children's."""
        return self._named_members("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted paths."""
        return self._named_members("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every descendant, children first, and on this module."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch training behaviour, such as dropout, on or off."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be a bool, got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """The same as `train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreeze or freeze every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or fill them with zeros."""
        for parameter in self.parameters():
            grad = None if set_to_none else parameter.grad
            parameter.grad = None if grad is None else grad.detach().zero_()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Replace every parameter, gradient and buffer `t` by `fn(t)`."""
        if recurse:
            for child in self.children():
                child._apply(fn)
        for parameter in self._parameters.values():
            if parameter is not None:
                _convert_parameter(parameter, fn)
        for name, buffer in self._buffers.items():
            if is_lazy(buffer):
                buffer.data = fn(buffer)
            elif buffer is not None:
                self._buffers[name] = fn(buffer)
        return self

    def share_memory(self) -> Self:
        """Move every parameter, gradient and buffer to memory that other processes can share."""
        if any(map(is_lazy, (*self.parameters(), *self.buffers()))):
            raise RuntimeError("share_memory: call the module once first, to size its lazy layers")
        return self._apply(lambda tensor: tensor.share_memory_())

    def to(self, *args: Any, memory_format: Any = None, **kwargs: Any) -> Self:
        """Convert in place, with the arguments of `Tensor.to`. Integer tensors keep their dtype."""
        # Converting a bool probe reuses Tensor.to's parsing: what changes is what was asked for.
        probe = sampan.empty(0, dtype=sampan.bool, device="cpu").to(*args, **kwargs)
        given = (*args, *kwargs.values())
        has_dtype = any(isinstance(x, sampan.dtype | Tensor) for x in given)
        has_device = any(
            isinstance(x, str | sampan.device | Tensor) or type(x) is int for x in given
        )
        if has_dtype and not (probe.is_floating_point() or probe.is_complex()):
            raise TypeError(
                f"Module.to accepts only floating-point or complex dtypes, got {probe.dtype}"
            )

        def convert(tensor: Tensor) -> Tensor:
            follows = has_dtype and (tensor.is_floating_point() or tensor.is_complex())
            dtype = probe.dtype if follows else tensor.dtype
            tensor = tensor.to(probe.device if has_device else tensor.device, dtype)
            if memory_format is not None and tensor.ndim in (4, 5) and not tensor.is_sparse:
                return tensor.to(memory_format=memory_format)
            return tensor

        return self._apply(convert)

    def to_empty(self, *, device: sampan.device | str | None, recurse: bool = True) -> Self:
        """Move to `device` without copying the values."""
        return self._apply(lambda tensor: sampan.empty_like(tensor, device=device), recurse)

    def type(self, dst_type: sampan.dtype | str) -> Self:
        """Convert every parameter and buffer, integer ones too."""
        return self._apply(lambda tensor: tensor.type(dst_type))

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self.to("cpu")

    def cuda(self, device: int | sampan.device | str | None = None) -> Self:
        """Move to a CUDA device."""
        return self.to("cuda" if device is None else device)

    def _floats_to(self, dtype: sampan.dtype) -> Self:
        return self._apply(
            lambda tensor: tensor.to(dtype) if tensor.is_floating_point() else tensor
        )

    def float(self) -> Self:
        """Convert floating-point tensors to float32."""
        return self._floats_to(sampan.float32)

    def double(self) -> Self:
        """Convert floating-point tensors to float64."""
        return self._floats_to(sampan.float64)

    def half(self) -> Self:
        """Convert floating-point tensors to float16."""
        return self._floats_to(sampan.float16)

    def bfloat16(self) -> Self:
        """Convert floating-point tensors to bfloat16."""
        return self._floats_to(sampan.bfloat16)

    def __add_hook(self, hook: Hook, prepend: bool) -> RemovableHandle:
        self._has_had_hooks = True
        return add_hook(getattr(self, hook.table), hook, prepend)

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args[, kwargs])` before `forward`; a result replaces the inputs."""
        return self.__add_hook(Hook("_forward_pre_hooks", hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args[, kwargs], output)` after `forward`; a result replaces output."""
        return self.__add_hook(Hook("_forward_hooks", hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_output)` in backward; a result replaces grad_output."""
        return self.__add_hook(Hook("_backward_pre_hooks", hook), prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)`; a result replaces grad_input."""
        return self.__add_hook(Hook("_backward_hooks", hook), prepend)

    def register_backward_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """`register_full_backward_hook`, with copies that allow writes to inputs and outputs."""
        return self.__add_hook(Hook("_backward_hooks", hook, copies=True), False)

    def register_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before `state_dict`."""
        return add_hook(self._state_dict_pre_hooks, hook)

    def register_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)` after `state_dict`."""
        return add_hook(self._state_dict_hooks, hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook` with the module and the arguments of `_load_from_state_dict`, before that."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(
        self, hook: Callable[..., Any], with_module: bool = False
    ) -> RemovableHandle:
        return add_hook(self._load_state_dict_pre_hooks, (hook, with_module))

    def register_load_state_dict_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` after loading. It may edit the lists of keys."""
        return add_hook(self._load_state_dict_post_hooks, hook)

    def _own_state(self) -> dict[str, Tensor]:
        return {
            name: tensor
            for name, tensor in (self._parameters | self._buffers).items()
            if tensor is not None and name not in self._non_persistent_buffers_set
        }

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for name, tensor in self._own_state().items():
            destination[prefix + name] = tensor if keep_vars or is_lazy(tensor) else tensor.detach()
        if hasattr(type(self), "get_extra_state"):
            destination[prefix + _EXTRA_STATE] = self.get_extra_state()

    def state_dict(
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The parameters and persistent buffers by dotted path. They share the module's memory."""
        if destination is None:
            destination = OrderedDict()
            destination._metadata = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = metadata
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                inner = f"{prefix}{name}."
                child.state_dict(destination=destination, prefix=inner, keep_vars=keep_vars)
        for hook in list(self._state_dict_hooks.values()):
            if (replaced := hook(self, destination, prefix, metadata)) is not None:
                destination = replaced
        state: dict[str, Any] = destination
        return state

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        """Load this module's own entries. Subclasses override it to read older layouts."""
        reports = missing_keys, unexpected_keys, error_msgs
        for hook, with_module in list(self._load_state_dict_pre_hooks.values()):
            hook(*[self] * with_module, state_dict, prefix, local_metadata, strict, *reports)
        own = list(self._own_state())
        if hasattr(type(self), "set_extra_state"):
            own.append(_EXTRA_STATE)
        assign = local_metadata.get("assign_to_params_buffers", False)
        for name in own:
            key = prefix + name
            if key not in state_dict:
                missing_keys.append(key)
            elif name == _EXTRA_STATE:
                self.set_extra_state(state_dict[key])
            elif problem := load_tensor(self, name, state_dict[key], assign):
                error_msgs.append(f"{key}: {problem}.")
        for key in state_dict:
            name, dot, _ = key.removeprefix(prefix).partition(".")
            known = self._modules.get(name) is not None if dot else name in own
            if key.startswith(prefix) and not known:
                unexpected_keys.append(key)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> IncompatibleKeys:
        """Copy `state_dict` in, or with `assign` adopt its tensors. `strict` wants equal keys."""
        return load_tree(self, state_dict, strict, assign)

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings that `repr` shows in the brackets."""
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in self._shown)

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        lines = "\n".join(filter(None, [self.extra_repr(), *self._child_reprs()]))
        if self._modules or "\n" in lines:
            lines = f"\n{lines}".replace("\n", "\n  ") + "\n"
        return f"{self._get_name()}({lines})"


def _convert_parameter(parameter: Parameter, fn: Callable[[Tensor], Tensor]) -> None:
    """Convert in place, so that optimizers and tied modules keep the same object."""
    with sampan.no_grad():
        converted, grad = fn(parameter), parameter.grad
        if converted is not parameter:
            parameter.grad = None
            parameter.data = converted
        if grad is not None:
            parameter.grad = fn(grad)
