"""Normalisation across the batches of several processes."""

from __future__ import annotations

import sampan
from sampan import Tensor
from sampan.nn.modules.batchnorm import _BatchNorm
from sampan.nn.modules.module import Module
from sampan.nn.modules.utils import _Device, _DType

__all__ = ["SyncBatchNorm"]


class SyncBatchNorm(_BatchNorm):
    """Batch normalisation that, in training, takes its statistics from every rank's batch."""

    _ranks = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: sampan.distributed.ProcessGroup | None = None,
        device: _Device = None,
        dtype: _DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )
        self.process_group = process_group

    def _normalize(
        self, input: Tensor, mean: Tensor | None, var: Tensor | None, momentum: float
    ) -> Tensor:
        if self.training and sampan.distributed.is_initialized():
            group = sampan.distributed._groups.resolve(self.process_group)
            if group.size() > 1:
                others = (mean, var, self.weight, self.bias)
                return group._core.batch_norm(input, others, momentum, self.eps)
        return super()._normalize(input, mean, var, momentum)

    @classmethod
    def convert_sync_batchnorm(
        cls, module: Module, process_group: sampan.distributed.ProcessGroup | None = None
    ) -> Module:
        """`module`, with a SyncBatchNorm over the same tensors in place of each batch norm."""
        converted = module
        if isinstance(module, _BatchNorm):
            settings = (module.eps, module.momentum, module.affine, module.track_running_stats)
            converted = cls(module.num_features, *settings, process_group).train(module.training)
            for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
                setattr(converted, name, getattr(module, name))
        for name, child in list(module._modules.items()):
            if child is not None:
                converted.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return converted
