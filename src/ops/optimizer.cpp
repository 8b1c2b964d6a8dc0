#include "schema/optimizer.h"

#include "ops/rules.h"
#include "sampan/ops/complex.h"

namespace sampan::op {
namespace {

void check_state(const Tensor& param, Span<Tensor> state) {
  const bool pairs = is_complex(param.dtype());
  if (!pairs) require_floating(param, "the parameter");
  for (const Tensor& tensor : state) {
    if (!tensor.defined()) continue;
    SAMPAN_CHECK(category(tensor.dtype()) == category(param.dtype()), RuntimeError,
                 "the gradient and the state must be {} like the parameter, but one is {}",
                 pairs ? "complex" : "floating-point", tensor.dtype());
    SAMPAN_CHECK(tensor.shape() == param.shape(), RuntimeError,
                 "the gradient and the state must have the parameter's shape {}, but one has {}",
                 param.shape(), tensor.shape());
  }
}

Tensor parts(const Tensor& tensor) { return tensor.defined() ? view_as_real(tensor) : tensor; }
Tensor read_parts(const Tensor& tensor) { return parts(resolve_neg(resolve_conj(tensor))); }

void check_step(const Tensor& step) {
  require_floating(step, "step");
  SAMPAN_CHECK(step.dim() == 0, RuntimeError, "step must be 0-dim, but has shape {}", step.shape());
}

/// The gradient of what is minimised, L2 penalty included.
Tensor penalised(const Tensor& param, const Tensor& grad, double weight_decay, bool maximize) {
  const Tensor g = maximize ? -widen(grad) : widen(grad);
  return weight_decay == 0 ? g : add(g, widen(param), weight_decay);
}

/// Sets state to keep * state + take * value, and returns that before rounding to a half type.
Tensor blend_into(const Tensor& state, double keep, const Tensor& value, double take) {
  const Tensor blended = add_(mul_(widen(state), keep), value, take);
  if (!blended.is(state)) copy_(state, blended);
  return blended;
}

Tensor next_step(const Tensor& step) { return to(add_(step, 1), DType::Float64); }

}  // namespace

Layouts RawSgdStep::infer() const {
  check_state(param, {grad, momentum_buffer});
  SAMPAN_CHECK(momentum == 0 || momentum_buffer.defined(), RuntimeError,
               "momentum {} needs a buffer", momentum);
  return {};
}

void RawSgdStep::composite() const {
  if (is_complex(param.dtype())) {
    return _sgd_step(parts(param), read_parts(grad), parts(momentum_buffer), lr, momentum,
                     dampening, weight_decay, nesterov, maximize, first);
  }
  Tensor g = penalised(param, grad, weight_decay, maximize);
  if (momentum != 0) {
    if (first) copy_(momentum_buffer, g);
    const Tensor velocity = first ? g : blend_into(momentum_buffer, momentum, g, 1 - dampening);
    g = nesterov ? add(g, velocity, momentum) : velocity;
  }
  sub_(param, g, lr);
}

Layouts RawAdamStep::infer() const {
  check_state(param, {grad, exp_avg, exp_avg_sq, max_exp_avg_sq});
  check_step(step);
  return {};
}

void RawAdamStep::composite() const {
  if (is_complex(param.dtype())) {
    return _adam_step(parts(param), read_parts(grad), parts(exp_avg), parts(exp_avg_sq),
                      parts(max_exp_avg_sq), step, lr, beta1, beta2, eps, weight_decay, decoupled,
                      maximize);
  }
  const Tensor t = next_step(step);
  const Tensor g = penalised(param, grad, decoupled ? 0 : weight_decay, maximize);
  const Tensor mean = blend_into(exp_avg, beta1, g, 1 - beta1);
  Tensor power = blend_into(exp_avg_sq, beta2, g * g, 1 - beta2);
  if (max_exp_avg_sq.defined()) {
    power = maximum(power, max_exp_avg_sq);
    copy_(max_exp_avg_sq, power);
  }
  const Tensor spread = sqrt(power) / sqrt(1 - pow(beta2, t)) + eps;
  const Tensor change = mean * (lr / (1 - pow(beta1, t))) / spread;
  blend_into(param, decoupled ? 1 - lr * weight_decay : 1, change, -1);
}

Layouts RawAdadeltaStep::infer() const {
  check_state(param, {grad, square_avg, acc_delta});
  return {};
}

void RawAdadeltaStep::composite() const {
  if (is_complex(param.dtype())) {
    return _adadelta_step(parts(param), read_parts(grad), parts(square_avg), parts(acc_delta), lr,
                          rho, eps, weight_decay, maximize);
  }
  const Tensor g = penalised(param, grad, weight_decay, maximize);
  const Tensor power = blend_into(square_avg, rho, g * g, 1 - rho);
  const Tensor delta = mul_(sqrt_((widen(acc_delta) + eps) / (power + eps)), g);
  blend_into(acc_delta, rho, delta * delta, 1 - rho);
  sub_(param, delta, lr);
}

void RawRmspropStep::composite() const {
  check_state(param, {grad, square_avg, grad_avg, momentum_buffer});
  if (is_complex(param.dtype())) {
    return _rmsprop_step(parts(param), read_parts(grad), parts(square_avg), parts(grad_avg),
                         parts(momentum_buffer), lr, alpha, eps, weight_decay, momentum, maximize);
  }
  SAMPAN_CHECK(momentum == 0 || momentum_buffer.defined(), RuntimeError,
               "momentum {} needs a buffer", momentum);
  const Tensor g = penalised(param, grad, weight_decay, maximize);
  Tensor power = blend_into(square_avg, alpha, g * g, 1 - alpha);
  if (grad_avg.defined()) power = power - square(blend_into(grad_avg, alpha, g, 1 - alpha));
  const Tensor change = g / add_(sqrt(power), eps);
  sub_(param, momentum == 0 ? change : blend_into(momentum_buffer, momentum, change, 1), lr);
}

void RawAdagradStep::composite() const {
  check_state(param, {grad, sum});
  if (is_complex(param.dtype())) {
    return _adagrad_step(parts(param), read_parts(grad), parts(sum), step, lr, lr_decay, eps,
                         weight_decay, maximize);
  }
  check_step(step);
  const Tensor rate = lr / ((next_step(step) - 1) * lr_decay + 1);
  const Tensor g = penalised(param, grad, weight_decay, maximize);
  sub_(param, mul_(g / add_(sqrt(blend_into(sum, 1, g * g, 1)), eps), rate));
}

}  // namespace sampan::op
