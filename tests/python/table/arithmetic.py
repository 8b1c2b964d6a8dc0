from functools import partial

import numpy as np

import sampan as torch
from harness import (
    ALL,
    EXACT,
    FLOATS,
    INTEGERS,
    NUMBERS,
    WIDE_FLOATS,
    Call,
    Data,
    Mask,
    OpCase,
    Raises,
    Ulps,
    Values,
    to_float,
)

NONZERO = [-np.inf, -(2**63), -(2**31), -128, -7, -1, 1, 2, 7, 255, 2**53, np.inf, np.nan]
EDGES = [*NONZERO, -0.0, 0.0, 1e-40, 0.1, 3e38]
Divisor = partial(Data, nonzero=True)


def pairs(n, first=Data, second=Data):
    """Two tensors, with each kind of broadcasting."""
    return [
        Call(first(n, 3), second(n, 3)),
        Call(first(2, n, 3), second(3)),
        Call(first(n, 1), second(2, 1, 4)),
        Call(first(n, 2), second()),
    ]


def with_number(n, second=Data):
    return [*pairs(n, second=second), Call(Data(n, 3), 3).only(*NUMBERS)]


def mismatch(name):
    return Raises(RuntimeError, f"{name}.*3.*4", Call(Data(2, 3), Data(4)))


def summing(name, sign, dtypes):
    return OpCase(
        name,
        reference=lambda a, b, alpha=1: a + sign * alpha * b,
        samples=lambda n: [
            *with_number(n),
            Call(Data(n, 3), Data(3), alpha=2).only(*NUMBERS),
            Call(Data(n), 0.5).gives(to_float).only(*NUMBERS),
            Call(Data(n), Data(n, dtype=torch.float64)).gives(torch.float64).only(*NUMBERS),
        ],
        dtypes=dtypes,
        tolerance=EXACT,
        edges=EDGES,
        errors=[
            mismatch(name),
            Raises(RuntimeError, "alpha.*0.5", Call(Data(2), Data(2), alpha=0.5), torch.int32),
        ],
    )


def trunc_divide(a, b):
    if a.dtype.kind == "f":
        return np.trunc(a / b)
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0)))


def whole_division(name, reference, edges, **options):
    def call(*args):
        return Call(*args, **options)

    zero = [call(Values([-1, 0, 1]), Values([0.0])).only(*FLOATS)]
    return OpCase(
        name,
        reference=lambda a, b, **_: reference(a, b),
        samples=lambda n: [call(*c.args) for c in with_number(n, partial(Data, low=1, high=3))],
        dtypes=NUMBERS,
        tolerance=EXACT,
        edges=[*edges, *zero],
        skip={"complex": "rounding needs an order"} if options else {},
        errors=[
            Raises(RuntimeError, "ZeroDivision", call(Data(2), Values([1, 0])), torch.int32),
            Raises(RuntimeError, "bool", call(Data(2), Data(2)), torch.bool),
        ],
    )


def power(base, exponent):
    if np.result_type(base, exponent).kind in "fc":
        return np.power(base, exponent)
    vanishes = (exponent < 0) & (np.abs(base) != 1)
    return np.where(vanishes, 0, np.power(base, np.abs(exponent)))


def extremum(name, reference):
    return OpCase(
        name,
        reference=reference,
        samples=pairs,
        dtypes=ALL,
        tolerance=EXACT,
        edges=EDGES,
        errors=[mismatch(name)],
    )


def clamp(x, min=None, max=None):
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


SMALL = [-np.inf, -128, -7, -2, -1, 1, 2, 7, 255, np.inf, np.nan]
BEYOND_FLOATS = Call(Values([2**53 + 1, -(2**63), 2**63 - 1]), Values([1, -1, 2]))
Positive = partial(Data, low=0.5, high=3)

CASES = [
    summing("add", 1, ALL),
    summing("sub", -1, NUMBERS),
    OpCase(
        "mul",
        reference=np.multiply,
        samples=with_number,
        dtypes=ALL,
        tolerance=EXACT,
        # A number beyond a half type's range still scales it.
        edges=[*EDGES, Call(Values([2.0**-10]), 2.0**20).only(*FLOATS)],
        errors=[mismatch("mul")],
    ),
    *(
        OpCase(
            name,
            reference=np.true_divide,
            samples=partial(with_number, second=Positive),
            dtypes=ALL,
            result=to_float,
            tolerance=EXACT,
            edges=EDGES,
        )
        for name in ("true_divide", "div")
    ),
    whole_division(
        "floor_divide",
        np.floor_divide,
        [
            *SMALL,
            BEYOND_FLOATS.only(torch.int64),
            Call(Values([1.0]), Values([0.1])).only(*WIDE_FLOATS),
            Call(Values([200]), 300).only(torch.uint8),
        ],
    ),
    whole_division("div.floor", np.floor_divide, SMALL, rounding_mode="floor"),
    whole_division("div.trunc", trunc_divide, SMALL, rounding_mode="trunc"),
    whole_division("remainder", np.remainder, NONZERO),
    whole_division("fmod", np.fmod, NONZERO),
    OpCase(
        "pow",
        reference=power,
        samples=lambda n: [
            *pairs(n, Positive, partial(Data, low=-2, high=3)),
            *(Call(Data(n, 3), exponent) for exponent in (0, 1, 2, 3, 4)),
            *(Call(Positive(n), p).gives(to_float) for p in (0.5, -0.5, -1.0, 1.75)),
            Call(2, Data(n, low=0)),
        ],
        dtypes=NUMBERS,
        tolerance=Ulps(2),
        edges=[*SMALL, -0.0, 0.0, -0.5, 0.5, 1e-40],
        errors=[Raises(RuntimeError, "pow.*-2", Call(Data(2), -2), torch.int64)],
    ),
    extremum("maximum", np.maximum),
    extremum("minimum", np.minimum),
    OpCase(
        "clamp",
        reference=clamp,
        samples=lambda n: [
            Call(Data(n, 3), Data(n, 3), Data(3)),
            Call(Data(n, 3), 1, 3),
            Call(Data(n, 3), 3, 1),
            Call(Data(n), min=1),
            Call(Data(n), max=Data(n)),
            Call(Data(n), -0.5, 2.5).gives(to_float),
        ],
        dtypes=NUMBERS,
        tolerance=EXACT,
        edges=[-np.inf, -1, 0, 2, np.inf, np.nan, Call(Data(9), -1000, 1000).only(*INTEGERS)],
        errors=[Raises(RuntimeError, "clamp.*None", Call(Data(2)))],
    ),
    OpCase(
        "where",
        reference=np.where,
        samples=lambda n: [
            Call(Mask(n, 3), Data(n, 3), Data(n, 3)),
            Call(Mask(n, 1), Data(3), Data(2, 1, 1)),
            Call(Mask(n), Data(n), 2).only(*NUMBERS),
            Call(Mask(n), 0.5, Data(n)).gives(to_float),
        ],
        dtypes=ALL,
        tolerance=EXACT,
        edges=[-np.inf, 0, 1, np.nan],
        errors=[Raises(RuntimeError, "where.*bool", Call(Data(2), Data(2), Data(2)))],
    ),
    OpCase(
        "masked_fill",
        reference=lambda x, mask, value: np.where(mask, value, x),
        samples=lambda n: [
            Call(Data(n, 3), Mask(n, 3), 1),
            Call(Data(2, n, 3), Mask(3), Data()),
        ],
        dtypes=ALL,
        tolerance=EXACT,
        edges=[Call(Data(4, 5), Mask(5), -np.inf).only(*FLOATS)],
        errors=[
            Raises(RuntimeError, "masked_fill.*bool", Call(Data(2), Data(2), 0)),
            Raises(RuntimeError, "masked_fill.*300", Call(Data(2), Mask(2), 300), torch.int8),
        ],
    ),
    OpCase(
        "addcmul",
        reference=lambda x, a, b, value=1: x + value * a * b,
        samples=lambda n: [
            Call(Data(n, 3), Data(n, 3), Data(n, 3)),
            Call(Data(n, 3), Data(3), Data(n, 1), value=2),
        ],
        dtypes=NUMBERS,
    ),
    OpCase(
        "addcdiv",
        reference=lambda x, a, b, value=1: x + value * a / b,
        samples=lambda n: [
            Call(Data(n, 3), Data(n, 3), Positive(n, 3)),
            Call(Data(n, 3), Data(3), Positive(n, 1), value=-0.5),
        ],
        errors=[Raises(RuntimeError, "addcdiv", Call(Data(2), Data(2), Divisor(2)), torch.int64)],
    ),
    OpCase(
        "lerp",
        reference=lambda start, end, weight: start * (1 - weight) + end * weight,
        samples=lambda n: [
            Call(Data(n, 3), Data(n, 3), Data(n, 3, low=0, high=1)),
            Call(Data(n, 3), Data(3), 0.25),
            Call(Data(n, 3), Data(n, 1), 1.5),
        ],
        edges=[Call(Values([1e4, 1e-3]), Values([1e-3, 1e4]), weight) for weight in (0.0, 1.0)],
        errors=[Raises(RuntimeError, "lerp", Call(Data(2), Data(2), 0.5), torch.int64)],
    ),
]
