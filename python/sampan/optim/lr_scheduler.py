"""Learning-rate schedules. Call a schedule's `step()` after the optimizer's.

Most schedules scale the optimizer's current rate, so several can act on one optimizer.
"""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from sampan.optim import _cyclic_schedules, _schedules
from sampan.optim._cyclic_schedules import *  # noqa: F403
from sampan.optim._schedules import *  # noqa: F403
from sampan.optim._schedules import LRScheduler, ReduceLROnPlateau, _require
from sampan.optim.optimizer import Optimizer

# A type checker follows the star imports, but not a list that is put together.
if not TYPE_CHECKING:
    __all__ = ["ChainedScheduler", "SequentialLR"]
    __all__ += _cyclic_schedules.__all__
    __all__ += _schedules.__all__

_LRScheduler = LRScheduler


class _Combined(LRScheduler):
    def __init__(self, optimizer: Optimizer, schedulers: Sequence[LRScheduler]) -> None:
        _require(
            all(
                s.optimizer is optimizer and not isinstance(s, ReduceLROnPlateau)
                for s in schedulers
            ),
            f"{type(self).__name__}: the schedulers must share its optimizer and need no metric",
        )
        self.optimizer = optimizer
        self._schedulers = list(schedulers)

    def state_dict(self) -> dict[str, Any]:
        """The position, and each scheduler's state."""
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore what `state_dict()` gave."""
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})


class SequentialLR(_Combined):
    """Runs `schedulers` in turn, starting the next from its step 0 at each milestone."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        _require(
            len(schedulers) == len(milestones) + 1,
            f"SequentialLR: {len(schedulers)} schedulers do not fit {len(milestones)} milestones",
        )
        super().__init__(optimizer, schedulers)
        self._milestones = list(milestones)
        self.step(last_epoch + 1)

    def step(self, epoch: int | None = None) -> None:
        """Move to the next step, or jump to `epoch`."""
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        phase = bisect.bisect_right(self._milestones, self.last_epoch)
        local = self.last_epoch - [0, *self._milestones][phase]
        scheduler = self._schedulers[phase]
        if epoch is None and local > 0:
            scheduler.step()
        else:
            self._set([group["initial_lr"] for group in self.optimizer.param_groups])
            scheduler.step(local)
        self._last_lr = scheduler.get_last_lr()


class ChainedScheduler(_Combined):
    """Steps all of `schedulers` together."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        _require(len(schedulers) > 0, "ChainedScheduler: there are no schedulers")
        super().__init__(optimizer or schedulers[0].optimizer, schedulers)
        self._last_lr = self._current()

    def step(self, epoch: int | None = None) -> None:
        """Move to the next step, or jump to `epoch`."""
        for scheduler in self._schedulers:
            scheduler.step(epoch)
        self._last_lr = self._current()
