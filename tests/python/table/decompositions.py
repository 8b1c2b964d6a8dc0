from functools import partial

import numpy as np
from scipy import linalg

import sampan as torch
from harness import Call, Data, Raises, Scaled, Values
from harness.dtypes import to_real
from table.arrangement import case

Case = partial(case, dtypes=[torch.float64], tolerance=Scaled(1024))
ANY_LAYOUT = {"layouts": "an expanded matrix is singular"}


def definite(a):
    return a @ a.conj().swapaxes(-1, -2) + 9 * np.eye(len(a))


def hollow(a):
    """A zero diagonal needs pivots that are blocks of two."""
    return np.tril(a, -1) + np.tril(a, -1).swapaxes(-1, -2)


def factor_and_solve(a, b):
    return torch.linalg.ldl_solve(*torch.linalg.ldl_factor(a), b)


def lapack_ldl(a):
    factors, pivots, info = linalg.get_lapack_funcs("sytrf", [a])(a, lower=1)
    return np.tril(factors), pivots, np.array(info)


def extreme_values(a, b, largest):
    return linalg.eigh(definite(a), definite(b))[0][:: -1 if largest else 1][:2]


def made_definite(a):
    return a @ a.mH + 9 * torch.eye(a.size(0), dtype=a.dtype, device=a.device)


CASES = [
    Case(
        "linalg_ldl_factor_ex",
        lapack_ldl,
        lambda n: [Call(Data(4, 4, then=hollow, grad=False)), Call(Data(n + 1, n + 1, grad=False))],
        result=(lambda dtype: dtype, torch.int32, torch.int32),
        skip=ANY_LAYOUT,
    ),
    Case(
        "linalg_ldl_solve",
        np.linalg.solve,
        lambda n: [Call(Data(2, 4, 4, then=hollow, grad=False), Data(4, n, grad=False))],
        function=factor_and_solve,
        covers=["linalg_ldl_factor"],
        errors=[Raises(RuntimeError, "singular", Call(Values(np.zeros((2, 2))), Data(2, 1)))],
        skip=ANY_LAYOUT,
    ),
    Case(
        "linalg_matrix_sqrth",
        lambda a: linalg.sqrtm(definite(a)),
        lambda n: [Call(Data(3, n + 3))],
        function=lambda a: torch.linalg.matrix_sqrth(made_definite(a)),
        skip={"layouts": "an expanded matrix gives equal eigenvalues"},
    ),
    Case(
        "linalg_polar",
        linalg.polar,
        lambda n: [Call(Data(n + 4, 3))],
        ("rows", Call(Data(2, 3))),
        skip=ANY_LAYOUT,
    ),
    Case(
        "lobpcg",
        extreme_values,
        lambda n: [Call(Data(4, n + 4), Data(4, 4), largest) for largest in (True, False)],
        function=lambda a, b, largest: torch.lobpcg(
            made_definite(a), 2, made_definite(b), largest=largest
        )[0],
        result=to_real,
        skip={"layouts": "an expanded matrix gives equal eigenvalues"},
    ),
    Case(
        "lu",
        lambda a: linalg.lu_factor(a)[0],
        lambda n: [Call(Data(n + 1, n + 1))],
        function=lambda a: a.lu()[0],
        skip=ANY_LAYOUT,
    ),
    Case(
        "chain_matmul",
        lambda *matrices: np.linalg.multi_dot(matrices),
        lambda n: [Call(Data(2, n), Data(n, 3), Data(3, 4))],
        function=torch.chain_matmul,
    ),
]
