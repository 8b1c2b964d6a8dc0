"""Keeping float16 gradients from underflowing."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from sampan import _types
from sampan._pytree import tree_map
from sampan._tensor import Tensor
from sampan.amp.autocast_mode import _is_available
from sampan.autograd.grad_mode import no_grad

if TYPE_CHECKING:
    from sampan.optim import Optimizer

__all__ = ["GradScaler"]

_KEYS = ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")


class GradScaler:
    """Multiplies the loss by a scale, and divides the gradients by it before each step.

    A step whose gradients are not all finite is skipped, and the scale is multiplied by
    `backoff_factor`. After `growth_interval` good steps in a row, it grows by `growth_factor`.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = _is_available("GradScaler", device, enabled) and enabled
        self._set(init_scale, growth_factor, backoff_factor, growth_interval, 0)
        # Since the last update: whether each unscaled optimizer's gradients were finite.
        self._finite: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def _set(self, scale: float, growth: float, backoff: float, interval: int, streak: int) -> None:
        if self._enabled and not (
            0 < scale < math.inf and growth > 1 and 0 < backoff < 1 and interval > 0
        ):
            raise ValueError(
                "GradScaler: expected a positive scale and growth_interval, growth_factor above 1 "
                f"and backoff_factor below it, but got {scale}, {interval}, {growth} and {backoff}"
            )
        self._scale, self._growth, self._backoff = float(scale), growth, backoff
        self._interval, self._streak = interval, streak

    def scale(self, outputs: Any) -> Any:
        """A loss, or a tuple or list of them, times the scale."""
        if not self._enabled:
            return outputs
        # A half loss times the scale could overflow.
        return tree_map(lambda x: (x.float() if x.itemsize < 4 else x) * self._scale, outputs)

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the scale now, as before clipping them."""
        if not self._enabled:
            return
        if id(optimizer) in self._finite:
            raise RuntimeError(
                "unscale_: unscale_() or step() has already been called since update()"
            )
        grads = [
            p.grad
            for group in optimizer.param_groups
            for p in group["params"]
            if p.grad is not None
        ]
        if any(grad.dtype is _types.float16 for grad in grads):
            raise ValueError(
                "unscale_: float16 gradients would underflow; keep the parameters in float32"
            )
        with no_grad():
            finite = [bool(grad.mul_(1 / self._scale).isfinite().all()) for grad in grads]
        self._finite[id(optimizer)] = all(finite)

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale the gradients if that is still to do, and step if they are all finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if args or "closure" in kwargs:
            raise RuntimeError("step: a closure would compute gradients that are still scaled")
        if id(optimizer) in self._stepped:
            raise RuntimeError("step: step() has already been called since update()")
        if id(optimizer) not in self._finite:
            self.unscale_(optimizer)
        self._stepped.add(id(optimizer))
        return optimizer.step(**kwargs) if self._finite[id(optimizer)] else None

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """Adjust the scale after an iteration's steps, or set it."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._set(float(new_scale), self._growth, self._backoff, self._interval, self._streak)
        elif not self._finite:
            raise RuntimeError("update: no step() has been called since the last update()")
        elif not all(self._finite.values()):
            self._scale = max(self._scale * self._backoff, _types.finfo(_types.float32).tiny)
            self._streak = 0
        else:
            self._streak = self._streak + 1 if self._streak + 1 < self._interval else 0
            if self._streak == 0 and self._scale * self._growth <= _types.finfo(_types.float32).max:
                self._scale *= self._growth
        self._finite.clear()
        self._stepped.clear()

    def get_scale(self) -> float:
        """The scale; 1 if scaling is off."""
        return self._scale if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by after a run of good steps."""
        return self._growth

    def set_growth_factor(self, new_factor: float) -> None:
        """Change the growth factor, which must be above 1."""
        self._set(self._scale, new_factor, self._backoff, self._interval, self._streak)

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after a skipped step."""
        return self._backoff

    def set_backoff_factor(self, new_factor: float) -> None:
        """Change the backoff factor, which must be between 0 and 1."""
        self._set(self._scale, self._growth, new_factor, self._interval, self._streak)

    def get_growth_interval(self) -> int:
        """How many good steps in a row make the scale grow."""
        return self._interval

    def set_growth_interval(self, new_interval: int) -> None:
        """Change the growth interval. Good steps that have been taken count towards it."""
        self._set(self._scale, self._growth, self._backoff, new_interval, self._streak)

    def is_enabled(self) -> bool:
        """Whether scaling is on."""
        return self._enabled

    def state_dict(self) -> dict[str, Any]:
        """The scale and its schedule; empty if scaling is off."""
        values = self._scale, self._growth, self._backoff, self._interval, self._streak
        return dict(zip(_KEYS, values, strict=True)) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take what `state_dict()` gave."""
        if self._enabled and not state_dict:
            raise RuntimeError(
                "load_state_dict: the state is empty, as that of a disabled scaler is"
            )
        if self._enabled:
            self._set(*(state_dict[key] for key in _KEYS))
