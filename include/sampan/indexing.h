// What Python writes as `tensor[...]`.
#pragma once

#include <optional>
#include <variant>

#include "sampan/tensor.h"

namespace sampan {

struct Range {
  std::optional<SymInt> start = std::nullopt;
  std::optional<SymInt> end = std::nullopt;
  SymInt step = 1;
};
struct NewAxis {};
struct Ellipsis {};

/// A tensor is a list of positions, or if it is bool, a mask over as many dimensions as it has.
using Subscript = std::variant<SymInt, Range, NewAxis, Ellipsis, Tensor>;

/// A view, unless some subscript is a tensor. Those broadcast together, and their shape replaces
/// their dimensions if those are adjacent once integers have been applied, or else goes in front.
Tensor subscript(const Tensor& tensor, Span<Subscript> subscripts);

/// Writes `value`, broadcast, to the elements that subscript() would read.
void assign(const Tensor& tensor, Span<Subscript> subscripts, const Operand& value);

}  // namespace sampan
