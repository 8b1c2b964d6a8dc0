"""The fused operations, forward and backward. PyTorch runs the same formulas."""

import functools

import torch
from torch.nn import functional as F

import steps
from networks import randn

ROWS, COLUMNS = 2048, 1024
MATRIX, VECTOR = (ROWS, COLUMNS), (COLUMNS,)


def _step(ours, formula, shapes, matrices, compared=slice(None)):
    if hasattr(torch.nn, "fused"):
        function = functools.partial(ours, torch.nn.fused)
    else:
        function = steps.prepare(formula)
    inputs = [randn(*shape).requires_grad_() for shape in shapes]
    weights = [randn(*result.shape) for result in function(*inputs)]

    def step():
        return torch.autograd.grad(function(*inputs), inputs, weights)[compared]

    return steps.moving(step, matrices * ROWS * COLUMNS * 4)


def fused_layer_norm():
    """Reads x and the residual and writes two results; reads their gradients and the sum."""

    def ours(fused, x, residual, bias, weight, shift):
        return fused.fused_layer_norm(x, weight, shift, 1e-5, bias=bias, residual=residual)[:2]

    def formula(x, residual, bias, weight, shift):
        h = x + bias + residual
        return F.layer_norm(h, VECTOR, weight, shift, 1e-5), h

    return _step(ours, formula, [MATRIX] * 2 + [VECTOR] * 3, 8)


def fused_rms_norm():
    def ours(fused, x, residual, bias, weight):
        return fused.fused_rms_norm(x, weight, None, 1e-5, 1, bias, residual)[:2]

    def formula(x, residual, bias, weight):
        h = x + bias + residual
        return F.rms_norm(h, VECTOR, weight, 1e-5), h

    return _step(ours, formula, [MATRIX] * 2 + [VECTOR] * 2, 8)


def fused_dropout_norm():
    """The frameworks draw different masks, on which only the last gradient does not depend."""

    def ours(fused, *tensors):
        return [fused.fused_bias_dropout_residual_layer_norm(*tensors, dropout_rate=0.1)]

    def formula(x, residual, bias, weight, shift):
        return [F.layer_norm(residual + F.dropout(x + bias, 0.1), VECTOR, weight, shift)]

    return _step(ours, formula, [MATRIX] * 2 + [VECTOR] * 3, 8, compared=slice(-1, None))


def _gated(activation):
    def apply(u):
        first, second = u.chunk(2, -1)
        return activation(first) * second

    return apply


def _bias_act(method, activation):
    def ours(fused, x, bias):
        return [fused.fused_bias_act(x, bias, act_method=method)]

    matrices = 4 if method.endswith("glu") else 5
    return _step(ours, lambda x, bias: [activation(x + bias)], [MATRIX, VECTOR], matrices)


_ACTIVATIONS = {
    "relu": F.relu,
    "gelu": F.gelu,
    "fast_gelu": functools.partial(F.gelu, approximate="tanh"),
    "swiglu": _gated(F.silu),
    "geglu": _gated(F.gelu),
}
CASES = {case.__name__: case for case in (fused_layer_norm, fused_rms_norm, fused_dropout_norm)} | {
    f"fused_{method}": functools.partial(_bias_act, method, activation)
    for method, activation in _ACTIVATIONS.items()
}
