"""MobileNetV2 (Sandler and others, 2018)."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sampan import Tensor, nn
from sampan.vision.models._weights import Weights, initialize
from sampan.vision.models.resnet import _conv, _Norm

__all__ = ["MobileNetV2", "MobileNet_V2_Weights", "mobilenet_v2"]

# The expansion, channels, blocks and first stride of each stage.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def _rounded(channels: float, multiple: int) -> int:
    """The nearest multiple that loses no more than a tenth."""
    nearest = max(1, int(channels / multiple + 0.5)) * multiple
    return nearest if nearest >= 0.9 * channels else nearest + multiple


def _unit(conv: nn.Conv2d, norm: _Norm) -> nn.Sequential:
    return nn.Sequential(conv, (norm or nn.BatchNorm2d)(conv.out_channels), nn.ReLU6(inplace=True))


class InvertedResidual(nn.Module):
    """Widens, filters each channel, and narrows again, beside a shortcut if the shape stays."""

    def __init__(
        self, inp: int, oup: int, stride: int, expand_ratio: float, norm_layer: _Norm = None
    ) -> None:
        super().__init__()
        wide = round(inp * expand_ratio)
        convs = [] if expand_ratio == 1 else [_conv(inp, wide, 1)]
        convs.append(_conv(wide, wide, 3, stride, groups=wide))
        units = [_unit(conv, norm_layer) for conv in convs]
        self.conv = nn.Sequential(*units, _conv(wide, oup, 1), (norm_layer or nn.BatchNorm2d)(oup))
        self.use_res_connect = stride == 1 and inp == oup

    def forward(self, x: Tensor) -> Any:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(nn.Module):
    """Channels are scaled by `width_mult`, to multiples of `round_nearest`."""

    def __init__(
        self,
        num_classes: int = 1000,
        width_mult: float = 1.0,
        inverted_residual_setting: Sequence[Sequence[int]] | None = None,
        round_nearest: int = 8,
        block: Callable[..., nn.Module] | None = None,
        norm_layer: _Norm = None,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        rounded = functools.partial(_rounded, multiple=round_nearest)
        inputs, self.last_channel = rounded(32 * width_mult), rounded(1280 * max(width_mult, 1))
        features: list[nn.Module] = [_unit(_conv(3, inputs, 3, 2), norm_layer)]
        for expansion, channels, count, stride in inverted_residual_setting or _STAGES:
            outputs = rounded(channels * width_mult)
            for i in range(count):
                sizes = inputs, outputs, 1 if i else stride, expansion
                features.append((block or InvertedResidual)(*sizes, norm_layer=norm_layer))
                inputs = outputs
        self.features = nn.Sequential(
            *features, _unit(_conv(inputs, self.last_channel, 1), norm_layer)
        )
        self.classifier = nn.Sequential(
            nn.Dropout(dropout), nn.Linear(self.last_channel, num_classes)
        )
        self.apply(initialize)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.features(x).mean((2, 3)))


class MobileNet_V2_Weights(Weights):
    """The published weights of `mobilenet_v2`."""

    IMAGENET1K_V1 = "mobilenet_v2-b0353104.pth", 256
    IMAGENET1K_V2 = "mobilenet_v2-7ebf99e0.pth", 232
    DEFAULT = IMAGENET1K_V2


mobilenet_v2 = MobileNet_V2_Weights.builder(MobileNetV2)
