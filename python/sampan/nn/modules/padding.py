"""Layers that pad. `padding` is one amount, or a pair for each dimension from the last."""

from __future__ import annotations

from typing import ClassVar

from sampan import Tensor
from sampan.nn import functional as F
from sampan.nn.modules.module import Module
from sampan.nn.modules.utils import _expand, _Sizes

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(Module):
    _axes: ClassVar[int]
    _mode = "constant"
    value: float | None = None

    def __init__(self, padding: _Sizes) -> None:
        super().__init__()
        self.padding = _expand(padding, 2 * self._axes)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: _Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class ConstantPad1d(_ConstantPadNd):
    """Pads the last dimension with `value`."""

    _axes = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads the last two dimensions with `value`."""

    _axes = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads the last three dimensions with `value`."""

    _axes = 3


class ZeroPad1d(_PadNd):
    """Pads the last dimension with zeros."""

    _axes = 1


class ZeroPad2d(_PadNd):
    """Pads the last two dimensions with zeros."""

    _axes = 2


class ZeroPad3d(_PadNd):
    """Pads the last three dimensions with zeros."""

    _axes = 3


class ReflectionPad1d(_PadNd):
    """Pads the last dimension by mirroring."""

    _axes = 1
    _mode = "reflect"


class ReflectionPad2d(_PadNd):
    """Pads the last two dimensions by mirroring."""

    _axes = 2
    _mode = "reflect"


class ReflectionPad3d(_PadNd):
    """Pads the last three dimensions by mirroring."""

    _axes = 3
    _mode = "reflect"


class ReplicationPad1d(_PadNd):
    """Pads the last dimension by repeating the edge."""

    _axes = 1
    _mode = "replicate"


class ReplicationPad2d(_PadNd):
    """Pads the last two dimensions by repeating the edge."""

    _axes = 2
    _mode = "replicate"


class ReplicationPad3d(_PadNd):
    """Pads the last three dimensions by repeating the edge."""

    _axes = 3
    _mode = "replicate"


class CircularPad1d(_PadNd):
    """Pads the last dimension by wrapping around."""

    _axes = 1
    _mode = "circular"


class CircularPad2d(_PadNd):
    """Pads the last two dimensions by wrapping around."""

    _axes = 2
    _mode = "circular"


class CircularPad3d(_PadNd):
    """Pads the last three dimensions by wrapping around."""

    _axes = 3
    _mode = "circular"
