// The register tile and the packed layout, for kernels that run their own loops round a product.
// Include it after simd.h.

#if defined(SAMPAN_GEMM_KERNEL) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_GEMM_KERNEL
#undef SAMPAN_GEMM_KERNEL
#else
#define SAMPAN_GEMM_KERNEL
#endif

#include <algorithm>

#include "backends/cpu/gemm/gemm.h"
#include "backends/cpu/simd.h"
#include "core/int_math.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

/// A tile of the result is kTileRows by kTileVectors registers: elements of a are broadcast, so a
/// may have any strides, and rows of b are loaded.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kVectorRegisters / 8;
template <class T>
inline constexpr int64_t kPanelWidth = kTileVectors * kLanes<T>;

/// How many of the remaining rows the next tile takes. A tile of one or two rows has too few
/// independent sums to hide the latency of a multiply-add, so the last two tiles share the rows.
constexpr int64_t next_tile_rows(int64_t remaining) {
  if (remaining <= kTileRows) return remaining;
  return remaining < kTileRows + 4 ? (remaining + 1) / 2 : kTileRows;
}

/// How many steps of a sum of length k the tiles take at once. It decides the rounding, so it does
/// not follow the cache sizes.
constexpr int64_t depth_block(int64_t k) {
  constexpr int64_t kSteps = int64_t{128} * kTileVectors;
  if (k <= kSteps + kSteps / 2) return std::max<int64_t>(k, 1);
  return round_up(ceil_div(k, ceil_div(k, kSteps)), 16);
}

/// sum += a * b. Left to pick among the instruction's three forms, GCC rotates a full tile through
/// the registers and spills part of it.
template <class T>
HWY_INLINE void add_product(Vec<T> a, Vec<T> b, Vec<T>& sum) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  auto raw = sum.raw;  // An array element as the operand would keep its whole array in memory.
  if constexpr (sizeof(T) == 4) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  } else {
    asm("vfmadd231pd %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  }
  sum.raw = raw;
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// One step of a product: sums[i][j] += a[i * a_stride] * (j-th vector of b).
template <class T, int kRows, int kVectors>
HWY_INLINE void add_outer_product(const T* a, int64_t a_stride, const T* b,
                                  Vec<T> (&sums)[kRows][kVectors]) {
  const Tag<T> d;
  Vec<T> row[kVectors];
#pragma GCC unroll 16
  for (int j = 0; j < kVectors; ++j) row[j] = hn::LoadU(d, b + j * kLanes<T>);
#pragma GCC unroll 16
  for (int i = 0; i < kRows; ++i) {
    const Vec<T> factor = hn::Set(d, a[i * a_stride]);
#pragma GCC unroll 16
    for (int j = 0; j < kVectors; ++j) add_product<T>(factor, row[j], sums[i][j]);
  }
}

/// A matrix cut into panels of kPanelWidth columns: element (i, j) is at
/// data[j / kPanelWidth * panel_stride + i * row_stride + j % kPanelWidth].
/// Every row must be readable up to a whole number of vectors.
template <class T>
struct Panels {
  const T* data;
  int64_t row_stride;
  int64_t panel_stride;

  /// What pack_panels wrote for k rows.
  static Panels packed(const T* data, int64_t k) {
    return {data, kPanelWidth<T>, k * kPanelWidth<T>};
  }
  /// A row-major matrix where it lies.
  static Panels in_place(const T* data, int64_t row_stride) {
    return {data, row_stride, kPanelWidth<T>};
  }
};

/// c = alpha * a * b + addend with no blocking and no packing, for a b that fits in the cache.
/// The addend is optional, and its column stride is 0 or 1.
template <class T>
struct BlockProduct {
  int64_t m;
  int64_t n;
  int64_t k;
  MatrixView<T> a;
  Panels<T> b;
  T* c;
  int64_t c_stride;
  MatrixView<T> addend = {};
  T alpha = 1;
  /// Memory to bring into the cache meanwhile, a little at each step.
  const void* upcoming = nullptr;
  int64_t upcoming_bytes = 0;
};

template <class T>
void multiply_block(const BlockProduct<T>& product);

/// Writes the k by n matrix b as k * round_up(n, kPanelWidth) elements, padded with zeros up to a
/// whole vector. S is T, or a half type that is widened on the way.
template <class T, class S>
void pack_panels(MatrixView<S> b, int64_t k, int64_t n, T* packed);

/// Writes the k by n matrix b row by row, each padded with zeros up to a whole vector.
template <class T, class S>
void copy_padded(MatrixView<S> b, int64_t k, int64_t n, T* to, int64_t to_stride);

/// The same with no padding.
template <class T>
void copy_exactly(MatrixView<T> b, int64_t k, int64_t n, T* to, int64_t to_stride) {
  const int64_t whole = n / kLanes<T> * kLanes<T>;
  copy_padded(b, k, whole, to, to_stride);
  for (int64_t i = 0; i < k; ++i) {
    for (int64_t j = whole; j < n; ++j) to[i * to_stride + j] = *b.at(i, j);
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_GEMM_KERNEL
