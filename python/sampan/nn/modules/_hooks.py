"""Calling a module that has hooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import sampan
from sampan import Tensor
from sampan.autograd import Function

if TYPE_CHECKING:
    from sampan.nn.modules.module import Module

Grads = tuple[Tensor | None, ...]


class Hook:
    """A hook with the options it was registered with; `table` names a module's table for it."""

    def __init__(
        self,
        table: str,
        function: Callable[..., Any],
        with_kwargs: bool = False,
        always_call: bool = False,
        copies: bool = False,
    ) -> None:
        if not callable(function):
            raise TypeError(f"a hook must be callable, not {type(function).__name__}")
        self.table = table
        self.function = function
        self.with_kwargs = with_kwargs
        self.always_call = always_call
        self.copies = copies

    def __getattr__(self, name: str) -> Any:
        """Programs look through a module's tables for a hook of theirs."""
        if name == "function" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.function, name)


# One table for all kinds, so that a call without hooks tests only one.
global_hooks: dict[int, Hook] = {}


def _hooks_of(module: Module, table: str) -> list[Hook]:
    shared = [hook for hook in global_hooks.values() if hook.table == table]
    return [*shared, *getattr(module, table).values()]


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run `module.forward` between its hooks, the global ones first."""
    output = None
    waiting = None

    def run_forward_hook(hook: Hook) -> Any:
        inputs = (args, kwargs) if hook.with_kwargs else (args,)
        result = hook.function(module, *inputs, output)
        return output if result is None else result

    try:
        for hook in _hooks_of(module, "_forward_pre_hooks"):
            args, kwargs = _run_pre_hook(hook, module, args, kwargs)
        backward = _BackwardHooks(module)
        given, args = args, backward.watch_inputs(args)
        output = module.forward(*args, **kwargs)
        backward.pass_on_writes(given, args)
        waiting = _hooks_of(module, "_forward_hooks")
        while waiting:
            output = run_forward_hook(waiting.pop(0))
    except Exception as error:
        for hook in _hooks_of(module, "_forward_hooks") if waiting is None else waiting:
            if hook.always_call:
                try:
                    output = run_forward_hook(hook)
                except Exception as second:
                    error.add_note(f"A forward hook with always_call then raised {second!r}")
        raise
    return backward.watch_outputs(output)


def _run_pre_hook(
    hook: Hook, module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if not hook.with_kwargs:
        result = hook.function(module, args)
        if result is None:
            return args, kwargs
        return (result if isinstance(result, tuple) else (result,)), kwargs
    result = hook.function(module, args, kwargs)
    if result is None:
        return args, kwargs
    if not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(
            f"a forward pre-hook with kwargs must return None or (args, kwargs), got {result!r}"
        )
    return result


class _Tap(Function):
    """The identity, whose gradients pass through a callback."""

    @staticmethod
    def forward(
        ctx: Any, callback: Callable[[Grads], Grads], copies: bool, *tensors: Tensor
    ) -> Any:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        return tuple(tensor.clone() if copies else tensor.view_as(tensor) for tensor in tensors)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        return (None, None, *ctx.callback(grads))


def _tap(
    values: tuple[Any, ...], callback: Callable[[Grads], Grads], copies: bool
) -> tuple[Any, ...] | None:
    """Route the gradients of `values` through `callback`; None if there will be none."""
    places = [i for i, x in enumerate(values) if isinstance(x, Tensor) and x.requires_grad]
    if not places:
        return None
    count = len(values)

    def on_grads(grads: Grads) -> Grads:
        by_place = dict(zip(places, grads, strict=True))
        result = callback(tuple(by_place.get(i) for i in range(count)))
        return tuple(result[i] for i in places)

    results = _Tap.apply(on_grads, copies, *(values[i] for i in places))
    tapped = dict(zip(places, results, strict=True))
    return tuple(tapped.get(i, value) for i, value in enumerate(values))


class _BackwardHooks:
    """The backward hooks of one call of a module."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.before = _hooks_of(module, "_backward_pre_hooks")
        self.after = _hooks_of(module, "_backward_hooks")
        self.active = bool(self.before or self.after) and sampan.is_grad_enabled()
        self.copies = self.active and any(hook.copies for hook in self.after)
        self.input_count = 0
        self.inputs_tapped = False
        self.grad_output: Grads | None = None

    def watch_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        tapped = (
            _tap(args, self._on_grad_input, self.copies) if self.active and self.after else None
        )
        self.input_count, self.inputs_tapped = len(args), tapped is not None
        return tapped or args

    def pass_on_writes(self, given: tuple[Any, ...], copies: tuple[Any, ...]) -> None:
        """A module that works in place has written to copies of its arguments."""
        for original, copy in zip(given, copies, strict=True) if self.copies else ():
            if copy is not original and copy._version > 0:
                original.copy_(copy)

    def watch_outputs(self, output: Any) -> Any:
        if not self.active:
            return output
        if isinstance(output, Tensor):
            return (_tap((output,), self._on_grad_output, self.copies) or (output,))[0]
        if not isinstance(output, tuple):
            raise TypeError(
                f"backward hooks need {type(self.module).__name__} to return a Tensor or a tuple, "
                f"not {type(output).__name__}"
            )
        tapped = _tap(output, self._on_grad_output, self.copies) or output
        return type(output)(*tapped) if hasattr(output, "_fields") else tapped

    def _run(self, hooks: list[Hook], grads: Grads, *others: Grads) -> Grads:
        for hook in hooks:
            result = hook.function(self.module, grads, *others)
            if result is None:
                continue
            if len(result) != len(grads):
                raise RuntimeError(
                    f"a backward hook returned {len(result)} gradients, expected {len(grads)}"
                )
            grads = tuple(result)
        return grads

    def _on_grad_output(self, grads: Grads) -> Grads:
        self.grad_output = grads = self._run(self.before, grads)
        if not self.inputs_tapped:
            replaced = self._on_grad_input((None,) * self.input_count)
            if any(grad is not None for grad in replaced):
                raise RuntimeError("a backward hook returned a gradient, but no input needs one")
        return grads

    def _on_grad_input(self, grads: Grads) -> Grads:
        grad_output, self.grad_output = self.grad_output, None
        # A second derivative can reach the inputs without passing the outputs.
        return grads if grad_output is None else self._run(self.after, grads, grad_output)
