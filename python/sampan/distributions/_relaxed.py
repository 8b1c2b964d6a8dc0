"""Continuous stand-ins for discrete distributions, whose draws have gradients."""

from __future__ import annotations

import math
from typing import Any

import sampan
from sampan import Tensor
from sampan.distributions import constraints
from sampan.distributions._continuous import _open_uniform
from sampan.distributions._derived import TransformedDistribution
from sampan.distributions._discrete import _Tally, _Trials
from sampan.distributions.distribution import _Shape, _Value
from sampan.distributions.transforms import ExpTransform, SigmoidTransform
from sampan.nn import functional as F

__all__ = [
    "ContinuousBernoulli",
    "ExpRelaxedCategorical",
    "LogitRelaxedBernoulli",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
]


def _log(temperature: _Value) -> Any:
    return temperature.log() if isinstance(temperature, Tensor) else math.log(temperature)


class LogitRelaxedBernoulli(_Trials):
    """The log-odds of a `RelaxedBernoulli`."""

    support = constraints.real
    has_rsample = True

    def __init__(
        self,
        temperature: _Value,
        probs: _Value | None = None,
        logits: _Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._unbroadcasted_temperature = temperature
        super().__init__(probs, logits, validate_args)

    @property
    def temperature(self) -> Any:
        return self._unbroadcasted_temperature

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        noise = _open_uniform(self.logits, self._extended_shape(sample_shape)).logit()
        return (self.logits + noise) / self.temperature

    def log_prob(self, value: Tensor) -> Any:
        z = self._checked(value) * self.temperature - self.logits
        return _log(self.temperature) + F.logsigmoid(z) + F.logsigmoid(-z)


class ExpRelaxedCategorical(_Tally):
    """The logarithm of a `RelaxedOneHotCategorical`."""

    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        temperature: _Value,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._unbroadcasted_temperature = temperature
        super().__init__(probs, logits, validate_args)

    @property
    def temperature(self) -> Any:
        return self._unbroadcasted_temperature

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        noise = -(-_open_uniform(self.logits, self._extended_shape(sample_shape)).log()).log()
        return ((self.logits + noise) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Any:
        count, scores = self.event_shape[0], self.logits - self._checked(value) * self.temperature
        return (
            scores.log_softmax(-1).sum(-1)
            + (count - 1) * _log(self.temperature)
            + math.lgamma(count)
        )


class _Relaxed(TransformedDistribution):
    @property
    def temperature(self) -> Any:
        return self.base_dist.temperature

    @property
    def probs(self) -> Any:
        return self.base_dist.probs

    @property
    def logits(self) -> Any:
        return self.base_dist.logits


class RelaxedBernoulli(_Relaxed):
    """Numbers between 0 and 1 that near a `Bernoulli`'s as the temperature falls."""

    def __init__(
        self,
        temperature: _Value,
        probs: _Value | None = None,
        logits: _Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)


class RelaxedOneHotCategorical(_Relaxed):
    """The Gumbel-softmax: probabilities that near one-hot vectors as the temperature falls."""

    def __init__(
        self,
        temperature: _Value,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, ExpTransform(), validate_args)

    @property
    def support(self) -> Any:
        return constraints.simplex


class ContinuousBernoulli(_Trials):
    """The density on [0, 1] that goes as exp(logits * x). Series serve `probs` within `lims`."""

    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        probs: _Value | None = None,
        logits: _Value | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._lims = lims
        super().__init__(probs, logits, validate_args)

    def _either(self, series: Any, formula: Any) -> Any:
        """A function of the logits, whose formula is 0 / 0 at zero and loses digits near it."""
        low, high = (math.log(p / (1 - p)) for p in self._lims)
        t = self.logits.double()
        near = (t > low) & (t <= high)
        value = sampan.where(near, series(t), formula(t.masked_fill(near, 1)))
        return value.type_as(self.logits)

    def _log_normalizer(self) -> Any:
        return self._either(
            lambda t: t / 2 + t**2 / 24 - t**4 / 2880,
            lambda t: t.clamp(min=0) + (-(-t.abs()).expm1() / t.abs()).log(),
        )

    @property
    def mean(self) -> Any:
        return self._either(
            lambda t: 0.5 + t / 12 - t**3 / 720, lambda t: 0.5 + 0.5 / (t / 2).tanh() - 1 / t
        )

    @property
    def variance(self) -> Any:
        return self._either(
            lambda t: 1 / 12 - t**2 / 240, lambda t: 1 / t**2 - 0.25 / (t / 2).sinh() ** 2
        )

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        return self.icdf(_open_uniform(self.logits, self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Any:
        return self.logits * self._checked(value) - self._log_normalizer()

    def cdf(self, value: Tensor) -> Any:
        x = self._checked(value).clamp(0, 1)
        return self._either(
            lambda t: x * (1 + t * (x - 1) / 2 * (1 + t * (2 * x - 1) / 6)),
            lambda t: (
                (t.clamp(min=0) * (x - 1)).exp() * (-t.abs() * x).expm1() / (-t.abs()).expm1()
            ),
        )

    def icdf(self, value: Tensor) -> Any:
        return self._either(
            lambda t: value * (1 + t * (1 - value) / 2 * (1 + t * (1 - 2 * value) / 3)),
            lambda t: (
                (t > 0) + (sampan.where(t > 0, 1 - value, value) * (-t.abs()).expm1()).log1p() / t
            ),
        )

    def entropy(self) -> Any:
        return self._log_normalizer() - self.logits * self.mean
