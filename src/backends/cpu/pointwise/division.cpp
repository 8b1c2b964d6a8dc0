// Division to whole numbers, and what it leaves.
#include "core/check.h"
#include "schema/arithmetic.h"

#define SAMPAN_SIMD_FILE "backends/cpu/pointwise/division.cpp"
#include "backends/cpu/simd.h"
// After simd.h, which compiles this file for each target.
#include "backends/cpu/pointwise/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

int64_t checked(int64_t divisor) {
  SAMPAN_CHECK(divisor != 0, RuntimeError, "ZeroDivisionError: integer division by zero");
  return divisor;
}

// The lowest integer over -1 would trap.
int64_t trunc_divide(int64_t a, int64_t b) {
  return b == -1 ? static_cast<int64_t>(0 - static_cast<uint64_t>(a)) : a / checked(b);
}
int64_t trunc_remainder(int64_t a, int64_t b) { return b == -1 ? 0 : a % checked(b); }

/// Whether a division that truncated, and left this remainder, rounded up.
bool rounded_up(int64_t remainder, int64_t b) { return (remainder != 0) & ((remainder ^ b) < 0); }

template <class V>
HWY_INLINE auto rounded_up(V remainder, V b) {
  return hn::Xor(remainder, hn::And(b, splat<V>(-0.0))) < splat<V>(0);
}

int64_t floor_divide(int64_t a, int64_t b) {
  return trunc_divide(a, b) - static_cast<int64_t>(rounded_up(trunc_remainder(a, b), b));
}

int64_t floor_remainder(int64_t a, int64_t b) {
  const int64_t remainder = trunc_remainder(a, b);
  return remainder + (rounded_up(remainder, b) ? b : 0);
}

/// Exact, as C's is.
template <class V>
HWY_INLINE V fmod(V a, V b) {
  const V size = hn::Abs(b);
  const V count = hn::Trunc(hn::Abs(a) / size);
  // The rounded quotient can be one too large, and never too small.
  const V rest = hn::NegMulAdd(count, size, hn::Abs(a));
  const V result = hn::CopySign(hn::IfThenElse(rest < splat<V>(0), rest + size, rest), a);
  // Without a fused multiply-add, only the smallest counts have exact products.
  const V limit = HWY_TARGET == HWY_SSE4 ? splat<V>(3) : splat<V>(0x1p23, 0x1p52);
  const auto hard = hn::Or(count >= limit, hn::IsInf(b));
  if (HWY_LIKELY(hn::AllFalse(hn::DFromV<V>(), hard))) return result;
  return vmath::patch_lanes(result, hard, std::fmod, a, b);
}

template <int64_t (*kInteger)(int64_t, int64_t), class F>
Tiles division_tiles(F real) {
  Tiles tiles = transcendental_tiles<2>(real);
  tiles.int64 = scalar_tile<int64_t, kInteger>;
  return tiles;
}

Tiles trunc_divide_tiles() {
  return division_tiles<trunc_divide>([]<class V>(V a, V b) HWY_ATTR { return hn::Trunc(a / b); });
}

Tiles fmod_tiles() {
  return division_tiles<trunc_remainder>([]<class V>(V a, V b) HWY_ATTR { return fmod(a, b); });
}

Tiles remainder_tiles() {
  return division_tiles<floor_remainder>([]<class V>(V a, V b) HWY_ATTR {
    const V rest = fmod(a, b);
    return hn::CopySign(hn::IfThenElse(rounded_up(rest, b), rest + b, rest), b);
  });
}

// Not floor(a / b), whose division can round up to a whole number, as 1.0 / 0.1 does.
Tiles floor_divide_tiles() {
  return division_tiles<floor_divide>([]<class V>(V a, V b) HWY_ATTR {
    const V rest = fmod(a, b);
    const V nearly_whole = (a - rest) / b - truth<V>(rounded_up(rest, b));
    const V below = hn::Floor(nearly_whole);
    const V whole = below + truth<V>(nearly_whole - below > splat<V>(0.5));
    return hn::IfThenElse(b == splat<V>(0), a / b, hn::CopySign(whole, hn::Xor(a, b)));
  });
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

SAMPAN_CPU_TILES(RawTruncDivide, SAMPAN_VECTOR_TILES(trunc_divide_tiles));
SAMPAN_CPU_TILES(FloorDivide, SAMPAN_VECTOR_TILES(floor_divide_tiles));
SAMPAN_CPU_TILES(Fmod, SAMPAN_VECTOR_TILES(fmod_tiles));
SAMPAN_CPU_TILES(Remainder, SAMPAN_VECTOR_TILES(remainder_tiles));

}  // namespace sampan::cpu
#endif
