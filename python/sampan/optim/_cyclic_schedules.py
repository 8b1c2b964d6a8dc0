"""Learning-rate schedules that repeat."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from sampan.optim._schedules import LRScheduler, _half_cosine, _per_group, _require
from sampan.optim.optimizer import Optimizer

__all__ = ["CosineAnnealingWarmRestarts", "CyclicLR"]

_Each = float | Sequence[float]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Cosines down to `eta_min`: the first of `T_0` steps, and each next `T_mult` times longer."""

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        _require(T_0 > 0 and T_mult >= 1, f"{T_0=} must be positive and {T_mult=} at least 1")
        self.T_0 = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        self.T_i, self.T_cur = self.T_0, self.last_epoch
        while self.T_mult > 1 and self.T_cur >= self.T_i:
            self.T_i, self.T_cur = self.T_i * self.T_mult, self.T_cur - self.T_i
        self.T_cur %= self.T_i
        height = _half_cosine(self.T_cur / self.T_i)
        return [self.eta_min + (lr - self.eta_min) * height for lr in self.base_lrs]

    def step(self, epoch: Any = None) -> None:
        """Move to the next step, or jump to `epoch`, which may have a fraction."""
        super().step(epoch)
        self.last_epoch = int(self.last_epoch)


class CyclicLR(LRScheduler):
    """Triangles from `base_lr` up to `max_lr`, while the momentum goes the other way.

    Their height stays, halves each cycle in mode "triangular2", or falls by `gamma` each step in
    "exp_range". `scale_fn` gives it instead, from the "cycle" or the "iterations".
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _Each,
        max_lr: _Each,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _Each = 0.8,
        max_momentum: _Each = 0.9,
        last_epoch: int = -1,
    ) -> None:
        modes = "triangular", "triangular2", "exp_range"
        _require(scale_fn is not None or mode in modes, f"CyclicLR: {mode=} is not in {modes}")
        _require(scale_mode in ("cycle", "iterations"), f"CyclicLR: there is no {scale_mode=}")
        self.up, self.down = (
            step_size_up,
            step_size_up if step_size_down is None else step_size_down,
        )
        _require(self.up > 0 and self.down >= 0, "CyclicLR: the step sizes must be positive")
        self.max_lrs = _per_group(optimizer, "max_lr", max_lr)
        self.base_momentums = _per_group(optimizer, "base_momentum", base_momentum)
        self.max_momentums = _per_group(optimizer, "max_momentum", max_momentum)
        has_momentum = "momentum" in optimizer.defaults or "betas" in optimizer.defaults
        _require(has_momentum or not cycle_momentum, "CyclicLR: the optimizer has no momentum")
        self.mode, self.gamma, self.scale_fn, self.scale_mode = mode, gamma, scale_fn, scale_mode
        self.cycle_momentum = cycle_momentum
        if last_epoch == -1:
            for group, lr in zip(
                optimizer.param_groups, _per_group(optimizer, "base_lr", base_lr), strict=True
            ):
                group["lr"] = lr
        super().__init__(optimizer, last_epoch)

    def _height(self) -> float:
        cycle, place = divmod(self.last_epoch, self.up + self.down)
        height = place / self.up if place <= self.up else 1 - (place - self.up) / self.down
        if self.scale_fn is not None:
            return height * self.scale_fn(
                cycle + 1 if self.scale_mode == "cycle" else self.last_epoch
            )
        if self.mode == "exp_range":
            return height * self.gamma**self.last_epoch
        return height * 0.5**cycle if self.mode == "triangular2" else height

    def get_lr(self) -> list[float]:
        height = self._height()
        if self.cycle_momentum:
            for group, low, high in zip(
                self.optimizer.param_groups, self.base_momentums, self.max_momentums, strict=True
            ):
                momentum = high - (high - low) * height
                if "betas" in group:
                    group["betas"] = (momentum, *group["betas"][1:])
                else:
                    group["momentum"] = momentum
        return [
            low + (high - low) * height
            for low, high in zip(self.base_lrs, self.max_lrs, strict=True)
        ]

    def state_dict(self) -> dict[str, Any]:
        """The settings and the position, without `scale_fn`."""
        return {key: value for key, value in super().state_dict().items() if key != "scale_fn"}
