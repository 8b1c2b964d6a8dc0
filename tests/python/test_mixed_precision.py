"""Autocast, loss scaling, and the kernels that convert half types as they go."""

import concurrent.futures

import numpy as np
import pytest

import sampan as torch
from harness.dtypes import HALVES, rounded, to_numpy
from sampan import nn
from sampan.nn import functional as F
from sampan.nn import fused

each_half = pytest.mark.parametrize("half", HALVES, ids=str)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@each_half
def test_autocast_chooses_dtypes(half):
    x, image = torch.randn(4, 4), torch.randn(1, 4, 4, 4)
    with torch.autocast("cpu", half):
        assert torch.get_autocast_dtype("cpu") == half
        lowered = [x @ x, F.linear(x, x.to(half), x[0]), F.conv2d(image, image)]
        lowered += [
            F.scaled_dot_product_attention(image, image, image),
            torch.einsum("ij,jk", x, x),
        ]
        assert {y.dtype for y in lowered} == {half}
        assert F.cross_entropy(lowered[0], torch.arange(4)).dtype == torch.float32
        assert F.mse_loss(lowered[0], x).dtype == torch.float32
        assert (x.double() @ x.double()).dtype == torch.float64
        assert (x.long() @ x.long()).dtype == torch.int64
        assert x.clone().addmm_(x, x).dtype == x.exp().dtype == torch.float32
    assert lowered[0].equal(x.to(half) @ x.to(half))
    assert (x @ x).dtype == torch.float32


def test_autocast_widens_what_has_no_half_form():
    x = torch.randn(4, 16).bfloat16()
    functions = [torch.fft.fft, torch.fft.irfft, torch.fft.rfft2, torch.fft.hfftn]
    functions += [lambda x: torch.stft(x, 8, return_complex=True), lambda x: torch.polar(x, x)]
    for function in functions:
        expected = function(x.float())
        with torch.autocast("cpu"):
            assert function(x).equal(expected)
    with torch.autocast("cpu"):
        assert torch.fft.fftshift(x).dtype == torch.fft.ifftshift(x).dtype == x.dtype


def test_autocast_nests_decorates_and_belongs_to_a_thread():
    def dtype():
        return (torch.ones(1, 1) @ torch.ones(1, 1)).dtype

    assert torch.autocast("cpu")(dtype)() == torch.bfloat16
    with torch.autocast("cpu", torch.float16):
        with pytest.raises(KeyError), torch.autocast("cpu", enabled=False):
            raise KeyError(dtype() == torch.float32 or pytest.fail("autocast is still on"))
        assert dtype() == torch.float16
        with concurrent.futures.ThreadPoolExecutor() as pool:
            assert pool.submit(dtype).result() == torch.float32
    with pytest.warns(UserWarning, match="not a half type"), torch.autocast("cpu", torch.float64):
        assert dtype() == torch.float32


@each_half
@pytest.mark.parametrize(
    "norm",
    [
        lambda: nn.LayerNorm(6),
        lambda: nn.RMSNorm(6),
        lambda: nn.BatchNorm1d(6),
        lambda: nn.BatchNorm1d(6).eval(),
        lambda: nn.GroupNorm(2, 6),
    ],
)
def test_float32_norms_take_half_activations(half, norm):
    model, x = nn.Sequential(nn.Linear(5, 6), norm(), nn.Linear(6, 3)), torch.randn(16, 5)
    expected = torch.autograd.grad(model(x).square().mean(), list(model.parameters()))
    with torch.autocast("cpu", half):
        assert model[:2](x).dtype == half
        found = torch.autograd.grad(model(x).float().square().mean(), list(model.parameters()))
    for grad, wanted in zip(found, expected, strict=True):
        assert grad.dtype == torch.float32
        np.testing.assert_allclose(grad.numpy(), wanted.numpy(), atol=8 * torch.finfo(half).eps)


def test_a_float32_residual_stream_takes_a_half_branch():
    stream, weight = torch.randn(3, 4), torch.ones(4)
    with torch.autocast("cpu"):
        branch = fused.fused_bias_act(stream @ torch.randn(4, 4), weight)
        _, total, _ = fused.fused_rms_norm(branch, weight, None, 1e-5, 1, residual=stream)
    assert branch.dtype == torch.bfloat16
    assert total.equal(branch + stream)


def test_autocast_inside_transforms():
    w = torch.randn(3, 3)
    with torch.autocast("cpu"):
        grads = torch.vmap(torch.func.grad(lambda x: (x @ w).sum()))(torch.randn(2, 3))
    assert grads.dtype == torch.float32
    assert grads[0].equal(w.bfloat16().sum(1).float())


def test_scaling_saves_gradients_from_underflow():
    for enabled, expected in (False, 0), (True, -(2.0**-28)):
        w = torch.zeros(1, 1, requires_grad=True)
        optimizer, scaler = torch.optim.SGD([w], lr=1), torch.GradScaler("cpu", enabled=enabled)
        with torch.autocast("cpu", torch.float16):
            loss = (torch.ones(1, 1) @ w).float().sum() * 2.0**-28
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        assert w.item() == expected


def test_the_scale_backs_off_and_grows():
    w = torch.zeros((), requires_grad=True)
    optimizer, scaler = torch.optim.SGD([w], lr=1), torch.GradScaler("cpu", 8, growth_interval=2)
    history = []
    for slope in 1, torch.inf, 1, 1, torch.nan, 1:
        optimizer.zero_grad()
        scaler.scale(w * slope).backward()
        scaler.step(optimizer)
        scaler.update()
        history.append((w.item(), scaler.get_scale()))
        state, scaler = scaler.state_dict(), torch.GradScaler("cpu")
        scaler.load_state_dict(state)
    assert history == [(-1, 8), (-1, 4), (-2, 4), (-3, 8), (-3, 4), (-4, 4)]


def test_a_scaler_s_schedule_can_be_changed():
    w = torch.zeros(2, requires_grad=True)
    optimizer, scaler = torch.optim.SGD([w], lr=1), torch.GradScaler("cpu", init_scale=4)

    def scale_after(slope):
        optimizer.zero_grad()
        scaler.scale(w.sum() * slope).backward()
        scaler.step(optimizer)
        scaler.update()
        return scaler.get_scale()

    assert [scale_after(1), scale_after(1)] == [4, 4]
    scaler.set_growth_factor(8)
    scaler.set_backoff_factor(0.25)
    scaler.set_growth_interval(2)
    assert [scale_after(1), scale_after(1), scale_after(torch.inf)] == [32, 32, 8]
    with pytest.raises(ValueError, match="growth_factor"):
        scaler.set_growth_factor(1)
    assert (scaler.get_growth_factor(), scaler.get_backoff_factor()) == (8, 0.25)
    assert scaler.get_growth_interval() == 2


def test_the_order_of_a_scaler_s_calls_is_checked():
    w = torch.zeros(2, requires_grad=True)
    optimizer, scaler = torch.optim.SGD([w], lr=1), torch.GradScaler("cpu")
    with pytest.raises(RuntimeError, match="no step"):
        scaler.update()
    scaler.scale(w.sum()).backward()
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match="already"):
        scaler.unscale_(optimizer)
    scaler.step(optimizer)
    assert w.tolist() == [-1, -1]
    with pytest.raises(RuntimeError, match="already"):
        scaler.step(optimizer)
    with pytest.raises(ValueError, match="growth_factor"):
        torch.GradScaler("cpu", growth_factor=1)


def integers(*shape, dtype):
    """Float32 sums their products exactly, so a half result can be rounded in only one way."""
    return torch.randint(-5, 6, shape).to(dtype)


def assert_rounded_once(found, expected):
    np.testing.assert_array_equal(to_numpy(found), rounded(to_numpy(expected), found.dtype))


@each_half
def test_products_are_rounded_once(half):
    rng = np.random.default_rng(0)
    sizes = [*rng.choice([1, 2, 4, 5, 7, 16, 17, 33, 70, 130], (60, 3)).tolist(), (3, 3, 0)]
    sizes += [(1, 4100, 20), (4099, 2, 19), (3, 21, 4200), (9, 10, 2100), (60, 600, 401)]
    sizes += [(1600, 17, 400), (1, 700, 500), (200, 300, 65)]
    for m, n, k in sizes:
        for flips in range(4):
            a = integers(k, m, dtype=half).T if flips & 1 else integers(m, k, dtype=half)
            b = integers(n, k, dtype=half).T if flips & 2 else integers(k, n, dtype=half)
            term = [integers(*s, dtype=half) for s in ([n], [m, 1], [n, m], [m, n])][flips]
            term = term.T if flips == 2 else term
            assert_rounded_once(a @ b, a.double() @ b.double())
            assert_rounded_once(term.addmm(a, b), term.double().addmm(a.double(), b.double()))


@each_half
def test_kept_weights_and_threads_change_no_bit(half):
    before = torch.get_num_threads()
    try:
        for rows in 1, 9, 150:
            x, weight, results = torch.randn(rows, 500).to(half), torch.randn(333, 500).to(half), []
            for threads in 1, 1, 3, 2:
                torch.set_num_threads(threads)
                results.append(F.linear(x, weight))
            assert all(result.equal(results[0]) for result in results)
            assert F.linear(x, weight.neg_()).equal(-results[0])
    finally:
        torch.set_num_threads(before)


@each_half
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    ("image", "filters", "options"),
    [
        ((2, 6, 37, 11), (12, 1, 3, 3), {"groups": 6, "padding": 1}),
        ((1, 3, 9, 9), (3, 1, 3, 3), {"groups": 3, "padding": 3}),
        ((2, 12, 8, 8), (10, 6, 1, 1), {"groups": 2}),
        ((2, 5, 13, 12), (19, 5, 3, 2), {"stride": 2, "dilation": (1, 2)}),
        ((2, 18, 9, 9), (18, 1, 5, 5), {"groups": 18, "stride": 2}),
        ((2, 32, 20, 20), (32, 32, 3, 3), {"padding": 1}),
    ],
)
def test_convolutions_are_summed_in_float32(half, memory_format, image, filters, options):
    def run(tensors, weights=None):
        leaves = [tensor.requires_grad_() for tensor in tensors]
        y = F.conv2d(*leaves, **options)
        weights = torch.randn(y.shape).to(half) if weights is None else weights
        return weights, y, *torch.autograd.grad(y, leaves, weights)

    tensors = [torch.randn(shape).to(half) for shape in (image, filters, filters[:1])]
    tensors[0] = tensors[0].contiguous(memory_format=memory_format)
    found = run(tensors)
    expected = run([tensor.detach().double() for tensor in tensors], found[0])
    for result, wanted in zip(found, map(to_numpy, expected), strict=True):
        slack = 1e-5 * np.abs(wanted).max()
        np.testing.assert_allclose(to_numpy(result), wanted, torch.finfo(half).eps / 2, slack)
