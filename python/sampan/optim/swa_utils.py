"""Averages of a model's weights over training: stochastic weight averaging and moving averages."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import sampan
from sampan import Tensor
from sampan.nn import Module
from sampan.nn.modules.batchnorm import _BatchNorm
from sampan.optim._schedules import LRScheduler, _per_group, _require
from sampan.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

_Average: TypeAlias = Callable[[Tensor, Tensor, Any], Tensor]
_Update: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def _blend(decay: float | None, average: Tensor, current: Tensor, count: Any) -> Tensor:
    share = 1 / (int(count) + 1) if decay is None else 1 - decay
    return average + (current - average) * share


def _update_each(
    blend: _Average, averages: Sequence[Tensor], currents: Sequence[Tensor], count: Any
) -> None:
    with sampan.no_grad():
        for average, current in zip(averages, currents, strict=True):
            average.copy_(blend(average, current, count))


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """An `avg_fn` that keeps `decay` of the average at each update."""
    _require(0 <= decay <= 1, f"decay must be from 0 to 1, but it is {decay}")
    return functools.partial(_blend, decay)


def get_swa_avg_fn() -> _Average:
    """An `avg_fn` that weighs all updates alike."""
    return functools.partial(_blend, None)


def get_ema_multi_avg_fn(decay: float = 0.999) -> _Update:
    """`get_ema_avg_fn`, as a `multi_avg_fn`."""
    return functools.partial(_update_each, get_ema_avg_fn(decay))


def get_swa_multi_avg_fn() -> _Update:
    """`get_swa_avg_fn`, as a `multi_avg_fn`."""
    return functools.partial(_update_each, get_swa_avg_fn())


class AveragedModel(Module):
    """A copy of `model`, as `module`, whose parameters average those of each update.

    Its buffers are averaged too with `use_buffers`, and otherwise copied.
    """

    def __init__(
        self,
        model: Module,
        device: sampan.device | str | None = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _Update | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        _require(None in (avg_fn, multi_avg_fn), "give avg_fn or multi_avg_fn, and not both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", sampan.zeros((), dtype=sampan.int64).to(device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        """Take the present weights of `model` into the average."""
        ours, theirs = (
            [t.detach() for t in (*m.parameters(), *m.buffers())] for m in (self.module, model)
        )
        theirs = [given.to(own.device) for own, given in zip(ours, theirs, strict=True)]
        averaged = len(ours) if self.use_buffers else len(list(model.parameters()))
        if self.n_averaged == 0:
            averaged = 0
        else:
            each = functools.partial(_update_each, self.avg_fn or get_swa_avg_fn())
            (self.multi_avg_fn or each)(ours[:averaged], theirs[:averaged], self.n_averaged)
        for own, given in zip(ours[averaged:], theirs[averaged:], strict=True):
            own.copy_(given)
        self.n_averaged.add_(1)


def update_bn(
    loader: Iterable[Any], model: Module, device: sampan.device | str | None = None
) -> None:
    """Set each batch norm's running statistics to their averages over one pass through `loader`."""
    momenta = {m: m.momentum for m in model.modules() if isinstance(m, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        for layer in momenta:
            layer.reset_running_stats()
            layer.momentum = None
        model.train()
        with sampan.no_grad():
            for batch in loader:
                input = batch[0] if isinstance(batch, list | tuple) else batch
                model(input if device is None else input.to(device))
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Moves the rate to `swa_lr` over `anneal_epochs` steps, by 'cos' or 'linear', and keeps it."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        _require(
            anneal_strategy in ("cos", "linear") and anneal_epochs >= 0,
            f"SWALR: cannot anneal by {anneal_strategy!r} over {anneal_epochs} steps",
        )
        rates = _per_group(optimizer, "swa_lr", swa_lr)
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["swa_lr"] = rate
        self.anneal_epochs, self.anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _remaining(self, step: int) -> float:
        done = min(max(step, 0) / self.anneal_epochs, 1) if self.anneal_epochs else 1
        return (1 + math.cos(math.pi * done)) / 2 if self.anneal_strategy == "cos" else 1 - done

    def get_lr(self) -> list[float]:
        before, now = (self._remaining(self._step_count - back) for back in (2, 1))
        kept = now / before if before else 0
        pairs = zip(self.optimizer.param_groups, self._current(), strict=True)
        return [group["swa_lr"] + (lr - group["swa_lr"]) * kept for group, lr in pairs]
