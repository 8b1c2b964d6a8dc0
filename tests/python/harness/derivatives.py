"""Derivatives of a trial, and their comparison with finite differences."""

import numpy as np

import sampan as torch
from harness import target
from harness.dtypes import COMPLEX, INEXACT, to_numpy
from harness.layouts import place, representable

STEP = 1e-6


def differentiable(trial):
    """The positions of the tensors that carry a gradient."""
    return [
        i
        for i, d in enumerate(trial.data)
        if d.grad and (callable(d.dtype) or trial.dtypes[i] == trial.dtype)
    ]


def direction_for(rng, array):
    """A random step that keeps a real array real."""
    real = rng.uniform(-1, 1, array.shape)
    return np.asarray(
        real + 1j * rng.uniform(-1, 1, array.shape) if np.iscomplexobj(array) else real
    )


def products(a, b):
    """The terms of the inner product in which a complex number is a pair of real ones."""
    return np.real(np.conj(a) * b)


def as_function(trial, function=None, dtypes=INEXACT):
    """The trial as a function from its differentiable tensors to its results in `dtypes`."""
    positions = differentiable(trial)

    def run(inputs):
        tensors = trial.tensors()
        for i, tensor in zip(positions, inputs, strict=True):
            tensors[i] = tensor
        if function or trial.case.mutates:
            tensors[0] = tensors[0].clone()
        return [r for r in trial.run(tensors, function) if r.dtype in dtypes]

    return run


def cotangents(results, layout="contiguous"):
    """Fixed weights for results, which every floating dtype holds exactly."""
    rng = np.random.default_rng(1)

    def draw(result):
        return rng.integers(-64, 64, tuple(result.shape)) / 64 + 1 / 128

    drawn = (draw(r) + 1j * draw(r) if r.dtype in COMPLEX else draw(r) for r in results)
    return [representable(np.asarray(weights), layout) for weights in drawn]


def pull_back(results, inputs, weights, create_graph=False):
    """The gradient of each input, zero where none arrives."""
    live = [i for i, r in enumerate(results) if r.requires_grad]
    grads = [None] * len(inputs)
    if live:
        outputs, seeds = [results[i] for i in live], [weights[i] for i in live]
        grads = torch.autograd.grad(
            outputs, inputs, seeds, create_graph=create_graph, allow_unused=True
        )
    for x, grad in zip(inputs, grads, strict=True):
        assert grad is None or (grad.shape, grad.dtype) == (x.shape, x.dtype)
    return [torch.zeros_like(x) if g is None else g for x, g in zip(inputs, grads, strict=True)]


def gradients(trial, function=None, only=None, layout="contiguous"):
    """First derivatives as arrays, of every differentiable tensor or only of the given one."""
    tensors = trial.tensors()
    inputs = [tensors[i].detach() for i in differentiable(trial)]
    wanted = [x.requires_grad_() for i, x in enumerate(inputs) if only in (None, i)]
    results = as_function(trial, function)(inputs)
    weights = [
        place(w, r.dtype, layout)[0]
        for w, r in zip(cotangents(results, layout), results, strict=True)
    ]
    return [to_numpy(grad) for grad in pull_back(results, wanted, weights)]


def leaves(arrays):
    return [target.tensor(np.array(a, np.result_type(a, float))).requires_grad_() for a in arrays]


def gradient_function(function, arrays):
    """function's gradient as a function of its inputs and its weights, and a point to try."""
    count = len(arrays)

    def gradient(inputs):
        results = function(inputs[:count])
        return pull_back(results, inputs[:count], inputs[count:], create_graph=True)

    return gradient, [*arrays, *cotangents(function(leaves(arrays)))]


def check_finite_differences(function, arrays):
    """Compares the derivative along a random direction in each float64 or complex128 input."""
    inputs = leaves(arrays)
    results = function(inputs)
    weights = cotangents(results)
    grads = pull_back(results, inputs, [target.tensor(w) for w in weights])
    rng = np.random.default_rng(2)
    for i, (array, grad) in enumerate(zip(arrays, grads, strict=True)):
        direction = direction_for(rng, array)
        above, below = (
            function(leaves([*arrays[:i], array + step * direction, *arrays[i + 1 :]]))
            for step in (STEP, -STEP)
        )
        numeric = 0.0
        for high, low, weight in zip(above, below, weights, strict=True):
            high, low = to_numpy(high), to_numpy(low)
            moved = high != low  # an infinity that stays put has no slope
            numeric += np.sum(products(weight[moved], high[moved] - low[moved])) / (2 * STEP)
        terms = products(to_numpy(grad), direction)
        assert abs(terms.sum() - numeric) <= 1e-6 * (1 + np.abs(terms).sum()), (
            f"input {i}: the derivative is {terms.sum()}, but finite differences give {numeric}"
        )
