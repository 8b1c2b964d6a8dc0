"""Builds examples/operation as a user would, and uses it like any other operation."""

import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.signal

import sampan as torch

SOURCE = Path(__file__).parents[2] / "examples" / "operation"


@pytest.fixture(scope="module")
def discounted_sum(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operation")
    prefix = f"-DCMAKE_PREFIX_PATH={torch.utils.cmake_prefix_path}"
    subprocess.run(["cmake", "-G", "Ninja", "-S", SOURCE, "-B", folder, prefix], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    for _ in range(2):
        torch.ops.load_library(folder / "libdiscounted_sum.so")
    return torch.ops.example.discounted_sum


def filtered(x, discount):
    return scipy.signal.lfilter([1], [1, -discount], x.numpy(force=True))


def test_values(discounted_sum):
    x = torch.randn(300, 200, dtype=torch.float64)
    for view in x, x.t(), x[5:, ::3], x[:1].expand(4, -1), x.float(), x[:0]:
        np.testing.assert_allclose(discounted_sum(view, 0.9), filtered(view, 0.9), atol=1e-4)
    backwards = discounted_sum(x, discount=0.5, reverse=True).flip(1)
    np.testing.assert_allclose(backwards, filtered(x.flip(1), 0.5), atol=1e-12)
    assert discounted_sum(x.to("meta"), 0.9).shape == x.shape


def test_derivatives_and_transforms(discounted_sum):
    def f(x):
        return discounted_sum(x.sin(), 0.7).square()

    x = torch.randn(2, 5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(f, x) and torch.autograd.gradgradcheck(f, x)
    torch.testing.assert_close(torch.vmap(f)(x), f(x))
    torch.testing.assert_close(torch.func.jacfwd(f)(x), torch.func.jacrev(f)(x))


def test_under_compile(discounted_sum):
    def f(x, discount):
        return discounted_sum((2 * x).tanh().t(), discount).exp().sum()

    compiled = torch.compile(f)
    for length, discount in (7, 0.5), (900, 0.5), (900, 0.25), (1000, 0.5):
        x = torch.randn(length, 100, dtype=torch.float64, requires_grad=True)
        result = compiled(x, discount)
        expected = np.exp(filtered((2 * x).tanh().t(), discount)).sum()
        assert result.item() == pytest.approx(expected, rel=1e-12)
        gradients = (torch.autograd.grad(y, x) for y in (result, f(x, discount)))
        torch.testing.assert_close(*gradients)
    with torch.profiler.profile() as profile:
        compiled(x, 0.5)
    assert "compiled::example.discounted_sum" in [event.key for event in profile.events()]


def test_it_is_described_and_pickled(discounted_sum):
    assert discounted_sum.__doc__.startswith("example.discounted_sum(input, discount, reverse=...)")
    assert pickle.loads(pickle.dumps(discounted_sum)) is discounted_sum


def test_errors(discounted_sum, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return discounted_sum(x, 0.5)

    with pytest.raises(RuntimeError, match="discounted_sum: input must be float32"):
        discounted_sum(torch.arange(3), 0.5)
    with pytest.raises(TypeError, match="missing the argument 'discount'"):
        discounted_sum(torch.ones(3))
    with pytest.raises(RuntimeError, match=r"cannot hold the operation example\.discounted_sum"):
        torch.export.export(Model(), (torch.ones(3),))
    with pytest.raises(OSError, match=r"absent\.so"):
        torch.ops.load_library(tmp_path / "absent.so")
    with pytest.raises(RuntimeError, match="no SAMPAN_LIBRARY block"):
        torch.ops.load_library(torch._C.__file__)
    assert not hasattr(torch.ops, "absent") and not hasattr(torch.ops.example, "absent")
