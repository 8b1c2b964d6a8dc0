"""Operations defined in Python."""

import numpy as np
import pytest

import sampan as torch
from sampan.library import custom_op, register_autograd, register_fake


def test_an_operation_in_numpy():
    @custom_op("tests::wave", mutates_args=(), device_types="cpu")
    def wave(x, rate=2.0, *, height=1.0):
        return torch.from_numpy(height * np.sin(rate * x.numpy(force=True)))

    def setup_context(ctx, inputs, keyword_only_inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.rate, ctx.height = inputs[1], keyword_only_inputs["height"]

    def backward(ctx, grad):
        return grad * ctx.height * ctx.rate * (ctx.rate * ctx.saved_tensors[0]).cos(), None

    x = torch.randn(5, dtype=torch.float64, requires_grad=True)
    with pytest.raises(RuntimeError, match="tests::wave has no derivative"):
        wave(x).sum().backward()
    with pytest.raises(NotImplementedError, match="no kernel for device 'meta'"):
        wave(x.to("meta"))
    register_autograd("tests::wave", backward, setup_context=setup_context)
    register_fake("tests::wave")(lambda x, rate, height: torch.empty_like(x))

    def f(x):
        return torch.ops.tests.wave(x + 1, height=3)

    assert torch.autograd.gradcheck(f, x) and torch.autograd.gradgradcheck(f, x)
    for variant in f, torch.compile(f), torch.vmap(lambda x: f(x[None])[0]):
        torch.testing.assert_close(variant(x), 3 * (2 * x + 2).sin())
    assert f(x.to("meta")).shape == (5,)


def test_refusals():
    with pytest.raises(ValueError, match="library::operation"):
        custom_op("wave", torch.sin, mutates_args=())
    with pytest.raises(NotImplementedError, match="cannot write"):
        custom_op("tests::fill", lambda x: None, mutates_args=["x"])
    with pytest.raises(ValueError, match="tests::absent"):
        register_fake("tests::absent")
    total = custom_op("tests::total", lambda terms: sum(terms), mutates_args=())
    with pytest.raises(NotImplementedError, match="positional"):
        total([torch.ones(1, requires_grad=True)])
