// The passes over a contiguous row that softmax and cross-entropy share.

#if defined(SAMPAN_SOFTMAX) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_SOFTMAX
#undef SAMPAN_SOFTMAX
#else
#define SAMPAN_SOFTMAX
#endif

#include <limits>

#include "backends/cpu/math-inl.h"
#include "backends/cpu/sweep-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

/// A NaN may be missed, which is harmless: it reaches the sum of the powers anyway.
template <class T>
HWY_INLINE T row_max(const T* x, int64_t n) {
  const Vec<T> lowest = splat<T>(-std::numeric_limits<double>::infinity());
  Vec<T> top = lowest;
  sweep<T>(n, [&](auto at) SAMPAN_BODY { top = hn::Max(top, at.inside(at.load(x), lowest)); });
  return reduce_max(Tag<T>(), top);
}

/// exp(x - top) at one position. Lanes past the end get a value that is quick to compute.
template <class T, class At>
HWY_INLINE Vec<T> shifted_exp(At at, const T* x, Vec<T> top) {
  return vmath::exp_nonpositive(at.inside(hn::Sub(at.load(x), top), hn::Zero(Tag<T>())));
}

/// The sum of exp(x - top), whose terms also go to `powers` unless that is null. The next row is
/// fetched meanwhile.
template <class T>
HWY_INLINE double sum_powers(const T* x, int64_t n, T top, T* powers) {
  const Vec<T> shift = splat<T>(top);
  return sweep_sums<T, 1>(n, [&](auto at) SAMPAN_BODY {
    at.prefetch(x + n);
    const Vec<T> power = shifted_exp(at, x, shift);
    if (powers != nullptr) at.store(power, powers);
    return Terms<T, 1>{power};
  })[0];
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_SOFTMAX
