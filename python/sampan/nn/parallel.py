"""Data parallelism: each process trains a copy of the model on its own part of the batch."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import sampan
from sampan import _C, Tensor, _pytree
from sampan.nn.modules.module import Module

__all__ = ["DataParallel", "DistributedDataParallel"]


def _only_device(caller: str, device_ids: Sequence[Any] | None) -> sampan.device | None:
    if device_ids is not None and len(device_ids) > 1:
        raise ValueError(
            f"{caller}: a process drives one device, but device_ids is {list(device_ids)}; start a "
            "process for each with `sampan run --nproc`, and use DistributedDataParallel"
        )
    return sampan.device(device_ids[0]) if device_ids else None


def _moved(tree: Any, device: sampan.device | None) -> Any:
    if device is None:
        return tree
    return _pytree.tree_map(lambda x: x.to(device) if isinstance(x, Tensor) else x, tree)


def _tensors(tree: Any) -> Iterator[Tensor]:
    for leaf in _pytree.leaves(tree):
        if isinstance(leaf, Tensor):
            yield leaf
        elif dataclasses.is_dataclass(leaf):
            yield from _tensors([getattr(leaf, f.name, None) for f in dataclasses.fields(leaf)])


class DataParallel(Module):
    """Calls `module` on one device. For several, use DistributedDataParallel."""

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        device = _only_device("DataParallel", device_ids)
        self.module = module if device is None else module.to(device)
        self.device_ids, self.dim = list(device_ids or ()), dim
        self.output_device = None if output_device is None else sampan.device(output_device)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        first = next(self.module.parameters(), None)
        args, kwargs = _moved((args, kwargs), None if first is None else first.device)
        return _moved(self.module(*args, **kwargs), self.output_device)


class DistributedDataParallel(Module):
    """Starts every rank's `module` from rank 0's, and averages the gradients during backward.

    Unused parameters are always allowed. `find_unused_parameters` gives the gradients an order of
    their own, which is needed if ranks use different parameters and backward has other collectives.
    `static_graph` is a promise that changes nothing.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Any] | None = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: sampan.distributed.ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        *,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
    ) -> None:
        super().__init__()
        self.module = module
        self.process_group = sampan.distributed._groups.resolve(process_group)
        self.device_ids = None if device_ids is None else list(device_ids)
        self.broadcast_buffers = broadcast_buffers
        self.require_backward_grad_sync = True
        self.require_forward_param_sync = True
        self._device = _only_device("DistributedDataParallel", device_ids)
        self.output_device = None if output_device is None else sampan.device(output_device)

        trained = [param for param in module.parameters() if param.requires_grad]
        if not trained:
            raise RuntimeError("DistributedDataParallel: no parameter of the module requires grad")
        if init_sync:
            self._broadcast([*module.parameters(), *module.buffers()])
        self._averaged = {id(param): param for param in trained}
        core = self.process_group._core
        self._averager = _C._GradientAverager(
            trained,
            core.twin() if find_unused_parameters else core,
            int((25 if bucket_cap_mb is None else bucket_cap_mb) * 2**20),
            gradient_as_bucket_view,
        )

    def _broadcast(self, tensors: Iterable[Tensor]) -> None:
        # Through `data`, since an earlier forward pass may have saved them for its backward.
        for alike in sampan.distributed._collectives.by_kind(tensor.data for tensor in tensors):
            self.process_group._core.broadcast_(alike, 0)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients from forward passes in here pile up locally, until the next one outside."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    def _require_same_parameters(self) -> None:
        for name, param in self.module.named_parameters():
            if param.requires_grad and id(param) not in self._averaged:
                raise RuntimeError(
                    f"DistributedDataParallel: {name} was added, replaced or unfrozen after the "
                    "module was wrapped, so its gradient would not be averaged; wrap it again"
                )

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if sampan.is_grad_enabled():
            self._require_same_parameters()
        if self.broadcast_buffers and self.require_forward_param_sync:
            self._broadcast(self.module.buffers())
        args, kwargs = _moved((args, kwargs), self._device)
        output = _moved(self.module(*args, **kwargs), self.output_device)
        averager, averages = self._averager, self.require_backward_grad_sync
        self.require_forward_param_sync = averages and sampan.is_grad_enabled()
        if sampan.is_grad_enabled():
            averager.expect_backward(averages)
        # Several passes may go backward from here, or come after other forward passes.
        for leaf in _tensors(output) if self.require_forward_param_sync else ():
            if not leaf.is_leaf:
                leaf.register_hook(lambda _: averager.expect_backward(True))
        return output

    def __getstate__(self) -> Any:
        raise TypeError("DistributedDataParallel cannot be copied or pickled, but its `module` can")
