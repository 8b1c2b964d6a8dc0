"""`transforms.functional`, and the second generation's names."""

from __future__ import annotations

from typing import Any

import sampan
from sampan import Tensor
from sampan.vision.transforms import _basic
from sampan.vision.transforms.functional import *  # noqa: F403

horizontal_flip = _basic.hflip
vertical_flip = _basic.vflip


def to_image(inpt: Any) -> Tensor:
    """A Pillow image or an array as (channels, height, width), unscaled. A tensor stays."""
    return inpt if isinstance(inpt, Tensor) else _basic.pil_to_tensor(inpt)


def to_dtype(inpt: Tensor, dtype: sampan.dtype = sampan.float32, scale: bool = False) -> Tensor:
    """In another dtype; with `scale`, in that dtype's range."""
    return _basic.convert_image_dtype(inpt, dtype) if scale else inpt.to(dtype)
