#pragma once

#include "core/geometry.h"

namespace sampan {

/// The size of a dimension, for operations that treat a 0-dim tensor as a vector of one element.
inline SymInt length_along(ShapeRef shape, int64_t dim) {
  const int64_t axis = wrap_dim(dim, static_cast<int64_t>(shape.size()));
  return shape.empty() ? 1 : shape[axis];
}

}  // namespace sampan
