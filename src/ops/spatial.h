// Argument handling for operations on ([batch,] channels, spatial axes...).
#pragma once

#include <limits>

#include "ops/rules.h"

namespace sampan {

/// One value for each spatial axis, from a list that may hold a single one for all.
template <class T>
SmallVector<T, 5> per_axis(Span<T> values, size_t axes, std::string_view argument, int64_t lowest) {
  // The bound keeps a kernel's products of these with sizes inside 64 bits.
  constexpr int64_t kHighest = std::numeric_limits<int32_t>::max();
  SAMPAN_CHECK(values.size() == 1 || values.size() == axes, RuntimeError,
               "{} must be one integer or a list of {}, but it is {}", argument, axes, values);
  for (const T value : values) {
    SAMPAN_CHECK(value >= lowest && value <= kHighest, RuntimeError,
                 "{} must lie between {} and {}, but it is {}", argument, lowest, kHighest, values);
  }
  return values.size() == axes ? SmallVector<T, 5>(values) : SmallVector<T, 5>(axes, values[0]);
}

// The primitives check their own arguments too, since an exported program calls them directly.

/// Throws unless `images` is a batch with a spatial axis for each entry of `size`.
inline void require_batch(const Tensor& images, ShapeRef size) {
  SAMPAN_CHECK(!size.empty() && size.size() <= 3 && images.shape().size() == size.size() + 2,
               RuntimeError, "shape {} is not a batch of images with sizes like {}", images.shape(),
               size);
}

inline void require_per_axis(IntRef values, size_t axes, std::string_view argument,
                             int64_t lowest) {
  SAMPAN_CHECK(values.size() == axes, RuntimeError, "{} must have {} entries, but it is {}",
               argument, axes, values);
  if (axes > 0) per_axis(values, axes, argument, lowest);
}

/// `input`, with a batch of one in front if it has none.
inline Tensor with_batch(const Tensor& input, size_t axes) {
  const auto rank = static_cast<int64_t>(axes) + 2;
  SAMPAN_CHECK(
      input.dim() == rank || input.dim() == rank - 1, RuntimeError,
      "expected an input of {} (unbatched) or {} (batched) dimensions, but its shape is {}",
      rank - 1, rank, input.shape());
  return input.dim() == rank ? input : unsqueeze(input, 0);
}

/// Undoes with_batch(input) on a result.
inline Tensor batched_as(const Tensor& result, const Tensor& input) {
  return result.dim() == input.dim() ? result : squeeze(result, {0});
}

inline Layout spatial_layout(SymInt batch, SymInt channels, ShapeRef size, MemoryFormat format,
                             DType dtype) {
  Shape shape = {batch, channels};
  shape.append(size);
  return dense_layout(shape, format, dtype);
}

}  // namespace sampan
