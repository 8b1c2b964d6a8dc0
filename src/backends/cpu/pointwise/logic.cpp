#include "schema/logic.h"

#define SAMPAN_SIMD_FILE "backends/cpu/pointwise/logic.cpp"
#include "backends/cpu/simd.h"
// After simd.h, which compiles this file for each target.
#include "backends/cpu/pointwise/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

Tiles eq_tiles() {
  return vector_tiles<2, kAllTypes>([]<class V>(V a, V b) HWY_ATTR { return truth<V>(a == b); });
}

Tiles ne_tiles() {
  return vector_tiles<2, kAllTypes>([]<class V>(V a, V b)
                                        HWY_ATTR { return truth<V>(hn::Not(a == b)); });
}

Tiles lt_tiles() {
  return vector_tiles<2, kNumbers>([]<class V>(V a, V b) HWY_ATTR { return truth<V>(a < b); });
}

Tiles le_tiles() {
  return vector_tiles<2, kNumbers>([]<class V>(V a, V b)
                                       HWY_ATTR { return truth<V>(hn::Or(a < b, a == b)); });
}

Tiles not_tiles() {
  return vector_tiles<1, kBools | kIntegers>([]<class V>(V x) HWY_ATTR {
    return sizeof(hn::TFromV<V>) == 1 ? truth<V>(x == splat<V>(0)) : hn::Not(x);
  });
}

Tiles and_tiles() {
  return vector_tiles<2, kBools | kBytes | kIntegers>([]<class V>(V a, V b)
                                                          HWY_ATTR { return a & b; });
}

Tiles or_tiles() {
  return vector_tiles<2, kBools | kBytes | kIntegers>([]<class V>(V a, V b)
                                                          HWY_ATTR { return a | b; });
}

Tiles xor_tiles() {
  return vector_tiles<2, kBools | kBytes | kIntegers>([]<class V>(V a, V b)
                                                          HWY_ATTR { return a ^ b; });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

SAMPAN_CPU_TILES(Eq, SAMPAN_VECTOR_TILES(eq_tiles));
SAMPAN_CPU_TILES(Ne, SAMPAN_VECTOR_TILES(ne_tiles));
SAMPAN_CPU_TILES(Lt, SAMPAN_VECTOR_TILES(lt_tiles));
SAMPAN_CPU_TILES(Le, SAMPAN_VECTOR_TILES(le_tiles));
SAMPAN_CPU_TILES(BitwiseNot, SAMPAN_VECTOR_TILES(not_tiles));
SAMPAN_CPU_TILES(BitwiseAnd, SAMPAN_VECTOR_TILES(and_tiles));
SAMPAN_CPU_TILES(BitwiseOr, SAMPAN_VECTOR_TILES(or_tiles));
SAMPAN_CPU_TILES(BitwiseXor, SAMPAN_VECTOR_TILES(xor_tiles));

}  // namespace sampan::cpu
#endif
