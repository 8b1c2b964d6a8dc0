#include "schema/arithmetic.h"

#include "schema/activation.h"

#define SAMPAN_SIMD_FILE "backends/cpu/pointwise/arithmetic.cpp"
#include "backends/cpu/simd.h"
// After simd.h, which compiles this file for each target.
#include "backends/cpu/pointwise/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

Tiles add_tiles() {
  return vector_tiles<2, kNumbers | kBytes>([]<class V>(V a, V b) HWY_ATTR { return a + b; });
}

Tiles sub_tiles() {
  return vector_tiles<2, kNumbers | kBytes>([]<class V>(V a, V b) HWY_ATTR { return a - b; });
}

Tiles add_scaled_tiles() {
  return vector_tiles<3, kNumbers>([]<class V>(V a, V b, V alpha) HWY_ATTR {
    if constexpr (kIsReal<V>) {
      return hn::MulAdd(alpha, b, a);
    } else {
      return a + alpha * b;
    }
  });
}

Tiles sub_scaled_tiles() {
  return vector_tiles<3, kNumbers>([]<class V>(V a, V b, V alpha) HWY_ATTR {
    if constexpr (kIsReal<V>) {
      return hn::NegMulAdd(alpha, b, a);
    } else {
      return a - alpha * b;
    }
  });
}

Tiles mul_tiles() {
  return vector_tiles<2, kNumbers>([]<class V>(V a, V b) HWY_ATTR { return a * b; });
}

Tiles divide_tiles() {
  return vector_tiles<2, kReals>([]<class V>(V a, V b) HWY_ATTR { return a / b; });
}

Tiles maximum_tiles() {
  return vector_tiles<2, kAllTypes>([]<class V>(V a, V b) HWY_ATTR { return larger(a, b); });
}

Tiles minimum_tiles() {
  return vector_tiles<2, kAllTypes>([]<class V>(V a, V b) HWY_ATTR { return smaller(a, b); });
}

Tiles clamp_tiles() {
  return vector_tiles<3, kNumbers>([]<class V>(V x, V low, V high)
                                       HWY_ATTR { return smaller(larger(x, low), high); });
}

Tiles where_tiles() {
  return vector_tiles<3, kAllTypes>([]<class V>(V condition, V a, V b) HWY_ATTR {
    return hn::IfThenElse(condition == splat<V>(0), b, a);
  });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

namespace {

bool is_scaled(const Call& call) { return call.attrs[0].as<double>() != 1; }

}  // namespace

SAMPAN_CPU_TILES(Add, is_scaled(call) ? SAMPAN_VECTOR_TILES(add_scaled_tiles)
                                      : SAMPAN_VECTOR_TILES(add_tiles));
SAMPAN_CPU_TILES(Sub, is_scaled(call) ? SAMPAN_VECTOR_TILES(sub_scaled_tiles)
                                      : SAMPAN_VECTOR_TILES(sub_tiles));
SAMPAN_CPU_TILES(Mul, SAMPAN_VECTOR_TILES(mul_tiles));
SAMPAN_CPU_TILES(TrueDivide, SAMPAN_VECTOR_TILES(divide_tiles));
SAMPAN_CPU_TILES(Maximum, SAMPAN_VECTOR_TILES(maximum_tiles));
SAMPAN_CPU_TILES(Minimum, SAMPAN_VECTOR_TILES(minimum_tiles));
SAMPAN_CPU_TILES(RawClamp, SAMPAN_VECTOR_TILES(clamp_tiles));
SAMPAN_CPU_TILES(Hardtanh, SAMPAN_VECTOR_TILES(clamp_tiles));
SAMPAN_CPU_TILES(Where, SAMPAN_VECTOR_TILES(where_tiles));

}  // namespace sampan::cpu
#endif
