// The pooling kernels. A task lists the taps of a box of windows once, and then runs that list over
// copies of the input in which several planes lie side by side.

#include "schema/pooling.h"

#include <limits>
#include <utility>
#include <vector>

#include "backends/cpu/conv/volume.h"
#include "backends/cpu/convert.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/pool/windows.h"
#include "core/check.h"
#include "core/geometry.h"
#include "core/window.h"
#include "runtime/allocator.h"
#include "runtime/parallel.h"

namespace sampan::cpu {
namespace {

/// The windows along each axis of one image.
struct Windows {
  /// Adaptive if `kernel` is empty.
  Windows(const Tensor& whole, const Tensor& pooled, IntRef kernel, IntRef stride, IntRef padding,
          IntRef dilations)
      : dilation(to_point(dilations, 1)) {
    const Point size = to_point(whole.extents().drop_first(2), 1);
    const Point count = to_point(pooled.extents().drop_first(2), 1);
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t taps = to_point(kernel, 1)[i];
      const int64_t step = to_point(stride, 1)[i];
      const int64_t margin = to_point(padding, 0)[i];
      for (int64_t j = 0; j < count[i]; ++j) {
        axes[i].push_back(kernel.empty()
                              ? adaptive_window(j, size[i], count[i])
                              : sliding_window(j, size[i], taps, step, margin, dilation[i]));
      }
    }
  }

  /// For each position of an input of this size, the windows that hold it. Needs a dilation of 1.
  Windows transposed(const Point& size) const {
    Windows other = *this;
    for (size_t i = 1; i < axes.size(); ++i) {
      other.axes[i].assign(size[i], {});
      for (int64_t j = std::ssize(axes[i]); j-- > 0;) {
        for (int64_t tap = 0; tap < axes[i][j].count; ++tap) {
          PoolWindow& holders = other.axes[i][axes[i][j].first + tap];
          holders = {j, holders.count + 1};
        }
      }
    }
    return other;
  }

  std::array<std::vector<PoolWindow>, 4> axes;
  Point dilation;
};

/// The taps of one box of windows.
struct TapList {
  TapList(const Windows& windows, const Point& begin, const Point& size, const Point& input_size,
          int64_t width, bool with_positions)
      : begin(begin), size(size) {
    for (size_t i = 0; i < begin.size(); ++i) {
      int64_t first = input_size[i] - 1;
      int64_t last = 0;
      for (int64_t j = begin[i]; j < begin[i] + size[i]; ++j) {
        const PoolWindow& w = windows.axes[i][j];
        if (w.count == 0) continue;
        first = std::min(first, w.first);
        last = std::max(last, w.first + (w.count - 1) * windows.dilation[i]);
      }
      input_begin[i] = first;
      copy_size[i] = std::max<int64_t>(last - first + 1, 1);
    }
    const Point strides = dense_strides(copy_size, width);
    list(windows, strides, -dot(input_begin, strides), taps);
    if (with_positions) list(windows, dense_strides(input_size, 1), 0, positions);
  }

  void list(const Windows& windows, const Point& strides, int64_t base, std::vector<int64_t>& out) {
    int64_t total = 1;
    Point steps;
    for (size_t i = 0; i < steps.size(); ++i) {
      int64_t along = 0;
      for (int64_t j = 0; j < size[i]; ++j) along += windows.axes[i][begin[i] + j].count;
      total *= along;
      steps[i] = strides[i] * windows.dilation[i];
    }
    SAMPAN_CHECK(total <= std::numeric_limits<int32_t>::max(), RuntimeError,
                 "a window of {} elements is too large", total);
    out.resize(total + 1, -1);
    ends.resize(pixels_of(size));
    // The first entry stands for an empty window, whose tap is -1.
    int64_t* const first = out.data() + 1;
    int64_t* next = first;
    int64_t* end = ends.data();
    for_each_point(size, [&](const Point& at) {
      const PoolWindow& z = windows.axes[1][begin[1] + at[1]];
      const PoolWindow& y = windows.axes[2][begin[2] + at[2]];
      const PoolWindow& x = windows.axes[3][begin[3] + at[3]];
      const int64_t corner = base + dot({0, z.first, y.first, x.first}, strides);
      for_each_point({1, z.count, y.count, x.count},
                     [&](const Point& tap) { *next++ = corner + dot(tap, steps); });
      *end++ = next - first;
    });
  }

  Point begin;
  Point size;
  Point input_begin;
  Point copy_size;
  std::vector<int64_t> ends;
  /// For each tap from index 1 on: its offset in the copy, and its index in the input's plane.
  std::vector<int64_t> taps;
  std::vector<int64_t> positions;
};

/// Takes the batch as more channels, if it continues them in both volumes.
template <class From, class To>
void merge_batch(Volume<From>& from, Volume<To>& to) {
  const auto continues = [](const auto& v) {
    return v.channels == 1 || v.stride[0] == v.channels * v.channel_stride;
  };
  const auto merge = [](auto& v) {
    if (v.channels == 1) v.channel_stride = v.stride[0];
    v.channels *= std::exchange(v.size[0], 1);
  };
  if (!continues(from) || !continues(to)) return;
  merge(from);
  merge(to);
}

/// One box of windows in some planes. `copy` is the batch's input, which may be overwritten.
template <class T>
struct Step {
  const TapList& list;
  /// Whether the list differs from that of the task's last step.
  bool fresh;
  WindowBatch<T> batch;
  T* copy;
  const Volume<T>& output;
};

/// `make_pool` gives each task a function that fills a step's `batch.to`.
template <class T, class MakePool>
void pool_planes(const Windows& windows, Source<T> input, Volume<T> output, bool with_positions,
                 const MakePool& make_pool) {
  constexpr int64_t kCopyPixels = 512;
  merge_batch(input, output);
  const int64_t width = input.channels < 4 ? 1 : kPlanesAtOnce<T>;
  const int64_t bundles = ceil_div(input.channels, width);
  const int64_t planes = bundles * input.size[0];
  const int64_t shrink = ceil_div(pixels_of(input.size), pixels_of(output.size));
  const Point grid = {1, output.size[1], output.size[2], output.size[3]};
  const Boxes boxes(
      grid, std::max<int64_t>(kCopyPixels / shrink, std::min(grid[3], 2 * kCopyPixels / shrink)));
  const int64_t work = pixels_of(boxes.size()) * shrink * std::max<int64_t>(width, 4);
  parallel_for(boxes.count() * planes, ceil_div(1 << 15, work), [&](int64_t first, int64_t end) {
    auto pool = make_pool();
    for (int64_t item = first; item < end;) {
      Point begin = boxes.begin(item / planes);
      const TapList list(windows, begin, output.crop(begin, boxes.size()).size,
                         {1, input.size[1], input.size[2], input.size[3]}, width, with_positions);
      const int64_t count = pixels_of(list.size);
      const Scratch<T> copy(pixels_of(list.copy_size) * width);
      const Scratch<T> results(count * width);
      if (input.channels % width != 0) std::fill_n(copy.data(), copy.size(), T{0});
      const WindowBatch<T> batch = {copy.data(), list.taps.data() + 1, list.ends.data(), count,
                                    width,       results.data()};
      const int64_t start = item;
      for (; item < std::min(end, (start / planes + 1) * planes); ++item) {
        const int64_t channel = item % bundles * width;
        const int64_t channels = std::min(width, input.channels - channel);
        Point origin = list.input_begin;
        origin[0] = begin[0] = item % planes / bundles;
        copy_samples(Volume<T>::interleaved(copy.data(), list.copy_size, width, width),
                     input.channel_range(channel, channels), origin, kOnes);
        const Volume<T> part = output.channel_range(channel, channels).crop(begin, list.size);
        pool(Step<T>{list, item == start, batch, copy.data(), part});
        copy_volume(part, Source<T>::interleaved(results.data(), list.size, width, width));
      }
    }
  });
}

template <class T>
void max_pool(const op::RawMaxPool& op, Outputs out) {
  const Windows windows(op.input, out[0], op.kernel_size, op.stride, op.padding, op.dilation);
  const Volume<T> values = volume_of<T>(out[0]);
  int64_t* const indices = op.with_indices ? out[1].mutable_data<int64_t>() : nullptr;
  const auto pool = [&](const Step<T>& step) {
    if (indices == nullptr) return take_maxima(step.batch, nullptr);
    const int64_t count = step.batch.count;
    const int64_t width = step.batch.width;
    const Scratch<TapIndex<T>> chosen(count * width);
    take_maxima(step.batch, chosen.data());
    // The indices are laid out as the values are, and a box is a range of their pixels.
    const int64_t* positions = step.list.positions.data() + 1;
    const int64_t pitch = step.output.stride[3];
    for (int64_t channel = 0; channel < step.output.channels; ++channel) {
      int64_t* to = indices + (step.output.channel_range(channel, 1).data - values.data);
      const TapIndex<T>* from = &chosen[channel];
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) to[i * pitch] = positions[from[i * width]];
    }
  };
  pool_planes(windows, volume_of<const T>(op.input), values, op.with_indices, [&] { return pool; });
}

template <class T>
void avg_pool(const op::RawAvgPool& op, Outputs out) {
  const Tensor& whole = op.transposed ? out[0] : op.input;
  const Windows windows(whole, op.transposed ? op.input : out[0], op.kernel_size, op.stride,
                        op.padding, {});
  const auto divisor_at = [&](const Point& begin, const Point& at) {
    int64_t area = 1;
    for (size_t i = 1; i < at.size(); ++i) {
      const PoolWindow& w = windows.axes[i][begin[i] + at[i]];
      area *= op.count_include_pad ? w.padded_count : w.count;
    }
    return static_cast<T>(op.divisor_override.value_or(area));
  };
  auto pool = [&, divisors = std::vector<T>()](const Step<T>& step) mutable {
    const TapList& list = step.list;
    if (step.fresh) {
      divisors.clear();
      for_each_point(op.transposed ? list.copy_size : list.size, [&](const Point& at) {
        divisors.push_back(divisor_at(op.transposed ? list.input_begin : list.begin, at));
      });
    }
    const auto divide = [&](T* pixels) {
      divide_pixels(pixels, divisors.data(), std::ssize(divisors), step.batch.width);
    };
    if (op.transposed) divide(step.copy);
    take_sums(step.batch);
    if (!op.transposed) divide(step.batch.to);
  };
  const Volume<T> output = volume_of<T>(out[0]);
  pool_planes(op.transposed ? windows.transposed(output.size) : windows,
              volume_of<const T>(op.input), output, false, [&] { return pool; });
}

/// One plane after another, or for channels last, a few side by side.
template <class T>
void select(const op::RawPoolSelect& op, Outputs out) {
  const Volume<T> output = volume_of<T>(out[0]);
  const bool interleaved = !out[0].is_contiguous();
  const auto dense = [&](const Tensor& tensor) {
    const MemoryFormat format = suggested_format(out[0]);
    if (tensor.is_contiguous(format)) return tensor;
    Tensor copied = Tensor::allocate(dense_layout(tensor.shape(), format, tensor.dtype()));
    copy(copied, tensor);
    return copied;
  };
  const Tensor input = dense(op.input);
  const Tensor indices = dense(op.indices);
  const int64_t width = interleaved ? output.channels : 1;
  const int64_t blocks = output.size[0] * output.channels / width;
  const int64_t read = input.count() / blocks;
  const int64_t written = out[0].count() / blocks;
  const int64_t selected = indices.count() / blocks;
  parallel_for(blocks, ceil_div(1 << 14, read + written), [&](int64_t begin, int64_t end) {
    const T* from = input.data<T>() + begin * read;
    const int64_t* at = indices.data<int64_t>() + begin * selected;
    T* to = output.data + begin * written;
    for (int64_t block = begin; block < end; ++block, from += read, at += selected, to += written) {
      std::fill_n(to, written, T{0});
      for (int64_t i = 0, lane = 0; i < selected; ++i, lane = lane + 1 == width ? 0 : lane + 1) {
        // Unsigned, so that -1 and any index that a caller has overwritten select nothing.
        const uint64_t place = static_cast<uint64_t>(at[i]) * width + lane;
        if (op.transposed) {
          if (place < static_cast<uint64_t>(written)) to[place] += from[i];
        } else if (place < static_cast<uint64_t>(read)) {
          to[i] = from[place];
        }
      }
    }
  });
}

void run_max(const op::RawMaxPool& op, Outputs out) {
  if (op.input.dtype() == DType::Int64) return max_pool<int64_t>(op, out);
  op.input.dtype() == DType::Float64 ? max_pool<double>(op, out) : max_pool<float>(op, out);
}

void run_avg(const op::RawAvgPool& op, Outputs out) {
  if (op.input.count() == 0) return fill(out[0], 0);
  op.input.dtype() == DType::Float64 ? avg_pool<double>(op, out) : avg_pool<float>(op, out);
}

void run_select(const op::RawPoolSelect& op, Outputs out) {
  op.input.dtype() == DType::Float64 ? select<double>(op, out) : select<float>(op, out);
}

}  // namespace

SAMPAN_CPU_KERNEL(RawMaxPool, run_max);
SAMPAN_CPU_KERNEL(RawAvgPool, run_avg);
SAMPAN_CPU_KERNEL(RawPoolSelect, run_select);

}  // namespace sampan::cpu
