#include "schema/sorting.h"

#include "ops/along.h"
#include "ops/rules.h"
#include "sampan/ops/index.h"

namespace sampan::op {
namespace {

std::array<Tensor, 2> with_values(const Tensor& input, int64_t dim, const Tensor& indices) {
  return {gather(input, dim, indices), indices};
}

}  // namespace

Layouts RawRank::infer() const {
  const SymInt length = length_along(input.shape(), dim);
  SAMPAN_CHECK(k >= 0 && k <= length, RuntimeError,
               "k is {}, which is out of range for dimension {} with size {}", k, dim, length);
  Shape shape = input.shape();
  if (!shape.empty()) shape[wrap_dim(dim, input.dim())] = k;
  return {Layout(shape, DType::Int64)};
}

Tensor Argsort::composite() const {
  return _rank(input, length_along(input.shape(), dim), dim, descending);
}

std::array<Tensor, 2> Sort::composite() const {
  return with_values(input, dim, argsort(input, dim, descending));
}

std::array<Tensor, 2> Topk::composite() const {
  return with_values(input, dim, _rank(input, k, dim, largest));
}

}  // namespace sampan::op
