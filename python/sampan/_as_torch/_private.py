"""Small private functions of PyTorch that libraries call."""

from __future__ import annotations

import contextlib
import functools
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan import Tensor, nn
from sampan.nn.modules import _state, module, utils

_Message = Callable[[], object] | None


def _check_with(error_type: type[Exception], cond: object, message: _Message = None) -> None:
    if not cond:
        raise error_type("a condition is false" if message is None else str(message()))


def _check_all_with(error_type: type[Exception], cond: Tensor, message: _Message = None) -> None:
    _check_with(error_type, cond.all(), message)


def _assert(condition: object, message: str) -> None:
    _check_with(AssertionError, condition, lambda: message)


def _fan(tensor: Tensor, mode: str) -> int:
    return nn.init._calculate_fan_in_and_fan_out(tensor)[("fan_in", "fan_out").index(mode.lower())]


def _indent_after_first_line(text: str, spaces: int) -> str:
    first, newline, rest = text.partition("\n")
    return first + newline + textwrap.indent(rest, " " * spaces)


def _activation(name: str) -> Any:
    _check_with(RuntimeError, name in ("relu", "gelu"), lambda: f"{name!r} is not relu or gelu")
    return getattr(nn.functional, name)


def _standard_normal(shape: Any, dtype: sampan.dtype, device: Any) -> Tensor:
    return sampan.randn(shape, dtype=dtype, device=device)


def _for_each(name: str, tensors: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
    """A method of each tensor. An argument that is a list has one item for each."""
    if name == "norm" and "ord" in kwargs:
        kwargs["p"] = kwargs.pop("ord")
    columns = [arg if isinstance(arg, list | tuple) else [arg] * len(tensors) for arg in args]
    results = []
    for tensor, *row in zip(tensors, *columns, strict=True):
        factor = {"value": row.pop()} if name.startswith("addc") and len(row) == 3 else {}
        results.append(getattr(tensor, name)(*row, **factor, **kwargs))
    return None if name.endswith("_") else tuple(results)


def find(alias: str, name: str) -> Any:
    """What the module called `alias` has under `name` in PyTorch, or None."""
    if alias == "torch" and name.startswith("_foreach_"):
        method = name.removeprefix("_foreach_")
        method = {"maximum_": "clamp_min_", "minimum_": "clamp_max_"}.get(method, method)
        return functools.partial(_for_each, method) if hasattr(Tensor, method) else None
    # PyTorch divides its layers among files in another way.
    if alias.startswith("torch.nn.modules.") and isinstance(vars(nn.modules).get(name), type):
        return getattr(nn.modules, name)
    return _NAMES.get(f"{alias}.{name}")


_NAMES: dict[str, Any] = {
    "torch._assert": _assert,
    "torch._check": functools.partial(_check_with, RuntimeError),
    "torch._check_tensor_all": functools.partial(_check_all_with, RuntimeError),
    "torch._check_tensor_all_with": _check_all_with,
    "torch._check_with": _check_with,
    # It lets vmap index with a batched scalar, which Sampan's always can.
    "torch._dynamo._trace_wrapped_higher_order_op.TransformGetItemToIndex": contextlib.nullcontext,
    "torch.distributions.utils._standard_normal": _standard_normal,
    "torch.nn.init._calculate_correct_fan": _fan,
    "torch.nn.init._no_grad_trunc_normal_": nn.init.trunc_normal_,
    "torch.nn.modules.module._IncompatibleKeys": _state.IncompatibleKeys,
    "torch.nn.modules.module._addindent": _indent_after_first_line,
    "torch.nn.modules.transformer._get_activation_fn": _activation,
    "torch.nn.modules.utils._ntuple": lambda n: functools.partial(utils._expand, count=n),
    "torch.optim.optimizer.ParamsT": sampan.optim.optimizer._Params,
    "torch.nn.modules.module._EXTRA_STATE_KEY_SUFFIX": module._EXTRA_STATE,
}
