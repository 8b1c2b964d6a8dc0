"""Distributions of whole numbers."""

from __future__ import annotations

import math
from typing import Any

import sampan
from sampan import Tensor
from sampan._C._private import standard_gamma
from sampan.distributions import constraints
from sampan.distributions.distribution import Distribution, _Shape, _Value
from sampan.distributions.utils import (
    broadcast_all,
    lazy_property,
    logits_to_probs,
    probs_to_logits,
)
from sampan.nn import functional as F

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Geometric",
    "Multinomial",
    "NegativeBinomial",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Poisson",
]


def _one_of(probs: Any, logits: Any) -> dict[str, Any]:
    if (probs is None) == (logits is None):
        raise ValueError("give either probs or logits, and not both")
    return {"logits": logits} if probs is None else {"probs": probs}


def _weighted(count: Tensor, log_chance: Tensor) -> Tensor:
    """Their product, in which no occurrences of an impossible event give zero."""
    return count * log_chance.masked_fill((count == 0) & log_chance.isinf(), 0)


class _Trials(Distribution):
    """Built on trials that succeed with probability `probs`, or with log-odds `logits`."""

    arg_constraints: Any = {"probs": constraints.unit_interval, "logits": constraints.real}

    def __init__(
        self,
        probs: _Value | None = None,
        logits: _Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._elementwise(validate_args, **_one_of(probs, logits))

    @lazy_property
    def probs(self) -> Any:
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Any:
        return probs_to_logits(self.probs, is_binary=True)

    def _log_chance(self, successes: Tensor, failures: Tensor) -> Tensor:
        won, lost = F.logsigmoid(self.logits), F.logsigmoid(-self.logits)
        return _weighted(successes, won) + _weighted(failures, lost)


class Bernoulli(_Trials):
    """1 with probability `probs`, and otherwise 0."""

    support = constraints.boolean
    has_enumerate_support = True

    @property
    def mean(self) -> Any:
        return self.probs

    @property
    def mode(self) -> Any:
        return (self.probs > 0.5).type_as(self.probs).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Any:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Any:
        return sampan.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Any:
        hit = self._checked(value).type_as(self.logits)
        return self._log_chance(hit, 1 - hit)

    def entropy(self) -> Any:
        return -self._log_chance(self.probs, 1 - self.probs)

    def _all_values(self) -> Any:
        return sampan.arange(2).to(self.logits)


class Geometric(_Trials):
    """The failures before the first success."""

    support = constraints.nonnegative_integer

    @property
    def mean(self) -> Any:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Any:
        return sampan.zeros_like(self.probs)

    @property
    def variance(self) -> Any:
        return self.mean / self.probs

    def sample(self, sample_shape: _Shape = ()) -> Any:
        p = self.probs.detach()
        return (
            p.new_empty(self._extended_shape(sample_shape)).exponential_() / -(-p).log1p()
        ).floor()

    def log_prob(self, value: Tensor) -> Any:
        return self._log_chance(sampan.ones_like(self._checked(value)), value)

    def entropy(self) -> Any:
        return -self._log_chance(self.probs, 1 - self.probs) / self.probs


class _CountedTrials(_Trials):
    """Trials that go on until something has happened `total_count` times."""

    arg_constraints: Any = {
        "total_count": constraints.nonnegative,
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }

    def __init__(
        self,
        total_count: _Value = 1,
        probs: _Value | None = None,
        logits: _Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        [(name, chance)] = _one_of(probs, logits).items()
        chance, count = broadcast_all(chance, total_count)
        self._elementwise(validate_args, total_count=count.type_as(chance), **{name: chance})


class Binomial(_CountedTrials):
    """The successes in `total_count` trials."""

    arg_constraints: Any = {
        "total_count": constraints.nonnegative_integer,
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }
    has_enumerate_support = True

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Any:
        return self.total_count * self.probs

    @property
    def mode(self) -> Any:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Any:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Any:
        return sampan.binomial(
            self.total_count.expand(self._extended_shape(sample_shape)), self.probs
        )

    def log_prob(self, value: Tensor) -> Any:
        n, k = self.total_count, self._checked(value).type_as(self.total_count)
        return (
            (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma() + self._log_chance(k, n - k)
        )

    def entropy(self) -> Any:
        logs = self.log_prob(self.enumerate_support(False))
        return -_weighted(logs.exp(), logs).sum(0)

    def _all_values(self) -> Any:
        most = self.total_count.max()
        if (self.total_count != most).any():
            raise NotImplementedError("Binomial: the batch has more than one total_count")
        return sampan.arange(int(most) + 1).to(most)


class NegativeBinomial(_CountedTrials):
    """The successes before `total_count` failures."""

    support = constraints.nonnegative_integer

    @property
    def mean(self) -> Any:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Any:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Any:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: _Shape = ()) -> Any:
        return sampan.poisson(
            standard_gamma(self.total_count.expand(self._extended_shape(sample_shape)))
            * self.logits.exp()
        )

    def log_prob(self, value: Tensor) -> Any:
        n, k = self.total_count, self._checked(value).type_as(self.total_count)
        ways = (n + k).lgamma() - (k + 1).lgamma() - n.lgamma()
        return ways.masked_fill(n + k == 0, 0) + self._log_chance(k, n)


class Poisson(Distribution):
    """The number of events that come at `rate`."""

    arg_constraints: Any = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer

    def __init__(self, rate: _Value, validate_args: bool | None = None) -> None:
        self._elementwise(validate_args, rate=rate)

    @property
    def mean(self) -> Any:
        return self.rate

    @property
    def mode(self) -> Any:
        return self.rate.floor()

    @property
    def variance(self) -> Any:
        return self.rate

    def sample(self, sample_shape: _Shape = ()) -> Any:
        return sampan.poisson(self.rate.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Any:
        k = self._checked(value).type_as(self.rate)
        return sampan.xlogy(k, self.rate) - self.rate - (k + 1).lgamma()


class Categorical(Distribution):
    """An index into the last dimension of `probs` or `logits`, which are normalised."""

    arg_constraints: Any = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        [(name, given)] = _one_of(probs, logits).items()
        if given.ndim == 0:
            raise ValueError(f"Categorical: {name} needs at least one dimension")
        vars(self)[name] = given.log_softmax(-1) if probs is None else given / given.sum(-1, True)
        self._num_events = given.shape[-1]
        super().__init__(given.shape[:-1], (), validate_args)

    @lazy_property
    def probs(self) -> Any:
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Any:
        return probs_to_logits(self.probs)

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Any:
        return sampan.full_like(self.probs[..., 0], math.nan)

    @property
    def mode(self) -> Any:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Any:
        return self.mean

    def sample(self, sample_shape: _Shape = ()) -> Any:
        rows = self.probs.detach().reshape(-1, self._num_events)
        return (
            sampan.multinomial(rows, math.prod(sample_shape), True)
            .t()
            .reshape(self._extended_shape(sample_shape))
        )

    def log_prob(self, value: Tensor) -> Any:
        shape = sampan.broadcast_shapes(self._checked(value).shape, self.batch_shape)
        index = value.long().expand(shape).unsqueeze(-1)
        return self.logits.expand(*shape, -1).gather(-1, index).squeeze(-1)

    def entropy(self) -> Any:
        return -_weighted(self.probs, self.logits).sum(-1)

    def _all_values(self) -> Any:
        return sampan.arange(self._num_events, device=self.logits.device)


class _Tally(Distribution):
    """How often each category was drawn."""

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = single = Categorical(probs, logits, validate_args)
        super().__init__(single.batch_shape, [single._num_events], validate_args)

    def _tally(self, draws: int, sample_shape: _Shape) -> Any:
        counts = self.probs.new_zeros(self._extended_shape(sample_shape))
        if draws == 0:
            return counts
        drawn = self._categorical.sample([draws, *sample_shape]).movedim(0, -1)
        return counts.scatter_add(-1, drawn, counts.new_ones(drawn.shape))

    @property
    def probs(self) -> Any:
        return self._categorical.probs

    @property
    def logits(self) -> Any:
        return self._categorical.logits


class OneHotCategorical(_Tally):
    """A `Categorical` whose draws are vectors with a single 1."""

    support = constraints.one_hot
    has_enumerate_support = True

    @property
    def mean(self) -> Any:
        return self.probs

    @property
    def mode(self) -> Any:
        return F.one_hot(self._categorical.mode, self.event_shape[0]).type_as(self.probs)

    @property
    def variance(self) -> Any:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Any:
        return self._tally(1, sample_shape)

    def log_prob(self, value: Tensor) -> Any:
        return self._categorical.log_prob(self._checked(value).argmax(-1))

    def entropy(self) -> Any:
        return self._categorical.entropy()

    def _all_values(self) -> Any:
        return sampan.eye(self.event_shape[0]).to(self.probs)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its draws have the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(_Tally):
    """The count of each category in `total_count` draws."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @property
    def support(self) -> Any:
        return constraints.independent(constraints.interval(0, self.total_count), 1)

    @property
    def mean(self) -> Any:
        return self.total_count * self.probs

    @property
    def variance(self) -> Any:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Any:
        return self._tally(self.total_count, sample_shape)

    def log_prob(self, value: Tensor) -> Any:
        k = self._checked(value).type_as(self.logits)
        return (k.sum(-1) + 1).lgamma() + (_weighted(k, self.logits) - (k + 1).lgamma()).sum(-1)
