// The changes of basis of Winograd's minimal filtering. A square tile of outputs reads a larger
// square of inputs, and needs one product at each of as many points.
#pragma once

#include <cstdint>

namespace sampan::cpu {

enum class Transform : uint8_t {
  kInput,
  kFilter,
  kOutput,
  // The adjoints, for the weight gradient.
  kFromOutput,
  kToFilter,
};

/// Squares of pixels or of points. Each element is a run of channels.
template <class T>
struct Squares {
  T* data;
  /// Where each square starts.
  const int64_t* offsets;
  int64_t row_stride;
  int64_t column_stride;
};

/// The sides of the kernel and of a tile of outputs. More than six points would round too badly.
struct Scheme {
  int kernel;
  int tile;
  friend bool operator==(Scheme, Scheme) = default;
};
inline constexpr Scheme kSchemes[] = {{3, 2}, {3, 4}, {5, 2}};

struct TileBatch {
  Scheme scheme;
  int64_t count;
  /// Rounded up to whole vectors.
  int64_t channels;
  Squares<const float> from;
  Squares<float> to;
  /// For kOutput: added to each pixel.
  const float* bias = nullptr;
};

/// For kOutput and kToFilter, returns whether every result is finite.
bool transform_tiles(Transform transform, const TileBatch& batch);

}  // namespace sampan::cpu
