#include "ops/transfer.h"

#include "core/spine.h"
#include "ops/batch.h"
#include "ops/rules.h"
#include "schema/transfer.h"

namespace sampan {
namespace {

bool have_same_bytes(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && is_dense(a.layout()) && same_steps(a.layout(), b.layout());
}

}  // namespace

Tensor transferred(const Tensor& input, Device device, bool non_blocking) {
  return _transfer(is_dense(input.layout()) ? input : clone(input), resolved(device),
                   input.device(), non_blocking);
}

bool transfer_directly(const Tensor& target, const Tensor& source, bool non_blocking) {
  const SpineState& state = spine_state();
  const auto is_plain = [&](const Tensor& t) {
    return !t.is_conj() && !t.is_neg() && !(state.grad_enabled && may_be_differentiated(t));
  };
  if (state.transform != nullptr || state.exporting || !is_plain(target) || !is_plain(source))
    return false;
  if (!have_same_bytes(target, source)) return false;
  _transfer_into(target, source, non_blocking, source.device());
  return true;
}

namespace op {

Layouts RawTransfer::infer() const { return {layout_like(input, input.dtype())}; }

Grads RawTransfer::derivative(const Backward& b) const { return {transferred(b.grad(), origin)}; }

Tensors RawTransfer::batched(const Batch& /*batch*/) const {
  return {transferred(input, device, non_blocking)};
}

Layouts RawTransferInto::infer() const {
  SAMPAN_CHECK(have_same_bytes(input, source), RuntimeError,
               "the two must have one dtype, shape and strides, and no gaps");
  return {};
}

}  // namespace op
}  // namespace sampan
