"""The vocabulary of the operation table."""

from harness.case import DEVICE, DTYPE, Call, Data, Index, Mask, OpCase, Raises, Values
from harness.dtypes import (
    ALL,
    COMPLEX,
    FLOATS,
    INEXACT,
    INTEGERS,
    INTEGRAL,
    NUMBERS,
    WIDE_FLOATS,
    same,
    to_complex,
    to_float,
    to_real,
)
from harness.tolerance import EXACT, UNSPECIFIED, Scaled, Ulps

__all__ = [
    "ALL",
    "COMPLEX",
    "DEVICE",
    "DTYPE",
    "EXACT",
    "FLOATS",
    "INEXACT",
    "INTEGERS",
    "INTEGRAL",
    "NUMBERS",
    "UNSPECIFIED",
    "WIDE_FLOATS",
    "Call",
    "Data",
    "Index",
    "Mask",
    "OpCase",
    "Raises",
    "Scaled",
    "Ulps",
    "Values",
    "same",
    "to_complex",
    "to_float",
    "to_real",
]
