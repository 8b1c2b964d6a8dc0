"""Functions that have a newer form, or that only rearrange another's arguments."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

from sampan import _C, _types
from sampan._C import _functional, _linalg, _ops, _private
from sampan._tensor import Tensor

__all__ = [
    "chain_matmul",
    "constant_pad_nd",
    "conv_tbc",
    "empty_permuted",
    "fill",
    "lobpcg",
    "lu",
    "range",
    "scalar_tensor",
]


# How many tensors follow the input, and the names of the numbers that once came among them.
_FACTORS = {
    **dict.fromkeys(("add", "sub"), (1, ("alpha",))),
    **dict.fromkeys(("addcdiv", "addcmul"), (2, ("value",))),
    **dict.fromkeys(("addbmm", "addmm", "addmv", "addr", "baddbmm"), (2, ("beta", "alpha"))),
}


def _with_factors_first(operation: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Runs a call of the older form `x.add_(alpha, y)`, which fits no overload; else None."""
    count, names = _FACTORS.get(operation.__name__.removesuffix("_"), (0, ()))
    tensors = [arg for arg in args if isinstance(arg, Tensor)]
    factors = [arg for arg in args if isinstance(arg, numbers.Number)]
    fits = len(tensors) == count + 1 and 0 < len(factors) <= len(names)
    if not fits or len(args) > len(tensors) + len(factors) or args[-1] is not tensors[-1]:
        return None
    return operation(*tensors, **dict(zip(names, factors, strict=False)), **kwargs)


def chain_matmul(*matrices: Tensor, out: Tensor | None = None) -> Tensor:
    """The older `linalg.multi_dot`, which takes only matrices."""
    if not matrices or any(matrix.ndim != 2 for matrix in matrices):
        raise RuntimeError(f"chain_matmul: {[list(m.shape) for m in matrices]} are not matrices")
    if len(matrices) == 1:
        return _ops.clone(matrices[0], out=out)
    return _linalg.multi_dot(matrices, out=out)


def lu(A: Tensor, pivot: bool = True, get_infos: bool = False, out: Any = None) -> Any:
    """The older `linalg.lu_factor`; with `get_infos`, `linalg.lu_factor_ex`."""
    if out is not None and not get_infos:
        out = (*out, A.new_empty(0, dtype=_types.int32))
    return tuple(_linalg.lu_factor_ex(A, pivot=pivot, out=out))[: 3 if get_infos else 2]


def lobpcg(
    A: Any,
    k: int | None = None,
    B: Any = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest, or smallest, eigenvalues of the symmetric `A v = e B v`, and their vectors.

    The dense problem is solved outright, to full precision. That leaves nothing for the settings of
    an iteration (`X`, `n`, `iK`, `niter`, `tol`, `method`) to improve.
    """
    if method not in (None, "basic", "ortho"):
        raise ValueError(f"lobpcg: method must be 'basic' or 'ortho', not {method!r}")
    count = k if k is not None else 1 if X is None else X.size(-1)
    metric = None if B is None else B.to_dense()
    values, vectors = _private._extreme_eigenpairs(
        A.to_dense(), metric, count, largest is not False
    )
    return values, vectors


def conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: int = 0) -> Tensor:
    """`conv1d` of (time, batch, channels) with a weight of (width, inputs, outputs)."""
    result = _functional.conv1d(input.permute(1, 2, 0), weight.permute(2, 1, 0), bias, 1, pad)
    return result.permute(2, 0, 1).contiguous()


def constant_pad_nd(input: Tensor, pad: Sequence[int], value: Any = 0) -> Tensor:
    """`nn.functional.pad` with a constant."""
    return _functional.pad(input, pad, "constant", value)


def fill(input: Tensor, value: Tensor | complex) -> Tensor:
    """A copy of `input` with `value` everywhere."""
    return input.clone().fill_(value)


def empty_permuted(size: Sequence[int], physical_layout: Sequence[int], **options: Any) -> Tensor:
    """`empty`, with the dimensions in the order of `physical_layout` in memory."""
    if sorted(physical_layout) != [dim for dim, _ in enumerate(size)]:
        raise RuntimeError(f"empty_permuted: {physical_layout} is not an order for size {size}")
    dense = _ops.empty([size[dim] for dim in physical_layout], device="meta").stride()
    strides = [stride for _, stride in sorted(zip(physical_layout, dense, strict=True))]
    return _ops.empty_strided(size, strides, **options)


def scalar_tensor(s: complex, *, dtype: _types.dtype | None = None, **options: Any) -> Tensor:
    """A tensor with no dimensions, by default of the default floating-point dtype."""
    return _ops.full((), s, dtype=dtype or _C.get_default_dtype(), **options)


def range(
    start: float, end: float, step: float = 1, *, dtype: _types.dtype | None = None, **options: Any
) -> Tensor:
    """The older `arange`, which includes `end` and is floating-point by default."""
    if step == 0 or (end - start) / step < 0:
        raise RuntimeError(f"range: steps of {step} do not lead from {start} to {end}")
    beyond = start + step * (math.floor((end - start) / step) + 0.5)
    if dtype is None and options.get("out") is None:
        dtype = _C.get_default_dtype()
    return _ops.arange(start, beyond, step, dtype=dtype, **options)
