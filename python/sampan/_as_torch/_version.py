"""The versions that libraries are told. This module is also `torch.version`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

VERSIONS = {"torch": "2.8.0+sampan", "torchvision": "0.23.0+sampan"}

__version__ = VERSIONS["torch"]
cuda = hip = xpu = None
debug = False
git_version = "unknown"


def _release(version: object) -> tuple[int, ...]:
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    numbers = [int(part) for part in re.split(r"[^\d.]", text)[0].split(".") if part]
    return (*numbers, 0, 0, 0)[:3]


def _ordering(compare: Callable[[Any, Any], bool]) -> Any:
    return lambda self, other: compare(_release(self), _release(other))


class Version(str):
    """Text that is ordered as a release number, against text or tuples."""

    __lt__ = _ordering(operator.lt)
    __le__ = _ordering(operator.le)
    __gt__ = _ordering(operator.gt)
    __ge__ = _ordering(operator.ge)
