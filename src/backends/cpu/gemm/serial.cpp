// One thread's share of a product: cache blocking round the register tiles.

#include "backends/cpu/gemm/serial.h"

#include <algorithm>
#include <numeric>

#include "runtime/allocator.h"
#include "runtime/parallel.h"

#define SAMPAN_SIMD_FILE "backends/cpu/gemm/serial.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/gemm/kernel-inl.h"
#include "backends/cpu/gemm/skinny-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPackedRows = int64_t{8} * kTileRows;

// The slice [depth, depth + steps) of the sums, for the columns from `column` that b holds.
template <class T>
BlockProduct<T> block_of(const Gemm<T>& g, int64_t depth, int64_t steps, int64_t column,
                         int64_t columns, Panels<T> b) {
  T* c = g.c + column;
  const MatrixView<T> addend =
      depth == 0 ? g.addend.from(0, column) : MatrixView<T>{c, g.c_stride, 1};
  return {g.m, columns, steps, g.a.from(0, depth), b, c, g.c_stride, addend, g.alpha};
}

// A tile of a column-major a takes a few bytes from each of many lines, which compete for the same
// cache sets. So it is first gathered, several tiles at a time in order to use the lines whole.
template <class T>
void multiply_gathering_a(const BlockProduct<T>& p) {
  const Scratch<T> packed(kPackedRows * p.k);
  for (int64_t row = 0, rows = 0; row < p.m; row += rows) {
    rows = p.m - row < kPackedRows + 4 && p.m - row > kPackedRows
               ? kPackedRows - kTileRows
               : std::min(kPackedRows, p.m - row);
    int64_t whole = 0;
    while (next_tile_rows(rows - whole) == kTileRows) whole += kTileRows;
    const int64_t rest = rows - whole;
    for (int64_t step = 0; step < p.k; ++step) {
      const T* from = p.a.data + row + step * p.a.column_stride;
      for (int64_t i = 0; i < kPackedRows; i += 64 / sizeof(T)) {
        __builtin_prefetch(from + 16 * p.a.column_stride + i);
      }
      T* to = packed.data() + step * kTileRows;
      for (int64_t i = 0; i < whole; i += kTileRows) {
        std::memcpy(to + i * p.k, from + i, kTileRows * sizeof(T));
      }
      for (int64_t i = 0; i < rest; ++i) packed[whole * p.k + step * rest + i] = from[whole + i];
    }
    BlockProduct<T> strip = p;
    strip.upcoming_bytes = 0;
    for (int64_t i = 0; i < rows; i += strip.m) {
      strip.m = i < whole ? kTileRows : rest;
      strip.a = {packed.data() + i * p.k, 1, strip.m};
      strip.c = p.c + (row + i) * p.c_stride;
      strip.addend = p.addend.from(row + i, 0);
      multiply_block(strip);
    }
  }
}

template <class T>
void multiply_any_a(const BlockProduct<T>& p) {
  const int64_t span = p.k * p.a.column_stride * static_cast<int64_t>(sizeof(T));
  if (p.a.row_stride == 1 && p.n > kPanelWidth<T> && span > cache_sizes().l1) {
    multiply_gathering_a(p);
  } else {
    multiply_block(p);
  }
}

// Reads b where it lies, except for a last part-vector, which must not be overrun.
template <class T>
void multiply_in_place(const Gemm<T>& g, int64_t depth, int64_t steps, int64_t column,
                       int64_t columns) {
  const int64_t direct =
      columns % kLanes<T> == 0 ? columns : columns / kPanelWidth<T> * kPanelWidth<T>;
  if (direct > 0) {
    const auto b = Panels<T>::in_place(g.b.at(depth, column), g.b.row_stride);
    multiply_any_a(block_of(g, depth, steps, column, direct, b));
  }
  if (direct == columns) return;
  const Scratch<T> edge(steps * kPanelWidth<T>);
  pack_panels(g.b.from(depth, column + direct), steps, columns - direct, edge.data());
  multiply_any_a(block_of(g, depth, steps, column + direct, columns - direct,
                          Panels<T>::packed(edge.data(), steps)));
}

// `packed_n` is the padded width of the whole matrix that packed_b is a part of.
template <class T>
void multiply_tiles(const Gemm<T>& g, int64_t packed_n, int64_t first_column) {
  constexpr int64_t kSize = sizeof(T);
  const int64_t max_steps = depth_block(g.k);
  // A block of b takes half of L2. Ready-packed blocks are smaller, to leave room for the next.
  const int64_t block_bytes = cache_sizes().l2 / (g.packed_b == nullptr ? 2 : 4);
  const int64_t panels = ceil_div(g.n, kPanelWidth<T>);
  const int64_t fitting = std::max<int64_t>(1, block_bytes / (max_steps * kPanelWidth<T> * kSize));
  const int64_t max_columns = ceil_div(panels, ceil_div(panels, fitting)) * kPanelWidth<T>;
  const bool in_place =
      g.b.column_stride == 1 &&
      (g.m <= kTileRows || max_steps * g.b.row_stride * kSize <= cache_sizes().l1 / 2);
  const Scratch<T> buffer(g.packed_b != nullptr || in_place ? 0 : max_steps * max_columns);

  for (int64_t depth = 0; depth < g.k; depth += max_steps) {
    const int64_t steps = std::min(max_steps, g.k - depth);
    for (int64_t column = 0; column < g.n; column += max_columns) {
      const int64_t columns = std::min(max_columns, g.n - column);
      if (g.packed_b != nullptr) {
        const T* b = g.packed_b + depth * packed_n + (first_column + column) * steps;
        auto block = block_of(g, depth, steps, column, columns, Panels<T>::packed(b, steps));
        const int64_t next_steps = std::min(max_steps, g.k - depth - steps);
        if (column + columns < g.n || next_steps == 0) {
          block.upcoming = b + columns * steps;
        } else {
          block.upcoming = g.packed_b + (depth + steps) * packed_n + first_column * next_steps;
        }
        block.upcoming_bytes = max_columns * steps * kSize;
        multiply_any_a(block);
      } else if (in_place) {
        multiply_in_place(g, depth, steps, column, columns);
      } else {
        pack_panels(g.b.from(depth, column), steps, columns, buffer.data());
        multiply_any_a(
            block_of(g, depth, steps, column, columns, Panels<T>::packed(buffer.data(), steps)));
      }
    }
  }
}

// The transposed product, in which b is the operand that needs no packing. It gives the same bits.
template <class T>
void multiply_swapped(const Gemm<T>& g) {
  constexpr int64_t kColumns = std::lcm(int64_t{kTileRows}, kLanes<T>);
  const int64_t max_steps = depth_block(g.k);
  const int64_t lanes = round_up(g.m, kLanes<T>);
  const int64_t padded = round_up(g.m, kPanelWidth<T>);
  const Scratch<T> packed(g.k * padded);
  for (int64_t depth = 0; depth < g.k; depth += max_steps) {
    pack_panels(g.a.from(0, depth).transposed(), std::min(max_steps, g.k - depth), g.m,
                &packed[depth * padded]);
  }
  const Scratch<T> sums(kColumns * lanes);
  for (int64_t column = 0; column < g.n; column += kColumns) {
    const int64_t columns = std::min(kColumns, g.n - column);
    for (int64_t first = 0, rows = 0; first < columns; first += rows) {
      rows = next_tile_rows(columns - first);
      const Gemm<T> strip{.m = rows,
                          .a = g.b.from(0, column + first).transposed(),
                          .b = {},
                          .c = &sums[first * lanes],
                          .c_stride = lanes,
                          .addend = g.addend.from(0, column + first).transposed(),
                          .alpha = g.alpha};
      for (int64_t depth = 0; depth < g.k; depth += max_steps) {
        const int64_t steps = std::min(max_steps, g.k - depth);
        auto block = block_of(strip, depth, steps, 0, lanes,
                              Panels<T>::packed(&packed[depth * padded], steps));
        block.upcoming = strip.a.at(rows, depth * kTileRows);
        block.upcoming_bytes = kTileRows * steps * int64_t{sizeof(T)};
        multiply_block(block);
      }
    }
    copy_exactly<T>({sums.data(), 1, lanes}, g.m, columns, g.c + column, g.c_stride);
  }
}

// With few rows, turning b round takes longer than turning a and the result.
template <class T>
bool is_better_swapped(const Gemm<T>& g) {
  if (g.packed_b != nullptr || g.b.row_stride != 1 || g.b.column_stride == 1 ||
      (g.addend.data != nullptr && g.addend.row_stride != 0) ||
      g.k * round_up(g.m, kPanelWidth<T>) * int64_t{sizeof(T)} > cache_sizes().l2 / 2) {
    return false;
  }
  const int64_t lanes = round_up(g.m, kLanes<T>);
  const int64_t rows = lanes + lanes % kPanelWidth<T> / 2;
  return (rows - g.m) * g.n * g.k + kPackCost * g.m * (g.k + g.n) < kPackCost * g.n * g.k;
}

template <class T>
void multiply_part(const Gemm<T>& whole, GemmMethod method, const GemmPart& part) {
  Gemm<T> g = whole;
  g.m = part.rows;
  g.n = part.columns;
  g.a = g.a.from(part.row, 0);
  g.b = g.b.from(0, part.column);
  g.c += part.row * g.c_stride + part.column;
  g.addend = g.addend.from(part.row, part.column);
  switch (method) {
    case GemmMethod::kTiles:
      if (g.k <= kStreams && g.b.column_stride == 1 && g.n >= 32 * kLanes<T>) {
        return multiply_shallow(g);
      }
      if (is_better_swapped(g)) return multiply_swapped(g);
      return multiply_tiles(g, round_up(whole.n, kPanelWidth<T>), part.column);
    case GemmMethod::kRowSweep:
      return sweep_rows(g);
    case GemmMethod::kDotsOfRows:
      return multiply_by_dots(g, 1);
    case GemmMethod::kDotsOfColumns:
      return multiply_by_dots<T>({g.n, g.m, g.k, g.b.transposed(), g.a.transposed(), g.c, 1,
                                  g.addend.transposed(), g.alpha},
                                 g.c_stride);
  }
}

template <class T>
void pack_matrix(MatrixView<T> b, int64_t k, int64_t n, T* packed) {
  constexpr int64_t kColumns = 256;
  const int64_t max_steps = depth_block(k);
  const int64_t across = ceil_div(n, kColumns);
  parallel_tasks(ceil_div(k, max_steps) * across, [&](int64_t task) {
    const int64_t depth = task / across * max_steps;
    const int64_t column = task % across * kColumns;
    const int64_t steps = std::min(max_steps, k - depth);
    pack_panels(b.from(depth, column), steps, std::min(kColumns, n - column),
                packed + depth * round_up(n, kPanelWidth<T>) + column * steps);
  });
}

template <class T>
TileShape tile_shape() {
  return {kTileRows, kPanelWidth<T>};
}

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sampan::cpu {

template <class T>
TileShape tile_shape() {
  return SAMPAN_DISPATCH(tile_shape<T>)();
}

template <class T>
void multiply_part(const Gemm<T>& product, GemmMethod method, const GemmPart& part) {
  SAMPAN_DISPATCH(multiply_part<T>)(product, method, part);
}

template <class T>
int64_t packed_size(int64_t k, int64_t n) {
  return k * round_up(n, tile_shape<T>().columns);
}

template <class T>
void pack_matrix(MatrixView<T> b, int64_t k, int64_t n, T* packed) {
  SAMPAN_DISPATCH(pack_matrix<T>)(b, k, n, packed);
}

template TileShape tile_shape<float>();
template TileShape tile_shape<double>();
template void multiply_part(const Gemm<float>&, GemmMethod, const GemmPart&);
template void multiply_part(const Gemm<double>&, GemmMethod, const GemmPart&);
template int64_t packed_size<float>(int64_t, int64_t);
template int64_t packed_size<double>(int64_t, int64_t);
template void pack_matrix(MatrixView<float>, int64_t, int64_t, float*);
template void pack_matrix(MatrixView<double>, int64_t, int64_t, double*);

}  // namespace sampan::cpu
#endif
