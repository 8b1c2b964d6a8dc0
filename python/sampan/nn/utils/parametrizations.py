"""Weight and spectral normalisation as parametrizations."""

from __future__ import annotations

from typing import TypeVar

from sampan import Tensor
from sampan.nn.modules.module import Module
from sampan.nn.utils._normed import PowerIteration, norm_except, with_length
from sampan.nn.utils.parametrize import register_parametrization

__all__ = ["spectral_norm", "weight_norm"]

_M = TypeVar("_M", bound=Module)
_WARM_UP_ROUNDS = 15


class _WeightNorm(Module):
    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, length: Tensor, direction: Tensor) -> Tensor:
        return with_length(length, direction, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return norm_except(weight, self.dim), weight


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, iteration: PowerIteration) -> None:
        super().__init__()
        self.iteration = iteration
        if weight.ndim > 1:
            for name, vector in zip(("_u", "_v"), iteration.start(weight), strict=True):
                self.register_buffer(name, vector)
            for _ in range(_WARM_UP_ROUNDS):
                iteration.improve(weight, self._u, self._v, left_first=True)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return self.iteration.unit(weight)
        if self.training:
            self.iteration.improve(weight, self._u, self._v, left_first=True)
        return self.iteration.divided(weight, self._u, self._v)

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Learns the length of each slice along `dim` apart from its direction."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    return module


def spectral_norm(
    module: _M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _M:
    """Divides the weight by its largest singular value, whose estimate improves in training."""
    iteration = PowerIteration(module, n_power_iterations, eps, dim)
    register_parametrization(module, name, _SpectralNorm(getattr(module, name), iteration))
    return module
