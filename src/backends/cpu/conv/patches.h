// Where the taps of a box of output pixels lie in a zero-padded copy of the input that it reads.
#pragma once

#include <vector>

#include "backends/cpu/conv/volume.h"

namespace sampan::cpu {

using Offsets = std::vector<int64_t>;

/// 0, pitch, 2 * pitch...
Offsets progression(int64_t count, int64_t pitch);

/// How a kernel moves over its input. Along the image axis it is a single tap with a stride of 1.
struct Sliding {
  Point kernel;
  Point stride;
  Point padding;
  Point dilation;
  bool transposed;

  /// Output pixels this far apart use the same taps.
  const Point& period() const { return transposed ? stride : kOnes; }
  int64_t taps() const { return pixels_of(kernel); }
  /// With a stride of 1, a transposed convolution is a plain one with its filters turned half round
  /// and this much padding, which may be negative.
  int64_t leading_padding(size_t axis) const {
    return transposed ? (kernel[axis] - 1) * dilation[axis] - padding[axis] : padding[axis];
  }
};

/// The output pixels that use one subset of the taps. Only a strided transposed convolution has
/// more than one phase, and it may have pixels in none.
struct Phase {
  Point first_pixel;
  Point first_tap;
  Point tap_step;
  Point taps;
};
std::vector<Phase> phases_of(const Sliding& sliding);

class Patches {
 public:
  /// For boxes of this size that begin at a multiple of the period.
  Patches(const Sliding& sliding, const Point& box);

  /// The size of the copy.
  const Point& size() const { return size_; }

  /// Whether the box at `begin` reaches outside an input of this size.
  bool reads_padding(const Point& begin, const Point& input_size) const;

  /// Fills the copy for the box at `begin`, except for its padding.
  template <class T, class S>
  void stage(const Volume<T>& copy, const Volume<S>& input, const Point& begin) const {
    const Point origin = origin_of(begin);
    for (const Run& run : runs_) {
      Point start = origin;
      for (size_t i = 0; i < start.size(); ++i) start[i] += run.shift[i];
      copy_samples(copy.crop(run.place, run_size_), input, start, run_step_);
    }
  }

  /// For each pixel of the phase: its offset in a copy with these strides, and in the box itself.
  Offsets pixel_offsets(const Phase& phase, const Point& strides) const;
  Offsets box_offsets(const Phase& phase, int64_t pitch) const;
  /// For each channel and each tap of the phase, what to add to a pixel's offset.
  Offsets tap_offsets(const Phase& phase, const Point& strides, int64_t channels,
                      int64_t channel_stride) const;

 private:
  /// Along an axis, the copy holds the whole span that the box reads, or a run of samples for each
  /// tap where that is smaller, as with a large dilation or stride.
  struct Run {
    Point place;
    Point shift;
  };

  Point origin_of(const Point& begin) const;
  /// The input position that a tap of the first pixel of its phase reads.
  int64_t shift_of(size_t axis, int64_t tap) const;
  Offsets grid_offsets(const Phase& phase, int64_t first, const Point& steps) const;

  Sliding sliding_;
  Point box_;
  Point size_;
  Point lowest_;
  Point span_;
  Point run_size_;
  Point run_step_;
  std::array<bool, 4> by_tap_;
  std::vector<Run> runs_;
};

}  // namespace sampan::cpu
