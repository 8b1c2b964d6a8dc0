"""The base class of distributions."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import sampan
from sampan import Size, Tensor
from sampan.distributions.constraints import is_dependent
from sampan.distributions.utils import broadcast_all, lazy_property

__all__ = ["Distribution", "ExponentialFamily"]

_Shape = Sequence[int]
_Value = Tensor | float


class Distribution:
    """A batch of distributions. A sample has the shape sample_shape + batch_shape + event_shape."""

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: Any = {}
    _validate_args = __debug__

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(
        self, batch_shape: _Shape = (), event_shape: _Shape = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape = Size(batch_shape)
        self._event_shape = Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name in self._given():
                self._require(getattr(self, name), self.arg_constraints[name], name)

    def _elementwise(self, validate_args: bool | None, **parameters: _Value) -> None:
        """Initialises a distribution of numbers, whose parameters broadcast together."""
        tensors = broadcast_all(*parameters.values())
        vars(self).update(zip(parameters, tensors, strict=True))
        Distribution.__init__(self, tensors[0].shape, (), validate_args)

    def _given(self) -> list[str]:
        """The names of the parameters, without those that are yet to be derived from others."""
        return [
            name
            for name in self.arg_constraints
            if name in vars(self) or not isinstance(getattr(type(self), name, None), lazy_property)
        ]

    def _require(self, value: Tensor, constraint: Any, what: str) -> None:
        if not is_dependent(constraint) and not constraint.check(value).all():
            raise ValueError(
                f"{type(self).__name__}: {what} must satisfy {constraint}, but it is\n{value}"
            )

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            raise ValueError(f"{type(self).__name__}: a value must be a Tensor, got {value!r}")
        events = value.shape[max(value.ndim - len(self.event_shape), 0) :]
        pairs = zip(value.shape[::-1], self._extended_shape()[::-1], strict=False)
        if events != self.event_shape or any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueError(
                f"{type(self).__name__}: a value of shape {list(value.shape)} does not fit batches "
                f"of shape {list(self.batch_shape)} and events of shape {list(self.event_shape)}"
            )
        if (support := getattr(self, "support", None)) is not None:
            self._require(value, support, "a value")

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value

    def _extended_shape(self, sample_shape: _Shape = ()) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Whether parameters and values are checked unless a distribution says otherwise."""
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw from one distribution."""
        return self._event_shape

    @property
    def mean(self) -> Any:
        """The expected value."""
        raise NotImplementedError(f"{type(self).__name__} has no mean")

    @property
    def mode(self) -> Any:
        """The most likely value."""
        raise NotImplementedError(f"{type(self).__name__} has no mode")

    @property
    def variance(self) -> Any:
        """The variance of each element."""
        raise NotImplementedError(f"{type(self).__name__} has no variance")

    @property
    def stddev(self) -> Any:
        """The standard deviation of each element."""
        return self.variance.sqrt()

    def expand(self, batch_shape: _Shape) -> Self:
        """The same distribution over a larger batch, without copying the parameters."""
        wider = copy.copy(self)
        wider._batch_shape = Size(batch_shape)
        for name, value in vars(self).items():
            if isinstance(value, Tensor) and not name.startswith("_unbroadcast"):
                vars(wider)[name] = value.expand(
                    (*batch_shape, *value.shape[len(self.batch_shape) :])
                )
            elif isinstance(value, Distribution):
                vars(wider)[name] = value.expand(
                    (*batch_shape, *value.batch_shape[len(self.batch_shape) :])
                )
        return wider

    def sample(self, sample_shape: _Shape = ()) -> Any:
        """Draws that carry no gradient."""
        with sampan.no_grad():
            return self.rsample(sample_shape)

    def sample_n(self, n: int) -> Any:
        """The older `sample((n,))`."""
        return self.sample((n,))

    def rsample(self, sample_shape: _Shape = ()) -> Any:
        """Draws that are differentiable in the parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no rsample")

    def log_prob(self, value: Tensor) -> Any:
        """The logarithm of the density or the mass at `value`."""
        raise NotImplementedError(f"{type(self).__name__} has no log_prob")

    def cdf(self, value: Tensor) -> Any:
        """The probability of `value` or less."""
        raise NotImplementedError(f"{type(self).__name__} has no cdf")

    def icdf(self, value: Tensor) -> Any:
        """The quantile function."""
        raise NotImplementedError(f"{type(self).__name__} has no icdf")

    def enumerate_support(self, expand: bool = True) -> Any:
        """Every possible value along the first dimension; `expand` repeats it over the batch."""
        values = self._all_values()
        values = values.view(len(values), *[1] * len(self.batch_shape), *self.event_shape)
        return values.expand(self._extended_shape([-1])) if expand else values

    def _all_values(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} cannot list its support")

    def entropy(self) -> Any:
        """The entropy in nats."""
        raise NotImplementedError(f"{type(self).__name__} has no entropy")

    def perplexity(self) -> Any:
        """exp(entropy)."""
        return self.entropy().exp()

    def __repr__(self) -> str:
        values = {name: getattr(self, name) for name in self._given()}
        shown = (f"{name}: {v if v.numel() == 1 else v.shape}" for name, v in values.items())
        return f"{type(self).__name__}({', '.join(shown)})"


class ExponentialFamily(Distribution):
    """Gets its entropy from `_natural_params`, `_log_normalizer` and `_mean_carrier_measure`."""

    def entropy(self) -> Any:
        natural = self._natural_params
        normalizer, pull_back = sampan.func.vjp(self._log_normalizer, *natural)
        total = normalizer - self._mean_carrier_measure
        for parameter, mean in zip(natural, pull_back(sampan.ones_like(normalizer)), strict=True):
            total = total - (parameter * mean).reshape(*self.batch_shape, -1).sum(-1)
        return total
