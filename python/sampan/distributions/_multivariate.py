"""Multivariate normal distributions."""

from __future__ import annotations

import math
from typing import Any

import sampan
from sampan import Tensor
from sampan.distributions import constraints
from sampan.distributions.distribution import Distribution, _Shape
from sampan.distributions.utils import lazy_property

__all__ = ["LowRankMultivariateNormal", "MultivariateNormal"]


def _half_log_det(tril: Tensor) -> Tensor:
    return tril.diagonal(0, -2, -1).log().sum(-1)


def _whitened_square(tril: Tensor, columns: Tensor) -> Tensor:
    """The sum of the squares of each column of inverse(tril) @ columns."""
    return sampan.linalg.solve_triangular(tril, columns, upper=False).square().sum(-2)


class MultivariateNormal(Distribution):
    """Given by one of its covariance, its precision and its Cholesky factor."""

    arg_constraints: Any = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        forms = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        given = [(name, matrix) for name, matrix in forms.items() if matrix is not None]
        if len(given) != 1:
            raise ValueError(f"MultivariateNormal: give exactly one of {', '.join(forms)}")
        [(name, matrix)] = given
        if loc.ndim == 0 or matrix.shape[-2:] != (loc.shape[-1],) * 2:
            raise ValueError(
                f"MultivariateNormal: {name} of shape {list(matrix.shape)} does not fit "
                f"loc of shape {list(loc.shape)}"
            )
        batch = sampan.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch, -1)
        vars(self)[name] = matrix.expand(*batch, -1, -1)
        super().__init__(batch, loc.shape[-1:], validate_args)
        if covariance_matrix is not None:
            matrix = sampan.linalg.cholesky(matrix)
        elif precision_matrix is not None:
            # Factored from the last row up, the precision is U @ U.mT, and U inverts to the factor.
            upper = sampan.linalg.cholesky(matrix.flip([-2, -1])).flip([-2, -1])
            identity = sampan.eye(loc.shape[-1]).to(matrix)
            matrix = sampan.linalg.solve_triangular(upper.mT, identity, upper=False)
        self._unbroadcasted_scale_tril = matrix

    @lazy_property
    def scale_tril(self) -> Any:
        return self._unbroadcasted_scale_tril.expand(*self.batch_shape, -1, -1)

    @lazy_property
    def covariance_matrix(self) -> Any:
        return self.scale_tril @ self.scale_tril.mT

    @lazy_property
    def precision_matrix(self) -> Any:
        return sampan.cholesky_inverse(self.scale_tril)

    @property
    def mean(self) -> Any:
        return self.loc

    @property
    def mode(self) -> Any:
        return self.loc

    @property
    def variance(self) -> Any:
        return self.scale_tril.square().sum(-1)

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        noise = self.loc.new_empty((*self._extended_shape(sample_shape), 1)).normal_()
        return self.loc + (self._unbroadcasted_scale_tril @ noise).squeeze(-1)

    def log_prob(self, value: Tensor) -> Any:
        tril, gap = self._unbroadcasted_scale_tril, self._checked(value) - self.loc
        # With one matrix for the whole batch, one solve takes every value.
        columns = gap.reshape(-1, len(tril)).t() if tril.ndim == 2 else gap.unsqueeze(-1)
        square = _whitened_square(tril, columns).reshape(gap.shape[:-1])
        return -(square + self.event_shape[0] * math.log(math.tau)) / 2 - _half_log_det(tril)

    def entropy(self) -> Any:
        return _half_log_det(self.scale_tril) + self.event_shape[0] * (1 + math.log(math.tau)) / 2


class LowRankMultivariateNormal(Distribution):
    """The covariance is `cov_factor @ cov_factor.T + diag(cov_diag)`, which is never formed."""

    arg_constraints: Any = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        event = loc.shape[-1:]
        if not event or cov_factor.shape[-2:-1] != event or cov_diag.shape[-1:] != event:
            raise ValueError(
                f"LowRankMultivariateNormal: shapes {list(loc.shape)}, {list(cov_factor.shape)} "
                f"and {list(cov_diag.shape)} are not (..., n), (..., n, rank) and (..., n)"
            )
        shape = sampan.broadcast_shapes(loc.shape, cov_factor.shape[:-1], cov_diag.shape)
        self.loc, self.cov_diag = loc.expand(shape), cov_diag.expand(shape)
        self.cov_factor = cov_factor.expand(*shape, -1)
        super().__init__(shape[:-1], event, validate_args)
        # Woodbury's identity needs only a matrix as small as the rank.
        identity = sampan.eye(cov_factor.size(-1)).to(cov_factor)
        inner = identity + cov_factor.mT @ (cov_factor / cov_diag.unsqueeze(-1))
        self._unbroadcasted_inner_tril = sampan.linalg.cholesky(inner)

    @lazy_property
    def covariance_matrix(self) -> Any:
        return self.cov_factor @ self.cov_factor.mT + self.cov_diag.diag_embed()

    @lazy_property
    def scale_tril(self) -> Any:
        return sampan.linalg.cholesky(self.covariance_matrix)

    @lazy_property
    def precision_matrix(self) -> Any:
        return sampan.cholesky_inverse(self.scale_tril)

    @property
    def mean(self) -> Any:
        return self.loc

    @property
    def mode(self) -> Any:
        return self.loc

    @property
    def variance(self) -> Any:
        return self.cov_factor.square().sum(-1) + self.cov_diag

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        shape = self._extended_shape(sample_shape)
        common = self.loc.new_empty((*shape[:-1], self.cov_factor.size(-1), 1)).normal_()
        own = self.cov_diag.sqrt() * self.loc.new_empty(shape).normal_()
        return self.loc + (self.cov_factor @ common).squeeze(-1) + own

    def _log_normalizer(self) -> Any:
        volume = (math.tau * self.cov_diag).log().sum(-1) / 2
        return volume + _half_log_det(self._unbroadcasted_inner_tril)

    def log_prob(self, value: Tensor) -> Any:
        gap = self._checked(value) - self.loc
        common = self.cov_factor.mT @ (gap / self.cov_diag).unsqueeze(-1)
        explained = _whitened_square(self._unbroadcasted_inner_tril, common).squeeze(-1)
        return (explained - (gap * gap / self.cov_diag).sum(-1)) / 2 - self._log_normalizer()

    def entropy(self) -> Any:
        return self._log_normalizer() + self.event_shape[0] / 2
