"""Running the tape backwards."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import sampan
from sampan import _C
from sampan._tensor import Tensor

_Tensors = Tensor | Iterable[Tensor]
_Grads = Tensor | Iterable[Tensor | None] | None


def _as_tuple(tensors: _Grads) -> tuple[Any, ...]:
    if tensors is None:
        return ()
    return (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)


def _batched(
    run: Callable[[tuple[Any, ...]], tuple[Any, ...]], weights: tuple[Any, ...]
) -> tuple[Any, ...]:
    """`run` on each row of `weights` at once. Its results may include None."""
    if not weights or not all(isinstance(weight, Tensor) for weight in weights):
        raise RuntimeError("grad: is_grads_batched=True needs a gradient for each output")
    count = 0

    def present(rows: tuple[Any, ...]) -> dict[int, Tensor]:
        nonlocal count
        grads = run(rows)
        count = len(grads)
        return {i: g for i, g in enumerate(grads) if g is not None}

    found = sampan.func.vmap(present)(weights)
    return tuple(found.get(i) for i in range(count))


def backward(
    tensors: _Tensors,
    grad_tensors: _Grads = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: _Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to the `grad` of each leaf, or of each of `inputs`.

    `grad_tensors` weighs the tensors; one of a single element needs none. `create_graph` records
    the pass, so that its results can be differentiated. `retain_graph`, which follows it by
    default, keeps what was saved for another pass.
    """
    targets = _as_tuple(inputs)
    if inputs is not None and not targets:
        raise RuntimeError("backward: inputs cannot be empty")
    _C._run_backward(
        _as_tuple(tensors),
        _as_tuple(grad_tensors),
        targets,
        retain_graph,
        create_graph,
        False,
        True,
    )


def grad(
    outputs: _Tensors,
    inputs: _Tensors,
    grad_outputs: _Grads = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> tuple[Tensor, ...]:
    """The gradient of `outputs` with respect to each of `inputs`; see `backward`.

    An input that the outputs do not use raises, or gives None with `allow_unused`, or zeros with
    `materialize_grads`. With `is_grads_batched`, `grad_outputs` and the results have one more
    dimension in front.
    """
    if not only_inputs:
        raise NotImplementedError("grad: only_inputs=False is not supported")
    if materialize_grads and allow_unused is False:
        raise ValueError("grad: materialize_grads=True contradicts allow_unused=False")
    roots, targets = _as_tuple(outputs), _as_tuple(inputs)
    lenient = bool(allow_unused or materialize_grads)

    def run(weights: tuple[Any, ...]) -> tuple[Any, ...]:
        return _C._run_backward(roots, weights, targets, retain_graph, create_graph, lenient, False)

    weights = _as_tuple(grad_outputs)
    grads = _batched(run, weights) if is_grads_batched else run(weights)
    if not materialize_grads:
        return grads
    batch = weights[0].shape[:1] if is_grads_batched else ()
    return tuple(
        x.new_zeros((*batch, *x.shape), requires_grad=create_graph) if g is None else g
        for x, g in zip(targets, grads, strict=True)
    )
