#include "schema/unary.h"

#define SAMPAN_SIMD_FILE "backends/cpu/pointwise/unary.cpp"
#include "backends/cpu/simd.h"
// After simd.h, which compiles this file for each target.
#include "backends/cpu/pointwise/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

Tiles neg_tiles() {
  return vector_tiles<1, kNumbers>([]<class V>(V x) HWY_ATTR { return hn::Neg(x); });
}

Tiles abs_tiles() {
  return vector_tiles<1, kNumbers>([]<class V>(V x) HWY_ATTR { return hn::Abs(x); });
}

Tiles sign_tiles() {
  return vector_tiles<1, kNumbers>(
      []<class V>(V x) HWY_ATTR { return truth<V>(x > splat<V>(0)) - truth<V>(x < splat<V>(0)); });
}

struct Unchanged {
  template <class V>
  V operator()(V x) const {
    return x;
  }
};

template <class F>
Tiles rounding_tiles(F f) {
  Tiles tiles = vector_tiles<1, kReals>(f);
  tiles.int64 = vector_tile<int64_t, 1, Unchanged>;
  return tiles;
}

Tiles floor_tiles() {
  return rounding_tiles([]<class V>(V x) HWY_ATTR { return hn::Floor(x); });
}

Tiles ceil_tiles() {
  return rounding_tiles([]<class V>(V x) HWY_ATTR { return hn::Ceil(x); });
}

Tiles trunc_tiles() {
  return rounding_tiles([]<class V>(V x) HWY_ATTR { return hn::Trunc(x); });
}

Tiles round_tiles() {
  return rounding_tiles([]<class V>(V x) HWY_ATTR { return hn::Round(x); });
}

Tiles sqrt_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return hn::Sqrt(x); });
}

Tiles rsqrt_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return splat<V>(1) / hn::Sqrt(x); });
}

Tiles reciprocal_tiles() {
  return vector_tiles<1, kReals>([]<class V>(V x) HWY_ATTR { return splat<V>(1) / x; });
}

Tiles exp_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::exp(x); });
}

Tiles expm1_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::expm1(x); });
}

Tiles log_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::log(x); });
}

Tiles log1p_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::log1p(x); });
}

Tiles sin_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::sin(x); });
}

Tiles cos_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::cos(x); });
}

Tiles erf_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::erf(x); });
}

Tiles erfc_tiles() {
  return transcendental_tiles<1>([]<class V>(V x) HWY_ATTR { return vmath::erfc(x); });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

SAMPAN_CPU_TILES(Neg, SAMPAN_VECTOR_TILES(neg_tiles));
SAMPAN_CPU_TILES(Abs, SAMPAN_VECTOR_TILES(abs_tiles));
SAMPAN_CPU_TILES(Sign, SAMPAN_VECTOR_TILES(sign_tiles));
SAMPAN_CPU_TILES(Floor, SAMPAN_VECTOR_TILES(floor_tiles));
SAMPAN_CPU_TILES(Ceil, SAMPAN_VECTOR_TILES(ceil_tiles));
SAMPAN_CPU_TILES(Trunc, SAMPAN_VECTOR_TILES(trunc_tiles));
SAMPAN_CPU_TILES(Round, SAMPAN_VECTOR_TILES(round_tiles));
SAMPAN_CPU_TILES(Sqrt, SAMPAN_VECTOR_TILES(sqrt_tiles));
SAMPAN_CPU_TILES(Rsqrt, SAMPAN_VECTOR_TILES(rsqrt_tiles));
SAMPAN_CPU_TILES(Reciprocal, SAMPAN_VECTOR_TILES(reciprocal_tiles));
SAMPAN_CPU_TILES(Exp, SAMPAN_VECTOR_TILES(exp_tiles));
SAMPAN_CPU_TILES(Expm1, SAMPAN_VECTOR_TILES(expm1_tiles));
SAMPAN_CPU_TILES(Log, SAMPAN_VECTOR_TILES(log_tiles));
SAMPAN_CPU_TILES(Log1p, SAMPAN_VECTOR_TILES(log1p_tiles));
SAMPAN_CPU_TILES(Sin, SAMPAN_VECTOR_TILES(sin_tiles));
SAMPAN_CPU_TILES(Cos, SAMPAN_VECTOR_TILES(cos_tiles));
SAMPAN_CPU_TILES(Erf, SAMPAN_VECTOR_TILES(erf_tiles));
SAMPAN_CPU_TILES(Erfc, SAMPAN_VECTOR_TILES(erfc_tiles));

}  // namespace sampan::cpu
#endif
