"""NumPy's arrays and scalars of numbers in a checkpoint.

NumPy's own functions would take a file's word for sizes and for where objects lie in memory, so
checked ones stand in for them.
"""

from __future__ import annotations

import math
import pickle
import re
from typing import Any

import numpy as np

_CODE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16")
_MAX_RANK = 64


def is_numeric(dtype: np.dtype[Any]) -> bool:
    return _CODE.fullmatch(dtype.str[1:]) is not None and dtype.metadata is None


def _check(condition: bool, what: str) -> None:
    if not condition:
        raise pickle.UnpicklingError(f"it has a NumPy {what} that is damaged, or is not of numbers")


def _dtype(code: object, align: object = False, copy: object = True) -> np.dtype[Any]:
    """A copy, since its byte order is still to be set."""
    _check(type(code) is str and _CODE.fullmatch(code) is not None, "dtype")
    return np.dtype(str(code), copy=True)


def _array_class(*args: object) -> None:
    """Stands for ndarray, whose constructor would allocate any size that a file asks for."""
    _check(False, "array")


def _blank_array(kind: object, shape: object, code: object) -> np.ndarray[Any, Any]:
    _check(kind is _array_class, "array")
    return np.empty(0, np.int8)


def _scalar(dtype: Any, data: Any) -> Any:
    _check(isinstance(dtype, np.dtype) and type(data) is bytes, "scalar")
    _check(is_numeric(dtype) and len(data) == dtype.itemsize, "scalar")
    return np.frombuffer(data, dtype)[0]


def set_state(target: Any, state: Any) -> None:
    """Completes what `_dtype` or `_blank_array` made."""
    kinds = list(map(type, state)) if type(state) is tuple else []
    if isinstance(target, np.dtype):
        _check(kinds == [int, str, *[type(None)] * 3, int, int, int], "dtype")
        _check(state[0] == 3 and state[1] in ("<", ">", "|") and state[5:] == (-1, -1, 0), "dtype")
        _check(is_numeric(target), "dtype")
    else:
        _check(kinds[:2] + kinds[3:] == [int, tuple, bool, bytes] and target.size == 0, "array")
        _, shape, dtype, _, data = state
        _check(
            len(shape) <= _MAX_RANK and all(type(n) is int and 0 <= n < 2**63 for n in shape),
            "array",
        )
        _check(isinstance(dtype, np.dtype) and is_numeric(dtype), "array")
        _check(math.prod(shape) * dtype.itemsize == len(data), "array")
        # An array would adopt the bytes, which other objects may share and take to be constant.
        state = (*state[:4], bytes(bytearray(data)))
    target.__setstate__(state)


GLOBALS: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _dtype,
    ("numpy", "ndarray"): _array_class,
    **{
        (f"numpy.{core}.multiarray", name): function
        for core in ("core", "_core")
        for name, function in (("_reconstruct", _blank_array), ("scalar", _scalar))
    },
}
# What NumPy's arrays name when they are pickled.
ORIGINALS: tuple[Any, ...] = (np.dtype, np.ndarray, np.empty(0).__reduce__()[0])
