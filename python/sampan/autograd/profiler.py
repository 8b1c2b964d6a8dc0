"""The older form of `sampan.profiler`."""

from __future__ import annotations

from typing import Any

from sampan import profiler
from sampan.profiler import record_function

__all__ = ["profile", "record_function"]


class profile(profiler.profile):
    """`sampan.profiler.profile`, which records nothing unless `enabled`."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        **settings: Any,
    ) -> None:
        if use_cuda or use_device:
            settings["activities"] = list(profiler.ProfilerActivity)
        if not enabled:
            settings["schedule"] = lambda step: profiler.ProfilerAction.NONE
        super().__init__(**settings)
