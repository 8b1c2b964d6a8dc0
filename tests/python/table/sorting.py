from functools import partial

import numpy as np

import sampan as torch
from harness import ALL, EXACT, FLOATS, Call, Data, OpCase, Raises, Values, same

Case = partial(OpCase, dtypes=ALL, tolerance=EXACT, sizes=(5, 70))
SPECIAL = Values([0.0, np.nan, -np.inf, -0.0, -np.nan, np.inf, 1, 0.0, -1])
EXTREME = Values([2**63 - 1, 0, -(2**63), 2**63 - 2, -1])


def argsort(x, dim=-1, descending=False, stable=None):
    if x.ndim == 0:
        return np.zeros((), int)
    if not descending:
        return np.argsort(x, dim, kind="stable")
    return x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), dim, kind="stable"), dim)


def sort(x, dim=-1, descending=False, stable=None):
    order = argsort(x, dim, descending)
    return np.take_along_axis(x, order, dim) if x.ndim else x, order


def topk(x, k, dim=-1, largest=True, sorted=True):
    if x.ndim and k > x.shape[dim]:
        raise ValueError
    return [np.take(r, np.arange(k), dim) if x.ndim else r for r in sort(x, dim, largest)]


def edges(*args):
    return [
        Call(values, *args, 0, descending).only(*dtypes)
        for values, dtypes in ((SPECIAL, FLOATS), (EXTREME, [torch.int64]))
        for descending in (False, True)
    ]


def ordering(name, reference, result):
    return Case(
        name,
        reference=reference,
        samples=lambda n: [
            Call(Data(3, n)),
            Call(Data(2, n, 3), 1, True),
            Call(Data(n, 2), dim=0, descending=True, stable=True),
            Call(Data()),
        ],
        result=result,
        edges=edges(),
        errors=[Raises(IndexError, f"{name}.*2", Call(Data(2, 3), 2))],
    )


CASES = [
    ordering("sort", sort, (same, torch.int64)),
    ordering("argsort", argsort, torch.int64),
    Case(
        "topk",
        reference=topk,
        samples=lambda n: [
            Call(Data(3, n), 2),
            Call(Data(2, n, 3), 3, 1, False),
            Call(Data(n, 2), n, dim=0, sorted=False),
            Call(Data(n), 0),
            Call(Data(), 1),
        ],
        result=(same, torch.int64),
        edges=edges(4),
        errors=[Raises(RuntimeError, f"topk.*{k}", Call(Data(2, 3), k)) for k in (4, -1)],
    ),
]
