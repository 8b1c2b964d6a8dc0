"""The kinds of step that the benchmarks take. A step returns tensors to compare.

Its `traffic` is the bytes that it cannot avoid reading and writing, and `footprint` their extent.
"""

import torch
from torch import nn
from torch.nn import functional as F

from networks import randn


def prepare(function):
    """measure.py puts `compile` in its place."""
    return function


def size_of(tensors):
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def moving(step, traffic, footprint=None):
    step.traffic, step.footprint = traffic, footprint or traffic
    return step


def train(network, loss):
    optimizer = torch.optim.AdamW(network.parameters(), lr=1e-4, fused=True)
    first, *_, last = network.parameters()
    loss = prepare(loss)

    def step():
        value = loss()
        value.backward()
        results = [value, first.grad, *([] if last.grad is None else [last.grad])]
        optimizer.step()
        optimizer.zero_grad()
        return results

    # AdamW reads and writes each weight and its two moments.
    weights = size_of(network.parameters())
    return moving(step, 6 * weights, 3 * weights)


def classify(network, inputs, labels):
    return train(network, lambda: F.cross_entropy(network(inputs).flatten(0, -2), labels))


def weights_read(network):
    """A lookup reads next to nothing of its table."""
    layers = [layer for layer in network.modules() if not isinstance(layer, nn.Embedding)]
    return sum(size_of([*m.parameters(recurse=False), *m.buffers(recurse=False)]) for m in layers)


def infer(network, inputs):
    forward = prepare(network.eval())
    step = torch.no_grad()(lambda: [forward(inputs)])
    step.inference = network, inputs
    return moving(step, weights_read(network))


def differentiate(function, *shapes):
    inputs = [randn(*shape).requires_grad_() for shape in shapes]
    weights = randn(*function(*inputs).shape)
    function = prepare(function)
    # Each way reads the inputs; backward writes their gradients.
    given, made = size_of(inputs), size_of([weights])
    return moving(
        lambda: torch.autograd.grad(function(*inputs), inputs, weights),
        3 * given + 2 * made,
        2 * given + 2 * made,
    )
