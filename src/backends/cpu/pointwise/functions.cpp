// The elementary and special functions that have no vector kernel, an element at a time.
#include <cmath>
#include <numeric>

#include "backends/cpu/formulas.h"
#include "backends/cpu/pointwise/tile.h"
#include "schema/elementary.h"
#include "schema/special.h"

namespace sampan::cpu {
namespace {

using Unary = double (*)(double);
using Binary = double (*)(double, double);

template <class T, auto kFunction>
void unary_tile(const Tile& tile) {
  const auto* in = static_cast<const T*>(tile.in[0]);
  const int64_t step = tile.repeated[0] ? 0 : 1;
  auto* out = static_cast<T*>(tile.out);
  for (int64_t i = 0; i < tile.length; ++i) out[i] = static_cast<T>(kFunction(in[i * step]));
}

/// float32 computes in double too, unless it is given a function of its own.
template <Unary kFunction, auto kSingle = kFunction>
constexpr Tiles kUnary{.arity = 1,
                       .grain = Grain::kScalar,
                       .float32 = unary_tile<float, kSingle>,
                       .float64 = unary_tile<double, kFunction>};

template <Binary kFunction>
float in_double(float a, float b) {
  return static_cast<float>(kFunction(double{a}, double{b}));
}

template <Binary kFunction>
constexpr Tiles kBinary{.arity = 2,
                        .grain = Grain::kScalar,
                        .float32 = scalar_tile<float, in_double<kFunction>>,
                        .float64 = scalar_tile<double, kFunction>};

template <double (*kBessel)(int, double), int kOrder>
double of_order(double x) {
  return kBessel(kOrder, x);
}

int64_t common_divisor(int64_t a, int64_t b) {
  const auto size = [](int64_t x) { return x < 0 ? 0 - static_cast<uint64_t>(x) : x; };
  return static_cast<int64_t>(std::gcd(size(a), size(b)));
}

constexpr Tiles kCommonDivisor{
    .arity = 2, .grain = Grain::kScalar, .int64 = scalar_tile<int64_t, common_divisor>};

}  // namespace

SAMPAN_CPU_TILES(Tan, kUnary<::tan, ::tanf>);
SAMPAN_CPU_TILES(Asin, kUnary<::asin, ::asinf>);
SAMPAN_CPU_TILES(Acos, kUnary<::acos, ::acosf>);
SAMPAN_CPU_TILES(Atan, kUnary<::atan, ::atanf>);
SAMPAN_CPU_TILES(Sinh, kUnary<::sinh>);
SAMPAN_CPU_TILES(Cosh, kUnary<::cosh, ::coshf>);
SAMPAN_CPU_TILES(Asinh, kUnary<::asinh>);
SAMPAN_CPU_TILES(Acosh, kUnary<::acosh>);
SAMPAN_CPU_TILES(Atanh, kUnary<::atanh>);
SAMPAN_CPU_TILES(Exp2, kUnary<::exp2, ::exp2f>);
SAMPAN_CPU_TILES(Log2, kUnary<::log2, ::log2f>);
SAMPAN_CPU_TILES(Log10, kUnary<::log10>);
SAMPAN_CPU_TILES(Atan2, kBinary<::atan2>);
SAMPAN_CPU_TILES(Hypot, kBinary<::hypot>);
SAMPAN_CPU_TILES(Copysign, kBinary<::copysign>);
SAMPAN_CPU_TILES(Gcd, kCommonDivisor);

SAMPAN_CPU_TILES(Lgamma, kUnary<formulas::lgamma>);
SAMPAN_CPU_TILES(Digamma, kUnary<formulas::digamma>);
SAMPAN_CPU_TILES(SpecialZeta, kBinary<formulas::zeta>);
SAMPAN_CPU_TILES(Igamma, kBinary<formulas::gamma_below>);
SAMPAN_CPU_TILES(Igammac, kBinary<formulas::gamma_above>);
SAMPAN_CPU_TILES(Erfinv, kUnary<formulas::inverse_erf>);
SAMPAN_CPU_TILES(SpecialErfcx, kUnary<formulas::scaled_erfc>);
SAMPAN_CPU_TILES(SpecialNdtri, kUnary<formulas::normal_quantile>);
SAMPAN_CPU_TILES(I0, kUnary<of_order<formulas::bessel_i, 0>>);
SAMPAN_CPU_TILES(SpecialI1, kUnary<of_order<formulas::bessel_i, 1>>);
SAMPAN_CPU_TILES(SpecialI0e, kUnary<of_order<formulas::scaled_bessel_i, 0>>);
SAMPAN_CPU_TILES(SpecialI1e, kUnary<of_order<formulas::scaled_bessel_i, 1>>);
SAMPAN_CPU_TILES(SpecialAiryAi, kUnary<of_order<formulas::airy_ai, 0>>);
SAMPAN_CPU_TILES(RawAirySlope, kUnary<of_order<formulas::airy_ai, 1>>);
SAMPAN_CPU_TILES(SpecialBesselJ0, kUnary<::j0>);
SAMPAN_CPU_TILES(SpecialBesselJ1, kUnary<::j1>);
SAMPAN_CPU_TILES(SpecialBesselY0, kUnary<::y0>);
SAMPAN_CPU_TILES(SpecialBesselY1, kUnary<::y1>);
SAMPAN_CPU_TILES(SpecialScaledModifiedBesselK0, kUnary<of_order<formulas::scaled_bessel_k, 0>>);
SAMPAN_CPU_TILES(SpecialScaledModifiedBesselK1, kUnary<of_order<formulas::scaled_bessel_k, 1>>);

}  // namespace sampan::cpu
