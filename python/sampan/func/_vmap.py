"""Mapping a function over a batch."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from sampan import _C
from sampan._C import _ops
from sampan._pytree import leaves, refill, spread
from sampan._tensor import Tensor
from sampan.func._calls import Function
from sampan.random import _generator_of

_RANDOMNESS = ("error", "same", "different")


def _dims(role: str, dims: Any, tree: Any) -> list[Any]:
    found = spread(dims, tree)
    if found is None or not all(dim is None or isinstance(dim, int) for dim in found):
        raise ValueError(f"vmap: {role}={dims!r} does not match the structure that it describes")
    return found


def _batch_first(leaf: object, dim: int) -> Tensor:
    if not isinstance(leaf, Tensor):
        raise ValueError(
            f"vmap: cannot map over a {type(leaf).__name__}; give it an in_dim of None"
        )
    if not -leaf.ndim <= dim < leaf.ndim:
        raise ValueError(f"vmap: in_dim {dim} is out of range for shape {list(leaf.shape)}")
    return leaf.movedim(dim, 0) if dim else leaf


class _Mapped:
    """One call of a mapped function."""

    def __init__(self, func: Function, in_dims: Any, out_dims: Any, args: tuple[Any, ...]) -> None:
        self._func, self._out_dims, self._args = func, out_dims, args
        self._pairs = list(zip(leaves(args), _dims("in_dims", in_dims, args), strict=True))
        self.inputs = [_batch_first(leaf, dim) for leaf, dim in self._pairs if dim is not None]
        self._output: Any = None
        self._placed: list[tuple[Any, int | None]] = []

    def __call__(self, batched: Sequence[Tensor]) -> list[Tensor]:
        rest = iter(batched)
        args = refill(
            self._args, (leaf if dim is None else next(rest) for leaf, dim in self._pairs)
        )
        self._output = self._func(*args)
        out_dims = self._out_dims
        if isinstance(self._output, Tensor) and isinstance(out_dims, tuple) and len(out_dims) == 1:
            (out_dims,) = out_dims
        self._placed = list(
            zip(leaves(self._output), _dims("out_dims", out_dims, self._output), strict=True)
        )
        for leaf, dim in self._placed:
            if dim is not None and not isinstance(leaf, Tensor):
                raise ValueError(
                    f"vmap: the function must return Tensors, not {type(leaf).__name__}"
                )
            if dim is None and isinstance(leaf, Tensor) and _C._is_batched(leaf):
                raise ValueError(
                    "vmap: a result whose out_dim is None differs between the examples"
                )
        return [leaf for leaf, dim in self._placed if dim is not None]

    def result(self, stacked: Sequence[Tensor]) -> Any:
        rest = iter(stacked)
        return refill(
            self._output,
            (leaf if dim is None else next(rest).movedim(0, dim) for leaf, dim in self._placed),
        )


def vmap(
    func: Function,
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Function:
    """A function that runs `func` on each slice of its arguments at once, and stacks the results.

    `in_dims` and `out_dims` give the batch dimension of each argument and result, or None for one
    that the examples share. `randomness` says whether random operations are an 'error', or give
    the examples the 'same' or 'different' numbers. `chunk_size` bounds the examples run at once.
    """
    if randomness not in _RANDOMNESS:
        raise RuntimeError(f"vmap: randomness must be one of {_RANDOMNESS}, not {randomness!r}")
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size must be None or positive, but it is {chunk_size}")

    @functools.wraps(func, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = _Mapped(functools.partial(func, **kwargs), in_dims, out_dims, args)
        mode = _RANDOMNESS.index(randomness)
        # Sizes that differ go on whole, to be reported.
        if chunk_size is None or len({len(x) for x in call.inputs}) != 1:
            return call.result(_C._vmap(call, call.inputs, mode))
        devices = {_C.device("cpu"), *(x.device for x in call.inputs)}
        states, chunks = [(g, g._state) for g in map(_generator_of, devices)], []
        for inputs in zip(*(x.split(chunk_size) for x in call.inputs), strict=True):
            if randomness == "same":
                for generator, state in states:
                    generator._state = state
            chunks.append(_C._vmap(call, inputs, mode))
        return call.result([_ops.cat(parts) for parts in zip(*chunks, strict=True)])

    return wrapper
