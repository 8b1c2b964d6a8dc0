#pragma once

#include <type_traits>

#include "sampan/dtype.h"

namespace sampan::cpu {

/// The types that are only stored: arithmetic on them runs in float.
template <class S>
concept Narrow = std::is_same_v<S, Half> || std::is_same_v<S, BFloat16>;

template <class S>
using Widened = std::conditional_t<Narrow<S>, float, S>;

/// Calls `body` with a value of the element type of a floating-point dtype.
template <class Body>
void visit_floating(DType dtype, const Body& body) {
  if (dtype == DType::Float16) return body(Half{});
  if (dtype == DType::BFloat16) return body(BFloat16{});
  dtype == DType::Float64 ? body(double{}) : body(float{});
}

}  // namespace sampan::cpu
