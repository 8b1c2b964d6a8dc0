"""Arguments and derivatives. Accuracy over many lengths is in test_fft.py."""

from functools import partial

import numpy as np
import scipy.fft

import sampan as torch
from harness import (
    ALL,
    COMPLEX,
    DEVICE,
    DTYPE,
    EXACT,
    WIDE_FLOATS,
    Call,
    Data,
    OpCase,
    Raises,
    Ulps,
    to_complex,
    to_float,
    to_real,
)

REAL_INPUT, REAL_OUTPUT = ("rfft", "ihfft"), ("irfft", "hfft")


def along_one(n):
    return [
        Call(Data(n, 6)),
        Call(Data(7, n), None, 0, "ortho"),
        Call(Data(n, 3), 5, norm="forward"),
    ]


def along_two(n):
    return [Call(Data(n, 3, 4)), Call(Data(3, n, 4), (5, 3), (2, 0), "ortho")]


def along_several(n):
    return [Call(Data(n + 1, 2, 3)), Call(Data(n, 2, 5), (3, 4), norm="forward")]


def transform(kind, suffix, samples, errors):
    name = kind + suffix
    real_input = kind in REAL_INPUT
    result = (lambda dtype: to_real(to_float(dtype))) if kind in REAL_OUTPUT else to_complex
    if real_input:
        errors = [
            *errors,
            Raises(RuntimeError, "real.*complex64", Call(Data(2, 2)), torch.complex64),
        ]
    return OpCase(
        f"fft_{name}",
        reference=getattr(scipy.fft, name),
        samples=samples,
        dtypes=(*(WIDE_FLOATS if real_input else (*COMPLEX, torch.float64)), torch.int64),
        result=result,
        sizes=(5,),
        errors=[
            *errors,
            Raises(RuntimeError, f"{name}.*'both'", Call(Data(2, 2), norm="both")),
            Raises(RuntimeError, "float16", Call(Data(2, 2)), torch.float16),
        ],
        skip={"complex": "the signal must be real"} if real_input else {},
    )


ONE_ERRORS = [
    Raises(RuntimeError, "length is -1", Call(Data(4), -1)),
    Raises(RuntimeError, "at least one point", Call(Data(0))),
    Raises(RuntimeError, "too few dimensions", Call(Data())),
    Raises(IndexError, "2", Call(Data(2, 2), dim=2)),
]
SEVERAL_ERRORS = [
    Raises(RuntimeError, "pair up", Call(Data(2, 2), (2,), (0, 1))),
    Raises(RuntimeError, "1", Call(Data(2, 2), dim=(1, -1))),
    Raises(RuntimeError, "length is 0", Call(Data(2, 2), (0, 2))),
]
New = partial(Call, dtype=DTYPE, device=DEVICE)


CASES = [
    *(
        transform(kind, *form)
        for kind in ("fft", "ifft", *REAL_INPUT, *REAL_OUTPUT)
        for form in [
            ("", along_one, ONE_ERRORS),
            ("2", along_two, SEVERAL_ERRORS),
            ("n", along_several, SEVERAL_ERRORS),
        ]
    ),
    *(
        OpCase(
            f"fft_{function.__name__}",
            reference=function,
            samples=lambda n: [New(n + 1), New(n + 2, 0.3)],
            tolerance=Ulps(2),
            errors=[
                Raises(RuntimeError, "-1", Call(-1)),
                Raises(RuntimeError, "int64", New(3), torch.int64),
            ],
        )
        for function in (np.fft.fftfreq, np.fft.rfftfreq)
    ),
    *(
        OpCase(
            f"fft_{function.__name__}",
            reference=function,
            samples=lambda n: [Call(Data(n, 4)), Call(Data(3, n), 0), Call(Data(2, n, 3), (-1, 1))],
            dtypes=ALL,
            tolerance=EXACT,
        )
        for function in (np.fft.fftshift, np.fft.ifftshift)
    ),
]
