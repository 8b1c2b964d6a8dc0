"""Operations defined in Python, which are called through `sampan.ops` like those from C++."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from sampan import _C, _pytree, ops
from sampan._tensor import Tensor
from sampan.autograd import Function

__all__ = ["CustomOpDef", "custom_op", "register_autograd", "register_fake"]

_Callable = Callable[..., Any]


class CustomOpDef:
    """A function that autograd does not look into. `custom_op` makes one."""

    def __init__(self, name: str, function: _Callable, device_types: Iterable[str] | None) -> None:
        functools.update_wrapper(self, function)
        self._name, self._function, self._device_types = name, function, device_types
        self._signature = inspect.signature(function)
        self._fake: _Callable | None = None
        self.register_autograd(self._refuse_backward)

    def register_fake(self, fn: _Callable) -> _Callable:
        """Give the function that stands in where a tensor is on the meta device."""
        self._fake = fn
        return fn

    def register_autograd(
        self, backward: _Callable, *, setup_context: _Callable | None = None
    ) -> None:
        """Give `backward(ctx, *grads)`, and `setup_context(ctx, inputs, output)` to save for it."""
        self._backward, self._setup_context = backward, setup_context

    def _refuse_backward(self, *args: object) -> None:
        raise RuntimeError(f"{self._name} has no derivative; give it one with register_autograd")

    def _run(self, /, *args: Any, **kwargs: Any) -> Any:
        tensors = [leaf for leaf in _pytree.leaves(args) if isinstance(leaf, Tensor)]
        if self._fake is not None and any(tensor.is_meta for tensor in tensors):
            return self._fake(*args, **kwargs)
        for device in (tensor.device for tensor in tensors):
            if self._device_types is not None and device.type not in self._device_types:
                raise NotImplementedError(f"{self._name} has no kernel for device '{device}'")
        return self._function(*args, **kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        nested = [*(arg for arg in bound.args if not isinstance(arg, Tensor)), bound.kwargs]
        hidden = (leaf for leaf in _pytree.leaves(nested) if isinstance(leaf, Tensor))
        if _C.is_grad_enabled() and any(tensor.requires_grad for tensor in hidden):
            raise NotImplementedError(
                f"{self._name}: a tensor that requires grad must be a positional argument itself"
            )

        def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            if self._setup_context is not None:
                extra = {"keyword_only_inputs": bound.kwargs} if bound.kwargs else {}
                self._setup_context(ctx, inputs, output=output, **extra)

        forward = functools.partial(self._run, **bound.kwargs)
        rules: dict[str, Any] = {"forward": forward, "backward": self._backward}
        rules["setup_context"] = setup_context
        function: Any = type(
            self._name, (Function,), {k: staticmethod(f) for k, f in rules.items()}
        )
        return function.apply(*bound.args)


def custom_op(
    name: str,
    fn: _Callable | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: str | Iterable[str] | None = None,
    schema: str | None = None,
) -> Any:
    """Make a pure function the operation "library::operation"; without `fn`, a decorator.

    Its signature is the function's own, so `schema` only describes it.
    """
    library, _, operation = name.partition("::")
    if not (library.isidentifier() and operation.isidentifier()):
        raise ValueError(f"custom_op: the name must have the form library::operation, not {name!r}")
    if mutated := list(mutates_args):
        raise NotImplementedError(f"custom_op: {name} cannot write to its arguments {mutated}")
    types = [device_types] if isinstance(device_types, str) else device_types

    def define(function: _Callable) -> CustomOpDef:
        defined = CustomOpDef(name, function, None if types is None else list(types))
        ops._add(library, operation, defined)
        return defined

    return define if fn is None else define(fn)


def _find(op: str | CustomOpDef) -> CustomOpDef:
    if isinstance(op, CustomOpDef):
        return op
    library, _, operation = op.partition("::")
    if not isinstance(found := getattr(ops._libraries.get(library), operation, None), CustomOpDef):
        raise ValueError(f"custom_op has defined no operation {op!r}")
    return found


def register_fake(op: str | CustomOpDef, func: _Callable | None = None, /) -> _Callable:
    """`CustomOpDef.register_fake` by name; without `func`, a decorator."""
    return _find(op).register_fake if func is None else _find(op).register_fake(func)


def register_autograd(
    op: str | CustomOpDef, backward: _Callable, /, *, setup_context: _Callable | None = None
) -> None:
    """`CustomOpDef.register_autograd` by name."""
    _find(op).register_autograd(backward, setup_context=setup_context)
