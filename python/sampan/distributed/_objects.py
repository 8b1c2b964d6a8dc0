"""Collectives of Python objects. They are pickled, so every rank must trust the others."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

import sampan
from sampan import Tensor
from sampan.distributed._collectives import (
    _Group,
    all_gather_into_tensor,
    all_to_all,
    broadcast,
    position,
    recv,
    send,
)
from sampan.distributed._groups import is_outside, resolve

__all__ = [
    "all_gather_object",
    "broadcast_object_list",
    "gather_object",
    "recv_object_list",
    "scatter_object_list",
    "send_object_list",
]


def _blank(size: int) -> Tensor:
    return sampan.empty(size, dtype=sampan.uint8, device="cpu")


def _size(data: Tensor) -> Tensor:
    return sampan.tensor([len(data)], device="cpu")


def _pack(value: object) -> Tensor:
    pickled = pickle.dumps(value)
    data = _blank(len(pickled))
    with data._buffer() as view:
        view[:] = pickled
    return data


def _unpack(data: Tensor) -> Any:
    with data._buffer() as view:
        return pickle.loads(view)


def _require_length(caller: str, values: Sequence[Any] | None, length: int) -> None:
    if values is None or len(values) != length:
        given = "none" if values is None else len(values)
        raise ValueError(f"{caller}: expected a list of {length} objects, but got {given}")


def _exchange(root: int, outgoing: dict[int, Tensor], group: _Group) -> list[Any]:
    """Sends each position its pickle, and gives the objects that came, in order of rank."""
    # Nothing else would show it if the ranks named different roots.
    broadcast(_blank(0), group=group, group_src=root)
    count = resolve(group).size()
    parts = [outgoing.get(rank, _blank(0)) for rank in range(count)]
    sizes = [_size(part) for part in parts]
    all_to_all(sizes, sizes, group)
    incoming = [_blank(int(size)) for size in sizes]
    all_to_all(incoming, parts, group)
    return [_unpack(data) for data in incoming if len(data)]


def all_gather_object(object_list: list[Any], obj: object, group: _Group = None) -> None:
    """Fill `object_list` with each rank's `obj`."""
    if is_outside(group):
        return
    count = resolve(group).size()
    _require_length("all_gather_object", object_list, count)
    data, sizes = _pack(obj), sampan.empty(count, dtype=sampan.int64, device="cpu")
    all_gather_into_tensor(sizes, _size(data), group)
    lengths = sizes.tolist()
    rows = _blank(count * max(lengths)).view(count, -1)
    padding = _blank(max(lengths) - len(data)).zero_()
    all_gather_into_tensor(rows, sampan.cat([data, padding]), group)
    object_list[:] = [_unpack(row[:length]) for row, length in zip(rows, lengths, strict=True)]


def gather_object(
    obj: object,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: _Group = None,
    group_dst: int | None = None,
) -> None:
    """Fill `object_gather_list`, on `dst`, with each rank's `obj`."""
    if is_outside(group):
        return
    root = position(group, dst, group_dst, 0)
    if is_root := root == resolve(group).rank():
        _require_length("gather_object", object_gather_list, resolve(group).size())
    gathered = _exchange(root, {root: _pack(obj)}, group)
    if is_root and object_gather_list is not None:
        object_gather_list[:] = gathered


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: Sequence[Any] | None = None,
    src: int | None = None,
    group: _Group = None,
    group_src: int | None = None,
) -> None:
    """Put each rank's entry of the input list of `src` first in its output list."""
    if is_outside(group):
        return
    if not scatter_object_output_list:
        raise ValueError("scatter_object_list: the output list needs room for one object")
    root, outgoing = position(group, src, group_src, 0), {}
    if root == resolve(group).rank():
        _require_length("scatter_object_list", scatter_object_input_list, resolve(group).size())
        outgoing = dict(enumerate(map(_pack, scatter_object_input_list or ())))
    (scatter_object_output_list[0],) = _exchange(root, outgoing, group)


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: _Group = None,
    device: object = None,
    group_src: int | None = None,
) -> None:
    """Fill `object_list` with that of `src`. Pickles go from host to host, whatever `device` is."""
    if is_outside(group):
        return
    root = position(group, src, group_src, 0)
    is_root = root == resolve(group).rank()
    data = _pack(list(object_list)) if is_root else _blank(0)
    size = _size(data)
    broadcast(size, group=group, group_src=root)
    data = data if is_root else _blank(int(size))
    broadcast(data, group=group, group_src=root)
    if not is_root:
        _fill("broadcast_object_list", object_list, data)


def _fill(caller: str, object_list: list[Any], data: Tensor) -> None:
    values = _unpack(data)
    _require_length(caller, object_list, len(values))
    object_list[:] = values


def send_object_list(
    object_list: Sequence[Any],
    dst: int | None = None,
    group: _Group = None,
    device: object = None,
    group_dst: int | None = None,
) -> None:
    """Send the objects to `dst`."""
    data = _pack(list(object_list))
    for message in (_size(data), data):
        send(message, dst, group, group_dst=group_dst)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: _Group = None,
    device: object = None,
    group_src: int | None = None,
) -> int:
    """Fill `object_list` with what `src`, or else any rank, sends. Returns the sender's rank."""
    if is_outside(group):
        return -1
    size = _size(_blank(0))
    sender = recv(size, src, group, group_src=group_src)
    data = _blank(int(size))
    recv(data, sender, group)
    _fill("recv_object_list", object_list, data)
    return sender
