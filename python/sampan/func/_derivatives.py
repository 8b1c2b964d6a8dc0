"""Reverse and forward mode on functions."""

from __future__ import annotations

import functools
from typing import Any

from sampan import _C
from sampan._C import _ops
from sampan._pytree import refill
from sampan._tensor import Tensor
from sampan.autograd.grad_mode import set_grad_enabled
from sampan.func._calls import Argnums, FlatCall, Function, choose, matching


def _vjp(caller: str, func: Function, primals: tuple[Any, ...], has_aux: bool) -> tuple[Any, ...]:
    call = FlatCall(caller, func, primals, has_aux)
    results, pull_back = _C._vjp(call, call.inputs)
    output, count = refill(call.output, results), call.count

    def vjp_fn(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        weights = matching(caller, "the cotangents", cotangents, output)
        with set_grad_enabled(_C.is_grad_enabled() if create_graph is None else create_graph):
            return refill(
                primals, pull_back([*weights, *[None] * (len(results) - count)], retain_graph)
            )

    return output, vjp_fn, *call.aux(results)


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function from weights for it to a tuple of each primal's gradient.

    With `has_aux`, `func` returns `(output, aux)`, and `aux` is handed on as a third result.
    """
    return _vjp("vjp", func, primals, has_aux)


def jvp(
    func: Function,
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`func(*primals)`, and its derivative in the direction of `tangents`, by forward mode.

    With `strict`, an output that does not depend on the primals raises, and does not give zeros.
    """
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: primals must be a tuple, not {type(primals).__name__}")
    call = FlatCall("jvp", func, primals, has_aux)
    results, found = _C._jvp(call, call.inputs, matching("jvp", "the tangents", tangents, primals))
    if strict and any(tangent is None for tangent in found[: call.count]):
        raise RuntimeError("jvp: an output does not depend on the primals, and strict is set")
    filled = (_ops.zeros_like(y) if t is None else t for y, t in zip(results, found, strict=True))
    return refill(call.output, results), refill(call.output, filled), *call.aux(results)


def grad_and_value(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives `grad(func)`'s gradient and `func`'s result."""

    @functools.wraps(func, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        value, pull_back, *aux = _vjp("grad", *choose("grad", func, argnums, args, kwargs), has_aux)
        if not isinstance(value, Tensor) or value.ndim != 0:
            got = (
                f"shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
            )
            raise RuntimeError(f"grad: the function must return a scalar Tensor, but gave {got}")
        if value.is_complex():
            raise RuntimeError(f"grad: the function must return a real Tensor, not {value.dtype}")
        grads = pull_back(_ops.ones_like(value), retain_graph=False)
        return grads if isinstance(argnums, tuple) else grads[0], (value, *aux) if aux else value

    return wrapper


def grad(func: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient of the scalar `func` by the arguments at `argnums`.

    With `has_aux`, `func` returns `(output, aux)`, and the new function `(gradient, aux)`.
    """
    both = grad_and_value(func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        grads, value = both(*args, **kwargs)
        return (grads, value[1]) if has_aux else grads

    return wrapper
