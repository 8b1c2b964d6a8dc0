#include "ops/in_place.h"

#include "core/spine.h"
#include "ops/rules.h"
#include "ops/transfer.h"
#include "ops/unsigned.h"
#include "schema/copy.h"

namespace sampan {
namespace {

/// Reading a shifted copy of what is being written is almost always a mistake, and its result
/// would depend on the order of the loop in other frameworks.
bool overlaps_partly(const Tensor& target, const Tensor& input) {
  if (!input.defined() || overlap(target, input) != Overlap::Partial) return false;
  if (input.is_conj() != target.is_conj() || input.is_neg() != target.is_neg()) return true;
  SAMPAN_CHECK(
      input.shape() != target.shape() || !is_dense(input.layout()) || !is_dense(target.layout()),
      RuntimeError,
      "the tensor being written and an input, both of shape {}, partly overlap in memory; clone() "
      "the input first",
      target.shape());
  return true;
}

}  // namespace

void require_distinct_elements(const Tensor& target) {
  if (target.is_contiguous()) return;
  for (int64_t d = 0; d < target.dim(); ++d) {
    SAMPAN_CHECK(!target.stride(d).same_as(0) || target.size(d) <= 1, RuntimeError,
                 "cannot write to a tensor of shape {} and strides {}: several of its elements "
                 "are a single memory location; clone() it first",
                 target.shape(), target.strides());
  }
}

void write(const Tensor& target, const Tensor& source, bool non_blocking) {
  if (converts_as_unsigned(source.dtype(), target.dtype())) {
    if (source.is_number()) source.item().check_fits(target.dtype());
    return write(target, convert_unsigned(source, target.dtype()), non_blocking);
  }
  // Kernels take a host tensor without dimensions as an argument.
  if (must_transfer(source, target.device()) && (source.dim() > 0 || source.device() != kCpu)) {
    if (transfer_directly(target, source, non_blocking)) return;
    return write(target, transferred(source, target.device(), non_blocking));
  }
  const Tensor inputs[] = {target, overlaps_partly(target, source) ? clone(source) : source};
  call({op::RawWrite::op, inputs, {}, &target});
}

const Tensor& call_into(const Tensor& target, const Op& op, Span<Tensor> inputs, Span<Attr> attrs) {
  try {
    require_distinct_elements(target);
    for (const Tensor& input : inputs) {
      if (op.is_pointwise && !input.is(target)) overlaps_partly(target, input);
    }
    const Tensor result = [&] {
      const Scoped overwriting(spine_state().overwriting, &target);
      return std::move(call({op, inputs, attrs, &target})[0]);
    }();
    SAMPAN_CHECK(result.shape() == target.shape(), RuntimeError,
                 "the result has shape {}, which does not fit in place into shape {}",
                 result.shape(), target.shape());
    SAMPAN_CHECK(can_cast(result.dtype(), target.dtype()), RuntimeError,
                 "the {} result can't be cast in place to {}", result.dtype(), target.dtype());
    const bool done = result.storage() == target.storage() && !target.requires_grad() &&
                      !result.requires_grad() && overlap(target, result) == Overlap::Same;
    if (!done && !result.is(target)) write(target, result);
    return target;
  } catch (Error& error) {
    error.blame(std::string(op.name) + "_");
    throw;
  }
}

}  // namespace sampan
