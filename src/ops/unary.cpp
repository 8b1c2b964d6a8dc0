#include "schema/unary.h"

#include <numbers>

#include "ops/pointwise.h"
#include "ops/rules.h"
#include "sampan/ops/complex.h"

namespace sampan::op {
namespace {

Grads flat(const Backward& b) { return {zeros_like(b.grad())}; }

Tensor erf_slope(const Tensor& x) { return exp(-square(x)) * (2 * std::numbers::inv_sqrtpi); }

}  // namespace

Grads Neg::derivative(const Backward& b) const { return {-b.grad()}; }

Layouts Abs::infer() const {
  SAMPAN_CHECK(input.dtype() != DType::Bool, RuntimeError, "bool tensors are not supported");
  return {pointwise_layout(input, real_dtype(input.dtype()))};
}

Grads Abs::derivative(const Backward& b) const { return {b.grad() * sgn(input)}; }
Grads Sign::derivative(const Backward& b) const { return flat(b); }
Grads Floor::derivative(const Backward& b) const { return flat(b); }
Grads Ceil::derivative(const Backward& b) const { return flat(b); }
Grads Trunc::derivative(const Backward& b) const { return flat(b); }
Grads Round::derivative(const Backward& b) const { return flat(b); }
Grads Exp::derivative(const Backward& b) const { return {b.grad() * b.result()}; }
Grads Expm1::derivative(const Backward& b) const { return {b.grad() * (b.result() + 1)}; }
Grads Log::derivative(const Backward& b) const { return {b.grad() / input}; }
Grads Log1p::derivative(const Backward& b) const { return {b.grad() / (input + 1)}; }
Grads Sqrt::derivative(const Backward& b) const { return {b.grad() / (b.result() * 2)}; }

Grads Rsqrt::derivative(const Backward& b) const {
  return {b.grad() * b.result() * b.result() * b.result() * -0.5};
}

Grads Reciprocal::derivative(const Backward& b) const {
  return {-(b.grad() * b.result() * b.result())};
}

Grads Sin::derivative(const Backward& b) const { return {b.grad() * cos(input)}; }
Grads Cos::derivative(const Backward& b) const { return {-(b.grad() * sin(input))}; }
Grads Erf::derivative(const Backward& b) const { return {b.grad() * erf_slope(input)}; }
Grads Erfc::derivative(const Backward& b) const { return {-(b.grad() * erf_slope(input))}; }

Tensor Square::composite() const {
  return input.dtype() == DType::Bool ? to(input, DType::Int64) : input * input;
}

}  // namespace sampan::op
