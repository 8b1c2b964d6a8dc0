#include "schema/fused.h"

#include <algorithm>
#include <cmath>

#include "core/fused.h"
#include "ops/rules.h"
#include "sampan/ops/activation.h"
#include "sampan/ops/reduction.h"
#include "schema/norm.h"
#include "schema/random.h"

namespace sampan::op {
namespace {

void check_rows(const Tensor& x) {
  SAMPAN_CHECK(x.dim() > 0, RuntimeError, "x needs at least one dimension, but has shape {}",
               x.shape());
}

/// The tensor is absent, or on the device of x with this shape and one of these dtypes.
void check_beside(const Tensor& x, const Tensor& tensor, std::string_view name, ShapeRef shape,
                  DType dtype, DType other_dtype) {
  if (!tensor.defined()) return;
  SAMPAN_CHECK(tensor.shape() == shape, RuntimeError, "{} must have shape {}, but has {}", name,
               shape, tensor.shape());
  SAMPAN_CHECK(tensor.dtype() == dtype || tensor.dtype() == other_dtype, RuntimeError,
               "{} must be {}{}, but it is {}", name, dtype,
               other_dtype == dtype ? "" : text(" or {}", other_dtype), tensor.dtype());
  SAMPAN_CHECK(tensor.device() == x.device(), RuntimeError, "x is on {}, but {} is on {}",
               x.device(), name, tensor.device());
}

void check_vector(const Tensor& x, const Tensor& vector, std::string_view name, SymInt length,
                  DType dtype) {
  check_beside(x, vector, name, length, dtype, compute_dtype(dtype));
}

void check_residual(const Tensor& x, const Tensor& residual) {
  check_beside(x, residual, "residual", x.shape(), x.dtype(), x.dtype());
}

void check_epsilon(double epsilon, std::string_view name) {
  SAMPAN_CHECK(epsilon >= 0, ValueError, "{} must not be negative, but it is {}", name, epsilon);
}

template <class Args>
Quantizer checked_quantizer(const Args& a) {
  SAMPAN_CHECK(a.quant_round_type == 0 || a.quant_round_type == 1, ValueError,
               "quant_round_type must be 0 (ties to even) or 1 (away from zero), but it is {}",
               a.quant_round_type);
  SAMPAN_CHECK(!std::isnan(a.quant_scale), ValueError, "quant_scale is {}", a.quant_scale);
  if (a.quant_scale <= 0) return {};
  const double low = a.quant_min_bound;
  const double high = a.quant_max_bound;
  SAMPAN_CHECK(-128 <= low && low < high && 0 < high && high <= 127, ValueError,
               "quantising needs -128 <= quant_min_bound < quant_max_bound <= 127 and a positive "
               "quant_max_bound, but they are {} and {}",
               low, high);
  return {static_cast<float>(high) * static_cast<float>(a.quant_scale), a.quant_round_type == 1,
          low, high};
}

/// A result in the compute type, as it is returned.
Tensor narrowed(const Tensor& y, DType dtype, const Quantizer& q) {
  if (!q.is_on()) return to(y, dtype);
  const Tensor v = to(detach(y), DType::Float32) * q.gain;
  Tensor whole = round(v);
  if (q.ties_away) whole = where(eq(abs(v - whole), 0.5), trunc(v) + sign(v), whole);
  return to(masked_fill(clamp(whole, q.low, q.high), isnan(v), 0), DType::Int8);
}

Tensor plus(const Tensor& x, const Tensor& term) { return term.defined() ? x + term : x; }
Tensor times(const Tensor& x, const Tensor& factor) { return factor.defined() ? x * factor : x; }

Tensor reshape_defined(const Tensor& tensor, ShapeRef shape) {
  return tensor.defined() ? reshape(tensor, shape) : tensor;
}

Layout layout_if(bool wanted, ShapeRef shape, DType dtype) {
  return wanted ? Layout(shape, dtype) : Layout();
}

/// The shape of x with its normalised dimensions as one, after checking the tensors.
template <class Args>
Shape checked_rows(const Args& a) {
  const Tensor& x = a.x;
  require_floating(x, "x");
  check_rows(x);
  SAMPAN_CHECK(-x.dim() <= a.begin_norm_axis && a.begin_norm_axis < x.dim(), ValueError,
               "begin_norm_axis must be from {} to {} for x of shape {}, but it is {}", -x.dim(),
               x.dim() - 1, x.shape(), a.begin_norm_axis);
  check_epsilon(a.epsilon, "epsilon");
  const int64_t axis = a.begin_norm_axis + (a.begin_norm_axis < 0 ? x.dim() : 0);
  const SymInt columns = product(x.shape().drop_first(axis));
  check_vector(x, a.norm_weight, "norm_weight", columns, x.dtype());
  check_vector(x, a.norm_bias, "norm_bias", columns, x.dtype());
  check_vector(x, a.bias, "bias", columns, x.dtype());
  check_residual(x, a.residual);
  Shape shape = x.shape().first(axis);
  shape.push_back(columns);
  return shape;
}

template <class Args>
std::array<Tensor, 6> normalize_sum(const Args& a, Norm norm, double alpha) {
  const Shape shape = checked_rows(a);
  const Quantizer q = checked_quantizer(a);
  SAMPAN_CHECK(norm != Norm::None || !q.is_on(), ValueError,
               "quant_scale is {}, but without norm_weight or norm_bias nothing is normalised, and "
               "so nothing can be quantised",
               a.quant_scale);
  const bool is_flat = shape.size() == a.x.shape().size();
  const auto rows = [&](const Tensor& t) {
    return t.defined() ? contiguous(is_flat ? t : reshape(t, shape)) : t;
  };
  auto results = _residual_norm(rows(a.x), a.bias, rows(a.residual), a.norm_weight, a.norm_bias, {},
                                0, 1, alpha, static_cast<int64_t>(norm), a.epsilon,
                                a.residual.defined(), q.gain, q.ties_away, q.low, q.high);
  for (size_t i = 0; i < 2 && !is_flat; ++i) results[i] = reshape_defined(results[i], a.x.shape());
  return results;
}

ActMethod method_named(std::string_view name) {
  static constexpr std::array<std::string_view, 5> kNames = {"relu", "gelu", "fast_gelu", "swiglu",
                                                             "geglu"};
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  SAMPAN_CHECK(
      found != kNames.end(), ValueError,
      "act_method must be 'relu', 'gelu', 'fast_gelu', 'swiglu' or 'geglu', but it is '{}'", name);
  return static_cast<ActMethod>(found - kNames.begin());
}

DType output_dtype(DType input, std::string_view name) {
  const bool is_integral = input == DType::Int32;
  if (name == "default" && !is_integral) return input;
  static constexpr std::pair<std::string_view, DType> kNamed[] = {{"fp16", DType::Float16},
                                                                  {"bf16", DType::BFloat16},
                                                                  {"fp32", DType::Float32},
                                                                  {"fp64", DType::Float64}};
  for (const auto& [spelling, dtype] : kNamed) {
    if (name == spelling && (is_integral ? dtype != DType::Float64 : dtype == input)) return dtype;
  }
  SAMPAN_FAIL(ValueError, "for x of dtype {}, compute_dtype must be {}, but it is '{}'", input,
              is_integral ? "'fp16', 'bf16' or 'fp32'" : "'default' or the name of that dtype",
              name);
}

/// The shape of the output of _bias_act, after checking its tensors.
template <class Args>
Shape checked_activation(const Args& a, DType dtype) {
  const Tensor& x = a.input;
  SAMPAN_CHECK(a.method >= 0 && a.method <= static_cast<int64_t>(ActMethod::Geglu), ValueError,
               "no activation has the number {}", a.method);
  SAMPAN_CHECK(is_floating(dtype) && (x.dtype() == dtype || x.dtype() == DType::Int32),
               RuntimeError, "x of dtype {} cannot give {}", x.dtype(), dtype);
  check_rows(x);
  Shape shape = x.shape();
  if (is_gated(static_cast<ActMethod>(a.method))) {
    SAMPAN_CHECK(x.size(-1) % 2 == 0, RuntimeError,
                 "a gated activation needs an even last dimension, but x has shape {}", x.shape());
    shape.back() = x.size(-1) / 2;
  }
  check_vector(x, a.scales, "dequant_scales", x.size(-1), DType::Float32);
  check_vector(x, a.bias, "bias", x.size(-1), dtype);
  check_vector(x, a.shift, "shift", shape.back(), dtype);
  check_vector(x, a.smooth, "smooth", shape.back(), dtype);
  return shape;
}

/// Checks the tensors that _residual_norm and its backward have in common.
template <class Args>
void check_summands(const Args& a) {
  require_floating(a.input, "x");
  check_rows(a.input);
  check_residual(a.input, a.residual);
  check_vector(a.input, a.bias, "bias", a.input.size(-1), a.input.dtype());
  check_vector(a.input, a.weight, "weight", a.input.size(-1), a.input.dtype());
}

Tensor activate(const Tensor& u, ActMethod method) {
  if (method == ActMethod::Relu) return relu(u);
  if (!is_gated(method)) return gelu(u, method == ActMethod::Gelu ? "none" : "tanh");
  const SymInt half = u.size(-1) / 2;
  const Tensor first = narrow(u, -1, 0, half);
  return (method == ActMethod::Swiglu ? silu(first) : gelu(first)) * narrow(u, -1, half, half);
}

}  // namespace

Layouts RawResidualNorm::infer() const {
  check_summands(*this);
  check_vector(input, shift, "shift", input.size(-1), input.dtype());
  check_beside(input, key, "key", SymInt(2), DType::Int64, DType::Int64);
  SAMPAN_CHECK(norm >= 0 && norm <= static_cast<int64_t>(Norm::Rms), ValueError,
               "no norm has the number {}", norm);
  const auto kind = static_cast<Norm>(norm);
  const ShapeRef rows = input.shape().drop_last(1);
  const DType wide = compute_dtype(input.dtype());
  return {Layout(input.shape(), Quantizer::of(*this).is_on() ? DType::Int8 : input.dtype()),
          layout_if(returns_sum, input.shape(), input.dtype()),
          layout_if(kind == Norm::Layer, rows, wide),
          layout_if(kind == Norm::Layer, rows, wide),
          layout_if(kind != Norm::None, rows, wide),
          layout_if(key.defined(), input.shape(), DType::Bool)};
}

std::array<Tensor, 6> RawResidualNorm::composite() const {
  const auto kind = static_cast<Norm>(norm);
  Tensor h = plus(widen(input), widen(bias));
  Tensor kept;
  if (key.defined()) {
    kept = ge(_uniform(key, input.shape(), DType::Float32), static_cast<float>(p));
    h = h * (to(kept, h.dtype()) * scale);
  } else if (scale != 1) {
    h = h * scale;
  }
  if (residual.defined()) h = h + (alpha == 1 ? widen(residual) : widen(residual) * alpha);
  const Tensor total = returns_sum ? to(h, input.dtype()) : Tensor();
  if (returns_sum) h = widen(total);
  if (kind == Norm::None) return {to(h, input.dtype(), false, true), total, {}, {}, {}, kept};

  const bool centered = kind == Norm::Layer;
  const auto [y, middle, rstd] = _row_norm(h, widen(weight), widen(shift), 1, eps, centered);
  return {narrowed(y, input.dtype(), Quantizer::of(*this)),
          total,
          centered ? squeeze(middle, {-1}) : Tensor(),
          centered ? mean(square(detach(h) - middle), {-1}) : Tensor(),
          squeeze(rstd, {-1}),
          kept};
}

Grads RawResidualNorm::derivative(const Backward& b) const {
  // Often one tensor is the gradient of both the input and the residual.
  const bool shared = b.needs(input) && b.needs(residual) && !key.defined() && scale == alpha;
  const bool reaches_output = b.grad(0).defined();
  auto grads = _residual_norm_backward(
      b.grad(0), b.grad(1), input, bias, residual, weight, b.result(1), b.result(2), b.result(4),
      b.result(5), scale, alpha, b.needs(input), b.needs(bias), b.needs(residual) && !shared,
      b.needs(weight) && reaches_output, b.needs(shift) && reaches_output);
  if (shared) grads[2] = grads[0];
  return Span<Tensor>(grads);
}

Layouts RawResidualNormBackward::infer() const {
  check_summands(*this);
  const ShapeRef row = input.shape().last(1);
  const DType wide = compute_dtype(input.dtype());
  for (const Tensor* whole : {&grad, &sum_grad, &sum}) {
    check_beside(input, *whole, "a gradient or sum", input.shape(), input.dtype(), input.dtype());
  }
  for (const Tensor* statistic : {&mean, &rstd}) {
    check_beside(input, *statistic, "a statistic", input.shape().drop_last(1), wide, wide);
  }
  check_beside(input, kept, "kept", input.shape(), DType::Bool, DType::Bool);
  return {layout_if(for_input, input.shape(), input.dtype()), layout_if(for_bias, row, wide),
          layout_if(for_residual, input.shape(), input.dtype()), layout_if(for_weight, row, wide),
          layout_if(for_shift, row, wide)};
}

Layouts RawBiasAct::infer() const {
  return {{checked_activation(*this, dtype), Quantizer::of(*this).is_on() ? DType::Int8 : dtype}};
}

Tensor RawBiasAct::composite() const {
  const Tensor u = plus(times(to(input, compute_dtype(dtype)), scales), widen(bias));
  const Tensor a = activate(u, static_cast<ActMethod>(method));
  return narrowed(times(plus(a, widen(shift)), widen(smooth)), dtype, Quantizer::of(*this));
}

Grads RawBiasAct::derivative(const Backward& b) const {
  return Span<Tensor>(_bias_act_backward(b.grad(), input, scales, bias, shift, smooth, method,
                                         b.needs(input), b.needs(scales), b.needs(bias),
                                         b.needs(shift), b.needs(smooth)));
}

Layouts RawBiasActBackward::infer() const {
  const Shape output = checked_activation(*this, grad.dtype());
  check_beside(input, grad, "the gradient", output, grad.dtype(), grad.dtype());
  const ShapeRef before = input.shape().last(1);
  const ShapeRef after = grad.shape().last(1);
  const DType wide = compute_dtype(grad.dtype());
  return {layout_if(for_input, input.shape(), input.dtype()), layout_if(for_scales, before, wide),
          layout_if(for_bias, before, wide), layout_if(for_shift, after, wide),
          layout_if(for_smooth, after, wide)};
}

std::array<Tensor, 4> FusedLayerNorm::composite() const {
  const Norm norm = norm_weight.defined() || norm_bias.defined() ? Norm::Layer : Norm::None;
  const auto [out, total, middle, variance, rstd, kept] =
      normalize_sum(*this, norm, residual_alpha);
  if (norm == Norm::None) return {out, total, {}, {}};
  return {out, total, flatten(middle), flatten(variance)};
}

std::array<Tensor, 3> FusedRmsNorm::composite() const {
  SAMPAN_CHECK(norm_weight.defined(), ValueError, "norm_weight is required, but it is None");
  const auto [out, total, middle, variance, rstd, kept] = normalize_sum(*this, Norm::Rms, 1);
  return {out, total, rstd};
}

Tensor FusedBiasDropoutResidualLayerNorm::composite() const {
  const bool upscales = mode == "upscale_in_train";
  SAMPAN_CHECK(upscales || mode == "downscale_in_infer", ValueError,
               "mode must be 'upscale_in_train' or 'downscale_in_infer', but it is '{}'", mode);
  const double p = dropout_rate;
  SAMPAN_CHECK(p >= 0 && p <= 1, ValueError, "dropout_rate must be from 0 to 1, but it is {}", p);
  check_epsilon(ln_epsilon, "ln_epsilon");
  require_floating(x, "x");
  check_rows(x);
  check_residual(x, residual);
  check_vector(x, bias, "bias", x.size(-1), x.dtype());
  check_vector(x, ln_scale, "ln_scale", x.size(-1), x.dtype());
  check_vector(x, ln_bias, "ln_bias", x.size(-1), x.dtype());
  double scale = 1;
  if (training && upscales) scale = p == 1 ? 0 : 1 / (1 - p);
  if (!training && !upscales) scale = 1 - p;
  const Tensor key = training && p != 0 ? _random_key({}, x.device()) : Tensor();
  return _residual_norm(contiguous(x), bias, contiguous(residual), ln_scale, ln_bias, key, p, scale,
                        1, static_cast<int64_t>(Norm::Layer), ln_epsilon, false, 0, false, 0, 0)[0];
}

Tensor FusedBiasAct::composite() const {
  const ActMethod method = method_named(act_method);
  const Quantizer q = checked_quantizer(*this);
  const bool is_integral = x.dtype() == DType::Int32;
  SAMPAN_CHECK(is_integral || is_floating(x.dtype()), RuntimeError,
               "x must be int32 or have a floating-point dtype, but it is {}", x.dtype());
  SAMPAN_CHECK(dequant_scales.defined() == is_integral, RuntimeError,
               "dequant_scales must be given exactly when x is int32, but x is {}", x.dtype());
  const DType dtype = output_dtype(x.dtype(), compute_dtype);
  const auto number = static_cast<int64_t>(method);
  // The spine would refuse a second device first, without naming the argument.
  checked_activation(
      RawBiasAct{x, dequant_scales, bias, shift, smooth, number, dtype, 0, false, 0, 0}, dtype);
  return _bias_act(contiguous(x), dequant_scales, bias, shift, smooth, number, dtype, q.gain,
                   q.ties_away, q.low, q.high);
}

}  // namespace sampan::op
