"""What runs inside a DataLoader's worker.

A request is (pass number, indices), with the indices `NEXT` for an iterable dataset, or None to
stop. Each gets one reply: the pass number and (kind, value).
"""

from __future__ import annotations

import multiprocessing
import os
import pickle
import queue
import random
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

import sampan
from sampan.utils.data import _fetch, _replies

NEXT = Ellipsis
BATCH, ERROR, EXHAUSTED = range(3)
_PARENT_CHECK_SECONDS = 0.25


def _receive(connection: Connection, requests: queue.SimpleQueue[bytes]) -> None:
    """Keep the parent's sends from blocking, and end the process when the parent is gone."""
    parent, parent_id = multiprocessing.parent_process(), os.getppid()
    try:
        # Forked siblings hold the parent's end open, so end-of-file alone cannot be relied on.
        while parent is not None and parent.is_alive() and os.getppid() == parent_id:
            if connection.poll(_PARENT_CHECK_SECONDS):
                requests.put(connection.recv_bytes())
    finally:
        os._exit(1)


def _send(connection: Connection, replies: queue.SimpleQueue[tuple[int, list[bytes]]]) -> None:
    """Let the worker start its next batch before the parent has read the last."""
    try:
        while True:
            _replies.send(connection, *replies.get())
    finally:
        os._exit(1)


def _describe(error: Exception, worker: int) -> tuple[type[Exception], str]:
    kind = type(error)
    trace = "".join(traceback.format_exception(error))
    message = f"Caught {kind.__name__} in DataLoader worker process {worker}.\nOriginal {trace}"
    try:
        pickle.dumps(kind)
    except (pickle.PicklingError, AttributeError):
        kind = RuntimeError
    return kind, message


def serve(
    connection: Connection,
    fetcher: _fetch.Fetcher,
    info: _fetch.WorkerInfo,
    init: Callable[[int], None] | None,
) -> None:
    """Answer requests until told to stop."""
    # Ctrl-C reaches the whole process group; what it means is for the parent to decide.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    replies: queue.SimpleQueue[tuple[int, list[bytes]]] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(connection, requests), daemon=True).start()
    threading.Thread(target=_send, args=(connection, replies), daemon=True).start()

    _fetch.this_worker = info
    sampan.set_num_threads(1)
    sampan.manual_seed(info.seed)
    random.seed(info.seed)
    np.random.seed(divmod(info.seed, 2**32))

    stream: Iterator[Any] = iter(())
    stream_pass = None
    while (request := pickle.loads(requests.get())) is not None:
        number, indices = request
        try:
            if init is not None:
                init(info.id)
                init = None
            if indices is NEXT and number != stream_pass:
                stream, stream_pass = fetcher.stream(), number
            batch = next(stream, NEXT) if indices is NEXT else fetcher.fetch(indices)
            reply = (EXHAUSTED, None) if batch is NEXT else (BATCH, batch)
            parts = _replies.pack(reply)
        except Exception as error:
            parts = _replies.pack((ERROR, _describe(error, info.id)))
        replies.put((number, parts))
