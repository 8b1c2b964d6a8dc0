// What the generated definitions of operations are written with.
#pragma once

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "ops/batch.h"
#include "ops/pointwise.h"
#include "sampan/op.h"

namespace sampan {

inline void require(const Op& op, std::string_view parameter, Span<Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined()) refuse_undefined(op, parameter);
  }
}

inline Tensors as_list(Tensors tensors) { return tensors; }

inline Tensors as_list(Tensor tensor) {
  Tensors list;
  list.emplace_back(std::move(tensor));
  return list;
}

template <size_t N>
Tensors as_list(const std::array<Tensor, N>& tensors) {
  return Span<Tensor>(tensors);
}

template <class Result>
Result from_list(Tensors list) {
  if constexpr (std::is_same_v<Result, Tensors>) {
    return list;
  } else if constexpr (std::is_same_v<Result, Tensor>) {
    return std::move(list[0]);
  } else if constexpr (!std::is_void_v<Result>) {
    Result result;
    std::move(list.begin(), list.end(), result.begin());
    return result;
  }
}

}  // namespace sampan
