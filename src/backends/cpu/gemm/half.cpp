// Half operands are widened block by block on their way into the cache or the registers, and sums
// are rounded on their way out, so no float copy of a whole matrix passes through memory.

#include "backends/cpu/gemm/half.h"

#include <algorithm>

#include "backends/cpu/gemm/pairs.h"
#include "backends/cpu/gemm/serial.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"

#define SAMPAN_SIMD_FILE "backends/cpu/gemm/half.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/gemm/dots-inl.h"
#include "backends/cpu/gemm/kernel-inl.h"
#include "backends/cpu/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

using V = Vec<float>;
constexpr int64_t kWidth = kLanes<float>;

/// Takes the finished sums of a rectangle of the result.
using Emit = FunctionRef<void(const GemmPart&, MatrixView<float>)>;

enum class Method : uint8_t { kFewRows, kFewColumns, kTiles, kPairs };

/// By sizes and strides alone, since each method sums in its own order.
template <class S>
Method choose_method(const Gemm<S>& g) {
  const auto suits = [&](int64_t few, int64_t many, MatrixView<S> streamed) {
    return few <= kSkinny &&
           ((streamed.row_stride == 1 && g.k >= 16) || (streamed.column_stride == 1 && many >= 16));
  };
  if (g.n < g.m && g.k >= 16 && suits(g.n, g.m, g.a.transposed())) return Method::kFewColumns;
  if (suits(g.m, g.n, g.b)) return Method::kFewRows;
  // Smaller products would spend more on pairing up their operands than they save.
  const bool is_large = std::min({g.m, g.n, g.k}) >= 64;
  return std::is_same_v<S, BFloat16> && is_large && pair_instruction() != nullptr ? Method::kPairs
                                                                                  : Method::kTiles;
}

/// Rounds sums + addend into c.
template <class S>
void finish(const Gemm<S>& g, const GemmPart& part, MatrixView<float> sums) {
  const Tag<float> d;
  const MatrixView<S> addend = g.addend.from(part.row, part.column);
  S* c = g.c + part.row * g.c_stride + part.column;
  const int64_t last = part.columns - kWidth;
  const bool in_vectors = last >= 0 && sums.column_stride == 1 && addend.column_stride <= 1;
  for (int64_t i = 0; i < part.rows; ++i, c += g.c_stride) {
    const float* const row = sums.at(i, 0);
    const S* const added = addend.from(i, 0).data;
    const auto store = [&](const auto& term) HWY_ATTR {
      for (int64_t j = 0; j < last; j += kWidth)
        store_narrow<Floats::kArithmetic>(hn::LoadU(d, row + j) + term(j), d, c + j);
      store_narrow<Floats::kArithmetic>(hn::LoadU(d, row + last) + term(last), d, c + last);
    };
    if (!in_vectors) {
      for (int64_t j = 0; j < part.columns; ++j) {
        c[j] = S(*sums.at(i, j) + (added != nullptr ? float{*addend.at(i, j)} : 0));
      }
    } else if (added != nullptr && addend.column_stride == 1) {
      store([&](int64_t j) HWY_ATTR { return load_wide(d, added + j); });
    } else {
      const V constant = hn::Set(d, added != nullptr ? float{*added} : 0);
      store([&](int64_t) HWY_ATTR { return constant; });
    }
  }
}

/// How far apart widen() puts rows of this length.
template <class S>
int64_t wide_stride(MatrixView<S> from, int64_t columns) {
  return from.column_stride == 1 ? columns : round_up(columns, kWidth);
}

template <class S>
MatrixView<float> widen(MatrixView<S> from, int64_t rows, int64_t columns, float* to) {
  const int64_t stride = wide_stride(from, columns);
  if (from.column_stride == 1) {
    convert_runs(to, stride, from.data, from.row_stride, rows, columns);
  } else {
    copy_padded(from, rows, columns, to, stride);
  }
  return {to, stride, 1};
}

/// sums += a * b over kSteps contiguous rows of b, of at least a vector. Rows of sums are whole
/// vectors, the last of which holds the last columns.
template <int kSteps, class S>
HWY_INLINE void add_rows(MatrixView<float> a, MatrixView<S> b, int64_t m, int64_t n, float* sums) {
  const Tag<float> d;
  const int64_t stride = round_up(n, kWidth);
  for (int64_t j = 0; j < n; j += kWidth) {
    const S* const top = b.data + std::min(j, n - kWidth);
    V rows[kSteps];
#pragma GCC unroll 8
    for (int s = 0; s < kSteps; ++s) rows[s] = load_wide(d, top + s * b.row_stride);
    for (int64_t i = 0; i < m; ++i) {
      const float* const factors = a.data + i * a.row_stride;
      V sum = hn::LoadU(d, sums + i * stride + j);
#pragma GCC unroll 8
      for (int s = 0; s < kSteps; ++s) sum = hn::MulAdd(hn::Set(d, factors[s]), rows[s], sum);
      hn::StoreU(sum, d, sums + i * stride + j);
    }
  }
}

/// b streams past once, straight into registers. The part may be narrower than a vector.
template <class S>
void multiply_few_rows(const Gemm<S>& g, GemmPart part, Emit emit) {
  constexpr int64_t kSteps = 4096;
  constexpr int64_t kColumns = 4096;
  const bool by_dots = g.b.row_stride == 1 && (g.b.column_stride != 1 || g.n < 16);
  const int64_t m = part.rows;
  const Scratch<float> wide(m * round_up(std::min(kSteps, g.k), kWidth));
  const Scratch<float> sums(m * round_up(std::min(kColumns, part.columns), kWidth));
  for (int64_t done = 0; done < part.columns; done += kColumns) {
    const int64_t wanted = std::min(kColumns, part.columns - done);
    const int64_t n = by_dots ? wanted : std::max(wanted, kWidth);
    const int64_t column = std::min(part.column + done, g.n - n);
    const int64_t stride = by_dots ? n : round_up(n, kWidth);
    std::fill_n(sums.data(), m * stride, 0.0F);
    for (int64_t depth = 0; depth < g.k; depth += kSteps) {
      const int64_t steps = std::min(kSteps, g.k - depth);
      const MatrixView<float> a = widen(g.a.from(part.row, depth), m, steps, wide.data());
      const MatrixView<S> b = g.b.from(depth, column);
      if (by_dots) {
        for_each_dot(a, b, m, n, steps,
                     [&](int64_t i, int64_t j, float dot) { sums[i * n + j] += dot; });
        continue;
      }
      int64_t s = 0;
      for (; s + 8 <= steps; s += 8) add_rows<8>(a.from(0, s), b.from(s, 0), m, n, sums.data());
      for (; s < steps; ++s) add_rows<1>(a.from(0, s), b.from(s, 0), m, n, sums.data());
    }
    for (int64_t i = 0; i < m && stride != n; ++i) {
      float* const row = sums.data() + i * stride;
      std::memmove(row + n - kWidth, row + stride - kWidth, kWidth * sizeof(float));
    }
    emit({part.row, m, part.column + done, wanted},
         {sums.data() + (part.column + done - column), stride, 1});
  }
}

/// The float tiles, on an a and sums that are few enough to be held whole.
template <class S>
void multiply_packed(const Gemm<S>& g, const GemmPart& part, Emit emit) {
  const Scratch<float> wide(part.rows * round_up(g.k, kWidth));
  const Scratch<float> sums(part.rows * part.columns);
  const MatrixView<float> a = widen(g.a.from(part.row, 0), part.rows, g.k, wide.data());
  cpu::multiply_part<float>(
      {part.rows, g.n, g.k, a, {}, sums.data() - part.column, part.columns, {}, 1, g.packed_b},
      GemmMethod::kTiles, {0, part.rows, part.column, part.columns});
  emit(part, {sums.data(), part.columns, 1});
}

/// Covers a part with rectangles of about equal size, none larger than the given one.
template <class Visit>
void for_each_chunk(const GemmPart& part, int64_t rows, int64_t columns, const Visit& visit) {
  const auto even = [](int64_t size, int64_t most, int64_t unit) {
    return size <= most ? size : round_up(ceil_div(size, ceil_div(size, most)), unit);
  };
  rows = even(part.rows, rows, kTileRows);
  columns = even(part.columns, columns, kPanelWidth<float>);
  for (int64_t i = 0; i < part.rows; i += rows) {
    for (int64_t j = 0; j < part.columns; j += columns) {
      visit(GemmPart{part.row + i, std::min(rows, part.rows - i), part.column + j,
                     std::min(columns, part.columns - j)});
    }
  }
}

/// The sums of a chunk stay in float while the blocks of its depth go by. With a single block, only
/// a strip of them is needed at a time.
template <class S>
void multiply_tiles(const Gemm<S>& g, const GemmPart& part, Emit emit) {
  constexpr int64_t kStripRows = int64_t{8} * kTileRows;
  const int64_t max_steps = depth_block(g.k);
  const bool is_shallow = max_steps >= g.k;
  const int64_t fitting = cache_sizes().l2 / 2 / (std::max<int64_t>(max_steps, 128) * 4);
  const int64_t max_columns = round_up(fitting, kPanelWidth<float>);
  for_each_chunk(part, is_shallow ? part.rows : 1536, max_columns,
                 [&](const GemmPart& chunk) HWY_ATTR {
                   const int64_t n = chunk.columns;
                   const int64_t stride = round_up(n, kWidth);
                   const int64_t strip_rows = std::min(kStripRows, chunk.rows);
                   const Scratch<float> wide(strip_rows * round_up(max_steps, kWidth));
                   const Scratch<float> packed(max_steps * round_up(n, kPanelWidth<float>));
                   const Scratch<float> sums((is_shallow ? strip_rows : chunk.rows) * stride);
                   for (int64_t depth = 0; depth < g.k; depth += max_steps) {
                     const int64_t steps = std::min(max_steps, g.k - depth);
                     pack_panels(g.b.from(depth, chunk.column), steps, n, packed.data());
                     for (int64_t i = 0; i < chunk.rows; i += kStripRows) {
                       const int64_t rows = std::min(kStripRows, chunk.rows - i);
                       float* const c = sums.data() + (is_shallow ? 0 : i * stride);
                       const MatrixView<S> a = g.a.from(chunk.row + i, depth);
                       BlockProduct<float> block{rows,
                                                 stride,
                                                 steps,
                                                 widen(a, rows, steps, wide.data()),
                                                 Panels<float>::packed(packed.data(), steps),
                                                 c,
                                                 stride};
                       if (depth > 0) block.addend = {c, stride, 1};
                       if (a.row_stride == steps) {
                         block.upcoming = a.at(rows, 0);
                         block.upcoming_bytes = rows * steps * int64_t{sizeof(S)};
                       }
                       multiply_block(block);
                       if (depth + steps == g.k)
                         emit({chunk.row + i, rows, chunk.column, n}, {c, stride, 1});
                     }
                   }
                 });
}

void multiply_in_pairs(const Gemm<BFloat16>& g, const GemmPart& part, Emit emit) {
  for_each_chunk(part, 768, 256, [&](const GemmPart& chunk) {
    const int64_t stride = round_up(chunk.columns, kPairColumns);
    const Scratch<float> sums(round_up(chunk.rows, kPairRows) * stride);
    multiply_pairs(pair_instruction(), chunk.rows, chunk.columns, g.k, g.a.from(chunk.row, 0),
                   g.b.from(0, chunk.column), sums.data());
    emit(chunk, {sums.data(), stride, 1});
  });
}

template <class S>
void multiply_part(const Gemm<S>& g, Method method, const GemmPart& part, Emit emit) {
  if (method == Method::kFewRows) return multiply_few_rows(g, part, emit);
  if (method == Method::kFewColumns) {
    const auto turned = [](const GemmPart& p) {
      return GemmPart{p.column, p.columns, p.row, p.rows};
    };
    return multiply_few_rows<S>({g.n, g.m, g.k, g.b.transposed(), g.a.transposed()}, turned(part),
                                [&](const GemmPart& done, MatrixView<float> sums) {
                                  emit(turned(done), sums.transposed());
                                });
  }
  if constexpr (std::is_same_v<S, BFloat16>) {
    if (method == Method::kPairs) return multiply_in_pairs(g, part, emit);
  }
  (g.packed_b != nullptr ? multiply_packed<S> : multiply_tiles<S>)(g, part, emit);
}

/// Long sums with a small result: slices of them go to a buffer, and are then added up.
template <class S>
void multiply_in_slices(int64_t count, FunctionRef<Gemm<S>(int64_t)> products, int64_t slices) {
  const Gemm<S> first = products(0);
  const Method method = choose_method(first);
  const int64_t size = first.m * first.n;
  const Scratch<float> buffer(count * slices * size);
  parallel_tasks(count * slices, [&](int64_t task) {
    Gemm<S> g = products(task / slices);
    const int64_t start = g.k * (task % slices) / slices;
    g.k = g.k * (task % slices + 1) / slices - start;
    g.a = g.a.from(0, start);
    g.b = g.b.from(start, 0);
    multiply_part(g, method, {0, g.m, 0, g.n}, [&](const GemmPart& done, MatrixView<float> sums) {
      for (int64_t i = 0; i < done.rows; ++i) {
        float* const to = &buffer[task * size + (done.row + i) * g.n + done.column];
        for (int64_t j = 0; j < done.columns; ++j) to[j] = *sums.at(i, j);
      }
    });
  });
  static constexpr float kOne = 1;
  const Scratch<float> total(size);
  for (int64_t index = 0; index < count; ++index) {
    gemm_serial<float>({1,
                        size,
                        slices,
                        {&kOne, 0, 0},
                        {&buffer[index * slices * size], size, 1},
                        total.data(),
                        size});
    finish(products(index), {0, first.m, 0, first.n}, {total.data(), first.n, 1});
  }
}

template <class S>
void run(int64_t count, FunctionRef<Gemm<S>(int64_t)> products) {
  const Gemm<S> first = products(0);
  const int64_t slices = count_slices(count, first.m, first.n, first.k);
  if (slices > 1) return multiply_in_slices(count, products, slices);
  const Method method = choose_method(first);
  const auto multiply = [&](int64_t index, const GemmPart& part) {
    static constexpr float kZero = 0;
    const Gemm<S> g = products(index);
    const auto emit = [&](const GemmPart& done, MatrixView<float> sums) { finish(g, done, sums); };
    g.k == 0 ? emit(part, {&kZero, 0, 0}) : multiply_part(g, method, part, emit);
  };
  share_products(count, first.m, first.n, first.k, {kTileRows, kPanelWidth<float>},
                 available_threads(), multiply);
}

template <class S>
bool uses_packed_b(const Gemm<S>& g) {
  // With more rows, packing costs less than holding all of a and the sums in float.
  constexpr int64_t kMostRows = 192;
  return g.m <= kMostRows && choose_method(g) == Method::kTiles &&
         count_slices(1, g.m, g.n, g.k) == 1;
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

template <Narrow S>
void gemm_batched(int64_t count, FunctionRef<Gemm<S>(int64_t)> product) {
  SAMPAN_DISPATCH(run<S>)(count, product);
}

template <Narrow S>
bool uses_packed_b(const Gemm<S>& product) {
  return SAMPAN_DISPATCH(uses_packed_b<S>)(product);
}

template void gemm_batched(int64_t, FunctionRef<Gemm<Half>(int64_t)>);
template void gemm_batched(int64_t, FunctionRef<Gemm<BFloat16>(int64_t)>);
template bool uses_packed_b(const Gemm<Half>&);
template bool uses_packed_b(const Gemm<BFloat16>&);

}  // namespace sampan::cpu
#endif
