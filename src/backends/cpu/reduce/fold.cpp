#include "backends/cpu/reduce/fold.h"

#include <algorithm>
#include <limits>

#define SAMPAN_SIMD_FILE "backends/cpu/reduce/fold.cpp"
#include "backends/cpu/simd.h"
// After simd.h, which compiles what follows once for each target.
#include "backends/cpu/reduce/fold-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

template <class T>
void divide_results(const FoldTile& tile) {
  if constexpr (std::is_floating_point_v<T>) {
    if (tile.divisor == 1) return;
    const Tag<T> d;
    T* results = static_cast<T*>(tile.results);
    const Vec<T> divisor = hn::Set(d, static_cast<T>(tile.divisor));
    for (int64_t i = 0; i < tile.lines; i += kLanes<T>) {
      const Vec<T> totals = load_n(d, results + i, std::min(kLanes<T>, tile.lines - i));
      hn::StoreU(hn::Div(totals, divisor), d, results + i);
    }
  }
}

template <Fold kFold, class T>
void fold_rows(const FoldTile& tile) {
  const auto [input, lines, length, stride, centers, results, divisor] = tile;
  for (int64_t line = 0; line < lines; ++line) {
    const T center = kFold == Fold::kSquares ? static_cast<const T*>(centers)[line] : 0;
    static_cast<T*>(results)[line] =
        fold_run<kFold>(static_cast<const T*>(input) + line * stride, length, center);
  }
  divide_results<T>(tile);
}

/// Folds kCount rows into the results. Whole rows at a time keep the reads sequential.
template <Fold kFold, int kCount, class T>
HWY_INLINE void fold_band(const T* x, int64_t stride, int64_t width, const T* centers, T* results) {
  const Tag<T> d;
  const auto update = [&](int64_t j, auto read) HWY_ATTR {
    const Vec<T> center = kFold == Fold::kSquares ? hn::LoadU(d, centers + j) : hn::Zero(d);
    const auto load = [&](int64_t i)
                          HWY_ATTR { return term<kFold>(read(x + i * stride + j), center); };
    const Vec<T> band = fold_tree<kFold, kCount>(load, 0);
    hn::StoreU(combine<kFold>(hn::LoadU(d, results + j), band), d, results + j);
  };
  int64_t j = 0;
  for (; j + kLanes<T> <= width; j += kLanes<T>) {
    update(j, [&](const T* from) HWY_ATTR { return hn::LoadU(d, from); });
  }
  if (j < width) update(j, [&](const T* from) HWY_ATTR { return load_n(d, from, width - j); });
}

template <Fold kFold, class T>
HWY_FLATTEN void fold_columns(const FoldTile& tile) {
  const Tag<T> d;
  const T* x = static_cast<const T*>(tile.input);
  const T* centers = static_cast<const T*>(tile.centers);
  T* results = static_cast<T*>(tile.results);
  const int64_t width = tile.lines;
  const int64_t stride = tile.stride;
  for (int64_t j = 0; j < width; j += kLanes<T>) {
    hn::StoreU(hn::Set(d, identity<kFold, T>()), d, results + j);
  }
  int64_t i = 0;
  for (; i + 8 <= tile.length; i += 8) {
    fold_band<kFold, 8>(x + i * stride, stride, width, centers, results);
  }
  for (; i < tile.length; ++i) fold_band<kFold, 1>(x + i * stride, stride, width, centers, results);
  divide_results<T>(tile);
}

template <Fold kFold>
FoldLoop find_loop(DType dtype, bool by_columns) {
  const auto loop = [&]<class T>(T) -> FoldLoop {
    return by_columns ? fold_columns<kFold, T> : fold_rows<kFold, T>;
  };
  if constexpr (kFold == Fold::kMax || kFold == Fold::kMin) {
    if (dtype == DType::UInt8) return loop(uint8_t{});
    if (dtype == DType::Int32) return loop(int32_t{});
  }
  if constexpr (kFold != Fold::kNanSum && kFold != Fold::kSquares) {
    if (dtype == DType::Int64) return loop(int64_t{});
  }
  return dtype == DType::Float32 ? loop(float{}) : loop(double{});
}

FoldLoop find_fold(Fold fold, DType dtype, bool by_columns) {
  if (fold == Fold::kSum) return find_loop<Fold::kSum>(dtype, by_columns);
  if (fold == Fold::kNanSum) return find_loop<Fold::kNanSum>(dtype, by_columns);
  if (fold == Fold::kSquares) return find_loop<Fold::kSquares>(dtype, by_columns);
  if (fold == Fold::kProduct) return find_loop<Fold::kProduct>(dtype, by_columns);
  if (fold == Fold::kMax) return find_loop<Fold::kMax>(dtype, by_columns);
  return find_loop<Fold::kMin>(dtype, by_columns);
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

FoldLoop find_fold(Fold fold, DType dtype, bool by_columns) {
  return SAMPAN_DISPATCH(find_fold)(fold, dtype, by_columns);
}

}  // namespace sampan::cpu
#endif
