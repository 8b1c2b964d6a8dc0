"""Prints src/backends/cpu/coefficients.h: the polynomials of the vector maths.

Each interpolates its function at Chebyshev nodes, which is within a few bits of the best fit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp


class Fit(NamedTuple):
    """A function, with its interval and number of terms for float and then for double."""

    name: str
    doc: str
    function: Callable[[Any], Any]
    low: float
    high: tuple[float, float]
    terms: tuple[int, int]


def _log_rest(z: Any) -> Any:
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def _erfc_rest(centred: Any) -> Any:
    v = centred + mp.mpf(0.5)
    a = 3 * v / (1 - v)
    return ((1 + 2 * a) * mp.exp(a * a) * mp.erfc(a) - 1) / v


def _fit_normal_tail(end: float, degree: int) -> tuple[list[Any], list[Any]]:
    """P and Q such that the normal tail beyond a is exp(-a^2 / 2) P(a) / Q(a), up to `end`."""
    count = 2 * degree + 1
    rows, values = [], []
    for k in range(1, count + 1):
        # The nodes are spread in a variable in which the function is nearly a polynomial.
        v = mp.sin(mp.pi * k / (2 * count + 1)) ** 2 * end / (end + 3.5)
        a = 3.5 * v / (1 - v)
        ratio = mp.exp(a * a / 2) * mp.ncdf(-a)
        powers = [a**n for n in range(degree + 1, 0, -1)]
        rows.append(powers[1:] + [-ratio * power for power in powers])
        values.append(ratio - 0.5)
    solution = list(mp.lu_solve(rows, values))
    return [*solution[:degree], 0.5], [*solution[degree:], 1]


FITS = [
    Fit(
        "Exp",
        "exp(r) = 1 + r + r^2 P(r), for |r| <= ln(2) / 2",
        lambda r: mp.hyp1f1(1, 3, r) / 2,
        -0.3467,
        (0.3467, 0.3467),
        (5, 11),
    ),
    Fit(
        "Log",
        "2 atanh(s) = 2 s + s^3 P(s^2), for |s| <= 3 - 2 sqrt(2)",
        _log_rest,
        0,
        (0.02944, 0.02944),
        (3, 7),
    ),
    Fit(
        "Sin",
        "sin(r) = r + r^3 P(r^2), for |r| up to a little over pi / 4",
        lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
        0,
        (0.66, 0.62),
        (4, 7),
    ),
    Fit(
        "Cos",
        "cos(r) = 1 + r^2 P(r^2), likewise",
        lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
        0,
        (0.66, 0.62),
        (4, 7),
    ),
    Fit(
        "Erf",
        "erf(x) = x + x P(x^2), for |x| <= 1",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        0,
        (1, 1),
        (7, 13),
    ),
    Fit(
        "Erfc",
        "(1 + 2 a) exp(a^2) erfc(a) = 1 + v P(v - 1/2) with v = a / (a + 3), until erfc underflows",
        _erfc_rest,
        -0.5,
        (0.28, 0.403),
        (10, 24),
    ),
]


def _print_array(name: str, values: list[Any], wide: bool) -> None:
    listed = ", ".join(f"{float(v):.16e}" if wide else f"{float(v):.8e}F" for v in values)
    print(f"static constexpr std::array k{name} = {{{listed}}};")


def main() -> None:
    """Prints the header, for clang-format to lay out."""
    mp.mp.dps = 60
    print("// Written by tools/fit_polynomials.py. The highest power comes first.")
    print("#pragma once\n\n#include <array>\n\nnamespace sampan::cpu {\n")
    print("template <class T>\nstruct Coefficients;")
    for wide in (False, True):
        print(f"\ntemplate <>\nstruct Coefficients<{'double' if wide else 'float'}> {{")
        for fit in FITS:
            if not wide:
                print(f"/// {fit.doc}.")
            values = mp.chebyfit(fit.function, [fit.low, fit.high[wide]], fit.terms[wide])
            _print_array(fit.name, values, wide)
        if not wide:
            print("/// The normal tail beyond a is exp(-a^2 / 2) times the ratio of these at a.")
            above, below = _fit_normal_tail(15, 4)
            _print_array("TailAbove", above, wide)
            _print_array("TailBelow", below, wide)
        print("};")
    print("\n}  // namespace sampan::cpu")


if __name__ == "__main__":
    main()
