// What the rules of every family are written with.
#pragma once

#include "core/check.h"
#include "core/geometry.h"
#include "sampan/operators.h"
#include "sampan/ops/copy.h"
#include "sampan/ops/creation.h"
#include "sampan/ops/logic.h"
#include "sampan/ops/view.h"

namespace sampan {

/// Half types as float32, so that a composite rounds once, at its end. Undefined stays undefined.
inline Tensor widen(const Tensor& tensor) {
  return tensor.defined() && is_half(tensor.dtype()) ? to(tensor, DType::Float32) : tensor;
}

/// Whether anything may ask for the derivative by `tensor`, a function transform included.
inline bool may_be_differentiated(const Tensor& tensor) {
  return tensor.defined() && (tensor.requires_grad() || tensor.impl().wrapping);
}

inline void require_floating(const Tensor& tensor, std::string_view argument = "input") {
  SAMPAN_CHECK(is_floating(tensor.dtype()), RuntimeError,
               "{} must have a floating-point dtype, but it is {}", argument, tensor.dtype());
}

}  // namespace sampan
