// Chooses how a product is computed, and divides it among threads.

#include "backends/cpu/gemm/gemm.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "backends/cpu/gemm/serial.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"

namespace sampan::cpu {
namespace {

template <class T>
using Products = FunctionRef<Gemm<T>(int64_t)>;

// Costs are in multiply-adds of the register tile. A task below this is not worth handing over.
constexpr int64_t kMinTaskCost = 1 << 16;
constexpr int64_t kReadCost = 6;
constexpr int64_t kWriteCost = 6;
// Roughly the width of a cached block of b, for each of which a is read anew.
constexpr int64_t kColumnsPerRead = 256;

// In floating point, since broadcast operands can describe more work than 64 bits count.
double cost_of(int64_t m, int64_t n, int64_t k) {
  const auto rows = static_cast<double>(m);
  const auto columns = static_cast<double>(n);
  const double reads = rows * static_cast<double>(ceil_div(n, kColumnsPerRead));
  return (rows * columns + kPackCost * columns + kReadCost * reads) * static_cast<double>(k) +
         kWriteCost * rows * columns;
}

template <class T>
GemmMethod choose_method(const Gemm<T>& g) {
  // A shorter dot product spends its time adding up lanes.
  if (g.k >= 16) {
    if (g.n <= kSkinny && g.n <= g.m && g.a.column_stride == 1) return GemmMethod::kDotsOfColumns;
    if (g.m <= kSkinny && g.b.row_stride == 1) return GemmMethod::kDotsOfRows;
  }
  const bool long_rows = g.b.column_stride == 1 && g.n > 128;
  return g.m <= kSkinny && long_rows ? GemmMethod::kRowSweep : GemmMethod::kTiles;
}

// Few columns leave most lanes idle, but make few rows of the transposed product.
template <class T>
bool better_transposed(const Gemm<T>& g) {
  return g.n <= kSkinny && g.m > 2 * kSkinny && g.k >= 16 && g.a.row_stride == 1 &&
         g.a.column_stride != 1;
}

struct Grid {
  int64_t down = 1;
  int64_t across = 1;
};

// Finer parts repeat more packing and reading; coarser ones leave less for an idle thread to steal.
Grid choose_grid(int64_t count, int64_t m, int64_t n, int64_t k, TileShape tile, int64_t threads) {
  const int64_t tile_rows = ceil_div(m, tile.rows);
  const int64_t panels = ceil_div(n, tile.columns);
  const auto time_of = [&](Grid grid) {
    const double task = cost_of(std::min(m, ceil_div(tile_rows, grid.down) * tile.rows),
                                std::min(n, ceil_div(panels, grid.across) * tile.columns), k);
    const int64_t rounds = ceil_div(count * grid.down * grid.across, threads);
    return (task + kMinTaskCost / 16.0) * (static_cast<double>(rounds) + 0.1);
  };
  Grid best;
  double best_time = time_of(best);
  const double most_parts = cost_of(m, n, k) / kMinTaskCost;
  const int64_t fewest = threads / std::gcd(threads, count);
  const int64_t most = std::max(fewest, 8 * threads / count);
  for (int64_t wanted = fewest; wanted <= most; wanted *= 2) {
    const auto parts = static_cast<int64_t>(std::min(static_cast<double>(wanted), most_parts));
    for (int64_t few = 1; few * few <= parts; ++few) {
      for (const int64_t down : {few, parts / few}) {
        const int64_t rows = std::min(down, tile_rows);
        const Grid grid{rows, std::min(parts / rows, panels)};
        if (const double time = time_of(grid); time < best_time) {
          best = grid;
          best_time = time;
        }
      }
    }
  }
  return best;
}

// Setting up a tile takes longer than all of a product like 3 by 3 by 3.
bool is_tiny(int64_t m, int64_t n, int64_t k) { return m * n <= 16 && k <= 8; }

template <class T>
void multiply_tiny(const Gemm<T>& g) {
  for (int64_t i = 0; i < g.m; ++i) {
    for (int64_t j = 0; j < g.n; ++j) {
      T sum = 0;
      for (int64_t step = 0; step < g.k; ++step) sum += *g.a.at(i, step) * *g.b.at(step, j);
      const T base = g.addend.data == nullptr ? T{0} : *g.addend.at(i, j);
      g.c[i * g.c_stride + j] = g.alpha * sum + base;
    }
  }
}

// `first` is the first product; the others may only be shorter in k.
template <class T>
void run_parts(int64_t count, const Gemm<T>& first, Products<T> products, int64_t threads) {
  const GemmMethod method = choose_method(first);
  const bool tiny = is_tiny(first.m, first.n, first.k);
  share_products(count, first.m, first.n, first.k, tile_shape<T>(), threads,
                 [&](int64_t index, const GemmPart& part) {
                   tiny ? multiply_tiny(products(index))
                        : multiply_part(products(index), method, part);
                 });
}

// c = alpha * sums + addend, with either one absent.
template <class T>
void finish(const Gemm<T>& g, MatrixView<T> sums) {
  for (int64_t i = 0; i < g.m; ++i) {
    T* c = g.c + i * g.c_stride;
    for (int64_t j = 0; j < g.n; ++j) {
      const T base = g.addend.data == nullptr ? T{0} : *g.addend.at(i, j);
      c[j] = sums.data == nullptr ? base : g.alpha * *sums.at(i, j) + base;
    }
  }
}

// Computes slices of the sums, or their transpose, in a buffer, and then adds them up.
template <class T>
void run_buffered(int64_t count, const Gemm<T>& first, Products<T> products, int64_t slices,
                  int64_t threads) {
  const bool transpose = better_transposed(first);
  const int64_t size = first.m * first.n;
  const int64_t depth = round_up(ceil_div(first.k, slices), 16);
  slices = ceil_div(first.k, depth);
  const Scratch<T> buffer(count * slices * size);
  const auto slice = [&](int64_t index) -> Gemm<T> {
    const Gemm<T> g = products(index / slices);
    const int64_t start = index % slices * depth;
    const int64_t k = std::min(depth, g.k - start);
    const MatrixView<T> a = g.a.from(0, start);
    const MatrixView<T> b = g.b.from(start, 0);
    T* c = buffer.data() + index * size;
    if (transpose) return {g.n, g.m, k, b.transposed(), a.transposed(), c, g.m};
    return {g.m, g.n, k, a, b, c, g.n};
  };
  run_parts<T>(count * slices, slice(0), slice, threads);

  static constexpr T kOne = 1;
  const Scratch<T> total(size);
  for (int64_t index = 0; index < count; ++index) {
    const Gemm<T> g = products(index);
    const MatrixView<T> sums{buffer.data() + index * slices * size, size, 1};
    const bool direct = !transpose && g.c_stride == g.n && g.addend.data == nullptr && g.alpha == 1;
    // A row of ones times the slices is their sum.
    multiply_part<T>({1, size, slices, {&kOne, 0, 0}, sums, direct ? g.c : total.data(), size},
                     GemmMethod::kTiles, {0, 1, 0, size});
    if (!direct) finish<T>(g, {total.data(), transpose ? 1 : g.n, transpose ? g.m : 1});
  }
}

// Threads that divided the columns would each read short pieces of b, so they divide its rows.
int64_t count_sweeps(int64_t count, int64_t n, int64_t k) {
  constexpr int64_t kMinElements = 1 << 16;
  constexpr int64_t kMinDepth = 64;
  constexpr int64_t kMaxSweeps = 16;
  const int64_t most = std::min({k / kMinDepth, k / ceil_div(kMinElements, n), kMaxSweeps / count});
  return static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(most, 1)));
}

template <class T>
void run(int64_t count, Products<T> products, bool parallel) {
  if (count == 0) return;
  const Gemm<T> first = products(0);
  if (first.m == 0 || first.n == 0) return;
  const bool strided_addend = first.addend.column_stride != 0 && first.addend.column_stride != 1;
  if (first.k == 0 || strided_addend) {
    for (int64_t index = 0; index < count; ++index) finish(products(index), {});
    if (first.k == 0) return;
    const auto accumulating = [&](int64_t index) {
      Gemm<T> g = products(index);
      g.addend = {g.c, g.c_stride, 1};
      return g;
    };
    return run<T>(count, accumulating, parallel);
  }
  const int64_t threads = parallel ? available_threads() : 1;
  int64_t slices = parallel ? count_slices(count, first.m, first.n, first.k) : 1;
  if (parallel && choose_method(first) == GemmMethod::kRowSweep) {
    slices = std::max(slices, count_sweeps(count, first.n, first.k));
  }
  if (slices > 1 || better_transposed(first)) {
    run_buffered(count, first, products, slices, threads);
  } else {
    run_parts(count, first, products, threads);
  }
}

}  // namespace

int64_t count_slices(int64_t count, int64_t m, int64_t n, int64_t k) {
  constexpr int64_t kSmallResult = 1 << 14;
  constexpr int64_t kMinDepth = 512;
  constexpr int64_t kMaxSlices = 64;
  // A wide result divides well by columns, and may have a ready-packed b.
  if (k < 2 * kMinDepth || count * m * n > kSmallResult || k < 4 * n) return 1;
  const auto affordable = static_cast<int64_t>(std::min(cost_of(m, n, k) / kMinTaskCost, 1e9));
  return static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::clamp<int64_t>(affordable, 1, std::min(k / kMinDepth, kMaxSlices))));
}

void share_products(int64_t count, int64_t m, int64_t n, int64_t k, TileShape tile, int64_t threads,
                    FunctionRef<void(int64_t, const GemmPart&)> multiply) {
  const double cost = cost_of(m, n, k);
  const auto run_whole = [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) multiply(i, {0, m, 0, n});
  };
  if (threads == 1) return run_whole(0, count);
  if (cost < 2 * kMinTaskCost) {
    return parallel_for(count, 1 + static_cast<int64_t>(kMinTaskCost / (cost + 1024)), run_whole);
  }
  const Grid grid = choose_grid(count, m, n, k, tile, threads);
  const auto cut = [](int64_t size, int64_t unit, int64_t index, int64_t pieces) {
    return std::min(size, ceil_div(size, unit) * index / pieces * unit);
  };
  parallel_tasks(count * grid.down * grid.across, [&](int64_t task) {
    const int64_t i = task / grid.across % grid.down;
    const int64_t j = task % grid.across;
    const int64_t row = cut(m, tile.rows, i, grid.down);
    const int64_t column = cut(n, tile.columns, j, grid.across);
    multiply(task / (grid.down * grid.across),
             {row, cut(m, tile.rows, i + 1, grid.down) - row, column,
              cut(n, tile.columns, j + 1, grid.across) - column});
  });
}

template <class T>
void gemm(const Gemm<T>& product) {
  run<T>(1, [&](int64_t) { return product; }, true);
}

template <class T>
void gemm_batched(int64_t count, FunctionRef<Gemm<T>(int64_t)> product) {
  run(count, product, true);
}

template <class T>
void gemm_serial(const Gemm<T>& product) {
  run<T>(1, [&](int64_t) { return product; }, false);
}

template <class T>
bool uses_packed_b(const Gemm<T>& g) {
  return choose_method(g) == GemmMethod::kTiles && !better_transposed(g) &&
         count_slices(1, g.m, g.n, g.k) == 1;
}

template void gemm(const Gemm<float>&);
template void gemm(const Gemm<double>&);
template void gemm_batched(int64_t, FunctionRef<Gemm<float>(int64_t)>);
template void gemm_batched(int64_t, FunctionRef<Gemm<double>(int64_t)>);
template void gemm_serial(const Gemm<float>&);
template void gemm_serial(const Gemm<double>&);
template bool uses_packed_b(const Gemm<float>&);
template bool uses_packed_b(const Gemm<double>&);

}  // namespace sampan::cpu
