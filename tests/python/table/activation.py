import math

import numpy as np
from scipy import special

import sampan as torch
from harness import ALL, EXACT, FLOATS, NUMBERS, Call, Data, OpCase, Raises, Scaled, Ulps, to_float
from table.unary import EDGES, samples

erfc = np.vectorize(math.erfc, otypes=[float])


def sigmoid(x):
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


def gated(x, gate):
    return np.where(gate == 0, 0, x * gate)


def gelu(x, approximate="none"):
    if approximate == "none":
        return gated(x, erfc(-x / math.sqrt(2)) / 2)
    return gated(x, (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2)


def softplus(x, beta=1.0, threshold=20.0):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def hardsigmoid(x):
    return np.clip(x + 3, 0, 6) / 6


def glu(x, dim=-1):
    values, gates = np.split(x, 2, dim)
    return values * sigmoid(gates)


def real(name, reference, tolerance, *variants, errors=(), edges=EDGES):
    """An activation for floating dtypes. Each variant is a set of keyword arguments."""
    return OpCase(
        name,
        reference=reference,
        samples=lambda n: [*samples(n), *(Call(Data(n, 3), **options) for options in variants)],
        tolerance=tolerance,
        edges=edges,
        errors=[Raises(RuntimeError, f"{name}.*int64", Call(Data(2)), torch.int64), *errors],
    )


def exact(name, reference, *extra, errors=()):
    return OpCase(
        name,
        reference=reference,
        samples=lambda n: [*samples(n, high=8), *(Call(Data(n, 3), *args) for args in extra)],
        dtypes=NUMBERS,
        tolerance=EXACT,
        edges=EDGES,
        errors=[Raises(RuntimeError, f"{name}.*bool", Call(Data(2)), torch.bool), *errors],
    )


CASES = [
    exact("relu", lambda x: np.maximum(x, 0)),
    exact("relu6", lambda x: np.clip(x, 0, 6)),
    exact(
        "hardtanh",
        lambda x, low=-1, high=1: np.clip(x, low, high),
        (1, 3),
        errors=[Raises(ValueError, "hardtanh.*2.*1", Call(Data(2), 2, 1))],
    ),
    *(
        OpCase(
            name,
            reference=reference,
            samples=samples,
            dtypes=ALL,
            result=to_float,
            tolerance=Ulps(3, signed_zeros=True),
            edges=EDGES,
            on_complex={"reference": lambda z: 1 / (1 + np.exp(-z))} if name == "sigmoid" else {},
        )
        for name, reference in [("sigmoid", sigmoid), ("tanh", np.tanh)]
    ),
    real("silu", lambda x: gated(x, sigmoid(x)), Scaled(4)),
    real(
        "gelu",
        gelu,
        Scaled(4),
        {"approximate": "tanh"},
        errors=[Raises(RuntimeError, "gelu.*erf", Call(Data(2), approximate="erf"))],
    ),
    real(
        "leaky_relu",
        lambda x, negative_slope=0.01: np.where(x > 0, x, x * negative_slope),
        Ulps(1),
        {"negative_slope": -2.0},
    ),
    real(
        "elu", lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x)), Ulps(3), {"alpha": 0.5}
    ),
    real("softplus", softplus, Ulps(4), {"beta": 2.0, "threshold": 3.0}, {"beta": -0.5}),
    real("logsigmoid", lambda x: -np.logaddexp(0, -x), Ulps(4)),
    real("mish", lambda x: x * np.tanh(softplus(x)), Scaled(4)),
    real("hardsigmoid", hardsigmoid, Ulps(2)),
    real("hardswish", lambda x: gated(x, hardsigmoid(x)), Ulps(2)),
    OpCase(
        "glu",
        reference=glu,
        samples=lambda n: [Call(Data(n, 6)), Call(Data(4, n, 3), 0)],
        tolerance=Ulps(4),
        errors=[Raises(RuntimeError, "glu.*3", Call(Data(2, 3)))],
    ),
    OpCase(
        "silu_grad",
        reference=lambda x, out, grad: grad * (special.expit(x) + out * special.expit(-x)),
        samples=lambda n: [Call(Data(n, 3), Data(n, 3), Data(n, 3))],
        dtypes=FLOATS,
        edges=[-1e4, 1, 2.0**14],
        errors=[Raises(RuntimeError, "silu_grad.*3", Call(Data(2), Data(3), Data(2)))],
    ),
]
