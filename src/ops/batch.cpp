#include "ops/batch.h"

#include <algorithm>

#include "ops/rules.h"

namespace sampan {
namespace {

bool names_dimensions(std::string_view name) {
  return name == "dim" || name == "dims" || name == "dim1" || name == "dim2" || name == "dimension";
}

}  // namespace

Shape Batch::prefixed(ShapeRef shape) const {
  Shape result = {size_};
  result.append(shape);
  return result;
}

Tensor Batch::expanded(const Tensor& argument) const {
  if (!argument.defined() || has(argument)) return argument;
  return expand(argument, prefixed(argument.shape()));
}

Tensor Batch::aligned(const Tensor& argument, int64_t rank) const {
  if (!has(argument) || this->rank(argument) >= rank) return argument;
  Shape shape = argument.shape();
  while (shape.size() <= static_cast<size_t>(rank)) shape.insert(1, 1);
  return view(argument, shape);
}

Tensors batch_broadcast(const Call& c, const Batch& batch) {
  int64_t rank = 0;
  for (const Tensor& input : c.inputs) {
    if (input.defined()) rank = std::max(rank, batch.rank(input));
  }
  Tensors inputs;
  for (const Tensor& input : c.inputs) inputs.push_back(batch.aligned(input, rank));
  return call({c.op, inputs, c.attrs});
}

Tensors batch_prepend(const Call& c, const Batch& batch) {
  Tensors inputs;
  int64_t rank = -1;
  for (const Tensor& input : c.inputs) {
    inputs.push_back(batch.expanded(input));
    if (!input.defined()) continue;
    // A tensor of no dimensions is often let stand for a vector, which a batch of them is not.
    if (batch.rank(input) == 0) return {};
    if (rank < 0) rank = batch.rank(input);
  }
  Attrs attrs = c.attrs;
  Attr* attr = attrs.begin();
  for (const Param& param : c.op.params) {
    if (param.is_tensor()) continue;
    if (names_dimensions(param.name) && param.type == Param::Type::Int) {
      *attr = wrap_dim(attr->as<int64_t>(), rank) + 1;
    } else if (names_dimensions(param.name)) {
      const auto given = attr->as<IntRef>();
      Ints dims;
      for (const int64_t dim : given) dims.push_back(wrap_dim(dim, rank) + 1);
      // Where the list is optional, leaving it out means every dimension.
      for (int64_t dim = 1; given.empty() && param.optional && dim <= rank; ++dim)
        dims.push_back(dim);
      *attr = IntRef(dims);
    }
    ++attr;
  }
  return call({c.op, inputs, attrs});
}

Tensors batch_fold(const Call& c, const Batch& batch) {
  const Shape both = {batch.size(), c.inputs[0].size(batch.has(c.inputs[0]) ? 1 : 0)};
  Tensors inputs;
  for (const Tensor& input : c.inputs) inputs.push_back(flatten(batch.expanded(input), 0, 1));
  Tensors results = call({c.op, inputs, c.attrs});
  for (Tensor& result : results) {
    if (result.defined()) result = unflatten(result, 0, both);
  }
  return results;
}

}  // namespace sampan
