"""Distributions that are made from others."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sampan
from sampan import Tensor
from sampan.distributions import constraints
from sampan.distributions._continuous import Normal
from sampan.distributions._discrete import Categorical
from sampan.distributions.distribution import Distribution, _Shape, _Value
from sampan.distributions.transforms import (
    ComposeTransform,
    ExpTransform,
    StickBreakingTransform,
    Transform,
)
from sampan.distributions.utils import _sum_rightmost

__all__ = [
    "Independent",
    "LogNormal",
    "LogisticNormal",
    "MixtureSameFamily",
    "TransformedDistribution",
]


class Independent(Distribution):
    """Treats the last batch dimensions of a distribution as part of its events."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        kept = len(base_distribution.batch_shape) - reinterpreted_batch_ndims
        if min(kept, reinterpreted_batch_ndims) < 0:
            raise ValueError(
                f"Independent: cannot take {reinterpreted_batch_ndims} dimensions of "
                f"the batch shape {list(base_distribution.batch_shape)}"
            )
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample
        shape = base_distribution._extended_shape()
        super().__init__(shape[:kept], shape[kept:], validate_args)

    @property
    def support(self) -> Any:
        return constraints.independent(self.base_dist.support, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Any:
        return self.base_dist.mean

    @property
    def mode(self) -> Any:
        return self.base_dist.mode

    @property
    def variance(self) -> Any:
        return self.base_dist.variance

    def sample(self, sample_shape: _Shape = ()) -> Any:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Any:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Any:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)


class MixtureSameFamily(Distribution):
    """Picks one of the components, which are the last batch dimension, and draws from it."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        batch, weights = component_distribution.batch_shape, mixture_distribution.logits.shape
        if batch[-1:] != weights[-1:] or sampan.broadcast_shapes(batch, weights) != batch:
            raise ValueError(
                f"MixtureSameFamily: weights of shape {list(weights)} do not fit "
                f"components of batch shape {list(batch)}"
            )
        self.mixture_distribution = mixture_distribution.expand(batch[:-1])
        self.component_distribution = component_distribution
        self._component_dim = -1 - len(component_distribution.event_shape)
        super().__init__(batch[:-1], component_distribution.event_shape, validate_args)

    def _average(self, each: Tensor) -> Any:
        probs = self.mixture_distribution.probs
        return (probs.reshape(*probs.shape, *[1] * len(self.event_shape)) * each).sum(
            self._component_dim
        )

    @property
    def variance(self) -> Any:
        parts = self.component_distribution
        return self._average(
            parts.variance + (parts.mean - self.mean.unsqueeze(self._component_dim)) ** 2
        )

    @property
    def mean(self) -> Any:
        return self._average(self.component_distribution.mean)

    def sample(self, sample_shape: _Shape = ()) -> Any:
        picked = self.mixture_distribution.sample(sample_shape)
        index = picked.reshape(*picked.shape, *[1] * -self._component_dim)
        draws = self.component_distribution.sample(sample_shape)
        return draws.take_along_dim(index, self._component_dim).squeeze(self._component_dim)

    def log_prob(self, value: Tensor) -> Any:
        each = self.component_distribution.log_prob(
            self._checked(value).unsqueeze(self._component_dim)
        )
        return (each + self.mixture_distribution.logits).logsumexp(-1)

    def cdf(self, value: Tensor) -> Any:
        return self._average(self.component_distribution.cdf(value.unsqueeze(self._component_dim)))


class TransformedDistribution(Distribution):
    """The distribution of invertible functions of a draw from another."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else list(transforms)
        self._chain = ComposeTransform(self.transforms)
        shape = self._chain.forward_shape(base_distribution._extended_shape())
        base_shape = self._chain.inverse_shape(shape)
        base_batch = len(base_shape) - len(base_distribution.event_shape)
        batch = min(base_batch, len(base_shape) - self._chain.domain.event_dim)
        if batch < 0:
            raise ValueError(f"draws of shape {list(shape)} have too few dimensions to transform")
        if base_shape[:base_batch] != base_distribution.batch_shape:
            base_distribution = base_distribution.expand(base_shape[:base_batch])
        joined = base_batch - batch
        self.base_dist = Independent(base_distribution, joined) if joined else base_distribution
        self.has_rsample = base_distribution.has_rsample
        super().__init__(shape[:batch], shape[batch:], validate_args)

    @property
    def support(self) -> Any:
        last = self.transforms[-1].codomain if self.transforms else self.base_dist.support
        return constraints.independent(last, len(self.event_shape) - last.event_dim)

    def sample(self, sample_shape: _Shape = ()) -> Any:
        with sampan.no_grad():
            return self._chain(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        return self._chain(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Any:
        y, total = self._checked(value), value.new_zeros(())
        rank = len(self.event_shape)
        for transform in reversed(self.transforms):
            x, joined = transform.inv(y), rank - transform.codomain.event_dim
            total = total + _sum_rightmost(transform.log_abs_det_jacobian(x, y), joined)
            y, rank = x, joined + transform.domain.event_dim
        return self.base_dist.log_prob(y) - total

    def cdf(self, value: Tensor) -> Any:
        return (
            self._chain.sign * (self.base_dist.cdf(self._chain.inv(self._checked(value))) - 0.5)
            + 0.5
        )

    def icdf(self, value: Tensor) -> Any:
        return self._chain(self.base_dist.icdf(self._chain.sign * (value - 0.5) + 0.5))


class LogNormal(TransformedDistribution):
    """The exponential of a normal number."""

    arg_constraints: Any = {"loc": constraints.real, "scale": constraints.positive}

    def __init__(self, loc: _Value, scale: _Value, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def loc(self) -> Any:
        return self.base_dist.loc

    @property
    def scale(self) -> Any:
        return self.base_dist.scale

    @property
    def mean(self) -> Any:
        return (self.loc + self.scale**2 / 2).exp()

    @property
    def mode(self) -> Any:
        return (self.loc - self.scale**2).exp()

    @property
    def variance(self) -> Any:
        return (self.scale**2).expm1() * self.mean**2

    def entropy(self) -> Any:
        return self.base_dist.entropy() + self.loc


class LogisticNormal(TransformedDistribution):
    """Probability vectors, one longer than the normal ones that stick-breaking makes them from."""

    arg_constraints: Any = {"loc": constraints.real, "scale": constraints.positive}

    def __init__(self, loc: _Value, scale: _Value, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, validate_args)
        super().__init__(
            base.expand(base.batch_shape or [1]), StickBreakingTransform(), validate_args
        )

    @property
    def loc(self) -> Any:
        return self.base_dist.base_dist.loc

    @property
    def scale(self) -> Any:
        return self.base_dist.base_dist.scale
