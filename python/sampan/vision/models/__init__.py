"""Image classifiers, with torchvision's state-dict keys."""

from typing import TYPE_CHECKING

from sampan.vision.models import mobilenet, resnet
from sampan.vision.models.mobilenet import *  # noqa: F403
from sampan.vision.models.resnet import *  # noqa: F403

# A type checker follows the star imports, but not a list that is put together.
if not TYPE_CHECKING:
    __all__ = ["mobilenet", "resnet"]
    __all__ += mobilenet.__all__
    __all__ += resnet.__all__
