"""Matrix products and attention at sizes that cross the kernels' tiles, blocks and threads."""

import subprocess
import sys

import numpy as np
import pytest

import sampan as torch
import sampan.nn.functional as F
from table.attention import attention

SIZES = [1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 49, 50, 64, 100, 130, 400, 800, 1100, 4200]


def on_any_threads(compute):
    """compute()'s tensors as arrays, after checking that the thread count changes no bit."""
    before, runs = torch.get_num_threads(), []
    try:
        for threads in 1, 2, 5:
            torch.set_num_threads(threads)
            runs.append([t.detach().numpy().copy() for t in compute()])
    finally:
        torch.set_num_threads(before)
    for run in runs[1:]:
        for actual, first in zip(run, runs[0], strict=True):
            np.testing.assert_array_equal(actual, first)
    return runs[0]


def random_matrix(rng, rows, columns, dtype):
    """Values, and a tensor of them that is row-major, column-major or strided."""
    values = rng.standard_normal((rows, columns)).astype(dtype)
    layout = rng.integers(5)
    if layout < 2:
        return values, torch.tensor(values)
    if layout < 4:
        return values, torch.tensor(values.T.copy()).T
    return values, torch.tensor(np.repeat(values, 2, 1))[:, ::2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_product_shapes(dtype):
    rng = np.random.default_rng(0)
    shapes = [s for s in rng.choice(SIZES, (500, 3)).tolist() if np.prod(s) < 5e6]
    for m, n, k in [*shapes, (64, 64, 2048), (300, 700, 500)]:
        added = [(1, 1), (1, n), (m, 1), (m, n)][rng.integers(4)]
        values, tensors = zip(
            *(random_matrix(rng, *shape, dtype) for shape in (added, (m, k), (k, n))), strict=True
        )
        term, a, b = (v.astype(np.float64) for v in values)
        plain, summed = on_any_threads(lambda t=tensors: [t[1] @ t[2], torch.addmm(*t)])
        tolerance = np.finfo(dtype).eps * 8 * (np.abs(a) @ np.abs(b) + np.abs(term))
        assert (np.abs(plain - a @ b) <= tolerance).all(), (m, n, k)
        assert (np.abs(summed - a @ b - term) <= tolerance).all(), (m, n, k)


@pytest.mark.parametrize("rows", [5, 16, 23, 64])
def test_packing_a_weight_changes_no_bit(rows):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(rows, 700), torch.randn(401, 700), torch.randn(401)
    first, *later = (F.linear(x, weight, bias) for _ in range(3))
    assert all(torch.equal(first, result) for result in later)


def test_a_long_dot_product_keeps_its_accuracy():
    tenths = torch.full((1 << 24,), 0.1)
    assert torch.dot(tenths, tenths).item() == pytest.approx((1 << 24) * 0.01, rel=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types_accumulate_in_float32(dtype):
    assert (torch.ones(8, 4096, dtype=dtype) @ torch.ones(4096, 8, dtype=dtype) == 4096).all()


@pytest.mark.parametrize("write", ["in place", "data", "view", "numpy"])
def test_a_packed_weight_follows_every_write(write):
    x, weight = torch.ones(8, 128), torch.ones(128, 128)
    shared = weight.numpy() if write == "numpy" else None
    for value in 1, 2, 3:
        for _ in range(3):
            assert (F.linear(x, weight) == 128 * value).all()
        target = {"in place": weight, "data": weight.data, "view": weight.T, "numpy": shared}[write]
        target += 1


def test_a_transposed_weight_gets_a_gradient_in_its_own_layout():
    weight = torch.ones(3, 4, requires_grad=True)
    (grad,) = torch.autograd.grad((torch.ones(2, 5, 4) @ weight.T).sum(), [weight])
    assert grad.is_contiguous()


def attention_gradients(q, k, v, grad, *args, **kwargs):
    weights = attention(q, k, np.eye(k.shape[-2]), *args, **kwargs)
    through = grad @ v.swapaxes(-1, -2)
    scores = weights * (through - (weights * through).sum(-1, keepdims=True)) * q.shape[-1] ** -0.5
    return [weights @ v, scores @ k, scores.swapaxes(-1, -2) @ q, weights.swapaxes(-1, -2) @ grad]


@pytest.mark.parametrize("masking", ["none", "causal", "bool", "padding", "lowest"])
@pytest.mark.parametrize(
    ("heads", "queries", "keys", "width", "value_width", "dtype"),
    [
        (3, 64, 64, 32, 32, np.float32),
        (5, 2, 301, 64, 150, np.float32),
        (2, 4, 3, 5, 7, np.float64),
        (2, 97, 300, 13, 21, np.float32),
        (2, 200, 110, 8, 70, np.float64),
        (2, 530, 520, 16, 16, np.float32),
    ],
)
def test_attention_tiles(heads, queries, keys, width, value_width, dtype, masking):
    rng = np.random.default_rng(0)
    shapes = [(queries, width), (keys, width), (keys, value_width), (queries, value_width)]
    arrays = [rng.standard_normal((1, n, heads, d)).astype(dtype) for n, d in shapes]
    # Rows see nothing until some key, and the first sees none at all.
    late = np.arange(keys) >= np.r_[keys, rng.integers(0, keys, queries - 1)][:, None]
    mask = {
        "bool": late,
        "padding": rng.random((heads, 1, keys)) < 0.7,
        "lowest": np.where(late, 0, np.finfo(dtype).min).astype(dtype),
    }.get(masking)
    causal = masking == "causal"

    def compute():
        *inputs, grad = (torch.tensor(a, requires_grad=True).transpose(1, 2) for a in arrays)
        given = None if mask is None else torch.tensor(mask)
        output = F.scaled_dot_product_attention(*inputs, given, is_causal=causal)
        return [output, *torch.autograd.grad(output, inputs, grad.detach())]

    wide = (a.astype(np.float64).swapaxes(1, 2) for a in arrays)
    expected = attention_gradients(*wide, mask, is_causal=causal)
    for actual, wanted in zip(on_any_threads(compute), expected, strict=True):
        assert np.abs(actual - wanted).max() <= 64 * np.finfo(dtype).eps * np.abs(wanted).max()


@pytest.mark.parametrize("queries", [2, 9])
def test_heads_join_again_without_a_copy(queries):
    heads = torch.ones(2, queries, 3, 4).transpose(1, 2)
    assert F.scaled_dot_product_attention(heads, heads, heads).transpose(1, 2).is_contiguous()


@pytest.mark.parametrize("queries", [1, 4, 5])
def test_attention_backward_has_the_forward_s_weights_at_large_scores(queries):
    torch.manual_seed(0)
    query, key = torch.randn(8, queries, 64) * 1e4, torch.randn(8, 300, 64) * 1e4
    value = torch.randn(8, 300, 64, requires_grad=True)
    torch.nn.functional.scaled_dot_product_attention(query, key, value).sum().backward()
    assert value.grad.sum(1).numpy() == pytest.approx(queries, rel=1e-6)


def test_attention_dropout_zeroes_weights_and_scales_the_rest():
    torch.manual_seed(0)
    zeros = torch.zeros(100, 4)
    weights = F.scaled_dot_product_attention(zeros, zeros, torch.eye(100), dropout_p=0.2).numpy()
    assert np.mean(weights == 0) == pytest.approx(0.2, abs=0.02)
    np.testing.assert_allclose(weights[weights != 0], 0.01 / 0.8, rtol=1e-6)


@pytest.mark.unsanitized("it measures memory")
def test_packed_weights_are_bounded():
    program = """
import sampan as torch
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096
x, weights = torch.ones(8, 2048), [torch.ones(4096, 2048) for _ in range(20)]
before = resident()
assert all((torch.nn.functional.linear(x, w) == 2048).all() for w in weights * 2)
print((resident() - before) >> 20)
"""
    assert 300 < int(subprocess.check_output([sys.executable, "-c", program])) < 500
