"""Derivatives of whole functions of tensors, on the ordinary tape.

Inputs and outputs are each a tensor or a tuple of them, and results follow that form. With
`create_graph` the results can be differentiated. Where an output does not depend on an input, the
derivative is zero, or with `strict` an error.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan._C import _ops
from sampan._pytree import tree_map
from sampan._tensor import Tensor
from sampan.autograd._backward import grad
from sampan.autograd.grad_mode import enable_grad, set_grad_enabled

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Function = Callable[..., Any]
_Tensors = Tensor | tuple[Tensor, ...]


def _flatten(caller: str, role: str, value: object) -> tuple[Tensor, ...]:
    values = value if isinstance(value, tuple) else (value,)
    if not values or not all(isinstance(x, Tensor) for x in values):
        kinds = ", ".join(type(x).__name__ for x in values)
        raise TypeError(f"{caller}: {role} must be a Tensor or a tuple of Tensors, not ({kinds})")
    return values


def _like(model: object, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(model, tuple) else values[0]


def _variable(x: Tensor, create_graph: bool) -> Tensor:
    """A tensor of its own, so that derivatives are partial even if inputs depend on each other."""
    return x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()


def _pull_back(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    weights: Sequence[Tensor],
    create_graph: bool,
    batched: bool = False,
) -> tuple[Tensor | None, ...]:
    """`grad`, keeping the graph, where outputs may be constants."""
    pairs = [(y, w) for y, w in zip(outputs, weights, strict=True) if y.requires_grad]
    if not pairs:
        return (None,) * len(inputs)
    roots, kept = zip(*pairs, strict=True)
    return grad(
        roots, inputs, kept, True, create_graph, allow_unused=True, is_grads_batched=batched
    )


class _Evaluation:
    """One recorded call of a function, from which derivatives are taken."""

    def __init__(
        self, caller: str, func: _Function, inputs: _Tensors, create_graph: bool, strict: bool
    ) -> None:
        self._caller, self._create_graph, self._strict = caller, create_graph, strict
        with enable_grad():
            self.inputs = [_variable(x, create_graph) for x in _flatten(caller, "inputs", inputs)]
            self.result = func(*self.inputs)
        self.outputs = _flatten(caller, "the function's result", self.result)
        for i, y in enumerate(self.outputs):
            self._require(y.requires_grad, f"output {i} is independent of the inputs")

    def _require(self, dependent: bool, problem: str) -> None:
        if self._strict and not dependent:
            raise RuntimeError(f"{self._caller}: {problem}, which strict=True does not allow")

    def _fill(
        self, found: Tensor | None, like: Tensor, name: str, batch: Sequence[int] = ()
    ) -> Any:
        self._require(found is not None, f"a derivative is independent of {name}")
        if found is None:
            return like.new_zeros((*batch, *like.shape), requires_grad=self._create_graph)
        self._require(
            found.requires_grad or not self._create_graph, f"the derivative for {name} is constant"
        )
        return found

    def finish(self, value: Any) -> Any:
        return value if self._create_graph else tree_map(Tensor.detach, value)

    def vectors(self, v: _Tensors | None, models: Sequence[Tensor]) -> Sequence[Tensor]:
        if v is None:
            if len(models) != 1 or models[0].numel() != 1:
                raise RuntimeError(f"{self._caller}: v can be left out only if it has one element")
            return (_ops.ones_like(models[0]),)
        vectors = _flatten(self._caller, "v", v)
        got, expected = ([list(x.shape) for x in tensors] for tensors in (vectors, models))
        if got != expected:
            raise RuntimeError(f"{self._caller}: v has shapes {got}, but must have {expected}")
        return vectors

    def vjp(self, v: _Tensors | None) -> list[Tensor]:
        weights = self.vectors(v, self.outputs)
        grads = _pull_back(self.outputs, self.inputs, weights, self._create_graph)
        return [self._fill(g, self.inputs[i], f"input {i}") for i, g in enumerate(grads)]

    def jvp(self, v: _Tensors | None) -> list[Tensor]:
        """The gradient is linear in the outputs' weights, so its own gradient transposes it."""
        directions = self.vectors(v, self.inputs)
        weights = [
            y.new_zeros(y.shape, dtype=None if y.requires_grad else sampan.float32).requires_grad_()
            for y in self.outputs
        ]
        found = _pull_back(self.outputs, self.inputs, weights, True)
        for i, g in enumerate(found):
            self._require(g is not None, f"the outputs are independent of input {i}")
        used = [i for i, g in enumerate(found) if g is not None]
        grads = [g for g in found if g is not None]
        tangents = _pull_back(grads, weights, [directions[i] for i in used], self._create_graph)
        return [self._fill(t, self.outputs[i], f"output {i}") for i, t in enumerate(tangents)]

    def jacobian_row(self, y: Tensor, vectorize: bool) -> list[Tensor]:
        """The Jacobians of one output by each input."""
        count, create_graph = y.numel(), self._create_graph
        found: Sequence[Tensor | None] = [None] * len(self.inputs)
        if y.requires_grad and count and vectorize:
            units = _ops.eye(count, dtype=y.dtype, device=y.device).view(count, *y.shape)
            found = _pull_back([y], self.inputs, [units], create_graph, True)
        elif y.requires_grad and count:
            places = _ops.arange(count, device=y.device).view(y.shape)
            rows = [_pull_back([y], self.inputs, [places == i], create_graph) for i in range(count)]
            found = [_stack(column) for column in zip(*rows, strict=True)]
        return [
            self._fill(batch, x, f"input {i}", [count]).reshape(y.shape + x.shape)
            for i, (batch, x) in enumerate(zip(found, self.inputs, strict=True))
        ]


def _stack(rows: Sequence[Tensor | None]) -> Tensor | None:
    some = next((row for row in rows if row is not None), None)
    if some is None:
        return None
    return _ops.stack([_ops.zeros_like(some) if row is None else row for row in rows])


def vjp(
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and the product of `v`, shaped as the outputs, with its Jacobian."""
    evaluation = _Evaluation("vjp", func, inputs, create_graph, strict)
    return evaluation.finish(evaluation.result), evaluation.finish(_like(inputs, evaluation.vjp(v)))


def jvp(
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and the product of its Jacobian with `v`, which is shaped as the inputs."""
    evaluation = _Evaluation("jvp", func, inputs, create_graph, strict)
    product = _like(evaluation.result, evaluation.jvp(v))
    return evaluation.finish(evaluation.result), evaluation.finish(product)


def _check_strategy(caller: str, strategy: str, vectorize: bool, strict: bool) -> None:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(
            f"{caller}: the strategy must be 'reverse-mode' or 'forward-mode', not {strategy!r}"
        )
    if strategy == "forward-mode" and not vectorize:
        raise NotImplementedError(f"{caller}: forward mode needs vectorize=True")
    if vectorize and strict:
        raise RuntimeError(f"{caller}: strict=True cannot go with vectorize=True")


def _forward_jacobian(caller: str, func: _Function, inputs: _Tensors, create_graph: bool) -> Any:
    tensors = _flatten(caller, "inputs", inputs)
    with set_grad_enabled(create_graph):
        return sampan.func.jacfwd(func, _like(inputs, range(len(tensors))))(*tensors)


def _jacobian(
    caller: str,
    func: _Function,
    inputs: _Tensors,
    create_graph: bool,
    strict: bool,
    vectorize: bool,
) -> Any:
    evaluation = _Evaluation(caller, func, inputs, create_graph, strict)
    with set_grad_enabled(create_graph):
        rows = [_like(inputs, evaluation.jacobian_row(y, vectorize)) for y in evaluation.outputs]
    return _like(evaluation.result, rows)


def jacobian(
    func: _Function,
    inputs: _Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The Jacobian of each output by each input, with the output's shape and then the input's.

    `vectorize` takes all the rows in one pass, through `vmap`. With it, 'forward-mode' is the
    cheaper `strategy` where there are fewer inputs than outputs.
    """
    _check_strategy("jacobian", strategy, vectorize, strict)
    if strategy == "forward-mode":
        return _forward_jacobian("jacobian", func, inputs, create_graph)
    return _jacobian("jacobian", func, inputs, create_graph, strict, vectorize)


def _scalar(caller: str, func: _Function, *tensors: Tensor) -> Tensor:
    value = func(*tensors)
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise RuntimeError(f"{caller}: the function must return one Tensor of one element")
    return value


class _Gradient:
    """The gradient of a scalar function, as a function. It remembers the last value."""

    def __init__(self, caller: str, func: _Function, inputs: _Tensors, strict: bool) -> None:
        self._caller, self._inputs, self._strict = caller, inputs, strict
        self._func = functools.partial(_scalar, caller, func)
        self.value: Any = None

    def __call__(self, *tensors: Tensor) -> Any:
        evaluation = _Evaluation(self._caller, self._func, tensors, True, self._strict)
        self.value = evaluation.result
        return _like(self._inputs, evaluation.vjp(None))


def hessian(
    func: _Function,
    inputs: _Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a scalar function by each pair of inputs; see `jacobian`."""
    _check_strategy("hessian", outer_jacobian_strategy, vectorize, strict)
    if outer_jacobian_strategy == "forward-mode":
        argnums = _like(inputs, range(len(_flatten("hessian", "inputs", inputs))))
        gradient = sampan.func.grad(lambda *xs: _scalar("hessian", func, *xs).sum(), argnums)
        return _forward_jacobian("hessian", gradient, inputs, create_graph)
    gradient = _Gradient("hessian", func, inputs, strict)
    return _jacobian("hessian", gradient, inputs, create_graph, strict, vectorize)


def vhp(
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The scalar `func(*inputs)`, and the product of `v` with its Hessian."""
    gradient = _Gradient("vhp", func, inputs, strict)
    evaluation = _Evaluation("vhp", gradient, inputs, create_graph, strict)
    return evaluation.finish(gradient.value), evaluation.finish(_like(inputs, evaluation.vjp(v)))


def hvp(
    func: _Function,
    inputs: _Tensors,
    v: _Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The scalar `func(*inputs)`, and the product of its Hessian with `v`. `vhp` is quicker."""
    gradient = _Gradient("hvp", func, inputs, strict)
    evaluation = _Evaluation("hvp", gradient, inputs, create_graph, strict)
    return evaluation.finish(gradient.value), evaluation.finish(_like(inputs, evaluation.jvp(v)))
