from functools import partial

import numpy as np
from scipy import special

import sampan as torch
from harness import Call, Data, OpCase, Raises, Scaled, to_float
from table.elementary import LIMITS, pointwise

# SciPy is itself some units off. test_special.py compares with mpmath, over wider ranges.
FINITE = [x for x in LIMITS if not np.isinf(x)]
function = partial(
    pointwise, tolerance=Scaled(), edges=FINITE, dtypes=(torch.float32, torch.float64)
)
positive = partial(function, low=0.2, edges=FINITE[2:])


def limited(name, reference, low=1.1):
    """Only the second argument has a gradient."""
    return positive(
        name,
        reference,
        samples=lambda n: [Call(Data(n, 3, low=low, grad=False), Data(3, low=0.2))],
        edges=[0.5, 1.5, 8.0, np.nan],
    )


def chebyshev(sign):
    """The third and fourth kinds, from the second."""
    return lambda n, x: special.eval_chebyu(n, x) + sign * special.eval_chebyu(n - 1, x)


def polynomial(name, reference, shifted=False):
    return OpCase(
        f"special_{'shifted_' * shifted}{name}",
        reference=lambda x, n: reference(np.asarray(n, int), 2 * x - 1 if shifted else x),
        samples=lambda n: [Call(Data(n, low=0, high=1), 3)],
        edges=[Call(Data(4, 1, low=0, high=1), Data(5, low=0, high=6, dtype=torch.int64))],
        dtypes=[torch.float64],
        result=to_float,
        sizes=(5,),
        errors=[Raises(RuntimeError, "at most", Call(Data(1), 10**9))],
    )


CHEBYSHEV = {
    "t": special.eval_chebyt,
    "u": special.eval_chebyu,
    "v": chebyshev(-1),
    "w": chebyshev(1),
}

CASES = [
    function("lgamma", special.gammaln, low=0.2),
    function("digamma", special.digamma, low=0.2),
    limited("special_zeta", lambda s, q: special.zeta(s, q)),
    positive(
        "polygamma",
        special.polygamma,
        samples=lambda n: [Call(order, Data(n, low=0.5)) for order in (0, 1, 2)],
        errors=[Raises(RuntimeError, "polygamma.*-1", Call(-1, Data(1)))],
    ),
    function("mvlgamma", special.multigammaln, 3, low=1.2, edges=()),
    limited("igamma", special.gammainc),
    limited("igammac", special.gammaincc),
    function("erfinv", special.erfinv, low=-0.9, high=0.9, edges=LIMITS),
    function("special_erfcx", special.erfcx, low=-1, edges=LIMITS),
    function("special_ndtr", special.ndtr, edges=LIMITS),
    function("special_log_ndtr", special.log_ndtr, edges=LIMITS),
    function("special_ndtri", special.ndtri, low=0.05, high=0.95, edges=LIMITS),
    function("logit", special.logit, low=0.05, high=0.95, edges=LIMITS),
    function("logit.eps", lambda x, e: special.logit(x.clip(e, 1 - e)), 0.125, low=0, high=1),
    pointwise("xlogy", special.xlogy, count=2, low=0.1),
    function("special_xlog1py", special.xlog1py, count=2, low=0.1, edges=LIMITS),
    function("special_entr", special.entr, low=0.1, edges=LIMITS),
    function("sinc", np.sinc, low=-0.5, high=0.5),
    function("special_spherical_bessel_j0", partial(special.spherical_jn, 0), edges=LIMITS),
    function("i0", special.i0),
    *(function(f"special_{name}", getattr(special, name)) for name in ("i1", "i0e", "i1e")),
    *(positive(f"special_bessel_j{order}", partial(special.jv, order)) for order in (0, 1)),
    *(positive(f"special_bessel_y{order}", partial(special.yv, order)) for order in (0, 1)),
    *(positive(f"special_modified_bessel_{n}", getattr(special, n)) for n in ("k0", "k1")),
    *(
        positive(f"special_scaled_modified_bessel_{name}", getattr(special, f"{name}e"))
        for name in ("k0", "k1")
    ),
    *(
        polynomial(f"chebyshev_polynomial_{kind}", reference, shifted)
        for kind, reference in CHEBYSHEV.items()
        for shifted in (False, True)
    ),
    polynomial("hermite_polynomial_h", special.eval_hermite),
    polynomial("hermite_polynomial_he", special.eval_hermitenorm),
    polynomial("laguerre_polynomial_l", special.eval_laguerre),
    polynomial("legendre_polynomial_p", special.eval_legendre),
    function("special_airy_ai", lambda x: special.airy(x)[0], low=-12, high=6),
]
