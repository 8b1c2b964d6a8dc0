"""Convolution and pooling at sizes that reach each method, box division and vector tail."""

import numpy as np
import pytest

import sampan as torch
from harness import windows
from sampan.nn import functional as F

LAYOUTS = ("contiguous", "channels_last", "strided")
# The largest error, as a fraction of the root mean square of the result.
TOLERANCE = {np.float32: 3e-5, np.float64: 1e-13}

# Input shape, output channels, kernel, and then stride, padding, dilation and groups.
SHAPES = {
    "first layer": ((5, 1, 28, 28), 32, (3, 3), 1, 0, 1, 1),
    "stem": ((2, 3, 45, 47), 24, (7, 7), 2, 3, 1, 1),
    "patches": ((2, 3, 32, 48), 40, (16, 16), 16, 0, 1, 1),
    "downsampling": ((9, 70, 9, 10), 133, (3, 3), 2, 1, 1, 1),
    "strided shortcut": ((7, 33, 13, 14), 20, (1, 1), 2, 0, 1, 1),
    "matrix product": ((3, 40, 16, 16), 50, (1, 1), 1, 0, 1, 2),
    "one tap, widening": ((5, 141, 7, 9), 300, (1, 1), 1, 0, 1, 1),
    "one tap, narrowing": ((2, 29, 35, 37), 11, (1, 1), 1, 0, 1, 1),
    "one tap, small planes": ((40, 150, 3, 3), 140, (1, 1), 1, 0, 1, 1),
    "large tiles": ((6, 37, 30, 27), 45, (3, 3), 1, 1, 1, 1),
    "large tiles, wide rows": ((1, 48, 9, 301), 64, (3, 3), 1, (0, 3), 1, 2),
    "large tiles, many channels": ((70, 136, 4, 4), 150, (3, 3), 1, 1, 1, 1),
    "small tiles": ((2, 131, 6, 6), 140, (3, 3), 1, 1, 1, 1),
    "five taps a side": ((5, 40, 13, 16), 35, (5, 5), 1, (2, 1), 1, 1),
    "depthwise": ((5, 43, 28, 28), 43, (3, 3), 1, 1, 1, 43),
    "depthwise, wide padding": ((3, 9, 70, 13), 18, (3, 3), 1, (4, 11), 1, 9),
    "depthwise, cropping gradient": ((2, 3, 35, 7), 3, (3, 3), 1, (3, 4), 1, 3),
    "depthwise, halving": ((3, 11, 70, 37), 11, (3, 3), 2, 1, 1, 11),
    "depthwise, halving small planes": ((9, 40, 15, 16), 40, (3, 3), 2, 1, 1, 40),
    "depthwise, halving unevenly": ((2, 3, 9, 42), 6, (3, 3), 2, (0, 5), 1, 3),
    "depthwise, one row": ((2, 5, 1, 17), 5, (3, 3), 1, 1, 1, 5),
    "depthwise, five taps": ((5, 43, 28, 28), 43, (5, 5), 1, 2, 1, 43),
    "depthwise, strided": ((37, 24, 8, 9), 24, (5, 5), 2, 2, 1, 24),
    "depthwise, multiplier": ((2, 19, 50, 61), 57, (3, 2), (3, 2), (2, 1), (2, 3), 19),
    "narrow groups": ((3, 72, 11, 12), 36, (3, 3), 2, 1, 1, 18),
    "long signal": ((2, 6, 3001), 10, (4,), 3, 5, 1, 1),
    "long dilation": ((2, 9, 1500), 17, (3,), 1, 512, 512, 1),
    "long dilation, strided": ((1, 9, 1900), 5, (3,), 2, 3, 701, 1),
    "volume": ((2, 5, 9, 14, 13), 18, (3, 3, 3), (2, 1, 2), 1, 1, 1),
    "stack of planes": ((2, 32, 5, 12, 12), 32, (1, 3, 3), 1, (0, 1, 1), 1, 1),
}


def placed(array, layout):
    if layout == "channels_last":
        return torch.tensor(np.ascontiguousarray(np.moveaxis(array, 1, -1))).movedim(-1, 1)
    if layout == "strided":
        return torch.tensor(np.stack([np.full_like(array, np.nan), array], -1))[..., 1]
    return torch.tensor(array)


def assert_near(got, wanted, dtype):
    got = got.detach().numpy()
    assert got.shape == wanted.shape
    assert np.abs(got - wanted).max() <= TOLERANCE[dtype] * np.sqrt(np.mean(wanted**2))


def draw(rng, shape, channels, kernel, stride, padding, dilation, groups):
    """Input, weight and bias that float32 holds exactly, and the options."""
    shapes = shape, (channels, shape[1] // groups, *kernel), (channels,)
    arrays = [rng.standard_normal(s, np.float32).astype(np.float64) for s in shapes]
    return arrays, (stride, padding, dilation, groups)


def run(arrays, options, upstream, layouts=LAYOUTS[:1] * 3):
    """The output and the gradients of input, weight and bias."""
    x, w, grad = map(placed, (*arrays[:2], upstream), layouts)
    inputs = [t.requires_grad_() for t in (x, w, torch.tensor(arrays[2]))]
    y = getattr(F, f"conv{w.ndim - 2}d")(*inputs, *options)
    return y, *torch.autograd.grad(y, inputs, grad)


def check_convolution(rng, shape, variants):
    (x, w, b), options = draw(rng, *shape)
    y = windows.conv(x, w, b, *options)
    grad = rng.standard_normal(y.shape, np.float32).astype(np.float64)
    geometry = windows.Geometry(w.shape[2:], *options)
    wanted = y, geometry.input_gradient(grad, w, x.shape[2:]), geometry.weight_gradient(x, grad)
    for dtype, layouts in variants:
        got = run([a.astype(dtype) for a in (x, w, b)], options, grad.astype(dtype), layouts)
        for result, reference in zip(got[:3], wanted, strict=True):
            assert_near(result, reference, dtype)


@pytest.mark.parametrize("name", SHAPES)
def test_each_method(name):
    variants = [(np.float32, [layout] * 3) for layout in LAYOUTS] + [(np.float64, LAYOUTS)]
    check_convolution(np.random.default_rng(0), SHAPES[name], variants)


def integers(rng, low, high, axes):
    return tuple(int(i) for i in rng.integers(low, np.add(high, 1), axes))


@pytest.mark.parametrize("seed", range(150))
def test_random_convolution(seed):
    rng = np.random.default_rng(seed)
    axes = int(rng.choice([1, 2, 2, 2, 3]))
    kernel, stride = integers(rng, 1, 6 - axes, axes), integers(rng, 1, 3, axes)
    padding, dilation = integers(rng, 0, 3, axes), integers(rng, 1, 3, axes)
    groups = int(rng.choice([1, 1, 2, 3, 9, 17]))
    sources, targets = integers(rng, 1, 40 // groups, 2)
    spare = integers(rng, 0, (700, 24, 6)[axes - 1], axes)
    size = [(k - 1) * d + 1 + s for k, d, s in zip(kernel, dilation, spare, strict=True)]
    shape = (int(rng.integers(1, 5)), sources * groups, *size)
    variants = [(dtype, rng.choice(LAYOUTS, 3)) for dtype in TOLERANCE]
    options = stride, padding, dilation, groups
    check_convolution(rng, (shape, targets * groups, kernel, *options), variants)


def float32_problem(name):
    arrays, options = draw(np.random.default_rng(1), *SHAPES[name])
    shape = windows.conv(arrays[0][:0], *arrays[1:], *options).shape[1:]
    grad = np.random.default_rng(2).standard_normal((len(arrays[0]), *shape), np.float32)
    return [a.astype(np.float32) for a in arrays], options, grad


@pytest.mark.parametrize("name", SHAPES)
def test_results_do_not_depend_on_threads(name):
    problem, previous, results = float32_problem(name), torch.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            torch.set_num_threads(threads)
            results.append([t.detach().numpy().tobytes() for t in run(*problem)])
    finally:
        torch.set_num_threads(previous)
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["large tiles", "small tiles", "depthwise"])
def test_a_value_that_is_not_finite_stays_in_its_windows(name, value):
    (x, w, b), options, grad = float32_problem(name)
    x[1, 2, 0, 3] = grad[0, 1, 2, 2] = value
    geometry = windows.Geometry(w.shape[2:], *options)
    with np.errstate(invalid="ignore"):
        wanted = (
            windows.conv(x, w, b, *options),
            geometry.input_gradient(grad, w, x.shape[2:]),
            geometry.weight_gradient(x, grad),
        )
    for got, reference in zip(run((x, w, b), options, grad)[:3], wanted, strict=True):
        np.testing.assert_allclose(got.detach().numpy(), reference, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("name", ["stem", "large tiles", "depthwise"])
def test_kept_weights_follow_writes(name):
    (x, w, _), options, _ = float32_problem(name)
    x, w = torch.tensor(x), torch.tensor(w)
    first, *later = (F.conv2d(x, w, None, *options) for _ in range(3))
    assert all(torch.equal(first, y) for y in later)
    w.data.mul_(2)
    assert torch.equal(F.conv2d(x, w, None, *options), first * 2)


def test_channels_last_is_honoured():
    x, w = torch.ones(2, 4, 6, 6), torch.ones(8, 4, 3, 3)
    x_last, w_last = (t.to(memory_format=torch.channels_last) for t in (x, w))
    assert F.conv2d(x, w).is_contiguous()
    for y in (
        F.conv2d(x_last, w),
        F.conv2d(x, w_last),
        F.conv_transpose2d(x_last, w[:4]),
        F.max_pool2d(x_last, 2),
        F.avg_pool2d(x_last, 2),
        F.adaptive_avg_pool2d(x_last, 4),
        F.pad(x_last, (1, 1)),
    ):
        assert y.is_contiguous(memory_format=torch.channels_last)


def test_transposed_convolution_of_single_planes():
    rng = np.random.default_rng(3)
    arrays = [rng.standard_normal(s, np.float32) for s in ((2, 3, 9, 10), (3, 2, 3, 3), (6,))]
    got = F.conv_transpose2d(*map(torch.tensor, arrays), groups=3)
    assert_near(got, windows.conv_transpose(*arrays, groups=3), np.float32)


def test_no_input_channels_leave_the_bias():
    y = F.conv1d(torch.ones(1, 0, 4), torch.ones(2, 0, 3), torch.tensor([1.0, 2.0]))
    assert y.tolist() == [[[1, 1], [2, 2]]]


@pytest.mark.parametrize("seed", range(60))
def test_random_pooling(seed):
    rng = np.random.default_rng(seed)
    axes, dtype = int(rng.choice([1, 2, 2, 3])), (np.float32, np.float64)[seed % 2]
    kernel, stride = integers(rng, 1, 4, axes), integers(rng, 1, 3, axes)
    padding, dilation = integers(rng, 0, np.array(kernel) // 2, axes), integers(rng, 1, 2, axes)
    size, ceil_mode = integers(rng, 7, (1500, 45, 12)[axes - 1], axes), bool(rng.integers(2))
    # Few distinct values, so that ties are common.
    array = rng.integers(-5, 5, (int(rng.integers(1, 4)), int(rng.choice([1, 3, 21])), *size))
    x = placed(array.astype(dtype), rng.choice(LAYOUTS)).requires_grad_()

    def gradient(y):
        upstream = rng.integers(1, 9, y.shape).astype(dtype)
        return upstream, torch.autograd.grad(y, x, placed(upstream, rng.choice(LAYOUTS)))[0]

    options = kernel, stride, padding, dilation, ceil_mode
    values, indices = windows.maxima(array, windows.sliding_windows(size, *options))
    y, at = getattr(F, f"max_pool{axes}d_with_indices")(x, *options)
    assert np.array_equal(y.detach().numpy(), values)
    assert np.array_equal(at.numpy(), indices)
    assert torch.equal(getattr(F, f"max_pool{axes}d")(x.detach(), *options), y)
    upstream, got = gradient(y)
    wanted, planes = np.zeros(array.shape), np.arange(array.size // np.prod(size))[:, None]
    places = planes, indices.reshape(len(planes), -1)
    np.add.at(wanted.reshape(len(planes), -1), places, upstream.reshape(len(planes), -1))
    assert np.array_equal(got.numpy(), wanted)

    parts, padded = integers(rng, 2, 15, axes), bool(rng.integers(2))
    for y, spans in (
        (
            getattr(F, f"avg_pool{axes}d")(x, kernel, stride, padding, ceil_mode, padded),
            windows.sliding_windows(size, kernel, stride, padding, 1, ceil_mode),
        ),
        (getattr(F, f"adaptive_avg_pool{axes}d")(x, parts), windows.adaptive_windows(size, parts)),
    ):
        assert_near(y, windows.means(array, spans, padded), dtype)
        upstream, got = gradient(y)
        wanted, _, flat = windows.flat_windows(np.zeros(array.shape), spans)
        for i, (at, area) in enumerate(flat):
            share = upstream.reshape(*array.shape[:2], -1)[..., i, None].astype(np.float64)
            wanted[..., at] += share / (area if padded else len(at))
        assert_near(got, wanted.reshape(array.shape), dtype)


def test_a_window_of_only_padding_takes_no_gradient():
    x = torch.ones(1, 1, 1, requires_grad=True)
    y, at = F.max_pool1d_with_indices(x, 2, 1, 1, 2)
    assert (y.item(), at.item()) == (-np.inf, -1)
    assert torch.autograd.grad(y, x, torch.ones(1, 1, 1))[0].item() == 0
