"""Augmentation by operations that are picked at random from one set."""

from __future__ import annotations

import enum
import math
from typing import Any

import sampan
from sampan.vision.transforms import functional as F
from sampan.vision.transforms._basic import InterpolationMode, _Fill, _Image, _Mode
from sampan.vision.transforms._fixed import _Transform
from sampan.vision.transforms._random import _uniform

__all__ = ["AutoAugment", "AutoAugmentPolicy", "RandAugment", "TrivialAugmentWide"]

_PLAIN = {"AutoContrast": F.autocontrast, "Equalize": F.equalize, "Invert": F.invert}
_ENHANCERS: dict[str, Any] = {
    "Brightness": F.adjust_brightness,
    "Color": F.adjust_saturation,
    "Contrast": F.adjust_contrast,
    "Sharpness": F.adjust_sharpness,
}
_CHOICES = [*_ENHANCERS, "AutoContrast", "Equalize", "Identity", "Posterize", "Rotate"]
_CHOICES += ["ShearX", "ShearY", "Solarize", "TranslateX", "TranslateY"]

# What Cubuk and others (2019) found: pairs of an operation, its chance in 10 and its level.
_POLICIES = {
    "imagenet": """
        Posterize:4:8+Rotate:6:9 Solarize:6:5+AutoContrast:6:0 Equalize:8:0+Equalize:6:0
        Posterize:6:7+Posterize:6:6 Equalize:4:0+Solarize:2:4 Equalize:4:0+Rotate:8:8
        Solarize:6:3+Equalize:6:0 Posterize:8:5+Equalize:10:0 Rotate:2:3+Solarize:6:8
        Equalize:6:0+Posterize:4:6 Rotate:8:8+Color:4:0 Rotate:4:9+Equalize:6:0
        Equalize:0:0+Equalize:8:0 Invert:6:0+Equalize:10:0 Color:6:4+Contrast:10:8
        Rotate:8:8+Color:10:2 Color:8:8+Solarize:8:7 Sharpness:4:7+Invert:6:0
        ShearX:6:5+Equalize:10:0 Color:4:0+Equalize:6:0 Equalize:4:0+Solarize:2:4
        Solarize:6:5+AutoContrast:6:0 Invert:6:0+Equalize:10:0 Color:6:4+Contrast:10:8
        Equalize:8:0+Equalize:6:0
    """,
    "cifar10": """
        Invert:1:0+Contrast:2:6 Rotate:7:2+TranslateX:3:9 Sharpness:8:1+Sharpness:9:3
        ShearY:5:8+TranslateY:7:9 AutoContrast:5:0+Equalize:9:0 ShearY:2:7+Posterize:3:7
        Color:4:3+Brightness:6:7 Sharpness:3:9+Brightness:7:9 Equalize:6:0+Equalize:5:0
        Contrast:6:7+Sharpness:6:5 Color:7:7+TranslateX:5:8 Equalize:3:0+AutoContrast:4:0
        TranslateY:4:3+Sharpness:2:6 Brightness:9:6+Color:2:8 Solarize:5:2+Invert:0:0
        Equalize:2:0+AutoContrast:6:0 Equalize:2:0+Equalize:6:0 Color:9:9+Equalize:6:0
        AutoContrast:8:0+Solarize:2:8 Brightness:1:3+Color:7:0 Solarize:4:5+AutoContrast:9:0
        TranslateY:9:9+TranslateY:7:9 AutoContrast:9:0+Solarize:8:3 Equalize:8:0+Invert:1:0
        TranslateY:7:9+AutoContrast:9:0
    """,
    "svhn": """
        ShearX:9:4+Invert:2:0 ShearY:9:8+Invert:7:0 Equalize:6:0+Solarize:6:6
        Invert:9:0+Equalize:6:0 Equalize:6:0+Rotate:9:3 ShearX:9:4+AutoContrast:8:0
        ShearY:9:8+Invert:4:0 ShearY:9:5+Solarize:2:6 Invert:9:0+AutoContrast:8:0
        Equalize:6:0+Rotate:9:3 ShearX:9:4+Solarize:3:3 ShearY:8:8+Invert:7:0
        Equalize:9:0+TranslateY:6:6 Invert:9:0+Equalize:6:0 Contrast:3:3+Rotate:8:4
        Invert:8:0+TranslateY:0:2 ShearY:7:6+Solarize:4:8 Invert:6:0+Rotate:8:4
        ShearY:3:7+TranslateX:9:3 ShearX:1:6+Invert:6:0 Solarize:7:2+TranslateY:6:7
        ShearY:8:4+Invert:8:0 ShearX:7:9+TranslateY:8:3 ShearY:8:5+AutoContrast:7:0
        ShearX:7:2+Invert:1:0
    """,
}


def _index(count: int) -> int:
    return int(sampan.randint(count, ()))


class _Augment(_Transform):
    # What the operations do at full strength.
    _slope, _degrees, _factor, _lost_bits = 0.3, 30, 0.9, 4

    def _shift(self, size: int) -> float:
        return 150 / 331 * size

    def _operate(self, img: _Image, name: str, strength: float) -> Any:
        signed, options = strength * (1, -1)[_index(2)], (self.interpolation, self.fill)
        if name in _ENHANCERS:
            return _ENHANCERS[name](img, 1 + self._factor * signed)
        if name == "Posterize":
            return F.posterize(img, 8 - round(self._lost_bits * strength))
        if name == "Solarize":
            return F.solarize(img, 255 * (1 - strength))
        if name == "Rotate":
            return F.rotate(img, self._degrees * signed, self.interpolation, fill=self.fill)
        axes = [name.endswith(axis) for axis in "XY"]
        if name.startswith("Shear"):
            angle = math.degrees(math.atan(self._slope * signed))
            return F.affine(img, 0, (0, 0), 1, [angle * on for on in axes], *options, (0, 0))
        if name.startswith("Translate"):
            sizes = zip(axes, F.get_image_size(img), strict=True)
            shift = [on * int(self._shift(size) * signed) for on, size in sizes]
            return F.affine(img, 0, shift, 1, 0, *options)
        return img if name == "Identity" else _PLAIN[name](img)


class AutoAugmentPolicy(enum.Enum):
    """The data set on which a policy was found."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


class AutoAugment(_Augment):
    """One of a policy's 25 pairs of operations."""

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: _Mode = InterpolationMode.NEAREST,
        fill: _Fill = None,
    ) -> None:
        super().__init__(policy=AutoAugmentPolicy(policy), interpolation=interpolation, fill=fill)

    def forward(self, img: _Image) -> Any:
        pairs = _POLICIES[self.policy.value].split()
        for step in pairs[_index(len(pairs))].split("+"):
            name, chance, level = step.split(":")
            if 10 * _uniform() < int(chance):
                img = self._operate(img, name, int(level) / 9)
        return img


class RandAugment(_Augment):
    """`num_ops` operations, each of strength `magnitude` out of `num_magnitude_bins`."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: _Mode = InterpolationMode.NEAREST,
        fill: _Fill = None,
    ) -> None:
        if not 0 <= magnitude < num_magnitude_bins:
            raise ValueError(f"RandAugment: {magnitude=} is not below {num_magnitude_bins}")
        super().__init__(
            num_ops=num_ops, magnitude=magnitude, num_magnitude_bins=num_magnitude_bins
        )
        self._keep(interpolation=interpolation, fill=fill)

    def forward(self, img: _Image) -> Any:
        strength = self.magnitude / max(self.num_magnitude_bins - 1, 1)
        for _ in range(self.num_ops):
            img = self._operate(img, _CHOICES[_index(len(_CHOICES))], strength)
        return img


class TrivialAugmentWide(_Augment):
    """One operation, of any strength in a wide range."""

    _slope, _degrees, _factor, _lost_bits = 0.99, 135, 0.99, 6

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: _Mode = InterpolationMode.NEAREST,
        fill: _Fill = None,
    ) -> None:
        super().__init__(
            num_magnitude_bins=num_magnitude_bins, interpolation=interpolation, fill=fill
        )

    def _shift(self, size: int) -> float:
        return 32

    def forward(self, img: _Image) -> Any:
        strength = _index(self.num_magnitude_bins) / max(self.num_magnitude_bins - 1, 1)
        return self._operate(img, _CHOICES[_index(len(_CHOICES))], strength)
