// Softmax and the losses.
#include "schema/softmax.h"

#include "backends/gpu/kernel.h"
#include "schema/loss.h"

namespace sampan::gpu {
namespace {

bool accepts_softmax(const op::RawSoftmax& a) { return is_floating(a.input.dtype()); }

void run_softmax(const op::RawSoftmax& a, Outputs out) {
  softmax(as_lines(out[0]), as_lines(a.input), a.dim, {a.logarithm});
}

bool accepts_softmax_backward(const op::RawSoftmaxBackward& a) {
  return is_floating(a.output.dtype());
}

void run_softmax_backward(const op::RawSoftmaxBackward& a, Outputs out) {
  softmax_backward(as_lines(out[0]), as_lines(a.grad), as_lines(a.output), a.dim, {a.logarithm});
}

Array column(const Array& values) { return values.with_dim(1); }

template <class Args>
void run_rows(const char* name, const Args& a, const Array& statistics,
              SmallVector<Launch::Named, 10> arrays) {
  arrays.append({{"target", column(a.target)},
                 {"weight", or_one(a.weight)},
                 {"tops", statistics.narrowed(1, 0, 1)},
                 {"log_totals", statistics.narrowed(1, 1, 1)}});
  Launch launch("softmax", name, kernel_dtype(a.input.dtype()), a.input.extents(), arrays);
  launch.integer("ignore_index", a.ignore_index).real("smoothing", a.label_smoothing);
  launch.may_report(ErrorKind::IndexError, "target {0} is out of bounds for {1} classes");
  launch.run_teams(1);
}

bool accepts_cross_entropy(const op::RawCrossEntropy& a) {
  return a.input.dim() == 2 && a.input.size(1) > 0 && a.target.dtype() == DType::Int64;
}

void run_cross_entropy(const op::RawCrossEntropy& a, Outputs out) {
  run_rows("cross_entropy", a, out[2],
           {{"x", a.input}, {"losses", column(out[0])}, {"shares", column(out[1])}});
}

void run_cross_entropy_backward(const op::RawCrossEntropyBackward& a, Outputs out) {
  Array total = Array::number(a.input.extent(1));
  if (a.weight.defined() && a.label_smoothing != 0) {
    total = Array::temporary(1, kernel_dtype(a.input.dtype()));
    reduce(total, {Fold::Sum, total.dtype(), a.weight});
  }
  run_rows("cross_entropy_backward", a, flat(a.statistics).split(0, a.target.count()),
           {{"x", a.input}, {"out", out[0]}, {"grad", column(a.grad)}, {"total_weight", total}});
}

void run_log_loss(const op::RawLogLoss& a, Outputs out) {
  apply(a.logits ? Function::LogitLoss : Function::LogLoss, kernel_dtype(out[0].dtype()), out[0],
        {a.input, a.positive, a.negative});
}

}  // namespace

void softmax(const Array& out, const Array& x, int64_t dim, const Softmax& options) {
  Launch launch("softmax", "softmax", kernel_dtype(out.dtype()), out.sizes,
                {{"out", out}, {"x", x}, {"mask", options.mask}, {"visible", options.visible}});
  launch.option("logarithm", options.logarithm).option("may_be_blind", options.may_be_blind);
  launch.real("scale", options.scale).run_teams(dim);
}

void softmax_backward(const Array& out, const Array& grad, const Array& result, int64_t dim,
                      const Softmax& options) {
  Launch launch("softmax", "softmax_backward", kernel_dtype(out.dtype()), out.sizes,
                {{"out", out}, {"grad", grad}, {"result", result}});
  launch.option("logarithm", options.logarithm).real("scale", options.scale).run_teams(dim);
}

SAMPAN_GPU_KERNEL(RawSoftmax, run_softmax, accepts_softmax);
SAMPAN_GPU_KERNEL(RawSoftmaxBackward, run_softmax_backward, accepts_softmax_backward);
SAMPAN_GPU_KERNEL(RawCrossEntropy, run_cross_entropy, accepts_cross_entropy);
SAMPAN_GPU_KERNEL(RawCrossEntropyBackward, run_cross_entropy_backward);
SAMPAN_GPU_KERNEL(RawLogLoss, run_log_loss);

}  // namespace sampan::gpu
