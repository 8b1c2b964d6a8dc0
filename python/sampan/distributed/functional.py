"""Collectives that return new tensors. They have gradients, and `compile` and `export` record them.

Each returns at once, and the first use of its result waits. A group is a ProcessGroup or its name.
"""

from __future__ import annotations

import sampan
from sampan import _C, Tensor
from sampan.distributed._groups import ProcessGroup, resolve

__all__ = ["all_gather", "all_reduce", "reduce_scatter", "wait_tensor"]

_Group = ProcessGroup | str | None


def _core(group: _Group) -> _C._Group:
    return _C._Group.named(group) if isinstance(group, str) else resolve(group)._core


def all_reduce(self: Tensor, reduceOp: str = "sum", group: _Group = None, tag: str = "") -> Tensor:
    """The reduction over the group. `tag` is a label, and changes nothing."""
    return _core(group).reduced(self, str(reduceOp).lower())


def all_gather(self: Tensor, gather_dim: int = 0, group: _Group = None, tag: str = "") -> Tensor:
    """The ranks' tensors, joined along `gather_dim`."""
    if gather_dim in (0, -self.ndim):
        return _core(group).gathered(self)
    stacked = wait_tensor(_core(group).gathered(self.unsqueeze(0)))
    return sampan.cat(stacked.unbind(), gather_dim)


def reduce_scatter(
    self: Tensor, reduceOp: str = "sum", scatter_dim: int = 0, group: _Group = None, tag: str = ""
) -> Tensor:
    """This rank's share, along `scatter_dim`, of the reduction over the group."""
    core = _core(group)
    if scatter_dim not in (0, -self.ndim):
        count, length = len(core.ranks()), self.size(scatter_dim)
        if length % count:
            raise RuntimeError(f"reduce_scatter: cannot divide size {length} among {count} ranks")
        dim = scatter_dim % self.ndim
        self = self.unflatten(dim, (count, length // count)).movedim(dim, 0).flatten(0, 1)
    return core.reduced_share(self, str(reduceOp).lower())


def wait_tensor(tensor: Tensor) -> Tensor:
    """`tensor` itself, once the collective that is writing it, if any, has finished."""
    return _C._wait_tensor(tensor)
