from functools import partial

import numpy as np

import sampan as torch
from harness import ALL, EXACT, FLOATS, Call, Data, Index, Mask, OpCase, Raises, Scaled, Values

Case = partial(OpCase, dtypes=ALL, tolerance=EXACT)
At = partial(Values, dtype=torch.int64)
NEEDS_VALUES = dict.fromkeys(["meta", "vmap"], "the result's shape depends on the values")


def places(index, dim):
    """What gather reads and scatter writes, as a NumPy index."""
    index = np.atleast_1d(index).astype(int)
    grid = list(np.indices(index.shape))
    grid[dim] = index
    return tuple(grid)


def gather(x, dim, index):
    return np.atleast_1d(x)[places(index, dim)].reshape(index.shape)


def put(x, where, values, accumulate):
    """Writes or adds one element at a time, in order."""
    result = np.atleast_1d(x).copy()
    targets = np.arange(result.size).reshape(result.shape)[where]
    for target, value in zip(
        targets.flat, np.broadcast_to(values, targets.shape).flat, strict=True
    ):
        result.flat[target] = result.flat[target] + value if accumulate else value
    return result.reshape(x.shape)


def scatter(x, dim, index, src=None, value=None, accumulate=False):
    if isinstance(src, np.ndarray):
        src = np.atleast_1d(src)[tuple(slice(size) for size in index.shape)]
    return put(x, places(index, dim), value if src is None else src, accumulate)


def scatter_samples(n):
    return [
        Call(Data(4, n), 0, Index(6, n, below=4), Data(6, n)),
        Call(Data(n, 3, 4), -1, Index(n, 2, 3, below=4), Data(n, 3, 5)),
        Call(Data(3), 0, Data(n, low=0, high=2, dtype=torch.int32), Data(n)),
        Call(Data(), 0, Index(below=1), Data()),
    ]


def scatter_errors(name):
    return [
        Raises(RuntimeError, f"{name}.*3.*size 3", Call(Data(3), 0, At([0, 3]), Data(2))),
        Raises(RuntimeError, f"{name}.*-1", Call(Data(3), 0, At([-1]), Data(2))),
        Raises(RuntimeError, f"{name}.*size 0", Call(Data(0), 0, At([0]), Data(2))),
        Raises(RuntimeError, f"{name}.*src", Call(Data(3), 0, At([0, 1]), Data(1))),
        Raises(RuntimeError, f"{name}.*int64", Call(Data(3), 0, At([0]), At([1]))),
    ]


def slices(name, accumulate):
    def reference(x, dim, index, source, alpha=1):
        where = (slice(None),) * (dim % max(x.ndim, 1)) + (index.reshape(-1),)
        return put(x, where, source if alpha == 1 else source * alpha, accumulate)

    def samples(n):
        options = {"alpha": 2} if accumulate else {}
        return [
            Call(Data(4, 9), 0, Index(n, below=4), Data(n, 9)),
            Call(Data(n, 3, 2), -2, Index(4, below=3), Data(n, 4, 2), **options),
            Call(Data(2, 3), 1, Index(n, below=3), Data(2, n)),
            Call(Data(), 0, Index(1, below=1), Data()),
        ]

    return Case(
        name,
        reference=reference,
        samples=samples,
        tolerance=Scaled() if accumulate else EXACT,
        errors=[
            Raises(IndexError, f"{name}.*3.*size 3", Call(Data(3), 0, At([0, 3]), Data(2))),
            Raises(IndexError, f"{name}.*-1", Call(Data(3), 0, At([-1]), Data(1))),
            Raises(RuntimeError, f"{name}.*source", Call(Data(3, 2), 0, At([0]), Data(1, 1))),
        ],
    )


def index_select(x, dim, index):
    return np.take(x, index.reshape(-1), dim) if x.ndim else x


def take_along_dim(x, indices, dim=None):
    return x.ravel()[indices.ravel()] if dim is None else np.take_along_axis(x, indices, dim)


def masked_select(x, mask):
    x, mask = np.broadcast_arrays(x, mask)
    return x[mask]


def repeat_interleave(x, repeats, dim=None, output_size=None):
    return np.repeat(x, repeats, dim)


def one_hot(x, num_classes=-1):
    return x[..., None] == np.arange(x.max() + 1 if num_classes < 0 else num_classes)


CASES = [
    Case(
        "gather",
        reference=gather,
        samples=lambda n: [
            Call(Data(n, 4), 1, Index(n, 6, below=4)),
            Call(Data(3, n, 4), 0, Index(5, n, 2, below=3)),
            Call(Data(3), -1, Data(n, low=0, high=2, dtype=torch.int32)),
            Call(Data(), 0, Index(n, below=1)),
            Call(Data(3), 0, Index(below=3)),
        ],
        errors=[
            Raises(RuntimeError, "gather.*3.*size 3", Call(Data(3), 0, At([3]))),
            Raises(RuntimeError, "gather.*-1", Call(Data(3), 0, At([-1]))),
            Raises(RuntimeError, "gather.*float32", Call(Data(3), 0, Data(2))),
            Raises(RuntimeError, "gather.*dimensions", Call(Data(3, 2), 0, At([0]))),
            Raises(RuntimeError, "gather.*larger", Call(Data(3, 1), 0, At([[0, 0]]))),
        ],
    ),
    Case(
        "take_along_dim",
        reference=take_along_dim,
        samples=lambda n: [
            Call(Data(n, 4), Index(n, 2, below=4), 1),
            Call(Data(1, 4, n), Data(3, 2, 1, low=-4, high=3, dtype=torch.int64), dim=1),
            Call(Data(2, 3), Index(n, 2, below=6)),
        ],
        errors=[Raises(RuntimeError, "take_along_dim.*3", Call(Data(3), At([3]), 0))],
    ),
    Case("scatter", reference=scatter, samples=scatter_samples, errors=scatter_errors("scatter")),
    Case(
        "scatter_add",
        reference=partial(scatter, accumulate=True),
        samples=scatter_samples,
        tolerance=Scaled(),
        errors=scatter_errors("scatter_add"),
    ),
    *(
        Case(
            f"{name}.value",
            reference=scatter,
            samples=lambda n: [
                Call(Data(n, 4), 1, Index(n, 2, below=4), 1),
                Call(Data(3, n), 0, Index(1, n, below=3), value=0),
            ],
            errors=[Raises(RuntimeError, "300", Call(Data(3), 0, At([0]), 300), torch.uint8)],
        )
        for name in ("scatter", "scatter_")
    ),
    Case(
        "index_select",
        reference=index_select,
        samples=lambda n: [
            Call(Data(4, 9), 0, Index(n, below=4)),
            Call(Data(n, 3, 2, 2), 1, Index(4, below=3)),
            Call(Data(2, n, 3), -1, Data(4, low=0, high=2, dtype=torch.int32)),
            Call(Data(3, n), 0, Index(below=3)),
            Call(Data(), 0, Index(1, below=1)),
        ],
        errors=[
            Raises(IndexError, "index_select.*4.*size 4", Call(Data(4, 3), 0, At([1, 4]))),
            Raises(IndexError, "index_select.*-1", Call(Data(4, 3), 0, At([-1]))),
            Raises(IndexError, "index_select.*size 0", Call(Data(0, 0), 0, At([0]))),
            Raises(IndexError, "index_select.*5.*size 2", Call(Data(0, 2), 1, At([5]))),
            Raises(IndexError, "index_select.*vector", Call(Data(4), 0, At([[0]]))),
        ],
    ),
    *(slices(name, accumulate=True) for name in ("index_add", "index_add_")),
    *(slices(name, accumulate=False) for name in ("index_copy", "index_copy_")),
    Case(
        "flip",
        reference=lambda x, dims: np.flip(x, dims) if x.ndim else x,
        samples=lambda n: [
            Call(Data(n, 3), (0,)),
            Call(Data(2, 3, n), (0, -1)),
            Call(Data(n, 2), ()),
            Call(Data(), (0,)),
        ],
        errors=[Raises(RuntimeError, "flip", Call(Data(2, 3), (0, -2)))],
    ),
    Case(
        "nonzero",
        reference=np.argwhere,
        samples=lambda n: [Call(Data(n)), Call(Data(2, n, 3)), Call(Data())],
        result=torch.int64,
        edges=[0, -0.0, 1, np.nan],
        skip=NEEDS_VALUES,
    ),
    Case(
        "masked_select",
        reference=masked_select,
        samples=lambda n: [
            Call(Data(n, 3), Mask(n, 3)),
            Call(Data(n, 1), Mask(2, 1, 4)),
            Call(Data(), Mask()),
        ],
        errors=[Raises(RuntimeError, "masked_select.*float32", Call(Data(2), Data(2)))],
        skip=NEEDS_VALUES,
    ),
    Case(
        "repeat_interleave",
        reference=repeat_interleave,
        samples=lambda n: [
            Call(Data(n, 3), 2),
            Call(Data(2, n, 3), 3, dim=1),
            Call(Data(n, 3), 2, -1, output_size=6),
            Call(Data(n), 0),
        ],
        errors=[
            Raises(RuntimeError, "-1", Call(Data(2), -1)),
            Raises(RuntimeError, "output_size is 5", Call(Data(2), 2, output_size=5)),
        ],
    ),
    Case(
        "repeat_interleave.tensor",
        reference=repeat_interleave,
        samples=lambda n: [
            Call(Data(n, 2), Index(2 * n, below=3)),
            Call(Data(2, n), Index(n, below=4), dim=1),
            Call(Data(n, 2), At([2]), 0),
        ],
        errors=[
            Raises(RuntimeError, "negative", Call(Data(2), At([2, -1]))),
            Raises(RuntimeError, "int64", Call(Data(4), At([2**62] * 4))),
            Raises(RuntimeError, "3", Call(Data(2), At([1, 1, 1]))),
        ],
        skip=NEEDS_VALUES,
    ),
    Case(
        "repeat_interleave.positions",
        reference=lambda repeats: np.repeat(np.arange(len(repeats)), repeats),
        samples=lambda n: [Call(Data(n, low=0, high=3))],
        dtypes=(torch.int64, torch.int32),
        skip=NEEDS_VALUES,
    ),
    Case(
        "embedding",
        reference=lambda x, weight: weight[x],
        samples=lambda n: [
            Call(Index(2, n, below=4), Data(4, 35)),
            Call(Data(7, low=0, high=2, dtype=torch.int32), Data(3, n)),
            Call(Index(below=3), Data(3, 2)),
        ],
        dtypes=FLOATS,
        errors=[
            *(Raises(IndexError, f"{i}", Call(At([i]), Data(3, 2))) for i in (3, -1, 2**32 + 1)),
            Raises(IndexError, "embedding.*5", Call(At([5]), Data(3, 0))),
            Raises(RuntimeError, "embedding.*float32", Call(Data(2), Data(3, 2))),
            Raises(RuntimeError, "embedding.*matrix", Call(At([0]), Data(3))),
            Raises(RuntimeError, "padding_idx 3", Call(At([0]), Data(3, 2), padding_idx=3)),
        ],
    ),
    Case(
        "one_hot",
        reference=one_hot,
        samples=lambda n: [Call(Index(n, 2, below=4), 5), Call(Index(below=3), num_classes=3)],
        dtypes=(torch.int64,),
        edges=[Call(At([[2, 0], [5, 1]]))],
        errors=[
            Raises(RuntimeError, "one_hot.*3", Call(At([3]), 3)),
            Raises(RuntimeError, "one_hot.*-1", Call(At([-1]))),
            Raises(RuntimeError, "one_hot.*num_classes", Call(Data(0))),
        ],
    ),
]
