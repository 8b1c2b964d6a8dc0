#include "schema/layers.h"

#include "core/spine.h"
#include "ops/inexact.h"
#include "ops/spatial.h"
#include "sampan/ops/activation.h"
#include "sampan/ops/elementary.h"
#include "sampan/ops/index.h"
#include "sampan/ops/matrix.h"
#include "sampan/ops/norm.h"
#include "sampan/ops/padding.h"
#include "sampan/ops/pooling.h"
#include "sampan/ops/reduction.h"
#include "sampan/ops/selection.h"
#include "schema/check.h"

namespace sampan::op {
namespace {

/// `function` of a floating-point tensor, rounded once.
template <class Function>
Tensor widened(const Tensor& input, Function function) {
  require_floating(input);
  return to(function(widen(input)), input.dtype());
}

/// The bag of each index of a vector, counted from 0.
Tensor bags_from(const Tensor& offsets, SymInt length) {
  const Tensor starts = _in_range(contiguous(to(offsets, DType::Int64)), 0, length, "offsets");
  const Tensor gaps = starts - narrow(pad(starts, {1, 0}), 0, 0, starts.size(0));
  const Tensor marks = index_add(new_zeros(starts, {length + 1}), 0,
                                 cumsum(_in_range(gaps, 0, length, "the steps between offsets"), 0),
                                 ones_like(starts));
  return _in_range(cumsum(narrow(marks, 0, 0, length), 0) - 1, 0, starts.size(0),
                   "the bags, of which the first starts at offset 0,");
}

}  // namespace

Tensor Prelu::composite() const {
  require_floating(input);
  const SymInt channels = input.dim() > 1 ? input.size(1) : 1;
  SAMPAN_CHECK(weight.dim() <= 1 && (weight.numel() == 1 || weight.numel() == channels) &&
                   weight.dtype() == input.dtype(),
               RuntimeError, "a {} weight of shape {} does not fit the channels of {} of shape {}",
               weight.dtype(), weight.shape(), input.dtype(), input.shape());
  Shape along(input.shape().size(), 1);
  if (input.dim() > 1) along[1] = weight.numel();
  return where(gt(input, 0), input, input * reshape(weight, along));
}

Tensor Selu::composite() const {
  return widened(input,
                 [](const Tensor& x) { return elu(x, 1.6732632423543772) * 1.0507009873554805; });
}

Tensor Celu::composite() const {
  SAMPAN_CHECK(alpha != 0, RuntimeError, "alpha must not be 0");
  return widened(input, [&](const Tensor& x) {
    const Tensor positive = gt(x, 0);
    return where(positive, x, expm1(where(positive, 0, x) / alpha) * alpha);
  });
}

Tensor Softsign::composite() const {
  return rounding_once([](const Tensor& x) { return x / (abs(x) + 1); }, input);
}

Tensor Tanhshrink::composite() const {
  return rounding_once([](const Tensor& x) { return x - tanh(x); }, input);
}

Tensor Softshrink::composite() const {
  SAMPAN_CHECK(lambd >= 0, RuntimeError, "lambd must not be negative, but it is {}", lambd);
  return widened(input, [&](const Tensor& x) { return x - clamp(x, -lambd, lambd); });
}

Tensor Hardshrink::composite() const {
  require_floating(input);
  return where(le(abs(input), lambd), 0, input);
}

Tensor Threshold::composite() const { return masked_fill(input, le(input, threshold), value); }

Tensor Bilinear::composite() const {
  SAMPAN_CHECK(
      weight.dim() == 3 && input1.dim() >= 1 && input1.dim() == input2.dim() &&
          input1.shape().first(input1.dim() - 1) == input2.shape().first(input1.dim() - 1) &&
          input1.size(-1) == weight.size(1) && input2.size(-1) == weight.size(2),
      RuntimeError, "inputs of shapes {} and {} do not fit a weight of shape {}", input1.shape(),
      input2.shape(), weight.shape());
  SAMPAN_CHECK(!bias.defined() || bias.shape() == weight.shape().first(1), RuntimeError,
               "a bias of shape {} does not fit a weight of shape {}", bias.shape(),
               weight.shape());
  return widened(input1, [&](const Tensor& x) {
    const Tensor half = linear(widen(input2), flatten(widen(weight), 0, 1));
    const Tensor result = sum(unflatten(half, -1, weight.shape().first(2)) * unsqueeze(x, -2), -1);
    return bias.defined() ? result + bias : result;
  });
}

Tensor InstanceNorm::composite() const {
  if (!use_input_stats) {
    return batch_norm(input, running_mean, running_var, weight, bias, false, momentum, eps);
  }
  SAMPAN_CHECK(input.dim() >= 3 && flatten(input, 2).size(2) > 1, ValueError,
               "each channel needs more than one element, but input has shape {}", input.shape());
  SAMPAN_CHECK(running_mean.defined() == running_var.defined(), ValueError,
               "running_mean and running_var must be given together");
  Tensor result = group_norm(input, input.size(1).value(), weight, bias, eps);
  if (running_mean.defined() && input.size(0) > 0) {
    const Tensor planes = flatten(widen(detach(input)), 2);
    const auto follow = [&](const Tensor& running, const Tensor& each) {
      SAMPAN_CHECK(running.shape() == each.shape().drop_first(1), RuntimeError,
                   "running statistics of shape {} do not fit input of shape {}", running.shape(),
                   input.shape());
      if (!spine_state().recomputing)
        copy_(running, running * (1 - momentum) + mean(each, 0) * momentum);
    };
    follow(running_mean, mean(planes, 2));
    follow(running_var, var(planes, IntRef{2}));
  }
  return result;
}

Tensor LocalResponseNorm::composite() const {
  SAMPAN_CHECK(input.dim() >= 3 && size > 0, ValueError,
               "needs three dimensions and a positive size, but the shape is {} and size is {}",
               input.shape(), size);
  return widened(input, [&](const Tensor& x) {
    const Tensor squares = pad(movedim(square(x), 1, -1), {size / 2, (size - 1) / 2});
    const Tensor energy = movedim(mean(unfold(squares, -1, size, 1), -1), -1, 1);
    return x / pow(energy * alpha + k, beta);
  });
}

Tensor MaxUnpool::composite() const {
  const auto axes = static_cast<int64_t>(output_size.size());
  with_batch(input, output_size.size());
  SAMPAN_CHECK(indices.shape() == input.shape(), RuntimeError,
               "indices of shape {} do not fit input of shape {}", indices.shape(), input.shape());
  Shape shape = input.shape().first(input.dim() - axes);
  shape.append(output_size);
  const Tensor planes = flatten(new_zeros(input, shape), -axes);
  return reshape(scatter(planes, -1, flatten(indices, -axes), flatten(input, -axes)), shape);
}

Tensor EmbeddingBag::composite() const {
  SAMPAN_CHECK(mode == "sum" || mode == "mean" || mode == "max", ValueError,
               "mode must be 'sum', 'mean' or 'max', but it is '{}'", mode);
  SAMPAN_CHECK(
      offsets.defined() ? input.dim() == 1 && offsets.dim() == 1 && !is_inexact(offsets.dtype())
                        : input.dim() == 2,
      ValueError,
      "input of shape {} is neither a matrix nor a vector with a vector of integer offsets",
      input.shape());
  const Tensor indices = flatten(input);
  Tensor rows = widen(
      embedding(indices, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse));
  if (per_sample_weights.defined()) {
    SAMPAN_CHECK(mode == "sum" && per_sample_weights.shape() == input.shape(), ValueError,
                 "per_sample_weights need the mode 'sum' and input's shape {}", input.shape());
    rows = rows * unsqueeze(flatten(per_sample_weights), 1);
  }
  const SymInt count =
      offsets.defined() ? offsets.size(0) - (include_last_offset ? 1 : 0) : input.size(0);
  Tensor bags =
      offsets.defined()
          ? bags_from(offsets, input.size(0))
          : flatten(expand_as(unsqueeze(arange(count, DType::Int64, input.device()), 1), input));
  // One more bag takes the padding, and whatever follows the last offset.
  if (padding_idx) {
    bags =
        where(eq(indices, weight.size(0) * (*padding_idx < 0 ? 1 : 0) + *padding_idx), count, bags);
  }
  Tensor result = new_zeros(rows, {count + 1, rows.size(1)});
  result = mode == "max"
               ? scatter_reduce(result, 0, expand_as(unsqueeze(bags, 1), rows), rows, "amax", false)
               : index_add(result, 0, bags, rows);
  if (mode == "mean") {
    const Tensor sizes = index_add(new_zeros(bags, {count + 1}), 0, bags, ones_like(bags));
    result = result / unsqueeze(clamp(sizes, 1), 1);
  }
  return to(narrow(result, 0, 0, count), weight.dtype());
}

std::array<Tensor, 2> FractionalMaxPool::composite() const {
  const size_t axes = output_size.size();
  SAMPAN_CHECK(axes == 2 || axes == 3, RuntimeError, "output_size {} is not of 2 or 3 axes",
               output_size);
  const Tensor batch = with_batch(input, axes);
  require_floating(batch);
  const auto kernel = per_axis(kernel_size, axes, "kernel_size", 1);
  const Shape each = {batch.size(0), batch.size(1), SymInt(axes)};
  SAMPAN_CHECK(samples.dim() == 3 && samples.size(0) >= each[0] &&
                   samples.shape().last(2) == ShapeRef(each).last(2),
               RuntimeError, "the random samples must have shape {}, but have {}", each,
               samples.shape());
  const Tensor draws = widen(detach(narrow(samples, 0, 0, each[0])));
  // Every window is pooled, and then some are picked.
  auto pooled = axes == 2 ? max_pool2d_with_indices(batch, kernel, {1})
                          : max_pool3d_with_indices(batch, kernel, {1});
  for (int64_t axis = 0; axis < std::ssize(output_size); ++axis) {
    const SymInt count = output_size[axis];
    const SymInt last = pooled[0].size(axis + 2) - 1;
    SAMPAN_CHECK(count >= 1 && count <= last + 1, RuntimeError,
                 "output_size {} and kernel_size {} do not fit shape {}", output_size, kernel_size,
                 input.shape());
    const Tensor serial = arange(count, draws.dtype(), draws.device());
    const Tensor stride = new_full(draws, {}, last) / std::max(count - 1, SymInt(1));
    const Tensor shift = narrow(draws, 2, axis, 1);
    const Tensor starts = trunc((serial + shift) * stride) - trunc(shift * stride);
    Shape shape(axes + 2, 1);
    std::copy_n(each.begin(), 2, shape.begin());
    shape[axis + 2] = count;
    const Tensor places = where(eq(serial, count - 1), last, to(starts, DType::Int64));
    const Tensor index =
        reshape(_in_range(contiguous(places), 0, last, "the windows' starts"), shape);
    for (Tensor& result : pooled) result = take_along_dim(result, index, axis + 2);
  }
  return {batched_as(pooled[0], input), batched_as(pooled[1], input)};
}

Tensor FakeQuantizePerTensorAffine::composite() const {
  SAMPAN_CHECK(quant_min <= quant_max, RuntimeError, "quant_min {} is above quant_max {}",
               quant_min, quant_max);
  return widened(input, [&](const Tensor& x) {
    const auto constant = [&](const Tensor& t) { return detach(to(t, x.dtype())); };
    const Tensor step = constant(scale);
    const Tensor zero = constant(zero_point);
    const Tensor level = round(detach(x) * reciprocal(step)) + zero;
    const Tensor kept = clamp(level, quant_min, quant_max);
    return (kept - zero) * step + where(eq(level, kept), x - detach(x), 0);
  });
}

Tensor FakeQuantizePerChannelAffine::composite() const {
  SAMPAN_CHECK(scale.shape() == ShapeRef(input.size(axis)) && zero_point.shape() == scale.shape(),
               RuntimeError,
               "scale and zero_point of shapes {} and {} do not fit axis {} of shape {}",
               scale.shape(), zero_point.shape(), axis, input.shape());
  Shape along(input.shape().size(), 1);
  along[wrap_dim(axis, input.dim())] = scale.numel();
  return fake_quantize_per_tensor_affine(input, reshape(scale, along), reshape(zero_point, along),
                                         quant_min, quant_max);
}

}  // namespace sampan::op
