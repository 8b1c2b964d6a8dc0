"""sampan.nn.fused, beyond what the operation table checks."""

import itertools
import math

import numpy as np
import pytest

import sampan as torch
from harness import FLOATS, Scaled
from harness.dtypes import HALVES, to_numpy
from harness.tolerance import assert_close
from sampan.nn import functional as F
from sampan.nn.fused import (
    fused_bias_act,
    fused_bias_dropout_residual_layer_norm,
    fused_layer_norm,
    fused_rms_norm,
)
from table.fused import ACTIVATIONS

BOUNDS = {"quant_max_bound": 127, "quant_min_bound": -127}


@pytest.fixture(autouse=True, params=["kernel", "composite"])
def _both_ways(request):
    torch.manual_seed(0)
    with torch.backends.primitives_only(request.param == "composite"):
        yield


def near(tensor, expected, tolerance=1e-4):
    np.testing.assert_allclose(to_numpy(tensor), expected, atol=tolerance, rtol=0)


def test_worked_example():
    x, ones = torch.tensor([[1.0, 2, 3, 4]]), torch.ones(4)
    options = {"residual_alpha": 0.5, "bias": ones, "residual": torch.tensor([[2.0, 0, -2, 4]])}
    results = fused_layer_norm(x, ones, None, 0, **options)
    assert type(results) is tuple
    out, h, mean, variance = results
    assert (h.tolist(), mean.tolist(), variance.tolist()) == ([[3, 3, 3, 7]], [4], [3])
    near(out, [[-0.5774, -0.5774, -0.5774, 1.7321]])
    quantised = fused_layer_norm(x, ones, None, 0, **options, quant_scale=0.5, **BOUNDS)[0]
    assert (quantised.dtype, quantised.tolist()) == (torch.int8, [[-37, -37, -37, 110]])
    out, absent, inv_var = fused_rms_norm(h, ones, None, 0, 1)
    assert absent is None
    near(inv_var, [0.2294])
    near(out, [[0.6882, 0.6882, 0.6882, 1.6059]])


def test_activation_examples():
    near(fused_bias_act(torch.ones(1)), [0.8413447], 2e-7)
    near(fused_bias_act(torch.ones(1), act_method="fast_gelu"), [0.8411920], 2e-7)
    near(fused_bias_act(torch.tensor([1.0, -1, 2, 3]), act_method="swiglu"), [1.4621, -0.8068])
    shift, smooth = torch.tensor([3.0]), torch.tensor([2.0])
    assert fused_bias_act(-torch.ones(1), None, None, shift, smooth, "relu").tolist() == [6]
    x = torch.tensor([-1.0, 0, 1], requires_grad=True)
    assert torch.autograd.grad(fused_bias_act(x, act_method="relu").sum(), x)[0].tolist() == [
        0,
        0,
        1,
    ]


@pytest.mark.parametrize("method", ["relu", "gelu", "fast_gelu"])
def test_activations_at_the_extremes(method):
    x = torch.tensor([-3e38, -200, 200, 3e38, math.nan], requires_grad=True)
    y = fused_bias_act(x, act_method=method)
    np.testing.assert_array_equal(to_numpy(y), np.float32([0, 0, 200, 3e38, math.nan]))
    assert torch.autograd.grad(y, x, torch.ones(5))[0][:4].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_statistics(dtype):
    x = torch.randn(2, 3, 4, 5).to(dtype).requires_grad_()
    weight, rows = torch.ones(20, dtype=dtype), to_numpy(x).reshape(6, 20)
    _, _, mean, variance = fused_layer_norm(x, weight, None, 0.5, begin_norm_axis=2)
    inv_var = fused_rms_norm(x, weight, None, 0.5, -2)[2]
    expected = rows.mean(1), rows.var(1), ((rows**2).mean(1) + 0.5).reshape(2, 3) ** -0.5
    for found, wanted in zip((mean, variance, inv_var), expected, strict=True):
        assert found.dtype == torch.promote_types(dtype, torch.float32)
        assert not found.requires_grad
        assert_close(to_numpy(found), wanted, found.dtype, Scaled())


def test_variance_does_not_cancel():
    x = torch.tensor([[10000.0, 10001, 10002]])
    for residual in None, torch.zeros(1, 3):
        near(fused_layer_norm(x, torch.ones(3), None, 0, residual=residual)[3], [2 / 3], 1e-6)


def test_without_weight_and_bias_only_the_sum_is_taken():
    x, residual = torch.randn(2, 3), torch.randn(2, 3)
    out, *rest = fused_layer_norm(x, None, None, 0)
    assert rest == [None] * 3
    assert out.equal(x)
    assert out.data_ptr() != x.data_ptr()
    out, h, *rest = fused_layer_norm(x, None, None, 0, residual=residual)
    assert rest == [None] * 2
    out.zero_()
    assert h.equal(x + residual)


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_the_rounded_sum_is_what_is_normalised(dtype):
    x, residual, weight = torch.full((1, 8), 4096.0), torch.rand(1, 8), torch.ones(8)
    out, h, _, variance = fused_layer_norm(
        x.to(dtype), weight, None, 1, residual=residual.to(dtype)
    )
    assert (h.tolist(), out.tolist(), variance.item()) == (x.tolist(), [[0] * 8], 0)


@pytest.mark.parametrize(
    ("round_type", "expected"),
    [(0, [2, -2, 4, 0, 0, 0, 64, -128, 64]), (1, [3, -3, 4, 1, 0, 0, 64, -128, 64])],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_rounding(round_type, expected, dtype):
    values = [2.5, -2.5, 3.5, 0.5, 0.49999997, math.nan, math.inf, -math.inf, 1e20]
    shift = torch.tensor(values * 3, dtype=dtype, requires_grad=True)
    out = fused_bias_act(
        torch.zeros_like(shift),
        None,
        None,
        shift,
        None,
        "relu",
        "default",
        1 / 64,
        round_type,
        64,
        -128,
    )
    assert (out.tolist(), out.requires_grad) == (expected * 3, False)


def test_quantised_outputs_with_every_combination_of_tensors():
    x, residual = torch.randn(2, 7, 12)
    vectors = [(v, None) for v in torch.randn(3, 12)]
    for a, b, c, r in itertools.product(*vectors, (residual, None)):
        calls = [(fused_bias_act, (x, a, None, b, c))]
        if a is not None or b is not None:
            calls.append((fused_layer_norm, (x, a, b, 1e-5, 0.5, 1, c, r)))
        if a is not None:
            calls.append((fused_rms_norm, (x, a, b, 1e-5, 1, c, r)))
        for function, args in calls:
            plain, quantised = function(*args), function(*args, quant_scale=0.3, **BOUNDS)
            if function is not fused_bias_act:
                plain, quantised = plain[0], quantised[0]
            scaled = np.float32(127) * np.float32(0.3) * plain.numpy()
            np.testing.assert_array_equal(quantised.numpy(), np.rint(scaled).clip(-127, 127))


@pytest.mark.parametrize("quant_scale", [-1, 1])
def test_a_gradient_that_arrives_only_at_the_sum(quant_scale):
    leaves = x, weight, bias, residual = [
        torch.randn(shape, requires_grad=True) for shape in ((3, 5), (5,), (5,), (3, 5))
    ]
    h = fused_layer_norm(x, weight, None, 1e-5, 0.25, 1, bias, residual, quant_scale, **BOUNDS)[1]
    grad = torch.randn(3, 5)
    found = torch.autograd.grad(h, leaves, grad, allow_unused=True)
    assert found[1] is None
    for index, expected in (0, grad), (2, grad.sum(0)), (3, grad / 4):
        near(found[index], to_numpy(expected), 1e-6)


def test_a_gradient_shared_by_x_and_residual_is_accumulated_apart():
    x, residual = (torch.randn(3, 5, requires_grad=True) for _ in range(2))
    fused_rms_norm(x, torch.ones(5), None, 1e-5, 1, None, residual)[0].sum().backward()
    x.grad.zero_()
    assert residual.grad.abs().sum() > 0


def test_dropout_draws_what_plain_dropout_does():
    x, residual = torch.randn(2, 700, 37)
    state = torch.get_rng_state()
    found, after = fused_bias_dropout_residual_layer_norm(x, residual), torch.rand(3)
    torch.set_rng_state(state)
    near(found, to_numpy(F.layer_norm(residual + F.dropout(x), [37])), 1e-5)
    assert torch.rand(3).equal(after)
    torch.set_rng_state(state)
    fused_bias_dropout_residual_layer_norm(x, residual, dropout_rate=0)
    fused_bias_dropout_residual_layer_norm(x, residual, training=False, name="unused")
    assert torch.get_rng_state().equal(state)


def test_dequantisation_scales_have_a_gradient():
    x = torch.randint(-99, 99, (40, 6), dtype=torch.int32)
    scales = (torch.rand(6) / 50).requires_grad_()
    found = fused_bias_act(x, dequant_scales=scales, compute_dtype="fp32").sum()
    expected = F.gelu(x * scales.double()).sum()
    near(
        torch.autograd.grad(found, scales)[0],
        torch.autograd.grad(expected, scales)[0].numpy(),
        2e-3,
    )


def test_a_tensor_on_another_device_is_named():
    with pytest.raises(RuntimeError, match=r"fused_bias_act.*bias is on meta"):
        fused_bias_act(torch.ones(2), torch.ones(2, device="meta"))


def dropped(x, residual, bias, weight, shift):
    return [F.layer_norm(residual + F.dropout(x + bias, 0.25), weight.shape, weight, shift, 0.1)]


def centred(x, residual, bias, weight, shift):
    h = x + bias + residual / 2
    return F.layer_norm(h, weight.shape, weight, shift, 0.1), h


def rms(x, residual, bias, weight, shift):
    return F.rms_norm(h := x + bias + residual, weight.shape, weight, 0.1) + shift, h


def gated(x, residual, bias, weight, shift):
    return [(F.silu(x + bias) * (residual + bias) + shift) * weight]


FORMULAS = {
    dropped: lambda *t: [fused_bias_dropout_residual_layer_norm(*t, 0.25, 0.1)],
    centred: lambda x, r, b, w, s: fused_layer_norm(x, w, s, 0.1, 0.5, 1, b, r)[:2],
    rms: lambda x, r, b, w, s: fused_rms_norm(x, w, s, 0.1, 1, b, r)[:2],
    gated: lambda x, r, b, w, s: [
        fused_bias_act(torch.cat([x, r], 1), b.repeat(2), None, s, w, "swiglu")
    ],
}


def with_gradients(function, tensors):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    torch.manual_seed(1)
    results = function(*leaves)
    return [*results, *torch.autograd.grad(results, leaves, [tensors[0].abs()] * len(results))]


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula.__name__)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_rows_of_many_widths(formula, dtype):
    for rows, width in [(300, w) for w in (1, 31, 33, 63, 64, 65)] + [(70, 1025), (2, 30011)]:
        tensors = [t.to(dtype) for t in (*torch.randn(2, rows, width), *torch.randn(3, width))]
        expected = with_gradients(formula, [t.double() for t in tensors])
        for found, wanted in zip(with_gradients(FORMULAS[formula], tensors), expected, strict=True):
            assert_close(to_numpy(found), to_numpy(wanted), dtype, Scaled(64))


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula.__name__)
def test_float32_vectors_beside_half_rows(formula):
    tensors = [*torch.randn(2, 9, 20).half(), *torch.randn(3, 20)]
    found = with_gradients(FORMULAS[formula], tensors)
    assert [grad.dtype for grad in found[-5:]] == [tensor.dtype for tensor in tensors]
    expected = with_gradients(formula, [t.double() for t in tensors])
    for result, wanted in zip(found, expected, strict=True):
        assert_close(to_numpy(result), to_numpy(wanted), torch.float16, Scaled())


@pytest.mark.parametrize("formula", FORMULAS, ids=lambda formula: formula.__name__)
def test_threads_change_no_bit(formula):
    tensors, before, runs = (
        [*torch.randn(2, 600, 257), *torch.randn(3, 257)],
        torch.get_num_threads(),
        [],
    )
    try:
        for threads in 1, 3:
            torch.set_num_threads(threads)
            runs.append(with_gradients(FORMULAS[formula], tensors))
    finally:
        torch.set_num_threads(before)
    assert all(a.equal(b) for a, b in zip(*runs, strict=True))


@pytest.mark.parametrize("method", ACTIVATIONS)
def test_shapes_beyond_32_bits(method):
    out = fused_bias_act(torch.empty(2**22, 2**11, device="meta"), act_method=method)
    assert out.numel() == 2 ** (32 if method.endswith("glu") else 33)
