"""Samples are batches, since an expanded layout would repeat a lone matrix's rows."""

from functools import partial

import numpy as np
import scipy.linalg

import sampan as torch
from harness import (
    COMPLEX,
    WIDE_FLOATS,
    Call,
    Data,
    OpCase,
    Raises,
    Scaled,
    Values,
    same,
    to_complex,
    to_real,
)
from sampan import linalg

Case = partial(OpCase, dtypes=WIDE_FLOATS + COMPLEX, tolerance=Scaled(64), sizes=(3, 7))
LinAlgError = linalg.LinAlgError
int32, int64 = torch.int32, torch.int64


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def identity(a):
    return np.eye(*a.shape[-2:])


def spread(a):
    """Well conditioned, with eigenvalues and singular values that lie apart."""
    return a / 2 / max(*a.shape[-2:], 1) + identity(a) * np.arange(1, a.shape[-1] + 1)


def Regular(*shape):
    return Data(*shape, low=-1, high=1, then=spread)


def Shuffled(*shape):
    """Elimination exchanges its rows."""
    return Data(*shape, low=-1, high=1, then=lambda a: np.roll(spread(a), 1, -2))


def Small(*shape):
    return Data(*shape, low=-1, high=1)


def Pivots(*shape):
    def make(rng, shape):
        return rng.integers(1, shape[-1], shape, endpoint=True)

    return Data(*shape, dtype=int32, make=make)


def on_hermitian(function):
    """The gradient holds for a matrix that stays Hermitian, so the tests' steps must keep it so."""
    return lambda a, *args, **kwargs: function((a + adjoint(a)) / 2, *args, **kwargs)


def triangle(a, upper, unit=False):
    part = np.triu(a, unit) if upper else np.tril(a, -unit)
    return part + identity(a) if unit else part


def from_factor(factor, upper):
    part = triangle(factor, upper)
    return adjoint(part) @ part if upper else part @ adjoint(part)


def solve(a, b, left=True):
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        return np.linalg.solve(a, b[..., None])[..., 0]
    return np.linalg.solve(a, b) if left else b @ np.linalg.inv(a)


def no_failures(result, a):
    return result, np.zeros(a.shape[:-2], int)


def lu_factor(a):
    factors, pivots = np.empty_like(a), np.empty((*a.shape[:-2], min(a.shape[-2:])), int)
    for i in np.ndindex(a.shape[:-2] if a.size else 0):
        factors[i], pivots[i] = scipy.linalg.lu_factor(a[i])
    return factors, pivots + 1


def lu_unpack(factors, pivots):
    (*batch, m, _), k = factors.shape, pivots.shape[-1]
    p = np.tile(np.eye(m), (*batch, 1, 1))
    for *i, step in np.ndindex(pivots.shape):
        both = [step, pivots[*i, step] - 1]
        p[*i][:, both] = p[*i][:, both[::-1]]
    return p, triangle(factors[..., :k], False, True), np.triu(factors[..., :k, :])


def lu_solve(factors, pivots, b, left=True, **options):
    p, lower, upper = lu_unpack(factors, pivots)
    a = p @ lower @ upper
    return solve(adjoint(a) if options.get("adjoint") else a, b, left)


def projectors(vectors):
    """What is left of each column once its sign or phase is taken away."""
    return vectors[..., :, None, :] * vectors[..., None, :, :].conj()


def eigh(function):
    def run(a, **options):
        values, vectors = function(a, **options)
        return values, projectors(vectors)

    return on_hermitian(run)


def fix_phases(vectors):
    if not vectors.size:
        return vectors
    peaks = np.take_along_axis(vectors, abs(vectors).argmax(-2, keepdims=True), -2)
    return vectors * abs(peaks) / peaks


def sorted_eig(a):
    values, vectors = linalg.eig(a)
    order = values.real.argsort(-1)
    return values.gather(-1, order), vectors.take_along_dim(order[..., None, :], -1)


def sorted_eig_reference(a):
    values, vectors = np.linalg.eig(a)
    order = values.real.argsort(-1)
    vectors = np.take_along_axis(vectors, order[..., None, :], -1)
    return np.take_along_axis(values, order, -1), fix_phases(vectors)


def sorted_eigvals(a):
    values = linalg.eigvals(a)
    return values.gather(-1, values.real.argsort(-1))


def svd(function):
    """The singular values, and the matrices of rank one that they weigh."""

    def run(a, **options):
        u, s, vh = function(a, **options)
        k = s.shape[-1] if options.get("full_matrices") else None
        return s, u[..., :, :k, None] * vh[..., None, :k, :]

    return run


def old_svd(a):
    u, s, v = torch.svd(a)
    return u, s, v.mH


def householder_product(a, tau):
    q = np.tile(np.eye(a.shape[-2]), (*a.shape[:-2], 1, 1))
    for i in range(tau.shape[-1]):
        v = triangle(a, False, True)[..., i : i + 1]
        q = q - tau[..., i, None, None] * (q @ v) @ adjoint(v)
    return q[..., : a.shape[-1]]


def least_squares(a, b, driver=None):
    x = np.linalg.pinv(a) @ b
    return (x, (abs(a @ x - b) ** 2).sum(-2)) if driver == "gels" else (x, np.zeros(0))


def matrix_norm(a, ord="fro", dim=(-2, -1), keepdim=False):
    return np.linalg.norm(a, ord, dim, keepdim)


def vander(x, N=None):
    return x[..., None] ** np.arange(x.shape[-1] if N is None else N)


def squares(n):
    return [Call(Shuffled(2, n, n))]


def rectangles(n, kind=Regular):
    return [Call(kind(2, n, n)), Call(kind(2, n + 2, n)), Call(kind(2, n, n + 2))]


def unfit(*rest):
    """What every routine for square matrices refuses."""
    return [
        Raises(RuntimeError, "at least 2 dimensions", Call(Data(3), *rest)),
        Raises(RuntimeError, r"square.*\[2, 3\]", Call(Data(2, 3), *rest)),
        Raises(RuntimeError, "float16.*too imprecise", Call(Data(2, 2), *rest), torch.float16),
        Raises(RuntimeError, "int64", Call(Data(2, 2), *rest), int64),
    ]


SINGULAR = Values([[[2, 0], [1, 3]], [[2, 0], [1, 0]]])
ZERO_PIVOT = "batch element 1: the matrix is singular: pivot 2 is zero"
ZERO_DIAGONAL = "batch element 1: the matrix is singular: diagonal element 2 is zero"

TRIANGLES = [
    Case(
        "linalg_cholesky",
        function=on_hermitian(linalg.cholesky),
        reference=on_hermitian(np.linalg.cholesky),
        samples=lambda n: [Call(Regular(2, n, n)), Call(Regular(5, n, n), upper=True)],
        errors=[
            Raises(LinAlgError, "batch element 1: .*not positive-definite: pivot 2", Call(SINGULAR))
        ],
    ),
    Case(
        "linalg_cholesky_ex",
        function=on_hermitian(linalg.cholesky_ex),
        reference=on_hermitian(lambda a: no_failures(np.linalg.cholesky(a), a)),
        samples=lambda n: [Call(Regular(2, n, n))],
        result=(same, int32),
    ),
    Case(
        "cholesky",
        function=on_hermitian(torch.cholesky),
        reference=on_hermitian(lambda a, upper: np.linalg.cholesky(a, upper=upper)),
        samples=lambda n: [Call(Regular(2, n, n), True)],
    ),
    Case(
        "cholesky_inverse",
        reference=lambda a, upper=False: np.linalg.inv(from_factor(a, upper)),
        samples=lambda n: [
            Call(Regular(2, n, n)),
            Call(Regular(2, n, n), upper=True),
            Call(Regular(3, 3, n, n), True),
            Call(Regular(n, 2, 2)),
        ],
        edges=[Call(Values([[-2, np.nan], [1, 3]]))],
        errors=[*unfit(), Raises(LinAlgError, ZERO_DIAGONAL, Call(SINGULAR))],
    ),
    Case(
        "cholesky_solve",
        reference=lambda b, a, upper=False: np.linalg.solve(from_factor(a, upper), b),
        samples=lambda n: [
            Call(Data(2, n, 2), Regular(2, n, n)),
            Call(Data(3, 1, n, 1), Regular(2, n, n), upper=True),
        ],
        errors=[Raises(LinAlgError, ZERO_DIAGONAL, Call(Data(2, 1), SINGULAR))],
    ),
    Case(
        "linalg_solve_triangular",
        reference=lambda a, b, upper, left=True, unitriangular=False: solve(
            triangle(a, upper, unitriangular), b, left
        ),
        samples=lambda n: [
            Call(Regular(2, n, n), Data(2, n, 9), upper=False),
            Call(Regular(5, n, n), Data(1, n, 2), upper=True, unitriangular=True),
            Call(Regular(1, n, n), Data(2, 2, n), upper=True, left=False),
        ],
        errors=[
            Raises(LinAlgError, ZERO_DIAGONAL, Call(SINGULAR, Data(2, 1), upper=False)),
            Raises(RuntimeError, "number of rows", Call(Data(2, 2), Data(3, 2), upper=True)),
        ],
    ),
]

ELIMINATION = [
    Case(
        "linalg_lu_factor",
        reference=lu_factor,
        samples=partial(rectangles, kind=Shuffled),
        result=(same, int32),
        errors=[
            Raises(LinAlgError, ZERO_PIVOT, Call(SINGULAR)),
            Raises(NotImplementedError, "without pivoting", Call(Data(2, 2), pivot=False)),
        ],
    ),
    Case(
        "linalg_lu_factor_ex",
        reference=lambda a: (*lu_factor(a), np.zeros(2)),
        samples=squares,
        result=(same, int32, int32),
    ),
    Case("linalg_lu", reference=lambda a: lu_unpack(*lu_factor(a)), samples=squares),
    Case(
        "lu_unpack",
        reference=lu_unpack,
        samples=lambda n: [
            Call(Data(2, n + 2, n), Pivots(2, n)),
            Call(Data(2, n, n + 2), Pivots(2, n)),
        ],
        errors=[
            Raises(RuntimeError, "from 1 to 2.* 3", Call(Data(2, 2), Values([3, 1], dtype=int32)))
        ],
    ),
    Case(
        "linalg_lu_solve",
        reference=lu_solve,
        samples=lambda n: [
            Call(Regular(2, n, n), Pivots(2, n), Data(3, 1, n, 2), adjoint=True),
            Call(Regular(2, n, n), Pivots(2, n), Data(2, 2, n), left=False, adjoint=True),
        ],
        errors=[Raises(RuntimeError, "int32 of shape", Call(Data(2, 2), Pivots(3), Data(2, 2)))],
    ),
    Case(
        "lu_solve",
        reference=lambda b, factors, pivots: lu_solve(factors, pivots, b),
        samples=lambda n: [Call(Data(2, n, 2), Regular(2, n, n), Pivots(2, n))],
    ),
    Case(
        "linalg_solve",
        reference=solve,
        samples=lambda n: [
            Call(Shuffled(2, n, n), Data(3, 1, n, 2)),
            Call(Shuffled(2, n, n), Data(n)),
            Call(Shuffled(4, n, n), Data(4, 2, n), left=False),
        ],
        errors=[
            *unfit(Data(2)),
            Raises(LinAlgError, ZERO_PIVOT, Call(SINGULAR, Data(2))),
            Raises(RuntimeError, "same dtype", Call(Data(2, 2), Data(2, dtype=torch.float64))),
            Raises(RuntimeError, "cannot be vectors", Call(Data(2, 2), Data(2), left=False)),
        ],
    ),
    Case(
        "linalg_solve_ex",
        reference=lambda a, b: no_failures(solve(a, b), a),
        samples=lambda n: [Call(Shuffled(2, n, n), Data(2, n))],
        result=(same, int32),
    ),
    Case(
        "linalg_inv",
        reference=np.linalg.inv,
        samples=squares,
        errors=[*unfit(), Raises(LinAlgError, ZERO_PIVOT, Call(SINGULAR))],
    ),
    Case(
        "linalg_inv_ex",
        reference=lambda a: no_failures(np.linalg.inv(a), a),
        samples=squares,
        result=(same, int32),
    ),
    Case("inverse", reference=np.linalg.inv, samples=squares),
    Case(
        "det",
        reference=np.linalg.det,
        samples=lambda n: [*squares(n), Call(Shuffled(n, 2, 2))],
        edges=[Call(SINGULAR)],
        errors=unfit(),
    ),
    Case(
        "slogdet",
        reference=np.linalg.slogdet,
        samples=lambda n: [Call(Shuffled(2, n + 1, n + 1))],
        result=(same, to_real),
        edges=[Call(SINGULAR)],
    ),
    Case(
        "logdet",
        reference=lambda a: np.log(np.linalg.det(a)),
        samples=squares,
        edges=[Call(SINGULAR), Call(Values([[-2.0]])).only(*WIDE_FLOATS)],
    ),
    Case(
        "linalg_tensorinv",
        function=lambda a: linalg.tensorinv(a[0].unflatten(0, (2, -1))),
        reference=lambda a: np.linalg.inv(a[0]).reshape(len(a[0]), 2, len(a[0]) // 2),
        samples=lambda n: [Call(Shuffled(1, 2 * n + 2, 2 * n + 2))],
    ),
    Case(
        "linalg_tensorsolve",
        reference=lambda a, b, dims=None: np.linalg.tensorsolve(a, b, dims),
        samples=lambda n: [
            Call(Shuffled(1, n + 1, n + 1), Data(1, n + 1)),
            Call(Shuffled(1, n + 1, n + 1), Data(1, n + 1), dims=(1,)),
        ],
    ),
]

SPECTRA = [
    Case(
        "linalg_qr",
        reference=np.linalg.qr,
        samples=lambda n: [*rectangles(n), Call(Regular(2, n, n), mode="complete")],
        errors=[Raises(RuntimeError, "mode must be", Call(Data(2, 2), mode="raw"))],
    ),
    Case("qr", reference=np.linalg.qr, samples=lambda n: rectangles(n)[1:2]),
    Case(
        "linalg_householder_product",
        reference=householder_product,
        samples=lambda n: [Call(Small(2, n + 2, n + 1), Small(2, n))],
    ),
    Case(
        "linalg_eigh",
        function=eigh(linalg.eigh),
        reference=eigh(np.linalg.eigh),
        samples=lambda n: [Call(Regular(2, n, n)), Call(Regular(2, n, n), UPLO="U")],
        result=(to_real, same),
        errors=[Raises(RuntimeError, "UPLO", Call(Data(2, 2), UPLO="both"))],
    ),
    Case(
        "linalg_eigvalsh",
        function=on_hermitian(linalg.eigvalsh),
        reference=on_hermitian(np.linalg.eigvalsh),
        samples=lambda n: [Call(Regular(2, n, n))],
        result=to_real,
    ),
    Case(
        "linalg_eig",
        function=sorted_eig,
        reference=sorted_eig_reference,
        samples=lambda n: [Call(Regular(2, n, n))],
        result=to_complex,
        errors=unfit(),
    ),
    Case(
        "linalg_eigvals",
        function=sorted_eigvals,
        reference=lambda a: sorted_eig_reference(a)[0],
        samples=lambda n: [Call(Regular(2, n, n))],
        result=to_complex,
    ),
    Case(
        "linalg_svd",
        function=svd(linalg.svd),
        reference=svd(np.linalg.svd),
        samples=lambda n: [
            Call(Regular(2, n + 2, n), full_matrices=False),
            Call(Regular(2, n, n + 2), full_matrices=False),
        ],
        result=(to_real, same),
        # LAPACK's vectors are themselves 80 epsilons from mpmath's, which shows on other methods.
        tolerance=Scaled(128),
        errors=[Raises(RuntimeError, "driver", Call(Data(2, 2), driver="gesvdj"))],
    ),
    Case(
        "svd",
        function=svd(old_svd),
        reference=svd(np.linalg.svd),
        samples=lambda n: rectangles(n)[:1],
        result=(to_real, same),
    ),
    Case(
        "linalg_svdvals",
        reference=np.linalg.svdvals,
        samples=lambda n: rectangles(n)[1:],
        result=to_real,
    ),
    Case("linalg_pinv", reference=np.linalg.pinv, samples=lambda n: rectangles(n)[1:]),
    Case("pinverse", reference=np.linalg.pinv, samples=squares),
    Case(
        "linalg_matrix_rank",
        reference=lambda a, tol=1e-3: (np.linalg.svdvals(a) > tol).sum(-1),
        samples=lambda n: [Call(Regular(2, n + 2, n)), Call(Regular(2, n, n), 1.5)],
        result=int64,
    ),
    Case(
        "linalg_lstsq",
        function=lambda a, b, **options: linalg.lstsq(a, b, **options)[:2],
        reference=least_squares,
        samples=lambda n: [
            Call(Regular(2, n, n + 2), Data(2, n, 2)),
            Call(Regular(2, n + 2, n), Data(1, n + 2, 2), driver="gels"),
        ],
        result=(same, to_real),
        errors=[Raises(RuntimeError, "driver", Call(Data(2, 2), Data(2), driver="fast"))],
    ),
]

FUNCTIONS = [
    Case(
        "matrix_exp",
        reference=lambda a: scipy.linalg.expm(a) if a.size else a,
        samples=lambda n: [Call(Small(2, n, n))],
        errors=unfit()[:2],
    ),
    Case(
        "matrix_power",
        reference=np.linalg.matrix_power,
        samples=lambda n: [Call(Shuffled(2, n, n), power) for power in (0, 3, -2)],
    ),
    Case(
        "linalg_vector_norm",
        reference=lambda x, ord=2, dim=None: np.linalg.vector_norm(x, ord=ord, axis=dim),
        samples=lambda n: [Call(Data(n, 3)), Call(Data(n, 3), 3, dim=1)],
        result=to_real,
    ),
    Case(
        "linalg_matrix_norm",
        reference=matrix_norm,
        samples=lambda n: [
            Call(Regular(n, 3, 2)),
            Call(Regular(n, 3, 2), "nuc", keepdim=True),
            Call(Regular(n, 3, 2), -2),
            Call(Data(2, n, 3), 1, (2, 0), True),
            Call(Data(n, 3, 2), -np.inf),
        ],
        result=to_real,
        errors=[
            Raises(RuntimeError, "ord of a matrix norm", Call(Data(2, 2), 3)),
            Raises(RuntimeError, "two different", Call(Data(2, 2), dim=(0, -2))),
        ],
    ),
    Case(
        "linalg_norm",
        reference=np.linalg.norm,
        samples=lambda n: [
            Call(Data(n, 2, 3)),
            Call(Data(n, 3), 1, 1),
            Call(Data(n, 2, 3), np.inf, (1, 2)),
            Call(Data(n, 3), "fro"),
        ],
        result=to_real,
        errors=[Raises(RuntimeError, "a vector or a matrix", Call(Data(2, 2, 2), 2))],
    ),
    Case(
        "linalg_cond",
        reference=np.linalg.cond,
        samples=lambda n: [Call(Regular(2, n + 1, n + 1), p) for p in (None, 1, "nuc")],
        result=to_real,
        edges=[Call(SINGULAR, 1), Call(Values(np.zeros((2, 2))))],
    ),
    Case(
        "linalg_multi_dot",
        reference=np.linalg.multi_dot,
        samples=lambda n: [
            Call([Small(n), Small(n, 2), Small(2, 4)]),
            Call([Small(3, 2), Small(2, n), Small(n)]),
        ],
        errors=[Raises(RuntimeError, "tensors 0 and 1", Call([Data(2, 3), Data(2, 3)]))],
    ),
    Case(
        "linalg_cross",
        reference=lambda a, b, dim=-1: np.cross(a, b, axis=dim),
        samples=lambda n: [Call(Data(n, 3), Data(1, 3)), Call(Data(3, n), Data(3, n), dim=0)],
        errors=[Raises(RuntimeError, "size 3", Call(Data(2), Data(2)))],
    ),
    Case(
        "cross",
        reference=partial(np.cross, axis=1),
        samples=lambda n: [Call(Data(2, 3, n), Data(2, 3, n))],
    ),
    Case("linalg_vecdot", reference=np.vecdot, samples=lambda n: [Call(Data(2, n), Data(n))]),
    Case(
        "linalg_vander",
        reference=vander,
        samples=lambda n: [Call(Small(n)), Call(Small(2, n), N=4)],
    ),
    Case(
        "linalg_diagonal",
        reference=np.linalg.diagonal,
        samples=lambda n: [Call(Data(2, n, n))],
    ),
]

CASES = TRIANGLES + ELIMINATION + SPECTRA + FUNCTIONS
