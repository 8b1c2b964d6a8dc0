// Convolution as an indirect product. A task copies the input of one box of pixels, with its
// padding, into the cache; vectors run across output channels, so any geometry fills them.

#include <cstring>

#include "backends/cpu/conv/problem.h"

namespace sampan::cpu {
namespace {

constexpr int64_t kPackedForm = 0x636f6e76;

/// The layout of the copy of `channels` input channels of a bundle. It follows the input's own
/// order, except that lanewise products need the groups side by side.
template <class S>
class Staging {
  using T = Widened<S>;

 public:
  Staging(const Sliding& sliding, const Point& box, const Columns& columns, const Source<S>& input,
          int64_t channels)
      : patches_(sliding, box), columns_(columns), input_(input), channels_(channels) {
    const bool interleaved = !columns.lanewise && input.channel_stride == 1 && channels >= 8;
    const int64_t pitch = interleaved        ? odd_lines<T>(channels)
                          : columns.lanewise ? columns.width
                                             : 1;
    const int64_t plane = (product(to_shape(patches_.size())) * pitch).value();
    strides_ = dense_strides(patches_.size(), pitch);
    channel_stride_ = interleaved ? 1 : odd_lines<T>(plane);
    size_ = interleaved ? plane : (SymInt(channel_stride_) * channels).value();
  }

  int64_t size() const { return size_; }
  Offsets pixels(const Phase& phase) const { return patches_.pixel_offsets(phase, strides_); }
  Offsets targets(const Phase& phase) const { return patches_.box_offsets(phase, columns_.width); }
  Offsets taps(const Phase& phase) const {
    return patches_.tap_offsets(phase, strides_, channels_, channel_stride_);
  }

  /// A task's copy.
  class Buffer {
   public:
    explicit Buffer(const Staging& staging) : staging_(staging), copy_(staging.size_) {}

    const T* load(const Point& begin, int64_t bundle, int64_t first_channel) {
      const Staging& s = staging_;
      // Boxes at the same place in other images have the same padding.
      const bool moved =
          !cleared_ || !std::equal(begin.begin() + 1, begin.end(), place_.begin() + 1);
      if (moved && (s.patches_.reads_padding(begin, s.input_.size) || s.columns_.lanewise)) {
        std::memset(copy_.data(), 0, s.size_ * sizeof(T));
      }
      cleared_ = true;
      place_ = begin;
      s.stage(copy_.data(), begin, bundle, first_channel);
      return copy_.data();
    }

   private:
    const Staging& staging_;
    Scratch<T> copy_;
    bool cleared_ = false;
    Point place_ = {};
  };

 private:
  void stage(T* copy, const Point& begin, int64_t bundle, int64_t first) const {
    const int64_t sources = columns_.sources;
    const int64_t count = std::min(channels_, sources - first);
    if (!columns_.lanewise) {
      return patches_.stage<T>({copy, patches_.size(), strides_, count, channel_stride_},
                               input_.channel_range(bundle * sources + first, count), begin);
    }
    for (int64_t i = 0; i < count; ++i) {
      patches_.stage<T>({copy + i * channel_stride_, patches_.size(), strides_, columns_.width, 1},
                        columns_.lanes_of(input_, bundle, first + i, sources), begin);
    }
  }

  Patches patches_;
  Columns columns_;
  Source<S> input_;
  int64_t channels_;
  Point strides_;
  int64_t channel_stride_;
  int64_t size_;
};

/// For each panel: for each phase, for each input channel and tap, a row of the panel's width.
template <class S>
Tensor pack_filters(const Convolution<S>& p, const Columns& columns,
                    const std::vector<Phase>& phases) {
  using T = Widened<S>;
  const Sliding& s = p.sliding;
  const int64_t panel_size = columns.sources * s.taps() * columns.width;
  const int64_t panels = columns.bundles * columns.panels;
  const auto pack_panel = [&](T* to, int64_t index) {
    const int64_t width = columns.width;
    const Source<S> filters = columns.filters_of(volume_of<const S>(p.weight), s.transposed,
                                                 index / columns.panels, index % columns.panels);
    // Whole filters transpose in vectors, which a phase's scattered taps would not.
    const Scratch<T> whole(phases.size() > 1 ? panel_size : 0);
    const auto all =
        Volume<T>::interleaved(phases.size() > 1 ? whole.data() : to, filters.size, width, width);
    if (filters.channels < width) std::fill_n(all.data, panel_size, T{0});
    copy_volume(all, filters);
    if (phases.size() == 1) return;
    for (const Phase& phase : phases) {
      Point size = phase.taps;
      size[0] = columns.sources;
      copy_samples(Volume<T>::interleaved(to, size, width, width), all, phase.first_tap,
                   phase.tap_step);
      to += pixels_of(size) * width;
    }
  };
  const Point& step = phases[0].tap_step;
  const int64_t form[] = {kPackedForm, p.groups, s.transposed, step[1], step[2], step[3]};
  return packed_weight<T>(p.weight, form, panels * panel_size, [&](T* packed) {
    parallel_for(panels, ceil_div(1 << 13, panel_size), [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) pack_panel(packed + i * panel_size, i);
    });
  });
}

/// Boxes whose input stays in L2 while the panels pass over it, and whose sums stay in L1.
template <class S>
Boxes output_boxes(const Convolution<S>& p, const Columns& columns) {
  using T = Widened<S>;
  const Sliding& s = p.sliding;
  if (columns.lanewise) return {p.output.size, 1024 / columns.sources + 64, s.period()};
  const int64_t spread = s.transposed ? 1 : std::min(pixels_of(s.stride), s.taps());
  const int64_t fitting = (int64_t{128} << 10) / (columns.sources * spread * int64_t{sizeof(T)});
  const int64_t phases = std::min<int64_t>(pixels_of(s.period()), 4);
  const int64_t pixels =
      box_for_threads(pixels_of(p.output.size), columns.bundles * columns.panels, 12 * phases,
                      std::clamp<int64_t>(fitting, 54, 256) * phases);
  return {p.output.size, pixels, s.period()};
}

struct PhaseOffsets {
  Offsets pixels;
  Offsets targets;
  Offsets taps;
};

}  // namespace

template <class S>
void convolve_directly(const Convolution<S>& p) {
  using T = Widened<S>;
  const Columns columns = columns_of(p);
  const std::vector<Phase> phases = phases_of(p.sliding);
  const Tensor packed = pack_filters(p, columns, phases);
  const T* const filters = packed.data<T>();
  const Boxes boxes = output_boxes(p, columns);
  const Staging<S> staging(p.sliding, boxes.size(), columns, p.input, columns.sources);
  std::vector<PhaseOffsets> offsets;
  size_t covered = 0;
  for (const Phase& phase : phases) {
    offsets.push_back({staging.pixels(phase), staging.targets(phase), staging.taps(phase)});
    covered += offsets.back().pixels.size();
  }
  const int64_t width = columns.width;
  const int64_t pixels = pixels_of(boxes.size());
  const int64_t panel_size = columns.sources * p.sliding.taps() * width;

  const auto run = [&](int64_t first, int64_t end) {
    typename Staging<S>::Buffer buffer(staging);
    const Scratch<T> sums(pixels * width);
    const Scratch<T> bias(width);
    const T* copy = nullptr;
    for (int64_t item = first; item < end; ++item) {
      const int64_t panel = item % columns.panels;
      const int64_t bundle = item / columns.panels % columns.bundles;
      const Point begin = boxes.begin(item / columns.panels / columns.bundles);
      if (panel == 0 || item == first) copy = buffer.load(begin, bundle, 0);
      columns.load_bias(bias.data(), p.bias, bundle, panel);
      if (static_cast<int64_t>(covered) < pixels) {
        for (int64_t i = 0; i < pixels; ++i) std::copy_n(bias.data(), width, &sums[i * width]);
      }
      const auto output = columns.outputs_of(p.output, bundle, panel).crop(begin, boxes.size());
      const auto box = Volume<T>::interleaved(sums.data(), boxes.size(), width, width);
      const int64_t last = dot(output.size, box.stride) - dot(kOnes, box.stride);
      const T* b = filters + (bundle * columns.panels + panel) * panel_size;
      for (const PhaseOffsets& o : offsets) {
        const int64_t rows = std::ranges::upper_bound(o.targets, last) - o.targets.begin();
        const int64_t steps = std::ssize(o.taps);
        multiply_indirect<T>({copy, o.pixels.data(), rows, o.taps.data(), steps, b, output.channels,
                              width, sums.data(), o.targets.data(), bias.data(), columns.lanewise,
                              true});
        b += steps * width;
      }
      copy_volume(output, box);
    }
  };
  // Loading and storing a pixel costs about as much as this many taps.
  constexpr int64_t kPixelWork = 16;
  share_parts(boxes.count() * columns.bundles, columns.panels,
              pixels * (panel_size + kPixelWork * width), run);
}

// The same product with pixels and taps exchanged, and the output's gradient as the right matrix.
template <class S>
void convolve_directly(const WeightGradient<S>& p) {
  using T = Widened<S>;
  // A block of the result: enough rows and columns to pay for copying both operands, within L2.
  constexpr int64_t kBlockRows = 600;
  constexpr int64_t kBlockColumns = 128;
  const Columns columns = columns_of(p);
  const int64_t width = columns.width;
  const int64_t taps = p.sliding.taps();
  const int64_t most_channels = std::clamp<int64_t>(kBlockRows / taps, 1, 128);
  const int64_t down = ceil_div(columns.sources, most_channels);
  const int64_t channels = ceil_div(columns.sources, down);
  const int64_t panels = ceil_div(columns.panels, ceil_div(columns.panels * width, kBlockColumns));
  const int64_t across = ceil_div(columns.panels, panels);
  const int64_t panel_size = channels * taps * width;

  const Boxes boxes(p.output.size, columns.lanewise ? 1024 / channels + 64 : 256);
  const int64_t pixels = pixels_of(boxes.size());
  const Staging<S> staging(p.sliding, boxes.size(), columns, p.input, channels);
  const Phase phase = phases_of(p.sliding)[0];
  const Offsets rows = staging.taps(phase);
  const Offsets steps = staging.pixels(phase);
  const Offsets targets = progression(channels * taps, width);

  const auto for_each_panel = [&](int64_t block, const auto& visit) {
    const int64_t first = block % across * panels;
    for (int64_t i = first; i < std::min(first + panels, columns.panels); ++i) {
      visit(i, (i - first) * panel_size);
    }
  };
  const auto accumulate = [&](int64_t block, int64_t first, int64_t end, T* sums) {
    const int64_t bundle = block / across / down;
    const int64_t channel = block / across % down * channels;
    const int64_t count = std::min(channels, columns.sources - channel) * taps;
    typename Staging<S>::Buffer buffer(staging);
    const Scratch<T> gradient(pixels * width);
    if (columns.count(bundle, columns.panels - 1) < width) {
      std::fill_n(gradient.data(), gradient.size(), T{0});
    }
    std::fill_n(sums, panels * panel_size, T{0});
    for (int64_t box = first; box < end; ++box) {
      const Point begin = boxes.begin(box);
      const T* copy = buffer.load(begin, bundle, channel);
      for_each_panel(block, [&](int64_t panel, int64_t place) {
        const auto output = columns.outputs_of(p.output, bundle, panel).crop(begin, boxes.size());
        copy_volume(Volume<T>::interleaved(gradient.data(), boxes.size(), width, width), output);
        multiply_indirect<T>({copy, rows.data(), count, steps.data(), pixels_of(output.size),
                              gradient.data(), output.channels, width, sums + place, targets.data(),
                              nullptr, columns.lanewise});
      });
    }
  };
  const auto finish = [&](int64_t block, const T* sums) {
    Point size = p.sliding.kernel;
    size[0] = channels;
    for_each_panel(block, [&](int64_t panel, int64_t place) {
      const auto filters = columns.filters_of(p.weight, false, block / across / down, panel);
      copy_volume(filters.crop({block / across % down * channels, 0, 0, 0}, size),
                  Source<T>::interleaved(sums + place, size, width, width));
    });
  };
  sum_over_boxes<T>(columns.bundles * down * across, panels * panel_size, boxes.count(),
                    ceil_div(1024, pixels), accumulate, finish);
}

template void convolve_directly(const Convolution<float>&);
template void convolve_directly(const Convolution<double>&);
template void convolve_directly(const Convolution<Half>&);
template void convolve_directly(const Convolution<BFloat16>&);
template void convolve_directly(const WeightGradient<Half>&);
template void convolve_directly(const WeightGradient<BFloat16>&);
template void convolve_directly(const WeightGradient<float>&);
template void convolve_directly(const WeightGradient<double>&);

}  // namespace sampan::cpu
