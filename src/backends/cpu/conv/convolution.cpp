// The convolution kernels: they choose a method.

#include "schema/convolution.h"

#include "backends/cpu/conv/problem.h"
#include "backends/cpu/convert.h"
#include "backends/cpu/gemm/half.h"
#include "backends/cpu/kernel.h"

namespace sampan::cpu {
namespace {

template <class Op>
Sliding sliding_of(const Op& op, const Tensor& weight, bool transposed) {
  return {to_point(weight.extents().drop_first(2), 1), to_point(op.stride, 1),
          to_point(op.padding, 0), to_point(op.dilation, 1), transposed};
}

template <class T>
bool has_dense_planes(const Volume<T>& volume) {
  const Point dense = dense_strides(volume.size, 1);
  for (size_t i = 1; i < dense.size(); ++i) {
    if (volume.size[i] != 1 && volume.stride[i] != dense[i]) return false;
  }
  return true;
}

/// A single tap over planes that fill the vectors is a matrix product, with nothing to transpose.
template <class T>
bool try_matrix_product(const Convolution<T>& p) {
  const Sliding& s = p.sliding;
  const Columns columns = columns_of(p);
  const int64_t pixels = pixels_of(p.output.size) / p.output.size[0];
  const int64_t panel = vector_shape<Widened<T>>().panel;
  if (s.kernel != kOnes || s.stride != kOnes || s.padding != Point{} ||
      pixels < (pixels % panel == 0 ? 64 : 8 * panel) || !has_dense_planes(p.input) ||
      !has_dense_planes(p.output)) {
    return false;
  }
  // The product reads rows of the weights fastest.
  const Scratch<T> rows(s.transposed ? p.weight.count() : 0);
  Source<T> weight = volume_of<const T>(p.weight);
  if (s.transposed) {
    const auto turned = Volume<T>::interleaved(rows.data(), {p.output.channels, 1, 1, 1},
                                               columns.sources, columns.sources);
    for (int64_t group = 0; group < p.groups; ++group) {
      const auto plane = [](const T* data, int64_t step, int64_t row_step) {
        return Plane{reinterpret_cast<std::byte*>(const_cast<T*>(data)), kDTypeOf<T>, step,
                     row_step};
      };
      convert(plane(&rows[group * columns.targets * columns.sources], 1, columns.sources),
              plane(weight.data + group * columns.sources * weight.stride[0], weight.stride[0],
                    weight.channel_stride),
              columns.targets, columns.sources);
    }
    weight = turned;
  }
  gemm_batched<T>(p.output.size[0] * p.groups, [&](int64_t index) -> Gemm<T> {
    const int64_t image = index / p.groups;
    const int64_t group = index % p.groups;
    const auto input = p.input.channel_range(group * columns.sources, columns.sources);
    const auto output = p.output.channel_range(group * columns.targets, columns.targets);
    return {columns.targets,
            pixels,
            columns.sources,
            {weight.data + group * columns.targets * weight.stride[0], weight.stride[0],
             weight.channel_stride},
            {input.data + image * input.stride[0], input.channel_stride, 1},
            output.data + image * output.stride[0],
            output.channel_stride,
            MatrixView<T>{p.bias, 1, 0}.from(group * columns.targets, 0)};
  });
  return true;
}

template <class T>
void solve(const Convolution<T>& problem) {
  if constexpr (!std::is_same_v<T, double>) {
    if (try_planes(problem) || try_winograd(problem)) return;
  }
  if (!try_matrix_product(problem)) convolve_directly(problem);
}

template <class T>
void solve(const WeightGradient<T>& problem) {
  if constexpr (!std::is_same_v<T, double>) {
    if (try_winograd(problem)) return;
  }
  convolve_directly(problem);
}

template <class Op>
void run(const Op& op, Outputs out) {
  if (op.input.count() == 0) {
    if (!op.bias.defined()) return fill(out[0], 0);
    Ints steps(out[0].dim(), 0);
    steps[1] = op.bias.step(0);
    return copy(out[0], {Array(op.bias).data, op.bias.dtype(), out[0].extents(), steps});
  }
  const Tensor bias = contiguous_as(op.bias, op.input.dtype());
  const Sliding sliding =
      sliding_of(op, op.weight, std::is_same_v<Op, op::RawTransposedConvolution>);
  visit_floating(op.input.dtype(), [&]<class T>(T) {
    solve(Convolution<T>{sliding, op.groups, volume_of<const T>(op.input), op.weight,
                         bias.defined() ? bias.data<T>() : nullptr, volume_of<T>(out[0])});
  });
}

void run_weight(const op::RawConvolutionWeight& op, Outputs out) {
  if (op.input.count() == 0 || op.output.count() == 0) return fill(out[0], 0);
  visit_floating(op.input.dtype(), [&]<class T>(T) {
    solve(WeightGradient<T>{sliding_of(op, out[0], false), op.groups, volume_of<const T>(op.input),
                            volume_of<const T>(op.output), volume_of<T>(out[0])});
  });
}

}  // namespace

SAMPAN_CPU_KERNEL(RawConvolution, run<op::RawConvolution>);
SAMPAN_CPU_KERNEL(RawTransposedConvolution, run<op::RawTransposedConvolution>);
SAMPAN_CPU_KERNEL(RawConvolutionWeight, run_weight);

}  // namespace sampan::cpu
