// Loads and stores that convert between vectors of float and half types in memory, and leave other
// types as they are. Include after simd.h.

#if defined(SAMPAN_NARROW_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_NARROW_INL
#undef SAMPAN_NARROW_INL
#else
#define SAMPAN_NARROW_INL
#endif

#include <utility>

#include "backends/cpu/narrow.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

/// Highway's own conversions of float16 round differently where it has to emulate them.
inline constexpr bool kConvertsHalf = HWY_TARGET != HWY_SSE4;

template <class D, class S>
HWY_INLINE hn::Vec<D> load_wide(D d, const S* from) {
  if constexpr (!Narrow<S>) {
    return hn::LoadU(d, from);
  } else if constexpr (std::is_same_v<S, BFloat16> || kConvertsHalf) {
    using Lane = std::conditional_t<std::is_same_v<S, Half>, hwy::float16_t, hwy::bfloat16_t>;
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<Lane, D>(), reinterpret_cast<const Lane*>(from)));
  } else {
    float lanes[hn::MaxLanes(D())];
    for (size_t i = 0; i < hn::MaxLanes(D()); ++i) lanes[i] = from[i];
    return hn::LoadU(d, lanes);
  }
}

/// Where floats come from. Arithmetic on widened bfloat16 gives only NaNs whose low bits are zero,
/// and rounding cannot carry those into infinity, so they need no care.
enum class Floats : uint8_t { kAnywhere, kArithmetic };

/// The bits of v, rounded to S.
template <Narrow S, Floats kFloats, class D>
HWY_INLINE hn::Vec<hn::Rebind<uint16_t, D>> rounded_bits(hn::Vec<D> v, D d) {
  const hn::Rebind<uint16_t, D> narrow;
  if constexpr (std::is_same_v<S, BFloat16>) {
    const hn::RebindToUnsigned<D> du;
    const auto raw = hn::BitCast(du, v);
    auto sum = raw + hn::Set(du, 0x7fff) + (hn::ShiftRight<16>(raw) & hn::Set(du, 1));
    if constexpr (kFloats == Floats::kAnywhere) {
      sum = hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(v)), hn::Set(du, 0x7fc00000), sum);
    }
#if HWY_TARGET == HWY_AVX2
    if constexpr (sizeof(v) == 32) {
      const __m256i upper = _mm256_shuffle_epi8(sum.raw, _mm256_set1_epi64x(0x0f0e0b0a07060302));
      return {_mm256_castsi256_si128(_mm256_permute4x64_epi64(upper, 0b1000))};
    }
#endif
    return hn::DemoteTo(narrow, hn::BitCast(hn::RebindToSigned<D>(), hn::ShiftRight<16>(sum)));
  } else if constexpr (kConvertsHalf) {
    return hn::BitCast(narrow, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), v));
  } else {
    float lanes[hn::MaxLanes(D())];
    uint16_t bits[hn::MaxLanes(D())];
    hn::StoreU(v, d, lanes);
    for (size_t i = 0; i < hn::MaxLanes(D()); ++i) bits[i] = S(lanes[i]).bits;
    return hn::LoadU(narrow, bits);
  }
}

template <Floats kFloats = Floats::kAnywhere, class D, class S>
HWY_INLINE void store_narrow(hn::Vec<D> v, D d, S* to) {
  if constexpr (Narrow<S>) {
    hn::StoreU(rounded_bits<S, kFloats>(v, d), hn::Rebind<uint16_t, D>(), &to->bits);
  } else {
    hn::StoreU(v, d, to);
  }
}

/// As in simd.h, here and in the next three. This one is for the results of arithmetic.
template <class D, Narrow S>
HWY_INLINE void store_n(hn::Vec<D> v, D d, S* to, int64_t n) {
  store_n(rounded_bits<S, Floats::kArithmetic>(v, d), hn::Rebind<uint16_t, D>(), &to->bits, n);
}

template <class D, Narrow S>
HWY_INLINE hn::Vec<D> load_n(D d, const S* from, int64_t n) {
  S lanes[hn::MaxLanes(D())] = {};
  std::memcpy(lanes, from, n * sizeof(S));
  return load_wide(d, lanes);
}

template <class D, Narrow S>
HWY_INLINE hn::Vec<D> load_blocks(D d, const S* from, int64_t stride) {
  if constexpr (sizeof(hn::Vec<D>) == 16) {
    return load_wide(d, from);
  } else {
    const hn::Half<D> half;
    const S* upper = from + sizeof(hn::Vec<D>) / 32 * stride;
    return hn::Combine(d, load_blocks(half, upper, stride), load_blocks(half, from, stride));
  }
}

template <class D, Narrow S>
HWY_INLINE void load_columns(D d, const S* from, int64_t stride, hn::Vec<D>* columns) {
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) columns[i] = load_blocks(d, from + i * stride, 4 * stride);
  transpose_blocks(d, columns);
}

/// Copies `length` elements, which are at least a vector's worth. The last vector overlaps the one
/// before it.
template <class D, class To, class From>
HWY_INLINE void convert_vectors(D d, To* to, const From* from, int64_t length) {
  constexpr int64_t kCount = hn::MaxLanes(D());
  const int64_t last = length - kCount;
  for (int64_t i = 0; i < last; i += kCount) store_narrow(load_wide(d, from + i), d, to + i);
  store_narrow(load_wide(d, from + last), d, to + last);
}

/// Between float and a half type, for `rows` runs of any length.
template <class To, class From>
HWY_INLINE void convert_runs(To* to, int64_t to_stride, const From* from, int64_t from_stride,
                             int64_t rows, int64_t length) {
  if (to_stride == length && from_stride == length) length *= std::exchange(rows, 1);
  for (; rows > 0; --rows, to += to_stride, from += from_stride) {
    if (length >= kLanes<float>) {
      convert_vectors(Tag<float>(), to, from, length);
    } else {
      for (int64_t i = 0; i < length; ++i) to[i] = To(from[i]);
    }
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_NARROW_INL
