"""Collectives among processes, on MPI. `sampan run --nproc N` starts the processes."""

from sampan.distributed import _collectives, _groups, _objects, functional, optim
from sampan.distributed._collectives import *  # noqa: F403
from sampan.distributed._environment import adopt_launcher as _adopt_launcher
from sampan.distributed._groups import *  # noqa: F403
from sampan.distributed._objects import *  # noqa: F403

__all__ = ["functional", "optim"]
__all__ += _groups.__all__
__all__ += _collectives.__all__
__all__ += _objects.__all__

_adopt_launcher()
