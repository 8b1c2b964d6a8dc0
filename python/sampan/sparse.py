"""Sparse tensors in coordinate form, over gathers and scatters: enough for a graph network."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sampan
from sampan import _C, Tensor, _types

__all__ = ["FloatTensor", "SparseTensor", "addmm", "mm", "sum"]


class SparseTensor:
    """Values at coordinates, which may repeat and then add up. It is not a subclass of Tensor.

    Make one with `sampan.sparse_coo_tensor` or `Tensor.to_sparse`. Gradients reach the values.
    """

    is_sparse = True
    layout = _types.sparse_coo

    def __init__(
        self, indices: Tensor, values: Tensor, shape: Sequence[int], coalesced: bool = False
    ) -> None:
        self._coordinates, self._data, self._coalesced = indices, values, coalesced
        self.shape = _types.Size(shape)
        self.ndim, self.dtype, self.device = len(shape), values.dtype, values.device

    def __repr__(self) -> str:
        return f"SparseTensor(size={tuple(self.shape)}, nnz={self._nnz()}, dtype={self.dtype})"

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        return self.shape if dim is None else self.shape[dim]

    @property
    def requires_grad(self) -> bool:
        """Whether the values do."""
        return self._data.requires_grad

    def requires_grad_(self, requires_grad: bool = True) -> SparseTensor:
        """Set whether the values require grad. Their gradient is `_values().grad`."""
        if requires_grad != self.requires_grad:
            self._data = self._data.detach().requires_grad_(requires_grad)
        return self

    @property
    def is_cuda(self) -> bool:
        """Whether the values are on a CUDA or HIP device."""
        return self._data.is_cuda

    def is_floating_point(self) -> bool:
        """Whether the values are."""
        return self._data.is_floating_point()

    def is_complex(self) -> bool:
        """Whether the values are."""
        return self._data.is_complex()

    def __len__(self) -> int:
        return self.shape[0]

    def _nnz(self) -> int:
        return len(self._data)

    def _indices(self) -> Tensor:
        return self._coordinates

    def _values(self) -> Tensor:
        return self._data

    def is_coalesced(self) -> bool:
        """Whether the coordinates are known to be distinct and in order."""
        return self._coalesced

    def coalesce(self) -> SparseTensor:
        """The same tensor, with distinct coordinates in order."""
        if self._coalesced:
            return self
        indices, inverse = sampan.unique(self._coordinates, return_inverse=True, dim=1)
        values = self._data.new_zeros(indices.shape[1], *self._data.shape[1:])
        return SparseTensor(indices, values.index_add_(0, inverse, self._data), self.shape, True)

    def _require_coalesced(self, name: str) -> None:
        if not self._coalesced:
            raise RuntimeError(f"{name}: the tensor is not coalesced; call coalesce() first")

    def indices(self) -> Tensor:
        """The coordinates of a coalesced tensor, one in each column."""
        self._require_coalesced("indices")
        return self._coordinates

    def values(self) -> Tensor:
        """The values of a coalesced tensor."""
        self._require_coalesced("values")
        return self._data

    def to(self, *args: Any, **kwargs: Any) -> SparseTensor:
        """This tensor in another dtype or on another device, as `Tensor.to` takes them."""
        values = self._data.to(*args, **kwargs)
        indices = self._coordinates.to(values.device)
        return SparseTensor(indices, values, self.shape, self._coalesced)

    def type(self, dtype: _types.dtype | str) -> SparseTensor:
        """This tensor with values of another type, as `Tensor.type` takes it."""
        return self.to(self._data.new_empty(0).type(dtype))

    def share_memory_(self) -> SparseTensor:
        """Move the coordinates and the values to memory that other processes can share."""
        self._coordinates.share_memory_()
        self._data.share_memory_()
        return self

    def to_dense(self) -> Tensor:
        """An ordinary tensor with the same elements."""
        return self._data.new_zeros(self.shape).index_put(
            self._coordinates.unbind(), self._data, True
        )

    def _require_matrix(self, name: str) -> None:
        if self.ndim != 2 or self._data.ndim != 1:
            raise RuntimeError(f"{name}: expected a matrix with two sparse dimensions, not {self}")

    def t(self) -> SparseTensor:
        """The transpose of a matrix."""
        self._require_matrix("t")
        return SparseTensor(self._coordinates.flip(0), self._data, self.shape[::-1])

    T = property(t)

    def transpose(self, dim0: int, dim1: int) -> SparseTensor:
        """This tensor with two of its sparse dimensions exchanged."""
        order, sparse = list(range(self.ndim)), len(self._coordinates)
        if max(order[dim0], order[dim1]) >= sparse:
            raise NotImplementedError(f"transpose: only the first {sparse} dimensions are sparse")
        order[dim0], order[dim1] = order[dim1], order[dim0]
        shape = [self.shape[dim] for dim in order]
        return SparseTensor(self._coordinates[order[:sparse]], self._data, shape)

    def mm(self, mat2: Tensor) -> Tensor:
        """The product with a dense matrix."""
        self._require_matrix("mm")
        if not isinstance(mat2, Tensor) or mat2.ndim != 2 or len(mat2) != self.shape[1]:
            raise RuntimeError(f"mm: {self} needs a dense matrix with {self.shape[1]} rows")
        rows, columns = self._coordinates
        terms = mat2.index_select(0, columns) * self._data[:, None]
        return terms.new_zeros(self.shape[0], mat2.shape[1]).index_add_(0, rows, terms)

    def mv(self, vec: Tensor) -> Tensor:
        """The product with a dense vector."""
        return self.mm(vec.unsqueeze(-1)).squeeze(1)

    def matmul(self, other: Tensor) -> Tensor:
        """The product with a dense matrix or vector."""
        return self.mv(other) if other.ndim == 1 else self.mm(other)

    __matmul__ = matmul

    def _with_values(self, values: Tensor) -> SparseTensor:
        return SparseTensor(self._coordinates, values, self.shape, self._coalesced)

    def __mul__(self, factor: Tensor | complex) -> SparseTensor:
        if isinstance(factor, SparseTensor):
            raise NotImplementedError("a sparse tensor can be scaled only by a number or a Tensor")
        if isinstance(factor, Tensor) and factor.ndim:
            factor = factor.expand(self.shape)[self._coordinates.unbind()]
        return self._with_values(self._data * factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Tensor | complex) -> SparseTensor:
        if getattr(divisor, "ndim", 0):
            raise NotImplementedError("a sparse tensor can be divided only by one number")
        return self._with_values(self._data / divisor)

    def __neg__(self) -> SparseTensor:
        return self._with_values(-self._data)

    def __add__(self, other: SparseTensor | Tensor) -> Any:
        if isinstance(other, Tensor):
            return self.to_dense() + other
        if not isinstance(other, SparseTensor):
            return NotImplemented
        if other.shape != self.shape:
            raise RuntimeError(f"add: {self} and {other} differ in shape")
        places = sampan.cat([self._coordinates, other._coordinates], 1)
        return SparseTensor(places, sampan.cat([self._data, other._data]), self.shape).coalesce()

    __radd__ = __add__

    def __sub__(self, other: SparseTensor | Tensor) -> Any:
        return self + -other

    def __rsub__(self, other: Tensor) -> Any:
        return -self + other

    def __rmatmul__(self, other: Tensor) -> Tensor:
        rows = self.t().mm(other.reshape(-1, other.size(-1)).t()).t()
        return rows.reshape(*other.shape[:-1], self.shape[1])

    def sum(self, dim: int | Sequence[int] | None = None) -> Any:
        """See `sampan.sparse.sum`."""
        return sum(self, dim)

    def clone(self) -> SparseTensor:
        """A copy."""
        places, values = self._coordinates.clone(), self._data.clone()
        return SparseTensor(places, values, self.shape, self._coalesced)

    def to_sparse(self) -> SparseTensor:
        """This tensor, which is sparse already."""
        return self

    def dim(self) -> int:
        """The number of dimensions."""
        return self.ndim

    def detach(self) -> SparseTensor:
        """The same tensor without a history."""
        return self._with_values(self._data.detach())

    def cpu(self) -> SparseTensor:
        """This tensor on the CPU."""
        return self.to("cpu")

    def cuda(self, device: int | _C.device | str | None = None) -> SparseTensor:
        """This tensor on a GPU, by default the current one."""
        return self.to("cuda" if device is None else device)

    def float(self) -> SparseTensor:
        """This tensor as float32."""
        return self.to(_types.float32)

    def double(self) -> SparseTensor:
        """This tensor as float64."""
        return self.to(_types.float64)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Lets the products, `linear`, `sum` and the transposes take a sparse operand."""
        name = func.__name__
        if name == "addmm" and len(args) == 3 and isinstance(args[1], cls):
            return addmm(*args, **kwargs or {})
        if kwargs:
            return NotImplemented
        if not isinstance(args[0], cls):
            return args[1].__rmatmul__(args[0]) if name in ("matmul", "mm") else NotImplemented
        if name == "linear":
            product, bias = args[0].mm(args[1].t()), (*args, None)[2]
            return product if bias is None else product + bias
        if name in ("matmul", "mm", "mv", "sum", "t", "transpose"):
            return getattr(args[0], name)(*args[1:])
        return NotImplemented


def mm(mat1: SparseTensor | Tensor, mat2: Tensor) -> Tensor:
    """The product of a matrix, sparse or dense, with a dense one."""
    return mat1.mm(mat2)


spmm = mm


def addmm(
    mat: Tensor, mat1: SparseTensor, mat2: Tensor, *, beta: complex = 1, alpha: complex = 1
) -> Tensor:
    """`beta * mat + alpha * mm(mat1, mat2)`."""
    return beta * mat + alpha * mat1.mm(mat2)


def sum(input: SparseTensor, dim: int | Sequence[int] | None = None) -> Any:
    """The sum along `dim`, which is sparse while a sparse dimension is left."""
    places, values = input._indices(), input._values()
    every = range(input.ndim)
    summed = {every[d] for d in ([dim] if isinstance(dim, int) else dim or every)}
    if dense := [d - len(places) + 1 for d in summed if d >= len(places)]:
        values = values.sum(dense)
    if not (kept := [d for d in range(len(places)) if d not in summed]):
        return values.sum(0)
    shape = [input.shape[d] for d in every if d not in summed]
    return SparseTensor(places[kept], values, shape).coalesce()


def FloatTensor(indices: Tensor, values: Tensor, size: Sequence[int] | None = None) -> SparseTensor:
    """The older `sparse_coo_tensor`."""
    return sparse_coo_tensor(indices, values, size)


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: _types.dtype | None = None,
    device: _C.device | str | None = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> SparseTensor:
    """A sparse tensor with each of `values` at the coordinates in one column of `indices`.

    The coordinates are always checked against `size`. `is_coalesced` is taken on trust.
    """
    data = sampan.as_tensor(values, dtype, device)
    places = sampan.as_tensor(indices, sampan.int64, data.device)
    if places.ndim != 2 or places.shape[1:] != data.shape[:1]:
        raise RuntimeError(
            f"sparse_coo_tensor: indices of shape {list(places.shape)} must have one column for "
            f"each of the values, of shape {list(data.shape)}"
        )
    least = (places.amax(1) + 1).tolist() if len(data) else [0] * len(places)
    shape = (*least, *data.shape[1:]) if size is None else tuple(size)
    fits = len(shape) >= len(least) and all(a <= b for a, b in zip(least, shape, strict=False))
    if not fits or shape[len(least) :] != data.shape[1:] or (places < 0).any():
        raise RuntimeError(
            f"sparse_coo_tensor: the indices are negative, or with values of shape "
            f"{list(data.shape)} they do not fit size {list(shape)}"
        )
    result = SparseTensor(places, data, shape, bool(is_coalesced))
    return result.requires_grad_() if requires_grad else result
