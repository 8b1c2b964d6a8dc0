"""Convolutions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar

from sampan import Tensor
from sampan.nn import functional as F
from sampan.nn.modules.module import Module
from sampan.nn.modules.utils import (
    _changed_settings,
    _Device,
    _DType,
    _expand,
    _new_parameter,
    _reset_by_fan_in,
    _Sizes,
)

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    """The settings and parameters. Programs subclass it, and pass a size for every axis."""

    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sequence[int],
        stride: _Sizes,
        padding: _Sizes | str,
        dilation: _Sizes,
        transposed: bool,
        output_padding: _Sizes,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: _Device = None,
        dtype: _DType = None,
    ) -> None:
        super().__init__()
        rank = len(kernel_size)
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = tuple(kernel_size)
        self.stride = _expand(stride, rank)
        self.padding = padding if isinstance(padding, str) else _expand(padding, rank)
        self.dilation = _expand(dilation, rank)
        self.transposed = transposed
        self.output_padding = _expand(output_padding, rank)
        self.groups = groups
        self.padding_mode = padding_mode
        self._check_settings()
        self.weight = _new_parameter(self._weight_shape(), device, dtype)
        self.register_parameter(
            "bias", _new_parameter(out_channels, device, dtype) if bias else None
        )
        self.reset_parameters()

    def _weight_shape(self) -> Sequence[int]:
        rows, columns = (self.out_channels, self.in_channels)[:: -1 if self.transposed else 1]
        return rows, columns // self.groups, *self.kernel_size

    def _check_settings(self) -> None:
        name = type(self).__name__
        if self.groups < 1 or self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{name}: in_channels={self.in_channels} and out_channels={self.out_channels} "
                f"must be divisible by a positive number of groups, got {self.groups}"
            )
        modes = _PADDING_MODES[:1] if self.transposed else _PADDING_MODES
        if self.padding_mode not in modes:
            raise ValueError(f"{name}: padding_mode must be in {modes}, got {self.padding_mode!r}")
        if isinstance(self.padding, str):
            if self.transposed or self.padding not in ("same", "valid"):
                raise ValueError(f"{name}: invalid padding {self.padding!r}")
            if self.padding == "same" and set(self.stride) != {1}:
                raise ValueError(f"{name}: padding='same' needs stride 1, got {self.stride}")

    def reset_parameters(self) -> None:
        """Draw new initial values."""
        _reset_by_fan_in(self.weight, self.bias)

    def _spans(self) -> list[int]:
        """The distance between a window's first and last tap, for each axis."""
        return [d * (k - 1) for d, k in zip(self.dilation, self.kernel_size, strict=True)]

    @property
    def _reversed_padding_repeated_twice(self) -> list[int]:
        if not isinstance(self.padding, str):
            totals = [2 * width for width in self.padding]
        else:
            totals = self._spans() if self.padding == "same" else [0] * len(self.kernel_size)
        return [width for total in reversed(totals) for width in (total // 2, total - total // 2)]

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: _Sizes | str = self.padding
        if self.padding_mode != "zeros":
            input = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
            padding = 0
        function = type(self)._function
        return function(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        zeros, ones = ((value,) * len(self.kernel_size) for value in (0, 1))
        return (
            f"{self.in_channels}, {self.out_channels}, "
            f"kernel_size={self.kernel_size}, stride={self.stride}"
            + _changed_settings(self, padding=zeros, dilation=ones, output_padding=zeros, groups=1)
            + (", bias=False" if self.bias is None else "")
            + _changed_settings(self, padding_mode="zeros")
        )


class _Conv(_ConvNd):
    _axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Sizes,
        stride: _Sizes = 1,
        padding: _Sizes | str = 0,
        dilation: _Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: _Device = None,
        dtype: _DType = None,
    ) -> None:
        window = (_expand(kernel_size, self._axes), stride, padding, dilation)
        super().__init__(
            in_channels, out_channels, *window, False, 0, groups, bias, padding_mode, device, dtype
        )


class Conv1d(_Conv):
    """Convolution over (batch, channels, length)."""

    _axes, _function = 1, F.conv1d


class Conv2d(_Conv):
    """Convolution over (batch, channels, height, width)."""

    _axes, _function = 2, F.conv2d


class Conv3d(_Conv):
    """Convolution over (batch, channels, depth, height, width)."""

    _axes, _function = 3, F.conv3d


class _ConvTransposeNd(_ConvNd):
    _axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: _Sizes,
        stride: _Sizes = 1,
        padding: _Sizes = 0,
        output_padding: _Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: _Sizes = 1,
        padding_mode: str = "zeros",
        device: _Device = None,
        dtype: _DType = None,
    ) -> None:
        window = (_expand(kernel_size, self._axes), stride, padding, dilation, True, output_padding)
        super().__init__(
            in_channels, out_channels, *window, groups, bias, padding_mode, device, dtype
        )

    def _padding_to_reach(self, input: Tensor, output_size: Sequence[int]) -> Sequence[int]:
        rank = self._axes
        axes = zip(
            input.shape[-rank:],
            self.stride,
            _expand(self.padding, rank),
            self._spans(),
            strict=True,
        )
        least = [(size - 1) * stride - 2 * pad + span + 1 for size, stride, pad, span in axes]
        if len(output_size) in (rank, input.ndim):
            extra = [want - low for want, low in zip(output_size[-rank:], least, strict=True)]
            if all(0 <= more < stride for more, stride in zip(extra, self.stride, strict=True)):
                return extra
        raise ValueError(
            f"{type(self).__name__}: cannot give output_size {list(output_size)}; sizes start at "
            f"{least} and exceed that by less than the stride {self.stride}"
        )

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extra: Sequence[int] = self.output_padding
        if output_size is not None:
            extra = self._padding_to_reach(input, output_size)
        window = (self.stride, self.padding, extra, self.groups, self.dilation)
        return type(self)._function(input, self.weight, self.bias, *window)


class ConvTranspose1d(_ConvTransposeNd):
    """The adjoint of `Conv1d`; a stride enlarges the input."""

    _axes, _function = 1, F.conv_transpose1d


class ConvTranspose2d(_ConvTransposeNd):
    """The adjoint of `Conv2d`; a stride enlarges the input."""

    _axes, _function = 2, F.conv_transpose2d


class ConvTranspose3d(_ConvTransposeNd):
    """The adjoint of `Conv3d`; a stride enlarges the input."""

    _axes, _function = 3, F.conv_transpose3d
