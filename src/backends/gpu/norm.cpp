#include "schema/norm.h"

#include <array>

#include "backends/gpu/fused.h"
#include "schema/fused.h"

namespace sampan::gpu {
namespace {

/// With the last `rank` dimensions as one.
Array rows(const Array& array, int64_t rank) { return array.merged(-rank, rank); }

/// The terms of what is normalised, as SUMMANDS in norm.cl reads them.
struct Summands {
  /// `sum` says only how the sum is rounded, unless the kernel is the forward one.
  Launch launch(const char* name, const Array& sum, SmallVector<Launch::Named, 16> arrays) const {
    arrays.append({{"x", x}, {"bias", bias}, {"kept", kept}, {"residual", residual}, {"sum", sum}});
    Launch launch("activation fused norm", name, kernel_dtype(x.dtype()), x.sizes, arrays);
    launch.real("scale", scale).real("alpha", alpha);
    return launch;
  }

  Array x;
  Array bias = {};
  Array kept = {};
  Array residual = {};
  double scale = 1;
  double alpha = 1;
};

/// The forward pass writes the statistics and the sum, and the backward pass reads them.
struct RowNorm {
  void forward(const Array& out, const Array& shift, const Array& variance, double eps,
               const Quantizer& quantizer) const {
    Launch launch = terms.launch("row_norm", sum,
                                 {{"out", out},
                                  {"weight", weight},
                                  {"shift", shift},
                                  {"mean", mean},
                                  {"variance", variance},
                                  {"rstd", rstd}});
    with_quantizer(launch, quantizer).real("eps", eps).run_teams(-1);
  }

  /// The gradients are those of x, bias, residual, weight and shift, where they are wanted.
  void backward(const Array& grad, const Array& sum_grad, const std::array<Array, 5>& out) const {
    const DType compute = kernel_dtype(terms.x.dtype());
    const auto wide = [&](bool wanted) {
      return wanted ? Array::temporary(terms.x.sizes, compute) : Array();
    };
    const bool is_plain = !terms.bias.present() && !terms.residual.present() &&
                          !terms.kept.present() && terms.scale == 1;
    const Array normalized = wide(out[3].present() && !is_plain && !sum.present());
    const Array wide_grad =
        wide(out[1].present() && !(out[0].present() && out[0].dtype() == compute));
    if (out[0].present() || out[1].present() || out[2].present() || normalized.present()) {
      terms
          .launch("row_norm_backward", sum,
                  {{"grad", grad},
                   {"sum_grad", sum_grad},
                   {"weight", weight},
                   {"mean", mean},
                   {"rstd", rstd},
                   {"x_grad", out[0]},
                   {"wide_grad", wide_grad},
                   {"residual_grad", out[2]},
                   {"normalized", normalized}})
          .run_teams(-1);
    }
    add_up_rows(out[1], {Fold::Sum, compute, wide_grad.present() ? wide_grad : out[0]});
    add_up_rows(out[3], normalized.present()
                            ? Reduction{Fold::Sum, compute, normalized, {}, grad}
                            : Reduction{Fold::Sum, compute, sum.present() ? sum : terms.x, mean,
                                        grad, rstd});
    add_up_rows(out[4], {Fold::Sum, compute, grad});
  }

  Summands terms;
  Array weight;
  Array mean;
  Array rstd;
  Array sum = {};
};

bool accepts_row_norm(const op::RawRowNorm& a) { return a.input.numel() > 0; }

void run_row_norm(const op::RawRowNorm& a, Outputs out) {
  const auto own = [&](const Array& array) { return rows(array, a.rank); };
  RowNorm{{own(a.input)}, own(or_one(a.weight)), own(out[1]), own(out[2])}.forward(
      own(out[0]), own(a.bias), {}, a.eps, {});
}

void run_row_norm_backward(const op::RawRowNormBackward& a, Outputs out) {
  const auto own = [&](const Array& array) { return rows(array, a.rank); };
  RowNorm{{own(a.input)}, own(or_one(a.weight)), own(a.mean), own(a.rstd)}.backward(
      own(a.grad), {}, {own(out[0]), {}, {}, own(out[1]), own(out[2])});
}

bool accepts_residual_norm(const op::RawResidualNorm& a) { return a.input.numel() > 0; }

void run_residual_norm(const op::RawResidualNorm& a, Outputs out) {
  if (a.key.defined()) draw_mask(out[5], a.key, a.p);
  const bool normalizes = static_cast<Norm>(a.norm) != Norm::None;
  RowNorm{{a.input, a.bias, out[5], a.residual, a.scale, a.alpha},
          or_one(normalizes ? a.weight : Tensor()),
          Array(out[2]).padded(1),
          Array(out[4]).padded(1),
          out[1]}
      .forward(out[0], normalizes ? a.shift : Tensor(), Array(out[3]).padded(1), a.eps,
               Quantizer::of(a));
}

void run_residual_norm_backward(const op::RawResidualNormBackward& a, Outputs out) {
  RowNorm{{a.input, a.bias, a.kept, a.residual, a.scale, a.alpha},
          or_one(a.rstd.defined() ? a.weight : Tensor()),
          Array(a.mean).padded(1),
          Array(a.rstd).padded(1),
          a.sum}
      .backward(a.grad, a.sum_grad, {out[0], out[1], out[2], out[3], out[4]});
}

/// Values for each channel, in the rank of the input.
Array channels(const Array& values, const Tensor& input) {
  return values.padded(input.dim() - 2).with_dim(0);
}

double per_channel(const Tensor& input) {
  const int64_t count = input.count() / input.extent(1);
  return static_cast<double>(count);
}

/// The arrays of scale_channels in norm.cl.
struct Scaling {
  Array x;
  Array mean;
  Array variance;
  Array weight = Array::number(1);
  Array bias = {};
  Array input = {};
  Array center = {};
  Array slope = {};

  void run(const Array& out, double eps) const {
    Launch launch("norm", "scale_channels", kernel_dtype(out.dtype()), out.sizes,
                  {{"out", out},
                   {"x", x},
                   {"mean", mean},
                   {"variance", variance},
                   {"weight", weight},
                   {"bias", bias},
                   {"input", input},
                   {"center", center},
                   {"slope", slope}});
    launch.real("eps", eps).run_elementwise();
  }
};

template <class Args>
void normalize(const Args& a, const Tensor& out, const Tensor& mean, const Tensor& variance) {
  Scaling{a.input, channels(mean, out), channels(variance, out), channels(or_one(a.weight), out),
          channels(a.bias, out)}
      .run(out, a.eps);
}

template <class Args>
bool accepts_channels(const Args& a) {
  return a.input.numel() > 0 && !is_half(a.input.dtype());
}

void run_batch_norm(const op::RawBatchNorm& a, Outputs out) {
  const DType compute = a.input.dtype();
  const Array mean = channels(out[1], a.input);
  const Array variance = channels(out[2], a.input);
  const double count = per_channel(a.input);
  // The variance's place first holds the mean's rounding error, which is then put right.
  reduce(mean, {.fold = Fold::Sum, .compute = compute, .x = a.input, .divisor = count});
  reduce(variance, {Fold::Sum, compute, a.input, mean, {}, {}, count});
  apply(Function::Add, compute, mean, {mean, variance});
  reduce(variance, {Fold::Squares, compute, a.input, mean, {}, {}, count});
  normalize(a, out[0], out[1], out[2]);
}

void run_frozen_batch_norm(const op::RawFrozenBatchNorm& a, Outputs out) {
  normalize(a, out[0], a.mean, a.variance);
}

void run_batch_norm_backward(const op::RawBatchNormBackward& a, Outputs out) {
  const DType compute = kernel_dtype(a.input.dtype());
  const Array mean = channels(a.mean, a.input);
  const Array variance = channels(a.variance, a.input);
  const double count = per_channel(a.input);
  const bool moves_statistics = a.for_input && !a.frozen;
  Scaling scaling{a.grad, {}, variance, channels(or_one(a.weight), a.input)};
  if (a.for_bias || moves_statistics) {
    const Array shift =
        a.for_bias ? channels(out[2], a.input) : Array::temporary(mean.sizes, compute);
    reduce(shift, {Fold::Sum, compute, a.grad});
    if (moves_statistics) {
      scaling.mean = Array::temporary(mean.sizes, compute);
      apply(Function::Divide, compute, scaling.mean, {shift, Array::number(count)});
    }
  }
  if (a.for_weight || moves_statistics) {
    const Array slope = Array::temporary(mean.sizes, compute);
    reduce(slope, {Fold::Sum, compute, a.input, mean, a.grad});
    if (a.for_weight) Scaling{slope, {}, variance}.run(channels(out[1], a.input), a.eps);
    if (moves_statistics) {
      apply(Function::Divide, compute, slope, {slope, Array::number(count)});
      std::tie(scaling.input, scaling.center, scaling.slope) = std::tuple(a.input, mean, slope);
    }
  }
  if (a.for_input) scaling.run(out[0], a.eps);
}

}  // namespace

SAMPAN_GPU_KERNEL(RawRowNorm, run_row_norm, accepts_row_norm);
SAMPAN_GPU_KERNEL(RawRowNormBackward, run_row_norm_backward);
SAMPAN_GPU_KERNEL(RawResidualNorm, run_residual_norm, accepts_residual_norm);
SAMPAN_GPU_KERNEL(RawResidualNormBackward, run_residual_norm_backward);
SAMPAN_GPU_KERNEL(RawBatchNorm, run_batch_norm, accepts_channels<op::RawBatchNorm>);
SAMPAN_GPU_KERNEL(RawFrozenBatchNorm, run_frozen_batch_norm,
                  accepts_channels<op::RawFrozenBatchNorm>);
SAMPAN_GPU_KERNEL(RawBatchNormBackward, run_batch_norm_backward);

}  // namespace sampan::gpu
