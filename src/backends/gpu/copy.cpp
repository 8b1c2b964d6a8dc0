// The kernels that make, move and join tensors.
#include "schema/copy.h"

#include "backends/gpu/kernel.h"
#include "core/geometry.h"
#include "schema/creation.h"
#include "schema/index.h"

namespace sampan::gpu {
namespace {

void run_full(const op::RawFull& a, Outputs out) { copy(out[0], Array::number(a.value)); }

void run_iota(const op::RawIota& /*args*/, Outputs out) {
  copy(out[0], Array::positions(out[0].extents(), {1}));
}

/// Copies values, whatever conj and neg bits the two have. A number has had its own applied.
void copy_values(const Tensor& to, const Tensor& from) {
  const Array source = from;
  const bool negates = to.is_neg() != (from.is_neg() && source.in_memory());
  const bool conjugates = to.is_conj() != (from.is_conj() && source.in_memory());
  if (is_complex(from.dtype()) && (negates || conjugates)) {
    const Function both = negates ? Function::NegatedConjugate : Function::Conjugate;
    return apply(conjugates ? both : Function::Neg, DType::Complex128, to, source);
  }
  if (!negates) return copy(to, source);
  apply(Function::Neg, is_complex(to.dtype()) ? DType::Complex128 : DType::Float64, to, source);
}

void run_copy(const op::RawCopy& a, Outputs out) { copy_values(out[0], a.input); }

void run_write(const op::RawWrite& a, Outputs /*out*/) { copy_values(a.input, a.source); }

void run_window_put(const op::RawWindowPut& a, Outputs out) {
  const Array result = out[0];
  copy(result, a.input);
  const Array source = resident(a.source);
  if (source.count() == 0) return;
  const int64_t lead = result.rank() - 1;
  const IntRef sizes = IntRef(source.sizes).drop_first(lead);
  if (a.accumulate && !is_disjoint({to_shape(sizes), a.stride, out[0].dtype()})) {
    const Array keys = Array::positions(sizes, concrete(a.stride), a.offset.value());
    return put(result, flat(keys.converted(DType::Int64)), source.merged(lead, keys.rank()), -1,
               true);
  }
  Array window = result.narrowed(lead, a.offset.value(), 1).without_dims(lead);
  window.sizes.append(sizes);
  window.steps.append(concrete(a.stride));
  if (!a.accumulate) return copy(window, source);
  apply(Function::Add, kernel_dtype(result.dtype()), window, {window, source});
}

void run_cat(const op::Cat& a, Outputs out) {
  int64_t start = 0;
  for (const Tensor& part : a.tensors) {
    if (part.count() == 0) continue;
    copy(Array(out[0]).narrowed(a.dim, start, part.extent(a.dim)), part);
    start += part.extent(a.dim);
  }
}

void run_flip(const op::Flip& a, Outputs out) {
  Array source = a.input;
  for (const int64_t dim : a.dims) {
    if (a.input.dim() > 0) source = source.reversed(dim);
  }
  copy(out[0], source);
}

}  // namespace

SAMPAN_GPU_KERNEL(RawFull, run_full);
SAMPAN_GPU_KERNEL(RawIota, run_iota);
SAMPAN_GPU_KERNEL(RawCopy, run_copy);
SAMPAN_GPU_KERNEL(RawWrite, run_write);
SAMPAN_GPU_KERNEL(RawWindowPut, run_window_put);
SAMPAN_GPU_KERNEL(Cat, run_cat);
SAMPAN_GPU_KERNEL(Flip, run_flip);

}  // namespace sampan::gpu
