// What the kernels of window.cl are told.
#pragma once

#include "backends/gpu/kernel.h"

namespace sampan::gpu {

/// An image's dimensions after its batch and its channels.
inline IntRef axes_of(const Array& image) { return IntRef(image.sizes).drop_first(2); }

inline int64_t volume(IntRef sizes) { return Array::positions(sizes, sizes).count(); }

/// Each element's row-major place within `sizes`.
inline Array places(IntRef sizes) { return Array::positions(sizes, contiguous_steps(sizes)); }

/// The first element along all but the first `kept` dimensions, in the given rank.
inline Array leading(const Array& array, int64_t kept, int64_t rank) {
  return array.without_dims(kept, array.rank() - kept).padded(rank - kept);
}

/// `count` windows of `extent` taps over an image of `size`. An empty list has its usual value.
struct Windows {
  /// `steps` are the source's, along the axes.
  Launch launch(const char* name, IntRef shape, Span<Launch::Named> arrays, IntRef steps) const {
    const auto three = [](IntRef given, int64_t usual) {
      Ints values(3 - given.size(), usual);
      values.append(given);
      return values;
    };
    Launch launch("window", name, kernel_dtype(arrays[0].array.dtype()), shape, arrays);
    launch.integers("size", three(size, 1)).integers("count", three(count, 1));
    launch.integers("extent", three(extent, 1)).integers("stride", three(stride, 1));
    launch.integers("padding", three(padding, 0)).integers("dilation", three(dilation, 1));
    launch.integers("steps", three(steps.last(size.size()), 0));
    return launch;
  }

  IntRef size;
  IntRef count;
  IntRef extent;
  IntRef stride;
  IntRef padding;
  IntRef dilation;
};

}  // namespace sampan::gpu
