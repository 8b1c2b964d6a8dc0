"""The base class of transforms, and their inverses and compositions."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import sampan
from sampan import Size, Tensor
from sampan.distributions import constraints
from sampan.distributions.utils import _sum_rightmost


class Transform:
    """Subclasses define `_call`, `_inverse`, `log_abs_det_jacobian`, `domain` and `codomain`.

    With `cache_size=1`, inverting the latest result gives its argument back exactly.
    """

    domain: constraints.Constraint
    codomain: constraints.Constraint
    bijective = False
    sign: Any

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, got {cache_size}")
        self._cache_size = cache_size
        self._latest: tuple[Any, Any] = None, None

    def _call(self, x: Tensor) -> Any:
        raise NotImplementedError

    def _inverse(self, y: Tensor) -> Any:
        raise NotImplementedError

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        """The logarithm of how much volume grows from `x` to its image `y`."""
        raise NotImplementedError

    def __call__(self, x: Tensor) -> Any:
        y = self._call(x)
        if self._cache_size:
            self._latest = x, y
        return y

    @property
    def inv(self) -> Transform:
        """The inverse function."""
        return _Inverse(self)

    @property
    def event_dim(self) -> int:
        """How many trailing dimensions are transformed together."""
        return self.domain.event_dim

    def forward_shape(self, shape: Sequence[int]) -> Size:
        """The shape of the result for an argument of this shape."""
        return Size(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        """The shape of the inverse's result for an argument of this shape."""
        return Size(shape)

    def with_cache(self, cache_size: int = 1) -> Self:
        """The same transform with another `cache_size`."""
        twin = copy.copy(self)
        Transform.__init__(twin, cache_size)
        return twin


class _Inverse(Transform):
    def __init__(self, original: Transform) -> None:
        super().__init__()
        self._original = original
        self.domain, self.codomain = original.codomain, original.domain
        self.bijective = original.bijective

    @property
    def sign(self) -> Any:
        return self._original.sign

    @property
    def inv(self) -> Transform:
        return self._original

    def _call(self, x: Tensor) -> Any:
        argument, result = self._original._latest
        return argument if x is result else self._original._inverse(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        return -self._original.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return self._original.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        return self._original.forward_shape(shape)

    def with_cache(self, cache_size: int = 1) -> Self:
        return type(self)(self._original.with_cache(cache_size))


class ComposeTransform(Transform):
    """`parts`, one after another."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = list(parts)
        self.bijective = all(part.bijective for part in parts)
        rank = growth = 0
        for part in parts:
            rank = max(rank, part.domain.event_dim - growth)
            growth += part.codomain.event_dim - part.domain.event_dim
        first, last = (parts[0].domain, parts[-1].codomain) if parts else (constraints.real,) * 2
        self.domain = constraints.independent(first, rank - first.event_dim)
        self.codomain = constraints.independent(last, rank + growth - last.event_dim)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    def _call(self, x: Tensor) -> Any:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Any:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        rank = self.event_dim
        total = _sum_rightmost(sampan.zeros_like(x), rank)
        for part in self.parts:
            change, joined = part.log_abs_det_jacobian(x, x := part(x)), rank - part.event_dim
            total, rank = total + _sum_rightmost(change, joined), joined + part.codomain.event_dim
        return total

    def forward_shape(self, shape: Sequence[int]) -> Size:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return Size(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Size:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return Size(shape)
