#pragma once

#include <concepts>

#include "sampan/ops/arithmetic.h"
#include "sampan/ops/unary.h"

namespace sampan {

/// A tensor with a tensor or a number, in either order.
template <class A, class B>
concept Operands = (std::derived_from<A, Tensor> || std::derived_from<B, Tensor>) &&
                   std::convertible_to<A, Operand> && std::convertible_to<B, Operand>;

inline Tensor operator-(const Tensor& a) { return neg(a); }

template <class A, class B>
  requires Operands<A, B>
Tensor operator+(const A& a, const B& b) {
  return add(a, b);
}

template <class A, class B>
  requires Operands<A, B>
Tensor operator-(const A& a, const B& b) {
  return sub(a, b);
}

template <class A, class B>
  requires Operands<A, B>
Tensor operator*(const A& a, const B& b) {
  return mul(a, b);
}

template <class A, class B>
  requires Operands<A, B>
Tensor operator/(const A& a, const B& b) {
  return true_divide(a, b);
}

}  // namespace sampan
