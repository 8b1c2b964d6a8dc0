#pragma once

#include "backends/cpu/pointwise/tile.h"

namespace sampan::cpu {

/// The tiles of an operation with a complex operand, as `float32` and `float64` by the parts' type.
struct ComplexTiles {
  Tiles tiles;
  /// They write real numbers.
  bool gives_real = false;
};

const ComplexTiles& complex_tiles(const Call& call);

/// The vector kernels among them, or null.
const ComplexTiles* complex_vector_tiles(const Call& call);

}  // namespace sampan::cpu
