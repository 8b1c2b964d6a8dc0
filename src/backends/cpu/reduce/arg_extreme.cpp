#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/reduce/fold.h"
#include "backends/cpu/reduce/lines.h"
#include "schema/reduction.h"

#define SAMPAN_SIMD_FILE "backends/cpu/reduce/arg_extreme.cpp"
#include "backends/cpu/simd.h"
// After simd.h, which compiles what follows once for each target.
#include "backends/cpu/reduce/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

inline constexpr int64_t kSearchBlock = 1024;
inline constexpr int64_t kSearchColumns = 256;

/// Finds the block that holds the extreme, and then looks for it there.
template <Fold kFold, class T>
HWY_INLINE int64_t search_row(const T* x, int64_t n) {
  T best = identity<kFold, T>();
  int64_t start = 0;
  for (int64_t i = 0; i < n && !std::isnan(best); i += kSearchBlock) {
    const T value = fold_run<kFold>(x + i, std::min(kSearchBlock, n - i));
    if (kFold == Fold::kMax ? value <= best : value >= best) continue;
    best = value;
    start = i;
  }
  const Tag<T> d;
  const auto find = [&](Vec<T> v) HWY_ATTR {
    return hn::FindFirstTrue(d, hn::Or(hn::Eq(v, hn::Set(d, best)), hn::Not(hn::Eq(v, v))));
  };
  for (; start + kLanes<T> < n; start += kLanes<T>) {
    const int64_t lane = find(hn::LoadU(d, x + start));
    if (lane >= 0) return start + lane;
  }
  // Nothing is found only if another thread has written to the input meanwhile.
  return std::clamp<int64_t>(start + find(load_n(d, x + start, n - start)), 0, n - 1);
}

template <Fold kFold, class T>
void search_columns(const T* x, int64_t n, int64_t stride, int64_t width, int64_t* positions) {
  using Position = hwy::MakeSigned<T>;
  const Tag<T> d;
  const Tag<Position> di;
  alignas(64) T best[kSearchColumns];
  alignas(64) Position found[kSearchColumns];
  for (int64_t j = 0; j < width; j += kLanes<T>) {
    hn::Store(hn::Set(d, identity<kFold, T>()), d, best + j);
    hn::Store(hn::Zero(di), di, found + j);
  }
  for (int64_t i = 0; i < n; ++i, x += stride) {
    const Vec<Position> here = hn::Set(di, static_cast<Position>(i));
    for (int64_t j = 0; j < width; j += kLanes<T>) {
      const Vec<T> v = j + kLanes<T> <= width ? hn::LoadU(d, x + j) : load_n(d, x + j, width - j);
      const Vec<T> old = hn::Load(d, best + j);
      const auto wins = hn::Or(beyond<kFold>(v, old), hn::AndNot(hn::Eq(v, v), hn::Eq(old, old)));
      hn::Store(hn::IfThenElse(wins, v, old), d, best + j);
      hn::Store(hn::IfThenElse(hn::RebindMask(di, wins), here, hn::Load(di, found + j)), di,
                found + j);
    }
  }
  std::copy_n(found, width, positions);
}

template <Fold kFold, class T>
void search(const Lines& lines, const T* x, int64_t* positions) {
  const int64_t n = lines.length;
  if (lines.inner == 1) {
    parallel_for(lines.outer, ceil_div(32768, n + 32), [=](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t o = begin; o < end; ++o) positions[o] = search_row<kFold>(x + o * n, n);
    });
    return;
  }
  lines.for_each(kSearchColumns, 32768, [&](int64_t o, int64_t i, int64_t width) {
    search_columns<kFold>(x + o * n * lines.inner + i, n, lines.inner, width,
                          positions + o * lines.inner + i);
  });
}

void search_lines(const Lines& lines, const Tensor& input, bool largest, int64_t* positions) {
  visit_wide(input.dtype(), [&]<class T>(T) {
    (largest ? search<Fold::kMax, T> : search<Fold::kMin, T>)(lines, input.data<T>(), positions);
  });
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {
namespace {

void run_arg_extreme(const op::RawArgExtreme& a, Outputs out) {
  const Lines lines(a.input, a.dim);
  DType dtype = wide_dtype(a.input.dtype());
  // Down a column, positions are kept in integers as wide as the elements.
  if (lines.inner > 1 && lines.length > INT32_MAX && is_floating(dtype)) dtype = DType::Float64;
  SAMPAN_DISPATCH(search_lines)
  (lines, contiguous_as(a.input, dtype), a.largest, out[0].mutable_data<int64_t>());
}

}  // namespace

SAMPAN_CPU_KERNEL(RawArgExtreme, run_arg_extreme);

}  // namespace sampan::cpu
#endif
