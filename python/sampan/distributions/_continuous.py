"""Distributions of real numbers that are sampled through a formula."""

from __future__ import annotations

import math
from typing import Any

import sampan
from sampan import Tensor
from sampan.distributions import constraints
from sampan.distributions.distribution import Distribution, _Shape, _Value

__all__ = [
    "Cauchy",
    "Exponential",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Laplace",
    "Normal",
    "Uniform",
    "Weibull",
]

_LOG_ROOT_TAU = math.log(math.tau) / 2
_EULER = 0.5772156649015329


def _open_uniform(like: Tensor, shape: _Shape) -> Tensor:
    """Uniform numbers strictly between 0 and 1."""
    return like.new_empty(shape).uniform_().clamp(min=sampan.finfo(like.dtype).eps / 4)


class _LocationScale(Distribution):
    """A standard shape, stretched by `scale` and moved to `loc`."""

    arg_constraints: Any = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True

    def __init__(self, loc: _Value, scale: _Value, validate_args: bool | None = None) -> None:
        self._elementwise(validate_args, loc=loc, scale=scale)

    @property
    def mean(self) -> Any:
        return self.loc

    @property
    def mode(self) -> Any:
        return self.loc

    def _standard(self, value: Tensor) -> Any:
        return (self._checked(value) - self.loc) / self.scale

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        return self.icdf(_open_uniform(self.scale, self._extended_shape(sample_shape)))


class Normal(_LocationScale):
    """The Gaussian distribution with standard deviation `scale`."""

    @property
    def stddev(self) -> Any:
        return self.scale

    @property
    def variance(self) -> Any:
        return self.scale**2

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        return (
            self.loc
            + self.scale * self.scale.new_empty(self._extended_shape(sample_shape)).normal_()
        )

    def log_prob(self, value: Tensor) -> Any:
        return -0.5 * self._standard(value) ** 2 - self.scale.log() - _LOG_ROOT_TAU

    def cdf(self, value: Tensor) -> Any:
        return (self._standard(value) / -math.sqrt(2)).erfc() / 2

    def icdf(self, value: Tensor) -> Any:
        return self.loc + self.scale * sampan.special.ndtri(value)

    def entropy(self) -> Any:
        return self.scale.log() + (_LOG_ROOT_TAU + 0.5)


class Laplace(_LocationScale):
    """The two-sided exponential distribution."""

    @property
    def variance(self) -> Any:
        return 2 * self.scale**2

    def log_prob(self, value: Tensor) -> Any:
        return -self._standard(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Any:
        z = self._standard(value)
        tail = sampan.where(z < 0, z, -z).exp() / 2
        return sampan.where(z < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Any:
        low = value < 0.5
        z = (2 * sampan.where(low, value, 1 - value)).log()
        return self.loc + self.scale * sampan.where(low, z, -z)

    def entropy(self) -> Any:
        return (2 * self.scale).log() + 1


class Cauchy(_LocationScale):
    """The distribution of the ratio of two standard normal numbers, moved and scaled."""

    @property
    def mean(self) -> Any:
        return sampan.full_like(self.loc, math.nan)

    @property
    def variance(self) -> Any:
        return sampan.full_like(self.loc, math.inf)

    def log_prob(self, value: Tensor) -> Any:
        return -(self._standard(value) ** 2).log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Tensor) -> Any:
        return self._standard(value).atan() / math.pi + 0.5

    def icdf(self, value: Tensor) -> Any:
        return self.loc + self.scale * (math.pi * (value - 0.5)).tan()

    def entropy(self) -> Any:
        return (4 * math.pi * self.scale).log()


class Gumbel(_LocationScale):
    """The limiting distribution of maxima."""

    @property
    def mean(self) -> Any:
        return self.loc + self.scale * _EULER

    @property
    def variance(self) -> Any:
        return (math.pi * self.scale) ** 2 / 6

    def log_prob(self, value: Tensor) -> Any:
        z = self._standard(value)
        return -z - (-z).exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Any:
        return (-(-self._standard(value)).exp()).exp()

    def icdf(self, value: Tensor) -> Any:
        return self.loc - self.scale * (-value.log()).log()

    def entropy(self) -> Any:
        return self.scale.log() + (1 + _EULER)


class Uniform(Distribution):
    """Equal density from `low` up to, but without, `high`."""

    has_rsample = True

    def __init__(self, low: _Value, high: _Value, validate_args: bool | None = None) -> None:
        self._elementwise(validate_args, low=low, high=high)

    @property
    def arg_constraints(self) -> Any:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @property
    def support(self) -> Any:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Any:
        return (self.low + self.high) / 2

    @property
    def mode(self) -> Any:
        return sampan.full_like(self.low, math.nan)

    @property
    def variance(self) -> Any:
        return (self.high - self.low) ** 2 / 12

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        return self.icdf(self.low.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Any:
        inside = (self._checked(value) >= self.low) & (value < self.high)
        return sampan.where(inside, -self.entropy(), -math.inf)

    def cdf(self, value: Tensor) -> Any:
        return ((self._checked(value) - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Any:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Any:
        return (self.high - self.low).log()


class Exponential(Distribution):
    """The waiting time for an event that comes at `rate`."""

    arg_constraints: Any = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(self, rate: _Value, validate_args: bool | None = None) -> None:
        self._elementwise(validate_args, rate=rate)

    @property
    def mean(self) -> Any:
        return 1 / self.rate

    @property
    def mode(self) -> Any:
        return sampan.zeros_like(self.rate)

    @property
    def variance(self) -> Any:
        return self.rate**-2

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        return self.rate.new_empty(self._extended_shape(sample_shape)).exponential_() / self.rate

    def log_prob(self, value: Tensor) -> Any:
        return self.rate.log() - self.rate * self._checked(value)

    def cdf(self, value: Tensor) -> Any:
        return -(-self.rate * self._checked(value)).expm1()

    def icdf(self, value: Tensor) -> Any:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Any:
        return 1 - self.rate.log()


class _Folded(Distribution):
    """The absolute value of a symmetric distribution about zero."""

    arg_constraints: Any = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    _whole: type[_LocationScale]

    def __init__(self, scale: _Value, validate_args: bool | None = None) -> None:
        self._elementwise(validate_args, scale=scale)
        self.base_dist = self._whole(0, self.scale, validate_args=False)

    @property
    def mode(self) -> Any:
        return sampan.zeros_like(self.scale)

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        return self.base_dist.rsample(sample_shape).abs()

    def log_prob(self, value: Tensor) -> Any:
        return sampan.where(
            self._checked(value) < 0, -math.inf, self.base_dist.log_prob(value) + math.log(2)
        )

    def cdf(self, value: Tensor) -> Any:
        return 2 * self.base_dist.cdf(self._checked(value)) - 1

    def icdf(self, value: Tensor) -> Any:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Any:
        return self.base_dist.entropy() - math.log(2)


class HalfNormal(_Folded):
    """The absolute value of a normal number of mean zero."""

    _whole = Normal

    @property
    def mean(self) -> Any:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Any:
        return self.scale**2 * (1 - 2 / math.pi)


class HalfCauchy(_Folded):
    """The absolute value of a Cauchy number centred on zero."""

    _whole = Cauchy

    @property
    def mean(self) -> Any:
        return sampan.full_like(self.scale, math.inf)

    @property
    def variance(self) -> Any:
        return self.mean


class Weibull(Distribution):
    """An exponential number to the power 1 / `concentration`, times `scale`."""

    arg_constraints: Any = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    has_rsample = True

    def __init__(
        self, scale: _Value, concentration: _Value, validate_args: bool | None = None
    ) -> None:
        self._elementwise(validate_args, scale=scale, concentration=concentration)

    @property
    def mean(self) -> Any:
        return self.scale * (1 + 1 / self.concentration).lgamma().exp()

    @property
    def mode(self) -> Any:
        return self.scale * (1 - 1 / self.concentration).clamp(min=0) ** (1 / self.concentration)

    @property
    def variance(self) -> Any:
        return self.scale**2 * (1 + 2 / self.concentration).lgamma().exp() - self.mean**2

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        return self.icdf(_open_uniform(self.scale, self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Any:
        z, k = self._checked(value) / self.scale, self.concentration
        return (k / self.scale).log() + sampan.xlogy(k - 1, z) - z**k

    def cdf(self, value: Tensor) -> Any:
        return -(-((self._checked(value) / self.scale) ** self.concentration)).expm1()

    def icdf(self, value: Tensor) -> Any:
        return self.scale * (-(-value).log1p()) ** (1 / self.concentration)

    def entropy(self) -> Any:
        return _EULER * (1 - 1 / self.concentration) + (self.scale / self.concentration).log() + 1
