"""Transforms that draw their parameters from Sampan's generator."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan import Tensor
from sampan.vision.transforms import functional as F
from sampan.vision.transforms._basic import (
    InterpolationMode,
    _Fill,
    _Image,
    _Mode,
    _pair,
    _Sizes,
)
from sampan.vision.transforms._fixed import _Transform

__all__ = [
    "ColorJitter",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
]

_Range = Sequence[float]
_ATTEMPTS = 10


def _uniform(low: float = 0, high: float = 1) -> float:
    return low + (high - low) * float(sampan.rand(()))


def _place(img: _Image, height: int, width: int) -> tuple[int, int, int, int]:
    """A rectangle of that size, anywhere in the image."""
    columns, rows = F.get_image_size(img)
    if height > rows or width > columns:
        raise ValueError(f"a crop of {(height, width)} exceeds an image of {(rows, columns)}")
    top, left = (int(sampan.randint(spare + 1, ())) for spare in (rows - height, columns - width))
    return top, left, height, width


def _rectangle(
    img: _Image, scale: _Range, ratio: _Range, sign: int
) -> tuple[int, int, int, int] | None:
    """One with that share of the area and (width / height) ** sign, if a few attempts find it."""
    columns, rows = F.get_image_size(img)
    for _ in range(_ATTEMPTS):
        side = math.sqrt(rows * columns * _uniform(*scale))
        stretch = math.exp(sign * _uniform(*map(math.log, ratio)) / 2)
        height, width = round(side / stretch), round(side * stretch)
        if 0 < height <= rows and 0 < width <= columns:
            return _place(img, height, width)
    return None


class _Sometimes(_Transform):
    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"{type(self).__name__}: p must be from 0 to 1, got {p}")
        super().__init__(p=p)

    def forward(self, img: _Image) -> Any:
        return self._change(img) if _uniform() < self.p else img


class RandomHorizontalFlip(_Sometimes):
    """Swaps left and right with probability `p`."""

    _change = staticmethod(F.hflip)


class RandomVerticalFlip(_Sometimes):
    """Swaps top and bottom with probability `p`."""

    _change = staticmethod(F.vflip)


class RandomGrayscale(_Sometimes):
    """Removes the colour with probability `p`, and keeps the channels."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _change(self, img: _Image) -> Any:
        return F.rgb_to_grayscale(img, F.get_dimensions(img)[0])


class RandomApply(_Sometimes):
    """Applies all of `transforms` with probability `p`."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]], p: float = 0.5) -> None:
        super().__init__(p)
        self.transforms = transforms

    def _change(self, img: _Image) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img


class RandomErasing(_Sometimes):
    """With probability `p`, fills a rectangle of a tensor with `value`, which may be "random"."""

    def __init__(
        self,
        p: float = 0.5,
        scale: _Range = (0.02, 0.33),
        ratio: _Range = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        self._keep(scale=scale, ratio=ratio, value=value, inplace=inplace)

    def _change(self, img: Tensor) -> Tensor:
        if not isinstance(img, Tensor):
            raise TypeError(f"RandomErasing needs a Tensor, got {type(img).__name__}")
        if (box := _rectangle(img, self.scale, self.ratio, -1)) is None:
            return img
        img = img if self.inplace else img.clone()
        part = F.crop(img, *box)
        noisy = isinstance(self.value, str) and self.value == "random"
        part.copy_(
            sampan.randn(part.shape[-3:]) if noisy else sampan.tensor(self.value).reshape(-1, 1, 1)
        )
        return img


class RandomChoice(_Transform):
    """Applies one of `transforms`, chosen in proportion to `p`."""

    def __init__(self, transforms: Sequence[Callable[..., Any]], p: _Range | None = None) -> None:
        super().__init__(transforms=transforms, p=[1.0] * len(transforms) if p is None else p)

    def forward(self, *args: Any) -> Any:
        chances = sampan.tensor(self.p, dtype=sampan.float64)
        return self.transforms[int(sampan.multinomial(chances, 1))](*args)


class RandomCrop(_Transform):
    """A rectangle of `size` from anywhere in the padded image."""

    def __init__(
        self,
        size: _Sizes,
        padding: _Sizes | None = None,
        pad_if_needed: bool = False,
        fill: _Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__(
            size=_pair(size),
            padding=padding,
            pad_if_needed=pad_if_needed,
            fill=fill,
            padding_mode=padding_mode,
        )

    @staticmethod
    def get_params(img: _Image, output_size: tuple[int, int]) -> tuple[int, int, int, int]:
        """The arguments of a random `crop`."""
        return _place(img, *output_size)

    def forward(self, img: _Image) -> Any:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            pairs = zip(self.size[::-1], F.get_image_size(img), strict=True)
            img = F.pad(
                img, [max(new - old, 0) for new, old in pairs], self.fill, self.padding_mode
            )
        return F.crop(img, *self.get_params(img, self.size))


class RandomResizedCrop(_Transform):
    """A rectangle with a random share of the area and ratio of width to height, resized."""

    def __init__(
        self,
        size: _Sizes,
        scale: _Range = (0.08, 1.0),
        ratio: _Range = (3 / 4, 4 / 3),
        interpolation: _Mode = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(
            size=_pair(size),
            scale=scale,
            ratio=ratio,
            interpolation=interpolation,
            antialias=antialias,
        )

    @staticmethod
    def get_params(img: _Image, scale: _Range, ratio: _Range) -> tuple[int, int, int, int]:
        """The arguments of a random `crop`; failing that, of the largest central one."""
        if box := _rectangle(img, scale, ratio, 1):
            return box
        columns, rows = F.get_image_size(img)
        height, width = (
            min(rows, round(columns / min(ratio))),
            min(columns, round(rows * max(ratio))),
        )
        return (rows - height) // 2, (columns - width) // 2, height, width

    def forward(self, img: _Image) -> Any:
        box = self.get_params(img, self.scale, self.ratio)
        return F.resized_crop(img, *box, self.size, self.interpolation, self.antialias)


class RandomRotation(_Transform):
    """Turns by an angle within `degrees`, which is a pair or a limit for both ways."""

    def __init__(
        self,
        degrees: float | _Range,
        interpolation: _Mode = InterpolationMode.NEAREST,
        expand: bool = False,
        center: _Range | None = None,
        fill: _Fill = 0,
    ) -> None:
        limits = degrees if isinstance(degrees, Sequence) else (-degrees, degrees)
        super().__init__(
            degrees=limits, interpolation=interpolation, expand=expand, center=center, fill=fill
        )

    @staticmethod
    def get_params(degrees: _Range) -> float:
        """A random angle."""
        return _uniform(*degrees)

    def forward(self, img: _Image) -> Any:
        angle = self.get_params(self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class ColorJitter(_Transform):
    """Four adjustments in a random order. Each takes a pair, or a limit to either side."""

    def __init__(
        self,
        brightness: float | _Range = 0,
        contrast: float | _Range = 0,
        saturation: float | _Range = 0,
        hue: float | _Range = 0,
    ) -> None:
        super().__init__()
        given = {
            "brightness": brightness,
            "contrast": contrast,
            "saturation": saturation,
            "hue": hue,
        }
        for name, amount in given.items():
            lowest, neutral, highest = (-0.5, 0, 0.5) if name == "hue" else (0, 1, math.inf)
            low, high = (
                amount
                if isinstance(amount, Sequence)
                else (max(neutral - amount, lowest), neutral + amount)
            )
            if not lowest <= low <= high <= highest:
                raise ValueError(f"ColorJitter: {name}={amount} leaves [{lowest}, {highest}]")
            self._keep(**{name: None if low == high == neutral else (low, high)})

    def forward(self, img: _Image) -> Any:
        for i in sampan.randperm(4).tolist():
            if (limits := getattr(self, name := self._shown[i])) is not None:
                img = getattr(F, f"adjust_{name}")(img, _uniform(*limits))
        return img
