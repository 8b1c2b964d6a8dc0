"""Transforms that always do the same."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan.nn import Module
from sampan.vision.transforms import functional as F
from sampan.vision.transforms._basic import InterpolationMode, _Fill, _Mode, _Sizes

__all__ = [
    "CenterCrop",
    "Compose",
    "ConvertImageDtype",
    "FiveCrop",
    "Grayscale",
    "Lambda",
    "Normalize",
    "PILToTensor",
    "Pad",
    "Resize",
    "TenCrop",
    "ToPILImage",
    "ToTensor",
]


class _Transform(Module):
    """By default, calls `_function` with the settings in their order."""

    _function: Any

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self._keep(**settings)

    def _keep(self, **settings: Any) -> None:
        self._shown = (*self._shown, *settings)
        for name, value in settings.items():
            setattr(self, name, value)

    def forward(self, img: Any) -> Any:
        return type(self)._function(img, *(getattr(self, name) for name in self._shown))


class Compose(_Transform):
    """`transforms`, one after another."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        super().__init__(transforms=transforms)

    def forward(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img


class Lambda(_Transform):
    """Any function."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        super().__init__(lambd=lambd)

    def forward(self, img: Any) -> Any:
        return self.lambd(img)


class ToTensor(_Transform):
    """`functional.to_tensor` as a transform."""

    _function = F.to_tensor

    def __init__(self) -> None:
        super().__init__()


class PILToTensor(_Transform):
    """`functional.pil_to_tensor` as a transform."""

    _function = F.pil_to_tensor

    def __init__(self) -> None:
        super().__init__()


class ToPILImage(_Transform):
    """`functional.to_pil_image` as a transform."""

    _function = F.to_pil_image

    def __init__(self, mode: str | None = None) -> None:
        super().__init__(mode=mode)


class ConvertImageDtype(_Transform):
    """`functional.convert_image_dtype` as a transform."""

    _function = F.convert_image_dtype

    def __init__(self, dtype: sampan.dtype) -> None:
        super().__init__(dtype=dtype)


class Normalize(_Transform):
    """`functional.normalize` as a transform."""

    _function = F.normalize

    def __init__(self, mean: Any, std: Any, inplace: bool = False) -> None:
        super().__init__(mean=mean, std=std, inplace=inplace)


class Resize(_Transform):
    """`functional.resize` as a transform."""

    _function = F.resize

    def __init__(
        self,
        size: _Sizes,
        interpolation: _Mode = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(
            size=size, interpolation=interpolation, max_size=max_size, antialias=antialias
        )


class CenterCrop(_Transform):
    """`functional.center_crop` as a transform."""

    _function = F.center_crop

    def __init__(self, size: _Sizes) -> None:
        super().__init__(size=size)


class Pad(_Transform):
    """`functional.pad` as a transform."""

    _function = F.pad

    def __init__(self, padding: _Sizes, fill: _Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__(padding=padding, fill=fill, padding_mode=padding_mode)


class Grayscale(_Transform):
    """`functional.rgb_to_grayscale` as a transform."""

    _function = F.rgb_to_grayscale

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__(num_output_channels=num_output_channels)


class FiveCrop(_Transform):
    """`functional.five_crop` as a transform."""

    _function = F.five_crop

    def __init__(self, size: _Sizes) -> None:
        super().__init__(size=size)


class TenCrop(_Transform):
    """`functional.ten_crop` as a transform."""

    _function = F.ten_crop

    def __init__(self, size: _Sizes, vertical_flip: bool = False) -> None:
        super().__init__(size=size, vertical_flip=vertical_flip)
