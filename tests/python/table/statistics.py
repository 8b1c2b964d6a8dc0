from functools import partial

import numpy as np
from scipy import integrate, stats
from scipy.spatial import distance

import sampan as torch
from harness import UNSPECIFIED, Call, Data, Scaled, Values, same, to_real
from table.arrangement import case, wrapped
from table.selection import Constant, Whole

REAL = (torch.float32, torch.float64)
PICKED = (same, torch.int64)
GAPS = Values([[1, np.nan, 3, -np.inf, np.nan], [2, 2, 1, np.inf, 2], [np.nan] * 5])
ROUNDED = {"dtypes": REAL, "tolerance": Scaled()}
rounded = partial(case, **ROUNDED)


def with_gaps(*args, **kwargs):
    return [Call(GAPS, *args, **kwargs).only(torch.float64)]


def running(function):
    def reference(x, dim):
        values = function.accumulate(x, dim)
        places = np.where((values == x) | np.isnan(x), np.indices(x.shape)[dim], 0)
        return values, np.maximum.accumulate(places, dim)

    return reference


def picking(choose):
    """`choose(line, order)` gives a position in the line."""

    def reference(x, dim, keepdim=False):
        if x.shape[dim] == 0:
            raise ValueError
        at = np.apply_along_axis(lambda line: [choose(line, line.argsort(kind="stable"))], dim, x)
        both = np.take_along_axis(x, at, dim), at
        return both if keepdim else [part.squeeze(dim) for part in both]

    return reference


def nanmedian(line, order):
    return order[max(np.count_nonzero(line == line) - 1, 0) // 2]


def median(line, order):
    return np.isnan(line).argmax() if np.isnan(line).any() else nanmedian(line, order)


def medians(name, choose):
    def of_all(x):
        return picking(choose)(x.ravel(), 0)[0] if x.size else np.nan

    along = case(
        f"{name}.dim",
        picking(choose),
        lambda n: [Call(Data(n, 2), 0), Call(Data(2, n), 1, True)],
        result=PICKED,
        edges=with_gaps(1),
    )
    return along, case(name, of_all, lambda n: [Call(Data(n, 2))], dtypes=REAL, edges=with_gaps())


def quantiles(function):
    def reference(x, q, dim=None, keepdim=False, interpolation="linear"):
        if x.size == 0:
            raise ValueError
        return function(x, q, dim, keepdims=keepdim, method=interpolation)

    return rounded(
        function.__name__,
        reference,
        lambda n: [Call(Data(n, 2), 0.3), Call(Data(n, 2), Data(3, low=0.1, high=0.9), 0, True)],
        ("q must be from 0 to 1", Call(Data(2), 1.5)),
        edges=[
            Call(Values([[1, np.nan, 3, 7], [4, 2, 1, 9]]), 0.4, 1, interpolation=how)
            for how in ("linear", "lower", "higher", "nearest", "midpoint")
        ],
    )


def cdist(a, b, p=2.0, compute_mode=None):
    metric = {"metric": "minkowski", "p": p}
    return np.array([distance.cdist(each, b, **metric) for each in a])


def renorm(x, p, dim, most):
    length = np.linalg.norm(x, p, 1 - dim, True)
    return x * np.where(length > most, most / (length + 1e-7), 1)


def gradient(x, spacing, dim, edge_order):
    if x.size == 0:
        raise ValueError
    return np.gradient(x, *spacing, axis=dim, edge_order=edge_order)


def trapezoids(name, function):
    def reference(y, x=None, dx=1, dim=-1):
        if y.shape[dim] == 0:
            return y if "cumulative" in name else y.sum(dim)
        return function(y, x, dx, dim)

    return rounded(
        name, reference, lambda n: [Call(Data(2, n), dx=0.5), Call(Data(n, 2), Data(n), dim=0)]
    )


def adding(name, product, shapes):
    return rounded(
        name,
        lambda x, a, b, beta, alpha: beta * x + alpha * product(a, b),
        lambda n: [Call(*(Data(*shape) for shape in shapes(n)), beta=2, alpha=-0.5)],
        ("dimensions", Call(Data(1), Data(), Data())),
    )


def filling(name, *args):
    return case(
        name,
        lambda x, *_: x,
        lambda n: [Call(Constant(n, 2), *args)],
        ("-1", Call(Data(1), *args[:-1], -1.0)),
        dtypes=REAL,
        tolerance=UNSPECIFIED,
    )


CASES = [
    *(
        case(
            name,
            running(function),
            lambda n: [Call(Data(n, 3), 0), Call(Whole(2, n), 1)],
            result=PICKED,
            edges=with_gaps(1),
        )
        for name, function in (("cummax", np.maximum), ("cummin", np.minimum))
    ),
    rounded(
        "logcumsumexp",
        np.logaddexp.accumulate,
        lambda n: [Call(Data(n, 3), 0)],
        edges=[*with_gaps(1), Call(Values([-np.inf, -np.inf, -900, -899, 900, 0]), 0)],
        on_complex={"reference": lambda x, dim: np.log(np.exp(x).cumsum(dim))},
    ),
    rounded("cumsum_", np.cumsum, lambda n: [Call(Data(n, 3), 0)]),
    rounded("cumprod_", np.cumprod, lambda n: [Call(Data(n, 3), 0)]),
    case("msort", partial(np.sort, axis=0), lambda n: [Call(Data(n, 3))]),
    case(
        "kthvalue",
        lambda x, k, *args: picking(lambda line, order: order[k - 1])(x, *args),
        lambda n: [Call(Data(n, 2), 2, 0), Call(Data(2, n), 3, 1, True)],
        ("from 1 to 2", Call(Data(2), 3)),
        result=PICKED,
    ),
    *medians("median", median),
    *medians("nanmedian", nanmedian),
    case(
        "mode",
        picking(lambda line, _: np.flatnonzero(line == stats.mode(line).mode)[-1]),
        lambda n: [Call(Whole(n, 4), 0), Call(Data(2, n), 1, True)],
        result=PICKED,
    ),
    quantiles(np.quantile),
    quantiles(np.nanquantile),
    rounded("nanmean", np.nanmean, lambda n: [Call(Data(n, 3), 0)], edges=with_gaps(1)),
    case(
        "aminmax",
        lambda x, dim=None: (x.min(dim), x.max(dim)),
        lambda n: [Call(Data(n, 3)), Call(Data(n, 3), dim=1)],
    ),
    rounded(
        "std_mean",
        lambda x, dim: (x.std(dim, ddof=1), x.mean(dim)) if dim else (x.std(), x.mean()),
        lambda n: [Call(Data(3, n), 1), Call(Data(n), False)],
        result=(to_real, same),
    ),
    rounded(
        "cov",
        lambda x, correction=1, **weights: np.cov(x, ddof=correction, **weights),
        lambda n: [
            Call(Data(n + 2), correction=0),
            Call(
                Data(3, n + 2),
                fweights=Data(n + 2, low=1, dtype=torch.int64),
                aweights=Data(n + 2, low=0.5, dtype=to_real),
            ),
        ],
        ("aweights", Call(Data(2), aweights=Values([1, -1]))),
    ),
    rounded("corrcoef", np.corrcoef, lambda n: [Call(Data(3, n + 2))]),
    rounded(
        "diff",
        np.diff,
        lambda n: [Call(Data(2, n)), Call(Data(n, 2), 2, 0, Data(1, 2), Data(2, 2))],
        dtypes=(*REAL, torch.int64, torch.bool),
    ),
    wrapped(
        "gradient",
        gradient,
        lambda n: [
            Call(Data(n, 2), spacing=[2, 0.5], dim=(0, 1), edge_order=1),
            Call(
                Data(n),
                spacing=[Data(n, low=1, high=2, then=np.cumsum, dtype=to_real)],
                dim=0,
                edge_order=2,
            ),
        ],
        **ROUNDED,
    ),
    trapezoids("trapezoid", integrate.trapezoid),
    trapezoids("cumulative_trapezoid", integrate.cumulative_trapezoid),
    rounded(
        "dist",
        lambda a, b, p: (abs(a - b) ** p).sum() ** (1 / p),
        lambda n: [Call(Data(n, 3), Data(3), 3)],
        result=to_real,
    ),
    rounded(
        "cdist",
        cdist,
        lambda n: [
            Call(Data(2, n, 3), Data(4, 3), 1.5),
            Call(Data(2, n, 3), Data(4, 3, low=5, high=9), compute_mode="use_mm_for_euclid_dist"),
        ],
        ("shapes", Call(Data(2, 3), Data(2, 4))),
    ),
    rounded("renorm", renorm, lambda n: [Call(Data(n, 3), 2, 0, 4.0)]),
    adding("addbmm", lambda a, b: (a @ b).sum(0), lambda n: [(n, 2), (3, n, 4), (3, 4, 2)]),
    adding("addmv", np.matmul, lambda n: [(n,), (n, 3), (3,)]),
    adding("addr", np.outer, lambda n: [(n, 3), (n,), (3,)]),
    rounded("inner", np.inner, lambda n: [Call(Data(2, n), Data(3, 2, n)), Call(Data(n), Data())]),
    wrapped(
        "tensordot",
        np.tensordot,
        lambda n: [
            Call(Data(2, n, 3), Data(n, 3, 4)),
            Call(Data(n, 2, 3), Data(3, 4, n), ([0, -1], [2, 0])),
            Call(Data(n), Data(2), 0),
        ],
        ("does not match", Call(Data(2, 3), Data(2, 3), 1)),
        **ROUNDED,
    ),
    rounded("kron", np.kron, lambda n: [Call(Data(n, 2), Data(2, 2, 3))]),
    rounded("vander", np.vander, lambda n: [Call(Data(n)), Call(Data(n), 3, True)]),
    filling("cauchy_", 1.0, 2.0),
    filling("log_normal_", 0.0, 0.5),
    filling("geometric_", 0.25),
]
