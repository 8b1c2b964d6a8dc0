#include "schema/pooling.h"

#include "core/window.h"
#include "ops/spatial.h"
#include "sampan/ops/reduction.h"

namespace sampan::op {
namespace {

using Maxima = std::array<Tensor, 2>;

/// The checked arguments of a pooling. Adaptive ones have only a size.
struct Windows {
  Tensor batch;
  Ints kernel = {};
  Ints stride = {};
  Ints padding = {};
  Ints dilation = {};
  Shape size = {};
};

Tensor checked_batch(const Tensor& input, size_t axes) {
  Tensor batch = with_batch(input, axes);
  SAMPAN_CHECK(product(input.shape().last(axes)) > 0, RuntimeError,
               "cannot pool over an empty dimension of shape {}", input.shape());
  return batch;
}

template <class Op>
Windows sliding(const Op& op, size_t axes, IntRef dilation) {
  Windows w{checked_batch(op.input, axes), per_axis(op.kernel_size, axes, "kernel_size", 1)};
  SAMPAN_CHECK(w.batch.size(1) > 0, RuntimeError, "input of shape {} has no channels",
               op.input.shape());
  w.stride = op.stride.empty() ? w.kernel : per_axis(op.stride, axes, "stride", 1);
  w.padding = per_axis(op.padding, axes, "padding", 0);
  w.dilation = per_axis(dilation, axes, "dilation", 1);
  const ShapeRef image = w.batch.shape().drop_first(2);
  for (size_t i = 0; i < axes; ++i) {
    SAMPAN_CHECK(w.padding[i] <= w.kernel[i] / 2, RuntimeError,
                 "padding {} must be at most half of kernel_size {}", w.padding, w.kernel);
    w.size.push_back(count_windows(image[i], w.kernel[i], w.stride[i], w.padding[i], w.dilation[i],
                                   op.ceil_mode));
    SAMPAN_CHECK(w.size[i] > 0, RuntimeError,
                 "the output would be empty: a window of {} with dilation {} is larger than an "
                 "input of {} with padding {}",
                 w.kernel, w.dilation, image, w.padding);
  }
  return w;
}

template <class Op>
Windows adaptive(const Op& op, size_t axes) {
  return {.batch = checked_batch(op.input, axes),
          .size = per_axis(op.output_size, axes, "output_size", 0)};
}

Maxima take_maxima(const Tensor& input, const Windows& w, bool with_indices) {
  SAMPAN_CHECK(input.dtype() != DType::Bool, NotImplementedError, "cannot pool bool");
  const Tensor batch = is_floating(input.dtype()) ? widen(w.batch) : to(w.batch, DType::Int64);
  const auto [values, indices] = _max_pool(batch, w.kernel, w.stride, w.padding, w.dilation, w.size,
                                           with_indices || may_be_differentiated(batch));
  return {batched_as(to(values, input.dtype()), input),
          with_indices ? batched_as(indices, input) : Tensor()};
}

template <class Op>
Maxima max_pool(const Op& op, size_t axes, bool with_indices) {
  return take_maxima(op.input, sliding(op, axes, op.dilation), with_indices);
}

template <class Op>
Maxima adaptive_max_pool(const Op& op, size_t axes, bool with_indices) {
  return take_maxima(op.input, adaptive(op, axes), with_indices);
}

Tensor take_means(const Tensor& input, const Windows& w, bool count_include_pad = false,
                  std::optional<int64_t> divisor = {}) {
  require_floating(input);
  SAMPAN_CHECK(divisor != 0, RuntimeError, "divisor_override must not be zero");
  const Tensor means = _avg_pool(widen(w.batch), w.kernel, w.stride, w.padding, w.size,
                                 count_include_pad, divisor, false);
  return batched_as(to(means, input.dtype()), input);
}

template <class Op>
Tensor avg_pool(const Op& op, size_t axes, std::optional<int64_t> divisor) {
  return take_means(op.input, sliding(op, axes, {1}), op.count_include_pad, divisor);
}

template <class Op>
Tensor adaptive_avg_pool(const Op& op, size_t axes) {
  const Windows w = adaptive(op, axes);
  if (!product(w.size).same_as(1)) return take_means(op.input, w);
  require_floating(op.input);
  constexpr int64_t kSpatial[] = {-3, -2, -1};
  return mean(op.input, IntRef(kSpatial).last(axes), true);
}

template <class Op>
void check_windows(const Op& op) {
  require_batch(op.input, op.size);
  const size_t axes = op.kernel_size.empty() ? 0 : op.size.size();
  require_per_axis(op.kernel_size, axes, "kernel_size", 1);
  require_per_axis(op.stride, axes, "stride", 1);
  require_per_axis(op.padding, axes, "padding", 0);
}

Layout pooled_layout(const Tensor& like, ShapeRef size, DType dtype) {
  return spatial_layout(like.size(0), like.size(1), size, suggested_format(like), dtype);
}

}  // namespace

Layouts RawMaxPool::infer() const {
  check_windows(*this);
  require_per_axis(dilation, kernel_size.size(), "dilation", 1);
  checked_batch(input, size.size());
  return {pooled_layout(input, size, input.dtype()),
          with_indices ? pooled_layout(input, size, DType::Int64) : Layout()};
}

Grads RawMaxPool::derivative(const Backward& b) const {
  return {_pool_select(b.grad(), b.result(1), b.shape(input).drop_first(2), true)};
}

Layouts RawPoolSelect::infer() const {
  require_batch(input, size);
  require_batch(indices, size);
  SAMPAN_CHECK(
      indices.dtype() == DType::Int64 && input.shape().first(2) == indices.shape().first(2) &&
          indices.shape().drop_first(2) == (transposed ? input.shape().drop_first(2) : size),
      RuntimeError, "{} indices of shape {} do not lead from shape {} to planes of {}",
      indices.dtype(), indices.shape(), input.shape(), size);
  return {pooled_layout(indices, size, input.dtype())};
}

Grads RawPoolSelect::derivative(const Backward& b) const {
  return {_pool_select(b.grad(), indices, b.shape(input).drop_first(2), !transposed)};
}

Layouts RawAvgPool::infer() const {
  check_windows(*this);
  return {pooled_layout(input, size, input.dtype())};
}

Grads RawAvgPool::derivative(const Backward& b) const {
  return {_avg_pool(b.grad(), kernel_size, stride, padding, b.shape(input).drop_first(2),
                    count_include_pad, divisor_override, !transposed)};
}

Tensor MaxPool1d::composite() const { return max_pool(*this, 1, false)[0]; }
Tensor MaxPool2d::composite() const { return max_pool(*this, 2, false)[0]; }
Tensor MaxPool3d::composite() const { return max_pool(*this, 3, false)[0]; }

Maxima MaxPool1dWithIndices::composite() const { return max_pool(*this, 1, true); }
Maxima MaxPool2dWithIndices::composite() const { return max_pool(*this, 2, true); }
Maxima MaxPool3dWithIndices::composite() const { return max_pool(*this, 3, true); }

Tensor AvgPool1d::composite() const { return avg_pool(*this, 1, {}); }
Tensor AvgPool2d::composite() const { return avg_pool(*this, 2, divisor_override); }
Tensor AvgPool3d::composite() const { return avg_pool(*this, 3, divisor_override); }

Tensor AdaptiveAvgPool1d::composite() const { return adaptive_avg_pool(*this, 1); }
Tensor AdaptiveAvgPool2d::composite() const { return adaptive_avg_pool(*this, 2); }
Tensor AdaptiveAvgPool3d::composite() const { return adaptive_avg_pool(*this, 3); }

Tensor AdaptiveMaxPool1d::composite() const { return adaptive_max_pool(*this, 1, false)[0]; }
Tensor AdaptiveMaxPool2d::composite() const { return adaptive_max_pool(*this, 2, false)[0]; }
Tensor AdaptiveMaxPool3d::composite() const { return adaptive_max_pool(*this, 3, false)[0]; }

Maxima AdaptiveMaxPool1dWithIndices::composite() const { return adaptive_max_pool(*this, 1, true); }
Maxima AdaptiveMaxPool2dWithIndices::composite() const { return adaptive_max_pool(*this, 2, true); }
Maxima AdaptiveMaxPool3dWithIndices::composite() const { return adaptive_max_pool(*this, 3, true); }

}  // namespace sampan::op
