"""Special functions in float64 against mpmath, in the tails and where their methods meet."""

import itertools

import mpmath as mp
import numpy as np
import pytest

import sampan as torch
from sampan import special

WIDE = [1e-300, 1e-10, 1e-8, 0.01, 0.3, 0.9, 3.3, 9.9, 10.1, 19.9, 20.1, 24.9, 25.1, 700.0, 1e9]
NEGATIVE = [-1e-10, -0.3, -2.2, -19.6]
FRACTIONS = [1e-300, 1e-20, 1e-8, 0.01, 0.24, 0.26, 0.4999, 0.5001, 0.76, 0.99, 1 - 2**-53]


def normal_quantile(p):
    start = float(special.ndtri(torch.tensor(float(p), dtype=torch.float64)))
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), start)


def check(function, reference, points, rtol=4e-15):
    columns = torch.tensor(points, dtype=torch.float64).reshape(len(points), -1).unbind(1)
    with mp.workdps(40):
        expected = [float(reference(*map(mp.mpf, np.atleast_1d(point)))) for point in points]
    np.testing.assert_allclose(function(*columns), expected, rtol=rtol)


@pytest.mark.parametrize(
    ("name", "reference", "points"),
    [
        ("digamma", mp.digamma, [*WIDE, *NEGATIVE, -1e9 - 0.25]),
        ("erfinv", mp.erfinv, FRACTIONS),
        ("ndtri", normal_quantile, FRACTIONS),
        ("logit", lambda p: mp.log(p / (1 - p)), FRACTIONS),
        ("erfcx", lambda x: mp.exp(x * x) * mp.erfc(x), WIDE + NEGATIVE),
        ("log_ndtr", lambda x: mp.log(mp.ncdf(x)), [*NEGATIVE, -1e5, 0.5, 3.0]),
        ("i0", lambda x: mp.besseli(0, x), WIDE + NEGATIVE),
        ("i1e", lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), WIDE + NEGATIVE),
        ("scaled_modified_bessel_k0", lambda x: mp.besselk(0, x) * mp.exp(x), WIDE),
        ("scaled_modified_bessel_k1", lambda x: mp.besselk(1, x) * mp.exp(x), WIDE),
        ("sinc", mp.sincpi, [1e-9, 0.079, 0.08, 0.5]),
        ("zeta", mp.zeta, [*itertools.product([1.01, 2, 7.5], [0.01, 1, 13]), (3, -2.25), (90, 1)]),
    ],
)
def test_digits(name, reference, points):
    check(getattr(special, name), reference, points)


def test_incomplete_gamma_in_both_tails():
    points = [(a, a * ratio) for a in (0.05, 1, 9.5, 10.5, 400) for ratio in (0.5, 0.99, 1, 2)]
    points += [(a, a + z * a**0.5) for a in (9e5, 2e6) for z in (-2, 0.1, 5)] + [(0.2, 0.6)]

    def above(a, x):
        return mp.gammainc(a, x, regularized=True)

    check(special.gammaincc, above, points, rtol=1e-13)
    check(special.gammainc, lambda a, x: 1 - above(a, x), points[:16] + points[17:], rtol=1e-13)


def test_extreme_arguments_end():
    ends = [-np.inf, -1e300, -1e15 - 0.5, -1e-300, 0, 5e-324, 2, 1e15, 1e308, np.inf, np.nan]
    x = torch.tensor(ends, dtype=torch.float64)
    for function in (special.zeta, special.gammainc, special.gammaincc):
        assert function(x[:, None], x)[-1].isnan().all()
    total = special.gammainc(x[5:9, None], x[4:10]) + special.gammaincc(x[5:9, None], x[4:10])
    np.testing.assert_allclose(total, 1)


def test_derivatives_at_removable_points():
    def slopes(f):
        at = torch.tensor(0.0, dtype=torch.float64)
        return [torch.func.grad(f)(at).item(), torch.func.grad(torch.func.grad(f))(at).item()]

    assert slopes(torch.sinc) == pytest.approx([0, -(np.pi**2) / 3])
    assert slopes(torch.i0) == [0, 0.5]
    assert slopes(lambda x: torch.logaddexp(x, torch.zeros(()))) == [0.5, 0.25]
    assert slopes(lambda x: torch.xlogy(0, x)) == [0, 0]


def test_a_missing_derivative_is_refused():
    a = torch.ones(2, requires_grad=True)
    with pytest.raises(NotImplementedError, match="igamma"):
        torch.igamma(a, a).sum().backward()
