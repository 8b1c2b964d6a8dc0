#include "schema/check.h"

#include "ops/batch.h"
#include "ops/rules.h"

namespace sampan::op {

Layouts RawInRange::infer() const {
  SAMPAN_CHECK(input.is_contiguous(), RuntimeError, "{} must be contiguous", what);
  SAMPAN_CHECK(is_inexact(input.dtype()) || !(is_inexact(low.dtype()) || is_inexact(high.dtype())),
               RuntimeError, "{} must have a floating-point dtype, but it is {}", what,
               input.dtype());
  return {Layout(input.shape(), input.dtype())};
}

Grads RawInRange::derivative(const Backward& b) const { return {b.grad()}; }

Tensors RawInRange::batched(const Batch& /*batch*/) const {
  return {_in_range(contiguous(input), low, high, what)};
}

}  // namespace sampan::op
