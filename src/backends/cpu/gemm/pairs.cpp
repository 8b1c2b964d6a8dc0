#include "backends/cpu/gemm/pairs.h"

#include <algorithm>

#include "backends/cpu/isa.h"
#include "backends/cpu/move.h"
#include "core/int_math.h"
#include "runtime/allocator.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace sampan::cpu {
namespace {

Plane plane_of(const void* data, DType dtype, int64_t step, int64_t row_step) {
  return {static_cast<std::byte*>(const_cast<void*>(data)), dtype, step, row_step};
}

/// Writes `height` rows of pairs: those of the matrix, with zeros beyond it.
void pair_up(MatrixView<BFloat16> from, int64_t rows, int64_t steps, int64_t height, uint32_t* to) {
  const int64_t pairs = ceil_div(steps, 2);
  const int64_t whole_rows = steps % 2 == 0 ? rows : 0;
  std::fill(to + whole_rows * pairs, to + height * pairs, 0);
  move_elements(plane_of(to, DType::BFloat16, 1, 2 * pairs),
                plane_of(from.data, DType::BFloat16, from.column_stride, from.row_stride), rows,
                steps);
}

#if defined(__x86_64__)
// NOLINTBEGIN(portability-simd-intrinsics): Highway 1.0 does not have this instruction
[[gnu::target("avx512f,avx512bf16")]] void avx512_tile(const uint32_t* a, const uint32_t* b,
                                                       int64_t pairs, float* c, int64_t c_stride) {
  constexpr int64_t kLanes = 16;
  constexpr int64_t kVectors = kPairColumns / kLanes;
  __m512 sums[kPairRows * kVectors];
  const auto place = [=](int64_t t) { return c + t / kVectors * c_stride + t % kVectors * kLanes; };
#pragma GCC unroll 24
  for (int64_t t = 0; t < kPairRows * kVectors; ++t) sums[t] = _mm512_loadu_ps(place(t));
  for (int64_t p = 0; p < pairs; ++p) {
#pragma GCC unroll 24
    for (int64_t t = 0; t < kPairRows * kVectors; ++t) {
      const __m512i left = _mm512_set1_epi32(static_cast<int>(a[t / kVectors * pairs + p]));
      const __m512i right = _mm512_loadu_si512(b + p * kPairColumns + t % kVectors * kLanes);
      sums[t] = _mm512_dpbf16_ps(sums[t], reinterpret_cast<__m512bh>(left),
                                 reinterpret_cast<__m512bh>(right));
    }
  }
#pragma GCC unroll 24
  for (int64_t t = 0; t < kPairRows * kVectors; ++t) _mm512_storeu_ps(place(t), sums[t]);
}
// NOLINTEND(portability-simd-intrinsics)
#endif

}  // namespace

PairTile pair_instruction() {
#if defined(__x86_64__)
  if (isa() == Isa::kAvx512 && __builtin_cpu_supports("avx512bf16")) return avx512_tile;
#endif
  return nullptr;
}

void multiply_pairs(PairTile tile, int64_t m, int64_t n, int64_t k, MatrixView<BFloat16> a,
                    MatrixView<BFloat16> b, float* sums) {
  constexpr int64_t kPairs = 256;
  const int64_t height = round_up(m, kPairRows);
  const int64_t width = round_up(n, kPairColumns);
  const Scratch<uint32_t> left(height * kPairs);
  const Scratch<uint32_t> columns(kPairColumns * kPairs);
  const Scratch<uint32_t> right(kPairColumns * kPairs);
  std::fill_n(sums, height * width, 0.0F);
  for (int64_t depth = 0; depth < k; depth += 2 * kPairs) {
    const int64_t steps = std::min(2 * kPairs, k - depth);
    const int64_t pairs = ceil_div(steps, 2);
    pair_up(a.from(0, depth), m, steps, height, left.data());
    for (int64_t j = 0; j < n; j += kPairColumns) {
      pair_up(b.from(depth, j).transposed(), std::min(kPairColumns, n - j), steps, kPairColumns,
              columns.data());
      move_elements(plane_of(right.data(), DType::Int32, 1, kPairColumns),
                    plane_of(columns.data(), DType::Int32, pairs, 1), pairs, kPairColumns);
      for (int64_t i = 0; i < m; i += kPairRows) {
        tile(&left[i * pairs], right.data(), pairs, sums + i * width + j, width);
      }
    }
  }
}

}  // namespace sampan::cpu
