// How the indexing kernels move or add one element, or one run of them.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "backends/cpu/convert.h"

namespace sampan::cpu {

/// Goes in groups of a fixed count, which is what the compiler vectorises.
template <class How, int64_t kFromStep, class T>
[[gnu::noinline]] void transfer_groups(T* __restrict to, const T* __restrict from, int64_t n) {
  constexpr int64_t kGroup = 16;
  for (; n >= kGroup; n -= kGroup, to += kGroup, from += kGroup * kFromStep) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kGroup; ++i) How::one(to[i], from[i * kFromStep]);
  }
  for (; n >= 4; n -= 4, to += 4, from += 4 * kFromStep) {
    for (int64_t i = 0; i < 4; ++i) How::one(to[i], from[i * kFromStep]);
  }
  for (int64_t i = 0; i < n; ++i) How::one(to[i], from[i * kFromStep]);
}

/// Elements of one size are all moved as the same unsigned type.
template <class T>
struct Assign {
  using Element = T;

  static void one(T& to, T from) { to = from; }
  static void run(T* to, const T* from, int64_t n) { std::memcpy(to, from, n * sizeof(T)); }
};

template <class T>
struct Accumulate {
  using Element = T;

  static void one(T& to, T from) { to = static_cast<T>(to + from); }
  static void run(T* to, const T* from, int64_t n) { transfer_groups<Accumulate, 1>(to, from, n); }
};

template <class How, class T>
void transfer_run(T* to, int64_t to_step, const T* from, int64_t from_step, int64_t n) {
  if (to_step == 1 && n >= 8) {
    if (from_step == 1) return How::run(to, from, n);
    if (from_step == -1) return transfer_groups<How, -1>(to, from, n);
  }
  for (int64_t i = 0; i < n; ++i) How::one(to[i * to_step], from[i * from_step]);
}

/// Calls `f(Assign<T>{})` for the T that stands for `dtype`.
template <class F>
void visit_assign(DType dtype, F f) {
  if (itemsize(dtype) == 1) return f(Assign<uint8_t>{});
  if (itemsize(dtype) == 2) return f(Assign<uint16_t>{});
  if (itemsize(dtype) == 4) return f(Assign<uint32_t>{});
  f(Assign<uint64_t>{});
}

/// Likewise, with Accumulate if asked. Integers add as unsigned ones, which wrap.
template <class F>
void visit_update(DType dtype, bool accumulate, F f) {
  if (!accumulate) return visit_assign(dtype, f);
  visit_dtype(dtype, [&]<class T>(std::type_identity<T>) {
    if constexpr (std::is_integral_v<T> && std::is_signed_v<T>) {
      f(Accumulate<std::make_unsigned_t<T>>{});
    } else {
      f(Accumulate<T>{});
    }
  });
}

/// Whether each of n indices is at least 0 and below `size`. It has no branches, so it vectorises.
inline bool all_below(const int64_t* indices, int64_t n, int64_t size) {
  const auto signs = [size](uint64_t index) { return index | (size - 1 - index); };
  uint64_t seen[4] = {};
  int64_t i = 0;
  for (; i + 4 <= n; i += 4) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < 4; ++j) seen[j] |= signs(indices[i + j]);
  }
  for (; i < n; ++i) seen[0] |= signs(indices[i]);
  return (seen[0] | seen[1] | seen[2] | seen[3]) >> 63U == 0;
}

/// Starts the output of an `updates_first` kernel as its input, unless it is that already.
inline void start_from(const Tensor& input, const Tensor& output) {
  if (output.data() != input.data()) copy(output, input);
}

}  // namespace sampan::cpu
