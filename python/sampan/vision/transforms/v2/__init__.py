"""The second generation, which takes an image with its labels. Boxes and masks are not moved."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

import sampan
from sampan import Tensor
from sampan.vision.transforms import _fixed, _random, _random_effects, autoaugment
from sampan.vision.transforms._fixed import _Transform
from sampan.vision.transforms.functional import InterpolationMode as InterpolationMode
from sampan.vision.transforms.v2 import functional as functional
from sampan.vision.transforms.v2._samples import *  # noqa: F403
from sampan.vision.transforms.v2._samples import Identity, on_samples

_ARRAYS = (Tensor, np.ndarray)

CenterCrop = on_samples(_fixed.CenterCrop)
ConvertImageDtype = on_samples(_fixed.ConvertImageDtype)
FiveCrop = on_samples(_fixed.FiveCrop)
Grayscale = on_samples(_fixed.Grayscale)
Normalize = on_samples(_fixed.Normalize)
PILToTensor = on_samples(_fixed.PILToTensor)
Pad = on_samples(_fixed.Pad)
Resize = on_samples(_fixed.Resize)
TenCrop = on_samples(_fixed.TenCrop)
ToPILImage = on_samples(_fixed.ToPILImage, _ARRAYS)
ToTensor = on_samples(_fixed.ToTensor, _ARRAYS)

ColorJitter = on_samples(_random.ColorJitter)
RandomChoice = _random.RandomChoice
RandomCrop = on_samples(_random.RandomCrop)
RandomErasing = on_samples(_random.RandomErasing)
RandomGrayscale = on_samples(_random.RandomGrayscale)
RandomHorizontalFlip = on_samples(_random.RandomHorizontalFlip)
RandomResizedCrop = on_samples(_random.RandomResizedCrop)
RandomRotation = on_samples(_random.RandomRotation)
RandomVerticalFlip = on_samples(_random.RandomVerticalFlip)

GaussianBlur = on_samples(_random_effects.GaussianBlur)
RandomAdjustSharpness = on_samples(_random_effects.RandomAdjustSharpness)
RandomAffine = on_samples(_random_effects.RandomAffine)
RandomAutocontrast = on_samples(_random_effects.RandomAutocontrast)
RandomEqualize = on_samples(_random_effects.RandomEqualize)
RandomInvert = on_samples(_random_effects.RandomInvert)
RandomPerspective = on_samples(_random_effects.RandomPerspective)
RandomPosterize = on_samples(_random_effects.RandomPosterize)
RandomSolarize = on_samples(_random_effects.RandomSolarize)

AutoAugment = on_samples(autoaugment.AutoAugment)
AutoAugmentPolicy = autoaugment.AutoAugmentPolicy
RandAugment = on_samples(autoaugment.RandAugment)
TrivialAugmentWide = on_samples(autoaugment.TrivialAugmentWide)


class ToPureTensor(Identity):
    """Changes nothing, since images are plain tensors already."""


@functools.partial(on_samples, kinds=_ARRAYS)
class ToImage(_Transform):
    """`functional.to_image` as a transform."""

    _function = functional.to_image


@on_samples
class ToDtype(_Transform):
    """`functional.to_dtype` as a transform."""

    _function = functional.to_dtype

    def __init__(self, dtype: sampan.dtype, scale: bool = False) -> None:
        super().__init__(dtype=dtype, scale=scale)


@on_samples
class RGB(_Transform):
    """Gives a grey image three channels."""

    def forward(self, img: Any) -> Any:
        if not isinstance(img, Tensor):
            return img.convert("RGB")
        return img if img.size(-3) == 3 else img.repeat_interleave(3, -3)


class _Mixing(sampan.nn.Module):
    """Mixes each image of a batch, and its label, with the one before. Shares are Beta(alpha)."""

    def __init__(self, *, alpha: float = 1.0, num_classes: int | None = None) -> None:
        super().__init__()
        self.num_classes, self._shares = num_classes, sampan.distributions.Beta(alpha, alpha)

    def forward(self, *batch: Any) -> tuple[Tensor, Tensor]:
        images, labels = batch[0] if len(batch) == 1 else batch
        if labels.ndim == 1:
            if self.num_classes is None:
                raise ValueError(f"{type(self).__name__}: labels that are indices need num_classes")
            labels = sampan.nn.functional.one_hot(labels, self.num_classes)
        images, share = self._mix(images, images.roll(1, 0), float(self._shares.sample()))
        return images, share * labels + (1 - share) * labels.roll(1, 0)


class MixUp(_Mixing):
    """Blends pairs of a batch's images, and their labels (Zhang and others, 2018)."""

    def _mix(self, images: Tensor, others: Tensor, share: float) -> tuple[Tensor, float]:
        return others.lerp(images, share), share


class CutMix(_Mixing):
    """Pastes a rectangle of another image, and blends the labels (Yun and others, 2019)."""

    def _mix(self, images: Tensor, others: Tensor, share: float) -> tuple[Tensor, float]:
        def span(size: int) -> slice:
            middle, half = int(sampan.randint(size, ())), int(size * math.sqrt(1 - share) / 2)
            return slice(max(middle - half, 0), middle + half)

        mixed, box = images.clone(), (..., *map(span, images.shape[-2:]))
        mixed[box] = others[box]
        return mixed, 1 - others[box].numel() / images.numel()
