"""Linear algebra on matrices and batches of them, real or complex."""

import importlib.util as _importlib_util
import os as _os

from sampan import _C
from sampan._C import LinAlgError as LinAlgError
from sampan._C._linalg import *  # noqa: F403
from sampan._C._ops import matmul as matmul


def _locate_lapack() -> None:
    # Importing the package would load its library, which can wait until it is needed.
    spec = _importlib_util.find_spec("scipy_openblas32")
    if spec is not None and spec.submodule_search_locations:
        folder = _os.fsencode(spec.submodule_search_locations[0])
        _C._suggest_lapack(folder + b"/lib/libscipy_openblas.so")


_locate_lapack()
