"""Heavy-tailed, bounded and circular distributions of real numbers."""

from __future__ import annotations

import math
from typing import Any

import sampan
from sampan import Tensor
from sampan.distributions import constraints
from sampan.distributions._continuous import _EULER, _open_uniform
from sampan.distributions._gamma import Gamma, _log_beta
from sampan.distributions.distribution import Distribution, _Shape, _Value

__all__ = [
    "FisherSnedecor",
    "GeneralizedPareto",
    "InverseGamma",
    "Kumaraswamy",
    "Pareto",
    "VonMises",
]


def _positive(*names: str) -> Any:
    return dict.fromkeys(names, constraints.positive)


class _ByQuantiles(Distribution):
    has_rsample = True

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        like = getattr(self, next(iter(self.arg_constraints)))
        return self.icdf(_open_uniform(like, self._extended_shape(sample_shape)))


class Pareto(_ByQuantiles):
    """The power law whose tail beyond `scale` is (scale / x) ** alpha."""

    arg_constraints = _positive("alpha", "scale")

    def __init__(self, scale: _Value, alpha: _Value, validate_args: bool | None = None) -> None:
        self._elementwise(validate_args, scale=scale, alpha=alpha)

    @property
    def support(self) -> Any:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Any:
        return self.scale * self.alpha / (self.alpha - 1).clamp(min=0)

    @property
    def mode(self) -> Any:
        return self.scale

    @property
    def variance(self) -> Any:
        return self.mean**2 / (self.alpha * (self.alpha - 2).clamp(min=0))

    def log_prob(self, value: Tensor) -> Any:
        ratio = self._checked(value) / self.scale
        return (self.alpha / self.scale).log() - (self.alpha + 1) * ratio.log()

    def cdf(self, value: Tensor) -> Any:
        return -(self.alpha * (self.scale / self._checked(value)).log()).expm1()

    def icdf(self, value: Tensor) -> Any:
        return self.scale * (-(-value).log1p() / self.alpha).exp()

    def entropy(self) -> Any:
        return (self.scale / self.alpha).log() + 1 + 1 / self.alpha


class GeneralizedPareto(_ByQuantiles):
    """The excess over a high threshold. It is exponential if `concentration` is 0."""

    arg_constraints: Any = {
        "loc": constraints.real,
        "scale": constraints.positive,
        "concentration": constraints.real,
    }

    def __init__(
        self, loc: _Value, scale: _Value, concentration: _Value, validate_args: bool | None = None
    ) -> None:
        self._elementwise(validate_args, loc=loc, scale=scale, concentration=concentration)

    @property
    def support(self) -> Any:
        return constraints.interval(
            self.loc, self.loc + self.scale / (-self.concentration).relu().abs()
        )

    @property
    def mean(self) -> Any:
        c = self.concentration
        return (self.loc + self.scale / (1 - c)).masked_fill(c >= 1, math.nan)

    @property
    def mode(self) -> Any:
        return self.loc

    @property
    def variance(self) -> Any:
        c = self.concentration
        return ((self.scale / (1 - c)) ** 2 / (1 - 2 * c)).masked_fill(c >= 0.5, math.nan)

    def _bent(self, function: Any, x: Tensor, curvature: float) -> Any:
        """function(c * x) / c, and at c = 0 its limit, with the right slope."""
        c = self.concentration
        safe = c.masked_fill(c == 0, 1)
        return sampan.where(c == 0, x + curvature * c * x * x / 2, function(c * x) / safe)

    def _hazard(self, value: Tensor) -> Any:
        return self._bent(sampan.log1p, (self._checked(value) - self.loc) / self.scale, -1)

    def log_prob(self, value: Tensor) -> Any:
        return -(1 + self.concentration) * self._hazard(value) - self.scale.log()

    def log_survival_function(self, value: Tensor) -> Any:
        """The logarithm of the probability of more than `value`."""
        return -self._hazard(value)

    def log_cdf(self, value: Tensor) -> Any:
        """The logarithm of `cdf`."""
        return self.cdf(value).log()

    def cdf(self, value: Tensor) -> Any:
        return -(-self._hazard(value)).expm1()

    def icdf(self, value: Tensor) -> Any:
        return self.loc + self.scale * self._bent(sampan.expm1, -(-value).log1p(), 1)

    def entropy(self) -> Any:
        return self.scale.log() + self.concentration + 1


class Kumaraswamy(_ByQuantiles):
    """Like `Beta`, with the cdf 1 - (1 - x ** concentration1) ** concentration0."""

    arg_constraints = _positive("concentration1", "concentration0")
    support = constraints.unit_interval

    def __init__(
        self, concentration1: _Value, concentration0: _Value, validate_args: bool | None = None
    ) -> None:
        self._elementwise(
            validate_args, concentration1=concentration1, concentration0=concentration0
        )

    def _moment(self, n: int) -> Any:
        a, b = self.concentration1, self.concentration0
        return b * _log_beta(sampan.stack([1 + n / a, b], -1)).exp()

    @property
    def mean(self) -> Any:
        return self._moment(1)

    @property
    def mode(self) -> Any:
        a, b = self.concentration1, self.concentration0
        return (((a - 1) / (a * b - 1)) ** (1 / a)).masked_fill((a < 1) | (b < 1), math.nan)

    @property
    def variance(self) -> Any:
        return self._moment(2) - self.mean**2

    def log_prob(self, value: Tensor) -> Any:
        a, b, x = self.concentration1, self.concentration0, self._checked(value)
        return (a * b).log() + sampan.xlogy(a - 1, x) + sampan.special.xlog1py(b - 1, -(x**a))

    def cdf(self, value: Tensor) -> Any:
        rest = (-(self._checked(value) ** self.concentration1)).log1p()
        return -(self.concentration0 * rest).expm1()

    def icdf(self, value: Tensor) -> Any:
        return (-((-value).log1p() / self.concentration0).expm1()) ** (1 / self.concentration1)

    def entropy(self) -> Any:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + _EULER) - (a * b).log()


class InverseGamma(Distribution):
    """The reciprocal of a `Gamma`."""

    arg_constraints = _positive("concentration", "rate")
    support = constraints.positive
    has_rsample = True

    def __init__(
        self, concentration: _Value, rate: _Value, validate_args: bool | None = None
    ) -> None:
        self._elementwise(validate_args, concentration=concentration, rate=rate)

    @property
    def base_dist(self) -> Any:
        return Gamma(self.concentration, self.rate, False)

    @property
    def mean(self) -> Any:
        return self.rate / (self.concentration - 1).clamp(min=0)

    @property
    def mode(self) -> Any:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Any:
        return self.mean**2 / (self.concentration - 2).clamp(min=0)

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        return 1 / self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Any:
        return self.base_dist.log_prob(1 / self._checked(value)) - 2 * value.log()

    def cdf(self, value: Tensor) -> Any:
        return sampan.special.gammaincc(self.concentration, self.rate / self._checked(value))

    def entropy(self) -> Any:
        a = self.concentration
        return a + self.rate.log() + a.lgamma() - (1 + a) * a.digamma()


class FisherSnedecor(Distribution):
    """The F distribution: the ratio of two mean squares, of `df1` and `df2` normal numbers."""

    arg_constraints = _positive("df1", "df2")
    support = constraints.positive
    has_rsample = True

    def __init__(self, df1: _Value, df2: _Value, validate_args: bool | None = None) -> None:
        self._elementwise(validate_args, df1=df1, df2=df2)

    @property
    def mean(self) -> Any:
        return (self.df2 / (self.df2 - 2)).masked_fill(self.df2 <= 2, math.nan)

    @property
    def mode(self) -> Any:
        m, n = self.df1, self.df2
        return ((m - 2) / m * n / (n + 2)).masked_fill(m <= 2, math.nan)

    @property
    def variance(self) -> Any:
        m, n = self.df1, self.df2
        return (2 * self.mean**2 * (m + n - 2) / (m * (n - 4))).masked_fill(n <= 4, math.nan)

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        above, below = (
            Gamma(df / 2, df / 2, False).rsample(sample_shape) for df in (self.df1, self.df2)
        )
        return above / below

    def log_prob(self, value: Tensor) -> Any:
        a, b = self.df1 / 2, self.df2 / 2
        z = self._checked(value) * a / b
        return a * z.log() - (a + b) * z.log1p() - value.log() - _log_beta(sampan.stack([a, b], -1))


class VonMises(Distribution):
    """Angles near `loc`. Draws lie from -pi to pi, and `mean` and `variance` are circular."""

    arg_constraints: Any = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real

    def __init__(
        self, loc: _Value, concentration: _Value, validate_args: bool | None = None
    ) -> None:
        self._elementwise(validate_args, loc=loc, concentration=concentration)

    @property
    def mean(self) -> Any:
        return self.loc

    @property
    def mode(self) -> Any:
        return self.loc

    @property
    def variance(self) -> Any:
        return 1 - sampan.special.i1e(self.concentration) / sampan.special.i0e(self.concentration)

    def sample(self, sample_shape: _Shape = ()) -> Any:
        # Best and Fisher (1979) reject from a wrapped Cauchy distribution.
        k = self.concentration.detach().double().expand(self._extended_shape(sample_shape))
        tau = 1 + (1 + 4 * k * k).sqrt()
        rho = 2 * k / (tau + (2 * tau).sqrt())
        r = (1 + rho * rho) / (2 * rho)
        angles, waiting = sampan.full_like(k, math.nan), r.isfinite() & (k > 0)
        while waiting.any():
            turn = math.pi * (2 * sampan.rand_like(k) - 1)
            cosine = ((1 + r * turn.cos()) / (r + turn.cos())).clamp(-1, 1)
            c = k * (r - cosine)
            taken = waiting & ((c <= 0) | ((c / sampan.rand_like(k)).log() + 1 >= c))
            angles, waiting = (
                sampan.where(taken, cosine.acos().copysign(turn), angles),
                waiting ^ taken,
            )
        return ((angles + self.loc.detach() + math.pi) % math.tau - math.pi).type_as(self.loc)

    def log_prob(self, value: Tensor) -> Any:
        k, gap = self.concentration, self._checked(value) - self.loc
        return -2 * k * (gap / 2).sin() ** 2 - (math.tau * sampan.special.i0e(k)).log()
