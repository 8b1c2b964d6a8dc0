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
            elif "bias" in name:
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


def _blocks(width, heads, depth, causal):
    layers = []
    for _ in range(depth):
        attention = SelfAttention(width, heads, causal), nn.Linear(width, width)
        feed_forward = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        layers += [Residual(nn.LayerNorm(width), *part) for part in (attention, feed_forward)]
    return [*layers, nn.LayerNorm(width)]


def transformer(tokens, outputs, width, heads, depth, causal):
    layers = nn.Embedding(tokens, width), *_blocks(width, heads, depth, causal)
    return initialised(nn.Sequential(*layers, nn.Linear(width, outputs)))


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def vision_transformer(patch, width, heads, depth):
    patches = nn.Conv2d(3, width, patch, patch), Apply(lambda x: x.flatten(2).transpose(1, 2))
    head = Apply(lambda x: x.mean(1)), nn.Linear(width, 10)
    return initialised(nn.Sequential(*patches, *_blocks(width, heads, depth, False), *head))


def recurrent(tokens, width, depth):
    body = nn.LSTM(width, width, depth), Apply(lambda results: results[0])
    return initialised(nn.Sequential(nn.Embedding(tokens, width), *body, nn.Linear(width, tokens)))


class DecoderLayer(nn.Module):
    """A Llama layer for one token, which follows `past` others in its cache."""

    def __init__(self, width, hidden, heads, shared, past):
        super().__init__()
        self.size = size = width // heads
        self.norms = nn.ModuleList(nn.RMSNorm(width) for _ in range(2))
        self.query, self.out = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, shared * size, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)
        self.keys, self.values = (randn(1, shared, past + 1, size) for _ in range(2))
        self.cos, self.sin = randn(size).cos(), randn(size).sin()

    def turned(self, x):
        return x * self.cos + x.roll(self.size // 2, -1) * self.sin

    def forward(self, x):
        h, heads = self.norms[0](x), (1, -1, 1, self.size)
        self.keys[:, :, -1:] = self.turned(self.key(h).view(heads))
        self.values[:, :, -1:] = self.value(h).view(heads)
        query = self.turned(self.query(h).view(heads))
        attended = F.scaled_dot_product_attention(query, self.keys, self.values, enable_gqa=True)
        x = x + self.out(attended.view(x.shape))
        h = self.norms[1](x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


def decoder(tokens, width, depth, **layer):
    layers = [DecoderLayer(width, **layer) for _ in range(depth)]
    head = nn.RMSNorm(width), nn.Linear(width, tokens, bias=False)
    return initialised(nn.Sequential(nn.Embedding(tokens, width), *layers, *head))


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


class Skip(nn.Sequential):
    def forward(self, x):
        return torch.cat([x, super().forward(x)], 1)


def unet(*widths):
    def unit(before, after, stride=1):
        return nn.Conv2d(before, after, 3, stride, 1), nn.GroupNorm(8, after), nn.SiLU()

    def level(width, *deeper):
        if not deeper:
            return [Residual(*unit(width, width), *unit(width, width))]
        down, up = unit(width, deeper[0], 2), nn.ConvTranspose2d(deeper[0], width, 2, 2)
        return [*level(width), Skip(*down, *level(*deeper), up), *unit(2 * width, width)]

    ends = nn.Conv2d(3, widths[0], 3, padding=1), nn.Conv2d(widths[0], 3, 3, padding=1)
    return initialised(nn.Sequential(ends[0], *level(*widths), ends[1]))
