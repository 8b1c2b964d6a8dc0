#include "schema/norm.h"

#include <limits>

#include "core/spine.h"
#include "ops/rules.h"
#include "sampan/ops/reduction.h"

namespace sampan::op {
namespace {

/// Parameters and statistics have the input's dtype, or float32 beside a half type.
void check_companion(const Tensor& tensor, std::string_view name, ShapeRef shape, DType dtype) {
  if (!tensor.defined()) return;
  SAMPAN_CHECK(tensor.shape() == shape, RuntimeError, "{} must have shape {}, but has {}", name,
               shape, tensor.shape());
  SAMPAN_CHECK(tensor.dtype() == dtype || tensor.dtype() == compute_dtype(dtype), RuntimeError,
               "{} is {}, but input is {}", name, tensor.dtype(), dtype);
}

void check_affine(const Tensor& weight, const Tensor& bias, ShapeRef shape, DType dtype) {
  check_companion(weight, "weight", shape, dtype);
  check_companion(bias, "bias", shape, dtype);
}

Tensor affine(Tensor x, const Tensor& weight, const Tensor& bias) {
  if (weight.defined()) x = x * weight;
  return bias.defined() ? x + bias : x;
}

Layout layout_if(bool wanted, Layout layout) { return wanted ? std::move(layout) : Layout(); }

ShapeRef row_shape(const Tensor& input, int64_t rank) {
  SAMPAN_CHECK(rank >= 1 && rank <= input.dim(), RuntimeError,
               "cannot normalise the last {} dimensions of shape {}", rank, input.shape());
  return input.shape().last(rank);
}

/// One value for each row, in a shape that broadcasts along the rows.
Shape per_row(const Tensor& input, int64_t rank) {
  Shape shape = input.shape().drop_last(row_shape(input, rank).size());
  shape.resize(input.shape().size(), 1);
  return shape;
}

Tensor normalize_rows(const Tensor& input, ShapeRef shape, const Tensor& weight, const Tensor& bias,
                      double eps, bool centered) {
  const auto rank = static_cast<int64_t>(shape.size());
  SAMPAN_CHECK(rank <= input.dim() && row_shape(input, rank) == shape, RuntimeError,
               "input of shape {} does not end in normalized_shape {}", input.shape(), shape);
  check_affine(weight, bias, shape, input.dtype());
  const Tensor x = contiguous(widen(input));
  return to(_row_norm(x, widen(weight), widen(bias), rank, eps, centered)[0], input.dtype());
}

SymInt channel_count(const Tensor& input) {
  require_floating(input);
  SAMPAN_CHECK(input.dim() >= 2, RuntimeError,
               "input needs a batch and a channel dimension, but has shape {}", input.shape());
  return input.size(1);
}

/// A value for each channel, in a shape that broadcasts against input.
Tensor per_channel(const Tensor& values, const Tensor& input) {
  if (!values.defined()) return values;
  Shape shape(input.shape().size() - 1, 1);
  shape[0] = input.size(1);
  return reshape(values, shape);
}

/// Contiguous, or with the channels innermost where the input has them so.
Layout batch_layout(const Tensor& input) {
  return dense_layout(input.shape(), suggested_format(input), input.dtype());
}

void check_statistics(const Tensor& input, const Tensor& mean, const Tensor& variance) {
  check_companion(mean, "running_mean", channel_count(input), input.dtype());
  check_companion(variance, "running_var", input.size(1), input.dtype());
}

Tensor scale_channels(const Tensor& deviation, const Tensor& variance, const Tensor& weight,
                      const Tensor& bias, double eps) {
  const Tensor scaled = affine(deviation * per_channel(rsqrt(variance + eps), deviation),
                               per_channel(weight, deviation), per_channel(bias, deviation));
  return contiguous(scaled, suggested_format(scaled));
}

/// x minus its mean, and that mean. The second subtraction removes the first's rounding error.
std::array<Tensor, 2> center(const Tensor& x, IntRef dims) {
  const Tensor rough = mean(detach(x), dims, true);
  const Tensor shifted = x - rough;
  const Tensor rest = mean(shifted, dims, true);
  return {shifted - rest, rough + detach(rest)};
}

void move_towards(const Tensor& running, const Tensor& value, double momentum) {
  copy_(running, add_(widen(running) * (1 - momentum), value, momentum));
}

}  // namespace

Layouts RawRowNorm::infer() const {
  require_floating(input);
  check_affine(weight, bias, row_shape(input, rank), input.dtype());
  const Layout statistic(per_row(input, rank), input.dtype());
  return {Layout(input.shape(), input.dtype()), layout_if(centered, statistic), statistic};
}

std::array<Tensor, 3> RawRowNorm::composite() const {
  Ints dims;
  for (int64_t dim = -rank; dim < 0; ++dim) dims.push_back(dim);
  const auto [deviation, middle] = centered ? center(input, dims) : std::array{input, Tensor()};
  const Tensor rstd = rsqrt(mean(square(deviation), dims, true) + eps);
  return {affine(deviation * rstd, weight, bias), middle, detach(rstd)};
}

Grads RawRowNorm::derivative(const Backward& b) const {
  return Span<Tensor>(_row_norm_backward(b.grad(), input, weight, b.result(1), b.result(2), rank,
                                         b.needs(input), b.needs(weight), b.needs(bias)));
}

Layouts RawRowNormBackward::infer() const {
  const Layout row(row_shape(input, rank), input.dtype());
  check_companion(grad, "the gradient", input.shape(), input.dtype());
  check_companion(weight, "weight", row.shape, input.dtype());
  check_companion(mean, "mean", per_row(input, rank), input.dtype());
  check_companion(rstd, "rstd", per_row(input, rank), input.dtype());
  return {layout_if(for_input, {input.shape(), input.dtype()}), layout_if(for_weight, row),
          layout_if(for_bias, row)};
}

Layouts RawBatchNorm::infer() const {
  const Layout statistic(channel_count(input), input.dtype());
  check_affine(weight, bias, statistic.shape, input.dtype());
  return {batch_layout(input), statistic, statistic};
}

std::array<Tensor, 3> RawBatchNorm::composite() const {
  Ints dims{0};
  for (int64_t dim = 2; dim < input.dim(); ++dim) dims.push_back(dim);
  const auto [deviation, middle] = center(input, dims);
  const Tensor variance = mean(square(deviation), dims);
  return {scale_channels(deviation, variance, weight, bias, eps), flatten(middle),
          detach(variance)};
}

Grads RawBatchNorm::derivative(const Backward& b) const {
  return Span<Tensor>(_batch_norm_backward(b.grad(), input, weight, b.result(1), b.result(2), eps,
                                           false, b.needs(input), b.needs(weight), b.needs(bias)));
}

Layouts RawFrozenBatchNorm::infer() const {
  check_statistics(input, mean, variance);
  check_affine(weight, bias, input.size(1), input.dtype());
  return {batch_layout(input)};
}

Tensor RawFrozenBatchNorm::composite() const {
  return scale_channels(input - per_channel(mean, input), variance, weight, bias, eps);
}

Grads RawFrozenBatchNorm::derivative(const Backward& b) const {
  return Span<Tensor>(_batch_norm_backward(b.grad(), input, weight, mean, variance, eps, true,
                                           b.needs(input), b.needs(weight), b.needs(bias)));
}

Layouts RawBatchNormBackward::infer() const {
  const Layout channels(channel_count(input), input.dtype());
  check_statistics(input, mean, variance);
  check_companion(grad, "the gradient", input.shape(), input.dtype());
  check_companion(weight, "weight", channels.shape, input.dtype());
  return {layout_if(for_input, batch_layout(input)), layout_if(for_weight, channels),
          layout_if(for_bias, channels)};
}

Tensor LayerNorm::composite() const {
  return normalize_rows(input, normalized_shape, weight, bias, eps, true);
}

Tensor RmsNorm::composite() const {
  const double epsilon = input.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                         : std::numeric_limits<float>::epsilon();
  // Unlike the other norms, this one takes a weight of any dtype.
  const bool converts = weight.defined() && is_floating(input.dtype());
  const Tensor gain = converts ? to(weight, compute_dtype(input.dtype())) : weight;
  return normalize_rows(input, normalized_shape, gain, {}, eps.value_or(epsilon), false);
}

Tensor BatchNorm::composite() const {
  check_statistics(input, running_mean, running_var);
  check_affine(weight, bias, input.size(1), input.dtype());
  SAMPAN_CHECK(running_mean.defined() == running_var.defined(), ValueError,
               "give both running_mean and running_var, or neither");
  SAMPAN_CHECK(training ? eps > 0 : eps >= 0, ValueError, "eps must be positive, but it is {}",
               eps);
  const Tensor x = widen(input);
  const Tensor scale = widen(weight);
  const Tensor shift = widen(bias);
  if (!training) {
    SAMPAN_CHECK(running_mean.defined(), RuntimeError,
                 "evaluation needs running_mean and running_var");
    const Tensor middle = widen(running_mean);
    const Tensor variance = widen(running_var);
    return to(may_be_differentiated(middle) || may_be_differentiated(variance)
                  ? RawFrozenBatchNorm{x, scale, shift, middle, variance, eps}.composite()
                  : _frozen_batch_norm(x, scale, shift, middle, variance, eps),
              input.dtype());
  }
  const SymInt count = input.size(0) * product(input.shape().drop_first(2));
  SAMPAN_CHECK(count != 1, ValueError,
               "training needs more than one value per channel, but input has shape {}",
               input.shape());
  const auto [output, middle, variance] = _batch_norm(x, scale, shift, eps);
  if (running_mean.defined() && count != 0 && !spine_state().recomputing) {
    move_towards(running_mean, middle, momentum);
    move_towards(running_var, add_(variance / (count - 1), variance), momentum);
  }
  return to(output, input.dtype());
}

Tensor GroupNorm::composite() const {
  const SymInt channels = channel_count(input);
  SAMPAN_CHECK(num_groups > 0 && channels % num_groups == 0, RuntimeError,
               "cannot divide {} channels into {} groups", channels, num_groups);
  check_affine(weight, bias, channels, input.dtype());
  const SymInt size = channels / num_groups * product(input.shape().drop_first(2));
  const Tensor groups = reshape(widen(input), {input.size(0), num_groups, size});
  const Tensor normal = reshape(layer_norm(groups, size, {}, {}, eps), input.shape());
  // With these statistics, batch norm is weight and bias alone, in one pass each way.
  const Tensor output =
      weight.defined() || bias.defined()
          ? batch_norm(normal, new_zeros(normal, channels), new_ones(normal, channels),
                       widen(weight), widen(bias), false, 0, 0)
          : normal;
  return contiguous(to(output, input.dtype()), suggested_format(input));
}

Tensor Normalize::composite() const {
  const Tensor x = widen(input);
  return to(x / clamp(norm(x, p, dim, true), eps), input.dtype());
}

}  // namespace sampan::op
