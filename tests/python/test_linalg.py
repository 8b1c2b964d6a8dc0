"""Linear algebra at sizes, condition numbers and values that the operation table does not reach."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg

import sampan as torch
from harness import derivatives, transforms
from harness.trial import as_list
from sampan import linalg
from sampan.autograd import gradcheck

DTYPES = [np.float64, np.complex128, np.float32, np.complex64]
# Each passes a size at which the method changes: lanes, one tile, halves, panels.
SHAPES = [(1, 1), (11, 5), (37, 8), (5, 24), (1, 25), (2, 61), (1, 203)]
# How far above SciPy's a residual may be, once that is counted as at least a few roundings.
MULTIPLE = 4
ROUNDINGS = 2


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def size(a):
    return np.linalg.norm(a, axis=(-2, -1))


def wide(a):
    return a.astype(np.result_type(a, float))


def ours(function, *arrays, **options):
    results = function(*map(torch.from_numpy, arrays), **options)
    return [r.numpy() for r in results] if isinstance(results, tuple) else results.numpy()


class Problem:
    """Random matrices whose condition number is up to 1e12, or 1e5 in single precision."""

    def __init__(self, dtype, count, n, hardness):
        self.dtype, self.count, self.n = dtype, count, n
        self.eps = np.finfo(dtype).eps
        self.condition = (1e12 if self.eps < 1e-10 else 1e5) ** hardness
        self.rng = np.random.default_rng([count, n, int(2 * hardness)])

    def normal(self, rows, columns):
        parts = self.rng.standard_normal((2, self.count, rows, columns))
        values = parts[0] + 1j * parts[1] if np.dtype(self.dtype).kind == "c" else parts[0]
        return values.astype(self.dtype)

    def matrix(self, extra_rows=0, hermitian=False):
        u = np.linalg.qr(wide(self.normal(self.n + extra_rows, self.n)))[0]
        v = u if hermitian else np.linalg.qr(wide(self.normal(self.n, self.n)))[0]
        a = u * np.geomspace(1, 1 / self.condition, self.n) @ adjoint(v)
        return ((a + adjoint(a)) / 2 if hermitian else a).astype(self.dtype)

    def compare(self, residual, found, reference):
        def worst(results):
            return np.max(residual(*map(wide, as_list(results))))

        assert worst(found) <= MULTIPLE * max(worst(reference), ROUNDINGS * self.eps)

    def compare_solutions(self, a, b, found, reference):
        self.compare(lambda x: size(wide(a) @ x - b) / (size(a) * size(x)), found, reference)


def cholesky(p):
    a = p.matrix(hermitian=True)
    lower = scipy.linalg.cholesky(a, lower=True)
    junk = np.where(np.tri(p.n, dtype=bool), a, np.nan)
    for found in (
        ours(linalg.cholesky, junk),
        adjoint(ours(linalg.cholesky, adjoint(junk), upper=True)),
    ):
        assert not np.triu(found, 1).any()
        p.compare(lambda f: size(f @ adjoint(f) - a) / size(a), found, lower)


def cholesky_inverse(p):
    lower = scipy.linalg.cholesky(p.matrix(hermitian=True), lower=True)
    (potri,) = scipy.linalg.get_lapack_funcs(["potri"], [lower])
    halves = np.tril([potri(one, lower=True)[0] for one in lower])
    reference = halves + adjoint(np.tril(halves, -1))
    a = wide(lower) @ adjoint(wide(lower))
    junk = np.where(np.tri(p.n, dtype=bool), lower, np.nan)
    for factor, upper in (junk, False), (adjoint(junk).copy(), True):
        found = ours(torch.cholesky_inverse, factor, upper=upper)
        assert np.array_equal(found, adjoint(found))
        p.compare_solutions(a, np.eye(p.n), found, reference)


def solve_triangular(p):
    lower = np.tril(adjoint(np.linalg.qr(p.matrix(), "r")))
    junk = np.where(np.tri(p.n, dtype=bool), lower, np.nan)
    for upper, columns in (False, 1), (True, 19), (False, 101):
        a, given = (adjoint(lower), adjoint(junk)) if upper else (lower, junk)
        b = p.normal(p.n, columns)
        found = ours(linalg.solve_triangular, given, b, upper=upper)
        p.compare_solutions(a, b, found, scipy.linalg.solve_triangular(a, b, lower=not upper))


def solve(p):
    a, b = p.matrix(), p.normal(p.n, 3)
    reference = np.stack(
        [scipy.linalg.lu_solve(scipy.linalg.lu_factor(m), r) for m, r in zip(a, b, strict=True)]
    )
    p.compare_solutions(a, b, ours(linalg.solve, a, b), reference)
    p.compare_solutions(a, b, ours(linalg.lu_solve, *ours(linalg.lu_factor, a), b), reference)
    flipped = ours(linalg.solve, adjoint(a), adjoint(b), left=False)
    p.compare_solutions(a, b, adjoint(flipped), reference)
    p.compare_solutions(a, np.eye(p.n), ours(linalg.inv, a), scipy.linalg.inv(a))


def lu(p):
    tall = p.matrix(extra_rows=9)
    for a in tall, adjoint(tall):
        p.compare(
            lambda order, lower, upper, a=a: size(order @ lower @ upper - a) / size(a),
            ours(linalg.lu, a),
            scipy.linalg.lu(a),
        )


def slogdet(p):
    a = p.matrix()
    sign, magnitude = ours(linalg.slogdet, a)
    exact = np.log(np.geomspace(1, 1 / p.condition, p.n)).sum()
    allowed = 8 * p.eps * (p.condition + p.n + abs(exact))
    assert np.abs(magnitude - exact).max() <= allowed
    assert np.abs(sign - np.linalg.slogdet(wide(a))[0]).max() <= allowed


def orthogonality(q):
    return size(adjoint(q) @ q - np.eye(q.shape[-1])) / np.sqrt(q.shape[-1])


def qr(p):
    tall = p.matrix(extra_rows=4)
    for a, mode in (adjoint(tall), "reduced"), (tall, "reduced"), (tall, "complete"):
        found = ours(linalg.qr, a, mode=mode)
        assert not np.tril(found[1], -1).any()
        assert np.array_equal(ours(linalg.qr, a, mode="r")[1], found[1][..., : p.n, :])
        reference = scipy.linalg.qr(a, mode="economic" if mode == "reduced" else "full")
        p.compare(lambda q, r, a=a: size(q @ r - a) / size(a) + orthogonality(q), found, reference)


def eigen_residual(a, values, vectors):
    return size(a @ vectors - vectors * values[..., None, :]) / size(a)


def eigh(p):
    a = p.matrix(hermitian=True)
    found = ours(linalg.eigh, a)
    reference = scipy.linalg.eigh(a, driver="evd")
    p.compare(lambda w, v: eigen_residual(a, w, v) + orthogonality(v), found, reference)
    junk = np.where(np.tri(p.n, k=-1, dtype=bool), np.nan, a)
    assert np.abs(ours(linalg.eigvalsh, junk, UPLO="U") - reference[0]).max() <= 32 * p.eps


def eig(p):
    a = p.matrix()
    found = ours(linalg.eig, a)
    assert np.allclose(np.linalg.norm(found[1], axis=-2), 1, rtol=32 * p.eps, atol=0)
    p.compare(lambda w, v: eigen_residual(a, w, v), found, scipy.linalg.eig(a))


def svd(p):
    tall = p.matrix(extra_rows=4)
    for a, full in (tall, False), (adjoint(tall), True):

        def residual(u, s, vh, a=a):
            rebuilt = u * s[..., None, :] @ vh[..., : p.n, :]
            return size(rebuilt - a) / size(a) + orthogonality(u) + orthogonality(adjoint(vh))

        found = ours(linalg.svd, a, full_matrices=full)
        p.compare(residual, found, scipy.linalg.svd(a, full_matrices=full))


def lstsq(p):
    a = p.matrix(extra_rows=4)
    b = a @ p.normal(p.n, 2)
    reference = np.stack([scipy.linalg.lstsq(m, r, cond=0)[0] for m, r in zip(a, b, strict=True)])
    for options in {"rcond": 0}, {"driver": "gels"}:
        p.compare_solutions(a, b, ours(linalg.lstsq, a, b, **options)[0], reference)
    inverses = np.stack([scipy.linalg.pinv(m, rtol=0) for m in a])
    p.compare(lambda x: size(a @ x @ a - a) / size(x), ours(linalg.pinv, a, rtol=0), inverses)


OWN = [cholesky, cholesky_inverse, solve_triangular, solve, lu, slogdet]


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("routine", [*OWN, qr, eigh, eig, svd, lstsq])
def test_residuals_are_near_scipys(routine, dtype):
    for count, n in SHAPES if routine in OWN else [(1, 1), (3, 5), (1, 40)]:
        for hardness in (0, 0.5, 1) if n < 100 else (1,):
            routine(Problem(dtype, count, n, hardness))


@pytest.mark.parametrize("routine", [cholesky, cholesky_inverse])
def test_residuals_with_the_widest_panels(routine):
    routine(Problem(np.float32, 1, 790, 0.5))


@pytest.mark.parametrize("dtype", DTYPES)
def test_qr_in_panels(dtype):
    qr(Problem(dtype, 2, 139, 1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_matrix_exp(dtype):
    p = Problem(dtype, 4, 9, 0)
    for scale in 1e-6, 0.1, 1, 20:
        a = p.normal(9, 9) * scale / 3
        exact = scipy.linalg.expm(wide(a))
        error = size(ours(linalg.matrix_exp, a) - exact) / size(exact)
        assert error.max() <= 16 * p.eps * max(scale, 1)
    # The norm is huge, but few squarings are needed; then powers overflow, but the result does not.
    found = ours(linalg.matrix_exp, np.array([[1, 1e8], [0, -1]], dtype))
    assert np.allclose(found, [[np.e, 1e8 * np.sinh(1)], [0, 1 / np.e]], rtol=2000 * p.eps, atol=0)
    assert not ours(linalg.matrix_exp, -np.eye(2, dtype=dtype) * (np.finfo(dtype).max / 2)).any()


def test_cholesky_inverse_by_hand():
    factor = torch.tensor([[2.0, 0, 0], [4, 1, 0], [-1, 1, 2]], requires_grad=True)
    inverse = factor.cholesky_inverse()
    inverse.sum().backward()
    assert (16 * inverse).tolist() == [[93, -42, 10], [-42, 20, -4], [10, -4, 4]]
    assert (16 * factor.grad).tolist() == [[-61, 0, 0], [26, -52, 0], [-10, 20, -25]]


@pytest.mark.parametrize(("count", "n"), [(2, 3), (21, 6), (3, 70)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
def test_failures_name_the_first_matrix_and_pivot(count, n, dtype):
    a = torch.eye(n, dtype=dtype).repeat(count + 1, 1, 1)
    a[-2, n - 2, n - 2] = a[-1, 0, 0] = 0
    expected = [0] * (count - 1) + [n - 1, 1]
    for function in linalg.cholesky_ex, linalg.inv_ex, linalg.lu_factor_ex:
        assert function(a).info.tolist() == expected
    assert linalg.cholesky_ex(a - (a == 0) * torch.eye(n)).info.tolist() == expected
    for function in linalg.cholesky, linalg.inv, torch.cholesky_inverse, torch.vmap(linalg.inv):
        with pytest.raises(linalg.LinAlgError, match=f"batch element {count - 1}: .* {n - 1} is"):
            function(a)


UNARY = [
    *(linalg.cholesky, linalg.inv, linalg.det, linalg.slogdet, linalg.lu),
    *(linalg.qr, linalg.eigh, linalg.eig, linalg.svd),
    *(linalg.svdvals, linalg.eigvals, linalg.pinv, linalg.matrix_rank, linalg.matrix_exp),
    lambda a: linalg.solve(a, a),
    lambda a: linalg.lstsq(a, a),
    lambda a: linalg.solve_triangular(a, a, upper=False),
    torch.cholesky_inverse,
]


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_non_finite_input_gives_nan_or_an_error(dtype, bad, capfd):
    for n in 2, 8, 40:
        a = torch.eye(n, dtype=dtype).repeat(5, 1, 1) + 0.25
        a[3, -1, 0] = bad
        for function in UNARY:
            try:
                result = function(a)
            except linalg.LinAlgError as error:
                assert "batch element 3" in str(error)
                continue
            parts = [r for r in as_list(result) if r.numel()]
            assert not all(part[3].isfinite().all() for part in parts)
            assert all(part[:3].isfinite().all() for part in parts)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.complex64, torch.complex128])
def test_extreme_finite_input_is_quiet(dtype, capfd):
    torch.manual_seed(0)
    info = torch.finfo(dtype)
    for n, scale in (3, info.max), (30, info.max), (30, info.tiny), (3, 0):
        parts = (torch.rand(2, n, n, dtype=dtype.to_real()) * 2 - 1) * scale
        a = torch.complex(*parts) if dtype.is_complex else parts[0]
        for function in UNARY:
            try:
                function(a)
            except linalg.LinAlgError:
                continue
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("shape", [(0, 0), (0, 3, 3), (2, 0, 0)])
def test_empty_matrices_and_batches(shape):
    for function in UNARY:
        function(torch.zeros(shape))
    assert linalg.det(torch.zeros(shape)).eq(1).all()


def test_bases_of_empty_matrices_are_complete():
    assert torch.equal(linalg.svd(torch.zeros(3, 0)).U, torch.eye(3))
    assert torch.equal(linalg.svd(torch.zeros(0, 3)).Vh, torch.eye(3))
    assert torch.equal(linalg.qr(torch.zeros(3, 0), "complete").Q, torch.eye(3))


def test_threads_change_no_bit():
    torch.manual_seed(0)
    one, many = torch.randn(230, 230), torch.randn(70, 9, 9, dtype=torch.complex64)
    cases = [(f, a @ a.mH + torch.eye(a.shape[-1])) for f in UNARY for a in (many, many.real)]
    own = [linalg.cholesky, linalg.inv, linalg.qr, torch.cholesky_inverse]
    cases += [(f, one @ one.T + torch.eye(230)) for f in own]
    before, runs = torch.get_num_threads(), []
    try:
        for threads in 1, 3:
            torch.set_num_threads(threads)
            results = [f(a) for f, a in cases]
            runs.append([t for r in results for t in as_list(r)])
    finally:
        torch.set_num_threads(before)
    assert all(a.numpy().tobytes() == b.numpy().tobytes() for a, b in zip(*runs, strict=True))


def random_input(*shape, dtype=torch.float64):
    torch.manual_seed(1)
    return torch.randn(shape, dtype=dtype, requires_grad=True)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda a: linalg.eigh(a + a.mH), torch.complex128),
        (lambda a: linalg.svd(a[:2], full_matrices=False), torch.complex128),
        (linalg.eig, torch.complex128),
        (lambda a: linalg.eig(a - a.T + a / 4), torch.float64),
        (lambda a: linalg.qr(a[:, :2], "r").R, torch.float64),
        (lambda a: linalg.solve(a, torch.stack([a.T, a * a])), torch.float64),
        (lambda a: linalg.solve_triangular(a, torch.stack([a.T, a]), upper=True), torch.float64),
        (lambda a: linalg.pinv(a[:, :2] @ a[:2], rtol=1e-9), torch.complex128),
        (lambda a: linalg.pinv(a + a.mH, hermitian=True), torch.complex128),
        (lambda a: linalg.lstsq(a[:, :2], a[:, 2], driver="gelsd")[:2], torch.float64),
        (lambda a: linalg.lstsq(a[:2], a[2, :2], driver="gels").solution, torch.complex128),
        (lambda a: linalg.svd(a[:, :2]).U[:, :2], torch.complex128),
    ],
)
def test_gradients_without_the_tables_precautions(function, dtype):
    """Any function of complex vectors, conjugate pairs, lone matrices, and less than full rank."""

    def run(inputs):
        return as_list(function(*inputs))

    point = [random_input(3, 3, dtype=dtype).detach().numpy()]
    derivatives.check_finite_differences(run, point)
    derivatives.check_finite_differences(*derivatives.gradient_function(run, point))
    transforms.check_forward_against_reverse(run, point)


def test_gradients_at_repeated_values():
    for function in linalg.eigvalsh, linalg.svdvals, linalg.pinv, linalg.det, linalg.matrix_exp:
        a = torch.eye(3, requires_grad=True)
        function(a).sum().backward()
        assert a.grad.isfinite().all()


@pytest.mark.parametrize(
    "rows",
    [[[1, 2], [2, 4]], [[0]], [[0, 1, 0], [0, 0, 1], [0, 0, 0]], [[0, 1, 2], [0, 3, 4], [0, 5, 7]]],
)
def test_the_determinant_of_a_singular_matrix_has_a_slope(rows):
    a = torch.tensor(rows, dtype=torch.float64, requires_grad=True)
    assert linalg.det(a).item() == 0
    assert gradcheck(linalg.det, [a])
    assert torch.func.hessian(linalg.det)(a).isfinite().all()
    assert torch.func.jacrev(torch.func.hessian(linalg.det))(a).isnan().any()


def cofactors(a):
    n = len(a)
    minors = [np.delete(np.delete(a, i, 0), j, 1) for i, j in np.ndindex(n, n)]
    return np.linalg.det(minors).reshape(n, n) * (-1) ** np.indices((n, n)).sum(0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_slope_of_a_determinant_is_the_cofactors_at_any_rank_and_scale(dtype):
    rng = np.random.default_rng(0)
    sparse = rng.integers(-2, 3, (200, 4, 4)) * (rng.random((200, 4, 4)) < 0.4)
    rows = np.triu(np.ones((3, 3))) * [[1e8], [1e-8], [0]]
    for batch in sparse, [np.eye(9, k=1)], [np.diag([1e10, 1e-10, 0]), rows, np.zeros((3, 3))]:
        values = (np.array(batch) * (1 + 1j if np.dtype(dtype).kind == "c" else 1)).astype(dtype)
        a = torch.from_numpy(values).requires_grad_()
        linalg.det(a).real.sum().backward()
        for found, matrix in zip(a.grad.numpy(), values, strict=True):
            expected = cofactors(wide(matrix)).conj()
            assert size(found - expected) <= 100 * np.finfo(dtype).eps * max(size(expected), 1)


@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 5)])
@pytest.mark.parametrize("scale", [2.0**-55, 2.0**55])
def test_the_gradient_of_a_pseudoinverse_keeps_the_range_of_its_dtype(shape, scale):
    torch.manual_seed(0)
    a, weights = torch.randn(shape), torch.randn(shape[::-1])
    gradient = torch.func.grad(lambda a: (linalg.pinv(a) * weights).sum())
    assert torch.allclose(gradient(a * scale) * scale**2, gradient(a), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("other", [7, np.nan])
def test_the_gradient_of_a_hermitian_pseudoinverse_ignores_the_upper_triangle(other):
    gradient = torch.func.grad(lambda a: linalg.pinv(a, hermitian=True).square().sum())
    expected = gradient(torch.tensor([[2.0, 1], [1, 1]]))
    assert torch.allclose(gradient(torch.tensor([[2, other], [1.0, 1]])).tril(), expected.tril())


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex128])
@pytest.mark.parametrize("n", [2, 30])
def test_an_infinite_diagonal_does_not_give_a_finite_result(dtype, n):
    a = torch.eye(n, dtype=dtype).repeat(20, 1, 1)
    a[3, 1, 1] = np.inf
    for function in (
        torch.cholesky_inverse,
        lambda a: torch.cholesky_solve(a[0], a),
        lambda a: linalg.solve_triangular(a, a[0], upper=True),
    ):
        with pytest.raises(linalg.LinAlgError, match="element 3: diagonal element 2 is infinite"):
            function(a)


def test_the_matrix_can_be_named_either_way():
    a = torch.tensor([[2.0, 1], [1, 1]])
    for function in torch.det, torch.matrix_exp, linalg.pinv, linalg.norm:
        assert function(input=a).equal(function(A=a))
        with pytest.raises(TypeError):
            function(input=a, A=a)


def test_a_complete_qr_of_a_tall_matrix_has_no_derivative():
    with pytest.raises(RuntimeError, match="mode='reduced'"):
        linalg.qr(random_input(3, 2), "complete").Q.sum().backward()


def test_tolerances_of_rank():
    a = torch.eye(4) * torch.tensor([100, -1, 1e-2, 1e-6])
    for hermitian in False, True:
        assert linalg.matrix_rank(a, hermitian=hermitian) == 3
        assert linalg.matrix_rank(a, atol=1e-7, hermitian=hermitian) == 4
        assert linalg.matrix_rank(a, atol=1e-7, rtol=1e-3, hermitian=hermitian) == 2
        assert linalg.pinv(a, 1e-3, hermitian).diagonal().tolist() == pytest.approx(
            [0.01, -1, 0, 0]
        )
    assert linalg.matrix_rank(a.expand(2, 4, 4), atol=torch.tensor([0.1, 10])).tolist() == [2, 1]


def test_least_squares_of_less_than_full_rank():
    a, b = np.outer([1.0, 2, 3], [1, 1]), np.array([1.0, 0, 2])
    x, residuals, rank, values = ours(linalg.lstsq, a, b, driver="gelsd")
    expected = np.linalg.lstsq(a, b)
    assert np.allclose(x, expected[0])
    assert np.allclose(values, expected[3])
    assert (residuals.size, rank) == (0, 1)


def test_autocast_leaves_factorizations_in_float32():
    a = torch.eye(3) + 0.123
    with torch.autocast("cpu", torch.bfloat16):
        found = linalg.pinv(a), linalg.inv(a @ torch.eye(3))
    assert torch.equal(found[0], linalg.pinv(a))
    assert found[1].dtype == torch.float32


def run_python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments], env=os.environ | environment, capture_output=True, text=True
    )


def test_lapack_is_opened_on_first_use_and_starts_no_threads():
    program = """if True:
        import os, sampan as torch
        def state():
            maps = open("/proc/self/maps").read()
            return "scipy_openblas32" in maps, os.listdir("/proc/self/task")
        torch.linalg.cholesky(torch.eye(2))
        loaded, threads = state()
        torch.linalg.svd(torch.randn(200, 200))
        assert not loaded and state() == (True, threads)
    """
    settings = {"SAMPAN_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "4", "SAMPAN_LAPACK": ""}
    result = run_python("-c", program, **settings)
    assert result.returncode == 0, result.stderr


def test_a_missing_lapack_is_explained(tmp_path):
    program = "import sampan as torch; torch.linalg.inv(torch.eye(2))"
    result = run_python("-c", program, SAMPAN_LAPACK=str(tmp_path / "absent.so"))
    assert "pip install scipy-openblas32" in result.stderr
    assert "absent.so" in result.stderr


def test_the_gaussian_process_example(tmp_path):
    script, plot = Path(__file__).parents[2] / "examples/gaussian_process.py", tmp_path / "plot.png"
    result = run_python(script, "--steps", "12", "--plot", plot)
    assert result.returncode == 0, result.stderr
    figures = dict(line.split(": ") for line in result.stdout.splitlines() if ": " in line)
    assert float(figures["loss after"]) < float(figures["loss before"]) - 0.05
    assert float(figures["forecast error"].split()[0]) < 4
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("rank", range(5))
@pytest.mark.parametrize("unit", [1.0, 1 + 2j])
def test_the_curvature_of_a_determinant_holds_at_any_rank(rank, unit):
    rng = np.random.default_rng(rank)
    a = rng.integers(-3, 4, (4, 4)) * (np.arange(4) < rank) * unit
    first, second = rng.normal(size=(2, 4, 4)) * unit

    def slope(x):
        return torch.func.jvp(linalg.det, (x,), (torch.from_numpy(first),))[1]

    found = torch.func.jvp(slope, (torch.from_numpy(a),), (torch.from_numpy(second),))[1]
    # The slope is a cubic, for which these central differences are exact.
    near, far = ((cofactors(a + h * second) - cofactors(a - h * second)) / 2 / h for h in (1, 2))
    np.testing.assert_allclose(found.item(), ((4 * near - far) / 3 * first).sum(), atol=1e-9)


def test_square_roots_and_polar_factors_have_slopes_at_the_identity():
    a = torch.eye(3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: linalg.matrix_sqrth(x + x.mT), (a,))
    assert torch.autograd.gradcheck(lambda x: tuple(linalg.polar(x)), (a,))
    with pytest.raises(RuntimeError, match="eigenvalues"):
        linalg.matrix_sqrth(-a)


@pytest.mark.parametrize("pivots", [[0, 1], [1, 3], [1, -1], [-1, -2], [2**32 + 1, 2]])
def test_ldl_solve_refuses_other_pivots(pivots):
    with pytest.raises(RuntimeError, match="pivot"):
        linalg.ldl_solve(torch.eye(2), torch.tensor(pivots), torch.eye(2))
