import itertools
from functools import partial

import numpy as np
from scipy import linalg, signal

import sampan as torch
from harness import DEVICE, DTYPE, EXACT, UNSPECIFIED, Call, Data, OpCase, Raises, Scaled, Values

FEW = (torch.float64, torch.int32)
NEW = {"dtype": DTYPE, "device": DEVICE}
ONLY_REAL = {"complex": "it is defined for real numbers alone"}
NEEDS_VALUES = {"meta": "it reads values", "vmap": "it reads values"}


def case(name, reference, samples, error=None, **options):
    """`error` is a message and a call that raises RuntimeError with it."""
    usual = {"dtypes": FEW, "tolerance": EXACT, "sizes": (5,)}
    usual["errors"] = (
        [Raises(RuntimeError, f"{name.split('.')[0]}.*{error[0]}", error[1])] if error else []
    )
    usual["on_complex"] = {"dtypes": [torch.complex128]}
    return OpCase(name, reference=reference, samples=samples, **usual | options)


def wrapped(name, *args, **options):
    """For a function that takes no out=."""
    return case(name, *args, function=getattr(torch, name.split(".")[0]), **options)


def ranks(n):
    return [Call(Data()), Call(Data(n)), Call(Data(2, n), Data(n, 1, 2))]


def stacks(n):
    return [Call([Data(n), Data(n)]), Call([Data(n, 2), Data(n, 2)]), Call([Data(), Data()])]


def splitting(name, reference):
    return case(
        name,
        reference,
        lambda n: [Call(Data(2, 4, 2, n), 2), Call(Data(3, 3, 3, n), [1, 7])],
        ("size 3", Call(Data(3, 3, 3), 2)),
    )


def diag_embed(x, offset=0, dim1=-2, dim2=-1):
    side = x.shape[-1] + abs(offset)
    result = np.zeros((*x.shape[:-1], side, side), x.dtype)
    steps = np.arange(x.shape[-1])
    result[..., steps + max(-offset, 0), steps + max(offset, 0)] = x
    return np.moveaxis(result, (-2, -1), (dim1, dim2))


def fill_diagonal(x, value, wrap=False):
    np.fill_diagonal(x, value, wrap)
    return x


def replacing(where):
    def reference(x, src, *args):
        x[where(src, *args)] = src
        return x

    return reference


def combinations(x, r=2, with_replacement=False):
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return np.reshape(list(choose(x, r)), (-1, r))


def triangle(name):
    return case(
        name,
        lambda row, col, offset: np.stack(getattr(np, name)(row, offset, col)),
        lambda n: [Call(n, 3, offset, **NEW) for offset in (0, 1, -2)],
        dtypes=[torch.int64, torch.int32],
        skip={"meta": "it counts the elements of a mask"},
    )


CASES = [
    *(wrapped(f"atleast_{d}d", getattr(np, f"atleast_{d}d"), ranks) for d in (1, 2, 3)),
    *(case(f.__name__, f, stacks) for f in (np.hstack, np.vstack, np.dstack, np.column_stack)),
    case(
        "tensor_split",
        np.array_split,
        lambda n: [Call(Data(7, n), 3), Call(Data(n, 4), [1, -1, 9], 1)],
        ("positive", Call(Data(2), 0)),
        edges=[Call(Data(5), Values(at, dtype=torch.int64)) for at in (2, [1, 3])],
    ),
    *(splitting(f.__name__, f) for f in (np.hsplit, np.vsplit, np.dsplit)),
    case("ravel", np.ravel, lambda n: [Call(Data(n, 2)), Call(Data())]),
    case("tile", np.tile, lambda n: [Call(Data(n, 2), (2,)), Call(Data(n), (2, 2))]),
    case("narrow_copy", lambda x, *_: x[:, 1:3], lambda n: [Call(Data(n, 4), 1, 1, 2)]),
    case("fliplr", np.fliplr, lambda n: [Call(Data(n, 3))], ("2 dim", Call(Data(2)))),
    case("flipud", np.flipud, lambda n: [Call(Data(n, 3))]),
    case(
        "rot90",
        np.rot90,
        lambda n: [Call(Data(n, 2)), *(Call(Data(n, 2, 3), k, (2, 0)) for k in (-1, 2, 4))],
        ("two dims", Call(Data(2, 2), 1, [0])),
    ),
    wrapped("broadcast_tensors", np.broadcast_arrays, lambda n: [Call(Data(n, 1), Data(3))]),
    wrapped(
        "meshgrid",
        np.meshgrid,
        lambda n: [Call(Data(n), Data(2), Data(), indexing=order) for order in ("ij", "xy")],
        ("vectors", Call(Data(2, 2))),
    ),
    wrapped(
        "cartesian_prod",
        lambda *xs: np.reshape(list(itertools.product(*xs)), (-1, len(xs))),
        lambda n: [Call(Data(n), Data(2))],
    ),
    case(
        "combinations",
        combinations,
        lambda n: [Call(Data(n), 3), Call(Data(n), 2, True)],
        skip={"meta": "it counts the elements of a mask"},
    ),
    wrapped("block_diag", linalg.block_diag, lambda n: [Call(Data(n, 2), Data(3), Data())]),
    case(
        "diag",
        np.diag,
        lambda n: [Call(Data(n), -1), Call(Data(n, 3), 1)],
        ("shape", Call(Data(1, 1, 1))),
    ),
    case("diag_embed", diag_embed, lambda n: [Call(Data(n)), Call(Data(2, n), 1, 2, 0)]),
    case("diagflat", np.diagflat, lambda n: [Call(Data(n, 2), 1)]),
    case(
        "trace",
        np.trace,
        lambda n: [Call(Data(n, 3))],
        dtypes=[torch.float64, torch.int64],
        tolerance=Scaled(),
    ),
    case(
        "fill_diagonal_",
        fill_diagonal,
        lambda n: [Call(Data(n, 3), 7), Call(Data(n, n, n), 7), Call(Data(7, 2), 7, True)],
        ("one size", Call(Data(2, 2, 3), 1)),
    ),
    case(
        "diagonal_scatter",
        replacing(lambda src: (np.arange(len(src)),) * 2),
        lambda n: [Call(Data(n, n), Data(n))],
        ("shape", Call(Data(2, 2), Data(1))),
    ),
    case(
        "select_scatter",
        replacing(lambda *_: np.s_[:, -1]),
        lambda n: [Call(Data(n, 3), Data(n), 1, -1)],
    ),
    case(
        "slice_scatter",
        replacing(lambda *_: np.s_[:, 1::2]),
        lambda n: [Call(Data(n, 5), Data(n, 2), 1, 1, None, 2)],
    ),
    case(
        "as_strided_scatter",
        replacing(lambda *_: np.s_[1::2]),
        lambda n: [
            Call(Data(5), Data(2), (2,), (2,), 1),
            Call(Data(2 * n), Data(n), (n,), (2,), 1),
        ],
        skip={"symbolic": "the size is an argument"},
    ),
    triangle("tril_indices"),
    triangle("triu_indices"),
    case(
        "empty_strided",
        lambda size, stride: np.zeros(size),
        lambda n: [Call((n, 2), (1, 9), **NEW)],
        ("negative", Call((2,), (-1,))),
        tolerance=UNSPECIFIED,
    ),
    case(
        "new_empty_strided",
        lambda x, size, stride: np.zeros(size),
        lambda n: [Call(Data(n, grad=False), (3, 2), (1, 9))],
        tolerance=UNSPECIFIED,
    ),
    case(
        "logspace",
        partial(np.logspace, endpoint=True),
        lambda n: [Call(-1, 2, n, base=3, **NEW)],
        dtypes=[torch.float32, torch.float64],
        tolerance=Scaled(),
    ),
    case(
        "kaiser_window",
        lambda n, periodic, beta: signal.windows.kaiser(n, beta, not periodic),
        lambda n: [Call(n, periodic, 7.0, **NEW) for periodic in (True, False)],
        skip=ONLY_REAL,
        dtypes=[torch.float32, torch.float64],
        tolerance=Scaled(),
    ),
]
