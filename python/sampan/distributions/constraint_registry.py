"""For a constraint, a transform that takes unconstrained numbers into it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from sampan.distributions import constraints, transforms
from sampan.distributions.transforms import AffineTransform, ComposeTransform, Transform

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]

_Factory = Callable[[Any], Transform]


class ConstraintRegistry:
    """Call it with a constraint to get its transform."""

    def __init__(self) -> None:
        self._factories: dict[object, _Factory] = {}

    def register(self, constraint: Any, factory: _Factory | None = None) -> Any:
        """Give a constraint, or a class of them, `factory(constraint)`. Also a decorator."""
        if factory is None:
            return lambda factory: self.register(constraint, factory)
        is_own = isinstance(constraint, type | constraints._Rule)
        self._factories[constraint if is_own else type(constraint)] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> Transform:
        for key in () if constraint.is_discrete else (constraint, *type(constraint).__mro__):
            if factory := self._factories.get(key):
                return factory(constraint)
        raise NotImplementedError(f"there is no transform to {constraint}")


def _into_interval(limits: constraints.interval) -> Transform:
    low, high = limits.lower_bound, limits.upper_bound
    if isinstance(high, float) and high == math.inf:
        return ComposeTransform([transforms.ExpTransform(), AffineTransform(low, 1)])
    if isinstance(low, float) and low == -math.inf:
        return ComposeTransform([transforms.ExpTransform(), AffineTransform(high, -1)])
    return ComposeTransform([transforms.SigmoidTransform(), AffineTransform(low, high - low)])


def _with_common_entries(to: ConstraintRegistry) -> ConstraintRegistry:
    to.register(constraints.real, lambda _: transforms.identity_transform)
    to.register(constraints.interval, _into_interval)
    to.register(constraints.corr_cholesky, lambda _: transforms.CorrCholeskyTransform())
    to.register(
        constraints.independent,
        lambda c: transforms.IndependentTransform(
            to(c.base_constraint), c.reinterpreted_batch_ndims
        ),
    )
    to.register(
        constraints.cat, lambda c: transforms.CatTransform([*map(to, c.cseq)], c.dim, c.lengths)
    )
    to.register(constraints.stack, lambda c: transforms.StackTransform([*map(to, c.cseq)], c.dim))
    return to


# One to one, with a Jacobian.
biject_to = _with_common_entries(ConstraintRegistry())
biject_to.register(constraints.simplex, lambda _: transforms.StickBreakingTransform())

# Onto the constraint, in a way that suits optimization.
transform_to = _with_common_entries(ConstraintRegistry())
transform_to.register(constraints.simplex, lambda _: transforms.SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda _: transforms.LowerCholeskyTransform())
for _each in constraints.positive_definite, constraints.positive_semidefinite:
    transform_to.register(_each, lambda _: transforms.PositiveDefiniteTransform())
