"""Streams, which order a device's work, and events, which order streams."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import ClassVar, Self

from sampan import _C
from sampan._devices import DeviceLike, runtime_of


class Stream:
    """A queue of work on a device. Within `with stream:` it is the one that operations use.

    New streams come from a ring of 32, and all have the priority 0.
    """

    _kind: ClassVar[str | None] = None
    priority = 0

    def __init__(self, device: DeviceLike = None, priority: int = 0) -> None:
        self._stream = runtime_of(device, self._kind).spare_stream()
        self._entered: list[contextlib.AbstractContextManager[None]] = []

    @classmethod
    def _wrap(cls, stream: _C._Stream) -> Self:
        self = cls.__new__(cls)
        self._stream, self._entered = stream, []
        return self

    @property
    def device(self) -> _C.device:
        """The device whose work it orders."""
        return self._stream.device

    @property
    def stream_id(self) -> int:
        """Its number on its device; the default stream's is 0."""
        return self._stream.index

    def synchronize(self) -> None:
        """Wait for the work queued so far."""
        self._stream.synchronize()

    def query(self) -> bool:
        """Whether the work queued so far is done."""
        return self._stream.query()

    def record_event(self, event: Event | None = None) -> Event:
        """An event that happens when the work queued so far is done."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Put later work after `event`. The host does not wait."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Put later work after what `stream` has been given so far."""
        self.wait_event(stream.record_event())

    def scratch_stats(self) -> dict[str, dict[str, int]]:
        """The size, peak, requests and bytes of its "fast", "global" and "overflow" scratch."""
        return self._stream.scratch_stats()

    @contextlib.contextmanager
    def plan_scratch(self) -> Iterator[dict[tuple[str, int], int]]:
        """Note the scratch that one step asks for, and then divide the fast tier to suit it.

        The dictionary is filled at the end, with the grant of each operation's n-th buffer.
        """
        grants: dict[tuple[str, int], int] = {}
        self._stream.start_recording()
        try:
            yield grants
            grants.update(self._stream.finish_recording(True))
        finally:
            self._stream.finish_recording(False)

    def __enter__(self) -> Self:
        self._entered.append(stream(self))
        self._entered[-1].__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().__exit__(None, None, None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and hash(self) == hash(other)

    def __hash__(self) -> int:
        return self.stream_id << 16 | hash(self.device)

    def __repr__(self) -> str:
        return f"<Stream {self.stream_id} of {self.device}>"


class Event:
    """A point in a stream's work. It belongs to the device that it is first recorded on."""

    _kind: ClassVar[str | None] = None

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False
    ) -> None:
        if interprocess:
            raise NotImplementedError("Event: events cannot be shared between processes")
        self._event = _C._Event(enable_timing)

    def _on(self, stream: Stream | None) -> _C._Stream:
        return stream._stream if stream else runtime_of(None, self._kind).current_stream()

    def record(self, stream: Stream | None = None) -> None:
        """Move the event to the end of the work that the stream has been given."""
        self._event.record(self._on(stream))

    def wait(self, stream: Stream | None = None) -> None:
        """Put the stream's later work after the event."""
        self._event.block(self._on(stream))

    def query(self) -> bool:
        """Whether it has happened, or was never recorded."""
        return self._event.query()

    def synchronize(self) -> None:
        """Wait until it has happened."""
        self._event.synchronize()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to a later one."""
        return self._event.milliseconds_until(end_event._event)


@contextlib.contextmanager
def on_device(place: _C.device) -> Iterator[None]:
    """Within it, `place` is the current device of its type."""
    before = runtime_of(place.type).device
    _C._set_device(place)
    try:
        yield
    finally:
        _C._set_device(before)


@contextlib.contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    """Within it, `stream` and its device are the current ones. None changes nothing."""
    if stream is None:
        yield
        return
    before = runtime_of(stream.device).current_stream()
    with on_device(stream.device):
        stream._stream.make_current()
        try:
            yield
        finally:
            before.make_current()


def set_stream(stream: Stream) -> None:
    """Make `stream` and its device this thread's current ones."""
    _C._set_device(stream.device)
    stream._stream.make_current()
