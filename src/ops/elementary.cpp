#include "schema/elementary.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/inexact.h"
#include "sampan/ops/complex.h"

namespace sampan::op {
namespace {

using std::numbers::ln2;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// 1 - x^2, accurate near both ends.
Tensor complement(const Tensor& x) { return (1 - x) * (1 + x); }

Tensor nonzero_or_one(const Tensor& x) { return where(eq(x, 0), 1, x); }

/// The higher of each pair, and how far below it the other is. Unlike maximum and abs, these are
/// smooth through a tie.
std::array<Tensor, 2> peak_and_gap(const Tensor& a, const Tensor& b) {
  const Tensor first = gt(real(a), real(b));
  const Tensor peak = where(first, a, b);
  const Tensor gap = where(first, b, a) - peak;
  return {peak, where(bitwise_and(eq(a, b), isinf(a)), 0, gap)};
}

/// In two steps, since the power alone can overflow where the product does not.
Tensor times_power_of_two(const Tensor& x, const Tensor& exponent) {
  const int limit = real_dtype(x.dtype()) == DType::Float64 ? 1000 : 100;
  const Tensor half = clamp(trunc(real(detach(exponent)) / 2), -limit, limit);
  return x * exp2(half) * exp2(exponent - half);
}

double largest_finite(DType dtype) {
  if (dtype == DType::Float16) return 0x1.ffcp15;
  if (dtype == DType::BFloat16) return 0x1.fep127;
  return dtype == DType::Float32 ? std::numeric_limits<float>::max()
                                 : std::numeric_limits<double>::max();
}

Tensor equals_infinity(const Tensor& input, double infinity) {
  return is_floating(input.dtype()) ? eq(input, infinity) : zeros_like(input, DType::Bool);
}

}  // namespace

Grads Tan::derivative(const Backward& b) const { return {b.grad() * (square(b.result()) + 1)}; }
Grads Asin::derivative(const Backward& b) const { return {b.grad() * rsqrt(complement(input))}; }
Grads Acos::derivative(const Backward& b) const { return {-b.grad() * rsqrt(complement(input))}; }
Grads Atan::derivative(const Backward& b) const { return {b.grad() / (square(input) + 1)}; }
Grads Sinh::derivative(const Backward& b) const { return {b.grad() * cosh(input)}; }
Grads Cosh::derivative(const Backward& b) const { return {b.grad() * sinh(input)}; }

Grads Asinh::derivative(const Backward& b) const {
  return {b.grad() * rsqrt(square(widen(input)) + 1)};
}

Grads Acosh::derivative(const Backward& b) const {
  return {b.grad() * rsqrt(input - 1) * rsqrt(input + 1)};
}

Grads Atanh::derivative(const Backward& b) const { return {b.grad() / complement(input)}; }
Grads Exp2::derivative(const Backward& b) const { return {b.grad() * b.result() * ln2}; }
Grads Log2::derivative(const Backward& b) const { return {b.grad() / (input * ln2)}; }

Grads Log10::derivative(const Backward& b) const {
  return {b.grad() / input * std::numbers::log10e};
}

Grads Atan2::derivative(const Backward& b) const {
  const Tensor radius = nonzero_or_one(hypot(input, other));
  const Tensor turn = b.grad() / radius;
  return {b.needs(input) ? turn * (other / radius) : Tensor(),
          b.needs(other) ? -(turn * (input / radius)) : Tensor()};
}

Grads Hypot::derivative(const Backward& b) const {
  const Tensor radius = nonzero_or_one(b.result());
  return {b.needs(input) ? b.grad() * (input / radius) : Tensor(),
          b.needs(other) ? b.grad() * (other / radius) : Tensor()};
}

Grads Copysign::derivative(const Backward& b) const {
  return {b.needs(input) ? b.grad() * sign(input) * sign(b.result()) : Tensor(),
          b.needs(other) ? zeros_like(b.grad()) : Tensor()};
}

Tensor Lcm::composite() const {
  return abs(floor_divide(input, nonzero_or_one(gcd(input, other))) * other);
}

Tensor Logaddexp::composite() const {
  const auto f = [](const Tensor& a, const Tensor& b) {
    const auto [peak, gap] = peak_and_gap(a, b);
    return peak + log1p(exp(gap));
  };
  return rounding_once(f, input, other);
}

Tensor Logaddexp2::composite() const {
  const auto f = [](const Tensor& a, const Tensor& b) {
    const auto [peak, gap] = peak_and_gap(a, b);
    return add(peak, log1p(exp2(gap)), 1 / ln2);
  };
  return rounding_once(f, input, other);
}

Tensor Ldexp::composite() const { return rounding_once(times_power_of_two, input, other); }

std::array<Tensor, 2> Frexp::composite() const {
  require_floating(input);
  const Tensor x = widen(input);
  const Tensor size = where(bitwise_and(isfinite(x), ne(x, 0)), abs(detach(x)), 0.5);
  // Just under a power of two, the logarithm rounds up to a whole number.
  const Tensor guess = floor(log2(size)) + 1;
  const Tensor exponent = where(lt(times_power_of_two(size, -guess), 0.5), guess - 1, guess);
  return {to(times_power_of_two(x, -exponent), input.dtype()), to(exponent, DType::Int32)};
}

Tensor Nextafter::composite() const {
  const DType dtype = result_type({input, other});
  const Tensor from = to(detach(input), dtype);
  const Tensor goal = to(detach(other), dtype);
  require_floating(from);
  // Magnitudes are in the order of their bits.
  const DType wide = dtype == DType::Float32 ? DType::Int32 : DType::Int64;
  const Tensor bits = view(abs(from), is_half(dtype) ? DType::Int16 : wide);
  const Tensor side = where(eq(from, 0), goal, from);
  const Tensor outwards = eq(gt(goal, from), gt(side, 0));
  const Tensor next = copysign(view(where(outwards, bits + 1, bits - 1), dtype), side);
  Tensor result =
      where(isnan(from), from, where(bitwise_or(eq(from, goal), isnan(goal)), goal, next));
  if (!may_be_differentiated(input)) return result;
  return result - where(isfinite(from), from - to(input, dtype), 0);
}

Tensor FloatPower::composite() const {
  const DType dtype = promote_types(result_type({input, exponent}), DType::Float64);
  return pow(to(input, dtype), exponent.is_number() ? exponent : to(exponent, dtype));
}

Tensor FloatPowerInPlace::composite() const {
  SAMPAN_CHECK(real_dtype(input.dtype()) == DType::Float64, RuntimeError,
               "the tensor must be float64 or complex128, but it is {}", input.dtype());
  return pow_(input, exponent);
}

Tensor Frac::composite() const {
  require_floating(input);
  return input - trunc(input);
}

Tensor RoundDecimals::composite() const {
  if (decimals == 0) return round(input);
  require_floating(input);
  const Tensor x = widen(input);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Tensor rounded = decimals > 0 ? round(x * scale) / scale : round(x / scale) * scale;
  // Where the scaling overflows, the element has no digits that far right, or none that far left.
  const Tensor lost = bitwise_and(isfinite(x), logical_not(isfinite(rounded)));
  return to(where(lost, decimals > 0 ? detach(x) : zeros_like(x), rounded), input.dtype());
}

Tensor Deg2rad::composite() const { return input * (std::numbers::pi / 180); }
Tensor Rad2deg::composite() const { return input * (180 / std::numbers::pi); }

Tensor Positive::composite() const {
  SAMPAN_CHECK(input.dtype() != DType::Bool, RuntimeError, "bool tensors are not supported");
  return input;
}

Tensor Rsub::composite() const { return sub(other, input, alpha); }
Tensor ClampMin::composite() const { return clamp(input, min); }
Tensor ClampMax::composite() const { return clamp(input, {}, max); }

Tensor Fmax::composite() const {
  return where(bitwise_or(ge(input, other), isnan(other)), input, other);
}

Tensor Fmin::composite() const {
  return where(bitwise_or(le(input, other), isnan(other)), input, other);
}

Tensor Heaviside::composite() const {
  SAMPAN_CHECK(input.dtype() == values.dtype(), RuntimeError, "input is {}, but values is {}",
               input.dtype(), values.dtype());
  return where(eq(input, 0), values, to(gt(input, 0), input.dtype()));
}

Tensor NanToNum::composite() const {
  if (is_complex(input.dtype())) {
    return complex(nan_to_num(real(input), nan, posinf, neginf),
                   nan_to_num(imag(input), nan, posinf, neginf));
  }
  if (!is_floating(input.dtype())) return clone(input);
  const double largest = largest_finite(input.dtype());
  const auto rounded = [&](double value) { return to(Tensor::number(value), input.dtype()); };
  Tensor result = where(isnan(input), rounded(nan.value_or(0)), input);
  result = where(eq(input, kInfinity), rounded(posinf.value_or(largest)), result);
  return where(eq(input, -kInfinity), rounded(neginf.value_or(-largest)), result);
}

Tensor Signbit::composite() const { return lt(copysign(Tensor::number(1), detach(input)), 0); }
Tensor Isposinf::composite() const { return equals_infinity(input, kInfinity); }
Tensor Isneginf::composite() const { return equals_infinity(input, -kInfinity); }

Tensor Isreal::composite() const {
  return is_complex(input.dtype()) ? eq(imag(input), 0) : ones_like(input, DType::Bool);
}

Tensor LogicalXor::composite() const {
  return bitwise_xor(to(input, DType::Bool), to(other, DType::Bool));
}

}  // namespace sampan::op
