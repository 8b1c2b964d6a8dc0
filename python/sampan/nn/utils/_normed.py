"""Weight and spectral normalisation, for both of the interfaces that offer them."""

from __future__ import annotations

import sampan
from sampan import Tensor
from sampan.nn import functional as F
from sampan.nn.modules.conv import ConvTranspose1d, ConvTranspose2d, ConvTranspose3d
from sampan.nn.modules.module import Module


def norm_except(weight: Tensor, dim: int | None) -> Tensor:
    """The norm of each slice along `dim`. As in PyTorch, -1 means the whole tensor, like None."""
    if dim is None or dim == -1:
        return weight.norm()
    others = [i for i in range(weight.ndim) if i != dim % weight.ndim]
    return weight.norm(2, others, True) if others else weight.abs()


def with_length(length: Tensor, direction: Tensor, dim: int | None) -> Tensor:
    return direction * (length / norm_except(direction, dim))


class PowerIteration:
    """Estimates a weight's largest singular value, with `dim` as the rows."""

    def __init__(self, module: Module, steps: int, eps: float, dim: int | None) -> None:
        if steps <= 0:
            raise ValueError(f"spectral_norm: n_power_iterations must be positive, got {steps}")
        transposed = isinstance(module, ConvTranspose1d | ConvTranspose2d | ConvTranspose3d)
        self.steps, self.eps, self.dim = steps, eps, int(transposed) if dim is None else dim

    def _matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    def unit(self, vector: Tensor) -> Tensor:
        return F.normalize(vector, dim=0, eps=self.eps)

    def start(self, weight: Tensor) -> list[Tensor]:
        """Random left and right vectors."""
        return [self.unit(weight.new_empty(n).normal_()) for n in self._matrix(weight).shape]

    def improve(self, weight: Tensor, u: Tensor, v: Tensor, left_first: bool) -> None:
        matrix = self._matrix(weight)
        updates = [(u, matrix, v), (v, matrix.t(), u)][:: 1 if left_first else -1]
        with sampan.no_grad():
            for target, factor, source in updates * self.steps:
                target.copy_(self.unit(factor @ source))

    def divided(self, weight: Tensor, u: Tensor, v: Tensor) -> Tensor:
        # Copies, since a second forward pass overwrites the vectors before the backward one.
        return weight / (u.clone() @ (self._matrix(weight) @ v.clone()))
