"""Distributions that are sampled through gamma variates."""

from __future__ import annotations

import math
from typing import Any

import sampan
from sampan import Tensor
from sampan._C._private import standard_gamma
from sampan.distributions import constraints
from sampan.distributions.distribution import Distribution, _Shape, _Value

__all__ = ["Beta", "Chi2", "Dirichlet", "Gamma", "StudentT"]


def _log_beta(concentration: Tensor) -> Tensor:
    """The logarithm of the multivariate beta function of the last dimension."""
    return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()


class Gamma(Distribution):
    """The gamma distribution of shape `concentration` and scale 1 / `rate`."""

    arg_constraints: Any = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(
        self, concentration: _Value, rate: _Value, validate_args: bool | None = None
    ) -> None:
        self._elementwise(validate_args, concentration=concentration, rate=rate)

    @property
    def mean(self) -> Any:
        return self.concentration / self.rate

    @property
    def mode(self) -> Any:
        return (self.concentration - 1).clamp(min=0) / self.rate

    @property
    def variance(self) -> Any:
        return self.concentration / self.rate**2

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        draws = (
            standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
            / self.rate
        )
        return draws.clamp(min=sampan.finfo(draws.dtype).tiny)

    def log_prob(self, value: Tensor) -> Any:
        a, x = self.concentration, self._checked(value)
        return a * self.rate.log() + sampan.xlogy(a - 1, x) - self.rate * x - a.lgamma()

    def cdf(self, value: Tensor) -> Any:
        return sampan.special.gammainc(self.concentration, self.rate * self._checked(value))

    def entropy(self) -> Any:
        a = self.concentration
        return a - self.rate.log() + a.lgamma() + (1 - a) * a.digamma()


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal numbers."""

    def __init__(self, df: _Value, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 0.5, validate_args)

    @property
    def df(self) -> Any:
        return self.concentration * 2


class Dirichlet(Distribution):
    """A distribution of probability vectors along the last dimension."""

    arg_constraints: Any = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.ndim == 0:
            raise ValueError("Dirichlet: concentration needs at least one dimension")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Any:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def variance(self) -> Any:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, True) + 1)

    @property
    def mode(self) -> Any:
        a = self.concentration
        corner = sampan.zeros_like(a).scatter(-1, a.argmax(-1, True), 1)
        excess = sampan.where((a < 1).all(-1, True), corner, (a - 1).clamp(min=0))
        return excess / excess.sum(-1, True)

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        # In logarithms, since at small concentrations every variate would underflow.
        a = self.concentration.expand(self._extended_shape(sample_shape))
        logs = standard_gamma(a + 1).log() - sampan.empty_like(a).exponential_() / a
        limits = sampan.finfo(a.dtype)
        return logs.softmax(-1).clamp(limits.tiny, 1 - limits.eps / 2)

    def log_prob(self, value: Tensor) -> Any:
        return sampan.xlogy(self.concentration - 1, self._checked(value)).sum(-1) - _log_beta(
            self.concentration
        )

    def entropy(self) -> Any:
        a = self.concentration
        return _log_beta(a) - ((a - 1) * (a.digamma() - a.sum(-1, True).digamma())).sum(-1)


class Beta(Distribution):
    """A distribution of probabilities, which `concentration1` pulls towards 1."""

    arg_constraints: Any = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self, concentration1: _Value, concentration0: _Value, validate_args: bool | None = None
    ) -> None:
        self._elementwise(
            validate_args, concentration1=concentration1, concentration0=concentration0
        )

    @property
    def _pair(self) -> Any:
        return Dirichlet(sampan.stack([self.concentration1, self.concentration0], -1), False)

    @property
    def mean(self) -> Any:
        return self._pair.mean[..., 0]

    @property
    def mode(self) -> Any:
        return self._pair.mode[..., 0]

    @property
    def variance(self) -> Any:
        return self._pair.variance[..., 0]

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        return self._pair.rsample(sample_shape)[..., 0]

    def log_prob(self, value: Tensor) -> Any:
        return self._pair.log_prob(sampan.stack([self._checked(value), 1 - value], -1))

    def entropy(self) -> Any:
        return self._pair.entropy()


class StudentT(Distribution):
    """Student's distribution with `df` degrees of freedom, moved and scaled."""

    arg_constraints: Any = {
        "df": constraints.positive,
        "loc": constraints.real,
        "scale": constraints.positive,
    }
    support = constraints.real
    has_rsample = True

    def __init__(
        self, df: _Value, loc: _Value = 0.0, scale: _Value = 1.0, validate_args: bool | None = None
    ) -> None:
        self._elementwise(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Any:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def mode(self) -> Any:
        return self.loc

    @property
    def variance(self) -> Any:
        return (
            (self.scale**2 * self.df / (self.df - 2))
            .masked_fill(self.df <= 2, math.inf)
            .masked_fill(self.df <= 1, math.nan)
        )

    @property
    def _log_normalizer(self) -> Any:
        return (
            self.scale.log()
            + (math.pi * self.df).log() / 2
            + (self.df / 2).lgamma()
            - ((self.df + 1) / 2).lgamma()
        )

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        half = self.df.expand(self._extended_shape(sample_shape)) / 2
        return (
            self.loc + self.scale * sampan.randn_like(half) * (standard_gamma(half) / half).rsqrt()
        )

    def log_prob(self, value: Tensor) -> Any:
        z = (self._checked(value) - self.loc) / self.scale
        return -(self.df + 1) / 2 * (z**2 / self.df).log1p() - self._log_normalizer

    def entropy(self) -> Any:
        half = (self.df + 1) / 2
        return self._log_normalizer + half * (half.digamma() - (self.df / 2).digamma())
