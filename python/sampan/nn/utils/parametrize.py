"""Tensors of a module that are computed from other parameters whenever they are read."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import sampan
from sampan import Tensor
from sampan.nn.modules.container import ModuleDict, ModuleList
from sampan.nn.modules.module import Module
from sampan.nn.parameter import Parameter

__all__ = [
    "ParametrizationList",
    "cached",
    "is_parametrized",
    "register_parametrization",
    "remove_parametrizations",
    "type_before_parametrizations",
]

_thread = threading.local()


@contextlib.contextmanager
def cached() -> Iterator[None]:
    """Inside, each parametrized tensor is computed only once."""
    outer = getattr(_thread, "cache", None)
    _thread.cache = {} if outer is None else outer
    try:
        yield
    finally:
        _thread.cache = outer


def _register(module: Module, name: str, tensor: Tensor) -> None:
    if isinstance(tensor, Parameter):
        module.register_parameter(name, tensor)
    else:
        module.register_buffer(name, tensor)


def _like(original: Tensor, values: Tensor) -> Tensor:
    is_parameter = isinstance(original, Parameter)
    return Parameter(values.detach(), original.requires_grad) if is_parameter else values.detach()


class ParametrizationList(ModuleList):
    """A chain of functions, and the tensor `original`, or `original0` and so on, that it reads."""

    def __init__(self, modules: Sequence[Module], original: Tensor) -> None:
        super().__init__(modules)
        start = self._invert(original, strict=False)
        self.is_tensor = isinstance(start, Tensor)
        self.ntensors = 1 if self.is_tensor else len(start)
        if self.is_tensor:
            # The same object, so that an optimizer which holds it still trains it.
            original.data = start.detach()
            _register(self, "original", original)
        else:
            for i, part in enumerate(start):
                _register(self, f"original{i}", _like(original, part))

    def _originals(self) -> list[Tensor]:
        if self.is_tensor:
            return [self.original]
        return [getattr(self, f"original{i}") for i in range(self.ntensors)]

    def _invert(self, value: Any, strict: bool) -> Any:
        with sampan.no_grad():
            for module in reversed(list(self)):
                try:
                    inverse = getattr(module, "right_inverse", None)
                    if inverse is None:
                        raise NotImplementedError(f"{type(module).__name__} has no right_inverse")
                    value = inverse(value)
                except NotImplementedError:
                    if strict:
                        raise
        return value

    def right_inverse(self, value: Tensor) -> None:
        """Sets the originals so that the chain gives `value`."""
        start = self._invert(value, strict=True)
        with sampan.no_grad():
            for original, part in zip(
                self._originals(), [start] if self.is_tensor else start, strict=True
            ):
                original.copy_(part)

    def forward(self) -> Any:
        values = self._originals()
        for module in self:
            values = [module(*values)]
        return values[0]


def _property(name: str) -> property:
    def read(module: Module) -> Any:
        chain = module.parametrizations[name]
        if (cache := getattr(_thread, "cache", None)) is None:
            return chain()
        if chain not in cache:
            cache[chain] = chain()
        return cache[chain]

    return property(read, lambda module, value: module.parametrizations[name].right_inverse(value))


def _own_class(module: Module, names: Sequence[str]) -> None:
    """Gives `module` a class whose properties are these names."""
    base = type_before_parametrizations(module)

    def refuse(self: Module, protocol: int) -> NoReturn:
        raise RuntimeError("a parametrized module cannot be pickled; save its state_dict()")

    def duplicate(self: Module, memo: dict[int, Any]) -> Module:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    members: dict[str, Any] = {name: _property(name) for name in names}
    members |= {"__reduce_ex__": refuse, "__deepcopy__": duplicate, "_unparametrized": base}
    module.__class__ = type(f"Parametrized{base.__name__}", (base,), members) if names else base


def type_before_parametrizations(module: Module) -> type[Module]:
    """The class that `module` was made with."""
    return getattr(type(module), "_unparametrized", type(module))


def is_parametrized(module: Module, tensor_name: str | None = None) -> bool:
    """Whether that tensor of `module`, or any, is parametrized."""
    chains = module._modules.get("parametrizations") or ()
    return len(chains) > 0 if tensor_name is None else tensor_name in chains


def register_parametrization(
    module: Module, tensor_name: str, parametrization: Module, *, unsafe: bool = False
) -> Module:
    """Makes that tensor the result of `parametrization`, in its shape and dtype unless `unsafe`."""
    stacked = is_parametrized(module, tensor_name)
    if not stacked and (module._parameters | module._buffers).get(tensor_name) is None:
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {tensor_name!r}")
    parametrization.train(module.training)
    before = getattr(module, tensor_name)
    values = before.detach()
    chain = (
        module.parametrizations[tensor_name]
        if stacked
        else ParametrizationList([parametrization], before)
    )
    if not unsafe:
        after = parametrization(before) if stacked else chain()
        if (after.shape, after.dtype) != (values.shape, values.dtype):
            before.data = values
            raise ValueError(
                f"the parametrization turns {values.dtype} {list(values.shape)} into "
                f"{after.dtype} {list(after.shape)}; pass unsafe=True if that is meant"
            )
    if stacked:
        chain.append(parametrization)
        return module
    delattr(module, tensor_name)
    if not is_parametrized(module):
        module.parametrizations = ModuleDict()
    module.parametrizations[tensor_name] = chain
    _own_class(module, list(module.parametrizations))
    return module


def remove_parametrizations(
    module: Module, tensor_name: str, leave_parametrized: bool = True
) -> Module:
    """Makes the tensor plain again, with its present values or else those of its original."""
    if not is_parametrized(module, tensor_name):
        raise ValueError(f"{tensor_name!r} of {type(module).__name__} is not parametrized")
    chain = module.parametrizations[tensor_name]
    tensor = chain._originals()[0]
    if not chain.is_tensor:
        if not leave_parametrized:
            raise ValueError(f"{tensor_name!r} has several originals, so it cannot become one")
        tensor = _like(tensor, chain())
    elif leave_parametrized:
        tensor.data = chain().detach()
    del module.parametrizations[tensor_name]
    _own_class(module, list(module.parametrizations))
    if not is_parametrized(module):
        del module.parametrizations
    _register(module, tensor_name, tensor)
    return module
