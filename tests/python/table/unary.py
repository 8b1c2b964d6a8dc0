import math
from functools import partial

import numpy as np
from scipy import special

import sampan as torch
from harness import ALL, EXACT, NUMBERS, Call, Data, OpCase, Raises, Ulps, same, to_float, to_real

LIMITS = [-np.inf, -3e38, -1e-40, -0.0, 0.0, 1e-40, 1e-30, 3e38, np.inf, np.nan]
EDGES = [*LIMITS, -745.0, -104.0, -100.0, -2.0, -1.0, 1.0, 26.0, 88.7, 709.7, 1e6, 1e22]
TIES = [*LIMITS, -2.5, -1.5, -0.5, -0.3, 0.49999997, 0.5, 1.5, 2.5, 2.0**23 + 1, 2.0**52 + 1]
EXTREMES = [-(2**63), -(2**31), -128, 255]
SIGNED = Ulps(0, half=0, signed_zeros=True)


def samples(n, **bounds):
    return [Call(Data(n, 3, **bounds)), Call(Data(**bounds)), Call(Data(2, n, 7, **bounds))]


def exact(name, reference, edges, result=same):
    return OpCase(
        name,
        result=result,
        reference=reference,
        samples=samples,
        dtypes=NUMBERS,
        tolerance=SIGNED,
        edges=edges,
        errors=[Raises(RuntimeError, f"{name}.*bool", Call(Data(2)), torch.bool)],
    )


def rounding(name, reference):
    return exact(name, lambda x: reference(x) if x.dtype.kind == "f" else x, TIES + EXTREMES)


def real(name, reference, ulps=2, **bounds):
    return OpCase(
        name,
        reference=reference,
        samples=partial(samples, **bounds),
        dtypes=ALL,
        result=to_float,
        tolerance=Ulps(ulps, signed_zeros=True),
        edges=EDGES,
    )


def sign(x):
    return (x > 0).astype(int) - (x < 0)


CASES = [
    exact("neg", np.negative, LIMITS + EXTREMES),
    exact("abs", np.abs, LIMITS + EXTREMES, to_real),
    OpCase("sign", reference=sign, samples=samples, dtypes=ALL, tolerance=EXACT, edges=EDGES),
    rounding("floor", np.floor),
    rounding("ceil", np.ceil),
    rounding("trunc", np.trunc),
    rounding("round", np.rint),
    real("exp", np.exp),
    real("expm1", np.expm1),
    real("log", np.log, low=0.1, high=9),
    real("log1p", np.log1p, low=-0.9, high=9),
    real("sqrt", np.sqrt, ulps=0, low=0.1, high=9),
    real("rsqrt", lambda x: 1 / np.sqrt(x), ulps=1, low=0.1, high=9),
    real("reciprocal", lambda x: 1 / x, ulps=0, low=0.1, high=9),
    real("sin", np.sin),
    real("cos", np.cos),
    real("erf", special.erf, ulps=3),
    # SciPy's erfc is many units off in its tail.
    real("erfc", np.vectorize(math.erfc, otypes=[float]), ulps=4),
    OpCase(
        "square", reference=np.square, samples=samples, dtypes=NUMBERS, tolerance=EXACT, edges=EDGES
    ),
]
