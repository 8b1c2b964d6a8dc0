// Compiles the including file once for each instruction set, and gives it the shared vector
// helpers.
//
//   #include "runtime/parallel.h"                      // ordinary headers first
//   #define SAMPAN_SIMD_FILE "backends/cpu/twice.cpp"  // this file
//   #include "backends/cpu/simd.h"                     // then any *-inl.h
//   HWY_BEFORE_NAMESPACE();
//   namespace sampan::cpu::HWY_NAMESPACE {
//   template <class T> void twice(T* x, int64_t n) {   // n <= kLanes<T>
//     const Tag<T> d;
//     store_n(hn::Add(load_n(d, x, n), load_n(d, x, n)), d, x, n);
//   }
//   }
//   HWY_AFTER_NAMESPACE();
//   #if HWY_ONCE
//   namespace sampan::cpu { void twice(float* x, int n) { SAMPAN_DISPATCH(twice<float>)(x, n); } }
//   #endif
//
// A lambda that touches vectors needs HWY_ATTR after its parameters. A header of per-target code
// (*-inl.h) is guarded like the second half of this file, not with #pragma once.

#ifndef SAMPAN_SIMD_CONFIGURED
#define SAMPAN_SIMD_CONFIGURED

#include <cstdint>
#include <cstring>

#include "backends/cpu/isa.h"

/// The address of a per-target function, in the version for isa().
#if defined(__x86_64__)
#define HWY_DISABLE_PCLMUL_AES
#define HWY_BASELINE_TARGETS HWY_SSE4
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4))
#define SAMPAN_DISPATCH(...)                                  \
  (::sampan::cpu::isa() == ::sampan::cpu::Isa::kAvx2          \
       ? &::sampan::cpu::N_AVX2::__VA_ARGS__                  \
       : (::sampan::cpu::isa() == ::sampan::cpu::Isa::kAvx512 \
              ? &::sampan::cpu::N_AVX3::__VA_ARGS__           \
              : &::sampan::cpu::N_SSE4::__VA_ARGS__))
#else
#define HWY_COMPILE_ONLY_STATIC
#define SAMPAN_DISPATCH(...) (&::sampan::cpu::HWY_NAMESPACE::__VA_ARGS__)
#endif

#ifdef SAMPAN_SIMD_FILE
#define HWY_TARGET_INCLUDE SAMPAN_SIMD_FILE
#include <hwy/foreach_target.h>
#endif

#endif  // SAMPAN_SIMD_CONFIGURED

#include <hwy/highway.h>

#if defined(SAMPAN_SIMD_HELPERS) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_SIMD_HELPERS
#undef SAMPAN_SIMD_HELPERS
#else
#define SAMPAN_SIMD_HELPERS
#endif

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// Every target has vectors of a fixed size, so they may sit in arrays and structs.
template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vec = hn::Vec<Tag<T>>;
template <class T>
inline constexpr int64_t kLanes = HWY_MAX_BYTES / sizeof(T);

inline constexpr int kVectorRegisters = HWY_ARCH_X86 && HWY_MAX_BYTES < 64 ? 16 : 32;

/// Whether masked loads and stores of this lane type leave the masked-off memory alone.
template <class T>
inline constexpr bool kHasMaskedAccess =
    HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_AVX2 && sizeof(T) >= 4);

/// The first n lanes (0 <= n <= lanes) from memory, then zeros. Reads nothing past them.
template <class D>
HWY_INLINE hn::Vec<D> load_n(D d, const hn::TFromD<D>* from, int64_t n) {
  using T = hn::TFromD<D>;
  if constexpr (kHasMaskedAccess<T> && sizeof(hn::Vec<D>) >= 32) {
    return hn::MaskedLoad(hn::FirstN(d, n), d, from);
  } else {
    T lanes[hn::MaxLanes(D())] = {};
    std::memcpy(lanes, from, n * sizeof(T));
    return hn::LoadU(d, lanes);
  }
}

/// Like load_n, with `fill` in the remaining lanes.
template <class D>
HWY_INLINE hn::Vec<D> load_n_or(hn::Vec<D> fill, D d, const hn::TFromD<D>* from, int64_t n) {
  return hn::IfThenElse(hn::FirstN(d, n), load_n(d, from, n), fill);
}

/// Writes the first n lanes (0 <= n <= lanes), and touches nothing past them.
template <class D>
HWY_INLINE void store_n(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t n) {
  using T = hn::TFromD<D>;
  if constexpr (HWY_TARGET == HWY_AVX3 && sizeof(hn::Vec<D>) >= 32) {
    hn::BlendedStore(v, hn::FirstN(d, n), d, to);
  } else {
    // AVX2 has a masked store, but it takes dozens of cycles on AMD processors.
    constexpr int64_t kCount = hn::MaxLanes(D());
    if (n == kCount) return hn::StoreU(v, d, to);
    T lanes[kCount];
    hn::StoreU(v, d, lanes);
    int64_t done = 0;
#pragma GCC unroll 8
    for (int64_t piece = kCount / 2; piece > 0; piece /= 2) {
      if ((n & piece) == 0) continue;
      std::memcpy(to + done, lanes + done, piece * sizeof(T));
      done += piece;
    }
  }
}

template <class D>
HWY_INLINE hn::TFromD<D> reduce_sum(D d, hn::Vec<D> v) {
  return hn::GetLane(hn::SumOfLanes(d, v));
}

/// What a NaN lane gives differs between targets, here and in reduce_min.
template <class D>
HWY_INLINE hn::TFromD<D> reduce_max(D d, hn::Vec<D> v) {
  return hn::GetLane(hn::MaxOfLanes(d, v));
}

template <class D>
HWY_INLINE hn::TFromD<D> reduce_min(D d, hn::Vec<D> v) {
  return hn::GetLane(hn::MinOfLanes(d, v));
}

/// Transposes each 128-bit block across as many vectors as a block has lanes (of 4 or 8 bytes).
template <class D>
HWY_INLINE void transpose_blocks(D d, hn::Vec<D>* v) {
  constexpr int kCount = 16 / sizeof(hn::TFromD<D>);
  static_assert(kCount == 2 || kCount == 4);
#pragma GCC unroll 2
  for (int round = 1; round < kCount; round *= 2) {
    hn::Vec<D> mixed[kCount];
#pragma GCC unroll 2
    for (int i = 0; i < kCount / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, v[i], v[i + kCount / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[i + kCount / 2]);
    }
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) v[i] = mixed[i];
  }
}

/// A vector whose i-th 128-bit block is read from `from + i * stride`.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const hn::TFromD<D>* from, int64_t stride) {
  constexpr int64_t kBlocks = sizeof(hn::Vec<D>) / 16;
  if constexpr (kBlocks == 1) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, from + kBlocks / 2 * stride, stride),
                       load_blocks(half, from, stride));
  }
}

/// Reads 16 bytes from each of `lanes` rows, and gives them as columns: lane i of columns[j] is
/// from[i * stride + j], for j below 16 / sizeof(T).
template <class D>
HWY_INLINE void load_columns(D d, const hn::TFromD<D>* from, int64_t stride, hn::Vec<D>* columns) {
  constexpr int kCount = 16 / sizeof(hn::TFromD<D>);
#pragma GCC unroll 4
  for (int i = 0; i < kCount; ++i) columns[i] = load_blocks(d, from + i * stride, kCount * stride);
  transpose_blocks(d, columns);
}

/// to[j * to_stride + i] = from[i * from_stride + j] over a square of lanes by lanes.
template <class D>
HWY_INLINE void transpose_square(D d, const hn::TFromD<D>* from, int64_t from_stride,
                                 hn::TFromD<D>* to, int64_t to_stride) {
  constexpr int kCount = 16 / sizeof(hn::TFromD<D>);
  constexpr int kSide = hn::MaxLanes(D());
#pragma GCC unroll 4
  for (int j = 0; j < kSide; j += kCount) {
    hn::Vec<D> columns[kCount];
    load_columns(d, from + j, from_stride, columns);
#pragma GCC unroll 4
    for (int i = 0; i < kCount; ++i) hn::StoreU(columns[i], d, to + (j + i) * to_stride);
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SAMPAN_SIMD_HELPERS
