// The rules of a sliding window along one axis, for shape rules and kernels alike.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/int_math.h"
#include "sampan/symint.h"

namespace sampan {

/// How many windows of `kernel` taps fit along a padded axis; below 1 if none does. In ceil mode
/// the last may overhang, as long as it starts before the end of the input.
inline SymInt count_windows(SymInt size, SymInt kernel, int64_t stride, int64_t padding,
                            int64_t dilation, bool ceil_mode = false) {
  const SymInt room = size + 2 * padding - (kernel - 1) * dilation - 1;
  if (!ceil_mode) return room / stride + 1;
  const SymInt last = (room + stride - 1) / stride;
  return last * stride >= size + padding ? last : last + 1;
}

/// The part of a pooling window that lies inside the input: `count` taps from `first`.
struct PoolWindow {
  int64_t first = 0;
  int64_t count = 0;
  /// Its taps on padding as well, but not those of ceil mode's overhang.
  int64_t padded_count = 0;
};

inline PoolWindow sliding_window(int64_t index, int64_t size, int64_t kernel, int64_t stride,
                                 int64_t padding, int64_t dilation) {
  const int64_t start = index * stride - padding;
  const auto taps_before = [&](int64_t position) {
    return std::min(kernel, ceil_div(std::max<int64_t>(position - start, 0), dilation));
  };
  const int64_t skipped = taps_before(0);
  return {start + skipped * dilation, taps_before(size) - skipped, taps_before(size + padding)};
}

/// One of `parts` windows that together cover the axis.
inline PoolWindow adaptive_window(int64_t index, int64_t size, int64_t parts) {
  const __int128 length = size;
  const auto first = static_cast<int64_t>(length * index / parts);
  const auto end = static_cast<int64_t>((length * (index + 1) + parts - 1) / parts);
  return {first, end - first, end - first};
}

}  // namespace sampan
