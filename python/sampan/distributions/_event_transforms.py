"""Transforms of whole vectors and matrices, and those that are put together from others."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan import Size, Tensor
from sampan.distributions import constraints
from sampan.distributions._transform import Transform
from sampan.distributions.utils import _sum_rightmost
from sampan.nn import functional as F

__all__ = [
    "CatTransform",
    "CorrCholeskyTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PositiveDefiniteTransform",
    "ReshapeTransform",
    "SoftmaxTransform",
    "StackTransform",
    "StickBreakingTransform",
]


class SoftmaxTransform(Transform):
    """The softmax of the last dimension, which is not one to one."""

    domain = constraints.real_vector
    codomain = constraints.simplex

    def _call(self, x: Tensor) -> Any:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Any:
        return y.log()


class StickBreakingTransform(Transform):
    """n numbers as n + 1 probabilities, each a share of what the earlier ones left."""

    domain = constraints.real_vector
    codomain = constraints.simplex
    bijective = True

    @staticmethod
    def _offset(x: Tensor) -> Tensor:
        """What makes zeros give equal probabilities."""
        return sampan.arange(x.size(-1), 0, -1, dtype=x.dtype, device=x.device).log()

    def _logs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The logarithms of each share, and of what is left before and after it."""
        odds = x - self._offset(x)
        return F.logsigmoid(odds), F.pad(F.logsigmoid(-odds).cumsum(-1), (1, 0))

    def _call(self, x: Tensor) -> Any:
        shares, left = self._logs(x)
        return (F.pad(shares, (0, 1)) + left).exp()

    def _inverse(self, y: Tensor) -> Any:
        taken, after = y[..., :-1], y.flip(-1).cumsum(-1).flip(-1)[..., 1:]
        return taken.log() - after.log() + self._offset(taken)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        shares, left = self._logs(x)
        return (shares + left[..., 1:]).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return Size((*shape[:-1], shape[-1] - 1))


class LowerCholeskyTransform(Transform):
    """The lower triangle, with the exponential of the diagonal."""

    domain = constraints.independent(constraints.real, 2)
    codomain: constraints.Constraint = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Any:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Any:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(LowerCholeskyTransform):
    """The matrix whose Cholesky factor `LowerCholeskyTransform` gives."""

    codomain = constraints.positive_definite

    def _call(self, x: Tensor) -> Any:
        factor = super()._call(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Any:
        return super()._inverse(sampan.linalg.cholesky(y))


class CorrCholeskyTransform(Transform):
    """n (n - 1) / 2 numbers as the Cholesky factor of a correlation matrix, row by row."""

    domain = constraints.real_vector
    codomain = constraints.corr_cholesky
    bijective = True

    def _lower(self, x: Tensor) -> Tensor:
        matrix = x.new_zeros(self.forward_shape(x.shape))
        matrix[
            (..., *sampan.tril_indices(matrix.size(-2), matrix.size(-1), -1, device=x.device))
        ] = x
        return matrix

    def _log_lengths(self, x: Tensor) -> Tensor:
        """The logarithm of the squared length that each row has left, before and after a column."""
        kept = math.log(4) + F.logsigmoid(2 * x) + F.logsigmoid(-2 * x)  # log(1 - tanh(x) ** 2)
        return F.pad(self._lower(kept).cumsum(-1), (1, 0))

    def _call(self, x: Tensor) -> Any:
        shares = self._lower(x.tanh())
        identity = sampan.eye(shares.size(-1), dtype=x.dtype, device=x.device)
        return (shares + identity) * (self._log_lengths(x)[..., :-1] / 2).exp()

    def _inverse(self, y: Tensor) -> Any:
        left = y.square().flip(-1).cumsum(-1).flip(-1)
        below = (..., *sampan.tril_indices(y.size(-2), y.size(-1), -1, device=y.device))
        return (y[below] / left[below].sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        lengths = self._log_lengths(x)
        return lengths[..., -1].sum(-1) + lengths[..., :-1].tril(-1).sum((-2, -1)) / 2

    def forward_shape(self, shape: Sequence[int]) -> Size:
        n = (1 + math.isqrt(1 + 8 * shape[-1])) // 2
        if n * (n - 1) // 2 != shape[-1]:
            raise ValueError(f"{shape[-1]} numbers do not fill the triangle below a diagonal")
        return Size((*shape[:-1], n, n))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return Size((*shape[:-2], shape[-1] * (shape[-1] - 1) // 2))


class ReshapeTransform(Transform):
    """Gives events of `in_shape` the shape `out_shape`."""

    bijective = True

    def __init__(
        self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"shapes {list(in_shape)} and {list(out_shape)} differ in size")
        self.domain = constraints.independent(constraints.real, len(in_shape))
        self.codomain = constraints.independent(constraints.real, len(out_shape))

    @staticmethod
    def _batch(shape: Sequence[int], event: Size) -> Sequence[int]:
        if (rank := len(shape) - len(event)) < 0 or tuple(shape[rank:]) != event:
            raise ValueError(f"shape {list(shape)} does not end in {list(event)}")
        return shape[:rank]

    def _call(self, x: Tensor) -> Any:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Any:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        return x.new_zeros(self._batch(x.shape, self.in_shape))

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return Size((*self._batch(shape, self.in_shape), *self.out_shape))

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return Size((*self._batch(shape, self.out_shape), *self.in_shape))


class IndependentTransform(Transform):
    """A transform whose last batch dimensions count as part of its events."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.base_transform, self.bijective = base_transform, base_transform.bijective
        self.reinterpreted_batch_ndims = joined = reinterpreted_batch_ndims
        self.domain = constraints.independent(base_transform.domain, joined)
        self.codomain = constraints.independent(base_transform.codomain, joined)

    @property
    def sign(self) -> Any:
        return self.base_transform.sign

    def _call(self, x: Tensor) -> Any:
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Any:
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        each = self.base_transform.log_abs_det_jacobian(x, y)
        return _sum_rightmost(each, self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self.base_transform.inverse_shape(shape)


class _Piecewise(Transform):
    def __init__(self, tseq: Sequence[Transform], dim: int, cache_size: int) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = list(tseq), dim
        self.bijective = all(part.bijective for part in tseq)

    def _each(self, function: Callable[..., Tensor], *tensors: Tensor) -> list[Tensor]:
        domain: Any = self.domain
        pieces = zip(self.transforms, *map(domain._pieces, tensors), strict=True)
        return [function(*arguments) for arguments in pieces]

    def _join(self, pieces: list[Tensor], dim: int) -> Tensor:
        raise NotImplementedError

    def _call(self, x: Tensor) -> Any:
        return self._join(self._each(lambda part, piece: part(piece), x), self.dim)

    def _inverse(self, y: Tensor) -> Any:
        return self._join(self._each(lambda part, piece: part.inv(piece), y), self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        def change(part: Transform, a: Tensor, b: Tensor) -> Tensor:
            return _sum_rightmost(part.log_abs_det_jacobian(a, b), self.event_dim - part.event_dim)

        changes, dim = self._each(change, x, y), self.dim % x.ndim
        return self._join(changes, dim) if dim < x.ndim - self.event_dim else sum(changes)


class CatTransform(_Piecewise):
    """A transform for each run of `lengths` along `dim`."""

    def __init__(
        self,
        tseq: Sequence[Transform],
        dim: int = 0,
        lengths: Sequence[int] | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(tseq) if lengths is None else list(lengths)
        self.domain = constraints.cat([part.domain for part in tseq], dim, self.lengths)
        self.codomain = constraints.cat([part.codomain for part in tseq], dim, self.lengths)

    def _join(self, pieces: list[Tensor], dim: int) -> Tensor:
        return sampan.cat(pieces, dim)


class StackTransform(_Piecewise):
    """A transform for each slice along `dim`."""

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(tseq, dim, cache_size)
        self.domain = constraints.stack([part.domain for part in tseq], dim)
        self.codomain = constraints.stack([part.codomain for part in tseq], dim)

    def _join(self, pieces: list[Tensor], dim: int) -> Tensor:
        return sampan.stack(pieces, dim)
