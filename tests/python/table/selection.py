from functools import partial

import numpy as np

import sampan as torch
from harness import Call, Data, Index, Mask, Raises, Scaled, Values, same
from table.arrangement import NEEDS_VALUES, ONLY_REAL, case, wrapped

REDUCTIONS = {"sum": np.sum, "prod": np.prod, "mean": np.mean, "amax": np.max, "amin": np.min}
REAL = (torch.float32, torch.float64, torch.int64)
Constant = partial(Data, grad=False)
Whole = partial(Constant, then=np.round, low=0, high=3)
Sorted = partial(Whole, then=lambda x: np.sort(np.round(x)))
NAN = Values([0.0, 1, 1, np.inf, np.nan])


def put(x, index, source, accumulate=False):
    return index_put(x.ravel(), [index.ravel()], source.ravel(), accumulate).reshape(x.shape)


def index_put(x, indices, values, accumulate=False):
    if accumulate:
        np.add.at(x, tuple(indices), values)
    else:
        x[tuple(indices)] = values
    return x


def index_fill(x, dim, index, value):
    np.moveaxis(x, dim, 0)[index] = value
    return x


def masked_scatter(x, mask, source):
    mask = np.broadcast_to(mask, x.shape)
    x[mask] = source.ravel()[: mask.sum()]
    return x


def scatter_reduce(x, dim, index, src, reduce, include_self=True):
    met = {}
    for at in np.ndindex(index.shape):
        place = (*at[:dim], index[at], *at[dim + 1 :])
        met.setdefault(place, [x[place]] * include_self).append(src[at])
    for place, values in met.items():
        result = REDUCTIONS[reduce](values)
        x[place] = result if x.dtype.kind == "f" else np.floor(result)
    return x


def index_reduce(x, dim, index, source, reduce, **options):
    return scatter_reduce(x, dim, np.broadcast_to(index, source.shape), source, reduce, **options)


def nonzero_static(x, size, fill_value=-1):
    return np.vstack([np.argwhere(x), np.full((size, x.ndim), fill_value)])[:size]


def searchsorted(sequence, values, right=False, side="left", sorter=None):
    search = partial(np.searchsorted, side="right" if right else side, sorter=sorter)
    if sequence.ndim == 1:
        return search(sequence, values)
    return np.reshape(list(map(search, sequence, values)), values.shape)


def unique(x, dim=None, **_):
    values, inverse, counts = np.unique(x, False, True, True, dim, equal_nan=False)
    return values, inverse.reshape(x.shape if dim is None else -1), counts


def unique_consecutive(x, **_):
    is_first = np.append(True, x[1:] != x[:-1])[: len(x)]
    inverse = np.cumsum(is_first) - 1
    return x[is_first], inverse, np.bincount(inverse)


def histogram(x, bins, range=None, weight=None, density=False):
    return np.histogram(x, bins, range, density, weight)


def flattened(function):
    def run(*args, **kwargs):
        counts, edges = function(*args, **kwargs)
        return counts, *edges

    return run


ALL_RESULTS = {"return_inverse": True, "return_counts": True}
DISTINCT = {"result": (same, torch.int64, torch.int64), "skip": NEEDS_VALUES}

CASES = [
    case(
        "take",
        np.take,
        lambda n: [Call(Data(2, 3), Data(n, 2, low=-6, high=5, dtype=torch.int64))],
        errors=[Raises(IndexError, "take.*2", Call(Data(2), Values([2], dtype=torch.int64)))],
    ),
    case(
        "put",
        put,
        lambda n: [Call(Data(2, 3), Index(n, below=6), Data(n, 1), add) for add in (False, True)],
        tolerance=Scaled(),
    ),
    case("index_fill", index_fill, lambda n: [Call(Data(n, 4), 1, Index(2, below=4), Data())]),
    *(
        case(
            name,
            index_put,
            lambda n: [
                Call(Data(3, 4), [Index(n, 1, below=3), Index(2, below=4)], Data(2), add)
                for add in (False, True)
            ],
            edges=[Call(Data(3, 4, 2), [Mask(3, 4)], Data(2), True)],
            tolerance=Scaled(),
        )
        for name in ("index_put", "index_put_")
    ),
    case(
        "masked_scatter",
        masked_scatter,
        lambda n: [Call(Data(n, 3), Mask(3), Data(3, n))],
        ("only 1", Call(Data(2), Values([1, 1], dtype=torch.bool), Data(1))),
        skip=NEEDS_VALUES,
    ),
    case(
        "scatter_reduce",
        scatter_reduce,
        lambda n: [
            Call(Data(3, 3), 0, Index(n, 2, below=2), Data(n, 3), how, include_self=own)
            for how, own in zip([*REDUCTIONS, "amax"], [True, False] * 3, strict=True)
        ],
        ("'most'", Call(Data(1), 0, Index(1, below=1), Data(1), "most")),
        edges=[
            Call(Data(2), 0, Values([0, 0, 0, 1, 1], dtype=torch.int64), NAN, "amin").only(
                torch.float64
            )
        ],
        tolerance=Scaled(),
    ),
    case(
        "scatter.combining",
        lambda x, dim, index, src, reduce: scatter_reduce(
            x, dim, index, np.broadcast_to(src, index.shape), "sum" if reduce == "add" else "prod"
        ),
        lambda n: [
            Call(Data(3), 0, Index(n, below=2), Data(n), reduce="add"),
            Call(Data(3), 0, Index(n, below=2), 2, reduce="multiply"),
        ],
        tolerance=Scaled(),
        skip={"complex": "only 'add' takes them, and that is scatter_add"},
    ),
    case(
        "index_reduce",
        index_reduce,
        lambda n: [Call(Data(n, 3), 1, Index(4, below=3), Data(n, 4), r) for r in ("prod", "mean")],
        tolerance=Scaled(),
    ),
    case(
        "argwhere",
        np.argwhere,
        lambda n: [Call(Whole(n, 2))],
        result=torch.int64,
        skip=NEEDS_VALUES,
    ),
    case(
        "nonzero_static",
        nonzero_static,
        lambda n: [Call(Whole(n, 2), size=size) for size in (2, 20)],
        result=torch.int64,
    ),
    case(
        "unravel_index",
        lambda x, shape: np.unravel_index(x, shape),
        lambda n: [Call(Index(n, below=24), (2, 3, 4))],
        dtypes=[torch.int64],
        errors=[Raises(IndexError, "unravel_index.*6", Call(Values([6]), (2, 3)))],
    ),
    case(
        "searchsorted",
        searchsorted,
        lambda n: [Call(Sorted(n), Whole(2, 3)), Call(Sorted(2, n), Whole(2, 4), right=True)],
        ("shapes", Call(Data(2, 3), Data(3, 3))),
        dtypes=REAL,
        result=torch.int64,
        edges=[
            *(Call(NAN, NAN, side=side).only(torch.float32) for side in ("left", "right")),
            Call(Values([3, 1, 2]), 2.5, sorter=Values([1, 2, 0], dtype=torch.int64)),
        ],
    ),
    case(
        "bucketize",
        lambda x, edges, right, **_: np.digitize(x, edges, not right),
        lambda n: [Call(Whole(n, 2), Sorted(4), right=r, out_int32=True) for r in (False, True)],
        result=torch.int32,
    ),
    case(
        "isin",
        np.isin,
        lambda n: [Call(Whole(4, 2), Whole(n, high=9)), Call(Whole(n), 2, invert=True)],
        result=torch.bool,
        edges=[Call(NAN, NAN).only(torch.float64)],
    ),
    wrapped(
        "unique",
        unique,
        lambda n: [
            Call(Whole(n, 2), **ALL_RESULTS),
            Call(Whole(2, n, high=1), dim=1, **ALL_RESULTS),
        ],
        edges=[Call(NAN, **ALL_RESULTS).only(torch.float64)],
        **DISTINCT,
    ),
    wrapped(
        "unique_consecutive",
        unique_consecutive,
        lambda n: [Call(Whole(n, high=1), **ALL_RESULTS)],
        **DISTINCT,
    ),
    case(
        "bincount",
        np.bincount,
        lambda n: [
            Call(Index(n, below=4), minlength=6).gives(torch.int64),
            Call(Index(n, below=4), Data(n)),
        ],
        ("-1", Call(Values([-1], dtype=torch.int64))),
        dtypes=REAL[:2],
        tolerance=Scaled(),
        skip=NEEDS_VALUES,
    ),
    case(
        "histc",
        lambda x, bins, *ends: np.histogram(x, bins, ends or None)[0],
        lambda n: [Call(Constant(n, 3), 4, -2, 2)],
        ("from 2 to 1", Call(Data(2), 3, 2, 1)),
        edges=[Call(Data(9), 4), Call(Values([2, 2]), 3)],
    ),
    wrapped(
        "histogram",
        histogram,
        lambda n: [Call(Constant(n, 3), 4, range=(-2, 3), weight=Constant(n, 3))],
        edges=[Call(Data(9), 4, density=True), Call(Whole(9), Values([0, 1, 3]))],
        skip=ONLY_REAL,
        dtypes=REAL[:2],
        tolerance=Scaled(),
    ),
    case(
        "histogramdd",
        flattened(lambda x, bins, range: np.histogramdd(x, bins, np.reshape(range, (2, 2)))),
        lambda n: [Call(Constant(n, 2), [2, 3], range=[-4, 4, -3, 3])],
        function=flattened(torch.histogramdd),
        skip=ONLY_REAL,
        dtypes=REAL[:2],
    ),
]
