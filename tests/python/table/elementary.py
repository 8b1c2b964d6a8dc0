import numpy as np

import sampan as torch
from harness import EXACT, FLOATS, Call, Data, OpCase, Raises, Scaled, Ulps, same, to_float

LIMITS = [-np.inf, -1.0, -0.0, 0.0, 1e-30, 0.5, 1.0, 8.0, 1e4, np.inf, np.nan]
SOME = (torch.float32, torch.float64, torch.float16, torch.int64)
WHOLE = (torch.int64, torch.int8)


def pointwise(name, reference, *args, count=1, low=-4, high=4, **options):
    """A function of `count` tensors, which broadcast, and then of `args`."""

    def samples(n):
        shapes = [(n, 3), (3,)][:count]
        return [Call(*(Data(*shape, low=low, high=high) for shape in shapes), *args)]

    usual = {"dtypes": SOME, "result": to_float, "tolerance": Ulps(3), "edges": LIMITS}
    return OpCase(
        name, reference=reference, **usual | {"samples": samples, "sizes": (5,)} | options
    )


def exact(name, reference, *args, result=same, **options):
    return pointwise(name, reference, *args, result=result, tolerance=EXACT, **options)


def in_dtype(name, reference, dtype, **options):
    """For a result that depends on the format of the numbers."""
    own = str(dtype).split(".")[1]
    return exact(
        f"{name}.{own}",
        lambda *arrays: reference(*(a.astype(own) for a in arrays)),
        dtypes=[dtype],
        edges=[*LIMITS, np.finfo(own).max, np.finfo(own).smallest_subnormal, 1024 - 2**-14],
        **options,
    )


def logaddexp(a, b):
    return np.logaddexp(a, b) if np.isrealobj(a) else np.log(np.exp(a) + np.exp(b))


def nan_to_num(x, *given):
    return np.nan_to_num(x, **dict(zip(("nan", "posinf", "neginf"), given, strict=True)))


def float_power_dtype(dtype):
    return torch.complex128 if dtype.is_complex else torch.float64


NO_GRADIENT = {"first_derivatives": "other has no gradient"}

CASES = [
    pointwise("tan", np.tan, low=-1.2, high=1.2),
    pointwise("asin", np.arcsin, low=-0.9, high=0.9),
    pointwise("acos", np.arccos, low=-0.9, high=0.9),
    pointwise("atan", np.arctan),
    pointwise("sinh", np.sinh),
    pointwise("cosh", np.cosh),
    pointwise("asinh", np.arcsinh),
    pointwise("acosh", np.arccosh, low=1.1),
    pointwise("atanh", np.arctanh, low=-0.9, high=0.9),
    pointwise("exp2", np.exp2),
    pointwise("log2", np.log2, low=0.1),
    pointwise("log10", np.log10, low=0.1),
    pointwise("atan2", np.arctan2, count=2),
    pointwise("hypot", np.hypot, count=2),
    exact("copysign", np.copysign, count=2, result=to_float),
    *(
        exact(
            f.__name__,
            f,
            count=2,
            low=-11,
            high=11,
            dtypes=WHOLE,
            errors=[Raises(RuntimeError, "float32", Call(Data(1), Data(1)), torch.float32)],
        )
        for f in (np.gcd, np.lcm)
    ),
    pointwise("logaddexp", logaddexp, count=2, low=-1.5, high=1.5, tolerance=Scaled()),
    pointwise("logaddexp2", np.logaddexp2, count=2, tolerance=Scaled()),
    pointwise("ldexp", lambda x, e: x * 2.0**e, count=2, edges=[0.0, -3.0, 2.0**-100, 130.0]),
    *(
        case
        for dtype in (torch.float32, torch.float64, torch.float16)
        for case in (
            in_dtype("frexp", np.frexp, dtype, result=(same, torch.int32)),
            in_dtype("nextafter", np.nextafter, dtype, count=2, skip=NO_GRADIENT),
            in_dtype("nan_to_num", np.nan_to_num, dtype, skip={"complex": "see nan_to_num"}),
        )
    ),
    pointwise("float_power", np.float_power, count=2, low=1, result=float_power_dtype, edges=()),
    pointwise(
        "float_power_",
        np.float_power,
        1.5,
        low=1,
        dtypes=[torch.float64],
        on_complex={"dtypes": [torch.complex128]},
        edges=(),
        errors=[Raises(RuntimeError, "float_power_.*float32", Call(Data(1), 2), torch.float32)],
    ),
    exact("frac", lambda x: x - np.trunc(x), dtypes=FLOATS),
    pointwise(
        "round.decimals",
        np.round,
        samples=lambda n: [Call(Data(n, low=-99, high=99), decimals=d) for d in (1, -1)],
        dtypes=SOME[:2],
        edges=[1e4, 1.25, np.inf, np.nan],
    ),
    pointwise("deg2rad", lambda x: x * np.pi / 180),
    pointwise("rad2deg", lambda x: x * 180 / np.pi),
    exact("positive", np.positive),
    pointwise("rsub", lambda a, b: b - a, count=2, result=same),
    exact("clamp_min", np.maximum, 1),
    exact("clamp_max", np.minimum, 1),
    exact("fmax", np.fmax, count=2),
    exact("fmin", np.fmin, count=2),
    exact("heaviside", np.heaviside, count=2, edges=LIMITS[:-1]),
    exact("nan_to_num", nan_to_num, 1, 2, 3),
    *(
        exact(f.__name__, f, result=torch.bool)
        for f in (np.signbit, np.isposinf, np.isneginf, np.isreal)
    ),
    exact("logical_xor", np.logical_xor, count=2, result=torch.bool, dtypes=(*SOME, torch.bool)),
]
