"""Where the time goes: a table by operation, and a trace that Perfetto opens."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Self

from sampan import _C

__all__ = ["ProfilerActivity", "profile", "record_function"]


class ProfilerActivity(enum.Enum):
    """What to measure. Only the CPU's time is."""

    CPU = 0
    CUDA = 2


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

    `on_trace_ready` is called with the profile when that stops.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        on_trace_ready: Callable[[profile], object] | None = None,
        record_shapes: bool = False,
    ) -> None:
        if ProfilerActivity.CUDA in (activities or ()):
            warnings.warn("profile: only the CPU's time is measured", stacklevel=2)
        self._on_trace_ready, self._record_shapes = on_trace_ready, record_shapes
        self._running = False
        self._events = EventList()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start afresh. Only one profile can run at a time."""
        _C._start_profile(self._record_shapes)
        self._running = True

    def stop(self) -> None:
        """Stop, and keep the events."""
        if not self._running:
            raise RuntimeError("profile: it is not running")
        self._running = False
        records = sorted(_C._stop_profile(), key=lambda r: (r[2], -r[3]))
        self._events = EventList()
        stacks: dict[int, list[tuple[int, Event]]] = {}
        for name, thread, start, end, shapes in records:
            time = (end - start) / 1e3
            event = Event(name, shapes, 1, time, time, (start - records[0][2]) / 1e3, thread)
            enclosing = stacks.setdefault(thread, [])
            while enclosing and enclosing[-1][0] < end:
                enclosing.pop()
            if enclosing:
                enclosing[-1][1].self_cpu_time_total -= time
            enclosing.append((end, event))
            self._events.append(event)
        if self._on_trace_ready is not None:
            self._on_trace_ready(self)

    def events(self) -> EventList:
        """Every call, in the order of their starts."""
        if self._running:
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
