"""Layers, losses and the `Module` class that models are built from."""

from typing import TYPE_CHECKING

from sampan.nn import (
    attention,
    common_types,
    functional,
    fused,
    init,
    modules,
    parallel,
    parameter,
    quantization,
    utils,
)
from sampan.nn.modules import *  # noqa: F403
from sampan.nn.parallel import DataParallel as DataParallel
from sampan.nn.parameter import Buffer as Buffer
from sampan.nn.parameter import Parameter as Parameter
from sampan.nn.parameter import UninitializedBuffer as UninitializedBuffer
from sampan.nn.parameter import UninitializedParameter as UninitializedParameter

# A type checker follows the star import, but not a list that is put together.
if not TYPE_CHECKING:
    __all__ = [
        "Buffer",
        "DataParallel",
        "Parameter",
        "UninitializedBuffer",
        "UninitializedParameter",
        "attention",
        "common_types",
        "functional",
        "fused",
        "init",
        "modules",
        "parallel",
        "parameter",
        "quantization",
        "utils",
    ]
    __all__ += modules.__all__
