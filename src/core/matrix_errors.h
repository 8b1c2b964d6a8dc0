// How every backend reports a matrix that cannot be factored or solved with.
#pragma once

#include <string>

#include "core/check.h"
#include "sampan/tensor.h"

namespace sampan {

/// Throws LinAlgError about one of the matrices of a tensor.
[[noreturn]] inline void refuse_matrix(const Tensor& matrices, int64_t index,
                                       const std::string& problem) {
  SAMPAN_FAIL(LinAlgError, "{}{}", matrices.dim() > 2 ? text("batch element {}: ", index) : "",
              problem);
}

// Places count from 1.
inline std::string zero_pivot(int32_t place) {
  return text("the matrix is singular: pivot {} is zero", place);
}

inline std::string zero_on_diagonal(int32_t place) {
  return text("the matrix is singular: diagonal element {} is zero", place);
}

inline std::string failed_pivot(int32_t place) {
  return text("the matrix is not positive-definite: pivot {} is not a positive, finite number",
              place);
}

}  // namespace sampan
