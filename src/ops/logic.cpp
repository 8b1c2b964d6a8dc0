#include "schema/logic.h"

#include <limits>

#include "ops/rules.h"
#include "sampan/ops/complex.h"

namespace sampan::op {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor truth(const Tensor& tensor) { return to(tensor, DType::Bool); }

}  // namespace

Tensor Gt::composite() const { return lt(other, input); }
Tensor Ge::composite() const { return le(other, input); }
Tensor LogicalNot::composite() const { return eq(input, false); }
Tensor LogicalAnd::composite() const { return bitwise_and(truth(input), truth(other)); }
Tensor LogicalOr::composite() const { return bitwise_or(truth(input), truth(other)); }
Tensor Isnan::composite() const { return ne(input, input); }

Tensor Isinf::composite() const {
  if (is_complex(input.dtype())) return bitwise_or(isinf(real(input)), isinf(imag(input)));
  if (!is_floating(input.dtype())) return zeros_like(input, DType::Bool);
  return eq(abs(detach(input)), kInfinity);
}

Tensor Isfinite::composite() const {
  if (is_complex(input.dtype())) return bitwise_and(isfinite(real(input)), isfinite(imag(input)));
  if (!is_floating(input.dtype())) return ones_like(input, DType::Bool);
  return lt(abs(detach(input)), kInfinity);
}

Tensor Isclose::composite() const {
  SAMPAN_CHECK(input.dtype() == other.dtype(), RuntimeError, "{} did not match {}", input.dtype(),
               other.dtype());
  SAMPAN_CHECK(rtol >= 0 && atol >= 0, RuntimeError,
               "tolerances cannot be negative, but rtol is {} and atol is {}", rtol, atol);
  const DType dtype = is_inexact(input.dtype()) ? compute_dtype(input.dtype()) : DType::Float64;
  const Tensor wanted = to(detach(other), dtype);
  const Tensor gap = abs(to(detach(input), dtype) - wanted);
  Tensor close = eq(input, other);
  if (rtol > 0 || atol > 0) {
    close = bitwise_or(close, bitwise_and(isfinite(gap), le(gap, abs(wanted) * rtol + atol)));
  }
  return equal_nan ? bitwise_or(close, bitwise_and(isnan(input), isnan(other))) : close;
}

}  // namespace sampan::op
