"""MobileNetV3 (Howard and others, 2019)."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from sampan import Tensor, nn
from sampan.vision.models._weights import Weights, initialize
from sampan.vision.models.mobilenet import _rounded
from sampan.vision.models.resnet import _conv, _Norm

__all__ = [
    "MobileNetV3",
    "MobileNet_V3_Large_Weights",
    "MobileNet_V3_Small_Weights",
    "mobilenet_v3_large",
    "mobilenet_v3_small",
]

# Each block's kernel, inner and output channels and stride; whether it gates its channels; and
# whether its activation is hardswish.
_LARGE = (
    (3, 16, 16, 1, 0, 0), (3, 64, 24, 2, 0, 0), (3, 72, 24, 1, 0, 0), (5, 72, 40, 2, 1, 0),
    (5, 120, 40, 1, 1, 0), (5, 120, 40, 1, 1, 0), (3, 240, 80, 2, 0, 1), (3, 200, 80, 1, 0, 1),
    (3, 184, 80, 1, 0, 1), (3, 184, 80, 1, 0, 1), (3, 480, 112, 1, 1, 1), (3, 672, 112, 1, 1, 1),
    (5, 672, 160, 2, 1, 1), (5, 960, 160, 1, 1, 1), (5, 960, 160, 1, 1, 1),
)  # fmt: skip
_SMALL = (
    (3, 16, 16, 2, 1, 0), (3, 72, 24, 2, 0, 0), (3, 88, 24, 1, 0, 0), (5, 96, 40, 2, 1, 1),
    (5, 240, 40, 1, 1, 1), (5, 240, 40, 1, 1, 1), (5, 120, 48, 1, 1, 1), (5, 144, 48, 1, 1, 1),
    (5, 288, 96, 2, 1, 1), (5, 576, 96, 1, 1, 1), (5, 576, 96, 1, 1, 1),
)  # fmt: skip


def _unit(conv: nn.Conv2d, norm: _Norm, *activations: Any) -> nn.Sequential:
    normalize = norm or functools.partial(nn.BatchNorm2d, eps=0.001, momentum=0.01)
    return nn.Sequential(conv, normalize(conv.out_channels), *(f(True) for f in activations))


class _Gate(nn.Module):
    """Scales each channel by a function of all their means."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(channels, _rounded(channels // 4, 8), 1)
        self.fc2 = nn.Conv2d(self.fc1.out_channels, channels, 1)

    def forward(self, x: Tensor) -> Any:
        return x * nn.functional.hardsigmoid(self.fc2(self.fc1(x.mean((2, 3), True)).relu()))


class _Block(nn.Module):
    def __init__(self, inputs: int, setting: Sequence[int], width: float, norm: _Norm) -> None:
        super().__init__()
        kernel, inner, outputs, stride, gated, hard = setting
        inner, self.out_channels = _rounded(inner * width, 8), _rounded(outputs * width, 8)
        convs = [] if inner == inputs else [_conv(inputs, inner, 1)]
        convs.append(_conv(inner, inner, kernel, stride, groups=inner))
        self.block = nn.Sequential(
            *(_unit(conv, norm, nn.Hardswish if hard else nn.ReLU) for conv in convs),
            *[_Gate(inner)] if gated else [],
            _unit(_conv(inner, self.out_channels, 1), norm),
        )
        self.use_res_connect = stride == 1 and inputs == self.out_channels

    def forward(self, x: Tensor) -> Any:
        return x + self.block(x) if self.use_res_connect else self.block(x)


class MobileNetV3(nn.Module):
    """Made by `mobilenet_v3_large` and `mobilenet_v3_small`, which pass on the keywords."""

    def __init__(
        self,
        blocks: Sequence[Sequence[int]],
        last_channel: int,
        num_classes: int = 1000,
        norm_layer: _Norm = None,
        dropout: float = 0.2,
        width_mult: float = 1.0,
    ) -> None:
        super().__init__()
        inputs, hidden = _rounded(16 * width_mult, 8), _rounded(last_channel * width_mult, 8)
        self.features = nn.Sequential(_unit(_conv(3, inputs, 3, 2), norm_layer, nn.Hardswish))
        for setting in blocks:
            self.features.append(block := _Block(inputs, setting, width_mult, norm_layer))
            inputs = block.out_channels
        self.features.append(_unit(_conv(inputs, 6 * inputs, 1), norm_layer, nn.Hardswish))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.classifier = nn.Sequential(
            nn.Linear(6 * inputs, hidden),
            nn.Hardswish(True),
            nn.Dropout(dropout),
            nn.Linear(hidden, num_classes),
        )
        self.apply(initialize)

    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


class MobileNet_V3_Large_Weights(Weights):
    """The published weights of `mobilenet_v3_large`."""

    IMAGENET1K_V1 = "mobilenet_v3_large-8738ca79.pth", 256
    IMAGENET1K_V2 = "mobilenet_v3_large-5c1a4163.pth", 232
    DEFAULT = IMAGENET1K_V2


class MobileNet_V3_Small_Weights(Weights):
    """The published weights of `mobilenet_v3_small`."""

    IMAGENET1K_V1 = "mobilenet_v3_small-047dcff4.pth", 256
    DEFAULT = IMAGENET1K_V1


mobilenet_v3_large = MobileNet_V3_Large_Weights.builder(MobileNetV3, _LARGE, 1280)
mobilenet_v3_small = MobileNet_V3_Small_Weights.builder(MobileNetV3, _SMALL, 1024)
