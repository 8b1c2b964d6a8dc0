"""Where the time goes: a table by operation, and a trace that Perfetto opens."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import json
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Self

from sampan import _C

__all__ = [
    "ProfilerAction",
    "ProfilerActivity",
    "profile",
    "record_function",
    "schedule",
    "tensorboard_trace_handler",
]


class ProfilerActivity(enum.Enum):
    """What to measure. Only the CPU's time is."""

    CPU = 0
    CUDA = 2


class ProfilerAction(enum.Enum):
    """What a profile does during one step."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, cycles that record their last `active`. `repeat` 0 has no end."""
    if min(wait, warmup, repeat, skip_first) < 0 or active < 1:
        raise ValueError(
            f"schedule: active must be positive and the others not negative, but {wait=}, "
            f"{warmup=}, {active=}, {repeat=}, {skip_first=}"
        )

    def action(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first, wait + warmup + active)
        if cycle < 0 or 0 < repeat <= cycle or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        is_last = place == wait + warmup + active - 1
        return ProfilerAction.RECORD_AND_SAVE if is_last else ProfilerAction.RECORD

    return action


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str], worker_name: str | None = None
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each trace to a new file in a folder."""

    def write(run: profile) -> None:
        Path(dir_name).mkdir(parents=True, exist_ok=True)
        name = f"{worker_name or os.getpid()}.{time.time_ns()}.pt.trace.json"
        run.export_chrome_trace(Path(dir_name, name))

    return write


@dataclasses.dataclass
class Event:
    """One call, or the sum of `count` alike. Times are in microseconds."""

    key: str
    input_shapes: list[list[int]]
    count: int = 0
    cpu_time_total: float = 0
    self_cpu_time_total: float = 0
    start: float = 0
    thread: int = 0

    @property
    def name(self) -> str:
        """The same as `key`."""
        return self.key

    @property
    def cpu_time(self) -> float:
        """The mean time of a call, with the calls inside it."""
        return self.cpu_time_total / self.count


def _duration(microseconds: float) -> str:
    if microseconds >= 1e6:
        return f"{microseconds / 1e6:.3f}s"
    return f"{microseconds / 1e3:.3f}ms" if microseconds >= 1e3 else f"{microseconds:.3f}us"


class EventList(list[Event]):
    """Events, which can be laid out as a table."""

    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        """The first `row_limit` events, or all for -1, by descending `sort_by` if it is given."""
        keys = ("cpu_time", "cpu_time_total", "self_cpu_time_total", "count")
        if sort_by not in (None, *keys):
            raise ValueError(f"table: sort_by must be one of {keys}, but it is {sort_by!r}")
        events = sorted(self, key=lambda e: -getattr(e, sort_by)) if sort_by else self
        total = sum(event.self_cpu_time_total for event in self)
        shapes = "Input shapes" * any(event.input_shapes for event in self)
        rows = [["Name", "Self CPU %", "Self CPU", "CPU total", "CPU average", "Calls", shapes]]
        for e in events if row_limit < 0 else events[:row_limit]:
            times = map(_duration, (e.self_cpu_time_total, e.cpu_time_total, e.cpu_time))
            share = f"{e.self_cpu_time_total / (total or 1):.2%}"
            rows.append([e.key, share, *times, str(e.count), str(e.input_shapes or "")])
        width = max(len(row[0]) for row in rows)
        lines = [
            f"{name:<{width}}{''.join(f'{cell:>13}' for cell in cells)}  {last}".rstrip()
            for name, *cells, last in rows
        ]
        return "\n".join([*lines, f"Self CPU time total: {_duration(total)}"])


@contextlib.contextmanager
def record_function(name: str) -> Iterator[None]:
    """Show a block or a decorated function as an event of its own."""
    scope = _C._ProfiledScope("", name)
    try:
        yield
    finally:
        del scope


class profile:
    """Times every operation, on every thread, while it is entered.

    With a `schedule`, only in the steps that it picks; call `step()` after each. `on_trace_ready`
    is called with the profile whenever a recording ends.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
    ) -> None:
        if (
            ProfilerActivity.CUDA in (activities or ())
            or profile_memory
            or with_stack
            or with_flops
        ):
            warnings.warn("profile: only the CPU's time is measured", stacklevel=2)
        self._schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self._on_trace_ready, self._record_shapes = on_trace_ready, record_shapes
        self._running = self._recording = False
        self._events = EventList()
        self.step_num = 0

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start afresh. Only one profile can record at a time."""
        if self._running:
            raise RuntimeError("profile: it is already running")
        self._begin_step()
        self._running = True

    def step(self) -> None:
        """Go on to the schedule's next step."""
        if not self._running:
            raise RuntimeError("profile: it is not running")
        self.step_num += 1
        if self.current_action is ProfilerAction.RECORD_AND_SAVE:
            self._finish()
        self._begin_step()

    def stop(self) -> None:
        """Stop, and keep the events of the last recording."""
        if not self._running:
            raise RuntimeError("profile: it is not running")
        self._running = False
        self._finish()

    def _begin_step(self) -> None:
        self.current_action = self._schedule(self.step_num)
        if self.current_action in (ProfilerAction.NONE, ProfilerAction.WARMUP):
            self._finish()
        elif not self._recording:
            _C._start_profile(self._record_shapes)
            self._recording = True

    def _finish(self) -> None:
        if not self._recording:
            return
        self._recording = False
        records = sorted(_C._stop_profile(), key=lambda r: (r[2], -r[3]))
        self._events = EventList()
        stacks: dict[int, list[tuple[int, Event]]] = {}
        for name, thread, start, end, shapes in records:
            span = (end - start) / 1e3
            event = Event(name, shapes, 1, span, span, (start - records[0][2]) / 1e3, thread)
            enclosing = stacks.setdefault(thread, [])
            while enclosing and enclosing[-1][0] < end:
                enclosing.pop()
            if enclosing:
                enclosing[-1][1].self_cpu_time_total -= span
            enclosing.append((end, event))
            self._events.append(event)
        if self._on_trace_ready is not None:
            self._on_trace_ready(self)

    def events(self) -> EventList:
        """Every call, in the order of their starts."""
        if self._recording:
            raise RuntimeError("profile: it is still running")
        return self._events

    def key_averages(self, group_by_input_shape: bool = False) -> EventList:
        """One event for each name, or for each name and the shapes of its inputs."""
        sums: dict[tuple[str, str], Event] = {}
        for event in self.events():
            shapes = event.input_shapes if group_by_input_shape else []
            total = sums.setdefault((event.key, str(shapes)), Event(event.key, shapes))
            total.count += 1
            total.cpu_time_total += event.cpu_time_total
            total.self_cpu_time_total += event.self_cpu_time_total
        return EventList(sums.values())

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the events in the JSON trace format that Perfetto opens."""
        slices = [
            {"ph": "X", "name": e.key, "pid": os.getpid(), "tid": e.thread + 1}
            | {"ts": e.start, "dur": e.cpu_time_total, "args": {"Input Dims": str(e.input_shapes)}}
            for e in self.events()
        ]
        Path(path).write_text(json.dumps({"traceEvents": slices}))
