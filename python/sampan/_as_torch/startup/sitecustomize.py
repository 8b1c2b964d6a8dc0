"""Python runs this as it starts, once `sampan run` has put this folder on PYTHONPATH."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_here = os.path.dirname(__file__)

# This file hides any other of its name.
_hidden = PathFinder.find_spec("sitecustomize", [each for each in sys.path if each != _here])
if _hidden is not None and _hidden.loader is not None:
    _hidden.loader.exec_module(module_from_spec(_hidden))

# Another environment's Python has packages of its own, perhaps PyTorch.
if os.environ.get("SAMPAN_AS_TORCH") == sys.prefix:
    _root = os.path.normpath(os.path.join(_here, "..", "..", ".."))
    if _root not in sys.path:
        sys.path.append(_root)
    try:
        import sampan

        sampan.install_as_torch()
    except Exception as error:
        # Python would only warn, and go on to run the program on an installed PyTorch.
        raise SystemExit(f"sampan run: {error!r}") from error
