// For kernels that exist in float and double only, because their rules widen the half types.
#pragma once

#include "sampan/op.h"

/// The float or the double version of a per-target function template, as `dtype` says.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name cannot be in parentheses
#define SAMPAN_DISPATCH_REAL(function, dtype)                              \
  ((dtype) == ::sampan::DType::Float64 ? SAMPAN_DISPATCH(function<double>) \
                                       : SAMPAN_DISPATCH(function<float>))
// NOLINTEND(bugprone-macro-parentheses)

namespace sampan::cpu {

/// Whether the defined tensors are contiguous, and all float32 or all float64.
inline bool are_plain(Span<Tensor> tensors) {
  const DType dtype = tensors[0].dtype();
  for (const Tensor& tensor : tensors) {
    if (tensor.defined() && (tensor.dtype() != dtype || !tensor.is_contiguous())) return false;
  }
  return dtype == DType::Float32 || dtype == DType::Float64;
}

template <class T>
const T* data_or_null(const Tensor& tensor) {
  return tensor.defined() ? tensor.data<T>() : nullptr;
}

template <class T>
T* mutable_data_or_null(const Tensor& tensor) {
  return tensor.defined() ? tensor.mutable_data<T>() : nullptr;
}

}  // namespace sampan::cpu
