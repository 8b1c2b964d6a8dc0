"""The paths of the GPU kernels that the operation table's small tensors do not reach."""

import itertools
import re

import numpy as np
import pytest
import scipy.linalg
import scipy.special

import sampan as torch
from harness import factorisations, native, target
from opgen.schema import read_family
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


def test_the_primitives_without_a_kernel():
    """As docs/devices.md lists them. Transfers and collectives need none."""
    sources = native.ROOT.glob("src/backends/*/*.cpp")
    text = "".join(path.read_text() for path in sources if path.parent.name != "cpu")
    if not text:
        pytest.skip("the sources are not here")
    served = set(re.findall(r"(?:GPU_KERNEL\(|\{&op::|register_kernel<op::)(\w+)", text))
    schema = [op for path in native.ROOT.glob("ops/*.yaml") for op in read_family(path)]
    missing = {op.name for op in schema if op.kind == "primitive" and op.struct not in served}
    missing -= {"_recurrence_backward"}  # It follows only the CPU's kernel for _recurrence.
    assert {n for n in missing if not n.startswith("_comm_")} == {"_eig", "_ldl", "_ldl_solve"}


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
def test_large_factorisations(gpu, dtype, everything):
    factorisations.check_square(2, 131 if everything else 67, dtype, gpu)
    for rows, columns in [(70, 33), (18, 81)] + [(300, 70), (66, 150)] * everything:
        factorisations.check_rectangle(2, rows, columns, dtype, gpu)


@pytest.mark.parametrize("n", [3, 70])
def test_matrices_that_cannot_be_factored(gpu, n):
    factorisations.check_failures(n, gpu)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_awkward_spectra(gpu, dtype):
    a, eye = factorisations.draw((6, 6), dtype), torch.eye(6, dtype=dtype)
    graded = a * torch.logspace(0, -100, 6, dtype=torch.double)
    low_rank, ones = a[:, :2] @ a[:2], torch.ones_like(a)
    stack = [a * 1e300, a * 1e-290, a * 0, ones, ones.triu(1), eye, eye.flip(0), low_rank]
    stack = torch.stack([*stack, graded, graded.T, torch.linalg.qr(a).Q])
    for matrices in (stack, stack[..., :5], stack[:, :1]):
        factorisations.check_orthogonal(matrices, gpu)
    for matrices in (stack, stack[:, :5, :5], stack[:, :1, :1]):
        factorisations.check_eigh(matrices + matrices.mH, gpu)
    u, _, vh = torch.linalg.svd(torch.empty(2, 0, 3, dtype=dtype, device=gpu))
    assert u.shape == (2, 0, 0) and vh.cpu().equal(eye[:3, :3].expand(2, 3, 3))


def test_exponentials_of_every_size(gpu):
    a = np.array([[[0, 0], [0, 0]], [[-50, 1], [0, -51]], [[1, 1e9], [0, -1]], [[0, 30], [-30, 0]]])
    found = torch.linalg.matrix_exp(torch.tensor(a, device=gpu)).cpu()
    np.testing.assert_allclose(found, scipy.linalg.expm(a), rtol=1e-12)


@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1"])
def test_bessel_functions_on_both_sides_of_each_method(gpu, name):
    x = np.concatenate([np.geomspace(1e-300, 1, 200), np.linspace(1, 40, 400), [1e3, 1e6]])
    found = getattr(torch.special, f"bessel_{name}")(torch.tensor(x, device=gpu)).cpu()
    wanted = getattr(scipy.special, f"{name[0]}v")(int(name[1]), x)
    np.testing.assert_allclose(found, wanted, rtol=2e-13, atol=2e-15)


def test_gamma_variates_and_their_slopes(gpu):
    def draw(x):
        shapes = (x(50, dtype=torch.double) * 3).exp()
        return torch.distributions.Gamma(shapes, shapes * 0 + 1).rsample()

    compare(draw, gpu)


def test_past_2_to_the_32_elements(gpu, everything):
    if not everything:
        pytest.skip("slow")
    row = torch.tensor([0, 0, 1], dtype=torch.uint8, device=gpu)
    assert row.expand(2**31 + 1, 3).sum().item() == 2**31 + 1
