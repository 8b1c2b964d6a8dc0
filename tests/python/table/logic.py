from functools import partial

import numpy as np

import sampan as torch
from harness import (
    ALL,
    EXACT,
    FLOATS,
    INTEGERS,
    INTEGRAL,
    Call,
    Data,
    OpCase,
    Raises,
    Values,
)
from table.arithmetic import EDGES, pairs

Predicate = partial(OpCase, dtypes=ALL, result=torch.bool, tolerance=EXACT, edges=EDGES)
BITS = [-(2**63), -(2**31), -128, -1, 0, 1, 7, 8, 31, 32, 63, 64, 255]


def whole(*shape):
    """Few enough values that ties are common."""
    return Data(*shape, make=lambda rng, shape: rng.integers(0, 3, shape))


def single(n):
    return [Call(whole(n, 3)), Call(whole())]


def comparison(name, reference):
    return Predicate(
        name,
        reference=reference,
        samples=lambda n: [
            *pairs(n, whole, whole),
            *(Call(whole(n, 3), number) for number in (1, 0.5, 1.0)),
            Call(whole(n), Data(n, dtype=torch.float64)),
        ],
        edges=[
            *EDGES,
            # A number is neither wrapped into an integer dtype nor rounded with it to float32.
            *(Call(Values([0, 1, 44]), x).only(*INTEGRAL) for x in (300, -1, 2**32 + 1, np.nan)),
            Call(Values([2**24, 2**24 + 1]), 2.0**24).only(torch.int64, torch.int32),
        ],
    )


def bitwise(name, reference, dtypes=INTEGRAL):
    return OpCase(
        name,
        reference=reference,
        samples=lambda n: [*pairs(n), Call(Data(n, 3), 3).only(*INTEGERS)],
        dtypes=dtypes,
        tolerance=EXACT,
        edges=BITS,
        errors=[Raises(RuntimeError, f"{name}.*float32", Call(Data(2), Data(2)), torch.float32)],
    )


CASES = [
    comparison("eq", np.equal),
    comparison("ne", np.not_equal),
    comparison("lt", np.less),
    comparison("le", np.less_equal),
    comparison("gt", np.greater),
    comparison("ge", np.greater_equal),
    OpCase(
        "bitwise_not",
        reference=np.invert,
        samples=single,
        dtypes=INTEGRAL,
        tolerance=EXACT,
        edges=BITS,
    ),
    bitwise("bitwise_and", np.bitwise_and),
    bitwise("bitwise_or", np.bitwise_or),
    bitwise("bitwise_xor", np.bitwise_xor),
    bitwise("bitwise_left_shift", np.left_shift, INTEGERS),
    bitwise("bitwise_right_shift", np.right_shift, INTEGERS),
    Predicate("logical_not", reference=np.logical_not, samples=single),
    Predicate("logical_and", reference=np.logical_and, samples=lambda n: pairs(n, whole, whole)),
    Predicate("logical_or", reference=np.logical_or, samples=lambda n: pairs(n, whole, whole)),
    Predicate("isnan", reference=np.isnan, samples=single),
    Predicate("isinf", reference=np.isinf, samples=single),
    Predicate("isfinite", reference=np.isfinite, samples=single),
    Predicate(
        "isclose",
        reference=np.isclose,
        samples=lambda n: [
            *pairs(n, whole, whole),
            Call(whole(n, 3), whole(3), rtol=0.5, atol=0.25).only(*FLOATS, *INTEGERS),
        ],
        edges=[
            *(-np.inf, -1, 0, 1e-9, 1, 1.000001, 1.001, np.inf, np.nan),
            Call(Values([np.nan, 1]), Values([np.nan, np.nan]), equal_nan=True).only(*FLOATS),
        ],
    ),
]
