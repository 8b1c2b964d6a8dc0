import numpy as np
from scipy import special

import sampan as torch
from harness import Call, Data, OpCase, Raises, Values

INF = np.inf
ROWS = [
    [0, -INF, 1],
    [-INF] * 3,
    [INF, 0, 1],
    [np.nan, 0, 1],
    [6e4, -6e4, 6e4],
    [-2e3, -2001, -2002],
]


def log_softmax(x, dim, dtype=None):
    if x.ndim == 0:
        return np.zeros(())
    shifted = x - x.max(dim, keepdims=True, initial=-INF)
    return shifted - np.log(np.exp(shifted).sum(dim, keepdims=True))


def softmax(x, dim, dtype=None):
    return special.softmax(x, dim) if x.size and x.ndim else np.ones_like(x)


def case(name, reference):
    return OpCase(
        name,
        reference=reference,
        samples=lambda n: [
            Call(Data(n, 3), -1),
            Call(Data(2, n), 1),
            Call(Data(n, 21), dim=1),
            Call(Data(2, n, 3), 1),
            Call(Data(3, 2, n), 0),
            Call(Data(), 0),
            Call(Data(2, n, grad=False), 1, torch.float64).gives(torch.float64),
        ],
        sizes=(5, 19, 139),
        edges=[
            Call(Values(ROWS), 1),
            Call(Values(np.transpose(ROWS)), 0),
            Call(Values(np.tile(ROWS, 7)), 1),
        ],
        errors=[
            Raises(IndexError, f"{name}.*2", Call(Data(2, 3), 2)),
            Raises(RuntimeError, f"{name}.*int64", Call(Data(3), 0), torch.int64),
        ],
    )


CASES = [case("softmax", softmax), case("log_softmax", log_softmax)]
