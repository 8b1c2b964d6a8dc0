// A convolution as the kernels see it, and what their methods share.
#pragma once

#include <algorithm>
#include <bit>

#include "backends/cpu/conv/indirect.h"
#include "backends/cpu/conv/patches.h"
#include "backends/cpu/narrow.h"
#include "core/function_ref.h"
#include "runtime/allocator.h"
#include "runtime/derived_cache.h"
#include "runtime/parallel.h"

namespace sampan::cpu {

/// A convolution or its transpose. No tensor is empty. A half type is converted by the copies that
/// the methods make anyway.
template <class T>
struct Convolution {
  Sliding sliding;
  int64_t groups;
  Source<T> input;
  const Tensor& weight;
  /// Contiguous, or null.
  const T* bias;
  Volume<T> output;
};

/// The sum over images and pixels that gives a convolution's weight gradient.
template <class T>
struct WeightGradient {
  Sliding sliding;
  int64_t groups;
  Source<T> input;
  Source<T> output;
  Volume<T> weight;
};

/// Divides the output channels into panels, which are the columns of one product. The panels of a
/// bundle read the same input. A bundle is normally a group. Where groups have too few channels to
/// fill a vector, as in depthwise convolution, each lane takes a group instead: a bundle is then a
/// vector of groups, and a panel holds one output channel of each.
struct Columns {
  Columns(int64_t inputs, int64_t outputs, int64_t groups, VectorShape shape)
      : groups(groups),
        sources(inputs / groups),
        targets(outputs / groups),
        lanewise(ceil_div(groups, shape.lanes) * targets < groups * ceil_div(targets, shape.lanes)),
        width(lanewise ? shape.lanes : std::min(shape.panel, round_up(targets, shape.lanes))),
        bundles(lanewise ? ceil_div(groups, width) : groups),
        panels(lanewise ? targets : ceil_div(targets, width)) {}

  template <class V>
  V outputs_of(const V& output, int64_t bundle, int64_t panel) const {
    if (lanewise) return lanes_of(output, bundle, panel, targets);
    return output.channel_range(bundle * targets + panel * width, count(bundle, panel));
  }
  /// One channel of each group of a lanewise bundle.
  template <class V>
  V lanes_of(const V& volume, int64_t bundle, int64_t channel, int64_t group_size) const {
    return volume.channel_range(bundle * width * group_size + channel, count(bundle, 0),
                                group_size);
  }
  /// The weights of a panel, with the input channel in place of the image.
  template <class V>
  V filters_of(V weight, bool transposed, int64_t bundle, int64_t panel) const {
    const int64_t group_stride = weight.size[0] / groups * weight.stride[0];
    if (!transposed) weight = weight.swapped();
    weight.size[0] = sources;
    weight = weight.channel_range(lanewise ? panel : panel * width, count(bundle, panel));
    weight.data += (lanewise ? bundle * width : bundle) * group_stride;
    if (lanewise) weight.channel_stride = group_stride;
    return weight;
  }
  /// A panel's bias, or zeros, as `width` values.
  template <class T, class S>
  void load_bias(T* to, const S* bias, int64_t bundle, int64_t panel) const {
    std::fill_n(to, width, T{0});
    if (bias == nullptr) return;
    const auto part = outputs_of(Source<S>{bias, kOnes, {}, 0, 1}, bundle, panel);
    for (int64_t i = 0; i < part.channels; ++i) to[i] = part.data[i * part.channel_stride];
  }
  int64_t count(int64_t bundle, int64_t panel) const {
    return std::min(width, lanewise ? groups - bundle * width : targets - panel * width);
  }

  int64_t groups;
  /// Input and output channels of one group.
  int64_t sources;
  int64_t targets;
  bool lanewise;
  int64_t width;
  int64_t bundles;
  int64_t panels;
};

template <class T, template <class> class Problem>
Columns columns_of(const Problem<T>& p) {
  return {p.input.channels, p.output.channels, p.groups, vector_shape<Widened<T>>()};
}

/// At least `count` elements, in an odd number of cache lines: blocks this far apart do not compete
/// for the same cache sets.
template <class T>
int64_t odd_lines(int64_t count) {
  constexpr int64_t kLine = 64 / sizeof(T);
  return (ceil_div(count, kLine) | 1) * kLine;
}

/// A rearrangement of the weight that `write` makes, kept from an earlier call where possible.
template <class T>
Tensor packed_weight(const Tensor& weight, IntRef form, int64_t count,
                     FunctionRef<void(T*)> write) {
  const auto build = [&] {
    Tensor packed = Tensor::allocate({{count}, kDTypeOf<T>});
    write(packed.mutable_data<T>());
    return packed;
  };
  Tensor kept = cached_form(weight, form, build);
  return kept.defined() ? kept : build();
}

/// Work below this many multiply-adds is not worth a task.
inline constexpr int64_t kMinTaskWork = 1 << 17;

/// The size of a box: `usual`, or as little as `least` where that leaves threads idle. Each box has
/// so many `parts`. No result may depend on it.
inline int64_t box_for_threads(int64_t total, int64_t parts, int64_t least, int64_t usual) {
  return std::clamp(total / ceil_div(available_threads(), parts), least, usual);
}

/// Shares out the parts of some units, in order, where a task pays for each unit that it enters:
/// units stay whole if there are plenty. `work` is that of one part.
inline void share_parts(int64_t units, int64_t parts, int64_t work,
                        FunctionRef<void(int64_t begin, int64_t end)> body) {
  const int64_t threads = available_threads();
  if (units >= 6 * threads) {
    return parallel_for(units, ceil_div(kMinTaskWork, work * parts),
                        [&](int64_t begin, int64_t end) { body(begin * parts, end * parts); });
  }
  const int64_t total = units * parts;
  const int64_t wanted = units % threads == 0 ? units : threads;
  const int64_t tasks = std::clamp<int64_t>(total / ceil_div(kMinTaskWork, work), 1, wanted);
  parallel_tasks(tasks, [&](int64_t i) { body(total * i / tasks, total * (i + 1) / tasks); });
}

/// Sums over `boxes` for each of `blocks` results of `size` elements. Few blocks give too few
/// tasks, so the boxes are cut into slices of at least `min_boxes`: by size alone, never by thread
/// count. `accumulate` overwrites `sums` with the sum over a range of boxes.
template <class T>
void sum_over_boxes(
    int64_t blocks, int64_t size, int64_t boxes, int64_t min_boxes,
    FunctionRef<void(int64_t block, int64_t begin, int64_t end, T* sums)> accumulate,
    FunctionRef<void(int64_t block, const T* sums)> finish) {
  constexpr int64_t kWantedTasks = 64;
  const auto slices = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::clamp<int64_t>(boxes / min_boxes, 1, ceil_div(kWantedTasks, blocks))));
  if (slices == 1) {
    return parallel_tasks(blocks, [&](int64_t block) {
      const Scratch<T> sums(size);
      accumulate(block, 0, boxes, sums.data());
      finish(block, sums.data());
    });
  }
  const Scratch<T> sums(slices * blocks * size);
  parallel_tasks(slices * blocks, [&](int64_t task) {
    const int64_t slice = task / blocks;
    accumulate(task % blocks, boxes * slice / slices, boxes * (slice + 1) / slices,
               &sums[task * size]);
  });
  parallel_tasks(blocks, [&](int64_t block) {
    T* total = &sums[block * size];
    for (int64_t i = 1; i < slices; ++i) add_vectors(total, total + i * blocks * size, size);
    finish(block, total);
  });
}

/// Multiplies out every tap. It handles any problem.
template <class T>
void convolve_directly(const Convolution<T>& problem);
template <class T>
void convolve_directly(const WeightGradient<T>& problem);

/// For float and the half types. Returns false where the method does not apply or does not pay.
template <class T>
bool try_planes(const Convolution<T>& problem);
template <class T>
bool try_planes(const WeightGradient<T>& problem);

/// Likewise. They also give up on a value that is not finite, which they would spread beyond its
/// windows.
template <class T>
bool try_winograd(const Convolution<T>& problem);
template <class T>
bool try_winograd(const WeightGradient<T>& problem);

}  // namespace sampan::cpu
