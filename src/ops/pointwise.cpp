#include "ops/pointwise.h"

#include "core/check.h"
#include "core/geometry.h"

namespace sampan {
namespace {

Layouts one(Span<Tensor> inputs, DType dtype) {
  Layouts layouts;
  layouts.emplace_back(pointwise_layout(inputs, dtype));
  return layouts;
}

}  // namespace

Layout pointwise_layout(Span<Tensor> inputs, DType dtype) {
  Shape shape;
  bool contiguous = true;
  for (const Tensor& input : inputs) {
    if (!input.defined() || input.dim() == 0) continue;
    shape = shape.empty() ? Shape(input.shape()) : broadcast_shapes(shape, input.shape());
    contiguous = contiguous && input.is_contiguous();
  }
  if (contiguous) return {shape, dtype};

  // The input that says most about the order sets it, and of those the first.
  const Tensor* guide = nullptr;
  size_t most = 0;
  for (const Tensor& input : inputs) {
    if (!input.defined() || input.shape().size() != shape.size()) continue;
    size_t telling = 0;
    for (size_t i = 0; i < shape.size(); ++i) {
      telling += input.shape()[i].same_as(1) || input.strides()[i].same_as(0) ? 0 : 1;
    }
    if (telling > most) guide = &input;
    most = std::max(most, telling);
  }
  return guide ? dense_layout(shape, stride_order(guide->layout()), dtype) : Layout(shape, dtype);
}

Layouts infer_promoted(const Call& call) { return one(call.inputs, result_type(call.inputs)); }

Layouts infer_number(const Call& call) {
  const DType dtype = result_type(call.inputs);
  SAMPAN_CHECK(dtype != DType::Bool, RuntimeError, "bool tensors are not supported");
  return one(call.inputs, dtype);
}

Layouts infer_float(const Call& call) {
  const DType dtype = result_type(call.inputs);
  return one(call.inputs, is_inexact(dtype) ? dtype : get_default_dtype());
}

Layouts infer_comparison(const Call& call) { return one(call.inputs, DType::Bool); }

Layouts infer_bitwise(const Call& call) {
  const DType dtype = result_type(call.inputs);
  SAMPAN_CHECK(!is_floating(dtype), RuntimeError, "expected integers or bool, but got {}", dtype);
  return one(call.inputs, dtype);
}

}  // namespace sampan
