"""Norms, softmax and cross-entropy at sizes that span blocks and threads, and far from zero."""

import numpy as np
import pytest

import sampan as torch
import sampan.nn.functional as F


def layer_norm(x, w, b):
    return F.layer_norm(x, w.shape, w, b)


def rms_norm(x, w, b):
    return F.rms_norm(x, w.shape, w, 1e-6) + b


def batch_norm(x, w, b):
    return F.batch_norm(x, None, None, w, b, training=True)


def channels_last(x, w, b):
    y = batch_norm(x.contiguous(memory_format=torch.channels_last), w, b)
    assert y.is_contiguous(memory_format=torch.channels_last)
    return y


def frozen_batch_norm(x, w, b):
    return F.batch_norm(x, b.detach(), w.detach().abs() + 1, w, b)


def softmax(x, w, b):
    return (x * w + b).softmax(1) * x.shape[1]


def log_softmax(x, w, b):
    return (x * w + b).log_softmax(1)


def cross_entropy(x, w, b):
    target = torch.arange(len(x)) * 7 % x.shape[1]
    return F.cross_entropy(x * w + b, target, reduction="none", label_smoothing=0.1)


NORMS = [
    (layer_norm, (3001, 37), 37),
    (layer_norm, (70, 2500), 2500),
    (layer_norm, (1, 300_001), 300_001),
    (rms_norm, (700, 130), 130),
    (batch_norm, (5003, 21), 21),
    (batch_norm, (300, 19, 3, 3), 19),
    (batch_norm, (9, 43, 7, 7), 43),
    (batch_norm, (3, 5, 70, 71), 5),
    (channels_last, (7, 19, 20, 21), 19),
    (frozen_batch_norm, (9, 43, 7, 7), 43),
]
OTHERS = [
    (softmax, (5001, 7), 7),
    (softmax, (5, 20_001), 20_001),
    (softmax, (2, 20_001, 3), 3),
    (log_softmax, (5, 30, 301), 301),
    (cross_entropy, (50, 2001), 2001),
]


def results(function, shape, width, dtype, center=0):
    """The output and the three gradients, for elements that do not depend on dtype."""
    rng = np.random.default_rng(0)

    def draw(size, offset=0):
        return torch.tensor(rng.standard_normal(size, np.float32) + np.float32(offset)).to(dtype)

    inputs = [t.requires_grad_() for t in (draw(shape, center), draw(width), draw(width))]
    output = function(*inputs)
    grads = torch.autograd.grad(output, inputs, draw(tuple(output.shape)))
    return [t.detach().numpy() for t in (output, *grads)]


def assert_near_the_composite(case, center, tolerance):
    actual = results(*case, torch.float32, center)
    with torch.backends.primitives_only():
        expected = results(*case, torch.float64, center)
    # The last gradient may be zero but for rounding, so the one before it also sets its scale.
    scales = [np.abs(e).max() for e in expected]
    scales[3] = max(scales[2:])
    for got, wanted, scale in zip(actual, expected, scales, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale)


@pytest.mark.parametrize("case", NORMS + OTHERS)
def test_large_sizes(case):
    assert_near_the_composite(case, 0, 4e-6)


@pytest.mark.parametrize("case", NORMS)
def test_large_mean(case):
    # Rounding the mean to float32 moves it by up to 1.2e-4 of the standard deviation.
    assert_near_the_composite(case, 3000, 3e-4)


@pytest.mark.parametrize("case", NORMS + OTHERS)
def test_any_number_of_threads_gives_the_same_bits(case):
    threads, runs = torch.get_num_threads(), []
    try:
        for count in 1, 2, 5:
            torch.set_num_threads(count)
            runs.append([array.tobytes() for array in results(*case, torch.float32)])
    finally:
        torch.set_num_threads(threads)
    assert runs[0] == runs[1] == runs[2]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_constant_gives_the_bias(dtype):
    x = torch.tensor([[-7.1], [1e4 / 3]], dtype=dtype).repeat(1, 1001)
    w, b = torch.full((1001,), 3e8, dtype=dtype), torch.arange(1001, dtype=dtype)
    assert torch.equal(layer_norm(x, w, b), b.expand(2, -1))
    for channels in x.t(), x[None]:
        assert torch.equal(
            batch_norm(channels, w[:2], b[:2]).movedim(1, -1).sum(-2).flatten(), b[:2] * 1001
        )


def test_squares_of_a_large_mean_may_overflow():
    x = torch.tensor([[1.0, 1.0 + 2**-20]]) * 2.0**70
    assert F.layer_norm(x, (2,)).tolist() == [[-1, 1]]


def test_second_derivatives_leave_the_running_statistics_alone():
    x = torch.arange(12.0).view(4, 3).requires_grad_()
    mean, var = torch.zeros(3), torch.ones(3)
    y = F.batch_norm(x, mean, var, training=True, momentum=0.5)
    (slope,) = torch.autograd.grad(y.pow(3).sum(), x, create_graph=True)
    slope.square().sum().backward()
    np.testing.assert_allclose([mean.tolist(), var.tolist()], [[2.25, 2.75, 3.25], [8] * 3], 1e-6)
    assert not mean.requires_grad
    assert not var.requires_grad


def test_half_input_takes_float32_parameters():
    x = torch.arange(12.0).view(4, 3).half()
    w, b = (torch.ones(3, requires_grad=True) for _ in range(2))
    for norm in layer_norm, batch_norm:
        y = norm(x, w, b)
        assert y.dtype == torch.float16
        assert torch.autograd.grad(y.sum(), b)[0].tolist() == [4, 4, 4]
