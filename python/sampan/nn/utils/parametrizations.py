"""Weight and spectral normalisation, and orthogonality, as parametrizations."""

from __future__ import annotations

from typing import TypeVar

import sampan
from sampan import Tensor
from sampan.nn.modules.module import Module
from sampan.nn.utils._normed import PowerIteration, norm_except, with_length
from sampan.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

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


class _Orthogonal(Module):
    """Maps what lies below the diagonal of a tall matrix to orthonormal columns, times `base`."""

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        self.use_trivialization = use_trivialization
        self.register_buffer("base", None)

    def _upright(self, x: Tensor) -> Tensor:
        return x.mT if self.shape[-2] < self.shape[-1] else x

    def forward(self, x: Tensor) -> Tensor:
        x = self._upright(x)
        rows, columns = x.shape[-2:]
        if self.orthogonal_map == "householder":
            vectors = x.tril(-1)
            q = sampan.linalg.householder_product(vectors, 2 / (1 + vectors.square().sum(-2)))
            q = q * x.diagonal(0, -2, -1).detach().sign().unsqueeze(-2)
        else:
            lower = sampan.nn.functional.pad(x.tril(), (0, rows - columns))
            skew = lower - lower.mH
            if self.orthogonal_map == "matrix_exp":
                q = skew.matrix_exp()
            else:
                identity = sampan.eye(rows, dtype=x.dtype, device=x.device)
                q = sampan.linalg.solve(identity - skew / 2, identity + skew / 2)
            q = q[..., :columns]
        return self._upright(q if self.base is None else self.base @ q)

    def right_inverse(self, weight: Tensor) -> Tensor:
        if weight.shape != self.shape:
            raise ValueError(f"expected shape {list(self.shape)}, but got {list(weight.shape)}")
        tall = self._upright(weight)
        if not self.use_trivialization:
            if self.orthogonal_map != "householder":
                raise NotImplementedError("this map cannot be inverted without a trivialization")
            packed, scales = tall.geqrf()
            signs = packed.diagonal(0, -2, -1)
            signs.copy_(sampan.where(scales == 0, -1, 1) * signs.sign())
            return self._upright(packed)
        q, r = sampan.linalg.qr(tall, "complete")
        signs = r.diagonal(0, -2, -1).sgn()
        q[..., : tall.size(-1)] *= signs.masked_fill(signs == 0, 1).unsqueeze(-2)
        self.register_buffer("base", q)
        start = sampan.zeros_like(weight)
        start.diagonal(0, -2, -1).fill_(-1)
        return start


def orthogonal(
    module: _M,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> _M:
    """Keeps the columns, or if they are fewer the rows, orthonormal.

    `orthogonal_map` is "matrix_exp", the default for a square or complex weight, "cayley" or
    "householder". The trivialization applies it as a change to a stored matrix.
    """
    weight = getattr(module, name)
    if weight.ndim < 2:
        raise ValueError(f"orthogonal: {name} of shape {list(weight.shape)} is not a matrix")
    maps = ["matrix_exp", "cayley"] + ["householder"] * (not weight.is_complex())
    if orthogonal_map is None:
        is_square = weight.size(-1) == weight.size(-2)
        orthogonal_map = "matrix_exp" if is_square or weight.is_complex() else "householder"
    if orthogonal_map not in maps:
        raise ValueError(f"orthogonal: orthogonal_map must be in {maps}, not {orthogonal_map!r}")
    parametrization = _Orthogonal(weight, orthogonal_map, use_trivialization)
    register_parametrization(module, name, parametrization, unsafe=True)
    return module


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
