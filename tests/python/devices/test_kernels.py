"""The paths of the GPU kernels that the operation table's small tensors do not reach."""

import itertools

import pytest

import sampan as torch
from harness import target
from sampan._cli.check_operations import compare
from sampan.nn import functional as F
from sampan.nn import fused

LARGE = {
    "packs": lambda x: x(64, 4096) * x(4096) + x(64, 1),
    "misaligned packs": lambda x: x(1 + 64 * 4096)[1:].view(64, 4096).softmax(1),
    "row too long for shared memory": lambda x: F.layer_norm(x(2, 70001), (70001,)),
    "three rounds of reduction": lambda x: x(5000, 2).sum(0),
    "two rounds of scan": lambda x: [x(70000).cumsum(0), (x(700) / 999 + 1).cumprod(0)],
    "long sort with ties": lambda x: x.indices(50, 5001).sort(descending=True, stable=True),
    "one crowded index": lambda x: F.embedding(x.indices(2, 3000), x(2, 3)),
    "rank beyond the usual": lambda x: x(*[2] * 9).permute(*range(8, -1, -1)) + x(*[2] * 9),
    "bands of causal attention": lambda x: F.scaled_dot_product_attention(
        x(1, 300, 4), x(1, 270, 4), x(1, 270, 4), is_causal=True
    ),
    "long inner dimension": lambda x: x(3, 5000) @ x(5000, 2),
}


@pytest.fixture
def gpu():
    with torch.accelerator.forbid_fallback():
        yield torch.device(target.device if target.is_gpu() else "opencl")


@pytest.mark.parametrize("name", LARGE)
def test_large(gpu, name):
    compare(LARGE[name], gpu)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("wanted", ["x", "w", "xw"])
@pytest.mark.parametrize("batch", [0, 2])
def test_depthwise_gradients(gpu, batch, wanted, dtype):
    def convolve(x):
        image = x(batch, 3, 9, 7, dtype=dtype).requires_grad_("x" in wanted)
        weight = x(6, 1, 3, 2, dtype=dtype).requires_grad_("w" in wanted)
        image = image.contiguous(memory_format=torch.channels_last)
        return F.conv2d(image, weight, None, (2, 1), (1, 2), (1, 2), groups=3)

    compare(convolve, gpu)


@pytest.mark.parametrize("present", list(itertools.product([False, True], repeat=4)))
def test_fused_layer_norm_with_any_of_its_tensors(gpu, present):
    def normalize(x):
        shapes = ((33,), (33,), (33,), (5, 33))
        w, b, bias, residual = (
            x(*s) if on else None for s, on in zip(shapes, present, strict=True)
        )
        return fused.fused_layer_norm(x(5, 33), w, b, 1e-5, 0.5, 1, bias, residual)

    compare(normalize, gpu)


def test_statistics_survive_a_large_mean(gpu):
    x = torch.tensor([[10000.0, 10001, 10002]], device=gpu)
    assert fused.fused_layer_norm(x, x[0] * 0 + 1, None, 0)[3].item() == pytest.approx(2 / 3)
    assert F.batch_norm(x.T, None, None, training=True, eps=1e-9)[2].item() == pytest.approx(
        1.5**0.5
    )


@pytest.mark.parametrize(
    "activation", [torch.sigmoid, torch.tanh, F.silu, F.gelu, F.softplus, None]
)
def test_high_derivatives(gpu, activation):
    def derivatives(x):
        point = x(9, dtype=torch.float64)
        found = [activation(point) if activation else F.gelu(point, approximate="tanh")]
        for _ in range(7):
            found += torch.autograd.grad(found[-1].sum(), point, create_graph=True)
        return found

    compare(derivatives, gpu)


def test_past_2_to_the_32_elements(gpu, everything):
    if not everything:
        pytest.skip("slow")
    row = torch.tensor([0, 0, 1], dtype=torch.uint8, device=gpu)
    assert row.expand(2**31 + 1, 3).sum().item() == 2**31 + 1
