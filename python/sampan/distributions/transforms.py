"""Invertible functions that keep the shape of an event, with their Jacobians."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import sampan
from sampan import Size, Tensor
from sampan.distributions import constraints
from sampan.distributions.utils import _sum_rightmost
from sampan.nn import functional as F

__all__ = [
    "AffineTransform",
    "ComposeTransform",
    "ExpTransform",
    "SigmoidTransform",
    "SoftplusTransform",
    "TanhTransform",
    "Transform",
]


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
        return self._original.forward_shape(shape)


class ComposeTransform(Transform):
    """`parts`, one after another."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = list(parts)
        self.bijective = all(part.bijective for part in parts)
        rank = max((part.event_dim for part in parts), default=0)
        ends = (parts[0].domain, parts[-1].codomain) if parts else (constraints.real,) * 2
        self.domain, self.codomain = (constraints.independent(c, rank - c.event_dim) for c in ends)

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
        total = _sum_rightmost(sampan.zeros_like(x), self.event_dim)
        for part in self.parts:
            change = part.log_abs_det_jacobian(x, x := part(x))
            total = total + _sum_rightmost(change, self.event_dim - part.event_dim)
        return total

    def forward_shape(self, shape: Sequence[int]) -> Size:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return Size(shape)


class AffineTransform(Transform):
    """`loc + scale * x`."""

    bijective = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = constraints.independent(constraints.real, event_dim)
        self.sign = scale.sign() if isinstance(scale, Tensor) else math.copysign(1, scale)

    def _call(self, x: Tensor) -> Any:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Any:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        return _sum_rightmost((sampan.zeros_like(y) + self.scale).abs().log(), self.event_dim)

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return sampan.broadcast_shapes(
            shape, *(getattr(v, "shape", ()) for v in (self.loc, self.scale))
        )


class ExpTransform(Transform):
    """`exp(x)`."""

    domain = constraints.real
    codomain = constraints.positive
    bijective = True
    sign = 1

    def _call(self, x: Tensor) -> Any:
        return x.exp()

    def _inverse(self, y: Tensor) -> Any:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        return x


class SigmoidTransform(Transform):
    """`sigmoid(x)`, kept strictly between 0 and 1."""

    domain = constraints.real
    codomain = constraints.unit_interval
    bijective = True
    sign = 1

    def _call(self, x: Tensor) -> Any:
        return _inside(x.sigmoid())

    def _inverse(self, y: Tensor) -> Any:
        return _inside(y).log() - (-_inside(y)).log1p()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        return F.logsigmoid(x) + F.logsigmoid(-x)


class SoftplusTransform(Transform):
    """`log(1 + exp(x))`."""

    domain = constraints.real
    codomain = constraints.positive
    bijective = True
    sign = 1

    def _call(self, x: Tensor) -> Any:
        return -F.logsigmoid(-x)

    def _inverse(self, y: Tensor) -> Any:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        return F.logsigmoid(x)


class TanhTransform(Transform):
    """`tanh(x)`. Since it saturates, it is best used with `cache_size=1`."""

    domain = constraints.real
    codomain = constraints.interval(-1.0, 1.0)
    bijective = True
    sign = 1

    def _call(self, x: Tensor) -> Any:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Any:
        return (y.log1p() - (-y).log1p()) / 2

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        return math.log(4) + F.logsigmoid(2 * x) + F.logsigmoid(-2 * x)


def _inside(chance: Tensor) -> Tensor:
    limits = sampan.finfo(chance.dtype)
    return chance.clamp(limits.tiny, 1 - limits.eps)
