"""The conformance suite's operations, whose values and gradients must be the CPU's.

Between them they reach every GPU kernel, on sizes that cross a warp, a block and a tile.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import sampan
from sampan import Tensor
from sampan.nn import functional as F
from sampan.nn import fused


class Inputs:
    """Makes the same tensors for every device, and remembers those that carry a gradient."""

    def __init__(self, device: sampan.device | str) -> None:
        self.device = device
        self.leaves: list[Tensor] = []
        self._numbers = np.random.default_rng(0)

    def __call__(self, *shape: int, dtype: sampan.dtype = sampan.float32) -> Tensor:
        values = sampan.from_numpy(self._numbers.uniform(-2, 2, shape))
        self.leaves.append(values.to(self.device, dtype).requires_grad_())
        return self.leaves[-1]

    def indices(self, below: int, *shape: int) -> Tensor:
        return sampan.from_numpy(self._numbers.integers(0, below, shape)).to(self.device)

    def weights_for(self, result: Tensor) -> Tensor:
        values = self._numbers.integers(-8, 8, tuple(result.shape)) / 8
        return sampan.tensor(values).to(self.device, result.dtype)


Operation = Callable[[Inputs], Tensor | Sequence[Tensor | None]]

# A line for one lane, lines around a warp and a wavefront, and one that a whole block loops over.
WIDTHS = (1, 31, 33, 63, 64, 65, 260, 1025, 2052)


def _lines(function: Callable[[Inputs, int], Tensor]) -> Operation:
    return lambda x: [function(x, width) for width in WIDTHS]


def _steps(optimizer: Callable[..., sampan.optim.Optimizer], **options: Any) -> Operation:
    def run(x: Inputs) -> Tensor:
        param = x(8, 36).detach().requires_grad_()
        stepper = optimizer([param], lr=0.1, weight_decay=0.1, **options)
        for _ in range(2):
            param.grad = x(8, 36).detach()
            stepper.step()
        return param.detach()

    return run


def _factoring(x: Inputs) -> list[Tensor]:
    matrices = x(2, 9, 9) / 4 + 3 * sampan.eye(9, device=x.device)
    factor = sampan.linalg.cholesky(matrices @ matrices.mT)
    return [sampan.linalg.solve(matrices.flip(1), x(9, 2)), sampan.cholesky_inverse(factor)]


def _decompositions(x: Inputs) -> list[Tensor]:
    """Vectors are multiplied back together, since their signs are arbitrary."""
    tall, square = x(2, 70, 3), x(5, 5)
    u, s, vh = sampan.linalg.svd(tall, full_matrices=False)
    values, vectors = sampan.linalg.eigh(square + square.T)
    return [*sampan.linalg.qr(x(270, 2)), s, u @ vh, vectors * values.abs() @ vectors.T]


def _special(x: Inputs) -> list[Tensor]:
    special = sampan.special
    functions = (sampan.digamma, special.erfcx, special.i0e, special.bessel_y1)
    return [*(f(x(9) + 3) for f in functions), sampan.igamma(x(9).detach() + 3, x(9) + 3)]


def _variates(x: Inputs) -> list[Tensor]:
    rates = x(9).detach().abs() * 30
    return [sampan.poisson(rates), sampan.binomial(rates * 9, rates / 60)]


def _recurrent(x: Inputs) -> list[Tensor]:
    cells = sampan.nn.LSTMCell(3, 5).to(x.device), sampan.nn.GRUCell(3, 5).to(x.device)
    return [*cells[0](x(2, 3), (x(2, 5), x(2, 5))), cells[1](x(2, 3), x(2, 5))]


def _compiled(x: Inputs) -> Tensor:
    def chain(a: Tensor, b: Tensor) -> Tensor:
        return ((a * b + 1).tanh() * (a > 0)).half()

    return sampan.compile(chain)(x(5, 8), x(8))


OPERATIONS: dict[str, Operation] = {
    "arithmetic": lambda x: (x(5, 1, 8) - x(3, 8)) * x(8, 3).T / 3,
    "functions": lambda x: [f(x(68)) for f in (sampan.exp, sampan.erf, F.gelu, F.silu, F.relu)],
    "dtypes": lambda x: [x(12).to(t) + 1 for t in (sampan.half, sampan.bfloat16, sampan.double)],
    "integers": lambda x: [(x.indices(99, 40).short() - 50) // 7, x.indices(9, 40) > 4],
    "complex numbers": lambda x: (sampan.complex(x(9), x(9)).exp().conj() / (2 + 1j)).cumsum(0),
    "fourier transforms": lambda x: [sampan.fft.rfft(x(2, 56)), sampan.fft.irfft(x(6, 2), 11, 0)],
    "cooperative factoring": _factoring,
    "cooperative decompositions": _decompositions,
    "matrix exponential": lambda x: sampan.linalg.matrix_exp(x(2, 4, 4)),
    "special functions": _special,
    "joining": lambda x: sampan.cat([x(3, 4).flip(0), x(4, 3).T], 1).unfold(1, 3, 1),
    "cooperative sums": _lines(lambda x, n: x(3, n).sum(1)),
    "cooperative extremes": _lines(lambda x, n: x(3, n).max(1).values),
    "reductions": lambda x: [x(300, 5).mean(0), x(20000).var(), x(3, 4).prod(1)],
    "running totals": lambda x: [x(2, 600).cumsum(1), x(7, 3).cumprod(0), *x(9, 2).cummax(0)],
    "sorting": lambda x: [*x(2, 300).sort(), *x(70, 2).topk(3, 0)],
    "indexing": lambda x: [x(6, 5, 2)[x.indices(6, 90), x.indices(5, 90)], x(50).gt(0).nonzero()],
    "scattering": lambda x: x(3, 9).scatter_add(1, x.indices(9, 3, 70), x(3, 70)),
    "embedding": lambda x: F.embedding(x.indices(11, 4, 9), x(11, 8)),
    "cooperative products": lambda x: [
        F.linear(x(2, 35, 33), x(67, 33), x(67)),
        x(3, 2, 5) @ x(3, 5, 4),
    ],
    "half products": lambda x: [
        x(5, 8, dtype=t) @ x(3, 8, dtype=t).T for t in (sampan.half, sampan.bfloat16)
    ],
    "other products": lambda x: [
        x(4, 3).double() @ x(3, 2).double(),
        x.indices(9, 3, 4) @ x.indices(9, 4, 2),
    ],
    "cooperative softmax": _lines(lambda x, n: x(3, n).softmax(1)),
    "cooperative cross-entropy": _lines(
        lambda x, n: F.cross_entropy(x(3, n), x.indices(n, 3), label_smoothing=0.1)
    ),
    "losses": lambda x: [
        F.nll_loss(x(6, 4).log_softmax(0), x.indices(4, 6)),
        F.binary_cross_entropy_with_logits(x(9), x(9).sigmoid()),
    ],
    "cooperative layer norm": _lines(lambda x, n: F.layer_norm(x(3, n), (n,), x(n), x(n))),
    "fused norms": lambda x: [
        *fused.fused_rms_norm(x(4, 36), x(36), None, 1e-5, 1, x(36), x(4, 36)),
        fused.fused_bias_dropout_residual_layer_norm(x(4, 36), x(4, 36), x(36), x(36)),
    ],
    "fused activations": lambda x: fused.fused_bias_act(x(3, 16), x(16), act_method="swiglu"),
    "batch norm": lambda x: F.batch_norm(x(4, 3, 5, 4), None, None, x(3), x(3), training=True),
    "attention": lambda x: F.scaled_dot_product_attention(
        x(2, 9, 8), x(2, 9, 8), x(2, 9, 4), is_causal=True
    ),
    "convolution": lambda x: F.conv2d(x(2, 4, 7, 6), x(6, 2, 3, 2), x(6), 2, 1, groups=2),
    "cooperative depthwise": lambda x: F.conv2d(
        x(2, 3, 19, 18), x(6, 1, 3, 3), None, 1, 1, groups=3
    ),
    "pooling": lambda x: [F.max_pool2d(x(1, 2, 7, 6), 3, 2), F.avg_pool2d(x(1, 2, 7, 6), 3, 2, 1)],
    "random numbers": lambda x: [
        sampan.randn(37, device=x.device),
        sampan.randint(-5, 10**12, (9,), device=x.device),
        F.dropout(x(37)),
        sampan.multinomial(x(2, 9).detach().abs(), 5, replacement=True),
    ],
    "variates": _variates,
    "recurrent cells": _recurrent,
    "sgd": _steps(sampan.optim.SGD, momentum=0.9),
    "adam": _steps(sampan.optim.AdamW),
    "adadelta": _steps(sampan.optim.Adadelta),
    "a compiled loop": _compiled,
}


def results_of(operation: Operation, device: sampan.device | str) -> list[Tensor]:
    sampan.manual_seed(0)
    inputs = Inputs(device)
    given = operation(inputs)
    results = [given] if isinstance(given, Tensor) else [r for r in given if r is not None]
    if graded := [result for result in results if result.requires_grad]:
        sampan.autograd.backward(graded, [inputs.weights_for(result) for result in graded])
    grads = [leaf.grad for leaf in inputs.leaves if leaf.grad is not None]
    return [tensor.detach().cpu() for tensor in (*results, *grads)]


def compare(operation: Operation, device: sampan.device) -> None:
    """Raise unless the operation's results and gradients on `device` are close to the CPU's."""
    cudnn = sampan.backends.cudnn
    with cudnn.flags(enabled=cudnn.enabled, allow_tf32=False):
        pairs = list(zip(results_of(operation, device), results_of(operation, "cpu"), strict=True))
    has_halves = any(wanted.dtype in (sampan.half, sampan.bfloat16) for _, wanted in pairs)
    for number, (found, wanted) in enumerate(pairs):
        if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
            raise AssertionError(f"result {number} has the wrong dtype or shape")
        if not wanted.numel():
            continue
        allowed = 0.0
        if wanted.dtype.is_floating_point or wanted.dtype.is_complex:
            allowed = (2**-7 if has_halves else 2**-16) * max(1.0, float(wanted.abs().max()))
        error = float((found.cdouble() - wanted.cdouble()).abs().max())
        if not error <= allowed:
            raise AssertionError(f"result {number} is off by {error:.3g}")
