// The vector loops of pooling. They run across planes, so every window shape is equally fast.
#pragma once

#include <cstdint>
#include <type_traits>

namespace sampan::cpu {

/// Planes are pooled this many at a time, or else singly.
template <class T>
inline constexpr int64_t kPlanesAtOnce = 64 / sizeof(T);

/// Window i takes the pixels at taps[ends[i - 1]] up to taps[ends[i]]. A pixel holds `width`
/// planes.
template <class T>
struct WindowBatch {
  const T* from;
  const int64_t* taps;
  const int64_t* ends;
  int64_t count;
  int64_t width;
  T* to;
};

/// An integer as wide as T.
template <class T>
using TapIndex = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

/// `chosen` may be null; it gets the place in `taps` of each maximum, or -1 for an empty window.
template <class T>
void take_maxima(const WindowBatch<T>& batch, TapIndex<T>* chosen);

template <class T>
void take_sums(const WindowBatch<T>& batch);

/// Divides each of `count` pixels by its own divisor.
template <class T>
void divide_pixels(T* pixels, const T* divisors, int64_t count, int64_t width);

}  // namespace sampan::cpu
