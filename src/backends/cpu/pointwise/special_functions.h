// The special functions that the C library lacks. Each ends after a bounded number of steps.
#pragma once

namespace sampan::cpu::special {

double log_gamma(double x);
double digamma(double x);
/// Hurwitz's: the sum of (q + k)^-s.
double zeta(double s, double q);
/// The regularised incomplete gamma functions.
double gamma_below(double a, double x);
double gamma_above(double a, double x);

double erfcx(double x);
double erfinv(double y);
double normal_quantile(double p);

/// The modified Bessel functions of order 0 or 1; the scaled ones are without their exponential.
double bessel_i(int order, double x);
double scaled_bessel_i(int order, double x);
double scaled_bessel_k(int order, double x);

}  // namespace sampan::cpu::special
