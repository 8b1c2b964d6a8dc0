"""Utilities around training."""

import os

from sampan.utils import checkpoint, data, dlpack, hooks

__all__ = ["checkpoint", "cmake_prefix_path", "data", "dlpack", "hooks"]

# Give this to CMake as CMAKE_PREFIX_PATH, and `find_package(sampan)` finds the installed library.
cmake_prefix_path = os.path.join(os.path.dirname(os.path.dirname(__file__)), "lib", "cmake")
