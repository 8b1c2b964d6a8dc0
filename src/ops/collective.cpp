#include "ops/collective.h"

#include <algorithm>
#include <array>

#include "ops/rules.h"
#include "schema/collective.h"

namespace sampan::distributed {
namespace {

constexpr std::array<std::string_view, 8> kReduceOps = {"sum", "avg",  "product", "min",
                                                        "max", "band", "bor",     "bxor"};

}  // namespace

ReduceOp parse_reduce_op(std::string_view text) {
  const auto* found = std::find(kReduceOps.begin(), kReduceOps.end(), text);
  SAMPAN_CHECK(found != kReduceOps.end(), ValueError,
               "the reduction must be sum, avg, product, min, max, band, bor or bxor, not '{}'",
               text);
  return static_cast<ReduceOp>(found - kReduceOps.begin());
}

std::string_view name(ReduceOp op) { return kReduceOps.at(static_cast<size_t>(op)); }

void require_alike(Span<Tensor> tensors) {
  SAMPAN_CHECK(!tensors.empty(), ValueError, "there are no tensors");
  for (const Tensor& tensor : tensors) {
    SAMPAN_CHECK(tensor.defined(), TypeError, "expected a tensor, but got none");
    SAMPAN_CHECK(tensor.dtype() == tensors[0].dtype() && tensor.device() == tensors[0].device(),
                 RuntimeError,
                 "the tensors must have one dtype and device, but got {} on {} and {} on {}",
                 tensors[0].dtype(), tensors[0].device(), tensor.dtype(), tensor.device());
  }
}

void require_reducible(DType dtype, ReduceOp op) {
  const bool possible = op == ReduceOp::Sum      ? !is_bits(dtype)
                        : op == ReduceOp::Avg    ? is_inexact(dtype)
                        : op >= ReduceOp::BitAnd ? category(dtype) <= Category::Integer
                                                 : category(dtype) <= Category::Floating;
  SAMPAN_CHECK(possible, RuntimeError, "{} tensors cannot be reduced with {}", dtype, name(op));
}

Tensors take_apart(const Tensor& joined, Span<ShapeRef> shapes) {
  if (shapes.size() == 1) return {joined};
  Tensors parts;
  SymInt start = 0;
  for (const ShapeRef shape : shapes) {
    parts.push_back(reshape(narrow(joined, 0, start, product(shape)), shape));
    start = start + product(shape);
  }
  return parts;
}

Tensors take_apart(const Tensor& joined, Span<Tensor> like) {
  std::vector<ShapeRef> shapes;
  for (const Tensor& tensor : like) shapes.push_back(tensor.shape());
  return take_apart(joined, shapes);
}

}  // namespace sampan::distributed

namespace sampan::op {
namespace {

using distributed::parse_reduce_op;
using distributed::require_reducible;

Layout joined_layout(Span<Tensor> tensors) {
  distributed::require_alike(tensors);
  if (tensors.size() == 1) return {tensors[0].shape(), tensors[0].dtype()};
  SymInt count = 0;
  for (const Tensor& tensor : tensors) count = count + tensor.numel();
  return {count, tensors[0].dtype()};
}

void require_group_size(int64_t size) {
  SAMPAN_CHECK(size >= 1 && size <= INT32_MAX, ValueError, "a group cannot have {} ranks", size);
}

void require_linear(std::string_view collective, std::string_view reduce_op) {
  SAMPAN_CHECK(reduce_op == "sum" || reduce_op == "avg", RuntimeError,
               "backward: {} with {} has no gradient; only sum and avg have one", collective,
               reduce_op);
}

}  // namespace

Layouts RawCommAllReduce::infer() const {
  const Layout layout = joined_layout(tensors);
  require_reducible(layout.dtype, parse_reduce_op(reduce_op));
  return {layout};
}

Grads RawCommAllReduce::derivative(const Backward& b) const {
  require_linear("all_reduce", reduce_op);
  std::vector<ShapeRef> shapes;
  for (const Tensor& tensor : tensors) shapes.push_back(b.shape(tensor));
  return distributed::take_apart(_comm_all_reduce(b.grad(), reduce_op, group_name), shapes);
}

Layouts RawCommBroadcast::infer() const { return {joined_layout(tensors)}; }

Layouts RawCommAllGather::infer() const {
  require_group_size(group_size);
  Shape shape = input.dim() == 0 ? Shape{1} : Shape(input.shape());
  shape[0] = shape[0] * group_size;
  return {Layout(shape, input.dtype())};
}

Grads RawCommAllGather::derivative(const Backward& b) const {
  return {reshape(_comm_reduce_scatter(b.grad(), "sum", group_size, group_name), b.shape(input))};
}

Layouts RawCommReduceScatter::infer() const {
  require_group_size(group_size);
  require_reducible(input.dtype(), parse_reduce_op(reduce_op));
  SAMPAN_CHECK(input.dim() > 0 && input.size(0) % group_size == 0, RuntimeError,
               "cannot divide a tensor of shape {} among {} ranks", input.shape(), group_size);
  Shape shape = input.shape();
  shape[0] = shape[0] / group_size;
  return {Layout(shape, input.dtype())};
}

Grads RawCommReduceScatter::derivative(const Backward& b) const {
  require_linear("reduce_scatter", reduce_op);
  const Tensor share = reduce_op == "avg" ? b.grad() / group_size : b.grad();
  return {_comm_all_gather(share, group_size, group_name)};
}

// A node of a graph has at least one output, which here is not produced.
Layouts RawCommWaitTensor::infer() const { return {Layout()}; }

}  // namespace sampan::op
