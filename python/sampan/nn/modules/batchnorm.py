"""Normalisation across the batch."""

from __future__ import annotations

from typing import Any, ClassVar

import sampan
from sampan import Tensor
from sampan.nn import functional as F
from sampan.nn.modules.normalization import _Norm
from sampan.nn.modules.utils import _Device, _DType

__all__ = ["BatchNorm1d", "BatchNorm2d", "BatchNorm3d"]


class _NormBase(_Norm):
    _version = 2
    _ranks: ClassVar[tuple[int, ...]]
    _shown = ("eps", "momentum", "affine")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: _Device = None,
        dtype: _DType = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features = num_features
        self.eps = eps
        self.momentum = momentum
        self.affine = affine
        self.track_running_stats = track_running_stats
        statistics = {
            "running_mean": sampan.empty(num_features, device=device, dtype=dtype),
            "running_var": sampan.empty(num_features, device=device, dtype=dtype),
            "num_batches_tracked": sampan.empty((), device=device, dtype=sampan.int64),
        }
        for name, tensor in statistics.items():
            self.register_buffer(name, tensor if track_running_stats else None)
        self._add_affine(num_features, device, dtype, weight=affine, bias=affine and bias)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Restore the initial values and statistics."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            expected = " or ".join(f"{rank}D" for rank in self._ranks)
            raise ValueError(
                f"{type(self).__name__}: expected {expected} input, got shape {list(input.shape)}"
            )

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        *args: Any,
        **kwargs: Any,
    ) -> None:
        # Version 1, which many published weights have, did not count batches.
        if local_metadata.get("version", 1) < 2 and self.track_running_stats:
            count = self.num_batches_tracked
            fallback = sampan.tensor(0) if count.device.type == "meta" else count
            state_dict.setdefault(prefix + "num_batches_tracked", fallback)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *args, **kwargs)

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {super().extra_repr()}, bias={self.bias is not None}, "
            f"track_running_stats={self.track_running_stats}"
        )


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, var, momentum = self.running_mean, self.running_var, self.momentum
        if self.training and not self.track_running_stats:
            mean = var = None
        count = self.num_batches_tracked if self.training and mean is not None else None
        if momentum is None:
            momentum = 0.0 if count is None else 1 / (count.item() + 1)
        output = self._normalize(input, mean, var, momentum)
        if count is not None and not sampan._C._is_recomputing():
            count.add_(1)
        return output

    def _normalize(
        self, input: Tensor, mean: Tensor | None, var: Tensor | None, momentum: float
    ) -> Tensor:
        from_batch = self.training or mean is None
        return F.batch_norm(
            input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps
        )


class BatchNorm1d(_BatchNorm):
    """Batch normalisation of (batch, channels) or (batch, channels, length)."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Batch normalisation of (batch, channels, height, width)."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """Batch normalisation of (batch, channels, depth, height, width)."""

    _ranks = (5,)
