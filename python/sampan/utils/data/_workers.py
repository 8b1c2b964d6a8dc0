"""The main process's side of a DataLoader's workers."""

from __future__ import annotations

import collections
import contextlib
import itertools
import multiprocessing
import os
import pickle
import signal
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn

from sampan.utils.data import _replies
from sampan.utils.data._fetch import Fetcher, WorkerInfo
from sampan.utils.data._worker_process import BATCH, ERROR, NEXT, serve

_GRACE_SECONDS = 0.5


def _shut_down(owner: int, processes: list[BaseProcess], connections: list[Connection]) -> None:
    if os.getpid() != owner:
        return
    for connection in connections:
        with contextlib.suppress(OSError):
            os.set_blocking(connection.fileno(), False)
            connection.send(None)
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        process.join(max(0.0, deadline - time.monotonic()))
        process.kill()
        process.join()
    for connection in connections:
        connection.close()


class WorkerPool:
    """Worker processes, each answering in order on a pipe of its own. They end with the pool."""

    def __init__(
        self,
        fetcher: Fetcher,
        count: int,
        seed: int,
        init: Callable[[int], None] | None,
        context: Any,
    ) -> None:
        if context is None or isinstance(context, str):
            context = multiprocessing.get_context(context)
        self.current_pass = 0
        self.processes: list[BaseProcess] = []
        self._connections: list[Connection] = []
        self._owner = os.getpid()
        self.close = weakref.finalize(
            self, _shut_down, self._owner, self.processes, self._connections
        )
        for number in range(count):
            ours, theirs = context.Pipe()
            self._connections.append(ours)
            info = WorkerInfo(number, count, seed + number, fetcher.dataset)
            process = context.Process(target=serve, args=(theirs, fetcher, info, init), daemon=True)
            # Closed before the next fork, so that a worker's death shows as end-of-file.
            with theirs:
                process.start()
            self.processes.append(process)

    def is_open(self) -> bool:
        """Whether this process can still use the workers."""
        return self.close.alive and os.getpid() == self._owner

    def send(self, worker: int, indices: Any) -> None:
        """Ask a worker for a batch."""
        request = pickle.dumps((self.current_pass, indices))
        try:
            self._connections[worker].send_bytes(request)
        except OSError:
            self._report_death(worker)

    def receive(self, worker: int, timeout: float) -> tuple[int, Any]:
        """A worker's next reply in the current pass."""
        connection = self._connections[worker]
        sentinels = [process.sentinel for process in self.processes]
        while True:
            ready = wait([connection, *sentinels], timeout or None)
            if not ready:
                self.close()
                raise RuntimeError(f"DataLoader timed out after {timeout} seconds")
            if connection not in ready:
                self._report_death(next(i for i, s in enumerate(sentinels) if s in ready))
            try:
                number, parts = _replies.receive(connection)
            except (EOFError, OSError):
                self._report_death(worker)
            except BaseException:
                # Half a message may have been read, so the pipe cannot be used again.
                self.close()
                raise
            if number == self.current_pass:
                reply: tuple[int, Any] = _replies.unpack(parts)
                return reply

    def _report_death(self, worker: int) -> NoReturn:
        self.close()
        process = self.processes[worker]
        code = process.exitcode or 0
        cause = f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit code {code}"
        raise RuntimeError(
            f"DataLoader worker {worker} (pid {process.pid}) exited unexpectedly with {cause}"
        ) from None


class _Verbatim(str):
    """KeyError shows its message's repr, which would put a traceback on one line."""

    __repr__ = str.__str__


def _rebuild_error(kind: type[Exception], message: str) -> Exception:
    if not issubclass(kind, StopIteration):
        with contextlib.suppress(Exception):
            return kind(_Verbatim(message))
    return RuntimeError(message)


class WorkerBatches(Iterator[Any]):
    """One pass over a pool. The workers take turns, so the batches come in order."""

    def __init__(
        self, pool: WorkerPool, tasks: Iterable[Any] | None, ahead: int, timeout: float, keep: bool
    ) -> None:
        pool.current_pass += 1
        self._pool = pool
        self._pass = pool.current_pass
        self._tasks = itertools.repeat(NEXT) if tasks is None else iter(tasks)
        self._timeout = timeout
        self._keep = keep
        self._turns: collections.deque[int] = collections.deque()
        for worker in list(range(len(pool.processes))) * ahead:
            self._request(worker)

    def _request(self, worker: int) -> None:
        for indices in itertools.islice(self._tasks, 1):
            self._pool.send(worker, indices)
            self._turns.append(worker)

    def __next__(self) -> Any:
        while self._turns:
            if self._pass != self._pool.current_pass:
                raise RuntimeError("a newer iterator has taken over this DataLoader's workers")
            if not self._pool.is_open():
                raise RuntimeError("this DataLoader's workers have ended; start a new iterator")
            kind, value = self._pool.receive(self._turns[0], self._timeout)
            worker = self._turns.popleft()
            if kind in (BATCH, ERROR):
                self._request(worker)
                if kind == ERROR:
                    raise _rebuild_error(*value)
                return value
        if not self._keep:
            self._pool.close()
        raise StopIteration
