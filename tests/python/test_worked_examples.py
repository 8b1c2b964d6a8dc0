"""Cases worked by hand, where frameworks have been wrong: silu, pooling, division and depthwise."""

import itertools

import numpy as np
import pytest

import sampan as torch
from harness import FLOATS, Scaled
from harness.dtypes import to_numpy
from harness.tolerance import assert_close
from sampan.nn import functional as F


def silu_grad(x):
    return torch.silu_grad(x, F.silu(x), torch.ones_like(x))


def slope(function):
    return lambda x: torch.autograd.grad(function(x).sum(), x, create_graph=True)[0]


@pytest.mark.parametrize("first", [silu_grad, slope(F.silu), slope(lambda x: F.silu(x * 1, True))])
def test_derivatives_of_silu(first):
    x = torch.tensor([0, 1, -60, 2.0**24, 1e8, -89, -3e38, 3e38], requires_grad=True)
    np.testing.assert_allclose(first(x).tolist()[:5], [0.5, 0.9276705, -5.1663e-25, 1, 1], 1e-5)
    function = first
    for at_zero in 0.5, 0, -0.5:
        function = slope(function)
        assert function(x)[0].item() == pytest.approx(at_zero, abs=1e-7)
        assert function(x).isfinite().all()
    assert first(torch.tensor([-12.0, -6e4]).half().requires_grad_()).isfinite().all()


def test_ceil_mode_starts_no_window_beyond_the_input():
    x = torch.arange(1.0, 10).view(1, 3, 3)
    assert F.avg_pool2d(x, 2, 2, 1, True).tolist() == [[[0.25, 1.25], [2.75, 7]]]
    assert F.avg_pool2d(x, 2, 2, 1, True, False).tolist() == [[[1, 2.5], [5.5, 7]]]
    values, indices = F.max_pool2d(x, 2, 2, 1, ceil_mode=True, return_indices=True)
    assert (values.tolist(), indices.tolist()) == ([[[1, 3], [7, 9]]], [[[0, 2], [6, 8]]])


def test_the_overhang_of_ceil_mode_is_never_counted():
    x = torch.arange(1.0, 10).view(1, 3, 3)
    for counts_padding in True, False:
        assert F.avg_pool2d(x, 2, 2, 0, True, counts_padding).tolist() == [[[3, 4.5], [7.5, 9]]]
    ones = torch.ones(1, 4, 4, requires_grad=True)
    pooled = F.avg_pool2d(ones, 3, 2, 1, True)
    assert (pooled.shape, pooled[0, 2, 2].item()) == ((1, 3, 3), 0.25)
    assert torch.autograd.grad(pooled[0, 2, 2], ones)[0].sum() == 0.25


def test_max_pooling_takes_nan_and_the_first_of_ties():
    x = torch.tensor([[[-5, -5, 1, torch.nan], [-5, -5, 9, 2]]])
    values, indices = F.max_pool2d(x, 2, return_indices=True)
    assert (str(values.tolist()), indices.tolist()) == ("[[[-5.0, nan]]]", [[[0, 3]]])
    assert F.max_pool2d(x, 2, padding=1)[0, 0, 0] == -5


@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 4},
        {"padding": 2},
        {"kernel_size": 0},
        {"stride": 0},
        {"divisor_override": 0},
    ],
)
def test_impossible_windows_raise(options):
    with pytest.raises(RuntimeError, match="avg_pool2d"):
        F.avg_pool2d(torch.ones(1, 3, 3), **{"kernel_size": 2} | options)


def test_floor_division():
    a, b = torch.tensor([7, -7, 7, -7]), torch.tensor([2, 2, -2, -2])
    assert (a // b).tolist() == a.div(b, rounding_mode="floor").tolist() == [3, -4, -4, 3]
    assert (a % b).tolist() == [1, 1, -1, -1]
    assert a.div(b, rounding_mode="trunc").tolist() == [3, -3, -3, 3]
    assert a.fmod(b).tolist() == [1, -1, 1, -1]
    assert (torch.tensor(2**53 + 1) // 1).item() == 2**53 + 1
    for dtype in torch.int8, torch.int32, torch.int64:
        lowest = torch.full((20,), torch.iinfo(dtype).min, dtype=dtype)
        assert (lowest // -1).equal(lowest)
        assert not (lowest % -1).any()
    for misuse in lambda: a // 0, lambda: a % 0, lambda: a.bool() // b.bool():
        with pytest.raises(RuntimeError):
            misuse()
    x = torch.tensor([1, -1, 0], dtype=torch.float64, requires_grad=True)
    assert (x // 0.1).tolist() == [9, -10, 0]
    assert str((x // 0).tolist()) == "[inf, -inf, nan]"
    assert not slope(lambda x: x.div(0.3, rounding_mode="floor"))(x).any()


def depthwise_gradients(x, w, dy, stride, padding, dilation):
    dx, dw, multiplier = np.zeros_like(x), np.zeros_like(w), len(w) // x.shape[1]
    for o, i, j, a, e in np.ndindex(*dy.shape[1:], *w.shape[2:]):
        row, column = np.multiply((i, j), stride) - padding + np.multiply((a, e), dilation)
        if 0 <= row < x.shape[2] and 0 <= column < x.shape[3]:
            dx[:, o // multiplier, row, column] += dy[:, o, i, j] * w[o, 0, a, e]
            dw[o, 0, a, e] += dy[:, o, i, j] @ x[:, o // multiplier, row, column]
    return dx, dw, dy.sum((0, 2, 3))


@pytest.mark.parametrize(
    ("images", "filters", "geometry"),
    [
        (2, (3, 1, 3, 3), (1, 1, 1)),
        (2, (6, 1, 2, 3), ((3, 2), (0, 2), (1, 2))),
        (0, (6, 1, 3, 3), (1, 0, 1)),
    ],
)
def test_depthwise_gradients(images, filters, geometry):
    torch.manual_seed(0)
    tensors = [torch.randint(-3, 4, shape).double() for shape in ((images, 3, 6, 8), filters)]
    tensors.append(torch.zeros(filters[0]).double())
    dy = torch.randint(-3, 4, F.conv2d(*tensors, *geometry, 3).shape).double()
    expected = depthwise_gradients(*map(to_numpy, (*tensors[:2], dy)), *geometry)
    formats = torch.contiguous_format, torch.channels_last
    for dtype, layout, wanted in itertools.product(FLOATS, formats, ([0], [1], [0, 1, 2])):
        leaves = [
            t.to(dtype, copy=True) for t in (tensors[0].to(memory_format=layout), *tensors[1:])
        ]
        for i in wanted:
            leaves[i].requires_grad_()
        F.conv2d(*leaves, *geometry, 3).backward(dy.to(dtype))
        assert [i for i, leaf in enumerate(leaves) if leaf.grad is not None] == wanted
        for i in wanted:
            assert_close(to_numpy(leaves[i].grad), expected[i], dtype, Scaled(0, half=0))
    leaves = [tensor.requires_grad_() for tensor in tensors]
    assert torch.autograd.gradgradcheck(
        lambda *t: F.conv2d(*t, *geometry, 3), leaves, fast_mode=True
    )
