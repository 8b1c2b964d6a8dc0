#include "backends/cpu/pointwise/special_functions.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <numbers>

namespace sampan::cpu::special {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
/// A term this much smaller than its sum no longer changes it.
constexpr double kNegligible = 0x1p-54;

/// The Bernoulli numbers B2, B4, ... B16, whose series reach full precision from kAsymptotic on.
constexpr double kBernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                 5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
constexpr double kAsymptotic = 10;

/// The coefficients start with the constant.
double polynomial(double x, std::initializer_list<double> coefficients) {
  double sum = 0;
  for (auto c = std::rbegin(coefficients); c != std::rend(coefficients); ++c) sum = sum * x + *c;
  return sum;
}

/// t - log(1 + t), where t = x / a - 1.
double deviance(double a, double x) {
  const double t = (x - a) / a;
  if (std::abs(t) > 0.25) return std::isinf(t) ? t : t - std::log(x / a);
  double sum = 0;
  for (int k = 30; k >= 2; --k) sum = 1.0 / k - t * sum;
  return t * t * sum;
}

/// x^a e^-x / gamma(a). For large a, Stirling's series lets the large logarithms cancel exactly.
double gamma_weight(double a, double x) {
  if (a < kAsymptotic) return std::exp(a * std::log(x) - x - log_gamma(a));
  double correction = 0;
  for (int k = std::size(kBernoulli); k > 0; --k) {
    correction = correction / (a * a) + kBernoulli[k - 1] / (2 * k * (2 * k - 1));
  }
  return std::sqrt(a / (2 * pi)) * std::exp(-a * deviance(a, x) - correction / a);
}

/// Temme's uniform expansion, for an `a` so large that the other methods take thousands of steps.
double gamma_tail_of_large(double a, double x, double side) {
  const double exponent = a * deviance(a, x);
  const double eta = std::copysign(std::sqrt(2 * exponent / a), x - a);
  const double leading = std::erfc(side * std::copysign(std::sqrt(exponent), eta)) / 2;
  if (exponent > 750) return leading;
  const double first =
      polynomial(eta, {-1.0 / 3, 1.0 / 12, -2.0 / 135, 1.0 / 864, 1.0 / 2835, -139.0 / 777600});
  const double second = polynomial(eta, {-1.0 / 540, -1.0 / 288, 1.0 / 378});
  return leading + side * std::exp(-exponent) / std::sqrt(2 * pi * a) * (first + second / a);
}

double gamma_tail(double a, double x, bool above) {
  if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || std::isinf(a)))) return kNan;
  if (a == 0 || std::isinf(x)) return above ? 0 : 1;
  if (x == 0 || std::isinf(a)) return above ? 1 : 0;
  if (a > 1e6) return gamma_tail_of_large(a, x, above ? 1 : -1);
  const double weight = gamma_weight(a, x);
  if (x < std::max(a, 0.5)) {
    double sum = 1;
    double term = 1;
    for (int k = 1; term > sum * kNegligible; ++k) sum += term *= x / (a + k);
    return above ? 1 - weight * sum / a : weight * sum / a;
  }
  // Legendre's continued fraction, from a depth by which it has converged.
  double tail = 0;
  for (int k = static_cast<int>(20 + 120 / x + 10 * std::cbrt(a)); k > 0; --k) {
    tail = k * (a - k) / (x - a + 2 * k + 1 + tail);
  }
  const double upper = weight / (x - a + 1 + tail);
  return above ? upper : 1 - upper;
}

/// Winitzki's estimate, good to 0.2%, of the x at which log(1 - erf(x)^2) is `logarithm`.
double estimate_erfinv(double logarithm) {
  constexpr double kShape = 0.147;
  const double middle = 2 / (pi * kShape) + logarithm / 2;
  const double rest = -logarithm / kShape;
  const double root = std::sqrt(middle * middle + rest);
  return std::sqrt(middle > 0 ? rest / (root + middle) : root - middle);
}

/// For 0 <= q <= 1/2. Halley's method on log(erfc(x)), which is nearly a parabola.
double erfcinv(double q) {
  if (q == 0) return kInfinity;
  const double goal = std::log(q);
  double x = estimate_erfinv(goal + std::log(2 - q));
  for (int i = 0; i < 2; ++i) {
    const double scaled = erfcx(x);
    const double hazard = 2 * inv_sqrtpi / scaled;
    const double step = (std::log(scaled) - x * x - goal) / hazard;
    x += step / (1 + step * (hazard / 2 - x));
  }
  return x;
}

/// Above this, the asymptotic series of the modified Bessel functions reach full precision.
constexpr double kLargeBessel = 20;

/// Hankel's series in 1 / x: for K as it stands, and for I at -x.
double hankel_series(int order, double x) {
  double sum = 1;
  double term = 1;
  for (int k = 1; k < 2 * kLargeBessel && std::abs(term) > kNegligible; ++k) {
    sum += term *= (4 * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x);
  }
  return sum;
}

}  // namespace

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);  // std::lgamma writes a global
}

double digamma(double x) {
  if (x == 0) return std::copysign(kInfinity, -x);
  if (x < 0) {
    const double fraction = x - std::round(x);
    return fraction == 0 ? kNan : digamma(1 - x) - pi / std::tan(pi * fraction);
  }
  double skipped = 0;
  while (x < kAsymptotic) skipped += 1 / x++;
  const double inverse_square = 1 / (x * x);
  double series = 0;
  for (int k = std::size(kBernoulli); k > 0; --k) {
    series = (series + kBernoulli[k - 1] / (2 * k)) * inverse_square;
  }
  return std::log(x) - 0.5 / x - series - skipped;
}

double zeta(double s, double q) {
  if (s == 1) return kInfinity;
  if (!(s > 1) || std::isnan(q)) return kNan;
  if (q <= 0) {
    const double fraction = q - std::floor(q);
    if (fraction == 0) return kInfinity;
    // The terms of negative base, as the difference of two sums over positive ones.
    const double negative = zeta(s, std::ceil(q) - q) - zeta(s, 1 - q);
    return s == std::floor(s) ? std::pow(-1, s) * negative + zeta(s, fraction) : kNan;
  }
  double sum = 0;
  double term = std::pow(q, -s);
  while (q < kAsymptotic + 2 * (s - 1)) {
    sum += term;
    term = std::pow(++q, -s);
    if (term <= sum * kNegligible) return sum;
  }
  // The Euler-Maclaurin formula gives the rest.
  double correction = 0.5;
  double factor = s / (2 * q);
  for (int k = 1; k <= std::ssize(kBernoulli); ++k) {
    correction += kBernoulli[k - 1] * factor;
    factor *= (s + 2 * k - 1) / q * (s + 2 * k) / q / ((2 * k + 1) * (2 * k + 2));
  }
  return sum + (std::pow(q, 1 - s) / (s - 1) + term * correction);
}

double gamma_below(double a, double x) { return gamma_tail(a, x, false); }
double gamma_above(double a, double x) { return gamma_tail(a, x, true); }

double erfcx(double x) {
  if (x < -27) return kInfinity;
  if (x < 25) {
    // The exponential would magnify the rounding of the square.
    const double square = x * x;
    return std::exp(square) * std::erfc(x) * (1 + std::fma(x, x, -square));
  }
  return inv_sqrtpi / x * polynomial(-0.5 / (x * x), {1, 1, 3, 15, 105, 945, 10395, 135135});
}

double erfinv(double y) {
  const double size = std::abs(y);
  if (!(size <= 1)) return kNan;
  if (size > 0.5) return std::copysign(erfcinv(1 - size), y);
  // The start of the Maclaurin series, then Halley's method.
  const double t = y / (2 * inv_sqrtpi);
  if (size < 1e-9) return t;
  double x = t * polynomial(t * t, {1, 1.0 / 3, 7.0 / 30, 127.0 / 630});
  for (int i = 0; i < 2; ++i) {
    const double step = (y - std::erf(x)) * std::exp(x * x) / (2 * inv_sqrtpi);
    x += step / (1 - step * x);
  }
  return x;
}

double normal_quantile(double p) {
  if (!(p >= 0 && p <= 1)) return kNan;
  return std::numbers::sqrt2 * (p < 0.25 ? -erfcinv(2 * p) : erfinv(2 * p - 1));
}

double bessel_i(int order, double x) {
  if (std::isinf(x)) return order == 0 ? kInfinity : x;
  if (std::abs(x) > kLargeBessel) {
    const double half = std::exp(std::abs(x) / 2);  // the whole overflows before the result does
    return scaled_bessel_i(order, x) * half * half;
  }
  double sum = 1;
  double term = 1;
  for (int k = 1; term > sum * kNegligible; ++k) sum += term *= x * x / (4 * k * (k + order));
  return order == 0 ? sum : sum * x / 2;
}

double scaled_bessel_i(int order, double x) {
  const double size = std::abs(x);
  if (!(size > kLargeBessel)) return bessel_i(order, x) * std::exp(-size);
  const double value = hankel_series(order, -size) / std::sqrt(2 * pi) / std::sqrt(size);
  return order == 0 ? value : std::copysign(value, x);
}

double scaled_bessel_k(int order, double x) {
  if (!(x >= 0)) return kNan;
  if (x > kLargeBessel) return hankel_series(order, x) * std::sqrt(pi / 2 / x);
  if (x < 1e-9) {
    return (order == 0 ? std::numbers::ln2 - std::numbers::egamma - std::log(x) : 1 / x) * (1 + x);
  }
  // The integral of exp(x - x cosh t) cosh(order t), on which trapezoids converge geometrically.
  constexpr double kStep = 0.125;
  double sum = 0.5;
  double term = 1;
  for (int k = 1; term > sum * kNegligible; ++k) {
    const double rise = 2 * std::pow(std::sinh(k * kStep / 2), 2);
    sum += term = std::exp(-x * rise) * (1 + order * rise);
  }
  return sum * kStep;
}

}  // namespace sampan::cpu::special
