from functools import partial

import numpy as np

import sampan as torch
from harness import (
    ALL,
    DEVICE,
    DTYPE,
    EXACT,
    FLOATS,
    NUMBERS,
    UNSPECIFIED,
    Call,
    Data,
    OpCase,
    Raises,
    Scaled,
)

Case = partial(OpCase, dtypes=ALL, tolerance=EXACT)
New = partial(Call, dtype=DTYPE, device=DEVICE)


def constants(name, reference, *value, **fields):
    """zeros, zeros_like and new_zeros, or the three for another constant."""
    return [
        Case(
            name,
            reference=reference,
            samples=lambda n: [New((n, 3), *value), New((), *value)],
            errors=[
                Raises(RuntimeError, f"{name}.*-1", New((2, -1), *value)),
                Raises(RuntimeError, name, New((2**40, 2**40), *value)),
            ],
            **fields,
        ),
        Case(
            f"{name}_like",
            reference=lambda x, *value, dtype=None: reference(x.shape, *value),
            samples=lambda n: [
                Call(Data(2, n, 3), *value),
                Call(Data(n), *value, dtype=torch.int16).gives(torch.int16),
            ],
            **fields,
        ),
        Case(
            f"new_{name}",
            reference=lambda x, size, *value: reference(size, *value),
            samples=lambda n: [Call(Data(n), (2, 3), *value), Call(Data(), (n,), *value)],
            **fields,
        ),
    ]


CASES = [
    *constants(
        "empty",
        np.empty,
        tolerance=UNSPECIFIED,
        skip={"first_derivatives": "uninitialised memory differs from call to call"},
    ),
    *constants("zeros", np.zeros),
    *constants("ones", np.ones),
    *constants("full", np.full, 3),
    Case(
        "full.default_dtype",
        reference=np.full,
        dtypes=[torch.float32],
        samples=lambda n: [
            Call((n,), 1.5, device=DEVICE),
            Call((n,), 2**62 + 1, device=DEVICE).gives(torch.int64),
            Call((n,), True, device=DEVICE).gives(torch.bool),
        ],
        errors=[Raises(RuntimeError, "full.*300", Call((2,), 300, dtype=torch.int8))],
    ),
    Case(
        "arange",
        reference=np.arange,
        dtypes=NUMBERS,
        samples=lambda n: [
            New(n),
            New(3, 3 + n, 2),
            New(n, 0, -3),
            New(-1, n / 4, 0.25).only(*FLOATS),
            Call(n, device=DEVICE).gives(torch.int64),
            Call(0.5, n + 1, device=DEVICE).gives(torch.float32),
        ],
        errors=[
            Raises(RuntimeError, "arange", Call(0, 5, 0)),
            Raises(RuntimeError, "arange", Call(5, 0, 1)),
            Raises(RuntimeError, "arange", Call(0, np.inf)),
        ],
    ),
    Case(
        "linspace",
        reference=np.linspace,
        dtypes=FLOATS,
        tolerance=Scaled(2, half=1),
        samples=lambda n: [New(-1, 2.5, n), New(3, 7, 1)],
        errors=[Raises(RuntimeError, "linspace", Call(0, 1, -1))],
    ),
    Case(
        "eye",
        reference=np.eye,
        samples=lambda n: [New(n), New(3, n)],
        errors=[Raises(RuntimeError, "eye.*-1", Call(-1))],
    ),
]
