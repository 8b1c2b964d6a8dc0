// uint16, uint32 and uint64 have no kernels: they run as the signed integers of their size.
#pragma once

#include "sampan/op.h"

namespace sampan {

/// The bits dtypes whose elements have no value.
constexpr bool is_opaque(DType t) { return is_bits(t) && !is_wide_unsigned(t); }

/// Whether going from one dtype to the other needs convert_unsigned().
constexpr bool converts_as_unsigned(DType from, DType to) {
  return from != to && (is_wide_unsigned(from) || is_wide_unsigned(to)) && !is_opaque(from) &&
         !is_opaque(to);
}

/// A new tensor of `dtype`. Integers that it cannot hold wrap around.
Tensor convert_unsigned(const Tensor& input, DType dtype);

/// execute() for a call with such an input. Throws unless it only moves or matches elements, or
/// computes in another dtype.
Tensors execute_unsigned(const Call& call);

}  // namespace sampan
