"""Changes to images, as objects to chain with `Compose`."""

from typing import TYPE_CHECKING

from sampan.vision.transforms import _fixed, _random, _random_effects, autoaugment, functional, v2
from sampan.vision.transforms._fixed import *  # noqa: F403
from sampan.vision.transforms._random import *  # noqa: F403
from sampan.vision.transforms._random_effects import *  # noqa: F403
from sampan.vision.transforms.autoaugment import *  # noqa: F403
from sampan.vision.transforms.functional import InterpolationMode as InterpolationMode

# A type checker follows the star imports, but not a list that is put together.
if not TYPE_CHECKING:
    __all__ = ["InterpolationMode", "autoaugment", "functional", "v2"]
    __all__ += _fixed.__all__
    __all__ += _random.__all__
    __all__ += _random_effects.__all__
    __all__ += autoaugment.__all__
