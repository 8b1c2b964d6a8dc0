"""Capturing a device's work once, to replay it without Python."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import ClassVar

from sampan import _C
from sampan._devices import runtime_of
from sampan._devices.streams import Stream


class Graph:
    """Captured work, which replays with the same addresses, shapes and numbers as arguments."""

    _kind: ClassVar[str | None] = None

    def __init__(self) -> None:
        self._graph = _C._Graph()

    def capture_begin(self, pool: int | None = None) -> None:
        """Start capturing the current stream, which must not be the default one."""
        self._graph.begin(runtime_of(None, self._kind).current_stream(), pool or 0)

    def capture_end(self) -> None:
        """Finish capturing. Raises, and discards the graph, if a rule of capture was broken."""
        self._graph.end()

    def replay(self) -> None:
        """Queue the work on the current stream."""
        self._graph.replay()

    def reset(self) -> None:
        """Discard the work, and let go of its memory."""
        self._graph.reset()

    def pool(self) -> int:
        """A token with which a later graph shares this one's memory."""
        return self._graph.pool()


def graph_pool_handle() -> int:
    """A token with which graphs share their memory."""
    return _C._new_pool()


@functools.cache
def _capture_stream(device: _C.device) -> Stream:
    """One for each device, since graphs share memory only if they were captured on one stream."""
    return Stream(device)


@contextlib.contextmanager
def graph(
    cuda_graph: Graph, pool: int | None = None, stream: Stream | None = None
) -> Iterator[None]:
    """Within it, the device's work is captured in `cuda_graph` and not run."""
    stream = stream or _capture_stream(runtime_of(None, cuda_graph._kind).device)
    runtime_of(stream.device, cuda_graph._kind)
    with stream:
        cuda_graph._graph.begin(stream._stream, pool or 0)
        try:
            yield
        except BaseException:
            cuda_graph.reset()
            raise
        cuda_graph.capture_end()
