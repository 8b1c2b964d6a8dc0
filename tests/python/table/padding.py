import numpy as np

from harness import ALL, EXACT, Call, Data, OpCase, Raises

MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(x, amounts, mode="constant", value=0):
    pairs = np.zeros((x.ndim, 2), int)
    pairs[: len(amounts) // 2] = np.reshape(amounts, (-1, 2))
    pairs = pairs[::-1]

    def crop(y):
        cuts = np.maximum(-pairs, 0)
        return y[tuple(slice(a, n - b) for n, (a, b) in zip(y.shape, cuts, strict=True))]

    def extend(y):
        options = {"constant_values": value} if mode == "constant" else {}
        return np.pad(y, np.maximum(pairs, 0), MODES[mode], **options)

    return extend(crop(x)) if mode == "circular" else crop(extend(x))


def samples(n):
    calls = [
        Call(Data(n, 3), (1, 2)),
        Call(Data(2, n + 1, 4), (-1, 2, 3, -1, 0, 1), value=1),
        Call(Data(n, 4), (-1, -1)),
        Call(Data(3), (0, 0)),
    ]
    for mode in ("reflect", "replicate", "circular"):
        calls += [
            Call(Data(n, 2, 3, 4), (3, 1, 0, 2), mode),
            Call(Data(2, n + 5), (-2, 3), mode),
            Call(Data(1, 2, 2, 3), (1, 1, 1, 0, 0, 1), mode),
        ]
    return calls


CASES = [
    OpCase(
        "pad",
        reference=pad,
        samples=samples,
        dtypes=ALL,
        tolerance=EXACT,
        errors=[
            Raises(RuntimeError, r"pad.*\[1, 1, 1\]", Call(Data(2, 3), (1, 1, 1))),
            Raises(RuntimeError, "pad.*at most 1", Call(Data(3), (1, 1, 1, 1))),
            Raises(RuntimeError, "pad.*crops", Call(Data(2, 3), (-2, -2))),
            Raises(RuntimeError, "pad.*too short", Call(Data(2, 3), (3, 0), "reflect")),
            Raises(RuntimeError, "pad.*too short", Call(Data(2, 3), (0, 4), "circular")),
            Raises(RuntimeError, "pad.*too short", Call(Data(2, 0), (0, 1), "replicate")),
            Raises(RuntimeError, "pad.*value", Call(Data(2, 3), (1, 1), "reflect", 2.0)),
            Raises(NotImplementedError, "pad.*'mirror'", Call(Data(2, 3), (1, 1), "mirror")),
            Raises(NotImplementedError, "pad.*reflect", Call(Data(3), (1, 1), "reflect")),
        ],
    )
]
