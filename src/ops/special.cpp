#include "schema/special.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/inexact.h"
#include "sampan/ops/reduction.h"

namespace sampan::op {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::pi;
using std::numbers::sqrt2;

void refuse_gradient(const Backward& b, const Tensor& input, std::string_view function) {
  SAMPAN_CHECK(!b.needs(input), NotImplementedError, "{} has no derivative for its first argument",
               function);
}

Tensor gamma_density(const Tensor& shape, const Tensor& x) {
  const Tensor a = to(shape, DType::Float64);
  return exp(xlogy(a - 1, to(x, DType::Float64)) - x - lgamma(a));
}

/// f / x, for a Bessel function f of order 1, which starts as x / 2.
Tensor over_argument(const Tensor& f, const Tensor& x) {
  const Tensor zero = eq(x, 0);
  return where(zero, 0.5, f / where(zero, 1, x));
}

/// Near 0 by its series, where the derivatives of the quotient would cancel.
Tensor sine_ratio(const Tensor& x) {
  const Tensor small = lt(abs(detach(x)), 0.25);
  const Tensor squared = square(where(small, x, 0));
  Tensor series = 1 - squared / (12 * 13);
  for (int k = 10; k > 0; k -= 2) series = 1 - series * squared / (k * (k + 1));
  const Tensor large = where(small, 1, x);
  return where(small, series, sin(large) / large);
}

/// x * logarithm(y), where the logarithm is finite above `pole` and 0 one further on.
Tensor times_logarithm(const Tensor& input, const Tensor& other, Tensor (*logarithm)(const Tensor&),
                       int pole) {
  const auto f = [&](const Tensor& x, const Tensor& y) {
    const Tensor unbounded = bitwise_or(le(y, pole), isinf(y));
    return x * logarithm(where(bitwise_and(eq(x, 0), unbounded), pole + 1, y));
  };
  return rounding_once(f, input, other);
}

/// p[k + 1] = ((slope * x + offset) * p[k] - lag * p[k - 1]) / divisor.
struct Step {
  double slope;
  double offset;
  double lag;
  double divisor = 1;
};

/// The polynomials that start from p[0] = 1. A negative degree gives 0.
Tensor by_recurrence(const Tensor& input, const Tensor& n, Step (*step)(double k),
                     bool shifted = false) {
  constexpr int kHighestDegree = 100'000;
  const Tensor degree = trunc(to(detach(n), DType::Float64));
  const auto top = [&] { return (n.dim() == 0 ? n : amax(degree)).item().to<double>(); };
  const double highest = n.numel() == 0 ? 0 : std::trunc(top());
  SAMPAN_CHECK(highest <= kHighestDegree, RuntimeError, "n must be at most {}, but it is {}",
               kHighestDegree, highest);
  const Tensor x = shifted ? to(input, DType::Float64) * 2 - 1 : to(input, DType::Float64);
  Tensor before = zeros_like(x);
  Tensor current = ones_like(x);
  Tensor result = where(eq(degree, 0), current, 0);
  for (int k = 0; k < highest; ++k) {
    const Step s = step(k);
    const Tensor next = sub((x * s.slope + s.offset) * current, before, s.lag) / s.divisor;
    before = std::exchange(current, next);
    result = where(eq(degree, k + 1), current, result);
  }
  return to(result, inexact_type({input, n}));
}

/// The four kinds differ only in their polynomial of degree 1.
template <int kSlope, int kOffset>
Step chebyshev(double k) {
  return k == 0 ? Step{kSlope, kOffset, 0} : Step{2, 0, 1};
}

}  // namespace

Grads Lgamma::derivative(const Backward& b) const { return {b.grad() * digamma(input)}; }
Grads Digamma::derivative(const Backward& b) const { return {b.grad() * special_zeta(2, input)}; }

Grads SpecialZeta::derivative(const Backward& b) const {
  refuse_gradient(b, input, "zeta");
  const Tensor power = input.is_number() ? input : widen(input);
  return {Tensor(), -(b.grad() * power * special_zeta(power + 1, other))};
}

Tensor Polygamma::composite() const {
  // Beyond this, float64 cannot hold the factorial.
  SAMPAN_CHECK(n >= 0 && n <= 170, RuntimeError, "n must be from 0 to 170, but it is {}", n);
  if (n == 0) return digamma(input);
  const double factor = std::tgamma(static_cast<double>(n + 1)) * (n % 2 == 0 ? -1 : 1);
  return to(special_zeta(n + 1, to(input, DType::Float64)) * factor, inexact_type(input));
}

Tensor Mvlgamma::composite() const {
  SAMPAN_CHECK(p >= 1, RuntimeError, "p must be at least 1, but it is {}", p);
  const auto f = [&](const Tensor& x) {
    const Tensor steps = arange(p, x.dtype(), x.device()) / 2;
    const auto count = static_cast<double>(p);
    return sum(lgamma(unsqueeze(x, -1) - steps), {-1}) + count * (count - 1) / 4 * std::log(pi);
  };
  return rounding_once(f, input);
}

Grads Igamma::derivative(const Backward& b) const {
  refuse_gradient(b, input, "igamma");
  return {Tensor(), b.grad() * gamma_density(input, other)};
}

Grads Igammac::derivative(const Backward& b) const {
  refuse_gradient(b, input, "igammac");
  return {Tensor(), -b.grad() * gamma_density(input, other)};
}

Grads Erfinv::derivative(const Backward& b) const {
  return {b.grad() * exp(square(widen(b.result()))) / (2 * inv_sqrtpi)};
}

Grads SpecialErfcx::derivative(const Backward& b) const {
  return {b.grad() * (widen(input) * b.result() - inv_sqrtpi) * 2};
}

Tensor SpecialNdtr::composite() const {
  return rounding_once([](const Tensor& x) { return erfc(x / -sqrt2) / 2; }, input);
}

Tensor SpecialLogNdtr::composite() const {
  const Tensor t = to(input, DType::Float64) / sqrt2;
  const Tensor left = lt(t, 0);
  const Tensor depth = where(left, -t, 0);
  const Tensor result = where(left, log(special_erfcx(depth) / 2) - square(depth),
                              log1p(erfc(where(left, 0, t)) / -2));
  return to(result, inexact_type(input));
}

Grads SpecialNdtri::derivative(const Backward& b) const {
  return {b.grad() * exp(square(widen(b.result())) / 2) * (sqrt2 / inv_sqrtpi)};
}

Tensor Logit::composite() const {
  const auto f = [&](const Tensor& given) {
    const Tensor x = eps && *eps >= 0 ? clamp(given, *eps, 1 - *eps) : given;
    // Near one half the odds are near 1, and their logarithm would lose its digits.
    const Tensor low = lt(x, 0.25);
    const Tensor upper = where(low, 0.5, x);
    const Tensor lower = where(low, x, 0.5);
    return where(low, log(lower / (1 - lower)), log1p((upper * 2 - 1) / (1 - upper)));
  };
  return rounding_once(f, input);
}

Tensor Xlogy::composite() const { return times_logarithm(input, other, log, 0); }
Tensor SpecialXlog1py::composite() const { return times_logarithm(input, other, log1p, -1); }

Tensor SpecialEntr::composite() const {
  return where(lt(input, 0), -std::numeric_limits<double>::infinity(), -xlogy(input, input));
}

Tensor Sinc::composite() const {
  return rounding_once([](const Tensor& x) { return sine_ratio(x * pi); }, input);
}

Tensor SpecialSphericalBesselJ0::composite() const {
  return where(isinf(input), 0, rounding_once(sine_ratio, input));
}

Grads I0::derivative(const Backward& b) const { return {b.grad() * special_i1(input)}; }

Grads SpecialI1::derivative(const Backward& b) const {
  return {b.grad() * (i0(input) - over_argument(b.result(), input))};
}

Grads SpecialI0e::derivative(const Backward& b) const {
  return {b.grad() * (special_i1e(input) - sign(input) * b.result())};
}

Grads SpecialI1e::derivative(const Backward& b) const {
  const Tensor& f = b.result();
  return {b.grad() * (special_i0e(input) - sign(input) * f - over_argument(f, input))};
}

Grads SpecialBesselJ0::derivative(const Backward& b) const {
  return {-b.grad() * special_bessel_j1(input)};
}

Grads SpecialBesselJ1::derivative(const Backward& b) const {
  return {b.grad() * (special_bessel_j0(input) - over_argument(b.result(), input))};
}

Grads SpecialBesselY0::derivative(const Backward& b) const {
  return {-b.grad() * special_bessel_y1(input)};
}

Grads SpecialBesselY1::derivative(const Backward& b) const {
  return {b.grad() * (special_bessel_y0(input) - b.result() / input)};
}

Grads SpecialScaledModifiedBesselK0::derivative(const Backward& b) const {
  return {b.grad() * (b.result() - special_scaled_modified_bessel_k1(input))};
}

Grads SpecialScaledModifiedBesselK1::derivative(const Backward& b) const {
  return {b.grad() * (b.result() - special_scaled_modified_bessel_k0(input) - b.result() / input)};
}

Tensor SpecialModifiedBesselK0::composite() const {
  const auto f = [](const Tensor& x) { return special_scaled_modified_bessel_k0(x) * exp(-x); };
  return rounding_once(f, input);
}

Tensor SpecialModifiedBesselK1::composite() const {
  const auto f = [](const Tensor& x) { return special_scaled_modified_bessel_k1(x) * exp(-x); };
  return rounding_once(f, input);
}

Tensor SpecialChebyshevPolynomialT::composite() const {
  return by_recurrence(input, n, chebyshev<1, 0>);
}

Tensor SpecialShiftedChebyshevPolynomialT::composite() const {
  return by_recurrence(input, n, chebyshev<1, 0>, true);
}

Tensor SpecialChebyshevPolynomialU::composite() const {
  return by_recurrence(input, n, chebyshev<2, 0>);
}

Tensor SpecialShiftedChebyshevPolynomialU::composite() const {
  return by_recurrence(input, n, chebyshev<2, 0>, true);
}

Tensor SpecialChebyshevPolynomialV::composite() const {
  return by_recurrence(input, n, chebyshev<2, -1>);
}

Tensor SpecialShiftedChebyshevPolynomialV::composite() const {
  return by_recurrence(input, n, chebyshev<2, -1>, true);
}

Tensor SpecialChebyshevPolynomialW::composite() const {
  return by_recurrence(input, n, chebyshev<2, 1>);
}

Tensor SpecialShiftedChebyshevPolynomialW::composite() const {
  return by_recurrence(input, n, chebyshev<2, 1>, true);
}

Tensor SpecialHermitePolynomialH::composite() const {
  return by_recurrence(input, n, [](double k) { return Step{2, 0, 2 * k}; });
}

Tensor SpecialHermitePolynomialHe::composite() const {
  return by_recurrence(input, n, [](double k) { return Step{1, 0, k}; });
}

Tensor SpecialLaguerrePolynomialL::composite() const {
  return by_recurrence(input, n, [](double k) { return Step{-1, 2 * k + 1, k, k + 1}; });
}

Tensor SpecialLegendrePolynomialP::composite() const {
  return by_recurrence(input, n, [](double k) { return Step{2 * k + 1, 0, k, k + 1}; });
}

Grads SpecialAiryAi::derivative(const Backward& b) const { return {b.grad() * _airy_slope(input)}; }

Grads RawAirySlope::derivative(const Backward& b) const {
  return {b.grad() * input * special_airy_ai(input)};
}

}  // namespace sampan::op
