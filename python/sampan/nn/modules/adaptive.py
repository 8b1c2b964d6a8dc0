"""A softmax over many classes that spends little on the rare ones."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import sampan
from sampan import Tensor
from sampan.nn.modules.container import ModuleList, Sequential
from sampan.nn.modules.linear import Linear
from sampan.nn.modules.module import Module
from sampan.nn.modules.utils import _Device, _DType

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _Scored(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Module):
    """Classes, most frequent first, are cut into a head and clusters (Grave and others, 2017).

    Each cluster sees the input through a layer `div_value` times narrower than the last one's.
    """

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: _Device = None,
        dtype: _DType = None,
    ) -> None:
        super().__init__()
        self.cutoffs = [*cutoffs, n_classes]
        if not cutoffs or any(a >= b for a, b in itertools.pairwise([0, *self.cutoffs])):
            raise ValueError(
                f"cutoffs must rise strictly from above 0 to below {n_classes}, got {cutoffs}"
            )
        self.in_features, self.n_classes = in_features, n_classes
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters = cutoffs[0], len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for depth, (start, end) in enumerate(itertools.pairwise(self.cutoffs), 1):
            widths = in_features, int(in_features // div_value**depth), end - start
            layers = (Linear(a, b, False, device, dtype) for a, b in itertools.pairwise(widths))
            self.tail.append(Sequential(*layers))

    def reset_parameters(self) -> None:
        """Draw new initial values."""
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _Scored:
        """Each target's log-probability, and minus their mean."""
        if input_.ndim not in (1, 2) or input_.shape[:-1] != target_.shape:
            raise RuntimeError(
                f"targets of shape {list(target_.shape)} do not label an input of shape "
                f"{list(input_.shape)}"
            )
        input, target = input_.reshape(-1, input_.size(-1)), target_.reshape(-1)
        if ((target < 0) | (target >= self.n_classes)).any():
            raise RuntimeError(
                f"targets must be from 0 to {self.n_classes - 1}, but they go from "
                f"{int(target.min())} to {int(target.max())}"
            )
        in_head, within = target.clone(), input.new_zeros(len(target))
        for i, (start, end) in enumerate(itertools.pairwise(self.cutoffs)):
            rows = ((target >= start) & (target < end)).nonzero().flatten()
            if len(rows):
                in_head[rows] = self.shortlist_size + i
                logs = self.tail[i](input[rows]).log_softmax(1)
                chosen = logs.gather(1, target[rows, None] - start)[:, 0]
                within = within.index_copy(0, rows, chosen)
        output = within + self.head(input).log_softmax(1).gather(1, in_head[:, None])[:, 0]
        return _Scored(output.reshape(target_.shape), -output.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probability of every class."""
        sizes = [self.shortlist_size] + [1] * self.n_clusters
        frequent, *clusters = self.head(input).log_softmax(-1).split(sizes, -1)
        pairs = zip(clusters, self.tail, strict=True)
        rare = [cluster + tail(input).log_softmax(-1) for cluster, tail in pairs]
        return sampan.cat([frequent, *rare], -1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class."""
        return self.log_prob(input).argmax(-1)
