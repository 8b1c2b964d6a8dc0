"""Changes to Pillow images, or to tensors of shape (..., channels, height, width)."""

from typing import TYPE_CHECKING

from sampan.vision.transforms import _basic, _effects
from sampan.vision.transforms._basic import *  # noqa: F403
from sampan.vision.transforms._effects import *  # noqa: F403

# A type checker follows the star imports, but not a list that is put together.
if not TYPE_CHECKING:
    __all__ = []
    __all__ += _basic.__all__
    __all__ += _effects.__all__
