"""`torch.functional`, whose functions are all at the top level too."""

from sampan import *  # noqa: F403
from sampan.nn import functional

F = functional
