"""Normalisation within each sample."""

from __future__ import annotations

from sampan import Tensor
from sampan.nn import functional as F
from sampan.nn import init
from sampan.nn.modules.module import Module
from sampan.nn.modules.utils import _Device, _DType, _expand, _new_parameter, _Sizes

__all__ = ["GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


class _Norm(Module):
    """A layer with an optional gain that starts at one and an optional bias that starts at zero."""

    def _add_affine(self, shape: _Sizes, device: _Device, dtype: _DType, **wanted: bool) -> None:
        for name, present in wanted.items():
            self.register_parameter(name, _new_parameter(shape, device, dtype) if present else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Restore the initial values."""
        for name, value in (("weight", 1), ("bias", 0)):
            if (parameter := self._parameters.get(name)) is not None:
                init.constant_(parameter, value)


class LayerNorm(_Norm):
    """Gives the trailing `normalized_shape` zero mean and unit variance, then gain and bias."""

    _shown = ("eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: _Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: _Device = None,
        dtype: _DType = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _expand(normalized_shape, 1)
        self.eps = eps
        self.elementwise_affine = affine = elementwise_affine
        self._add_affine(normalized_shape, device, dtype, weight=affine, bias=affine and bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {super().extra_repr()}, bias={self.bias is not None}"


class RMSNorm(_Norm):
    """Divides the trailing `normalized_shape` by its root mean square, then applies a gain."""

    _shown = ("eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: _Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: _Device = None,
        dtype: _DType = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = _expand(normalized_shape, 1)
        self.eps = eps
        self.elementwise_affine = elementwise_affine
        self._add_affine(normalized_shape, device, dtype, weight=elementwise_affine)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {super().extra_repr()}"


class GroupNorm(_Norm):
    """Normalises each group of channels, then applies a gain and a bias for each channel."""

    _shown = ("eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: _Device = None,
        dtype: _DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"GroupNorm: {num_channels=} must be divisible by {num_groups=}")
        self.num_groups = num_groups
        self.num_channels = num_channels
        self.eps = eps
        self.affine = affine
        self._add_affine(num_channels, device, dtype, weight=affine, bias=affine and bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.num_groups}, {self.num_channels}, {super().extra_repr()}, "
            f"bias={self.bias is not None}"
        )


class LocalResponseNorm(Module):
    """Divides by a power of the mean square of `size` neighbouring channels."""

    _shown = ("size", "alpha", "beta", "k")

    def __init__(self, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size = size
        self.alpha = alpha
        self.beta = beta
        self.k = k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)
