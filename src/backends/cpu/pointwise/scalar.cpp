// Powers and checked shifts, an element at a time.
#include <cmath>

#include "backends/cpu/pointwise/tile.h"
#include "schema/arithmetic.h"
#include "schema/logic.h"

namespace sampan::cpu {
namespace {

int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0) {
    if (base != 1 && base != -1) return 0;
    return exponent % 2 == 0 ? 1 : base;
  }
  uint64_t result = 1;
  for (auto square = static_cast<uint64_t>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) result *= square;
  }
  return static_cast<int64_t>(result);
}

template <class T>
T real_power(T base, T exponent) {
  return std::pow(base, exponent);
}

int64_t shift_left(int64_t a, int64_t count) { return count < 0 || count > 63 ? 0 : a << count; }
int64_t shift_right(int64_t a, int64_t count) {
  return a >> (count < 0 || count > 63 ? 63 : count);
}

constexpr Tiles kPower{.arity = 2,
                       .grain = Grain::kScalar,
                       .int64 = scalar_tile<int64_t, integer_power>,
                       .float32 = scalar_tile<float, real_power<float>>,
                       .float64 = scalar_tile<double, real_power<double>>};
constexpr Tiles kLeftShift{.arity = 2, .int64 = scalar_tile<int64_t, shift_left>};
constexpr Tiles kRightShift{.arity = 2, .int64 = scalar_tile<int64_t, shift_right>};

}  // namespace

SAMPAN_CPU_TILES(RawPow, kPower);
SAMPAN_CPU_TILES(BitwiseLeftShift, kLeftShift);
SAMPAN_CPU_TILES(BitwiseRightShift, kRightShift);

}  // namespace sampan::cpu
