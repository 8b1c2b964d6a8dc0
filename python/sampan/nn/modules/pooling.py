"""Pooling layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from sampan import Tensor
from sampan.nn import functional as F
from sampan.nn.modules.module import Module
from sampan.nn.modules.utils import _expand, _Sizes

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "FractionalMaxPool2d",
    "FractionalMaxPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class _Pool(Module):
    _function: ClassVar[Callable[..., Any]]
    _shown: tuple[str, ...] = ("kernel_size", "stride", "padding")

    def __init__(
        self, kernel_size: _Sizes, stride: _Sizes | None, padding: _Sizes, ceil_mode: bool
    ) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.stride = kernel_size if stride is None else stride
        self.padding = padding
        self.ceil_mode = ceil_mode

    def _pool(self, input: Tensor, *options: object) -> Any:
        return type(self)._function(input, self.kernel_size, self.stride, self.padding, *options)


class _MaxPoolNd(_Pool):
    _shown = (*_Pool._shown, "dilation", "ceil_mode")

    def __init__(
        self,
        kernel_size: _Sizes,
        stride: _Sizes | None = None,
        padding: _Sizes = 0,
        dilation: _Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.dilation = dilation
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Any:
        return self._pool(input, self.dilation, self.ceil_mode, self.return_indices)


class MaxPool1d(_MaxPoolNd):
    """The maximum of each window along the last dimension."""

    _function = F.max_pool1d


class MaxPool2d(_MaxPoolNd):
    """The maximum of each window over the last two dimensions."""

    _function = F.max_pool2d


class MaxPool3d(_MaxPoolNd):
    """The maximum of each window over the last three dimensions."""

    _function = F.max_pool3d


class AvgPool1d(_Pool):
    """The mean of each window along the last dimension."""

    _function = F.avg_pool1d

    def __init__(
        self,
        kernel_size: _Sizes,
        stride: _Sizes | None = None,
        padding: _Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        stride = None if stride is None else _expand(stride, 1)
        super().__init__(_expand(kernel_size, 1), stride, _expand(padding, 1), ceil_mode)
        self.count_include_pad = count_include_pad

    def forward(self, input: Tensor) -> Any:
        return self._pool(input, self.ceil_mode, self.count_include_pad)


class _AvgPoolNd(_Pool):
    def __init__(
        self,
        kernel_size: _Sizes,
        stride: _Sizes | None = None,
        padding: _Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode)
        self.count_include_pad = count_include_pad
        self.divisor_override = divisor_override

    def forward(self, input: Tensor) -> Any:
        return self._pool(input, self.ceil_mode, self.count_include_pad, self.divisor_override)


class AvgPool2d(_AvgPoolNd):
    """The mean of each window over the last two dimensions."""

    _function = F.avg_pool2d


class AvgPool3d(_AvgPoolNd):
    """The mean of each window over the last three dimensions."""

    _function = F.avg_pool3d


class _AdaptiveAvgPoolNd(Module):
    _function: ClassVar[Callable[..., Tensor]]
    _shown = ("output_size",)

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._function(input, self.output_size)


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Averages the last dimension down to `output_size`."""

    _function = F.adaptive_avg_pool1d


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Averages the last two dimensions down to `output_size`; None keeps a size."""

    _function = F.adaptive_avg_pool2d


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Averages the last three dimensions down to `output_size`; None keeps a size."""

    _function = F.adaptive_avg_pool3d


class _AdaptiveMaxPoolNd(Module):
    _function: ClassVar[Callable[..., Any]]
    _shown = ("output_size",)

    def __init__(
        self, output_size: int | Sequence[int | None], return_indices: bool = False
    ) -> None:
        super().__init__()
        self.output_size = output_size
        self.return_indices = return_indices

    def forward(self, input: Tensor) -> Any:
        return type(self)._function(input, self.output_size, self.return_indices)


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Max pooling of the last dimension down to `output_size`."""

    _function = F.adaptive_max_pool1d


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Max pooling of the last two dimensions down to `output_size`."""

    _function = F.adaptive_max_pool2d


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Max pooling of the last three dimensions down to `output_size`."""

    _function = F.adaptive_max_pool3d


class _MaxUnpoolNd(_Pool):
    def __init__(
        self, kernel_size: _Sizes, stride: _Sizes | None = None, padding: _Sizes = 0
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode=False)

    def forward(
        self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Any:
        return type(self)._function(
            input, indices, self.kernel_size, self.stride, self.padding, output_size
        )


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts maxima back where they were in the last dimension, among zeros."""

    _function = F.max_unpool1d


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts maxima back where they were in the last two dimensions, among zeros."""

    _function = F.max_unpool2d


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts maxima back where they were in the last three dimensions, among zeros."""

    _function = F.max_unpool3d


class _LPPoolNd(_Pool):
    _shown = ("norm_type", "kernel_size", "stride", "ceil_mode")

    def __init__(
        self,
        norm_type: float,
        kernel_size: _Sizes,
        stride: _Sizes | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, 0, ceil_mode)
        self.norm_type = norm_type

    def forward(self, input: Tensor) -> Any:
        return type(self)._function(
            input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode
        )


class LPPool1d(_LPPoolNd):
    """The p-norm of each window over the last dimension."""

    _function = F.lp_pool1d


class LPPool2d(_LPPoolNd):
    """The p-norm of each window over the last two dimensions."""

    _function = F.lp_pool2d


class LPPool3d(_LPPoolNd):
    """The p-norm of each window over the last three dimensions."""

    _function = F.lp_pool3d


class _FractionalMaxPoolNd(Module):
    _function: ClassVar[Callable[..., Any]]

    def __init__(
        self,
        kernel_size: _Sizes,
        output_size: _Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        ratios = () if output_ratio is None else _expand(output_ratio, 1)
        if (output_size is None) == (output_ratio is None) or not all(0 < r < 1 for r in ratios):
            raise ValueError(
                f"{type(self).__name__}: give either output_size or an output_ratio between 0 and "
                f"1, not {output_size} and {output_ratio}"
            )
        self.kernel_size, self.return_indices = kernel_size, return_indices
        self.output_size, self.output_ratio = output_size, output_ratio
        self.register_buffer("_random_samples", _random_samples)

    def forward(self, input: Tensor) -> Any:
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return type(self)._function(input, *sizes, self.return_indices, self._random_samples)


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """Max pooling of the last two dimensions at uneven random steps."""

    _function = F.fractional_max_pool2d


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """Max pooling of the last three dimensions at uneven random steps."""

    _function = F.fractional_max_pool3d
