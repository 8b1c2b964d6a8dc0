"""Layers that learn their input's width from their first call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import sampan
from sampan import Tensor
from sampan.nn.modules import batchnorm, conv, instancenorm
from sampan.nn.modules.linear import Linear
from sampan.nn.modules.module import Module
from sampan.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy

__all__ = [
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
    "LazyLinear",
]

if TYPE_CHECKING:
    _Base = Module
else:
    _Base = object


def _initialize(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise RuntimeError(f"{type(module).__name__} left some of its tensors uninitialized")
    vars(module).pop("_initialize_hook").remove()
    if module.cls_to_become is not None:
        module.__class__ = module.cls_to_become


class LazyModuleMixin(_Base):
    """Calls `initialize_parameters` on the first call's arguments, and becomes `cls_to_become`."""

    cls_to_become: ClassVar[type[Module] | None] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._initialize_hook = self.register_forward_pre_hook(_initialize, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialize and fill the uninitialized tensors."""
        raise NotImplementedError(f"{type(self).__name__} has no initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether any of its own parameters or buffers still lacks a shape."""
        return any(map(is_lazy, (self._parameters | self._buffers).values()))


class _LazyLayer(LazyModuleMixin):
    """Is built for a width of 0, which its first argument would give."""

    _width: ClassVar[str]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        for name, tensor in (self._parameters | self._buffers).items():
            if tensor is not None and tensor.ndim > 0:
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, kind(device=tensor.device, dtype=tensor.dtype))

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__ == __name__ and cls.__name__ in __all__:
            cls.cls_to_become = cls.__bases__[1]

    def _measure(self, input: Tensor) -> int:
        raise NotImplementedError

    def _shape_of(self, name: str) -> Sequence[int]:
        raise NotImplementedError

    def reset_parameters(self) -> None:
        """Draw new initial values, once there are any."""
        if not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        """Take the width from `input`. Tensors that were loaded meanwhile keep their values."""
        setattr(self, self._width, self._measure(input))
        if self.has_uninitialized_params():
            for name, tensor in (self._parameters | self._buffers).items():
                if is_lazy(tensor):
                    tensor.materialize(self._shape_of(name))
            with sampan.no_grad():
                self.reset_parameters()


class LazyLinear(_LazyLayer, Linear):
    """`Linear`, without the argument `in_features`."""

    _width = "in_features"

    def _measure(self, input: Tensor) -> int:
        return input.size(-1)

    def _shape_of(self, name: str) -> Sequence[int]:
        return (self.out_features, self.in_features)[: 2 if name == "weight" else 1]


class _LazyConv(_LazyLayer):
    _width = "in_channels"

    def _measure(self, input: Tensor) -> int:
        spatial = len(self.kernel_size)
        if input.ndim - spatial not in (1, 2) or input.size(-1 - spatial) % self.groups:
            raise ValueError(
                f"{type(self).__name__}: an input of shape {list(input.shape)} does not have "
                f"channels in {self.groups} groups before {spatial} axes"
            )
        return input.size(-1 - spatial)

    def _shape_of(self, name: str) -> Sequence[int]:
        return self._weight_shape() if name == "weight" else (self.out_channels,)


class _LazyNorm(_LazyLayer):
    _width = "num_features"

    def _measure(self, input: Tensor) -> int:
        self._check_input_dim(input)
        return input.size(1)

    def _shape_of(self, name: str) -> Sequence[int]:
        return (self.num_features,)


class _LazyInstanceNorm(_LazyNorm):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(eps, momentum, affine, track_running_stats, *args, **kwargs)

    def _measure(self, input: Tensor) -> int:
        self._check_input_dim(input)
        return input.size(1 if input.ndim > self._ranks[0] else 0)


class LazyConv1d(_LazyConv, conv.Conv1d):
    """`Conv1d`, without the argument `in_channels`."""


class LazyConv2d(_LazyConv, conv.Conv2d):
    """`Conv2d`, without the argument `in_channels`."""


class LazyConv3d(_LazyConv, conv.Conv3d):
    """`Conv3d`, without the argument `in_channels`."""


class LazyConvTranspose1d(_LazyConv, conv.ConvTranspose1d):
    """`ConvTranspose1d`, without the argument `in_channels`."""


class LazyConvTranspose2d(_LazyConv, conv.ConvTranspose2d):
    """`ConvTranspose2d`, without the argument `in_channels`."""


class LazyConvTranspose3d(_LazyConv, conv.ConvTranspose3d):
    """`ConvTranspose3d`, without the argument `in_channels`."""


class LazyBatchNorm1d(_LazyNorm, batchnorm.BatchNorm1d):
    """`BatchNorm1d`, without the argument `num_features`."""


class LazyBatchNorm2d(_LazyNorm, batchnorm.BatchNorm2d):
    """`BatchNorm2d`, without the argument `num_features`."""


class LazyBatchNorm3d(_LazyNorm, batchnorm.BatchNorm3d):
    """`BatchNorm3d`, without the argument `num_features`."""


class LazyInstanceNorm1d(_LazyInstanceNorm, instancenorm.InstanceNorm1d):
    """`InstanceNorm1d`, without the argument `num_features`, and by default affine and tracking."""


class LazyInstanceNorm2d(_LazyInstanceNorm, instancenorm.InstanceNorm2d):
    """`InstanceNorm2d`, without the argument `num_features`, and by default affine and tracking."""


class LazyInstanceNorm3d(_LazyInstanceNorm, instancenorm.InstanceNorm3d):
    """`InstanceNorm3d`, without the argument `num_features`, and by default affine and tracking."""
