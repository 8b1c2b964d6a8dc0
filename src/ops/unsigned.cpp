#include "ops/unsigned.h"

#include <algorithm>
#include <array>

#include "core/spine.h"
#include "ops/rules.h"
#include "schema/arithmetic.h"
#include "schema/index.h"
#include "schema/logic.h"

namespace sampan {
namespace {

constexpr int64_t kLowWord = 0xffffffff;

DType signed_twin(DType dtype) {
  if (dtype == DType::UInt16) return DType::Int16;
  return dtype == DType::UInt32 ? DType::Int32 : DType::Int64;
}

bool is_unsigned(const Tensor& t) { return t.defined() && is_wide_unsigned(t.dtype()); }
Tensor as_signed(const Tensor& t) { return is_unsigned(t) ? view(t, signed_twin(t.dtype())) : t; }

/// The values as int64, in which the upper half of uint64 is negative.
Tensor widened(const Tensor& input) {
  Tensor wide = to(as_signed(input), DType::Int64);
  if (!is_unsigned(input) || input.dtype() == DType::UInt64) return wide;
  return bitwise_and(wide, (int64_t{1} << (8 * itemsize(input.dtype()))) - 1);
}

bool moves_elements(const Op& op) {
  static constexpr std::array kOps = {&op::RawIndex::op, &op::RawIndexPut::op,
                                      &op::Gather::op,   &op::Scatter::op,
                                      &op::Flip::op,     &op::RawEmbedding::op};
  return std::find(kOps.begin(), kOps.end(), &op) != kOps.end();
}

Tensor equal_values(const Tensor& a, const Tensor& b) {
  Tensor same = eq(widened(a), widened(b));
  if ((a.dtype() == DType::UInt64) == (b.dtype() == DType::UInt64)) return same;
  return bitwise_and(same, ge(widened(a), 0));
}

}  // namespace

Tensor convert_unsigned(const Tensor& input, DType dtype) {
  Tensor bits;
  if (dtype == DType::UInt64 && is_inexact(input.dtype())) {
    const Tensor real = to(detach(input), DType::Float64);
    bits = to(where(ge(real, 0x1p63), real - 0x1p64, real), DType::Int64);
  } else {
    bits = widened(input);
  }
  if (input.dtype() == DType::UInt64 && is_inexact(dtype)) {
    const Tensor high = bitwise_and(bitwise_right_shift(bits, 32), kLowWord);
    return to(to(high, DType::Float64) * 0x1p32 + bitwise_and(bits, kLowWord), dtype);
  }
  if (!is_wide_unsigned(dtype)) return to(bits, dtype, false, true);
  return detach(view(to(bits, signed_twin(dtype), false, true), dtype));
}

Tensors execute_unsigned(const Call& c) {
  if (c.op.takes_bits) return execute(c);
  const DType given = std::find_if(c.inputs.begin(), c.inputs.end(), is_unsigned)->dtype();
  const auto require = [&](bool supported) {
    SAMPAN_CHECK(supported, RuntimeError,
                 "{} tensors hold values but take no arithmetic; convert with to(int64) first",
                 given);
  };
  require(c.op.is_pointwise || moves_elements(c.op));
  const DType result = c.op.infer(c)[0].dtype;
  const bool selects = &c.op == &op::Where::op;
  Tensors inputs = c.inputs;
  if (c.op.is_pointwise) {
    const DType common = is_inexact(result) || selects ? result : result_type(c.inputs);
    if (!is_inexact(common)) {
      if (&c.op == &op::Eq::op) return {equal_values(inputs[0], inputs[1])};
      if (&c.op == &op::Ne::op) return {bitwise_not(equal_values(inputs[0], inputs[1]))};
      require(selects);
    }
    for (size_t i = selects ? 1 : 0; i < inputs.size(); ++i) {
      if (is_unsigned(inputs[i]) || selects) inputs[i] = to(inputs[i], common);
    }
  }
  for (Tensor& input : inputs) input = as_signed(input);
  const Tensor target = c.into != nullptr ? as_signed(*c.into) : Tensor();
  const Scoped no_grad(spine_state().grad_enabled, false);
  const Tensor output = call({c.op, inputs, c.attrs, target.defined() ? &target : nullptr})[0];
  return {is_wide_unsigned(result) ? detach(view(output, result)) : output};
}

}  // namespace sampan
