"""Distributions of covariance and correlation matrices."""

from __future__ import annotations

import math
from typing import Any

import sampan
from sampan import Tensor
from sampan.distributions import constraints
from sampan.distributions._gamma import Beta, Chi2
from sampan.distributions._multivariate import MultivariateNormal, _half_log_det, _whitened_square
from sampan.distributions.distribution import Distribution, _Shape, _Value
from sampan.distributions.utils import broadcast_all

__all__ = ["LKJCholesky", "Wishart"]


def _count(n: int, like: Tensor) -> Tensor:
    return sampan.arange(n, dtype=like.dtype, device=like.device)


class Wishart(Distribution):
    """The sum of `df` outer products of draws from a centred `MultivariateNormal`."""

    support = constraints.positive_definite
    has_rsample = True

    def __init__(
        self,
        df: _Value,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        forms = covariance_matrix, precision_matrix, scale_tril
        matrix = next((form for form in forms if form is not None), None)
        if matrix is None or matrix.ndim < 2:
            raise ValueError("Wishart: give a covariance_matrix, precision_matrix or scale_tril")
        n = matrix.size(-1)
        self.df = broadcast_all(df, matrix[..., 0, 0])[0].type_as(matrix)
        if not (self.df > n - 1).all():
            raise ValueError(f"Wishart: df must exceed {n - 1}, but it is {df}")
        self._normal = MultivariateNormal(
            matrix.new_zeros(*self.df.shape, n), *forms, validate_args
        )
        super().__init__(self.df.shape, (n, n), validate_args)

    @property
    def scale_tril(self) -> Any:
        return self._normal.scale_tril

    @property
    def covariance_matrix(self) -> Any:
        return self._normal.covariance_matrix

    @property
    def precision_matrix(self) -> Any:
        return self._normal.precision_matrix

    @property
    def mean(self) -> Any:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Any:
        excess = self.df - self.event_shape[0] - 1
        return excess.masked_fill(excess <= 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Any:
        each = self._normal.variance
        spread = self.covariance_matrix**2 + each.unsqueeze(-1) * each.unsqueeze(-2)
        return self.df[..., None, None] * spread

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        # Bartlett's decomposition.
        lengths = Chi2(self.df.unsqueeze(-1) - _count(self.event_shape[0], self.df), False)
        below = self.df.new_empty(self._extended_shape(sample_shape)).normal_().tril(-1)
        factor = self.scale_tril @ (below + lengths.rsample(sample_shape).sqrt().diag_embed())
        return factor @ factor.mT

    def _log_normalizer(self) -> Any:
        n, half = self.event_shape[0], self.df / 2
        return half * (n * math.log(2) + 2 * _half_log_det(self.scale_tril)) + half.mvlgamma(n)

    def log_prob(self, value: Tensor) -> Any:
        factor = sampan.linalg.cholesky(self._checked(value))
        trace = _whitened_square(self.scale_tril, factor).sum(-1)
        power = self.df - self.event_shape[0] - 1
        return power * _half_log_det(factor) - trace / 2 - self._log_normalizer()

    def entropy(self) -> Any:
        n = self.event_shape[0]
        log_lengths = ((self.df.unsqueeze(-1) - _count(n, self.df)) / 2).digamma().sum(-1)
        mean_log_det = log_lengths + n * math.log(2) + 2 * _half_log_det(self.scale_tril)
        return self._log_normalizer() + (self.df * n - (self.df - n - 1) * mean_log_det) / 2


class LKJCholesky(Distribution):
    """Cholesky factors of correlation matrices of density det ** (concentration - 1)."""

    arg_constraints: Any = {"concentration": constraints.positive}
    support = constraints.corr_cholesky

    def __init__(
        self, dim: int, concentration: _Value = 1.0, validate_args: bool | None = None
    ) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky: dim must be at least 2, but it is {dim}")
        self.dim, [self.concentration] = dim, broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _rows(self) -> tuple[Tensor, Tensor]:
        """Each later row is a random direction, whose squared length is a Beta of these."""
        halves = (_count(self.dim - 1, self.concentration) + 1) / 2
        return halves, self.concentration.unsqueeze(-1) + (self.dim - 1) / 2 - halves

    def sample(self, sample_shape: _Shape = ()) -> Any:
        squares = sampan.nn.functional.pad(Beta(*self._rows(), False).sample(sample_shape), (1, 0))
        noise = squares.new_empty(self._extended_shape(sample_shape)).normal_().tril(-1)
        below = sampan.nn.functional.normalize(noise, dim=-1) * squares.sqrt().unsqueeze(-1)
        return below + (1 - squares).sqrt().diag_embed()

    def log_prob(self, value: Tensor) -> Any:
        a, b = self._rows()
        diagonal = self._checked(value).diagonal(0, -2, -1)[..., 1:]
        volumes = a * math.log(math.pi) + b.lgamma() - (a + b).lgamma()
        return (2 * (b - 1) * diagonal.log() - volumes).sum(-1)
