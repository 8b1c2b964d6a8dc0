// The vector loops under convert.h.
#pragma once

#include <cstdint>

#include "backends/cpu/iterator.h"

namespace sampan::cpu {

/// Converts n contiguous elements.
using Cast = void (*)(void* to, const void* from, int64_t n);

/// Null between a half type and any other but float32.
Cast find_cast(DType to, DType from);

/// Copies between two planes of one dtype.
void move_elements(const Plane& to, const Plane& from, int64_t rows, int64_t length);

}  // namespace sampan::cpu
