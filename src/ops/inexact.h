// For composites whose result is floating-point or complex, whatever their arguments are.
#pragma once

#include "ops/rules.h"

namespace sampan {

/// result_type(), but bool and integers give the default floating dtype.
inline DType inexact_type(Span<Tensor> tensors) {
  const DType dtype = result_type(tensors);
  return is_inexact(dtype) ? dtype : get_default_dtype();
}

/// `f` of the tensors in the compute dtype of their inexact_type(), rounded once to that type.
template <class F, class... Rest>
Tensor rounding_once(F f, const Tensor& first, const Rest&... rest) {
  const Tensor all[] = {first, rest...};
  const DType dtype = inexact_type(all);
  return to(f(to(first, compute_dtype(dtype)), to(rest, compute_dtype(dtype))...), dtype);
}

}  // namespace sampan
