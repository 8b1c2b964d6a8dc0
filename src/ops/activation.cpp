#include "core/activation.h"

#include <limits>

#include "ops/pointwise.h"
#include "ops/rules.h"
#include "schema/activation.h"

namespace sampan::op {
namespace {

constexpr double kNoBound = std::numeric_limits<double>::quiet_NaN();

Layouts infer_real(const Tensor& input) {
  require_floating(input);
  return {pointwise_layout(input, input.dtype())};
}

Tensor slope(Activation function, const Tensor& input, const Backward& b, double parameter = 0) {
  return _activation_derivative(input, b.grad(), 1, parameter, static_cast<int64_t>(function));
}

}  // namespace

Grads Relu::derivative(const Backward& b) const {
  return {_mask_outside(b.grad(), b.result(), 0, kNoBound)};
}

// Far from zero the result has rounded to its limit, so the input gives the better derivative.
Grads Sigmoid::derivative(const Backward& b) const {
  if (input.defined() && !is_complex(input.dtype())) return {slope(Activation::Sigmoid, input, b)};
  const Tensor y = widen(b.result());
  return {b.grad() * (y * (1 - y))};
}

Grads Tanh::derivative(const Backward& b) const {
  if (input.defined() && !is_complex(input.dtype())) return {slope(Activation::Tanh, input, b)};
  const Tensor y = widen(b.result());
  return {b.grad() * (1 - y * y)};
}

Layouts Silu::infer() const { return infer_real(input); }
Grads Silu::derivative(const Backward& b) const { return {slope(Activation::Silu, input, b)}; }

Tensor SiluGrad::composite() const {
  require_floating(x, "x");
  for (const Tensor* other : {&out, &out_grad}) {
    SAMPAN_CHECK(other->shape() == x.shape() && other->dtype() == x.dtype(), RuntimeError,
                 "{} must have the shape {} and dtype {} of x, but has {} and {}",
                 other == &out ? "out" : "out_grad", x.shape(), x.dtype(), other->shape(),
                 other->dtype());
  }
  // Not sigmoid(x) * (1 + x - out), which cancels for large x.
  const Tensor wide = widen(x);
  return to(out_grad * (sigmoid(wide) + out * sigmoid(-wide)), x.dtype());
}

Layouts Gelu::infer() const {
  SAMPAN_CHECK(approximate == "none" || approximate == "tanh", RuntimeError,
               "approximate must be 'none' or 'tanh', but it is '{}'", approximate);
  return infer_real(input);
}

Grads Gelu::derivative(const Backward& b) const {
  return {slope(approximate == "tanh" ? Activation::GeluTanh : Activation::Gelu, input, b)};
}

Layouts LeakyRelu::infer() const { return infer_real(input); }

Grads LeakyRelu::derivative(const Backward& b) const {
  return {slope(Activation::LeakyRelu, input, b, negative_slope)};
}

Layouts Elu::infer() const { return infer_real(input); }
Grads Elu::derivative(const Backward& b) const { return {slope(Activation::Elu, input, b, alpha)}; }

Layouts Softplus::infer() const { return infer_real(input); }

Grads Softplus::derivative(const Backward& b) const {
  return {slope(Activation::Softplus, beta == 1 ? input : widen(input) * beta, b, threshold)};
}

Tensor Logsigmoid::composite() const {
  return softplus(input, -1, std::numeric_limits<double>::infinity());
}

Tensor Mish::composite() const {
  require_floating(input);
  const Tensor x = widen(input);
  return to(x * tanh(softplus(x)), input.dtype());
}

Layouts Hardtanh::infer() const {
  SAMPAN_CHECK(input.dtype() != DType::Bool, RuntimeError, "bool tensors are not supported");
  SAMPAN_CHECK(!(min_val.to<double>() > max_val.to<double>()), ValueError,
               "min_val {} is greater than max_val {}", min_val, max_val);
  if (is_integer(input.dtype())) {
    min_val.check_fits(input.dtype());
    max_val.check_fits(input.dtype());
  }
  return {pointwise_layout(input, input.dtype())};
}

Grads Hardtanh::derivative(const Backward& b) const {
  return {_mask_outside(b.grad(), input, min_val, max_val)};
}

Tensor Relu6::composite() const { return hardtanh(input, 0, 6); }

Layouts Hardsigmoid::infer() const { return infer_real(input); }

Grads Hardsigmoid::derivative(const Backward& b) const {
  return {_mask_outside(b.grad() / 6, input, -3, 3)};
}

Layouts Hardswish::infer() const { return infer_real(input); }

Grads Hardswish::derivative(const Backward& b) const {
  return {slope(Activation::Hardswish, input, b)};
}

Tensor Glu::composite() const {
  require_floating(input);
  SAMPAN_CHECK(input.dim() > 0, RuntimeError, "a 0-dim tensor has no halves");
  const SymInt size = input.size(dim);
  SAMPAN_CHECK(size % 2 == 0, RuntimeError, "dimension {} of shape {} has an odd size", dim,
               input.shape());
  const SymInt half = size / 2;
  const Tensor gate = sigmoid(widen(narrow(input, dim, half, half)));
  return to(narrow(input, dim, 0, half) * gate, input.dtype());
}

Grads RawMaskOutside::derivative(const Backward& b) const {
  return {b.needs(input) ? _mask_outside(b.grad(), position, low, high) : Tensor(),
          b.needs(position) ? zeros_like(b.grad()) : Tensor()};
}

Layouts RawActivationDerivative::infer() const {
  require_floating(input);
  SAMPAN_CHECK(function >= 0 && function < kActivationCount, ValueError,
               "no function has the number {}", function);
  SAMPAN_CHECK(order >= 1 && order <= kMaxActivationOrder, NotImplementedError,
               "activations have derivatives of order 1 to {}, but not {}", kMaxActivationOrder,
               order);
  return {pointwise_layout({input, scale}, result_type({input, scale}))};
}

Grads RawActivationDerivative::derivative(const Backward& b) const {
  Grads grads(2);
  if (b.needs(input)) {
    grads[0] = _activation_derivative(input, scale * b.grad(), order + 1, parameter, function);
  }
  if (b.needs(scale))
    grads[1] = _activation_derivative(input, b.grad(), order, parameter, function);
  return grads;
}

}  // namespace sampan::op
