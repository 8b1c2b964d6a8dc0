#pragma once

#include "backends/cpu/convert.h"
#include "backends/cpu/real.h"

namespace sampan::cpu {

/// A tensor's elements as contiguous values of type T, copied only if they must be.
template <class T>
class Elements {
 public:
  explicit Elements(const Tensor& tensor)
      : held_(contiguous_as(tensor, kDTypeOf<T>)), data_(data_or_null<T>(held_)) {}

  /// Null for an undefined tensor.
  const T* data() const { return data_; }

 private:
  Tensor held_;
  const T* data_;
};

}  // namespace sampan::cpu
