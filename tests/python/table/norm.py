import numpy as np

import sampan as torch
from harness import WIDE_FLOATS, Call, Data, OpCase, Raises, Values


def affine(x, weight, bias):
    return x * (1 if weight is None else weight) + (0 if bias is None else bias)


def standard(x, axes, eps):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def per_channel(x, *vectors):
    return [v if v is None else v.reshape(-1, *[1] * (x.ndim - 2)) for v in vectors]


def layer_norm(x, shape, weight=None, bias=None, eps=1e-5):
    return affine(standard(x, tuple(range(-len(shape), 0)), eps), weight, bias)


def rms_norm(x, shape, weight=None, eps=0):
    power = (x * x).mean(tuple(range(-len(shape), 0)), keepdims=True)
    return affine(x / np.sqrt(power + eps), weight, None)


def batch_norm(x, mean, var, weight=None, bias=None, training=False, eps=1e-5):
    mean, var, weight, bias = per_channel(x, mean, var, weight, bias)
    axes = (0, *range(2, x.ndim))
    normal = standard(x, axes, eps) if training else (x - mean) / np.sqrt(var + eps)
    return affine(normal, weight, bias)


def running_statistics(x, mean, var, momentum):
    if x.size == 0:
        return mean, var
    axes = (0, *range(2, x.ndim))
    return mean + momentum * (x.mean(axes) - mean), var + momentum * (x.var(axes, ddof=1) - var)


def updated_statistics(x, mean, var, momentum):
    mean, var = mean.clone(), var.clone()
    torch.nn.functional.batch_norm(x, mean, var, training=True, momentum=momentum)
    return mean, var


def group_norm(x, groups, weight=None, bias=None, eps=1e-5):
    grouped = x.reshape(len(x), groups, np.prod(x.shape[1:]) // groups)
    return affine(standard(grouped, -1, eps).reshape(x.shape), *per_channel(x, weight, bias))


def normalize(x, p=2, dim=1, eps=1e-12):
    return x / np.maximum((np.abs(x) ** p).sum(dim, keepdims=True) ** (1 / p), eps)


def constant(n, **options):
    return Data(n, grad=False, **options)


def batches(n):
    return (n, 3), (2, 9, n), (n, 2, 2, 3), (2, 2, n, 7), (2, 2, 2, n, 2)


CASES = [
    OpCase(
        "layer_norm",
        reference=layer_norm,
        samples=lambda n: [
            Call(Data(n, 11), (11,), Data(11), Data(11)),
            Call(Data(2, n), (n,), None, Data(n), 0.5),
            Call(Data(2, 3, n), (3, n), Data(3, n)),
            Call(Data(n, low=2), (n,)),
        ],
        sizes=(5, 19, 67),
        edges=[
            Call(Values([[1, np.inf, 2], [np.nan, 1, 2], [1, 2, 4]]), (3,)),
            Call(Values([[10000, 10001, 10002]]), (3,)).only(*WIDE_FLOATS),
        ],
        errors=[
            Raises(RuntimeError, r"layer_norm.*\[2, 3\].*\[2\]", Call(Data(2, 3), (2,))),
            Raises(RuntimeError, "layer_norm", Call(Data(3), (1, 3))),
            Raises(RuntimeError, "layer_norm", Call(Data(3), ())),
            Raises(RuntimeError, "layer_norm.*weight.*4", Call(Data(3), (3,), Data(4))),
            Raises(RuntimeError, "layer_norm.*int64", Call(Data(3), (3,)), torch.int64),
            Raises(
                RuntimeError,
                "layer_norm.*bias.*float64",
                Call(Data(3), (3,), None, Data(3, dtype=torch.float64)),
                torch.float32,
            ),
        ],
    ),
    OpCase(
        "rms_norm",
        reference=rms_norm,
        samples=lambda n: [
            Call(Data(n, 11), (11,), Data(11), 1e-6),
            Call(Data(2, 3, n), (3, n)),
            Call(Data(2, n), (n,), Data(n), eps=2.0),
            Call(Data(2, n), (n,), Data(n, dtype=torch.bfloat16)),
        ],
        sizes=(5, 19, 67),
        edges=[Call(Values([[300, -900, 1200], [0, 0, 0], [np.inf, 1, 1]]), (3,), eps=1e-6)],
        errors=[Raises(RuntimeError, "rms_norm.*weight.*4", Call(Data(3), (3,), Data(4)))],
    ),
    OpCase(
        "batch_norm.training",
        reference=batch_norm,
        samples=lambda n: [
            *(Call(Data(*s), None, None, Data(s[1]), Data(s[1]), True) for s in batches(n)),
            Call(Data(4, n, low=2), None, None, training=True, eps=0.5),
        ],
        errors=[
            Raises(
                ValueError, r"batch_norm.*\[1, 3\]", Call(Data(1, 3), None, None, training=True)
            ),
            Raises(
                ValueError, "batch_norm.*eps", Call(Data(2, 3), None, None, training=True, eps=0)
            ),
            Raises(
                ValueError, "batch_norm.*running", Call(Data(2, 3), Data(3), None, training=True)
            ),
        ],
    ),
    OpCase(
        "batch_norm.evaluation",
        reference=batch_norm,
        samples=lambda n: [
            *(
                Call(Data(*s), constant(s[1]), constant(s[1], low=0.5), Data(s[1]), Data(s[1]))
                for s in batches(n)
            ),
            Call(Data(1, n), Data(n), Data(n, low=0.5), eps=0.5),
        ],
        errors=[
            Raises(RuntimeError, "batch_norm.*running_mean", Call(Data(2, 3), None, None)),
            Raises(RuntimeError, "batch_norm.*running_var.*4", Call(Data(2, 3), Data(3), Data(4))),
            Raises(RuntimeError, "batch_norm.*channel", Call(Data(3), Data(3), Data(3))),
        ],
    ),
    OpCase(
        "batch_norm.statistics",
        function=updated_statistics,
        reference=running_statistics,
        samples=lambda n: [
            Call(Data(*s, grad=False), constant(s[1]), constant(s[1]), 0.25) for s in batches(n)
        ],
        edges=[Call(Data(37, 3, low=3000, high=3004), Data(3), Data(3), 1.0)],
        skip={"vmap": "the examples cannot all update one set of running statistics"},
    ),
    OpCase(
        "group_norm",
        reference=group_norm,
        samples=lambda n: [
            Call(Data(n, 6), 2, Data(6), Data(6)),
            Call(Data(2, 4, n, 2), 4, Data(4), eps=0.5),
            Call(Data(2, 3, n), 1),
        ],
        errors=[
            Raises(RuntimeError, "group_norm.*5.*2", Call(Data(1, 5), 2)),
            Raises(RuntimeError, "group_norm.*0", Call(Data(1, 5), 0)),
        ],
    ),
    OpCase(
        "normalize",
        reference=normalize,
        samples=lambda n: [
            Call(Data(n, 3)),
            Call(Data(2, 3, n), 1, -1),
            Call(Data(2, 3, n), p=3, dim=(0, 2)),
            Call(Data(n, 3), eps=100.0),
            Call(Data(n, 3), dim=None),
        ],
        edges=[Call(Values([[0, 0], [6e4, 6e4]]))],
    ),
]
