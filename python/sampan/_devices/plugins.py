"""Finding and loading the shared libraries of plug-in devices."""

from __future__ import annotations

import os
from importlib.metadata import entry_points

from sampan import _C

GROUP = "sampan.devices"


def load_plugin(path: str | os.PathLike[str]) -> str:
    """Load a library that was built against `sampan/plugin.h`, and return its devices' type."""
    return _C._load_plugin(os.path.abspath(path))


def load_installed(name: str) -> bool:
    """Load the plug-in that an installed package declares under `name`, if one does."""
    for entry in entry_points(group=GROUP, name=name):
        found = entry.load()
        if (kind := load_plugin(found() if callable(found) else found)) != name:
            raise RuntimeError(f"the entry point '{name}' is a plug-in for '{kind}' devices")
        return True
    return False
