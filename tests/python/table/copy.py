from functools import partial

import numpy as np

import sampan as torch
from harness import ALL, EXACT, FLOATS, Call, Data, OpCase, Raises, Values

Case = partial(OpCase, dtypes=ALL, tolerance=EXACT)
# Whole numbers and fractions that every dtype converts in a defined way.
CONVERTIBLE = partial(Data, low=0, high=100)


def unchanged(x, *args, **kwargs):
    return x


def overwrite(x, source):
    return np.broadcast_to(source, x.shape)


def roll(x, shifts, dims=None):
    return np.roll(x, shifts, dims)


def triangle(name, reference):
    return Case(
        name,
        reference=reference,
        samples=lambda n: [Call(Data(n, n)), Call(Data(2, n, 4), 1), Call(Data(3, n), -1)],
        edges=[Call(Values(np.full((2, 2), np.nan))).only(*FLOATS)],
        errors=[Raises(RuntimeError, name, Call(Data(3)))],
    )


CASES = [
    Case(
        "cat",
        reference=lambda tensors, dim=0: np.concatenate(tensors, dim),
        samples=lambda n: [
            Call([Data(n, 3), Data(2, 3), Data(0, 3)]),
            Call([Data(2, n, 3), Data(2, n, 1)], dim=-1),
            Call([Data(n, 2, 3, 2), Data(n, 4, 3, 2)], 1),
            Call([Data(n), Data(2, dtype=torch.float64)]).gives(torch.float64),
        ],
        errors=[
            Raises(RuntimeError, "cat.*4", Call([Data(2, 3), Data(2, 4)])),
            Raises(RuntimeError, "cat", Call([Data(), Data()])),
            Raises(IndexError, "cat.*2", Call([Data(2, 3), Data(2, 3)], 2)),
        ],
    ),
    Case(
        "stack",
        reference=lambda tensors, dim=0: np.stack(tensors, dim),
        samples=lambda n: [
            Call([Data(n, 3), Data(n, 3)]),
            Call([Data(n, 2)] * 3, dim=-1),
            Call([Data(), Data()]),
        ],
        errors=[Raises(RuntimeError, "stack.*3", Call([Data(2), Data(3)]))],
    ),
    Case(
        "clone",
        reference=unchanged,
        samples=lambda n: [
            Call(Data(n, 3)),
            Call(Data(2, 3, n, 2), memory_format=torch.channels_last),
        ],
        edges=[-np.inf, -0.0, 1e-40, np.nan],
        errors=[Raises(RuntimeError, "clone", Call(Data(2), memory_format=torch.channels_last))],
    ),
    Case(
        "contiguous",
        reference=unchanged,
        samples=lambda n: [
            Call(Data(n, 3)),
            Call(Data(2, 3, n, 2), memory_format=torch.channels_last),
        ],
    ),
    Case(
        "to",
        reference=unchanged,
        samples=lambda n: [Call(CONVERTIBLE(n, 3), dtype).gives(dtype) for dtype in ALL],
        edges=[
            # Ties go to even, and what is too large becomes infinite.
            Call(Values([257, 259, 2049, 2051, 65520, 1e-7, np.inf, np.nan]), dtype)
            .only(torch.float32, torch.float64)
            .gives(dtype)
            for dtype in FLOATS
        ],
    ),
    Case(
        "to.other",
        reference=unchanged,
        samples=lambda n: [Call(CONVERTIBLE(n, 3, dtype=torch.float64), Data(2))],
    ),
    Case(
        "type_as",
        reference=unchanged,
        samples=lambda n: [Call(CONVERTIBLE(n, 3, dtype=torch.float64), Data(2))],
    ),
    Case(
        "copy_",
        reference=overwrite,
        samples=lambda n: [
            Call(Data(n, 3), Data(n, 3)),
            Call(Data(2, n, 3), Data(n, 1)),
            Call(Data(n), CONVERTIBLE(n, dtype=torch.int32)),
        ],
        errors=[Raises(RuntimeError, "copy_.*4", Call(Data(2, 3), Data(4)))],
    ),
    Case(
        "fill_",
        reference=overwrite,
        samples=lambda n: [Call(Data(n, 3), 2), Call(Data(n, 3), Data())],
        errors=[Raises(RuntimeError, "fill_", Call(Data(2), Data(2)))],
    ),
    Case("zero_", reference=np.zeros_like, samples=lambda n: [Call(Data(n, 3)), Call(Data())]),
    Case(
        "repeat",
        reference=np.tile,
        samples=lambda n: [Call(Data(n, 3), (2, 1, 2)), Call(Data(2), (n,))],
        errors=[Raises(RuntimeError, "repeat", Call(Data(2, 3), (2,)))],
    ),
    Case(
        "roll",
        reference=roll,
        samples=lambda n: [
            Call(Data(n, 3), 2),
            Call(Data(n, 3), -4, 1),
            Call(Data(n, 3, 4), (1, 9), (0, -1)),
        ],
        errors=[Raises(RuntimeError, "roll", Call(Data(2, 3), (1, 1), 0))],
    ),
    triangle("tril", np.tril),
    triangle("triu", np.triu),
]
