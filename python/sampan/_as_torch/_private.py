"""Small private functions of PyTorch that libraries call."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from sampan import Tensor
from sampan.nn.modules import module

_Message = Callable[[], object] | None


def _check_with(error_type: type[Exception], cond: object, message: _Message = None) -> None:
    if not cond:
        raise error_type("a condition is false" if message is None else str(message()))


def _check_all_with(error_type: type[Exception], cond: Tensor, message: _Message = None) -> None:
    _check_with(error_type, cond.all(), message)


NAMES: dict[str, Any] = {
    "torch._check": functools.partial(_check_with, RuntimeError),
    "torch._check_tensor_all": functools.partial(_check_all_with, RuntimeError),
    "torch._check_tensor_all_with": _check_all_with,
    "torch._check_with": _check_with,
    # It lets vmap index with a batched scalar, which Sampan's always can.
    "torch._dynamo._trace_wrapped_higher_order_op.TransformGetItemToIndex": contextlib.nullcontext,
    "torch.nn.modules.module._EXTRA_STATE_KEY_SUFFIX": module._EXTRA_STATE,
}
