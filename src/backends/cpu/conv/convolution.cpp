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

template <class Problem>
bool is_pointwise(const Problem& p) {
  const Sliding& s = p.sliding;
  return s.kernel == kOnes && s.stride == kOnes && s.padding == Point{} &&
         has_dense_planes(p.input) && has_dense_planes(p.output);
}

/// A single tap over planes that fill the vectors is a matrix product, with nothing to transpose.
template <class T>
bool try_matrix_product(const Convolution<T>& p) {
  const Sliding& s = p.sliding;
  const Columns columns = columns_of(p);
  const int64_t pixels = pixels_of(p.output.size) / p.output.size[0];
  const int64_t panel = vector_shape<Widened<T>>().panel;
  if (!is_pointwise(p) || pixels < (pixels % panel == 0 ? 64 : 8 * panel)) return false;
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

/// Only the operand with fewer channels is turned round, and the other is read where it lies.
template <class T>
bool try_matrix_product(const WeightGradient<T>& p) {
  if constexpr (Narrow<T>) {
    return false;
  } else {
    constexpr int64_t kBlockRows = 264;
    constexpr int64_t kBlockColumns = 128;
    constexpr int64_t kBoxPixels = 1024;
    const int64_t pixels = pixels_of(p.output.size) / p.output.size[0];
    if (!is_pointwise(p) || p.groups != 1 || pixels < 48) return false;
    const bool by_input = p.input.channels > p.output.channels;
    const Source<T>& tall = by_input ? p.input : p.output;
    const Source<T>& wide = by_input ? p.output : p.input;
    const int64_t down = ceil_div(tall.channels, kBlockRows);
    const int64_t rows = ceil_div(tall.channels, down);
    const int64_t across = ceil_div(wide.channels, kBlockColumns);
    const int64_t columns = round_up(ceil_div(wide.channels, across), vector_shape<T>().lanes);
    const int64_t pieces = ceil_div(pixels, kBoxPixels);
    const auto accumulate = [&](int64_t block, int64_t begin, int64_t end, T* sums) {
      const int64_t row = block / across * rows;
      const int64_t column = block % across * columns;
      std::fill_n(sums, rows * columns, T{0});
      for (int64_t box = begin; box < end; ++box) {
        const int64_t first = box % pieces * kBoxPixels;
        const auto matrix = [&](const Source<T>& volume, int64_t channel) {
          return MatrixView<T>{volume.data + box / pieces * volume.stride[0], volume.channel_stride,
                               1}
              .from(channel, first);
        };
        gemm_serial<T>({std::min(rows, tall.channels - row),
                        std::min(columns, wide.channels - column),
                        std::min(kBoxPixels, pixels - first),
                        matrix(tall, row),
                        matrix(wide, column).transposed(),
                        sums,
                        columns,
                        {sums, columns, 1}});
      }
    };
    const auto finish = [&](int64_t block, const T* sums) {
      const Volume<T> weight = by_input ? p.weight.swapped() : p.weight;
      const int64_t column = block % across * columns;
      const Point size = {rows, 1, 1, 1};
      copy_volume(weight.crop({block / across * rows, 0, 0, 0}, size)
                      .channel_range(column, std::min(columns, wide.channels - column)),
                  Source<T>::interleaved(sums, size, columns, columns));
    };
    sum_over_boxes<T>(down * across, rows * columns, p.output.size[0] * pieces,
                      ceil_div(kBoxPixels, pixels), accumulate, finish);
    return true;
  }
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
    if (try_planes(problem) || try_winograd(problem)) return;
  }
  if (!try_matrix_product(problem)) convolve_directly(problem);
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
