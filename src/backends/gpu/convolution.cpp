// Convolution by the vendor's library, or else as matrix products over unfolded windows. Depthwise
// convolution is done directly.
#include "schema/convolution.h"

#include <algorithm>

#include "backends/gpu/switches.h"
#include "backends/gpu/windows.h"

namespace sampan::gpu {
namespace {

/// Images go in batches whose scratch has at most this many elements.
constexpr int64_t kMostScratch = int64_t{1} << 26;

/// What the three primitives share: `image` [N, C, size], `filter` [O, C / groups, extent] and
/// `result` [N, O, count]. Whichever is being computed is dense.
class Convolution {
 public:
  template <class Args>
  Convolution(const Args& a, Array image, Array filter, Array result)
      : image_(std::move(image)),
        filter_(std::move(filter)),
        result_(std::move(result)),
        groups_(a.groups),
        axes_(image_.rank() - 2),
        windows_{axes_of(image_), axes_of(result_), axes_of(filter_),
                 a.stride,        a.padding,        a.dilation},
        taps_(volume(windows_.extent)),
        pixels_(volume(windows_.count)) {}

  void forward(const Array& bias) const {
    if (by_vendor(Unknown::Result)) return add_bias(result_, bias);
    const Array weights = matrices(filter_);
    if (is_depthwise()) {
      const Array out = result_.split(1, groups_);
      Launch launch = windows_.launch("depthwise", out.sizes,
                                      {{"out", out},
                                       {"source", leading(image_, 2, 3 + axes_)},
                                       {"weight", leading(weights, 2, 2 + axes_)},
                                       {"bias", bias.split(0, groups_).padded(axes_)},
                                       {"windows", places(windows_.count)}},
                                      image_.steps);
      return launch.integer("weight_step", weights.step(2)).run_elementwise(false);
    }
    for_each_batch(0, [&](const Array& image, const Array& result) {
      multiply(grouped(result), weights, unfolded(image), bias.split(0, groups_).padded(1));
    });
  }

  void transposed(const Array& bias) const {
    if (by_vendor(Unknown::Image)) return add_bias(image_, bias);
    const Array weights = matrices(filter_);
    if (is_depthwise()) {
      const Array source = result_.split(1, groups_);
      return fold(image_, source, source.steps, {source.step(2), 0}, leading(weights, 1, 1 + axes_),
                  {weights.step(1), weights.step(2)}, weights.size(1), bias);
    }
    for_each_batch(0, [&](const Array& image, const Array& result) {
      const Array columns = new_columns(image, compute_dtype(image.dtype()));
      multiply(by_group(columns), weights.transposed(), grouped(result));
      fold(image, columns, contiguous_steps(windows_.count), {0, pixels_}, Array::number(1), {0, 0},
           1, bias);
    });
  }

  void weight() const {
    if (result_.count() == 0) return copy(filter_, Array::number(0));
    if (by_vendor(Unknown::Filter)) return;
    bool first = true;
    for_each_batch(filter_.count(), [&](const Array& image, const Array& result) {
      // Each image has a sum of its own, and those are then added up.
      const Array sums =
          Array::temporary(filter_.with_dim(0, image.size(0)).sizes, compute_dtype(image.dtype()));
      const Array out = sums.merged(2, axes_ + 1).split(1, groups_);
      if (is_depthwise()) {
        const Array grad = grouped(result).with_dim(3, taps_);
        windows_
            .launch("depthwise_weight", grad.sizes,
                    {{"out", out.padded(1)},
                     {"grad", grad},
                     {"source", leading(image, 2, 5)},
                     {"taps", places({taps_, 1})}},
                    image.steps)
            .run_teams(4);
      } else {
        multiply(out, grouped(result), unfolded(image).transposed());
      }
      if (!std::exchange(first, false)) {
        const Array one = sums.without_dims(0);
        apply(Function::Add, kernel_dtype(one.dtype()), one, {one, filter_});
      }
      reduce(filter_.with_dim(0), {Fold::Sum, kernel_dtype(sums.dtype()), sums});
    });
  }

 private:
  using Unknown = ConvolutionLibrary::Unknown;

  bool by_vendor(Unknown unknown) const {
    if (is_depthwise() || !cudnn_enabled) return false;
    ConvolutionLibrary* const library = current_driver().convolutions();
    return library != nullptr &&
           library->convolve({unknown, image_, filter_, result_, windows_.stride, windows_.padding,
                              windows_.dilation, groups_});
  }

  void add_bias(const Array& out, const Array& bias) const {
    if (bias.present())
      apply(Function::Add, kernel_dtype(out.dtype()), out, {out, bias.padded(axes_)});
  }

  bool is_depthwise() const { return filter_.size(1) == 1; }
  /// [groups, O / groups, C / groups * taps]
  Array matrices(const Array& filter) const {
    return filter.merged(1, axes_ + 1).split(0, groups_);
  }
  /// [N, groups, channels / groups, pixels]
  Array grouped(const Array& images) const { return images.merged(2, axes_).split(1, groups_); }
  /// [N, groups, C / groups * taps, pixels]
  Array by_group(const Array& columns) const { return columns.split(1, groups_).merged(2, 2); }

  Array new_columns(const Array& image, DType dtype) const {
    return Array::temporary({image.size(0), image.size(1), taps_, pixels_}, dtype);
  }

  Array unfolded(const Array& image) const {
    const auto all = [](IntRef values, int64_t value) {
      return std::ranges::count(values, value) == std::ssize(values);
    };
    if (taps_ == 1 && windows_.size == windows_.count && all(windows_.stride, 1) &&
        all(windows_.padding, 0)) {
      return grouped(image);
    }
    const Array columns = new_columns(image, image.dtype());
    windows_
        .launch("unfold", columns.sizes,
                {{"out", columns},
                 {"source", leading(image, 2, 4)},
                 {"taps", places({taps_, 1})},
                 {"windows", places(pixels_)}},
                image.steps)
        .run_elementwise(false);
    return by_group(columns);
  }

  void fold(const Array& image, const Array& source, IntRef steps, IntRef source_steps,
            const Array& weight, IntRef weight_steps, int64_t channels, const Array& bias) const {
    Launch launch = windows_.launch("fold", image.sizes,
                                    {{"out", image},
                                     {"source", leading(source, 2, 2 + axes_)},
                                     {"weight", weight},
                                     {"bias", bias.padded(axes_)},
                                     {"pixels", places(windows_.size)}},
                                    steps);
    launch.integers("source_steps", source_steps).integers("weight_steps", weight_steps);
    launch.integer("channels", channels).run_elementwise(false);
  }

  /// `extra` is the scratch that `use` needs for each image besides its columns.
  template <class Use>
  void for_each_batch(int64_t extra, Use use) const {
    const int64_t each = (is_depthwise() ? 0 : image_.size(1) * taps_ * pixels_) + extra;
    const int64_t most = std::max<int64_t>(kMostScratch / std::max<int64_t>(each, 1), 1);
    for (int64_t first = 0; first < image_.size(0); first += most) {
      const Step step("columns");
      const int64_t count = std::min(most, image_.size(0) - first);
      use(image_.narrowed(0, first, count), result_.narrowed(0, first, count));
    }
  }

  Array image_;
  Array filter_;
  Array result_;
  int64_t groups_;
  int64_t axes_;
  Windows windows_;
  int64_t taps_;
  int64_t pixels_;
};

void run_forward(const op::RawConvolution& a, Outputs out) {
  Convolution(a, a.input, a.weight, out[0]).forward(a.bias);
}

void run_transposed(const op::RawTransposedConvolution& a, Outputs out) {
  Convolution(a, out[0], a.weight, a.input).transposed(a.bias);
}

void run_weight(const op::RawConvolutionWeight& a, Outputs out) {
  Convolution(a, a.input, out[0], a.output).weight();
}

}  // namespace

SAMPAN_GPU_KERNEL(RawConvolution, run_forward);
SAMPAN_GPU_KERNEL(RawTransposedConvolution, run_transposed);
SAMPAN_GPU_KERNEL(RawConvolutionWeight, run_weight);

}  // namespace sampan::gpu
