// Mixed precision, as the outermost layer of the spine.
#include "sampan/autocast.h"

#include "core/spine.h"
#include "ops/rules.h"

namespace sampan {
namespace {

/// float64 is taken to be wanted for its own sake.
bool is_eligible(const Tensor& t) {
  return t.defined() && is_floating(t.dtype()) && t.dtype() != DType::Float64;
}

Tensors run_autocast(const Call& c, DType lower) {
  DType dtype = c.op.autocast == Precision::Float32 ? DType::Float32 : lower;
  Tensors inputs = c.inputs;
  for (const Tensor& input : inputs) {
    if (c.op.autocast == Precision::Widest && is_eligible(input))
      dtype = promote_types(dtype, input.dtype());
  }
  // What the operation does inside is its own business.
  const Scoped<std::optional<DType>> off(spine_state().autocast, std::nullopt);
  for (Tensor& input : inputs) {
    if (is_eligible(input)) input = to(input, dtype);
  }
  return call({c.op, inputs, c.attrs});
}

[[maybe_unused]] const bool kInstalled = install_autocast(run_autocast);

}  // namespace

std::optional<DType> get_autocast() { return spine_state().autocast; }

void set_autocast(std::optional<DType> dtype) {
  SAMPAN_CHECK(!dtype || is_half(*dtype), ValueError,
               "autocast: the dtype must be bfloat16 or float16, not {}", *dtype);
  spine_state().autocast = dtype;
}

}  // namespace sampan
