from functools import partial

import numpy as np
from scipy import linalg

import sampan as torch
from harness import Call, Data, Scaled
from table.arrangement import case

Case = partial(case, dtypes=[torch.float64], tolerance=Scaled(256))
Small = partial(Data, low=-0.5, high=0.5)


def reflections(a, tau):
    q = np.eye(len(a))
    for j, scale in enumerate(tau):
        v = np.concatenate([np.zeros(j), [1], a[j + 1 :, j]])
        q = q - scale * np.outer(q @ v, v.conj())
    return q


def ormqr(a, tau, other, left=True, transpose=False):
    q = reflections(a, tau).conj().T if transpose else reflections(a, tau)
    return q @ other if left else other @ q


def low_rank(function, centre):
    """At full rank, the factors multiply back to the matrix."""

    def rebuilt(a):
        u, s, v = function(a, 3)
        return (u * s) @ v.mH

    return Case(
        function.__name__,
        lambda a: a - centre * a.mean(0),
        lambda n: [Call(Data(n + 4, 3))],
        function=rebuilt,
    )


CASES = [
    Case(
        "triangular_solve",
        lambda b, a, transpose=False: (linalg.solve_triangular(a, b, int(transpose)), a),
        lambda n: [Call(Data(3, n), Data(3, 3, low=1), transpose=t) for t in (False, True)],
    ),
    Case(
        "geqrf",
        lambda a: linalg.qr(a, mode="raw")[0],
        lambda n: [Call(Data(n + 3, 3, grad=False)), Call(Data(2, n + 3, grad=False))],
        skip={"layouts": "an expanded matrix has rank 1, so rounding decides its reflections"},
    ),
    Case(
        "orgqr",
        lambda a, tau: reflections(a, tau)[:, :3],
        lambda n: [Call(Small(n + 3, 3), Small(2))],
    ),
    Case(
        "ormqr",
        ormqr,
        lambda n: [
            Call(Small(4, 2), Small(2), Data(4, n)),
            Call(Small(4, 5), Small(3), Data(n, 4), False, True),
        ],
    ),
    low_rank(torch.svd_lowrank, centre=False),
    low_rank(torch.pca_lowrank, centre=True),
]
