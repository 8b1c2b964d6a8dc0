"""The sets that parameters and samples must lie in. `check` gives a bool for each event."""

from __future__ import annotations

from collections.abc import Callable

import sampan
from sampan import Tensor

__all__ = [
    "Constraint",
    "boolean",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "less_than",
    "lower_cholesky",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "real",
    "real_vector",
    "simplex",
    "unit_interval",
]

_Bound = Tensor | float


class Constraint:
    """A set of values, each of which spans the last `event_dim` dimensions."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Whether each event of `value` is in the set."""
        raise NotImplementedError


class _Rule(Constraint):
    def __init__(
        self,
        name: str,
        test: Callable[[Tensor], Tensor],
        event_dim: int = 0,
        discrete: bool = False,
    ) -> None:
        self._name, self._test, self.event_dim, self.is_discrete = name, test, event_dim, discrete

    def check(self, value: Tensor) -> Tensor:
        return self._test(value)

    def __repr__(self) -> str:
        return self._name

    def __reduce__(self) -> str:
        return self._name


class interval(Constraint):
    """The numbers from `lower_bound` to `upper_bound`, both included."""

    def __init__(self, lower_bound: _Bound, upper_bound: _Bound) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.lower_bound}, {self.upper_bound})"


class half_open_interval(interval):
    """An interval without its upper bound."""

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class integer_interval(interval):
    """The whole numbers of an interval."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        whole = value % 1 == 0 if value.is_floating_point() else True
        return super().check(value) & whole


class greater_than_eq(interval):
    """The numbers from `lower_bound` up."""

    def __init__(self, lower_bound: _Bound) -> None:
        super().__init__(lower_bound, float("inf"))


class greater_than(greater_than_eq):
    """The numbers above `lower_bound`."""

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class less_than(half_open_interval):
    """The numbers below `upper_bound`."""

    def __init__(self, upper_bound: _Bound) -> None:
        super().__init__(-float("inf"), upper_bound)


class independent(Constraint):
    """Joins the last `reinterpreted_batch_ndims` dimensions of events into one event."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        good = self.base_constraint.check(value)
        for _ in range(self.reinterpreted_batch_ndims):
            good = good.all(-1)
        return good

    def __repr__(self) -> str:
        return f"independent({self.base_constraint}, {self.reinterpreted_batch_ndims})"


def _is_simplex(x: Tensor) -> Tensor:
    slack = max(1e-6, 8 * sampan.finfo(x.dtype).eps)
    return (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < slack)


def _is_cholesky(x: Tensor) -> Tensor:
    return (x == x.tril()).all((-2, -1)) & (x.diagonal(0, -2, -1) > 0).all(-1)


def _is_definite(x: Tensor) -> Tensor:
    symmetric = sampan.isclose(x, x.mT, atol=1e-6).all((-2, -1))
    return symmetric & (sampan.linalg.cholesky_ex(x.detach())[1] == 0)


real = _Rule("real", lambda x: ~x.isnan())
boolean = _Rule("boolean", lambda x: (x == 0) | (x == 1), discrete=True)
one_hot = _Rule("one_hot", lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1), 1, discrete=True)
simplex = _Rule("simplex", _is_simplex, 1)
lower_cholesky = _Rule("lower_cholesky", _is_cholesky, 2)
positive_definite = _Rule("positive_definite", _is_definite, 2)
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
nonnegative_integer = integer_interval(0, float("inf"))
unit_interval = interval(0.0, 1.0)
