#pragma once

#include "backends/gpu/codes.h"
#include "sampan/op.h"

namespace sampan::gpu {

/// A pointwise operation as a function of its tensors, followed by some of its attributes.
struct Formula {
  Function function;
  SmallVector<size_t, 2> attrs = {};
};

bool has_formula(const Op& op);
Formula formula_of(const Op& op, Span<Attr> attrs, DType result);

}  // namespace sampan::gpu
