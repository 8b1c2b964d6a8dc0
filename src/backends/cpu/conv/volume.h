// Batches of images as convolution and pooling see them, and their division into boxes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

#include "core/int_math.h"
#include "sampan/tensor.h"

namespace sampan::cpu {

/// Image, depth, height, width. Fewer spatial axes take the last places.
using Point = std::array<int64_t, 4>;

inline Point to_point(IntRef spatial, int64_t elsewhere) {
  Point point = {elsewhere, elsewhere, elsewhere, elsewhere};
  std::copy(spatial.begin(), spatial.end(), point.end() - spatial.size());
  return point;
}

inline int64_t pixels_of(const Point& size) { return size[0] * size[1] * size[2] * size[3]; }

inline int64_t dot(const Point& a, const Point& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3];
}

/// The strides of row-major pixels that lie `pitch` apart.
inline Point dense_strides(const Point& size, int64_t pitch) {
  return {size[1] * size[2] * size[3] * pitch, size[2] * size[3] * pitch, size[3] * pitch, pitch};
}

/// Visits the points of a grid in row-major order.
template <class Visit>
void for_each_point(const Point& size, const Visit& visit) {
  for (int64_t image = 0; image < size[0]; ++image) {
    for (int64_t depth = 0; depth < size[1]; ++depth) {
      for (int64_t row = 0; row < size[2]; ++row) {
        for (int64_t column = 0; column < size[3]; ++column)
          visit(Point{image, depth, row, column});
      }
    }
  }
}

template <class T>
struct Volume {
  T* data;
  Point size;
  Point stride;
  int64_t channels;
  int64_t channel_stride;

  /// A buffer in which each pixel's channels lie together, and pixels `pitch` apart.
  static Volume interleaved(T* data, const Point& size, int64_t channels, int64_t pitch) {
    return {data, size, dense_strides(size, pitch), channels, 1};
  }

  Volume channel_range(int64_t first, int64_t count, int64_t step = 1) const {
    return {data + first * channel_stride, size, stride, count, channel_stride * step};
  }
  /// The part from `begin` on, of at most `limit`.
  Volume crop(const Point& begin, const Point& limit) const {
    Volume part = *this;
    part.data += dot(begin, stride);
    for (size_t i = 0; i < size.size(); ++i) part.size[i] = std::min(limit[i], size[i] - begin[i]);
    return part;
  }
  /// With images and channels exchanged.
  Volume swapped() const {
    Volume other = *this;
    std::swap(other.size[0], other.channels);
    std::swap(other.stride[0], other.channel_stride);
    return other;
  }
  operator Volume<const T>() const { return {data, size, stride, channels, channel_stride}; }
};

template <class T>
using Source = Volume<const std::type_identity_t<T>>;

/// A tensor of (batch, channels, spatial axes...). T is const for one that is only read.
template <class T>
Volume<T> volume_of(const Tensor& tensor) {
  Volume<T> volume = {nullptr, to_point(tensor.extents().drop_first(2), 1),
                      to_point(tensor.steps().drop_first(2), 0), tensor.extent(1), tensor.step(1)};
  volume.size[0] = tensor.extent(0);
  volume.stride[0] = tensor.step(0);
  if constexpr (std::is_const_v<T>) {
    volume.data = tensor.data<std::remove_const_t<T>>();
  } else {
    volume.data = tensor.mutable_data<T>();
  }
  return volume;
}

/// Copies as many pixels and channels as both have, on this thread. They have the same type, or one
/// is float and the other a half type.
template <class To, class From>
void copy_volume(const Volume<To>& to, const Volume<const From>& from);

template <class To, class From>
void copy_volume(const Volume<To>& to, const Volume<From>& from) {
  copy_volume(to, Volume<const From>(from));
}

/// to[i] = from[origin + i * step] wherever that lies inside `from`; the rest is left alone.
template <class To, class From>
void copy_samples(const Volume<To>& to, Volume<From> from, const Point& origin, const Point& step) {
  Point skipped = {};
  for (size_t i = 0; i < origin.size(); ++i) {
    if (origin[i] < 0) skipped[i] = ceil_div(-origin[i], step[i]);
    const int64_t first = origin[i] + skipped[i] * step[i];
    if (skipped[i] >= to.size[i] || first >= from.size[i]) return;
    from.data += first * from.stride[i];
    from.size[i] = step[i] == 1 ? from.size[i] - first : ceil_div(from.size[i] - first, step[i]);
    from.stride[i] *= step[i];
  }
  copy_volume(to.crop(skipped, to.size), from);
}

inline constexpr Point kOnes = {1, 1, 1, 1};

/// Cuts a grid into equal boxes of about `pixels` or fewer, whole along the inner axes, and along
/// the others a multiple of `unit`. With units of one, a box that the grid's end cuts short is a
/// prefix of a whole one in row-major order.
class Boxes {
 public:
  Boxes(const Point& grid, int64_t pixels, const Point& unit = kOnes) {
    for (size_t i = grid.size(); i-- > 0;) {
      const int64_t pieces = ceil_div(grid[i], std::max<int64_t>(pixels, 1));
      size_[i] = std::min(grid[i], round_up(ceil_div(grid[i], pieces), unit[i]));
      counts_[i] = ceil_div(grid[i], size_[i]);
      pixels /= grid[i];
    }
  }

  const Point& size() const { return size_; }
  int64_t count() const { return pixels_of(counts_); }
  Point begin(int64_t index) const {
    Point begin;
    for (size_t i = begin.size(); i-- > 0; index /= counts_[i]) {
      begin[i] = index % counts_[i] * size_[i];
    }
    return begin;
  }

 private:
  Point size_;
  Point counts_;
};

}  // namespace sampan::cpu
