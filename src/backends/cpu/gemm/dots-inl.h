// A product of few rows as dot products. Include after simd.h.

#if defined(SAMPAN_GEMM_DOTS) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_GEMM_DOTS
#undef SAMPAN_GEMM_DOTS
#else
#define SAMPAN_GEMM_DOTS
#endif

#include <algorithm>

#include "backends/cpu/gemm/serial.h"
#include "backends/cpu/narrow-inl.h"
#include "core/int_math.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

inline constexpr int kDotsAtOnce = kStreams;

/// dots[i][j] = few[i] . many[j], over k contiguous elements.
template <int kFew, class T, class S>
void dot_tile(const T* few, int64_t few_stride, const S* const (&many)[kDotsAtOnce], int64_t k,
              T (*dots)[kDotsAtOnce]) {
  const Tag<T> d;
  Vec<T> sums[kFew][kDotsAtOnce];
#pragma GCC unroll 16
  for (int i = 0; i < kFew * kDotsAtOnce; ++i) sums[i / kDotsAtOnce][i % kDotsAtOnce] = hn::Zero(d);
  const auto add = [&](const auto& load) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int j = 0; j < kDotsAtOnce; ++j) {
      const Vec<T> v = load(many[j]);
#pragma GCC unroll 4
      for (int i = 0; i < kFew; ++i) {
        sums[i][j] = hn::MulAdd(load(few + i * few_stride), v, sums[i][j]);
      }
    }
  };
  int64_t at = 0;
  for (; at + kLanes<T> <= k; at += kLanes<T>) {
    add([&](const auto* from) HWY_ATTR { return load_wide(d, from + at); });
  }
  if (at < k && Narrow<S> && at > 0) {
    // Half types have no masked load, so the last vector overlaps the one before it.
    const auto counted = hn::FirstN(d, at + kLanes<T> - k);
    add([&](const auto* from)
            HWY_ATTR { return hn::IfThenZeroElse(counted, load_wide(d, from + k - kLanes<T>)); });
  } else if (at < k) {
    add([&](const auto* from) HWY_ATTR { return load_n(d, from + at, k - at); });
  }
#pragma GCC unroll 16
  for (int i = 0; i < kFew * kDotsAtOnce; ++i) {
    dots[i / kDotsAtOnce][i % kDotsAtOnce] = reduce_sum(d, sums[i / kDotsAtOnce][i % kDotsAtOnce]);
  }
}

/// Calls `take(i, j, dot)` for each element of a * b. The m <= kSkinny rows of a, and the columns
/// of b, are contiguous.
template <class T, class S, class Take>
HWY_INLINE void for_each_dot(MatrixView<T> a, MatrixView<S> b, int64_t m, int64_t n, int64_t k,
                             const Take& take) {
  const int64_t gap = ceil_div(n, kDotsAtOnce);
  for (int64_t column = 0; column < gap; ++column) {
    const S* many[kDotsAtOnce];
    for (int64_t j = 0; j < kDotsAtOnce; ++j) many[j] = b.at(0, std::min(column + j * gap, n - 1));
    T dots[kSkinny][kDotsAtOnce];
    int64_t row = 0;
    for (; row + 2 <= m; row += 2) dot_tile<2>(a.at(row, 0), a.row_stride, many, k, dots + row);
    if (row < m) dot_tile<1>(a.at(row, 0), 0, many, k, dots + row);
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t j = 0; j < kDotsAtOnce && column + j * gap < n; ++j) {
        take(i, column + j * gap, dots[i][j]);
      }
    }
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_GEMM_DOTS
