"""The base class of schedules, and those that run once through."""

from __future__ import annotations

import math
import types
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sampan.optim.optimizer import Optimizer

__all__ = [
    "ConstantLR",
    "CosineAnnealingLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "StepLR",
]


def _groups(optimizer: Optimizer) -> list[dict[str, Any]]:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"a schedule needs an Optimizer, not {type(optimizer).__name__}")
    return optimizer.param_groups


def _per_group(optimizer: Optimizer, name: str, value: Any) -> list[Any]:
    count = len(_groups(optimizer))
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values for {count} parameter groups")
    return list(value)


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


class LRScheduler:
    """The base class: `get_lr()` gives each group's rate for step `last_epoch`."""

    # Subclasses read it, to warn those who call get_lr() for the current rate.
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        for number, group in enumerate(_groups(optimizer)):
            if last_epoch == -1:
                group.setdefault("initial_lr", float(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"resuming a schedule needs 'initial_lr' in param_groups[{number}]")
        self.optimizer = optimizer
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._step_count = 0
        self.step()

    def _current(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _scaled(self, factor: float) -> list[float]:
        return [lr * factor for lr in self._current()]

    def _set(self, rates: list[float]) -> None:
        for group, lr in zip(self.optimizer.param_groups, rates, strict=False):
            group["lr"] = lr
        self._last_lr = self._current()

    def get_lr(self) -> list[float]:
        """Compute the rates of step `last_epoch`. To read the rates, use `get_last_lr`."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def _get_closed_form_lr(self) -> list[float]:
        """The rates of step `last_epoch`, whatever the current ones are."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        """The rates that the last `step()` set."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Move to the next step, or jump to `epoch`."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._get_lr_called_within_step = True
        try:
            self._set(self.get_lr() if epoch is None else self._get_closed_form_lr())
        finally:
            del self._get_lr_called_within_step

    def state_dict(self) -> dict[str, Any]:
        """The schedule's settings and position. The rates are in the optimizer's state."""
        return {key: value for key, value in self.__dict__.items() if key != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict()` gave."""
        self.__dict__.update(state_dict)


class _FactorLR(LRScheduler):
    """A schedule that is the initial rate times `_factor(epoch)`."""

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def _change(self, epoch: int) -> float:
        """The ratio of the factor at `epoch` to the one before."""
        return self._factor(epoch) / self._factor(epoch - 1)

    def get_lr(self) -> list[float]:
        epoch = self.last_epoch
        return self._scaled(self._change(epoch) if epoch else self._factor(0))

    def _get_closed_form_lr(self) -> list[float]:
        return [lr * self._factor(self.last_epoch) for lr in self.base_lrs]


class StepLR(_FactorLR):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        _require(step_size > 0, f"StepLR: step_size must be positive, got {step_size}")
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _change(self, epoch: int) -> float:
        return 1.0 if epoch % self.step_size else self.gamma


class MultiStepLR(_FactorLR):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones = Counter(milestones)
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(milestone <= epoch for milestone in self.milestones.elements())

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones[epoch]


class ExponentialLR(_FactorLR):
    """Multiplies the rate by `gamma` every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch

    def _change(self, epoch: int) -> float:
        # A schedule made with last_epoch finds this step's rate in the optimizer already.
        return self.gamma if self._step_count > 1 else 1.0


class ConstantLR(_FactorLR):
    """Scales the rate by `factor` for the first `total_iters` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _require(0 < factor <= 1, f"ConstantLR: factor must be in (0, 1], got {factor}")
        self.factor = factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1.0


class LinearLR(_FactorLR):
    """Scales the rate by a factor that goes from `start_factor` to `end_factor`."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        _require(
            0 < start_factor <= 1 and 0 <= end_factor <= 1,
            f"LinearLR: {start_factor=} must be in (0, 1] and {end_factor=} in [0, 1]",
        )
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        if epoch >= self.total_iters:
            return self.end_factor
        return self.start_factor + (self.end_factor - self.start_factor) * epoch / self.total_iters

    def _change(self, epoch: int) -> float:
        return 1.0 if epoch > self.total_iters or self._step_count == 1 else super()._change(epoch)


class LambdaLR(LRScheduler):
    """The initial rate times `lr_lambda(step)`; a list gives each group its own function."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self.lr_lambdas = _per_group(optimizer, "lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [lr * factor(self.last_epoch) for lr, factor in pairs]

    def state_dict(self) -> dict[str, Any]:
        """The position, and the attributes of callable objects; functions are not saved."""
        attributes = [
            None if isinstance(f, types.FunctionType | types.MethodType) else dict(vars(f))
            for f in self.lr_lambdas
        ]
        return super().state_dict() | {"lr_lambdas": attributes}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict()` gave."""
        for function, attributes in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if attributes:
                vars(function).update(attributes)
        super().load_state_dict(state_dict | {"lr_lambdas": self.lr_lambdas})


class MultiplicativeLR(LambdaLR):
    """Multiplies the rate by `lr_lambda(step)` at each step."""

    def get_lr(self) -> list[float]:
        pairs = zip(self._current(), self.lr_lambdas, strict=True)
        return [lr * factor(self.last_epoch) if self.last_epoch else lr for lr, factor in pairs]


class PolynomialLR(_FactorLR):
    """Falls to zero at step `total_iters`, as a power of the share of steps that remain."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        _require(total_iters > 0, f"PolynomialLR: total_iters must be positive, got {total_iters}")
        self.total_iters = total_iters
        self.power = power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return math.pow(max(1 - epoch / self.total_iters, 0), self.power)

    def _change(self, epoch: int) -> float:
        return super()._change(epoch) if epoch <= self.total_iters else 1


def _half_cosine(progress: float) -> float:
    """Falls from 1 to 0 as `progress` goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """Follows a cosine from the initial rate down to `eta_min` at step `T_max`."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        _require(T_max > 0, f"CosineAnnealingLR: T_max must be positive, got {T_max}")
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch == 0 or self._step_count == 1:
            return self._current()
        before = _half_cosine((self.last_epoch - 1) / self.T_max)
        now = _half_cosine(self.last_epoch / self.T_max)
        if before == 0:
            pairs = zip(self._current(), self.base_lrs, strict=True)
            return [lr + (base - self.eta_min) * now for lr, base in pairs]
        return [self.eta_min + (lr - self.eta_min) * now / before for lr in self._current()]

    def _get_closed_form_lr(self) -> list[float]:
        now = _half_cosine(self.last_epoch / self.T_max)
        return [self.eta_min + (lr - self.eta_min) * now for lr in self.base_lrs]


class OneCycleLR(LRScheduler):
    """Raises the rate to `max_lr` and lowers it again, while the momentum does the opposite."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        total = (epochs or 0) * (steps_per_epoch or 0) if total_steps is None else total_steps
        _require(total > 0, "OneCycleLR: needs positive total_steps, or epochs and steps_per_epoch")
        _require(0 <= pct_start <= 1, f"OneCycleLR: pct_start must be in [0, 1], got {pct_start}")
        _require(anneal_strategy in ("cos", "linear"), f"OneCycleLR: unknown {anneal_strategy=}")
        peaks = _per_group(optimizer, "max_lr", max_lr)
        self.total_steps = total
        self._anneal_func_type = anneal_strategy
        self.cycle_momentum = cycle_momentum
        self.use_beta1 = "betas" in optimizer.defaults
        _require(
            not cycle_momentum or self.use_beta1 or "momentum" in optimizer.defaults,
            f"OneCycleLR: {type(optimizer).__name__} has no momentum; pass cycle_momentum=False",
        )
        start, peak = ("initial_lr", "max_momentum"), ("max_lr", "base_momentum")
        turns = [(pct_start * total - 1, peak)]
        if three_phase:
            turns.append((2 * pct_start * total - 2, start))
        turns.append((total - 1, ("min_lr", "max_momentum")))
        self._schedule_phases: list[dict[str, Any]] = []
        for end_step, end in turns:
            rates = {"end_step": end_step, "start_lr": start[0], "end_lr": end[0]}
            self._schedule_phases.append(
                rates | {"start_momentum": start[1], "end_momentum": end[1]}
            )
            start = end
        if last_epoch == -1:
            lows = _per_group(optimizer, "base_momentum", base_momentum)
            highs = _per_group(optimizer, "max_momentum", max_momentum)
            for group, lr, low, high in zip(
                optimizer.param_groups, peaks, lows, highs, strict=True
            ):
                first = lr / div_factor
                group.update(initial_lr=first, max_lr=lr, min_lr=first / final_div_factor)
                if cycle_momentum:
                    group.update(max_momentum=high, base_momentum=low)
        super().__init__(optimizer, last_epoch)

    def _value(self, group: dict[str, Any], kind: str) -> float:
        begin = 0.0
        for phase in self._schedule_phases:
            if self.last_epoch <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            begin = phase["end_step"]
        length = phase["end_step"] - begin
        progress = (self.last_epoch - begin) / length if length else 1.0
        left = _half_cosine(progress) if self._anneal_func_type == "cos" else 1 - progress
        start, end = group[phase[f"start_{kind}"]], group[phase[f"end_{kind}"]]
        return float(end + (start - end) * left)

    def get_lr(self) -> list[float]:
        _require(
            self.last_epoch <= self.total_steps,
            f"OneCycleLR: stepped {self.last_epoch} times, but total_steps is {self.total_steps}",
        )
        groups = self.optimizer.param_groups
        for group in groups if self.cycle_momentum else ():
            momentum = self._value(group, "momentum")
            if self.use_beta1:
                group["betas"] = (momentum, *group["betas"][1:])
            else:
                group["momentum"] = momentum
        return [self._value(group, "lr") for group in groups]


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has not improved for over `patience` steps."""

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        _require(factor < 1, f"ReduceLROnPlateau: factor must be below 1, got {factor}")
        _require(mode in ("min", "max"), f"ReduceLROnPlateau: unknown {mode=}")
        _require(threshold_mode in ("rel", "abs"), f"ReduceLROnPlateau: unknown {threshold_mode=}")
        self.min_lrs = _per_group(optimizer, "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.optimizer = optimizer
        self.mode = mode
        self.factor = factor
        self.patience = patience
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self.cooldown = cooldown
        self.eps = eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._current()

    def _improves(self, value: float) -> bool:
        relative = self.threshold_mode == "rel" and math.isfinite(self.best)
        margin = self.threshold * (abs(self.best) if relative else 1)
        return value < self.best - margin if self.mode == "min" else value > self.best + margin

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Record one value of the metric."""
        value = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            self.num_bad_epochs = 0
        rates = self._current()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            if len(self.min_lrs) != len(rates):
                floor = self.min_lrs if self.default_min_lr is None else self.default_min_lr
                self.min_lrs = _per_group(self.optimizer, "min_lr", floor)
            for i, lr in enumerate(rates):
                lower = max(lr * self.factor, self.min_lrs[i])
                rates[i] = lower if lr - lower > self.eps else lr
        self._set(rates)
