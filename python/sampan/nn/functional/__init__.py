"""The layers and losses as functions.

Most are the schema's operations as they stand. Those defined here only add the arguments that
choose between operations (`inplace`, `return_indices`) and PyTorch's older spellings.
"""

from typing import TYPE_CHECKING

from sampan.nn.functional import _attention, _common, _layers, _losses
from sampan.nn.functional._attention import *  # noqa: F403
from sampan.nn.functional._common import *  # noqa: F403
from sampan.nn.functional._layers import *  # noqa: F403
from sampan.nn.functional._losses import *  # noqa: F403

# A type checker follows the star imports, but not a list that is put together.
if not TYPE_CHECKING:
    __all__ = []
    __all__ += _attention.__all__
    __all__ += _common.__all__
    __all__ += _layers.__all__
    __all__ += _losses.__all__
