#pragma once

#include <limits>

#include "sampan/scalar.h"

namespace sampan {

/// The value of `dtype` that no other is above, or below.
inline Scalar extreme(DType dtype, bool highest) {
  return visit_dtype(dtype, [&]<class T>(std::type_identity<T>) -> Scalar {
    if constexpr (std::is_integral_v<T>) {
      return highest ? std::numeric_limits<T>::max() : std::numeric_limits<T>::lowest();
    } else {
      return (highest ? 1 : -1) * std::numeric_limits<double>::infinity();
    }
  });
}

}  // namespace sampan
