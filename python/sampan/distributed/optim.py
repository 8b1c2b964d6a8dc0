"""An optimizer whose state is divided among the ranks."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from sampan import Tensor
from sampan.distributed._collectives import by_kind
from sampan.distributed._groups import ProcessGroup, resolve
from sampan.distributed._objects import gather_object
from sampan.optim import LBFGS
from sampan.optim.optimizer import Optimizer, _Params

__all__ = ["ZeroRedundancyOptimizer"]


def _options(group: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in group.items() if key not in ("params", "param_names")}


class ZeroRedundancyOptimizer(Optimizer):
    """Each rank runs `optimizer_class` on its share of the parameters, and sends them to the rest.

    The gradients must be equal on all ranks, as DistributedDataParallel leaves them. The state dict
    is that of `optimizer_class` on all the parameters, so any number of ranks can load it.
    """

    def __init__(
        self,
        params: _Params,
        optimizer_class: Callable[..., Optimizer],
        process_group: ProcessGroup | None = None,
        parameters_as_bucket_view: bool = False,
        overlap_with_ddp: bool = False,
        **defaults: Any,
    ) -> None:
        if parameters_as_bucket_view or overlap_with_ddp:
            raise NotImplementedError(
                "ZeroRedundancyOptimizer: parameters_as_bucket_view and overlap_with_ddp are not "
                "supported"
            )
        if LBFGS in getattr(optimizer_class, "__mro__", ()):
            raise ValueError(
                "ZeroRedundancyOptimizer: LBFGS updates all parameters together, so it cannot be "
                "sharded"
            )
        self.process_group = resolve(process_group)
        self._shards: list[list[Tensor]] = [[] for _ in range(self.process_group.size())]
        self._make_optimizer = functools.partial(optimizer_class, **defaults)
        self._gathered: dict[int, Any] | None = None
        super().__init__(params, {})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters with options of their own. Every rank must call it."""
        super().add_param_group(param_group)
        loads = [sum(param.numel() for param in shard) for shard in self._shards]
        own = []
        for param in sorted(param_group["params"], key=lambda param: -param.numel()):
            owner = loads.index(min(loads))
            loads[owner] += param.numel()
            self._shards[owner].append(param)
            if owner == self.process_group.rank():
                own.append(param)
        share = _options(param_group) | {"params": own}
        if len(self.param_groups) == 1:
            self.optim = self._make_optimizer([share])
            self.defaults, self.state = self.optim.defaults, self.optim.state
        else:
            self.optim.add_param_group(share)
        param_group.update(_options(self.optim.param_groups[-1]))
        self._gathered = None

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters on every rank. `closure`, if given, computes the loss."""
        pairs = list(zip(self.param_groups, self.optim.param_groups, strict=True))
        for whole, share in pairs:
            share.update(_options(whole))
        loss = self.optim.step() if closure is None else self.optim.step(closure)
        for whole, share in pairs:
            whole.update(_options(share))
        for owner, shard in enumerate(self._shards):
            for tensors in by_kind(shard):
                self.process_group._core.broadcast_(tensors, owner)
        self._gathered = None
        return loss

    def consolidate_state_dict(self, to: int = 0) -> None:
        """Gather the state on one rank of the group, for `state_dict`. Every rank must call it."""
        shares: list[Any] = [None] * self.process_group.size()
        own = super().state_dict()["state"]
        gather_object(own, shares, group=self.process_group, group_dst=to)
        if to == self.process_group.rank():
            self._gathered = dict(sorted(item for share in shares for item in share.items()))

    def state_dict(self) -> dict[str, Any]:
        """The options and the whole state, on the rank that has gathered it since the last step."""
        if self._gathered is None:
            raise RuntimeError(
                "state_dict: this rank does not have the whole state; call "
                f"consolidate_state_dict(to={self.process_group.rank()}) on every rank first"
            )
        return super().state_dict() | {"state": self._gathered}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take the options, and this rank's share of the state, from a whole state dict."""
        own = {id(param) for param in self._shards[self.process_group.rank()]}
        numbers = (number for group in state_dict["param_groups"] for number in group["params"])
        params = (param for group in self.param_groups for param in group["params"])
        kept = {number for number, param in zip(numbers, params, strict=False) if id(param) in own}
        state = {key: value for key, value in state_dict["state"].items() if key in kept}
        super().load_state_dict(state_dict | {"state": state})
        self.optim.__setstate__({"state": self.state})
        self._gathered = None
