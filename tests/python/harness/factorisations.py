"""Holds a device's factorisations to their definitions, at sizes that the table does not reach."""

import numpy as np
import pytest
import scipy.linalg

import sampan as torch
from sampan import linalg


def draw(shape, dtype):
    parts = np.random.default_rng(0).normal(size=(2, *shape))
    return torch.tensor(parts[0] + 1j * parts[1] if dtype.is_complex else parts[0]).to(dtype)


def wide(tensor):
    return tensor.cpu().to(torch.cdouble).numpy()


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def near(found, wanted, dtype):
    """Within a backward-stable method's error, for each matrix by its own scale."""
    scale = np.abs(wanted).max((-2, -1), keepdims=True)
    allowed = 8 * max(*np.shape(found)[-2:], 4) * torch.finfo(dtype.to_real()).eps * scale
    assert (np.abs(found - wanted) <= allowed).all(), np.abs(found - wanted).max()


def orthonormal(q, dtype):
    near(adjoint(q) @ q, np.eye(q.shape[-1]), dtype)


def check_eigh(a, device):
    """`a` is Hermitian."""
    values, vectors = map(wide, linalg.eigh(a.tril().to(device)))
    orthonormal(vectors, a.dtype)
    near(vectors * values[..., None, :] @ adjoint(vectors), wide(a), a.dtype)
    assert (np.diff(values.real) >= 0).all()
    wanted = np.linalg.eigvalsh(wide(a))[..., None]
    near(wide(linalg.eigvalsh(a.to(device)))[..., None], wanted, a.dtype)


def check_orthogonal(a, device):
    k = min(a.shape[-2:])
    for full in (False, True):
        q, r = map(wide, linalg.qr(a.to(device), "complete" if full else "reduced"))
        u, s, vh = map(wide, linalg.svd(a.to(device), full))
        for basis in (q, u, adjoint(vh)):
            orthonormal(basis, a.dtype)
        near(q @ r, wide(a), a.dtype)
        near(u[..., :k] * s[..., None, :] @ vh[..., :k, :], wide(a), a.dtype)
        assert not np.tril(r, -1).any() and (np.diff(s.real) <= 0).all() and (s.real >= 0).all()
    near(wide(linalg.qr(a.to(device), "r").R), r[..., :k, :], a.dtype)
    wanted = np.linalg.svdvals(wide(a))[..., None]
    near(wide(linalg.svdvals(a.to(device)))[..., None], wanted, a.dtype)


def check_lu(a, device):
    p, lower, upper = map(wide, linalg.lu(a.to(device)))
    near(p @ lower @ upper, wide(a), a.dtype)
    assert np.abs(lower).max() <= 2**0.5


def check_rectangle(batch, rows, columns, dtype, device):
    a = draw((batch, rows, columns), dtype)
    check_lu(a, device)
    check_orthogonal(a, device)


def check_square(batch, n, dtype, device):
    a, b = draw((batch, n, n), dtype), draw((n, n + 17), dtype)
    check_lu(a, device)
    check_eigh(a + a.mH, device)
    positive = a @ a.mH / n + torch.eye(n)
    for upper in (False, True):
        factor = linalg.cholesky(positive.to(device), upper=upper)
        near(wide(factor), np.linalg.cholesky(wide(positive), upper=upper), dtype)
        solution = linalg.solve_triangular(factor, b.to(device), upper=upper)
        near(wide(solution), np.linalg.solve(wide(factor), wide(b)), dtype)
    shuffled = positive.roll(5, 1)
    solution = linalg.solve(shuffled.to(device), b.to(device))
    near(wide(solution), np.linalg.solve(wide(shuffled), wide(b)), dtype)
    near(wide(linalg.matrix_exp(a.to(device) / 4)), scipy.linalg.expm(wide(a) / 4), dtype)


def check_failures(n, device):
    a = torch.eye(n).repeat(2, 1, 1)
    a[1, -2, -2] = 0
    assert linalg.cholesky_ex(a.to(device)).info.tolist() == [0, n - 1]
    with pytest.raises(linalg.LinAlgError, match=f"batch element 1: .* pivot {n - 1} is zero"):
        linalg.inv(a.to(device))
    a[1, -2, -2] = torch.inf
    assert linalg.cholesky_ex(a.to(device)).info.tolist() == [0, n - 1]
    for function in (linalg.eigh, linalg.svd):
        with pytest.raises(linalg.LinAlgError, match=r"batch element 1: .* non-finite"):
            function(a.to(device))
    for function in (linalg.matrix_exp, lambda m: linalg.qr(m).Q, lambda m: linalg.lu_factor(m).LU):
        fine, spoiled = function(a.to(device)).cpu()
        assert fine.isfinite().all() and spoiled.isnan().all()
