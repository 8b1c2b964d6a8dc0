// 3 by 3 and 5 by 5 convolution with a stride of 1, in 2.25 to 4 times fewer multiplications.
// A task moves a box of tiles to the transformed domain, where each point is one matrix product.

#include <atomic>
#include <cstring>
#include <optional>

#include "backends/cpu/conv/problem.h"
#include "backends/cpu/conv/transform.h"

namespace sampan::cpu {
namespace {

constexpr int64_t kTransformedForm = 0x77696e6f;

/// How the output divides into square tiles.
struct Tiling {
  Tiling(Scheme scheme, const Point& size)
      : scheme(scheme),
        tile(scheme.tile),
        side(tile + scheme.kernel - 1),
        points(side * side),
        grid{size[0], size[1], ceil_div(size[2], tile), ceil_div(size[3], tile)} {}

  Point to_pixels(Point tiles) const {
    tiles[2] *= tile;
    tiles[3] *= tile;
    return tiles;
  }
  /// How many tiles of the box at `begin` lie inside the grid.
  int64_t count(const Boxes& boxes, const Point& begin) const {
    return pixels_of(Source<float>{nullptr, grid, {}, 0, 0}.crop(begin, boxes.size()).size);
  }

  Scheme scheme;
  int64_t tile;
  int64_t side;
  int64_t points;
  Point grid;
};

/// The tiling that costs least, or none if multiplying directly does. Costs count vector
/// multiply-adds.
std::optional<Tiling> choose_tiling(const Sliding& s, const Columns& columns, const Point& size) {
  constexpr double kTransformCost = 12;  // for a point and a vector of channels, with its copies
  constexpr double kWeightCost = 10;     // for bringing in a vector of weights
  if (s.stride != kOnes || s.dilation != kOnes || s.padding[1] != 0 || columns.lanewise) return {};
  const int64_t lanes = vector_shape<float>().lanes;
  const auto vectors = static_cast<double>(ceil_div(columns.targets, lanes));
  const double product = vectors * static_cast<double>(columns.sources);
  const double channels = vectors + static_cast<double>(ceil_div(columns.sources, lanes));
  const auto pixels = static_cast<double>(pixels_of(size));
  double least = static_cast<double>(s.taps()) * product * (pixels + kWeightCost) +
                 kTransformCost / 2 * channels * pixels;
  std::optional<Tiling> best;
  for (const Scheme scheme : kSchemes) {
    if (s.kernel != Point{1, 1, scheme.kernel, scheme.kernel}) continue;
    const Tiling tiling(scheme, size);
    const auto tiles = static_cast<double>(pixels_of(tiling.grid));
    const double cost = static_cast<double>(tiling.points) *
                        (product * (1.1 * tiles + kWeightCost) + kTransformCost * channels * tiles);
    if (cost < least) {
      least = cost;
      best = tiling;
    }
  }
  return best;
}

/// A box of tiles as pixels, one panel of channels at a time, with a border for the input's
/// overlap.
class PixelBox {
 public:
  PixelBox(const Tiling& tiling, const Point& tiles, int64_t border, int64_t width)
      : size_(tiling.to_pixels(tiles)), width_(width) {
    size_[2] += border;
    size_[3] += border;
    const Point steps = tiling.to_pixels(dense_strides(size_, width));
    for_each_point(tiles, [&](const Point& at) { offsets_.push_back(dot(at, steps)); });
  }

  int64_t size() const { return pixels_of(size_) * width_; }
  Volume<float> volume(float* data) const {
    return Volume<float>::interleaved(data, size_, width_, width_);
  }
  template <class T>
  Squares<T> squares(T* data) const {
    return {data, offsets_.data(), size_[3] * width_, width_};
  }

 private:
  Point size_;
  int64_t width_;
  Offsets offsets_;
};

/// Transformed values, indexed by point, panel of channels, row (a tile, or an input channel of the
/// weights) and channel in the panel.
struct Spectrum {
  Spectrum(const Tiling& tiling, int64_t panels, int64_t rows, int64_t width)
      : side(tiling.side),
        width(width),
        panel_stride(rows * width),
        point_stride(odd_lines<float>(panels * panel_stride)),
        size(tiling.points * point_stride),
        row_offsets(progression(rows, width)) {}

  template <class T>
  T* at(T* data, int64_t point, int64_t panel) const {
    return data + point * point_stride + panel * panel_stride;
  }
  template <class T>
  Squares<T> squares(T* data, int64_t panel) const {
    return {at(data, 0, panel), row_offsets.data(), side * point_stride, point_stride};
  }
  Offsets channel_offsets(int64_t channels) const {
    Offsets offsets(channels);
    for (int64_t first = 0; first < channels; first += width) {
      const int64_t base = first / width * panel_stride - first;
      for (int64_t i = first; i < std::min(channels, first + width); ++i) offsets[i] = base + i;
    }
    return offsets;
  }

  int64_t side;
  int64_t width;
  int64_t panel_stride;
  int64_t point_stride;
  int64_t size;
  Offsets row_offsets;
};

/// Transforms the `count` tiles that start at pixel `origin`, for every channel of `source`.
template <class S>
void load_tiles(Transform transform, const Tiling& tiling, const PixelBox& box,
                const Volume<const S>& source, const Point& origin, int64_t count,
                const Spectrum& spectrum, float* to) {
  const Scratch<float> pixels(box.size());
  std::memset(pixels.data(), 0, box.size() * sizeof(float));
  for (int64_t first = 0; first < source.channels; first += spectrum.width) {
    const int64_t channels = std::min(spectrum.width, source.channels - first);
    copy_samples(box.volume(pixels.data()), source.channel_range(first, channels), origin, kOnes);
    transform_tiles(transform,
                    {tiling.scheme, count, channels, box.squares<const float>(pixels.data()),
                     spectrum.squares(to, first / spectrum.width)});
  }
}

Point input_origin(const Sliding& s, Point output_pixel) {
  for (size_t i = 2; i < 4; ++i) output_pixel[i] -= s.leading_padding(i);
  return output_pixel;
}

/// The filters of some input channels, as `width` output channels for each tap.
struct FilterBlock {
  FilterBlock(const Sliding& s, int64_t channels, int64_t width)
      : values(channels * s.taps() * width),
        volume(Volume<float>::interleaved(values.data(), {channels, 1, s.kernel[2], s.kernel[3]},
                                          width, width)),
        offsets(progression(channels, volume.stride[0])) {}

  Scratch<float> values;
  Volume<float> volume;
  Offsets offsets;
};

/// One spectrum for each chunk of `chunk` panels of each group.
template <class S>
Tensor transform_filters(const Convolution<S>& p, const Columns& columns, const Tiling& tiling,
                         const Spectrum& spectrum, int64_t chunk) {
  constexpr int64_t kChannels = 32;
  const bool transposed = p.sliding.transposed;
  const int64_t width = columns.width;
  const int64_t chunks = ceil_div(columns.panels, chunk);
  const auto transform_panel = [&](float* to, int64_t group, int64_t panel) {
    const auto filters = columns.filters_of(volume_of<const S>(p.weight), transposed, group, panel);
    const FilterBlock block(p.sliding, kChannels, width);
    if (filters.channels < width) std::fill_n(block.values.data(), block.values.size(), 0.0F);
    const int64_t step = transposed ? -width : width;
    const float* corner = &block.values[transposed ? (p.sliding.taps() - 1) * width : 0];
    to += (group * chunks + panel / chunk) * spectrum.size;
    for (int64_t first = 0; first < columns.sources; first += kChannels) {
      copy_samples(block.volume, filters, {first, 0, 0, 0}, kOnes);
      transform_tiles(Transform::kFilter,
                      {tiling.scheme,
                       std::min(kChannels, columns.sources - first),
                       filters.channels,
                       {corner, block.offsets.data(), tiling.scheme.kernel * step, step},
                       spectrum.squares(to + first * width, panel % chunk)});
    }
  };
  const int64_t form[] = {kTransformedForm, p.groups, transposed, tiling.tile, chunk};
  return packed_weight<float>(p.weight, form, p.groups * chunks * spectrum.size, [&](float* to) {
    parallel_tasks(p.groups * columns.panels,
                   [&](int64_t i) { transform_panel(to, i / columns.panels, i % columns.panels); });
  });
}

}  // namespace

template <class S>
bool try_winograd(const Convolution<S>& p) {
  constexpr int64_t kChunkColumns = 32;
  const Columns columns = columns_of(p);
  const std::optional<Tiling> chosen = choose_tiling(p.sliding, columns, p.output.size);
  if (!chosen) return false;
  const Tiling& tiling = *chosen;
  const int64_t width = columns.width;
  const int64_t chunk = std::min(columns.panels, ceil_div(kChunkColumns, width));
  const int64_t chunks = ceil_div(columns.panels, chunk);
  const Spectrum filters(tiling, chunk, columns.sources, width);
  const Tensor transformed = transform_filters(p, columns, tiling, filters, chunk);
  const auto* const weights = transformed.data<float>();

  const Boxes boxes(tiling.grid, box_for_threads(pixels_of(tiling.grid), chunks * p.groups, 6,
                                                 tiling.side == 6 ? 36 : 72));
  const int64_t tiles = pixels_of(boxes.size());
  const PixelBox input_box(tiling, boxes.size(), tiling.side - tiling.tile, width);
  const PixelBox output_box(tiling, boxes.size(), 0, width);
  const Spectrum inputs(tiling, ceil_div(columns.sources, width), tiles, width);
  const Spectrum outputs(tiling, chunk, tiles, width);
  const Offsets steps = inputs.channel_offsets(columns.sources);
  const std::vector<float> zeros(width);

  std::atomic<bool> finite = true;
  const auto run = [&](int64_t first, int64_t end) {
    const Scratch<float> values(inputs.size);
    const Scratch<float> sums(outputs.size);
    const Scratch<float> bias(width);
    for (int64_t item = first; item < end && finite; ++item) {
      const int64_t group = item / chunks % p.groups;
      const Point begin = boxes.begin(item / chunks / p.groups);
      const Point pixel = tiling.to_pixels(begin);
      const int64_t count = tiling.count(boxes, begin);
      if (item % chunks == 0 || item == first) {
        load_tiles(Transform::kInput, tiling, input_box,
                   p.input.channel_range(group * columns.sources, columns.sources),
                   input_origin(p.sliding, pixel), count, inputs, values.data());
      }
      const int64_t first_panel = item % chunks * chunk;
      const int64_t panels = std::min(chunk, columns.panels - first_panel);
      const float* b = weights + item % (chunks * p.groups) * filters.size;
      for (int64_t point = 0; point < tiling.points; ++point) {
        for (int64_t i = 0; i < panels; ++i) {
          multiply_indirect<float>({inputs.at(values.data(), point, 0), inputs.row_offsets.data(),
                                    count, steps.data(), columns.sources, filters.at(b, point, i),
                                    columns.count(group, first_panel + i), width,
                                    outputs.at(sums.data(), point, i), outputs.row_offsets.data(),
                                    zeros.data(), false, true});
        }
      }
      const Scratch<float> pixels(output_box.size());
      const Volume<float> box = output_box.volume(pixels.data());
      for (int64_t i = 0; i < panels; ++i) {
        const auto output = columns.outputs_of(p.output, group, first_panel + i);
        columns.load_bias(bias.data(), p.bias, group, first_panel + i);
        if (!transform_tiles(Transform::kOutput,
                             {tiling.scheme, count, output.channels,
                              outputs.squares<const float>(sums.data(), i),
                              output_box.squares(pixels.data()), bias.data()})) {
          finite = false;
        }
        copy_volume(output.crop(pixel, box.size), box);
      }
    }
  };
  share_parts(boxes.count() * p.groups, chunks, tiles * filters.size, run);
  return finite;
}

template <class S>
bool try_winograd(const WeightGradient<S>& p) {
  constexpr int64_t kBlockSide = 128;
  const Columns columns = columns_of(p);
  const std::optional<Tiling> chosen = choose_tiling(p.sliding, columns, p.output.size);
  if (!chosen) return false;
  const Tiling& tiling = *chosen;
  const int64_t width = columns.width;
  const int64_t down = ceil_div(columns.sources, kBlockSide);
  const int64_t channels = ceil_div(columns.sources, down);
  const int64_t panels = ceil_div(columns.panels, ceil_div(columns.panels * width, kBlockSide));
  const int64_t across = ceil_div(columns.panels, panels);

  const Boxes boxes(tiling.grid, 64);
  const int64_t tiles = pixels_of(boxes.size());
  const PixelBox input_box(tiling, boxes.size(), tiling.side - tiling.tile, width);
  const PixelBox output_box(tiling, boxes.size(), 0, width);
  const Spectrum inputs(tiling, ceil_div(channels, width), tiles, width);
  const Spectrum outputs(tiling, panels, tiles, width);
  const Spectrum filters(tiling, panels, channels, width);
  const Offsets rows = inputs.channel_offsets(channels);
  const std::vector<float> zeros(width);

  struct Block {
    int64_t group;
    int64_t channel;
    int64_t channels;
    int64_t panel;
    int64_t panels;
  };
  const auto block_at = [&](int64_t index) -> Block {
    const int64_t channel = index / across % down * channels;
    const int64_t panel = index % across * panels;
    return {index / across / down, channel, std::min(channels, columns.sources - channel), panel,
            std::min(panels, columns.panels - panel)};
  };
  const auto accumulate = [&](int64_t index, int64_t first, int64_t end, float* sums) {
    const Block b = block_at(index);
    const auto input = p.input.channel_range(b.group * columns.sources + b.channel, b.channels);
    auto output = columns.outputs_of(p.output, b.group, b.panel);
    output.channels = std::min(b.panels * width, columns.targets - b.panel * width);
    const Scratch<float> values(inputs.size);
    const Scratch<float> gradients(outputs.size);
    for (int64_t box = first; box < end; ++box) {
      const Point begin = boxes.begin(box);
      const Point pixel = tiling.to_pixels(begin);
      const int64_t count = tiling.count(boxes, begin);
      load_tiles(Transform::kInput, tiling, input_box, input, input_origin(p.sliding, pixel), count,
                 inputs, values.data());
      load_tiles(Transform::kFromOutput, tiling, output_box, output, pixel, count, outputs,
                 gradients.data());
      for (int64_t point = 0; point < tiling.points; ++point) {
        for (int64_t i = 0; i < b.panels; ++i) {
          multiply_indirect<float>(
              {inputs.at(values.data(), point, 0), rows.data(), b.channels,
               inputs.row_offsets.data(), count, outputs.at(gradients.data(), point, i),
               columns.count(b.group, b.panel + i), width, filters.at(sums, point, i),
               filters.row_offsets.data(), box == first ? zeros.data() : nullptr, false, true});
        }
      }
    }
  };
  std::atomic<bool> finite = true;
  const auto finish = [&](int64_t index, const float* sums) {
    const Block b = block_at(index);
    const FilterBlock block(p.sliding, b.channels, width);
    for (int64_t i = 0; i < b.panels; ++i) {
      const auto weight = columns.filters_of(p.weight, false, b.group, b.panel + i);
      if (!transform_tiles(Transform::kToFilter, {tiling.scheme,
                                                  b.channels,
                                                  weight.channels,
                                                  filters.squares(sums, i),
                                                  {block.values.data(), block.offsets.data(),
                                                   block.volume.stride[2], width}})) {
        finite = false;
      }
      copy_volume(weight.crop({b.channel, 0, 0, 0}, block.volume.size), block.volume);
    }
  };
  sum_over_boxes<float>(p.groups * down * across, filters.size, boxes.count(), ceil_div(256, tiles),
                        accumulate, finish);
  return finite;
}

template bool try_winograd(const Convolution<float>&);
template bool try_winograd(const Convolution<Half>&);
template bool try_winograd(const Convolution<BFloat16>&);
template bool try_winograd(const WeightGradient<float>&);
template bool try_winograd(const WeightGradient<Half>&);
template bool try_winograd(const WeightGradient<BFloat16>&);

}  // namespace sampan::cpu
