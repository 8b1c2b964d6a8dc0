"""Groups of dtypes, rules for a result's dtype, and NumPy's model of each dtype."""

import numpy as np

import sampan as torch

HALVES = (torch.float16, torch.bfloat16)
WIDE_FLOATS = (torch.float32, torch.float64)
FLOATS = WIDE_FLOATS + HALVES
COMPLEX = (torch.complex64, torch.complex128)
INEXACT = FLOATS + COMPLEX
# The dtypes in which finite differences are taken.
DOUBLES = (torch.float64, torch.complex128)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
INTEGRAL = (*INTEGERS, torch.bool)
NUMBERS = FLOATS + INTEGERS
ALL = FLOATS + INTEGRAL


def same(dtype):
    return dtype


def to_float(dtype):
    return dtype if dtype in INEXACT else torch.float32


def to_real(dtype):
    return dtype.to_real()


def to_complex(dtype):
    return to_float(dtype).to_complex()


def widest(dtype):
    return torch.complex128 if dtype in COMPLEX else torch.float64


def numpy_dtype(dtype):
    """The NumPy dtype that holds every value of dtype."""
    return np.dtype("float32" if dtype == torch.bfloat16 else str(dtype).split(".")[-1])


def spacing(values, dtype):
    """The distance between neighbouring values of a floating dtype, at each of values."""
    info = torch.finfo(to_real(dtype))
    _, exponent = np.frexp(np.maximum(np.abs(values), info.tiny))
    return np.ldexp(info.eps, exponent - 1)


def rounded(values, dtype):
    """values as dtype holds them, widened again to complex128, float64, int64 or bool."""
    values = np.asarray(values)
    with np.errstate(all="ignore"):
        if dtype == torch.bfloat16:
            step = spacing(values.astype(np.float64), dtype)
            values = np.rint(values / step) * step
        values = values.astype(numpy_dtype(dtype))
        if dtype in COMPLEX:
            return values.astype(complex)
        return values.astype(float if dtype in FLOATS else np.int64 if dtype in INTEGERS else bool)


def to_numpy(tensor):
    """A copy of the elements, widened as by rounded()."""
    held = tensor.detach().float() if tensor.dtype == torch.bfloat16 else tensor.detach()
    return rounded(held.numpy(force=True), tensor.dtype)
