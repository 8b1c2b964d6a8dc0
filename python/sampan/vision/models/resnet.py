"""Residual networks (He and others, 2016)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan import Tensor, nn
from sampan.vision.models._weights import Weights

__all__ = [
    "BasicBlock",
    "Bottleneck",
    "ResNeXt50_32X4D_Weights",
    "ResNet",
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "ResNet101_Weights",
    "ResNet152_Weights",
    "Wide_ResNet50_2_Weights",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnet101",
    "resnet152",
    "resnext50_32x4d",
    "wide_resnet50_2",
]

_Norm = Callable[[int], nn.Module] | None


def _conv(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1, dilation: int = 1
) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2 * dilation, dilation, groups, False)


def conv1x1(in_planes: int, out_planes: int, stride: int = 1) -> nn.Conv2d:
    """A pointwise convolution without a bias."""
    return _conv(in_planes, out_planes, 1, stride)


def conv3x3(
    in_planes: int, out_planes: int, stride: int = 1, groups: int = 1, dilation: int = 1
) -> nn.Conv2d:
    """A padded convolution without a bias."""
    return _conv(in_planes, out_planes, 3, stride, groups, dilation)


class _Block(nn.Module):
    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: _Norm = None,
    ) -> None:
        super().__init__()
        if self.expansion == 1:
            if (groups, base_width, dilation) != (1, 64, 1):
                raise ValueError("BasicBlock takes no groups, base_width or dilation")
            convs = [_conv(inplanes, planes, 3, stride), _conv(planes, planes, 3)]
        else:
            width = planes * base_width // 64 * groups
            middle = _conv(width, width, 3, stride, groups, dilation)
            convs = [_conv(inplanes, width, 1), middle, _conv(width, planes * self.expansion, 1)]
        for i, conv in enumerate(convs, 1):
            self.add_module(f"conv{i}", conv)
            self.add_module(f"bn{i}", (norm_layer or nn.BatchNorm2d)(conv.out_channels))
        self.relu = nn.ReLU(inplace=True)
        self.downsample = downsample
        self.stride = stride

    def forward(self, x: Tensor) -> Any:
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        if self.expansion != 1:
            y = self.bn3(self.conv3(self.relu(y)))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class BasicBlock(_Block):
    """Two 3 by 3 convolutions beside a shortcut."""


class Bottleneck(_Block):
    """A narrow 3 by 3 convolution between two 1 by 1 ones, beside a shortcut."""

    expansion = 4


class ResNet(nn.Module):
    """Four stages, with `layers[i]` blocks each."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        groups: int = 1,
        width_per_group: int = 64,
        replace_stride_with_dilation: Sequence[bool] | None = None,
        norm_layer: _Norm = None,
    ) -> None:
        super().__init__()
        self._norm_layer = norm_layer or nn.BatchNorm2d
        self.inplanes, self.dilation, self.groups, self.base_width = 64, 1, groups, width_per_group
        self.conv1 = _conv(3, 64, 7, 2)
        self.bn1 = self._norm_layer(64)
        self.relu = nn.ReLU(inplace=True)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        dilated = [False, *(replace_stride_with_dilation or [False] * 3)]
        for i, count, dilate in zip(range(4), layers, dilated, strict=True):
            self.add_module(
                f"layer{i + 1}", self._make_layer(block, 64 << i, count, 2 if i else 1, dilate)
            )
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(self.inplanes, num_classes)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            elif zero_init_residual and isinstance(module, _Block):
                nn.init.zeros_(getattr(module, "bn3", module.bn2).weight)

    def _make_layer(
        self, block: Any, planes: int, blocks: int, stride: int = 1, dilate: bool = False
    ) -> nn.Sequential:
        outputs, first_dilation, shortcut = planes * block.expansion, self.dilation, None
        if dilate:
            self.dilation, stride = self.dilation * stride, 1
        if stride != 1 or self.inplanes != outputs:
            shortcut = nn.Sequential(
                _conv(self.inplanes, outputs, 1, stride), self._norm_layer(outputs)
            )
        width, norm = (self.groups, self.base_width), self._norm_layer
        stage = [block(self.inplanes, planes, stride, shortcut, *width, first_dilation, norm)]
        stage += [
            block(outputs, planes, 1, None, *width, self.dilation, norm) for _ in range(1, blocks)
        ]
        self.inplanes = outputs
        return nn.Sequential(*stage)

    def forward(self, x: Tensor) -> Any:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))


class ResNet18_Weights(Weights):
    """The published weights of `resnet18`."""

    IMAGENET1K_V1 = "resnet18-f37072fd.pth", 256
    DEFAULT = IMAGENET1K_V1


class ResNet34_Weights(Weights):
    """The published weights of `resnet34`."""

    IMAGENET1K_V1 = "resnet34-b627a593.pth", 256
    DEFAULT = IMAGENET1K_V1


class ResNet50_Weights(Weights):
    """The published weights of `resnet50`."""

    IMAGENET1K_V1 = "resnet50-0676ba61.pth", 256
    IMAGENET1K_V2 = "resnet50-11ad3fa6.pth", 232
    DEFAULT = IMAGENET1K_V2


class ResNet101_Weights(Weights):
    """The published weights of `resnet101`."""

    IMAGENET1K_V1 = "resnet101-63fe2227.pth", 256
    IMAGENET1K_V2 = "resnet101-cd907fc2.pth", 232
    DEFAULT = IMAGENET1K_V2


class ResNet152_Weights(Weights):
    """The published weights of `resnet152`."""

    IMAGENET1K_V1 = "resnet152-394f9c45.pth", 256
    IMAGENET1K_V2 = "resnet152-f82ba261.pth", 232
    DEFAULT = IMAGENET1K_V2


class ResNeXt50_32X4D_Weights(Weights):
    """The published weights of `resnext50_32x4d`."""

    IMAGENET1K_V1 = "resnext50_32x4d-7cdf4587.pth", 256
    IMAGENET1K_V2 = "resnext50_32x4d-1a0047aa.pth", 232
    DEFAULT = IMAGENET1K_V2


class Wide_ResNet50_2_Weights(Weights):
    """The published weights of `wide_resnet50_2`."""

    IMAGENET1K_V1 = "wide_resnet50_2-95faca4d.pth", 256
    IMAGENET1K_V2 = "wide_resnet50_2-9ba9bcbe.pth", 232
    DEFAULT = IMAGENET1K_V2


resnet18 = ResNet18_Weights.builder(ResNet, BasicBlock, (2, 2, 2, 2))
resnet34 = ResNet34_Weights.builder(ResNet, BasicBlock, (3, 4, 6, 3))
resnet50 = ResNet50_Weights.builder(ResNet, Bottleneck, (3, 4, 6, 3))
resnet101 = ResNet101_Weights.builder(ResNet, Bottleneck, (3, 4, 23, 3))
resnet152 = ResNet152_Weights.builder(ResNet, Bottleneck, (3, 8, 36, 3))
resnext50_32x4d = ResNeXt50_32X4D_Weights.builder(
    ResNet, Bottleneck, (3, 4, 6, 3), groups=32, width_per_group=4
)
wide_resnet50_2 = Wide_ResNet50_2_Weights.builder(
    ResNet, Bottleneck, (3, 4, 6, 3), width_per_group=128
)
