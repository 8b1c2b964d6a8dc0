"""The conformance suite's checks of memory, streams and graphs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import sampan
from sampan import Tensor
from sampan._devices.module import DeviceModule


def _require(condition: bool, claim: str) -> None:
    if not condition:
        raise AssertionError(f"expected that {claim}")


def _same(found: Tensor, wanted: Tensor, what: str) -> None:
    _require(sampan.equal(found.cpu(), wanted), f"{what} gives the right values")


@contextlib.contextmanager
def _raises(error: type[Exception]) -> Iterator[None]:
    with contextlib.suppress(error):
        yield
        raise AssertionError(f"expected {error.__name__}")


def copies(module: DeviceModule, device: sampan.device) -> None:
    data = sampan.randint(0, 256, (4096,), dtype=sampan.uint8)
    there = data.to(device)
    _same(there, data, "a round trip")
    there[13:1000].copy_(data[2000:2987])
    data[13:1000] = data[2000:2987]
    _same(there[7:2001], data[7:2001], "a copy at an odd offset")
    _same(sampan.zeros(1000, device=device), sampan.zeros(1000), "filling with zeros")


def pinned_copies(module: DeviceModule, device: sampan.device) -> None:
    runtime, values = sampan._C._runtime(device), sampan.arange(1000.0)
    source, target = runtime.empty_pinned(values).copy_(values), runtime.empty_pinned(values)
    target.copy_(source.to(device, non_blocking=True), non_blocking=True)
    module.current_stream().synchronize()
    _same(target, values, "an asynchronous round trip")


def peer_copies(module: DeviceModule, device: sampan.device) -> None:
    values = sampan.arange(1000.0)
    for index in range(module.device_count()):
        there = values.to(device).to(sampan.device(device.type, index))
        _same(there, values, f"a copy to device {index}")


def streams_and_events(module: DeviceModule, device: sampan.device) -> None:
    total, side = sampan.zeros(256, device=device), module.Stream()
    for _ in range(4):
        side.wait_stream(module.current_stream())
        with module.stream(side):
            total += 1
        module.current_stream().wait_event(side.record_event())
        total *= 2
    done = module.current_stream().record_event()
    done.synchronize()
    _require(done.query() and side.query(), "what has been waited for is done")
    _same(total, sampan.full((256,), 30.0), "work that events order")


def exhausted_memory(module: DeviceModule, device: sampan.device) -> None:
    with _raises(sampan.OutOfMemoryError):
        sampan.empty(module.mem_get_info()[1] + 1, dtype=sampan.uint8, device=device)
    _same(sampan.zeros(3, device=device), sampan.zeros(3), "the next allocation")


def index_out_of_range(module: DeviceModule, device: sampan.device) -> None:
    table = sampan.zeros(4, 3, device=device)
    with _raises(IndexError):
        sampan.nn.functional.embedding(sampan.tensor([1, 4], device=device), table)
        module.synchronize()
    module.synchronize()


def graph_replay(module: DeviceModule, device: sampan.device) -> None:
    """With fills and copies alone, which need no kernel."""
    runtime, values = sampan._C._runtime(device), sampan.zeros(100)
    source, target = runtime.empty_pinned(values), runtime.empty_pinned(values)
    graph = module.Graph()
    with module.graph(graph):
        there = sampan.zeros(100, device=device)
        there[:60].copy_(source[:60], non_blocking=True)
        target.copy_(there, non_blocking=True)
    for value in (1.0, -3.0):
        values[:60] = value
        source.fill_(value)
        there.copy_(sampan.ones(100))
        graph.replay()
        module.synchronize()
        _same(target, values, "a replay")


CHECKS = (
    copies,
    pinned_copies,
    peer_copies,
    streams_and_events,
    exhausted_memory,
    index_out_of_range,
    graph_replay,
)
