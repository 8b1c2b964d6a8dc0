"""The networks without shortcuts: AlexNet (Krizhevsky, 2014) and VGG (Simonyan and Zisserman)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sampan import Tensor, nn
from sampan.vision.models._weights import Weights, initialize

__all__ = [
    "VGG",
    "AlexNet",
    "AlexNet_Weights",
    "VGG11_BN_Weights",
    "VGG11_Weights",
    "VGG13_BN_Weights",
    "VGG13_Weights",
    "VGG16_BN_Weights",
    "VGG16_Weights",
    "VGG19_BN_Weights",
    "VGG19_Weights",
    "alexnet",
    "vgg11",
    "vgg11_bn",
    "vgg13",
    "vgg13_bn",
    "vgg16",
    "vgg16_bn",
    "vgg19",
    "vgg19_bn",
]


class _Plain(nn.Module):
    def forward(self, x: Tensor) -> Any:
        return self.classifier(self.avgpool(self.features(x)).flatten(1))


class AlexNet(_Plain):
    """Five convolutions and three linear layers."""

    def __init__(self, num_classes: int = 1000, dropout: float = 0.5) -> None:
        super().__init__()
        convs = [nn.Conv2d(3, 64, 11, 4, 2), nn.Conv2d(64, 192, 5, 1, 2)]
        convs += [nn.Conv2d(a, b, 3, 1, 1) for a, b in ((192, 384), (384, 256), (256, 256))]
        self.features = nn.Sequential()
        for i, conv in enumerate(convs):
            self.features.extend([conv, nn.ReLU(True), *[nn.MaxPool2d(3, 2)] * (i in (0, 1, 4))])
        self.avgpool = nn.AdaptiveAvgPool2d((6, 6))
        self.classifier = nn.Sequential()
        for inputs in 256 * 6 * 6, 4096:
            self.classifier.extend([nn.Dropout(dropout), nn.Linear(inputs, 4096), nn.ReLU(True)])
        self.classifier.append(nn.Linear(4096, num_classes))


class VGG(_Plain):
    """Three linear layers on `features`, which end in 512 channels."""

    def __init__(
        self,
        features: nn.Module,
        num_classes: int = 1000,
        init_weights: bool = True,
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        self.features = features
        self.avgpool = nn.AdaptiveAvgPool2d((7, 7))
        self.classifier = nn.Sequential()
        for inputs in 512 * 7 * 7, 4096:
            self.classifier.extend([nn.Linear(inputs, 4096), nn.ReLU(True), nn.Dropout(dropout)])
        self.classifier.append(nn.Linear(4096, num_classes))
        if init_weights:
            self.apply(initialize)


def _vgg(depths: Sequence[int], batch_norm: bool, **kwargs: Any) -> VGG:
    features, inputs = nn.Sequential(), 3
    for depth, width in zip(depths, (64, 128, 256, 512, 512), strict=True):
        for _ in range(depth):
            norm = [nn.BatchNorm2d(width)] if batch_norm else []
            features.extend([nn.Conv2d(inputs, width, 3, 1, 1), *norm, nn.ReLU(True)])
            inputs = width
        features.append(nn.MaxPool2d(2, 2))
    return VGG(features, **kwargs)


class AlexNet_Weights(Weights):
    """The published weights of `alexnet`."""

    IMAGENET1K_V1 = "alexnet-owt-7be5be79.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG11_Weights(Weights):
    """The published weights of `vgg11`."""

    IMAGENET1K_V1 = "vgg11-8a719046.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG11_BN_Weights(Weights):
    """The published weights of `vgg11_bn`."""

    IMAGENET1K_V1 = "vgg11_bn-6002323d.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG13_Weights(Weights):
    """The published weights of `vgg13`."""

    IMAGENET1K_V1 = "vgg13-19584684.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG13_BN_Weights(Weights):
    """The published weights of `vgg13_bn`."""

    IMAGENET1K_V1 = "vgg13_bn-abd245e5.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG16_Weights(Weights):
    """The published weights of `vgg16`."""

    IMAGENET1K_V1 = "vgg16-397923af.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG16_BN_Weights(Weights):
    """The published weights of `vgg16_bn`."""

    IMAGENET1K_V1 = "vgg16_bn-6c64b313.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG19_Weights(Weights):
    """The published weights of `vgg19`."""

    IMAGENET1K_V1 = "vgg19-dcbb9e9d.pth", 256
    DEFAULT = IMAGENET1K_V1


class VGG19_BN_Weights(Weights):
    """The published weights of `vgg19_bn`."""

    IMAGENET1K_V1 = "vgg19_bn-c79401a0.pth", 256
    DEFAULT = IMAGENET1K_V1


alexnet = AlexNet_Weights.builder(AlexNet)
vgg11 = VGG11_Weights.builder(_vgg, (1, 1, 2, 2, 2), False)
vgg11_bn = VGG11_BN_Weights.builder(_vgg, (1, 1, 2, 2, 2), True)
vgg13 = VGG13_Weights.builder(_vgg, (2, 2, 2, 2, 2), False)
vgg13_bn = VGG13_BN_Weights.builder(_vgg, (2, 2, 2, 2, 2), True)
vgg16 = VGG16_Weights.builder(_vgg, (2, 2, 3, 3, 3), False)
vgg16_bn = VGG16_BN_Weights.builder(_vgg, (2, 2, 3, 3, 3), True)
vgg19 = VGG19_Weights.builder(_vgg, (2, 2, 4, 4, 4), False)
vgg19_bn = VGG19_BN_Weights.builder(_vgg, (2, 2, 4, 4, 4), True)
