// Products with too few rows or steps for register tiles to pay. Include after simd.h.

#if defined(SAMPAN_GEMM_SKINNY) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_GEMM_SKINNY
#undef SAMPAN_GEMM_SKINNY
#else
#define SAMPAN_GEMM_SKINNY
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/gemm/dots-inl.h"
#include "backends/cpu/sweep-inl.h"
#include "runtime/allocator.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

// A few steps for a few rows, from left to right. It rounds as a tile does.
template <class T, int kRows, int kSteps>
void sweep_block(const Gemm<T>& g) {
  const Tag<T> d;
  Vec<T> factors[kRows][kSteps];
  HWY_ALIGN T repeated[kRows][kLanes<T>];
  const T* addends[kRows];
  const int64_t pace = g.addend.data == nullptr ? 0 : g.addend.column_stride;
#pragma GCC unroll 4
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 4
    for (int s = 0; s < kSteps; ++s) factors[i][s] = hn::Set(d, *g.a.at(i, s));
    hn::Store(hn::Set(d, g.addend.data == nullptr ? T{0} : *g.addend.at(i, 0)), d, repeated[i]);
    addends[i] = pace == 0 ? repeated[i] : g.addend.at(i, 0);
  }
  const Vec<T> alpha = hn::Set(d, g.alpha);
  sweep<T>(g.n, [&, b = g.b, c = g.c, c_stride = g.c_stride](auto at) SAMPAN_BODY {
    Vec<T> values[kSteps];
#pragma GCC unroll 4
    for (int s = 0; s < kSteps; ++s) values[s] = at.load(b.data + s * b.row_stride);
    auto place = at;
    place.index *= pace;
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      Vec<T> sum = hn::Zero(d);
#pragma GCC unroll 4
      for (int s = 0; s < kSteps; ++s) sum = hn::MulAdd(factors[i][s], values[s], sum);
      at.store(hn::MulAdd(sum, alpha, place.load(addends[i])), c + i * c_stride);
    }
  });
}

// For m <= kSkinny and k <= kStreams, and a b with contiguous rows.
template <class T>
void sweep_block(const Gemm<T>& g) {
  static constexpr auto kBlocks = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::array{&sweep_block<T, kIndex / kStreams + 1, kIndex % kStreams + 1>...};
  }(std::make_index_sequence<kSkinny * kStreams>());
  kBlocks[(g.m - 1) * kStreams + g.k - 1](g);
}

template <class T>
void sweep_rows(const Gemm<T>& g) {
  const int64_t gap = ceil_div(g.k, kStreams);
  for (int64_t first = 0; first < gap; ++first) {
    Gemm<T> block = g;
    block.k = ceil_div(g.k - first, gap);
    block.a = {g.a.at(0, first), g.a.row_stride, gap * g.a.column_stride};
    block.b = {g.b.at(first, 0), gap * g.b.row_stride, 1};
    if (first > 0) block.addend = {g.c, g.c_stride, 1};
    sweep_block(block);
  }
}

// With next to no arithmetic, what counts is to write long runs of the result.
template <class T>
void multiply_shallow(const Gemm<T>& g) {
  for (int64_t row = 0; row < g.m; row += kSkinny) {
    Gemm<T> block = g;
    block.m = std::min<int64_t>(kSkinny, g.m - row);
    block.a = g.a.from(row, 0);
    block.c += row * g.c_stride;
    block.addend = g.addend.from(row, 0);
    sweep_block(block);
  }
}

// For m <= kSkinny and a b with contiguous columns. Element (i, j) goes to
// c[i * c_stride + j * c_step], so that the transposed problem can use it too.
template <class T>
void multiply_by_dots(const Gemm<T>& g, int64_t c_step) {
  // Bounds both the copy of a and the rounding error of a lane's running sum.
  constexpr int64_t kSteps = 4096;
  const bool gather = g.a.column_stride != 1;
  const Scratch<T> gathered(gather ? g.m * std::min(kSteps, g.k) : 0);
  for (int64_t depth = 0; depth < g.k; depth += kSteps) {
    const int64_t steps = std::min(kSteps, g.k - depth);
    MatrixView<T> a = g.a.from(0, depth);
    if (gather) {
      for (int64_t i = 0; i < g.m; ++i) {
        for (int64_t step = 0; step < steps; ++step) gathered[i * steps + step] = *a.at(i, step);
      }
      a = {gathered.data(), steps, 1};
    }
    const MatrixView<T> addend = depth == 0 ? g.addend : MatrixView<T>{g.c, g.c_stride, c_step};
    for_each_dot(a, g.b.from(depth, 0), g.m, g.n, steps, [&](int64_t i, int64_t j, T dot) {
      const T base = addend.data == nullptr ? T{0} : *addend.at(i, j);
      g.c[i * g.c_stride + j * c_step] = g.alpha * dot + base;
    });
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_GEMM_SKINNY
