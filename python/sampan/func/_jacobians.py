"""Whole Jacobians, as a derivative mapped over the unit vectors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from sampan._C import _ops
from sampan._pytree import leaves, refill
from sampan._tensor import Tensor
from sampan.func._calls import Argnums, Function, choose, tensors_of
from sampan.func._derivatives import jvp, vjp
from sampan.func._vmap import vmap


def _require_real(caller: str, tensors: Sequence[Tensor]) -> None:
    if any(t.is_complex() for t in tensors):
        raise RuntimeError(f"{caller}: complex tensors have no single Jacobian; use view_as_real")


def _unit_vectors(tensors: Sequence[Tensor]) -> list[Tensor]:
    """A batch with one example for each element of all the tensors, in which only that is 1."""
    total, start, batches = sum(t.numel() for t in tensors), 0, []
    for t in tensors:
        rows = _ops.arange(-start, total - start, device=t.device)
        ones = rows[:, None] == _ops.arange(t.numel(), device=t.device)
        batches.append(ones.to(t.dtype).view(total, *t.shape))
        start += t.numel()
    return batches


def _blocks(batch: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    """A result for `_unit_vectors(tensors)`, split by tensor and led by that one's shape."""
    parts = batch.split([t.numel() for t in tensors])
    return [part.reshape(t.shape + batch.shape[1:]) for part, t in zip(parts, tensors, strict=True)]


def _assemble(output: Any, primals: Any, rows: Any, argnums: Argnums, aux: Sequence[Any]) -> Any:
    nested = (refill(primals, row) for row in rows)
    jacobian = refill(output, (n if isinstance(argnums, tuple) else n[0] for n in nested))
    return (jacobian, *aux) if aux else jacobian


def jacrev(
    func: Function, argnums: Argnums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Function:
    """A function that gives the Jacobian of `func` by reverse mode, which suits few outputs.

    Each block has an output's shape followed by an input's.
    """

    @functools.wraps(func, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        partial, primals = choose("jacrev", func, argnums, args, kwargs)
        output, pull_back, *aux = vjp(partial, *primals, has_aux=has_aux)
        outputs = leaves(output)
        _require_real("jacrev", outputs + leaves(primals))
        grads = vmap(pull_back, chunk_size=chunk_size)(refill(output, _unit_vectors(outputs)))
        columns = [_blocks(batch, outputs) for batch in leaves(grads)]
        return _assemble(output, primals, zip(*columns, strict=True), argnums, aux)

    return wrapper


def jacfwd(
    func: Function, argnums: Argnums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Function:
    """A function that gives the Jacobian of `func` by forward mode, which suits few inputs."""

    @functools.wraps(func, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        partial, primals = choose("jacfwd", func, argnums, args, kwargs)
        inputs = tensors_of("jacfwd", "the arguments to differentiate by", primals)
        aux: list[Any] = []

        def push_forward(tangents: Any) -> Any:
            _, pushed, *aux[:] = jvp(partial, primals, tangents, has_aux=has_aux)
            return pushed, [leaf for leaf in leaves(aux) if isinstance(leaf, Tensor)]

        pushed, copies = vmap(push_forward, randomness=randomness)(
            refill(primals, _unit_vectors(inputs))
        )
        _require_real("jacfwd", inputs + leaves(pushed))
        first = (copy[0] for copy in copies)
        aux = refill(aux, (next(first) if isinstance(x, Tensor) else x for x in leaves(aux)))
        rows = (
            [
                block.permute([*range(x.ndim, block.ndim), *range(x.ndim)])
                for block, x in zip(_blocks(batch, inputs), inputs, strict=True)
            ]
            for batch in leaves(pushed)
        )
        return _assemble(pushed, primals, rows, argnums, aux)

    return wrapper


def hessian(func: Function, argnums: Argnums = 0) -> Function:
    """A function that gives the second derivatives of `func`, by forward over reverse mode."""
    return jacfwd(jacrev(func, argnums), argnums)
