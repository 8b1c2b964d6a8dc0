// How each kind of fold combines vectors, and the fold of one contiguous run.
#if defined(SAMPAN_FOLD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_FOLD_INL
#undef SAMPAN_FOLD_INL
#else
#define SAMPAN_FOLD_INL
#endif

#include <limits>
#include <type_traits>

#include "backends/cpu/reduce/fold.h"
#include "backends/cpu/simd.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

template <Fold kFold, class T>
constexpr T identity() {
  using Limits = std::numeric_limits<T>;
  if (kFold == Fold::kMax) return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  if (kFold == Fold::kMin) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return kFold == Fold::kProduct ? 1 : 0;
}

/// Where `a` is beyond `b` in the direction of kMax or kMin.
template <Fold kFold, class V>
HWY_INLINE auto beyond(V a, V b) {
  return kFold == Fold::kMax ? hn::Gt(a, b) : hn::Lt(a, b);
}

template <Fold kFold, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (kFold == Fold::kSum || kFold == Fold::kNanSum || kFold == Fold::kSquares) {
    return hn::Add(a, b);
  } else if constexpr (kFold == Fold::kProduct) {
    return hn::Mul(a, b);
  } else if constexpr (!std::is_floating_point_v<hn::TFromV<V>>) {
    return kFold == Fold::kMax ? hn::Max(a, b) : hn::Min(a, b);
  } else if constexpr (HWY_ARCH_X86) {
    // These instructions return their second operand if either is NaN; all bits set is a NaN too.
    return hn::Or(kFold == Fold::kMax ? hn::Max(a, b) : hn::Min(a, b),
                  hn::VecFromMask(hn::DFromV<V>(), hn::IsNaN(a)));
  } else {
    return hn::IfThenElse(hn::Or(beyond<kFold>(a, b), hn::IsNaN(a)), a, b);
  }
}

/// What an element contributes.
template <Fold kFold, class V>
HWY_INLINE V term(V x, V center) {
  if constexpr (kFold == Fold::kSquares) {
    const V deviation = hn::Sub(x, center);
    return hn::Mul(deviation, deviation);
  } else if constexpr (kFold == Fold::kNanSum) {
    return hn::IfThenZeroElse(hn::IsNaN(x), x);
  } else {
    return x;
  }
}

/// Folds load(first) ... load(first + kCount - 1) as a balanced tree, which is both more accurate
/// than a chain and free of its latency.
template <Fold kFold, int kCount, class Load>
HWY_INLINE auto fold_tree(const Load& load, int64_t first) {
  if constexpr (kCount == 1) {
    return load(first);
  } else {
    return combine<kFold>(fold_tree<kFold, kCount / 2>(load, first),
                          fold_tree<kFold, kCount / 2>(load, first + kCount / 2));
  }
}

template <Fold kFold, class D>
HWY_INLINE hn::TFromD<D> fold_lanes(D /*d*/, hn::Vec<D> v) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    return hn::GetLane(v);
  } else {
    const hn::Half<D> half;
    return fold_lanes<kFold>(half, combine<kFold>(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

template <Fold kFold, class T>
HWY_INLINE T fold_run(const T* x, int64_t n, T center = 0) {
  const Tag<T> d;
  const Vec<T> centers = hn::Set(d, center);
  const auto load = [&](int64_t i)
                        HWY_ATTR { return term<kFold>(hn::LoadU(d, x + i * kLanes<T>), centers); };
  const int64_t whole = n / kLanes<T>;
  const int64_t rest = n - whole * kLanes<T>;
  Vec<T> total = hn::Set(d, identity<kFold, T>());
  if (rest > 0) {
    const Vec<T> last = term<kFold>(load_n(d, x + n - rest, rest), centers);
    total = hn::IfThenElse(hn::FirstN(d, rest), last, total);
  }
  int64_t i = 0;
  for (; i + 8 <= whole; i += 8) total = combine<kFold>(total, fold_tree<kFold, 8>(load, i));
  for (; i < whole; ++i) total = combine<kFold>(total, load(i));
  return fold_lanes<kFold>(d, total);
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_FOLD_INL
