import itertools
from functools import partial

import numpy as np
from scipy import spatial, special, stats

import sampan as torch
from harness import Call, Data, Index, OpCase, Raises, Values
from harness.dtypes import to_real
from sampan.nn import functional as F

Case = partial(OpCase, sizes=(5,))
Positive = partial(Data, low=0.2, high=3)
Signs = partial(Data, make=lambda rng, shape: rng.choice([-1.0, 1.0], shape), grad=False)
Integers = partial(Values, dtype=torch.int64)
Small = partial(Data, low=1, high=2, dtype=torch.int64)


def loss_case(name, losses, samples, **options):
    def reference(*args, reduction="mean", **kwargs):
        each = np.asarray(losses(*args, **kwargs))
        divisor = {"mean": each.size, "sum": 1, "batchmean": len(args[0])}.get(reduction)
        return each if reduction == "none" else each.sum() / np.float64(divisor)

    return Case(name, reference=reference, samples=samples, **options)


def hinge(x):
    return np.maximum(x, 0)


def cosine(a, b, dim=1):
    a, b = np.broadcast_arrays(a, b)
    return (a * b).sum(dim) / np.linalg.norm(a, axis=dim) / np.linalg.norm(b, axis=dim)


def distance(a, b, p=2):
    return np.linalg.norm(a - b + 1e-6, p, -1)


def multilabel_hinge(x, labels):
    losses = []
    for scores, row in zip(np.atleast_2d(x), np.atleast_2d(labels).tolist(), strict=True):
        own = row[: [*row, -1].index(-1)]
        losses.append(hinge(1 - scores[own, None] + np.delete(scores, own)).sum() / len(row))
    return np.reshape(losses, x.shape[:-1])


def triplet(a, p, n, swap=False):
    return hinge(1 + distance(a, p) - np.minimum(distance(a, n), distance(p if swap else a, n)))


def multi_margin(x, target, p=1, margin=1, weight=None):
    excess = hinge(margin - np.take_along_axis(x, target[:, None], 1) + x) ** p
    return (excess.sum(1) - margin**p) / x.shape[1] * (1 if weight is None else weight[target])


def poisson(x, t, log_input=True, full=False):
    stirling = np.where(t > 1, t * np.log(t) - t + np.log(2 * np.pi * t) / 2, 0) if full else 0
    return (np.exp(x) - t * x if log_input else x - t * np.log(x + 1e-8)) + stirling


def gaussian(x, t, var, full=False):
    return -stats.norm.logpdf(t, x, np.sqrt(var)) - (0 if full else np.log(2 * np.pi) / 2)


def ctc(scores, targets, steps, lengths, blank=0, reduction="mean", zero_infinity=False):
    """Adds up every path."""
    labels = targets if targets.ndim == 2 else np.split(targets, np.cumsum(lengths))
    losses = np.zeros(len(steps))
    for i, count in enumerate(steps):
        paths = [
            scores[np.arange(count), i, path].sum()
            for path in itertools.product(range(scores.shape[2]), repeat=count)
            if [k for k, _ in itertools.groupby(path) if k != blank] == [*labels[i][: lengths[i]]]
        ]
        losses[i] = -special.logsumexp(paths) if paths else 0 if zero_infinity else np.inf
    return losses if reduction == "none" else np.mean(losses / np.maximum(lengths, 1))


def ctc_call(targets, steps, lengths, *options):
    scores = Data(4, 2, 3, low=-3, high=0)
    return Call(scores, Integers(targets), Integers(steps), Integers(lengths), *options)


CASES = [
    Case(
        "cosine_similarity",
        reference=cosine,
        samples=lambda n: [Call(Data(n, 4), Data(1, 4)), Call(Data(3, 2), Data(2), dim=0)],
    ),
    Case(
        "pairwise_distance",
        reference=distance,
        samples=lambda n: [Call(Data(n, 4), Data(n, 4)), Call(Data(3, 2), Data(2), 3)],
        result=to_real,
    ),
    loss_case(
        "kl_div",
        lambda x, t, log_target=False: (
            np.exp(t) * (t - x) if log_target else special.xlogy(t, t) - t * x
        ),
        lambda n: [
            Call(Data(n, 3), Positive(n, 3), reduction="batchmean"),
            Call(Data(3), Values([0.0, 0.5, 0.5], grad=False), reduction="none"),
            Call(Data(2, 3), Data(2, 3, high=0), log_target=True),
        ],
    ),
    loss_case(
        "huber_loss",
        lambda x, t, delta=1: special.huber(delta, x - t),
        lambda n: [
            Call(Data(n, 3), Data(n, 3), delta=2.0),
            Call(Data(4), Data(4), reduction="none"),
        ],
        errors=[Raises(RuntimeError, "delta", Call(Data(4), Data(4), delta=0.0))],
    ),
    loss_case(
        "soft_margin_loss",
        lambda x, t: np.logaddexp(0, -x * t),
        lambda n: [Call(Data(n, 3), Signs(n, 3))],
    ),
    loss_case(
        "margin_ranking_loss",
        lambda a, b, t, margin: hinge(margin - t * (a - b)),
        lambda n: [Call(Data(n), Data(n), Signs(n), 0.5, reduction="sum")],
    ),
    loss_case(
        "hinge_embedding_loss",
        lambda x, t: np.where(t == 1, x, hinge(1 - x)),
        lambda n: [Call(Data(n, 3), Signs(n, 3))],
    ),
    loss_case(
        "cosine_embedding_loss",
        lambda a, b, t, margin: np.where(t == 1, 1 - cosine(a, b), hinge(cosine(a, b) - margin)),
        lambda n: [Call(Data(n, 3), Data(n, 3), Signs(n), -0.2)],
    ),
    loss_case(
        "triplet_hinge",
        triplet,
        lambda n: [Call(Data(n, 3), Data(n, 3), Data(n, 3), swap=s) for s in (False, True)],
        function=F.triplet_margin_loss,
        skip={"complex": "the distances of complex points are real"},
    ),
    loss_case(
        "multilabel_soft_margin_loss",
        lambda x, t, weight: (weight * (np.logaddexp(0, x) - t * x)).mean(1),
        lambda n: [Call(Data(n, 3), Data(n, 3, low=0, high=1), Positive(3))],
    ),
    loss_case(
        "multi_margin_loss",
        multi_margin,
        lambda n: [
            Call(Data(n, 4), Index(n, below=4)),
            Call(Data(3, 4), Index(3, below=4), 2, 0.5, Positive(4), reduction="none"),
        ],
        errors=[Raises(IndexError, "targets", Call(Data(1, 4), Integers([4])))],
    ),
    loss_case(
        "poisson_nll_loss",
        poisson,
        lambda n: [
            Call(Data(n, 3, high=2), Positive(n, 3)),
            Call(Positive(6), Positive(6), False, True),
        ],
    ),
    loss_case(
        "gaussian_nll_loss",
        gaussian,
        lambda n: [
            Call(Data(n, 3), Data(n, 3), Positive(n, 1)),
            Call(Data(3), Data(3), Positive(3), True),
        ],
        errors=[Raises(RuntimeError, "var", Call(Data(1), Data(1), Values([-1.0])))],
    ),
    Case(
        "ctc_loss",
        reference=ctc,
        samples=lambda n: [
            ctc_call([[1, 1], [2, 0]], [4, 3], [2, 1]),
            Call(Data(3, n, 3, high=0), Small(n, 2), Small(n, low=3, high=3), Small(n), 0, "none"),
            ctc_call([0, 1, 0], [4, 2], [3, 0], 2, "none"),
            ctc_call([[1, 1], [2, 1]], [2, 2], [2, 2], 0, "none", True),
        ],
        edges=[ctc_call([[1, 1], [2, 1]], [2, 2], [2, 2], 0, "none")],
        errors=[Raises(IndexError, "input_lengths", ctc_call([[1], [1]], [5, 1], [1, 1]))],
    ),
    loss_case(
        "multilabel_margin_loss",
        multilabel_hinge,
        lambda n: [
            Call(Data(n, 4), Data(n, 4, low=-1, high=3, dtype=torch.int64), reduction="none"),
            Call(Data(4), Integers([3, 0, -1, 1])),
        ],
        errors=[Raises(IndexError, "targets", Call(Data(2), Integers([0, 2])))],
    ),
    Case(
        "pdist",
        reference=lambda x, p: spatial.distance.pdist(x, "minkowski", p=p),
        samples=lambda n: [Call(Data(4, n + 1), 2.0), Call(Data(3, 2), 3.0)],
        errors=[Raises(RuntimeError, "matrix", Call(Data(3)))],
    ),
    Case(
        "linear_cross_entropy",
        reference=lambda x, w, t: -special.log_softmax(x @ w.T, 1)[range(len(t)), t].mean(),
        samples=lambda n: [Call(Data(3, n, low=-1, high=1), Data(4, n), Index(3, below=4))],
        dtypes=[torch.float64],
        skip={"complex": "cross_entropy refuses them"},
    ),
]
