"""The benchmarks. Each function sets one up and returns its step, which returns tensors to compare.

`torch` is whichever framework measure.py has put under that name.
"""

import functools

import torch
from torch import nn
from torch.nn import functional as F

import fused_cases
import networks
from networks import randint, randn
from steps import classify, differentiate, infer, train


def train_mlp():
    network = networks.perceptron([784, 300, 100, 10], nn.ReLU)
    return classify(network, randn(96, 784), randint(10, 96))


def train_tiny_mlp():
    return classify(networks.perceptron([8, 32, 32, 4], nn.Tanh), randn(16, 8), randint(4, 16))


def train_lstm():
    network = networks.recurrent(200, width=256, depth=2)
    return classify(network, randint(200, 40, 20), randint(200, 40 * 20))


def train_vit():
    network = networks.vision_transformer(patch=4, width=192, heads=3, depth=4)
    return classify(network, randn(16, 3, 32, 32), randint(10, 16))


def train_unet():
    network, images, noise = networks.unet(32, 64, 128), randn(8, 3, 32, 32), randn(8, 3, 32, 32)
    return train(network, lambda: F.mse_loss(network(images), noise))


def train_gpt():
    network = networks.transformer(400, 400, width=192, heads=6, depth=4, causal=True)
    return classify(network, randint(400, 6, 160), randint(400, 6 * 160))


def train_cnn():
    return classify(networks.plain_cnn(), randn(48, 3, 32, 32), randint(10, 48))


def train_separable_cnn():
    return classify(networks.separable_cnn(), randn(24, 3, 40, 40), randint(10, 24))


def train_higher_order():
    """Fits a solution of Poisson's equation, so that the loss holds second derivatives."""
    network = networks.perceptron([2, 80, 80, 80, 1], nn.Tanh)
    points = randn(1500, 2).requires_grad_()

    def gradient(values):
        return torch.autograd.grad(values.sum(), points, create_graph=True)[0]

    def loss():
        slope = gradient(network(points))
        laplacian = gradient(slope[:, 0])[:, 0] + gradient(slope[:, 1])[:, 1]
        return (laplacian - 1).square().mean()

    return train(network, loss)


def infer_transformer():
    network = networks.transformer(8000, 64, width=512, heads=8, depth=4, causal=False)
    return infer(network, randint(8000, 1, 100))


def infer_resnet18():
    return infer(networks.resnet18(), randn(1, 3, 224, 224))


def decode(bits=None):
    """The 65th token of a language model of 135 million weights, at batch 1."""
    network = networks.decoder(49152, width=576, hidden=1536, heads=9, shared=3, depth=30, past=64)
    if bits:
        nn.quantization.quantize(network, bits)
    return infer(network, randint(49152, 1, 1))


def matmul():
    a, b = randn(1024, 1024), randn(1024, 1024)
    return lambda: [a @ b]


def overhead():
    """400 operations on 8 numbers, and their derivatives."""

    def recurrence(x, rate):
        for _ in range(100):
            x = x + torch.sigmoid(x * rate) * 0.01
        return x

    return differentiate(recurrence, [8], [8])


def layer_norm():
    return differentiate(lambda x, w, b: F.layer_norm(x, [768], w, b), [3000, 768], [768], [768])


def rms_norm():
    return differentiate(lambda x, w: F.rms_norm(x, [768], w, 1e-5), [3000, 768], [768])


def batch_norm():
    def normalise(x, w, b):
        return F.batch_norm(x, None, None, w, b, training=True)

    return differentiate(normalise, [32, 64, 30, 30], [64], [64])


def attention():
    def attend(query, key, value):
        return F.scaled_dot_product_attention(query, key, value, is_causal=True)

    return differentiate(attend, *[[3, 6, 400, 64]] * 3)


def depthwise_convolution():
    def convolve(x, w):
        return F.conv2d(x, w, padding=1, groups=80)

    return differentiate(convolve, [12, 80, 36, 36], [80, 1, 3, 3])


def fourier():
    """A spectrogram, a filter applied to images, and a batch of a prime length."""
    sounds, window = randn(8, 48000), torch.hann_window(512)
    images, gains = randn(32, 96, 96), randn(96, 49)
    signals = torch.view_as_complex(randn(64, 1009, 2))
    return lambda: [
        torch.stft(sounds, 512, window=window, return_complex=True).abs(),
        torch.fft.irfft2(torch.fft.rfft2(images) * gains),
        torch.view_as_real(torch.fft.fft(signals)),
    ]


def _covariances(*shape):
    x = randn(*shape, shape[-1]).double()
    return x @ x.mT / shape[-1] + torch.eye(shape[-1])


def cholesky_inverse():
    a = _covariances(900)
    return lambda: [torch.cholesky_inverse(torch.linalg.cholesky(a))]


def small_systems():
    """Many small Cholesky factors and solves, as in a bank of Kalman filters, and derivatives."""
    base = _covariances(3000, 6).float()

    def solve(x, b):
        return torch.cholesky_solve(b, torch.linalg.cholesky(base + x @ x.mT))

    return differentiate(solve, [3000, 6, 2], [3000, 6, 4])


def solve():
    base = _covariances(700)
    return differentiate(
        lambda a, b: torch.linalg.solve(base + a / 200, b.double()), [700, 700], [700, 20]
    )


def lapack_between_products():
    """Slows down if LAPACK's threads and the matrix product's compete."""
    a, b = _covariances(150), randn(600, 600)
    return lambda: [torch.linalg.eigvalsh(a), b @ b]


CASES = {
    case.__name__: case
    for case in (
        train_tiny_mlp,
        train_mlp,
        train_lstm,
        train_vit,
        train_unet,
        train_gpt,
        train_cnn,
        train_separable_cnn,
        train_higher_order,
        infer_transformer,
        infer_resnet18,
        decode,
        matmul,
        overhead,
        layer_norm,
        rms_norm,
        batch_norm,
        attention,
        depthwise_convolution,
        fourier,
        cholesky_inverse,
        small_systems,
        solve,
        lapack_between_products,
    )
} | fused_cases.CASES
if hasattr(nn, "fused"):
    CASES |= {f"decode_{bits}_bits": functools.partial(decode, bits) for bits in (8, 4)}
