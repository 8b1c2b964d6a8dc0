"""How a worker's reply crosses its pipe.

A reply is a list of parts: a pickle, then the buffers that it refers to. Tensors travel beside the
pickle and are read straight into place; `Connection.recv` would copy each several more times.
"""

from __future__ import annotations

import os
import pickle
from multiprocessing.connection import Connection
from typing import Any


def pack(value: object) -> list[bytes]:
    """The parts of `value`, which later changes to it cannot alter."""
    buffers: list[pickle.PickleBuffer] = []
    description = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return [description, *(_frozen(memoryview(buffer)) for buffer in buffers)]


def _frozen(view: memoryview) -> bytes:
    if type(view.obj) is bytes and len(view.obj) == view.nbytes:
        return view.obj
    return view.tobytes("A")


def unpack(parts: list[bytearray]) -> Any:
    """The inverse of `pack`."""
    return pickle.loads(parts[0], buffers=parts[1:])


def send(connection: Connection, pass_number: int, parts: list[bytes]) -> None:
    """Write a reply."""
    connection.send((pass_number, [len(part) for part in parts]))
    for part in parts:
        rest = memoryview(part)
        while rest:
            rest = rest[os.write(connection.fileno(), rest) :]


def receive(connection: Connection) -> tuple[int, list[bytearray]]:
    """Read a reply: its pass number and its parts."""
    pass_number, sizes = connection.recv()
    parts = [bytearray(size) for size in sizes]
    for part in parts:
        rest = memoryview(part)
        while rest:
            count = os.readv(connection.fileno(), [rest])
            if count == 0:
                raise EOFError
            rest = rest[count:]
    return pass_number, parts
