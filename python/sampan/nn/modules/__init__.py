"""The layers, by family."""

from typing import TYPE_CHECKING

from sampan.nn.modules import (
    activation,
    adaptive,
    batchnorm,
    container,
    conv,
    criteria,
    distance,
    dropout,
    flatten,
    instancenorm,
    lazy,
    linear,
    loss,
    normalization,
    padding,
    pixelshuffle,
    pooling,
    rnn,
    sparse,
    sync_batchnorm,
    transformer,
    upsampling,
)
from sampan.nn.modules.activation import *  # noqa: F403
from sampan.nn.modules.adaptive import *  # noqa: F403
from sampan.nn.modules.batchnorm import *  # noqa: F403
from sampan.nn.modules.container import *  # noqa: F403
from sampan.nn.modules.conv import *  # noqa: F403
from sampan.nn.modules.criteria import *  # noqa: F403
from sampan.nn.modules.distance import *  # noqa: F403
from sampan.nn.modules.dropout import *  # noqa: F403
from sampan.nn.modules.flatten import *  # noqa: F403
from sampan.nn.modules.instancenorm import *  # noqa: F403
from sampan.nn.modules.lazy import *  # noqa: F403
from sampan.nn.modules.linear import *  # noqa: F403
from sampan.nn.modules.loss import *  # noqa: F403
from sampan.nn.modules.module import Module as Module
from sampan.nn.modules.normalization import *  # noqa: F403
from sampan.nn.modules.padding import *  # noqa: F403
from sampan.nn.modules.pixelshuffle import *  # noqa: F403
from sampan.nn.modules.pooling import *  # noqa: F403
from sampan.nn.modules.rnn import *  # noqa: F403
from sampan.nn.modules.sparse import *  # noqa: F403
from sampan.nn.modules.sync_batchnorm import *  # noqa: F403
from sampan.nn.modules.transformer import *  # noqa: F403
from sampan.nn.modules.upsampling import *  # noqa: F403

# A type checker follows the star imports, but not a list that is put together.
if not TYPE_CHECKING:
    __all__ = ["Module"]
    __all__ += activation.__all__
    __all__ += adaptive.__all__
    __all__ += batchnorm.__all__
    __all__ += container.__all__
    __all__ += conv.__all__
    __all__ += criteria.__all__
    __all__ += distance.__all__
    __all__ += dropout.__all__
    __all__ += flatten.__all__
    __all__ += instancenorm.__all__
    __all__ += lazy.__all__
    __all__ += linear.__all__
    __all__ += loss.__all__
    __all__ += normalization.__all__
    __all__ += padding.__all__
    __all__ += pixelshuffle.__all__
    __all__ += pooling.__all__
    __all__ += rnn.__all__
    __all__ += sparse.__all__
    __all__ += sync_batchnorm.__all__
    __all__ += transformer.__all__
    __all__ += upsampling.__all__
