"""Distances, and the less common losses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from sampan._C import _functional, _private
from sampan._C._functional import cosine_similarity, huber_loss, pairwise_distance, pdist
from sampan._functions import as_tensor
from sampan._tensor import Tensor
from sampan.nn.functional._common import _reduction

__all__ = [
    "cosine_embedding_loss",
    "cosine_similarity",
    "ctc_loss",
    "gaussian_nll_loss",
    "hinge_embedding_loss",
    "huber_loss",
    "kl_div",
    "linear_cross_entropy",
    "margin_ranking_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "pairwise_distance",
    "pdist",
    "poisson_nll_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]

_Lengths: TypeAlias = Tensor | Sequence[int]


def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """The divergence of log-probabilities `input` from the distribution `target`."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.kl_div(input, target, reduction, log_target)


def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The logistic loss of targets that are 1 or -1."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.soft_margin_loss(input, target, reduction)


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of `target * (input1 - input2)`."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.margin_ranking_loss(input1, input2, target, margin, reduction)


def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Pulls distances to zero where `target` is 1, and beyond `margin` where it is -1."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.hinge_embedding_loss(input, target, margin, reduction)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Pulls cosines to one where `target` is 1, and below `margin` where it is -1."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.cosine_embedding_loss(input1, input2, target, margin, reduction)


def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The binary cross-entropy of logits, averaged over the classes."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.multilabel_soft_margin_loss(input, target, weight, reduction)


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of the target class against each other one."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.multi_margin_loss(input, target, p, margin, weight, reduction)


def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of counts."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.poisson_nll_loss(input, target, log_input, full, eps, reduction)


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """The triplet loss under any distance. `swap` also lets `positive` act as the anchor."""
    distance = pairwise_distance if distance_function is None else distance_function
    between = distance(positive, negative) if swap else None
    return _private.triplet_hinge(
        distance(anchor, positive), distance(anchor, negative), between, margin, reduction
    )


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Wants `positive` nearer to `anchor` than `negative` is, by `margin`."""
    return triplet_margin_with_distance_loss(
        anchor,
        positive,
        negative,
        distance_function=partial(pairwise_distance, p=p, eps=eps),
        margin=margin,
        swap=swap,
        reduction=_reduction(size_average, reduce, reduction),
    )


def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood under a normal distribution."""
    variance = var if isinstance(var, Tensor) else input.new_full((), var)
    return _functional.gaussian_nll_loss(input, target, variance, full, eps, reduction)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: _Lengths,
    target_lengths: _Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Connectionist temporal classification of (steps, [batch,] classes)."""
    batched = log_probs.ndim != 2
    labels, steps, sizes = (
        as_tensor(each, device=log_probs.device)
        for each in (targets, input_lengths, target_lengths)
    )
    scores = log_probs if batched else log_probs.unsqueeze(1)
    loss = _functional.ctc_loss(scores, labels, steps, sizes, blank, reduction, zero_infinity)
    return loss if batched else loss.squeeze()


def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of each label against each other class. A row's labels end at its first -1."""
    reduction = _reduction(size_average, reduce, reduction)
    return _functional.multilabel_margin_loss(input, target, reduction)


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: None = None,
) -> Tensor:
    """`cross_entropy` of a linear layer's output. The weight is (classes, ..., features)."""
    if options is not None:
        raise NotImplementedError("linear_cross_entropy: there are no options for chunking")
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = _functional.linear(input, linear_weight.flatten(0, -2), bias)
    logits = logits.unflatten(-1, linear_weight.shape[:-1])
    ignored = -100 if ignore_index is None else ignore_index
    return _functional.cross_entropy(logits, target, weight, ignored, reduction, label_smoothing)
