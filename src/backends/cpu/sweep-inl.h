// Loops over a contiguous range, a vector at a time. The body is written once, against a position
// that loads and stores either a whole vector or the range's tail:
//
//   sweep<T>(n, [&](auto at) SAMPAN_BODY { at.store(hn::Neg(at.load(x)), y); });

#if defined(SAMPAN_SWEEP) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_SWEEP
#undef SAMPAN_SWEEP
#else
#define SAMPAN_SWEEP
#endif

#include <algorithm>
#include <array>

#define SAMPAN_BODY HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

template <class T>
struct WholeVector {
  int64_t index;

  HWY_INLINE Vec<T> load(const T* base) const { return hn::LoadU(Tag<T>(), base + index); }
  HWY_INLINE void store(Vec<T> v, T* base) const { hn::StoreU(v, Tag<T>(), base + index); }
  /// `v` in the lanes that are inside the range, and `fill` in the others.
  HWY_INLINE Vec<T> inside(Vec<T> v, Vec<T> /*fill*/) const { return v; }
  /// Never faults, so the memory need not exist.
  HWY_INLINE void prefetch(const T* base) const { __builtin_prefetch(base + index); }
};

template <class T>
struct PartVector {
  int64_t index;
  int64_t count;

  HWY_INLINE Vec<T> load(const T* base) const { return load_n(Tag<T>(), base + index, count); }
  HWY_INLINE void store(Vec<T> v, T* base) const { store_n(v, Tag<T>(), base + index, count); }
  HWY_INLINE Vec<T> inside(Vec<T> v, Vec<T> fill) const {
    return hn::IfThenElse(hn::FirstN(Tag<T>(), count), v, fill);
  }
  HWY_INLINE void prefetch(const T* /*base*/) const {}
};

/// `value`, rounded to T, in every lane.
template <class T>
HWY_INLINE Vec<T> splat(double value) {
  return hn::Set(Tag<T>(), static_cast<T>(value));
}

template <class T, class Body>
HWY_INLINE void sweep(int64_t begin, int64_t end, Body body) {
  int64_t i = begin;
  for (; i + kLanes<T> <= end; i += kLanes<T>) body(WholeVector<T>{i});
  if (i < end) body(PartVector<T>{i, end - i});
}

template <class T, class Body>
HWY_INLINE void sweep(int64_t n, Body body) {
  sweep<T>(0, n, body);
}

template <class T, size_t K>
using Terms = std::array<Vec<T>, K>;

/// K sums at once, of the Terms<T, K> that `body` returns. They move into double every few dozen
/// vectors, so the error does not grow with n.
template <class T, size_t K, class Body>
HWY_INLINE std::array<double, K> sweep_sums(int64_t n, Body body) {
  constexpr int64_t kStep = kLanes<T>;
  constexpr int64_t kBlock = 128 * kStep;
  const Tag<T> d;
  std::array<double, K> totals{};
  for (int64_t i = 0; i < n;) {
    const int64_t end = std::min(n, i + kBlock);
    Terms<T, K> even;
    Terms<T, K> odd;
#pragma GCC unroll 2
    for (size_t k = 0; k < K; ++k) even[k] = odd[k] = hn::Zero(d);
    const auto add = [&](Terms<T, K>& sums, auto at) SAMPAN_BODY {
      const Terms<T, K> terms = body(at);
#pragma GCC unroll 2
      for (size_t k = 0; k < K; ++k) sums[k] = hn::Add(sums[k], at.inside(terms[k], hn::Zero(d)));
    };
    for (; i + 2 * kStep <= end; i += 2 * kStep) {
      add(even, WholeVector<T>{i});
      add(odd, WholeVector<T>{i + kStep});
    }
    if (i + kStep <= end) {
      add(even, WholeVector<T>{i});
      i += kStep;
    }
    if (i < end) add(odd, PartVector<T>{i, end - i});
    i = end;
#pragma GCC unroll 2
    for (size_t k = 0; k < K; ++k) totals[k] += reduce_sum(d, hn::Add(even[k], odd[k]));
  }
  return totals;
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_SWEEP
