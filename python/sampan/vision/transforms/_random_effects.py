"""Random warps, filters and changes of tone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan.vision.transforms import functional as F
from sampan.vision.transforms._basic import InterpolationMode, _Fill, _Image, _Mode, _Sizes
from sampan.vision.transforms._fixed import _Transform
from sampan.vision.transforms._random import _Range, _Sometimes, _uniform

__all__ = [
    "GaussianBlur",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomAutocontrast",
    "RandomEqualize",
    "RandomInvert",
    "RandomOrder",
    "RandomPerspective",
    "RandomPosterize",
    "RandomSolarize",
]


def _limits(value: float | _Range) -> _Range:
    return value if isinstance(value, Sequence) else (-value, value)


class RandomOrder(_Transform):
    """Applies all of `transforms`, shuffled."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        super().__init__(transforms=transforms)

    def forward(self, img: Any) -> Any:
        for i in sampan.randperm(len(self.transforms)).tolist():
            img = self.transforms[i](img)
        return img


class RandomAffine(_Transform):
    """`functional.affine` within ranges. `translate` gives shares of the width and height."""

    def __init__(
        self,
        degrees: float | _Range,
        translate: _Range | None = None,
        scale: _Range | None = None,
        shear: float | _Range | None = None,
        interpolation: _Mode = InterpolationMode.NEAREST,
        fill: _Fill = 0,
        center: _Range | None = None,
    ) -> None:
        super().__init__(degrees=_limits(degrees), translate=translate, scale=scale, shear=shear)
        self._keep(interpolation=interpolation, fill=fill, center=center)

    @staticmethod
    def get_params(
        degrees: _Range,
        translate: _Range | None,
        scale_ranges: _Range | None,
        shears: float | _Range | None,
        img_size: Sequence[int],
    ) -> tuple[float, tuple[int, ...], float, tuple[float, float]]:
        """The angle, shift, scale and shear of a random `affine` for a width and a height."""
        reach = zip(translate or (0, 0), img_size, strict=True)
        shift = tuple(round(_uniform(-share, share) * size) for share, size in reach)
        slants = [*_limits(shears or 0), 0, 0]
        shear = _uniform(*slants[:2]), _uniform(*slants[2:4])
        return _uniform(*degrees), shift, _uniform(*scale_ranges or (1, 1)), shear

    def forward(self, img: _Image) -> Any:
        size = F.get_image_size(img)
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, size)
        return F.affine(img, *drawn, self.interpolation, self.fill, self.center)


class RandomPerspective(_Sometimes):
    """With probability `p`, moves each corner up to `distortion_scale` of the way to the middle."""

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: _Mode = InterpolationMode.BILINEAR,
        fill: _Fill = 0,
    ) -> None:
        super().__init__(p)
        self._keep(distortion_scale=distortion_scale, interpolation=interpolation, fill=fill)

    def _change(self, img: _Image) -> Any:
        width, height = F.get_image_size(img)

        def inwards(end: int, size: int) -> int:
            step = int(sampan.randint(int(self.distortion_scale * (size // 2)) + 1, ()))
            return abs(end - step)

        corners = [(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)]
        moved = [(inwards(x, width), inwards(y, height)) for x, y in corners]
        return F.perspective(img, corners, moved, self.interpolation, self.fill)


class GaussianBlur(_Transform):
    """Blurs with a `sigma` that is fixed, or drawn from a range."""

    def __init__(self, kernel_size: _Sizes, sigma: float | _Range = (0.1, 2.0)) -> None:
        limits = sigma if isinstance(sigma, Sequence) else (sigma, sigma)
        super().__init__(kernel_size=kernel_size, sigma=limits)

    def forward(self, img: _Image) -> Any:
        return F.gaussian_blur(img, self.kernel_size, _uniform(*self.sigma))


class RandomInvert(_Sometimes):
    """`functional.invert`, with probability `p`."""

    _change = staticmethod(F.invert)


class RandomAutocontrast(_Sometimes):
    """`functional.autocontrast`, with probability `p`."""

    _change = staticmethod(F.autocontrast)


class RandomEqualize(_Sometimes):
    """`functional.equalize`, with probability `p`."""

    _change = staticmethod(F.equalize)


class RandomPosterize(_Sometimes):
    """`functional.posterize`, with probability `p`."""

    def __init__(self, bits: int, p: float = 0.5) -> None:
        super().__init__(p)
        self._keep(bits=bits)

    def _change(self, img: _Image) -> Any:
        return F.posterize(img, self.bits)


class RandomSolarize(_Sometimes):
    """`functional.solarize`, with probability `p`."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self._keep(threshold=threshold)

    def _change(self, img: _Image) -> Any:
        return F.solarize(img, self.threshold)


class RandomAdjustSharpness(_Sometimes):
    """`functional.adjust_sharpness`, with probability `p`."""

    def __init__(self, sharpness_factor: float, p: float = 0.5) -> None:
        super().__init__(p)
        self._keep(sharpness_factor=sharpness_factor)

    def _change(self, img: _Image) -> Any:
        return F.adjust_sharpness(img, self.sharpness_factor)
