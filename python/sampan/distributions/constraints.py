"""The sets that parameters and samples must lie in. `check` gives a bool for each event."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan import Tensor

__all__ = [
    "Constraint",
    "boolean",
    "cat",
    "corr_cholesky",
    "dependent",
    "dependent_property",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "is_dependent",
    "less_than",
    "lower_cholesky",
    "lower_triangular",
    "multinomial",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "positive_semidefinite",
    "real",
    "real_vector",
    "simplex",
    "square",
    "stack",
    "symmetric",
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


class multinomial(independent):
    """Vectors of counts that add up to at most `upper_bound`."""

    def __init__(self, upper_bound: _Bound) -> None:
        super().__init__(nonnegative_integer, 1)
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & (value.sum(-1) <= self.upper_bound)


class stack(Constraint):
    """A constraint for each slice along `dim`."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        self.is_discrete = any(each.is_discrete for each in cseq)
        rank = max(each.event_dim for each in cseq)
        self.event_dim = rank + (-rank <= dim < 0 and not isinstance(self, cat))

    def _pieces(self, value: Tensor) -> Sequence[Tensor]:
        return value.unbind(self.dim)

    def _checks(self, value: Tensor) -> list[Tensor]:
        return [c.check(piece) for c, piece in zip(self.cseq, self._pieces(value), strict=True)]

    def check(self, value: Tensor) -> Tensor:
        return sampan.stack(self._checks(value), self.dim)


class cat(stack):
    """A constraint for each run of `lengths` along `dim`."""

    def __init__(
        self, cseq: Sequence[Constraint], dim: int = 0, lengths: Sequence[int] | None = None
    ) -> None:
        super().__init__(cseq, dim)
        self.lengths = [1] * len(cseq) if lengths is None else list(lengths)

    def _pieces(self, value: Tensor) -> Sequence[Tensor]:
        return value.split(self.lengths, self.dim)

    def check(self, value: Tensor) -> Tensor:
        return sampan.cat(self._checks(value), self.dim)


class _Dependent(Constraint):
    """Stands for a set that depends on other values, and so cannot be checked."""

    def __init__(self, *, is_discrete: bool = False, event_dim: int = 0) -> None:
        self.is_discrete, self.event_dim = is_discrete, event_dim

    def __call__(self, **traits: Any) -> _Dependent:
        return _Dependent(**traits)

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("a dependent constraint cannot be checked")


class dependent_property(property, _Dependent):
    """A property that, read from the class, is a dependent constraint."""

    def __init__(self, fn: Any = None, **traits: Any) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, **traits)

    def __call__(self, fn: Any) -> dependent_property:  # type: ignore[override]
        return dependent_property(fn, is_discrete=self.is_discrete, event_dim=self.event_dim)


def is_dependent(constraint: object) -> bool:
    """Whether the set depends on other values."""
    return isinstance(constraint, _Dependent)


def _is_square(x: Tensor) -> Tensor:
    return x.new_full(x.shape[:-2], x.size(-2) == x.size(-1), dtype=sampan.bool)


def _is_symmetric(x: Tensor) -> Tensor:
    is_square = x.size(-2) == x.size(-1)
    return sampan.isclose(x, x.mT, atol=1e-6).all((-2, -1)) if is_square else _is_square(x)


def _is_correlation_factor(x: Tensor) -> Tensor:
    slack = 10 * x.size(-1) * sampan.finfo(x.dtype).eps
    return _is_cholesky(x) & ((x.norm(dim=-1) - 1).abs() <= slack).all(-1)


def _is_simplex(x: Tensor) -> Tensor:
    slack = max(1e-6, 8 * sampan.finfo(x.dtype).eps)
    return (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() < slack)


def _is_cholesky(x: Tensor) -> Tensor:
    return lower_triangular.check(x) & (x.diagonal(0, -2, -1) > 0).all(-1)


def _is_definite(x: Tensor) -> Tensor:
    return _is_symmetric(x) & (sampan.linalg.cholesky_ex(x.detach())[1] == 0)


def _is_semidefinite(x: Tensor) -> Tensor:
    return _is_symmetric(x) & (sampan.linalg.eigvalsh(x.detach()) >= 0).all(-1)


real = _Rule("real", lambda x: ~x.isnan())
boolean = _Rule("boolean", lambda x: (x == 0) | (x == 1), discrete=True)
one_hot = _Rule("one_hot", lambda x: boolean.check(x).all(-1) & (x.sum(-1) == 1), 1, discrete=True)
simplex = _Rule("simplex", _is_simplex, 1)
lower_cholesky = _Rule("lower_cholesky", _is_cholesky, 2)
positive_definite = _Rule("positive_definite", _is_definite, 2)
positive_semidefinite = _Rule("positive_semidefinite", _is_semidefinite, 2)
corr_cholesky = _Rule("corr_cholesky", _is_correlation_factor, 2)
lower_triangular = _Rule("lower_triangular", lambda x: (x == x.tril()).all((-2, -1)), 2)
square = _Rule("square", _is_square, 2)
symmetric = _Rule("symmetric", _is_symmetric, 2)
dependent = _Dependent()
positive_integer = integer_interval(1, float("inf"))
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
nonnegative_integer = integer_interval(0, float("inf"))
unit_interval = interval(0.0, 1.0)
