"""Functions of random values, with their inverses and Jacobians."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import sampan
from sampan import Size, Tensor
from sampan.distributions import _event_transforms, constraints
from sampan.distributions._event_transforms import *  # noqa: F403
from sampan.distributions._transform import ComposeTransform as ComposeTransform
from sampan.distributions._transform import Transform as Transform
from sampan.distributions.utils import _sum_rightmost
from sampan.nn import functional as F

# A type checker follows the star import, but not a list that is put together.
if not TYPE_CHECKING:
    __all__ = [
        "AbsTransform",
        "AffineTransform",
        "ComposeTransform",
        "CumulativeDistributionTransform",
        "ExpTransform",
        "PowerTransform",
        "SigmoidTransform",
        "SoftplusTransform",
        "TanhTransform",
        "Transform",
        "identity_transform",
    ]
    __all__ += _event_transforms.__all__


identity_transform = ComposeTransform([])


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

    inverse_shape = forward_shape


class PowerTransform(Transform):
    """`x ** exponent`."""

    domain = codomain = constraints.positive
    bijective = True

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.exponent = sampan.as_tensor(exponent)
        self.sign = self.exponent.sign()

    def _call(self, x: Tensor) -> Any:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Any:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        return (self.exponent * y / x).abs().log()

    def forward_shape(self, shape: Sequence[int]) -> Size:
        return sampan.broadcast_shapes(shape, self.exponent.shape)

    inverse_shape = forward_shape


class AbsTransform(Transform):
    """`abs(x)`, which is not one to one."""

    domain = constraints.real
    codomain = constraints.positive

    def _call(self, x: Tensor) -> Any:
        return x.abs()

    def _inverse(self, y: Tensor) -> Any:
        return y


class CumulativeDistributionTransform(Transform):
    """The `cdf` of a distribution."""

    codomain = constraints.unit_interval
    bijective = True
    sign = 1

    def __init__(self, distribution: Any, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution, self.domain = distribution, distribution.support

    def _call(self, x: Tensor) -> Any:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Any:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Any:
        return self.distribution.log_prob(x)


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
