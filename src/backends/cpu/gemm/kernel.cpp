#include <algorithm>
#include <array>
#include <utility>

#include "core/int_math.h"

#define SAMPAN_SIMD_FILE "backends/cpu/gemm/kernel.cpp"
#include "backends/cpu/simd.h"
// Per-target headers follow simd.h.
#include "backends/cpu/gemm/kernel-inl.h"
#include "backends/cpu/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

constexpr int kUnroll = 4;

struct Prefetcher {
  const char* next;
  int64_t step;
};

template <class T, int kRows, int kVectors, class Addend>
HWY_INLINE void store_tile(const Vec<T> (&sums)[kRows][kVectors], T alpha, T* c, int64_t c_stride,
                           const Addend& addend) {
  const Tag<T> d;
  const Vec<T> scale = hn::Set(d, alpha);
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) {
      const int64_t column = j * kLanes<T>;
      hn::StoreU(hn::MulAdd(sums[i][j], scale, addend(i, column)), d, c + i * c_stride + column);
    }
  }
}

// A row of tiles, from `row` down, over p.n columns that fill them exactly.
template <class T, int kRows, int kVectors>
void multiply_strip(const BlockProduct<T>& p, int64_t row, Prefetcher& prefetcher) {
  const Tag<T> d;
  const int64_t a_stride = p.a.row_stride;
  const int64_t a_step = p.a.column_stride;
  const int64_t b_step = p.b.row_stride;
  const T* panel = p.b.data;
  int64_t next_row = row + kRows;
  for (int64_t column = 0; column < p.n; column += kPanelWidth<T>, panel += p.b.panel_stride) {
    T* c = p.c + row * p.c_stride + column;
    Vec<T> sums[kRows][kVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kRows; ++i) {
#pragma GCC unroll 16
      for (int j = 0; j < kVectors; ++j) {
        sums[i][j] = hn::Zero(d);
        if (j * HWY_MAX_BYTES % 64 == 0) __builtin_prefetch(c + i * p.c_stride + j * kLanes<T>);
      }
    }

    const T* a = p.a.at(row, 0);
    const T* b = panel;
    // With nothing else to fetch, each tile fetches a row of a for the next strip.
    const bool fetch_a = prefetcher.step == 0;
    if (fetch_a) {
      prefetcher.next = reinterpret_cast<const char*>(p.a.at(std::min(next_row, p.m - 1), 0));
      next_row = std::min(next_row + 1, row + kRows + kTileRows - 1);
    }
    const int64_t pace = fetch_a ? a_step * kUnroll * int64_t{sizeof(T)} : prefetcher.step;
    const char* upcoming = prefetcher.next;
    for (int64_t rounds = p.k / kUnroll; rounds > 0; --rounds, upcoming += pace) {
      __builtin_prefetch(upcoming, 0, 2);
#pragma GCC unroll 4
      for (int step = 0; step < kUnroll; ++step, a += a_step, b += b_step) {
        // Hides how the pointer moves, or the compiler keeps a counter for each row and step.
        asm("" : "+r"(a), "+r"(b));
        add_outer_product(a, a_stride, b, sums);
      }
    }
    prefetcher.next = upcoming;
    for (int64_t rest = p.k % kUnroll; rest > 0; --rest, a += a_step, b += b_step) {
      add_outer_product(a, a_stride, b, sums);
    }

    const MatrixView<T> addend = p.addend.from(row, column);
    if (addend.data == nullptr) {
      store_tile(sums, p.alpha, c, p.c_stride, [&](int, int64_t) HWY_ATTR { return hn::Zero(d); });
    } else if (addend.column_stride == 0) {
      store_tile(sums, p.alpha, c, p.c_stride,
                 [&](int i, int64_t) HWY_ATTR { return hn::Set(d, *addend.at(i, 0)); });
    } else {
      store_tile(sums, p.alpha, c, p.c_stride,
                 [&](int i, int64_t j) HWY_ATTR { return hn::LoadU(d, addend.at(i, 0) + j); });
    }
  }
}

template <class T, size_t... kIndex>
constexpr auto strip_table(std::index_sequence<kIndex...>) {
  return std::array{&multiply_strip<T, kIndex / kTileVectors + 1, kIndex % kTileVectors + 1>...};
}

template <class T>
HWY_INLINE void run_strip(const BlockProduct<T>& p, int64_t row, int64_t rows, int64_t vectors,
                          Prefetcher& prefetcher) {
  static constexpr auto kStrips =
      strip_table<T>(std::make_index_sequence<size_t{kTileRows} * kTileVectors>());
  kStrips[(rows - 1) * kTileVectors + vectors - 1](p, row, prefetcher);
}

// The last panel, where it ends inside a vector: the tile goes through a buffer.
template <class T>
void multiply_ragged(const BlockProduct<T>& p, int64_t row, int64_t rows, Prefetcher& prefetcher) {
  const Tag<T> d;
  HWY_ALIGN T tile[kTileRows * kPanelWidth<T>];
  run_strip<T>({rows, p.n, p.k, p.a.from(row, 0), p.b, tile, kPanelWidth<T>}, 0, rows,
               ceil_div(p.n, kLanes<T>), prefetcher);
  for (int64_t j = 0; j < p.n; j += kLanes<T>) {
    const int64_t count = std::min(kLanes<T>, p.n - j);
    for (int64_t i = 0; i < rows; ++i) {
      Vec<T> addend = hn::Zero(d);
      if (const T* from = p.addend.from(row + i, j).data) {
        addend = p.addend.column_stride == 0 ? hn::Set(d, *from) : load_n(d, from, count);
      }
      const Vec<T> sum = hn::Load(d, tile + i * kPanelWidth<T> + j);
      store_n(hn::MulAdd(sum, hn::Set(d, p.alpha), addend), d, p.c + (row + i) * p.c_stride + j,
              count);
    }
  }
}

template <class T, class S>
void copy_rows(MatrixView<S> b, int64_t k, int64_t n, T* packed, int64_t row_stride,
               int64_t panel_stride) {
  const Tag<T> d;
  constexpr int64_t kWidth = kPanelWidth<T>;
  // A few rows at a time: reads stay sequential, and writes do not hop between panels at each line.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t first = 0; first < k; first += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, k - first);
    for (int64_t column = 0; column < n; column += kWidth) {
      const S* from = b.data + first * b.row_stride + column;
      T* to = packed + column / kWidth * panel_stride + first * row_stride;
      const int64_t width = std::min(kWidth, n - column);
      for (int64_t i = 0; i < rows; ++i, from += b.row_stride, to += row_stride) {
        __builtin_prefetch(from + kRowsAtOnce * b.row_stride, 0, 2);
        if (width == kWidth) {
#pragma GCC unroll 4
          for (int64_t j = 0; j < kWidth; j += kLanes<T>) {
            hn::StoreU(load_wide(d, from + j), d, to + j);
          }
        } else {
          for (int64_t j = 0; j < width; j += kLanes<T>) {
            hn::StoreU(load_n(d, from + j, std::min(kLanes<T>, width - j)), d, to + j);
          }
        }
      }
    }
  }
}

template <class T, class S>
void copy_panels(MatrixView<S> b, int64_t k, int64_t n, T* packed, int64_t row_stride,
                 int64_t panel_stride) {
  if (b.column_stride == 1 || n == 1) return copy_rows(b, k, n, packed, row_stride, panel_stride);
  const Tag<T> d;
  for (int64_t column = 0; column < n; column += kLanes<T>) {
    T* to = packed + column / kPanelWidth<T> * panel_stride + column % kPanelWidth<T>;
    const int64_t width = std::min(kLanes<T>, n - column);
    int64_t i = 0;
    if (b.row_stride == 1 && width == kLanes<T>) {
      for (; i + kLanes<T> <= k; i += kLanes<T>) {
        for (int64_t j = 0; i % (64 / sizeof(S)) == 0 && j < kLanes<T>; ++j) {
          __builtin_prefetch(b.at(i, column + kLanes<T> + j), 0, 2);
        }
        constexpr int kCount = 16 / sizeof(T);
#pragma GCC unroll 4
        for (int64_t j = 0; j < kLanes<T>; j += kCount) {
          Vec<T> rows[kCount];
          load_columns(d, b.at(i + j, column), b.column_stride, rows);
#pragma GCC unroll 4
          for (int r = 0; r < kCount; ++r) hn::StoreU(rows[r], d, to + (i + j + r) * row_stride);
        }
      }
    }
    for (; i < k; ++i) {
      hn::StoreU(hn::Zero(d), d, to + i * row_stride);
      for (int64_t j = 0; j < width; ++j) to[i * row_stride + j] = *b.at(i, column + j);
    }
  }
}

}  // namespace

template <class T>
void multiply_block(const BlockProduct<T>& p) {
  const int64_t panels = p.n / kPanelWidth<T>;
  BlockProduct<T> whole = p;
  whole.n = panels * kPanelWidth<T>;
  BlockProduct<T> edge = p;
  edge.n = p.n - whole.n;
  edge.b.data += panels * p.b.panel_stride;
  edge.c += whole.n;
  edge.addend = p.addend.from(0, whole.n);

  Prefetcher prefetcher{reinterpret_cast<const char*>(p.b.data), 0};
  if (p.upcoming_bytes > 0) {
    const int64_t rounds = ceil_div(p.m, kTileRows) * panels * (p.k / kUnroll);
    prefetcher = {static_cast<const char*>(p.upcoming),
                  std::min<int64_t>(64, ceil_div(p.upcoming_bytes, rounds + 1))};
  }
  for (int64_t row = 0, rows = 0; row < p.m; row += rows) {
    rows = next_tile_rows(p.m - row);
    if (panels > 0) run_strip(whole, row, rows, kTileVectors, prefetcher);
    if (edge.n % kLanes<T> != 0) {
      multiply_ragged(edge, row, rows, prefetcher);
    } else if (edge.n > 0) {
      run_strip(edge, row, rows, edge.n / kLanes<T>, prefetcher);
    }
  }
}

template <class T, class S>
void pack_panels(MatrixView<S> b, int64_t k, int64_t n, T* packed) {
  copy_panels(b, k, n, packed, kPanelWidth<T>, k * kPanelWidth<T>);
}

template <class T, class S>
void copy_padded(MatrixView<S> b, int64_t k, int64_t n, T* to, int64_t to_stride) {
  copy_panels(b, k, n, to, to_stride, kPanelWidth<T>);
}

template void multiply_block(const BlockProduct<float>&);
template void multiply_block(const BlockProduct<double>&);
template void pack_panels(MatrixView<float>, int64_t, int64_t, float*);
template void pack_panels(MatrixView<double>, int64_t, int64_t, double*);
template void pack_panels(MatrixView<Half>, int64_t, int64_t, float*);
template void copy_padded(MatrixView<Half>, int64_t, int64_t, float*, int64_t);
template void pack_panels(MatrixView<BFloat16>, int64_t, int64_t, float*);
template void copy_padded(MatrixView<BFloat16>, int64_t, int64_t, float*, int64_t);
template void copy_padded(MatrixView<float>, int64_t, int64_t, float*, int64_t);
template void copy_padded(MatrixView<double>, int64_t, int64_t, double*, int64_t);

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
