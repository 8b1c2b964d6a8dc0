"""Operations whose calling conventions the schema cannot express."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from sampan import _types
from sampan._C import _ops, _private
from sampan._tensor import Tensor

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "broadcast_shapes",
    "broadcast_tensors",
    "cartesian_prod",
    "gradient",
    "histogram",
    "histogramdd",
    "index_put",
    "meshgrid",
    "tensordot",
    "unique",
    "unique_consecutive",
]

_Tensors = Tensor | Sequence[Tensor]


def _gathered(tensors: tuple[Any, ...]) -> Sequence[Tensor]:
    """Tensors that were given one by one, or as a single list."""
    return tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors


def _each(function: Callable[[Tensor], Tensor], tensors: tuple[Any, ...]) -> Any:
    if len(tensors) == 1 and isinstance(tensors[0], Tensor):
        return function(tensors[0])
    return tuple(map(function, _gathered(tensors)))


def atleast_1d(*tensors: _Tensors) -> Any:
    """Views with at least one dimension."""
    return _each(_ops.atleast_1d, tensors)


def atleast_2d(*tensors: _Tensors) -> Any:
    """Views with at least two dimensions. A vector becomes a row."""
    return _each(_ops.atleast_2d, tensors)


def atleast_3d(*tensors: _Tensors) -> Any:
    """Views with at least three dimensions. A matrix gains the last."""
    return _each(_ops.atleast_3d, tensors)


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors in the shape that they broadcast to."""
    return _ops.broadcast_tensors(tensors)


def broadcast_shapes(*shapes: int | Sequence[int]) -> _types.Size:
    """The shape that tensors of these shapes would broadcast to."""
    views = [_ops.empty(shape, dtype=_types.bool, device="meta") for shape in ((), *shapes)]
    return _ops.broadcast_tensors(views)[0].shape


def meshgrid(*tensors: _Tensors, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Each vector along its own dimension of one grid. Indexing 'xy' exchanges the first two."""
    return _ops.meshgrid(_gathered(tensors), indexing=indexing)


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """One row for each way to take an element from every vector."""
    return _ops.cartesian_prod(tensors)


def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with the given ones along its diagonal."""
    return _ops.block_diag(tensors)


def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    """Sums of products over the last `dims` of `a` and the first of `b`, or over two lists."""
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if not isinstance(dims, Sequence):
        if not 0 <= (count := operator.index(dims)) <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot: cannot sum {count} of {a.ndim} and {b.ndim} dimensions")
        dims = list(range(-count, 0)), list(range(count))
    left, right = dims
    return _ops.tensordot(a, b, left, right, out=out)


def _chosen(results: Sequence[Tensor], inverse: bool, counts: bool) -> Any:
    extra = [r for r, wanted in zip(results[1:], (inverse, counts), strict=True) if wanted]
    return (results[0], *extra) if extra else results[0]


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements or slices, always sorted; if asked, where each went and how many."""
    return _chosen(_ops.unique(input, dim), return_inverse, return_counts)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """As `unique`, but it does not sort, and so merges only neighbours."""
    return _chosen(_ops.unique_consecutive(input, dim), return_inverse, return_counts)


def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A copy of `input`, with `values` written or added at `input[indices]`."""
    return _private._put_at(input, values, accumulate, indices)


def gradient(
    input: Tensor,
    *,
    spacing: float | Sequence[float | Tensor] | None = None,
    dim: int | Sequence[int] | None = None,
    edge_order: int = 1,
) -> tuple[Tensor, ...]:
    """The slopes along each `dim` by central differences, given its step or its coordinates."""
    dims = range(input.ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    spacing = 1 if spacing is None else spacing
    steps = spacing if isinstance(spacing, Sequence) else [spacing] * len(dims)
    if len(steps) != len(dims):
        raise RuntimeError(f"gradient: got {len(steps)} spacings for {len(dims)} dimensions")
    pairs = zip(steps, dims, strict=True)
    return tuple(_private._gradient(input, step, d, edge_order) for step, d in pairs)


def _edges(values: Tensor, bins: int | Tensor, limits: Sequence[float] | None) -> Tensor:
    if isinstance(bins, Tensor):
        if limits is not None:
            raise TypeError("histogram: range cannot be given with the edges themselves")
        return bins
    low, high = limits or (map(float, values.aminmax()) if values.numel() else (0.0, 1.0))
    if not 0 <= high - low < _types.inf or bins < 1:
        raise RuntimeError(f"histogram: cannot make {bins} bins from {low} to {high}")
    margin = 0.5 * (low == high)
    options: Any = {"dtype": values.dtype, "device": values.device}
    return _ops.linspace(low - margin, high + margin, bins + 1, **options)


def histogramdd(
    input: Tensor,
    bins: int | Sequence[int | Tensor],
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Any:
    """The weight of the points, which are the rows, in each cell of a grid; and its edges."""
    points = input.detach().flatten(0, -2)
    columns = points.unbind(1)
    each = bins if isinstance(bins, Sequence) else [bins] * len(columns)
    if len(each) != len(columns) or (range is not None and len(range) != 2 * len(columns)):
        raise RuntimeError(f"histogramdd: bins and range must suit {len(columns)} coordinates")
    edges = tuple(
        _edges(column, each[i], range and range[2 * i : 2 * i + 2])
        for i, column in enumerate(columns)
    )
    counts = _private._histogram(
        points, None if weight is None else weight.flatten(), density, edges
    )
    return _types._named_results("histogramdd", "hist bin_edges", (counts, edges))


def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Any:
    """The weight of the elements in each bin, and the edges. The last bin includes its end."""
    points = input.reshape(input.numel(), 1)
    counts, edges = histogramdd(points, [bins], range=range, weight=weight, density=density)
    return _types._named_results("histogram", "hist bin_edges", (counts, edges[0]))
