"""Sampan: a deep-learning framework with PyTorch's API. Use it as `import sampan as torch`."""

# Each module builds on those above it.
# isort: off
from sampan._types import *  # noqa: F403
from sampan._C import (
    OutOfMemoryError as OutOfMemoryError,
    __version__ as __version__,
    can_cast as can_cast,
    device as device,
    get_default_dtype as get_default_dtype,
    get_num_threads as get_num_threads,
    is_grad_enabled as is_grad_enabled,
    promote_types as promote_types,
    result_type as result_type,
    set_default_dtype as set_default_dtype,
    set_num_threads as set_num_threads,
)
from sampan._tensor import Tensor as Tensor
from sampan._functions import *  # noqa: F403
from sampan._wrappers import *  # noqa: F403
from sampan._C._ops import *  # type: ignore[assignment]  # noqa: F403

# These wrap operations of the same names. mypy takes the first import, and Python the last.
from sampan._functions import einsum as einsum, nonzero as nonzero, where as where
from sampan._wrappers import (
    atleast_1d as atleast_1d,
    atleast_2d as atleast_2d,
    atleast_3d as atleast_3d,
    block_diag as block_diag,
    broadcast_tensors as broadcast_tensors,
    cartesian_prod as cartesian_prod,
    meshgrid as meshgrid,
    tensordot as tensordot,
    unique as unique,
    unique_consecutive as unique_consecutive,
)
from sampan._interop import *  # noqa: F403
from sampan.storage import *  # noqa: F403
from sampan._legacy import *  # noqa: F403
from sampan._older import *  # noqa: F403
from sampan._settings import *  # noqa: F403
from sampan.sparse import sparse_coo_tensor as sparse_coo_tensor, spmm as spmm
from sampan.random import *  # noqa: F403
from sampan.autograd.grad_mode import *  # noqa: F403
from sampan.autograd.anomaly_mode import (
    is_anomaly_check_nan_enabled as is_anomaly_check_nan_enabled,
    is_anomaly_enabled as is_anomaly_enabled,
)
from sampan._printing import set_printoptions as set_printoptions
from sampan.serialization import load as load, save as save
from sampan import (
    amp as amp,
    autograd as autograd,
    backends as backends,
    compiler as compiler,
    distributed as distributed,
    fft as fft,
    func as func,
    linalg as linalg,
    nn as nn,
    optim as optim,
    profiler as profiler,
    random as random,
    safetensors as safetensors,
    sparse as sparse,
    special as special,
    testing as testing,
    utils as utils,
)
from sampan.compiler import compile as compile
from sampan.func import vmap as vmap
from sampan.amp import (
    GradScaler as GradScaler,
    autocast as autocast,
    get_autocast_dtype as get_autocast_dtype,
    is_autocast_enabled as is_autocast_enabled,
)

import typing as _typing

newaxis = None


def install_as_torch() -> None:
    """Makes `import torch` and `import torchvision` give Sampan, here and in child processes."""
    from sampan._as_torch import install

    install()


if _typing.TYPE_CHECKING:
    from sampan import accelerator as accelerator, cuda as cuda, export as export
    from sampan import distributions as distributions, fx as fx, jit as jit, vision as vision
    from sampan import multiprocessing as multiprocessing, onnx as onnx, ops as ops
    from sampan import hub as hub, library as library, mps as mps, signal as signal, types as types
    from sampan._devices.module import get_device_module as get_device_module
    from sampan._devices.streams import Event as Event, Stream as Stream
else:
    # What is imported when it is first named, and from which module; None if it is one itself.
    _LATE = dict.fromkeys(("accelerator", "cuda", "distributions", "export", "fx", "jit"))
    _LATE |= dict.fromkeys(("hub", "library", "mps", "signal", "types"))
    _LATE |= dict.fromkeys(("multiprocessing", "onnx", "ops", "vision")) | {
        "get_device_module": "_devices.module",
        "Event": "_devices.streams",
        "Stream": "_devices.streams",
    }

    def __getattr__(name):
        import importlib

        if name not in _LATE:
            if twin := importlib.import_module("sampan._twins").find(name):
                return globals().setdefault(name, twin)
            raise AttributeError(f"module 'sampan' has no attribute {name!r}")
        module = importlib.import_module(f"sampan.{_LATE[name] or name}")
        return getattr(module, name) if _LATE[name] else module
