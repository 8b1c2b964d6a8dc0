"""Operations whose derivative you write yourself."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sampan import _C
from sampan._tensor import Tensor
from sampan.autograd.grad_mode import no_grad

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx:
    """Carries what `backward` needs from `forward`. It takes any attribute."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        recording = _C.is_grad_enabled()
        self.needs_input_grad = tuple(
            recording and isinstance(x, Tensor) and x.requires_grad for x in args
        )
        self._saved_for_forward: tuple[Any, ...] = ()
        self._saved: tuple[Any, ...] = ()
        self._sparse: dict[int, Any] = {}
        self._dirty: tuple[Tensor, ...] = ()
        self._non_differentiable: tuple[Tensor, ...] = ()
        self._materialize = True

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """In `backward`, what `save_for_backward` was given."""
        if not self._sparse:
            return self._saved
        return tuple(
            self._sparse[i]._with_values(x) if i in self._sparse else x
            for i, x in enumerate(self._saved)
        )

    saved_variables = saved_tensors

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which raises if they have been overwritten by then."""
        self._saved, self._sparse = tensors, {}
        given: Any
        for i, given in enumerate(tensors):
            if not isinstance(given, Tensor) and getattr(given, "is_sparse", False):
                # The graph keeps only dense tensors, so it gets the values.
                self._sparse[i] = given.detach()
                self._saved = (*self._saved[:i], given._values(), *tensors[i + 1 :])

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `jvp`, which reads them from `saved_tensors`."""
        self._saved_for_forward = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare inputs that `forward` overwrote. It must return them."""
        self._dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare outputs that carry no gradient."""
        self._non_differentiable = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Whether an unused output's gradient reaches `backward` as zeros, or else as None."""
        self._materialize = bool(value)


def _tensors_of(values: Any) -> list[Tensor | None]:
    """The tensors of a tuple or a single value, with None for whatever else it has."""
    values = values if isinstance(values, tuple) else (values,)
    return [value if isinstance(value, Tensor) else None for value in values]


def _with_tensors(values: Any, tensors: Sequence[Tensor | None]) -> Any:
    """`values`, with `tensors` in place of those that `_tensors_of` found."""
    if not isinstance(values, tuple):
        return _with_tensors((values,), tensors)[0]
    return tuple(old if new is None else new for old, new in zip(values, tensors, strict=True))


class Function:
    """Subclass it with static `forward` and `backward` methods, and call `apply`.

    `forward(ctx, *inputs)` runs with recording off. It may instead leave out `ctx`, and the class
    define `setup_context(ctx, inputs, output)`. `backward(ctx, *grads)` gets a gradient for each
    output, and returns one, or None, for each input. If it is written with tensor operations, it
    can be differentiated again. `func.grad` and `func.jvp` need the form with `setup_context`;
    `vmap` applies the function to each example in turn.
    """

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the outputs."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Save what `backward` needs, where `forward` takes no context."""
        raise NotImplementedError

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        """Compute the inputs' gradients."""
        raise NotImplementedError("a Function must define backward to be differentiated")

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        """Compute the outputs' tangents. Without it, forward mode differentiates `backward`."""
        raise NotImplementedError

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, and record `backward` as its derivative."""
        separate = cls.setup_context is not Function.setup_context
        if separate:
            import inspect

            bound = inspect.signature(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        if kwargs:
            raise TypeError(
                f"{cls.__name__}.apply takes no keyword arguments, but got {list(kwargs)}"
            )

        if _C._is_transform_running():
            return _Transformed(cls, args).run()
        ctx = FunctionCtx(args)
        with no_grad():
            result = cls.forward(*args) if separate else cls.forward(ctx, *args)
            if separate:
                cls.setup_context(ctx, args, result)
        return cls._record(ctx, args, result)

    @classmethod
    def _record(cls, ctx: FunctionCtx, args: tuple[Any, ...], result: Any) -> Any:
        if not any(ctx.needs_input_grad):
            return result
        inputs = _tensors_of(args)
        marked = ctx._saved, ctx._dirty, ctx._non_differentiable
        # The graph holds the context, which must not hold the graph's tensors in turn.
        ctx._saved = ctx._saved_for_forward = ctx._dirty = ctx._non_differentiable = ()
        rule = functools.partial(cls._run_backward, ctx, [x is not None for x in inputs])
        name = f"{cls.__name__}Backward"
        recorded = _C._record_function(
            name, inputs, _tensors_of(result), *marked, ctx._materialize, rule
        )
        return _with_tensors(result, recorded)

    @classmethod
    def _run_backward(
        cls, ctx: FunctionCtx, is_tensor: list[bool], grads: tuple[Any, ...], saved: tuple[Any, ...]
    ) -> tuple[Any, ...]:
        ctx._saved = saved
        try:
            result = cls.backward(ctx, *grads)
        finally:
            ctx._saved = ()
        results = result if isinstance(result, tuple) else (result,)
        count = len(is_tensor)
        if len(results) < count or any(extra is not None for extra in results[count:]):
            raise RuntimeError(
                f"{cls.__name__}.backward returned {len(results)} gradients for {count} inputs"
            )
        for i in range(count):
            if results[i] is not None and not is_tensor[i]:
                raise RuntimeError(
                    f"{cls.__name__}.backward returned a gradient for input {i}, which is no tensor"
                )
        return results[:count]


class _Transformed:
    """One use of a Function inside a transform, which calls back with its view of the tensors."""

    def __init__(self, function: type[Function], args: tuple[Any, ...]) -> None:
        self._function, self._args = function, args
        self._result: Any = None

    def run(self) -> Any:
        push_forward = None if self._function.jvp is Function.jvp else self._push_forward
        outputs = _C._run_opaque(_tensors_of(self._args), self._apply, self._record, push_forward)
        return _with_tensors(self._result, outputs)

    def _apply(self, inputs: Sequence[Any]) -> list[Tensor | None]:
        self._result = self._function.apply(*_with_tensors(self._args, inputs))
        return _tensors_of(self._result)

    def _set_up(
        self, inputs: Sequence[Any], outputs: Sequence[Any]
    ) -> tuple[FunctionCtx, Any, Any]:
        function = self._function
        args, result = _with_tensors(self._args, inputs), _with_tensors(self._result, outputs)
        if function.setup_context is Function.setup_context:
            raise RuntimeError(
                f"{function.__name__} must define setup_context, with a forward that takes no ctx, "
                "to be differentiated by a function transform"
            )
        ctx = FunctionCtx(args)
        with no_grad():
            function.setup_context(ctx, args, result)
        if ctx._dirty:
            raise RuntimeError(
                f"{function.__name__} cannot overwrite its inputs inside a function transform"
            )
        return ctx, args, result

    def _record(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Tensor | None]:
        return _tensors_of(self._function._record(*self._set_up(inputs, outputs)))

    def _push_forward(
        self, inputs: Sequence[Any], outputs: Sequence[Any], tangents: Sequence[Any]
    ) -> list[Tensor | None]:
        ctx, _, _ = self._set_up(inputs, outputs)
        ctx._saved, ctx._sparse = ctx._saved_for_forward, {}
        if ctx._materialize:
            tangents = [
                x.new_zeros(x.shape) if t is None and x is not None else t
                for x, t in zip(inputs, tangents, strict=True)
            ]
        pushed = _tensors_of(self._function.jvp(ctx, *tangents))
        if len(pushed) != len(outputs) or any(
            t is not None and (y is None or t.shape != y.shape)
            for y, t in zip(outputs, pushed, strict=True)
        ):
            raise RuntimeError(
                f"{self._function.__name__}.jvp must return a tangent shaped as each output"
            )
        return pushed


class _Undifferentiable(Function):
    """Passes on the first `count` of its tensors, which depend on the rest in an unknown way."""

    @staticmethod
    def forward(ctx: Any, count: int, *tensors: Any) -> tuple[Any, ...]:
        return tuple(t.detach() if isinstance(t, Tensor) else t for t in tensors[:count])

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError("a backward marked once_differentiable cannot be differentiated")


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a `backward` that cannot be differentiated, so that trying to raises."""

    @functools.wraps(backward)
    def run(ctx: FunctionCtx, *grads: Any) -> Any:
        with no_grad():
            result = backward(ctx, *grads)
        results = result if isinstance(result, tuple) else (result,)
        return _Undifferentiable.apply(len(results), *results, *grads, *ctx.saved_tensors)

    return run
