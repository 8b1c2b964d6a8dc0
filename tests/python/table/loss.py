import numpy as np
from scipy import special

import sampan as torch
from harness import Call, Data, Index, Mask, OpCase, Raises, Values, to_real
from table.softmax import log_softmax

INF = np.inf


def reduced(losses, reduction, shares=None):
    if reduction == "none":
        return losses
    divisor = np.float64(losses.size if shares is None else shares.sum())
    return losses.sum() / (divisor if reduction == "mean" else 1)


def nll_loss(x, target, weight=None, ignore_index=-100, reduction="mean", smoothing=0):
    x = np.moveaxis(x, min(1, x.ndim - 1), -1)
    weight = np.ones(x.shape[-1]) if weight is None else weight
    losses, shares = np.zeros(target.shape), np.zeros(target.shape)
    for at, label in np.ndenumerate(target):
        if label != ignore_index:
            shares[at] = weight[label]
            losses[at] = -(1 - smoothing) * weight[label] * x[at][label]
            losses[at] -= smoothing and smoothing * np.mean(weight * x[at])
    return reduced(losses, reduction, shares)


def cross_entropy(x, target, weight=None, ignore_index=-100, reduction="mean", label_smoothing=0):
    axis = min(1, x.ndim - 1)
    x = log_softmax(x, axis)
    if target.shape != x.shape:
        return nll_loss(x, target, weight, ignore_index, reduction, label_smoothing)
    mass = target * (1 - label_smoothing) + label_smoothing / x.shape[axis]
    terms = np.moveaxis(x * mass, axis, -1) * (1 if weight is None else weight)
    return reduced(-terms.sum(-1), reduction)


def distance(function):
    def reference(x, target, reduction="mean", weight=None, **options):
        losses = function(x - target, **options)
        return reduced(losses if weight is None else losses * weight, reduction, weight)

    return reference


def smooth(difference, beta=1):
    return special.huber(beta, difference) / beta if beta else np.abs(difference)


def binary_cross_entropy(p, target, weight=1, reduction="mean"):
    true, false = np.maximum(np.log(p), -100), np.maximum(np.log1p(-p), -100)
    return reduced(-weight * (target * true + (1 - target) * false), reduction)


def with_logits(x, target, weight=1, reduction="mean", pos_weight=1):
    true, false = special.log_expit(x), special.log_expit(-x)
    return reduced(-weight * (pos_weight * target * true + (1 - target) * false), reduction)


def labels(*values):
    return Values(values, dtype=torch.int64)


def unit(*shape):
    return Data(*shape, low=0.05, high=0.95)


def class_samples(n):
    weight = Data(4, low=0.5, grad=False)
    return [
        Call(Data(n, 4), Index(n, below=4)),
        Call(Data(n, 21), Index(n, below=21), reduction="sum"),
        Call(Data(n, 4), Index(n, below=4), weight, ignore_index=2),
        Call(Data(n, 4), Index(n, below=4), Data(4, low=0.5)),
        Call(Data(2, 4, n), Index(2, n, below=4), weight, reduction="none", ignore_index=0),
        Call(Data(n, 4, 2, 2), Index(n, 2, 2, below=4)),
        Call(Data(4), Index(below=4), reduction="none"),
    ]


CLASS_EDGES = [
    Call(Values([[1, -INF, 0.5], [-INF, -INF, 2]]), labels(0, 2)),
    Call(Values([[np.nan, 1], [-INF, 1], [3, 2]]), labels(255, 255, 1), ignore_index=255),
    Call(Data(2, 3), labels(-100, -100)),
    Call(Values([[6e4] * 3]), labels(1)),
]


def class_errors(name):
    return [
        Raises(IndexError, f"{name}.*5", Call(Data(2, 5), labels(5, 1))),
        Raises(IndexError, f"{name}.*-3", Call(Data(2, 5), labels(0, -3))),
        Raises(IndexError, name, Call(Data(2, 0), labels(0, 0))),
        Raises(ValueError, f"{name}.*batch", Call(Data(3, 5), labels(0, 1))),
        Raises(RuntimeError, f"{name}.*shape", Call(Data(2, 5, 3), labels(0, 1))),
        Raises(RuntimeError, f"{name}.*int64", Call(Data(2, 5), Data(2))),
        Raises(RuntimeError, f"{name}.*weight", Call(Data(2, 5), labels(0, 1), Data(4))),
        Raises(ValueError, f"{name}.*'avg'", Call(Data(2, 5), labels(0, 1), reduction="avg")),
    ]


def distance_case(name, function, more):
    return OpCase(
        name,
        reference=distance(function),
        result=to_real,
        samples=lambda n: [
            Call(Data(n, 3), Data(n, 3)),
            Call(Data(n, 3), Data(n, 3), reduction="none"),
            Call(Data(2, n), Data(2, n), reduction="sum"),
            Call(Data(n), Mask(n)),
            *(Call(Data(n), Data(n), **options) for options in more(n)),
        ],
        errors=[Raises(RuntimeError, f"{name}.*4", Call(Data(3), Data(4)))],
    )


def weighted(n):
    return [{"weight": Data(n, low=0.5, dtype=to_real)}]


CASES = [
    OpCase(
        "nll_loss",
        reference=nll_loss,
        samples=class_samples,
        edges=CLASS_EDGES,
        errors=class_errors("nll_loss"),
    ),
    OpCase(
        "cross_entropy",
        reference=cross_entropy,
        samples=lambda n: [
            *class_samples(n),
            Call(Data(n, 11), Index(n, below=11), label_smoothing=0.1),
            Call(
                Data(n, 3),
                Index(n, below=3),
                Data(3, low=0.5, grad=False),
                ignore_index=1,
                label_smoothing=0.25,
            ),
            Call(Data(n, 3), unit(n, 3)),
            Call(Data(2, 3, n), unit(2, 3, n), unit(3), reduction="none", label_smoothing=0.5),
        ],
        edges=CLASS_EDGES,
        errors=[
            *class_errors("cross_entropy"),
            Raises(RuntimeError, "smoothing.*2", Call(Data(1, 2), labels(0), label_smoothing=2)),
            Raises(RuntimeError, "ignore_index", Call(Data(1, 2), unit(1, 2), ignore_index=0)),
        ],
    ),
    distance_case("mse_loss", np.square, weighted),
    distance_case("l1_loss", np.abs, weighted),
    distance_case("smooth_l1_loss", smooth, lambda n: [{"beta": 3.0}, {"beta": 0.0}]),
    OpCase(
        "binary_cross_entropy",
        reference=binary_cross_entropy,
        samples=lambda n: [
            Call(unit(n, 3), unit(n, 3), reduction="none"),
            Call(unit(n, 3), unit(n, 3), Data(3)),
        ],
        edges=[0, 1e-30, 0.5, 1],
        errors=[
            Raises(RuntimeError, "binary_cross_entropy.*1.5", Call(Values([1.5]), unit(1))),
            Raises(RuntimeError, "targets.*-1", Call(unit(1), Values([-1]))),
            Raises(ValueError, r"target.*\[3, 1\]", Call(unit(3, 1), unit(3))),
            Raises(RuntimeError, "weight", Call(unit(3), unit(3), unit(2, 3))),
        ],
    ),
    OpCase(
        "binary_cross_entropy_with_logits",
        reference=with_logits,
        samples=lambda n: [
            Call(Data(n, 3), unit(n, 3)),
            Call(Data(n, 3), unit(n, 3), Data(n, 1), reduction="sum", pos_weight=unit(3)),
            Call(Values([0, 0, 0]), Values([0, 0.25, 1]), reduction="none"),
        ],
        edges=[
            Call(Values([-6e4, -90, 90, 6e4, np.nan]), Values([t] * 5), reduction="none")
            for t in (0, 0.5, 1)
        ],
        errors=[Raises(ValueError, r"target.*\[3, 1\]", Call(Data(3, 1), unit(3)))],
    ),
]
