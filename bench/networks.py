"""The networks that the benchmarks run. Each has the same weights in every framework."""

import itertools
import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

_rng = np.random.default_rng(0)


def randn(*shape):
    return torch.from_numpy(_rng.standard_normal(shape, dtype=np.float32)).clone()


def randint(high, *shape):
    return torch.from_numpy(_rng.integers(high, size=shape)).clone()


def initialised(network):
    """Replaces the random weights, which differ between frameworks, with NumPy's."""
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if parameter.ndim > 1:
                parameter.copy_(randn(*parameter.shape) / math.sqrt(parameter[0].numel()))
            elif name.endswith("bias"):
                parameter.zero_()
    return network


def perceptron(widths, activation):
    layers = []
    for before, after in itertools.pairwise(widths):
        layers += [nn.Linear(before, after), activation()]
    return initialised(nn.Sequential(*layers[:-1]))


class Residual(nn.Module):
    def __init__(self, *body, shortcut=None):
        super().__init__()
        self.body = nn.Sequential(*body)
        self.shortcut = nn.Identity() if shortcut is None else shortcut

    def forward(self, x):
        return self.shortcut(x) + self.body(x)


class SelfAttention(nn.Module):
    def __init__(self, width, heads, causal):
        super().__init__()
        self.project = nn.Linear(width, 3 * width)
        self.heads, self.causal = heads, causal

    def forward(self, x):
        projected = self.project(x).view(*x.shape[:2], 3, self.heads, -1)
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind(0)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=self.causal)
        return attended.transpose(1, 2).flatten(2)


def transformer(tokens, outputs, width, heads, depth, causal):
    layers = [nn.Embedding(tokens, width)]
    for _ in range(depth):
        attention = SelfAttention(width, heads, causal), nn.Linear(width, width)
        feed_forward = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        layers += [Residual(nn.LayerNorm(width), *part) for part in (attention, feed_forward)]
    return initialised(nn.Sequential(*layers, nn.LayerNorm(width), nn.Linear(width, outputs)))


def _convolution(before, after, size, stride=1, groups=1):
    options = {"stride": stride, "padding": size // 2, "groups": groups, "bias": False}
    return [nn.Conv2d(before, after, size, **options), nn.BatchNorm2d(after)]


def _classifier(layers, width, classes):
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes)
    return initialised(nn.Sequential(*layers, *head))


def plain_cnn():
    layers = []
    for before, after in (3, 32), (32, 64), (64, 128):
        layers += [*_convolution(before, after, 3), nn.ReLU(), nn.MaxPool2d(2)]
    return _classifier(layers, 128, 10)


def separable_cnn():
    layers = [*_convolution(3, 24, 3), nn.SiLU()]
    for before, after, stride in (24, 48, 1), (48, 96, 2), (96, 96, 1), (96, 192, 2):
        layers += [*_convolution(before, before, 3, stride, groups=before), nn.SiLU()]
        layers += [*_convolution(before, after, 1), nn.SiLU()]
    return _classifier(layers, 192, 10)


def resnet18():
    layers = [*_convolution(3, 64, 7, stride=2), nn.ReLU(), nn.MaxPool2d(3, 2, padding=1)]
    before = 64
    for after in 64, 64, 128, 128, 256, 256, 512, 512:
        stride = after // before
        body = *_convolution(before, after, 3, stride), nn.ReLU(), *_convolution(after, after, 3)
        shortcut = nn.Sequential(*_convolution(before, after, 1, stride)) if stride > 1 else None
        layers += [Residual(*body, shortcut=shortcut), nn.ReLU()]
        before = after
    return _classifier(layers, 512, 1000)
