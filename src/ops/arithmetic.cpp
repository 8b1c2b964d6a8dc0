#include "schema/arithmetic.h"

#include <algorithm>

#include "ops/extremes.h"
#include "ops/pointwise.h"
#include "ops/rules.h"
#include "sampan/ops/complex.h"

namespace sampan::op {
namespace {

Layouts infer_sum(const Tensor& input, const Tensor& other, Scalar alpha) {
  const Tensor inputs[] = {input, other};
  const DType dtype = result_type(inputs);
  SAMPAN_CHECK(category(alpha.dtype()) <= std::max(category(dtype), Category::Integer),
               RuntimeError, "alpha must be {} for {} tensors, but it is {}",
               is_floating(dtype) ? "real" : "an integer", dtype, alpha);
  Layouts layouts;
  layouts.emplace_back(pointwise_layout(inputs, dtype));
  return layouts;
}

Tensor scaled(const Tensor& tensor, Scalar factor) {
  return !factor.is_symbolic() && !factor.is_complex() && factor.to<double>() == 1
             ? tensor
             : tensor * factor;
}

/// For operations that are constant between their jumps.
Grads flat(const Backward& b) { return {zeros_like(b.grad()), zeros_like(b.grad())}; }

/// The gradient of maximum or minimum, for the operand that is `beaten` where it is not chosen.
Tensor share(const Tensor& grad, const Tensor& beaten, const Tensor& tied) {
  return where(beaten, 0, where(tied, grad * 0.5, grad));
}

void require_fits(const Tensor& operand, DType dtype) {
  if (operand.is_number()) operand.item().check_fits(dtype);
}

}  // namespace

Layouts Add::infer() const { return infer_sum(input, other, alpha); }

Grads Add::derivative(const Backward& b) const {
  return {b.grad(), b.needs(other) ? scaled(b.grad(), alpha) : Tensor()};
}

Layouts Sub::infer() const {
  SAMPAN_CHECK(input.dtype() != DType::Bool && other.dtype() != DType::Bool, RuntimeError,
               "bool cannot be subtracted; use ^ for a difference, or ~ to invert a mask");
  return infer_sum(input, other, alpha);
}

Grads Sub::derivative(const Backward& b) const {
  return {b.grad(), b.needs(other) ? -scaled(b.grad(), alpha) : Tensor()};
}

Grads Mul::derivative(const Backward& b) const {
  return {b.needs(input) ? b.grad() * other : Tensor(),
          b.needs(other) ? b.grad() * input : Tensor()};
}

Grads TrueDivide::derivative(const Backward& b) const {
  // Divide by other twice: its square can overflow while the gradient is still representable.
  const Tensor quotient = b.grad() / other;
  return {quotient, b.needs(other) ? -(quotient * (input / other)) : Tensor()};
}

Grads FloorDivide::derivative(const Backward& b) const { return flat(b); }
Grads RawTruncDivide::derivative(const Backward& b) const { return flat(b); }

Tensor Div::composite() const {
  if (!rounding_mode) return input / other;
  if (*rounding_mode == "floor") return floor_divide(input, other);
  SAMPAN_CHECK(*rounding_mode == "trunc", RuntimeError,
               "rounding_mode must be None, 'trunc' or 'floor', but it is '{}'", *rounding_mode);
  return _trunc_divide(input, other);
}

Grads Remainder::derivative(const Backward& b) const {
  return {b.grad(), b.needs(other) ? -(b.grad() * floor_divide(input, other)) : Tensor()};
}

Grads Fmod::derivative(const Backward& b) const {
  return {b.grad(), b.needs(other) ? -(b.grad() * _trunc_divide(input, other)) : Tensor()};
}

Grads RawPow::derivative(const Backward& b) const {
  const Tensor& grad = b.grad();
  Grads grads(2);
  if (b.needs(input) && exponent.is_number() && !is_complex(exponent.dtype())) {
    const auto power = exponent.item().to<double>();
    grads[0] = power == 0 ? zeros_like(grad) : grad * power * pow(input, power - 1);
  } else if (b.needs(input)) {
    // x^0 has slope 0 at x = 0 too. The base is replaced before the power, or the infinity there
    // would turn the next derivative into NaN.
    const Tensor base = where(logical_and(eq(exponent, 0), eq(input, 0)), 1, input);
    grads[0] = grad * exponent * _pow(base, to(exponent, grad.dtype()) - 1);
  }
  if (b.needs(exponent)) {
    const Tensor base = to(input, compute_dtype(grad.dtype()));
    const Tensor flat_here = logical_and(eq(base, 0), ge(real(exponent), 0));
    grads[1] = grad * b.result() * log(where(flat_here, 1, base));
  }
  return grads;
}

Tensor Pow::composite() const {
  if (!exponent.is_number() || input.is_number() || is_complex(exponent.dtype()))
    return _pow(input, exponent);
  const auto power = exponent.item().to<double>();
  if (!is_inexact(input.dtype())) {
    SAMPAN_CHECK(power >= 0 || is_floating(exponent.dtype()), RuntimeError,
                 "integers cannot be raised to the negative integer power {}", exponent.item());
    return _pow(input, exponent);
  }
  if (power == 1) return clone(input);
  if (power == 2) return input * input;
  if (power == 3 && !is_half(input.dtype())) return input * input * input;
  if (power == 0.5) return sqrt(input);
  if (power == -0.5) return rsqrt(input);
  return power == -1 ? reciprocal(input) : _pow(input, exponent);
}

Grads Maximum::derivative(const Backward& b) const {
  const Tensor tied = eq(input, other);
  return {b.needs(input) ? share(b.grad(), lt(input, other), tied) : Tensor(),
          b.needs(other) ? share(b.grad(), lt(other, input), tied) : Tensor()};
}

Grads Minimum::derivative(const Backward& b) const {
  const Tensor tied = eq(input, other);
  return {b.needs(input) ? share(b.grad(), lt(other, input), tied) : Tensor(),
          b.needs(other) ? share(b.grad(), lt(input, other), tied) : Tensor()};
}

Grads RawClamp::derivative(const Backward& b) const {
  const auto pass = [&](const Tensor& chosen) { return where(chosen, b.grad(), 0); };
  return {b.needs(input) ? pass(bitwise_and(le(min, input), le(input, max))) : Tensor(),
          b.needs(min) ? pass(bitwise_and(lt(input, min), le(min, max))) : Tensor(),
          b.needs(max) ? pass(bitwise_or(lt(max, input), lt(max, min))) : Tensor()};
}

Tensor Clamp::composite() const {
  SAMPAN_CHECK(min.defined() || max.defined(), RuntimeError, "min and max cannot both be None");
  const DType dtype = result_type({input, min, max});
  const auto bound = [&](const Tensor& given, bool highest) {
    if (!given.defined()) return Tensor::number(extreme(dtype, highest));
    if (!given.is_number() || is_floating(dtype) || given.item().is_symbolic()) return given;
    // A limit beyond the dtype's range limits nothing, and must not wrap round into it.
    const auto value = given.item().to<int64_t>();
    const auto lowest = extreme(dtype, false).to<int64_t>();
    const auto largest = extreme(dtype, true).to<int64_t>();
    SAMPAN_CHECK(highest ? value >= lowest : value <= largest, RuntimeError,
                 "value {} cannot be converted to {} without overflow", value, dtype);
    return value < lowest || value > largest ? Tensor::number(extreme(dtype, highest)) : given;
  };
  return _clamp(input, bound(min, false), bound(max, true));
}

Layouts Where::infer() const {
  SAMPAN_CHECK(condition.dtype() == DType::Bool, RuntimeError,
               "the condition must be bool, but it is {}", condition.dtype());
  const DType dtype = result_type({input, other});
  require_fits(input, dtype);
  require_fits(other, dtype);
  return {pointwise_layout({input, other, condition}, dtype)};
}

Grads Where::derivative(const Backward& b) const {
  return {Tensor(), b.needs(input) ? where(condition, b.grad(), 0) : Tensor(),
          b.needs(other) ? where(condition, 0, b.grad()) : Tensor()};
}

Tensor MaskedFill::composite() const {
  SAMPAN_CHECK(mask.dtype() == DType::Bool, RuntimeError, "the mask must be bool, but it is {}",
               mask.dtype());
  SAMPAN_CHECK(value.dim() == 0, RuntimeError,
               "the value must be a number or have no dimensions, but it has shape {}",
               value.shape());
  require_fits(value, input.dtype());
  return contiguous(where(mask, to(value, input.dtype()), input));
}

Tensor Addcmul::composite() const {
  const DType dtype = result_type({input, tensor1, tensor2});
  return to(add(input, widen(tensor1) * widen(tensor2), value), dtype);
}

Tensor Addcdiv::composite() const {
  SAMPAN_CHECK(is_inexact(result_type({tensor1, tensor2})), RuntimeError,
               "cannot divide {} by {}; convert one to a floating dtype", tensor1.dtype(),
               tensor2.dtype());
  const DType dtype = result_type({input, tensor1, tensor2});
  return to(add(input, widen(tensor1) / widen(tensor2), value), dtype);
}

Tensor Lerp::composite() const {
  if (!is_complex(input.dtype())) require_floating(input);
  SAMPAN_CHECK(can_cast(weight.dtype(), input.dtype()), RuntimeError,
               "input is {}, but weight is {}", input.dtype(), weight.dtype());
  SAMPAN_CHECK(end.dtype() == input.dtype(), RuntimeError, "input is {}, but end is {}",
               input.dtype(), end.dtype());
  const Tensor gap = widen(end) - widen(input);
  // Step from the nearer end, so that weights 0 and 1 give the ends exactly.
  if (weight.is_number() && !is_complex(weight.dtype())) {
    const auto w = weight.item().to<double>();
    return to(w < 0.5 ? add(input, gap, w) : add(end, gap, w - 1), input.dtype());
  }
  const Tensor w = to(weight, gap.dtype());
  return to(where(lt(real(w), 0.5), input + gap * w, end + gap * (w - 1)), input.dtype());
}

}  // namespace sampan::op
