import math
from functools import partial

import numpy as np
import scipy.special

import sampan as torch
from harness import (
    ALL,
    EXACT,
    FLOATS,
    INEXACT,
    NUMBERS,
    WIDE_FLOATS,
    Call,
    Data,
    OpCase,
    Raises,
    Scaled,
    Values,
    same,
    to_float,
    to_real,
)

nan, inf = math.nan, math.inf
FACTORS = partial(Data, low=-2, high=2)
WITH_NAN = Values([[1, nan, 3, nan], [-inf, -inf, -inf, -inf], [2, inf, inf, 0]])
WITH_ZEROS = Values([[2, 0, 3, 1], [0, 2, 0, 3], [0, 0, 0, 0], [2, 1, 3, 0]])
WIDENED = Call(Data(5, 3), dim=0, dtype=torch.float64).gives(torch.float64)
BAD_DIM = Raises(IndexError, "2", Call(Data(2, 3), 2))
REPEATED_DIM = Raises(RuntimeError, "1", Call(Data(2, 3), (1, -1)))


def total(dtype):
    return dtype if dtype in INEXACT else torch.int64


def truth(dtype):
    return dtype if dtype == torch.uint8 else torch.bool


def reducing(function):
    """A NumPy reduction with PyTorch's names, for which a 0-dim input has a dimension."""

    def reference(x, dim=None, keepdim=False, dtype=None, **options):
        return function(x, axis=dim if x.ndim else None, keepdims=keepdim, **options)

    return reference


def along_one(n, data=Data):
    return [
        Call(data(n, 3), 0),
        Call(data(3, n), -1, True),
        Call(data(2, n, 11), dim=1),
        Call(data(), 0),
    ]


def along_any(n, data=Data):
    return [
        Call(data(n, 3)),
        *along_one(n, data),
        Call(data(2, n, 3, 2), (0, 2)),
        Call(data(2, 3, n), dim=(-1, 0), keepdim=True),
    ]


def special(*args):
    return [Call(WITH_NAN, dim, *args).only(*FLOATS) for dim in (0, 1)]


def sum_to_size(x, size):
    x = x.sum(tuple(range(x.ndim - len(size))))
    return x.sum(tuple(d for d, s in enumerate(size) if s == 1), keepdims=True)


def extremes(name, best, position, pairwise):
    def with_position(*args, **kwargs):
        return reducing(best)(*args, **kwargs), reducing(position)(*args, **kwargs)

    case = partial(OpCase, dtypes=ALL, tolerance=EXACT)
    nothing = Raises(IndexError, f"{name}.*0", Call(Data(2, 0), 1))
    return [
        case(
            f"a{name}",
            reference=reducing(best),
            samples=along_any,
            edges=special(),
            errors=[nothing, BAD_DIM, REPEATED_DIM],
        ),
        case(
            f"arg{name}",
            reference=reducing(position),
            samples=lambda n: [Call(Data(n, 3)), Call(Data(n, 3), keepdim=True), *along_one(n)],
            dtypes=NUMBERS,
            result=torch.int64,
            edges=special(),
            errors=[nothing, Raises(RuntimeError, "bool", Call(Data(2)), torch.bool)],
        ),
        case(
            name,
            reference=best,
            samples=lambda n: [Call(Data(n, 3)), Call(Data())],
            edges=[-inf, 1, nan],
            errors=[Raises(RuntimeError, name, Call(Data(0)))],
        ),
        case(
            f"{name}.dim",
            reference=with_position,
            samples=along_one,
            result=(same, torch.int64),
            edges=special(True),
            errors=[nothing, BAD_DIM],
        ),
        case(f"{name}.other", reference=pairwise, samples=lambda n: [Call(Data(n, 3), Data(3))]),
    ]


def var(x, dim=None, unbiased=True, keepdim=False, correction=None):
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    return reducing(np.var)(x, dim, keepdim, ddof=unbiased if correction is None else correction)


def var_mean(x, dim=None, unbiased=True, keepdim=False, correction=None):
    mean = reducing(np.mean)(x, None if isinstance(dim, bool) else dim, keepdim)
    return var(x, dim, unbiased, keepdim, correction), mean


def spread(name, reference, result=to_real):
    return OpCase(
        name,
        result=result,
        reference=reference,
        samples=lambda n: [
            Call(Data(n, 3)),
            Call(Data(n, 3), False),
            Call(Data(n, 3), unbiased=False),
            Call(Data(n, 3), 0),
            Call(Data(3, n), 1, False, True),
            Call(Data(2, n, 3), dim=(0, 1), correction=1.5, keepdim=True),
        ],
        edges=[
            Call(Values([10000, 10001, 10002])).only(*WIDE_FLOATS),
            Call(Values([1, 2]), correction=3),
            Call(Data()),
            Call(Values([1, inf])),
        ],
        errors=[
            BAD_DIM,
            Raises(RuntimeError, f"{name}.*int64", Call(Data(3)), torch.int64),
            Raises(TypeError, "correction", Call(Data(3), unbiased=True, correction=0)),
        ],
    )


def norm(x, p=2, dim=None, keepdim=False, dtype=None):
    p = 2 if p == "fro" else p
    add, size = partial(reducing(np.sum), dim=dim, keepdim=keepdim), np.abs(x)
    if p == 0:
        return add(size != 0)
    if p < 0 or p == inf:
        extreme = reducing(np.max if p > 0 else np.min)(size, dim, keepdim)
        if abs(p) == inf:
            return extreme
    return add(size**p) ** (1 / p)


def logsumexp(x, axis, keepdims):
    if x.size == 0:
        return np.log(x.sum(axis, keepdims=keepdims))
    return scipy.special.logsumexp(x, axis, keepdims=keepdims) if x.ndim else x


def running(name, function, data):
    return OpCase(
        name,
        reference=lambda x, dim, dtype=None: function(x, dim).reshape(x.shape),
        samples=lambda n: [
            Call(data(n, 3), 0),
            Call(data(2, 3, n), dim=-1),
            Call(data(), 0),
            Call(WITH_ZEROS, 1),
        ],
        dtypes=ALL,
        result=total,
        edges=[*special(), WIDENED],
        errors=[BAD_DIM],
    )


CASES = [
    OpCase(
        "sum",
        reference=reducing(np.sum),
        samples=along_any,
        dtypes=ALL,
        result=total,
        edges=[*special(), WIDENED, Call(Values([2**62, 1, -(2**62)])).only(torch.int64)],
        errors=[BAD_DIM, REPEATED_DIM],
    ),
    OpCase(
        "sum.cast_first",
        reference=lambda x, dtype: np.trunc(x).sum(),
        samples=lambda n: [Call(Data(n, 3), dtype=torch.int32)],
        result=torch.int32,
        on_complex={"reference": lambda z, dtype: np.trunc(z.real).sum()},
    ),
    OpCase(
        "sum_to_size",
        reference=sum_to_size,
        samples=lambda n: [
            Call(Data(n, 3), (3,)),
            Call(Data(2, n, 3), (1, 3)),
            Call(Data(n, 3), (n, 1)),
            Call(Data(n, 3), (n, 3)),
            Call(Data(n, 3), ()),
        ],
        errors=[Raises(RuntimeError, "sum_to_size.*4", Call(Data(2, 3), (4,)))],
    ),
    OpCase(
        "nansum",
        reference=reducing(np.nansum),
        samples=along_any,
        dtypes=ALL,
        result=total,
        edges=[*special(), WIDENED],
    ),
    OpCase(
        "count_nonzero",
        reference=reducing(np.count_nonzero),
        samples=lambda n: [Call(Data(n, 3)), Call(Data(2, n, 3), (0, 1)), Call(WITH_ZEROS, 1)],
        dtypes=ALL,
        result=torch.int64,
        edges=[-0.0, 1e-5, nan],
    ),
    OpCase(
        "mean",
        reference=reducing(np.mean),
        samples=lambda n: [
            *along_any(n),
            Call(Data(n, 3, dtype=torch.int32), 0, dtype=torch.float32).gives(torch.float32),
        ],
        edges=[*special(), Call(Values([60000, 60000, 30000]))],
        errors=[BAD_DIM, Raises(RuntimeError, "mean.*int64", Call(Data(3)), torch.int64)],
    ),
    OpCase(
        "prod",
        reference=reducing(np.prod),
        samples=lambda n: [
            Call(FACTORS(n, 2)),
            *along_one(n, FACTORS),
            Call(WITH_ZEROS, 1),
        ],
        dtypes=ALL,
        result=total,
        edges=[*special(), WIDENED],
        errors=[BAD_DIM],
    ),
    *extremes("max", np.max, np.argmax, np.maximum),
    *extremes("min", np.min, np.argmin, np.minimum),
    *(
        OpCase(
            function.__name__,
            reference=reducing(function),
            samples=lambda n: [*along_any(n), Call(WITH_ZEROS, 1), Call(Data(n, 3), ())],
            dtypes=ALL,
            result=truth,
            edges=special(),
            errors=[BAD_DIM],
        )
        for function in (np.any, np.all)
    ),
    spread("var", var),
    spread("std", lambda *args, **kwargs: np.sqrt(var(*args, **kwargs))),
    spread("var_mean", var_mean, (to_real, same)),
    OpCase(
        "norm",
        reference=norm,
        result=to_real,
        samples=lambda n: [
            Call(Data(n, 3)),
            Call(Data()),
            Call(Data(n, 3, 2), "fro", (0, 1), True),
            *(Call(Data(3, n), p, 1) for p in (0, 1, 2, 3, 0.5, 1.5, -1, inf, -inf)),
        ],
        edges=[
            WIDENED,
            Call(Values([3000, -4000])),
            Call(Values([3000, -4000]), 20),
            *(Call(WITH_ZEROS, p, 1) for p in (0, 2, 3, 0.5, -2)),
            *(Call(WITH_NAN, p, 1) for p in (0, 1, 2, 3, inf)),
        ],
        errors=[
            Raises(RuntimeError, "norm.*int64", Call(Data(3)), torch.int64),
            Raises(RuntimeError, "norm.*two", Call(Data(3), "two")),
            Raises(RuntimeError, "norm.*float16", Call(Data(3), dtype=torch.float16)),
        ],
    ),
    OpCase(
        "logsumexp",
        reference=reducing(logsumexp),
        samples=lambda n: [*along_any(n)[1:], Call(Data(n, 3, low=90, high=120), 0)],
        dtypes=ALL,
        result=to_float,
        tolerance=Scaled(4),
        edges=special(),
        errors=[BAD_DIM],
    ),
    running("cumsum", np.cumsum, Data),
    running("cumprod", np.cumprod, FACTORS),
]
