"""Image classifiers, with torchvision's state-dict keys."""

from typing import TYPE_CHECKING

from sampan.vision.models import _names, mobilenet, mobilenetv3, resnet, vgg
from sampan.vision.models._names import *  # noqa: F403
from sampan.vision.models.mobilenet import *  # noqa: F403
from sampan.vision.models.mobilenetv3 import *  # noqa: F403
from sampan.vision.models.resnet import *  # noqa: F403
from sampan.vision.models.vgg import *  # noqa: F403

# A type checker follows the star imports, but not a list that is put together.
if not TYPE_CHECKING:
    __all__ = ["mobilenet", "mobilenetv3", "resnet", "vgg"]
    __all__ += _names.__all__
    __all__ += mobilenet.__all__
    __all__ += resnet.__all__
    __all__ += mobilenetv3.__all__
    __all__ += vgg.__all__
