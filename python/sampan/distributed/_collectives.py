"""Collectives and messages that overwrite their tensors.

`src` and `dst` are ranks in the world, and `group_src` and `group_dst` positions in the group.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any

from sampan import _C, Tensor
from sampan.distributed._groups import ProcessGroup, get_group_rank, is_outside, resolve, seconds

__all__ = [
    "P2POp",
    "ReduceOp",
    "Work",
    "all_gather",
    "all_gather_into_tensor",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "batch_isend_irecv",
    "broadcast",
    "gather",
    "irecv",
    "isend",
    "recv",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_tensor",
    "scatter",
    "send",
]

_Group = ProcessGroup | None


class ReduceOp(enum.StrEnum):
    """How a reduction combines the ranks' elements."""

    SUM = "sum"
    AVG = "avg"
    PRODUCT = "product"
    MIN = "min"
    MAX = "max"
    BAND = "band"
    BOR = "bor"
    BXOR = "bxor"


class Work:
    """A collective or a message that has started. Leave its tensors alone until it is done."""

    def __init__(self, core: _C._Work) -> None:
        self._core = core

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Return once it is done. Raises if it failed, or after the timeout or else the group's."""
        self._core.wait(seconds(timeout) if timeout else None)
        return True

    def is_completed(self) -> bool:
        """Whether it is done. Raises as `wait` does."""
        return self._core.is_done()


def _run(group: _Group, async_op: bool, start: Callable[[_C._Group], _C._Work]) -> Work | None:
    if is_outside(group):
        return None
    work = start(resolve(group)._core)
    if async_op:
        return Work(work)
    work.wait(None)
    return None


def position(group: _Group, rank: int | None, own: int | None, default: int | None = None) -> int:
    """The position in the group of whichever was given: a rank of the world, or a position."""
    if rank is not None and own is not None:
        raise ValueError("give a rank in the world or a rank in the group, not both")
    if own is not None:
        return own
    if (chosen := default if rank is None else rank) is None:
        raise ValueError("give a rank in the world or a rank in the group")
    return get_group_rank(group, chosen)


def _as_list(tensors: Sequence[Tensor] | None, group: _Group, needed: bool = True) -> list[Tensor]:
    """The core would take a list of one as all the parts joined."""
    if isinstance(tensors, Tensor):
        raise TypeError("expected a list of tensors, but got one tensor")
    parts, size = list(tensors or ()), resolve(group).size()
    if (needed or parts) and len(parts) != size:
        raise ValueError(f"expected a tensor for each of {size} ranks, but got {len(parts)}")
    return parts


def by_kind(tensors: Iterable[Tensor]) -> list[list[Tensor]]:
    """The tensors in lists of one dtype and device, each of which can go in one message."""
    kinds: dict[object, list[Tensor]] = {}
    for tensor in tensors:
        kinds.setdefault((tensor.dtype, tensor.device), []).append(tensor)
    return list(kinds.values())


def barrier(
    group: _Group = None, async_op: bool = False, device_ids: Sequence[int] | None = None
) -> Work | None:
    """Wait until every rank has called it. The hosts meet, whatever `device_ids` names."""
    return _run(group, async_op, lambda g: g.barrier())


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: _Group = None, async_op: bool = False
) -> Work | None:
    """Overwrite `tensor` on every rank with the reduction over all of them."""
    if async_op or is_outside(group):
        return _run(group, True, lambda g: g.all_reduce([tensor], op))
    resolve(group)._core.all_reduce_([tensor], op)
    return None


def broadcast(
    tensor: Tensor,
    src: int | None = None,
    group: _Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Overwrite `tensor` on every rank with that of `src`."""
    if async_op or is_outside(group):
        return _run(group, True, lambda g: g.broadcast([tensor], position(group, src, group_src)))
    resolve(group)._core.broadcast_([tensor], position(group, src, group_src))
    return None


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: ReduceOp = ReduceOp.SUM,
    group: _Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Overwrite `tensor` on `dst` with the reduction over all ranks."""
    return _run(group, async_op, lambda g: g.reduce(tensor, position(group, dst, group_dst), op))


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: _Group = None, async_op: bool = False
) -> Work | None:
    """Fill `tensor_list` with each rank's `tensor`."""
    return _run(group, async_op, lambda g: g.all_gather(_as_list(tensor_list, group), tensor))


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: _Group = None, async_op: bool = False
) -> Work | None:
    """Fill `output_tensor` with each rank's input, joined or stacked along the first dimension."""
    return _run(group, async_op, lambda g: g.all_gather([output_tensor], input_tensor))


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int | None = None,
    group: _Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Work | None:
    """Fill `gather_list`, which only `dst` gives, with each rank's `tensor`."""

    def start(core: _C._Group) -> _C._Work:
        root = position(group, dst, group_dst, 0)
        return core.gather(_as_list(gather_list, group, root == core.rank()), tensor, root)

    return _run(group, async_op, start)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int | None = None,
    group: _Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Work | None:
    """Overwrite each rank's `tensor` with its entry of `scatter_list`, which only `src` gives."""

    def start(core: _C._Group) -> _C._Work:
        root = position(group, src, group_src, 0)
        return core.scatter(tensor, _as_list(scatter_list, group, root == core.rank()), root)

    return _run(group, async_op, start)


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """Overwrite `output` on rank r with the reduction of every rank's `input_list[r]`."""
    return _run(
        group, async_op, lambda g: g.reduce_scatter(output, _as_list(input_list, group), op)
    )


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """As `reduce_scatter`, with the parts joined or stacked along the first dimension."""
    return _run(group, async_op, lambda g: g.reduce_scatter(output, [input], op))


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """Send input r to rank r, and receive output r from it. Their shapes may differ."""

    def start(core: _C._Group) -> _C._Work:
        outputs = _as_list(output_tensor_list, group)
        return core.all_to_all(outputs, _as_list(input_tensor_list, group))

    return _run(group, async_op, start)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: _Group = None,
    async_op: bool = False,
) -> Work | None:
    """As `all_to_all`, on pieces along the first dimension: by default, equal ones."""

    def pieces(tensor: Tensor, sizes: Sequence[int] | None) -> Sequence[Tensor]:
        count = resolve(group).size()
        if not sizes and len(tensor) % count:
            raise ValueError(f"all_to_all_single: cannot divide {len(tensor)} rows by {count}")
        return tensor.detach().split(list(sizes or [len(tensor) // count] * count))

    def start(core: _C._Group) -> _C._Work:
        return core.all_to_all(pieces(output, output_split_sizes), pieces(input, input_split_sizes))

    return _run(group, async_op, start)


def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: _Group = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Work | None:
    """Start sending `tensor` to `dst`."""
    return _run(group, True, lambda g: g.send(tensor, position(group, dst, group_dst), tag))


def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: _Group = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Work | None:
    """Start receiving a message with this tag into `tensor`, from `src` or else from any rank."""
    anyone = src is None and group_src is None
    return _run(
        group,
        True,
        lambda g: g.recv(tensor, None if anyone else position(group, src, group_src), tag),
    )


def send(
    tensor: Tensor,
    dst: int | None = None,
    group: _Group = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """Send `tensor` to `dst`, and return once it may be overwritten."""
    if work := isend(tensor, dst, group, tag, group_dst):
        work.wait()


def recv(
    tensor: Tensor,
    src: int | None = None,
    group: _Group = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """Receive as `irecv` does, and return the sender's rank in the world."""
    if not (work := irecv(tensor, src, group, tag, group_src)):
        return -1
    work.wait()
    return resolve(group)._ranks[work._core.source()]


class P2POp:
    """A call of `isend` or `irecv`, for `batch_isend_irecv` to make."""

    def __init__(
        self,
        op: Callable[..., Any],
        tensor: Tensor,
        peer: int | None = None,
        group: _Group = None,
        tag: int = 0,
        group_peer: int | None = None,
    ) -> None:
        if op not in (isend, irecv):
            raise ValueError(f"P2POp: op must be isend or irecv, but it is {op!r}")
        self.op, self.tensor, self.peer = op, tensor, peer
        self.group, self.tag, self.group_peer = group, tag, group_peer


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Start them all."""
    works = [p.op(p.tensor, p.peer, p.group, p.tag, p.group_peer) for p in p2p_op_list]
    return [work for work in works if work is not None]
