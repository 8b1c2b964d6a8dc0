// The functions of complex numbers that have no vector kernel, an element at a time.
#include "backends/cpu/pointwise/complex.h"

#include <cmath>
#include <complex>
#include <map>
#include <numbers>
#include <type_traits>

#include "schema/activation.h"
#include "schema/arithmetic.h"
#include "schema/complex.h"
#include "schema/elementary.h"
#include "schema/logic.h"
#include "schema/unary.h"

namespace sampan::cpu {
namespace {

/// Both dtypes compute in double, so a complex64 result is rounded once and cannot overflow early.
using Z = std::complex<double>;

template <auto kFunction, class T>
void element_tile(const Tile& tile) {
  for (int64_t i = 0; i < tile.length; ++i) {
    const auto in = [&](size_t k) {
      const Complex<T>& z = static_cast<const Complex<T>*>(tile.in[k])[tile.repeated[k] ? 0 : i];
      return Z(z.real, z.imag);
    };
    const auto result = [&] {
      if constexpr (std::is_invocable_v<decltype(kFunction), Z>) {
        return kFunction(in(0));
      } else {
        return kFunction(in(0), in(1));
      }
    }();
    if constexpr (std::is_same_v<decltype(result), const Z>) {
      static_cast<Complex<T>*>(tile.out)[i] = {T(result.real()), T(result.imag())};
    } else {
      static_cast<T*>(tile.out)[i] = static_cast<T>(result);
    }
  }
}

template <auto kFunction>
ComplexTiles tiles_of(bool gives_real = false) {
  return {{.arity = std::is_invocable_v<decltype(kFunction), Z> ? 1 : 2,
           .grain = Grain::kScalar,
           .float32 = element_tile<kFunction, float>,
           .float64 = element_tile<kFunction, double>},
          gives_real};
}

/// Without std::complex's slow attempt to recover infinities from NaN.
Z times(Z a, Z b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Z exp_minus_one(Z z) {
  const double half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

Z log_of_one_plus(Z z) {
  if (!(std::abs(z) < 0.5)) return std::log(1.0 + z);
  return {std::log1p(z.real() * (2 + z.real()) + z.imag() * z.imag()) / 2,
          std::atan2(z.imag(), 1 + z.real())};
}

Z logistic(Z z) {
  const Z small = std::exp(z.real() < 0 ? z : -z);
  return (z.real() < 0 ? small : 1.0) / (1.0 + small);
}

Z power(Z base, Z exponent) {
  const double whole = exponent.real();
  if (exponent.imag() != 0 || whole != std::trunc(whole) || std::abs(whole) > 64) {
    return base == 0.0 && whole > 0 ? 0.0 : std::exp(exponent * std::log(base));
  }
  // Repeated squaring keeps small whole powers exact.
  Z result = 1;
  for (auto n = static_cast<unsigned>(std::abs(whole)); n != 0; n /= 2, base = times(base, base)) {
    if (n % 2 != 0) result = times(result, base);
  }
  return whole < 0 ? 1.0 / result : result;
}

}  // namespace

const ComplexTiles& complex_tiles(const Call& call) {
  if (const ComplexTiles* found = complex_vector_tiles(call)) return *found;
  static const std::map<const Op*, ComplexTiles> kTable = {
      {&op::RawPow::op, tiles_of<power>()},
      {&op::Eq::op, tiles_of<[](Z a, Z b) { return a == b; }>(true)},
      {&op::Ne::op, tiles_of<[](Z a, Z b) { return a != b; }>(true)},
      {&op::RawAngle::op, tiles_of<[](Z z) { return std::arg(z); }>(true)},
      {&op::Exp::op, tiles_of<[](Z z) { return std::exp(z); }>()},
      {&op::Expm1::op, tiles_of<exp_minus_one>()},
      {&op::Log::op, tiles_of<[](Z z) { return std::log(z); }>()},
      {&op::Log1p::op, tiles_of<log_of_one_plus>()},
      {&op::Sqrt::op, tiles_of<[](Z z) { return std::sqrt(z); }>()},
      {&op::Rsqrt::op, tiles_of<[](Z z) { return 1.0 / std::sqrt(z); }>()},
      {&op::Reciprocal::op, tiles_of<[](Z z) { return 1.0 / z; }>()},
      {&op::Sin::op, tiles_of<[](Z z) { return std::sin(z); }>()},
      {&op::Cos::op, tiles_of<[](Z z) { return std::cos(z); }>()},
      {&op::Tan::op, tiles_of<[](Z z) { return std::tan(z); }>()},
      {&op::Asin::op, tiles_of<[](Z z) { return std::asin(z); }>()},
      {&op::Acos::op, tiles_of<[](Z z) { return std::acos(z); }>()},
      {&op::Atan::op, tiles_of<[](Z z) { return std::atan(z); }>()},
      {&op::Sinh::op, tiles_of<[](Z z) { return std::sinh(z); }>()},
      {&op::Cosh::op, tiles_of<[](Z z) { return std::cosh(z); }>()},
      {&op::Asinh::op, tiles_of<[](Z z) { return std::asinh(z); }>()},
      {&op::Acosh::op, tiles_of<[](Z z) { return std::acosh(z); }>()},
      {&op::Atanh::op, tiles_of<[](Z z) { return std::atanh(z); }>()},
      {&op::Log10::op, tiles_of<[](Z z) { return std::log10(z); }>()},
      {&op::Exp2::op, tiles_of<[](Z z) { return std::exp(z * std::numbers::ln2); }>()},
      {&op::Log2::op, tiles_of<[](Z z) { return std::log(z) / std::numbers::ln2; }>()},
      {&op::Tanh::op, tiles_of<[](Z z) { return std::tanh(z); }>()},
      {&op::Sigmoid::op, tiles_of<logistic>()},
  };
  return kTable.at(&call.op);
}

SAMPAN_CPU_TILES(RawAngle, complex_tiles(call).tiles);

}  // namespace sampan::cpu
